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
	"github.com/wakespec/wakespec/suite/internal/client"
)

// maxPagesRead bounds a read, as the standard allows: a log may be huge, and its pages empty.
const maxPagesRead = 8

func (w *simulation) emit() {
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
	emitter := w.chooseKey(true)
	if emitter != nil && w.c.rarely(2) {
		delete(e.sent, "source")
		e.source = emitter.source
	}
	r := post("/events", marshal(e.sent)).as(tokenOf(emitter))
	if emitter != nil && !w.mayEmit(r, emitter, e) {
		return
	}
	w.appendEvent(w.send(r), e, "emit-accepted")
}

func (w *simulation) appendEvent(answer *record, e *event, requirement string) {
	answer.expect(requirement, created)
	got := decode[client.Event](answer)
	if e.id != "" {
		expectSame("emit-accepted", "the id", e.id, got.ID)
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
	for _, sub := range w.subs {
		sub.offer(e)
	}
}

// emitAgain sends the id of an earlier event: as a repeat, as a conflict, or from another source.
func (w *simulation) emitAgain() {
	named := where(w.events, func(e *event) bool { return e.sent["id"] != nil })
	if len(named) == 0 {
		return
	}
	first := oneOf(w.c, named...)
	again := maps.Clone(first.sent)
	again["source"] = first.source
	send := func() *record { return w.send(post("/events", marshal(again))) }
	switch kind := w.c.below(5); kind {
	case 0, 1:
		if kind == 1 {
			again["data"] = "changed"
		}
		answer := send()
		answer.expect("emit-repeat", ok)
		expectSame("emit-repeat", "the id", first.id, decode[client.Event](answer).ID)
		expectSame("emit-repeat", "the seq", first.seq.text, string(decode[client.Event](answer).Seq))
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

// query is client.Query for a script, with a placeholder for the position and no escapes.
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

func (w *simulation) read(sub *subscription) {
	limit, pages, fromCursor := oneOf(w.c, 0, 1, 2, 1000), oneOf(w.c, maxPagesRead, 1, 2), !w.c.rarely(3)
	after, by := w.choosePosition(sub), w.chooseCaller(sub)
	if fromCursor {
		after = position{}
	}
	for range pages {
		answer := w.callAs(by, sub, agentsToo, http.MethodGet, "/events"+query(after, limit), "")
		if answer == nil {
			return
		} else if sub.passesUnread(after) {
			answer.expect("ack-delivered-only", notDelivered)
			return
		}
		start := position{low: max(after.low, sub.cursor.low)}
		want := w.matching(sub.filter, start)
		got, next, more := w.comparePage(answer, "sub-read", want, cmp.Or(after, sub.cursor), start.low, limit)
		if len(got) > 0 {
			sub.Deliver(sub.upTo(got[len(got)-1].seq))
		}
		sub.given = append(sub.given, next)
		after = next
		if !more {
			return
		}
	}
}

func (w *simulation) readLog() {
	f, limit := filter{types: w.prefixed(oneOf(w.c, typePatterns...))}, oneOf(w.c, 0, 1, 2, 1000)
	var after position
	if which := w.c.below(len(w.events) + 1); which > 0 {
		after = w.events[which-1].seq
	}
	if stranger := w.chooseKey(w.c.rarely(2)); stranger != nil && w.c.rarely(2) {
		w.send(get("/events?limit=1").as(stranger.token)).expect(refusalOf(stranger))
		return
	}
	for range maxPagesRead {
		answer := w.send(get("/events" + query(after, limit, "types="+strings.Join(f.types, ","))))
		if answer.Status == http.StatusGone && after.name != "" && after.low == 0 {
			return // the hub dropped old events of others between two pages
		}
		_, next, more := w.comparePage(answer, "log-types", w.matching(f, after), after, after.low, limit)
		after = next
		if !more {
			return
		}
	}
}

// comparePage expects a page that holds the first of these events. It returns those, and where to go on.
func (w *simulation) comparePage(answer *record, requirement string, events []*event,
	after position, low, limit int) (got []*event, next position, more bool) {
	answer.expect(requirement, ok)
	page := decode[client.Page](answer)
	if limit > 0 && len(page.Events) > limit {
		disagree("page-limit", fmt.Sprint("at most ", limit, " events"), fmt.Sprint(len(page.Events)))
	}
	for i, shown := range page.Events {
		if seq := string(shown.Seq); i >= len(events) || seq != events[i].seq.text {
			disagree(requirement, "a page that begins the list of the events "+seqList(events),
				fmt.Sprintf("%q as its event number %d", seq, i+1))
		}
		events[i].compare(shown.Raw)
		low = events[i].seq.low
	}
	got, left := events[:len(page.Events)], events[len(page.Events):]
	next = w.bindCursor(answer, page.Cursor)
	next.low = low
	_, next.high = w.head()
	if len(left) > 0 {
		next.high = left[0].seq.low - 1
		expectSame("page-complete", "with "+seqList(left)+" still to come, has_more", true, page.HasMore)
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

// bindCursor returns the position of an answer's cursor, whose place is still to be filled in.
func (s *session) bindCursor(answer *record, cursor check.Cursor) position {
	return position{name: s.bind(answer, "CURSOR", ".cursor", string(cursor)), text: string(cursor)}
}

func seqList(events []*event) string {
	seqs := make([]string, len(events))
	for i, e := range events {
		seqs[i] = e.seq.text
	}
	return fmt.Sprintf("%q", seqs)
}

// compare checks an event in an answer against what was sent, or against how it was first read.
func (e *event) compare(raw json.RawMessage) {
	if e.firstRead != nil {
		if !sameJSON(e.firstRead, raw) {
			disagree("events-immutable", string(e.firstRead), string(raw))
		}
		return
	}
	members := client.Decode[map[string]json.RawMessage](raw)
	if !sameJSON([]byte(e.data.json), members["data"]) {
		disagree("data-intact", "the data "+cmp.Or(e.data.json, "absent or null"),
			cmp.Or(string(members["data"]), "none"))
	}
	want := object{"id": e.id, "source": e.source}
	maps.Copy(want, e.sent)
	delete(want, "seq")
	if when := client.Decode[time.Time](members["time"]); want["time"] == when.UTC().Format(time.RFC3339Nano) {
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
func (w *simulation) sendInvalid() {
	type mistake struct {
		requirement string
		request     request
		refusal     outcome
	}
	typ := `"type":"` + w.name + `.a"`
	types := `"types":["` + w.name + `.a"]`
	mistakes := []mistake{
		{"emit-invalid", post("/events", `{"type":"`+w.name+`.a*"}`), invalid},
		{"emit-invalid", post("/events", `{`+typ+`,"id":""}`), invalid},
		{"emit-invalid", post("/events", `{`+typ+`,"time":"noon"}`), invalid},
		{"malformed-body", post("/events", `{`+typ+`}}`), invalid},
		{"limit-invalid", get("/events?limit=1001"), invalid},
		{"cursor-malformed", get("/events?after=no%20cursor"), badCursor},
		{"sub-invalid", post("/subscriptions", `{"filter":{"types":["`+w.name+`.*.a"]}}`), invalid},
		{"sub-invalid", post("/subscriptions", `{"filter":{`+types+`},"from":"noon"}`), invalid},
		{"sub-unknown-member", post("/subscriptions", `{"filter":{`+types+`,"colours":[]}}`), invalid},
	}
	if sub := w.chooseSubscription(); sub != nil && !sub.Deleted {
		path := "/subscriptions/" + sub.id.String()
		mistakes = append(mistakes,
			mistake{"cursor-malformed", post(path+"/ack", `{"cursor":"no cursor"}`), badCursor},
			mistake{"cursor-malformed", get(path + "/events?after=no%20cursor"), badCursor},
			mistake{"limit-invalid", get(path + "/events?limit=0"), invalid},
			mistake{"wait-timeout-invalid", get(path + "/wait?timeout=-1"), invalid})
		if w.claims(spec.Economics) {
			patchWith := func(body string) request { return request{http.MethodPatch, path, body, operator} }
			mistakes = append(mistakes,
				mistake{"cursor-malformed", post(path+"/skip", `{"cursor":"no cursor"}`), badCursor},
				mistake{"limits-range", patchWith(`{"park_after":7,"lease_s":86401}`), invalid},
				mistake{"patch-refused", patchWith(`{"park_after":7,"filter":{` + types + `}}`), invalid})
		}
	}
	m := oneOf(w.c, mistakes...)
	w.send(m.request).expect(m.requirement, m.refusal)
}
