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
)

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
func (t *T) end(ending Ending, blockedBy, message string) (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcome.Ending != "" {
		return false
	}
	if t.ctx.Err() != nil {
		ending, blockedBy = Inconclusive, ""
		message = context.Cause(t.ctx).Error()
	}
	// A deadline that passed while the machine stood still says nothing about the implementation.
	stalled := t.stalls.within(t.Slack)
	if (ending == Broken || ending == Blocked) && stalled > t.Slack/2 {
		ending, blockedBy = Inconclusive, ""
		message = fmt.Sprintf("this machine stalled the check for %v, so the following is no verdict; "+
			"use a larger --slack or a smaller --parallel\n%s", stalled.Round(time.Millisecond), message)
	}
	t.outcome.Ending, t.outcome.BlockedBy = ending, blockedBy
	if ending != Held {
		t.outcome.Message = message
	}
	t.outcome.Culprit = len(t.outcome.Exchanges)
	if i := slices.Index(t.outcome.Exchanges, t.culprit); i >= 0 {
		t.outcome.Culprit = i + 1
	}
	t.cancel(context.Canceled)
	return true
}
