package hub

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func intervalAndBudgetSpecs() {
	It("wakes are min_interval_s apart", Check("interval", "min-interval"), Takes(2), func(ctx SpecContext) {
		hub := Connect(ctx)
		const interval = time.Second
		sub := hub.SubscribeAndEmit(Interval(interval.Seconds()))
		first := sub.ExpectWake(0, "the first wait")
		for i, least := range List(interval, 2*interval) {
			elapsed := sub.ExpectWake(interval, "the next wait").Answered.Sub(first.Began)
			Expect(elapsed).To(LastAtLeast(least), "the time from the first wake to wake %d", i+2)
		}
	})

	It("the first wake does not wait, and an ack does not cut the interval short",
		Check("interval-survives-acks", "min-interval"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.SubscribeAndEmit(Interval(AnHour))
			Expect(sub.Poll()).To(BeAPing(), "the first wait")
			sub.CatchUp()
			hub.Emit()
			Expect(sub.Poll()).To(BeNoWake(), "a wait for a new event, within the interval")
		})

	It("a budget allows exactly its number of wakes", Check("budget", "budget-enforced"), func(ctx SpecContext) {
		hub := Connect(ctx)
		sub, late := hub.Subscribe(Budget(3, AnHour)), hub.Subscribe()
		sub.Poll() // a 204 costs nothing
		hub.Emit()
		for n := 1; n <= 3; n++ {
			Expect(sub.Poll()).To(BeAPing(), "wait %d, with a budget of 3", n)
		}
		Expect(sub.Poll()).To(BeNoWake(), "wait 4, with a budget of 3")

		late.TakeWake()
		late.Patch(Budget(1, AnHour))
		Expect(late.Poll()).To(BeAPing(), "the first wait under a budget of 1, after a wake under none")
		Expect(late.Poll()).To(BeNoWake(), "the second wait under that budget")
	})

	It("neither a skip nor resume cuts the interval short",
		Check("interval-survives-unparking", "min-interval"), func(ctx SpecContext) {
			hub := Connect(ctx)
			skipped, events := hub.Parked(2)
			resumed, _ := hub.Parked(1)
			skipped.Patch(Interval(AnHour))
			resumed.Patch(Interval(AnHour))
			skipped.Skip(events[0].Seq)
			Expect(skipped.Poll()).To(BeNoWake(), "a wait after a skip, within the interval")
			resumed.NeedResume()
			Expect(resumed.Poll()).To(BeNoWake(), "a wait after resume, within the interval")
		})

	It("neither resume nor a skip gives back what was spent",
		Check("budget-survives-unparking", "budget-enforced"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events := hub.Backlogged(2, Budget(2, AnHour), ParkLimit(1))
			sub.DriveToParking(1)
			sub.NeedResume()
			sub.NeedWake("unpark-resume", "it was resumed")
			sub.Skip(events[0].Seq)
			Expect(sub.Poll()).To(BeNoWake(), "wait 3 with a budget of 2, after resume and a skip")
		})

	It("two agents that wake each other stop at the budget",
		Check("two-agents", "budget-enforced"), func(ctx SpecContext) {
			hub := Connect(ctx)
			const allowed = 4
			names := List("a", "b")
			budget := Budget(allowed, AnHour)
			agents := List(hub.Subscribe(hub.Only("a"), budget), hub.Subscribe(hub.Only("b"), budget))
			hub.EmitType("a")
			wakes := 0
			for wakes < 3*allowed && agents[wakes%2].Poll().Status == 200 {
				agents[wakes%2].CatchUp()
				wakes++
				hub.EmitType(names[wakes%2])
			}
			Expect(wakes).To(Equal(2*allowed), "the wakes of both agents, with a budget of %d each", allowed)
			Expect(agents[0].Read()).To(HaveLen(1), "the events that wait for the first agent")
		})

	It("a budget's window opens at its first wake, and each window has the whole budget",
		Check("budget-window", "budget-enforced"), Takes(2.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			const window = time.Second
			sub := hub.SubscribeAndEmit(Budget(2, window.Seconds()))
			hub.Sleep(window / 2) // a window that began with the subscription or the event would end early
			first := sub.ExpectWake(0, "the first wait")
			for n := 2; n <= 5; n++ {
				a := sub.Wait(hub.HoldTimeout())
				a.NeedExactly("budget-reopens", 200, "a ping once the window of 1 s has closed")
				Expect(a.Answered.Sub(first.Began)).To(LastAtLeast(time.Duration((n-1)/2)*window),
					"the time from the first wake to wake %d, with 2 in a second", n)
			}
		})

	It("wakes flow again when the window closes or the budget is removed",
		Check("budget-reopens", "budget-reopens"), Takes(1), func(ctx SpecContext) {
			hub := Connect(ctx)
			const window = time.Second
			short, removed := hub.Subscribe(Budget(1, window.Seconds())), hub.SubscribeAndEmit(Budget(1, AnHour))
			short.TakeWake()
			removed.TakeWake()
			short.ExpectWake(window, "a wait that outlasts the window")
			removed.NeedNoWake("budget-enforced")
			removed.Patch(Object{"budget": nil})
			for range 3 {
				Expect(removed.Poll()).To(BeAPing(), "a wait after the budget was removed")
			}
		})

	It("a new window allows the whole budget again",
		Check("budget-renewed-whole", "budget-reopens"), needsTestClock, Serial, func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.SubscribeAndEmit(Budget(3, AnHour))
			sub.TakeWake()
			hub.Advance(40 * time.Minute)
			sub.TakeWake()
			sub.TakeWake()
			sub.NeedNoWake("budget-enforced")
			hub.Advance(21 * time.Minute) // a sliding window would have room for one
			for n := 1; n <= 3; n++ {
				Expect(sub.Poll()).To(BeAPing(), "wait %d of the second window", n)
			}
			sub.NeedNoWake("budget-enforced")
			single := hub.Subscribe(Budget(1, AnHour), FromStart())
			single.TakeWake()
			hub.Advance(61 * time.Minute)
			// Only a window that is still open may go by the new values.
			single.Patch(Budget(1, 24*AnHour))
			sub.Patch(Budget(3, 24*AnHour))
			for _, s := range List(single, sub) {
				Expect(s.Poll()).To(BeAPing(), "a wait after the window had closed and per_s was then raised")
			}
		})

	DescribeTable("many waiters", Takes(2), func(ctx SpecContext, _ string, limit Object, requirement string) {
		hub := Connect(ctx)
		waiters := hub.Few(12)
		single := hub.Subscribe(limit)
		rushed := List(hub.Subscribe(limit), hub.Subscribe(limit), hub.Subscribe(limit))
		hub.Emit()
		single.NeedOneWake(requirement)
		for _, sub := range rushed {
			answers := hub.AtOnce(waiters, sub.Poll)
			Expect(CountStatus(answers, 200)).To(Equal(1), "the pings for %d waits that arrive at once", waiters)
		}

		hub.WithRoom(2*time.Second, func(span time.Duration) bool {
			sub, began := hub.Subscribe(limit), time.Now()
			waits := make([]*HeldWait, waiters)
			for i := range waits {
				waits[i] = sub.BeginWait(hub.TimeoutFor(span))
			}
			sub.GiveHubTime()
			hub.Emit()
			fitted := time.Since(began) < hub.TimeoutFor(span)
			// Where no held wait got it before its timeout, the wake is still there for one more.
			answers := append(Map(waits, (*HeldWait).Result), sub.Poll())
			Expect(CountStatus(answers, 200)).To(Equal(1), "the pings for %d held waits and a later one", waiters)
			return fitted
		})
	},
		EntryDescription("exactly one of many waiters gets the wake that the %[1]s allows"),
		Entry(nil, Check("one-of-many-by-lease", "wake-atomic"), "lease", Lease(AnHour), "lease-holds"),
		Entry(nil, Check("one-of-many-by-interval", "wake-atomic"),
			"interval", Interval(AnHour), "min-interval"),
		Entry(nil, Check("one-of-many-by-budget", "wake-atomic"), "budget", Budget(1, AnHour), "budget-enforced"),
		Entry(nil, Check("one-of-many-by-parking", "wake-atomic"), "limit park_after", ParkLimit(1), "park-after"),
	)
}
