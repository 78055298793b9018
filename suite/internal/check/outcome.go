package check

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Ending says how a check ended.
type Ending string

// A check ends in exactly one of these ways.
const (
	Held          Ending = "held"           // every assertion held
	Broken        Ending = "broken"         // its requirement is broken
	Blocked       Ending = "blocked"        // another requirement is broken, so it could not go on
	Inconclusive  Ending = "inconclusive"   // it got no usable answer
	Lost          Ending = "lost"           // the hub did not answer at all
	NotApplicable Ending = "not_applicable" // its stated condition does not hold
	NeedsOperator Ending = "needs_operator" // the keys that the run has do not allow it
	WouldDisturb  Ending = "would_disturb"  // it could harm others who use the hub
)

// Blameless reports whether the ending finds no fault and hints at none.
func (e Ending) Blameless() bool {
	return e == Held || e == NotApplicable || e == NeedsOperator || e == WouldDisturb
}

// Trouble is something about a hub that the run as a whole has to deal with, since it would hold up every check.
type Trouble string

const (
	Silence  Trouble = "silence"  // a request got no answer in time
	Stuck    Trouble = "stuck"    // one request never got an answer, while others did
	Refusals Trouble = "refusals" // a request got nothing but 429 and 503
	Flood    Trouble = "flood"    // an answer or a series of pages did not end
)

// An ending is an Ending on its way to a T.
type ending struct {
	t                  *T
	kind               Ending
	blockedBy, message string
	culprit            *Exchange
}

// Outcome is what a check leaves behind.
type Outcome struct {
	Ending  Ending
	Message string
	// BlockedBy is the requirement that is broken, where the check was Blocked.
	BlockedBy string
	Exchanges []*Exchange
	// Culprit is how many of the exchanges lead up to the ending; the last of those showed it.
	Culprit int
	// Shown, if set, are the exchanges that show the ending, in place of the last few.
	Shown    []*Exchange
	Secrets  []string
	Duration time.Duration
	// Hindered says that the ending may be due to the check's allowance, or to requests that were held back.
	// The check should then be run again, by itself.
	Hindered bool
	Trouble  Trouble
	// Others are the outcomes of asides that another requirement has blocked, and that the check went on without.
	Others []Outcome
}

// Contrast is the form in which every failure shows what was expected and what happened.
func Contrast(expected, actual string) string {
	return "expected: " + expected + "\nactual:   " + actual
}

// Fail ends the check: its requirement is broken.
func (t *T) Fail(what, expected, actual string) {
	t.Breaks(t.check.Requires, what, expected, actual)
}

// Breaks is Blocked, with a message in the usual form.
func (t *T) Breaks(requirement, what, expected, actual string) {
	t.Blocked(requirement, what+"\n"+Contrast(expected, actual))
}

// Blocked ends the check because a step of its set-up showed that the named requirement is broken.
// The finding is reported once, under that requirement.
func (t *T) Blocked(requirement, message string) {
	if requirement == t.check.Requires {
		t.stop(Broken, "", message)
	}
	t.stop(Blocked, requirement, message)
}

// Inconclusive ends the check without a verdict.
func (t *T) Inconclusive(format string, args ...any) {
	t.stop(Inconclusive, "", fmt.Sprintf(format, args...))
}

// Lost ends the check because the hub did not answer. The harness then finds out whether it died.
func (t *T) Lost(format string, args ...any) { t.stop(Lost, "", fmt.Sprintf(format, args...)) }

// Withhold ends the check before a request that it may not send. The ending is NeedsOperator or WouldDisturb.
func (t *T) Withhold(why Ending, format string, args ...any) {
	t.stop(why, "", fmt.Sprintf(format, args...))
}

// Hindered ends the check without a verdict, which it may reach when it runs by itself.
func (t *T) Hindered(format string, args ...any) {
	t.mu.Lock()
	t.outcome.Hindered = true
	t.mu.Unlock()
	t.Inconclusive(format, args...)
}

// Troubled records why the ending that follows came about.
func (t *T) Troubled(trouble Trouble) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome.Trouble = trouble
}

// Abandon ends a check whose context has ended.
func (t *T) Abandon() { t.Inconclusive("%v", context.Cause(t.ctx)) }

// OnlyIf ends the check as not applicable, unless the condition that its label states holds.
func (t *T) OnlyIf(holds bool) {
	if holds {
		return
	}
	if t.check.When == "" {
		t.Inconclusive("the check has no stated condition, yet found that it does not apply")
	}
	t.stop(NotApplicable, "", "applies only where "+t.check.When)
}

// end keeps the first ending and reports whether this was it. Later ones only follow from the cancelled context.
func (t *T) end(e *ending) (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcome.Ending != "" {
		return false
	}
	if t.ctx.Err() != nil {
		e = &ending{kind: Inconclusive, message: context.Cause(t.ctx).Error()}
	}
	if e.kind == Broken || e.kind == Blocked {
		e = t.unlessExcused(e)
	}
	t.outcome.Ending, t.outcome.BlockedBy = e.kind, e.blockedBy
	if e.kind != Held {
		t.outcome.Message = e.message
	}
	t.outcome.Hindered = t.outcome.Hindered || t.wasHindered(e.kind)
	t.outcome.Culprit = len(t.outcome.Exchanges)
	if i := slices.Index(t.outcome.Exchanges, e.culprit); i >= 0 {
		t.outcome.Culprit = i + 1
	}
	t.cancel(context.Canceled)
	return true
}

// wasHindered takes the run's pace for a slow hub, which no check fails. A refusal can also reorder requests.
func (t *T) wasHindered(kind Ending) bool {
	switch kind {
	case Broken, Blocked:
		return t.delays.within(t.Slack, afterRefusal) > 0
	case Inconclusive:
		return t.delays.within(t.Slack, anyDelay) > harmlessDelay
	}
	return false
}

// unlessExcused takes back a failure whose deadline may have passed while the check could do nothing.
func (t *T) unlessExcused(e *ending) *ending {
	excuse := func(format string, lost time.Duration) *ending {
		why := fmt.Sprintf(format, lost.Round(time.Millisecond))
		return &ending{kind: Inconclusive, message: why + "\n" + e.message, culprit: e.culprit}
	}
	if stalled := t.stalls.within(t.Slack); stalled > t.Slack/2 {
		return excuse("this machine stalled the check for %v, so the following is no verdict; "+
			"use a larger --slack or a smaller --parallel", stalled)
	}
	if refused := t.delays.within(t.Slack, afterRefusal); refused > t.Slack/2 {
		return excuse("answers of 429 or 503 held the check up for %v, so the following is no verdict; "+
			"use a larger --slack or a lower --rate", refused)
	}
	return e
}
