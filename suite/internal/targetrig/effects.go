package targetrig

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const effectPath = "/effects?of=wakespec"

// Effects is the outside system to which an agent posts. It knows an effect's event by the key alone.
// It notes each wrong key, and each ack that comes before the effect's 2xx, and that ends the check.
type Effects struct {
	rig         *rig
	origin, url string
	// posts are in the order of their arrival, and run counts the agent's starts.
	posts []*post
	run   int
	// trouble is what the effect of the event at the position troubled meets.
	trouble  *Answer
	troubled int
}

// post is one attempt at the effect of the event at a position.
type post struct {
	position, run int
	succeeded     bool
	// trouble is decided on arrival, so that a spec which has seen the post can Mend at once.
	trouble *Answer
}

// NewAgentWithEffects begins the check of an agent that has the effects profile.
func NewAgentWithEffects(ctx context.Context) (*Agent, *Hub, *Effects) {
	a := &Agent{rig: newRig(ctx, "effects"), failureRule: "posts"}
	address := a.reservePort()
	effects := &Effects{rig: a.rig, origin: "http://" + address, url: "http://" + address + effectPath}
	a.hub.Change(func() { a.hub.CursorText, a.effects = decimalCursor, effects })
	a.serve(address, effects)
	return a, a.hub, effects
}

// sourceAndID are ruined by any escaping, and neighbours have the same id in different sources.
func sourceAndID(position int) (source, id string) {
	return fmt.Sprintf("/wakespec/a%%20b?n=%d&x", position%2), fmt.Sprintf("tâche/%d: <é>", position/2)
}

func (e *Effects) key(position int) string {
	source, id := sourceAndID(position)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(e.rig.hub.Subscription+"/"+source+"/"+id+":0:handle:0")))
}

func nameOfEvent(position int) string {
	source, id := sourceAndID(position)
	return fmt.Sprintf("the event %q of the source %q", id, source)
}

func (e *Effects) beginRun() { e.rig.update(func() { e.run++ }) }

// Trouble gives the answer to each effect of the event at a position, the first being 1, until Mend.
// One that Stalls is held until then, and succeeds.
func (e *Effects) Trouble(position int, answer Answer) {
	e.rig.update(func() { e.troubled, e.trouble = position, &answer })
}

// Mend lets every effect succeed.
func (e *Effects) Mend() { e.rig.update(func() { e.troubled = 0 }) }

// Posts counts the attempts at the effect of the event at a position.
func (e *Effects) Posts(position int) int {
	return locked(e.rig, func() int { return len(e.postsOf(position)) })
}

func (e *Effects) postsOf(position int) []*post {
	return slices.DeleteFunc(slices.Clone(e.posts), func(p *post) bool { return p.position != position })
}

func (e *Effects) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(req.Body, maxBodyBytes))
	r := &Request{hub: e.rig.hub, Arrived: time.Now()}
	var p *post
	var count int
	e.rig.update(func() { p, count = e.notePost(r, req), len(e.posts) })

	a := e.decide(req.Context(), p)
	exchange := &check.Exchange{Method: req.Method, URL: e.origin + req.URL.RequestURI(), RequestHeader: req.Header,
		RequestBody: body, Status: a.Status, Sent: r.Arrived, Answered: time.Now()}
	if a.Status == 0 {
		exchange.Err = "the suite gave no answer"
	}
	if count < maxRecorded {
		e.rig.Record(exchange)
	}
	e.rig.update(func() { r.exchange, p.succeeded = exchange, a.Status/100 == 2 })
	if a.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(a.Status)
}

func (e *Effects) decide(ctx context.Context, p *post) Answer {
	if p.position == 0 {
		return Answer{Status: http.StatusBadRequest}
	}
	mended := func() bool { return locked(e.rig, func() bool { return e.troubled != p.position }) }
	if p.trouble != nil && !p.trouble.Stalls {
		return *p.trouble
	}
	if p.trouble != nil && !e.rig.waitUntil(ctx.Done(), forever, mended) {
		return Answer{}
	}
	successes := []int{http.StatusNoContent, http.StatusOK, http.StatusCreated, http.StatusAccepted}
	return Answer{Status: successes[p.position%len(successes)]}
}

// notePost runs under the lock, as do noteAck and violate. A post that is no event's effect has the position 0.
func (e *Effects) notePost(r *Request, req *http.Request) *post {
	hub, key := e.rig.hub, req.Header.Get("Idempotency-Key")
	p := &post{run: e.run}
	for position := 1; position <= len(hub.log); position++ {
		if hub.log[position-1] == wanted && e.key(position) == key {
			p.position = position
		}
	}
	if p.position == e.troubled {
		p.trouble = e.trouble
	}
	switch line := req.Method + " " + req.URL.RequestURI(); {
	case line != "POST "+effectPath:
		e.violate(r, "posts", "it sent something other than an effect", "POST "+effectPath, Show(line))
	case p.position == 0:
		next := e.nextEvent()
		e.violate(r, "key", "an effect has a key that is no event's",
			fmt.Sprintf("a key such as %s, for %s", e.key(next), nameOfEvent(next)), Show(key))
	}
	if len(e.posts) < maxRequests {
		e.posts = append(e.posts, p)
	}
	return p
}

// nextEvent is the oldest that is pending, or else the last.
func (e *Effects) nextEvent() int {
	hub := e.rig.hub
	if i := slices.Index(hub.log[hub.cursor:], wanted); i >= 0 {
		return hub.cursor + i + 1
	}
	return len(hub.log)
}

// noteAck asks for a 2xx in this very run, because an agent has no state by which to know of an earlier one's.
func (e *Effects) noteAck(r *Request, upTo int) {
	hub := e.rig.hub
	inThisRun := func(p *post) bool { return p.run == e.run }
	succeeded := func(p *post) bool { return inThisRun(p) && p.succeeded }
	for position := hub.cursor + 1; position <= upTo; position++ {
		posts := e.postsOf(position)
		what, expected := "it moved the cursor past "+nameOfEvent(position), "first a 2xx for that event's effect"
		switch {
		case hub.log[position-1] == unwanted || slices.ContainsFunc(posts, succeeded):
		case len(posts) == 0:
			e.violate(r, "ack-after", what, expected, "no effect was posted")
		case slices.ContainsFunc(posts, inThisRun):
			e.violate(r, "ack-after", what, expected, "the effect had failed, or had no answer yet")
		default:
			e.violate(r, "again", what, "first the effect again, with the same key", "only an earlier run posted it")
		}
	}
}

func (e *Effects) violate(r *Request, rule, what, expected, actual string) {
	if hub := e.rig.hub; len(hub.violations) < maxRecorded {
		hub.violations = append(hub.violations,
			violation{rule: rule, what: what, expected: expected, actual: actual, request: r, ofEffects: true})
	}
}
