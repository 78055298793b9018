// Package pending finds the events that a filter selects after a position, at a cost that does not grow with the log.
package pending

import (
	"context"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/httpapi"
	"github.com/wakespec/wakespec/reference/hub/internal/match"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

const (
	// EndOfLog lies after every event.
	EndOfLog record.Seq = math.MaxInt64
	// exactCount is how far pending events are counted.
	exactCount = 1000
	// maxCached bounds the subscriptions whose search is remembered.
	maxCached = 50_000
)

// A Backlog lists every matching event from some position up to Through.
type Backlog struct {
	Hits    []Hit
	Through record.Seq
}

// A Hit is a matching event.
type Hit struct {
	Seq        record.Seq
	receivedNS int64
}

// Received is when the event reached the hub.
func (h Hit) Received() time.Time { return time.Unix(0, h.receivedNS) }

// Empty reports that nothing matches.
func (b Backlog) Empty() bool { return len(b.Hits) == 0 }

// Oldest is the first match of a backlog that is not empty.
func (b Backlog) Oldest() Hit { return b.Hits[0] }

// Count is the number of matches, up to 1000.
func (b Backlog) Count() int { return min(len(b.Hits), exactCount) }

// Clear is the last position before any match.
func (b Backlog) Clear() record.Seq {
	if b.Empty() {
		return b.Through
	}
	return b.Oldest().Seq - 1
}

func (b Backlog) after(position record.Seq) Backlog {
	first := sort.Search(len(b.Hits), func(i int) bool { return b.Hits[i].Seq > position })
	return Backlog{b.Hits[first:], max(b.Through, position)}
}

// A Search finds the events that match a filter. Neither events nor filters change, so what it has found
// stays true on every replica, and it examines each event at most once however often it is asked.
type Search struct {
	Filter *match.Filter
	log    record.Scanner
	// plans are the ways to ask the store: straight through the log, and by each index that the filter can use.
	plans []record.Query

	mu    sync.Mutex
	from  record.Seq
	found Backlog // of the events after from
}

// NewSearch refuses a filter that is not valid, with an answer for its author.
func NewSearch(log record.Scanner, spec client.Filter) (*Search, error) {
	filter, err := match.Compile(spec)
	if err != nil {
		return nil, httpapi.Invalid.Errorf("%v", err)
	}
	plans := slices.DeleteFunc([]record.Query{
		{},
		{By: record.ByType, Patterns: spec.Types},
		{By: record.BySource, Patterns: spec.Sources},
		{By: record.BySubject, Patterns: spec.Subjects},
	}, func(q record.Query) bool { return q.By != "" && len(q.Patterns) == 0 })
	return &Search{Filter: filter, log: log, plans: plans}, nil
}

// Find returns the first want matches after a position and up to until. It keeps to a plan while that finds
// matches and otherwise tries the next, so it costs a small multiple of the best one.
func (s *Search) Find(ctx context.Context, after, until record.Seq, want int) (Backlog, error) {
	found := Backlog{Through: after}
	for plan, size := 0, min(max(want, 16), 128); ; size = min(2*size, 1024) {
		q := s.plans[plan%len(s.plans)]
		q.After, q.Limit, q.JSON = found.Through, size, s.Filter.NeedsJSON()
		batch, err := s.log.Scan(ctx, q)
		if err != nil {
			return Backlog{}, err
		}
		before := len(found.Hits)
		for _, e := range batch.Events {
			if err := ctx.Err(); err != nil {
				return Backlog{}, err
			}
			if e.Seq <= until && s.Filter.MatchesStored(e) {
				found.Hits = append(found.Hits, Hit{e.Seq, e.Received.UnixNano()})
				if len(found.Hits) == want {
					return Backlog{found.Hits, e.Seq}, nil
				}
			}
		}
		found.Through = max(found.Through, min(batch.Through, until))
		if batch.Through >= min(batch.Head, until) {
			return found, nil
		}
		if len(found.Hits)-before < size/4 {
			plan++
		}
	}
}

// Backlog returns the matches after a subscription's position, which are all of them or more than it counts.
// It remembers them for the next call.
func (s *Search) Backlog(ctx context.Context, after record.Seq) (Backlog, error) {
	const want = exactCount + 1
	s.mu.Lock()
	defer s.mu.Unlock()
	if after < s.from { // the caller read the subscription just before somebody's ack
		gap, err := s.Find(ctx, after, s.from, want)
		if err != nil {
			return Backlog{}, err
		}
		if gap.Through == s.from {
			gap = Backlog{slices.Concat(gap.Hits, s.found.Hits), s.found.Through}
		}
		s.found = gap
	}
	s.from, s.found = after, s.found.after(after)
	if missing := want - len(s.found.Hits); missing > 0 {
		more, err := s.Find(ctx, s.found.Through, EndOfLog, missing)
		if err != nil {
			return Backlog{}, err
		}
		s.found = Backlog{append(s.found.Hits, more.Hits...), more.Through}
	}
	return s.found, nil
}

// Within returns the part of a backlog after a position: at least want matches, or all that there are up to until.
func (s *Search) Within(ctx context.Context, all Backlog, after, until record.Seq, want int) (Backlog, error) {
	known := all.after(after)
	if len(known.Hits) >= want || len(all.Hits) <= exactCount || known.Through >= until {
		return known, nil
	}
	more, err := s.Find(ctx, known.Through, until, want-len(known.Hits))
	return Backlog{slices.Concat(known.Hits, more.Hits), more.Through}, err
}

// A Cache remembers the search of each subscription.
type Cache struct {
	log  record.Scanner
	mu   sync.Mutex
	byID map[string]func() (*Search, error)
}

// NewCache returns an empty cache.
func NewCache(log record.Scanner) *Cache {
	return &Cache{log: log, byID: map[string]func() (*Search, error){}}
}

// Search returns the search of a subscription.
func (c *Cache) Search(id string, filter *client.Filter) (*Search, error) {
	c.mu.Lock()
	search := c.byID[id]
	if search == nil {
		for other := range c.byID {
			if len(c.byID) < maxCached {
				break
			}
			delete(c.byID, other)
		}
		spec := *filter
		// Compiling a schema can be slow, so it happens once the lock is released.
		search = sync.OnceValues(func() (*Search, error) { return NewSearch(c.log, spec) })
		c.byID[id] = search
	}
	c.mu.Unlock()
	return search()
}

// Forget drops the search of a subscription.
func (c *Cache) Forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byID, id)
}
