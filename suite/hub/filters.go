package hub

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func filtersSpecs() {
	absent := append(DataOf(`{}`, `{"w":1}`, `7`, `null`), Object{})
	Describe("filters", Label("filters"), func() {
		DescribeTable("a filter", Takes(0.3), expectSelections,
			Entry("subjects match exactly or by prefix", Check("subjects", "filter-subjects"),
				selection{Object{"subjects": List("eu/*", "us")}, Subjects("eu/1", "us", "eu/"),
					append(Subjects("eu", "us/1", "US", "x/eu/1"), Object{})},
				selection{Object{"subjects": List("*")}, Subjects("any"), List(Object{})},
				selection{Object{"subjects": List[string]()}, append(Subjects("any"), Object{}), nil}),

			Entry("eq, ne and in compare JSON values", Check("equality", "where-equality"),
				onValue("eq", `1`, Values(`1`, `1.0`, `10e-1`), Values(`2`, `-1`, `10`, `"1"`, `true`, `[1]`)),
				onValue("eq", `9007199254740993`, Values(`9007199254740993`), Values(`9007199254740992`)),
				onValue("eq", `"é"`, Values(`"é"`, `"\u00e9"`), Values(`"É"`, `"é "`)),
				onValue("eq", `null`, Values(`null`), Values(`false`, `0`, `""`)),
				onValue("eq", `false`, Values(`false`), Values(`true`, `0`, `null`)),
				onValue("eq", `{"a":1,"b":[1,2]}`, Values(`{"b":[1,2.0],"a":1}`), Values(`{"a":1,"b":[2,1]}`,
					`{"a":1}`, `{"a":1,"b":[1,2],"c":0}`, `{"a":1,"c":[1,2]}`, `{"a":1,"b":[1]}`)),
				onValue("ne", `"a"`, Values(`"b"`, `"A"`, `1`, `null`, `["a"]`), Values(`"a"`)),
				onValue("ne", `9007199254740993`, Values(`9007199254740992`), Values(`9007199254740993`)),
				onValue("in", `[9007199254740993,{"a":1,"b":2}]`, Values(`9007199254740993`, `{"b":2,"a":1}`),
					Values(`9007199254740992`, `{"a":1}`)),
				onValue("ne", `0`, Values(`1`), Values(`0`, `0.0`, `-0`)),
				onValue("in", `["a",2,null]`, Values(`"a"`, `2.0`, `null`), Values(`"b"`, `"2"`, `["a"]`))),

			Entry("lt, le, gt and ge compare numbers", Check("order", "where-order"),
				onValue("lt", `10`, Values(`9`, `9.99`, `-100`, `0`), Values(`10`, `1e1`, `100`)),
				onValue("le", `10`, Values(`9`, `10.0`), Values(`10.01`, `100`)),
				onValue("gt", `-2.5`, Values(`-2`, `0`, `0.001`, `1e3`), Values(`-2.5`, `-3`, `-10`)),
				onValue("ge", `0.05`, Values(`0.05`, `5e-2`, `0.1`, `9`), Values(`0.049`, `0`, `-1`))),

			Entry("prefix and contains compare strings, literally and with case", Check("strings", "where-strings"),
				onValue("prefix", `"a.%"`, Values(`"a.%"`, `"a.%b"`),
					Values(`"a."`, `"ab%"`, `"a.x"`, `"A.%"`, `" a.%"`)),
				onValue("contains", `"é_"`, Values(`"é_"`, `"café_au"`, `"\u00e9_"`),
					Values(`"éx"`, `"É_"`, `""`))),

			Entry("exists tells a value, even null, from none", Check("exists", "where-exists"),
				onValue("exists", `true`, Values(`null`, `false`, `0`, `""`), absent),
				onValue("exists", `false`, absent, Values(`null`, `1`))),

			Entry("a path reaches attributes, nested members and array items", Check("pointers", "where-pointer"),
				selection{Where("/subject", "eq", "s"), Subjects("s"),
					append(Subjects("t"), DataOf(`{"subject":"s"}`)...)},
				selection{Where("/region", "eq", "eu"), List(Object{"region": "eu"}), List(Object{"region": "us"})},
				selection{Where("/data/a/1/b", "eq", 1), DataOf(`{"a":[0,{"b":1}]}`, `{"a":{"1":{"b":1}}}`),
					DataOf(`{"a":[{"b":1}]}`, `{"a":[0,{"b":2}]}`)},
				selection{Where("/data/0", "eq", 1), DataOf(`[1]`), DataOf(`[]`, `[0,1]`)},
				selection{Where("/data/a~1b/c~0d/~01", "eq", 1), DataOf(`{"a/b":{"c~d":{"~1":1}}}`),
					DataOf(`{"a":{"b":{"c~d":{"~1":1}}}}`, `{"a/b":{"c~d":{"/":1}}}`)},
				selection{Where("/data/01", "eq", 1), DataOf(`{"01":1}`), DataOf(`[0,1]`, `{"1":1}`)},
				selection{Where("/data/", "eq", 1), DataOf(`{"":1}`), DataOf(`1`)},
				selection{Where("/data/a.b", "eq", 1), DataOf(`{"a.b":1}`), DataOf(`{"a":{"b":1}}`)},
				selection{Where("/data", "eq", 1), DataOf(`1`), DataOf(`2`)}),

			Entry("a missing path or a value of the wrong type is no match", Check("no-match", "where-no-match"),
				onValue("ne", `1`, Values(`2`), absent),
				onValue("eq", `null`, Values(`null`), absent),
				onValue("in", `[null]`, Values(`null`), absent),
				onValue("lt", `5`, Values(`4`), slices.Concat(absent, Values(`"4"`, `null`, `false`, `[]`))),
				onValue("ge", `0`, Values(`4`), slices.Concat(absent, Values(`"4"`, `null`, `true`))),
				onValue("prefix", `"1"`, Values(`"12"`), slices.Concat(absent, Values(`12`, `["1"]`))),
				onValue("contains", `"1"`, Values(`"21"`), slices.Concat(absent, Values(`21`, `["1"]`)))),

			Entry("a schema selects the events whose data satisfies it", Check("schema", "filter-schema"),
				selection{Object{"schema": Raw(`{"type":"object","required":["v"],
					"properties":{"v":{"type":"integer","minimum":10}}}`)},
					Values(`10`, `11.0`), slices.Concat(absent, Values(`9`, `10.5`, `"10"`))},
				selection{Object{"schema": Raw(`{"$defs":{"n":{"type":"number"}},"type":"array",
					"prefixItems":[{"const":"a"}],"items":{"$ref":"#/$defs/n"}}`)},
					DataOf(`["a"]`, `["a",1]`), DataOf(`["b"]`, `["a","b"]`)},
				selection{Object{"schema": Object{"type": "null"}}, append(DataOf(`null`), Object{}), DataOf(`0`)},
				selection{Object{"schema": true}, append(DataOf(`0`), Object{}), nil},
				selection{Object{"schema": schemaOfSize(4 << 10)}, DataOf(`0`), DataOf(`"0"`)}),
		)

		It("every member and predicate has to hold", Check("all-hold", "filter-all-hold"), func(ctx SpecContext) {
			hub := Connect(ctx)
			predicates := List(Object{"path": "/data/v", "op": "gt", "value": 2},
				Object{"path": "/data/v", "op": "lt", "value": 8})
			for len(predicates) < 16 {
				predicates = append(predicates, Object{"path": "/data/v", "op": "ne", "value": len(predicates) + 100})
			}
			predicates[15]["value"] = 7
			good := Object{"source": hub.Name(), "subject": "s", "data": Object{"v": 5, "w": 0}}
			var other []Object
			for _, flaw := range slices.Concat(List(hub.OfType("other"),
				Object{"source": hub.Name("other")}, Object{"subject": "t"}),
				DataOf(`{"v":1,"w":0}`, `{"v":9,"w":0}`, `{"v":7,"w":0}`, `{"v":5}`)) {
				other = append(other, Merged(good, flaw))
			}
			expectSelection(hub, hub.Name(),
				selection{Object{"sources": List(hub.Name()), "subjects": List("s"), "where": predicates,
					"schema": Object{"required": List("w")}}, List(good), other})
		})

		It("a malformed predicate or schema is refused", Check("invalid", "filter-invalid"), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.Subscribe(Filter(Where("/data/"+hub.Unique, "eq", 1)))
			one := func(predicate Object) Object { return Object{"where": List(predicate)} }
			for _, bad := range []Object{Where("/data/v", "matches", "a"),
				Where("data/v", "eq", 1), Where("/data/~2", "eq", 1),
				one(Object{"op": "eq", "value": 1}), one(Object{"path": "/data/v", "value": 1}),
				one(Object{"path": "/data/v", "op": "eq"}),
				one(Object{"path": "/data/v", "op": "eq", "value": 1, "wakespec_unknown": 1}),
				{"where": Object{"path": "/data/v", "op": "eq", "value": 1}},
				{"schema": Object{"type": "thing"}}, {"schema": "object"},
				{"schema": Object{"$ref": "#/$defs/missing"}}, {"subjects": List("a*b")}} {
				ExpectInvalidSubscriptions(hub, Filter(Merged(Object{"types": List(hub.Name())}, bad)))
			}
		})

		It("a schema that refers outside itself is refused, and nothing is fetched",
			Check("schema-fetches-nothing", "schema-self-contained"), func(ctx SpecContext) {
				hub := Connect(ctx)
				withSchema := func(schema Object) Object {
					return Filter(Object{"types": List(hub.Name()), "schema": schema})
				}
				hub.Subscribe(withSchema(Object{"$ref": "#/$defs/a", "$defs": Object{"a": true}}))
				r := hub.NewReceiver()
				r.OnChallenge(func(w http.ResponseWriter, _ string) { fmt.Fprint(w, `{"type":"object"}`) })
				for _, schema := range []Object{{"$ref": r.URL},
					{"properties": Object{"a": Object{"$ref": r.URL + "#/a"}}},
					{"$id": r.URL + "/root.json", "$ref": "other.json"}} {
					ExpectInvalidSubscriptions(hub, withSchema(schema))
				}
				Expect(r.Challenges()).To(BeEmpty(), "the requests that reached the schema's URL")
			})

		DescribeTable("a filter", Takes(0.3), expectSelections,
			Entry("a number is the same with an exponent as spelled out", Check("exponents", "where-order"),
				onValue("ge", `1e12`, Values(`1000000000000`, `10E+11`), Values(`999999999999`, `9.9e11`)),
				onValue("le", `0.000000000001`, Values(`1e-12`, `0.1e-11`), Values(`1.1e-12`))),

			Entry("a schema may embed a resource, and match members by pattern",
				Check("schema-keywords", "filter-schema"),
				selection{Object{"schema": Raw(`{"$id":"urn:wakespec:root","$ref":"urn:wakespec:n",
					"$defs":{"n":{"$id":"urn:wakespec:n","type":"number"}}}`)},
					DataOf(`1`), DataOf(`"1"`)},
				selection{Object{"schema": Raw(`{"type":"object","patternProperties":{"^n":{"type":"number"}},
					"propertyNames":{"maxLength":2}}`)},
					DataOf(`{"n1":1,"s":"a"}`), DataOf(`{"n1":"a"}`, `{"n12":1}`)},
				selection{Object{"schema": Raw(`{"type":"array","uniqueItems":true,"contains":{"const":1}}`)},
					DataOf(`[2,1]`), DataOf(`[1,1]`, `[2]`)}),
		)
	})
}

// selection is a filter, with events that it has to match and events that it must not.
type selection struct {
	filter         Object
	matches, other []Object
}

// Values makes an event with each JSON text at /data/v.
func Values(texts ...string) []Object {
	var events []Object
	for _, text := range texts {
		events = append(events, Object{"data": Object{"v": Raw(text)}})
	}
	return events
}

func onValue(op, value string, matches, other []Object) selection {
	return selection{Where("/data/v", op, Raw(value)), matches, other}
}

// schemaOfSize accepts numbers, and has that many bytes.
func schemaOfSize(bytes int) Object {
	schema := Object{"type": "number", "description": ""}
	schema["description"] = strings.Repeat("x", bytes-len(Encode(schema)))
	return schema
}

func expectSelections(ctx SpecContext, selections ...selection) {
	hub := Connect(ctx)
	for i, s := range selections {
		expectSelection(hub, hub.Name(fmt.Sprint(i)), s)
	}
}

// expectSelection shows that an event which is filtered out causes no wake, is not counted and is never read.
func expectSelection(hub *Hub, eventType string, s selection) {
	sub := hub.Subscribe(Filter(Merged(Object{"types": List(eventType)}, s.filter)))
	emit := func(attributes Object) Event { return hub.Emit(Object{"type": eventType}, attributes) }
	sent := map[Cursor]Object{}
	for _, attributes := range s.other {
		sent[emit(attributes).Seq] = attributes
	}
	quiet := sub.Poll()
	var want []Event
	for _, attributes := range s.matches {
		want = append(want, emit(attributes))
		sent[want[len(want)-1].Seq] = attributes
	}

	got := sub.OwnReader(0).All("")
	for _, e := range slices.Concat(got, want) {
		if read, wanted := slices.Contains(SeqsOf(got), e.Seq), slices.Contains(SeqsOf(want), e.Seq); read != wanted {
			verdicts := map[bool]string{true: "a match", false: "no match"}
			hub.Fail(fmt.Sprintf("an event with %s, for the filter %s", Encode(sent[e.Seq]), Encode(s.filter)),
				verdicts[wanted], verdicts[read])
		}
	}
	Expect(quiet).To(BeNoWake(), "a wait while only events outside the filter %s had come", Encode(s.filter))
	Expect(sub.TakeWake().Pending).To(Equal(len(want)), "the ping's pending, for the filter %s", Encode(s.filter))
}
