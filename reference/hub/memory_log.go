package hub

import (
	"context"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkEvents = 1024
	// maxIndexValues is how many values a prefix may stand for before a plain scan is the cheaper way.
	maxIndexValues = 2000
	valueOverhead  = 128
)

// memoryLog is the log of a memoryStore.
type memoryLog struct {
	room    allowance
	watcher atomic.Pointer[func(Change)]

	logMu sync.RWMutex
	// chunks has the events after dropped, in pieces so that growing never copies the log.
	chunks                   [][]Event
	dropped, head            Seq
	byID                     map[[2]string]Seq
	types, sources, subjects valueIndex
}

func (m *memoryLog) resetIndexes() {
	m.byID, m.types, m.sources, m.subjects = map[[2]string]Seq{}, valueIndex{}, valueIndex{}, valueIndex{}
}

func (m *memoryLog) Watch(notify func(Change)) { m.watcher.Store(&notify) }

func (m *memoryLog) notify(change Change) { (*m.watcher.Load())(change) }

func (m *memoryLog) at(seq Seq) *Event {
	i := seq - m.dropped - 1
	return &m.chunks[i/chunkEvents][i%chunkEvents]
}

func (m *memoryLog) Append(_ context.Context, e Event) (Event, bool, error) {
	m.logMu.Lock()
	defer m.logMu.Unlock()
	if seq, known := m.byID[[2]string{e.Source, e.ID}]; known {
		return *m.at(seq), false, nil
	}
	if err := m.room.take(m.cost(e)); err != nil {
		return Event{}, false, err
	}
	e.Seq = m.head + 1
	m.add(e)
	m.notify(Change{Head: e.Seq})
	return e, true, nil
}

// cost is the memory that adding the event takes.
func (m *memoryLog) cost(e Event) int64 {
	return int64(eventOverhead + cap(e.JSON) + len(e.ID) + len(e.Source) + len(e.Type) + len(e.Subject) +
		m.types.cost(e.Type) + m.sources.cost(e.Source) + m.subjects.cost(e.Subject))
}

func (m *memoryLog) add(e Event) {
	if (m.head-m.dropped)%chunkEvents == 0 {
		m.chunks = append(m.chunks, make([]Event, chunkEvents))
	}
	m.head = e.Seq
	*m.at(e.Seq) = e
	m.byID[[2]string{e.Source, e.ID}] = e.Seq
	m.types.add(e.Type, e.Seq)
	m.sources.add(e.Source, e.Seq)
	m.subjects.add(e.Subject, e.Seq)
}

func (m *memoryLog) Bounds(context.Context) (dropped, head Seq, _ error) {
	m.logMu.RLock()
	defer m.logMu.RUnlock()
	return m.dropped, m.head, nil
}

func (m *memoryLog) Scan(_ context.Context, q Query) (Batch, error) {
	m.logMu.RLock()
	defer m.logMu.RUnlock()
	var seqs []Seq
	indexed := false
	switch q.By {
	case ByType:
		seqs, indexed = m.types.next(q)
	case BySource:
		seqs, indexed = m.sources.next(q)
	case BySubject:
		seqs, indexed = m.subjects.next(q)
	}
	for seq := max(q.After, m.dropped) + 1; !indexed && seq <= m.head && len(seqs) < q.Limit; seq++ {
		seqs = append(seqs, seq)
	}
	batch := Batch{Events: m.fetch(seqs, q.JSON), Through: m.head, Head: m.head}
	if n := len(batch.Events); n == q.Limit || n < len(seqs) {
		batch.Through = batch.Events[n-1].Seq
	}
	return batch, nil
}

func (m *memoryLog) Events(_ context.Context, seqs []Seq) ([]Event, error) {
	m.logMu.RLock()
	defer m.logMu.RUnlock()
	return m.fetch(seqs, true), nil
}

func (m *memoryLog) fetch(seqs []Seq, limitBytes bool) []Event {
	events, bytes := make([]Event, 0, len(seqs)), 0
	for _, seq := range seqs {
		if seq > m.dropped && seq <= m.head && (bytes < BatchBytes || !limitBytes) {
			events = append(events, *m.at(seq))
			bytes += len(m.at(seq).JSON)
		}
	}
	return events
}

// Trim builds the log anew from what remains.
func (m *memoryStore) Trim(_ context.Context, before time.Time) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	m.logMu.Lock()
	defer m.logMu.Unlock()
	limit := m.head
	for _, entry := range m.subs {
		limit = min(limit, entry.state.Settled())
	}
	through := m.dropped
	for through < limit && m.at(through+1).Received.Before(before) {
		through++
	}
	if through == m.dropped {
		return nil
	}
	old := &memoryLog{chunks: m.chunks, dropped: m.dropped, head: m.head}
	m.room.Add(valueOverhead * int64(len(m.types.seqs)+len(m.sources.seqs)+len(m.subjects.seqs)))
	for seq := old.dropped + 1; seq <= old.head; seq++ {
		m.room.Add(m.cost(*old.at(seq)))
	}
	m.chunks, m.dropped, m.head = nil, through, through
	m.resetIndexes()
	for seq := through + 1; seq <= old.head; seq++ {
		m.room.Add(-m.cost(*old.at(seq)))
		m.add(*old.at(seq))
	}
	return nil
}

// valueIndex lists the events that have each value of an attribute.
type valueIndex struct {
	seqs map[string][]Seq
	// values are sorted up to sorted. New ones are merged in now and then, since each insertion would move them all.
	values []string
	sorted int
}

func (x *valueIndex) cost(value string) int {
	if value == "" || x.seqs[value] != nil {
		return 0
	}
	return valueOverhead
}

func (x *valueIndex) add(value string, seq Seq) {
	if value == "" {
		return
	}
	if x.seqs == nil {
		x.seqs = map[string][]Seq{}
	}
	seqs := x.seqs[value]
	if x.seqs[value] = append(seqs, seq); seqs != nil {
		return
	}
	if x.values = append(x.values, value); len(x.values)-x.sorted > max(256, x.sorted/64) {
		fresh := slices.Sorted(slices.Values(x.values[x.sorted:]))
		for i, j := x.sorted-1, len(fresh)-1; j >= 0; {
			if i >= 0 && x.values[i] > fresh[j] {
				x.values[i+j+1], i = x.values[i], i-1
			} else {
				x.values[i+j+1], j = fresh[j], j-1
			}
		}
		x.sorted = len(x.values)
	}
}

// next returns the first events that the query's patterns match, or false if they match too many values.
func (x *valueIndex) next(q Query) ([]Seq, bool) {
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
	var found []Seq
	cutoff := endOfLog
	compact := func() {
		slices.Sort(found)
		if found = slices.Compact(found); len(found) >= q.Limit {
			found, cutoff = found[:q.Limit], found[q.Limit-1]
		}
	}
	for _, value := range values {
		seqs := x.seqs[value]
		from, _ := slices.BinarySearch(seqs, q.After+1)
		to, _ := slices.BinarySearch(seqs, cutoff)
		if found = append(found, seqs[from:min(to, from+q.Limit)]...); len(found) >= 2*q.Limit {
			compact()
		}
	}
	compact()
	return found, true
}
