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
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

func pushSetupFaults() []variant {
	return []variant{
		{"delivery-defaults-hidden", "delivery-shown", "leaves max_attempts out where it is the default", func(r *rig) {
			r.editSubs(func(sub object) {
				if delivery := sub.child("delivery"); delivery.number("max_attempts") == 12 {
					delete(delivery, "max_attempts")
				}
			})
		}},
		{"short-secret-accepted", "delivery-invalid", "accepts a secret that is too short", func(r *rig) {
			r.editRequest(subscribe+"|"+patchSub, func(body object) {
				delivery := body.child("delivery")
				encoded, prefixed := strings.CutPrefix(delivery.text("secret"), "whsec_")
				if key, err := base64.StdEncoding.DecodeString(encoded); prefixed && err == nil && len(key) < 24 {
					// HMAC pads a key with zeros, so the signatures are those of the short one.
					delivery["secret"] = "whsec_" + base64.StdEncoding.EncodeToString(append(key, make([]byte, 24-len(key))...))
				}
			})
		}},
		{"patch-not-challenged", "challenge-sent", "challenges a URL at creation, and not in a patch", func(r *rig) {
			r.onOutcall(challengeCall, func(c *outcall) (*http.Response, error) {
				if during(c.Context(), patchSub) {
					return imagined(http.StatusOK, c.challenge()), nil
				}
				return c.send(c.Context())
			})
		}},
		{"challenge-replaces-query", "challenge-sent", "drops the URL's own query from the challenge", func(r *rig) {
			r.beforeOutcall(challengeCall, func(c *outcall) {
				query := c.URL.Query()
				c.URL.RawQuery = url.Values{"hub.mode": query["hub.mode"], "hub.topic": query["hub.topic"], "hub.challenge": query["hub.challenge"]}.Encode()
			})
		}},
		{"challenge-found-anywhere", "challenge-failed", "is content with a page that mentions the challenge", func(r *rig) {
			r.afterOutcall(challengeCall, func(c *outcall, resp *http.Response) {
				page, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
				if bytes.Contains(page, []byte(c.challenge())) {
					takeFor(resp, resp.StatusCode, c.challenge())
				}
			})
		}},
		{"secret-shown-again", "push-secret-once", "shows the secret whenever the subscription is read", func(r *rig) {
			r.after(showSub, func(x *exchange, a *answer) {
				if s := r.subOf(x); a.ok() && s.Pushing() {
					a.edit(func(sub object) {
						if delivery := sub.child("delivery"); delivery != nil {
							delivery["secret"] = s.Webhook.Secret
						}
					})
				}
			})
		}},
		{"patch-keeps-secret", "push-replace", "goes on signing with the old secret after a patch", func(r *rig) {
			r.afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
				if was.Pushing() && s.Pushing() {
					s.Webhook.Secret = was.Webhook.Secret
				}
			})
		}},
		{"patch-keeps-failures", "push-replace", "holds the old URL's failures against the new one", func(r *rig) {
			r.afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) { s.Retry.Failures = was.Retry.Failures })
		}},
	}
}

func pushFaults() []variant {
	return []variant{
		{"only-200-succeeds", "push-sent", "takes a 202 or a 204 for a failure", func(r *rig) {
			r.mistakeStatus(func(status int) bool { return status/100 == 2 && status != http.StatusOK }, http.StatusInternalServerError)
		}},
		{"3xx-succeeds", "push-sent", "takes every status below 400 for success", func(r *rig) {
			r.mistakeStatus(func(status int) bool { return status/100 == 3 }, http.StatusOK)
		}},
		{"signs-other-bytes", "push-signed", "signs one encoding of the ping and sends another", func(r *rig) {
			r.beforeOutcall(attemptCall, func(c *outcall) {
				var indented bytes.Buffer
				if json.Indent(&indented, c.body, "", " ") == nil {
					c.body = indented.Bytes()
				}
			})
		}},
		{"secret-not-decoded", "push-signed", "signs with the secret's text rather than its bytes", func(r *rig) {
			r.beforeOutcall(attemptCall, func(c *outcall) { c.signWith([]byte(r.pushedFor(c).Webhook.Secret)) })
		}},
		{"retry-has-new-id", "push-wake-id", "gives each attempt a webhook-id of its own", func(r *rig) {
			r.beforeOutcall(attemptCall, func(c *outcall) {
				c.Header.Set("Webhook-Id", "msg_"+rand.Text())
				r.signAnew(c)
			})
		}},
		{"retry-keeps-timestamp", "push-wake-id", "sends a retry with the first attempt's timestamp", func(r *rig) {
			var timestamps sync.Map
			r.beforeOutcall(attemptCall, func(c *outcall) {
				first, _ := timestamps.LoadOrStore(c.Header.Get("Webhook-Id"), c.Header.Get("Webhook-Timestamp"))
				c.Header.Set("Webhook-Timestamp", first.(string))
				r.signAnew(c)
			})
		}},
		{"pushes-are-free", "push-limits", "applies the budget to the mailbox only", func(r *rig) {
			r.aroundPush(deciding, misreading(func(s *hub.Subscription) { s.Budget = client.Budget{} }))
		}},
		{"pushes-never-park", "push-limits", "pushes for ever to a receiver whose agent makes no progress", func(r *rig) {
			r.aroundPush(deciding, misreading(func(s *hub.Subscription) { s.ParkAfter = math.MaxInt }))
		}},
		{"success-ends-lease", "push-lease", "ends an attempt's lease with its 2xx, while the agent is only starting", func(r *rig) {
			r.afterSuccess(func(_ hub.Subscription, s *hub.Subscription) { s.Lease = hub.Lease{} })
		}},
		{"retry-ignores-lease", "push-lease", "retries while a wake from the mailbox holds the lease", func(r *rig) {
			r.aroundPush(deciding, func(s *hub.Subscription, change subChange) error {
				if s.Retry.Wake == "" {
					return change(s)
				}
				return underLease(hub.Lease{}, s, change)
			})
		}},
		{"attempts-overlap", "push-one-attempt", "sends the next wake when a lease expires, though its attempt is still in flight", attemptsOverlap},
		{"impatient-attempts", "push-timeout", "gives up on an attempt after 3 s", func(r *rig) {
			r.onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
				ctx, cancel := context.WithTimeout(c.Context(), 3*time.Second)
				defer cancel() // the hub reads no body
				return c.send(ctx)
			})
		}},
		{"attempt-follows-redirect", "push-no-redirect", "follows a redirect from an attempt with a GET, which then succeeds", func(r *rig) {
			r.onOutcall(attemptCall, followRedirect)
		}},
		{"challenge-follows-redirect", "push-no-redirect", "follows a redirect from a challenge", func(r *rig) {
			r.onOutcall(challengeCall, followRedirect)
		}},
		{"one-push-at-a-time", "push-isolated", "sends all pushes from one worker", func(r *rig) {
			var worker sync.Mutex
			r.onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
				worker.Lock()
				defer worker.Unlock()
				return c.send(c.Context())
			})
		}},
		{"emit-waits-for-push", "push-isolated", "holds an emit while a push for that type is in flight", emitWaitsForPush},
	}
}

// mistakeStatus has the hub see another status in place of those chosen.
func (r *rig) mistakeStatus(chosen func(status int) bool, as int) {
	r.afterOutcall(attemptCall, func(_ *outcall, resp *http.Response) {
		if chosen(resp.StatusCode) {
			resp.StatusCode = as
		}
	})
}

func attemptsOverlap(r *rig) {
	r.onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
		answered := make(chan *http.Response, 1)
		r.workers.Go(func() {
			resp, err := c.send(r.life)
			if err != nil {
				resp = imagined(http.StatusBadGateway, "")
			}
			resp.Body.Close() // the hub reads no body
			answered <- resp
		})
		select {
		case resp := <-answered:
			return resp, nil
		case <-time.After(spanOf(r.pushedFor(c).LeaseS)):
			return imagined(http.StatusAccepted, ""), nil
		case <-c.Context().Done():
			return nil, c.Context().Err()
		}
	})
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
	r.onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
		inFlight.Store(c, r.pushedFor(c).Filter.Types)
		defer inFlight.Delete(c)
		return c.send(c.Context())
	})
	r.before(emit, func(x *exchange) {
		eventType := x.json().text("type")
		busy := func() bool {
			for _, types := range inFlight.Range {
				if slices.Contains(types.([]string), eventType) {
					return true
				}
			}
			return false
		}
		for busy() && pause(x.Context(), 50*time.Millisecond) {
		}
	})
}
