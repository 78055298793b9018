package memory

import (
	"context"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

// eventLog is the log of a Store.
type eventLog struct {
	room    allowance
	watcher atomic.Pointer[func(record.Change)]

	logMu   sync.RWMutex
	dropped record.Seq
	events  []*record.Event // those after dropped
	byID    map[[2]string]record.Seq

	types, sources, subjects valueIndex
}

func (m *eventLog) Watch(notify func(record.Change)) { m.watcher.Store(&notify) }

func (m *eventLog) notify(change record.Change) { (*m.watcher.Load())(change) }

func (m *eventLog) head() record.Seq { return m.dropped + record.Seq(len(m.events)) }

func (m *eventLog) at(seq record.Seq) *record.Event { return m.events[seq-m.dropped-1] }

func (m *eventLog) Append(_ context.Context, e record.Event) (record.Event, bool, error) {
	m.logMu.Lock()
	defer m.logMu.Unlock()
	if seq, known := m.byID[[2]string{e.Source, e.ID}]; known {
		return *m.at(seq), false, nil
	}
	newValues := m.types.cost(e.Type) + m.sources.cost(e.Source) + m.subjects.cost(e.Subject)
	if err := m.room.take(int64(cost(&e) + newValues)); err != nil {
		return record.Event{}, false, err
	}
	e.Seq = m.head() + 1
	m.add(&e)
	m.notify(record.Change{Head: e.Seq})
	return e, true, nil
}

// cost is the memory that an event takes, apart from the values that it is the first to have.
func cost(e *record.Event) int {
	return eventOverhead + cap(e.JSON) + len(e.ID) + len(e.Source) + len(e.Type) + len(e.Subject)
}

func (m *eventLog) add(e *record.Event) {
	m.events = append(m.events, e)
	m.byID[[2]string{e.Source, e.ID}] = e.Seq
	m.types.add(e.Type, e.Seq)
	m.sources.add(e.Source, e.Seq)
	m.subjects.add(e.Subject, e.Seq)
}

// dropOldest undoes add, and gives the room back.
func (m *eventLog) dropOldest() {
	e := m.events[0]
	m.events[0], m.events, m.dropped = nil, m.events[1:], e.Seq
	delete(m.byID, [2]string{e.Source, e.ID})
	freed := cost(e) + m.types.dropOldest(e.Type) + m.sources.dropOldest(e.Source) + m.subjects.dropOldest(e.Subject)
	m.room.Add(int64(freed))
}

func (m *eventLog) Bounds(context.Context) (dropped, head record.Seq, _ error) {
	m.logMu.RLock()
	defer m.logMu.RUnlock()
	return m.dropped, m.head(), nil
}

func (m *eventLog) Scan(_ context.Context, q record.Query) (record.Batch, error) {
	m.logMu.RLock()
	defer m.logMu.RUnlock()
	q.Limit = max(q.Limit, 1)
	var seqs []record.Seq
	indexed := false
	switch q.By {
	case record.ByType:
		seqs, indexed = m.types.next(q)
	case record.BySource:
		seqs, indexed = m.sources.next(q)
	case record.BySubject:
		seqs, indexed = m.subjects.next(q)
	}
	for seq := max(q.After, m.dropped) + 1; !indexed && seq <= m.head() && len(seqs) < q.Limit; seq++ {
		seqs = append(seqs, seq)
	}
	batch := record.Batch{Events: m.fetch(seqs, q.JSON), Through: m.head(), Head: m.head()}
	if n := len(batch.Events); n > 0 && (n == q.Limit || n < len(seqs)) {
		batch.Through = batch.Events[n-1].Seq
	}
	return batch, nil
}

func (m *eventLog) Events(_ context.Context, seqs []record.Seq) ([]record.Event, error) {
	m.logMu.RLock()
	defer m.logMu.RUnlock()
	return m.fetch(seqs, true), nil
}

func (m *eventLog) fetch(seqs []record.Seq, limitBytes bool) []record.Event {
	events, bytes := make([]record.Event, 0, len(seqs)), 0
	for _, seq := range seqs {
		if seq > m.dropped && seq <= m.head() && (bytes < record.BatchBytes || !limitBytes) {
			events = append(events, *m.at(seq))
			bytes += len(m.at(seq).JSON)
		}
	}
	return events
}

// maxIndexValues is how many values a prefix may stand for before a plain scan is the cheaper way.
const maxIndexValues = 2000

// valueIndex lists the events that have each value of an attribute.
type valueIndex struct {
	seqs map[string][]record.Seq
	// values[:sorted] are in order. New ones are merged in by the batch, since each insertion would move them all.
	values []string
	sorted int
	// unused counts the values that have no events left. They are taken out by the batch too.
	unused int
}

func (x *valueIndex) cost(value string) int {
	if value == "" || x.seqs[value] != nil {
		return 0
	}
	return valueOverhead
}

func (x *valueIndex) add(value string, seq record.Seq) {
	if value == "" {
		return
	}
	if x.seqs == nil {
		x.seqs = map[string][]record.Seq{}
	}
	earlier := x.seqs[value]
	x.seqs[value] = append(earlier, seq)
	if earlier == nil {
		x.values = append(x.values, value)
	} else if len(earlier) == 0 {
		x.unused--
	}
	if len(x.values)-x.sorted > max(256, x.sorted/64) {
		x.merge()
	}
}

// dropOldest forgets the oldest event that has the value, and returns the bytes that this has freed.
func (x *valueIndex) dropOldest(value string) (freed int) {
	if value == "" {
		return 0
	}
	x.seqs[value] = x.seqs[value][1:]
	if len(x.seqs[value]) == 0 {
		x.unused++
	}
	if x.unused <= len(x.values)/4 {
		return 0
	}
	x.merge()
	x.values = slices.DeleteFunc(x.values, func(value string) bool {
		unused := len(x.seqs[value]) == 0
		if unused {
			delete(x.seqs, value)
		}
		return unused
	})
	freed, x.sorted, x.unused = x.unused*valueOverhead, len(x.values), 0
	return freed
}

// merge sorts the new values in among the others, from the back, so that each moves once.
func (x *valueIndex) merge() {
	fresh := slices.Sorted(slices.Values(x.values[x.sorted:]))
	for i, j := x.sorted-1, len(fresh)-1; j >= 0; {
		if i >= 0 && x.values[i] > fresh[j] {
			x.values[i+j+1] = x.values[i]
			i--
		} else {
			x.values[i+j+1] = fresh[j]
			j--
		}
	}
	x.sorted = len(x.values)
}

// next returns the first events that the query's patterns match, or false if they match too many values.
func (x *valueIndex) next(q record.Query) ([]record.Seq, bool) {
	var values []string
	for _, pattern := range q.Patterns {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		if !isPrefix {
			values = append(values, pattern)
			continue
		}
		sorted := x.values[:x.sorted]
		sorted = sorted[sort.SearchStrings(sorted, prefix):]
		n := sort.Search(len(sorted), func(i int) bool { return !strings.HasPrefix(sorted[i], prefix) })
		if len(values)+n > maxIndexValues {
			return nil, false
		}
		values = append(values, sorted[:n]...)
		for _, value := range x.values[x.sorted:] {
			if strings.HasPrefix(value, prefix) {
				values = append(values, value)
			}
		}
	}
	var found []record.Seq
	cutoff := record.Seq(math.MaxInt64) // no later event can be among the first
	compact := func() {
		slices.Sort(found)
		found = slices.Compact(found)
		if len(found) >= q.Limit {
			found, cutoff = found[:q.Limit], found[q.Limit-1]
		}
	}
	for _, value := range values {
		seqs := x.seqs[value]
		from, _ := slices.BinarySearch(seqs, q.After+1)
		to, _ := slices.BinarySearch(seqs, cutoff)
		found = append(found, seqs[from:min(to, from+q.Limit)]...)
		if len(found) >= 2*q.Limit {
			compact()
		}
	}
	compact()
	return found, true
}
