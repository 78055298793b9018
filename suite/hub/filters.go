package hub

import (
	"bytes"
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
	binary := Object{"data_base64": "eyJ2IjoxfQ=="} // has no data, though its bytes are {"v":1}
	absent := append(DataOf(`{}`, `{"w":1}`, `7`, `null`), Object{}, binary)
	Describe("filters", Label("filters"), func() {
		DescribeTable("a filter", Takes(0.1), expectSelections,
			Entry("subjects match exactly or by prefix", Check("subjects", "filter-subjects"),
				selection{Object{"subjects": List("ws/*", "wk")}, Subjects("ws/1", "wk", "ws/"),
					append(Subjects("ws", "wk/1", "WK", "x/ws/1"), Object{})},
				selection{Object{"subjects": List("a,b", "[c]*")}, Subjects("a,b", "[c]*"), Subjects("a", "c")},
				selection{Object{"subjects": List("*")}, Subjects("any"), List(Object{})},
				selection{Object{"subjects": List[string]()}, append(Subjects("any"), Object{}), nil}),

			Entry("eq, ne and in compare JSON values", Check("equality", "where-equality"),
				onValue("eq", `1`, values(`1`, `1.0`, `10e-1`), values(`2`, `-1`, `10`, `"1"`, `true`, `[1]`)),
				onValue("eq", `9007199254740993`, values(`9007199254740993`), values(`9007199254740992`)),
				onValue("eq", `"é"`, values(`"é"`, `"\u00e9"`), values(`"É"`, `"é "`)),
				onValue("eq", `null`, values(`null`), values(`false`, `0`, `""`)),
				onValue("eq", `false`, values(`false`), values(`true`, `0`, `null`)),
				onValue("eq", `{"a":1,"b":[1,2]}`, values(`{"b":[1,2.0],"a":1}`), values(
					`{"a":1,"b":[2,1]}`, `{"a":1}`, `{"a":1,"b":[1,2],"c":0}`, `{"a":1,"c":[1,2]}`, `{"a":1,"b":[1]}`)),
				onValue("ne", `"a"`, values(`"b"`, `"A"`, `1`, `null`, `["a"]`), values(`"a"`)),
				onValue("ne", `9007199254740993`, values(`9007199254740992`), values(`9007199254740993`)),
				onValue("in", `[9007199254740993,{"a":1,"b":2}]`, values(`9007199254740993`, `{"b":2,"a":1}`),
					values(`9007199254740992`, `{"a":1}`)),
				onValue("ne", `0`, values(`1`), values(`0`, `0.0`, `-0`)),
				onValue("in", `["a",2,null]`, values(`"a"`, `2.0`, `null`), values(`"b"`, `"2"`, `["a"]`))),

			Entry("lt, le, gt and ge compare numbers", Check("order", "where-order"),
				onValue("lt", `10`, values(`9`, `9.99`, `-100`, `0`), values(`10`, `1e1`, `100`)),
				onValue("le", `10`, values(`9`, `10.0`), values(`10.01`, `100`)),
				onValue("gt", `-2.5`, values(`-2`, `0`, `0.001`, `1e3`), values(`-2.5`, `-3`, `-10`)),
				onValue("ge", `0.05`, values(`0.05`, `5e-2`, `0.1`, `9`), values(`0.049`, `0`, `-1`))),

			Entry("prefix and contains compare strings, literally and with case", Check("strings", "where-strings"),
				onValue("prefix", `"a.%"`, values(`"a.%"`, `"a.%b"`),
					values(`"a."`, `"ab%"`, `"a.x"`, `"A.%"`, `" a.%"`)),
				onValue("contains", `"é_"`, values(`"é_"`, `"café_au"`, `"\u00e9_"`),
					values(`"éx"`, `"É_"`, `""`))),

			Entry("a path reaches attributes, nested members and array items", Check("pointers", "where-pointer"),
				selection{Where("/subject", "eq", "s"), Subjects("s"),
					append(Subjects("t"), DataOf(`{"subject":"s"}`)...)},
				selection{Where("/region", "eq", "eu"), Each("region", "eu"), Each("region", "us")},
				selection{Where("/data/a/1/b", "eq", 1), DataOf(`{"a":[0,{"b":1}]}`, `{"a":{"1":{"b":1}}}`),
					DataOf(`{"a":[{"b":1}]}`, `{"a":[0,{"b":2}]}`)},
				selection{Where("/data/0", "eq", 1), DataOf(`[1]`), DataOf(`[]`, `[0,1]`)},
				selection{Where("/data/a~1b/c~0d/~01", "eq", 1), DataOf(`{"a/b":{"c~d":{"~1":1}}}`),
					DataOf(`{"a":{"b":{"c~d":{"~1":1}}}}`, `{"a/b":{"c~d":{"/":1}}}`)},
				selection{Where("/data/01", "eq", 1), DataOf(`{"01":1}`), DataOf(`[0,1]`, `{"1":1}`)},
				selection{Where("/data/", "eq", 1), DataOf(`{"":1}`), DataOf(`1`)},
				selection{Where("/data/a.b", "eq", 1), DataOf(`{"a.b":1}`), DataOf(`{"a":{"b":1}}`)},
				selection{Where("/data", "eq", 1), DataOf(`1`), DataOf(`2`)}),

			Entry("a schema selects the events whose data satisfies it", Check("schema", "filter-schema"),
				onSchema(`{"type":"object","required":["v"],"properties":{"v":{"type":"integer","minimum":10}}}`,
					values(`10`, `11.0`), slices.Concat(absent, values(`9`, `10.5`, `"10"`))),
				onSchema(`{"$defs":{"n":{"type":"number"}},"type":"array",
					"prefixItems":[{"const":"a"}],"items":{"$ref":"#/$defs/n"}}`,
					DataOf(`["a"]`, `["a",1]`), DataOf(`["b"]`, `["a","b"]`)),
				onSchema(`{"type":"null"}`, append(DataOf(`null`), Object{}, binary), DataOf(`0`)),
				onSchema(`{"type":["object","string"]}`, DataOf(`{}`), List(Object{}, binary)),
				onSchema(`true`, append(DataOf(`0`), Object{}), nil),
				onSchema(schemaOfSize(4<<10), DataOf(`0`), DataOf(`"0"`))),
		)

		DescribeTable("a filter", Takes(0.1), expectSharedSelections,
			Entry("exists tells a value, even null, from none", Check("exists", "where-exists"), List(
				onValue("exists", `true`, values(`null`, `false`, `0`, `""`), absent),
				onValue("exists", `false`, absent, values(`null`, `1`)))),

			Entry("a missing path or a value of the wrong type is no match", Check("no-match", "where-no-match"), List(
				onValue("ne", `1`, values(`2`), absent),
				onValue("eq", `null`, values(`null`), absent),
				onValue("in", `[null]`, values(`null`), absent),
				onValue("lt", `5`, values(`4`), slices.Concat(absent, values(`"4"`, `null`, `false`, `[]`))),
				onValue("ge", `0`, values(`4`), slices.Concat(absent, values(`"4"`, `null`, `true`))),
				onValue("prefix", `"1"`, values(`"12"`), slices.Concat(absent, values(`12`, `["1"]`))),
				onValue("contains", `"1"`, values(`"21"`), slices.Concat(absent, values(`21`, `["1"]`))),
				onValue("le", `5`, values(`4`), slices.Concat(absent, values(`"4"`, `null`, `false`, `[]`))),
				onValue("gt", `-1`, values(`4`), slices.Concat(absent, values(`"4"`, `null`, `true`, `["1"]`))))),

			Entry("two predicates that differ in one member both have to hold",
				Check("alike-predicates", "filter-all-hold"), alikePredicates()),
			Entry("values are compared as exactly inside arrays and objects", Check("nested", "where-equality"),
				append(nestedComparisons(`[%s]`), nestedComparisons(`{"a":[{"b":%s}]}`)...)),
			Entry("empty, long and escaped values are compared as exactly",
				Check("equality-edges", "where-equality"), edgesOfEquality()),
			Entry("numbers that lie close together are in order", Check("order-edges", "where-order"), edgesOfOrder()),
			Entry("prefix and contains see a string's characters, and not its JSON",
				Check("strings-edges", "where-strings"), edgesOfStrings()),
			Entry("a path reaches as deep as data nests, and no further than it says",
				Check("pointer-edges", "where-pointer"), edgesOfPointers()),
		)

		It("every member and predicate has to hold, whoever subscribes and whatever happens later",
			Check("all-hold", "filter-all-hold"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectAllHold(hub)
				expectLargeMatched(hub)
			})

		It("a malformed predicate or schema is refused", Check("invalid", "filter-invalid"), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.Subscribe(Filter(Where("/data/"+hub.Unique, "eq", 1)))
			one := func(predicate Object) Object { return Object{"where": List(predicate)} }
			good := Object{"path": "/data/v", "op": "eq", "value": 1}
			bad := []Object{
				Where("/data/v", "matches", "a"), Where("data/v", "eq", 1), Where("/data/~2", "eq", 1),
				one(Object{"op": "eq", "value": 1}), one(Object{"path": "/data/v", "value": 1}),
				one(Object{"path": "/data/v", "op": "eq"}), one(Merged(good, unknown)), {"where": good},
				{"schema": Object{"type": "thing"}}, {"schema": "object"},
				{"schema": Object{"$ref": "#/$defs/missing"}}, {"subjects": List("a*b")},
			}
			for _, flaw := range []Object{{"op": "EQ"}, {"path": "data"}, {"path": "/a~"}, {"path": 1}, unknown} {
				bad = append(bad, Object{"where": append(slices.Repeat(List(good), leastPredicates-1), Merged(good, flaw))})
			}
			for _, schema := range List(`{"minimum":"1"}`, `{"required":"a"}`, `{"minLength":-1}`, `{"multipleOf":0}`,
				`{"allOf":[]}`, `{"items":[true]}`, `{"exclusiveMinimum":true}`, `{"enum":1}`,
				`{"properties":{"a":true,"b":{"type":"thing"}}}`, `{"anyOf":[true,{"not":1}]}`) {
				bad = append(bad, Object{"schema": Raw(schema)})
			}
			bad = append(bad, Each("subjects", badLastPatterns(hub)...)...)
			ExpectInvalidSubscriptions(hub, Map(bad, hub.Narrowed)...)
		})

		It("a schema that refers outside itself is refused, and nothing is fetched",
			Check("schema-fetches-nothing", "schema-self-contained"), func(ctx SpecContext) {
				hub := Connect(ctx)
				withSchema := func(schema Object) Object { return hub.Narrowed(Object{"schema": schema}) }
				hub.Subscribe(withSchema(Object{"$ref": "#/$defs/a", "$defs": Object{"a": true}}))
				r := hub.NewReceiver()
				r.OnChallenge(func(w http.ResponseWriter, _ string) { fmt.Fprint(w, `{"type":"object"}`) })
				ExpectInvalidSubscriptions(hub,
					withSchema(Object{"$ref": r.URL}),
					withSchema(Object{"$schema": r.URL}),
					withSchema(Object{"properties": Object{"a": Object{"$ref": r.URL + "#/a"}}}),
					withSchema(Object{"anyOf": List[any](true, Object{"not": Object{"$ref": r.URL}})}),
					withSchema(Object{"items": Object{"$ref": "#/$defs/a"}, "$defs": Object{"a": Object{"$ref": r.URL}}}),
					withSchema(Object{"$defs": Object{"unused": Object{"$ref": r.URL}}}),
					withSchema(Object{"$comment": "c", "type": "null",
						"$defs": Object{"a": true, "enum": Object{"const": 1, "not": Object{"$ref": r.URL}}, "z": true}}),
					withSchema(Object{"$id": r.URL + "/root.json", "$ref": "other.json"}))
				Expect(r.Challenges()).To(BeEmpty(), "the requests that reached the schema's URL")
			})

		DescribeTable("a filter", Takes(0.1), expectSelections,
			Entry("a number is the same with an exponent as spelled out", Check("exponents", "where-order"),
				onValue("ge", `1e12`, values(`1000000000000`, `10E+11`), values(`999999999999`, `9.9e11`)),
				onValue("le", `0.000000000001`, values(`1e-12`, `0.1e-11`), values(`1.1e-12`))),

			Entry("a schema may embed a resource, and match members by pattern",
				Check("schema-keywords", "filter-schema"),
				onSchema(`{"$id":"urn:wakespec:root","$ref":"urn:wakespec:n",
					"$defs":{"n":{"$id":"urn:wakespec:n","type":"number"}}}`,
					DataOf(`1`), DataOf(`"1"`)),
				onSchema(`{"type":"object","patternProperties":{"^n":{"type":"number"}},
					"propertyNames":{"maxLength":2}}`,
					DataOf(`{"n1":1,"s":"a"}`), DataOf(`{"n1":"a"}`, `{"n12":1}`)),
				onSchema(`{"type":"array","uniqueItems":true,"contains":{"const":1}}`,
					DataOf(`[2,1]`), DataOf(`[1,1]`, `[2]`))),
		)
	})
}

// selection is a filter, with events that it has to match and events that it must not.
type selection struct {
	filter         Object
	matches, other []Object
}

// values makes an event with each JSON text at /data/v.
func values(texts ...string) []Object { return Each("data", Each("v", Map(texts, Raw)...)...) }

func onValue(op, value string, matches, other []Object) selection {
	return selection{Where("/data/v", op, Raw(value)), matches, other}
}

func onSchema(schema string, matches, other []Object) selection {
	return selection{bySchema(schema), matches, other}
}

// bySchema is the member of a filter that has this JSON text as its schema.
func bySchema(text string) Object { return Object{"schema": Raw(text)} }

// schemaOfSize accepts numbers, and has that many bytes.
func schemaOfSize(bytes int) string {
	const head, tail = `{"description":"`, `","type":"number"}`
	return head + strings.Repeat("x", bytes-len(head+tail)) + tail
}

func expectSelections(ctx SpecContext, selections ...selection) {
	hub := Connect(ctx)
	for i, s := range selections {
		expectSelection(hub, hub.Name(fmt.Sprint(i)), s)
	}
}

// expectSelection shows that an event which is filtered out causes no wake, is not counted and is never read.
func expectSelection(hub *Hub, eventType string, s selection) {
	filter := Merged(Object{"types": List(eventType)}, s.filter)
	sub := hub.Subscribe(Filter(filter))
	sent := map[Cursor]Object{}
	emit := func(attributes Object) Cursor {
		seq := hub.Emit(Object{"type": eventType}, attributes).Seq
		sent[seq] = attributes
		return seq
	}
	Map(s.other, emit)
	quiet := sub.Poll()
	want := Map(s.matches, emit)

	judge := func(sub *Subscription, how string) {
		read := sub.OwnReader(0).All("")
		for _, seq := range slices.Concat(SeqsOf(read), want) {
			what := fmt.Sprintf("an event with %s, for the filter %s %s", Encode(sent[seq]), Encode(s.filter), how)
			ExpectMatch(hub, read, Event{Seq: seq}, slices.Contains(want, seq), what)
		}
	}
	judge(sub, "from the head")
	Expect(quiet).To(BeNoWake(), "a wait while only events outside the filter %s had come", Encode(s.filter))
	Expect(sub.TakeWake().Pending).To(Equal(len(want)), "the ping's pending, for the filter %s", Encode(s.filter))
	// A hub may match new events in its own code, and a backlog in its database.
	backlog := hub.Subscribe(Filter(filter), FromStart())
	judge(backlog, "from the start")
	ExpectCount(backlog.Made, len(want), len(want), "from the start, for the filter "+string(Encode(s.filter)))
	if shown := filterShown(backlog.Made); !sameFilter(shown, filter) {
		judge(hub.Subscribe(Filter(shown), FromStart()), "as the hub shows it")
	}
}

// expectSharedSelections is for selections that have most of their events in common, and emits each only once.
func expectSharedSelections(ctx SpecContext, selections []selection) {
	hub := Connect(ctx)
	var events []Object
	index := func(e Object) int {
		i := slices.IndexFunc(events, func(other Object) bool { return bytes.Equal(Encode(other), Encode(e)) })
		if i < 0 {
			i, events = len(events), append(events, e)
		}
		return i
	}
	all := Map(selections, func(s selection) Verdicts {
		v := Verdicts{Filter: ofUsualType(hub, s.filter), Matches: map[int]bool{}}
		for n, e := range slices.Concat(s.matches, s.other) {
			v.Matches[index(e)] = n < len(s.matches)
		}
		return v
	})
	ExpectVerdicts(hub, events, all)
}

// nestedComparisons tries each operator of equality on values that are nearly equal, each put into the form given.
func nestedComparisons(form string) []selection {
	inForm := func(texts ...string) []Object {
		return values(Map(texts, func(text string) string { return fmt.Sprintf(form, text) })...)
	}
	value := fmt.Sprintf(form, `[9007199254740993,0.1,"a",null,1]`)
	same := inForm(`[9007199254740993,0.10,"\u0061",null,1.0]`)
	others := inForm(`[9007199254740992,0.1,"a",null,1]`, `[9007199254740993,0.10000000000000000001,"a",null,1]`,
		`[9007199254740993,0.1,"A",null,1]`, `[9007199254740993,0.1,"a",false,1]`, `[9007199254740993,0.1,"a",null,true]`)
	return List(onValue("eq", value, same, others), onValue("ne", value, others, same),
		onValue("in", "[0,"+value+"]", same, others))
}
