package hubrig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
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

// HaveStatus matches an answer with any of these.
func HaveStatus(statuses ...int) types.GomegaMatcher {
	expected := strings.ReplaceAll(strings.Trim(fmt.Sprint(statuses), "[]"), " ", " or ")
	return answerMatcher(expected, func(a *Answer) bool { return slices.Contains(statuses, a.Status) })
}

// BeAccepted leaves it to the route's own requirement which success is the right one.
func BeAccepted() types.GomegaMatcher { return answerMatcher("a success", (*Answer).Succeeded) }

// BeRefused leaves a code that does not go with the status at all to error-format, which reports it once.
func BeRefused(status int, code string) types.GomegaMatcher {
	return answerMatcher(fmt.Sprint(status, " ", code), func(a *Answer) bool {
		return a.Status == status && (a.Code() == code || !slices.Contains(a.Hub.ErrorCodes[status], a.Code()))
	})
}

func BeInvalid() types.GomegaMatcher       { return BeRefused(http.StatusBadRequest, "invalid_request") }
func BeInvalidCursor() types.GomegaMatcher { return BeRefused(http.StatusBadRequest, "invalid_cursor") }
func BeUnauthorized() types.GomegaMatcher  { return BeRefused(http.StatusUnauthorized, "unauthorized") }
func BeForbidden() types.GomegaMatcher     { return BeRefused(http.StatusForbidden, "forbidden") }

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
		long := got >= least-ClockGrain
		if long {
			check.NeedUndelayed(got, least)
		}
		return long, got.Round(time.Millisecond).String()
	})
}

// BeHeldFor matches an answer that took at least so long, which no delay of the request adds to.
func BeHeldFor(least time.Duration) types.GomegaMatcher {
	return check.Matcher(fmt.Sprintf("at least %v", least), func(a *Answer) (bool, string) {
		return a.Took() >= least-ClockGrain, a.Took().Round(time.Millisecond).String()
	})
}

// BeEvents matches exactly these events, in this order.
func BeEvents(want ...Event) types.GomegaMatcher {
	wanted := SeqsOf(want)
	return check.Matcher(ShowSeqs(wanted, 0), func(got []Event) (bool, string) {
		seqs := SeqsOf(got)
		if slices.Equal(seqs, wanted) {
			return true, ShowSeqs(seqs, 0)
		}
		differs := firstDifference(seqs, wanted)
		return false, ShowSeqs(seqs, differs) + "\n" + whatDiffers(got, want, differs)
	})
}

// whatDiffers saves the reader from comparing two lists of opaque cursors.
func whatDiffers(got, want []Event, first int) string {
	lacking := func(these, among []Event) []string {
		var names []string
		seqs := SeqsOf(among)
		for _, e := range these {
			switch {
			case slices.Contains(seqs, e.Seq):
			case len(names) == shownDifferences:
				return append(names, "and more")
			case e.Type == "":
				names = append(names, string(e.Seq))
			default:
				names = append(names, fmt.Sprintf("%s, of type %s", e.Seq, e.Type))
			}
		}
		return names
	}
	var parts []string
	if missing := lacking(want, got); len(missing) > 0 {
		parts = append(parts, "missing: "+strings.Join(missing, ", "))
	}
	if unexpected := lacking(got, want); len(unexpected) > 0 {
		parts = append(parts, "unexpected: "+strings.Join(unexpected, ", "))
	}
	switch {
	case len(parts) > 0:
		return strings.Join(parts, "; ")
	case len(got) > len(want):
		return fmt.Sprintf("repeated: %s, as number %d", got[first].Seq, first+1)
	}
	return fmt.Sprintf("out of order, from number %d on", first+1)
}

func firstDifference[E comparable](a, b []E) (index int) {
	for index < min(len(a), len(b)) && a[index] == b[index] {
		index++
	}
	return index
}

const shownSeqs, shownDifferences = 12, 4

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
	return mentionMatcher(fmt.Sprintf("%q", text), List(text))
}

// Reveal matches an answer that has one of the secrets, unless that is so short that it could be there by chance.
func Reveal(secrets ...string) types.GomegaMatcher {
	const unmistakable = 12
	long := slices.DeleteFunc(List(secrets...), func(secret string) bool { return len(secret) < unmistakable })
	return mentionMatcher("a token or a secret", long)
}

func mentionMatcher(what string, texts []string) types.GomegaMatcher {
	return check.Matcher("an answer with "+what, func(a *Answer) (bool, string) {
		var shown strings.Builder
		shown.WriteString(strings.ReplaceAll(string(a.ResponseBody), `\/`, "/") + "\n")
		_ = a.ResponseHeader.Write(&shown)
		for _, text := range texts {
			if strings.Contains(shown.String(), text) {
				a.Hub.Blame(a.Exchange)
				return true, "one with it"
			}
		}
		return false, "one without it"
	})
}

// BeInAnyOrder is ConsistOf, with a failure that fits on two lines.
func BeInAnyOrder(want []string) types.GomegaMatcher {
	want = slices.Sorted(slices.Values(want))
	return check.Matcher(fmt.Sprintf("%q, in any order", want), func(got []string) (bool, string) {
		return slices.Equal(slices.Sorted(slices.Values(got)), want), fmt.Sprintf("%q", got)
	})
}

// BeJSON matches the same JSON value: numbers by value with every digit, and objects in any order.
func BeJSON(want any) types.GomegaMatcher { return jsonMatcher(want, false) }

// HaveJSON is BeJSON, except that objects may have further members.
func HaveJSON(want any) types.GomegaMatcher { return jsonMatcher(want, true) }

func jsonMatcher(want any, further bool) types.GomegaMatcher {
	wanted, _ := json.Marshal(want)
	return check.Matcher(Abridged(wanted, 0), func(got json.RawMessage) (bool, string) {
		if got == nil {
			return false, "nothing"
		}
		return sameJSON(parse(wanted), parse(got), further), Abridged(got, firstDifference(got, wanted))
	})
}

// Abridged shows a long text around one byte. It serves for data that the check made, which holds no secret.
func Abridged(text []byte, around int) string {
	const shown = 600
	if len(text) <= shown {
		return string(text)
	}
	from := max(0, min(around-shown/2, len(text)-shown))
	part := strings.ToValidUTF8(string(text[from:from+shown]), "")
	return fmt.Sprintf("%d bytes, from byte %d on: %s…", len(text), from, part)
}

func parse(text []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	_ = decoder.Decode(&value)
	return value
}

func sameJSON(want, got any, further bool) bool {
	switch want := want.(type) {
	case json.Number:
		got, ok := got.(json.Number)
		return ok && sameNumber(want, got)
	case []any:
		got, ok := got.([]any)
		return ok && slices.EqualFunc(want, got, func(w, g any) bool { return sameJSON(w, g, further) })
	case Object:
		got, ok := got.(Object)
		if !ok || !further && len(got) != len(want) {
			return false
		}
		for name, value := range want {
			if other, has := got[name]; !has || !sameJSON(value, other, further) {
				return false
			}
		}
		return true
	}
	return want == got
}

func sameNumber(a, b json.Number) bool {
	// Unlike a big.Rat, a big.Float does not spell out an exponent that a hub made huge.
	const bits = 512
	x, _, errX := big.ParseFloat(a.String(), 10, bits, big.ToNearestEven)
	y, _, errY := big.ParseFloat(b.String(), 10, bits, big.ToNearestEven)
	return errX == nil && errY == nil && x.Cmp(y) == 0
}
