package hub

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func parkingSpecs() {
	Describe("parking", Label("parking"), func() {
		It("an ack that passes only other events moves the cursor, and so answers the wakes",
			Check("ack-past-others", "unpark-ack"), func(ctx SpecContext) {
				hub := Connect(ctx)
				parked, woken := hub.Subscribe(ParkLimit(1)), hub.Subscribe()
				other := hub.EmitType("other")
				hub.Emit()
				parked.DriveToParking(1)
				woken.TakeWake()
				subs := map[string]*Subscription{"unpark-ack": parked, "wake-counted": woken}
				for requirement, sub := range SortedMembers(subs) {
					// No read of the subscription gave this position, so a hub need not take it.
					if a := sub.TryAck(other.Seq); a.Succeeded() && Body[View](a).Cursor != sub.Initial {
						NeedMembers(a, Object{"state": "active", "unanswered_wakes": 0}, requirement)
					}
				}
			})

		It("the wake after park_after unanswered ones is withheld, and the subscription parks",
			Check("after-exactly", "park-after"), func(ctx SpecContext) {
				hub := Connect(ctx)
				for _, limit := range List(1, 3) {
					hub.SubscribeAndEmit(ParkLimit(limit)).DriveToParking(limit)
				}
				// A patch may put park_after below, at or above the count.
				patched := List(1, 2, 3)
				subs := Map(patched, func(int) *Subscription { return hub.Subscribe(ParkLimit(2)) })
				hub.Emit()
				for i, sub := range subs {
					sub.NeedWake("park-not-before", "park_after is not reached")
					sub.NeedWake("park-not-before", "park_after is not reached")
					NeedMembers(sub.TryPatch(ParkLimit(patched[i])), Object{"state": "active"}, "park-not-before")
					sub.DriveToParking(max(patched[i]-2, 0))
				}
			})

		It("a held wait parks the subscription when the last lease expires",
			Check("held-wait-parks", "park-after"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, control := hub.Subscribe(ParkLimit(1), Lease(0.5)), hub.SubscribeAndEmit(Lease(0.5))
				control.TakeWake()
				sub.TakeWake()
				parked := hub.WaitUntil(func() bool {
					Expect(sub.Wait(time.Second)).To(BeNoWake(), "a wait after the one wake that park_after allows")
					return sub.IsParked()
				})
				control.NeedLeaseExpiry(time.Second / 2)
				Expect(parked).To(BeTrue(), "whether the subscription parked")
			})

		It("a subscription parks only when it would otherwise be woken once more",
			Check("not-before", "park-not-before"), func(ctx SpecContext) {
				hub := Connect(ctx)
				idle := hub.SubscribeAndEmit(ParkLimit(2))
				for n := 1; n <= 2; n++ {
					Expect(idle.Poll()).To(BeAPing(), "wait %d, with a park_after of 2", n)
				}
				hub.Emit()
				Expect(idle.View().State).To(Equal("active"), "the state after the last allowed wake, with no wait")
				idle.Patch(BatchWindow(AnHour))
				idle.NeedNoWake("batch-window")
				Expect(idle.View().State).To(Equal("active"), "the state after a batch window held a wake back")
				limits := map[string]Object{
					"budget-enforced": Budget(1, AnHour),
					"lease-holds":     Lease(AnHour),
					"min-interval":    Interval(AnHour),
				}
				for requirement, limit := range SortedMembers(limits) {
					sub, control := hub.Subscribe(limit, ParkLimit(1)), hub.SubscribeAndEmit(limit)
					control.NeedOneWake(requirement)
					sub.TakeWake()
					sub.Poll()
					Expect(sub.View().State).To(Equal("active"), "the state after %s held a wake back", Encode(limit))
				}
			})

		It("an agent that makes progress is never parked",
			Check("progress-prevents", "park-not-before"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events := hub.Delivered(4, ParkLimit(2))
				for _, e := range events {
					for range 2 {
						Expect(sub.Poll()).To(BeAPing(), "one of two waits between acks, with a park_after of 2")
					}
					sub.Ack(e.Seq)
				}
				sub.Poll()
				Expect(sub.View().State).To(Equal("active"), "the state")
			})

		It("a parked subscription says why, since when, and which event blocks",
			Check("shown", "park-shown"), Takes(1.1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events := hub.Delivered(3, ParkLimit(ParkAfter))
				sub.Ack(events[0].Seq)
				sub.DriveToParking(ParkAfter)

				a := sub.Get()
				want := Object{"reason": "no_progress", "blocking": Object{"id": events[1].ID}}
				ExpectMembers(a, Object{"parked": want}, "of a parked subscription")
				parked := Body[View](a).Parked
				Expect(parked.Blocking.Seq).To(Equal(events[1].Seq), "the blocking event's seq")
				ExpectHubTime(hub, parked.At, "parked.at")

				hub.Sleep(1100 * time.Millisecond) // a hub may keep whole seconds
				sub.Poll()
				if later := sub.View().Parked; later != nil {
					Expect(later.At).To(BeTemporally("==", parked.At), "parked.at, after a second and another wait")
				}
				sub.NeedResume()
				sub.DriveToParking(ParkAfter)
				if again := sub.View().Parked; again != nil {
					Expect(again.At).To(BeTemporally(">", parked.At), "parked.at, after it parked again a second later")
				}
			})

		It("events accumulate while it is parked, and do not unpark it",
			Check("keeps-events", "park-keeps-events"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events := hub.Parked(2)
				events = append(events, hub.EmitSeveral(3)...)
				Expect(sub.Page("", 1)).To(HaveStatus(200), "a read while it is parked")
				sub.ExpectPending("while it is parked", events...)
				Expect(sub.Poll()).To(BeNoWake(), "a wait after new events and a read")
				ExpectMembers(sub.Get(), Object{"state": "parked", "pending": len(events)}, "after events and a read")
			})

		It("a wait on a parked subscription is held, and its 204 says parked",
			Check("wait", "park-wait"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, _ := hub.Parked(1)
				for _, timeout := range []time.Duration{time.Second, 0} {
					a := sub.Wait(timeout)
					Expect(a).To(BeNoWake(), "a wait on a parked subscription")
					Expect(a).To(BeHeldFor(timeout), "the time until its 204")
					Expect(wakeState(a)).To(Equal("parked"), "its Wake-State")
				}
				active, leased := hub.Subscribe(), hub.Subscribe(Lease(AnHour), ParkLimit(1))
				Expect(wakeState(active.Poll())).To(BeEmpty(), "the Wake-State of an active subscription")
				hub.Emit()
				leased.TakeWake()
				if a := leased.Poll(); leased.View().State == "active" {
					Expect(wakeState(a)).To(BeEmpty(), "the Wake-State where only a lease holds the wake back")
				}
			})

		It("an ack that moves the cursor unparks, and no other",
			Check("unpark-by-ack", "unpark-ack"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events := hub.Parked(2)
				sub.Read()
				Expect(sub.Ack(sub.Initial).State).To(Equal("parked"), "the state after an ack that moved nothing")
				expectUnparked(sub, "an ack", func() *Answer { return sub.TryAck(events[0].Seq) }, events[1:])
			})

		DescribeTable("any reason", needsOtherParking, func(ctx SpecContext, how string) {
			hub := Connect(ctx)
			tried := false
			expectActive := func(sub *Subscription, reason string) {
				tried = true
				pending := sub.OwnReader(1).First(1)
				hub.Under("park-keeps-events").Expect(pending).NotTo(BeEmpty(), "a read while it is parked")
				var body any
				if how != "resume" {
					body = Object{"cursor": pending[0].Seq}
				}
				a := sub.Post(how, body)
				Expect(a).To(HaveStatus(200), "%s, on a subscription that is parked as %s", how, reason)
				Expect(Body[View](a).State).To(Equal("active"), "the state after %s, if parked as %s", how, reason)
				Expect(Body[View](a).Parked).To(BeNil(), "parked, after %s, where the reason was %s", how, reason)
			}
			if hub.HasCapabilities() {
				owner := hub.SubscriberKey()
				sub := hub.As(owner.Token).Subscribe().As(hub.Token)
				hub.EmitSeveral(2)
				hub.Revoke(owner)
				NeedMembers(sub.Get(), Object{"state": "parked"}, "revocation-parks")
				expectActive(sub, "revoked")
				Expect(sub.Poll()).To(BeAPing(), "a wait after %s, where the reason was revoked", how)
			}
			if sub := hub.ParkedByPush(); sub != nil {
				expectActive(sub, "delivery_failed")
			}
			hub.OnlyIf(tried)
		},
			EntryDescription("%s also unparks what a revocation or a failed push has parked"),
			Entry(nil, Check("ack-for-any-reason", "unpark-ack"), "ack"),
			Entry(nil, Check("resume-for-any-reason", "unpark-resume"), "resume"),
			Entry(nil, Check("skip-for-any-reason", "unpark-skip"), "skip"),
		)

		It("resume unparks and leaves the cursor",
			Check("unpark-by-resume", "unpark-resume"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events := hub.Parked(2)
				expectUnparked(sub, "resume", sub.Resume, events)
				sub.ExpectCursor(sub.Initial, "after resume")
			})

		It("a skip unparks", Check("unpark-by-skip", "unpark-skip"), Takes(0.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events := hub.Parked(2)
			expectUnparked(sub, "a skip", func() *Answer { return sub.TrySkip(events[0].Seq) }, events[1:])
		})

		It("a skip ends the lease and clears the count",
			Check("skip-ends-lease", "unpark-skip"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events, _ := hub.HeldByLease(2)
				Expect(sub.Skip(events[0].Seq).UnansweredWakes).To(Equal(0), "unanswered_wakes after a skip")
				Expect(sub.Poll()).To(BeAPing(), "a wait after the skip")
			})

		It("resume changes nothing on an active subscription",
			Check("resume-active", "resume-active"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events, _ := hub.HeldByLease(1)
				a := sub.Resume()
				Expect(a).To(HaveStatus(200), "resume")
				ExpectMembers(a, Object{"state": "active", "unanswered_wakes": 1}, "after resume")
				Expect(sub.Poll()).To(BeNoWake(), "a wait during the lease")
				sub.ExpectPending("after resume", events...)
			})

		It("blocking names an event that came only after the parking",
			Check("blocking-later", "park-blocking-current"), needsCapabilities, func(ctx SpecContext) {
				hub := Connect(ctx)
				key := hub.SubscriberKey()
				sub := hub.As(key.Token).Subscribe().As(hub.Token)
				hub.Revoke(key)
				NeedMembers(sub.Get(), ParkedAs("revoked"), "revocation-parks")
				first := hub.EmitSeveral(2)[0]
				ExpectMembers(sub.Get(), Object{"parked": Object{"blocking": Object{"id": first.ID}}}, "after two events")
			})
	})
}

func wakeState(a *Answer) string { return a.ResponseHeader.Get("Wake-State") }

// expectUnparked asserts a clean return: the held wait gets its wake, and the count starts from nothing.
func expectUnparked(sub *Subscription, how string, unpark func() *Answer, pending []Event) {
	waiting := sub.HoldWait()
	a := unpark()
	Expect(a).To(HaveStatus(200), how)
	Expect(Body[View](a).State).To(Equal("active"), "the state after %s", how)
	waiting.ExpectPing("a held wait, after " + how)
	if wakeState(waiting.Result()) == "parked" {
		waiting.Result().Breaks("park-wait", "a ping without Wake-State: parked", "one with it")
	}
	v := sub.View()
	Expect(v.Parked).To(BeNil(), "parked, after %s", how)
	Expect(v.UnansweredWakes).To(Equal(1), "unanswered_wakes after %s and one wake", how)
	sub.ExpectPending("after "+how, pending...)
	Expect(sub.Poll()).To(BeAPing(), "the second of the two wakes that park_after allows anew")
	sub.NeedNoWake("park-after")
}
