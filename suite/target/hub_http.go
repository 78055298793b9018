package target

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	maxBodyBytes = 64 << 10
	// maxRecorded and maxRequests keep a target in a hot loop from filling the report and the memory.
	maxRecorded = 200
	maxRequests = 5000
	forever     = 24 * time.Hour
)

// route is a method and a path below the hub's base URL, with * for the subscription's id.
type route string

const (
	routeInfo         route = "GET /info"
	routeLog          route = "GET /events"
	routeList         route = "GET /subscriptions"
	routeSubscription route = "GET /subscriptions/*"
	routeEvents       route = "GET /subscriptions/*/events"
	routeWait         route = "GET /subscriptions/*/wait"
	routeDeadLetters  route = "GET /subscriptions/*/dead-letters"
	routeAck          route = "POST /subscriptions/*/ack"
	routeSkip         route = "POST /subscriptions/*/skip"
	routeRenew        route = "POST /subscriptions/*/renew"
	routeRelease      route = "POST /subscriptions/*/release"
)

// request is one request from the target.
type request struct {
	route    route
	query    url.Values
	badQuery bool
	bearer   string
	body     struct {
		Cursor json.RawMessage `json:"cursor"`
		Wake   string          `json:"wake"`
	}
	// arrived is from after the request came, and answered from before its answer left.
	arrived, answered time.Time
	status            int
	scripted          bool
	// passed counts the pending events that an ack or a skip moved the cursor past.
	passed   int
	exchange *check.Exchange
}

// timeout is how long a wait asks to be held.
func (r *request) timeout() time.Duration {
	seconds, err := strconv.ParseFloat(strings.TrimSuffix(r.query.Get("timeout"), "s"), 64)
	if err != nil || !(seconds >= 0 && seconds <= forever.Seconds()) {
		return maxWait
	}
	return time.Duration(seconds * float64(time.Second))
}

// answer is what the hub says to one request.
type answer struct {
	status int
	header http.Header
	body   string
	// held keeps it back until the wait's timeout ends.
	held bool
	// stalls leaves the connection open and silent after what there is of it; with no status that is nothing.
	stalls bool
}

func jsonAnswer(status int, body any) answer {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(body); err != nil {
		panic(err)
	}
	return answer{status: status, body: strings.TrimSpace(text.String())}
}

func refusal(status int, code string) answer {
	a := jsonAnswer(status, map[string]string{"error": "the scripted hub says: " + http.StatusText(status), "code": code})
	if status == http.StatusUnauthorized {
		return a.with("WWW-Authenticate", "Bearer")
	}
	return a
}

func (a answer) with(name, value string) answer {
	a.header = http.Header{http.CanonicalHeaderKey(name): {value}}
	return a
}

func (h *hub) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	s := h.scene
	body, _ := io.ReadAll(io.LimitReader(req.Body, maxBodyBytes))
	r := h.parse(req, body)
	var count int
	s.update(func() {
		r.arrived = time.Now()
		if count = len(h.requests); count < maxRequests {
			h.requests = append(h.requests, r)
		}
	})

	a := h.decide(req.Context(), r)
	if a.held {
		s.waitFor(req.Context().Done(), time.Until(r.arrived.Add(min(r.timeout(), maxWait))), func() bool { return false })
	}
	w.Header().Set("Cache-Control", "no-store")
	if a.body != "" {
		w.Header().Set("Content-Type", "application/json")
	}
	for name, values := range a.header {
		w.Header()[name] = values
	}
	exchange := &check.Exchange{
		Method: req.Method, URL: "http://" + h.address + req.URL.RequestURI(), RequestHeader: req.Header, RequestBody: body,
		Status: a.status, ResponseHeader: w.Header().Clone(), ResponseBody: []byte(a.body), Sent: r.arrived, Answered: time.Now(),
	}
	if a.status == 0 {
		exchange.Err, exchange.ResponseHeader = "the scripted hub gave no answer", nil
	}
	if count < maxRecorded {
		s.Record(exchange)
	}
	s.update(func() { r.answered, r.status, r.exchange = exchange.Answered, a.status, exchange })

	if a.status != 0 {
		w.WriteHeader(a.status)
		_, _ = io.WriteString(w, a.body)
	}
	if a.stalls {
		if a.status != 0 {
			_ = http.NewResponseController(w).Flush()
		}
		<-req.Context().Done()
	}
	if a.stalls || a.status == 0 {
		panic(http.ErrAbortHandler)
	}
}

func (h *hub) parse(req *http.Request, body []byte) *request {
	r := &request{}
	if path, ours := strings.CutPrefix(req.URL.Path, h.prefix()); ours {
		r.route = route(req.Method + " " + strings.Replace(path, "/subscriptions/"+h.subscription, "/subscriptions/*", 1))
	}
	query, err := url.ParseQuery(req.URL.RawQuery)
	r.query, r.badQuery = query, err != nil
	if scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		r.bearer = strings.TrimSpace(token)
	}
	_ = json.Unmarshal(body, &r.body) // a member that is missing is refused where it is needed
	return r
}

// decide takes the script's answer if there is one, and the model's if not. It holds a wait until either has one.
func (h *hub) decide(ctx context.Context, r *request) (a answer) {
	s := h.scene
	ready := func() bool {
		_, always := h.always[r.route]
		return r.route != routeWait || always || len(h.script[r.route]) > 0 || h.due()
	}
	deadline := r.arrived.Add(min(r.timeout(), maxWait))
	for decided := false; !decided; {
		if !s.waitFor(ctx.Done(), time.Until(deadline), ready) && ctx.Err() == nil {
			return answer{status: http.StatusNoContent}
		} else if ctx.Err() != nil && r.route == routeWait {
			return answer{}
		}
		s.update(func() {
			if decided = ready(); !decided {
				return // another wait was quicker
			}
			if next := h.script[r.route]; len(next) > 0 {
				a, h.script[r.route], r.scripted = next[0], next[1:], true
			} else if a, r.scripted = h.always[r.route]; !r.scripted {
				a = h.model(r)
			}
		})
	}
	return a
}

// model answers as a hub would.
func (h *hub) model(r *request) answer {
	switch {
	case r.route == routeInfo && !h.onlyCore:
		return jsonAnswer(http.StatusOK, json.RawMessage(`{"spec":"0.1","implementation":{"name":"wakespec scripted hub","version":"0.1"},`+
			`"profiles":["core","economics","capabilities","push"],"limits":{"max_event_bytes":65536,"max_wait_s":5}}`))
	case h.strictTokens && r.bearer != h.token:
		return refusal(http.StatusUnauthorized, "unauthorized")
	case r.route == routeList, r.route == routeLog && h.strictTokens:
		return refusal(http.StatusForbidden, "forbidden")
	}
	switch r.route {
	case routeSubscription:
		return h.showSubscription()
	case routeWait:
		return jsonAnswer(http.StatusOK, h.newPing())
	case routeEvents, routeLog:
		return h.read(r)
	case routeAck, routeSkip:
		return h.ack(r)
	case routeDeadLetters:
		return jsonAnswer(http.StatusOK, json.RawMessage(`{"dead_letters":[]}`))
	case routeRenew, routeRelease:
		holds := r.body.Wake != "" && r.body.Wake == h.lease
		if !holds && h.strictLeases {
			return refusal(http.StatusConflict, "lease_lost")
		}
		// A forgiving lease lasts to the end of its run, so that a release too early causes no second ping.
		if holds && r.route == routeRelease && (h.strictLeases || !h.scene.hasRunOf(h.lease)) {
			h.lease = ""
		}
		return answer{status: http.StatusNoContent}
	}
	return refusal(http.StatusNotFound, "not_found")
}

// object is a JSON object of an answer.
type object map[string]any

func (h *hub) showCursor(position int) any {
	if h.integerCursors {
		return json.Number(h.cursorText(position))
	}
	return h.cursorText(position)
}

func (h *hub) showSubscription() answer {
	sub := object{"id": h.subscription, "filter": object{"types": []string{wantedType}}, "cursor": h.showCursor(h.cursor), "pending": h.pending(), "x_future": true}
	if !h.onlyCore {
		sub["state"], sub["unanswered_wakes"], sub["lease_s"] = "active", h.unanswered, h.leaseS
		sub["batch_window_s"], sub["min_interval_s"], sub["budget"], sub["park_after"] = 0, 0, nil, 1000
	}
	return jsonAnswer(http.StatusOK, sub)
}

func (h *hub) refuse(r *request, status int, code string, m misstep) answer {
	m.request = r
	h.missteps = append(h.missteps, m)
	return refusal(status, code)
}

func (h *hub) unknownCursor(r *request, sent string) answer {
	return h.refuse(r, http.StatusBadRequest, "invalid_cursor", misstep{rule: "opaque-cursors",
		what: "a cursor came back changed", expected: "a cursor as the hub gave it, such as " + h.cursorText(h.cursor), actual: show(sent)})
}

func (h *hub) read(r *request) answer {
	after := 0
	if r.query.Has("after") || r.badQuery {
		var known bool
		if after, known = h.position(r.query.Get("after")); !known {
			return h.unknownCursor(r, r.query.Get("after"))
		}
	}
	if r.route == routeEvents {
		after = max(after, h.cursor)
	}
	if unread := h.wantedIn(h.delivered, after); unread > 0 {
		return h.refuse(r, http.StatusConflict, "not_delivered", misstep{rule: "hub-cursor", what: "a read began past pending events that were never read",
			expected: "a read from the hub's cursor, " + h.cursorText(h.cursor), actual: "after=" + h.cursorText(after)})
	}
	limit, _ := strconv.Atoi(r.query.Get("limit"))
	end := min(len(h.log), after+cmp.Or(h.pageSpan, len(h.log)))
	events, position := []object{}, after
	for position < end && (limit <= 0 || len(events) < limit) {
		position++
		if wanted := h.log[position-1].wanted; wanted || r.route == routeLog && r.query.Get("types") == "" {
			events = append(events, h.showEvent(position))
		}
	}
	h.delivered = max(h.delivered, position)
	page := object{"events": events, "cursor": h.showCursor(position), "has_more": position < len(h.log), "x_future": true}
	if h.afterRead != nil {
		h.afterRead()
	}
	return jsonAnswer(http.StatusOK, page)
}

func (h *hub) showEvent(position int) object {
	event := object{"specversion": "1.0", "id": "event-" + strconv.Itoa(position), "source": "wakespec", "type": "other.happened",
		"time": "2026-01-01T00:00:00Z", "seq": h.showCursor(position), "xfuture": "an extension"}
	if h.log[position-1].wanted {
		event["type"] = wantedType
	}
	// An event need not have data.
	if position%3 != 0 {
		event["data"] = object{"title": "A test event from the wakespec suite. It needs no action."}
	}
	return event
}

func (h *hub) ack(r *request) answer {
	// A number is forgiven here; one check looks for it.
	cursor := string(r.body.Cursor)
	_ = json.Unmarshal(r.body.Cursor, &cursor)
	position, known := h.position(cursor)
	if !known {
		return h.unknownCursor(r, cursor)
	}
	r.passed = h.wantedIn(h.cursor, position)
	if unread := h.wantedIn(h.delivered, position); unread > 0 {
		return h.refuse(r, http.StatusConflict, "not_delivered", misstep{rule: "acks-read", what: "an ack passed pending events that were never read",
			expected: "an ack no further than " + h.cursorText(h.delivered), actual: "an ack of " + cursor})
	}
	if position > h.cursor {
		h.moveTo(position)
	}
	return h.showSubscription()
}
