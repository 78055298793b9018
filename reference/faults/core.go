package faults

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// A notebook is what a variant remembers by name. The zero value is ready, and safe for concurrent use.
type notebook[V any] struct {
	mu    sync.Mutex
	pages map[string]V
}

func (n *notebook[V]) get(name string) V {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.pages[name]
}

// change returns the value as it was before.
func (n *notebook[V]) change(name string, to func(V) V) V {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pages == nil {
		n.pages = map[string]V{}
	}
	was := n.pages[name]
	n.pages[name] = to(was)
	return was
}

func (n *notebook[V]) swap(name string, value V) V { return n.change(name, func(V) V { return value }) }

// whenRefused answers in the hub's stead where it refused a request with that code.
func whenRefused(on route, code string, instead func(x *exchange, refused *answer) *answer) func(*rig) {
	hasCode := func(a *answer) bool { return a.code() == code }
	return afterIf(on, hasCode, func(x *exchange, a *answer) { *a = *instead(x, a) })
}

// repairs makes the hub take a body that it should refuse as invalid, by mending it first.
func repairs(on route, mend func(body object)) func(*rig) {
	return whenRefused(on, "invalid_request", func(x *exchange, _ *answer) *answer {
		x.edit(mend)
		return x.forward()
	})
}

// refuses makes the hub turn some requests away as invalid.
func refuses(on route, unwanted func(x *exchange) bool) func(*rig) {
	return refusesWith(http.StatusBadRequest, "invalid_request", on, unwanted)
}

func refusesWith(status int, code string, on route, unwanted func(x *exchange) bool) func(*rig) {
	return intercept(on, func(x *exchange) *answer {
		if unwanted(x) && !x.isStranger() {
			return refusal(status, code)
		}
		return x.forward()
	})
}

// isStranger reports whether the hub would refuse the caller, whatever the request held.
func (x *exchange) isStranger() bool {
	if x.rig.config.Open || x.token() == x.rig.config.OperatorToken {
		return false
	}
	empty := x.another(x.Method, x.URL.Path+"?limit=0&timeout=none", nil)
	empty.body = []byte("?")
	return empty.forward().status != http.StatusBadRequest
}

func changesStatus(on route, from, to int) func(*rig) {
	return afterIf(on, hasStatus(from), func(_ *exchange, a *answer) { a.status = to })
}

// respells changes a parameter of the query, where it is given. An empty result removes it.
func respells(on route, name string, to func(value string) string) func(*rig) {
	return before(on, func(x *exchange) {
		if value := x.param(name); !x.hasParam(name) || to(value) == value {
			return
		} else if to(value) == "" {
			x.setParam(name)
		} else {
			x.setParam(name, to(value))
		}
	})
}

func (x *exchange) endOfLog() hub.Seq {
	_, head, _ := x.rig.config.Store.Bounds(x.Context())
	return head
}

// setCursor moves a subscription's cursor, in either direction and without any of the hub's checks.
func (r *rig) setCursor(ctx context.Context, id string, to hub.Seq) {
	r.amendSub(ctx, id, func(s *hub.Subscription) { s.Cursor, s.Clear = to, 0 })
}

func (x *exchange) setCursor(to hub.Seq) { x.rig.setCursor(x.Context(), x.id(), to) }

func (x *exchange) amendSub(amend func(*hub.Subscription)) {
	x.rig.amendSub(x.Context(), x.id(), amend)
}

// leaveOut keeps some events from the searches that a route causes.
func (r *rig) leaveOut(on route, hidden func(hub.Event) bool) {
	layer := r.store()
	layer.scan = func(ctx context.Context, q hub.Query) (hub.Batch, error) {
		batch, err := layer.Store.Scan(ctx, q)
		if during(ctx, on) {
			batch.Events = slices.DeleteFunc(batch.Events, hidden)
		}
		return batch, err
	}
}

// indexAs changes the attributes by which the hub finds and compares an event, but not the event that is read.
func (r *rig) indexAs(change func(*hub.Event)) {
	layer := r.store()
	layer.append = func(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
		indexed := e
		change(&indexed)
		stored, added, err := layer.Store.Append(ctx, indexed)
		if stored.ID = e.ID; stored.Type == indexed.Type && stored.Subject == indexed.Subject {
			stored.Type, stored.Subject = e.Type, e.Subject
		}
		return stored, added, err
	}
}

// look gets the subscription in the request's path.
func (x *exchange) look() *answer {
	return x.another(http.MethodGet, "/subscriptions/"+x.id(), nil).forward()
}

// timeout is that of a wait, or 0 where it has none that is valid.
func (x *exchange) timeout() time.Duration {
	text := strings.TrimSuffix(x.param("timeout"), "s")
	s, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(text, "0123456789.") != "" {
		return 0
	}
	return delay.Seconds(min(s, 120))
}

// pollNow is the same wait with a timeout of 0.
func (x *exchange) pollNow() *answer {
	return x.another(http.MethodGet, x.URL.Path+"?timeout=0", nil).forward()
}

// seqOf reads a cursor of the reference hub.
func seqOf(cursor string) (hub.Seq, bool) {
	n, err := strconv.ParseInt(cursor, 10, 64)
	return hub.Seq(n), err == nil && n >= 0 && cursorOf(hub.Seq(n)) == cursor
}

func cursorOf(seq hub.Seq) string { return strconv.FormatInt(int64(seq), 10) }

// swapping replaces one text with another, and leaves the rest.
func swapping(text, with string) func(string) string {
	return func(given string) string {
		if given == text {
			return with
		}
		return given
	}
}

// defaults gives a member to the request bodies that lack it.
func defaults(on route, name string, value any) func(*rig) {
	return editRequest(on, func(body object) {
		if !body.has(name) {
			body[name] = value
		}
	})
}
