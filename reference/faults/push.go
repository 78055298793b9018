package faults

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

var pushSetupFaults = []variant{
	{"delivery-defaults-hidden", "delivery-shown", "leaves max_attempts out where it is the default",
		editSubs(func(sub object) {
			if delivery := sub.child("delivery"); delivery.number("max_attempts") == 12 {
				delete(delivery, "max_attempts")
			}
		})},
	{"short-secret-accepted", "delivery-invalid", "accepts a secret that is too short",
		editRequest(subscribe+"|"+patchSub, func(body object) {
			delivery := body.child("delivery")
			encoded, prefixed := strings.CutPrefix(delivery.text("secret"), "whsec_")
			if key, err := base64.StdEncoding.DecodeString(encoded); prefixed && err == nil && len(key) < 24 {
				// HMAC pads a key with zeros, so the signatures are those of the short one.
				delivery["secret"] = "whsec_" + base64.StdEncoding.EncodeToString(append(key, make([]byte, 24-len(key))...))
			}
		})},
	{"patch-not-challenged", "challenge-sent", "challenges a URL at creation, and not in a patch",
		onOutcall(challengeCall, func(c *outcall) (*http.Response, error) {
			if during(c.Context(), patchSub) {
				return imagined(http.StatusOK, c.challenge()), nil
			}
			return c.send(c.Context())
		})},
	{"challenge-replaces-query", "challenge-sent", "drops the URL's own query from the challenge",
		beforeOutcall(challengeCall, func(c *outcall) {
			query := c.URL.Query()
			c.URL.RawQuery = url.Values{"hub.mode": query["hub.mode"], "hub.topic": query["hub.topic"], "hub.challenge": query["hub.challenge"]}.Encode()
		})},
	{"challenge-found-anywhere", "challenge-failed", "is content with a page that mentions the challenge",
		afterOutcall(challengeCall, func(c *outcall, resp *http.Response) {
			page, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
			if bytes.Contains(page, []byte(c.challenge())) {
				takeFor(resp, resp.StatusCode, c.challenge())
			}
		})},
	{"secret-shown-again", "push-secret-once", "shows the secret whenever the subscription is read",
		editAnswerTo(showSub, func(x *exchange, sub object) {
			if s := x.storedSub(); s.Pushing() && sub.child("delivery") != nil {
				sub.child("delivery")["secret"] = s.Webhook.Secret
			}
		})},
	{"patch-keeps-secret", "push-replace", "goes on signing with the old secret after a patch",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if was.Pushing() && s.Pushing() {
				s.Webhook.Secret = was.Webhook.Secret
			}
		})},
	{"same-url-keeps-backoff", "push-replace", "clears the failures and the backoff only for another URL",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if was.Webhook.URL == s.Webhook.URL {
				s.Retry = was.Retry
			}
		})},
	{"pushes-end-for-good", "push-replace", "takes a webhook again after a patch to polling, and holds its pushes back",
		func(r *rig) {
			var stopped sync.Map
			r.use(afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
				if was.Pushing() && !s.Pushing() {
					stopped.Store(s.ID, true)
				} else if _, wasStopped := stopped.Load(s.ID); wasStopped && s.Pushing() {
					s.BatchWindowS = 86400
				}
			}))
		}},
	{"patch-keeps-failures", "push-replace", "holds the old URL's failures against the new one",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) { s.Retry.Failures = was.Retry.Failures })},
}

var pushFaults = []variant{
	{"only-200-succeeds", "push-sent", "takes a 202 or a 204 for a failure",
		mistakeStatus(func(status int) bool { return status/100 == 2 && status != http.StatusOK }, http.StatusInternalServerError)},
	{"3xx-succeeds", "push-sent", "takes every status below 400 for success",
		mistakeStatus(func(status int) bool { return status/100 == 3 }, http.StatusOK)},
	{"backlog-not-pushed", "push-sent", "pushes only once an event comes after the delivery was set", pushesOnlyNews},
	{"signs-other-bytes", "push-signed", "signs one encoding of the ping and sends another",
		beforeOutcall(attemptCall, func(c *outcall) {
			var indented bytes.Buffer
			if json.Indent(&indented, c.body, "", " ") == nil {
				c.body = indented.Bytes()
			}
		})},
	{"secret-not-decoded", "push-signed", "signs with the secret's text rather than its bytes",
		beforeOutcall(attemptCall, func(c *outcall) { c.signWith([]byte(c.storedSub().Webhook.Secret)) })},
	{"retry-has-new-id", "push-wake-id", "gives each attempt a webhook-id of its own",
		beforeOutcall(attemptCall, func(c *outcall) {
			c.Header.Set("Webhook-Id", "msg_"+rand.Text())
			c.signAnew()
		})},
	{"retry-keeps-timestamp", "push-wake-id", "sends a retry with the first attempt's timestamp", func(r *rig) {
		var timestamps sync.Map
		r.use(beforeOutcall(attemptCall, func(c *outcall) {
			first, _ := timestamps.LoadOrStore(c.Header.Get("Webhook-Id"), c.Header.Get("Webhook-Timestamp"))
			c.Header.Set("Webhook-Timestamp", first.(string))
			c.signAnew()
		}))
	}},
	{"pushes-are-free", "push-limits", "applies the budget to the mailbox only",
		aroundPush(deciding, misreading(func(s *hub.Subscription) { s.Budget = client.Budget{} }))},
	{"pushes-pass-window", "push-limits", "applies the batch window to the mailbox only",
		aroundPush(deciding, misreading(func(s *hub.Subscription) { s.BatchWindowS = 0 }))},
	{"push-window-in-minutes", "push-limits", "takes batch_window_s for minutes where it pushes",
		aroundPush(deciding, misreading(func(s *hub.Subscription) { s.BatchWindowS *= 60 }))},
	{"pushes-never-park", "push-limits", "pushes for ever to a receiver whose agent makes no progress",
		aroundPush(deciding, misreading(func(s *hub.Subscription) { s.ParkAfter = math.MaxInt }))},
	{"success-ends-lease", "push-lease", "ends an attempt's lease with its 2xx, while the agent is only starting",
		afterAttempt(success, func(_ hub.Subscription, s *hub.Subscription) { s.Lease = hub.Lease{} })},
	{"retry-ignores-lease", "push-lease", "retries while a wake from the mailbox holds the lease",
		aroundPush(deciding, func(s *hub.Subscription, change subChange) error {
			if s.Retry.Wake == "" {
				return change(s)
			}
			return underLease(hub.Lease{}, s, change)
		})},
	{"attempts-overlap", "push-one-attempt", "sends the next wake when a lease expires, though its attempt is still in flight", attemptsOverlap},
	{"impatient-attempts", "push-timeout", "gives up on an attempt after 3 s",
		onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
			ctx, cancel := context.WithTimeout(c.Context(), 3*time.Second)
			defer cancel() // the hub reads no body
			return c.send(ctx)
		})},
	{"attempt-follows-redirect", "push-no-redirect", "follows a redirect from an attempt with a GET, which then succeeds",
		onOutcall(attemptCall, followRedirect)},
	{"challenge-follows-redirect", "push-no-redirect", "follows a redirect from a challenge",
		onOutcall(challengeCall, followRedirect)},
	{"one-push-at-a-time", "push-isolated", "sends all pushes from one worker", func(r *rig) {
		var worker sync.Mutex
		r.use(onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
			worker.Lock()
			defer worker.Unlock()
			return c.send(c.Context())
		}))
	}},
	{"emit-waits-for-push", "push-isolated", "holds an emit while a push for that type is in flight", emitWaitsForPush},
}

// mistakeStatus has the hub see another status in place of those chosen.
func mistakeStatus(chosen func(status int) bool, as int) func(*rig) {
	return afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) {
		if chosen(resp.StatusCode) {
			resp.StatusCode = as
		}
	})
}

func pushesOnlyNews(r *rig) {
	var setAt notebook[hub.Seq]
	head := func() hub.Seq {
		_, head, _ := r.config.Store.Bounds(r.life)
		return head
	}
	r.use(onCreate(func(s *hub.Subscription) { setAt.swap(s.ID, head()) }))
	r.use(afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
		if !was.Pushing() {
			setAt.swap(s.ID, head())
		}
	}))
	r.use(noPushIf(func(s hub.Subscription) bool { return head() == setAt.get(s.ID) }))
}

func attemptsOverlap(r *rig) {
	r.use(onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
		select {
		case resp := <-c.sendAside():
			return resp, nil
		case <-time.After(delay.Seconds(c.storedSub().LeaseS)):
			return imagined(http.StatusAccepted, ""), nil
		case <-c.Context().Done():
			return nil, c.Context().Err()
		}
	}))
}

// sendAside goes on with the attempt even where the hub no longer waits for it.
func (c *outcall) sendAside() <-chan *http.Response {
	answered := make(chan *http.Response, 1)
	c.rig.workers.Go(func() {
		resp, err := c.send(c.rig.life)
		if err != nil {
			resp = imagined(http.StatusBadGateway, "")
		}
		resp.Body.Close() // the hub reads no body
		answered <- resp
	})
	return answered
}

// followRedirect goes through the same transport, and so to no address that the operator has not allowed.
func followRedirect(c *outcall) (*http.Response, error) {
	resp, err := c.send(c.Context())
	if err != nil || resp.StatusCode/100 != 3 {
		return resp, err
	}
	elsewhere, err := resp.Location()
	if err != nil {
		return resp, nil
	}
	resp.Body.Close()
	c.Method, c.URL, c.body = http.MethodGet, elsewhere, nil
	return c.send(c.Context())
}

func emitWaitsForPush(r *rig) {
	var inFlight sync.Map // the types of the subscription, by attempt
	r.use(onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
		inFlight.Store(c, c.storedSub().Filter.Types)
		defer inFlight.Delete(c)
		return c.send(c.Context())
	}))
	r.use(before(emit, func(x *exchange) {
		eventType := x.json().text("type")
		busy := func() bool {
			for _, types := range inFlight.Range {
				if slices.Contains(types.([]string), eventType) {
					return true
				}
			}
			return false
		}
		for busy() && delay.Sleep(x.Context(), 50*time.Millisecond) {
		}
	}))
}

var pushRetryFaults = []variant{
	{"backoff-constant", "push-retry", "retries after retry_s however often it has failed", func(r *rig) {
		r.use(aroundPush(recording, func(s *hub.Subscription, change subChange) error {
			retryS, failures := s.Webhook.RetryS, s.Retry.Failures
			err := change(s)
			if s.Retry.Failures > failures && s.Retry.NotBefore.Sub(r.now()) <= delay.Seconds(math.Ldexp(retryS, failures)) {
				s.Retry.NotBefore = r.now().Add(delay.Seconds(retryS))
			}
			return err
		}))
	}},
	{"backoff-unbounded", "push-retry", "doubles the delay beyond an hour", func(r *rig) {
		r.use(afterAttempt(failure, func(was hub.Subscription, s *hub.Subscription) {
			if backoff := math.Ldexp(s.Webhook.RetryS, min(was.Retry.Failures, 16)); backoff > 3600 {
				s.Retry.NotBefore = r.now().Add(delay.Seconds(backoff))
			}
		}))
	}},
	{"retry-after-ignored", "push-retry-after", "ignores Retry-After",
		afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) { resp.Header.Del("Retry-After") })},
	{"retry-after-date-ignored", "push-retry-after", "reads Retry-After only as seconds",
		afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) {
			if _, err := strconv.Atoi(resp.Header.Get("Retry-After")); err != nil {
				resp.Header.Del("Retry-After")
			}
		})},
	{"retry-outlives-ack", "push-retry-stops", "retries a ping whose events have been acked meanwhile",
		afterOutcall(attemptCall, func(c *outcall, resp *http.Response) {
			// The hub has dropped the wake, as it does once nothing is pending.
			if s := c.storedSub(); resp.StatusCode/100 != 2 && s.Pushing() && s.Retry.Wake == "" && delay.Sleep(c.Context(), delay.Seconds(s.Webhook.RetryS)) {
				c.sendUnheeded(c.Context())
			}
		})},
	{"cancelled-retry-fires", "push-retry-stops", "sends a retry at once when the last ack cancels its timer",
		cancelledRetryFires},
	{"max-attempts-as-retries", "push-gives-up", "makes max_attempts retries after the first attempt",
		afterAttempt(failure, func(was hub.Subscription, s *hub.Subscription) {
			if s.Parked.Reason == "delivery_failed" && s.Retry.Failures == s.Webhook.MaxAttempts {
				s.Parked = was.Parked
			}
		})},
	{"failures-add-up", "push-gives-up", "counts all failures, not those in a row",
		afterAttempt(success, func(was hub.Subscription, s *hub.Subscription) { s.Retry.Failures = was.Retry.Failures })},
	{"gone-retried", "push-gone", "retries after a 410 as after any failure",
		mistakeStatus(func(status int) bool { return status == http.StatusGone }, http.StatusInternalServerError)},
}

func cancelledRetryFires(r *rig) {
	var unconfirmed notebook[*outcall]
	r.use(onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
		id := c.storedSub().ID
		unconfirmed.swap(id, c)
		resp, err := c.send(c.Context())
		if err == nil && resp.StatusCode/100 == 2 {
			unconfirmed.swap(id, nil)
		}
		return resp, err
	}))
	r.use(afterIf(ack, succeeded, func(x *exchange, a *answer) {
		if a.json().number("pending") > 0 {
			return
		}
		if c := unconfirmed.swap(x.id(), nil); c != nil {
			r.workers.Go(func() { c.sendUnheeded(r.life) })
		}
	}))
}
