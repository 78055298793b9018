package hubrig

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega/gcustom"
	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func answerMatcher(expected string, judge func(*Answer) bool) types.GomegaMatcher {
	return check.Matcher(expected, func(a *Answer) (bool, string) {
		ok := judge(a)
		if !ok {
			a.Hub.Blame(a.Exchange)
		}
		return ok, a.Summary()
	})
}

func HaveStatus(statuses ...int) types.GomegaMatcher {
	expected := strings.ReplaceAll(strings.Trim(fmt.Sprint(statuses), "[]"), " ", " or ")
	return answerMatcher(expected, func(a *Answer) bool { return slices.Contains(statuses, a.Status) })
}

// BeAccepted leaves it to the route's own requirement which success is the right one.
func BeAccepted() types.GomegaMatcher {
	return answerMatcher("a success", func(a *Answer) bool { return a.Status/100 == 2 })
}

// BeRefused leaves a code that does not go with the status at all to error-format, which reports it once.
func BeRefused(status int, code string) types.GomegaMatcher {
	return answerMatcher(fmt.Sprint(status, " ", code), func(a *Answer) bool {
		return a.Status == status && (a.Code() == code || !slices.Contains(a.Hub.ErrorCodes[status], a.Code()))
	})
}

func BeInvalid() types.GomegaMatcher { return BeRefused(http.StatusBadRequest, "invalid_request") }

func BeInvalidCursor() types.GomegaMatcher { return BeRefused(http.StatusBadRequest, "invalid_cursor") }

func BeAPing() types.GomegaMatcher {
	return answerMatcher("200 with a ping", func(a *Answer) bool { return a.Status == http.StatusOK })
}

func BeNoWake() types.GomegaMatcher {
	return answerMatcher("204, since no wake is due", func(a *Answer) bool { return a.Status == http.StatusNoContent })
}

// ClockGrain allows for a hub that keeps time in milliseconds, on a clock that is being slewed.
const ClockGrain = 10 * time.Millisecond

// LastAtLeast matches the time from a cause to its effect.
func LastAtLeast(least time.Duration) types.GomegaMatcher {
	return check.Matcher(fmt.Sprintf("at least %v", least), func(got time.Duration) (bool, string) {
		return got >= least-ClockGrain, got.Round(time.Millisecond).String()
	})
}

// BeEvents matches exactly these events, in this order.
func BeEvents(want ...Event) types.GomegaMatcher {
	wanted := SeqsOf(want)
	return check.Matcher(ShowSeqs(wanted, 0), func(got []Event) (bool, string) {
		seqs := SeqsOf(got)
		differs := 0
		for differs < min(len(seqs), len(wanted)) && seqs[differs] == wanted[differs] {
			differs++
		}
		actual := ShowSeqs(seqs, differs)
		if differs >= shownSeqs && differs < len(wanted) {
			actual += fmt.Sprintf("; number %d should be %s", differs+1, wanted[differs])
		}
		return slices.Equal(seqs, wanted), actual
	})
}

const shownSeqs = 12

// ShowSeqs shows a long list around one index.
func ShowSeqs(seqs []Cursor, around int) string {
	switch {
	case len(seqs) == 0:
		return "no events"
	case len(seqs) <= shownSeqs:
		return fmt.Sprintf("the events with seq %v", seqs)
	}
	from := max(0, min(around-shownSeqs/2, len(seqs)-shownSeqs))
	return fmt.Sprintf("%d events, from number %d on with seq %v", len(seqs), from+1, seqs[from:from+shownSeqs])
}

// HaveKeptTo matches a Hub none of whose exchanges so far breaks the requirement, by OpenAPI and the schemas.
func HaveKeptTo(requirement string) types.GomegaMatcher {
	var failure string
	return gcustom.MakeMatcher(func(hub *Hub) (bool, error) {
		exchanges := hub.Outcome().Exchanges
		violations, err := hub.Validate(exchanges)
		if err != nil {
			hub.Inconclusive("%v", err)
		}
		for _, v := range violations {
			if v.Requirement == requirement {
				hub.Blame(exchanges[v.Index])
				failure = v.In(exchanges)
				return false, nil
			}
		}
		return true, nil
	}).WithTemplate("{{.Data}}", &failure)
}

// Mention matches an answer that has the text in its body or its headers.
func Mention(text string) types.GomegaMatcher {
	return check.Matcher(fmt.Sprintf("an answer with %q", text), func(a *Answer) (bool, string) {
		if !a.mentions(text) {
			return false, "one without it"
		}
		a.Hub.Blame(a.Exchange)
		return true, "one with it"
	})
}

// Reveal matches an answer that has one of the secrets, unless that is so short that it could be there by chance.
func Reveal(secrets ...string) types.GomegaMatcher {
	const unmistakable = 12
	return check.Matcher("an answer with a token or a secret", func(a *Answer) (bool, string) {
		if !slices.ContainsFunc(secrets, func(s string) bool { return len(s) >= unmistakable && a.mentions(s) }) {
			return false, "one without"
		}
		a.Hub.Blame(a.Exchange)
		return true, "one with it"
	})
}

// BeInAnyOrder is ConsistOf, with a failure that fits on two lines.
func BeInAnyOrder(want []string) types.GomegaMatcher {
	want = slices.Sorted(slices.Values(want))
	return check.Matcher(fmt.Sprintf("%q, in any order", want), func(got []string) (bool, string) {
		return slices.Equal(slices.Sorted(slices.Values(got)), want), fmt.Sprintf("%q", got)
	})
}
