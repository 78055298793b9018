package memory

import (
	"context"
	"math"
	"slices"
	"sort"

	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

const entryOverhead = 256

func letterBytes(letters ...record.DeadLetter) (total int64) {
	for _, letter := range letters {
		total += recordOverhead + int64(len(letter.Reason)+len(letter.Event.JSON))
	}
	return total
}

func entryBytes(entries []record.Entry) (total int64) {
	for _, entry := range entries {
		total += entryOverhead + int64(len(entry.Note))
	}
	return total
}

// file takes over the dead letters and the entries that a change has handed over.
func (m *Store[S]) file(sub *subscription[S], change Summary) error {
	history := append(sub.history, *change.Written...)
	old := history[:max(0, len(history)-record.HistoryKept)]
	bytes := letterBytes(*change.Skipped...) + entryBytes(*change.Written) - entryBytes(old)
	resolved := func(l record.DeadLetter) bool { return slices.Contains(*change.Resolved, l.Event.Seq) }
	for i := 0; len(*change.Resolved) > 0 && i < len(sub.letters); i++ {
		if resolved(sub.letters[i]) {
			bytes -= letterBytes(sub.letters[i])
		}
	}
	least := -m.overdraft
	if len(*change.Skipped) > 0 {
		least = 0
	} else if change.Owner != sub.Owner { // a revocation cannot be refused
		least = math.MinInt64
	}
	if err := m.room.takeDownTo(least, bytes); err != nil {
		return err
	}
	if len(*change.Resolved) > 0 {
		sub.letters = slices.DeleteFunc(sub.letters, resolved)
	}
	sub.letters = append(sub.letters, *change.Skipped...)
	sub.history = history[len(old):]
	sub.bytes += bytes
	*change.Skipped, *change.Written, *change.Resolved = nil, nil, nil
	return nil
}

func (m *Store[S]) DeadLetters(_ context.Context, id string, after record.Seq, limit int) ([]record.DeadLetter, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	entry := m.subs[id]
	if entry == nil {
		return nil, nil
	}
	first := sort.Search(len(entry.letters), func(i int) bool { return entry.letters[i].Event.Seq > after })
	rest := entry.letters[first:]
	n := 0
	for bytes := 0; n < min(limit, len(rest)) && bytes < record.BatchBytes; n++ {
		bytes += len(rest[n].Event.JSON)
	}
	return slices.Clone(rest[:n]), nil
}

func (m *Store[S]) History(_ context.Context, id string, below int64, limit int) ([]record.Entry, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	sub := m.subs[id]
	if sub == nil {
		return nil, nil
	}
	end := sort.Search(len(sub.history), func(i int) bool { return sub.history[i].Number >= below })
	page := slices.Clone(sub.history[max(0, end-limit):end])
	slices.Reverse(page)
	return page, nil
}
