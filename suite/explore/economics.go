package explore

import (
	"fmt"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// chooseLimits adds some limits to a request's body, and returns what they make of those given.
func (w *simulation) chooseLimits(limits model.Limits, body object) model.Limits {
	const keep, hour = -1, time.Hour
	span := func(member string, limit *time.Duration, options ...time.Duration) {
		if value := oneOf(w.c, options...); value != keep {
			*limit, body[member] = value, value.Seconds()
		}
	}
	span("lease_s", &limits.Lease, keep, hour, 0, hour, keep)
	span("batch_window_s", &limits.BatchWindow, keep, keep, keep, 0, 0, 0, hour)
	span("min_interval_s", &limits.MinInterval, keep, keep, keep, 0, 0, 0, hour)
	if value := oneOf(w.c, keep, 1, 2, 3, keep); value != keep {
		limits.ParkAfter, body["park_after"] = value, value
	}
	switch wakes := oneOf(w.c, keep, keep, keep, 2, 4, 1, 0); wakes {
	case keep:
	case 0:
		limits.Budget, body["budget"] = 0, nil
	default:
		limits.Budget, body["budget"] = wakes, object{"wakes": wakes, "per_s": hour.Seconds()}
	}
	return limits
}

func (w *simulation) patch(sub *subscription) {
	body := object{}
	limits := w.chooseLimits(sub.Limits, body)
	if len(body) == 0 {
		return
	}
	if answer := w.call(sub, ownersOnly, http.MethodPatch, "", marshal(body)); answer != nil {
		w.expectModel(answer, sub, sub.Patch(limits))
	}
}

func (w *simulation) renew(sub *subscription)   { w.changeLease(sub, "/renew", sub.Renew) }
func (w *simulation) release(sub *subscription) { w.changeLease(sub, "/release", sub.Release) }

func (w *simulation) changeLease(sub *subscription, route string, change func(wake int) model.Answer) {
	if len(sub.wakes) == 0 {
		return
	}
	wake := len(sub.wakes)
	if earlier := 1 + w.c.below(wake); w.c.rarely(4) {
		wake = earlier
	}
	body := fmt.Sprintf(`{"wake":%s}`, sub.wakes[wake-1])
	if answer := w.call(sub, agentsToo, http.MethodPost, route, body); answer != nil {
		w.expectModel(answer, sub, change(wake))
	}
}

func (w *simulation) resume(sub *subscription) {
	if answer := w.call(sub, ownersOnly, http.MethodPost, "/resume", ""); answer != nil {
		w.expectModel(answer, sub, sub.Resume())
	}
}

func (w *simulation) skip(sub *subscription) {
	if len(w.events) == 0 {
		return
	}
	pending, e := sub.pending(), oneOf(w.c, w.events...)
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
		sub.moveCursor(e.seq)
		sub.deadLetters = append(sub.deadLetters, letter)
		w.expectModel(answer, sub, sub.Skip(sub.Passed))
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
