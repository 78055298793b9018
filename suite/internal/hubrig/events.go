package hubrig

import (
	"net/http"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
)

// What a hub sends, as the suite reads it.
type (
	Cursor = check.Cursor
	Event  = client.Event
	Page   = client.Page
	View   = client.Subscription
	Ping   = client.Ping
	Key    = client.Key
)

// Query writes the parameters of a read that are not zero.
var Query = client.Query

func SeqsOf(events []Event) []Cursor {
	seqs := make([]Cursor, len(events))
	for i, e := range events {
		seqs[i] = e.Seq
	}
	return seqs
}

// Draft is an event of the check's usual type, with these attributes.
func (h *Hub) Draft(attributes ...Object) Object {
	return Merged(Object{"type": h.Name()}, Merged(attributes...))
}

// OfType is the attribute for another type of the check's own.
func (h *Hub) OfType(parts ...string) Object { return Object{"type": h.Name(parts...)} }

func (h *Hub) Emit(attributes ...Object) Event {
	return Receipt(h.Post("/events", h.Draft(attributes...)))
}

func Receipt(a *Answer) Event {
	e := Body[Event](a.Need("emit-accepted", http.StatusCreated))
	if e.Seq == "" {
		a.Breaks("emit-accepted", "{id, seq}", "no seq")
	}
	if a.Status == http.StatusCreated {
		a.Hub.emits.LoadOrStore(e.Seq, emission{e.ID, a.Began, a.Answered})
	}
	return e
}

// emission says when an event joined the log: between these two times.
type emission struct {
	id             string
	sent, answered time.Time
}

func (h *Hub) emitOf(e Event) (emission, bool) {
	stored, ok := h.emits.Load(e.Seq)
	known, _ := stored.(emission)
	return known, ok && known.id == e.ID
}

// EmitSeveral emits one after another, so the order is known.
func (h *Hub) EmitSeveral(n int) []Event {
	events := make([]Event, n)
	for i := range events {
		events[i] = h.Emit(Object{"data": Object{"n": i}})
	}
	return events
}

// Burst emits many at once, so the order is not known.
func (h *Hub) Burst(n int) []Event {
	events := make([]Event, n)
	h.Spread(n, func(i int) { events[i] = h.Emit() })
	return events
}

// Mark returns a position just before the events that the check emits next.
func (h *Hub) Mark() Cursor { return h.Emit(Object{"type": "wakespec.mark"}).Seq }
