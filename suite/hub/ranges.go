package hub

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// A timedLimit holds a wake back for some seconds.
type timedLimit struct {
	of func(seconds float64) Object
	// long has the end of the range, and the first values past what 16 bits of seconds or 32 of milliseconds hold.
	long []float64
	// fromEvent says that it runs from the event, and not from a first wake.
	fromEvent bool
	// ifLate is the requirement that a wake which never comes breaks.
	ifLate string
}

var (
	longDurations = List(65536.0, 86400)
	windowLimit   = timedLimit{BatchWindow, longDurations, true, "batch-window"}
	intervalLimit = timedLimit{Interval, longDurations, false, "min-interval"}
	leaseLimit    = timedLimit{Lease, longDurations, false, "lease-expires"}
	budgetLimit   = timedLimit{func(seconds float64) Object { return Budget(1, seconds) },
		List(65536.0, 2147484, 30*86400, 31*86400), false, "budget-reopens"}
)

// A heldBack subscription is under a limit that began no earlier than since.
type heldBack struct {
	*Subscription
	since time.Time
}

// begin returns a subscription that was made with the limit and one that was patched to it, both held back by it now.
// The time is taken at the last moment, since a slow set-up would otherwise make up for a limit that is too short.
func (l timedLimit) begin(hub *Hub, seconds float64) []heldBack {
	name := fmt.Sprint(seconds)
	subs := List(hub.Subscribe(hub.Only(name), l.of(seconds)), hub.Subscribe(hub.Only(name)))
	subs[1].Patch(l.of(seconds))
	since := time.Now()
	hub.EmitType(name)
	return Map(subs, func(sub *Subscription) heldBack {
		if !l.fromEvent {
			since = time.Now()
			sub.NeedWake(hub.Requirement(), "the first wake does not wait")
		}
		return heldBack{sub, since}
	})
}

// A limit has to work at both ends of its range, and not only to be shown.
func rangesSpecs() {
	Describe("ranges", Label("ranges"), func() {
		DescribeTable("a long limit", Takes(1), func(ctx SpecContext, _ string, limit timedLimit) {
			hub := Connect(ctx)
			hub.Together(len(limit.long), func(i int) {
				subs, shown := limit.begin(hub, limit.long[i]), Encode(limit.of(limit.long[i]))
				hub.Together(len(subs), func(n int) {
					// A timer that overflows fires at once, which only a held wait or a later one shows.
					for _, timeout := range List(0, 500*time.Millisecond, 0) {
						Expect(subs[n].Wait(timeout)).To(BeNoWake(), "a wait of %v, with %s", timeout, shown)
					}
				})
			})
		},
			EntryDescription("the longest %[1]s holds a wake back, for a held wait too"),
			Entry(nil, Check("long-window", "batch-window"), "batch window", windowLimit),
			Entry(nil, Check("long-interval", "min-interval"), "interval", intervalLimit),
			Entry(nil, Check("long-lease", "lease-holds"), "lease", leaseLimit),
			Entry(nil, Check("long-budget", "budget-enforced"), "window of a budget", budgetLimit),
		)

		DescribeTable("a long limit", needsTestClock, Serial, func(ctx SpecContext, _ string, limit timedLimit) {
			hub := Connect(ctx)
			const margin = 2 * time.Minute
			longest := limit.long[len(limit.long)-1]
			subs, shown := limit.begin(hub, longest), string(Encode(limit.of(longest)))
			hub.Advance(Seconds(longest) - margin)
			hub.EmitType("other") // a hub may tidy up only when it writes
			for _, sub := range subs {
				Expect(sub.Poll()).To(BeNoWake(), "a wait two minutes before the end of %s", shown)
			}
			hub.Advance(2 * margin)
			for _, sub := range subs {
				sub.NeedWake(limit.ifLate, shown+" ended two minutes ago")
			}
		},
			EntryDescription("the longest %[1]s ends on time"),
			Entry(nil, Check("long-window-by-clock", "batch-window"), "batch window", windowLimit),
			Entry(nil, Check("long-interval-by-clock", "min-interval"), "interval", intervalLimit),
			Entry(nil, Check("long-lease-by-clock", "lease-holds"), "lease", leaseLimit),
			Entry(nil, Check("long-budget-by-clock", "budget-enforced"), "window of a budget", budgetLimit),
		)

		// A hub may be up to a second late, so rounding up to whole seconds does not show.
		DescribeTable("a short limit", Takes(1.5), func(ctx SpecContext, _ string, limit timedLimit) {
			hub := Connect(ctx)
			values := List(0.0004, 0.49, 1.49)
			hub.Together(len(values), func(i int) {
				span, shown := Seconds(values[i]), string(Encode(limit.of(values[i])))
				subs := limit.begin(hub, values[i])
				hub.Together(len(subs), func(n int) {
					var a *Answer
					hub.WaitUntil(func() bool {
						a = subs[n].Wait(hub.HoldTimeout())
						return a.Status != 204
					})
					a.NeedExactly(limit.ifLate, 200, "a ping, since "+shown+" has ended")
					Expect(a.Answered.Sub(subs[n].since)).To(LastAtLeast(span), "the time until the wake, with %s", shown)
				})
			})
		},
			EntryDescription("a fraction of a second counts in %[1]s"),
			Entry(nil, Check("short-window", "batch-window"), "a batch window", windowLimit),
			Entry(nil, Check("short-interval", "min-interval"), "an interval", intervalLimit),
			Entry(nil, Check("short-lease", "lease-holds"), "a lease", leaseLimit),
			Entry(nil, Check("short-budget", "budget-enforced"), "the window of a budget", budgetLimit),
		)

		DescribeTable("a large count", func(ctx SpecContext, _ string, limit func(int) Object) {
			hub := Connect(ctx)
			// In 8 or 16 bits these are negative, 0 or 1. Compared as text, the last is less than 2.
			limits := Map(List(128, 256, 257, 32768, 65536, 65537, 1_000_000), limit)
			subs := hub.SubscribeEach(limits)
			hub.Emit()
			for i, sub := range subs {
				for n := 1; n <= 3; n++ {
					Expect(sub.Poll()).To(BeAPing(), "wait %d, with %s", n, Encode(limits[i]))
				}
			}
		},
			EntryDescription("a large %[1]s does not wrap around"),
			Entry(nil, Check("large-budget", "budget-enforced"), "budget",
				func(wakes int) Object { return Budget(wakes, AnHour) }),
			Entry(nil, Check("large-park-after", "park-not-before"), "park_after", ParkLimit),
		)

		It("hundreds of wakes are counted exactly, and each has an id of its own",
			Check("hundreds-of-wakes", "wake-counted"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				wakes := make([]string, 260)
				sub := hub.SubscribeAndEmit(Budget(len(wakes), AnHour), ParkLimit(len(wakes)))
				hub.Spread(len(wakes), func(i int) {
					wakes[i] = sub.NeedWake("budget-enforced", "neither the budget nor park_after is reached").Wake
				})
				ExpectMembers(sub.Get(), Object{"unanswered_wakes": len(wakes)}, "after as many wakes")
				for _, wake := range wakes {
					hub.Under("wake-id").Expect(Occurrences(wakes, wake)).To(Equal(1), "the wakes with the id %q", wake)
				}
				sub.NeedNoWake("budget-enforced")
				hub.Under("budget-enforced").Expect(sub.IsParked()).To(BeFalse(), "whether it went on to park")
				sub.Patch(Object{"budget": nil})
				sub.DriveToParking(0)
			})
	})
}
