package hub

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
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
				emitter := hub.Sourceless()
				longest := hub.Name("é") + strings.Repeat("é", 255-len([]rune(hub.Name("é"))))
				for _, eventType := range []string{hub.Name(), hub.Name(), hub.Name("With Space/€:+&"), longest} {
					a := emitter.Post("/events", Object{"type": eventType})
					size := fmt.Sprintf("%d characters in %d bytes", len([]rune(eventType)), len(eventType))
					Expect(a).To(HaveStatus(201), "emitting an event that has only a type, of %s", size)
					e := Receipt(a)
					Expect(seen).NotTo(ContainElement(e.Seq), "the seqs of earlier events")
					seen = append(seen, e.Seq)
				}
			})

		It("an event with a missing or malformed type is refused",
			Check("bad-type", "emit-invalid"), func(ctx SpecContext) {
				hub := Connect(ctx)
				tooLong := hub.Name("x") + strings.Repeat("x", 256-len(hub.Name("x")))
				withoutType := hub.Draft()
				delete(withoutType, "type")
				expectNotStored(hub, Variants(withoutType, slices.Concat(
					Each("data", hub.Name()),
					Each[any]("type", 123, nil, "", true, List(hub.Name()), tooLong),
					Each("type", hub.Names("a,b", "*", "a*b", "a\nb", "a\x00b", "a\x7fb")...),
					Each("type", hub.Names("a\x1fb", "a\u0080b", "a\u009fb", "a\n", "a\t")...),
					Each("type", filledTo(longestName+1, hub.Name(""), "é")),
				)))
			})

		It("an event with a malformed attribute is refused",
			Check("bad-attributes", "emit-invalid"), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectNotStored(hub, Variants(hub.Draft(), []Object{
					{"id": 7}, {"id": ""}, {"source": 7}, {"source": ""}, {"subject": Object{}}, {"subject": ""},
					{"time": "yesterday"}, {"time": "2026-13-45T25:61:61Z"}, {"time": 1700000000},
					{"time": "2021-03-04"}, {"time": "2021-03-04T05:06:07"}, {"time": "2021-02-30T00:00:00Z"},
					{"time": "2021-03-04T05:06:61Z"}, {"time": "2021-03-04T05:60:07Z"},
					{"time": ""}, {"specversion": "0.3"}, {"specversion": 1}, {"specversion": ""},
				}))
			})

		It("the hub fills in what the producer left out", Check("completed", "event-completed"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start := hub.Mark()
			emitter := hub.Sourceless()
			first, second := Receipt(emitter.Post("/events", hub.OfType())), Receipt(emitter.Post("/events", hub.OfType()))
			Expect(second.ID).NotTo(Equal(first.ID), "the id of a second event")
			events := hub.Logged(start) // the schema asks for each attribute
			hub.Under("read-after-write").Expect(events).To(HaveLen(2), "the log, after two emits")
			Expect(events[0].ID).To(Equal(first.ID), "the id in the log, against the emit's answer")
			Expect(events[0].Type).To(Equal(hub.Name()), "the type")
		})

		It("attributes and extensions read back as they were given",
			Check("attributes-kept", "event-attributes-kept"), func(ctx SpecContext) {
				hub := Connect(ctx)
				given := hub.Draft(Object{
					"specversion": "1.0", "id": hub.Unique + "/é 1", "source": "https://example.com/" + hub.Name(),
					"subject": "a/b c€", "attempt2": 3, "urgent": false, "data": Object{},
					"datacontenttype": "application/json", "dataschema": "https://example.com/schema.json",
					"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
				})
				const instant = "2021-03-04T05:06:07.25+02:00"
				e := hub.ReadBack(Merged(given, Object{"time": instant}))
				expectAttributes(e, given)
				want, _ := time.Parse(time.RFC3339, instant)
				if got, _ := time.Parse(time.RFC3339, e.Time); !got.Equal(want) {
					hub.Fail("the attribute time", "the instant "+instant, e.Time)
				}
				for _, id := range List(`"quoted"`, `back\slash`) {
					a := hub.TryEmit(hub.WithID(id))
					Expect(Receipt(a).ID).To(Equal(id), "the id in the emit's answer")
				}
				expectKeptIfTaken(hub)
			})

		It("a producer cannot set seq", Check("seq-is-the-hubs", "event-attributes-kept"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start := hub.Mark()
			a := hub.TryEmit(Object{"seq": start})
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
				original := Merged(hub.WithID(hub.Unique), Object{"subject": "s", "data": 1})
				first := hub.Emit(original)
				sub.CatchUp()
				hub.Emit(hub.OfType("between"), hub.WithID("between"))

				for _, change := range []Object{{}, {"data": 2, "time": "2021-01-01T00:00:00Z"}} {
					a := hub.TryEmit(original, change)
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
				// The later pairs are alike once they are joined, or once case is ignored.
				pairs := []struct{ source, id string }{
					{"a", "1"}, {"b", "1"}, {"c/d", "e"}, {"c", "d/e"}, {"f", "gh"}, {"fg", "h"},
					{"i:j", "k"}, {"i", "j:k"}, {"l", "m"}, {"l", "M"},
				}
				var events []Event
				for _, pair := range pairs {
					a := hub.TryEmit(hub.From(pair.source), Object{"id": pair.id})
					Expect(a).To(BeAccepted(), "emitting a new pair of source and id")
					events = append(events, Receipt(a))
				}
				Expect(hub.Logged(start)).To(BeEvents(events...), "the log")
			})

		It("an id that is reused for another type or subject is refused",
			Check("id-conflict", "emit-conflict"), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				first := hub.Emit(hub.WithID(hub.Unique), Object{"subject": "one"})
				for _, other := range []Object{{"subject": "one", "type": hub.Name("other")}, {"subject": "two"}, {}} {
					a := hub.TryEmit(hub.WithID(hub.Unique), other)
					Expect(a).To(BeRefused(409, "id_conflict"), "emitting another event with the same source and id")
				}
				Expect(hub.Log(0, hub.Name(), hub.Name("other")).All(start)).To(BeEvents(first), "the log")
			})

		It("an event reads the same every time",
			Check("immutable", "events-immutable"), Takes(1.1), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				before := hub.Find(start, hub.TryEmit(hub.WithID(hub.Unique), Object{"data": Object{"v": 1}}))

				hub.TryEmit(hub.WithID(hub.Unique), Object{"data": Object{"v": 2}})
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
				const form = "application/x-www-form-urlencoded"
				const cloudEvent = "application/cloudevents+json; charset=utf-8"
				for _, contentType := range [][]string{{form}, {"text/plain"}, {cloudEvent}, nil} {
					for _, request := range List(EmitRequest(hub.Draft()), PostRequest("/subscriptions", hub.Only())) {
						request.Header["Content-Type"] = contentType
						a := hub.Send(request)
						Expect(a).To(BeAccepted(), "%s with the Content-Type %q", a, contentType)
					}
				}
			})

		It("an event in the CloudEvents binary mode is accepted",
			Check("binary-mode", "emit-binary-mode"), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				given := hub.Draft(hub.WithID(hub.Unique), Object{"specversion": "1.0", "subject": "s", "region": "eu"})
				a := hub.TryEmitBinary(given, `{"n":1}`)
				Expect(a).To(BeAccepted(), "emitting with ce- headers")
				expectAttributes(hub.Find(start, a), Merged(given, Object{"data": Object{"n": 1}}))

				for _, contentType := range List("application/json;charset=utf-8", "application/vnd.api+json") {
					start = Receipt(a).Seq
					a = hub.TryEmitBinary(hub.WithID(contentType), `[1]`, "Content-Type", contentType)
					Expect(a).To(HaveStatus(201), "emitting %s with ce- headers", contentType)
					Expect(hub.Find(start, a).Data).To(BeJSON(List(1)), "data that came as %s", contentType)
				}
				a = hub.TryEmitBinary(hub.WithID("empty"), "", "Content-Type", "text/plain")
				Expect(a).To(HaveStatus(201), "emitting ce- headers with an empty body")

				// An event in the structured mode may have the headers too.
				start = Receipt(a).Seq
				whole := hub.Written(`2`, hub.WithID("both"), Object{"specversion": "1.0"})
				a = hub.TryEmitBinary(hub.WithID("both"), whole, "Content-Type", "application/cloudevents+json")
				Expect(a).To(HaveStatus(201), "emitting application/cloudevents+json with ce- headers")
				Expect(hub.Find(start, a).Data).To(BeJSON(2), "data of an event in the structured mode")
			})

		It("data of every JSON kind reads back the same", Check("data-values", "data-intact"), func(ctx SpecContext) {
			hub := Connect(ctx)
			expectData(hub, `{"a":[1,{"b":null}],"":{},"type":"x"}`, `[]`, `false`, `0`, `""`, `"{\"not\":\"parsed\"}"`)
			if data := hub.ReadBack(hub.Draft()).Data; data != nil {
				Expect(data).To(BeJSON(nil), "data that was absent")
			}
			if hub.IsHeldTo("null-absent") { // before that, a hub may take any null for absent
				expectData(hub, `null`)
				start := hub.Mark()
				if a := hub.Post("/events", hub.Written(`null`, Object{"data_base64": nil})); a.Succeeded() {
					Expect(hub.Find(start, a).Data).To(BeJSON(nil), "data that was null, as data_base64 was")
				}
			} else if data := hub.ReadBack(hub.Written(`null`)).Data; data != nil {
				Expect(data).To(BeJSON(nil), "data that was null")
			}
			binary := Object{"data_base64": "AP8QgA=="}
			expectAttributes(hub.ReadBack(hub.Draft(binary)), binary)
		})

		It("numbers keep every digit", Check("data-digits", "data-intact"), func(ctx SpecContext) {
			hub := Connect(ctx)
			expectData(hub, `9007199254740993`, `{"n":[-123456789012345678901234567890,0.1234567890123456789012345,1.5e300]}`)
		})

		It("strings keep every character", Check("data-characters", "data-intact"), func(ctx SpecContext) {
			hub := Connect(ctx)
			expectData(hub, `{"é €":"😀 \ud83d\ude00 \u0000 \n\t\"\\ <b>&' \u2028 e\u0301 \ufeff  "}`)
			expectData(hub, "\"e\u0301 \u212b \ufb01 \ufeff \ufffd\"") // unescaped, and in no normal form
		})

		It("a character that is split between two TCP writes stays whole",
			Check("data-split-character", "data-intact"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				request := EmitRequest(hub.Draft(Object{"data": "a€b"}))
				request.SplitAt = strings.Index(string(request.Body), "€") + 1
				Expect(hub.Find(start, hub.Send(request)).Data).To(BeJSON("a€b"), "data")
				expectNoHalfEvent(hub)
			})

		It("a long text of three-byte characters stays whole",
			Check("data-long-text", "data-intact"), func(ctx SpecContext) {
				hub := Connect(ctx)
				// Read buffers end at a power of two. With three paddings, one such end is inside a character.
				start := hub.Mark()
				for padding := range 3 {
					text := strings.Repeat("x", padding) + strings.Repeat("€", 30_000)
					a, err := hub.Try(EmitRequest(hub.Draft(Object{"data": text})), 0)
					if err != nil || a.Status == 413 {
						text = text[:padding+60_000]
						a = hub.TryEmit(Object{"data": text})
					}
					e := hub.Find(start, a.Need("emit-size-floor", 201))
					Expect(e.Data).To(BeJSON(text), "data")
					start = e.Seq
				}
			})

		It("an event of 64 KiB, and one that nests 32 levels, is accepted",
			Check("size-floor", "emit-size-floor"), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Emit()
				expectSizeAccepted(hub, check.LeastEventBytes)
				nested := strings.Repeat(`{"a":[`, 16) + strings.Repeat(`]}`, 16)
				Expect(hub.TryEmit(Object{"data": Raw(nested)})).To(BeAccepted(), "emitting data that nests 32 levels")
			})

		It("an event as large as the hub says it takes is accepted",
			Check("stated-size", "emit-size-floor"), needsInfo, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.MaxEventBytes > 0)
				hub.Emit()
				expectSizeAccepted(hub, min(hub.MaxEventBytes, largestEventBytes))
			})

		It("an event over the hub's limit is refused",
			Check("too-large", "emit-too-large"), needsSizeLimit, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.MaxEventBytes > 0 && hub.MaxEventBytes <= largestRequestBytes)
				start := hub.Mark()
				request := EmitRequest(eventOfSize(hub, hub.MaxEventBytes+1))
				a, err := hub.Try(request, 0)
				if err != nil {
					// A hub that closes while we still write may reset the connection. So let it answer first.
					request.Header.Set("Expect", "100-continue")
					a = hub.Send(request)
				}
				Expect(a).To(BeRefused(413, "too_large"), "emitting a body of %d bytes", len(request.Body))
				// The hub may break off while we still write, so of its answers only a success counts against it.
				request.Chunked = true
				if a, _ := hub.SendTooLarge(request); a.Succeeded() {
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
					a := hub.TryEmit(Object{"data": Raw(data)})
					Expect(a).To(HaveStatus(201), "emitting data that begins %s", data[:20])
				}
			})

		It("in the binary mode, a body of another Content-Type is not taken for JSON",
			Check("binary-mode-not-json", "emit-binary-mode"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emit := func(contentType, body string) Event {
					start := hub.Mark()
					a := hub.TryEmitBinary(hub.WithID(contentType), body, "Content-Type", contentType)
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
				binary := emit("application/octet-stream", bytes)
				Expect(binary.Member("data_base64")).To(BeJSON(inBase64(bytes)),
					"data_base64 of bytes that are no text")
				expectOddBodiesKept(hub)
			})

		It("an attribute that is null is absent", Check("null-attributes", "null-absent"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start, emitter := hub.Mark(), hub.Sourceless()
			var filtered *Subscription
			if hub.HasFilters() {
				absent := slices.Concat(predicates("/subject", "exists", false), predicates("/traceparent", "exists", false))
				filtered = hub.SubscribeIfOffered(hub.Narrowed(Object{"where": absent}))
			}
			optional := Object{"subject": nil, "datacontenttype": nil, "dataschema": nil, "traceparent": nil}
			completed := Object{"id": nil, "source": nil, "time": nil, "specversion": nil}
			for range 2 {
				a := emitter.Post("/events", Merged(hub.OfType(), optional, completed))
				Expect(a).To(HaveStatus(201), "emitting an event whose other attributes are null")
			}
			for _, e := range hub.Logged(start) {
				for name := range SortedMembers(completed) {
					Expect(string(e.Member(name))).NotTo(BeElementOf("", "null", `""`, `"null"`), "the event's %s", name)
				}
				for _, name := range List("subject", "dataschema", "traceparent") {
					Expect(string(e.Member(name))).To(BeElementOf("", "null"), "the event's %s", name)
				}
			}
			if filtered != nil {
				aside(filtered, func(s *Subscription) { needAbsentToFilters(s, 2) })
			}
			hub.Emit(hub.WithID("known"))
			Expect(hub.TryEmit(hub.WithID("known"), optional)).To(HaveStatus(200), "a repeat, with null for no subject")
		})
	})
}

// needAbsentToFilters blames the filter's own requirement unless it matches an event that leaves the attributes out.
func needAbsentToFilters(sub *Subscription, withNulls int) {
	hub := sub.Hub
	control := hub.Emit()
	read := sub.Read()
	hub.Under("where-exists").Expect(SeqsOf(read)).To(ContainElement(control.Seq), "what matches for lack of attributes")
	hub.Under("null-absent").Expect(read).To(HaveLen(withNulls+1), "what matches for lack of attributes that were null")
}

func expectNotStored(hub *Hub, bodies []Object) {
	start := hub.Mark()
	for _, body := range bodies {
		Expect(hub.Post("/events", body)).To(BeInvalid(), "emitting %s", Abridged(Encode(body), 0))
	}
	good := hub.Emit()
	logged := hub.Log(0, hub.Name(), hub.Name("*")).All(start)
	Expect(logged).To(BeEvents(good), "the log, after the refusals and one good event")
}

func expectAttributes(e Event, want Object) {
	for name, value := range SortedMembers(want) {
		Expect(e.Member(name)).To(BeJSON(value), "the attribute %s", name)
	}
}

// expectData sends each JSON text exactly as it is written, and reads it back.
func expectData(hub *Hub, texts ...string) {
	start := hub.Mark()
	for _, data := range texts {
		e := hub.Find(start, hub.Post("/events", hub.Written(data)))
		Expect(e.Data).To(BeJSON(Raw(data)), "data")
		start = e.Seq
	}
}

func expectSizeAccepted(hub *Hub, size int) {
	Expect(hub.Post("/events", eventOfSize(hub, size))).To(BeAccepted(), "emitting a body of %d bytes", size)
}

func eventOfSize(hub *Hub, size int) string {
	return hub.Written(`"` + strings.Repeat("x", size-len(hub.Written(`""`))) + `"`)
}
