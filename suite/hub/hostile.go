package hub

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// A hostileFilter is small, and takes years or gigabytes on its data where a hub sets no bound. The hub may refuse
// either, and whether they match is not judged.
type hostileFilter struct {
	title  string
	filter Object
	data   string
}

// expectToOutlastFilters tries one at a time, so that a hub which goes down was sent only what brought it down.
func expectToOutlastFilters(hub *Hub) {
	bystander := hub.Subscribe(hub.Only("bystander"))
	all := slices.Concat(doublingSchemas(), wideLeaves(), heavyLeaves(hub), loopingSchemas(hub), costlyPatterns(hub),
		hugeNumbers())
	for i, hostile := range all {
		own := hub.Name("hostile", fmt.Sprint(i))
		filter := Filter(Merged(Object{"types": List(own)}, hostile.filter))
		if made := hostile.send(hub, PostRequest("/subscriptions", hub.Request(filter))); made.Succeeded() {
			sub := hub.Adopt(made)
			hostile.send(hub, EmitRequest(hub.Written(hostile.data, Object{"type": own})))
			hostile.send(hub, GetRequest(sub.Path)) // a hub may match only when it is asked
			hub.Delete(sub.Path)
		}
		Expect(hub.TryEmit(hub.OfType("bystander"))).To(BeAccepted(), "a good emit after %s", hostile.title)
		Expect(bystander.Poll()).To(BeAPing(), "a wait on another subscription after %s", hostile.title)
	}
}

// expectToOutlastCrowds keeps many subscriptions at once, each with a small schema of its own that compiles to
// a hundred megabytes or more.
func expectToOutlastCrowds(hub *Hub) {
	const crowd = 24
	for _, heavy := range []struct {
		title, pattern string
		copies         int
	}{
		{"long repeats", strings.Repeat("[a-z]{1000}", 1300), 1},
		{"repeats of a large class", `^\p{L}{980}$`, 20},
	} {
		f := hostileFilter{title: fmt.Sprintf("%d schemas with %s", crowd, heavy.title)}
		var taken []*Subscription
		for i := range crowd {
			schema := Object{"title": fmt.Sprint(i), "anyOf": slices.Repeat(List(Object{"pattern": heavy.pattern}), heavy.copies)}
			filter := Filter(Object{"types": hub.Names("crowd"), "schema": schema})
			if made := f.send(hub, PostRequest("/subscriptions", hub.Request(filter))); made.Succeeded() {
				taken = append(taken, hub.Adopt(made))
			}
		}
		Expect(hub.TryEmit(hub.OfType("crowd"), Object{"data": "a"})).To(BeAccepted(), "a good emit after %s", f.title)
		for _, sub := range taken {
			f.send(hub, GetRequest(sub.Path))
		}
		for _, sub := range taken {
			hub.Delete(sub.Path)
		}
	}
}

// expectToOutlastSchemas makes and deletes one subscription after another, for a hub that never drops a compiled
// schema. Each is small enough to be taken, and compiles to a megabyte or more.
func expectToOutlastSchemas(hub *Hub) {
	const turns = 200
	for _, kind := range []struct {
		title    string
		branches func(i int) []Object
	}{
		{"long patterns", func(i int) []Object {
			return Each("pattern", fmt.Sprintf(`^\p{L}{980}%d$`, i), fmt.Sprintf(`^%d\p{L}{980}$`, i))
		}},
		{"many subschemas", func(i int) []Object {
			return append(slices.Repeat(List(Object{}), 2000), Object{"const": i})
		}},
	} {
		f := hostileFilter{title: fmt.Sprintf("%d different schemas with %s, one after another", turns, kind.title)}
		for i := range turns {
			filter := Filter(Object{"types": hub.Names("turnover"), "schema": Object{"anyOf": kind.branches(i)}})
			if made := f.send(hub, PostRequest("/subscriptions", hub.Request(filter))); made.Succeeded() {
				hub.Delete(hub.Adopt(made).Path)
			}
		}
		Expect(hub.TryEmit(hub.OfType("turnover"))).To(BeAccepted(), "a good emit after %s", f.title)
	}
}

// send takes any answer, even a slow one.
func (f hostileFilter) send(hub *Hub, request transport.Request) *Answer {
	a, err := hub.TrySlow(request)
	if transport.IsSilence(err) {
		hub.Blame(a.Exchange)
		hub.Fail(fmt.Sprintf("%s, with %s", a, f.title), "an answer or a refusal", err.Error())
	}
	return a
}

// branching is a schema in which TOP leads to ways^levels uses of a leaf that nothing satisfies.
func branching(ways, levels int, schema, leaf string) Object {
	reference := func(level int) string { return fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, level) }
	definitions := fmt.Sprintf(`"d0":{%s"not":{}}`, leaf)
	for level := 1; level <= levels; level++ {
		branches := strings.Join(slices.Repeat(List(reference(level-1)), ways), ",")
		definitions += fmt.Sprintf(`,"d%d":{"anyOf":[%s]}`, level, branches)
	}
	members := strings.ReplaceAll(schema, "TOP", reference(levels))
	return Object{"schema": Raw(`{"$defs":{` + definitions + "}," + members + "}")}
}

// doublingSchemas reach the doubling through each keyword that has a subschema.
func doublingSchemas() []hostileFilter {
	const object, array = `{"a":1}`, `[1,2]`
	var all []hostileFilter
	for _, way := range []struct{ members, data string }{
		{`"allOf":[TOP]`, `1`},
		{`"properties":{"a":TOP}`, object}, {`"patternProperties":{"^a":TOP}`, object},
		{`"additionalProperties":TOP`, object}, {`"unevaluatedProperties":TOP`, object},
		{`"propertyNames":TOP`, object}, {`"dependentSchemas":{"a":TOP}`, object},
		{`"dependencies":{"a":TOP}`, object},
		{`"items":TOP`, array}, {`"prefixItems":[true,TOP]`, array}, {`"prefixItems":[true],"items":TOP`, array},
		{`"contains":TOP`, array}, {`"unevaluatedItems":TOP`, array},
		{`"items":{"not":TOP}`, array}, {`"items":{"oneOf":[TOP]}`, array}, {`"items":{"if":TOP,"then":false}`, array},
		{`"items":{"if":true,"then":TOP}`, array}, {`"items":{"if":false,"else":TOP}`, array},
	} {
		title := "references that double at each level, behind " + way.members
		all = append(all, hostileFilter{title, branching(2, 40, way.members, ""), way.data})
	}
	return all
}

// wideLeaves have a long keyword, which a hub may count apart from the subschemas.
func wideLeaves() []hostileFilter {
	names := filledObject(800)
	var all []hostileFilter
	for _, leaf := range []struct{ keyword, value string }{
		{"properties", strings.ReplaceAll(names, ":1", ":true")},
		{"patternProperties", strings.ReplaceAll(names, ":1", ":false")},
		{"dependentRequired", strings.ReplaceAll(names, ":1", ":[]")},
		{"required", "[" + strings.Trim(strings.ReplaceAll(names, ":1", ""), "{}") + "]"},
	} {
		title := "references that branch 100 ways at each of 5 levels, down to a long list of " + leaf.keyword
		schema := branching(100, 5, `"items":TOP`, fmt.Sprintf("%q:%s,", leaf.keyword, leaf.value))
		all = append(all, hostileFilter{title, schema, `[{"-":1}]`})
	}
	for _, leaf := range []struct{ title, members, data string }{
		{"a bound of 2000 digits", `"multipleOf":0.` + strings.Repeat("1234567", 286) + ",", `[1]`},
		{"a long pattern on an empty text", `"pattern":"` + strings.Repeat("(?:a?){1000}", 3) + `",`, `[""]`},
	} {
		title := "references that branch 60 ways at each of 6 levels, down to " + leaf.title
		all = append(all, hostileFilter{title, branching(60, 6, `"items":TOP`, leaf.members), leaf.data})
	}
	return all
}

// heavyLeaves have few enough subschemas for a hub that only counts those, and each takes a pass over large data.
func heavyLeaves(hub *Hub) []hostileFilter {
	size := hub.RoomForData(256 << 10) // with more, a hub that does set a bound takes seconds to reach it
	letters := `"` + strings.Repeat("a", size-10) + `"`
	accented := `"` + strings.Repeat("é", size/2-5) + `"`
	digits, numbers := filledArray(size-10, digit), filledArray(size, strconv.Itoa)
	var all []hostileFilter
	for _, leaf := range []struct{ members, data string }{
		{`"pattern":"^[a-z]{3}a{3}.{3}[a-z]*b",`, letters}, {`"pattern":"(ab|[a-z]){2,9}b",`, letters},
		{`"minLength":2,`, accented}, {`"patternProperties":{"[bc]x":true,"[cd]y":true},`, "{" + letters + ":1}"},
		{`"enum":[1,[1]],`, digits}, {`"const":{"a":1},`, `{"a":` + digits + "}"}, {`"enum":[[1]],`, "[" + letters + "]"},
		{`"uniqueItems":true,`, numbers}, {`"uniqueItems":true,`, "[" + digits + ",[]]"}, {`"minItems":1,`, digits},
		{`"uniqueItems":true,`, nearlyEqualLists(20, size)}, {`"uniqueItems":true,`, nearlyEqualLists(21, size)},
		{`"minProperties":1,`, filledObject(size)}, {`"multipleOf":7,`, strings.Repeat("1", size)},
	} {
		title := "references that branch 9 ways at each of 6 levels, down to " + leaf.members
		all = append(all, hostileFilter{title, branching(9, 6, `"items":TOP`, leaf.members), "[" + leaf.data + "]"})
	}
	return all
}

// nearlyEqualLists is an array of n lists that differ only in their last item.
func nearlyEqualLists(n, size int) string {
	start := itemsFor(size/n-10, digit)
	lists := make([]string, n)
	for i := range lists {
		lists[i] = fmt.Sprintf("[%s,%d]", start, i)
	}
	return "[" + strings.Join(lists, ",") + "]"
}

func loopingSchemas(hub *Hub) []hostileFilter {
	const twice = `{"type":"array","anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`
	const hiddenLoop = `{"items":{"$ref":"#/$defs/a"},"$defs":{"b":{"$ref":"#/$defs/a"},
		"a":{"$ref":"#/$defs/c","allOf":[{"$ref":"#/$defs/b"}]},"c":{"items":{"$ref":"#/$defs/b"}}}}`
	deep := strings.Repeat("[", 32) + "1" + strings.Repeat("]", 32)
	chain := ""
	for i := range 500 {
		chain += fmt.Sprintf(`"%d":{"$ref":"#/$defs/%d"},`, i, i+1)
	}
	return []hostileFilter{
		{"a schema that refers to itself", bySchema(`{"$ref":"#"}`), `1`},
		{"a subschema that refers to itself", bySchema(`{"items":{"not":{"$ref":"#/items"}}}`), `[1]`},
		{"a loop of references that is first reached by way of items, on a large event", bySchema(hiddenLoop),
			`[1,"` + strings.Repeat("a", hub.RoomForData(1<<20)-6) + `"]`},
		{"a chain of 500 references", bySchema(`{"items":{"$ref":"#/$defs/0"},"$defs":{` + chain + `"500":false}}`),
			filledArray(900, digit)},
		{"a schema that doubles at each level of the data", bySchema(twice), deep},
	}
}

func costlyPatterns(hub *Hub) []hostileFilter {
	pattern := func(text string) Object { return Object{"schema": Object{"pattern": text}} }
	letters := func(n int) string { return `"` + strings.Repeat("a", n) + `!"` }
	long := strings.Repeat("(?:"+strings.Repeat("[a-z]?", 10)+"){1000}", 50) + "X"
	return []hostileFilter{
		{"a pattern that backtracks", pattern("^(a+)+$"), letters(64)},
		{"a pattern that compiles to a million steps", pattern(long), letters(60_000)},
		{"such a pattern in a subschema",
			Object{"schema": Object{"description": "d", "items": Object{"pattern": long}}}, "[" + letters(60_000) + "]"},
		{"a pattern of thousands of steps on a long text",
			pattern(strings.Repeat("[a-z]{1000}", 15) + "X"), letters(hub.RoomForData(1 << 20))},
		{"such a pattern that is anchored, and begins with a repeat",
			pattern("^a[a-z]*" + strings.Repeat("[a-z]{1000}", 15) + "X"), letters(hub.RoomForData(1 << 20))},
		{"a pattern of thousands of steps on a long name",
			Object{"schema": Object{"patternProperties": Object{strings.Repeat("[a-z]{1000}", 15) + "X": true}}},
			"{" + letters(hub.RoomForData(1<<20)-10) + ":1}"},
		{"a pattern of a million steps for the names of members",
			Object{"schema": Object{"patternProperties": Object{long: true}}}, "{" + letters(60_000) + ":1}"},
	}
}

// These have a billion digits once they are spelled out.
const huge, tiny = "1e999999999", "1e-999999999"

func hugeNumbers() []hostileFilter {
	return []hostileFilter{
		{"a huge number in a predicate", Where("/data", "lt", Raw(huge)), tiny},
		{"a huge number in a schema", bySchema(`{"type":"number","maximum":` + huge + `}`), `1`},
		{"a tiny number in a schema", bySchema(`{"minimum":0,"multipleOf":` + tiny + `}`), `1`},
		{"references that branch 100 ways at each of 5 levels, on a huge number",
			branching(100, 5, `"items":TOP`, ""), "[" + huge + "]"},
		{"huge numbers in an event", bySchema(`{"items":{"multipleOf":7},"uniqueItems":true}`), "[" + huge + "," + tiny + "]"},
	}
}
