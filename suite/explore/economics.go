package explore

import (
	"fmt"
	"net/http"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/client"
)

// chooseLimits adds some limits to a request's body, and to the model of its subscription.
func (w *simulation) chooseLimits(sub *subscription, body object) {
	const keep = -1
	span := func(member string, limit *seconds, options ...seconds) {
		if value := oneOf(w.c, options...); value != keep {
			*limit, body[member] = value, value
		}
	}
	span("lease_s", &sub.lease, keep, hour, 0, hour, keep)
	span("batch_window_s", &sub.batchWindow, keep, keep, keep, 0, 0, 0, hour)
	span("min_interval_s", &sub.minInterval, keep, keep, keep, 0, 0, 0, hour)
	if value := oneOf(w.c, keep, 1, 2, 3, keep); value != keep {
		sub.parkAfter, body["park_after"] = value, value
	}
	switch wakes := oneOf(w.c, keep, keep, keep, 2, 4, 1, 0); wakes {
	case keep:
	case 0:
		sub.budget, sub.budgetWasOff, body["budget"] = 0, true, nil
	default:
		sub.budget, body["budget"] = wakes, object{"wakes": wakes, "per_s": hour}
	}
}

func (w *simulation) patch(sub *subscription) {
	patched, body := *sub, object{}
	w.chooseLimits(&patched, body)
	if len(body) == 0 {
		return
	}
	if answer := w.call(sub, ownersOnly, http.MethodPatch, "", marshal(body)); answer != nil {
		*sub = patched
		w.expectSubscription(answer, sub, "patch-applies")
	}
}

func (w *simulation) renew(sub *subscription) {
	w.changeLease(sub, "/renew", "lease-renew", w.now+sub.lease)
}
func (w *simulation) release(sub *subscription) {
	w.changeLease(sub, "/release", "lease-release", longAgo)
}

func (w *simulation) changeLease(sub *subscription, route, requirement string, ends seconds) {
	if len(sub.wakes) == 0 {
		return
	}
	wake := sub.wakes[len(sub.wakes)-1]
	if earlier := oneOf(w.c, sub.wakes...); w.c.rarely(4) {
		wake = earlier
	}
	switch answer := w.call(sub, agentsToo, http.MethodPost, route, fmt.Sprintf(`{"wake":%s}`, wake)); {
	case answer == nil:
	case w.holdsLease(sub, wake):
		answer.expect(requirement, noContent)
		sub.leaseEnds = ends
	default:
		answer.expect("lease-lost", leaseLost)
	}
}

func (w *simulation) resume(sub *subscription) {
	switch answer := w.call(sub, ownersOnly, http.MethodPost, "/resume", ""); {
	case answer == nil:
	case sub.parked == "":
		w.expectSubscription(answer, sub, "resume-active")
	default:
		sub.parked, sub.unanswered = "", 0
		w.expectSubscription(answer, sub, "unpark-resume")
	}
}

func (w *simulation) skip(sub *subscription) {
	if len(w.events) == 0 {
		return
	}
	pending, e := w.pending(sub), oneOf(w.c, w.events...)
	if !w.c.rarely(3) && len(pending) > 0 {
		e = pending[0]
	}
	letter, body := deadLetter{event: e, reason: oneOf(w.c, "", "poison")}, fmt.Sprintf(`{"cursor":%s}`, e.seq.name)
	if letter.reason != "" {
		body = fmt.Sprintf(`{"cursor":%s,"reason":%q}`, e.seq.name, letter.reason)
	}
	switch answer := w.call(sub, ownersOnly, http.MethodPost, "/skip", body); {
	case answer == nil:
	case len(pending) > 0 && e == pending[0]:
		if w.claims(spec.Capabilities) {
			letter.by = "operator"
			if answer.token != operator {
				letter.by = w.value(sub.owner.id)
			}
		}
		w.advance(sub, e.seq)
		sub.leaseEnds, sub.deadLetters = longAgo, append(sub.deadLetters, letter)
		w.expectSubscription(answer, sub, "skip-one")
	case e.seq.after(sub.cursor):
		answer.expect("skip-not-blocking", notBlocking)
	// The event may lie on either side of a page's cursor that passed events which do not match.
	case e.seq.atOrBehind(sub.cursor) || answer.expect("skip-repeat", ok, notBlocking) == ok:
		w.expectSubscription(answer, sub, "skip-repeat")
	}
}

// deadLetterAnswer leaves out skipped_at, which has legal spellings that time.Time refuses.
type deadLetterAnswer struct {
	Event      client.Event
	Reason, By string
}

// deadLetters returns the dead letters from a first page on, and whether those are all.
func (s *session) deadLetters(first *record) (letters []deadLetterAnswer, whole bool) {
	whole = s.pages(first, func(answer *record) {
		answer.expect("dead-letters-listed", ok)
		letters = append(letters, decode[struct {
			Letters []deadLetterAnswer `json:"dead_letters"`
		}](answer).Letters...)
	})
	return letters, whole
}

func (w *simulation) listDeadLetters(sub *subscription) {
	first := w.call(sub, agentsToo, http.MethodGet, "/dead-letters", "")
	if first == nil {
		return
	}
	const requirement = "dead-letters-listed"
	letters, whole := w.deadLetters(first)
	if whole || len(letters) > len(sub.deadLetters) {
		expectSame(requirement, "the number of dead letters:", len(sub.deadLetters), len(letters))
	}
	for i, got := range letters {
		want := sub.deadLetters[i]
		what := fmt.Sprintf("in dead letter %d, the seq", i+1)
		expectSame(requirement, what, want.event.seq.text, string(got.Event.Seq))
		expectSame(requirement, "the reason", want.reason, got.Reason)
		if want.by != "" {
			expectSame(requirement, "by", want.by, got.By)
		}
	}
}
