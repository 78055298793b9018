package wake

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

func TestTheStoryJoinsEachWakeWithItsOutcomeAndItsAcks(t *testing.T) {
	wake := func(id string) client.Entry {
		return client.Entry{Kind: "wake", By: "hub", Pending: 2, Outcome: client.Outcome{Wake: id}}
	}
	ended := func(id, status string) client.Entry {
		return client.Entry{Kind: "outcome", By: "sub", Outcome: client.Outcome{Wake: id, Status: status, CostUSD: new(0.04)}}
	}
	ack := func(by string, from, to client.Cursor) client.Entry {
		return client.Entry{Kind: "ack", By: by, From: from, To: to}
	}
	entries := []client.Entry{
		ended("forgotten", "done"),
		wake("a"), ack("sub", "0", "1"), {Kind: "audit"}, ack("sub", "1", "2"), ack("operator", "2", "3"),
		wake("b"), ended("a", "done"), ack("sub", "3", "4"), ended("b", "failed"),
		ack("operator", "4", "5"), ack("operator", "5", "6"),
		wake("c"), {Kind: "park", By: "hub", Reason: "no_progress"}, ack("operator", "6", "7"),
	}
	for i := range entries {
		entries[i].At = time.Unix(int64(i), 0)
	}
	slices.Reverse(entries)
	var story []string
	for _, step := range storyOf(entries) {
		story = append(story, strings.Join(step.row()[1:], "|"))
	}
	NewWithT(t).Expect(story).To(Equal([]string{
		"outcome|sub|done|$0.0400|",
		"wake|hub|done after 6s|$0.0400|2 pending",
		"  ack|sub|||cursor 0 to 2, in 2 acks",
		"  ack|operator|||cursor 2 to 3",
		"wake|hub|failed after 3s|$0.0400|2 pending",
		"  ack|sub|||cursor 3 to 4",
		"ack|operator|||cursor 4 to 5",
		"ack|operator|||cursor 5 to 6",
		"wake|hub|not reported||2 pending",
		"park|hub|||no_progress",
		"ack|operator|||cursor 6 to 7",
	}))
}

func TestSinceIsATimeADateOrADurationAgo(t *testing.T) {
	g, now := NewWithT(t), time.Date(2026, 1, 5, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2h": "2026-01-05T09:00:00Z", " 3d ago ": "2026-01-02T11:00:00Z", "2026-01-04": "2026-01-03T23:00:00Z",
		"2026-01-04t10:00:00z": "2026-01-04T10:00:00Z", "2026-01-04T10:00:00-02:00": "2026-01-04T12:00:00Z",
	} {
		at, err := parseSince(text, now)
		g.Expect(at.Format(time.RFC3339), err).To(Equal(want), text)
	}
	for _, text := range []string{"2026", "1767600000", "2026 ago", "-2h", "yesterday", "0001-01-01T00:00:00Z"} {
		g.Expect(parseSince(text, now)).Error().To(MatchError(ContainSubstring("is not like")), text)
	}
}

func FuzzSince(f *testing.F) {
	for _, seed := range []string{"2h", "50000d", "2026-01-04", "9999-12-31T23:59:59-23:00", "0001-01-01"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parseSince(text, time.Now())
		if _, unsendable := at.MarshalJSON(); err == nil && (at.IsZero() || unsendable != nil) {
			t.Errorf("%q gives %v, which does not reach the hub", text, at)
		}
	})
}
