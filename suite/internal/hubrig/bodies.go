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

func Merged(objects ...Object) Object {
	all := Object{}
	for _, o := range objects {
		maps.Copy(all, o)
	}
	return all
}

// Encode takes a string as the body itself.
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

// OnlyTypes is the filter for exactly these types.
func OnlyTypes(types ...string) Object { return Filter(Object{"types": types}) }

// Raw is JSON that is sent exactly as it is written.
func Raw(text string) json.RawMessage { return json.RawMessage(text) }

func List[E any](items ...E) []E { return append([]E{}, items...) }

func Filter(members Object) Object { return Object{"filter": members} }

func Where(path, op string, value any) Object {
	return Object{"where": List(Object{"path": path, "op": op, "value": value})}
}

// DataOf makes an event with each JSON text as its data.
func DataOf(texts ...string) []Object {
	var events []Object
	for _, text := range texts {
		events = append(events, Object{"data": Raw(text)})
	}
	return events
}

func Subjects(texts ...string) []Object {
	var events []Object
	for _, text := range texts {
		events = append(events, Object{"subject": text})
	}
	return events
}

// AnHour is a limit that no check outlasts, so that what it withholds cannot come by the passing of time.
const AnHour = 3600

func Budget(wakes int, perS float64) Object {
	return Object{"budget": Object{"wakes": wakes, "per_s": perS}}
}

func Seconds(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func SortedMembers[V any](members map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if !yield(name, members[name]) {
				return
			}
		}
	}
}
