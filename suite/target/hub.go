package target

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/wakespec/wakespec/spec"
)

const (
	// maxWait is the scripted hub's max_wait_s.
	maxWait    = 5 * time.Second
	maxPending = 1000
	wantedType = "task.created"
)

// hub is the scripted hub: a small model of a hub with one subscription, which a check can make misbehave.
//
// It forgives by default what a check does not test, such as a missing token or a lease that is not released,
// so that one fault of a target gives one finding. The scene's lock guards it; set its options before the start.
type hub struct {
	scene                             *scene
	address, url, subscription, token string
	server                            *http.Server

	// log[i] is the event at position i+1. Position 0 is the start.
	log []entry
	// cursor is the acked position, and delivered the furthest up to which every pending event has been read.
	cursor, delivered int
	lease             string
	unanswered        int
	pings             []ping
	requests          []*request
	missteps          []misstep

	// cursorText names a position. With integerCursors the name is sent as a JSON number where the standard allows.
	cursorText     func(position int) string
	integerCursors bool
	// onlyCore leaves out economics and /info, so pings repeat and have no wake.
	onlyCore bool
	leaseS   float64
	// strictLeases answers lease_lost where a hub would, and lets no lease expire.
	strictLeases bool
	// strictTokens refuses what a hub with capabilities would.
	strictTokens bool
	// pageSpan is how many positions one page covers at most; 0 is all.
	pageSpan int
	// forge changes each ping before it leaves.
	forge func(*ping)
	// script holds the answers to the next requests on a route, and always the answer to all after those.
	script map[route][]answer
	always map[route]answer
	// afterRead is called after each read of events.
	afterRead func()
}

// entry is an event in the log; only a wanted one matches the subscription.
type entry struct{ wanted bool }

// misstep is a request that breaks one of an agent's rules, whichever check it happens in.
type misstep struct {
	rule, what, expected, actual string
	request                      *request
}

type ping struct {
	Hub          string `json:"hub"`
	Subscription string `json:"subscription"`
	Cursor       string `json:"cursor"`
	Pending      int    `json:"pending"`
	Wake         string `json:"wake,omitempty"`
	// Future stands for a member of a later version.
	Future json.RawMessage `json:"x_future,omitempty"`
}

func newHub(s *scene) *hub {
	h := &hub{
		scene: s, address: s.reservePort(), subscription: "sub_" + s.Unique, token: "tok_" + rand.Text(),
		leaseS: 300, cursorText: opaqueCursor, script: map[route][]answer{}, always: map[route]answer{},
	}
	if s.role == spec.Agent {
		h.cursorText = decimalCursor
	}
	h.url = "http://" + h.address + h.prefix()
	s.Secret(h.token)
	h.open()
	return h
}

// prefix is the path of the base URL, which a target has to keep.
func (h *hub) prefix() string { return "/hubs/" + h.scene.Unique }

func (h *hub) open() { h.server = h.scene.serve(h.address, h) }

func decimalCursor(position int) string { return strconv.Itoa(100 + position) }

// opaqueCursor gives names that sort backwards, are no numbers, and are ruined by a query that does not encode them.
func opaqueCursor(position int) string { return fmt.Sprintf("%05d+a/b=&c%%41#?", 99999-position) }

func (h *hub) position(cursor string) (position int, known bool) {
	for position := range len(h.log) + 1 {
		if h.cursorText(position) == cursor {
			return position, true
		}
	}
	return 0, false
}

// wantedIn counts the matching events after one position, up to another.
func (h *hub) wantedIn(after, upTo int) (count int) {
	for _, e := range h.log[min(after, upTo):upTo] {
		if e.wanted {
			count++
		}
	}
	return count
}

func (h *hub) pending() int { return min(h.wantedIn(h.cursor, len(h.log)), maxPending) }

// emit appends matching events.
func (h *hub) emit(count int) { h.append(count, true) }

func (h *hub) append(count int, wanted bool) {
	h.scene.update(func() { h.log = append(h.log, slices.Repeat([]entry{{wanted}}, count)...) })
}

// ackAll does for the probe what an agent would: it moves the cursor past every pending event.
func (h *hub) ackAll() { h.scene.update(func() { h.moveTo(len(h.log)) }) }

func (h *hub) moveTo(position int) {
	h.cursor, h.delivered, h.unanswered = position, max(h.delivered, position), 0
	if h.pending() == 0 {
		h.lease = ""
	}
}

// due reports whether the mailbox has a wake. A receiver's wakes all go by push.
func (h *hub) due() bool { return h.scene.role == spec.Watcher && h.pending() > 0 && h.lease == "" }

// wakeID names the nth wake.
func (h *hub) wakeID(n int) string { return fmt.Sprintf("wake_%s_%d", h.scene.Unique, n) }

// newPing records a wake and returns its ping.
func (h *hub) newPing() ping {
	p := ping{Hub: h.url, Subscription: h.subscription, Cursor: h.cursorText(h.cursor), Pending: max(h.pending(), 1)}
	if !h.onlyCore {
		h.unanswered++
		p.Wake = h.wakeID(len(h.pings) + 1)
	}
	if h.forge != nil {
		h.forge(&p)
	}
	h.lease, h.pings = p.Wake, append(h.pings, p)
	return p
}

// play makes these the answers to the next requests on a route, starting with a wait that is being held.
func (h *hub) play(on route, answers ...answer) {
	h.scene.update(func() { h.script[on] = append(h.script[on], answers...) })
}

// seen returns the requests on a route, in the order of their arrival. The caller holds the lock.
func (h *hub) seen(on route) []*request {
	var found []*request
	for _, r := range h.requests {
		if r.route == on {
			found = append(found, r)
		}
	}
	return found
}

// first returns the earliest request that matches, or nil. The caller holds the lock.
func (h *hub) first(matches func(*request) bool) *request {
	if i := slices.IndexFunc(h.requests, matches); i >= 0 {
		return h.requests[i]
	}
	return nil
}

// holdsWait reports whether a wait is open. The caller holds the lock.
func (h *hub) holdsWait() bool {
	return h.first(func(r *request) bool { return r.route == routeWait && r.answered.IsZero() }) != nil
}

// movedByTarget returns the first ack or skip that would pass a pending event, or nil. The caller holds the lock.
func (h *hub) movedByTarget() *request { return h.first(func(r *request) bool { return r.passed > 0 }) }
