// Package hubrig is the vocabulary of the specs of a hub, which import it with a dot.
//
// Its names say who is blamed. Try... and the plain verbs of HTTP return the answer, for the spec to judge. Expect...
// asserts the spec's own requirement. Need..., and every verb that returns no answer, is a step of the set-up: if it
// goes wrong, the finding is against the requirement which that step depends on.
package hubrig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// Hub is one check's use of the hub under test, with one token.
type Hub struct {
	*check.T
	*check.HubEnv
	// Client is shared by all uses of the check, and deletes what they made.
	Client *client.Client
	// Token is at first the operator's.
	Token string
	emits *sync.Map // of each Cursor that an emit was answered with, its emission
}

const slacksOfThrottling = 3

// conditions holds the test behind each label that OnlyWhere made.
var conditions = map[string]func(*Hub) bool{}

// OnlyWhere makes a Condition that takes no request to decide. Connect ends its specs where it does not hold.
func OnlyWhere(name, sentence string, holds func(*Hub) bool) ginkgo.Labels {
	label := labels.Condition(name, sentence)
	conditions[label[0]] = holds
	return label
}

// Connect begins the check of the spec whose context this is.
func Connect(ctx context.Context) *Hub {
	t := check.Begin(ctx)
	hub := &Hub{T: t, HubEnv: &t.Hub, Token: t.Hub.Token, emits: &sync.Map{}}
	hub.Client = client.New(hub.NewConnections(), t.Slack)
	hub.Client.MaxPause = slacksOfThrottling * t.Slack
	hub.Client.Observe = t.Record
	ginkgo.DeferCleanup(func() {
		hub.Client.CleanUp()
		hub.Client.Close()
	})
	for _, label := range ginkgo.CurrentSpecReport().Labels() {
		if holds, ok := conditions[label]; ok {
			hub.OnlyIf(holds(hub))
		}
	}
	return hub
}

// NewConnections returns a transport that has none open yet.
func (h *Hub) NewConnections() *transport.Client {
	connections, err := transport.New(*h.HubEnv)
	if err != nil {
		h.Inconclusive("%v", err)
	}
	return connections
}

// As uses another token, or none.
func (h *Hub) As(token string) *Hub {
	other := *h
	other.Token = token
	return &other
}

func (h *Hub) Operator() *Hub { return h.As(h.HubEnv.Token) }

// Claims reports whether the hub says that it has the profile.
func (h *Hub) Claims(profile spec.Profile) bool { return slices.Contains(h.Profiles, profile) }

func (h *Hub) HasEconomics() bool    { return h.Claims(spec.Economics) }
func (h *Hub) HasCapabilities() bool { return h.Claims(spec.Capabilities) }
func (h *Hub) HasFilters() bool      { return h.Claims(spec.Filters) }

// Name is an event type or source that no other check uses. With no parts it is the check's usual one.
func (h *Hub) Name(parts ...string) string {
	return strings.Join(append([]string{"wakespec", h.Unique}, parts...), ".")
}

// Names lists the Name of each part.
func (h *Hub) Names(parts ...string) []string {
	return Map(parts, func(part string) string { return h.Name(part) })
}

// Operations lists those of the OpenAPI document that the hub's profiles include.
func (h *Hub) Operations() []check.Operation {
	return slices.DeleteFunc(slices.Clone(h.HubEnv.Operations), func(op check.Operation) bool {
		return !h.Claims(op.Profile) || op.ID == "advanceClock" && !h.TestClock
	})
}

// Try sends a request that the hub may hold for a while, gets past 429 and 503, and returns a failure to answer.
// A 502 or a 504 is such a failure.
func (h *Hub) Try(r transport.Request, hold time.Duration) (*Answer, error) {
	r.Token = h.Token
	a := &Answer{Hub: h, Began: time.Now()}
	var err error
	a.Exchange, err = h.Client.Do(h.Context(), r, hold)
	var throttled *transport.ThrottledError
	switch {
	case h.Context().Err() != nil:
		h.Abandon()
	case errors.As(err, &throttled):
		h.Inconclusive("%s: %v", a, err)
	case a.Status == http.StatusInsufficientStorage:
		h.Inconclusive("%s: the hub is full", a)
	case a.FromGateway():
		err = fmt.Errorf("a proxy answered %d in the hub's place", a.Status)
	}
	return a, err
}

// Send is Try for a request that has to be answered.
func (h *Hub) Send(r transport.Request) *Answer {
	a, err := h.Try(r, 0)
	if err != nil {
		h.unanswered(r, a, err)
	}
	return a
}

func (h *Hub) Do(method, target string, body any) *Answer {
	return h.Send(transport.Request{Method: method, Target: target, Body: Encode(body)})
}

func (h *Hub) Get(target string) *Answer            { return h.Do(http.MethodGet, target, nil) }
func (h *Hub) Post(target string, body any) *Answer { return h.Do(http.MethodPost, target, body) }
func (h *Hub) Delete(target string) *Answer         { return h.Do(http.MethodDelete, target, nil) }

const (
	// hangUpsToFail is how often a hub has to hang up on one request before that is taken for its answer.
	hangUpsToFail = 4
	// smallBodyBytes leaves out bodies on which a hub may hang up while they are still being sent.
	smallBodyBytes = 16 << 10
)

// unanswered ends a check whose request got no answer. That may be the network's doing, and is no verdict, unless
// the hub hangs up on this request time after time and answers another in between, as where a handler panics.
func (h *Hub) unanswered(r transport.Request, first *Answer, cause error) {
	hungUp := func(a *Answer, err error) bool {
		return a.Written && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET))
	}
	a, err := first, cause
	for hangUps := 1; len(r.Body) <= smallBodyBytes && hungUp(a, err); hangUps++ {
		other, otherErr := h.Try(GetRequest("/info"), 0)
		if otherErr != nil || other.Status >= http.StatusInternalServerError {
			break
		}
		if hangUps == hangUpsToFail {
			a.Breaks("documented-statuses", "an answer", fmt.Sprintf(
				"a closed connection, %d times in a row, though GET /info was answered after each", hangUps))
		}
		a, err = h.Try(r, 0)
	}
	h.Blame(first.Exchange)
	h.Lost("%s: %v", first, cause)
}

// GetRequest is for Try.
func GetRequest(target string) transport.Request {
	return transport.Request{Method: http.MethodGet, Target: target}
}

// PostRequest is for Try and Send. It takes pairs of a header's name and value.
func PostRequest(target string, body any, header ...string) transport.Request {
	return transport.Request{Method: http.MethodPost, Target: target, Body: Encode(body), Header: headerOf(header)}
}

// EmitRequest is PostRequest for an event.
func EmitRequest(body any, header ...string) transport.Request {
	return PostRequest("/events", body, header...)
}

func headerOf(pairs []string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		header.Set(pair[0], pair[1])
	}
	return header
}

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
func (h *Hub) Spread(n int, fn func(i int)) { h.spreadOver(8, n, fn) }

func (h *Hub) spreadOver(connections, n int, fn func(i int)) {
	h.Together(min(n, connections), func(first int) {
		for i := first; i < n; i += connections {
			fn(i)
		}
	})
}

// Advance moves the test clock.
func (h *Hub) Advance(d time.Duration) {
	h.Post("/_test/clock", Object{"advance_s": d.Seconds()}).Need("test-clock", http.StatusNoContent)
}

// Now is the time that the hub gives a new event. Its clock may differ from ours.
func (h *Hub) Now() time.Time {
	now, _ := time.Parse(time.RFC3339, h.Operator().ReadBack(h.Draft()).Time)
	return now
}

// ExpectHubTime asserts that a time is the present by the hub's own clock.
func ExpectHubTime(hub *Hub, at time.Time, what string) {
	if now := hub.Now(); now.Sub(at).Abs() > time.Hour {
		expected := "about " + now.Format(time.RFC3339) + ", the time that the hub gives a new event"
		hub.Fail(what, expected, at.Format(time.RFC3339))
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
