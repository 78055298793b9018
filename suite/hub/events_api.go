package hub

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

type cursor = check.Cursor

// event is one that was read, or the receipt of one that was emitted.
type event struct {
	ID, Source, Type, Time string
	Seq                    cursor
	Data                   json.RawMessage
	// raw is the event as the hub wrote it.
	raw json.RawMessage
}

func (e *event) UnmarshalJSON(data []byte) error {
	type members event
	_ = json.Unmarshal(data, (*members)(e)) // see as
	e.raw = append(json.RawMessage(nil), data...)
	return nil
}

// member returns the JSON of an attribute, or nil.
func (e event) member(name string) json.RawMessage {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(e.raw, &members)
	return members[name]
}

func seqsOf(events []event) []cursor {
	seqs := make([]cursor, len(events))
	for i, e := range events {
		seqs[i] = e.Seq
	}
	return seqs
}

type page struct {
	Events  []event
	Cursor  cursor
	HasMore bool `json:"has_more"`
}

// draft is an event of the check's usual type, with these attributes.
func (h *session) draft(attributes ...object) object {
	return merged(object{"type": h.name()}, merged(attributes...))
}

// ofType is the attribute for another type of the check's own.
func (h *session) ofType(parts ...string) object { return object{"type": h.name(parts...)} }

func (h *session) emit(attributes ...object) event {
	return receipt(h.post("/events", h.draft(attributes...)))
}

func receipt(a *answer) event {
	e := as[event](a.need("emit-accepted", http.StatusCreated))
	if e.Seq == "" {
		a.blocks("emit-accepted", "{id, seq}", "no seq")
	}
	a.h.mu.Lock()
	defer a.h.mu.Unlock()
	if _, repeated := a.h.emits[e.Seq]; !repeated && a.Status == http.StatusCreated {
		a.h.emits[e.Seq] = emission{e.ID, a.began, a.Answered}
	}
	return e
}

// emission says when an event joined the log: between these two times.
type emission struct {
	id             string
	sent, answered time.Time
}

func (h *session) emitOf(e event) (emission, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known, ok := h.emits[e.Seq]
	return known, ok && known.id == e.ID
}

// vetPage reports a page that is wrong in itself under the requirement that it breaks, before a check compares it and blames its own.
func vetPage(a *answer, p page, after cursor) {
	var latest emission
	for _, e := range p.Events {
		emit, known := a.h.emitOf(e)
		switch {
		case !known:
		case e.Seq == after:
			a.blocks("page-after", "only events after "+string(after), "the event at that position too")
		case emit.answered.Before(latest.sent):
			a.blocks("page-order", fmt.Sprintf("the event %s before %s, which was sent only after it had been accepted", emit.id, latest.id), "the other order")
		case emit.sent.After(latest.sent):
			latest = emit
		}
	}
}

func matchesAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return text == pattern || isPrefix && strings.HasPrefix(text, prefix)
	})
}

// emitSeveral emits one after another, so the order is known.
func (h *session) emitSeveral(n int) []event {
	events := make([]event, n)
	for i := range events {
		events[i] = h.emit(object{"data": object{"n": i}})
	}
	return events
}

// burst emits many at once, so the order is not known.
func (h *session) burst(n int) []event {
	events := make([]event, n)
	h.spread(n, func(i int) { events[i] = h.emit() })
	return events
}

// mark returns a position just before the events that the check emits next.
func (h *session) mark() cursor { return h.emit(object{"type": "wakespec.mark"}).Seq }

// query writes the parameters that are not zero.
func query(after cursor, limit int, types ...string) string {
	values := url.Values{}
	if after != "" {
		values.Set("after", string(after))
	}
	if limit != 0 {
		values.Set("limit", strconv.Itoa(limit))
	}
	if len(types) > 0 {
		values.Set("types", strings.Join(types, ","))
	}
	if len(values) == 0 {
		return ""
	}
	return "?" + strings.ReplaceAll(values.Encode(), "+", "%20")
}

// reader asks for the page after a position.
type reader func(after cursor) *answer

// log reads events of these types, by default of the check's usual one.
func (h *session) log(limit int, types ...string) reader {
	if len(types) == 0 {
		types = []string{h.name()}
	}
	return func(after cursor) *answer {
		a := h.operator().get("/events"+query(after, limit, types...)).need("page-format", http.StatusOK)
		for _, e := range as[page](a).Events {
			if e.Type != "" && !matchesAny(types, e.Type) {
				a.blocks("log-types", "only events of the types asked for", fmt.Sprintf("one of the type %q", e.Type))
			}
		}
		return a
	}
}

// walk visits page after page until the last, or until visit returns false, and returns where to continue.
func (read reader) walk(after cursor, visit func(page, *answer) bool) cursor {
	seen := map[cursor]bool{}
	for {
		a := read(after)
		p := as[page](a)
		if p.Events == nil || p.Cursor == "" {
			a.blocks("page-format", "{events, cursor}", "another body")
		}
		if p.HasMore && p.Cursor == after {
			a.blocks("page-progress", "a cursor that has moved, since has_more is true", "the cursor that was sent")
		}
		vetPage(a, p, after)
		for _, e := range p.Events {
			if seen[e.Seq] {
				a.blocks("page-after", "each event once", fmt.Sprintf("the event with seq %s again", e.Seq))
			}
			seen[e.Seq] = true
		}
		if after = p.Cursor; !visit(p, a) || !p.HasMore {
			return after
		}
	}
}

// all reads to the end.
func (read reader) all(after cursor) []event {
	events, _ := read.until(after, func([]event) bool { return false })
	return events
}

// until reads pages until there are enough events, or no more, and returns where to continue.
func (read reader) until(after cursor, enough func([]event) bool) (events []event, next cursor) {
	next = read.walk(after, func(p page, _ *answer) bool {
		events = append(events, p.Events...)
		return !enough(events)
	})
	return events, next
}

// first reads at least n events, if there are as many.
func (read reader) first(n int) []event {
	events, _ := read.until("", func(events []event) bool { return len(events) >= n })
	return events
}

// logged returns the events of the check's usual type after a position.
func (h *session) logged(after cursor) []event { return h.log(0).all(after) }

// readBack emits a body and returns the event as the log has it.
func (h *session) readBack(body any) event {
	start := h.mark()
	return h.find(start, h.post("/events", body))
}

// find returns the one event of the check's usual type after a position, given the answer to its emit.
func (h *session) find(after cursor, emitted *answer) event {
	receipt(emitted)
	events := h.logged(after)
	if len(events) != 1 {
		h.Blocked("read-after-write", "the log, after one emit\n"+check.Contrast("that event", showSeqs(seqsOf(events), 0)))
	}
	return events[0]
}
