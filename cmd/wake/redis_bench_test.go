package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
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

func readHTTP(answers *bufio.Reader) error {
	answer, err := http.ReadResponse(answers, nil)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(answer.Body)
	if answer.StatusCode != http.StatusOK && answer.StatusCode != http.StatusCreated {
		return fmt.Errorf("%s: %s", answer.Status, body)
	}
	return err
}

func readRedis(answers *bufio.Reader) error {
	head, err := answers.ReadString('\n')
	if err != nil || head[0] == '-' {
		return fmt.Errorf("redis: %q: %w", head, err)
	}
	n := 0
	_, _ = fmt.Sscan(head[1:], &n) // a status has no number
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
func BenchmarkBesideRedis(b *testing.B) {
	redis, hub := startRedisPeer(b), startSQLitePeer(b)
	samples := map[string][]float64{}
	for b.Loop() {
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
