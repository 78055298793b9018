package hubrig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/gomega"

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
func (a *Answer) Member(name string) json.RawMessage { return Body[Event](a).Member(name) }

func (a *Answer) Code() string { return Body[struct{ Code string }](a).Code }

func (a *Answer) Took() time.Duration { return a.Answered.Sub(a.Sent) }

func (a *Answer) Summary() string {
	if a.Status == 0 {
		return "no answer: " + a.Err
	}
	return strings.TrimSpace(fmt.Sprint(a.Status, " ", a.Code()))
}

// Need is for a step of the set-up: any other status is a finding against that step's own requirement.
// One success stands in for another, so that the check can go on.
func (a *Answer) Need(requirement string, status int) *Answer {
	if a.Status != status && (a.Status/100 != 2 || status/100 != 2) {
		a.Breaks(requirement, fmt.Sprint(status), a.Summary())
	}
	return a
}

// Breaks ends the check: this answer breaks the requirement named.
func (a *Answer) Breaks(requirement, expected, actual string) {
	a.Hub.Blame(a.Exchange)
	a.Hub.Breaks(requirement, a.String(), expected, actual)
}

// mentions looks for a text in the body and the headers.
func (a *Answer) mentions(text string) bool {
	body := strings.ReplaceAll(string(a.ResponseBody), `\/`, "/")
	return strings.Contains(body, text) || strings.Contains(fmt.Sprint(a.ResponseHeader), text)
}

// ExpectMembers asserts members of a JSON object in an answer. An object in want may have further members there.
func ExpectMembers(a *Answer, want Object, why string) {
	a.Hub.Blame(a.Exchange)
	for name, value := range SortedMembers(want) {
		Expect(a.Member(name)).To(HaveJSON(value), fmt.Sprintf("%s, %s", name, why))
	}
	a.Hub.Blame(nil)
}

// NeedMembers is expectMembers for a step of the set-up, which depends on the requirement given.
func NeedMembers(a *Answer, want Object, requirement string) {
	for name, value := range SortedMembers(want) {
		wanted, _ := json.Marshal(value)
		if got := a.Member(name); got == nil || !sameJSON(parse(wanted), parse(got), true) {
			a.Breaks(requirement, name+" "+string(wanted), cmp.Or(string(got), "nothing"))
		}
	}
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
