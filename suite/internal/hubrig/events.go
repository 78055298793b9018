package hubrig

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/transport"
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

func SeqsOf(events []Event) []Cursor { return Map(events, func(e Event) Cursor { return e.Seq }) }

// MissingFrom lists the positions of the wanted events that a read lacks.
func MissingFrom(read, want []Event) []Cursor {
	seqs := SeqsOf(read)
	return slices.DeleteFunc(SeqsOf(want), func(seq Cursor) bool { return slices.Contains(seqs, seq) })
}

// Draft is an event of the check's usual type and source, with these attributes. An emitter key stamps its own source.
func (h *Hub) Draft(attributes ...Object) Object {
	_, stamps := h.stamps.Load(h.Token)
	if stamps || h.Keys != nil && !h.Keys.NamesAreSources {
		return Merged(h.OfType(), Merged(attributes...))
	}
	return Merged(h.OfType(), h.From(), Merged(attributes...))
}

// RoomForData is how many bytes of data fit in the largest event that the hub takes, or in one of at most so many.
func (h *Hub) RoomForData(most int) int {
	const forAttributes = 1000
	return min(max(h.MaxEventBytes, check.LeastEventBytes), most) - forAttributes
}

// Written is a Draft whose data is sent exactly as it is written, even where that is no JSON.
func (h *Hub) Written(data string, attributes ...Object) string {
	return strings.TrimSuffix(string(Encode(h.Draft(attributes...))), "}") + `,"data":` + data + "}"
}

// OfType is the attribute for another type of the check's own.
func (h *Hub) OfType(parts ...string) Object { return Object{"type": h.Name(parts...)} }

// From is the attribute for a source of the check's own.
func (h *Hub) From(parts ...string) Object { return Object{"source": h.Name(parts...)} }

// WithID is the attributes by which the hub knows an event again: this id, and the check's usual source.
func (h *Hub) WithID(id string) Object { return Object{"source": h.Name(), "id": id} }

func (h *Hub) TryEmit(attributes ...Object) *Answer { return h.Post("/events", h.Draft(attributes...)) }

// TryEmitBinary sends a BinaryRequest.
func (h *Hub) TryEmitBinary(attributes Object, body string, header ...string) *Answer {
	return h.Send(h.BinaryRequest(attributes, body, header...))
}

// BinaryRequest uses the CloudEvents binary mode. It takes further pairs of a header's name and value.
func (h *Hub) BinaryRequest(attributes Object, body string, header ...string) transport.Request {
	for name, value := range h.Draft(Object{"specversion": "1.0"}, attributes) {
		header = append(header, "Ce-"+name, fmt.Sprint(value))
	}
	return EmitRequest(body, header...)
}

func (h *Hub) Emit(attributes ...Object) Event { return Receipt(h.TryEmit(attributes...)) }

// EmitType emits an event of another type of the check's own.
func (h *Hub) EmitType(parts ...string) Event { return h.Emit(h.OfType(parts...)) }

// EmitTypes emits an event of each type, one after another.
func (h *Hub) EmitTypes(types ...string) []Event {
	return Map(types, func(eventType string) Event { return h.Emit(Object{"type": eventType}) })
}

// Receipt is a step of the set-up: the answer to an emit has accepted it. The event has only its id and seq.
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
func (h *Hub) Mark() Cursor { return h.Emit(h.MarkEvent()).Seq }

// MarkEvent has a type and a source that none of the check's own prefixes match.
func (h *Hub) MarkEvent() Object {
	name := h.HubEnv.Name(check.NewUnique(h.Run))
	if _, hasSource := h.Draft()["source"]; hasSource {
		return Object{"type": name, "source": name}
	}
	return Object{"type": name}
}

// Reader asks for the page after a position.
type Reader func(after Cursor) *Answer

// Log reads events of these types, by default of the check's usual one.
func (h *Hub) Log(limit int, types ...string) Reader {
	if len(types) == 0 {
		types = []string{h.Name()}
	}
	return func(after Cursor) *Answer {
		if after == "" {
			h.readsHistory.Store(true)
		}
		a := h.Operator().Get("/events"+Query(after, limit, types...)).Need("page-format", http.StatusOK)
		for _, e := range a.Page().Events {
			if e.Type != "" && !client.MatchesAny(types, e.Type) {
				a.Breaks("log-types", "only events of the types asked for", fmt.Sprintf("one of the type %q", e.Type))
			}
		}
		return a
	}
}

// LogPage asks for one page of the check's usual type, for the spec to judge.
func (h *Hub) LogPage(after Cursor, limit int) *Answer {
	return h.Get("/events" + Query(after, limit, h.Name()))
}

// WholeLog reads events of every type, other people's too.
func (h *Hub) WholeLog(limit int) Reader {
	h.readsHistory.Store(true)
	return func(after Cursor) *Answer {
		return h.Get("/events"+Query(after, limit)).Need("page-format", http.StatusOK)
	}
}

// Walk visits page after page until the last, or until visit returns false, and returns where to continue.
func (read Reader) Walk(after Cursor, visit func(Page, *Answer) bool) Cursor {
	seen := map[Cursor]bool{}
	for empty := 0; ; {
		a := read(after)
		p := a.Page()
		if p.Events == nil || p.Cursor == "" {
			a.Breaks("page-format", "{events, cursor}", "another body")
		}
		if p.HasMore && p.Cursor == after {
			a.Breaks("page-progress", "a cursor that has moved, since has_more is true", "the cursor that was sent")
		}
		if empty++; len(p.Events) > 0 {
			empty = 0
		} else if empty == client.MaxEmptyPages {
			a.isEndless()
		} else if empty == client.FewEmptyPages && !a.Hub.Allowance.Alone {
			a.Hub.Troubled(check.Flood)
			a.Hub.Hindered("%s: %d empty pages in a row", a, empty)
		}
		vetPage(a, p, after)
		for _, e := range p.Events {
			if seen[e.Seq] {
				a.Breaks("page-after", "each event once", fmt.Sprintf("the event with seq %s again", e.Seq))
			}
			seen[e.Seq] = true
		}
		after = p.Cursor
		if !visit(p, a) || !p.HasMore {
			return after
		}
	}
}

// isEndless ends a check that gets nothing but empty pages. A long log can give as many, but not a run's own events.
func (a *Answer) isEndless() {
	a.Hub.Troubled(check.Flood)
	if a.Hub.readsHistory.Load() {
		a.Hub.Inconclusive("%s: %v", a, client.ErrEndless)
	}
	a.Breaks("page-progress", "pages that come to an end", client.ErrEndless.Error())
}

// vetPage reports a page that is wrong in itself under the requirement that it breaks, before a check compares it and
// blames its own.
func vetPage(a *Answer, p Page, after Cursor) {
	var latest emission
	for _, e := range p.Events {
		stored, _ := a.Hub.emits.Load(e.Seq)
		switch emit, known := stored.(emission); {
		case !known || emit.id != e.ID:
		case e.Seq == after:
			a.Breaks("page-after", "only events after "+string(after), "the event at that position too")
		case emit.answered.Before(latest.sent):
			a.Breaks("page-order", fmt.Sprintf("the event %s before %s, which was sent only after it had been accepted",
				emit.id, latest.id), "the other order")
		case emit.sent.After(latest.sent):
			latest = emit
		}
	}
}

// ToEnd reads to the end, and returns where to continue.
func (read Reader) ToEnd(after Cursor) (events []Event, next Cursor) {
	return read.Until(after, func([]Event) bool { return false })
}

// All is the events of ToEnd.
func (read Reader) All(after Cursor) []Event {
	events, _ := read.ToEnd(after)
	return events
}

// Until reads pages until there are enough events, or no more, and returns where to continue.
func (read Reader) Until(after Cursor, enough func([]Event) bool) (events []Event, next Cursor) {
	next = read.Walk(after, func(p Page, _ *Answer) bool {
		events = append(events, p.Events...)
		return !enough(events)
	})
	return events, next
}

// First reads at least n events, if there are as many.
func (read Reader) First(n int) []Event {
	events, _ := read.Until("", func(events []Event) bool { return len(events) >= n })
	return events
}

// Logged returns the events of the check's usual type after a position.
// A run that may not read the log gets them from a subscription.
func (h *Hub) Logged(after Cursor) []Event {
	if h.Keys == nil {
		return h.Log(0).All(after)
	}
	sub := h.Operator().Subscribe(FromStart())
	sub.Read() // a read may not pass an event that was never returned
	return sub.Reader(0).All(after)
}

// ReadBack emits a body and returns the event as the log has it.
func (h *Hub) ReadBack(body any) Event {
	start := h.Mark()
	return h.Find(start, h.Post("/events", body))
}

// Find returns the one event of the check's usual type after a position, given the answer to its emit.
func (h *Hub) Find(after Cursor, emitted *Answer) Event {
	Receipt(emitted)
	events := h.Logged(after)
	h.Under("read-after-write").Expect(events).To(HaveLen(1), "the log, after one emit")
	return events[0]
}

// NeedSameEvents asserts that a read gave exactly the events that were emitted, in whatever order.
func NeedSameEvents(hub *Hub, read, emitted []Event) {
	bySeq := func(events []Event) []Cursor { return slices.Sorted(slices.Values(SeqsOf(events))) }
	if !slices.Equal(bySeq(read), bySeq(emitted)) {
		hub.Breaks("page-complete", "reading what was emitted",
			fmt.Sprintf("those %d events", len(emitted)), ShowSeqs(SeqsOf(read), 0))
	}
}
