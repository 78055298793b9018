package hub

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func durabilitySpecs() {
	Describe("durability", Label("durability"), Serial, func() {
		It("the hub starts again after kills during writes, and works",
			Check("restart", "durable-restart"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emit := func(int, int) bool { return hub.Acknowledged("/events", hub.OfType("load")) != nil }
				for range 3 {
					hub.KillDuring(8, emit)
				}
				sub := hub.Subscribe()
				sub.ExpectPending("after the restarts", hub.Emit())
			})

		It("every acknowledged event survives a kill during emits",
			Check("events", "durable-events"), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				hub.Emit(Object{"data": Raw(`{"n":9007199254740993,"s":"€\u0000"}`), "subject": "s"})
				before := hub.Logged(start)
				acknowledged := hub.KillDuringEmits()

				Expect(hub.LogPage(start, 1)).To(HaveStatus(200), "a read from a cursor that was given before the kill")
				logged := hub.Logged(start)
				Expect(logged[:min(len(before), len(logged))]).To(BeEvents(before...), "the log's first event")
				Expect(logged[0].Raw).To(BeJSON(before[0].Raw), "that event after the restart")
				at := map[string]Cursor{}
				for _, e := range logged {
					at[e.ID] = e.Seq
				}
				for _, e := range acknowledged {
					Expect(at[e.ID]).To(Equal(e.Seq), "the seq, after the restart, of the acknowledged event %s", e.ID)
				}
			})

		It("a repeat is still a repeat after a kill", Check("repeats", "durable-repeats"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start := hub.Mark()
			acknowledged := hub.KillDuringEmits()
			logged := SeqsOf(hub.Logged(start))
			for _, e := range slices.Concat(acknowledged[:1], acknowledged[max(1, len(acknowledged)-16):]) {
				if !slices.Contains(logged, e.Seq) {
					hub.Breaks("durable-events", "the log after the restart", "the acknowledged "+e.String(), "none")
				}
				a := hub.TryEmit(hub.WithID(e.ID))
				Expect(a).To(HaveStatus(200), "repeating an event from before the kill")
				Expect(Body[Event](a).Seq).To(Equal(e.Seq), "the repeat's seq")
			}
		})

		It("no seq is given twice across a kill", Check("positions", "durable-seq"), func(ctx SpecContext) {
			hub := Connect(ctx)
			given := SeqsOf(hub.KillDuringEmits())
			for _, e := range hub.EmitSeveral(20) {
				Expect(given).NotTo(ContainElement(e.Seq), "the seqs that were given before the kill")
			}
		})

		It("subscriptions, deletions and acks survive a kill during acks",
			Check("subscriptions", "durable-subscriptions"), func(ctx SpecContext) {
				hub := Connect(ctx)
				deleted := hub.Subscribe()
				subs, events := hub.Readers(4)
				members := Object{"types": hub.Names("a.*"), "sources": List(hub.Name())}
				flaws := List(hub.From("other"))
				if hub.HasFilters() {
					members["subjects"], members["schema"] = List("s"), Object{"required": List("w")}
					members = Merged(members, Where("/data/v", "gt", 1))
					flaws = slices.Concat(flaws, Subjects("t"), DataOf(`{"v":1,"w":0}`, `{"v":2}`))
				}
				filtered := hub.Subscribe(Filter(members))
				hub.Delete(deleted.Path).Need("sub-delete", 204)
				acked := hub.KillDuringProgress(subs, events, "ack")

				Expect(deleted.Get()).To(HaveStatus(404), "getting a subscription that was deleted before the kill")
				matching := Merged(hub.OfType("a.x"), hub.From(), Object{"subject": "s", "data": Raw(`{"v":2,"w":0}`)})
				for _, flaw := range flaws {
					hub.Emit(matching, flaw)
				}
				Expect(filtered.Get()).To(HaveStatus(200), "getting a subscription after the restart")
				filtered.ExpectPending("after the restart, for a filter with several members", hub.Emit(matching))
				hub.EmitType("other")
				events = append(events, hub.Emit())
				for i, sub := range subs {
					Expect(sub.Get()).To(HaveStatus(200), "getting a subscription after the restart")
					sub.ExpectPending("after the restart", events[ExpectProgress(sub, events, acked[i], "acks"):]...)
				}
			})

		It("skips and their dead letters survive a kill during skips",
			Check("dead-letters", "durable-dead-letters"), needsEconomics, func(ctx SpecContext) {
				hub := Connect(ctx)
				subs, events := hub.Readers(4)
				skipped := hub.KillDuringProgress(subs, events, "skip")
				for i, sub := range subs {
					sub.Get().Need("durable-subscriptions", 200)
					dead, passed := sub.DeadEvents(), ExpectProgress(sub, events, skipped[i], "skips")
					Expect(dead).To(BeEvents(events[:passed]...), "the dead letters after the restart")
				}
			})

		It("limits and what was spent of them survive a kill",
			Check("spent", "durable-spent"), needsEconomics, func(ctx SpecContext) {
				hub := Connect(ctx)
				limits := List(Budget(1, AnHour), Interval(AnHour), Lease(AnHour))
				subs := hub.SubscribeEach(limits)
				patched, control := hub.Subscribe(), hub.SubscribeAndEmit()
				patched.Patch(someLimits)
				pings := Map(subs, (*Subscription).TakeWake)
				hub.Kill()

				control.Get().Need("durable-subscriptions", 200)
				ExpectMembers(patched.Get(), someLimits, "which was patched before the kill")
				for i, sub := range subs {
					ExpectMembers(sub.Get(), Merged(limits[i], Object{"unanswered_wakes": 1}), "after the restart")
					Expect(sub.Poll()).To(BeNoWake(), "a wait after the restart, with %s spent", Encode(limits[i]))
				}
				Expect(subs[2].Release(pings[2].Wake)).To(HaveStatus(204), "releasing the lease from before the kill")
				control.TakeWake()
			})

		It("parking, and its end, survive a kill",
			Check("parking", "durable-parking"), needsEconomics, func(ctx SpecContext) {
				hub := Connect(ctx)
				resumed, _ := hub.Parked(1)
				resumed.NeedResume()
				sub, events := hub.Parked(1)
				hub.Kill()

				a := sub.Get().Need("durable-subscriptions", 200)
				parked := Object{"reason": "no_progress", "blocking": Object{"id": events[0].ID}}
				ExpectMembers(a, Object{"state": "parked", "parked": parked}, "after the restart")
				Expect(sub.Poll()).To(BeNoWake(), "a wait on the parked subscription")
				Expect(resumed.Poll()).To(BeAPing(), "a wait on one that was resumed before the kill")
			})

		It("keys, tokens and revocations survive a kill",
			Check("keys", "durable-keys"), needsCapabilities, func(ctx SpecContext) {
				hub := Connect(ctx)
				emitter := hub.AsEmitter(Object{"types": List(hub.Name())})
				owner, revoked := hub.SubscriberKey(), hub.SubscriberKey()
				sub, orphan := hub.As(owner.Token).Subscribe(), hub.As(revoked.Token).Subscribe()
				rotated := sub.Rotate()
				hub.Revoke(revoked)
				hub.Kill()

				sub.As(hub.Token).Get().Need("durable-subscriptions", 200)
				Expect(emitter.TryEmit()).To(HaveStatus(201), "an emit with a key from before the kill")
				Expect(emitter.TryEmit(hub.OfType("other"))).To(HaveStatus(403), "an emit outside that key's types")
				Expect(sub.Get()).To(HaveStatus(200), "a request with the owner's key")
				Expect(sub.As(rotated).Get()).To(HaveStatus(200), "a request with the subscription's token")
				for _, a := range List(sub.As(sub.OwnToken()).Get(), orphan.Get(), orphan.As(orphan.OwnToken()).Get()) {
					Expect(a).To(HaveStatus(401), "a request with a token that was revoked before the kill")
				}
			})

		It("the entries of acknowledged changes survive a kill during acks",
			Check("history", "durable-history"), needsHistory, func(ctx SpecContext) {
				hub := Connect(ctx)
				subs, events := hub.Readers(2)
				wake := subs[0].TakeWake().Wake
				subs[0].Outcome(wake, Object{"cost_usd": 0.5})
				before := subs[0].History()
				acked := hub.KillDuringProgress(subs, events, "ack")
				for i, sub := range subs {
					sub.Get().Need("durable-subscriptions", 200)
					moves := Map(sub.History("ack"), func(e HistoryEntry) Cursor { return e.To })
					Expect(len(moves)).To(BeNumerically(">=", acked[i]), "the entries of acks, after the restart")
					Expect(moves).To(Equal(SeqsOf(events[:min(len(moves), len(events))])), "where those acks went")
				}
				subs[0].Outcome(wake, Object{"status": "failed"})
				Expect(subs[0].History("wake", "outcome")).To(Equal(before), "the other entries, after the restart")
			})

		It("names, pauses and resolved dead letters survive a kill",
			Check("recovery", "durable-recovery"), needsRecovery, func(ctx SpecContext) {
				hub := Connect(ctx)
				name := Named(hub.Name())
				sub, events := hub.Delivered(3, name)
				sub.Skip(events[0].Seq)
				sub.Skip(events[1].Seq)
				sub.Resolve(events[0].Seq)
				sub.Pause()
				hub.Kill()

				a := sub.Get().Need("durable-subscriptions", 200)
				ExpectMembers(a, Merged(name, ParkedAs("paused")), "after the restart")
				Expect(Body[View](hub.TrySubscribe(name)).ID).To(Equal(sub.ID), "the id, for a repeat of its name")
				Expect(hub.Lookup(hub.Name())).To(Equal(List(sub.ID)), "the list for its name")
				Expect(sub.DeadEvents()).To(BeEvents(events[1]), "the dead letters after the restart")
				ExpectMembers(sub.TryAck(events[2].Seq), ParkedAs("paused"), "after the restart and an ack")
			})

		It("pushes that were in flight or awaited a retry are sent after a kill",
			Check("push", "durable-push"), Takes(1), needsCallback, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				const pause = 500 * time.Millisecond
				inFlight, failed := hub.NewReceiver(), hub.NewReceiver()
				retry, lease := Retry(pause.Seconds()), Lease(pause.Seconds())
				subs := hub.SubscribeEach(Variants(lease, List(inFlight.Delivery(retry), failed.Delivery(retry))))
				hub.Emit()
				inFlight.NeedFirst()
				failed.NeedFirst().Answer(500)
				hub.Kill()

				for i, r := range List(inFlight, failed) {
					subs[i].Get().Need("durable-subscriptions", 200)
					// An attempt from before the kill has lost its connection, and does not count.
					a := r.ExpectPush(2*pause, "the receiver, after the restart")
					for a.IsOver(100 * time.Millisecond) {
						a = r.ExpectPush(2*pause, "the receiver, after the restart")
					}
					r.ExpectSigned(a.Answer(200), r.Secret, "the push after the restart")
				}
			})
	})
}
