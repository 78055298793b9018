package faults

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
)

// A route selects requests. It is a method and a path, in both of which * stands for one part; | separates alternatives.
type route string

const (
	getInfo     route = "GET /info"
	emit        route = "POST /events"
	readLog     route = "GET /events"
	subscribe   route = "POST /subscriptions"
	listSubs    route = "GET /subscriptions"
	showSub     route = "GET /subscriptions/*"
	patchSub    route = "PATCH /subscriptions/*"
	unsubscribe route = "DELETE /subscriptions/*"
	readPending route = "GET /subscriptions/*/events"
	wait        route = "GET /subscriptions/*/wait"
	ack         route = "POST /subscriptions/*/ack"
	renew       route = "POST /subscriptions/*/renew"
	release     route = "POST /subscriptions/*/release"
	resume      route = "POST /subscriptions/*/resume"
	skip        route = "POST /subscriptions/*/skip"
	deadLetters route = "GET /subscriptions/*/dead-letters"
	rotateToken route = "POST /subscriptions/*/token"
	readHistory route = "GET /subscriptions/*/history"
	outcome     route = "POST /subscriptions/*/outcome"
	pause       route = "POST /subscriptions/*/pause"
	resolve     route = "DELETE /subscriptions/*/dead-letters"
	createKey   route = "POST /keys"
	listKeys    route = "GET /keys"
	deleteKey   route = "DELETE /keys/*"
	moveClock   route = "POST /_test/clock"

	anyRead     = readLog + "|" + readPending
	anySubRoute = route("* /subscriptions/*|* /subscriptions/*/*")
	anyRoute    = route("")
	// givesSub are the routes that answer with one subscription.
	givesSub = subscribe + "|" + showSub + "|" + patchSub + "|" + ack + "|" + resume + "|" + skip + "|" + pause
)

func (on route) matches(r *http.Request) bool {
	for pattern := range strings.SplitSeq(string(on), "|") {
		if ok, _ := path.Match(pattern, r.Method+" "+r.URL.EscapedPath()); ok || on == anyRoute {
			return true
		}
	}
	return false
}

// maxHeldBody is how much of a request an exchange holds. Larger ones go to the hub as they are.
const maxHeldBody = 4 << 20

// An exchange is a request on its way to the hub. Change it, then forward it, any number of times.
type exchange struct {
	*http.Request
	body []byte
	next http.Handler
	rig  *rig
}

// An answer is on its way back.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// around puts a handler around everything so far.
func around(serve func(w http.ResponseWriter, req *http.Request, next http.Handler)) func(*rig) {
	return func(r *rig) { r.layers = append(r.layers, serve) }
}

// intercept answers a route in the hub's stead.
func intercept(on route, handle func(x *exchange) *answer) func(*rig) {
	return func(r *rig) {
		r.use(around(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			if !on.matches(req) {
				next.ServeHTTP(w, req)
				return
			}
			body, err := io.ReadAll(io.LimitReader(req.Body, maxHeldBody))
			if err != nil { // a second read would end as if the body were whole
				panic(http.ErrAbortHandler)
			}
			req = req.Clone(req.Context())
			if len(body) == maxHeldBody {
				req.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), req.Body))
				next.ServeHTTP(w, req)
				return
			}
			a := handle(&exchange{req, body, next, r})
			maps.Copy(w.Header(), a.header)
			w.WriteHeader(a.status)
			_, _ = w.Write(a.body) // nobody is left to tell of a failure
		}))
	}
}

// before changes the requests of a route.
func before(on route, change func(x *exchange)) func(*rig) {
	return intercept(on, func(x *exchange) *answer {
		change(x)
		return x.forward()
	})
}

// after changes the answers of a route.
func after(on route, change func(x *exchange, a *answer)) func(*rig) {
	return intercept(on, func(x *exchange) *answer {
		a := x.forward()
		change(x, a)
		return a
	})
}

// editRequest changes the request bodies of a route that are JSON objects.
func editRequest(on route, change func(body object)) func(*rig) {
	return before(on, func(x *exchange) { x.edit(change) })
}

// afterIf changes the answers of a route that it selects, such as with [succeeded] or [hasStatus].
func afterIf(on route, selects func(*answer) bool, change func(x *exchange, a *answer)) func(*rig) {
	return after(on, func(x *exchange, a *answer) {
		if selects(a) {
			change(x, a)
		}
	})
}

var succeeded = (*answer).ok

func hasStatus(status int) func(*answer) bool {
	return func(a *answer) bool { return a.status == status }
}

func isRefusal(a *answer) bool { return a.code() != "" }

// editAnswerTo changes the successful answers of a route that are JSON objects, or each object where one is an array.
func editAnswerTo(on route, change func(x *exchange, body object)) func(*rig) {
	return afterIf(on, succeeded, func(x *exchange, a *answer) { a.edit(func(body object) { change(x, body) }) })
}

// editAnswer is editAnswerTo for a change that needs no request.
func editAnswer(on route, change func(body object)) func(*rig) {
	return editAnswerTo(on, func(_ *exchange, body object) { change(body) })
}

// editSubs changes every subscription that the hub shows.
func editSubs(change func(sub object)) func(*rig) { return editAnswer(givesSub+"|"+listSubs, change) }

// editEvents changes every event of every page.
func editEvents(change func(event object)) func(*rig) {
	return editAnswer(anyRead, func(page object) {
		for _, event := range page.children("events") {
			change(event)
		}
	})
}

type requestKey struct{}

// handler puts the layers together. The innermost one notes the request, for the sake of [during].
func (r *rig) handler() http.Handler {
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.hub.ServeHTTP(w, req.WithContext(context.WithValue(req.Context(), requestKey{}, req)))
	})
	for _, layer := range r.layers {
		next := handler
		handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { layer(w, req, next) })
	}
	return handler
}

// during reports whether the hub calls its store on behalf of a request to that route. A push has no request.
func during(ctx context.Context, on route) bool {
	req, ok := ctx.Value(requestKey{}).(*http.Request)
	return ok && on.matches(req)
}

// forward passes the request on, as it is now.
func (x *exchange) forward() *answer {
	req := x.Clone(x.Context())
	req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(x.body)), int64(len(x.body))
	recorder := httptest.NewRecorder()
	x.next.ServeHTTP(recorder, req)
	return &answer{recorder.Code, recorder.Header(), recorder.Body.Bytes()}
}

// another is a request to a path, which may have a query, from the same caller. The body may be nil.
func (x *exchange) another(method, target string, body object) *exchange {
	other := &exchange{Request: x.Clone(x.Context()), next: x.next, rig: x.rig}
	other.Method, other.URL.RawPath = method, ""
	other.URL.Path, other.URL.RawQuery, _ = strings.Cut(target, "?")
	if body != nil {
		other.body = encode(body)
	}
	return other
}

// as replaces the caller's token.
func (x *exchange) as(token string) *exchange {
	x.Header.Set("Authorization", "Bearer "+token)
	return x
}

func (x *exchange) token() string {
	return strings.TrimPrefix(x.Header.Get("Authorization"), "Bearer ")
}

func (x *exchange) is(on route) bool { return on.matches(x.Request) }

// id is the subscription or key in the path.
func (x *exchange) id() string { return append(strings.Split(x.URL.Path, "/"), "", "")[2] }

func (x *exchange) param(name string) string { return x.URL.Query().Get(name) }

func (x *exchange) hasParam(name string) bool { return x.URL.Query().Has(name) }

// setParam replaces a parameter of the query, or with no value removes it. The others stay as they were spelled.
func (x *exchange) setParam(name string, value ...string) {
	var pairs []string
	for pair := range strings.SplitSeq(x.URL.RawQuery, "&") {
		if key, _, _ := strings.Cut(pair, "="); key != name && pair != "" {
			pairs = append(pairs, pair)
		}
	}
	for _, v := range value {
		pairs = append(pairs, name+"="+url.QueryEscape(v))
	}
	x.URL.RawQuery = strings.Join(pairs, "&")
}

// json is a copy of the body, or nil if that is no JSON object.
func (x *exchange) json() object { return asObject(decode(x.body)) }

// edit changes the body if it is a JSON object.
func (x *exchange) edit(change func(object)) {
	if body := x.json(); body != nil {
		x.body = edited(x.body, body, func() { change(body) })
	}
}

// reply makes an answer. The body may be nil.
func reply(status int, body any) *answer {
	a := &answer{status: status, header: http.Header{"Cache-Control": {"no-store"}}}
	if body != nil {
		a.header.Set("Content-Type", "application/json")
		a.body = encode(body)
	}
	return a
}

func refusal(status int, code string) *answer {
	return reply(status, object{"error": strings.ReplaceAll(code, "_", " "), "code": code})
}

func (a *answer) ok() bool { return a.status/100 == 2 }

// code is the error's code, if the answer has one.
func (a *answer) code() string {
	if a.ok() {
		return ""
	}
	return a.json().text("code")
}

// json is a copy of the body, or nil if that is no JSON object.
func (a *answer) json() object { return asObject(decode(a.body)) }

// edit changes the body if it is a JSON object, or each object in it if it is an array.
func (a *answer) edit(change func(object)) {
	body := decode(a.body)
	a.body = edited(a.body, body, func() {
		for _, o := range objectsIn(body) {
			change(o)
		}
	})
}
