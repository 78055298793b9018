package sqlstore

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/reference/hub"
)

// A rig is a hub that is called without a network, so that only its own work is measured.
type rig struct {
	b *testing.B
	*hub.Hub
}

func eachRig(b *testing.B, measure func(b *testing.B, r rig)) {
	for _, name := range []string{"memory", "sqlite", "postgres"} {
		b.Run(name, func(b *testing.B) {
			config := hub.Config{OperatorToken: "t", Store: hub.NewMemoryStore(8 << 30)}
			if name == "sqlite" {
				config.Store = open(b, newFile(b))
			} else if name == "postgres" {
				config.Store = open(b, pgtest.Database(b))
			}
			h := must(hub.New(config))
			defer h.Close()
			measure(b, rig{b, h})
		})
	}
}

func (r rig) call(method, path, body string) []byte {
	req := must(http.NewRequest(method, "http://hub"+path, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer t")
	answer := httptest.NewRecorder()
	if r.ServeHTTP(answer, req); answer.Code/100 != 2 {
		panic(fmt.Sprintf("%s %s: %d %s", method, path, answer.Code, answer.Body))
	}
	return answer.Body.Bytes()
}

func (r rig) subscribe(filter, from string) (path string) {
	return "/subscriptions/" + gjson.GetBytes(r.call("POST", "/subscriptions",
		`{"budget":null,"park_after":1000000,"from":"`+from+`","filter":`+filter+`}`), "id").Str
}

// emit sends 300 bytes.
func (r rig) emit(kind string) {
	r.call("POST", "/events", fmt.Sprintf(`{"type":"%s.made","source":"%[1]s","data":{"kind":"%[1]s","text":"%220s"}}`, kind, ""))
}

func together(n, workers int, do func(i int)) {
	var next atomic.Int64
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	group.Wait()
}

// BenchmarkLogSize measures each operation at ten thousand and at a million events, with 200 of them rare at either size.
func BenchmarkLogSize(b *testing.B) {
	for _, size := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint("events=", size), func(b *testing.B) {
			eachRig(b, func(b *testing.B, r rig) {
				together(size, 128, func(i int) { r.emit(map[bool]string{true: "rare", false: "common"}[i%(size/200) == 0]) })
				runtime.GC()
				for _, c := range [][2]string{{"all", ""}, {"type", "rare.made"}, {"prefix", "rare.*"}} {
					b.Run("log/"+c[0], func(b *testing.B) {
						for b.Loop() {
							r.call("GET", "/events?limit=100&types="+c[1], "")
						}
					})
				}
				for _, c := range [][2]string{
					{"all", `{}`}, {"type", `{"types":["rare.made"]}`}, {"prefix", `{"types":["rare.*"]}`},
					{"source", `{"types":["*"],"sources":["rare"]}`}, {"where", `{"where":[{"path":"/data/kind","op":"eq","value":"rare"}]}`},
				} {
					b.Run(c[0], func(b *testing.B) { r.measureSubscription(b, c[1]) })
				}
			})
		})
	}
}

func (r rig) measureSubscription(b *testing.B, filter string) {
	began := time.Now()
	sub := r.subscribe(filter, "start")
	first := time.Since(began)
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			r.call("GET", sub+"/events?limit=100", "")
		}
		b.ReportMetric(first.Seconds()*1000, "ms/subscribe")
	})
	b.Run("wait", func(b *testing.B) {
		for b.Loop() {
			r.call("GET", sub+"/wait?timeout=0", "")
		}
	})
	// Each of these acks moves the cursor, so there can only be as many as there are events.
	b.Run("ack", func(b *testing.B) {
		seqs := gjson.GetBytes(r.call("GET", sub+"/events?limit=200", ""), "events.#.seq").Array()
		if len(seqs) == 0 {
			b.Skip("an earlier -count has acked them all")
		}
		began := time.Now()
		for _, seq := range seqs {
			r.call("POST", sub+"/ack", `{"cursor":`+seq.Raw+`}`)
		}
		acks := float64(time.Since(began)) / float64(len(seqs))
		for b.Loop() {
		}
		b.ReportMetric(acks, "ns/op")
	})
}

// holdWaits holds a wait on each of n subscriptions, none of which matches a common event.
// A third differ by type, a third by subject and a third by a predicate.
func (r rig) holdWaits(n int) {
	together(n, 128, func(i int) {
		sub := r.subscribe(fmt.Sprintf([]string{
			`{"types":["other.%d.*"]}`, `{"types":["common.made"],"subjects":["s%d"]}`,
			`{"sources":["common"],"where":[{"path":"/data/kind","op":"eq","value":%d}]}`,
		}[i%3], i), "head")
		req := must(http.NewRequestWithContext(r.b.Context(), http.MethodGet, "http://hub"+sub+"/wait?timeout=120", nil))
		req.Header.Set("Authorization", "Bearer t")
		go r.ServeHTTP(httptest.NewRecorder(), req)
	})
	time.Sleep(2 * time.Second)
	runtime.GC()
}

// BenchmarkEmit sends from 32 goroutines, alone and beside held waits that the events do not match.
func BenchmarkEmit(b *testing.B) {
	for _, waits := range []int{0, 3, 10_000} {
		b.Run(fmt.Sprint("unmatched=", waits), func(b *testing.B) {
			eachRig(b, func(b *testing.B, r rig) {
				r.holdWaits(waits)
				b.Run("emit", func(b *testing.B) { together(b.N, 32, func(int) { r.emit("common") }) })
			})
		})
	}
}
