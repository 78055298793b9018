package hubrig

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// WithRoom runs a step that is valid only if it fits in a span of time, and that says whether it did.
// Where the machine or the hub was too slow for the short span, the step gets one that is longer by the slack.
func (h *Hub) WithRoom(span time.Duration, step func(span time.Duration) (fitted bool)) {
	if !step(span) && !step(span+h.Slack) {
		h.Inconclusive("the hub answers too slowly for this check; it needs a larger --slack")
	}
}

// WaitUntil asks until done holds, and reports whether it did within the slack.
func (h *Hub) WaitUntil(done func() bool) bool {
	for deadline := time.Now().Add(h.Slack); ; h.Sleep(50 * time.Millisecond) {
		late := time.Now().After(deadline)
		if done() {
			return true
		} else if late {
			return false
		}
	}
}

// Spread calls fn(0) to fn(n-1) over a few connections.
func (h *Hub) Spread(n int, fn func(i int)) {
	const connections = 16
	h.Together(min(n, connections), func(first int) {
		for i := first; i < n; i += connections {
			fn(i)
		}
	})
}

func (h *Hub) Advance(d time.Duration) {
	h.Post("/_test/clock", Object{"advance_s": d.Seconds()}).Need("test-clock", http.StatusNoContent)
}

// ExpectHubTime asserts that a time is the present by the hub's own clock, which may differ from ours.
func ExpectHubTime(hub *Hub, at time.Time, what string) {
	now, _ := time.Parse(time.RFC3339, hub.Operator().ReadBack(hub.Draft()).Time)
	if now.Sub(at).Abs() > time.Hour {
		hub.Fail(what, "about "+now.Format(time.RFC3339)+", the time that the hub gives a new event",
			at.Format(time.RFC3339))
	}
}

// Canonical evens out the spellings of one base URL.
func Canonical(base string) string {
	u, err := url.Parse(base)
	if err != nil {
		return base
	}
	host := strings.ToLower(u.Hostname())
	if slices.Contains([]string{"127.0.0.1", "::1"}, host) {
		host = "localhost"
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + "://" + host + ":" + port + strings.TrimRight(u.Path, "/")
}
