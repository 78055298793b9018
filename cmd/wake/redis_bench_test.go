package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/reference/client"
)

// A line is one connection that sends prepared bytes, so that the load takes little of the processors that it shares.
type line struct {
	net.Conn
	answers *bufio.Reader
	read    func(*bufio.Reader) error
}

func dialLine(b *testing.B, address string, read func(*bufio.Reader) error) line {
	conn, err := net.Dial("tcp", address)
	NewWithT(b).Expect(err).NotTo(HaveOccurred())
	b.Cleanup(func() { conn.Close() })
	return line{conn, bufio.NewReader(conn), read}
}

func (l line) call(request string) error {
	if _, err := io.WriteString(l, request); err != nil {
		return err
	}
	return l.read(l.answers)
}

// readHTTP does no more than readRedis, since http.ReadResponse would take its time from the hub.
func readHTTP(answers *bufio.Reader) error {
	status, err := answers.ReadString('\n')
	length := 0
	for header := []byte(status); err == nil && len(header) > len("\r\n"); {
		header, err = answers.ReadSlice('\n')
		if number, found := bytes.CutPrefix(header, []byte("Content-Length:")); found {
			length, err = strconv.Atoi(string(bytes.TrimSpace(number)))
		}
	}
	if err != nil {
		return err
	}
	if length == 0 || !strings.HasPrefix(status, "HTTP/1.1 200") && !strings.HasPrefix(status, "HTTP/1.1 201") {
		body, _ := answers.Peek(length)
		return fmt.Errorf("%q, with the body %q", status, body)
	}
	_, err = answers.Discard(length)
	return err
}

func readRedis(answers *bufio.Reader) error {
	head, err := answers.ReadString('\n')
	if err != nil || head[0] == '-' {
		return fmt.Errorf("redis: %q: %w", head, err)
	}
	n, _ := strconv.Atoi(strings.TrimSpace(head[1:])) // a status has no number
	if head[0] == '$' && n >= 0 {
		_, err = answers.Discard(n + len("\r\n"))
	}
	for ; head[0] == '*' && n > 0 && err == nil; n-- {
		err = readRedis(answers)
	}
	return err
}

func httpRequest(method, target, body string) string {
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		method, target, hubOperatorToken, len(body), body)
}

// A peer is a durable log with one consumer.
type peer struct {
	address string
	read    func(*bufio.Reader) error
	// add appends an event that nobody waits for, and wake one for which the consumer does.
	add, wake, wait string
	// catchUp makes the consumer's next wait block.
	catchUp func()
}

var benchData = strings.Repeat("x", 270)

func startSQLitePeer(b *testing.B) peer {
	g := NewWithT(b)
	_, c := startHubOn(b, filepath.Join(b.TempDir(), "hub.db"))
	settings := client.Settings{Budget: &client.Budget{}}
	sub, err := c.Subscribe(b.Context(), client.NewSubscription{Filter: client.Filter{Types: []string{"wake"}}, Settings: settings})
	g.Expect(err).NotTo(HaveOccurred())
	emit := func(kind string) string {
		return httpRequest("POST", "/events", fmt.Sprintf(`{"type":%q,"data":%q}`, kind, benchData))
	}
	return peer{
		address: strings.TrimPrefix(c.URL(), "http://"), read: readHTTP,
		add: emit("add"), wake: emit("wake"), wait: httpRequest("GET", "/subscriptions/"+sub.ID+"/wait", ""),
		catchUp: func() {
			page, err := c.Pending(b.Context(), sub.ID, client.Query{})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(c.Ack(b.Context(), sub.ID, page.Cursor)).To(HaveField("Pending", 0))
		},
	}
}

func startRedisPeer(b *testing.B) peer {
	g := NewWithT(b)
	if _, err := exec.LookPath("redis-server"); err != nil {
		b.Skip("it needs redis-server")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	free.Close()
	_, port, _ := net.SplitHostPort(free.Addr().String())
	startProcess(b, exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", b.TempDir(),
		"--save", "", "--appendonly", "yes", "--appendfsync", "always")).await("Ready to accept")
	p := peer{
		address: free.Addr().String(), read: readRedis, catchUp: func() {},
		add: "XADD add * data " + benchData + "\r\n", wake: "XADD wake * data " + benchData + "\r\n",
		wait: "XREADGROUP GROUP agents one BLOCK 0 STREAMS wake >\r\n",
	}
	g.Expect(dialLine(b, p.address, p.read).call("XGROUP CREATE wake agents $ MKSTREAM\r\n")).To(Succeed())
	return p
}

// idleServer is net/http with a handler that only reads the request and answers: the most that a hub could reach.
func idleServer() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "{}")
	}))
	fmt.Println("listening on", server.URL)
	select {}
}

func startIdlePeer(b *testing.B, add string) peer {
	url := startProcess(b, exec.Command("idle-server")).url()
	return peer{address: strings.TrimPrefix(url, "http://"), read: readHTTP, add: add}
}

func (p peer) appendsPerSecond(b *testing.B) float64 {
	const connections, each = 32, 400
	var load errgroup.Group
	began := time.Now()
	for range connections {
		l := dialLine(b, p.address, p.read)
		load.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = l.call(p.add)
			}
			return err
		})
	}
	NewWithT(b).Expect(load.Wait()).To(Succeed())
	return connections * each / time.Since(began).Seconds()
}

// millisToWake is the time from sending an append until the waiting consumer has its answer.
func (p peer) millisToWake(b *testing.B) float64 {
	g := NewWithT(b)
	producer, consumer := dialLine(b, p.address, p.read), dialLine(b, p.address, p.read)
	var samples []float64
	for range 50 {
		g.Expect(io.WriteString(consumer, p.wait)).Error().NotTo(HaveOccurred())
		time.Sleep(5 * time.Millisecond)
		began := time.Now()
		g.Expect(io.WriteString(producer, p.wake)).Error().NotTo(HaveOccurred())
		g.Expect(p.read(consumer.answers)).To(Succeed())
		samples = append(samples, time.Since(began).Seconds()*1000)
		g.Expect(p.read(producer.answers)).To(Succeed())
		p.catchUp()
	}
	return median(samples)
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// BenchmarkBesideRedis measures the hub on SQLite and Redis Streams in turns, both syncing each write to one disk.
// It also sends the appends to a server that does nothing with them.
func BenchmarkBesideRedis(b *testing.B) {
	redis, hub := startRedisPeer(b), startSQLitePeer(b)
	idle := startIdlePeer(b, hub.add)
	samples := map[string][]float64{}
	for b.Loop() {
		samples["idle-appends/s"] = append(samples["idle-appends/s"], idle.appendsPerSecond(b))
		for unit, measure := range map[string]func(peer, *testing.B) float64{
			"appends/s": peer.appendsPerSecond, "ms-to-wake": peer.millisToWake,
		} {
			ours, theirs := measure(hub, b), measure(redis, b)
			for name, value := range map[string]float64{"hub-": ours, "redis-": theirs, "ratio-": ours / theirs} {
				samples[name+unit] = append(samples[name+unit], value)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, values := range samples {
		b.ReportMetric(median(values), name)
	}
}
