package faults

import (
	"net/http"

	"github.com/wakespec/wakespec/reference/hub"
)

// These faults show only where two things meet: an answer and a count at its end, a challenge and a change, a timer
// and a change.
var meetingFaults = []variant{
	disturbs("repeat-restarts-batch", "batch-window", repeatOfOldest, restartsWindow),
	{"gone-on-last-attempt", "push-gone", "parks with delivery_failed where the last allowed attempt gets 410",
		afterEnding(answered(410), func(was hub.Subscription, s *hub.Subscription) {
			if isLastAttempt(was) {
				s.Parked.Reason = "delivery_failed"
			}
		})},
	{"failure-at-park-after", "push-gives-up", "gives no_progress as the reason where park_after is reached too",
		afterAttempt(failure, func(_ hub.Subscription, s *hub.Subscription) {
			if s.Parked.Reason == "delivery_failed" && s.Unanswered >= s.ParkAfter {
				s.Parked.Reason = "no_progress"
			}
		})},
	{"backfill-before-challenge", "push-sent", "gathers a new subscription's backlog before its challenge",
		gathersBeforeChallenge},
	{"challenge-leaves-no-lease", "delivery-shown", "decides before the challenge whether lease_s has to become 300",
		func(r *rig) {
			r.use(intercept(patchSub, func(x *exchange) *answer {
				was := x.storedSub()
				a := x.forward()
				if a.ok() && was.LeaseS > 0 && !was.Pushing() && a.json().number("lease_s") == 300 {
					x.amendSub(func(s *hub.Subscription) { s.LeaseS = 0 })
				}
				return a
			}))
		}},
	{"first-budget-counts-earlier-wake", "budget-enforced", "charges a first budget with the wake from before it",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if was.Budget.Wakes == 0 && s.Budget.Wakes > 0 && was.Window.Spent == 0 && !s.LastWake.IsZero() {
				s.Window = hub.Window{Opened: s.LastWake, Spent: 1}
			}
		})},
	{"patch-revives-window", "budget-reopens", "opens a closed window again where a patch raises per_s",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if s.Budget.PerS > was.Budget.PerS && was.Budget.Wakes > 0 {
				s.Window = was.Window
			}
		})},
	{"replay-skips-schema", "start-after", "drops the schema of a subscription that begins after a position",
		editRequest(subscribe, func(body object) {
			if body.has("after") {
				delete(body.child("filter"), "schema")
			}
		})},
	{"held-wait-keeps-interval", "patch-applies", "lets a held wait sit out an interval that a patch has shortened",
		func(r *rig) {
			r.duringWait(func(began hub.Subscription, s *hub.Subscription, change subChange) error {
				return misreading(func(s *hub.Subscription) {
					if s.MinIntervalS > 0 {
						s.MinIntervalS = max(s.MinIntervalS, began.MinIntervalS)
					}
				})(s, change)
			})
		}},
	{"push-sleeps-past-budget", "push-limits", "sets no timer for a push that the budget holds back",
		aroundPush(deciding, misreading(func(s *hub.Subscription) { s.Budget.PerS = max(s.Budget.PerS, 3600) }))},
	{"wait-sits-out-failure", "push-limits", "does not tell a held wait that a failed attempt's lease has ended",
		func(r *rig) {
			r.duringWait(func(began hub.Subscription, s *hub.Subscription, change subChange) error {
				if s.Retry.Failures > began.Retry.Failures {
					return nil
				}
				return change(s)
			})
		}},
	{"parking-checked-apart", "wake-atomic", "checks park_after and records the wake in two steps",
		checksThenActs(func(s hub.Subscription) bool { return s.ParkAfter == 1 },
			func(checked hub.Subscription, s *hub.Subscription) { s.Unanswered = checked.Unanswered })},
}

var repeatOfOldest = occasion{"a repeat of the oldest pending event", emit,
	func(x *exchange, a *answer, was hub.Subscription) bool {
		if a.status != http.StatusOK {
			return false
		}
		oldest := x.rig.nextOfTypes(was)
		return len(oldest) > 0 && cursorOf(oldest[0].Seq) == a.json().text("seq")
	}}

func isLastAttempt(s hub.Subscription) bool { return s.Retry.Failures+1 >= s.Webhook.MaxAttempts }

// gathersBeforeChallenge hides, from the reads of a subscription, the events that came while it was being created.
func gathersBeforeChallenge(r *rig) {
	type gap struct{ after, upTo hub.Seq }
	var gaps notebook[gap]
	r.use(intercept(subscribe, func(x *exchange) *answer {
		began := x.endOfLog()
		a := x.forward()
		if a.ok() && x.json().has("delivery") {
			gaps.swap(a.json().text("id"), gap{began, x.endOfLog()})
		}
		return a
	}))
	r.use(editAnswerTo(readPending, func(x *exchange, page object) {
		missed, kept := gaps.get(x.id()), []any{}
		for _, event := range page.list("events") {
			if seq, _ := seqOf(asObject(event).text("seq")); seq <= missed.after || seq > missed.upTo {
				kept = append(kept, event)
			}
		}
		page["events"] = kept
	}))
}
