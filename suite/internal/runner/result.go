package runner

import (
	"context"
	"slices"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// excerptLength is how many exchanges a failure shows, and chosenLength how many where the check chose them.
const excerptLength, chosenLength = 6, 16

// finding is a broken requirement that came to light in a check of another.
type finding struct {
	requirement, seenIn, message string
	exchanges                    []*check.Exchange
}

// result is what is kept of an outcome once its exchanges have been validated.
type result struct {
	check.Outcome
	violations []finding
	// Each of these leads up to one exchange: the one that showed the ending, the first that the hub
	// left unanswered, and the last that it answered.
	excerpt, lost, lastAnswered []*check.Exchange
}

// counts reports whether the result says something, rather than that the run was stopped.
func (res *result) counts(ctx context.Context) bool {
	return ctx.Err() == nil || res.Ending != check.Inconclusive
}

// ended is a result that the runner gives a check by itself.
func ended(ending check.Ending, message string, excerpt []*check.Exchange) *result {
	return &result{Outcome: check.Outcome{Ending: ending, Message: message}, excerpt: excerpt}
}

// examine learns an outcome's secrets, validates its exchanges, and keeps only those that a report may show.
func (r *run) examine(c check.Check, outcome check.Outcome) *result {
	exchanges := outcome.Exchanges
	upTo := func(n int) []*check.Exchange { return slices.Clone(exchanges[max(0, n-excerptLength):n]) }
	res := &result{Outcome: outcome, excerpt: upTo(outcome.Culprit)}
	if shown := outcome.Shown; len(shown) > 0 {
		res.excerpt = shown[max(0, len(shown)-chosenLength):]
	}
	res.Exchanges, res.Shown = nil, nil
	r.learnSecrets(outcome)
	answered := 0
	for i, e := range exchanges {
		if e.Status != 0 {
			answered = i + 1
		}
		if res.lost == nil && isLost(e) {
			res.lost = upTo(i + 1)
		}
	}
	if answered > 0 {
		res.lastAnswered = upTo(answered)
	}
	if !c.OfHub() {
		return res
	}
	for _, v := range r.contract.ValidateAll(exchanges) {
		if !v.OfStatus || outcome.Ending == check.Held {
			res.violations = append(res.violations, finding{
				requirement: v.Requirement, seenIn: c.ID, message: v.In(exchanges), exchanges: upTo(v.Index + 1),
			})
		}
	}
	return res
}

func (r *run) learnSecrets(outcome check.Outcome) {
	r.secrets.Add(outcome.Secrets...)
	for _, e := range outcome.Exchanges {
		r.secrets.Learn(e)
	}
}
