package hubrig

import (
	"fmt"
	"net/http"
	"slices"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/client"
)

// Reader asks for the page after a position.
type Reader func(after Cursor) *Answer

// Log reads events of these types, by default of the check's usual one.
func (h *Hub) Log(limit int, types ...string) Reader {
	if len(types) == 0 {
		types = []string{h.Name()}
	}
	return func(after Cursor) *Answer {
		a := h.Operator().Get("/events"+Query(after, limit, types...)).Need("page-format", http.StatusOK)
		for _, e := range Body[Page](a).Events {
			if e.Type != "" && !client.MatchesAny(types, e.Type) {
				a.Breaks("log-types", "only events of the types asked for", fmt.Sprintf("one of the type %q", e.Type))
			}
		}
		return a
	}
}

// WholeLog reads events of every type, other people's too.
func (h *Hub) WholeLog(limit int) Reader {
	return func(after Cursor) *Answer {
		return h.Get("/events"+Query(after, limit)).Need("page-format", http.StatusOK)
	}
}

// Walk visits page after page until the last, or until visit returns false, and returns where to continue.
func (read Reader) Walk(after Cursor, visit func(Page, *Answer) bool) Cursor {
	seen := map[Cursor]bool{}
	for {
		a := read(after)
		p := Body[Page](a)
		if p.Events == nil || p.Cursor == "" {
			a.Breaks("page-format", "{events, cursor}", "another body")
		}
		if p.HasMore && p.Cursor == after {
			a.Breaks("page-progress", "a cursor that has moved, since has_more is true", "the cursor that was sent")
		}
		vetPage(a, p, after)
		for _, e := range p.Events {
			if seen[e.Seq] {
				a.Breaks("page-after", "each event once", fmt.Sprintf("the event with seq %s again", e.Seq))
			}
			seen[e.Seq] = true
		}
		if after = p.Cursor; !visit(p, a) || !p.HasMore {
			return after
		}
	}
}

// vetPage reports a page that is wrong in itself under the requirement that it breaks, before a check compares it and
// blames its own.
func vetPage(a *Answer, p Page, after Cursor) {
	var latest emission
	for _, e := range p.Events {
		emit, known := a.Hub.emitOf(e)
		switch {
		case !known:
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

// All reads to the end.
func (read Reader) All(after Cursor) []Event {
	events, _ := read.Until(after, func([]Event) bool { return false })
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
func (h *Hub) Logged(after Cursor) []Event { return h.Log(0).All(after) }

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
