package hub

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

const (
	// largestEventBytes bounds what a run adds to the log, and largestRequestBytes what it sends to be refused.
	largestEventBytes   = 4 << 20
	largestRequestBytes = 64 << 20
)

func eventsSpecs() {
	Describe("events", Label("events"), func() {
		It("a new event gets 201, its id and a position of its own",
			Check("accepted", "emit-accepted"), func(ctx SpecContext) {
				hub := Connect(ctx)
				var seen []Cursor
				longest := hub.Name("é") + strings.Repeat("é", 255-len([]rune(hub.Name("é"))))
				for _, eventType := range []string{hub.Name(), hub.Name(), hub.Name("With Space/€:+&"), longest} {
					a := hub.Post("/events", Object{"type": eventType})
					Expect(a).To(HaveStatus(201),
						"emitting an event that has only a type, of %d characters in %d bytes",
						len([]rune(eventType)), len(eventType))
					e := Receipt(a)
					Expect(seen).NotTo(ContainElement(e.Seq), "the seqs of earlier events")
					seen = append(seen, e.Seq)
				}
			})

		It("an event with a missing or malformed type is refused",
			Check("bad-type", "emit-invalid"), func(ctx SpecContext) {
				hub := Connect(ctx)
				tooLong := hub.Name("x") + strings.Repeat("x", 256-len(hub.Name("x")))
				bodies := []Object{{"data": hub.Name()}}
				for _, bad := range []any{123, nil, "", true, List(hub.Name()), tooLong, hub.Name("a,b"), hub.Name("*"),
					hub.Name("a*b"), hub.Name("a\nb"), hub.Name("a\x00b"), hub.Name("a\x7fb")} {
					bodies = append(bodies, Object{"type": bad})
				}
				expectNotStored(hub, bodies)
			})

		It("an event with a malformed attribute is refused",
			Check("bad-attributes", "emit-invalid"), func(ctx SpecContext) {
				hub := Connect(ctx)
				var bodies []Object
				for _, bad := range []Object{{"id": 7}, {"id": ""}, {"source": 7},
					{"source": ""}, {"subject": Object{}}, {"subject": ""},
					{"time": "yesterday"}, {"time": "2026-13-45T25:61:61Z"}, {"time": 1700000000},
					{"specversion": "0.3"}} {
					bodies = append(bodies, hub.Draft(bad))
				}
				expectNotStored(hub, bodies)
			})

		It("the hub fills in what the producer left out", Check("completed", "event-completed"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start := hub.Mark()
			first, second := hub.Emit(), hub.Emit()
			Expect(second.ID).NotTo(Equal(first.ID), "the id of a second event")
			events := hub.Logged(start) // the schema asks for each attribute
			hub.Under("read-after-write").Expect(events).To(HaveLen(2), "the log, after two emits")
			Expect(events[0].ID).To(Equal(first.ID), "the id in the log, against the emit's answer")
			Expect(events[0].Type).To(Equal(hub.Name()), "the type")
		})

		It("attributes and extensions read back as they were given",
			Check("attributes-kept", "event-attributes-kept"), func(ctx SpecContext) {
				hub := Connect(ctx)
				given := hub.Draft(Object{"specversion": "1.0", "id": hub.Unique + "/é 1",
					"source": "https://example.com/" + hub.Name(), "subject": "a/b c€",
					"datacontenttype": "application/json",
					"dataschema":      "https://example.com/schema.json", "data": Object{},
					"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
					"attempt2":    3, "urgent": false})
				const instant = "2021-03-04T05:06:07.25+02:00"
				e := hub.ReadBack(Merged(given, Object{"time": instant}))
				for name, value := range SortedMembers(given) {
					Expect(e.Member(name)).To(BeJSON(value), "the attribute %s", name)
				}
				want, _ := time.Parse(time.RFC3339, instant)
				if got, _ := time.Parse(time.RFC3339, e.Time); !got.Equal(want) {
					hub.Fail("the attribute time", "the instant "+instant, e.Time)
				}
			})

		It("a producer cannot set seq", Check("seq-is-the-hubs", "event-attributes-kept"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start := hub.Mark()
			a := hub.Post("/events", hub.Draft(Object{"seq": start}))
			Expect(a).To(BeAccepted(), "emitting an event that names a seq")
			e := hub.Find(start, a)
			Expect(e.Seq).To(Equal(Receipt(a).Seq), "the seq in the log, against the emit's answer")
			Expect(e.Seq).NotTo(Equal(start), "the seq")
			Expect(strings.Count(string(e.Raw), `"seq"`)).To(Equal(1), "how often the event has the member seq")
		})

		It("a repeat gets the first answer, appends nothing and wakes nobody",
			Check("repeat", "emit-repeat"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				original := hub.Draft(Object{"id": hub.Unique, "source": hub.Name(), "subject": "s", "data": 1})
				first := Receipt(hub.Post("/events", original))
				sub.CatchUp()
				hub.Emit(hub.OfType("between"), Object{"id": "between", "source": hub.Name()})

				for _, repeat := range []Object{original,
					Merged(original, Object{"data": 2, "time": "2021-01-01T00:00:00Z"})} {
					a := hub.Post("/events", repeat)
					Expect(a).To(HaveStatus(200), "emitting the same source and id again")
					Expect(Body[Event](a).Seq).To(Equal(first.Seq), "the repeat's seq")
					Expect(Body[Event](a).ID).To(Equal(first.ID), "the repeat's id")
				}
				Expect(sub.Poll()).To(BeNoWake(), "a wait after the repeats")
				Expect(hub.Logged(start)).To(BeEvents(first), "the log")
			})

		It("the same id from another source is another event",
			Check("id-scope", "emit-id-scope"), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				var events []Event
				// The later pairs are alike once they are joined, or once case is ignored.
				for _, pair := range [][2]string{{"a", "1"}, {"b", "1"}, {"c/d", "e"}, {"c", "d/e"},
					{"f", "gh"}, {"fg", "h"}, {"i:j", "k"}, {"i", "j:k"}, {"l", "m"}, {"l", "M"}} {
					a := hub.Post("/events", hub.Draft(Object{"source": hub.Name(pair[0]), "id": pair[1]}))
					Expect(a).To(BeAccepted(), "emitting a new pair of source and id")
					events = append(events, Receipt(a))
				}
				Expect(hub.Logged(start)).To(BeEvents(events...), "the log")
			})

		It("an id that is reused for another type or subject is refused",
			Check("id-conflict", "emit-conflict"), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				identity := Object{"id": hub.Unique, "source": hub.Name()}
				first := hub.Emit(identity, Object{"subject": "one"})
				for _, other := range []Object{{"subject": "one", "type": hub.Name("other")}, {"subject": "two"}, {}} {
					Expect(hub.Post("/events", hub.Draft(identity, other))).To(BeRefused(409, "id_conflict"),
						"emitting another event with the same source and id")
				}
				Expect(hub.Log(0, hub.Name(), hub.Name("other")).All(start)).To(BeEvents(first), "the log")
			})

		It("an event reads the same every time",
			Check("immutable", "events-immutable"), Takes(1.1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				body := hub.Draft(Object{"id": hub.Unique, "source": hub.Name(), "data": Object{"v": 1}})
				before := hub.Find(start, hub.Post("/events", body))

				hub.Post("/events", Merged(body, Object{"data": Object{"v": 2}}))
				hub.Sleep(Seconds(1.1)) // a time that is filled in at each read would have moved
				viaSubscription := sub.CatchUp()
				for _, events := range [][]Event{hub.Logged(start), viaSubscription} {
					Expect(events[:min(1, len(events))]).To(BeEvents(before), "the first event")
					Expect(events[0].Raw).To(BeJSON(before.Raw), "the event, read again")
				}
			})

		It("a body is read as JSON whatever its Content-Type",
			Check("any-content-type", "any-content-type"), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Emit()
				for _, contentType := range [][]string{{"application/x-www-form-urlencoded"},
					{"text/plain"}, {"application/cloudevents+json; charset=utf-8"}, nil} {
					header := http.Header{"Content-Type": contentType}
					for path, body := range SortedMembers(map[string]Object{"/events": hub.Draft(),
						"/subscriptions": OnlyTypes(hub.Name())}) {
						a := hub.Send(transport.Request{Method: http.MethodPost,
							Target: path, Header: header, Body: Encode(body)})
						Expect(a).To(BeAccepted(), "POST %s with the Content-Type %q", path, contentType)
					}
				}
			})

		It("an event in the CloudEvents binary mode is accepted",
			Check("binary-mode", "emit-binary-mode"), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				given := Object{"specversion": "1.0", "type": hub.Name(), "source": hub.Name(),
					"id": hub.Unique, "subject": "s", "region": "eu"}
				header := http.Header{}
				for name, value := range given {
					header.Set("Ce-"+name, fmt.Sprint(value))
				}
				a := hub.Send(transport.Request{Method: http.MethodPost,
					Target: "/events", Header: header, Body: []byte(`{"n":1}`)})
				Expect(a).To(BeAccepted(), "emitting with ce- headers")
				e := hub.Find(start, a)
				for name, value := range SortedMembers(Merged(given, Object{"data": Object{"n": 1}})) {
					Expect(e.Member(name)).To(BeJSON(value), "the attribute %s", name)
				}
			})

		It("data of every JSON kind reads back the same", Check("data-values", "data-intact"), func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, data := range []string{`{"a":[1,{"b":null}],"":{},"type":"x"}`,
				`[]`, `false`, `0`, `""`, `"{\"not\":\"parsed\"}"`} {
				expectData(hub, data)
			}
			for _, without := range []Object{{}, {"data": nil}} {
				if data := hub.ReadBack(hub.Draft(without)).Data; data != nil {
					Expect(data).To(BeJSON(nil), "data that was absent or null")
				}
			}
			Expect(hub.ReadBack(hub.Draft(Object{"data_base64": "AP8QgA=="})).Member("data_base64")).
				To(BeJSON("AP8QgA=="), "data_base64")
		})

		It("numbers keep every digit", Check("data-digits", "data-intact"), func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, data := range []string{`9007199254740993`,
				`{"n":[-123456789012345678901234567890,0.1234567890123456789012345,1.5e300]}`} {
				expectData(hub, data)
			}
		})

		It("strings keep every character", Check("data-characters", "data-intact"), func(ctx SpecContext) {
			hub := Connect(ctx)
			expectData(hub, `{"é €":"😀 \ud83d\ude00 \u0000 \n\t\"\\ <b>&' \u2028 e\u0301 \ufeff  "}`)
			expectData(hub, "\"e\u0301 \u212b \ufb01 \ufeff \ufffd\"") // unescaped, and in no normal form
		})

		It("a character that is split between two TCP writes stays whole",
			Check("data-split-character", "data-intact"), Takes(0.1), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				body := Encode(hub.Draft(Object{"data": "a€b"}))
				a := hub.Send(transport.Request{Method: http.MethodPost, Target: "/events",
					Body: body, SplitAt: bytes.Index(body, []byte("€")) + 1})
				Expect(hub.Find(start, a).Data).To(BeJSON("a€b"), "data")
			})

		It("a long text of three-byte characters stays whole",
			Check("data-long-text", "data-intact"), func(ctx SpecContext) {
				hub := Connect(ctx)
				// Read buffers end at some power of two, and with three paddings one of those ends is inside a
				// character.
				for padding := range 3 {
					start := hub.Mark()
					text := strings.Repeat("x", padding) + strings.Repeat("€", 30_000)
					a, err := hub.Try(EmitRequest(hub.Draft(Object{"data": text})), 0)
					if err != nil || a.Status == http.StatusRequestEntityTooLarge {
						text = text[:padding+60_000]
						a = hub.Post("/events", hub.Draft(Object{"data": text}))
					}
					Expect(hub.Find(start, a.Need("emit-size-floor", http.StatusCreated)).Data).To(BeJSON(text), "data")
				}
			})

		It("an event of 64 KiB, and one that nests 32 levels, is accepted",
			Check("size-floor", "emit-size-floor"), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Emit()
				Expect(hub.Post("/events", eventOfSize(hub, check.LeastEventBytes))).To(BeAccepted(),
					"emitting a body of 65536 bytes")
				nested := strings.Repeat(`{"a":[`, 16) + strings.Repeat(`]}`, 16)
				Expect(hub.Post("/events", hub.Draft(Object{"data": Raw(nested)}))).To(BeAccepted(),
					"emitting data that nests 32 levels")
			})

		It("an event as large as the hub says it takes is accepted",
			Check("stated-size", "emit-size-floor"), needsInfo, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.MaxEventBytes > 0)
				hub.Emit()
				size := min(hub.MaxEventBytes, largestEventBytes)
				Expect(hub.Post("/events", eventOfSize(hub, size))).To(BeAccepted(),
					"emitting a body of %d bytes", size)
			})

		It("an event over the hub's limit is refused",
			Check("too-large", "emit-too-large"), needsSizeLimit, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.MaxEventBytes > 0 && hub.MaxEventBytes <= largestRequestBytes)
				start := hub.Mark()
				request := transport.Request{Method: http.MethodPost, Target: "/events",
					Body: []byte(eventOfSize(hub, hub.MaxEventBytes+1))}
				a, err := hub.Try(request, 0)
				if err != nil {
					// A hub that answers and closes while we still write may reset the connection. So let it answer
					// first.
					request.Header = http.Header{"Expect": {"100-continue"}}
					a = hub.Send(request)
				}
				Expect(a).To(BeRefused(413, "too_large"), "emitting a body of %d bytes", len(request.Body))
				// The hub may cut the connection while we still write, so only a success counts against it.
				request.Chunked = true
				if a, _ := hub.Try(request, 0); a.Status/100 == 2 {
					Expect(a).To(BeRefused(413, "too_large"), "emitting that body in chunks, with no Content-Length")
				}
				good := hub.Emit()
				Expect(hub.Logged(start)).To(BeEvents(good), "the log")
			})

		It("brackets that stand side by side, or in a string, are no deep nesting",
			Check("wide-data", "emit-size-floor"), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Emit()
				for _, data := range []string{
					"[" + strings.Repeat("[[]],", 1500) + "0]",
					"[" + strings.Repeat(`{"a":{}},`, 1500) + "0]",
					`"\"` + strings.Repeat("[{", 1500) + `"`,
				} {
					Expect(hub.Post("/events", hub.Draft(Object{"data": Raw(data)}))).To(HaveStatus(201),
						"emitting data that begins %s", data[:20])
				}
			})

		It("in the binary mode, a body of another Content-Type is not taken for JSON",
			Check("binary-mode-not-json", "emit-binary-mode"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emit := func(contentType, body string) Event {
					start := hub.Mark()
					header := http.Header{"Content-Type": {contentType}, "Ce-Specversion": {"1.0"},
						"Ce-Type": {hub.Name()}, "Ce-Source": {hub.Name()}, "Ce-Id": {contentType}}
					a := hub.Send(transport.Request{Method: http.MethodPost,
						Target: "/events", Header: header, Body: []byte(body)})
					Expect(a).To(HaveStatus(201), "emitting %s with ce- headers", contentType)
					e := hub.Find(start, a)
					Expect(e.Member("datacontenttype")).To(BeJSON(contentType),
						"datacontenttype, which the binary mode takes from Content-Type")
					return e
				}
				inBase64 := func(body string) string { return base64.StdEncoding.EncodeToString([]byte(body)) }

				// CloudEvents allows either for text.
				if text := emit("text/plain", "42"); text.Member("data_base64") != nil {
					Expect(text.Member("data_base64")).To(BeJSON(inBase64("42")), "data_base64 of the text 42")
				} else {
					Expect(text.Data).To(BeJSON("42"), "data of the text 42")
				}
				const bytes = "\x00\xff\x10\x80"
				Expect(emit("application/octet-stream", bytes).Member("data_base64")).To(BeJSON(inBase64(bytes)),
					"data_base64 of bytes that are no text")
			})
	})
}

func expectNotStored(hub *Hub, bodies []Object) {
	start := hub.Mark()
	for _, body := range bodies {
		Expect(hub.Post("/events", body)).To(BeInvalid(), "emitting %s", Abridged(Encode(body), 0))
	}
	good := hub.Emit()
	Expect(hub.Log(0, hub.Name(), hub.Name("*")).All(start)).To(BeEvents(good),
		"the log, after the refusals and one good event")
}

func expectData(hub *Hub, data string) {
	e := hub.ReadBack(fmt.Sprintf(`{"type":%q,"data":%s}`, hub.Name(), data))
	Expect(e.Data).To(BeJSON(Raw(data)), "data")
}

func eventOfSize(hub *Hub, size int) string {
	head := fmt.Sprintf(`{"type":%q,"data":"`, hub.Name())
	return head + strings.Repeat("x", size-len(head)-len(`"}`)) + `"}`
}
