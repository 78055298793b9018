package hub

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// selection is a filter, with events that it has to match and events that it must not.
type selection struct {
	filter         object
	matches, other []object
}

func where(path, op string, value any) object {
	return object{"where": list(object{"path": path, "op": op, "value": value})}
}

// values makes an event with each JSON text at /data/v.
func values(texts ...string) []object {
	var events []object
	for _, text := range texts {
		events = append(events, object{"data": object{"v": raw(text)}})
	}
	return events
}

// data makes an event with each JSON text as its data.
func data(texts ...string) []object {
	var events []object
	for _, text := range texts {
		events = append(events, object{"data": raw(text)})
	}
	return events
}

func onValue(op, value string, matches, other []object) selection {
	return selection{where("/data/v", op, raw(value)), matches, other}
}

func subjects(texts ...string) []object {
	var events []object
	for _, text := range texts {
		events = append(events, object{"subject": text})
	}
	return events
}

// schemaOfSize accepts numbers, and has that many bytes.
func schemaOfSize(bytes int) object {
	schema := object{"type": "number", "description": ""}
	schema["description"] = strings.Repeat("x", bytes-len(encode(schema)))
	return schema
}

func filterChecks() []check.Check {
	absent := append(data(`{}`, `{"w":1}`, `7`, `null`), object{})
	return []check.Check{
		selectionCheck("subjects", "filter-subjects", "subjects match exactly or by prefix",
			selection{object{"subjects": list("eu/*", "us")}, subjects("eu/1", "us", "eu/"), append(subjects("eu", "us/1", "US", "x/eu/1"), object{})},
			selection{object{"subjects": list("*")}, subjects("any"), list(object{})},
			selection{object{"subjects": list[string]()}, append(subjects("any"), object{}), nil}),

		selectionCheck("equality", "where-equality", "eq, ne and in compare JSON values",
			onValue("eq", `1`, values(`1`, `1.0`, `10e-1`), values(`2`, `-1`, `10`, `"1"`, `true`, `[1]`)),
			onValue("eq", `9007199254740993`, values(`9007199254740993`), values(`9007199254740992`)),
			onValue("eq", `"é"`, values(`"é"`, `"\u00e9"`), values(`"É"`, `"é "`)),
			onValue("eq", `null`, values(`null`), values(`false`, `0`, `""`)),
			onValue("eq", `false`, values(`false`), values(`true`, `0`, `null`)),
			onValue("eq", `{"a":1,"b":[1,2]}`, values(`{"b":[1,2.0],"a":1}`), values(`{"a":1,"b":[2,1]}`, `{"a":1}`, `{"a":1,"b":[1,2],"c":0}`, `{"a":1,"c":[1,2]}`, `{"a":1,"b":[1]}`)),
			onValue("ne", `"a"`, values(`"b"`, `"A"`, `1`, `null`, `["a"]`), values(`"a"`)),
			onValue("ne", `9007199254740993`, values(`9007199254740992`), values(`9007199254740993`)),
			onValue("in", `[9007199254740993,{"a":1,"b":2}]`, values(`9007199254740993`, `{"b":2,"a":1}`), values(`9007199254740992`, `{"a":1}`)),
			onValue("ne", `0`, values(`1`), values(`0`, `0.0`, `-0`)),
			onValue("in", `["a",2,null]`, values(`"a"`, `2.0`, `null`), values(`"b"`, `"2"`, `["a"]`))),

		selectionCheck("order", "where-order", "lt, le, gt and ge compare numbers",
			onValue("lt", `10`, values(`9`, `9.99`, `-100`, `0`), values(`10`, `1e1`, `100`)),
			onValue("le", `10`, values(`9`, `10.0`), values(`10.01`, `100`)),
			onValue("gt", `-2.5`, values(`-2`, `0`, `0.001`, `1e3`), values(`-2.5`, `-3`, `-10`)),
			onValue("ge", `0.05`, values(`0.05`, `5e-2`, `0.1`, `9`), values(`0.049`, `0`, `-1`))),

		selectionCheck("strings", "where-strings", "prefix and contains compare strings, literally and with case",
			onValue("prefix", `"a.%"`, values(`"a.%"`, `"a.%b"`), values(`"a."`, `"ab%"`, `"a.x"`, `"A.%"`, `" a.%"`)),
			onValue("contains", `"é_"`, values(`"é_"`, `"café_au"`, `"\u00e9_"`), values(`"éx"`, `"É_"`, `""`))),

		selectionCheck("exists", "where-exists", "exists tells a value, even null, from none",
			onValue("exists", `true`, values(`null`, `false`, `0`, `""`), absent),
			onValue("exists", `false`, absent, values(`null`, `1`))),

		selectionCheck("pointers", "where-pointer", "a path reaches attributes, nested members and array items",
			selection{where("/subject", "eq", "s"), subjects("s"), append(subjects("t"), data(`{"subject":"s"}`)...)},
			selection{where("/region", "eq", "eu"), list(object{"region": "eu"}), list(object{"region": "us"})},
			selection{where("/data/a/1/b", "eq", 1), data(`{"a":[0,{"b":1}]}`, `{"a":{"1":{"b":1}}}`), data(`{"a":[{"b":1}]}`, `{"a":[0,{"b":2}]}`)},
			selection{where("/data/0", "eq", 1), data(`[1]`), data(`[]`, `[0,1]`)},
			selection{where("/data/a~1b/c~0d/~01", "eq", 1), data(`{"a/b":{"c~d":{"~1":1}}}`), data(`{"a":{"b":{"c~d":{"~1":1}}}}`, `{"a/b":{"c~d":{"/":1}}}`)},
			selection{where("/data/01", "eq", 1), data(`{"01":1}`), data(`[0,1]`, `{"1":1}`)},
			selection{where("/data/", "eq", 1), data(`{"":1}`), data(`1`)},
			selection{where("/data/a.b", "eq", 1), data(`{"a.b":1}`), data(`{"a":{"b":1}}`)},
			selection{where("/data", "eq", 1), data(`1`), data(`2`)}),

		selectionCheck("no-match", "where-no-match", "a missing path or a value of the wrong type is no match",
			onValue("ne", `1`, values(`2`), absent),
			onValue("eq", `null`, values(`null`), absent),
			onValue("in", `[null]`, values(`null`), absent),
			onValue("lt", `5`, values(`4`), slices.Concat(absent, values(`"4"`, `null`, `false`, `[]`))),
			onValue("ge", `0`, values(`4`), slices.Concat(absent, values(`"4"`, `null`, `true`))),
			onValue("prefix", `"1"`, values(`"12"`), slices.Concat(absent, values(`12`, `["1"]`))),
			onValue("contains", `"1"`, values(`"21"`), slices.Concat(absent, values(`21`, `["1"]`)))),

		selectionCheck("schema", "filter-schema", "a schema selects the events whose data satisfies it",
			selection{object{"schema": raw(`{"type":"object","required":["v"],"properties":{"v":{"type":"integer","minimum":10}}}`)},
				values(`10`, `11.0`), slices.Concat(absent, values(`9`, `10.5`, `"10"`))},
			selection{object{"schema": raw(`{"$defs":{"n":{"type":"number"}},"type":"array","prefixItems":[{"const":"a"}],"items":{"$ref":"#/$defs/n"}}`)},
				data(`["a"]`, `["a",1]`), data(`["b"]`, `["a","b"]`)},
			selection{object{"schema": object{"type": "null"}}, append(data(`null`), object{}), data(`0`)},
			selection{object{"schema": true}, append(data(`0`), object{}), nil},
			selection{object{"schema": schemaOfSize(4 << 10)}, data(`0`), data(`"0"`)}),

		define("filters/all-hold", "filter-all-hold", "every member and predicate has to hold", func(h *session) {
			predicates := list(object{"path": "/data/v", "op": "gt", "value": 2}, object{"path": "/data/v", "op": "lt", "value": 8})
			for len(predicates) < 16 {
				predicates = append(predicates, object{"path": "/data/v", "op": "ne", "value": len(predicates) + 100})
			}
			predicates[15]["value"] = 7
			good := object{"source": h.name(), "subject": "s", "data": object{"v": 5, "w": 0}}
			var other []object
			for _, flaw := range slices.Concat(list(h.ofType("other"), object{"source": h.name("other")}, object{"subject": "t"}),
				data(`{"v":1,"w":0}`, `{"v":9,"w":0}`, `{"v":7,"w":0}`, `{"v":5}`)) {
				other = append(other, merged(good, flaw))
			}
			expectSelection(h, h.name(), selection{object{"sources": list(h.name()), "subjects": list("s"), "where": predicates,
				"schema": object{"required": list("w")}}, list(good), other})
		}),

		define("filters/invalid", "filter-invalid", "a malformed predicate or schema is refused", func(h *session) {
			h.subscribe(filter(where("/data/"+h.Unique, "eq", 1)))
			one := func(predicate object) object { return object{"where": list(predicate)} }
			for _, bad := range []object{where("/data/v", "matches", "a"), where("data/v", "eq", 1), where("/data/~2", "eq", 1),
				one(object{"op": "eq", "value": 1}), one(object{"path": "/data/v", "value": 1}), one(object{"path": "/data/v", "op": "eq"}),
				one(object{"path": "/data/v", "op": "eq", "value": 1, "wakespec_unknown": 1}), {"where": object{"path": "/data/v", "op": "eq", "value": 1}},
				{"schema": object{"type": "thing"}}, {"schema": "object"}, {"schema": object{"$ref": "#/$defs/missing"}}, {"subjects": list("a*b")}} {
				expectInvalidSubscriptions(h, filter(merged(object{"types": list(h.name())}, bad)))
			}
		}),

		define("filters/schema-fetches-nothing", "schema-self-contained", "a schema that refers outside itself is refused, and nothing is fetched", func(h *session) {
			withSchema := func(schema object) object { return filter(object{"types": list(h.name()), "schema": schema}) }
			h.subscribe(withSchema(object{"$ref": "#/$defs/a", "$defs": object{"a": true}}))
			r := h.receiver()
			r.onChallenge(func(w http.ResponseWriter, _ string) { fmt.Fprint(w, `{"type":"object"}`) })
			for _, schema := range []object{{"$ref": r.url}, {"properties": object{"a": object{"$ref": r.url + "#/a"}}}, {"$id": r.url + "/root.json", "$ref": "other.json"}} {
				expectInvalidSubscriptions(h, withSchema(schema))
			}
			Expect(len(r.challenges())).To(be(0), "the number of requests that reached the schema's URL")
		}),
	}
}

func selectionCheck(name, requirement, title string, selections ...selection) check.Check {
	return define("filters/"+name, requirement, title, func(h *session) {
		for i, s := range selections {
			expectSelection(h, h.name(fmt.Sprint(i)), s)
		}
	}, takes(0.3))
}

// expectSelection shows that an event which is filtered out causes no wake, is not counted and is never read.
func expectSelection(h *session, eventType string, s selection) {
	sub := h.subscribe(filter(merged(object{"types": list(eventType)}, s.filter)))
	emit := func(attributes object) event { return h.emit(object{"type": eventType}, attributes) }
	sent := map[cursor]object{}
	for _, attributes := range s.other {
		sent[emit(attributes).Seq] = attributes
	}
	quiet := sub.poll()
	var want []event
	for _, attributes := range s.matches {
		want = append(want, emit(attributes))
		sent[want[len(want)-1].Seq] = attributes
	}

	got := sub.pages(0).all("")
	for _, e := range slices.Concat(got, want) {
		if read, wanted := slices.Contains(seqsOf(got), e.Seq), slices.Contains(seqsOf(want), e.Seq); read != wanted {
			verdicts := map[bool]string{true: "a match", false: "no match"}
			h.Fail(fmt.Sprintf("an event with %s, for the filter %s", encode(sent[e.Seq]), encode(s.filter)), verdicts[wanted], verdicts[read])
		}
	}
	Expect(quiet).To(beNoWake(), "a wait while only events outside the filter %s had come", encode(s.filter))
	Expect(sub.wake().Pending).To(be(len(want)), "the ping's pending, for the filter %s", encode(s.filter))
}
