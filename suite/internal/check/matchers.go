package check

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"github.com/onsi/gomega/format"
	"github.com/onsi/gomega/types"
)

// Matcher returns a Gomega matcher whose failure shows expected and actual in the suite's one form.
// judge says whether the value is good, and how to show it.
func Matcher[V any](expected string, judge func(V) (ok bool, actual string)) types.GomegaMatcher {
	return &matcher[V]{expected: expected, judge: judge}
}

type matcher[V any] struct {
	expected, actual string
	judge            func(V) (bool, string)
}

func (m *matcher[V]) Match(value any) (ok bool, err error) {
	typed, isV := value.(V)
	if !isV {
		// A mistake in the check, which must not count against the implementation.
		panic(fmt.Sprintf("the matcher for %q takes %T, not %T", m.expected, typed, value))
	}
	ok, m.actual = m.judge(typed)
	return ok, nil
}

func (m *matcher[V]) FailureMessage(any) string { return Contrast(m.expected, m.actual) }

func (m *matcher[V]) NegatedFailureMessage(any) string { return Contrast("not "+m.expected, m.actual) }

// formatPlainly makes Gomega show each value whole and on one line. Text is cut only after secrets are hidden,
// or half a token could show.
var formatPlainly = sync.OnceFunc(func() {
	format.MaxLength = 0
	format.TruncatedDiff = false
	format.RegisterCustomFormatter(func(value any) (string, bool) {
		if reflect.ValueOf(value).Kind() == reflect.String {
			return fmt.Sprintf("%q", value), true
		}
		return strings.ReplaceAll(fmt.Sprintf("%+v", value), "\n", `\n`), true
	})
})

// gomegaFailure is the form that Gomega's own matchers share: the actual value, a verb, and maybe another value.
var gomegaFailure = regexp.MustCompile(`(?m)^Expected\n +<.*?>: (.*)\n(.*)(?:\n +<.*?>: (.*))?\z`)

// restate gives the failure of one of Gomega's own matchers the suite's form, which has no Go types in it.
func restate(message string) string {
	match := gomegaFailure.FindStringSubmatch(message)
	if match == nil {
		return message
	}
	actual, verb, operand := match[1], match[2], match[3]
	expected := plainVerbs.Replace(verb + " ")
	return strings.TrimSuffix(message, match[0]) + Contrast(strings.TrimSpace(expected+operand), actual)
}

var plainVerbs = strings.NewReplacer(
	"to equal ", "", "to be >= ", "at least ", "to be <= ", "at most ", "to be > ", "more than ",
	"to be < ", "less than ", "to be ", "", "to have ", "",
)
