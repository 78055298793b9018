package hub

import (
	"fmt"
	"mime"
	"net/http"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func pushChecks() []check.Check {
	return []check.Check{
		define("push/sent", "push-sent", "a wake is posted as a ping, and any 2xx ends it", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"url": r.url + "?own=1", "retry_s": 0.05}))
			h.emit(h.ofType("other"))
			at := sub.initial
			for _, status := range []int{200, 202, 204, 299} {
				e := h.emit()
				a := r.next(0, "the receiver, after an event").answer(status)
				contentType, _, _ := mime.ParseMediaType(a.header.Get("Content-Type"))
				Expect(contentType).To(be("application/json"), "the push's Content-Type")
				Expect(a.query.Get("own")).To(be("1"), "the URL's own parameter")
				Expect(a.ping).To(be(ping{Hub: a.Hub, Wake: a.Wake, Subscription: sub.id, Cursor: at, Pending: 1}), "the ping")
				if r.strayWithin(quietSpan/3) != nil {
					h.Fail(fmt.Sprintf("the receiver, after it answered %d", status), "no further push", "a push")
				}
				sub.catchUp()
				at = e.Seq
			}
		}, takes(1.6)),

		define("push/only-2xx", "push-sent", "no other answer ends a wake", func(h *session) {
			statuses := list(300, 304, 401, 404, 409, 429)
			h.Together(len(statuses), func(i int) {
				r, own := h.receiver(), h.ofType(fmt.Sprint(statuses[i]))
				sub := h.subscribe(r.delivery(object{"retry_s": 0.05}), filter(object{"types": list(own["type"])}))
				h.emit(own)
				control := r.retry(sub, r.first().answer(500), secs(0.05))
				r.retry(sub, control.answer(statuses[i]), secs(0.1)).answer(200)
			})
		}, takes(0.2)),

		define("push/backlog", "push-sent", "events that are already pending are pushed", func(h *session) {
			created, patched := h.receiver(), h.receiver()
			sub := h.subscribe()
			h.emitSeveral(3)
			h.subscribe(created.delivery(), object{"from": "start"})
			sub.patch(patched.delivery())
			for _, r := range list(created, patched) {
				Expect(r.next(0, "the receiver of a subscription with a backlog").answer(200).Pending).To(be(3), "the ping's pending")
			}
		}),

		define("push/signed", "push-signed", "a push verifies with the Standard Webhooks library", func(h *session) {
			for _, secret := range list(newSecret(24), newSecret(64), "") {
				r := h.receiver()
				delivery := object{"mode": "webhook", "url": r.url, "retry_s": 0.05}
				if secret != "" {
					delivery["secret"] = secret
				}
				sub := h.subscribe(object{"delivery": delivery})
				if secret == "" {
					if secret = as[view](sub.made).Delivery.Secret; secret == "" {
						sub.made.blocks("push-secret-once", "delivery.secret", "none")
					}
				}
				h.emit()
				failed := r.first().answer(500)
				r.expectSigned(failed, secret, "a push")
				r.expectSigned(r.retry(sub, failed, 0).answer(200), secret, "a retry")

				sub.catchUp()
				sub.patch(r.delivery())
				h.emit()
				moved := r.first().answer(200)
				if moved.verify(secret) == nil {
					h.Blocked("push-replace", "the signature after a patch\n"+check.Contrast("one with the new secret", "one with the old secret"))
				}
				r.expectSigned(moved, r.secret, "a push after the secret was patched")
				h.delete(sub.path)
			}
		}, takes(0.5)),

		define("push/ids", "push-wake-id", "a retry keeps its ids and has a fresh timestamp; a new wake has new ids", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 1.1}))
			h.emit()
			first := r.first().answer(500)
			retry := r.retry(sub, first, secs(1.1)).answer(200)
			Expect(first.header.Get("webhook-id")).NotTo(be(""), "webhook-id")
			Expect(retry.header.Get("webhook-id")).To(be(first.header.Get("webhook-id")), "the retry's webhook-id")
			Expect(retry.Wake).To(be(first.Wake), "the retry's wake")
			if retry.arrived.Sub(first.answered) > time.Second {
				Expect(retry.header.Get("webhook-timestamp")).NotTo(be(first.header.Get("webhook-timestamp")), "the retry's webhook-timestamp, over a second later")
			}
			expectMembers(sub.get(), object{"unanswered_wakes": 1}, "after a push and its retry")

			sub.release(retry.Wake).need("push-lease", http.StatusNoContent)
			next := r.need("push-lease", 0).answer(200)
			Expect(next.header.Get("webhook-id")).NotTo(be(first.header.Get("webhook-id")), "the next wake's webhook-id")
			Expect(next.Wake).NotTo(be(first.Wake), "the next wake's id")
		}, takes(1.1)),

		define("push/timed-limits", "push-limits", "pushes wait for the batch window and the interval", func(h *session) {
			const limit = time.Second
			r := h.receiver()
			sub := h.subscribe(r.delivery(), object{"batch_window_s": limit.Seconds(), "min_interval_s": limit.Seconds()})
			began := time.Now()
			h.emit()
			first := r.next(limit, "the receiver, after the batch window").answer(200)
			Expect(first.arrived.Sub(began)).To(lastAtLeast(limit), "the time from the event to the push")
			sub.release(first.Wake)
			Expect(r.next(limit, "the receiver, after the interval").answer(200).arrived.Sub(began)).To(lastAtLeast(2*limit), "the time from the event to the second push")
		}, takes(2)),

		define("push/budget", "push-limits", "pushes and the mailbox spend one budget", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(budget(2, anHour))
			h.emit()
			sub.wake()
			sub.patch(r.delivery())
			r.first().answer(200)
			sub.catchUp()
			h.emit()
			r.expectQuiet("once a wait and a push have spent the budget of 2")
			Expect(sub.poll()).To(beNoWake(), "a wait")
			expectMembers(sub.get(), object{"unanswered_wakes": 0}, "while the budget is spent")
			sub.patch(budget(3, anHour))
			r.next(0, "the receiver, after the budget was raised").answer(200)
		}, takes(1.2)),

		define("push/parks", "push-limits", "unanswered pushes park the subscription, and resume brings them back", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(), object{"park_after": 2, "lease_s": 0.2})
			h.emit()
			r.first().answer(200)
			r.next(secs(0.2), "the receiver, after the first lease expired").answer(200)
			r.expectQuiet("after two unanswered pushes, with a park_after of 2")
			sub.awaitParking("no_progress", "after two unanswered pushes")
			sub.resume().need("unpark-resume", http.StatusOK)
			r.next(0, "the receiver, after resume").answer(200)
		}, takes(1.5)),

		define("push/waits-for-lease", "push-lease", "a push waits for a running lease, and holds one of its own", func(h *session) {
			r := h.receiver()
			sub, _, wake := h.leased(1)
			sub.patch(r.delivery())
			r.expectQuiet("while a wake from the mailbox holds the lease")
			sub.release(wake).need("lease-release", http.StatusNoContent)

			a := r.next(0, "the receiver, after that lease was released")
			Expect(sub.poll()).To(beNoWake(), "a wait while the attempt is in flight")
			a.answer(200)
			sub.settle()
			Expect(sub.poll()).To(beNoWake(), "a wait after the attempt's 200")
			Expect(sub.renew(a.Wake)).To(haveStatus(204), "renewing with the push's wake")
		}, takes(1.4)),

		define("push/retry-waits-for-lease", "push-lease", "a retry waits for the lease of a wake from the mailbox", func(h *session) {
			h.withRoom(time.Second, func(backoff time.Duration) bool {
				r := h.receiver()
				sub := h.subscribe(r.delivery(object{"retry_s": min(backoff.Seconds(), anHour)}), object{"lease_s": 86400})
				h.emit()
				failed := r.first().answer(500)
				var a *answer
				// Renewing would not do to see the lease end, since the retry holds the next one under the same id.
				woken := h.eventually(func() bool { a = sub.poll(); return a.Status == http.StatusOK || len(r.attempts) > 0 })
				if Expect(woken).To(be(true), "whether the mailbox or a retry got the wake after a failure"); a.Status != http.StatusOK {
					h.delete(sub.path)
					return false
				}
				if r.strayWithin(max(0, time.Until(failed.answered.Add(backoff)))+quietSpan) != nil {
					h.Fail("the receiver, while a wake from the mailbox holds the lease", "no retry", "a retry")
				}
				sub.release(as[ping](a).Wake).need("lease-release", http.StatusNoContent)
				r.next(0, "the receiver, after that lease was released").answer(200)
				return true
			})
		}, takes(2.2)),

		define("push/lease-ends", "push-lease", "a failure ends the attempt's lease, and a 2xx does not bring back one that ended", func(h *session) {
			failing, slow := h.receiver(), h.receiver()
			failed, released := h.subscribe(failing.delivery(object{"retry_s": anHour})), h.subscribe(slow.delivery())
			h.emit()
			failed.awaitLeaseEnd(failing.first().answer(500).Wake)
			Expect(failed.poll()).To(beAPing(), "a wait during the backoff")

			a := slow.first()
			Expect(released.release(a.Wake)).To(haveStatus(204), "a release while the attempt is in flight")
			a.answer(200)
			slow.next(0, "the receiver, after a release and then a 200").answer(200)
		}),

		define("push/one-attempt", "push-one-attempt", "a subscription has one attempt in flight", func(h *session) {
			r := h.receiver()
			h.subscribe(r.delivery(), object{"lease_s": 0.1})
			h.emit()
			a := r.first()
			h.emit()
			if r.strayWithin(quietSpan) != nil {
				if !a.isOver(quietSpan) {
					h.Fail("the receiver, while it has not answered and the lease has expired", "no second attempt", "a second attempt")
				}
				return
			}
			a.answer(200)
			r.need("push-lease", 0).answer(200)
		}, takes(1.2)),

		define("push/attempt-timeout", "push-timeout", "an attempt that gets no answer is given up after 15 to 30 s", func(h *session) {
			r := h.receiver()
			h.subscribe(r.delivery())
			began := time.Now()
			h.emit()
			a := r.first()
			select {
			case <-a.ended:
				Expect(time.Since(began)).To(lastAtLeast(15*time.Second), "the time until the hub hung up")
			case <-time.After(30*time.Second + h.Slack):
				h.Fail("an attempt that gets no answer", "the hub hangs up within 30s", "it is still waiting")
			case <-h.Context().Done():
				h.Abandon()
			}
		}, takes(30), long),

		define("push/slow-receiver", "push-isolated", "slow receivers delay no other subscription and no emit", func(h *session) {
			slow, quick := h.receiver(), h.receiver()
			h.subscribe(quick.delivery(), filter(object{"types": list(h.name("quick"))}))
			promptly := func(body object) {
				if a, err := h.try(emitRequest(body), 0); err != nil {
					h.get("/info")
					Expect(a).To(haveStatus(201), "an emit while a receiver does not answer")
				}
			}
			var stuck []*attempt
			for i := range 3 {
				own := h.ofType(fmt.Sprint(i))
				h.subscribe(slow.delivery(), filter(object{"types": list(own["type"])}))
				promptly(own)
				if i == 0 {
					stuck = append(stuck, slow.first())
				} else {
					stuck = append(stuck, slow.next(0, "a subscription's receiver, while another does not answer"))
				}
				promptly(own)
			}
			promptly(h.ofType("quick"))
			quick.next(0, "a subscription's receiver, while three others do not answer").answer(200)
			if stuck[0].isOver(time.Millisecond) {
				h.Inconclusive("the hub gave up its first attempt before the last was sent, so a delay would not show")
			}
		}),
	}
}
