// Package pending finds the events that a filter selects after a position, at a cost that does not grow with the log.
package pending

import (
	"context"
	"log/slog"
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
	// maxUndecided bounds the positions that a search remembers having given up on.
	maxUndecided = 1000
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
	// takeTurn comes before each batch that has to be read whole.
	takeTurn func(context.Context) (end func(), err error)
	logger   *slog.Logger

	mu    sync.Mutex
	from  record.Seq
	found Backlog // of the events after from

	undecidedMu sync.Mutex
	undecided   []record.Seq
}

// NewSearch refuses a filter that is not valid, with an answer for its author.
func NewSearch(log record.Scanner, spec client.Filter) (*Search, error) {
	filter, err := match.Compile(spec)
	if err != nil {
		return nil, httpapi.Invalid.Errorf("%v", err)
	}
	return newSearch(log, spec, filter), nil
}

func newSearch(log record.Scanner, spec client.Filter, filter *match.Filter) *Search {
	plans := slices.DeleteFunc([]record.Query{
		{},
		{By: record.ByType, Patterns: spec.Types},
		{By: record.BySource, Patterns: spec.Sources},
		{By: record.BySubject, Patterns: spec.Subjects},
	}, func(q record.Query) bool { return q.By != "" && len(q.Patterns) == 0 })
	return &Search{Filter: filter, log: log, plans: plans, logger: slog.New(slog.DiscardHandler)}
}

// Find returns the first want matches after a position and up to until. It keeps to a plan while that finds
// matches and otherwise tries the next, so it costs a small multiple of the best one.
// With an error it returns how far it has got.
func (s *Search) Find(ctx context.Context, after, until record.Seq, want int) (Backlog, error) {
	found := Backlog{Through: after}
	for plan, size := 0, min(max(want, 16), 128); ; size = min(2*size, 1024) {
		q := s.plans[plan%len(s.plans)]
		q.After, q.Limit, q.JSON = found.Through, size, s.Filter.NeedsJSON()
		before := len(found.Hits)
		if done, err := s.examine(ctx, q, until, want, &found); done || err != nil {
			return found, err
		}
		if len(found.Hits)-before < size/4 {
			plan++
		}
	}
}

// examine adds the matches of one batch.
func (s *Search) examine(
	ctx context.Context, q record.Query, until record.Seq, want int, found *Backlog,
) (done bool, err error) {
	if q.JSON && s.takeTurn != nil {
		end, err := s.takeTurn(ctx)
		if err != nil {
			return false, err
		}
		defer end()
	}
	batch, err := s.log.Scan(ctx, q)
	if err != nil {
		return false, err
	}
	for _, e := range batch.Events {
		if e.Seq > until {
			break
		}
		verdict, err := s.Filter.Judge(ctx, e)
		if err != nil {
			return false, err
		}
		found.Through = e.Seq
		switch verdict {
		case match.Yes:
			found.Hits = append(found.Hits, Hit{e.Seq, e.Received.UnixNano()})
		case match.Undecided:
			s.giveUpOn(e.Seq)
		}
		if len(found.Hits) == want {
			return true, nil
		}
	}
	found.Through = max(found.Through, min(batch.Through, until))
	return batch.Through >= min(batch.Head, until), nil
}

func (s *Search) giveUpOn(seq record.Seq) {
	s.undecidedMu.Lock()
	defer s.undecidedMu.Unlock()
	if at, known := slices.BinarySearch(s.undecided, seq); !known {
		s.undecided = slices.Insert(s.undecided, at, seq)
		s.undecided = s.undecided[max(0, len(s.undecided)-maxUndecided):]
		s.logger.Warn("an event is not delivered, because the filter's schema costs too much on it", "seq", seq)
	}
}

// UndecidedAfter lists the events after a position on which the search has given up.
func (s *Search) UndecidedAfter(position record.Seq) []record.Seq {
	s.undecidedMu.Lock()
	defer s.undecidedMu.Unlock()
	first, _ := slices.BinarySearch(s.undecided, position+1)
	return slices.Clone(s.undecided[first:])
}

// Backlog returns the matches after a subscription's position, which are all of them or more than it counts.
// It remembers them for the next call, also where its caller leaves halfway.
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
		s.found = Backlog{append(s.found.Hits, more.Hits...), more.Through}
		if err != nil {
			return Backlog{}, err
		}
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
