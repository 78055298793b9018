package targetrig

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	// MaxWait is the scripted hub's max_wait_s.
	MaxWait = 5 * time.Second
	// MaxPending is the number at which it stops counting.
	MaxPending = 1000
)

// Hub is the scripted hub: a small model of a hub with one subscription, which a spec can make misbehave.
//
// It forgives by default what a check does not test, such as a missing token or a lease that is not released,
// so that one fault of a target gives one finding.
type Hub struct {
	Options
	// URL is Origin and Path. A target has to keep the path.
	URL, Origin, Path   string
	Subscription, Token string

	rig     *rig
	address string
	server  *http.Server
	// log[i] is the event at position i+1. Position 0 is the start.
	log []event
	// cursor is the acked position, and delivered the furthest up to which every pending event has been read.
	cursor, delivered int
	lease             string
	// mayBeDropped is the wake during which the hub failed to show the subscription.
	mayBeDropped string
	// liveRuns counts the runs of each wake that are going.
	liveRuns   map[string]int
	unanswered int
	pings      int
	lastPing   Ping
	requests   []*Request
	violations []violation
	// script holds the answers to the next requests on a route, and always the answer to all after those.
	script map[Route][]Answer
	always map[Route]Answer
	forge  func(*Ping)
}

// Options say what kind of hub it is. Once the target has been started, set them in Hub.Change.
type Options struct {
	// CursorText names a position. With IntegerCursors the name is sent as a JSON number where the standard allows.
	CursorText     func(position int) string
	IntegerCursors bool
	// OnlyCore leaves out economics and /info, so pings repeat and have no wake.
	OnlyCore bool
	Lease    time.Duration
	// StrictLeases answers lease_lost where a hub would, and lets no lease expire.
	StrictLeases bool
	// StrictTokens refuses what a hub with capabilities would.
	StrictTokens bool
	// ShowsParked has the next look at the subscription find it parked with nothing pending, unless a wake comes first.
	ShowsParked bool
	// PageSpan is how many positions one page covers at most; 0 is all.
	PageSpan int
	// LateEvents arrive one by one, each right after a read.
	LateEvents int
}

// event says whether an entry of the log matches the subscription.
type event bool

const wanted, unwanted event = true, false

// Ping is the standard's.
type Ping struct {
	Hub          string `json:"hub"`
	Subscription string `json:"subscription"`
	Cursor       string `json:"cursor"`
	Pending      int    `json:"pending"`
	Wake         string `json:"wake,omitempty"`
	// Future stands for a member of a later version.
	Future json.RawMessage `json:"x_future,omitempty"`
}

func (p Ping) String() string { return toJSON(p) }

func defaultOptions() Options { return Options{CursorText: OpaqueCursor, Lease: 300 * time.Second} }

func newHub(r *rig) *Hub {
	h := &Hub{
		Options: defaultOptions(),
		Path:    "/hubs/" + r.Unique, Subscription: "sub_" + r.Unique, Token: "tok_" + rand.Text(),
		rig: r, address: r.reservePort(), liveRuns: map[string]int{}, script: map[Route][]Answer{},
	}
	h.Origin = "http://" + h.address
	h.URL = h.Origin + h.Path
	r.Secret(h.Token)
	return h
}

func decimalCursor(position int) string { return strconv.Itoa(100 + position) }

// OpaqueCursor gives names that sort backwards, are no numbers, and are ruined by a query that does not encode them.
func OpaqueCursor(position int) string { return fmt.Sprintf("%05d+a/b=&c%%41#?", 99999-position) }

// Change lets set change the options while the hub is in use. set must call no method of the rig.
func (h *Hub) Change(set func()) { h.rig.update(set) }

// Forge has each ping changed before it leaves.
func (h *Hub) Forge(change func(*Ping)) { h.Change(func() { h.forge = change }) }

// GoDownFor closes the hub's port and connections for a while, which begins once meanwhile has returned.
func (h *Hub) GoDownFor(outage time.Duration, meanwhile func()) {
	h.server.Close()
	meanwhile()
	h.rig.Sleep(outage)
	h.server = h.rig.serve(h.address, h)
}

// Emit appends events that match the subscription.
func (h *Hub) Emit(count int) { h.append(count, wanted) }

// EmitUnwanted appends events that do not.
func (h *Hub) EmitUnwanted(count int) { h.append(count, unwanted) }

func (h *Hub) append(count int, e event) {
	h.Change(func() { h.log = append(h.log, slices.Repeat([]event{e}, count)...) })
}

// EmitBehind emits an event and, in the same step, scripts the answer to the next wait, which so comes before the ping.
func (h *Hub) EmitBehind(answer Answer) {
	h.Change(func() {
		h.script[RouteWait] = []Answer{answer}
		h.log = append(h.log, wanted)
	})
}

// AckAll does for the probe what an agent would: it moves the cursor past every pending event.
func (h *Hub) AckAll() { h.Change(func() { h.moveTo(len(h.log)) }) }

// AnswerNext scripts the answers to the next requests on a route, starting with a wait that is being held.
func (h *Hub) AnswerNext(on Route, answers ...Answer) {
	h.Change(func() { h.script[on] = append(h.script[on], answers...) })
}

// AnswerAlways scripts the answer to every request on each of the routes.
func (h *Hub) AnswerAlways(answers map[Route]Answer) { h.Change(func() { h.always = answers }) }

// DropScript has it answer as a hub would again.
func (h *Hub) DropScript() {
	h.Change(func() {
		clear(h.script)
		clear(h.always)
	})
}

// WakeID names the nth wake.
func (h *Hub) WakeID(n int) string { return fmt.Sprintf("wake_%s_%d", h.rig.Unique, n) }

// NewPing records a wake and returns its ping.
func (h *Hub) NewPing() (ping Ping) {
	h.Change(func() { ping = h.recordWake() })
	return ping
}

// LastPing is the zero Ping if there was none.
func (h *Hub) LastPing() Ping { return locked(h.rig, func() Ping { return h.lastPing }) }

// Find returns the requests that match, in the order of their arrival. matches must call no method of the rig.
func (h *Hub) Find(matches func(*Request) bool) []*Request {
	return locked(h.rig, func() []*Request {
		return slices.DeleteFunc(slices.Clone(h.requests), func(r *Request) bool { return !matches(r) })
	})
}

// Saw reports whether any request matches.
func (h *Hub) Saw(matches func(*Request) bool) bool { return len(h.Find(matches)) > 0 }

// Requests returns those on a route.
func (h *Hub) Requests(on Route) []*Request {
	return h.Find(func(r *Request) bool { return r.Route == on })
}

// Count counts the requests on a route.
func (h *Hub) Count(on Route) int { return len(h.Requests(on)) }

// LeaseCalls returns the requests on a route that name the wake.
func (h *Hub) LeaseCalls(on Route, wake string) []*Request {
	return h.Find(func(r *Request) bool { return r.Route == on && r.Body.Wake == wake })
}

// HoldsWait reports whether a wait is open.
func (h *Hub) HoldsWait() bool {
	return h.Saw(func(r *Request) bool { return r.Route == RouteWait && r.answered.IsZero() })
}
