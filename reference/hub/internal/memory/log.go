package memory

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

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
	seqs btree.Map[string, []record.Seq]
}

func (x *valueIndex) cost(value string) int {
	if _, known := x.seqs.Get(value); known || value == "" {
		return 0
	}
	return valueOverhead
}

func (x *valueIndex) add(value string, seq record.Seq) {
	if value != "" {
		earlier, _ := x.seqs.Get(value)
		x.seqs.Set(value, append(earlier, seq))
	}
}

// dropOldest forgets the oldest event that has the value, and returns the bytes that this has freed.
func (x *valueIndex) dropOldest(value string) (freed int) {
	if seqs, _ := x.seqs.Get(value); len(seqs) > 1 {
		x.seqs.Set(value, seqs[1:])
		return 0
	}
	x.seqs.Delete(value)
	return x.cost(value)
}

// matching returns the events of each value that a pattern matches, or false if there are too many values.
func (x *valueIndex) matching(patterns []string) (lists [][]record.Seq, few bool) {
	for _, pattern := range patterns {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		x.seqs.Ascend(prefix, func(value string, seqs []record.Seq) bool {
			matches := value == prefix || isPrefix && strings.HasPrefix(value, prefix)
			if matches {
				lists = append(lists, seqs)
			}
			return matches && len(lists) <= maxIndexValues
		})
	}
	return lists, len(lists) <= maxIndexValues
}

// next returns the first events that the query's patterns match, or false if they match too many values.
func (x *valueIndex) next(q record.Query) ([]record.Seq, bool) {
	lists, few := x.matching(q.Patterns)
	if !few {
		return nil, false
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
	for _, seqs := range lists {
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
