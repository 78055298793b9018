package hub

import (
	"context"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/match"
)

const (
	endOfLog Seq = math.MaxInt64
	// exactCount is how far pending events are counted.
	exactCount = 1000
	// maxSearches bounds the subscriptions whose search is remembered.
	maxSearches = 50_000
	// clearStep is how much searching makes Subscription.Clear worth a write.
	clearStep = 10_000
)

// A backlog lists every matching event from some position up to through.
type backlog struct {
	hits    []hit
	through Seq
}

type hit struct {
	seq        Seq
	receivedNS int64
}

func (h hit) received() time.Time { return time.Unix(0, h.receivedNS) }

func (b backlog) empty() bool { return len(b.hits) == 0 }
func (b backlog) oldest() hit { return b.hits[0] }
func (b backlog) count() int  { return min(len(b.hits), exactCount) }

// clear is the last position before anything pending.
func (b backlog) clear() Seq {
	if b.empty() {
		return b.through
	}
	return b.oldest().seq - 1
}

func (b backlog) after(position Seq) backlog {
	first := sort.Search(len(b.hits), func(i int) bool { return b.hits[i].seq > position })
	return backlog{b.hits[first:], max(b.through, position)}
}

// A search finds the events that match a filter. Neither events nor filters change, so what it has found
// stays true on every replica, and it examines each event at most once however often it is asked.
type search struct {
	filter *match.Filter
	// plans are the ways to ask the store: straight through the log, and by each index that the filter can use.
	plans []Query

	mu    sync.Mutex
	from  Seq
	found backlog // of the events after from
}

func newSearch(spec client.Filter) (*search, error) {
	filter, err := match.Compile(spec)
	if err != nil {
		return nil, invalid("%v", err)
	}
	s := &search{filter: filter, plans: []Query{{}}}
	for _, plan := range []Query{{By: ByType, Patterns: spec.Types}, {By: BySource, Patterns: spec.Sources}, {By: BySubject, Patterns: spec.Subjects}} {
		if len(plan.Patterns) > 0 {
			s.plans = append(s.plans, plan)
		}
	}
	return s, nil
}

// find returns the first want matches after a position and up to until. It keeps to a plan while that finds
// matches and otherwise tries the next, so it costs a small multiple of the best one.
func (s *search) find(ctx context.Context, store Store, after, until Seq, want int) (backlog, error) {
	found := backlog{through: after}
	for plan, size := 0, min(max(want, 16), 128); ; size = min(2*size, 1024) {
		q := s.plans[plan%len(s.plans)]
		q.After, q.Limit, q.JSON = found.through, size, s.filter.NeedsJSON()
		batch, err := store.Scan(ctx, q)
		if err != nil {
			return backlog{}, err
		}
		before := len(found.hits)
		for _, e := range batch.Events {
			if err := ctx.Err(); err != nil {
				return backlog{}, err
			}
			if e.Seq <= until && s.filter.Matches(e.forFilter(q.JSON)) {
				if found.hits = append(found.hits, hit{e.Seq, e.Received.UnixNano()}); len(found.hits) == want {
					return backlog{found.hits, e.Seq}, nil
				}
			}
		}
		found.through = max(found.through, min(batch.Through, until))
		if batch.Through >= min(batch.Head, until) {
			return found, nil
		}
		if len(found.hits)-before < size/4 {
			plan++
		}
	}
}

func (e Event) forFilter(withJSON bool) match.Event {
	view := match.Event{Type: e.Type, Source: e.Source, Subject: e.Subject}
	if withJSON {
		view.JSON = e.appendJSON(make([]byte, 0, len(e.JSON)+32))
	}
	return view
}

// pending returns the matches after a position: all of them, or more than exactCount.
func (s *search) pending(ctx context.Context, store Store, after Seq) (backlog, error) {
	const want = exactCount + 1
	s.mu.Lock()
	defer s.mu.Unlock()
	if after < s.from { // the caller read the subscription just before somebody's ack
		gap, err := s.find(ctx, store, after, s.from, want)
		if err != nil {
			return backlog{}, err
		}
		if gap.through == s.from {
			gap = backlog{slices.Concat(gap.hits, s.found.hits), s.found.through}
		}
		s.found = gap
	}
	s.from, s.found = after, s.found.after(after)
	if missing := want - len(s.found.hits); missing > 0 {
		more, err := s.find(ctx, store, s.found.through, endOfLog, missing)
		if err != nil {
			return backlog{}, err
		}
		s.found = backlog{append(s.found.hits, more.hits...), more.through}
	}
	return s.found, nil
}

// searches remembers the search of each subscription.
type searches struct {
	mu   sync.Mutex
	byID map[string]*search
}

func (all *searches) of(s *Subscription) (*search, error) {
	all.mu.Lock()
	known := all.byID[s.ID]
	all.mu.Unlock()
	if known != nil {
		return known, nil
	}
	fresh, err := newSearch(s.Filter)
	if err != nil {
		return nil, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if known := all.byID[s.ID]; known != nil {
		return known, nil
	}
	if all.byID == nil {
		all.byID = map[string]*search{}
	}
	for id := range all.byID {
		if len(all.byID) < maxSearches {
			break
		}
		delete(all.byID, id)
	}
	all.byID[s.ID] = fresh
	return fresh, nil
}

func (all *searches) forget(id string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byID, id)
}

// backlog returns the subscription's pending events. After a long search it notes in s how far
// there were none, which spares the next start of the hub that search if s is stored.
func (h *Hub) backlog(ctx context.Context, s *Subscription) (backlog, error) {
	search, err := h.searches.of(s)
	if err != nil {
		return backlog{}, err
	}
	pending, err := search.pending(ctx, h.store, s.Settled())
	if err == nil && pending.clear() >= s.Settled()+clearStep {
		s.Clear = pending.clear()
	}
	return pending, err
}

// pendingAfter returns at least want pending events after a position, or all that there are up to until.
func (h *Hub) pendingAfter(ctx context.Context, s *Subscription, after, until Seq, want int) (backlog, error) {
	all, err := h.backlog(ctx, s)
	if err != nil {
		return backlog{}, err
	}
	known := all.after(after)
	if len(known.hits) >= want || len(all.hits) <= exactCount || known.through >= until {
		return known, nil
	}
	search, err := h.searches.of(s)
	if err != nil {
		return backlog{}, err
	}
	more, err := search.find(ctx, h.store, known.through, until, want-len(known.hits))
	return backlog{slices.Concat(known.hits, more.hits), more.through}, err
}
