package faults

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// An ending chooses calls by how they ended: with a status, or with 0 and an error.
type ending func(status int, err error) bool

func answered(statuses ...int) ending {
	return func(status int, _ error) bool { return slices.Contains(statuses, status) }
}

func brokenBy(cause error) ending {
	return func(_ int, err error) bool { return errors.Is(err, cause) }
}

func (e ending) of(resp *http.Response, err error) bool {
	if err != nil {
		return e(0, err)
	}
	return e(resp.StatusCode, nil)
}

var pushFailureFaults = []variant{
	{"408-ends-wake", "push-retry", "does not retry after a 408", afterEnding(answered(408), neverRetry)},
	{"refusal-not-retried", "push-retry", "does not retry after a refused connection",
		afterEnding(brokenBy(syscall.ECONNREFUSED), neverRetry)},
	{"hang-up-not-retried", "push-retry", "does not retry after a connection that closed with no answer",
		afterEnding(brokenBy(io.EOF), neverRetry)},
	{"reset-retried-at-once", "push-retry", "takes a reset for a stale connection, and retries at once",
		afterEnding(brokenBy(syscall.ECONNRESET), func(_ hub.Subscription, s *hub.Subscription) {
			s.Retry.NotBefore = time.Time{}
		})},
	{"timeout-not-retried", "push-retry", "does not retry after a timeout, since the ping may have arrived",
		afterEnding(brokenBy(context.DeadlineExceeded), neverRetry)},
	{"backoff-overflows", "push-retry", "doubles by a shift, which gives no delay after 64 failures",
		afterAttempt(failure, func(was hub.Subscription, s *hub.Subscription) {
			if was.Retry.Failures >= 64 {
				s.Retry.NotBefore = time.Time{}
			}
		})},
	{"reset-keeps-lease", "push-lease", "leaves the lease running where a connection was reset",
		afterEnding(brokenBy(syscall.ECONNRESET), func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })},
	{"429-not-counted", "push-gives-up", "does not count a 429 towards max_attempts",
		afterEnding(answered(429), func(was hub.Subscription, s *hub.Subscription) {
			s.Retry.Failures = was.Retry.Failures
			s.Parked = was.Parked
		})},
	{"success-after-final-ack-ignored", "push-gives-up", "keeps the failures where the work was acked before the 2xx",
		afterUpdate(anyRoute, func(was hub.Subscription, s *hub.Subscription) {
			if was.Retry.Wake == "" && s.Cursor == was.Cursor && s.Webhook == was.Webhook && !isParked(was) {
				s.Retry.Failures = max(s.Retry.Failures, was.Retry.Failures)
			}
		})},
	{"405-is-gone", "push-gives-up", "parks after a 405 as after a 410",
		mistakeStatus(func(status int) bool { return status == http.StatusMethodNotAllowed }, http.StatusGone)},
	{"503-spends-budget", "push-wake-id", "charges the budget for the retry after a 503",
		afterEnding(answered(503), func(_ hub.Subscription, s *hub.Subscription) { s.Window.Spent++ })},
	{"retry-after-only-when-busy", "push-retry-after", "reads Retry-After only with 429 and 503",
		afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) {
			if !answered(429, 503).of(resp, nil) {
				resp.Header.Del("Retry-After")
			}
		})},
	{"date-by-test-clock", "push-retry-after", "compares a date in Retry-After with the test clock",
		afterOutcall(attemptCall, func(c *outcall, resp *http.Response) {
			if date, err := http.ParseTime(resp.Header.Get("Retry-After")); err == nil && date.Before(c.rig.now()) {
				resp.Header.Del("Retry-After")
			}
		})},
	{"success-restarts-lease", "push-lease", "starts the attempt's lease again with its 2xx", func(r *rig) {
		r.use(afterAttempt(success, func(_ hub.Subscription, s *hub.Subscription) {
			s.Lease.Until = r.now().Add(delay.Seconds(s.LeaseS))
		}))
	}},
	{"retry-after-capped", "push-retry-after", "cuts a Retry-After down to an hour",
		afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) {
			if seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")); seconds > 3600 {
				resp.Header.Set("Retry-After", "3600")
			}
		})},
	{"error-body-fails", "push-sent", "takes a 2xx whose body speaks of an error for a failure",
		afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) {
			if body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<10)); asObject(decode(body)).has("error") {
				resp.StatusCode = http.StatusInternalServerError
			}
		})},
	{"gone-only-at-first", "push-gone", "takes a 410 to a retry for an ordinary failure",
		afterEnding(answered(410), func(was hub.Subscription, s *hub.Subscription) {
			if was.Retry.Failures > 0 {
				s.Parked = was.Parked
			}
		})},
	{"push-trims-slash", "push-sent", "drops the slash at the end of a URL's path",
		beforeOutcall(attemptCall, func(c *outcall) { c.URL.Path = strings.TrimSuffix(c.URL.Path, "/") })},
	{"patched-secret-cut", "push-signed", "keeps only 32 bytes of a secret that a patch gives",
		afterUpdate(patchSub, func(_ hub.Subscription, s *hub.Subscription) {
			if length := len("whsec_") + 44; len(s.Webhook.Secret) > length {
				s.Webhook.Secret = s.Webhook.Secret[:length]
			}
		})},
}

// afterEnding amends what the hub records of the attempts that ended in one way.
func afterEnding(chosen ending, amend func(was hub.Subscription, s *hub.Subscription)) func(*rig) {
	return func(r *rig) {
		var endedSo notebook[bool]
		r.use(onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
			resp, err := c.send(c.Context())
			endedSo.swap(c.storedSub().ID, chosen.of(resp, err))
			return resp, err
		}))
		r.use(afterAttempt(failure, func(was hub.Subscription, s *hub.Subscription) {
			if endedSo.get(s.ID) {
				amend(was, s)
			}
		}))
	}
}

func neverRetry(_ hub.Subscription, s *hub.Subscription) {
	s.Retry.NotBefore = s.Retry.NotBefore.AddDate(100, 0, 0)
}

var challengeFaults = []variant{
	{"challenge-405-passes", "challenge-failed", "excuses a receiver that takes only POST", passesChallenge(answered(405))},
	{"challenge-reset-passes", "challenge-failed", "takes a reset challenge for passed",
		passesChallenge(brokenBy(syscall.ECONNRESET))},
	{"challenge-refusal-passes", "challenge-failed", "accepts a URL at which nobody listens yet",
		passesChallenge(brokenBy(syscall.ECONNREFUSED))},
	{"challenge-timeout-passes", "challenge-failed", "accepts a URL whose challenge times out",
		passesChallenge(brokenBy(context.DeadlineExceeded))},
	{"challenge-prefix-passes", "challenge-failed", "reads no more of the answer than the challenge is long",
		afterOutcall(challengeCall, func(c *outcall, resp *http.Response) {
			start, _ := io.ReadAll(io.LimitReader(resp.Body, int64(len(c.challenge()))))
			takeFor(resp, resp.StatusCode, string(start))
		})},
	{"challenge-remembered", "challenge-sent", "does not challenge a patch that keeps the URL",
		onOutcall(challengeCall, func(c *outcall) (*http.Response, error) {
			if s := c.patchedSub(); s.Pushing() && strings.HasPrefix(c.URL.String(), s.Webhook.URL+"?hub.") {
				return imagined(http.StatusOK, c.challenge()), nil
			}
			return c.send(c.Context())
		})},
}

func passesChallenge(chosen ending) func(*rig) {
	return onOutcall(challengeCall, func(c *outcall) (*http.Response, error) {
		resp, err := c.send(c.Context())
		if !chosen.of(resp, err) {
			return resp, err
		}
		if err == nil {
			resp.Body.Close()
		}
		return imagined(http.StatusOK, c.challenge()), nil
	})
}

// patchedSub returns the subscription whose patch sent a challenge as it is stored, or the zero one.
func (c *outcall) patchedSub() hub.Subscription {
	if !during(c.Context(), patchSub) {
		return hub.Subscription{}
	}
	patch := &exchange{Request: c.Context().Value(requestKey{}).(*http.Request), rig: c.rig}
	return patch.storedSub()
}
