package hub

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// answer is the exchange that ended a request.
type answer struct {
	*check.Exchange
	h *session
	// began is from before the first attempt; Sent is later where the hub asked for another try.
	began time.Time
}

// as reads what it can of a body. The schemas report a wrong shape, once, so the check goes on with the rest.
func as[V any](a *answer) V {
	var value V
	_ = json.Unmarshal(a.ResponseBody, &value)
	return value
}

func (a *answer) code() string { return as[struct{ Code string }](a).Code }

func (a *answer) took() time.Duration { return a.Answered.Sub(a.Sent) }

func (a *answer) summary() string {
	if a.Status == 0 {
		return "no answer: " + a.Err
	}
	return strings.TrimSpace(fmt.Sprint(a.Status, " ", a.code()))
}

// need is for a step of the set-up: any other status is a finding against that step's own requirement.
// One success stands in for another, so that the check can go on.
func (a *answer) need(requirement string, status int) *answer {
	if a.Status != status && (a.Status/100 != 2 || status/100 != 2) {
		a.blocks(requirement, fmt.Sprint(status), a.summary())
	}
	return a
}

func (a *answer) blocks(requirement, expected, actual string) {
	a.h.Blame(a.Exchange)
	a.h.Blocked(requirement, a.Method+" "+a.Path+"\n"+check.Contrast(expected, actual))
}

func answerMatcher(expected string, judge func(*answer) bool) types.GomegaMatcher {
	return check.Matcher(expected, func(a *answer) (bool, string) {
		ok := judge(a)
		if !ok {
			a.h.Blame(a.Exchange)
		}
		return ok, a.summary()
	})
}

func haveStatus(statuses ...int) types.GomegaMatcher {
	expected := strings.ReplaceAll(strings.Trim(fmt.Sprint(statuses), "[]"), " ", " or ")
	return answerMatcher(expected, func(a *answer) bool { return slices.Contains(statuses, a.Status) })
}

// beAccepted leaves it to the route's own requirement which success is the right one.
func beAccepted() types.GomegaMatcher {
	return answerMatcher("a success", func(a *answer) bool { return a.Status/100 == 2 })
}

// beRefused leaves a code that does not go with the status at all to error-format, which reports it once.
func beRefused(status int, code string) types.GomegaMatcher {
	return answerMatcher(fmt.Sprint(status, " ", code), func(a *answer) bool {
		return a.Status == status && (a.code() == code || !slices.Contains(a.h.Hub.ErrorCodes[status], a.code()))
	})
}

func beInvalid() types.GomegaMatcher { return beRefused(http.StatusBadRequest, "invalid_request") }

func beInvalidCursor() types.GomegaMatcher { return beRefused(http.StatusBadRequest, "invalid_cursor") }

func beAPing() types.GomegaMatcher {
	return answerMatcher("200 with a ping", func(a *answer) bool { return a.Status == http.StatusOK })
}

func beNoWake() types.GomegaMatcher {
	return answerMatcher("204, since no wake is due", func(a *answer) bool { return a.Status == http.StatusNoContent })
}

// be is Gomega's Equal in the suite's form.
func be[V any](want V) types.GomegaMatcher { return check.Be(want) }

// clockGrain allows for a hub that keeps time in milliseconds, on a clock that is being slewed.
const clockGrain = 10 * time.Millisecond

// lastAtLeast matches the time from a cause to its effect.
func lastAtLeast(least time.Duration) types.GomegaMatcher {
	return check.Matcher(fmt.Sprintf("at least %v", least), func(got time.Duration) (bool, string) {
		return got >= least-clockGrain, got.Round(time.Millisecond).String()
	})
}

// beEvents matches exactly these events, in this order.
func beEvents(want ...event) types.GomegaMatcher {
	wanted := seqsOf(want)
	return check.Matcher(showSeqs(wanted, 0), func(got []event) (bool, string) {
		seqs := seqsOf(got)
		differs := 0
		for differs < min(len(seqs), len(wanted)) && seqs[differs] == wanted[differs] {
			differs++
		}
		actual := showSeqs(seqs, differs)
		if differs >= shownSeqs && differs < len(wanted) {
			actual += fmt.Sprintf("; number %d should be %s", differs+1, wanted[differs])
		}
		return slices.Equal(seqs, wanted), actual
	})
}

const shownSeqs = 12

// showSeqs shows a long list around one index.
func showSeqs(seqs []cursor, around int) string {
	switch {
	case len(seqs) == 0:
		return "no events"
	case len(seqs) <= shownSeqs:
		return fmt.Sprintf("the events with seq %v", seqs)
	}
	from := max(0, min(around-shownSeqs/2, len(seqs)-shownSeqs))
	return fmt.Sprintf("%d events, from number %d on with seq %v", len(seqs), from+1, seqs[from:from+shownSeqs])
}

// holds looks for a text in the body and the headers.
func (a *answer) holds(text string) bool {
	body := strings.ReplaceAll(string(a.ResponseBody), `\/`, "/")
	return strings.Contains(body, text) || strings.Contains(fmt.Sprint(a.ResponseHeader), text)
}

// holdsToken passes over a token so short that it could be there by chance.
func (a *answer) holdsToken(tokens ...string) bool {
	const unmistakable = 12
	return slices.ContainsFunc(tokens, func(token string) bool { return len(token) >= unmistakable && a.holds(token) })
}
