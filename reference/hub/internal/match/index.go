package match

import "strings"

// Index finds the members whose filters an event may match, without looking at the others.
// Equal filters share one entry. It is not safe for concurrent use.
type Index[T comparable] struct {
	entries   map[string]*entry[T]
	buckets   map[key]map[*entry[T]]bool
	probes    map[probe]int
	needsJSON int
}

type entry[T comparable] struct {
	filter  *Filter
	keys    []key
	members map[T]bool
}

// A probe takes a text from an event: an attribute, its first bytes, or the canonical value at a pointer.
// The zero probe takes nothing, and so finds the filters that have nothing to be indexed by.
type probe struct {
	attribute string
	prefix    bool
	length    int
	path      pointer
}

type key struct {
	probe
	text string
}

// NewIndex returns an empty index.
func NewIndex[T comparable]() *Index[T] {
	return &Index[T]{entries: map[string]*entry[T]{}, buckets: map[key]map[*entry[T]]bool{}, probes: map[probe]int{}}
}

// NeedsJSON reports whether Visit needs the JSON of an event.
func (x *Index[T]) NeedsJSON() bool { return x.needsJSON > 0 }

// Add files a member under its filter.
func (x *Index[T]) Add(f *Filter, member T) {
	e := x.entries[f.text]
	if e == nil {
		e = &entry[T]{filter: f, keys: x.leastCrowded(f), members: map[T]bool{}}
		x.entries[f.text] = e
		x.needsJSON += len(f.where)
		for _, k := range e.keys {
			if x.buckets[k] == nil {
				x.buckets[k] = map[*entry[T]]bool{}
				x.probes[k.probe]++
			}
			x.buckets[k][e] = true
		}
	}
	e.members[member] = true
}

// Remove undoes Add.
func (x *Index[T]) Remove(f *Filter, member T) {
	e := x.entries[f.text]
	if delete(e.members, member); len(e.members) > 0 {
		return
	}
	delete(x.entries, f.text)
	x.needsJSON -= len(f.where)
	for _, k := range e.keys {
		if !x.buckets[k][e] {
			continue // the filter has this pattern twice
		}
		if delete(x.buckets[k], e); len(x.buckets[k]) == 0 {
			delete(x.buckets, k)
			if x.probes[k.probe]--; x.probes[k.probe] == 0 {
				delete(x.probes, k.probe)
			}
		}
	}
}

// Visit calls visit, once or more, for each member whose filter matches one of the events, schemas aside.
func (x *Index[T]) Visit(events []Event, visit func(T)) {
	visited := map[*entry[T]]bool{}
	for _, event := range events {
		for p := range x.probes {
			for e := range x.buckets[key{p, p.take(event)}] {
				if visited[e] || !e.filter.mayMatch(event) {
					continue
				}
				visited[e] = true
				for member := range e.members {
					visit(member)
				}
			}
		}
	}
}

func (p probe) take(e Event) (text string) {
	switch p.attribute {
	case "type":
		text = e.Type
	case "source":
		text = e.Source
	case "subject":
		text = e.Subject
	case "where":
		text = canonical(p.path.find(e.JSON))
	}
	if p.prefix {
		return text[:min(len(text), p.length)]
	}
	return text
}

// leastCrowded picks the one condition of the filter that the fewest others are filed under, so that
// ten thousand filters with one type and ten thousand subjects are found by subject.
func (x *Index[T]) leastCrowded(f *Filter) []key {
	conditions := [][]key{
		patternKeys("type", f.spec.Types), patternKeys("source", f.spec.Sources), patternKeys("subject", f.spec.Subjects),
	}
	for _, p := range f.where {
		var keys []key
		for value := range p.oneOf {
			keys = append(keys, key{probe{attribute: "where", path: p.path}, value})
		}
		conditions = append(conditions, keys)
	}
	best, fewest := []key{{}}, -1
	for _, keys := range conditions {
		crowd := 0
		for _, k := range keys {
			crowd += len(x.buckets[k])
		}
		if len(keys) > 0 && (fewest < 0 || crowd < fewest) {
			best, fewest = keys, crowd
		}
	}
	return best
}

func patternKeys(attribute string, patterns []string) []key {
	keys := make([]key, len(patterns))
	for i, pattern := range patterns {
		keys[i] = key{probe{attribute: attribute}, pattern}
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
			keys[i] = key{probe{attribute: attribute, prefix: true, length: len(prefix)}, prefix}
		}
	}
	return keys
}
