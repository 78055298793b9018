package hub

import (
	"fmt"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func concurrencySpecs() {
	Describe("concurrency", Label("concurrency"), func() {
		It("a reader that tails concurrent emits misses none",
			Check("tail", "log-append-only"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				var emitted atomic.Bool
				readers := []Reader{hub.Log(0), hub.Log(0), sub.Reader(0)}
				tailed := make([][]Event, len(readers))
				tails := hub.Go(func() {
					hub.Together(len(readers), func(i int) {
						for after, finished := start, false; !finished; {
							finished = emitted.Load()
							var events []Event
							events, after = readers[i].ToEnd(after)
							tailed[i] = append(tailed[i], events...)
						}
					})
				})
				receipts := hub.Burst(250)
				emitted.Store(true)
				tails()

				final := hub.Logged(start)
				NeedSameEvents(hub, final, receipts)
				for _, events := range tailed {
					Expect(events).To(BeEvents(final...), "what a tailing reader saw, against a read at the end")
				}
			})

		It("concurrent emits each get a position and an id of their own",
			Check("distinct-positions", "emit-accepted"), func(ctx SpecContext) {
				hub := Connect(ctx)
				seqs, ids := map[Cursor]bool{}, map[string]bool{}
				events := hub.Burst(64)
				for _, e := range events {
					seqs[e.Seq], ids[e.ID] = true, true
				}
				Expect(len(seqs)).To(Equal(len(events)), "the number of different seqs")
				Expect(len(ids)).To(Equal(len(events)), "the number of different ids")
			})

		It("an event can be read as soon as its emit is answered",
			Check("read-after-write", "read-after-write"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Together(4, func(i int) {
					own := hub.Name(fmt.Sprint(i))
					sub, after := hub.Subscribe(OnlyTypes(own)), hub.Mark()
					for round := range 10 {
						e := hub.Emit(Object{"type": own})
						readers := List(hub.Log(0, own), sub.Reader(0))
						for _, read := range List(readers[round%2], readers[1-round%2]) {
							Expect(read.All(after)).To(BeEvents(e), "a read straight after the emit")
						}
						after = e.Seq
					}
				})
			})

		It("of the same event sent many times at once, one is stored",
			Check("repeats-at-once", "emit-repeat"), func(ctx SpecContext) {
				hub := Connect(ctx)
				marked := hub.Post("/events", hub.MarkEvent())
				if marked.Status == 200 {
					marked.Breaks("emit-accepted", "201, by which a new event differs from a repeat", marked.Summary())
				}
				start := Receipt(marked).Seq
				var stored []Event
				for round := range 6 {
					answers := hub.AtOnce(8, func() *Answer { return hub.TryEmit(hub.WithID(fmt.Sprint(round))) })
					for _, a := range answers {
						Expect(a).To(BeAccepted(), "one of eight concurrent emits of one event")
						Expect(Receipt(a).Seq).To(Equal(Receipt(answers[0]).Seq), "its seq, against that of another")
					}
					Expect(len(answers)-CountStatus(answers, 200)).To(Equal(1), "how many of the eight got 201")
					stored = append(stored, Receipt(answers[0]))
				}
				Expect(hub.Logged(start)).To(BeEvents(stored...), "the log")
			})

		It("of different events sent with one id at once, one is stored",
			Check("conflicts-at-once", "emit-conflict"), Quiet, func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				var stored []Event
				for round := range 3 {
					var subject atomic.Int32
					answers := hub.AtOnce(4, func() *Answer {
						return hub.TryEmit(hub.WithID(fmt.Sprint(round)), Object{"subject": fmt.Sprint(subject.Add(1))})
					})
					for _, a := range answers {
						if a.Succeeded() && len(stored) == round {
							stored = append(stored, Receipt(a))
						} else {
							Expect(a).To(BeRefused(409, "id_conflict"), "one of four concurrent emits with one id")
						}
					}
					Expect(stored).To(HaveLen(round+1), "the events that were accepted, one for each id")
				}
				Expect(hub.Logged(start)).To(BeEvents(stored...), "the log")
			})

		It("an event that lands just as a wait arrives still wakes it",
			Check("emit-races-wait", "wait-wakes"), Quiet, func(ctx SpecContext) {
				hub := Connect(ctx)
				waits := hub.Few(24)
				subs := SetUpEach(hub, waits, func() *Subscription { return hub.Subscribe() })
				for round, leads := range List(Steps(-2, 5, waits), Steps(4, 50, waits), Steps(0, 23, waits)) {
					if round > 0 {
						hub.Spread(waits, func(i int) { subs[i].CatchUp() })
					}
					held := make([]*HeldWait, waits)
					hub.RaceEvent(leads, func(i int) { held[i] = subs[i].BeginLongWait() })
					for i, w := range held {
						w.ExpectPing(fmt.Sprintf("a wait, with an event about %v after it", leads[i]))
					}
				}
			})
	})
}
