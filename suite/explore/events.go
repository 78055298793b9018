package explore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// maxPagesRead ends a read early, which no requirement minds: a log may be huge, and its pages empty.
const maxPagesRead = 8

type receipt struct {
	ID  string
	Seq check.Cursor
}

type pageAnswer struct {
	Events  []json.RawMessage
	Cursor  check.Cursor
	HasMore bool `json:"has_more"`
}

func (w *world) emit() {
	e := &event{typ: w.name + oneOf(w.c, sampleTypes...), source: w.name + oneOf(w.c, sampleSources...),
		subject: oneOf(w.c, "", "s", "t", "s/1"), data: oneOf(w.c, samplePayloads...)}
	e.sent = object{"type": e.typ, "source": e.source}
	if e.subject != "" {
		e.sent["subject"] = e.subject
	}
	if e.data.json != "" {
		e.sent["data"] = json.RawMessage(e.data.json)
	}
	if w.c.rarely(2) {
		e.id = fmt.Sprint("e", len(w.events)+1)
		e.sent["id"] = e.id
	}
	if w.c.rarely(5) {
		e.sent["colour"], e.sent["hops"] = "red", 3
	}
	if w.c.rarely(5) {
		// Neither may bear on an event's place in the log, or on a batch window.
		e.sent["time"], e.sent["seq"] = fmt.Sprintf("%d-01-05T09:30:00Z", 2020-len(w.events)), "1"
	}
	r := request{method: http.MethodPost, target: "/events", token: operator}
	if emitter := w.chooseKey(true); emitter != nil {
		if r.token = emitter.token; w.c.rarely(2) {
			delete(e.sent, "source")
			e.source = emitter.source
		}
		if r.body = marshal(e.sent); !w.mayEmit(r, emitter, e) {
			return
		}
	}
	r.body = marshal(e.sent)
	w.appendEvent(w.send(r), e, "emit-accepted")
}

func (w *world) appendEvent(answer *record, e *event, requirement string) {
	answer.expect(requirement, created)
	got := decode[receipt](answer)
	if e.id != "" {
		same("emit-accepted", "the id", e.id, got.ID)
	}
	for _, other := range w.events {
		if other.seq.text == string(got.Seq) || e.id == "" && other.id == got.ID {
			disagree("emit-accepted", "a new seq, and a new id where none was given", string(answer.ResponseBody))
		}
	}
	place := 2 * (len(w.events) + 1)
	e.id, e.arrived = got.ID, w.now
	e.seq = position{w.bind(answer, "SEQ", ".seq", string(got.Seq)), string(got.Seq), place, place}
	w.events = append(w.events, e)
}

// emitAgain sends the id of an earlier event: as a repeat, as a conflict, or from another source.
func (w *world) emitAgain() {
	named := slices.DeleteFunc(slices.Clone(w.events), func(e *event) bool { return e.sent["id"] == nil })
	if len(named) == 0 {
		return
	}
	first := oneOf(w.c, named...)
	again := maps.Clone(first.sent)
	again["source"] = first.source
	send := func() *record { return w.send(request{http.MethodPost, "/events", marshal(again), operator}) }
	switch kind := w.c.below(5); kind {
	case 0, 1:
		if kind == 1 {
			again["data"] = "changed"
		}
		answer := send()
		answer.expect("emit-repeat", ok)
		same("emit-repeat", "the id", first.id, decode[receipt](answer).ID)
		same("emit-repeat", "the seq", first.seq.text, string(decode[receipt](answer).Seq))
	case 2:
		again["type"] = first.typ + ".other"
		send().expect("emit-conflict", idConflict)
	case 3:
		again["subject"] = "other"
		send().expect("emit-conflict", idConflict)
	default:
		twin := *first
		twin.source, twin.sent, twin.firstRead = fmt.Sprint(w.name, "/twin", len(w.events)), again, nil
		again["source"] = twin.source
		w.appendEvent(send(), &twin, "emit-id-scope")
	}
}

// query joins the parameters of a read. A limit of 0 and a position without a name are left out.
func query(after position, limit int, more ...string) string {
	if after.name != "" {
		more = append(more, "after="+after.name.String())
	}
	if limit > 0 {
		more = append(more, fmt.Sprint("limit=", limit))
	}
	if len(more) == 0 {
		return ""
	}
	return "?" + strings.Join(more, "&")
}

func (w *world) read(sub *subscription) {
	limit, pages, fromCursor := oneOf(w.c, 0, 1, 2, 1000), oneOf(w.c, maxPagesRead, 1, 2), !w.c.rarely(3)
	after, by := w.choosePosition(sub), w.chooseCaller(sub)
	if fromCursor {
		after = position{}
	}
	for range pages {
		answer := w.callAs(by, sub, agentsToo, http.MethodGet, "/events"+query(after, limit), "")
		if answer == nil {
			return
		} else if w.passesUnread(sub, after) {
			answer.expect("ack-delivered-only", notDelivered)
			return
		}
		start := after
		if after.low <= sub.cursor.low {
			start = position{text: sub.cursor.text, low: sub.cursor.low}
		}
		got, next, more := w.comparePage(answer, "sub-read", w.matching(sub.filter, start), cmp.Or(after, sub.cursor), start.low, limit)
		if len(got) > 0 {
			sub.delivered = max(sub.delivered, got[len(got)-1].seq.low)
		}
		if sub.given, after = append(sub.given, next), next; !more {
			return
		}
	}
}

func (w *world) readLog() {
	f, limit := filter{types: w.own(oneOf(w.c, typePatterns...))}, oneOf(w.c, 0, 1, 2, 1000)
	var after position
	if which := w.c.below(len(w.events) + 1); which > 0 {
		after = w.events[which-1].seq
	}
	if stranger := w.chooseKey(w.c.rarely(2)); stranger != nil && w.c.rarely(2) {
		w.send(request{method: http.MethodGet, target: "/events?limit=1", token: stranger.token}).expect(refusalOf(stranger))
		return
	}
	for range maxPagesRead {
		answer := w.send(request{method: http.MethodGet, target: "/events" + query(after, limit, "types="+strings.Join(f.types, ",")), token: operator})
		if answer.Status == http.StatusGone && after.name != "" && after.low == 0 {
			return // the hub dropped old events of others between two pages
		}
		_, next, more := w.comparePage(answer, "log-types", w.matching(f, after), after, after.low, limit)
		if after = next; !more {
			return
		}
	}
}

// comparePage wants the first few of the events, and returns those and where to go on.
func (w *world) comparePage(answer *record, requirement string, events []*event, after position, low, limit int) (got []*event, next position, more bool) {
	answer.expect(requirement, ok)
	page := decode[pageAnswer](answer)
	if limit > 0 && len(page.Events) > limit {
		disagree("page-limit", fmt.Sprint("at most ", limit, " events"), fmt.Sprint(len(page.Events)))
	}
	for i, raw := range page.Events {
		if seq := seqOf(raw); i >= len(events) || seq != events[i].seq.text {
			disagree(requirement, "a page that begins the list of the events "+seqList(events), fmt.Sprintf("%q as its event number %d", seq, i+1))
		}
		events[i].compare(raw)
		low = events[i].seq.low
	}
	got, left := events[:len(page.Events)], events[len(page.Events):]
	next = position{name: w.bind(answer, "CURSOR", ".cursor", string(page.Cursor)), text: string(page.Cursor), low: low}
	if _, next.high = w.head(); len(left) > 0 {
		next.high = left[0].seq.low - 1
		same("page-complete", "with "+seqList(left)+" still to come, has_more", true, page.HasMore)
	}
	if page.HasMore && next.text == after.text {
		disagree("page-progress", "a cursor that has moved", next.text)
	}
	known := slices.IndexFunc(w.events, func(e *event) bool { return e.seq.text == next.text })
	switch {
	case len(got) == 0 && next.text == after.text:
		next.low, next.high = after.low, after.high
	case known >= 0 && w.events[known].seq.low > next.high:
		disagree("page-complete", "a cursor before the events "+seqList(left), next.text)
	case known >= 0 && w.events[known].seq.low < next.low && len(got) > 0:
		disagree("page-format", "a cursor to go on from, after the events of the page", next.text)
	case known >= 0:
		next.low, next.high = w.events[known].seq.low, w.events[known].seq.low
	}
	return got, next, page.HasMore
}

func seqOf(raw json.RawMessage) string {
	var e receipt
	_ = json.Unmarshal(raw, &e) // the schema has passed it
	return string(e.Seq)
}

func seqList(events []*event) string {
	seqs := make([]string, len(events))
	for i, e := range events {
		seqs[i] = e.seq.text
	}
	return fmt.Sprintf("%q", seqs)
}

// compare holds an event in an answer to what was sent, and to how it read before.
func (e *event) compare(raw json.RawMessage) {
	if e.firstRead != nil {
		if !sameJSON(e.firstRead, raw) {
			disagree("events-immutable", string(e.firstRead), string(raw))
		}
		return
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(raw, &members) // the schema has passed it
	if !sameJSON([]byte(e.data.json), members["data"]) {
		disagree("data-intact", "the data "+cmp.Or(e.data.json, "absent or null"), cmp.Or(string(members["data"]), "none"))
	}
	want := object{"id": e.id, "source": e.source}
	maps.Copy(want, e.sent)
	delete(want, "seq")
	var when time.Time
	if given, isGiven := want["time"]; isGiven && json.Unmarshal(members["time"], &when) == nil && when.UTC().Format(time.RFC3339Nano) == given {
		delete(want, "time") // any spelling will do
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if value := marshal(want[name]); !sameJSON([]byte(value), members[name]) {
			disagree("event-attributes-kept", name+" "+value, cmp.Or(string(members[name]), "none"))
		}
	}
	e.firstRead = raw
}

// sendInvalid sends a request that has to be refused. The later steps show whether it changed anything.
func (w *world) sendInvalid() {
	type mistake struct {
		requirement, method, target, body string
		refusal                           outcome
	}
	const get, post = http.MethodGet, http.MethodPost
	typ := `"type":"` + w.name + `.a"`
	types := `"types":["` + w.name + `.a"]`
	mistakes := []mistake{
		{"emit-invalid", post, "/events", `{"type":"` + w.name + `.a*"}`, invalid},
		{"emit-invalid", post, "/events", `{` + typ + `,"id":""}`, invalid},
		{"emit-invalid", post, "/events", `{` + typ + `,"time":"noon"}`, invalid},
		{"malformed-body", post, "/events", `{` + typ + `}}`, invalid},
		{"limit-invalid", get, "/events?limit=1001", "", invalid},
		{"cursor-malformed", get, "/events?after=no%20cursor", "", badCursor},
		{"sub-invalid", post, "/subscriptions", `{"filter":{"types":["` + w.name + `.*.a"]}}`, invalid},
		{"sub-invalid", post, "/subscriptions", `{"filter":{` + types + `},"from":"noon"}`, invalid},
		{"sub-unknown-member", post, "/subscriptions", `{"filter":{` + types + `,"colours":[]}}`, invalid},
	}
	if sub := w.chooseSubscription(); sub != nil && !sub.deleted {
		path := "/subscriptions/" + sub.id.String()
		mistakes = append(mistakes,
			mistake{"cursor-malformed", post, path + "/ack", `{"cursor":"no cursor"}`, badCursor},
			mistake{"cursor-malformed", get, path + "/events?after=no%20cursor", "", badCursor},
			mistake{"limit-invalid", get, path + "/events?limit=0", "", invalid},
			mistake{"wait-timeout-invalid", get, path + "/wait?timeout=-1", "", invalid})
		if w.claims(spec.Economics) {
			mistakes = append(mistakes,
				mistake{"cursor-malformed", post, path + "/skip", `{"cursor":"no cursor"}`, badCursor},
				mistake{"limits-range", http.MethodPatch, path, `{"park_after":7,"lease_s":86401}`, invalid},
				mistake{"patch-refused", http.MethodPatch, path, `{"park_after":7,"filter":{` + types + `}}`, invalid})
		}
	}
	m := oneOf(w.c, mistakes...)
	w.send(request{m.method, m.target, m.body, operator}).expect(m.requirement, m.refusal)
}
