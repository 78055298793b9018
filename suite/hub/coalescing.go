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
					hub.Advance(aWhile)
					hub.Emit()
					sub.NeedWakeByClock(time.Hour, "the batch window", "batch-window", "batch-window")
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
			sub := hub.Subscribe(Budget(3, AnHour))
			sub.Poll() // a 204 costs nothing
			hub.Emit()
			for n := 1; n <= 3; n++ {
				Expect(sub.Poll()).To(BeAPing(), "wait %d, with a budget of 3", n)
			}
			Expect(sub.Poll()).To(BeNoWake(), "wait 4, with a budget of 3")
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
		)

		It("a running lease holds back the next wake", Check("lease", "lease-holds"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, _, _ := hub.Leased(1)
			Expect(sub.Poll()).To(BeNoWake(), "a wait during the lease")
			hub.Emit()
			sub.Read()
			sub.Ack(sub.Initial)
			Expect(sub.Poll()).To(BeNoWake(), "a wait after a new event, a read and an ack that moved nothing")
		})

		It("a lease lasts for lease_s", Check("lease-lasts", "lease-holds"), Takes(2), func(ctx SpecContext) {
			hub := Connect(ctx)
			const lease = 1500 * time.Millisecond
			sub := hub.SubscribeAndEmit(Lease(lease.Seconds()))
			hub.Sleep(lease / 3) // a lease that began with the event would end early
			began := time.Now()
			sub.TakeWake()
			next := sub.NeedLeaseExpiry(lease)
			Expect(next.Answered.Sub(began)).To(LastAtLeast(lease), "the time from one wake to the next")
		})

		It("a lease that is left alone expires, and a held wait gets the next wake",
			Check("lease-expires", "lease-expires"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.SubscribeAndEmit(Lease(1))
				sub.TakeWake()
				sub.ExpectWake(time.Second, "a wait that outlasts the lease")
			})

		It("acks that move nothing cannot keep a lease alive",
			Check("stale-acks-renew-nothing", "lease-expires"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.SubscribeAndEmit(Lease(1))
				sub.TakeWake()
				sub.ExpectWakeDespite(time.Second, func() { sub.Ack(sub.Initial) },
					"a wait that outlasts the lease of 1 s, with a stale ack every 0.1 s")
			})

		It("neither a renewal nor an ack revives an expired lease",
			Check("lease-not-revived", "lease-expires"), Takes(1.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				const lease = 500 * time.Millisecond
				// Only a refused renewal shows an expiry without a new wake, and a late hub may still grant one.
				// So a second subscription is kept in reserve.
				sub, reserve := hub.Subscribe(Lease(lease.Seconds())), hub.Subscribe(Lease(lease.Seconds()))
				events := hub.EmitSeveral(2)
				wake, reserveWake := sub.TakeWake().Wake, reserve.TakeWake().Wake
				hub.Sleep(lease + time.Second)
				renewal := sub.Renew(wake)
				if renewal.Status == 204 {
					hub.Sleep(hub.Slack)
					sub, renewal = reserve, reserve.Renew(reserveWake)
				}
				Expect(renewal).To(BeRefused(409, "lease_lost"), "a renewal long after the lease of 0.5 s")
				sub.Read()
				sub.Patch(Lease(AnHour)) // so that a lease which came back would stay
				sub.Ack(events[0].Seq)
				sub.NeedCursorAt(events[0], "lease-late-ack")
				Expect(sub.Poll()).To(BeAPing(), "a wait after a late ack that left an event pending")
			})

		It("an agent that acks event by event is not woken twice",
			Check("ack-by-ack", "lease-ack-renews"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events, _ := hub.HeldByLease(5)
				sub.Read()
				for _, e := range events {
					sub.Ack(e.Seq)
					Expect(sub.Poll()).To(BeNoWake(), "a second watcher's wait, after an ack")
				}
			})

		It("an ack that leaves work renews the lease",
			Check("ack-renews", "lease-ack-renews"), Takes(3), func(ctx SpecContext) {
				expectRenewal(Connect(ctx), "an ack", 200, func(sub *Subscription, _ string, first Event) *Answer {
					return sub.TryAck(first.Seq)
				})
			})

		It("an ack that leaves nothing ends the lease",
			Check("ack-ends-lease", "lease-ack-ends"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, _, wake := hub.HeldByLease(2)
				hub.EmitType("other")
				sub.CatchUp()
				Expect(sub.Renew(wake)).To(BeRefused(409, "lease_lost"), "a renewal after the final ack")
				hub.Emit()
				Expect(sub.Poll()).To(BeAPing(), "a wait for a new event, after the final ack")
			})

		It("renew makes the lease run anew", Check("renew", "lease-renew"), Takes(3), func(ctx SpecContext) {
			expectRenewal(Connect(ctx), "a renewal", 204, func(sub *Subscription, wake string, _ Event) *Answer {
				return sub.Renew(wake)
			})
		})

		It("many renewals make a lease no longer than one does",
			Check("renewals-do-not-add-up", "lease-renew"), Takes(1), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.WithRoom(time.Second, func(lease time.Duration) bool {
					sub, control := hub.Subscribe(Lease(lease.Seconds())), hub.SubscribeAndEmit(Lease(lease.Seconds()))
					control.TakeWake()
					renewed := time.Now()
					wake := sub.TakeWake().Wake
					for range min(3+int(hub.Slack/lease), 100) { // added up, they would outlast the slack
						a := sub.Renew(wake)
						if a.Status != 204 && a.Answered.Sub(renewed) >= lease-ClockGrain {
							return false
						}
						Expect(a).To(HaveStatus(204), "a renewal during the lease")
						renewed = a.Began
					}
					control.NeedLeaseExpiry(lease)
					sub.ExpectWake(lease, "a wait that outlasts lease_s, after many renewals")
					return true
				})
			})

		It("release ends the lease, and a held wait gets the next wake",
			Check("release", "lease-release"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events, wake := hub.HeldByLease(1)
				waiting := sub.HoldWait()
				Expect(sub.Release(wake)).To(HaveStatus(204), "releasing the lease")
				waiting.ExpectPing("a held wait, after the release")
				sub.ExpectPending("after the release", events...)
				ExpectMembers(sub.Get(), Object{"unanswered_wakes": 2}, "since a release is no progress")
			})

		It("only the wake that holds the lease can renew or release it",
			Check("lease-lost", "lease-lost"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, _, old := hub.Leased(1)
				other, _, foreign := hub.HeldByLease(1)
				expectLost := func(sub *Subscription, wake, why string) {
					Expect(sub.Renew(wake)).To(BeRefused(409, "lease_lost"), "renewing %s", why)
					Expect(sub.Release(wake)).To(BeRefused(409, "lease_lost"), "releasing %s", why)
				}
				control, _, wake := hub.Leased(1)
				control.Release(wake).Need("lease-release", 204)
				control.NeedWake("lease-release", "the lease was released")
				sub.Release(old).Need("lease-release", 204)
				expectLost(sub, old, "a lease that was released")

				current := sub.NeedWake("lease-release", "the lease was released").Wake
				expectLost(sub, old, "with an earlier wake")
				expectLost(sub, "never-"+hub.Unique, "with a wake that never was")
				if foreign != current {
					expectLost(sub, foreign, "with another subscription's wake")
				}
				Expect(sub.Poll()).To(BeNoWake(), "a wait after the refusals")
				Expect(other.Poll()).To(BeNoWake(), "a wait on the other subscription")
				sub.Renew(current).Need("lease-renew", 204)

				unleased := hub.SubscribeAndEmit(Lease(0))
				expectLost(unleased, unleased.TakeWake().Wake, "where lease_s is 0")
			})

		It("an ack from a wake that lost its lease still counts",
			Check("late-ack", "lease-late-ack"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events, wake := hub.Leased(3)
				sub.Read()
				sub.Release(wake).Need("lease-release", 204)
				for i, why := range []string{"while no lease runs", "while another wake holds the lease"} {
					Expect(sub.TryAck(events[i].Seq)).To(HaveStatus(200), "an ack %s", why)
					sub.ExpectCursor(events[i].Seq, "after an ack "+why)
					sub.Poll()
				}
			})
	})
}

// expectRenewal renews part of the way through a lease, and then times the next wake.
func expectRenewal(hub *Hub, what string, status int, renew func(sub *Subscription, wake string, first Event) *Answer) {
	hub.HeldByLease(1) // the control
	hub.WithRoom(2*time.Second, func(lease time.Duration) bool {
		sub, events := hub.Delivered(2, Lease(lease.Seconds()))
		began := time.Now()
		wake := sub.TakeWake().Wake
		hub.Sleep(time.Second)
		renewal := renew(sub, wake, events[0])
		if renewal.Answered.Sub(began) >= lease {
			return false
		}
		Expect(renewal).To(HaveStatus(status), "%s during the lease", what)
		next := sub.ExpectWake(lease, "a wait that outlasts the renewed lease")
		Expect(next.Answered.Sub(renewal.Began)).To(LastAtLeast(lease), "the time from %s to the next wake", what)
		return true
	})
}
