package runner

import (
	"bytes"
	"context"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/report"
)

// excerptLength is how many exchanges a failure shows, and chosenLength how many where the check chose them.
const excerptLength, chosenLength = 6, 16

// finding is a broken requirement that came to light in a check of another.
type finding struct {
	requirement, seenIn, message string
	exchanges                    []*check.Exchange
	signature                    signature
}

// result is what is kept of an outcome once its exchanges have been validated.
type result struct {
	check.Outcome
	// signature is that of a failure.
	signature  signature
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

func newResult(outcome check.Outcome) *result {
	outcome.Exchanges, outcome.Shown, outcome.Others = nil, nil, nil
	return &result{Outcome: outcome}
}

// examine learns an outcome's secrets, validates it, and keeps only the exchanges that a report may show.
func (r *run) examine(c check.Check, outcome check.Outcome, res *result) {
	exchanges := outcome.Exchanges
	r.learnSecrets(outcome)
	upTo := func(n int) []*check.Exchange { return excerptOf(exchanges[:n]) }
	for _, other := range outcome.Others {
		shown := shortened(other.Shown[max(0, len(other.Shown)-chosenLength):])
		signature := signatureOf(other.Message, exchanges)
		res.violations = append(res.violations, finding{other.BlockedBy, c.ID, other.Message, shown, signature})
	}
	if shown := outcome.Shown; len(shown) > 0 {
		res.excerpt = shortened(shown[max(0, len(shown)-chosenLength):])
	} else if !outcome.Ending.Blameless() {
		res.excerpt = upTo(outcome.Culprit)
	}
	if outcome.Ending == check.Broken || outcome.Ending == check.Blocked {
		res.signature = signatureOf(outcome.Message, exchanges)
	}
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
	if c.OfHub() {
		r.validate(c, outcome, res)
	}
}

// validate adds to a result each way in which the outcome's exchanges depart from the standard.
func (r *run) validate(c check.Check, outcome check.Outcome, res *result) {
	exchanges := outcome.Exchanges
	for _, v := range r.contract.ValidateAll(exchanges) {
		if r.binds(v.Requirement) && (!v.OfStatus || outcome.Ending == check.Held) {
			res.violations = append(res.violations, finding{
				requirement: v.Requirement, seenIn: c.ID, message: v.In(exchanges),
				exchanges: excerptOf(exchanges[:v.Index+1]), signature: signature{fixed: v.Kind},
			})
		}
	}
}

func excerptOf(exchanges []*check.Exchange) []*check.Exchange {
	return shortened(exchanges[max(0, len(exchanges)-excerptLength):])
}

func (r *run) learnSecrets(outcome check.Outcome) {
	r.secrets.Add(outcome.Secrets...)
	r.secrets.Learn(outcome.Exchanges...)
}

// A kept body is cut after keptBytes, and back to the start of a word of up to longestToken: half a token would
// not be recognised, and so not be hidden.
const keptBytes, longestToken = 2 * report.MaxText, 2048

// shortened keeps little more of each body than a report shows.
func shortened(exchanges []*check.Exchange) []*check.Exchange {
	cut := func(body []byte) []byte {
		if len(body) <= keptBytes {
			return body
		}
		from := keptBytes - longestToken
		end := from + bytes.LastIndexAny(body[from:keptBytes], "\" ,") + 1
		return append(body[:end:end], "…"...)
	}
	short := make([]*check.Exchange, len(exchanges))
	for i, e := range exchanges {
		kept := *e
		kept.RequestBody, kept.ResponseBody = cut(e.RequestBody), cut(e.ResponseBody)
		short[i] = &kept
	}
	return short
}
