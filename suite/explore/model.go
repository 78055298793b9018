package explore

import (
	"slices"
	"time"

	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// This file ties the model, which knows one subscription, to a log and keys. It knows only the events of one trial.

// A position is a cursor, and what is known of its place. Cursors are opaque and others write to the log, so the place
// is a range of numbers: the trial's nth event is at 2n, and everything between it and the next one is at 2n+1.
type position struct {
	name      variable
	text      string
	low, high int
}

func (p position) after(q position) bool      { return p.low > q.high }
func (p position) atOrBehind(q position) bool { return p.text == q.text || p.high <= q.low }

type event struct {
	seq                      position
	id, source, typ, subject string
	data                     payload
	// sent holds the attributes that the producer gave.
	sent object
	// firstRead is the event as it was first read.
	firstRead []byte
	arrived   time.Duration
}

// clockStep keeps the test clock 20 minutes from the end of every limit, since each is 0 or an hour long.
// Real time is ignored: a trial is far shorter than that.
const clockStep = 40 * time.Minute

type patterns []string

func (list patterns) match(text string) bool {
	return len(list) == 0 || text != "" && client.MatchesAny(list, text)
}

// cover reports whether each of the other patterns is within one of these.
func (list patterns) cover(others patterns) bool {
	return !slices.ContainsFunc(others, func(pattern string) bool { return !list.match(pattern) })
}

type filter struct {
	types, sources, subjects patterns
	conditions               []condition
}

func (f filter) match(e *event) bool {
	return f.types.match(e.typ) && f.sources.match(e.source) && f.subjects.match(e.subject) &&
		!slices.ContainsFunc(f.conditions, func(c condition) bool { return !c.holds(e.data) })
}

type key struct {
	id, token variable
	// source is set for an emitter.
	source  string
	filter  filter
	revoked bool
}

type deadLetter struct {
	event      *event
	reason, by string
}

type subscription struct {
	model.Subscription
	id, token, oldToken variable
	owner               *key
	filter              filter
	// events and wakes are those that the model numbers.
	events []*event
	wakes  []variable
	cursor position
	// given holds the cursors of its pages.
	given       []position
	deadLetters []deadLetter
}

// offer adds an event if it matches.
func (s *subscription) offer(e *event) {
	if s.filter.match(e) {
		s.events, s.Arrivals = append(s.events, e), append(s.Arrivals, e.arrived)
	}
}

func (s *subscription) pending() []*event { return s.events[s.Passed:] }

// upTo counts its events at or before a position. A position's range never spans an event that matches.
func (s *subscription) upTo(p position) int {
	return len(where(s.events, func(e *event) bool { return e.seq.low <= p.low }))
}

// passesUnread reports whether a position reaches a pending event that no page of the subscription held.
func (s *subscription) passesUnread(p position) bool { return s.upTo(p) > s.Delivered }

func (s *subscription) moveCursor(to position) {
	to.low = max(to.low, s.cursor.low)
	s.cursor = to
}

type world struct {
	events []*event
	subs   []*subscription
	keys   []*key
	now    time.Duration
}

// head is the range from the newest event to the end of the log.
func (m *world) head() (low, high int) { return 2 * len(m.events), 2*len(m.events) + 1 }

// matching lists the events after a position.
func (m *world) matching(f filter, after position) []*event {
	return where(m.events, func(e *event) bool { return e.seq.low > after.low && f.match(e) })
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
