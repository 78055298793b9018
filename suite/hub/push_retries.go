package hub

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func pushRetryChecks() []check.Check {
	return []check.Check{
		define("push/retry", "push-retry", "a failure is retried after retry_s, which doubles", func(h *session) {
			r := h.receiver()
			delay := 300 * time.Millisecond
			sub := h.subscribe(r.delivery(object{"retry_s": delay.Seconds()}))
			h.emit()
			a := r.first()
			for _, status := range []int{500, 404, 429} {
				// Neither a shorter Retry-After nor a new event cuts the backoff short.
				failed := a.answer(status, "Retry-After", "0")
				h.emit()
				a = r.retry(sub, failed, delay)
				Expect(a.arrived.Sub(failed.answered)).To(lastAtLeast(delay), "the time from the %d to the retry", status)
				delay *= 2
			}
			a.answer(200)
		}, takes(2.1)),

		define("push/broken-connection", "push-retry", "an attempt whose connection breaks is retried", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 0.05}))
			h.emit()
			r.retry(sub, r.first().answer(hangUp), secs(0.05)).answer(200)
		}),

		// Unlike a span of real time, this cannot be stretched to look long enough by a busy machine.
		define("push/retry-doubles-by-clock", "push-retry", "the second delay is twice retry_s, by the hub's clock", func(h *session) {
			h.onlyIf(h.Hub.TestClock)
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 1000}))
			h.emit()
			sub.awaitLeaseEnd(r.first().answer(500).Wake)
			h.advance(1100 * time.Second)
			sub.awaitLeaseEnd(r.next(0, "the receiver, 1100 s after the first failure").answer(500).Wake)
			h.advance(1500 * time.Second)
			if r.strayWithin(0) != nil {
				h.Fail("the receiver, 1500 s after the second failure, with a retry_s of 1000", "no push", "a push")
			}
			h.advance(600 * time.Second)
			r.next(0, "the receiver, 2100 s after the second failure").answer(200)
		}, when(hasTestClock), alone),

		define("push/retry-cap", "push-retry", "the delay stops doubling at an hour", func(h *session) {
			h.onlyIf(h.Hub.TestClock)
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 3000}))
			h.emit()
			a := r.first()
			for range 2 {
				sub.awaitLeaseEnd(a.answer(500).Wake)
				h.advance(time.Hour + time.Minute)
				a = r.next(0, "the receiver, just over an hour after a failure")
			}
			a.answer(200)
		}, when(hasTestClock), alone),

		define("push/retry-after", "push-retry-after", "a retry waits for a Retry-After in seconds", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 0.05}))
			h.emit()
			failed := r.first().answer(429, "Retry-After", "2")
			Expect(r.retry(sub, failed, 2*time.Second).answer(200).arrived.Sub(failed.answered)).To(lastAtLeast(2*time.Second), "the time from Retry-After: 2 to the retry")
			expectHourOfPatience(h, "3600")
		}, takes(2)),

		define("push/retry-after-date", "push-retry-after", "a retry waits for a Retry-After that is a date", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 0.05}))
			h.emit()
			a := r.first()
			// The date is by the hub's clock. Its Date header is in whole seconds and may be a second stale.
			asked := sub.get()
			now, err := http.ParseTime(asked.ResponseHeader.Get("Date"))
			if err != nil {
				now = asked.Sent.Truncate(time.Second)
			}
			date := now.Add(4 * time.Second).UTC().Format(http.TimeFormat)
			a.answer(503, "Retry-After", date, "Date", now.UTC().Format(http.TimeFormat))
			Expect(r.retry(sub, a, 4*time.Second).answer(200).arrived.Sub(asked.began)).To(lastAtLeast(2*time.Second), "the time until the retry, for a date 4 s ahead")
			expectHourOfPatience(h, now.Add(time.Hour).UTC().Format(http.TimeFormat))
		}, takes(4)),

		define("push/retries-stop", "push-retry-stops", "retries stop once nothing is pending", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 0.1}))
			h.emit()
			a := r.first()
			sub.catchUp()
			a.answer(500)
			r.expectQuiet("after a failure, with everything acked")
			h.emit()
			r.next(0, "the receiver, after a new event").answer(200)
		}, takes(1.2)),

		define("push/scheduled-retry-stops", "push-retry-stops", "a retry that is already scheduled is dropped once nothing is pending", func(h *session) {
			h.withRoom(time.Second, func(backoff time.Duration) bool {
				r := h.receiver()
				sub := h.subscribe(r.delivery(object{"retry_s": min(backoff.Seconds(), anHour)}))
				h.emit()
				failed := r.first().answer(500)
				sub.settle()
				if sub.catchUp(); time.Since(failed.answered) >= backoff-clockGrain {
					h.delete(sub.path)
					return false
				}
				if r.strayWithin(time.Until(failed.answered.Add(backoff))+quietSpan) != nil {
					h.Fail("the receiver, after everything was acked during the backoff", "no retry", "a retry")
				}
				h.emit()
				r.next(0, "the receiver, after a new event").answer(200)
				return true
			})
		}, takes(2.2)),

		define("push/gives-up", "push-gives-up", "max_attempts failures in a row park the subscription, and resume starts afresh", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 0.05, "max_attempts": 3}))
			e := h.emit()
			for _, when := range []string{"at first", "after resume"} {
				for n := 1; n <= 3; n++ {
					r.next(secs(0.2), fmt.Sprintf("attempt %d of 3, %s", n, when)).answer(500)
				}
				sub.awaitParking("delivery_failed", "after three failures")
				Expect(len(r.attempts)).To(be(0), "the number of attempts beyond max_attempts")
				sub.expectPending("while it is parked", e)
				sub.resume().need("unpark-resume", http.StatusOK)
			}
		}, takes(0.5)),

		define("push/success-clears-failures", "push-gives-up", "only failures in a row count", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 0.05, "max_attempts": 2}))
			h.emit()
			a := r.first()
			for range 3 {
				a.answer(500)
				success := r.next(secs(0.1), "the retry after one failure, with a max_attempts of 2").answer(200)
				sub.settle()
				sub.release(success.Wake).need("push-lease", http.StatusNoContent)
				a = r.next(0, "the next wake, after a success")
			}
			a.answer(200)
		}, takes(0.8)),

		define("push/gone", "push-gone", "a 410 parks the subscription at once", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 0.05}))
			e := h.emit()
			r.first().answer(410)
			r.expectQuiet("after it answered 410")
			sub.awaitParking("gone", "after a 410")
			sub.expectPending("while it is parked", e)
		}, takes(1.2)),

		define("push/no-redirect", "push-no-redirect", "redirects are never followed", func(h *session) {
			r, elsewhere := h.receiver(), h.receiver()
			expectUntouched := func(why string) {
				Expect(len(elsewhere.challenges())+len(elsewhere.attempts)).To(be(0), "the number of requests to the URL that %s named", why)
			}
			statuses := []int{302, 307, 301, 308}
			sub := h.subscribe(r.delivery(object{"retry_s": 0.02}))
			h.emit()
			a := r.first()
			for _, status := range statuses {
				a.answer(status, "Location", elsewhere.url)
				why := fmt.Sprintf("the %d to an attempt", status)
				h.eventually(func() bool { return len(r.attempts)+len(elsewhere.challenges())+len(elsewhere.attempts) > 0 })
				expectUntouched(why)
				a = r.retry(sub, a, 0)
			}
			a.answer(200)

			for _, status := range statuses {
				r.onChallenge(func(w http.ResponseWriter, challenge string) {
					w.Header().Set("Location", elsewhere.url+"?hub.challenge="+url.QueryEscape(challenge))
					w.WriteHeader(status)
				})
				h.post("/subscriptions", h.request(r.delivery()))
				expectUntouched(fmt.Sprintf("the %d to a challenge", status))
			}
		}, takes(0.5)),
	}
}

// expectHourOfPatience asks for a pause that, unlike one of seconds, no delay of a busy machine can be taken for.
func expectHourOfPatience(h *session, retryAfter string) {
	r, own := h.receiver(), h.ofType("patient")
	sub := h.subscribe(r.delivery(object{"retry_s": 0.01}), filter(object{"types": list(own["type"])}))
	h.emit(own)
	failed := r.first().answer(503, "Retry-After", retryAfter)
	// Either the failure has ended the lease, or a retry has already come and holds it again.
	h.eventually(func() bool { return len(r.attempts) > 0 || sub.renew(failed.Wake).Status == http.StatusConflict })
	if r.strayWithin(200*time.Millisecond) != nil {
		h.Fail("the receiver, after it answered with Retry-After: "+retryAfter, "no push for an hour", "a push")
	}
}
