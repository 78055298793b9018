package hub

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// A costlyMatch is a filter and data that a hub may refuse. If it takes both, it may not give up on them.
type costlyMatch struct {
	requirement string
	filter      Object
	// title names the data, which is too large to show.
	title, data string
	matches     bool
}

// expectCostlyMatches is for a hub whose bound on a filter's work makes it drop events in silence.
func expectCostlyMatches(hub *Hub) {
	for i, c := range slices.Concat(largestEvents(hub), longPatterns(), extremeNumbers(hub), overriddenAnchors()) {
		own := Object{"type": hub.Name("costly", fmt.Sprint(i))}
		if sub := hub.SubscribeIfOffered(Filter(Merged(Object{"types": List(own["type"])}, c.filter))); sub != nil {
			aside(sub, func(s *Subscription) { c.needVerdict(s, own) })
			hub.Delete(sub.Path)
		}
	}
}

func (c costlyMatch) needVerdict(sub *Subscription, ofType Object) {
	hub := sub.Hub
	if !hub.SendSlow(EmitRequest(hub.Written(c.data, ofType))).Succeeded() {
		return
	}
	want := 0
	if c.matches {
		want = 1
	}
	shown := hub.SendSlow(GetRequest(sub.Path)).Need("sub-create", 200)
	hub.Under(c.requirement).Expect(Body[View](shown).Pending).To(HaveValue(Equal(want)),
		"pending, after an event with %s, for the filter %s", c.title, Encode(c.filter))
}

// largestEvents each have one kind of value, as densely as JSON allows, under a schema such as people write.
func largestEvents(hub *Hub) []costlyMatch {
	size := hub.RoomForData(512 << 10)
	of := func(values, data, schema string) costlyMatch {
		title := fmt.Sprintf("%d KiB of %s", size>>10, values)
		return costlyMatch{"filter-schema", bySchema(schema), title, data, true}
	}
	copies := func(item string) string { return filledArray(size, func(int) string { return item }) }
	const choice = `{"anyOf":[{"type":"null"},{"type":"string"},{"type":"integer"}]}`
	const wordPatterns = `{"pattern":"^[a-z]{1,1000}$"},{"pattern":"^w[a-z]w{3}.{1,995}$"},
		{"pattern":"^www[a-z]{1,997}$"},{"pattern":"[a-z]+$"},`
	record := filledObject(150)
	properties := strings.ReplaceAll(record, ":1", ":"+choice)
	return List(
		of("digits", filledArray(size, digit), `{"allOf":[{"minItems":1}],
			"items":{"type":"integer","anyOf":[{"const":0},{"enum":[1,2]},{"minimum":3}],"not":{"minimum":10}}}`),
		of("digits", filledArray(size, digit),
			`{"not":{"const":[]},"allOf":[{"not":{"enum":[null,[0]]}}],"items":{"type":"integer"}}`),
		of("different numbers", filledArray(size, strconv.Itoa),
			`{"uniqueItems":true,"contains":{"minimum":1},"items":{"minimum":0}}`),
		of("short lists", copies(filledArray(50, strconv.Itoa)), `{"items":{"uniqueItems":true,"items":{"minimum":0}}}`),
		of("lists of 21", copies(filledArray(55, strconv.Itoa)),
			`{"items":{"uniqueItems":true,"items":{"anyOf":[{"type":"null"},{"type":"string"},{"type":"integer"}]}}}`),
		of("digits", filledArray(size, digit), `{"contains":`+choice+`,"minContains":9,"items":{"not":{"const":-1}}}`),
		of("pairs", copies(`[1,2]`), `{"items":{"prefixItems":[`+choice+`],"items":`+choice+`}}`),
		of("records", copies(record),
			`{"items":{"required":["a","b","c"],"properties":`+properties+`,"additionalProperties":`+choice+`}}`),
		of("digits in a member", `{"a":`+filledArray(size-6, digit)+`}`, `{"additionalProperties":{"items":`+choice+`}}`),
		of("empty records", copies(`{}`), `{"items":{"properties":{"a":true,"b":true,"c":true}}}`),
		of("empty records", copies(`{}`), `{"items":{"anyOf":[{"required":["a","b","c"]},{"maxProperties":0}]}}`),
		of("members", filledObject(size), `{"propertyNames":{"maxLength":9},
			"patternProperties":{"^[0-9a-z]":{"minimum":1},"^_":false},"additionalProperties":{"type":"null"}}`),
		of("members", filledObject(size), `{"allOf":[{"type":"object"},{"minProperties":1},{"required":["a"]}]}`),
		of("empty texts", copies(`""`),
			`{"items":{"allOf":[{"type":"string"},{"maxLength":9},{"pattern":"^[a-z]*$"},{"not":{"const":"a"}}]}}`),
		of("long words", copies(`"`+strings.Repeat("w", 1000)+`"`),
			`{"items":{"allOf":[`+strings.Repeat(wordPatterns, 4)+`true]}}`),
	)
}

// longPatterns compile to tens of thousands of steps, and match a short text at the first try.
func longPatterns() []costlyMatch {
	word := strings.Repeat("a", 600)
	text := strconv.Quote(word)
	of := func(schema, data string) costlyMatch {
		return costlyMatch{"filter-schema", bySchema(schema), "a word of 600 letters", data, true}
	}
	var all []costlyMatch
	for _, pattern := range List(
		strings.Repeat("[a-z]{0,1000}", 50), "(?:"+strings.Repeat("abcdefghij", 5)+"){0,1000}a",
	) {
		quoted := strconv.Quote(pattern)
		all = append(all,
			of(`{"pattern":`+quoted+`}`, text),
			of(`{"description":"d","items":{"pattern":`+quoted+`}}`, "["+text+"]"),
			of(`{"patternProperties":{"^b":true,`+quoted+`:true},"additionalProperties":false}`, "{"+text+":1}"))
	}
	return all
}

// extremeNumbers are beyond what a hub can spell out, so it may cut them short or round them.
func extremeNumbers(hub *Hub) []costlyMatch {
	const hugest, next = "1e100000000000000000001", "1e100000000000000000002"
	zeros := hub.RoomForData(1<<20) - 3
	barelyOne, title := "1."+strings.Repeat("0", zeros)+"1", fmt.Sprintf("a 1 after the point and %d zeros", zeros)
	long := "0." + strings.Repeat("1", 1000)
	return []costlyMatch{
		{"filter-schema", bySchema(`{"const":` + long + `}`), "a number of 1000 digits", long, true},
		{"filter-schema", bySchema(`{"maxLength":9223372036854775807}`), `"a"`, `"a"`, true},
		{"filter-schema", bySchema(`{"minItems":1e19}`), `[1]`, `[1]`, false},
		{"filter-schema", bySchema(`{"exclusiveMinimum":1,"maximum":2}`), title, barelyOne, true},
		{"filter-schema", bySchema(`{"maximum":1}`), title, barelyOne, false},
		{"filter-schema", bySchema(`{"minimum":1}`), huge, huge, true},
		{"filter-schema", bySchema(`{"exclusiveMinimum":0,"maximum":1}`), tiny, tiny, true},
		{"filter-schema", bySchema(`{"minimum":0e100000000000000000001}`), "-1", "-1", false},
		{"where-order", Where("/data", "gt", 1), title, barelyOne, true},
		{"where-order", Where("/data", "gt", 1), hugest, hugest, true},
		{"where-equality", Where("/data", "eq", Raw(hugest)), next, next, false},
		{"where-equality", Where("/data", "in", Raw("[1,"+hugest+"]")), next, next, false},
	}
}

// overriddenAnchors have a dynamic reference that does not lead where a plain one would, so a bound that follows
// references may be wrong about it.
func overriddenAnchors() (all []costlyMatch) {
	const text = `"text":{"$dynamicAnchor":"item","type":"string"}`
	const list = `{"$id":"list","items":{"$dynamicRef":"#item"},"$defs":{"any":{"$dynamicAnchor":"item"}}}`
	for _, written := range List(
		`{"$ref":"list","$defs":{`+text+`,"list":`+list+`}}`,
		`{"allOf":[`+list+`],"$defs":{`+text+`}}`,
	) {
		schema := bySchema(written)
		all = append(all,
			costlyMatch{"filter-schema", schema, `["a"]`, `["a"]`, true},
			costlyMatch{"filter-schema", schema, `[1]`, `[1]`, false})
	}
	return all
}

func digit(i int) string { return strconv.Itoa(i % 10) }

func filledArray(size int, item func(i int) string) string { return "[" + itemsFor(size-2, item) + "]" }

// filledObject has the shortest names that differ, each with the value 1.
func filledObject(size int) string {
	member := func(i int) string { return `"` + strconv.FormatInt(int64(i), 36) + `":1` }
	return "{" + itemsFor(size-2, member) + "}"
}

// itemsFor joins as many items with commas as fit in so many bytes.
func itemsFor(size int, item func(i int) string) string {
	var text strings.Builder
	text.WriteString(item(0))
	for i := 1; ; i++ {
		next := "," + item(i)
		if text.Len()+len(next) > size {
			return text.String()
		}
		text.WriteString(next)
	}
}
