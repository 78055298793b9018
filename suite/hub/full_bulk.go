package hub

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

const (
	// leastBulkBytes is what a small thing counts for against --fill, so that the number of requests has a bound.
	leastBulkBytes = 64 << 10
	// A hub may have room again once its events are old. The clock moves only so often, since it has an end.
	untilEventsExpire, mostClockMoves = 100 * day, 20
)

// A bulk makes large things of one kind, each different from the others.
type bulk struct {
	hub  *Hub
	path string
	// forms give the body of a thing, the largest first. A hub may refuse any of them.
	forms []func(unique string) Object
	made  int
}

// add makes one in the largest form that the hub takes. It is a step.
func (b *bulk) add() (int, *Answer) {
	b.made++
	for ; ; b.forms = b.forms[1:] {
		request := PostRequest(b.path, b.forms[0](fmt.Sprint(b.made)))
		if len(b.forms) == 1 {
			return len(request.Body), b.hub.Send(request)
		}
		if a, answered := b.hub.SendTooLarge(request); answered && a.Status/100 != 4 {
			return len(request.Body), a
		}
	}
}

// bulkPatterns begins with the check's own name, so that a filter or a key which has them is known to be ours.
func bulkPatterns(hub *Hub, count, length int) func(unique string) []string {
	text := noise(hub, count*length)
	return func(unique string) []string {
		patterns := List(hub.Name())
		for i := 1; i < count; i++ {
			patterns = append(patterns, (unique + "." + text[i*length:][:length])[:length])
		}
		return patterns
	}
}

// withPatterns ends with the most that every hub has to take.
func withPatterns(hub *Hub, path string, body func(lists Object) Object) *bulk {
	b := &bulk{hub: hub, path: path}
	for _, size := range []struct{ count, length int }{{100, 1000}, {32, 255}} {
		patterns := bulkPatterns(hub, size.count, size.length)
		b.forms = append(b.forms, func(unique string) Object {
			return body(Object{"types": patterns(unique), "sources": patterns(unique + "s")})
		})
	}
	return b
}

func bulkOfSubscriptions(hub *Hub) *bulk {
	return withPatterns(hub, "/subscriptions", func(lists Object) Object { return hub.Request(Filter(lists)) })
}

func bulkOfKeys(hub *Hub) *bulk {
	return withPatterns(hub, "/keys", func(lists Object) Object { return Merged(lists, Object{"role": "subscriber"}) })
}

func bulkOfPredicates(hub *Hub) *bulk {
	b := &bulk{hub: hub, path: "/subscriptions"}
	for _, length := range List(200<<10, 8<<10) {
		text := noise(hub, length)
		b.forms = append(b.forms, func(unique string) Object {
			return hub.Request(hub.Narrowed(Where("/data", "eq", unique+text)))
		})
	}
	return b
}

// bulkOfEvents shares each event's size among the members named, or else gives it all to the data.
func bulkOfEvents(hub *Hub, members ...string) *bulk {
	b := &bulk{hub: hub, path: "/events"}
	text := noise(hub, hub.RoomForData(1<<20)-100)
	for _, large := range List(members, List("data")) {
		b.forms = append(b.forms, func(unique string) Object {
			event := hub.Draft()
			for _, member := range large {
				event[member] = unique + "." + text[:len(text)/len(large)]
			}
			return event
		})
	}
	return b
}

// A step makes one large thing. It returns how many bytes that was, and the answer that says whether it was made.
type step func() (bytes int, a *Answer)

// repeatWhileRoom takes steps until --fill is used up, or the hub has no room even after its events have grown old.
// It returns how many succeeded.
func repeatWhileRoom(hub *Hub, what string, take step) (taken int) {
	left, moves, takenAtMove := int64(hub.FillMiB)<<20, 0, -1
	for left > 0 {
		var bytes int
		var a *Answer
		hub.InBulk(func() { bytes, a = take() })
		if a.Succeeded() {
			left -= int64(max(bytes, leastBulkBytes))
			taken++
			continue
		}
		if a.Status < http.StatusInternalServerError {
			break // no rule says how large these may be
		}
		hub.Under("log-full").Expect(a).To(BeRefused(507, "log_full"), "one more after %d %s", taken, what)
		if !hub.TestClock || taken == takenAtMove || moves == mostClockMoves {
			break
		}
		hub.Advance(untilEventsExpire)
		moves, takenAtMove = moves+1, taken
	}
	return taken
}

// A tally says in a report how much a hub was given.
type tally []string

func (t *tally) add(count int, what string) { *t = append(*t, fmt.Sprint(count, " ", what)) }

func (t tally) String() string { return strings.Join(t, ", ") }
