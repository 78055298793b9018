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
	bytes   int64
	byID    map[[2]string]record.Seq

	types, sources, subjects valueIndex
}

// reset empties the log, which then goes on after a position.
func (m *eventLog) reset(dropped record.Seq) {
	m.dropped, m.events, m.bytes = dropped, nil, 0
	m.byID, m.types, m.sources, m.subjects = map[[2]string]record.Seq{}, valueIndex{}, valueIndex{}, valueIndex{}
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
	cost := m.cost(&e)
	if err := m.room.take(cost); err != nil {
		return record.Event{}, false, err
	}
	e.Seq = m.head() + 1
	m.add(&e, cost)
	m.notify(record.Change{Head: e.Seq})
	return e, true, nil
}

// cost is the memory that adding the event takes.
func (m *eventLog) cost(e *record.Event) int64 {
	return int64(eventOverhead + cap(e.JSON) + len(e.ID) + len(e.Source) + len(e.Type) + len(e.Subject) +
		m.types.cost(e.Type) + m.sources.cost(e.Source) + m.subjects.cost(e.Subject))
}

func (m *eventLog) add(e *record.Event, cost int64) {
	m.events = append(m.events, e)
	m.bytes += cost
	m.byID[[2]string{e.Source, e.ID}] = e.Seq
	m.types.add(e.Type, e.Seq)
	m.sources.add(e.Source, e.Seq)
	m.subjects.add(e.Subject, e.Seq)
}

func (m *eventLog) Bounds(context.Context) (dropped, head record.Seq, _ error) {
	m.logMu.RLock()
	defer m.logMu.RUnlock()
	return m.dropped, m.head(), nil
}

func (m *eventLog) Scan(_ context.Context, q record.Query) (record.Batch, error) {
	m.logMu.RLock()
	defer m.logMu.RUnlock()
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
	if n := len(batch.Events); n == q.Limit || n < len(seqs) {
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
	}
	if len(x.values)-x.sorted > max(256, x.sorted/64) {
		x.merge()
	}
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
