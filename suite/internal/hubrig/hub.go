// Package hubrig is the vocabulary of the specs of a hub, which import it with a dot.
//
// Its names say who is blamed. Try... and the plain verbs of HTTP return the answer, for the spec to judge. Expect...
// asserts the spec's own requirement. Need..., and every verb that returns no answer, is a step of the set-up: if it
// goes wrong, the finding is against the requirement which that step depends on.
package hubrig

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/callback"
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
	*known
	// filling makes 507 an answer like any other.
	filling bool
}

// known is what all uses of a check have learnt.
type known struct {
	emits  sync.Map // of each Cursor that an emit was answered with, its emission
	stamps sync.Map // of each emitter key's token, its source
	own    sync.Map // the paths of the subscriptions that a subscriber key of the run's has
	// readsHistory says that the check reads from the start of the log, which may be very long.
	readsHistory   atomic.Bool
	sharedCallback func() (*callback.Server, error)
}

const (
	slacksOfThrottling = 3
	fewConnections     = 8
)

// conditions holds the test behind each label that OnlyWhere made.
var conditions = map[string]func(*Hub) bool{}

// OnlyWhere makes a Condition that takes no request to decide. Connect ends its specs where it does not hold.
func OnlyWhere(name, sentence string, holds func(*Hub) bool) ginkgo.Labels {
	label := labels.Condition(name, sentence)
	conditions[label[0]] = holds
	return label
}

// previous has the connections of the last check in this process. The next check reuses them, unless they are scarce.
var previous atomic.Pointer[transport.Client]

// Connect begins the check of the spec whose context this is.
func Connect(ctx context.Context) *Hub {
	t := check.Begin(ctx)
	hub := &Hub{T: t, HubEnv: &t.Hub, Token: t.Hub.Token, known: &known{}}
	hub.sharedCallback = sync.OnceValues(listenDuringCheck)
	if hub.Keys != nil {
		hub.stamps.Store(hub.Keys.Emitter, hub.Keys.Source)
	}
	connections := hub.NewConnections()
	if t.Allowance.Connections == 0 {
		connections.Inherit(previous.Swap(connections))
	} else {
		ginkgo.DeferCleanup(func() { hub.Client.Close() })
	}
	connections.Pace = transport.NewPace(t.Allowance.Paced, t.AwaitTurn, t.Delayed)
	if t.Allowance.Bytes > 0 {
		connections.Budget = transport.NewBudget(t.Allowance.Bytes)
	}
	hub.use(connections)
	hub.Client.DeletionsAtOnce = hub.Few(fewConnections) // not for asides, many of which clean up side by side
	for _, label := range ginkgo.CurrentSpecReport().Labels() {
		if holds, ok := conditions[label]; ok {
			hub.OnlyIf(holds(hub))
		}
	}
	return hub
}

// use gives the check, or an aside, a client of its own.
func (h *Hub) use(connections *transport.Client) {
	h.Client = client.New(connections, h.Slack)
	h.Client.MaxPause = slacksOfThrottling * h.Slack
	h.Client.Observe = h.Record
	ginkgo.DeferCleanup(h.CleanUp)
}

// CleanUp deletes what the check has made. What it cannot is left to the run, which tries again at its end.
func (h *Hub) CleanUp() {
	remove := h.Client.CleanUp
	if trouble := h.Outcome().Trouble; trouble == check.Silence || trouble == check.Refusals {
		remove = h.Client.Disown
	}
	if left := remove(); len(left) > 0 {
		h.Leave(left)
	}
}

// Aside is a use of the hub for one case among many: see check.T's. It shares the check's connections.
func (h *Hub) Aside() *Hub {
	aside := *h
	aside.T = h.T.Aside()
	aside.use(h.Client.Client)
	return &aside
}

// Filling is a use of the hub that expects it to run out of room.
func (h *Hub) Filling() *Hub {
	filling := *h
	filling.filling = true
	return &filling
}

// InBulk keeps no record of the requests that succeed during the work, which may be gigabytes.
// Nothing else of the check may be under way.
func (h *Hub) InBulk(work func()) {
	h.Client.Observe = func(e *check.Exchange) {
		if e.Status/100 == 2 {
			h.Client.Budget.Refund(e.ResponseHeader, e.ResponseBody)
		} else {
			h.Record(e)
		}
	}
	defer func() { h.Client.Observe = h.Record }()
	work()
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
func (h *Hub) HasHistory() bool      { return h.Claims(spec.History) }
func (h *Hub) HasRecovery() bool     { return h.Claims(spec.Recovery) }

// IsHeldTo reports whether the version under test has the requirement.
func (h *Hub) IsHeldTo(id string) bool {
	requirement, _ := spec.Embedded().Requirement(id)
	return slices.Contains(h.Versions, requirement.Version())
}

// Name is an event type or source that no other check uses. With no parts it is the check's usual one.
func (h *Hub) Name(parts ...string) string {
	return strings.Join(append([]string{h.HubEnv.Name(h.Unique)}, parts...), ".")
}

// Names lists the Name of each part.
func (h *Hub) Names(parts ...string) []string {
	return Map(parts, func(part string) string { return h.Name(part) })
}

// Operations lists those of the OpenAPI document that the hub's profiles include.
func (h *Hub) Operations() []check.Operation {
	return slices.DeleteFunc(slices.Clone(h.HubEnv.Operations), func(op check.Operation) bool {
		return !h.Claims(op.Profile) || op.ID == "advanceClock" && (!h.TestClock || h.Shared)
	})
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
	deadline := time.Now().Add(h.Slack)
	for pause := 4 * time.Millisecond; ; pause = min(3*pause, 50*time.Millisecond) {
		late := time.Now().After(deadline)
		if done() {
			return true
		} else if late {
			return false
		}
		h.Sleep(pause)
	}
}

// Spread calls fn(0) to fn(n-1) over a few connections.
func (h *Hub) Spread(n int, fn func(i int)) { h.Cases(n, h.Few(fewConnections), fn) }

// Advance moves the test clock.
func (h *Hub) Advance(d time.Duration) {
	a := h.Post("/_test/clock", Object{"advance_s": d.Seconds()})
	if a.Status != http.StatusInsufficientStorage { // a hub that is being filled may have no room to note the time
		a.Need("test-clock", http.StatusNoContent)
	}
}

// Now is the time that the hub gives a new event, of another type than the usual one. Its clock may differ from ours.
func (h *Hub) Now() time.Time {
	operator := h.Operator()
	sub := operator.Subscribe(h.Only("clock"))
	operator.EmitType("clock")
	events := sub.Read()
	h.Under("read-after-write").Expect(events).NotTo(gomega.BeEmpty(), "the pending events, after one emit")
	now, _ := time.Parse(time.RFC3339, events[0].Time)
	operator.Delete(sub.Path)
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
