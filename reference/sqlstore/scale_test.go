package sqlstore

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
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

// eachPair gives each store's benchmark two hubs, to measure side by side.
func eachPair(b *testing.B, measure func(b *testing.B, base, other rig)) {
	for _, name := range []string{"memory", "sqlite", "postgres"} {
		b.Run(name, func(b *testing.B) {
			var pair [2]rig
			for i := range pair {
				config := hub.Config{OperatorToken: "t", Store: hub.NewMemoryStore(8 << 30)}
				switch name {
				case "sqlite":
					config.Store = open(b, newFile(b))
				case "postgres":
					config.Store = open(b, pgtest.Database(b))
				}
				pair[i] = rig{b, must(hub.New(config))}
				defer pair[i].Close()
			}
			measure(b, pair[0], pair[1])
		})
	}
}

// compare runs two steps in turn, so that a busy machine slows both alike, and reports their medians.
func compare(b *testing.B, name string, base, other func()) {
	b.Run(name, func(b *testing.B) {
		var took [2][]time.Duration
		for b.Loop() {
			for i, step := range []func(){base, other} {
				began := time.Now()
				step()
				took[i] = append(took[i], time.Since(began))
			}
		}
		median := func(i int) float64 { slices.Sort(took[i]); return float64(took[i][len(took[i])/2]) }
		b.ReportMetric(median(1), "ns/op")
		b.ReportMetric(median(0), "base-ns/op")
		b.ReportMetric(median(1)/median(0), "ratio")
	})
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

// BenchmarkLogSize compares a log of a million events with one of ten thousand. In both, 200 are rare.
// Each ack moves the cursor, so run it with -benchtime 100x, or at most 200x.
func BenchmarkLogSize(b *testing.B) {
	eachPair(b, func(b *testing.B, small, large rig) {
		for r, size := range map[rig]int{small: 10_000, large: 1_000_000} {
			together(size, 256, func(i int) { r.emit(map[bool]string{true: "rare", false: "common"}[i%(size/200) == 0]) })
		}
		runtime.GC()
		for _, c := range [][2]string{{"all", ""}, {"type", "rare.made"}, {"prefix", "rare.*"}} {
			path := "/events?limit=100&types=" + c[1]
			compare(b, "log/"+c[0], small.get(path), large.get(path))
		}
		for _, c := range [][2]string{
			{"all", `{}`}, {"type", `{"types":["rare.made"]}`}, {"prefix", `{"types":["rare.*"]}`},
			{"source", `{"types":["*"],"sources":["rare"]}`}, {"where", `{"where":[{"path":"/data/kind","op":"eq","value":"rare"}]}`},
		} {
			began := time.Now()
			few, many := small.subscribe(c[1], "start"), large.subscribe(c[1], "start")
			b.Logf("%s: subscribing from the start took %v", c[0], time.Since(began))
			compare(b, c[0]+"/read", small.get(few+"/events?limit=100"), large.get(many+"/events?limit=100"))
			compare(b, c[0]+"/wait", small.get(few+"/wait?timeout=0"), large.get(many+"/wait?timeout=0"))
			compare(b, c[0]+"/ack", small.ackNext(few), large.ackNext(many))
		}
	})
}

func (r rig) get(path string) func() { return func() { r.call("GET", path, "") } }

func (r rig) ackNext(sub string) func() {
	seqs := gjson.GetBytes(r.call("GET", sub+"/events?limit=200", ""), "events.#.seq").Array()
	return func() {
		if len(seqs) == 0 {
			panic("no event is left to ack: use -benchtime 100x")
		}
		r.call("POST", sub+"/ack", `{"cursor":`+seqs[0].Raw+`}`)
		seqs = seqs[1:]
	}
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

// BenchmarkUnmatched compares 320 emits, from 32 goroutines, beside 10,000 held waits that they do not match and beside 3.
func BenchmarkUnmatched(b *testing.B) {
	eachPair(b, func(b *testing.B, few, many rig) {
		few.holdWaits(3)
		many.holdWaits(10_000)
		emits := func(r rig) func() { return func() { together(320, 32, func(int) { r.emit("common") }) } }
		compare(b, "emit", emits(few), emits(many))
	})
}
