package targetrig

import (
	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// Worded judges as the matcher does, and fails in words that the author of a target can act on.
func Worded(matcher types.GomegaMatcher, expected, actual string) types.GomegaMatcher {
	return check.Matcher(expected, func(value any) (bool, string) {
		ok, err := matcher.Match(value)
		if err != nil {
			panic(err) // a mistake in the check, which must not count against the target
		}
		return ok, actual
	})
}

// BeNoRequests matches an empty list of requests. Its failure shows the first one, and the report points at that.
func BeNoRequests(expected string, show func(*Request) string) types.GomegaMatcher {
	return check.Matcher(expected, func(requests []*Request) (bool, string) {
		if len(requests) == 0 {
			return true, ""
		}
		requests[0].blame()
		return false, show(requests[0])
	})
}

// HaveHadAPing matches a run for which the hub had sent a ping.
func HaveHadAPing() types.GomegaMatcher {
	return check.Matcher("no run without a ping", func(run *Run) (bool, string) { return !run.unasked, run.String() })
}

// Show makes a target's text fit for a message.
func Show(text string) string {
	if text == "" {
		return "nothing"
	}
	return textsafe.Line(text)
}
