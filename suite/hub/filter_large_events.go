package hub

import (
	"fmt"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// largeData has much of each kind of value, and ends in a text that ends in " yes".
func largeData(size int) Object {
	words, members := make([]string, size/8000), Object{}
	for i := range words {
		words[i] = strings.Repeat("w", 1000-i)
	}
	for i := range size / 400 {
		members[fmt.Sprint("m", i)] = List(i, 1)
	}
	records := make([]Object, size/800)
	for i := range records {
		records[i] = Object{"id": fmt.Sprintf("%08x-%04x", i, i), "kind": "row", "tags": List("a", "b"), "total": 19.5}
	}
	return Object{"members": members, "records": records, "rows": make([]int, size/32), "sayings": words,
		"text": strings.Repeat("x", size/2) + " yes"}
}

// about is a schema for one member.
func about(member, schema string) Object { return Object{"properties": Object{member: Raw(schema)}} }

// ordinarySchemas are such as people write, and hold for largeData. Each takes one pass over it.
func ordinarySchemas() []Object {
	return List(
		about("text", `{"type":"string","pattern":"^[a-z]+ yes$"}`),
		about("rows", `{"items":{"type":"integer","enum":[0,1]},"contains":{"const":0}}`),
		about("sayings", `{"uniqueItems":true,"items":{"pattern":"^[a-z]{1,1000}$"}}`),
		about("sayings", `{"items":{"anyOf":[{"type":"null"},{"pattern":"^ww.{1,998}$"}]}}`),
		about("members", `{"propertyNames":{"maxLength":9},"patternProperties":{"^m[0-9]+$":{"minItems":2}}}`),
		about("members", `{"additionalProperties":{"prefixItems":[{"minimum":0}],"items":{"maximum":1e6}}}`),
		about("text", `{"allOf":[{"type":"string"},{"minLength":1},{"not":{"const":""}},{"pattern":"yes$"}]}`),
		about("records", `{"type":"array","items":{"type":"object","required":["id","kind"],
			"additionalProperties":false,"dependentSchemas":{"total":{"required":["tags"]}},
			"properties":{"id":{"type":"string","pattern":"^[0-9a-f]{8}-[0-9a-f]{4}$"},"kind":{"const":"row"},
				"tags":{"type":"array","uniqueItems":true,"items":{"enum":["a","b","c"]}},
				"total":{"oneOf":[{"type":"null"},{"type":"number","minimum":0}]}}}}`),
	)
}

// expectLargeMatched has filters look at the far end of a large event, which a hub may cut short or give up on.
func expectLargeMatched(hub *Hub) {
	size := hub.RoomForData(256 << 10)
	request := func(content Object) Object { return Filter(Merged(Object{"types": hub.Names("large")}, content)) }
	ending := func(word string) Object { return Where("/data/text", "contains", " "+word) }
	other, matching := hub.Subscribe(request(ending("no"))), List(hub.Subscribe(request(ending("yes"))))
	matching = append(matching, hub.Subscribe(request(Merged(ending("yes"), Object{"schema": Object{"type": "object"}}))))
	unsatisfied := hub.Subscribe(request(Object{"schema": about("text", `{"pattern":"no$"}`)}))
	for _, schema := range ordinarySchemas() {
		// A hub may have limits of its own on a schema.
		if sub := hub.SubscribeIfOffered(request(Object{"schema": schema})); sub != nil {
			matching = append(matching, sub)
		}
	}
	// A hub that looks for whom to wake may stop short of filters that ask so much.
	waits := make([]*HeldWait, hub.Few(6))
	for i := range waits {
		var where []Object
		for n := range leastPredicates {
			member := i*leastPredicates + n
			where = append(where, predicates(fmt.Sprintf("/data/members/m%d/0", member), "eq", member)...)
		}
		waits[i] = hub.Subscribe(request(Object{"where": where})).BeginLongWait()
	}
	other.GiveHubTime()

	hub.Emit(hub.OfType("large"), Object{"data": largeData(size)})
	event := fmt.Sprintf("a large event, of up to %d KiB,", size>>10)
	for _, w := range waits {
		what := "a wait that was held when " + event + " met its 16 predicates"
		Expect(w.ExpectAnswer(what)).To(BeAPing(), what)
	}
	for _, sub := range matching {
		ExpectCount(sub.Get(), 1, 1, fmt.Sprintf("with %s that matches %s", event, sub.Made.RequestBody))
	}
	ExpectCount(other.Get(), 0, 0, "with "+event+" that fails the predicate")
	ExpectCount(unsatisfied.Get(), 0, 0, "with "+event+" that fails the schema")
}
