package hub

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

var (
	defaultLimits = Merged(BatchWindow(0), Interval(0), Lease(0), ParkLimit(10), Budget(120, 3600))
	someLimits    = Merged(BatchWindow(1.5), Interval(2.25), Lease(30), ParkLimit(4), Budget(7, 90.5))
	lowestLimits  = Merged(BatchWindow(0), Interval(0), Lease(0), ParkLimit(1), Budget(1, 0.5))
	highestLimits = Merged(BatchWindow(86400), Interval(86400), Lease(86400), ParkLimit(1e6), Budget(1e6, 2678400))
)

func limitsSpecs() {
	Describe("limits", Label("limits"), func() {
		It("a subscription shows the limits that it was given, over their whole range",
			Check("shown", "limits-shown"), func(ctx SpecContext) {
				hub := Connect(ctx)
				fine := Merged(BatchWindow(0.001), Interval(86399.999), Lease(0.001), Budget(65537, 2678399.999))
				subscribers := hub.Subscribers()
				for _, limits := range []Object{someLimits, lowestLimits, highestLimits, fine, {"budget": nil}} {
					ExpectMembers(subscribers[len(subscribers)-1].Subscribe(limits).Get(), limits, "for its owner")
					sub := hub.Subscribe(limits)
					want := Merged(limits, Object{"state": "active", "unanswered_wakes": 0})
					ExpectMembers(sub.Made, want, "in the answer that creates it")
					ExpectMembers(sub.Get(), want, "read back")
				}
			})

		It("limits that are not given have their defaults",
			Check("defaults", "limits-defaults"), func(ctx SpecContext) {
				hub := Connect(ctx)
				for _, subscriber := range hub.Subscribers() {
					for _, from := range List(Object{}, FromStart()) {
						plain := subscriber.Adopt(subscriber.Post("/subscriptions", Merged(hub.Only(), from)))
						ExpectMembers(plain.Get(), defaultLimits, "where no limit is given")
					}
					for name, value := range SortedMembers(someLimits) {
						one := Object{name: value}
						a := subscriber.Post("/subscriptions", Merged(hub.Only(), one)).Need("limits-shown", 201)
						ExpectMembers(a, Merged(defaultLimits, one), "where only "+name+" is given")
					}
				}
			})

		It("the default budget allows 120 wakes",
			Check("default-budget", "limits-defaults"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				made := hub.Post("/subscriptions", Merged(hub.Only(), ParkLimit(1000)))
				sub := hub.Adopt(made.Need("limits-shown", 201))
				control := hub.SubscribeAndEmit(Budget(1, AnHour))
				control.TakeWake()
				control.NeedNoWake("budget-enforced")
				hub.Spread(120, func(int) { Expect(sub.Poll()).To(BeAPing(), "one of the first 120 waits") })
				Expect(sub.Poll()).To(BeNoWake(), "the 121st wait")
			})

		It("a limit out of range is refused, never clamped",
			Check("out-of-range", "limits-range"), func(ctx SpecContext) {
				hub := Connect(ctx)
				bad := slices.Concat(
					Each[any]("park_after", 0, -1, 1_000_001, int64(1<<32+1), 1.5, "3", true),
					List(Budget(-1, 1), Budget(1, 2678400.5)),
					List(Budget(0, 1), Budget(1_000_001, 1), Budget(1, 0), Budget(1, -1), Budget(1, 2678401)),
					Each[any]("budget", Object{"wakes": 1.5, "per_s": 1}, Object{"wakes": 1}, Object{"per_s": 1}, 5),
				)
				for _, name := range List("batch_window_s", "min_interval_s", "lease_s") {
					bad = append(bad, Each[any](name, -0.5, -0.001, 86400.001, 86400.5, 1e30, "5", true)...)
				}
				good := Merged(Lease(1), ParkLimit(1))
				for _, subscriber := range hub.Subscribers() {
					sub := subscriber.SubscribeShowing(someLimits)
					ExpectInvalidSubscriptions(subscriber, bad...)
					for _, limit := range bad {
						Expect(sub.TryPatch(Merged(good, limit))).To(BeInvalid(), "a patch with %s", Encode(limit))
					}
					ExpectMembers(sub.Get(), someLimits, "after the refused patches")
				}
			})

		It("a patch changes the limits that it names, and no others",
			Check("patch", "patch-applies"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.SubscribeShowing(someLimits)
				want := someLimits
				changes := []Object{{}}
				for _, limits := range []Object{highestLimits, lowestLimits, {"budget": nil}, Lease(9)} {
					for name, value := range SortedMembers(limits) {
						changes = append(changes, Object{name: value})
					}
				}
				for _, change := range changes {
					want = Merged(want, change)
					a := sub.TryPatch(change)
					Expect(a).To(HaveStatus(200), "a patch with %s", Encode(change))
					ExpectMembers(a, want, "after a patch with "+string(Encode(change)))
				}
				ExpectMembers(sub.Get(), want, "read back")
				sub.ExpectCursor(sub.Initial, "after the patches")
			})

		It("a patch applies to the next decision, for a held wait too",
			Check("patch-takes-effect", "patch-applies"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, control := hub.Subscribe(), hub.SubscribeAndEmit(Interval(AnHour))
				sub.TakeWake()
				control.NeedOneWake("min-interval")
				sub.Patch(Merged(Interval(AnHour), BatchWindow(AnHour)))
				Expect(sub.Poll()).To(BeNoWake(), "a wait after a patch that sets limits")
				waiting := sub.HoldWait()
				sub.Patch(Merged(Interval(0), BatchWindow(0)))
				waiting.ExpectPing("a held wait, after a patch that lifts them")
			})

		It("a patch cannot change the filter or the cursor",
			Check("patch-refused", "patch-refused"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, e := hub.DeliveredOne(Lease(30))
				members := List(hub.Only("other"), FromStart(), Object{"cursor": e.Seq}, unknown,
					hub.Only(), Filter(Object{}), Object{"from": "head"}, Object{"cursor": sub.Initial},
					Object{"budget": Merged(Object{"wakes": 1, "per_s": 1}, unknown)})
				for _, member := range members {
					Expect(sub.TryPatch(Merged(member, Lease(1)))).To(BeInvalid(), "a patch with %s", Encode(member))
				}
				ExpectMembers(sub.Get(), Lease(30), "after the refused patches")
				sub.ExpectPending("after the refused patches", e, hub.Emit())
				sub.Patch(Lease(1))
			})

		It("a patch resets neither the budget, the interval nor the count",
			Check("patch-keeps-spent", "patch-keeps-spent"), func(ctx SpecContext) {
				hub := Connect(ctx)
				spent, interval := hub.Subscribe(Budget(2, AnHour)), hub.SubscribeAndEmit(Interval(AnHour))
				spent.TakeWake()
				spent.TakeWake()
				interval.NeedWake("min-interval", "the first wake does not wait")
				spent.NeedNoWake("budget-enforced")
				interval.NeedNoWake("min-interval")

				Expect(spent.Patch(Budget(3, AnHour)).UnansweredWakes).To(Equal(2), "unanswered_wakes after a patch")
				Expect(spent.Poll()).To(BeAPing(), "a wait after the budget of 2, all spent, became 3")
				Expect(spent.Poll()).To(BeNoWake(), "one more wait")
				interval.Patch(Interval(2 * AnHour))
				Expect(interval.Poll()).To(BeNoWake(), "a wait after the running interval was patched")
			})

		It("a patch neither ends a lease nor unparks",
			Check("patch-keeps-lease-and-parking", "patch-keeps-spent"), func(ctx SpecContext) {
				hub := Connect(ctx)
				leased := hub.Subscribe(Lease(AnHour))
				parked, _ := hub.Parked(1)
				leased.TakeWake()
				leased.NeedNoWake("lease-holds")

				leased.Patch(Lease(0))
				Expect(leased.Poll()).To(BeNoWake(), "a wait after lease_s became 0 during a lease")
				Expect(parked.Patch(ParkLimit(100)).State).To(Equal("parked"), "the state after park_after was raised")
				Expect(parked.Poll()).To(BeNoWake(), "a wait after park_after was raised")
			})

		It("a longer lease_s does not stretch the running lease",
			Check("patch-keeps-lease-end", "patch-keeps-spent"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.WithRoom(time.Second, func(lease time.Duration) bool {
					sub, control := hub.Subscribe(Lease(lease.Seconds())), hub.SubscribeAndEmit(Lease(lease.Seconds()))
					control.TakeWake()
					began := time.Now()
					sub.TakeWake()
					sub.Patch(Lease(86400))
					if time.Since(began) >= lease {
						return false
					}
					control.NeedLeaseExpiry(lease)
					sub.ExpectWake(lease, "a wait that outlasts the lease from before the patch")
					return true
				})
			})

		It("each wake has an id of its own", Check("wake-id", "wake-id"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe(Lease(0))
			seen := List("")
			for range 3 {
				hub.Emit()
				for range 2 {
					wake := sub.TakeWake().Wake
					Expect(wake).NotTo(BeElementOf(seen), "the ping's wake")
					seen = append(seen, wake)
				}
				sub.CatchUp()
			}
		})

		It("unanswered_wakes counts the wakes since the cursor last moved",
			Check("wakes-counted", "wake-counted"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe(Lease(0))
				count := func(want int, why string) { ExpectMembers(sub.Get(), Object{"unanswered_wakes": want}, why) }
				sub.Poll()
				events := hub.EmitSeveral(2)
				sub.Read()
				count(0, "after a 204, two events and a read")
				sub.TakeWake()
				count(1, "after one wake")
				sub.TakeWake()
				sub.Ack(sub.Initial)
				count(2, "after two wakes and an ack that moved nothing")
				sub.Ack(events[0].Seq)
				count(0, "after an ack that moved the cursor")
				sub.TakeWake()
				count(1, "after one more wake")
				sub.Patch(Interval(AnHour))
				if sub.Poll().Status == 204 {
					count(1, "after a wait that a limit held back")
				}
			})

		It("reads, acks and emits go on while limits hold back wakes",
			Check("hold-wakes-only", "limits-hold-wakes-only"), func(ctx SpecContext) {
				hub := Connect(ctx)
				for _, limit := range TimedLimits(AnHour) {
					sub := hub.Subscribe(limit)
					first := hub.Emit()
					sub.Poll()
					a := hub.TryEmit()
					Expect(a).To(HaveStatus(201), "an emit, with %s", Encode(limit))
					Expect(sub.Page("", 1)).To(HaveStatus(200), "a read, with %s", Encode(limit))
					sub.ExpectPending("with "+string(Encode(limit)), first, Receipt(a))
					Expect(sub.TryAck(first.Seq)).To(HaveStatus(200), "an ack, with %s", Encode(limit))
					sub.ExpectCursor(first.Seq, "after that ack")
				}
			})
	})
}
