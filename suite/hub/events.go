package hub

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

func eventChecks() []check.Check {
	return []check.Check{
		define("events/accepted", "emit-accepted", "a new event gets 201, its id and a position of its own", func(h *session) {
			seen := map[cursor]bool{}
			longest := h.name("é") + strings.Repeat("é", 255-len([]rune(h.name("é"))))
			for _, eventType := range []string{h.name(), h.name(), h.name("With Space/€:+&"), longest} {
				a := h.post("/events", object{"type": eventType})
				Expect(a).To(haveStatus(201), "emitting an event that has only a type, of %d characters in %d bytes", len([]rune(eventType)), len(eventType))
				e := receipt(a)
				Expect(seen[e.Seq]).To(be(false), "whether an earlier event has the seq %s", e.Seq)
				seen[e.Seq] = true
			}
		}),

		define("events/bad-type", "emit-invalid", "an event with a missing or malformed type is refused", func(h *session) {
			tooLong := h.name("x") + strings.Repeat("x", 256-len(h.name("x")))
			bodies := []object{{"data": h.name()}}
			for _, bad := range []any{123, nil, "", true, list(h.name()), tooLong, h.name("a,b"), h.name("*"), h.name("a*b"), h.name("a\nb"), h.name("a\x00b"), h.name("a\x7fb")} {
				bodies = append(bodies, object{"type": bad})
			}
			expectNotStored(h, bodies)
		}),

		define("events/bad-attributes", "emit-invalid", "an event with a malformed attribute is refused", func(h *session) {
			var bodies []object
			for _, bad := range []object{{"id": 7}, {"id": ""}, {"source": 7}, {"source": ""}, {"subject": object{}}, {"subject": ""},
				{"time": "yesterday"}, {"time": "2026-13-45T25:61:61Z"}, {"time": 1700000000}, {"specversion": "0.3"}} {
				bodies = append(bodies, h.draft(bad))
			}
			expectNotStored(h, bodies)
		}),

		define("events/completed", "event-completed", "the hub fills in what the producer left out", func(h *session) {
			start := h.mark()
			first, second := h.emit(), h.emit()
			Expect(second.ID != first.ID).To(be(true), "whether two events got different ids")
			events := h.logged(start) // the schema asks for each attribute
			if len(events) != 2 {
				h.Blocked("read-after-write", "the log, after two emits\n"+check.Contrast("two events", showSeqs(seqsOf(events), 0)))
			}
			Expect(events[0].ID).To(be(first.ID), "the id in the log, against the emit's answer")
			Expect(events[0].Type).To(be(h.name()), "the type")
		}),

		define("events/attributes-kept", "event-attributes-kept", "attributes and extensions read back as they were given", func(h *session) {
			given := h.draft(object{"specversion": "1.0", "id": h.Unique + "/é 1", "source": "https://example.com/" + h.name(), "subject": "a/b c€",
				"datacontenttype": "application/json", "dataschema": "https://example.com/schema.json", "data": object{},
				"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "attempt2": 3, "urgent": false})
			const instant = "2021-03-04T05:06:07.25+02:00"
			e := h.readBack(merged(given, object{"time": instant}))
			for name, value := range sortedMembers(given) {
				Expect(e.member(name)).To(beJSON(value), "the attribute %s", name)
			}
			want, _ := time.Parse(time.RFC3339, instant)
			if got, _ := time.Parse(time.RFC3339, e.Time); !got.Equal(want) {
				h.Fail("the attribute time", "the instant "+instant, e.Time)
			}
		}),

		define("events/seq-is-the-hubs", "event-attributes-kept", "a producer cannot set seq", func(h *session) {
			start := h.mark()
			a := h.post("/events", h.draft(object{"seq": start}))
			Expect(a).To(beAccepted(), "emitting an event that names a seq")
			e := h.find(start, a)
			Expect(e.Seq).To(be(receipt(a).Seq), "the seq in the log, against the emit's answer")
			Expect(e.Seq).NotTo(be(start), "the seq")
			Expect(strings.Count(string(e.raw), `"seq"`)).To(be(1), "how often the event has the member seq")
		}),

		define("events/repeat", "emit-repeat", "a repeat gets the first answer, appends nothing and wakes nobody", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			original := h.draft(object{"id": h.Unique, "source": h.name(), "subject": "s", "data": 1})
			first := receipt(h.post("/events", original))
			sub.catchUp()
			h.emit(h.ofType("between"), object{"id": "between", "source": h.name()})

			for _, repeat := range []object{original, merged(original, object{"data": 2, "time": "2021-01-01T00:00:00Z"})} {
				a := h.post("/events", repeat)
				Expect(a).To(haveStatus(200), "emitting the same source and id again")
				Expect(as[event](a).Seq).To(be(first.Seq), "the repeat's seq")
				Expect(as[event](a).ID).To(be(first.ID), "the repeat's id")
			}
			Expect(sub.poll()).To(beNoWake(), "a wait after the repeats")
			Expect(h.logged(start)).To(beEvents(first), "the log")
		}),

		define("events/id-scope", "emit-id-scope", "the same id from another source is another event", func(h *session) {
			start := h.mark()
			var events []event
			// The later pairs are alike once they are joined, or once case is ignored.
			for _, pair := range [][2]string{{"a", "1"}, {"b", "1"}, {"c/d", "e"}, {"c", "d/e"}, {"f", "gh"}, {"fg", "h"}, {"i:j", "k"}, {"i", "j:k"}, {"l", "m"}, {"l", "M"}} {
				a := h.post("/events", h.draft(object{"source": h.name(pair[0]), "id": pair[1]}))
				Expect(a).To(beAccepted(), "emitting a new pair of source and id")
				events = append(events, receipt(a))
			}
			Expect(h.logged(start)).To(beEvents(events...), "the log")
		}),

		define("events/id-conflict", "emit-conflict", "an id that is reused for another type or subject is refused", func(h *session) {
			start := h.mark()
			identity := object{"id": h.Unique, "source": h.name()}
			first := h.emit(identity, object{"subject": "one"})
			for _, other := range []object{{"subject": "one", "type": h.name("other")}, {"subject": "two"}, {}} {
				Expect(h.post("/events", h.draft(identity, other))).To(beRefused(409, "id_conflict"), "emitting another event with the same source and id")
			}
			Expect(h.log(0, h.name(), h.name("other")).all(start)).To(beEvents(first), "the log")
		}),

		define("events/immutable", "events-immutable", "an event reads the same every time", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			body := h.draft(object{"id": h.Unique, "source": h.name(), "data": object{"v": 1}})
			before := h.find(start, h.post("/events", body))

			h.post("/events", merged(body, object{"data": object{"v": 2}}))
			h.Sleep(secs(1.1)) // a time that is filled in at each read would have moved
			viaSubscription := sub.catchUp()
			for _, events := range [][]event{h.logged(start), viaSubscription} {
				Expect(events[:min(1, len(events))]).To(beEvents(before), "the first event")
				Expect(events[0].raw).To(beJSON(before.raw), "the event, read again")
			}
		}, takes(1.1)),

		define("events/any-content-type", "any-content-type", "a body is read as JSON whatever its Content-Type", func(h *session) {
			h.emit()
			for _, contentType := range [][]string{{"application/x-www-form-urlencoded"}, {"text/plain"}, {"application/cloudevents+json; charset=utf-8"}, nil} {
				header := http.Header{"Content-Type": contentType}
				for path, body := range sortedMembers(map[string]object{"/events": h.draft(), "/subscriptions": filter(object{"types": list(h.name())})}) {
					a := h.send(transport.Request{Method: http.MethodPost, Target: path, Header: header, Body: encode(body)})
					Expect(a).To(beAccepted(), "POST %s with the Content-Type %q", path, contentType)
				}
			}
		}),

		define("events/binary-mode", "emit-binary-mode", "an event in the CloudEvents binary mode is accepted", func(h *session) {
			start := h.mark()
			given := object{"specversion": "1.0", "type": h.name(), "source": h.name(), "id": h.Unique, "subject": "s", "region": "eu"}
			header := http.Header{}
			for name, value := range given {
				header.Set("Ce-"+name, fmt.Sprint(value))
			}
			a := h.send(transport.Request{Method: http.MethodPost, Target: "/events", Header: header, Body: []byte(`{"n":1}`)})
			Expect(a).To(beAccepted(), "emitting with ce- headers")
			e := h.find(start, a)
			for name, value := range sortedMembers(merged(given, object{"data": object{"n": 1}})) {
				Expect(e.member(name)).To(beJSON(value), "the attribute %s", name)
			}
		}),
	}
}

func expectNotStored(h *session, bodies []object) {
	start := h.mark()
	for _, body := range bodies {
		Expect(h.post("/events", body)).To(beInvalid(), "emitting %s", abridged(encode(body), 0))
	}
	good := h.emit()
	Expect(h.log(0, h.name(), h.name("*")).all(start)).To(beEvents(good), "the log, after the refusals and one good event")
}
