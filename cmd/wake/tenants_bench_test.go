package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

// A rival is a tenant that does its worst within the rules.
type rival struct {
	*testing.B
	address, subscriber, emitter string
	as                           func(token string) *client.Client
}

func (r rival) subscribe(filter client.Filter) (client.Subscription, error) {
	filter.Types = []string{"rival"}
	return r.as(r.subscriber).Subscribe(r.Context(), client.NewSubscription{Filter: filter})
}

// open sends the start of a request, and then neither sends nor reads.
func (r rival) open(token, first, rest string) {
	conn, err := net.Dial("tcp", r.address)
	NewWithT(r).Expect(err).NotTo(HaveOccurred())
	r.Cleanup(func() { conn.Close() })
	_ = conn.(*net.TCPConn).SetReadBuffer(4096)
	go func() {
		_, _ = io.WriteString(conn, first+" HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer "+token+"\r\n"+rest)
	}()
}

// waitWith holds a wait with each filter that the hub accepts.
func (r rival) waitWith(n int, filter func(i int) client.Filter) {
	for i := range n {
		if sub, err := r.subscribe(filter(i)); err == nil {
			r.open(r.subscriber, "GET /subscriptions/"+sub.ID+"/wait?timeout=60", "\r\n")
		}
	}
}

func (r rival) emit(n int, data string) {
	for range n {
		_, err := r.as(r.emitter).Emit(r.Context(), client.Event{Type: "rival", Data: []byte(data)})
		NewWithT(r).Expect(err).NotTo(HaveOccurred())
	}
}

func schemaFilter(format string, args ...any) client.Filter {
	return client.Filter{Schema: fmt.Appendf(nil, format, args...)}
}

func letters(n int) string { return `"` + strings.Repeat("a", n) + `"` }

func zeros(n int) string { return "[" + strings.Repeat("0,", n) + "0]" }

var harms = map[string]func(r rival){
	"large-patterns": func(r rival) {
		for _, repeats := range []int{1400, 19} {
			r.waitWith(300, func(i int) client.Filter {
				return schemaFilter(`{"pattern":"%d%s"}`, i, strings.Repeat("[a-z]{1000}", repeats))
			})
		}
		r.emit(1, letters(100))
	},
	"slow-schemas": func(r rival) {
		r.waitWith(10, func(i int) client.Filter { return schemaFilter(`{"pattern":"[a-z]{%d}X"}`, 100*(i+1)) })
		r.waitWith(10, func(int) client.Filter {
			return schemaFilter(`{"contains":{"enum":[%s1]}}`, strings.Repeat("1e399,", 2000))
		})
		r.emit(2, letters(200_000))
		r.emit(2, zeros(200_000))
	},
	"heavy-schemas": func(r rival) {
		r.waitWith(10, func(i int) client.Filter { return schemaFilter(`{"items":{"minimum":-%d,"multipleOf":1}}`, i) })
		r.emit(3, zeros(400_000))
	},
	"many-predicates": func(r rival) {
		other := client.Predicate{Path: "/data", Op: "ne", Value: []byte("1")}
		r.waitWith(8, func(int) client.Filter { return client.Filter{Where: slices.Repeat([]client.Predicate{other}, 64)} })
		r.emit(2, zeros(500_000))
	},
	"many-filters": func(r rival) {
		r.waitWith(1000, func(i int) client.Filter {
			return client.Filter{Where: []client.Predicate{{Path: fmt.Sprint("/data/", i), Op: "eq", Value: []byte("1")}}}
		})
		r.emit(10, zeros(50_000))
	},
	"slow-readers": func(r rival) {
		sub, _ := r.subscribe(client.Filter{})
		r.emit(5, letters(1_000_000))
		for range 400 {
			r.open(r.subscriber, "GET /subscriptions/"+sub.ID+"/events", "\r\n")
		}
	},
	"stalled-senders": func(r rival) {
		rest := "Content-Length: 1000000\r\n\r\n" + letters(990_000)
		for range 400 {
			r.open(r.emitter, "POST /events", rest)
		}
	},
}

// BenchmarkOneTenantAgainstAnother reports how long an event takes to wake one tenant's wait, in the three seconds
// after another has done its harm, and the most memory that the hub has held. It reads that from Linux's /proc.
func BenchmarkOneTenantAgainstAnother(b *testing.B) {
	for _, store := range []string{"memory", "sqlite"} {
		for name, harm := range harms {
			b.Run(store+"/"+name, func(b *testing.B) {
				db := map[string]string{"memory": "memory", "sqlite": filepath.Join(b.TempDir(), "hub.db")}[store]
				benchmarkHarm(b, db, harm)
			})
		}
	}
}

func benchmarkHarm(b *testing.B, db string, harm func(rival)) {
	g := NewWithT(b)
	hub, operator := startHubOn(b, db, "--max-memory", "64MiB")
	b.Cleanup(hub.Kill)
	key := func(k client.Key) string {
		made, err := operator.CreateKey(b.Context(), k)
		g.Expect(err).NotTo(HaveOccurred())
		return made.Token
	}
	as := func(token string) *client.Client {
		c, _ := client.New(operator.URL(), token)
		return c
	}
	victim := as(key(client.Key{Role: "subscriber"}))
	filter := schemaFilter(`{"items":{"properties":{"n":{"type":"integer"}}}}`)
	filter.Types = []string{"victim"}
	rows := []byte("[" + strings.Repeat(`{"n":1234567},`, 400) + "{}]")
	sub, err := victim.Subscribe(b.Context(), client.NewSubscription{Filter: filter, Settings: client.Settings{Budget: &client.Budget{}}})
	g.Expect(err).NotTo(HaveOccurred())

	harm(rival{B: b, as: as, address: strings.TrimPrefix(operator.URL(), "http://"),
		subscriber: key(client.Key{Role: "subscriber"}), emitter: key(client.Key{Role: "emitter", Source: "rival"})})
	var samples []float64
	for b.Loop() {
		for end := time.Now().Add(3 * time.Second); time.Now().Before(end); {
			woken := make(chan error)
			go func() { _, err := victim.Wait(b.Context(), sub.ID, time.Minute); woken <- err }()
			time.Sleep(20 * time.Millisecond)
			began := time.Now()
			receipt, err := operator.Emit(b.Context(), client.Event{Type: "victim", Data: rows})
			g.Expect(<-woken, err).To(Succeed())
			samples = append(samples, time.Since(began).Seconds()*1000)
			g.Expect(victim.Skip(b.Context(), sub.ID, receipt.Seq, "")).To(HaveField("Pending", 0))
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", hub.Pid()))
	g.Expect(err).NotTo(HaveOccurred())
	peak, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(samples), "median-ms")
	b.ReportMetric(slices.Max(samples), "slowest-ms")
	b.ReportMetric(peak/1000, "peak-MB")
}
