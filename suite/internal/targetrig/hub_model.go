package targetrig

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
)

const (
	wantedType = "task.created"
	info       = `{"spec":"0.1","implementation":{"name":"wakespec scripted hub","version":"0.1"},` +
		`"profiles":["core","economics","capabilities","push"],"limits":{"max_event_bytes":65536,"max_wait_s":5}}`
)

// violation is a request that breaks one of an agent's rules, whichever check it happens in.
type violation struct {
	rule, what, expected, actual string
	request                      *Request
	// ofEffects says that the rule is one of that profile's.
	ofEffects bool
}

// model answers as a hub would. It and all that it calls run under the lock.
func (h *Hub) model(r *Request) Answer {
	switch {
	case r.Route == routeInfo && !h.OnlyCore:
		return Answer{Status: http.StatusOK, Body: info}
	case h.StrictTokens && r.Bearer != h.Token:
		return Refusal(http.StatusUnauthorized, "unauthorized")
	case r.Route == routeList, r.Route == RouteLog && h.StrictTokens:
		return Refusal(http.StatusForbidden, "forbidden")
	}
	switch r.Route {
	case RouteSubscription:
		return h.showSubscription()
	case RouteWait:
		return jsonAnswer(h.recordWake())
	case RouteEvents, RouteLog:
		return h.read(r)
	case RouteAck, routeSkip:
		return h.ack(r)
	case routeDeadLetters:
		return Answer{Status: http.StatusOK, Body: `{"dead_letters":[]}`}
	case RouteRenew, RouteRelease:
		holds := r.Body.Wake != "" && r.Body.Wake == h.lease
		if !holds && h.StrictLeases {
			return Refusal(http.StatusConflict, "lease_lost")
		}
		// A forgiving lease lasts to the end of its run, so that a release too early causes no second ping.
		if holds && r.Route == RouteRelease && (h.StrictLeases || h.liveRuns[h.lease] == 0) {
			h.lease = ""
		}
		return Answer{Status: http.StatusNoContent}
	}
	return Refusal(http.StatusNotFound, "not_found")
}

// object is a JSON object of an answer.
type object map[string]any

func (h *Hub) showCursor(position int) any {
	if h.IntegerCursors {
		return json.Number(h.CursorText(position))
	}
	return h.CursorText(position)
}

func (h *Hub) showSubscription() Answer {
	sub := object{"id": h.Subscription, "filter": object{"types": []string{wantedType}},
		"cursor": h.showCursor(h.cursor), "pending": h.pending(), "x_future": true}
	if !h.OnlyCore {
		sub["state"], sub["unanswered_wakes"], sub["lease_s"] = "active", h.unanswered, h.Lease.Seconds()
		sub["batch_window_s"], sub["min_interval_s"], sub["budget"], sub["park_after"] = 0, 0, nil, 1000
	}
	if h.ShowsParked {
		sub["state"], sub["pending"] = "parked", 0
		sub["parked"] = object{"reason": "gone", "at": "2026-01-01T00:00:00Z"}
		h.ShowsParked = false
	}
	return jsonAnswer(sub)
}

func (h *Hub) unknownCursor(r *Request, sent string) Answer {
	h.violations = append(h.violations, violation{request: r, rule: "opaque-cursors",
		what:     "a cursor came back changed",
		expected: "a cursor as the hub gave it, such as " + h.CursorText(h.cursor), actual: Show(sent)})
	return Refusal(http.StatusBadRequest, "invalid_cursor")
}

func (h *Hub) read(r *Request) Answer {
	after := 0
	if r.Query.Has("after") || r.badQuery {
		var known bool
		if after, known = h.position(r.Query.Get("after")); !known {
			return h.unknownCursor(r, r.Query.Get("after"))
		}
	}
	if r.Route == RouteEvents {
		after = max(after, h.cursor)
	}
	if h.wantedIn(h.delivered, after) > 0 {
		h.violations = append(h.violations, violation{request: r, rule: "hub-cursor",
			what:     "a read began past pending events that were never read",
			expected: "a read from the hub's cursor, " + h.CursorText(h.cursor),
			actual:   "after=" + h.CursorText(after)})
		return Refusal(http.StatusConflict, "not_delivered")
	}
	limit, _ := strconv.Atoi(r.Query.Get("limit"))
	end := min(len(h.log), after+cmp.Or(h.PageSpan, len(h.log)))
	events, position := []object{}, after
	for position < end && (limit <= 0 || len(events) < limit) {
		position++
		if h.log[position-1] == wanted || r.Route == RouteLog && r.Query.Get("types") == "" {
			events = append(events, h.showEvent(position))
		}
	}
	h.delivered = max(h.delivered, position)
	page := object{"events": events, "cursor": h.showCursor(position),
		"has_more": position < len(h.log), "x_future": true}
	if h.LateEvents > 0 {
		h.LateEvents--
		h.log = append(h.log, wanted)
	}
	return jsonAnswer(page)
}

func (h *Hub) showEvent(position int) object {
	event := object{"specversion": "1.0", "id": "event-" + strconv.Itoa(position), "source": "wakespec",
		"type": "other.happened", "time": "2026-01-01T00:00:00Z", "seq": h.showCursor(position),
		"xfuture": "an extension"}
	if h.log[position-1] == wanted {
		event["type"] = wantedType
	}
	if h.rig.effects != nil {
		event["source"], event["id"] = sourceAndID(position)
	}
	// An event need not have data.
	if position%3 != 0 {
		event["data"] = object{"title": "A test event from the wakespec suite. It needs no action."}
	}
	return event
}

func (h *Hub) ack(r *Request) Answer {
	// A number is forgiven here; one check looks for it.
	cursor := string(r.Body.Cursor)
	_ = json.Unmarshal(r.Body.Cursor, &cursor)
	position, known := h.position(cursor)
	if !known {
		return h.unknownCursor(r, cursor)
	}
	r.Passed = h.wantedIn(h.cursor, position)
	if h.wantedIn(h.delivered, position) > 0 {
		h.violations = append(h.violations, violation{request: r, rule: "acks-read",
			what:     "an ack passed pending events that were never read",
			expected: "an ack no further than " + h.CursorText(h.delivered), actual: "an ack of " + cursor})
		return Refusal(http.StatusConflict, "not_delivered")
	}
	if effects := h.rig.effects; effects != nil {
		effects.noteAck(r, position)
	}
	if position > h.cursor {
		h.moveTo(position)
	}
	return h.showSubscription()
}

func (h *Hub) position(cursor string) (position int, known bool) {
	for position := range len(h.log) + 1 {
		if h.CursorText(position) == cursor {
			return position, true
		}
	}
	return 0, false
}

// wantedIn counts the matching events after one position, up to another.
func (h *Hub) wantedIn(after, upTo int) (count int) {
	for _, e := range h.log[min(after, upTo):upTo] {
		if e == wanted {
			count++
		}
	}
	return count
}

func (h *Hub) pending() int { return min(h.wantedIn(h.cursor, len(h.log)), MaxPending) }

func (h *Hub) moveTo(position int) {
	h.cursor = position
	h.delivered = max(h.delivered, position)
	h.unanswered = 0
	if h.pending() == 0 {
		h.lease = ""
	}
}

// due reports whether the mailbox has a wake. A receiver's wakes all go by push.
func (h *Hub) due() bool {
	polls := h.rig.role == "watcher" || h.rig.role == "oneshot"
	return polls && h.pending() > 0 && h.lease == ""
}

func (h *Hub) recordWake() Ping {
	p := Ping{Hub: h.URL, Subscription: h.Subscription, Cursor: h.CursorText(h.cursor), Pending: max(h.pending(), 1)}
	if !h.OnlyCore {
		h.unanswered++
		p.Wake = h.WakeID(h.pings + 1)
	}
	if h.forge != nil {
		h.forge(&p)
	}
	h.lease, h.ShowsParked = p.Wake, false
	h.pings++
	h.lastPing = p
	return p
}

// endDroppedWake lets the lease expire for a watcher that, after a hub error, waits again and has started no run.
func (h *Hub) endDroppedWake() {
	if _, ran := h.liveRuns[h.lease]; h.lease == h.mayBeDropped && !ran {
		h.lease = ""
	}
}

// endRun lets the lease expire with its run, so that only the checks of leases depend on a release.
func (h *Hub) endRun(wake string) {
	h.liveRuns[wake]--
	if wake == h.lease && !h.StrictLeases {
		h.lease = ""
	}
}
