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
)

func coreFaults() []variant {
	return slices.Concat(
		answerFaults(), badInputFaults(), cursorFaults(), infoFaults(), emitFaults(), repeatFaults(), contentFaults(), logFaults(), pageFaults(),
		subscriptionFaults(), patternFaults(), pendingFaults(), waitFaults(), pingFaults(), ackFaults(), absenceFaults(),
	)
}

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
func (r *rig) whenRefused(on route, code string, instead func(x *exchange, refused *answer) *answer) {
	r.on(on, func(x *exchange) *answer {
		a := x.forward()
		if a.code() != code {
			return a
		}
		return instead(x, a)
	})
}

// repairs makes the hub take a body that it should refuse as invalid, by mending it first.
func repairs(on route, mend func(body object)) func(*rig) {
	return func(r *rig) {
		r.whenRefused(on, "invalid_request", func(x *exchange, _ *answer) *answer {
			x.edit(mend)
			return x.forward()
		})
	}
}

// refuses makes the hub turn some requests away as invalid.
func refuses(on route, unwanted func(x *exchange) bool) func(*rig) {
	return refusesWith(http.StatusBadRequest, "invalid_request", on, unwanted)
}

func refusesWith(status int, code string, on route, unwanted func(x *exchange) bool) func(*rig) {
	return func(r *rig) {
		r.on(on, func(x *exchange) *answer {
			if unwanted(x) && !r.isStranger(x) {
				return refusal(status, code)
			}
			return x.forward()
		})
	}
}

// isStranger reports whether the hub would refuse the caller, whatever the request held.
func (r *rig) isStranger(x *exchange) bool {
	if r.config.Open || x.token() == r.config.OperatorToken {
		return false
	}
	empty := x.another(x.Method, x.URL.Path+"?limit=0&timeout=none", nil)
	empty.body = []byte("?")
	return empty.forward().status != http.StatusBadRequest
}

func changesStatus(on route, from, to int) func(*rig) {
	return func(r *rig) {
		r.after(on, func(_ *exchange, a *answer) {
			if a.status == from {
				a.status = to
			}
		})
	}
}

// respells changes a parameter of the query, where it is given. An empty result removes it.
func respells(on route, name string, to func(value string) string) func(*rig) {
	return func(r *rig) {
		r.before(on, func(x *exchange) {
			if value := x.param(name); !x.hasParam(name) || to(value) == value {
				return
			} else if to(value) == "" {
				x.setParam(name)
			} else {
				x.setParam(name, to(value))
			}
		})
	}
}

// eventsAfter reads the log as the hub's store has it.
func (r *rig) eventsAfter(ctx context.Context, after hub.Seq, limit int) []hub.Event {
	batch, _ := r.config.Store.Scan(ctx, hub.Query{After: after, Limit: limit}) // a store that fails shows none
	return batch.Events
}

func (r *rig) endOfLog(ctx context.Context) hub.Seq {
	_, head, _ := r.config.Store.Bounds(ctx)
	return head
}

// setCursor moves a subscription's cursor, in either direction and without any of the hub's checks.
func (r *rig) setCursor(ctx context.Context, id string, to hub.Seq) {
	_, _ = r.config.Store.Update(ctx, id, func(s *hub.Subscription) error { // one that is gone has no cursor
		s.Cursor, s.Clear = to, 0
		return nil
	})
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
	return time.Duration(min(s, 120) * float64(time.Second))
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

// keepEvents removes the other events from a page.
func keepEvents(page object, keep func(i int, event object) bool) {
	kept := []any{}
	for i, event := range page.children("events") {
		if keep(i, event) {
			kept = append(kept, event)
		}
	}
	page["events"] = kept
}

// nesting is how many levels of arrays and objects a JSON text opens.
func nesting(text []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
			deepest = max(deepest, depth)
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	return deepest
}
