package match

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/reference/client"
)

func withData(data string) Event {
	return Event{Seq: 7, Type: "t", Source: "s", JSON: []byte(`{"data":` + data + `}`)}
}

func where(path, op, value string) client.Filter {
	return client.Filter{Where: []client.Predicate{{Path: path, Op: op, Value: []byte(value)}}}
}

func TestPredicates(t *testing.T) {
	for _, c := range []struct {
		path, op, value, data string
		want                  bool
	}{
		{"/data", "eq", `100`, `1.00e2`, true},
		{"/data", "eq", `0`, `-0.0e9`, true},
		{"/data", "eq", `9007199254740993`, `9007199254740992`, false},
		{"/data", "eq", `{"a":[1,"\u0041"],"b":null}`, `{ "b": null, "a": [1.0, "A"] }`, true},
		{"/data", "eq", `[]`, `{}`, false},
		{"/data", "eq", `"1"`, `1`, false},
		{"/data/a", "eq", `null`, `{}`, false},
		{"/data/a", "ne", `1`, `{}`, false},
		{"/data", "ne", `1`, `"1"`, true},
		{"/data", "in", `[[1],2]`, `[1]`, true},
		{"/data", "in", `[]`, `null`, false},
		{"/data", "gt", `1e999999999`, `1e99999999999999999999999999`, true},
		{"/data", "gt", `0`, `1e-99999999999999999999999999`, true},
		{"/data", "lt", `5`, `"1"`, false},
		{"/data", "prefix", `"1"`, `12`, false},
		{"/data", "contains", `"€"`, `"a\u20acb"`, true},
		{"/data/a~1b/~01/1/", "exists", `true`, `{"a/b":{"~1":[0,{"":null}]}}`, true},
		{"/data/01", "exists", `false`, `[0,1]`, true},
		{"/data/+1", "exists", `false`, `[0,1]`, true},
		{"/data/-1", "exists", `false`, `[0,1]`, true},
		{"/data/#", "exists", `false`, `[0,1]`, true},
		{"/data/2", "exists", `false`, `[0,1]`, true},
		{"/data/5", "eq", `"\n"`, `[ "],\"", [0,[1]], {"a":"}"}, -1e3, null , "\u000a" ]`, true},
		{"/data/1", "eq", `null`, `[false,null]`, true},
		{"/data/0", "exists", `false`, `"text"`, true},
		{"/seq", "eq", `7`, `0`, true},
		{"", "eq", `{"data":0,"seq":7}`, `0`, true},
		{"/data/*", "exists", `false`, `{"a":1}`, true},
	} {
		f, err := Compile(where(c.path, c.op, c.value))
		if err != nil || matches(f, withData(c.data)) != c.want {
			t.Errorf("%+v: error %v", c, err)
		}
	}
}

func TestNumbersCompareAsExactFractionsDo(t *testing.T) {
	number := rapid.StringMatching(`-?(0|[1-9][01]{0,3})(\.[01]{1,3})?([eE][+-]?0?[0-3])?`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		if got := parseDecimal(a).compare(parseDecimal(b)); got != x.Cmp(y) || (got == 0) != (parseDecimal(a).String() == parseDecimal(b).String()) {
			t.Fatalf("compare gave %d", got)
		}
	})
}

func doubling(levels int) string {
	defs := []string{fmt.Sprintf(`"%d":{}`, levels)}
	for i := range levels {
		defs = append(defs, fmt.Sprintf(`"%d":{"allOf":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[2]d"}]}`, i, i+1))
	}
	return `"$defs":{` + strings.Join(defs, ",") + `}`
}

func TestBadFiltersAreRefused(t *testing.T) {
	g := NewWithT(t)
	for _, f := range []client.Filter{
		{Types: []string{""}}, {Sources: []string{"a*b"}}, {Subjects: []string{"**"}},
		where("data", "eq", `1`), where("/~2", "eq", `1`), where("", "like", `1`), where("", "gt", `"1"`), where("", "in", `1`),
		where("", "eq", `[1e9999999999999999999]`),
	} {
		g.Expect(Compile(f)).Error().To(HaveOccurred(), "%+v", f)
	}
	for _, schema := range []string{
		`null`, `{"type":7}`, `{"pattern":"("}`, `{"$ref":"#"}`, `{"$ref":"#/nowhere"}`, `{"minimum":1e999999}`,
		`{"minimum":0e99999999999999999999}`, `{"items":[{"maximum":-0.0E-99999999999999999999}]}`,
		`{"$ref":"other.json"}`, `{"$ref":"https://json-schema.org/draft/2020-12/schema"}`,
		`{"$ref":"#/default","default":{"$ref":"https://json-schema.org/draft/2020-12/schema"}}`,
		`{"x":{"$id":"https://json-schema.org/draft/2020-12/meta/core"},"$ref":"https://json-schema.org/draft/2020-12/meta/core"}`,
		`{"$defs":{"const":{"$ref":"https://schemas.example/unused"}}}`, `{"$schema":"https://schemas.example/meta"}`,
		`{"$ref":"#/$defs/0",` + doubling(60) + `}`, `{"description":"` + strings.Repeat("x", maxSchemaBytes) + `"}`,
	} {
		g.Expect(Compile(client.Filter{Schema: []byte(schema)})).Error().To(HaveOccurred(), "%.80s", schema)
	}
}

func TestSchemas(t *testing.T) {
	deep := strings.Repeat("[", 100) + strings.Repeat("]", 100)
	for _, c := range []struct {
		schema, data string
		want         bool
	}{
		{`false`, `1`, false},
		{`{"type":"integer","maximum":9007199254740992}`, `9007199254740993`, false},
		{`{"type":"integer","multipleOf":0.1,"enum":[120]}`, `1.2e2`, true},
		{`{"minimum":5}`, `1e999999999999`, true},
		{`{"maximum":5}`, `1e999999999999`, false},
		{`{"maxLength":9223372036854775807}`, `"a"`, true},
		{`{"contains":true,"minContains":1e19}`, `[1]`, false},
		{`{"enum":[]}`, `1`, false},
		{`{"format":"email"}`, `"only an annotation"`, true},
		{`{"const":{"$ref":"https://schemas.example"}}`, `{"$ref":"https://schemas.example"}`, true},
		{`{"$id":"https://schemas.example/a","$ref":"b","$defs":{"b":{"$id":"b","type":"string"}}}`, `"x"`, true},
		{`{"type":"array","items":{"$ref":"#"}}`, deep, true},
		{`{"items":{"type":"integer"}}`, "[" + strings.Repeat("1,", 32_000) + "1]", true},
		// These would take 2^100 and 2^60 steps.
		{`{"allOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`, deep, false},
		{`{"items":{"$ref":"#/$defs/0"},` + doubling(60) + `}`, `[1]`, false},
	} {
		f, err := Compile(client.Filter{Schema: []byte(c.schema)})
		if err != nil || matches(f, withData(c.data)) != c.want {
			t.Errorf("%.100s on %.40s: want %v; error %v", c.schema, c.data, c.want, err)
		}
	}
}

func TestIndexFindsExactlyTheMatchingFilters(t *testing.T) {
	patterns := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "b", "a*", "ab*", "*"}), 0, 2)
	text := rapid.SampledFrom([]string{"", "a", "ab", "abc", "b"})
	rapid.Check(t, func(t *rapid.T) {
		index, filters := NewIndex[int](), map[int]*Filter{}
		for i := range rapid.IntRange(1, 30).Draw(t, "filters") {
			spec := rapid.SampledFrom([]client.Filter{{}, where("/data", "in", `[1,2]`), where("/data", "gt", `1`)}).Draw(t, "where")
			spec.Types, spec.Subjects = patterns.Draw(t, "types"), patterns.Draw(t, "subjects")
			filters[i], _ = Compile(spec)
			index.Add(filters[i], i)
			if gone := rapid.IntRange(0, 40).Draw(t, "remove"); filters[gone] != nil {
				index.Remove(filters[gone], gone)
				delete(filters, gone)
			}
		}
		event, visited := withData(rapid.SampledFrom([]string{"1.0", "3"}).Draw(t, "data")), map[int]bool{}
		event.Type, event.Subject = text.Draw(t, "type"), text.Draw(t, "subject")
		index.Visit([]Event{event}, func(i int) { visited[i] = true })
		for i, f := range filters {
			if visited[i] != matches(f, event) {
				t.Fatalf("%s: visited is %v", f.text, visited[i])
			}
			index.Remove(f, i)
		}
		if len(index.entries)+len(index.buckets)+index.needsJSON != 0 {
			t.Fatalf("an emptied index keeps %+v", index)
		}
	})
}

func FuzzFilter(f *testing.F) {
	f.Add(`{"where":[{"path":"/data/0","op":"ge","value":1e3}]}`, `[1E+3]`)
	f.Add(`{"schema":{"$dynamicAnchor":"a","items":{"$dynamicRef":"#a"},"uniqueItems":true}}`, `[[1],[1.0]]`)
	f.Fuzz(func(t *testing.T, filter, data string) {
		var spec client.Filter
		if json.Unmarshal([]byte(filter), &spec) != nil || !json.Valid([]byte(data)) {
			return
		}
		if compiled, err := Compile(spec); err == nil && matches(compiled, withData(data)) != matches(compiled, withData(" "+data+"\n")) {
			t.Error("white space changed the verdict")
		}
	})
}

func judge(f *Filter, e Event) Verdict {
	verdict, _ := f.Judge(context.Background(), e)
	return verdict
}

func matches(f *Filter, e Event) bool { return judge(f, e) == Yes }

func list(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestOrdinarySchemasDecideOnTheLargestEventsAndOthersSayThatTheyDoNot(t *testing.T) {
	code := func(i int) string { return fmt.Sprintf(`"c%d"`, i%250) }
	number := func(i int) string { return fmt.Sprint(i % 250) }
	row := func(i int) string { return `{"code":` + code(i) + `,"name":"some-name"}` }
	rows := `{"items":{"required":["code"],"properties":{"code":{"enum":` + list(250, code) +
		`},"name":{"pattern":"^[a-z-]{1,500}$"}}}}`
	huge := func(i int) string { return fmt.Sprint(i+1, "e390") }
	chain := ""
	for i := range 500 {
		chain += fmt.Sprintf(`"%d":{"$ref":"#/$defs/%d"},`, i, i+1)
	}
	members := "{" + strings.Trim(list(110_000, func(i int) string { return fmt.Sprintf(`"%x":1`, i) }), "[]") + "}"
	for _, c := range []struct {
		schema, data string
		want         Verdict
	}{
		{rows, list(28_000, row), Yes},
		{rows, strings.Replace(list(28_000, row), "c249", "other", 1), No},
		{`{"items":{"enum":` + list(250, number) + `}}`, list(250_000, number), Yes},
		{`{"items":{"type":"string"}}`, list(250_000, number), No},
		{`{"contains":{"const":9}}`, list(500_000, func(i int) string { return fmt.Sprint(i % 10) }), Yes},
		{`{"additionalProperties":{"anyOf":[{"type":"null"},{"type":"string"},{"type":"integer"}]}}`, members, Yes},
		{`{"$defs":{"a":{"$dynamicAnchor":"a","type":"string"}},"items":{"$dynamicRef":"#a"}}`, `["a",1]`, No},
		{`{"$defs":{"a":{"properties":{"a":true}}},"$ref":"#/$defs/a","unevaluatedProperties":false}`, `{"a":1}`, Yes},
		{`{"items":{"enum":` + list(1000, huge) + `}}`, list(1000, huge), Yes},
		{`{"pattern":"^[a-z]*$"}`, `"` + strings.Repeat("a", 1<<20) + `"`, Yes},
		{`{"pattern":"^[\\p{L}\\p{N} ]{1,500}$"}`, `"Zoë 7"`, Yes},
		{`{"prefixItems":[true],"items":{"const":1},"unevaluatedItems":false}`, `["a",1,1.0]`, Yes},
		{`{"type":"array","items":{"$ref":"#"}}`, strings.Repeat("[", 120) + strings.Repeat("]", 120), Yes},
		{`{"items":{"$ref":"#/$defs/0"},"$defs":{` + chain + `"500":false}}`, list(40, number), No},
		{`{"items":{"not":{"$ref":"#/$defs/0"}},"$defs":{` + chain + `"500":false}}`, list(1000, number), Undecided},
		{`{"items":{"pattern":"` + strings.Repeat("(?:a?){1000}", 6) + `"}}`, list(3000, func(int) string { return `""` }), Undecided},
		// The first release matched these five.
		{`{"items":{"minimum":-1.7976931348623157e308,"maximum":1.7976931348623157e308}}`, list(200_000, number), Yes},
		{`{"anyOf":[` + strings.Repeat(`{"const":"a"},`, 12) + `{"type":"array"}]}`, list(40_000, number), Yes},
		{`{"items":{"$ref":"#/$defs/0"},"$defs":{` + chain + `"500":true}}`, list(400, number), Yes},
		{`{"$ref":"#/$defs/0","$defs":{` + chain + `"500":true}}`, `1`, Yes},
		{`{"items":{"$ref":"#"}}`, strings.Repeat("[", 120) + list(100_000, number) + strings.Repeat("]", 120), Yes},
		{`{"items":{"not":{"multipleOf":0.` + strings.Repeat("1234567", 2000) + `}}}`, list(20_000, huge), Undecided},
		{`{"pattern":"[a-z]{1000}X"}`, `"` + strings.Repeat("a", 200_000) + `"`, Undecided},
		{`{"pattern":"^.*[a-z]{1000}X"}`, `"` + strings.Repeat("a", 200_000) + `"`, Undecided},
	} {
		f, err := Compile(client.Filter{Schema: []byte(c.schema)})
		if err != nil {
			t.Fatal(err)
		}
		if got := judge(f, withData(c.data)); got != c.want {
			t.Errorf("%.60s on %.40s: got %v, want %v", c.schema, c.data, got, c.want)
		}
	}
}

func TestASchemaThatIsTooLargePushesOutNoOther(t *testing.T) {
	g := NewWithT(t)
	huge := `{"title":"` + strings.Repeat("x", 240_000) + `"}`
	g.Expect(Compile(client.Filter{Schema: []byte(huge)})).Error().To(MatchError(ContainSubstring("larger")))
	_, kept := schemas.Get(huge)
	g.Expect(kept).To(BeFalse())
}

func TestASchemaIsChargedForWhatItCompilesTo(t *testing.T) {
	many := strings.Repeat("[a-z]{1000}", 30)
	for _, schema := range []string{
		`{"pattern":"` + many + `"}`, `{"patternProperties":{"` + many + `":true}}`, `{"pattern":"^\\pL{1000}\\pL{1000}\\pL{1000}$"}`,
		`{"$ref":"#/const","const":{"pattern":"` + many + `"}}`,
		`{"anyOf":` + list(30, func(int) string { return `{"pattern":"(x{10}){100}"}` }) + `}`,
	} {
		_, err := Compile(client.Filter{Schema: []byte(schema)})
		if err == nil || !strings.Contains(err.Error(), "instructions") {
			t.Errorf("%.60s: %v", schema, err)
		}
	}
}

func TestAnIndexThatRunsOutOfTimeMissesNoMatch(t *testing.T) {
	index, visited := NewIndex[int](), map[int]bool{}
	for i := range 40 {
		spec := where(fmt.Sprint("/data/", i), []string{"eq", "ge"}[i%2], "1")
		spec.Types = []string{fmt.Sprint(i < 30)}
		f, _ := Compile(spec)
		index.Add(f, i)
	}
	event := withData(list(1<<19, func(int) string { return "1" }))
	event.Type = "true"
	index.Visit([]Event{event}, func(i int) { visited[i] = true })
	for i := range 40 {
		if visited[i] != (i < 30) {
			t.Errorf("member %d: visited is %v", i, visited[i])
		}
	}
}

func TestAnOrdinarySchemaDoesNotWaitForHeavyWork(t *testing.T) {
	for range cap(places[heavy]) {
		var busy processor
		_ = busy.take(t.Context(), heavy)
		defer busy.release()
	}
	f, err := Compile(client.Filter{Schema: []byte(`{"items":{"properties":{"n":{"type":"integer"}}}}`)})
	if err != nil {
		t.Fatal(err)
	}
	rows := list(2000, func(i int) string { return fmt.Sprintf(`{"n":%d}`, i) })
	if got := judge(f, withData(rows)); got != Yes {
		t.Errorf("got %v", got)
	}
}
