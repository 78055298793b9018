package hub

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// DefaultMemoryBytes is the size of the memory store of a hub that was given no Store.
const DefaultMemoryBytes = 1 << 30

// What each thing costs beyond its text: its struct, its index entries and, for a subscription, its remembered search.
const (
	eventOverhead        = 256
	recordOverhead       = 512
	subscriptionOverhead = 16 << 10
)

type memoryStore struct {
	memoryLog

	mu      sync.RWMutex
	subs    map[string]*memorySubscription
	subIDs  []string // sorted
	keys    map[string]Key
	bearers map[string]Bearer
}

type memorySubscription struct {
	// updating is held through a whole update. The other fields belong to memoryStore.mu.
	updating sync.Mutex
	state    Subscription
	letters  []DeadLetter
	bytes    int64
}

// NewMemoryStore returns a Store that holds up to about maxBytes of events, subscriptions, keys
// and dead letters, and then returns ErrFull. It drops nothing by itself, and nothing outlives the process.
func NewMemoryStore(maxBytes int64) Store {
	m := &memoryStore{subs: map[string]*memorySubscription{}, keys: map[string]Key{}, bearers: map[string]Bearer{}}
	m.room.Store(maxBytes)
	m.resetIndexes()
	m.Watch(func(Change) {})
	return m
}

// allowance is the room that is left.
type allowance struct{ atomic.Int64 }

func (a *allowance) take(bytes int64) error {
	if a.Add(-bytes) < 0 && bytes > 0 {
		a.Add(bytes)
		return ErrFull
	}
	return nil
}

func textBytes(lists ...[]string) (total int64) {
	for _, text := range slices.Concat(lists...) {
		total += int64(len(text)) + 16
	}
	return total
}

func (k Key) bytes() int64 {
	return recordOverhead + int64(len(k.Source)) + textBytes(k.Types, k.Sources)
}

func (s *Subscription) bytes() int64 {
	filter := textBytes(s.Filter.Types, s.Filter.Sources, s.Filter.Subjects) + 8*int64(len(s.Filter.Schema))
	for _, p := range s.Filter.Where {
		filter += 2 * int64(len(p.Path)+len(p.Value))
	}
	return subscriptionOverhead + 4*filter // as given, compiled and indexed
}

func (m *memoryStore) Lead(ctx context.Context, lead func(context.Context)) error {
	lead(ctx)
	return nil
}

func (m *memoryStore) CreateSubscription(_ context.Context, s Subscription) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.keys[s.Owner]; s.Owner != "" && !known {
		return ErrNotFound
	}
	entry := &memorySubscription{bytes: s.bytes()}
	if err := m.room.take(entry.bytes); err != nil {
		return err
	}
	at, _ := slices.BinarySearch(m.subIDs, s.ID)
	m.subs[s.ID], m.subIDs = entry, slices.Insert(m.subIDs, at, s.ID)
	m.replace(entry, s)
	return nil
}

func (m *memoryStore) replace(entry *memorySubscription, s Subscription) {
	if s.TokenHash != entry.state.TokenHash {
		if delete(m.bearers, entry.state.TokenHash); s.TokenHash != "" {
			m.bearers[s.TokenHash] = Bearer{Subscription: s.ID}
		}
	}
	entry.state = s
	m.notify(Change{Subscription: s.ID, Pushing: s.Pushing()})
}

func (m *memoryStore) Subscription(_ context.Context, id string) (Subscription, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if entry := m.subs[id]; entry != nil {
		return entry.state, nil
	}
	return Subscription{}, ErrNotFound
}

func (m *memoryStore) Subscriptions(_ context.Context, l Listing) (page []Subscription, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	first := sort.Search(len(m.subIDs), func(i int) bool { return m.subIDs[i] > l.After })
	for _, id := range m.subIDs[first:] {
		if s := &m.subs[id].state; (l.Owner == "" || s.Owner == l.Owner) && (!l.Pushing || s.Pushing()) {
			if page = append(page, *s); len(page) == l.Limit {
				break
			}
		}
	}
	return page, nil
}

func (m *memoryStore) Update(ctx context.Context, id string, change func(*Subscription) error) (Subscription, error) {
	m.mu.RLock()
	entry := m.subs[id]
	m.mu.RUnlock()
	if entry == nil {
		return Subscription{}, ErrNotFound
	}
	entry.updating.Lock()
	defer entry.updating.Unlock()
	before, err := m.Subscription(ctx, id)
	if err != nil {
		return Subscription{}, err
	}
	s := before
	if err := change(&s); err != nil {
		return Subscription{}, err
	}
	if reflect.DeepEqual(&s, &before) {
		return s, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.subs[id] != entry {
		return Subscription{}, ErrNotFound
	}
	var letterBytes int64
	for _, letter := range s.Skipped {
		letterBytes += recordOverhead + int64(len(letter.Reason)+len(letter.Event.JSON))
	}
	if err := m.room.take(letterBytes); err != nil {
		return Subscription{}, err
	}
	entry.letters, entry.bytes, s.Skipped = append(entry.letters, s.Skipped...), entry.bytes+letterBytes, nil
	m.replace(entry, s)
	return s, nil
}

func (m *memoryStore) DeleteSubscription(_ context.Context, id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry := m.subs[id]
	if entry == nil {
		return ErrNotFound
	}
	at, _ := slices.BinarySearch(m.subIDs, id)
	m.subIDs = slices.Delete(m.subIDs, at, at+1)
	delete(m.subs, id)
	delete(m.bearers, entry.state.TokenHash)
	m.room.Add(entry.bytes)
	m.notify(Change{Subscription: id, Deleted: true})
	return nil
}

func (m *memoryStore) DeadLetters(_ context.Context, id string, after Seq, limit int) ([]DeadLetter, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	entry := m.subs[id]
	if entry == nil {
		return nil, nil
	}
	rest := entry.letters[sort.Search(len(entry.letters), func(i int) bool { return entry.letters[i].Event.Seq > after }):]
	n := 0
	for bytes := 0; n < min(limit, len(rest)) && bytes < BatchBytes; n++ {
		bytes += len(rest[n].Event.JSON)
	}
	return slices.Clone(rest[:n]), nil
}

func (m *memoryStore) CreateKey(_ context.Context, k Key) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.room.take(k.bytes()); err != nil {
		return err
	}
	m.keys[k.ID], m.bearers[k.TokenHash] = k, Bearer{Key: k}
	return nil
}

func (m *memoryStore) Keys(_ context.Context, after string, limit int) (page []Key, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, id := range slices.Sorted(maps.Keys(m.keys)) {
		if id > after && len(page) < limit {
			page = append(page, m.keys[id])
		}
	}
	return page, nil
}

func (m *memoryStore) DeleteKey(ctx context.Context, id string, revoke func(*Subscription)) error {
	m.mu.Lock()
	k, known := m.keys[id]
	delete(m.keys, id)
	delete(m.bearers, k.TokenHash)
	m.mu.Unlock()
	if !known {
		return ErrNotFound
	}
	m.room.Add(k.bytes())
	owned, err := m.Subscriptions(ctx, Listing{Owner: id})
	for _, s := range owned {
		// This fails only for a subscription that was deleted meanwhile.
		_, _ = m.Update(ctx, s.ID, func(s *Subscription) error { revoke(s); return nil })
	}
	return err
}

func (m *memoryStore) Bearer(_ context.Context, tokenHash string) (Bearer, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if bearer, known := m.bearers[tokenHash]; known {
		return bearer, nil
	}
	return Bearer{}, ErrNotFound
}
