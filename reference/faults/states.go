package faults

import (
	"net/http"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// In these faults a rule holds for a plain, active subscription, and not in another state.
var stateFaults = []variant{
	{"resume-opens-to-any-key", "auth-forbidden", "shows a key's subscription to any key once it was resumed", func(r *rig) {
		var resumed notebook[bool]
		r.use(afterIf(resume, succeeded, func(x *exchange, _ *answer) { resumed.swap(x.id(), x.bearer().Key.ID != "") }))
		r.use(promote(showSub, func(x *exchange, b hub.Bearer) bool {
			return b.Key.Role == "subscriber" && resumed.get(x.id())
		}))
	}},
	{"parked-loses-events", "resume-cold", "drops the pending events of a subscription that has been parked for 40 days",
		before(anySubRoute, func(x *exchange) {
			if s := x.storedSub(); isParked(s) && x.rig.now().Sub(s.Parked.At) > 40*oneDay {
				head := x.endOfLog()
				x.amendSub(func(s *hub.Subscription) { s.Clear = head })
			}
		})},
	{"parked-stops-counting", "pending-count", "does not count the events that come while it is parked", func(r *rig) {
		var frozen notebook[any]
		r.use(editSubs(func(sub object) {
			if sub.child("parked") == nil {
				frozen.swap(sub.text("id"), nil)
			} else if count := frozen.get(sub.text("id")); count != nil {
				sub["pending"] = count
			} else {
				frozen.swap(sub.text("id"), sub["pending"])
			}
		}))
	}},
	{"count-shared-by-owner", "pending-count", "takes an ack off the count of every subscription of the same key",
		countSharedByOwner},
	{"spent-budget-holds-reads", "sub-read", "returns no events while the budget is spent", withholdPending(hasSpentBudget)},
	{"leased-events-invisible", "sub-read", "hides what was read during a lease, as a queue would",
		withholdPending(func(s hub.Subscription) bool { return s.Lease.Wake != "" && s.Delivered > s.Cursor })},
	{"unread-never-wakes", "wait-due", "wakes a subscription only once it has been read",
		ignoredIf(wait, func(s hub.Subscription) bool { return s.Delivered <= s.Cursor && s.LastWake.IsZero() })},
	{"timeout-pings-caught-up", "wait-only-matching", "ends a held wait with a ping once the subscription has been woken",
		pingsAtTimeout},
	{"parked-ack-only-unparks", "ack-moves", "leaves the cursor where an ack unparks", keepsCursorIf(ack, isParked)},
	{"spent-budget-drops-acks", "ack-moves", "drops an ack while the budget is spent", keepsCursorIf(ack, hasSpentBudget)},
	{"leased-skip-only-releases", "skip-one", "leaves the cursor where a skip ends a lease", keepsCursorIf(skip, hasLease)},
	{"leased-not-deleted", "sub-delete", "answers 204 to the deletion of a leased subscription, and keeps it",
		answersIf(unsubscribe, hasLease, func(*exchange) *answer { return reply(http.StatusNoContent, nil) })},
	{"parked-not-renewed", "lease-renew", "refuses to renew the lease of a parked subscription",
		answersIf(renew, isParked, func(*exchange) *answer { return refusal(http.StatusConflict, "lease_lost") })},
	{"woken-wait-is-deaf", "wait-wakes", "never wakes a held wait of a subscription that has been woken before",
		deafWaitIf(func(s hub.Subscription) bool { return !s.LastWake.IsZero() })},
	{"unread-ack-stays-parked", "unpark-ack", "does not unpark where an ack passes no event that was read",
		afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if was.Delivered <= was.Cursor {
				s.Parked, s.Unanswered = was.Parked, was.Unanswered
			}
		})},
	{"revoked-not-resumed", "unpark-resume", "ignores a resume where the reason is revoked",
		ignoredIf(resume, func(s hub.Subscription) bool { return s.Parked.Reason == "revoked" })},
	{"parked-keeps-token", "token-rotation", "does not store the new token of a parked subscription",
		ignoredIf(rotateToken, isParked)},
	{"parked-keeps-reason", "revocation-parks", "keeps the earlier reason when a parked subscription's key is deleted",
		afterRevocation(func(was hub.Subscription, s *hub.Subscription) {
			if isParked(was) {
				s.Parked = was.Parked
			}
		})},
	{"revoked-lease-stays", "lease-expires", "never ends a lease that ran when the key was deleted",
		afterRevocation(func(was hub.Subscription, s *hub.Subscription) {
			if hasLease(was) {
				s.Lease.Until = s.Lease.Until.AddDate(10, 0, 0)
			}
		})},
	{"old-lease-ignored", "lease-holds", "lets a wait pass a lease whose wake is 15 minutes old", func(r *rig) {
		r.use(aroundUpdate(wait, func(s *hub.Subscription, change subChange) error {
			if r.now().Sub(s.LastWake) > 15*time.Minute {
				return underLease(hub.Lease{}, s, change)
			}
			return change(s)
		}))
	}},
	{"predicates-replace-schema", "filter-all-hold", "does not apply a schema where there are predicates",
		misreadFilter(func(filter object) {
			if filter.has("where") {
				delete(filter, "schema")
			}
		})},

	{"spent-budget-not-raised", "patch-applies", "applies a larger budget only from the next window on",
		afterUpdate(patchSub, staysSpent)},
	{"spent-budget-not-removed", "patch-applies", "sits out the window of a spent budget that was removed",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if hasSpentBudget(was) && s.Budget.Wakes == 0 {
				s.Lease = hub.Lease{Until: was.Window.Opened.Add(delay.Seconds(was.Budget.PerS))}
			}
		})},
	{"lowered-budget-charged", "patch-applies", "counts the wakes that a patch takes off the budget as spent",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if s.Budget.Wakes == 1 {
				s.Window.Spent += max(0, was.Budget.Wakes-1)
			}
		})},

	{"held-wait-misses-release", "lease-release", "does not tell a held wait of a release", deafWaitIf(hasLease)},
	{"held-wait-misses-resume", "unpark-resume", "does not tell a held wait of a resume", deafWaitIf(isParked)},
	{"held-wait-passes-budget", "budget-enforced", "applies the budget only to a wait with a timeout of 0",
		freePingIf(hasSpentBudget)},
	{"held-wait-passes-window", "batch-window", "applies the batch window only to a wait with a timeout of 0",
		freePingIf(func(s hub.Subscription) bool { return s.BatchWindowS > 0 })},

	{"caught-up-never-pushes", "push-sent", "stops pushing once all that was read has been acked",
		noPushIf(func(s hub.Subscription) bool { return s.Delivered > 0 && s.Delivered == s.Cursor })},
	{"spent-budget-ends-pushes", "push-limits", "does not push again when a spent budget reopens", noPushIf(hasSpentBudget)},
	{"push-budget-not-raised", "push-limits", "applies a larger budget to pushes only from the next window on",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if s.Pushing() {
				staysSpent(was, s)
			}
		})},
	{"push-sits-out-release", "push-lease", "pushes again only when a released lease would have expired",
		afterUpdate(release, func(was hub.Subscription, s *hub.Subscription) {
			if s.Pushing() {
				s.Lease.Until = was.Lease.Until
			}
		})},
	{"failure-keeps-lease", "push-lease", "keeps the lease of an attempt that failed",
		afterAttempt(failure, func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })},
	{"gone-after-ack-ignored", "push-gone", "ignores a 410 where the cursor has moved during the attempt",
		afterAttempt(failure, func(was hub.Subscription, s *hub.Subscription) {
			if was.Unanswered == 0 && s.Parked.Reason == "gone" {
				s.Parked = was.Parked
			}
		})},
	{"parked-delivery-fixed", "push-replace", "refuses a patch of delivery while the subscription is parked",
		refuses(patchSub, func(x *exchange) bool { return x.json().has("delivery") && isParked(x.storedSub()) })},
}

// A condition picks out a state of a subscription.
type condition = func(hub.Subscription) bool

func hasLease(s hub.Subscription) bool { return s.Lease.Wake != "" }

func hasSpentBudget(s hub.Subscription) bool {
	return s.Budget.Wakes > 0 && s.Window.Spent >= s.Budget.Wakes
}

func staysSpent(was hub.Subscription, s *hub.Subscription) {
	if hasSpentBudget(was) {
		s.Window.Spent = max(s.Window.Spent, s.Budget.Wakes)
	}
}

// unless leaves out the hub's change in a state.
func unless(state condition) standIn {
	return func(s *hub.Subscription, change subChange) error {
		if state(*s) {
			return nil
		}
		return change(s)
	}
}

func ignoredIf(on route, state condition) func(*rig) { return aroundUpdate(on, unless(state)) }

func noPushIf(state condition) func(*rig) {
	return aroundPush(deciding, unless(func(s hub.Subscription) bool { return s.Pushing() && state(s) }))
}

func keepsCursorIf(on route, state condition) func(*rig) {
	return afterUpdate(on, func(was hub.Subscription, s *hub.Subscription) {
		if state(was) {
			s.Cursor = was.Cursor
		}
	})
}

// answersIf answers in the hub's stead in a state, to a caller who may see the subscription.
func answersIf(on route, state condition, instead func(*exchange) *answer) func(*rig) {
	return intercept(on, func(x *exchange) *answer {
		if state(x.storedSub()) && x.look().ok() {
			return instead(x)
		}
		return x.forward()
	})
}

// deafWaitIf holds a wait that began in a state for as long as the cursor stays where it was.
func deafWaitIf(state condition) func(*rig) {
	return func(r *rig) {
		r.duringWait(func(began hub.Subscription, s *hub.Subscription, change subChange) error {
			if state(began) && s.Cursor == began.Cursor {
				return nil
			}
			return change(s)
		})
	}
}

// freePingIf gives a wait that would be held a ping that is not recorded.
func freePingIf(state condition) func(*rig) {
	return answersIf(wait, state, func(x *exchange) *answer {
		if x.timeout() == 0 || x.pendingNow() == 0 {
			return x.forward()
		}
		return x.pingNow()
	})
}

func pingsAtTimeout(r *rig) {
	r.use(afterIf(wait, hasStatus(http.StatusNoContent), func(x *exchange, a *answer) {
		woken := !x.storedSub().LastWake.IsZero()
		if woken && x.timeout() > 0 && x.pendingNow() == 0 {
			*a = *x.pingNow()
		}
	}))
}

func countSharedByOwner(r *rig) {
	var lastAcked notebook[string] // the subscription, by its owner
	r.use(afterIf(ack, succeeded, func(x *exchange, _ *answer) { lastAcked.swap(x.storedSub().Owner, x.id()) }))
	r.use(editAnswerTo(showSub, func(x *exchange, sub object) {
		owner := x.storedSub().Owner
		if acked := lastAcked.get(owner); owner != "" && acked != "" && acked != x.id() {
			sub["pending"] = max(0, sub.number("pending")-1)
		}
	}))
}
