// Package memory is the hub's store in memory. Its methods are those of hub.Store, which documents them.
package memory

import (
	"context"
	"maps"
	"math"
	"reflect"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

// What each thing costs beyond its text: its struct, its index entries and, for a subscription, its remembered search.
const (
	eventOverhead        = 256
	valueOverhead        = 128
	recordOverhead       = 512
	subscriptionOverhead = 16 << 10
)

// Summary is all that the store needs to know of a subscription.
type Summary struct {
	ID, Owner, TokenHash string
	Name, NamedBy        string
	Filter               client.Filter
	Pushing              bool
	Settled              record.Seq
	// These point to what a change hands over.
	Skipped  *[]record.DeadLetter
	Written  *[]record.Entry
	Resolved *[]record.Seq
}

func (s Summary) nameKey() [2]string { return [2]string{s.Name, s.NamedBy} }

// Store keeps subscriptions of the type S, which is a parameter because the package that declares it imports this one.
type Store[S any] struct {
	eventLog
	summarize func(*S) Summary

	mu   sync.RWMutex
	subs map[string]*subscription[S]
	// listed has the sorted ids of each owner's subscriptions, and under "" those of all.
	listed  map[string][]string
	keys    map[string]record.Key
	bearers map[string]record.Bearer
	names   map[[2]string]bool
	// overdraft is how far entries may pass the limit, so that agents can still work off a full log.
	overdraft int64
}

type subscription[S any] struct {
	// updating is held through a whole update. The other fields belong to Store.mu.
	updating sync.Mutex
	state    S
	Summary
	letters []record.DeadLetter
	history []record.Entry
	bytes   int64
}

// New returns a store that holds up to about maxBytes.
func New[S any](maxBytes int64, summarize func(*S) Summary) *Store[S] {
	m := &Store[S]{
		summarize: summarize, names: map[[2]string]bool{}, overdraft: maxBytes / 4,
		listed: map[string][]string{},
		subs:   map[string]*subscription[S]{}, keys: map[string]record.Key{}, bearers: map[string]record.Bearer{},
	}
	m.room.Store(maxBytes)
	m.byID = map[[2]string]record.Seq{}
	m.Watch(func(record.Change) {})
	return m
}

// allowance is the room that is left.
type allowance struct{ atomic.Int64 }

func (a *allowance) take(bytes int64) error { return a.takeDownTo(0, bytes) }

func (a *allowance) takeDownTo(least, bytes int64) error {
	if a.Add(-bytes) < least && bytes > 0 {
		a.Add(bytes)
		return record.ErrFull
	}
	return nil
}

func textBytes(lists ...[]string) (total int64) {
	for _, text := range slices.Concat(lists...) {
		total += int64(len(text)) + 16
	}
	return total
}

func keyBytes(k record.Key) int64 {
	return recordOverhead + int64(len(k.Source)) + textBytes(k.Types, k.Sources)
}

func subscriptionBytes(f client.Filter) int64 {
	filter := textBytes(f.Types, f.Sources, f.Subjects) + 8*int64(len(f.Schema))
	for _, p := range f.Where {
		filter += 2 * int64(len(p.Path)+len(p.Value))
	}
	return subscriptionOverhead + 4*filter // as given, compiled and indexed
}

func (m *Store[S]) Lead(ctx context.Context, lead func(context.Context)) error {
	lead(ctx)
	return nil
}

func (m *Store[S]) CreateSubscription(_ context.Context, s S) error {
	summary := m.summarize(&s)
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.keys[summary.Owner]; summary.Owner != "" && !known {
		return record.ErrNotFound
	}
	if m.names[summary.nameKey()] {
		return record.ErrNameTaken
	}
	entry := &subscription[S]{bytes: subscriptionBytes(summary.Filter)}
	if err := m.room.take(entry.bytes); err != nil {
		return err
	}
	if summary.Name != "" {
		m.names[summary.nameKey()] = true
	}
	m.list(summary)
	m.subs[summary.ID] = entry
	m.replace(entry, s)
	return nil
}

func (m *Store[S]) list(s Summary) {
	for _, owner := range slices.Compact([]string{"", s.Owner}) {
		at, _ := slices.BinarySearch(m.listed[owner], s.ID)
		m.listed[owner] = slices.Insert(m.listed[owner], at, s.ID)
	}
}

func (m *Store[S]) unlist(s Summary) {
	for _, owner := range slices.Compact([]string{"", s.Owner}) {
		at, _ := slices.BinarySearch(m.listed[owner], s.ID)
		m.listed[owner] = slices.Delete(m.listed[owner], at, at+1)
		if len(m.listed[owner]) == 0 {
			delete(m.listed, owner)
		}
	}
}

func (m *Store[S]) replace(entry *subscription[S], s S) {
	delete(m.bearers, entry.TokenHash)
	entry.state = s
	entry.Summary = m.summarize(&entry.state)
	if entry.TokenHash != "" {
		m.bearers[entry.TokenHash] = record.Bearer{Subscription: entry.ID}
	}
	m.notify(record.Change{Subscription: entry.ID, Pushing: entry.Pushing})
}

func (m *Store[S]) Subscription(_ context.Context, id string) (none S, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if entry := m.subs[id]; entry != nil {
		return entry.state, nil
	}
	return none, record.ErrNotFound
}

func (m *Store[S]) Subscriptions(_ context.Context, l record.Listing) (page []S, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	ids := m.listed[l.Owner]
	first := sort.Search(len(ids), func(i int) bool { return ids[i] > l.After })
	for _, id := range ids[first:] {
		s := m.subs[id]
		if (l.Name == "" || s.Name == l.Name) && (!l.Pushing || s.Pushing) {
			page = append(page, s.state)
			if len(page) == l.Limit {
				break
			}
		}
	}
	return page, nil
}

func (m *Store[S]) Update(ctx context.Context, id string, change func(*S) error) (none S, _ error) {
	m.mu.RLock()
	entry := m.subs[id]
	m.mu.RUnlock()
	if entry == nil {
		return none, record.ErrNotFound
	}
	entry.updating.Lock()
	defer entry.updating.Unlock()
	before, err := m.Subscription(ctx, id)
	if err != nil {
		return none, err
	}
	s := before
	if err := change(&s); err != nil {
		return none, err
	}
	if reflect.DeepEqual(&s, &before) {
		return s, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.subs[id] != entry {
		return none, record.ErrNotFound
	}
	changed := m.summarize(&s)
	if err := m.file(entry, changed); err != nil {
		return none, err
	}
	if changed.Owner != entry.Owner {
		m.unlist(entry.Summary)
		m.list(changed)
	}
	m.replace(entry, s)
	return s, nil
}

func (m *Store[S]) DeleteSubscription(_ context.Context, id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry := m.subs[id]
	if entry == nil {
		return record.ErrNotFound
	}
	m.unlist(entry.Summary)
	delete(m.subs, id)
	delete(m.names, entry.nameKey())
	delete(m.bearers, entry.TokenHash)
	m.room.Add(entry.bytes)
	m.notify(record.Change{Subscription: id, Deleted: true})
	return nil
}

func (m *Store[S]) CreateKey(_ context.Context, k record.Key) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.room.take(keyBytes(k)); err != nil {
		return err
	}
	m.keys[k.ID], m.bearers[k.TokenHash] = k, record.Bearer{Key: k}
	return nil
}

func (m *Store[S]) Keys(_ context.Context, after string, limit int) (page []record.Key, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, id := range slices.Sorted(maps.Keys(m.keys)) {
		if id > after && len(page) < limit {
			page = append(page, m.keys[id])
		}
	}
	return page, nil
}

func (m *Store[S]) DeleteKey(ctx context.Context, id string, revoke func(*S)) error {
	m.mu.Lock()
	k, known := m.keys[id]
	delete(m.keys, id)
	delete(m.bearers, k.TokenHash)
	m.mu.Unlock()
	if !known {
		return record.ErrNotFound
	}
	m.room.Add(keyBytes(k))
	owned, err := m.Subscriptions(ctx, record.Listing{Owner: id})
	for _, s := range owned {
		// This fails only for a subscription that was deleted meanwhile.
		_, _ = m.Update(ctx, m.summarize(&s).ID, func(s *S) error { revoke(s); return nil })
	}
	return err
}

func (m *Store[S]) Bearer(_ context.Context, tokenHash string) (record.Bearer, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if bearer, known := m.bearers[tokenHash]; known {
		return bearer, nil
	}
	return record.Bearer{}, record.ErrNotFound
}

// trimChunk is how many events are dropped before others get the lock again.
const trimChunk = 2000

func (m *Store[S]) Trim(_ context.Context, before time.Time) error {
	for m.trimSome(before) == trimChunk {
	}
	return nil
}

func (m *Store[S]) trimSome(before time.Time) (count int) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	limit := record.Seq(math.MaxInt64)
	for _, entry := range m.subs {
		limit = min(limit, entry.Settled)
	}
	m.logMu.Lock()
	defer m.logMu.Unlock()
	for ; count < trimChunk && m.dropped < min(limit, m.head()) && m.events[0].Received.Before(before); count++ {
		m.dropOldest()
	}
	return count
}
