package hub

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func pushLimitSpecs() {
	It("pushes wait for the batch window and the interval",
		Check("timed-limits", "push-limits"), Takes(2), func(ctx SpecContext) {
			hub := Connect(ctx)
			const limit = time.Second
			r := hub.NewReceiver()
			sub := hub.Subscribe(r.Delivery(), BatchWindow(limit.Seconds()), Interval(limit.Seconds()))
			began := time.Now()
			hub.Emit()
			first := r.ExpectPush(limit, "the receiver, after the batch window").Answer(200)
			Expect(first.Arrived.Sub(began)).To(LastAtLeast(limit), "the time from the event to the push")
			sub.Release(first.Wake)
			second := r.ExpectPush(limit, "the receiver, after the interval").Answer(200)
			Expect(second.Arrived.Sub(began)).To(LastAtLeast(2*limit), "the time from the event to the second push")
		})

	It("pushes and the mailbox spend one budget",
		Check("budget", "push-limits"), Takes(1.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			sub := hub.SubscribeAndEmit(Budget(2, AnHour))
			sub.TakeWake()
			sub.Patch(r.Delivery())
			r.NeedFirst().Answer(200)
			sub.CatchUp()
			hub.Emit()
			r.ExpectQuiet("once a wait and a push have spent the budget of 2")
			Expect(sub.Poll()).To(BeNoWake(), "a wait")
			ExpectMembers(sub.Get(), Object{"unanswered_wakes": 0}, "while the budget is spent")
			sub.Patch(Budget(3, AnHour))
			r.ExpectPush(0, "the receiver, after the budget was raised").Answer(200)
		})

	It("unanswered pushes park the subscription, and resume brings them back",
		Check("parks", "push-limits"), Takes(1.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			r, sub, first := hub.Pushing(nil, ParkLimit(2), Lease(0.2))
			first.Answer(200)
			r.ExpectPush(Seconds(0.2), "the receiver, after the first lease expired").Answer(200)
			r.ExpectQuiet("after two unanswered pushes, with a park_after of 2")
			sub.ExpectParking("no_progress", "after two unanswered pushes")
			sub.NeedResume()
			r.ExpectPush(0, "the receiver, after resume").Answer(200)
		})

	It("a push waits for a running lease, and holds one of its own",
		Check("waits-for-lease", "push-lease"), Takes(1.4), func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			sub, _, wake := hub.Leased(1)
			sub.Patch(r.Delivery())
			r.ExpectQuiet("while a wake from the mailbox holds the lease")
			sub.Release(wake).Need("lease-release", 204)

			a := r.ExpectPush(0, "the receiver, after that lease was released")
			Expect(sub.Poll()).To(BeNoWake(), "a wait while the attempt is in flight")
			a.Answer(200)
			sub.GiveHubTime()
			Expect(sub.Poll()).To(BeNoWake(), "a wait after the attempt's 200")
			Expect(sub.Renew(a.Wake)).To(HaveStatus(204), "renewing with the push's wake")
		})

	It("a retry waits for the lease of a wake from the mailbox",
		Check("retry-waits-for-lease", "push-lease"), Takes(2.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.WithRoom(time.Second, func(backoff time.Duration) bool {
				r, sub, failed := hub.Pushing(Retry(min(backoff.Seconds(), AnHour)), Lease(86400))
				failed.Answer(500)
				var a *Answer
				// Renewing would not do to see the lease end, since the retry holds the next one under the same id.
				woken := hub.WaitUntil(func() bool {
					a = sub.Poll()
					return a.Status == 200 || len(r.Attempts) > 0
				})
				Expect(woken).To(BeTrue(), "whether the mailbox or a retry got the wake after a failure")
				if a.Status != 200 {
					hub.Delete(sub.Path)
					return false
				}
				untilRetry := max(0, time.Until(failed.Answered.Add(backoff)))
				r.ExpectQuietFor(untilRetry+QuietSpan, "while a wake from the mailbox holds the lease")
				sub.Release(Body[Ping](a).Wake).Need("lease-release", 204)
				r.ExpectPush(0, "the receiver, after that lease was released").Answer(200)
				return true
			})
		})

	It("a failure ends the attempt's lease, and a 2xx does not bring back one that ended",
		Check("lease-ends", "push-lease"), func(ctx SpecContext) {
			hub := Connect(ctx)
			failing, slow := hub.NewReceiver(), hub.NewReceiver()
			failed := hub.Subscribe(failing.Delivery(Retry(AnHour)))
			released := hub.SubscribeAndEmit(slow.Delivery())
			failed.NeedLeaseEnd(failing.NeedFirst().Answer(500).Wake)
			Expect(failed.Poll()).To(BeAPing(), "a wait during the backoff")

			a := slow.NeedFirst()
			Expect(released.Release(a.Wake)).To(HaveStatus(204), "a release while the attempt is in flight")
			a.Answer(200)
			slow.ExpectPush(0, "the receiver, after a release and then a 200").Answer(200)
		})

	It("a held wait and a push never both get a wake, and the wait gets the next when the attempt fails",
		Check("beside-a-held-wait", "push-limits"), Takes(1), func(ctx SpecContext) {
			hub := Connect(ctx)
			ways := List(Reply{Status: 500}, Reply{Status: 503, Header: List("Retry-After", "3600")}, Reply{Reset: true})
			pushEach(hub, len(ways), Retry(AnHour), nil, func(i int, p pushing, a *Attempt) {
				waiting := p.sub.HoldWait()
				a.Reply(ways[i])
				waiting.ExpectPing("a held wait, after the attempt in flight got " + ways[i].String())
				hub.Delete(p.sub.Path)
			})

			p := subscribePushing(hub, 1, nil)[0]
			waiting := p.sub.BeginWait(time.Second)
			p.sub.GiveHubTime()
			hub.Emit()
			if waiting.Result().Status == 200 {
				p.ExpectQuietFor(0, "while the wake of a held wait has the lease")
			} else {
				p.NeedFirst().Answer(200)
			}
			ExpectMembers(p.sub.Get(), Object{"unanswered_wakes": 1}, "after one event, with a wait held")
		})

	It("a push comes by itself when the last limit ends, however that end came about",
		Check("moved-timers", "push-limits"), Takes(1.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			tryMovedTimers(hub, func(sub *Subscription, timer movedTimer, move func()) time.Time {
				r := hub.NewReceiver()
				sub.Patch(r.Delivery())
				move()
				a := r.ExpectPush(timerSpan, "the receiver, after "+timer.name).Answer(200)
				hub.Delete(sub.Path)
				return a.Arrived
			})
		})

	It("a subscription has one attempt in flight",
		Check("one-attempt", "push-one-attempt"), Takes(1.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			r, _, a := hub.Pushing(nil, Lease(0.1))
			hub.Emit()
			if r.StrayWithin(QuietSpan) != nil {
				if !a.IsOver(QuietSpan) {
					hub.Fail("the receiver, while it has not answered and the lease has expired",
						"no second attempt", "a second attempt")
				}
				return
			}
			a.Answer(200)
			r.NeedPush("push-lease", 0).Answer(200)
		})

	It("an attempt that gets no answer is given up after 15 to 30 s",
		Check("attempt-timeout", "push-timeout"), Takes(30), Long, func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			hub.Subscribe(r.Delivery())
			began := time.Now()
			hub.Emit()
			a := r.NeedFirst()
			select {
			case <-a.Ended:
				Expect(time.Since(began)).To(LastAtLeast(15*time.Second), "the time until the hub hung up")
			case <-time.After(30*time.Second + hub.Slack):
				hub.Fail("an attempt that gets no answer", "the hub hangs up within 30s", "it is still waiting")
			case <-hub.Context().Done():
				hub.Abandon()
			}
		})

	It("slow receivers delay no other subscription and no emit",
		Check("slow-receiver", "push-isolated"), func(ctx SpecContext) {
			hub := Connect(ctx)
			slow, quick := hub.NewReceiver(), hub.NewReceiver()
			hub.Subscribe(quick.Delivery(), hub.Only("quick"))
			emitPromptly := func(name string) {
				if a, err := hub.Try(EmitRequest(hub.Draft(hub.OfType(name))), 0); err != nil {
					hub.Get("/info")
					Expect(a).To(HaveStatus(201), "an emit while a receiver does not answer")
				}
			}
			var oldest *Attempt
			for _, own := range List("0", "1", "2") {
				hub.Subscribe(slow.Delivery(), hub.Only(own))
				emitPromptly(own)
				if oldest == nil {
					oldest = slow.NeedFirst()
				} else {
					slow.ExpectPush(0, "a subscription's receiver, while another does not answer")
				}
				emitPromptly(own)
			}
			emitPromptly("quick")
			quick.ExpectPush(0, "a subscription's receiver, while three others do not answer").Answer(200)
			if oldest.IsOver(time.Millisecond) {
				hub.Inconclusive("the hub gave up its first attempt before the last was sent, " +
					"so a delay would not show")
			}
		})
}
