package explore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math/big"
	"strings"

	"github.com/wakespec/wakespec/suite/internal/hubrig"
)

// These follow the trial's name. They differ by a prefix, by case, and by what SQL's LIKE would take for a wildcard.
var (
	sampleTypes    = []string{".a", ".b", ".a.b", ".ab", ".A", ".a"}
	sampleSources  = []string{"/x", "/x", "/x/y", "/xy", "/z"}
	typePatterns   = []patterns{{".*"}, {".a"}, {".a*"}, {".*"}, {".a.*", ".b"}, {".a", ".a*", ".A"}, {".a_*", ".b*"}}
	sourcePatterns = []patterns{{"/x"}, {"/x*"}, {"/x/*", "/z"}}
)

// A payload is an event's data, with what conditions ask of it.
type payload struct {
	json string
	// hasN says that there is a member n, and n holds it if it is a number.
	hasN bool
	n    *big.Rat
	s    string
}

var samplePayloads = []payload{
	{},
	{json: `{"n":1,"s":"ab"}`, hasN: true, n: number("1"), s: "ab"},
	{json: `{"n":2.0,"s":"Abc"}`, hasN: true, n: number("2"), s: "Abc"},
	{json: `{"n":10,"s":"cab"}`, hasN: true, n: number("10"), s: "cab"},
	{json: `{"n":"2"}`, hasN: true},
	{json: `{"n":null,"s":"é😀\u0000<&>"}`, hasN: true, s: "é😀\x00<&>"},
	{json: `{"n":9007199254740993}`, hasN: true, n: number("9007199254740993")},
	{json: `[0.1000000000000000055,{"":[]}]`},
	{json: `false`},
	{json: `""`},
}

func number(text string) *big.Rat {
	n, _ := new(big.Rat).SetString(text)
	return n
}

// A condition is a predicate of `where`, or a schema.
type condition struct {
	json  string
	holds func(payload) bool
}

func comparison(op, value string, holds func(order int) bool) condition {
	return condition{`{"path":"/data/n","op":"` + op + `","value":` + value + `}`,
		func(p payload) bool { return p.n != nil && holds(p.n.Cmp(number(value))) }}
}

var samplePredicates = []condition{
	{`{"path":"/data/n","op":"exists","value":true}`, func(p payload) bool { return p.hasN }},
	{`{"path":"/data/n","op":"exists","value":false}`, func(p payload) bool { return !p.hasN }},
	comparison("eq", "2", func(order int) bool { return order == 0 }),
	comparison("eq", "9007199254740992", func(order int) bool { return order == 0 }),
	comparison("lt", "2", func(order int) bool { return order < 0 }),
	comparison("le", "2", func(order int) bool { return order <= 0 }),
	comparison("gt", "2", func(order int) bool { return order > 0 }),
	comparison("ge", "2", func(order int) bool { return order >= 0 }),
	{`{"path":"/data/s","op":"ne","value":"ab"}`, func(p payload) bool { return p.s != "" && p.s != "ab" }},
	{`{"path":"/data/s","op":"in","value":["x","cab"]}`, func(p payload) bool { return p.s == "cab" }},
	{`{"path":"/data/s","op":"prefix","value":"ab"}`, func(p payload) bool { return strings.HasPrefix(p.s, "ab") }},
	{`{"path":"/data/s","op":"contains","value":"ab"}`, func(p payload) bool { return strings.Contains(p.s, "ab") }},
}

var sampleSchema = condition{`{"type":"object","required":["n"]}`, func(p payload) bool { return p.hasN }}

// sameJSON compares two texts as JSON values, as the checks do. No text stands for null.
func sameJSON(want, got []byte) bool {
	if bytes.Equal(want, got) {
		return true
	}
	same, _ := hubrig.BeJSON(json.RawMessage(want)).Match(json.RawMessage(cmp.Or(string(got), "null")))
	return same
}
