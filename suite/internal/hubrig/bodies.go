package hubrig

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"time"
)

// Object is a JSON body as a check writes it, which is often wrong on purpose.
type Object = map[string]any

// Merged has the members of all the objects. Of two with one name, it has the later.
func Merged(objects ...Object) Object {
	all := Object{}
	for _, o := range objects {
		maps.Copy(all, o)
	}
	return all
}

// Encode writes JSON, but takes a string as the body itself.
func Encode(body any) []byte {
	switch body := body.(type) {
	case nil:
		return nil
	case string:
		return []byte(body)
	}
	data, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	return data
}

// OnlyTypes and OnlySources are the filters for exactly these.
func OnlyTypes(types ...string) Object     { return Filter(Object{"types": types}) }
func OnlySources(sources ...string) Object { return Filter(Object{"sources": sources}) }

// Raw is JSON that is sent exactly as it is written.
func Raw(text string) json.RawMessage { return json.RawMessage(text) }

// List is never nil, so that an empty one is sent as [].
func List[E any](items ...E) []E { return append([]E{}, items...) }

// Map calls fn for one item after another, and returns the results.
func Map[E, R any](items []E, fn func(E) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = fn(item)
	}
	return results
}

// Occurrences says how often a list holds an item.
func Occurrences(items []string, item string) int {
	return len(slices.DeleteFunc(slices.Clone(items), func(other string) bool { return other != item }))
}

// Where is the member of a filter that has this one predicate.
func Where(path, op string, value any) Object {
	return Object{"where": List(Object{"path": path, "op": op, "value": value})}
}

// DataOf makes an event with each JSON text as its data.
func DataOf(texts ...string) []Object { return Each("data", Map(texts, Raw)...) }

// Subjects makes an event with each text as its subject.
func Subjects(texts ...string) []Object { return Each("subject", texts...) }

// Each makes an object for each value, as its one member.
func Each[V any](member string, values ...V) []Object {
	return Map(values, func(value V) Object { return Object{member: value} })
}

// Variants makes a copy of an object with each change.
func Variants(base Object, changes []Object) []Object {
	return Map(changes, func(change Object) Object { return Merged(base, change) })
}

// AnHour is a limit that no check outlasts, so that what it withholds cannot come by the passing of time.
const AnHour = 3600

// Each of these is one member of a subscription, or of its delivery.

func Filter(members Object) Object       { return Object{"filter": members} }
func FromStart() Object                  { return Object{"from": "start"} }
func BatchWindow(seconds float64) Object { return Object{"batch_window_s": seconds} }
func Interval(seconds float64) Object    { return Object{"min_interval_s": seconds} }
func Lease(seconds float64) Object       { return Object{"lease_s": seconds} }
func Budget(wakes int, perS float64) Object {
	return Object{"budget": Object{"wakes": wakes, "per_s": perS}}
}
func ParkLimit(wakes int) Object      { return Object{"park_after": wakes} }
func Retry(seconds float64) Object    { return Object{"retry_s": seconds} }
func MaxAttempts(attempts int) Object { return Object{"max_attempts": attempts} }

// TimedLimits lists every limit that holds a wake back for so many seconds.
func TimedLimits(seconds float64) []Object {
	return List(BatchWindow(seconds), Interval(seconds), Lease(seconds), Budget(1, seconds))
}

func Seconds(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// SortedMembers goes by name, so that every run sends the same requests and shows the same failure first.
func SortedMembers[V any](members map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if !yield(name, members[name]) {
				return
			}
		}
	}
}
