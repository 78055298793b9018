package hub

import (
	"fmt"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// expectPrefixesOverManyValues is for a hub that turns a prefix into the list of values that it has seen, and cuts
// that list short. The events that it has to find have the first, a middle and the last value.
func expectPrefixesOverManyValues(hub *Hub) {
	const values = 2500
	withValue := func(i int) Object {
		name := hub.Name("many", fmt.Sprintf("%04d", i))
		return Object{"type": name, "source": name, "subject": name}
	}
	hub.Spread(values, func(i int) { hub.Emit(withValue(i)) })
	prefix, members := hub.Name("many", "*"), List("types", "sources")
	if hub.HasFilters() {
		members = append(members, "subjects")
	}
	subs := Map(members, func(member string) *Subscription {
		return hub.Subscribe(Filter(Merged(Object{"types": hub.Names("*")}, Object{member: List(prefix)})))
	})
	start := hub.Mark()
	var wanted []Event
	for _, i := range List(values, 0, values/2) {
		hub.Spread(40, func(int) { hub.EmitType("between") }) // so many that a hub turns to its index
		wanted = append(wanted, hub.Emit(withValue(i)))
	}
	for i, sub := range subs {
		sub.ExpectPending(fmt.Sprintf("with a prefix that stands for %d %s", values, members[i]), wanted...)
	}
	hub.Under("log-types").Expect(hub.Log(1, prefix).All(start)).To(BeEvents(wanted...),
		"the log, by a prefix that stands for %d types", values)
}
