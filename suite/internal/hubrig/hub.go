// Package hubrig is the vocabulary of the specs of a hub, which import it with a dot.
//
// Its names say who is blamed. Try... and the plain verbs of HTTP return the answer, for the spec to judge. Expect...
// asserts the spec's own requirement. Need..., and every verb that returns no answer, is a step of the set-up: if it
// goes wrong, the finding is against the requirement which that step depends on.
package hubrig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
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

func (h *Hub) Claims(profile spec.Profile) bool { return slices.Contains(h.Profiles, profile) }

// Name is an event type or source that no other check uses. With no parts it is the check's usual one.
func (h *Hub) Name(parts ...string) string {
	return strings.Join(append([]string{"wakespec", h.Unique}, parts...), ".")
}

// Operations lists those of the OpenAPI document that the hub's profiles include.
func (h *Hub) Operations() []check.Operation {
	return slices.DeleteFunc(slices.Clone(h.HubEnv.Operations), func(op check.Operation) bool {
		return !h.Claims(op.Profile) || op.ID == "advanceClock" && !h.TestClock
	})
}

// Try sends a request that the hub may hold for a while, gets past 429 and 503, and returns a failure to answer.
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

func (h *Hub) Get(target string) *Answer { return h.Do(http.MethodGet, target, nil) }

func (h *Hub) Post(target string, body any) *Answer { return h.Do(http.MethodPost, target, body) }

func (h *Hub) Delete(target string) *Answer { return h.Do(http.MethodDelete, target, nil) }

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

// EmitRequest is for Try and Send. It takes pairs of a header's name and value.
func EmitRequest(body any, header ...string) transport.Request {
	return transport.Request{Method: http.MethodPost, Target: "/events", Body: Encode(body), Header: headerOf(header)}
}

func headerOf(pairs []string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		header.Set(pair[0], pair[1])
	}
	return header
}
