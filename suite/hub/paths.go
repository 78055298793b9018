package hub

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// delicateData is what a second decoder, encoder or column spoils.
func delicateData() []Object {
	return DataOf(
		`{"n":[12345678901234567891,-9007199254740993,0.1234567890123456789012345,1e400,1e-400,1e21,0.0000001],`+
			`"s":["\u0000 \n\t\"\\ \\u0041 \\n </b>&' $& $1 %s %41 \u2028 \ud83d\ude00 e\u0301 \ufeff \ufffd \u007f "],`+
			`"texts":["007","1e3","true","null","2021-03-04T05:06:07+02:00"],"empty":[{},[],"",null,false,0],`+
			`"null":null,"__proto__":{"a":1},"constructor":1,"$date":1,"a.b":1,"":1,"K":1,"k":2,"a_b":1,"aB":2,`+
			`"list":{"0":1,"1":2},"seq":1,"token":"t","secret":"s"}`,
		`12345678901234567891`, `false`, `0`, `""`, `[]`, `{}`, `null`, `"{\"a\":1}"`,
		strings.Repeat(`{"a":[`, 16)+`12345678901234567891`+strings.Repeat(`]}`, 16),
		`"`+strings.Repeat("€😀x", 7_500)+`"`,
	)
}

// delicateAttributes go in a JSON body only.
func delicateAttributes() []Object {
	return []Object{
		{"data_base64": strings.Repeat("+/8A", 40) + "AA==", "datacontenttype": "application/octet-stream"},
		{"time": "2021-03-04T05:06:07.123456789-09:30", "subject": " <é😀> \"\\ %41 ", "data": "text",
			"datacontenttype": "text/plain; charset=utf-8", "dataschema": "urn:wakespec:schema"},
		{"time": "1960-01-01T00:00:00Z", "zero": 0, "no": false, "yes": true, "blank": "", "digits": "007",
			"least": -2147483648, "most": 2147483647, "9lives": "é😀", "constructor": "c", "cursor": "c", "key": "k"},
		{"time": "2400-02-29T23:59:59.5Z", "subject": strings.Repeat("€", 1100), "note": strings.Repeat("n", 1100)},
		{"time": "2021-12-31T23:45:00-00:30",
			"subject": Raw(`"\uFFFD \ufffd ` + "\ufffd" + ` \uD83D\uDE00 \/"`)},
	}
}

// The rules of an event hold whichever way it comes in, and whichever way it goes out.
func pathsSpecs() {
	Describe("paths", Label("paths"), func() {
		DescribeTable("an event", Takes(0.5), func(ctx SpecContext, _ string, events []Object) {
			hub := Connect(ctx)
			doors := hub.Doors()
			subs := map[string]*Subscription{"a subscription": hub.Subscribe()}
			if hub.HasFilters() {
				members := Merged(Where("/type", "exists", true), Object{"schema": true})
				subs["a subscription with a predicate and a schema"] = hub.SubscribeIfOffered(hub.Narrowed(members))
			}
			start := hub.Mark()
			sent := emitByEachDoor(hub, doors, events)
			subs["a subscription from the start"] = hub.Subscribe(FromStart())

			logged := hub.Log(1000).All(start)
			hub.Under("read-after-write").Expect(logged).To(HaveLen(len(sent)), "the log")
			sent.expectIntact(hub, logged, "the log")
			sent.expectIntact(hub, hub.Log(3, hub.Name()+"*").All(start), "small pages of the log, for a prefix")
			last := logged[len(logged)-1].Seq
			whole, _ := hub.WholeLog(200).Until(start, func(read []Event) bool {
				return slices.Contains(SeqsOf(read), last)
			})
			sent.expectIntact(hub, whole, "the log, for all types")
			for title, sub := range SortedMembers(subs) {
				if sub == nil {
					continue
				}
				if sub.Token != "" && sub.As(sub.Token).Page("", 1).Succeeded() {
					sub = sub.As(sub.Token)
				}
				sent.expectIntact(hub, sub.Reader(7).All(""), title)
			}
		},
			EntryDescription("%[1]s intact by every way in and every read"),
			Entry(nil, Check("data", "data-intact"), "data is", delicateData()),
			Entry(nil, Check("attributes", "event-attributes-kept"), "attributes are", delicateAttributes()),
		)

		DescribeTable("an event", Takes(0.5), func(ctx SpecContext, _ string, filters func(*Hub) []Object) {
			hub := Connect(ctx)
			expectMatchedByEachDoor(hub, filters(hub))
		},
			EntryDescription("%[1]s an event, and its wait is woken, whichever way it came in"),
			Entry(nil, Check("matched", "filter-sources"), "types and sources match", func(hub *Hub) []Object {
				return List(Object{"sources": List(hub.Name())})
			}),
			Entry(nil, Check("matched-by-content", "filter-all-hold"), "predicates and schemas match", onEveryAttribute),
		)

		It("a dead letter has the event and the reason intact",
			Check("dead-letter", "dead-letters-listed"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				doors, sub := hub.Doors(), hub.Subscribe()
				sent := emitByEachDoor(hub, doors[:1], append(delicateData(), delicateAttributes()...))
				maps.Copy(sent, emitByEachDoor(hub, doors[1:], delicateData()[:1]))
				reasons := List(strings.Repeat("😀", 1000), strings.Repeat("x", 999)+"y", "007", "null",
					" a\nb\t\"\\ <b>&' %41 e\u0301 ")
				events := sub.Read()
				for i, e := range events {
					sub.Skip(e.Seq, Object{"reason": reasons[i%len(reasons)]})
				}
				letters := sub.DeadLetters()
				Expect(sub.DeadEvents()).To(BeEvents(events...), "the dead letters")
				for i, letter := range letters {
					sent.expectIntact(hub, List(letter.Event), "a dead letter")
					Expect(letter.Event.Raw).To(BeJSON(events[i].Raw), "a dead letter's event, against the read")
					Expect(letter.Reason).To(Equal(reasons[i%len(reasons)]), "a dead letter's reason")
				}
			})

		// A hub may end a page by its size, long before its limit.
		DescribeTable("large events", Serial, func(ctx SpecContext, _ string, read func(*Subscription, Cursor) []Event) {
			hub := Connect(ctx)
			sub, start := hub.Subscribe(), hub.Mark()
			var byContent *Subscription
			if hub.HasFilters() {
				byContent = hub.SubscribeIfOffered(hub.Narrowed(Where("/id", "exists", true)))
			}
			size := hub.RoomForData(512 << 10)
			large := Object{"data": strings.Repeat("x", size)}
			var events []Event
			for range 1 + (4<<20)/size {
				events = append(events, hub.Emit(large))
			}
			events = append(events, hub.Emit())
			Expect(read(sub, start)).To(BeEvents(events...), "over 4 MiB of events")
			if byContent != nil { // a search that reads the events may stop by their size too
				aside(byContent, func(s *Subscription) {
					s.Hub.Under("filter-all-hold").Expect(s.View().Pending).To(HaveValue(Equal(len(events))),
						"pending, for a predicate that over 4 MiB of events satisfy")
				})
			}
		},
			EntryDescription("megabytes of events are all in %[1]s"),
			Entry(nil, Check("large-pages", "page-complete"), "the pages of the log and of a subscription", readBothWays),
			Entry(nil, Check("large-dead-letters", "dead-letters-listed"), "the dead letters", skipAll),
		)

		It("each kind of read delivers what it returns, and nothing beyond",
			Check("delivered", "ack-delivered-only"), Takes(0.3), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				var events []Event
				for range 9 {
					events = append(events, hub.Emit())
					hub.EmitType("other")
				}
				returned, next := 0, Cursor("")
				read := func(what string, after Cursor, limit int) {
					var page []Event
					page, next = sub.OwnReader(limit).Until(after, func(page []Event) bool { return len(page) > 0 })
					for _, e := range page {
						returned = max(returned, slices.Index(SeqsOf(events), e.Seq)+1)
					}
					hub.Under("page-limit").Expect(returned).To(BeNumerically("<", len(events)), "the events read so far")
					unread := events[returned].Seq
					Expect(sub.TryAck(unread)).To(BeRefused(409, "not_delivered"), "an ack of the next event, after "+what)
					Expect(sub.Page(unread, 1)).To(BeRefused(409, "not_delivered"), "a read past it, after "+what)
				}
				read("a first page", "", 1)
				read("a page after that page's cursor", next, 2)
				read("a page after an event", events[max(returned-1, 0)].Seq, 1)
				read("the first page again", "", 1)
				sub.Ack(events[max(returned-1, 0)].Seq)
				read("a page after an ack", "", 1)
				read("a page from behind the cursor", sub.Initial, 2)

				// Its backlog was in the log before it, and another subscription with the same filter has read it.
				sub, returned = hub.Subscribe(FromStart()), 0
				Expect(sub.TryAck(events[0].Seq)).To(BeRefused(409, "not_delivered"), "an ack of an unread backlog")
				read("a first page of a backlog", "", 2)
			})

		It("parked.blocking has the event's id intact", Check("blocking-id", "park-shown"), func(ctx SpecContext) {
			hub := Connect(ctx)
			for i, id := range List("007", "12345678901234567891", ` "é😀\<%41> `, endlessTwins()[0]) {
				sub := hub.Subscribe(hub.Only(fmt.Sprint(i)), ParkLimit(1))
				hub.Emit(hub.OfType(fmt.Sprint(i)), hub.WithID(id))
				sub.DriveToParking(1)
				ExpectMembers(sub.Get(), Object{"parked": Object{"blocking": Object{"id": id}}}, "once it has parked")
			}
		})

		It("a repeat is known whichever way it and the first came in",
			Check("repeat", "emit-repeat"), func(ctx SpecContext) {
				hub := Connect(ctx)
				doors, start := hub.Doors(), hub.Mark()
				var firsts []Event
				for i, door := range doors {
					// In a JSON body, the last one leaves the id to the hub.
					for _, given := range []Object{{"id": fmt.Sprint("00", i)}, {"subject": "s"}} {
						first := Receipt(door.TryEmit(given))
						firsts = append(firsts, first)
						for _, again := range doors {
							what := fmt.Sprintf("an event %s, and again %s", door.Title, again.Title)
							needRepeat(again.TryEmit(given, Object{"id": first.ID, "data": 2}), first, what)
						}
					}
				}
				Expect(hub.Logged(start)).To(BeEvents(firsts...), "the log")

				// The hub names both the source and the id, so only the log tells them.
				emitter := hub.Sourceless()
				e := hub.Find(hub.Mark(), emitter.Post("/events", hub.OfType()))
				again := emitter.Post("/events", Merged(hub.OfType(), Object{"id": e.ID}))
				needRepeat(again, e, "an event with no source, and again")
				needRepeat(hub.TryEmit(Object{"id": e.ID, "source": e.Source}), e, "an event as the log has it")
			})

		It("a conflict is refused whichever way it and the first came in",
			Check("conflict", "emit-conflict"), func(ctx SpecContext) {
				hub := Connect(ctx)
				doors, start := hub.Doors(), hub.Mark()
				subject, otherType := Object{"subject": "null"}, hub.OfType("other")
				var firsts []Event
				for _, door := range doors {
					bare, full := Receipt(door.TryEmit()), Receipt(door.TryEmit(subject))
					firsts = append(firsts, bare, full)
					for _, again := range doors {
						for _, conflict := range slices.Concat(
							Variants(Object{"id": bare.ID}, List(subject, otherType)),
							Variants(Object{"id": full.ID}, List(Object{}, Object{"subject": "t"})),
						) {
							Expect(again.TryEmit(conflict)).To(BeRefused(409, "id_conflict"),
								"emitting %s %s, after another event %s", Encode(conflict), again.Title, door.Title)
						}
					}
				}
				Expect(hub.Log(0, hub.Name(), hub.Name("other")).All(start)).To(BeEvents(firsts...), "the log")
			})

		It("a malformed event is refused by every way in, also with the id of a good one",
			Check("invalid", "emit-invalid"), func(ctx SpecContext) {
				hub := Connect(ctx)
				doors, start := hub.Doors(), hub.Mark()
				good := hub.Emit(hub.WithID("good"))
				flaws := slices.Concat(
					Each("type", hub.Name("a,b"), hub.Name("*"), filledTo(longestName+1, hub.Name(""), "x")),
					[]Object{{"time": "yesterday"}, {"specversion": "0.3"}, {"id": "good", "time": "2021-03-04"}},
					List(Object{"id": "mended", "time": "soon"}))
				inBody := []Object{hub.OfType("a\nb"), {"id": ""}, {"id": 7}, {"subject": ""}, {"subject": 7}}
				for _, door := range doors {
					all := flaws
					if !door.Binary {
						all = slices.Concat(flaws, inBody)
					}
					for _, flaw := range all {
						Expect(door.TryEmit(flaw)).To(BeInvalid(), "emitting %s %s", Encode(flaw), door.Title)
					}
				}
				logged := slices.DeleteFunc(hub.Log(0, hub.Name()+"*").All(start), func(e Event) bool {
					return e.Seq == good.Seq
				})
				Expect(logged).To(BeEvents(), "what the refusals have left in the log")
				Expect(hub.TryEmit(hub.WithID("mended"))).To(HaveStatus(201), "a good event with the id of a refused one")
			})

		It("a body of 64 KiB is accepted by every way in", Check("size", "emit-size-floor"), func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, door := range hub.Doors() {
				a := door.TryEmit(paddedTo(check.LeastEventBytes, door))
				Expect(a).To(HaveStatus(201), "emitting a body of 64 KiB %s", door.Title)
			}
		})

		It("a body over the limit, in bytes, is refused by every way in",
			Check("too-large", "emit-too-large"), needsSizeLimit, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.MaxEventBytes > 0 && hub.MaxEventBytes <= largestRequestBytes)
				for _, door := range hub.Doors() {
					request := door.Request(paddedTo(hub.MaxEventBytes+1, door))
					if a, answered := door.Hub().SendTooLarge(request); answered {
						Expect(a).To(BeRefused(413, "too_large"), "emitting one byte too many %s", door.Title)
					}
				}
			})

		It("an emitter keeps to its types in the binary mode, in a repeat and under its source",
			Check("types-confined", "types-confined"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emitter, start := hub.AsEmitter(Object{"types": hub.Names("own")}), hub.Mark()
				genuine := hub.Emit(hub.WithID("known"))
				for _, event := range List(hub.WithID("known"), hub.WithID("new"), Object{"source": hub.Name() + "/job"}) {
					Expect(emitter.TryEmit(event)).To(BeForbidden(), "an event of another type with %s", Encode(event))
				}
				// A hub without the binary mode finds no type in the body.
				a := emitter.TryEmitBinary(hub.WithID("binary"), `{}`)
				Expect(a).To(HaveStatus(400, 403), "an emitter's event with another type in ce-type")
				Expect(hub.Logged(start)).To(BeEvents(genuine), "the log")
				Expect(emitter.TryEmit(hub.WithID("new"), hub.OfType("own"))).To(HaveStatus(201),
					"an event of its own type, with the id of a refused one")
			})

		It("in the binary mode, a header is percent-decoded once",
			Check("binary-escapes", "emit-binary-mode"), func(ctx SpecContext) {
				hub := Connect(ctx)
				start := hub.Mark()
				a := hub.TryEmitBinary(Merged(hub.WithID("1"), Object{"subject": "%E2%82%AC%20a+b%2541"}), `{}`)
				Expect(a).To(HaveStatus(201), "emitting with ce- headers")
				Expect(hub.Find(start, a).Member("subject")).To(BeJSON("€ a+b%41"), "the subject")
				expectOddHeadersKept(hub, Receipt(a).Seq)
			})
	})
}

// onEveryAttribute lists filters for what expectMatchedByEachDoor emits, and for what a hub adds to that.
func onEveryAttribute(hub *Hub) []Object {
	given := slices.Concat(predicates("/source", "eq", hub.Name()), predicates("/subject", "eq", "s"),
		predicates("/region", "eq", "eu"), predicates("/data/z", "eq", Raw("9007199254740993")))
	completed := slices.Concat(predicates("/specversion", "eq", "1.0"), predicates("/id", "exists", true),
		predicates("/time", "exists", true), predicates("/seq", "exists", true))
	return List(Object{"where": append(given, completed...)},
		Object{"subjects": List("s"), "schema": Object{"type": "object", "required": List("z")}})
}

// expectMatchedByEachDoor emits a large event by each door. The filters have to match them all.
func expectMatchedByEachDoor(hub *Hub, filters []Object) {
	doors, requests := hub.Doors(), Map(filters, hub.Narrowed)
	subs := hub.SubscribeEach(requests)
	event := Object{"subject": "s", "region": "eu",
		"data": Object{"a": strings.Repeat("x", 60_000), "z": Raw("9007199254740993")}}
	var events []Event
	for _, door := range doors {
		w := subs[0].HoldWait()
		a := door.TryEmit(event)
		if !a.Succeeded() && door.Binary {
			a = doors[0].TryEmit(event) // a hub need not take everything in the binary mode
		}
		events = append(events, Receipt(a))
		Expect(subs[0].Read()).To(BeEvents(events[len(events)-1]), "pending, after an event %s", door.Title)
		w.ExpectPing("a held wait, after an event " + door.Title)
		subs[0].Ack(events[len(events)-1].Seq)
	}
	for _, sub := range append(subs[1:], hub.SubscribeEach(Variants(FromStart(), requests))...) {
		sub.ExpectPending("after an event by each way in, for "+string(sub.Made.RequestBody), events...)
	}
}

func readBothWays(sub *Subscription, start Cursor) []Event {
	logged := sub.Hub.Log(1000).All(start)
	Expect(sub.Reader(1000).All("")).To(BeEvents(logged...), "the subscription's events, against the log")
	return logged
}

func skipAll(sub *Subscription, _ Cursor) []Event {
	for _, e := range sub.Read() {
		sub.Skip(e.Seq)
	}
	return sub.DeadEvents()
}

// needRepeat asserts the answer to an emit that repeats an event.
func needRepeat(a *Answer, first Event, what string) {
	repeat := a.Hub.Under("emit-repeat")
	repeat.Expect(a).To(HaveStatus(200), "emitting %s", what)
	repeat.Expect(Body[Event](a).Seq).To(Equal(first.Seq), "the seq, for %s", what)
	repeat.Expect(Body[Event](a).ID).To(Equal(first.ID), "the id, for %s", what)
}

// paddedTo is the data with which a door's body has so many bytes, in far fewer characters.
func paddedTo(bytes int, door Door) Object {
	room := bytes - len(door.Request(Object{"data": ""}).Body)
	return Object{"data": strings.Repeat("€", room/len("€")) + strings.Repeat("x", room%len("€"))}
}

// sentEvents says what was given for each position, and by which door.
type sentEvents map[Cursor]sentEvent

type sentEvent struct {
	door  Door
	given Object
}

func emitByEachDoor(hub *Hub, doors []Door, events []Object) sentEvents {
	var all []sentEvent
	for _, door := range doors {
		for _, given := range events {
			if !door.Binary || len(given) == 1 && given["data"] != nil {
				all = append(all, sentEvent{door, given})
			}
		}
	}
	answers := make([]*Answer, len(all))
	hub.Spread(len(all), func(i int) { answers[i] = all[i].door.TryEmit(all[i].given) })
	sent := sentEvents{}
	for i, a := range answers {
		// A hub need not take everything in the binary mode, but has to keep what it takes.
		if a.Succeeded() || !all[i].door.Binary {
			sent[Receipt(a).Seq] = all[i]
		}
	}
	return sent
}

// expectIntact judges those of the events that were sent. Whether a read has them all is for other checks.
func (sent sentEvents) expectIntact(hub *Hub, read []Event, where string) {
	for _, e := range read {
		for name, value := range SortedMembers(sent[e.Seq].given) {
			what := fmt.Sprintf("%s of an event %s, in %s", name, sent[e.Seq].door.Title, where)
			got := e.Member(name)
			switch {
			case name == "time":
				want, _ := time.Parse(time.RFC3339, fmt.Sprint(value))
				if at, _ := time.Parse(time.RFC3339, e.Time); !at.Equal(want) {
					hub.Fail(what, fmt.Sprint("the instant ", value), e.Time)
				}
			case name == "data" && got == nil:
				Expect(Raw("null")).To(BeJSON(value), what)
			default:
				Expect(got).To(BeJSON(value), what)
			}
		}
	}
}
