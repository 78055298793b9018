package faults

import (
	"math"
	"net/http"
	"strconv"

	"github.com/wakespec/wakespec/reference/hub"
)

func pushRetryFaults() []variant {
	return []variant{
		{"backoff-constant", "push-retry", "retries after retry_s however often it has failed", func(r *rig) {
			r.aroundPush(recording, func(s *hub.Subscription, change subChange) error {
				retryS, failures := s.Webhook.RetryS, s.Retry.Failures
				err := change(s)
				if s.Retry.Failures > failures && s.Retry.NotBefore.Sub(r.now()) <= spanOf(math.Ldexp(retryS, failures)) {
					s.Retry.NotBefore = r.now().Add(spanOf(retryS))
				}
				return err
			})
		}},
		{"backoff-unbounded", "push-retry", "doubles the delay beyond an hour", func(r *rig) {
			r.afterFailure(func(was hub.Subscription, s *hub.Subscription) {
				if delay := math.Ldexp(s.Webhook.RetryS, min(was.Retry.Failures, 16)); delay > 3600 {
					s.Retry.NotBefore = r.now().Add(spanOf(delay))
				}
			})
		}},
		{"retry-after-ignored", "push-retry-after", "ignores Retry-After", func(r *rig) {
			r.afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) { resp.Header.Del("Retry-After") })
		}},
		{"retry-after-date-ignored", "push-retry-after", "reads Retry-After only as seconds", func(r *rig) {
			r.afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) {
				if _, err := strconv.Atoi(resp.Header.Get("Retry-After")); err != nil {
					resp.Header.Del("Retry-After")
				}
			})
		}},
		{"retry-outlives-ack", "push-retry-stops", "retries a ping whose events have been acked meanwhile", func(r *rig) {
			r.afterOutcall(attemptCall, func(c *outcall, resp *http.Response) {
				// The hub has dropped the wake, as it does once nothing is pending.
				if s := r.pushedFor(c); resp.StatusCode/100 != 2 && s.Pushing() && s.Retry.Wake == "" && pause(c.Context(), spanOf(s.Webhook.RetryS)) {
					c.sendUnheeded(c.Context())
				}
			})
		}},
		{"max-attempts-as-retries", "push-gives-up", "makes max_attempts retries after the first attempt", func(r *rig) {
			r.afterFailure(func(was hub.Subscription, s *hub.Subscription) {
				if s.Parked.Reason == "delivery_failed" && s.Retry.Failures == s.Webhook.MaxAttempts {
					s.Parked = was.Parked
				}
			})
		}},
		{"failures-add-up", "push-gives-up", "counts all failures, not those in a row", func(r *rig) {
			r.afterSuccess(func(was hub.Subscription, s *hub.Subscription) { s.Retry.Failures = was.Retry.Failures })
		}},
		{"gone-retried", "push-gone", "retries after a 410 as after any failure", func(r *rig) {
			r.mistakeStatus(func(status int) bool { return status == http.StatusGone }, http.StatusInternalServerError)
		}},
	}
}
