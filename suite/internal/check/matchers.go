package check

import (
	"fmt"
	"reflect"
	"time"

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

// Be matches a value that is deeply equal to want.
func Be[V any](want V) types.GomegaMatcher {
	return Matcher(show(want), func(got V) (bool, string) { return reflect.DeepEqual(got, want), show(got) })
}

// BeAtLeast matches a duration that is not shorter than least.
func BeAtLeast(least time.Duration) types.GomegaMatcher {
	return Matcher(fmt.Sprintf("at least %v", least), func(got time.Duration) (bool, string) {
		return got >= least, got.Round(time.Millisecond).String()
	})
}

func show(value any) string {
	if reflect.ValueOf(value).Kind() == reflect.String {
		return fmt.Sprintf("%q", value)
	}
	return fmt.Sprintf("%+v", value)
}
