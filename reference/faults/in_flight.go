package faults

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/wakespec/wakespec/reference/hub"
)

var inFlightFaults = []variant{
	{"challenge-outlives-key", "revocation-parks", "creates a working subscription for a key that was deleted during the challenge",
		func(r *rig) {
			layer := r.store()
			layer.createSubscription = func(ctx context.Context, s hub.Subscription) error {
				if err := layer.Store.CreateSubscription(ctx, s); !errors.Is(err, hub.ErrNotFound) {
					return err
				}
				s.Owner = ""
				return layer.Store.CreateSubscription(ctx, s)
			}
		}},
	{"challenge-undoes-deletion", "sub-delete", "stores a subscription again that was deleted during its challenge",
		onOutcall(challengeCall, func(c *outcall) (*http.Response, error) {
			was := c.patchedSub()
			resp, err := c.send(c.Context())
			if was.ID != "" && c.patchedSub().ID == "" {
				_ = c.rig.config.Store.CreateSubscription(c.rig.life, was) // its key may be gone too
			}
			return resp, err
		})},
	{"challenge-undoes-revocation", "revocation-parks", "unparks a subscription whose key was deleted during its challenge",
		afterChallenge(func(was hub.Subscription, s *hub.Subscription) {
			if s.Parked.Reason == "revoked" {
				s.Parked = was.Parked
			}
		})},
	{"challenge-undoes-rotation", "token-rotation", "stores the token from before a challenge",
		afterChallenge(func(was hub.Subscription, s *hub.Subscription) { s.TokenHash = was.TokenHash })},
	{"challenge-undoes-patch", "patch-applies", "stores the limits from before a challenge",
		afterChallenge(func(was hub.Subscription, s *hub.Subscription) { copyLimits(s, was) })},
	{"challenge-undoes-ack", "ack-moves", "stores the cursor from before a challenge, after an ack", afterChallenge(restoreCursor)},
	{"challenge-undoes-skip", "skip-one", "stores the cursor from before a challenge, after a skip", afterChallenge(restoreCursor)},
	{"challenge-undoes-wake", "patch-keeps-spent", "stores the budget's window from before a challenge",
		afterChallenge(func(was hub.Subscription, s *hub.Subscription) { s.Window = was.Window })},
	{"challenge-undoes-release", "lease-release", "stores the lease from before a challenge",
		afterChallenge(func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })},
	{"challenge-undoes-parking", "patch-keeps-spent", "unparks a subscription that parked during its challenge",
		afterChallenge(func(was hub.Subscription, s *hub.Subscription) {
			if !isParked(was) {
				s.Parked = hub.Parking{}
			}
		})},
	{"challenge-undoes-resume", "unpark-resume", "parks a subscription again that was resumed during its challenge",
		afterChallenge(func(was hub.Subscription, s *hub.Subscription) {
			if isParked(was) {
				s.Parked = was.Parked
			}
		})},
	{"challenge-hides-event", "push-sent", "never pushes an event that came during the challenge of a patch",
		onOutcall(challengeCall, func(c *outcall) (*http.Response, error) {
			_, before, _ := c.rig.config.Store.Bounds(c.rig.life)
			resp, err := c.send(c.Context())
			if _, head, _ := c.rig.config.Store.Bounds(c.rig.life); head > before {
				c.rig.amendSub(c.rig.life, c.patchedSub().ID, func(s *hub.Subscription) {
					if s.Settled() >= before {
						s.Clear = head
					}
				})
			}
			return resp, err
		})},
	{"challenge-holds-emits", "push-isolated", "holds emits while the challenge of a patch is in flight", func(r *rig) {
		var challenging sync.RWMutex
		r.use(onOutcall(challengeCall, func(c *outcall) (*http.Response, error) {
			if during(c.Context(), patchSub) {
				challenging.Lock()
				defer challenging.Unlock()
			}
			return c.send(c.Context())
		}))
		r.use(intercept(emit, func(x *exchange) *answer {
			challenging.RLock()
			defer challenging.RUnlock()
			return x.forward()
		}))
	}},

	{"late-failure-ends-any-lease", "push-lease", "ends the running lease when an attempt fails, whichever wake holds it",
		afterAttempt(failure, func(_ hub.Subscription, s *hub.Subscription) { s.Lease = hub.Lease{} })},
	{"late-answer-restores-lease", "push-sent", "waits out a lease after an attempt, though an ack or a skip has ended it",
		afterLateAnswer(func(sent hub.Subscription, s *hub.Subscription) {
			if s.Cursor > sent.Cursor {
				s.Lease = sent.Lease
			}
		})},
	{"late-answer-restores-webhook", "revocation-parks", "stores the delivery from before an attempt when that ends",
		afterLateAnswer(func(sent hub.Subscription, s *hub.Subscription) {
			if s.Parked.Reason == "revoked" {
				s.Webhook = sent.Webhook
			}
		})},
}

func restoreCursor(was hub.Subscription, s *hub.Subscription) {
	s.Cursor, s.Clear = was.Cursor, was.Clear
}

// afterChallenge amends a subscription when the challenge of its patch ends, knowing how it was when that began.
func afterChallenge(amend func(was hub.Subscription, s *hub.Subscription)) func(*rig) {
	return writesBackAfter(challengeCall, (*outcall).patchedSub, amend)
}

// afterLateAnswer is the same for an attempt.
func afterLateAnswer(amend func(sent hub.Subscription, s *hub.Subscription)) func(*rig) {
	return writesBackAfter(attemptCall, (*outcall).storedSub, amend)
}

func writesBackAfter(
	kind string, load func(*outcall) hub.Subscription, amend func(was hub.Subscription, s *hub.Subscription),
) func(*rig) {
	return onOutcall(kind, func(c *outcall) (*http.Response, error) {
		was := load(c)
		defer c.rig.amendSub(c.rig.life, was.ID, func(s *hub.Subscription) { amend(was, s) })
		return c.send(c.Context())
	})
}
