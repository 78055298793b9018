package hub

import (
	"fmt"
	"net/http"
	"slices"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// leastBulkBytes is what a small thing counts for against --fill, so that the number of requests has a bound.
const leastBulkBytes = 64 << 10

// A bulk makes large things of one kind, each different from the others.
type bulk struct {
	hub  *Hub
	path string
	// forms give the body of a thing, the largest first. A hub may refuse any of them.
	forms []func(unique string) Object
	tries int
	// isTaken says that the hub has taken the first form, which then stays.
	isTaken bool
}

// add makes one in the largest form that the hub takes. It is a step.
func (b *bulk) add() (int, *Answer) {
	b.tries++
	for ; ; b.forms = b.forms[1:] {
		request := PostRequest(b.path, b.forms[0](fmt.Sprint(b.tries)))
		if b.isTaken || len(b.forms) == 1 {
			return len(request.Body), b.hub.Send(request)
		}
		if a, answered := b.hub.SendTooLarge(request); answered && (a.Succeeded() || isFull(a)) {
			b.isTaken = a.Succeeded()
			return len(request.Body), a
		}
	}
}

// bulkPatterns gives lists of long patterns. The first in each is the check's own name, which marks it as ours.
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
	for _, size := range []struct{ count, length int }{{100, 1000}, {leastPatterns, longestName}} {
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

// bulkOfEvents puts each event's size into one member or, where the hub refuses that, into the data.
// Every other subject comes twice, since a hub may forget a value only where one event had it.
func bulkOfEvents(hub *Hub, member string) *bulk {
	b := &bulk{hub: hub, path: "/events"}
	text := noise(hub, hub.RoomForData(1<<20)-100)
	for _, large := range slices.Compact(List(member, "data")) {
		b.forms = append(b.forms, func(prefix string) Object {
			if large == "subject" {
				prefix = fmt.Sprint(b.tries * 2 / 3)
			}
			return hub.Draft(Object{large: prefix + "." + text})
		})
	}
	return b
}

// A step makes one large thing. It returns how many bytes that was, and the answer that says whether it was made.
type step func() (bytes int, a *Answer)

// untilRefused takes steps until one fails, and returns that answer. It is nil where --fill was used up first.
func untilRefused(hub *Hub, take step) (taken int, refusal *Answer) {
	hub.InBulk(func() {
		for left := int64(hub.FillMiB) << 20; left > 0; taken++ {
			bytes, a := take()
			if !a.Succeeded() {
				refusal = a
				return
			}
			left -= int64(max(bytes, leastBulkBytes))
		}
	})
	return taken, refusal
}

func isFull(a *Answer) bool { return a != nil && a.Status == http.StatusInsufficientStorage }

// needFullIfFailing reports whether the hub said that it is full. A 4xx may be a limit of its own, and is not judged.
func needFullIfFailing(refusal *Answer) bool {
	if refusal != nil && refusal.Status >= http.StatusInternalServerError {
		refusal.Hub.Under("log-full").Expect(refusal).To(BeRefused(507, "log_full"), "a request to fill the hub")
	}
	return isFull(refusal)
}
