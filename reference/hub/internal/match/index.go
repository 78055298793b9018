package match

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// visitBytes bounds how much JSON one Visit reads. Past it, a member is visited if its attributes match, and so has
// to look at its predicates by itself.
const visitBytes = 1 << 20

// Index finds the members whose filters an event may match, without looking at the others.
// Equal filters share one entry. It is safe for concurrent use, and evaluates no filter under its lock.
type Index[T comparable] struct {
	mu        sync.Mutex
	entries   map[string]*entry[T]
	buckets   map[probe]map[string]bucket[T]
	needsJSON int
}

// A bucket has the entries for which a probe has to find one text.
type bucket[T comparable] map[*entry[T]]bool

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
	return &Index[T]{entries: map[string]*entry[T]{}, buckets: map[probe]map[string]bucket[T]{}}
}

// NeedsJSON reports whether Visit needs the JSON of an event.
func (x *Index[T]) NeedsJSON() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.needsJSON > 0
}

// Add files a member under its filter.
func (x *Index[T]) Add(f *Filter, member T) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.entries[f.text]
	if e == nil {
		e = &entry[T]{filter: f, keys: x.leastCrowded(f), members: map[T]bool{}}
		x.entries[f.text] = e
		x.needsJSON += len(f.where)
		for _, k := range e.keys {
			if x.buckets[k.probe] == nil {
				x.buckets[k.probe] = map[string]bucket[T]{}
			}
			if x.buckets[k.probe][k.text] == nil {
				x.buckets[k.probe][k.text] = bucket[T]{}
			}
			x.buckets[k.probe][k.text][e] = true
		}
	}
	e.members[member] = true
}

// Remove undoes Add.
func (x *Index[T]) Remove(f *Filter, member T) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.entries[f.text]
	delete(e.members, member)
	if len(e.members) > 0 {
		return
	}
	delete(x.entries, f.text)
	x.needsJSON -= len(f.where)
	for _, k := range e.keys {
		byText := x.buckets[k.probe]
		delete(byText[k.text], e)
		if len(byText[k.text]) == 0 {
			delete(byText, k.text)
		}
		if len(byText) == 0 {
			delete(x.buckets, k.probe)
		}
	}
}

// Visit calls visit for each member whose filter matches one of the events, schemas aside, and maybe for more.
func (x *Index[T]) Visit(events []Event, visit func(T)) {
	left := visitBytes
	affords := func(bytes int) bool {
		left -= bytes
		return left >= 0 || bytes == 0
	}
	matched := bucket[T]{}
	for _, p := range x.probes() {
		for i, event := range events {
			if p.attribute == "where" && !affords(len(event.JSON)) {
				for _, e := range x.filed(p, nil) {
					matched[e] = matched[e] || slices.ContainsFunc(events[i:], e.filter.matchesAttributes)
				}
				break
			}
			for _, e := range x.filed(p, new(p.take(event))) {
				if f := e.filter; !matched[e] && f.matchesAttributes(event) {
					matched[e] = !affords(len(event.JSON)*len(f.where)) || f.predicatesHold(event)
				}
			}
		}
	}
	for _, member := range x.membersOf(matched) {
		visit(member)
	}
}

func (x *Index[T]) probes() []probe {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Keys(x.buckets))
}

// filed returns the entries under a probe and a text or, with nil, any text.
func (x *Index[T]) filed(p probe, text *string) (entries []*entry[T]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if text != nil {
		return slices.Collect(maps.Keys(x.buckets[p][*text]))
	}
	all := bucket[T]{}
	for _, each := range x.buckets[p] {
		maps.Copy(all, each)
	}
	return slices.Collect(maps.Keys(all))
}

func (x *Index[T]) membersOf(entries bucket[T]) (members []T) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for e, chosen := range entries {
		if chosen {
			members = slices.AppendSeq(members, maps.Keys(e.members))
		}
	}
	return members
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
		text = canonical(p.path.find(e))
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
		if len(p.oneOf) > maxPatterns { // filing them all would keep the lock for too long
			continue
		}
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
			crowd += len(x.buckets[k.probe][k.text])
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
