package targetrig

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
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

// Route is a method and a path below the hub's base URL, with * for the subscription's id.
type Route string

// The routes that the scripted hub knows.
const (
	routeInfo         Route = "GET /info"
	RouteLog          Route = "GET /events"
	routeList         Route = "GET /subscriptions"
	RouteSubscription Route = "GET /subscriptions/*"
	RouteEvents       Route = "GET /subscriptions/*/events"
	RouteWait         Route = "GET /subscriptions/*/wait"
	routeDeadLetters  Route = "GET /subscriptions/*/dead-letters"
	RouteAck          Route = "POST /subscriptions/*/ack"
	routeSkip         Route = "POST /subscriptions/*/skip"
	RouteRenew        Route = "POST /subscriptions/*/renew"
	RouteRelease      Route = "POST /subscriptions/*/release"
)

// Request is one request from the target.
type Request struct {
	Route  Route
	Query  url.Values
	Bearer string
	Body   struct {
		Cursor json.RawMessage `json:"cursor"`
		Wake   string          `json:"wake"`
	}
	// Arrived is from after the request came, and answered from before its answer left.
	Arrived, answered time.Time
	// Status, Scripted and Passed are set by the answer, so test them in Hub.Find.
	Status   int
	Scripted bool
	// Passed counts the pending events that an ack or a skip moved the cursor past.
	Passed int

	hub      *Hub
	badQuery bool
	exchange *check.Exchange
}

func (r *Request) String() string { return string(r.Route) }

// Blame describes an assertion about the request. If that fails, the report points at the request.
func (r *Request) Blame(what string) func() string {
	return func() string {
		r.blame()
		return what
	}
}

func (r *Request) blame() {
	rig := r.hub.rig
	answered := func() bool { return locked(rig, func() bool { return r.exchange != nil }) }
	if rig.WaitEvenAfterExit(100*time.Millisecond, answered) {
		rig.Blame(r.exchange)
	}
}

// Repeats reports whether the request is like an earlier one, and came after the answer to that. Test it in Hub.Find.
func (r *Request) Repeats(earlier *Request) bool {
	alike := r.Route == earlier.Route && r.Body.Wake == earlier.Body.Wake
	return alike && !earlier.answered.IsZero() && r.Arrived.After(earlier.answered)
}

// Timeout is how long a wait asks to be held.
func (r *Request) Timeout() time.Duration {
	seconds, err := strconv.ParseFloat(strings.TrimSuffix(r.Query.Get("timeout"), "s"), 64)
	if err != nil || !(seconds >= 0 && seconds <= forever.Seconds()) {
		return MaxWait
	}
	return time.Duration(seconds * float64(time.Second))
}

func (r *Request) timeLeft() time.Duration {
	return time.Until(r.Arrived.Add(min(r.Timeout(), MaxWait)))
}

// Answer is what the hub says to one request.
type Answer struct {
	Status int
	Body   string
	// Held keeps it back until the wait's timeout ends.
	Held bool
	// Delay keeps it back for so long.
	Delay time.Duration
	// Stalls leaves the connection open and silent after what there is of it; with no status that is nothing.
	Stalls bool
	header http.Header
}

// With returns the answer with one header.
func (a Answer) With(name, value string) Answer {
	a.header = http.Header{http.CanonicalHeaderKey(name): {value}}
	return a
}

func (a Answer) setHeader(header http.Header) {
	header.Set("Cache-Control", "no-store")
	if a.Body != "" {
		header.Set("Content-Type", "application/json")
	}
	maps.Copy(header, a.header)
}

// Refusal is an error in the standard's form.
func Refusal(status int, code string) Answer {
	body := object{"error": "the scripted hub says: " + http.StatusText(status), "code": code}
	a := Answer{Status: status, Body: toJSON(body)}
	if status == http.StatusUnauthorized {
		return a.With("WWW-Authenticate", "Bearer")
	}
	return a
}

func jsonAnswer(body any) Answer { return Answer{Status: http.StatusOK, Body: toJSON(body)} }

func toJSON(value any) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSpace(text.String())
}

func (h *Hub) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(req.Body, maxBodyBytes))
	r := h.parse(req, body)
	var count int
	h.rig.update(func() {
		r.Arrived = time.Now()
		count = len(h.requests)
		if count < maxRequests {
			h.requests = append(h.requests, r)
		}
		if r.Route == RouteWait {
			h.endDroppedWake()
		}
	})

	a, taken := h.rig.hosted.take(req.Context(), r)
	if !taken {
		a = h.decide(req.Context(), r)
	}
	if a.Held {
		a.Delay = r.timeLeft()
	}
	if a.Delay > 0 {
		h.rig.waitUntil(req.Context().Done(), a.Delay, func() bool { return false })
	}
	a.setHeader(w.Header())
	exchange := &check.Exchange{
		Method: req.Method, URL: h.Origin + req.URL.RequestURI(), RequestHeader: req.Header, RequestBody: body,
		Status: a.Status, ResponseHeader: w.Header().Clone(), ResponseBody: []byte(a.Body),
		Sent: r.Arrived, Answered: time.Now(),
	}
	if a.Status == 0 {
		exchange.Err, exchange.ResponseHeader = "the scripted hub gave no answer", nil
	}
	if count < maxRecorded {
		h.rig.Record(exchange)
	}
	h.rig.update(func() { r.answered, r.Status, r.exchange = exchange.Answered, a.Status, exchange })

	if a.Status != 0 {
		w.WriteHeader(a.Status)
		_, _ = io.WriteString(w, a.Body)
	}
	if a.Stalls {
		if a.Status != 0 {
			_ = http.NewResponseController(w).Flush()
		}
		<-req.Context().Done()
	}
	if a.Stalls || a.Status == 0 {
		panic(http.ErrAbortHandler)
	}
}

func (h *Hub) parse(req *http.Request, body []byte) *Request {
	r := &Request{hub: h}
	if path, ours := strings.CutPrefix(req.URL.Path, h.Path); ours {
		path = strings.Replace(path, "/subscriptions/"+h.Subscription, "/subscriptions/*", 1)
		r.Route = Route(req.Method + " " + path)
	}
	query, err := url.ParseQuery(req.URL.RawQuery)
	r.Query, r.badQuery = query, err != nil
	scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		r.Bearer = strings.TrimSpace(token)
	}
	_ = json.Unmarshal(body, &r.Body) // a member that is missing is refused where it is needed
	return r
}

// decide takes the script's answer if there is one, and the model's if not. It holds a wait until either has one.
func (h *Hub) decide(ctx context.Context, r *Request) (a Answer) {
	ready := func() bool {
		_, always := h.always[r.Route]
		return r.Route != RouteWait || always || len(h.script[r.Route]) > 0 || h.due()
	}
	for decided := false; !decided; {
		inTime := h.rig.waitUntil(ctx.Done(), r.timeLeft(), func() bool { return locked(h.rig, ready) })
		switch {
		case ctx.Err() != nil && r.Route == RouteWait:
			return Answer{}
		case !inTime:
			return Answer{Status: http.StatusNoContent}
		}
		h.rig.update(func() {
			decided = ready() // another wait may have been quicker
			if decided {
				a = h.nextAnswer(r)
			}
		})
	}
	return a
}

func (h *Hub) nextAnswer(r *Request) (a Answer) {
	if next := h.script[r.Route]; len(next) > 0 {
		h.script[r.Route] = next[1:]
		r.Scripted = true
		if r.Route == RouteSubscription {
			h.mayBeDropped = h.lease
		}
		return next[0]
	}
	a, r.Scripted = h.always[r.Route]
	if !r.Scripted {
		a = h.model(r)
	}
	return a
}
