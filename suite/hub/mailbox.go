package hub

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func mailboxSpecs() {
	Describe("mailbox", Label("mailbox"), func() {
		It("a wait answers at once where an event is pending", Check("due", "wait-due"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.SubscribeAndEmit()
			Expect(sub.Poll()).To(BeAPing(), "a wait with timeout=0")
			sub.BeginLongWait().ExpectPing("a wait with a long timeout")
			Expect(hub.Get(sub.Path+"/wait")).To(BeAPing(), "a wait with no timeout")
			Expect(hub.Subscribe(FromStart()).Poll()).To(BeAPing(), "a wait for an event older than its subscription")
		})

		It("an event ends the held wait of every subscription that it matches",
			Check("wakes", "wait-wakes"), Takes(0.6), func(ctx SpecContext) {
				hub := Connect(ctx)
				first, second := hub.Subscribe(), hub.Subscribe(OnlyTypes(hub.Name("other"), hub.Name()))
				for range 2 {
					waits := List(first.BeginLongWait(), second.HoldWait())
					// Neither the end of another wait nor an event that does not match takes a held wait off the list.
					first.Wait(10 * time.Millisecond)
					hub.EmitType("neither")
					hub.Emit()
					for _, w := range waits {
						w.ExpectPing("a held wait, after an event")
						w.Sub.CatchUp()
					}
				}
				// The hub may file two filters under the type that they share, and drop both when one leaves.
				last := second.HoldWait()
				first.Wait(10 * time.Millisecond)
				hub.Emit()
				last.ExpectPing("the only held wait, after the end of another for that type and then an event")
			})

		It("held waits are woken through prefixes and sources too",
			Check("wakes-by-pattern", "wait-wakes"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				filters := List(hub.Only("*"), OnlySources(hub.Name("ci")), OnlySources(hub.Name("*")))
				waits := Map(filters, func(filter Object) *HeldWait { return hub.Subscribe(filter).BeginLongWait() })
				waits[0].Sub.GiveHubTime()
				hub.Emit(hub.OfType("a", "b"), hub.From("ci"))
				waits[0].Sub.NeedWake("filter-prefix", "an event's type has the subscription's prefix")
				for _, w := range waits {
					w.ExpectPing("a held wait, after an event")
				}
			})

		DescribeTable("a timeout", func(ctx SpecContext, written string, meant time.Duration) {
			hub := Connect(ctx)
			sub := hub.Subscribe()
			// A stall of the machine would hide an early answer, so a late one is followed by another try.
			for range 4 {
				a := sub.WaitAsWritten(written, meant, nil)
				Expect(a).To(BeNoWake(), "a wait with timeout=%s", written)
				Expect(a).To(BeHeldFor(meant), "the time until the 204 of a wait with timeout=%s", written)
				if meant == 0 || a.Took() < meant+meant/10 {
					break
				}
			}
			hub.Emit()
			sub.TakeWake()
		},
			EntryDescription("with timeout=%s, a quiet wait answers 204 after %v"),
			Entry(nil, Check("timeout", "wait-timeout"), Takes(1), "1", time.Second),
			Entry(nil, Check("timeout-with-unit", "wait-timeout"), Takes(1), "1s", time.Second),
			Entry(nil, Check("timeout-fraction", "wait-timeout"), Takes(0.5), "0.5", time.Second/2),
			Entry(nil, Check("timeout-zero", "wait-timeout"), "0", time.Duration(0)),
		)

		It("any other timeout is refused", Check("bad-timeout", "wait-timeout-invalid"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe()
			hub.Emit() // so that a hub which accepts one answers at once
			for _, timeout := range List(
				"soon", "-1", "5m", "500ms", "NaN", "Infinity", "1,5", "s", "1ss", "1e1", "0x1", "1_0", "1m1s", "1.2.3",
			) {
				Expect(sub.WaitAsWritten(timeout, 0, nil)).To(BeInvalid(), "a wait with timeout=%s", timeout)
			}
			sub.TakeWake()
		})

		It("a timeout over the hub's cap is taken, not refused",
			Check("timeout-over-the-cap", "wait-cap"), Takes(0.4), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				// The second overflows 32 bits of milliseconds and 64 of nanoseconds.
				for _, timeout := range []string{"100000", "99999999999"} {
					var a *Answer
					done := hub.Go(func() { a = sub.WaitAsWritten(timeout, hub.Slack, nil) })
					sub.GiveHubTime()
					hub.Emit()
					done()
					if a.Status != 204 || a.Took() < hub.LongestWait()-ClockGrain {
						Expect(a).To(BeAPing(), "a wait with timeout=%s, after an event", timeout)
					}
					sub.CatchUp()
				}
			})

		It("an event near the end of a long wait still wakes it",
			Check("late-event", "wait-cap"), Takes(55), needsInfo, Long, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.MaxWait > 0)
				sub := hub.Subscribe()
				timeout := hub.TimeoutFor(55 * time.Second)
				var a *Answer
				done := hub.Go(func() { a, _ = hub.Try(sub.WaitRequest(fmt.Sprint(timeout.Seconds())), timeout) })
				hub.Sleep(timeout - 3*time.Second)
				hub.Emit()
				done()
				if a.Status == 204 && a.Took() >= timeout-ClockGrain {
					hub.Inconclusive("the emit took so long that the wait timed out first")
				}
				Expect(a).To(BeAPing(), "a wait of %v, with an event 3 s before its end", timeout)
			})

		It("a wait ends at the hub's cap",
			Check("cap", "wait-cap"), Takes(120), needsShortCap, Long, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.MaxWait > 0 && hub.MaxWait <= 2*time.Minute)
				sub := hub.Subscribe()
				a, _ := hub.Try(sub.WaitRequest("100000"), hub.MaxWait)
				Expect(a).To(BeNoWake(), "a wait with a timeout over the cap of %v", hub.MaxWait)
				Expect(a).To(BeHeldFor(hub.MaxWait), "the time until its 204")
				hub.Emit()
				sub.TakeWake()
			})

		It("an event that does not match wakes nobody",
			Check("only-matching", "wait-only-matching"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				hub.WithRoom(time.Second, func(span time.Duration) bool {
					waiting := sub.BeginWait(hub.TimeoutFor(span))
					sub.GiveHubTime()
					hub.EmitType("other")
					emitted := time.Now()
					Expect(waiting.Result()).To(BeNoWake(), "a held wait, after an event of another type")
					return emitted.Before(waiting.Result().Answered)
				})
				Expect(sub.Poll()).To(BeNoWake(), "a new wait")
				hub.Emit()
				sub.TakeWake()
			})

		It("a wait that its client gives up loses no event",
			Check("abandoned", "wait-abandoned"), Takes(0.6), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				request := sub.WaitRequest("5")
				request.Token = hub.Token
				waiting, hangUp := context.WithCancel(hub.Context())
				defer hangUp()
				gone := hub.Go(func() { _, _ = hub.Client.Send(waiting, request, hub.Slack) })
				sub.GiveHubTime()
				hangUp()
				gone()
				sub.GiveHubTime()
				e := hub.Emit()
				sub.GiveHubTime()
				Expect(sub.Poll()).To(BeAPing(), "the next wait")
				sub.ExpectPending("after the abandoned wait", e)
			})

		It("a ping names the subscription and its last acked position",
			Check("ping", "ping-members"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events := hub.Backlogged(2)
				p := sub.TakeWake()
				Expect(p.Subscription).To(Equal(sub.ID), "the ping's subscription")
				Expect(p.Cursor).To(Equal(sub.Initial), "the ping's cursor, before any ack")
				sub.Read()
				acked := sub.Ack(events[0].Seq).Cursor
				Expect(sub.TakeWake().Cursor).To(Equal(acked), "the ping's cursor, after an ack")
			})

		It("a ping names the hub by the URL that the client used",
			Check("ping-hub", "ping-hub"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.SubscribeAndEmit()
				if named := sub.TakeWake().Hub; Canonical(named) != Canonical(hub.URL) {
					hub.Fail("the ping's hub", hub.URL, named)
				}
			})

		It("a ping carries nothing of the event and no secret", Check("thin-ping", "ping-thin"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe()
			content := "content-" + hub.Unique
			hub.Emit(Object{"id": content, "subject": content, "data": content})
			a := sub.Poll().Need("wait-due", 200)
			if Body[Ping](a).Subscription == "" {
				a.Breaks("wait-due", "a ping", a.Summary()+" with none")
			}
			Expect(a).NotTo(Mention(content), "the ping")
			Expect(a).NotTo(Mention(hub.Name()), "the ping")
			Expect(a).NotTo(Reveal(sub.Token, hub.Token), "the ping")
		})

		It("a wait times out less than a second late",
			Check("punctual", "timers-punctual"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				expectPunctual(hub, "the 204 of a wait", func() time.Duration {
					return sub.Wait(time.Second).Need("wait-timeout", 204).Took() - time.Second
				})
				hub.Emit()
				sub.TakeWake()
			})

		It("a wake that a limit held back is less than a second late",
			Check("punctual-limits", "timers-punctual"), Takes(0.5), needsEconomics, func(ctx SpecContext) {
				hub := Connect(ctx)
				const limit = 0.5
				limits := TimedLimits(limit)
				hub.Together(len(limits), func(i int) {
					expectPunctual(hub, fmt.Sprintf("the wake after %s", Encode(limits[i])), func() time.Duration {
						sub := hub.SubscribeAndEmit(limits[i])
						sub.Poll()
						started := time.Now()
						return sub.Wait(hub.HoldTimeout()).Answered.Sub(started) - Seconds(limit)
					})
				})
			})

		It("a held wait is woken through subjects, predicates and a schema, time after time",
			Check("wakes-by-content", "wait-wakes"), Takes(0.6), needsFilters, func(ctx SpecContext) {
				hub := Connect(ctx)
				// No filter names a type or a source, so a hub cannot find its waiter by those.
				matching := Object{"subject": hub.Name("s"), "data": Object{hub.Unique: hub.Name()}}
				path := "/data/" + hub.Unique
				filters := []Object{
					{"subjects": hub.Names("s")}, {"subjects": hub.Names("*")}, Where(path, "eq", hub.Name()),
					Where(path, "exists", true), {"schema": Object{"type": "object", "required": List(hub.Unique)}},
				}
				subs := hub.SubscribeEach(Map(filters, Filter))
				hub.Emit(matching)
				for _, sub := range subs {
					hub.Under("filter-all-hold").Expect(sub.CatchUp()).NotTo(BeEmpty(), "pending, after a match")
				}
				for round := range 2 {
					waits := Map(subs, (*Subscription).BeginLongWait)
					subs[0].GiveHubTime()
					hub.Emit(matching)
					for i, w := range waits {
						w.ExpectPing(fmt.Sprintf("held wait %d, after a match for %s", round+1, Encode(filters[i])))
					}
					for _, sub := range subs {
						sub.CatchUp()
					}
				}
				expectWokenAmongMisses(hub)
			})
	})
}

// expectWokenAmongMisses is for a hub that takes events by the batch, and lets a later one undo what an earlier did.
func expectWokenAmongMisses(hub *Hub) {
	const burst = 6
	subs := make([]*Subscription, max(1, hub.Few(2*burst)/2)) // each takes a wait and an emit
	for i := range subs {
		subs[i] = hub.Subscribe(hub.Narrowed(Where(fmt.Sprint("/data/only", i), "exists", true)))
	}
	waits := Map(subs, (*Subscription).BeginLongWait)
	subs[0].GiveHubTime()
	hub.Together(len(subs), func(i int) { hub.Emit(Object{"data": Object{fmt.Sprint("only", i): 1}}) })
	for _, w := range waits {
		w.ExpectPing("a held wait, after a burst in which one event met its predicate")
	}
}

// expectPunctual takes the best of five samples, less a round trip: a busy machine delays some answers, a late hub all.
func expectPunctual(hub *Hub, what string, lateness func() time.Duration) {
	best := time.Hour
	for range 5 {
		best = min(best, lateness()-hub.Get("/info").Took())
		if best < time.Second {
			return
		}
	}
	hub.Fail(what, "less than 1s late", fmt.Sprintf("%v late, at best of five", best.Round(time.Millisecond)))
}
