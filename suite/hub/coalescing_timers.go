package hub

import (
	"crypto/rand"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// These run in real time, since a move of the test clock has a hub decide anew whether or not it had set a timer.
const timerSpan = time.Second

// A movedTimer is a wake that becomes due by itself, at least timerSpan after its events, and not at the time that
// the hub first had to expect.
type movedTimer struct {
	name, requirement string
	limits            Object
	// polls is the number of waits that come first. The first may get a wake.
	polls int
	move  func(sub *Subscription, wake string, oldest Event)
}

func movedTimers() []movedTimer {
	short := timerSpan.Seconds()
	patch := func(limits Object) func(*Subscription, string, Event) {
		return func(sub *Subscription, _ string, _ Event) { sub.Patch(limits) }
	}
	leasedInInterval := Merged(Lease(AnHour), Interval(short))
	return []movedTimer{
		{"a shortened batch window", "patch-applies", BatchWindow(AnHour), 0, patch(BatchWindow(short))},
		{"a shortened interval", "patch-applies", Interval(AnHour), 1, patch(Interval(short))},
		{"a raised budget and an interval", "patch-applies", Merged(Budget(1, AnHour), Interval(short)), 1,
			patch(Budget(2, AnHour))},
		{"a lease and a longer window of the budget", "budget-reopens", Merged(Lease(short/2), Budget(1, short)), 1,
			patch(Object{})},
		{"a lease that was renewed", "lease-expires", Lease(short), 1,
			func(sub *Subscription, wake string, _ Event) { sub.Renew(wake) }},
		{"a lease that a renewal shortened", "lease-renew", Lease(AnHour), 1,
			func(sub *Subscription, wake string, _ Event) {
				sub.Patch(Lease(short))
				sub.Renew(wake).Need("lease-renew", 204)
			}},
		{"a lease that an ack shortened", "lease-ack-renews", Lease(AnHour), 1,
			func(sub *Subscription, _ string, oldest Event) {
				sub.Patch(Lease(short))
				sub.Read()
				sub.Ack(oldest.Seq)
			}},
		{"a release and an interval", "min-interval", leasedInInterval, 1,
			func(sub *Subscription, wake string, _ Event) { sub.Release(wake).Need("lease-release", 204) }},
		{"a skip and an interval", "min-interval", leasedInInterval, 1,
			func(sub *Subscription, _ string, oldest Event) { sub.Skip(oldest.Seq) }},
		{"a resume and an interval", "min-interval", ParkLimit(1), 2,
			func(sub *Subscription, _ string, _ Event) {
				sub.Patch(Interval(short))
				sub.NeedResume()
			}},
	}
}

// An awaitWake calls move, and returns when the wake came.
type awaitWake func(sub *Subscription, timer movedTimer, move func()) time.Time

func tryMovedTimers(hub *Hub, await awaitWake) {
	timers := movedTimers()
	atOnce := len(timers)
	if hub.Allowance.Paced {
		atOnce = 1 // or the requests of the others would hold back those that are being timed
	}
	for some := range slices.Chunk(timers, atOnce) {
		tryTimersTogether(hub, some, await)
	}
}

func tryTimersTogether(hub *Hub, timers []movedTimer, await awaitWake) {
	own := strings.ToLower(rand.Text()[:4])
	subs := hub.SubscribeEach(Map(timers, func(timer movedTimer) Object { return Merged(timer.limits, hub.Only(own)) }))
	began := time.Now()
	oldest := hub.EmitType(own)
	hub.EmitType(own)
	hub.Cases(len(timers), hub.Few(len(timers)), func(i int) {
		sub, timer, wake := subs[i], timers[i], ""
		if timer.polls > 0 {
			wake = sub.TakeWake().Wake
		}
		if timer.polls > 1 {
			sub.DriveToParking(0)
		}
		woken := await(sub, timer, func() { timer.move(sub, wake, oldest) })
		Expect(woken.Sub(began)).To(LastAtLeast(timerSpan), "the time until the wake, with "+timer.name)
	})
}

func movedTimerSpecs() {
	It("a held wait gets its wake when the last limit ends, however that end came about",
		Check("moved-timers", "patch-applies"), Takes(1.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			tryMovedTimers(hub, func(sub *Subscription, timer movedTimer, move func()) time.Time {
				timeout := hub.TimeoutFor(timerSpan + hub.HoldTimeout())
				waiting := sub.BeginWait(timeout)
				sub.GiveHubTime()
				move()
				due := time.Now().Add(timerSpan)
				a := waiting.Result()
				if a.Status == 200 && a.Took() < timeout-ClockGrain {
					return a.Answered
				}
				if a.Answered.Sub(due) > timeout/2 {
					a.Breaks(timer.requirement, "a ping after "+timer.name, "none until the wait timed out")
				}
				return due // the machine was too slow to tell
			})
		})
}
