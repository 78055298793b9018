package hub

import (
	"fmt"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// waysPastAnEvent each move the cursor past the oldest pending event, which has been read.
var waysPastAnEvent = List(
	func(sub *Subscription, e Event) { sub.Ack(e.Seq) },
	func(sub *Subscription, e Event) { sub.Skip(e.Seq) },
)

func coalescingSpecs() {
	Describe("coalescing", Label("coalescing"), func() {
		// In real time a limit can be bounded from above only by the slack. The test clock bounds it from both sides.
		Context("by the test clock", needsTestClock, Serial, func() {
			const aWhile = 20 * time.Minute

			It("a batch window of an hour ends an hour after the event",
				Check("window-by-clock", "batch-window"), func(ctx SpecContext) {
					hub := Connect(ctx)
					sub := hub.Subscribe(BatchWindow(AnHour))
					hub.EmitType("other")
					hub.Advance(aWhile)
					hub.Emit()
					hub.Advance(aWhile)
					later := hub.Subscribe(BatchWindow(AnHour), FromStart())
					later.NeedNoWake("batch-window")
					sub.NeedWakeByClock(time.Hour-aWhile, "the batch window", "batch-window", "batch-window")
					later.NeedWake("batch-window", "the window runs from the event, not from the subscription's creation")
				})

			It("a later event does not move the end of the window",
				Check("later-event-by-clock", "batch-not-extended"), func(ctx SpecContext) {
					hub := Connect(ctx)
					sub := hub.SubscribeAndEmit(BatchWindow(AnHour))
					hub.Advance(aWhile)
					hub.Emit()
					sub.NeedWakeByClock(time.Hour-aWhile, "the first window", "batch-window", "batch-not-extended")
				})

			It("once the oldest event is acked or skipped, the window is that of the next",
				Check("next-window-by-clock", "batch-window"), func(ctx SpecContext) {
					hub := Connect(ctx)
					for _, pass := range waysPastAnEvent {
						for _, waited := range List(aWhile, time.Hour+aWhile) {
							sub, oldest := hub.DeliveredOne(BatchWindow(AnHour))
							hub.Advance(waited)
							sub.Poll()
							hub.Emit()
							hub.Advance(aWhile)
							pass(sub, oldest)
							sub.NeedWakeByClock(time.Hour-aWhile, "the next event's window", "batch-window", "batch-window")
						}
					}
				})

			It("an interval ends on time, whatever is asked or emitted meanwhile",
				Check("interval-by-clock", "min-interval"), func(ctx SpecContext) {
					hub := Connect(ctx)
					sub := hub.SubscribeAndEmit(Interval(AnHour))
					sub.NeedWake("min-interval", "the first wake does not wait")
					for range 2 {
						hub.Advance(aWhile)
						hub.Emit()
						sub.NeedWakeByClock(time.Hour-aWhile, "the interval", "min-interval", "min-interval")
					}
				})

			It("each window of a budget lasts per_s from its first wake",
				Check("budget-by-clock", "budget-enforced"), func(ctx SpecContext) {
					hub := Connect(ctx)
					sub := hub.SubscribeAndEmit(Budget(1, AnHour))
					for range 2 {
						hub.Advance(aWhile)
						sub.NeedWake("budget-reopens", "no window is open")
						sub.NeedWakeByClock(time.Hour, "the budget's window", "budget-enforced", "budget-reopens")
						hub.Advance(time.Hour)
					}
				})

			It("a lease of an hour ends an hour after its wake",
				Check("lease-by-clock", "lease-holds"), func(ctx SpecContext) {
					hub := Connect(ctx)
					sub := hub.SubscribeAndEmit(Lease(AnHour))
					hub.Advance(aWhile)
					sub.TakeWake()
					sub.NeedWakeByClock(time.Hour, "the lease", "lease-holds", "lease-expires")
				})

			DescribeTable("a renewed lease", func(ctx SpecContext, byAck bool) {
				hub := Connect(ctx)
				sub, events, wake := hub.Leased(2)
				sub.Read()
				hub.Advance(aWhile)
				sub.NeedNoWake("lease-holds")
				if byAck {
					sub.Ack(events[0].Seq)
				} else {
					Expect(sub.Renew(wake)).To(HaveStatus(204), "a renewal during the lease")
				}
				sub.NeedWakeByClock(time.Hour, "the renewed lease", hub.Requirement(), hub.Requirement())
			},
				Entry("a renewed lease ends lease_s after the renewal", Check("renew-by-clock", "lease-renew"), false),
				Entry("a lease ends lease_s after an ack that left work",
					Check("ack-renews-by-clock", "lease-ack-renews"), true),
			)
		})

		It("many events give one ping, and none is left after the ack",
			Check("one-ping", "ping-coalesces"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				hub.Burst(25)
				Expect(sub.TakeWake().Pending).To(Equal(25), "the ping's pending, after 25 events")
				sub.CatchUp()
				Expect(sub.Poll()).To(BeNoWake(), "a wait after everything was acked")
				Expect(sub.Wait(time.Second)).To(BeNoWake(), "a longer wait")
			})

		// A burst of a thousand is tried where pending is counted, which needs as many events anyway.
		It("a burst of events within the window is one wake",
			Check("burst", "batch-window"), Takes(0.3), func(ctx SpecContext) {
				hub := Connect(ctx)
				// No burst outlasts this window, however slow the hub; a patch then ends it.
				sub := hub.Subscribe(BatchWindow(AnHour))
				for range 3 {
					hub.Burst(8)
					Expect(sub.Poll()).To(BeNoWake(), "a wait during the burst")
				}
				sub.Patch(BatchWindow(0.1))
				a := sub.Wait(hub.HoldTimeout())
				a.NeedExactly("patch-applies", 200, "a ping, since the shortened window has ended")
				Expect(Body[Ping](a).Pending).To(Equal(24), "the ping's pending")
				Expect(sub.View().UnansweredWakes).To(Equal(1), "the number of wakes")
				sub.CatchUp()
				Expect(sub.Poll()).To(BeNoWake(), "a wait after the burst was acked")
			})

		It("the window runs from when the oldest pending event reached the hub",
			Check("window", "batch-window"), Takes(2.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				const window = time.Second
				sub := hub.Subscribe(BatchWindow(window.Seconds()))
				hub.Sleep(window / 2) // a window that began with the subscription would end early
				sent := time.Now()
				first := hub.Emit(Object{"time": "2001-01-01T00:00:00Z"})
				woken := sub.ExpectWake(window, "a wait").Answered
				Expect(woken.Sub(sent)).To(LastAtLeast(window), "the time from an event with an old time to its wake")

				sent = time.Now()
				hub.Emit(Object{"time": "2099-01-01T00:00:00Z"})
				sub.NeedWake("batch-not-extended", "the first event is still pending")
				sub.Read()
				sub.Ack(first.Seq)
				woken = sub.ExpectWake(window, "a wait for an event with a future time, after an ack").Answered
				Expect(woken.Sub(sent)).To(LastAtLeast(window), "the time from the second event to its wake")
			})

		It("a steady stream cannot put a wake off for ever",
			Check("steady-stream", "batch-not-extended"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.WithRoom(time.Second, func(window time.Duration) bool {
					sub := hub.Subscribe(BatchWindow(window.Seconds()))
					var woken atomic.Bool
					steady := true // a gap as long as the window would let any hub wake
					stream := hub.Go(func() {
						for previous := time.Now(); ; hub.Sleep(window / 10) {
							last, sent := woken.Load(), time.Now()
							hub.Emit()
							steady = steady && time.Since(previous) < window
							if last {
								return
							}
							previous = sent
						}
					})
					why := fmt.Sprintf("a wait, with an event every %v and a window of %v", window/10, window)
					sub.ExpectWake(window, why)
					woken.Store(true)
					stream()
					return steady
				})
			})

		movedTimerSpecs()
		intervalAndBudgetSpecs()
		leaseSpecs()
	})
}
