package hubrig

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
)

// Answer is the exchange that ended a request.
type Answer struct {
	*check.Exchange
	Hub *Hub
	// Began is from before the first attempt; Sent is later where the hub asked for another try.
	Began time.Time
}

// Body reads what it can of a body. The schemas report a wrong shape, once, so the check goes on with the rest.
func Body[V any](a *Answer) V { return client.Decode[V](a.ResponseBody) }

// Member returns the JSON of a member of the body, or nil.
func (a *Answer) Member(name string) json.RawMessage { return client.Member(a.ResponseBody, name) }

// Page reads the body as a page of events.
func (a *Answer) Page() Page { return client.PageOf(a.ResponseBody) }

// Code is that of a refusal.
func (a *Answer) Code() string { return gjson.GetBytes(a.ResponseBody, "code").Str }

// Took is the time from the last attempt to its answer.
func (a *Answer) Took() time.Duration { return a.Answered.Sub(a.Sent) }

// Succeeded reports whether the status is any 2xx.
func (a *Answer) Succeeded() bool { return a.Status/100 == 2 }

// Summary is the answer as a failure shows it.
func (a *Answer) Summary() string {
	if a.Status == 0 {
		return "no answer: " + a.Err
	}
	return strings.TrimSpace(fmt.Sprint(a.Status, " ", a.Code()))
}

// Need is for a step of the set-up: any other status is a finding against that step's own requirement.
// One success stands in for another, so that the check can go on.
func (a *Answer) Need(requirement string, status int) *Answer {
	if a.Status != status && (!a.Succeeded() || status/100 != 2) {
		a.Breaks(requirement, fmt.Sprint(status), a.Summary())
	}
	return a
}

// NeedExactly is Need where no other success will do, as with a wait's 200 and 204. A failure shows expected.
func (a *Answer) NeedExactly(requirement string, status int, expected string) *Answer {
	if a.Status != status {
		a.Breaks(requirement, expected, a.Summary())
	}
	return a
}

// Breaks ends the check: this answer breaks the requirement named.
func (a *Answer) Breaks(requirement, expected, actual string) {
	a.Hub.Blame(a.Exchange)
	a.Hub.Breaks(requirement, a.String(), expected, actual)
}

// ExpectMembers asserts members of a JSON object in an answer. An object in want may have further members there.
func ExpectMembers(a *Answer, want Object, why string) {
	a.assertMembers(a.Hub.Requirement(), want, why)
}

// NeedMembers is ExpectMembers for a step of the set-up, which depends on the requirement given.
func NeedMembers(a *Answer, want Object, requirement string) {
	a.assertMembers(requirement, want, "in the answer to "+a.String())
}

func (a *Answer) assertMembers(requirement string, want Object, why string) {
	a.Hub.Blame(a.Exchange)
	for name, value := range SortedMembers(want) {
		a.Hub.Under(requirement).Expect(a.Member(name)).To(HaveJSON(value), "%s, %s", name, why)
	}
	a.Hub.Blame(nil)
}

// ExpectCount asserts the member pending of a subscription or a ping.
func ExpectCount(a *Answer, least, most int, why string) {
	pending := Body[View](a).Pending
	if pending == nil && !strings.HasSuffix(a.Path, "/wait") {
		a.Breaks("sub-format", "a subscription with pending", a.Summary()+" with none")
	} else if pending == nil {
		a.Breaks("wait-due", "a ping with pending", a.Summary()+" with none")
	}
	if *pending < least || *pending > most {
		expected := fmt.Sprint(least)
		if most > least {
			expected = fmt.Sprintf("%d to %d", least, most)
		}
		a.Hub.Blame(a.Exchange)
		a.Hub.Fail("pending, "+why, expected, fmt.Sprint(*pending))
	}
}

// AtOnce sends a request n times at the same moment.
func (h *Hub) AtOnce(n int, send func() *Answer) []*Answer {
	answers := make([]*Answer, n)
	h.Client.Pace.Save(h.Context(), n)
	h.Together(n, func(i int) { answers[i] = send() })
	return answers
}

// CountStatus says how many of the answers have the status.
func CountStatus(answers []*Answer, status int) int {
	return len(slices.DeleteFunc(slices.Clone(answers), func(a *Answer) bool { return a.Status != status }))
}
