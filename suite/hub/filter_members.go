package hub

import (
	"encoding/json"
	"fmt"
	"slices"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// The parts of a filter meet each other, what a key contributes, and the rest of a subscription.

// filterShown is the filter in an answer, without what a hub may add to it.
func filterShown(a *Answer) Object {
	members := Body[struct{ Filter map[string]json.RawMessage }](a).Filter
	filter := Object{}
	for _, name := range List("types", "sources", "subjects", "where", "schema") {
		if value := members[name]; value != nil && string(value) != "null" {
			filter[name] = value
		}
	}
	var where []struct {
		Path  string          `json:"path"`
		Op    string          `json:"op"`
		Value json.RawMessage `json:"value"`
	}
	if json.Unmarshal(members["where"], &where) == nil && where != nil {
		filter["where"] = where
	}
	return filter
}

// sameFilter reports whether two filters are equal as JSON. Others may still have the same meaning.
func sameFilter(a, b Object) bool {
	same, _ := BeJSON(a).Match(json.RawMessage(Encode(b)))
	return same
}

// expectAllHold tries a filter with every member against one event that matches, and one that fails each member.
func expectAllHold(hub *Hub) {
	const large, rounded = "9007199254740993", "9007199254740992"
	where := slices.Concat(predicates("/data/v", "gt", 2), predicates("/data/v", "lt", 8),
		predicates("/data/n", "eq", Raw(large)))
	for len(where) < leastPredicates-1 {
		where = append(where, predicates("/data/v", "ne", len(where)+100)...)
	}
	content := Object{"subjects": List("s"), "where": append(where, predicates("/data/v", "ne", 7)...),
		"schema": Object{"required": List("w")}}
	types, sources := Object{"types": List(hub.Name())}, Object{"sources": List(hub.Name())}
	whole, wider := Merged(content, types, sources), Object{"types": List(hub.Name() + "*")}

	type request struct {
		title  string
		owner  *Hub
		filter Object
	}
	requests := List(request{"the operator", hub, whole})
	for _, r := range []request{
		{"a key that gives the types", hub.OwnerIfOffered(types), Merged(content, sources)},
		{"a wider key that gives the sources", hub.OwnerIfOffered(sources, wider), Merged(content, types)},
		{"a key that gives both", hub.OwnerIfOffered(types, sources), content},
	} {
		if r.owner != nil {
			requests = append(requests, r)
		}
	}
	var subs []filteredSub
	subscribe := func(from string) {
		for _, r := range requests {
			sub := r.owner.Subscribe(Filter(r.filter), Object{"from": from})
			subs = append(subs, filteredSub{sub, "a subscription of " + r.title + ", from the " + from})
		}
	}
	subscribe("head")
	// Whatever writes a subscription may write its filter anew.
	rewritten := hub.Subscribe(Filter(whole))
	subs = append(subs, filteredSub{rewritten, "a subscription that was changed in other ways"})
	if hub.HasEconomics() {
		rewritten.TryPatch(Budget(1000, AnHour))
	}
	if hub.HasCapabilities() {
		rewritten.Post("token", nil)
	}

	data := func(v int, n string) Object { return Object{"data": Object{"v": v, "n": Raw(n), "w": 0}} }
	good := Merged(data(5, large), Object{"source": hub.Name(), "subject": "s"})
	events := Variants(good, List(hub.OfType("other"), hub.From("other"), Object{"subject": "t"},
		data(1, large), data(9, large), data(7, large), data(5, rounded), Object{"data": Object{"v": 5, "n": Raw(large)}}))
	receipts := hub.EmitAll(events)
	Expect(subs[0].Poll()).To(BeNoWake(), "a wait while only events outside the filter had come")
	events, receipts = append(events, good), append(receipts, hub.Emit(good))
	subscribe("start")
	for _, sub := range List(subs[len(requests)], subs[len(subs)-1]) {
		if shown := filterShown(sub.Get()); !sameFilter(shown, whole) {
			again := hub.Subscribe(Filter(shown), FromStart())
			subs = append(subs, filteredSub{again, "the filter that is shown by " + sub.title})
		}
	}
	for _, sub := range subs {
		read := sub.OwnReader(0).All("")
		for i, e := range receipts {
			ExpectMatch(hub, read, e, i == len(events)-1, fmt.Sprintf("an event with %s, for %s", Encode(events[i]), sub.title))
		}
	}
}

// alikePredicates is for a hub that keeps predicates in a map, where one replaces another. Each pair is tried in
// both orders.
func alikePredicates() (all []selection) {
	events := DataOf(`{"n":1,"N":1,"s":"ab"}`, `{"n":5,"N":1,"s":"abc"}`, `{"n":9,"N":5,"s":"ac"}`, `{"n":"1","s":"b"}`)
	add := func(first, second []Object, matching ...int) {
		var matches, other []Object
		for i, e := range events {
			if slices.Contains(matching, i) {
				matches = append(matches, e)
			} else {
				other = append(other, e)
			}
		}
		for _, where := range List(slices.Concat(first, second), slices.Concat(second, first)) {
			all = append(all, selection{Object{"where": where}, matches, other})
		}
	}
	twoValues := func(path, op string, first, second any, matching ...int) {
		add(predicates(path, op, first), predicates(path, op, second), matching...)
	}
	twoValues("/data/n", "eq", 1, 5)
	twoValues("/data/n", "ne", 1, 9, 1, 3)
	twoValues("/data/n", "ne", 1, "1", 1, 2)
	twoValues("/data/n", "in", List(1, 5), List(5, 9), 1)
	twoValues("/data/n", "lt", 10, 5, 0)
	twoValues("/data/n", "le", 9, 5, 0, 1)
	twoValues("/data/n", "gt", 0, 4, 1, 2)
	twoValues("/data/n", "ge", 1, 9, 2)
	twoValues("/data/s", "prefix", "a", "ab", 0, 1)
	twoValues("/data/s", "contains", "b", "c", 1)
	twoValues("/data/N", "exists", true, false)
	add(predicates("/data/n", "ge", 5), predicates("/data/n", "le", 5), 1)
	add(predicates("/data/n", "ge", 5), predicates("/data/N", "ge", 5), 2)
	return all
}

// expectInherited has a key contribute one list or both, and the rest of the request stay as it was given.
func expectInherited(hub *Hub) {
	owner := hub.AsSubscriber(Object{"types": hub.Names("a", "b"), "sources": hub.Names("ci", "git")})
	emit := func(eventType, source string) Event { return hub.Emit(hub.OfType(eventType), hub.From(source)) }
	var limits Object
	if hub.HasEconomics() {
		limits = Merged(BatchWindow(3), Interval(5), Lease(7), Budget(9, 60))
	}
	// The narrow ones come first, since a hub may write their lists into the key.
	bodies := List(hub.Only("a"), OnlySources(hub.Name("ci")), emptyLists, Object{})
	subscribe := func(members ...Object) []*Subscription {
		return Map(bodies, func(body Object) *Subscription {
			a := owner.Post("/subscriptions", Merged(body, Merged(members...)))
			Expect(a).To(HaveStatus(201), "creating a subscription with %s", a.RequestBody)
			return owner.Adopt(a)
		})
	}
	fromHead := subscribe()
	emit("a", "other")
	emit("other", "ci")
	all := List(emit("a", "git"), emit("a", "ci"), emit("b", "ci"))
	fromStart := subscribe(FromStart(), limits)
	for i, want := range List(all[:2], all[1:], all, all) {
		for _, sub := range List(fromHead[i], fromStart[i]) {
			Expect(sub.OwnReader(10).First(len(all)+1)).To(BeEvents(want...),
				"pending for %s, among events outside the key's types and sources", sub.Made.RequestBody)
		}
		NeedMembers(fromStart[i].Made, limits, "limits-shown")
	}
	shown := fromHead[len(bodies)-1].View().Filter
	Expect(shown.Types).To(BeInAnyOrder(hub.Names("a", "b")), "the types that it shows")
	Expect(shown.Sources).To(BeInAnyOrder(hub.Names("ci", "git")), "the sources that it shows")
}

// besideAFilter lists requests for the pattern "c" in one list, with members that may lead a hub down another path.
func besideAFilter(hub *Hub, member string) []Object {
	wide := Object{member: hub.Names("c")}
	requests := List(Merged(Filter(wide), FromStart()))
	if hub.HasFilters() {
		content := Merged(Where("/data", "exists", true), Object{"subjects": List("s"), "schema": true})
		requests = append(requests, Filter(Merged(wide, content)))
	}
	return requests
}
