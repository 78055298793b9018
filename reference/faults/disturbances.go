package faults

import (
	"net/http"
	"slices"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// In these faults an operation disturbs state that it does not name. Each is an occasion and a disturbance.
var disturbanceFaults = []variant{
	// A request that is refused, or that has nothing to do, breaks its own rule by any change.
	disturbs("patch-ends-interval", "min-interval", anyPatch, endsInterval),
	disturbs("patch-ends-window", "patch-keeps-spent", anyPatch, endsWindow),
	disturbs("stale-ack-ends-lease", "ack-monotonic", staleAck, endsLease),
	disturbs("stale-ack-forgets-reads", "ack-monotonic", staleAck, forgetsReads),
	disturbs("stale-skip-unparks", "skip-repeat", staleSkip, unparks),
	disturbs("idle-resume-refills-budget", "resume-active", idleResume, refillsBudget),
	disturbs("repeat-unparks", "emit-repeat", repeatedEmit, unparks),
	disturbs("bad-emit-clears-count", "emit-invalid", refusedWith(emit, "an emit", "invalid_request"), clearsCount),
	disturbs("bad-read-delivers", "limit-invalid", refusedWith(readPending, "a read", "invalid_request"), deliversAll),
	disturbs("bad-wait-spends-budget", "wait-timeout-invalid",
		refusedWith(wait, "a wait", "invalid_request"), spendsBudget),
	disturbs("bad-cursor-ends-lease", "cursor-malformed", refusedWith(ack, "an ack", "invalid_cursor"), endsLease),
	disturbs("bad-limit-ends-interval", "limits-range", refusedPatchOf("park_after"), endsInterval),
	disturbs("cursor-patch-clears-count", "patch-refused", refusedPatchOf("cursor"), clearsCount),
	disturbs("bad-delivery-drops-owner", "delivery-invalid", refusedPatchOf("delivery"), dropsOwner),
	disturbs("failed-challenge-unparks", "challenge-failed", failedChallenge, unparks),
	disturbs("failed-challenge-drops-webhook", "challenge-failed", failedChallenge, dropsWebhook),
	disturbs("lost-release-ends-interval", "lease-lost", refusedWith(release, "a release", "lease_lost"), endsInterval),
	disturbs("refused-skip-delivers", "skip-not-blocking", refusedWith(skip, "a skip", "not_blocking"), deliversAll),
	disturbs("refused-ack-clears-count", "ack-delivered-only", refusedWith(ack, "an ack", "not_delivered"), clearsCount),
	disturbs("forbidden-rotation-revokes", "auth-forbidden",
		refusedWith(rotateToken, "a rotation", "forbidden"), dropsToken),
	disturbs("stranger-ends-lease", "auth-forbidden", refusedWith(release, "a release", "not_found"), endsLease),
	disturbs("unknown-token-spends-budget", "auth-required", refusedWith(wait, "a wait", "unauthorized"), spendsBudget),

	// Any other request breaks the rule for what it has disturbed.
	disturbs("look-clears-count", "wake-counted", accepted(deadLetters, "a look at the dead letters"), clearsCount),
	disturbs("release-clears-count", "wake-counted", accepted(release, "a release"), clearsCount),
	disturbs("rotation-refills-budget", "budget-enforced", anyRotation, refillsBudget),
	disturbs("skip-ends-interval", "min-interval", accepted(skip, "a skip"), endsInterval),
	disturbs("emit-ends-window", "batch-window", laterEmit, endsWindow),
	disturbs("renewal-delivers", "ack-delivered-only", accepted(renew, "a renewal"), deliversAll),
	disturbs("resume-forgets-reads", "ack-moves", accepted(resume, "a resume"), forgetsReads),
	disturbs("resume-drops-token", "auth-allowed", accepted(resume, "a resume"), dropsToken),
	disturbs("rotation-drops-webhook", "delivery-shown", anyRotation, dropsWebhook),
	disturbs("read-ends-push-lease", "push-lease", anyPendingRead, endsPushLease),
	disturbs("limit-patch-ends-backoff", "push-retry", limitPatch, endsBackoff),
	disturbs("limit-patch-clears-failures", "push-gives-up", limitPatch, clearsFailures),
	disturbs("limit-patch-revives-gone", "push-gone", limitPatch, unparksFrom("gone")),
	disturbs("read-revives-failed", "push-gives-up", anyPendingRead, unparksFrom("delivery_failed")),
	disturbs("read-restarts-lease", "lease-expires", anyPendingRead, restartsLease),
	disturbs("read-restarts-window", "batch-window", anyPendingRead, restartsWindow),
	disturbs("read-restarts-backoff", "push-retry", anyPendingRead, restartsBackoff),
	disturbs("rotation-restarts-interval", "min-interval", anyRotation, restartsInterval),
	disturbs("rotation-restarts-budget", "budget-reopens", anyRotation, restartsBudget),
}

// An occasion is a kind of request. It is told by the answer, and by the subscription as it was before.
type occasion struct {
	text    string
	on      route
	selects func(x *exchange, a *answer, was hub.Subscription) bool
}

// A disturbance is a small change to a stored subscription.
type disturbance struct {
	text string
	// prepare readies the rig for the change, and returns it.
	prepare func(*rig) func(*hub.Subscription)
}

func disturbs(name, breaks string, when occasion, what disturbance) variant {
	return variant{name, breaks, what.text + " on " + when.text, func(r *rig) {
		disturb := what.prepare(r)
		r.use(intercept(when.on, func(x *exchange) *answer {
			concerned := x.concernedSubs()
			a := x.forward()
			for _, was := range concerned {
				if when.selects(x, a, was) {
					r.amendSub(x.Context(), was.ID, disturb)
				}
			}
			return a
		}))
	}}
}

// concernedSubs returns the subscription in the path or, for an emit, those that name the event's type.
func (x *exchange) concernedSubs() []hub.Subscription {
	if !x.is(emit) {
		return []hub.Subscription{x.storedSub()}
	}
	eventType := x.json().text("type")
	subs, _ := x.rig.storedSubs(x.Context())
	return slices.DeleteFunc(subs, func(s hub.Subscription) bool { return !slices.Contains(s.Filter.Types, eventType) })
}

var (
	anyPatch        = accepted(patchSub, "a patch")
	anyRotation     = accepted(rotateToken, "a rotation")
	anyPendingRead  = accepted(readPending, "a read")
	failedChallenge = refusedWith(patchSub, "a patch", "verification_failed")
	staleAck        = occasion{"an ack that moves nothing", ack, leavesCursor}
	staleSkip       = occasion{"a skip that moves nothing", skip, leavesCursor}

	limitPatch = occasion{"a patch of limits", patchSub, func(x *exchange, a *answer, _ hub.Subscription) bool {
		return a.ok() && !x.json().has("delivery")
	}}
	idleResume = occasion{"a resume while active", resume, func(_ *exchange, a *answer, was hub.Subscription) bool {
		return a.ok() && !isParked(was)
	}}
	repeatedEmit = occasion{"a repeat", emit, func(_ *exchange, a *answer, _ hub.Subscription) bool {
		return a.status == http.StatusOK
	}}
	laterEmit = occasion{"an event that follows a read", emit, func(_ *exchange, a *answer, was hub.Subscription) bool {
		return a.ok() && was.Delivered > was.Cursor
	}}
)

func leavesCursor(x *exchange, a *answer, was hub.Subscription) bool {
	return a.ok() && x.storedSub().Cursor == was.Cursor
}

func accepted(on route, text string) occasion {
	return occasion{text, on, func(_ *exchange, a *answer, _ hub.Subscription) bool { return a.ok() }}
}

func refusedWith(on route, text, code string) occasion {
	text += " that gets " + code
	return occasion{text, on, func(_ *exchange, a *answer, _ hub.Subscription) bool { return a.code() == code }}
}

func refusedPatchOf(member string) occasion {
	return occasion{"an invalid patch with " + member, patchSub, func(x *exchange, a *answer, _ hub.Subscription) bool {
		return a.code() == "invalid_request" && x.json().has(member)
	}}
}

var (
	endsLease      = simply("ends the lease", func(s *hub.Subscription) { s.Lease = hub.Lease{} })
	endsInterval   = simply("ends the interval", func(s *hub.Subscription) { s.LastWake = time.Time{} })
	endsBackoff    = simply("ends the backoff", func(s *hub.Subscription) { s.Retry.NotBefore = time.Time{} })
	refillsBudget  = simply("refills the budget", func(s *hub.Subscription) { s.Window = hub.Window{} })
	spendsBudget   = simply("spends a wake of the budget", func(s *hub.Subscription) { s.Window.Spent++ })
	clearsCount    = simply("clears unanswered_wakes", func(s *hub.Subscription) { s.Unanswered = 0 })
	clearsFailures = simply("clears the failures", func(s *hub.Subscription) { s.Retry.Failures = 0 })
	unparks        = simply("unparks", func(s *hub.Subscription) { s.Parked = hub.Parking{} })
	forgetsReads   = simply("forgets what was read", func(s *hub.Subscription) { s.Delivered = s.Cursor })
	deliversAll    = simply("takes every event for read", func(s *hub.Subscription) { s.Delivered = 1 << 40 })
	dropsToken     = simply("revokes the subscription's token", func(s *hub.Subscription) { s.TokenHash = "" })
	dropsOwner     = simply("forgets the owner", func(s *hub.Subscription) { s.Owner = "" })
	dropsWebhook   = simply("goes back to polling", func(s *hub.Subscription) { s.Webhook = hub.Webhook{} })

	endsPushLease = simply("ends the lease of a push", func(s *hub.Subscription) {
		if s.Pushing() {
			s.Lease = hub.Lease{}
		}
	})

	restartsLease = restarts("lease", func(s *hub.Subscription) (*time.Time, float64) { return &s.Lease.Until, s.LeaseS })

	restartsInterval = restarts("interval", func(s *hub.Subscription) (*time.Time, float64) { return &s.LastWake, 0 })

	restartsBudget = restarts("budget's window", func(s *hub.Subscription) (*time.Time, float64) {
		return &s.Window.Opened, 0
	})
	restartsBackoff = restarts("backoff", func(s *hub.Subscription) (*time.Time, float64) {
		return &s.Retry.NotBefore, s.Webhook.RetryS
	})

	endsWindow     = movesWindow("ends the batch window", func(time.Duration, float64) bool { return false })
	restartsWindow = movesWindow("restarts the batch window", func(since time.Duration, windowS float64) bool {
		return since < delay.Seconds(windowS)
	})
)

func simply(text string, change func(*hub.Subscription)) disturbance {
	return disturbance{text, func(*rig) func(*hub.Subscription) { return change }}
}

func unparksFrom(reason string) disturbance {
	return simply("unparks from "+reason, func(s *hub.Subscription) {
		if s.Parked.Reason == reason {
			s.Parked = hub.Parking{}
		}
	})
}

// restarts sets a time of the subscription, if it has that, to so many seconds from now.
func restarts(timer string, of func(*hub.Subscription) (at *time.Time, fromNowS float64)) disturbance {
	return disturbance{"restarts the " + timer, func(r *rig) func(*hub.Subscription) {
		return func(s *hub.Subscription) {
			if at, fromNowS := of(s); !at.IsZero() {
				*at = r.now().Add(delay.Seconds(fromNowS))
			}
		}
	}}
}

// movesWindow decides on the batch window by the time since the disturbance, as the store has no start for it.
func movesWindow(text string, holds func(since time.Duration, windowS float64) bool) disturbance {
	return disturbance{text, func(r *rig) func(*hub.Subscription) {
		var disturbed notebook[time.Time]
		r.use(aroundUpdate(wait, func(s *hub.Subscription, change subChange) error {
			at := disturbed.get(s.ID)
			switch {
			case at.IsZero():
				return change(s)
			case holds(r.now().Sub(at), s.BatchWindowS):
				return nil
			}
			return misreading(func(s *hub.Subscription) { s.BatchWindowS = 0 })(s, change)
		}))
		return func(s *hub.Subscription) { disturbed.swap(s.ID, r.now()) }
	}}
}
