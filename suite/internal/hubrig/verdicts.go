package hubrig

import (
	"fmt"
	"slices"
)

// Verdicts is a filter, and whether it matches some events, by their index.
type Verdicts struct {
	Filter  Object
	Matches map[int]bool
}

// EmitAll emits many at once, and returns the receipts in the order of the events given.
func (h *Hub) EmitAll(events []Object) []Event {
	receipts := make([]Event, len(events))
	h.Spread(len(events), func(i int) { receipts[i] = h.Emit(events[i]) })
	return receipts
}

// ExpectVerdicts emits the events once for all the filters. Each filter is tried on them as new events and as a
// backlog, since a hub may match the one in its own code and the other in its database.
func ExpectVerdicts(hub *Hub, events []Object, all []Verdicts) {
	fromHead := make([]*Subscription, len(all))
	hub.Spread(len(all), func(i int) { fromHead[i] = hub.Subscribe(Filter(all[i].Filter)) })
	receipts := hub.EmitAll(events)
	hub.Spread(len(all), func(i int) {
		filter := Abridged(Encode(all[i].Filter), 0)
		fromStart := hub.Subscribe(Filter(all[i].Filter), FromStart())
		for from, sub := range SortedMembers(map[string]*Subscription{"head": fromHead[i], "start": fromStart}) {
			read := sub.OwnReader(1000).All("")
			for n, e := range events {
				if want, judged := all[i].Matches[n]; judged {
					what := fmt.Sprintf("an event with %s, for the filter %s from the %s",
						Abridged(Encode(e), 0), filter, from)
					ExpectMatch(hub, read, receipts[n], want, what)
				}
			}
			ExpectCount(fromStart.Made, len(read), len(read), "for the filter "+filter)
		}
	})
}

// ExpectMatch asserts whether an event is among those that were read.
func ExpectMatch(hub *Hub, read []Event, e Event, want bool, what string) {
	got := slices.ContainsFunc(read, func(other Event) bool { return other.Seq == e.Seq })
	if got != want {
		words := map[bool]string{true: "a match", false: "no match"}
		hub.Fail(what, words[want], words[got])
	}
}
