package hub

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func concurrencyChecks() []check.Check {
	return []check.Check{
		define("concurrency/tail", "log-append-only", "a reader that tails concurrent emits misses none", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			var emitted atomic.Bool
			readers := []reader{h.log(0), h.log(0), sub.anyhow(0)}
			tailed := make([][]event, len(readers))
			tails := h.Go(func() {
				h.Together(len(readers), func(i int) {
					for after, finished := start, false; !finished; {
						finished = emitted.Load()
						var events []event
						events, after = readers[i].until(after, func([]event) bool { return false })
						tailed[i] = append(tailed[i], events...)
					}
				})
			})
			receipts := h.burst(400)
			emitted.Store(true)
			tails()

			final := h.logged(start)
			expectSameSet(h, final, receipts)
			for _, events := range tailed {
				Expect(events).To(beEvents(final...), "what a tailing reader saw, against a read after the last emit")
			}
		}, takes(2)),

		define("concurrency/distinct-positions", "emit-accepted", "concurrent emits each get a position and an id of their own", func(h *session) {
			seqs, ids := map[cursor]bool{}, map[string]bool{}
			events := h.burst(64)
			for _, e := range events {
				seqs[e.Seq], ids[e.ID] = true, true
			}
			Expect(len(seqs)).To(be(len(events)), "the number of different seqs")
			Expect(len(ids)).To(be(len(events)), "the number of different ids")
		}),

		define("concurrency/read-after-write", "read-after-write", "an event can be read as soon as its emit is answered", func(h *session) {
			h.Together(4, func(i int) {
				own := h.name(fmt.Sprint(i))
				sub, after := h.subscribe(filter(object{"types": list(own)})), h.mark()
				for round := range 10 {
					e := h.emit(object{"type": own})
					readers := []reader{h.log(0, own), sub.anyhow(0)}
					for _, read := range []reader{readers[round%2], readers[1-round%2]} {
						Expect(read.all(after)).To(beEvents(e), "a read straight after the emit")
					}
					after = e.Seq
				}
			})
		}, takes(0.5)),

		define("concurrency/repeats-at-once", "emit-repeat", "of the same event sent many times at once, one is stored", func(h *session) {
			marked := h.post("/events", object{"type": "wakespec.mark"})
			if marked.Status == http.StatusOK {
				marked.blocks("emit-accepted", "201, by which a new event differs from a repeat", marked.summary())
			}
			start := receipt(marked).Seq
			var stored []event
			for round := range 6 {
				answers := make([]*answer, 8)
				h.Together(len(answers), func(i int) {
					answers[i] = h.post("/events", h.draft(object{"source": h.name(), "id": fmt.Sprint(round)}))
				})
				created := 0
				for _, a := range answers {
					Expect(a).To(beAccepted(), "one of eight concurrent emits of one event")
					Expect(receipt(a).Seq).To(be(receipt(answers[0]).Seq), "its seq, against that of another")
					if a.Status != http.StatusOK {
						created++
					}
				}
				Expect(created).To(be(1), "how many of the eight got 201")
				stored = append(stored, receipt(answers[0]))
			}
			Expect(h.logged(start)).To(beEvents(stored...), "the log")
		}),

		define("concurrency/emit-races-wait", "wait-wakes", "an event that lands just as a wait arrives still wakes it", func(h *session) {
			const subscriptions, rounds = 8, 8
			var leads [subscriptions * rounds]time.Duration // how long the wait leaves before the emit, or after it
			for i := range leads {
				leads[i] = time.Duration(h.Rand.NormFloat64()*float64(time.Millisecond)) << (i % 3)
			}
			h.Together(subscriptions, func(i int) {
				own := h.ofType(fmt.Sprint(i))
				sub := h.subscribe(filter(object{"types": list(own["type"])}))
				for _, lead := range leads[i*rounds : (i+1)*rounds] {
					emitted := h.Go(func() {
						h.Sleep(lead)
						h.emit(own)
					})
					h.Sleep(-lead)
					waiting := sub.start(h.holdTimeout())
					emitted()
					waiting.expectPing("a wait that raced an emit")
					sub.catchUp()
				}
			})
		}, takes(1)),
	}
}

// expectSameSet asserts that a read gave exactly the events that were emitted, in whatever order.
func expectSameSet(h *session, read, emitted []event) {
	bySeq := func(events []event) []cursor { return slices.Sorted(slices.Values(seqsOf(events))) }
	if !slices.Equal(bySeq(read), bySeq(emitted)) {
		h.Blocked("page-complete", "reading what was emitted\n"+check.Contrast(fmt.Sprintf("those %d events", len(emitted)), showSeqs(seqsOf(read), 0)))
	}
}
