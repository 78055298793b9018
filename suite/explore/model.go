package explore

import (
	"slices"

	"github.com/wakespec/wakespec/suite/internal/client"
)

// This file is the model: the standard's rules, with no HTTP. It knows only the events of one trial.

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
	arrived   seconds
}

// seconds are those of the test clock. Real time is ignored, since a trial is far shorter than any limit.
type seconds int

const (
	hour seconds = 3600
	// clockStep keeps the clock 20 minutes from the end of every limit.
	clockStep seconds = 2400
	longAgo           = -2 * hour
)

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

// limits are 0 or an hour long. A budget of 0 is none.
type limits struct {
	batchWindow, minInterval, lease seconds
	budget, parkAfter               int
}

var defaultLimits = limits{budget: 120, parkAfter: 10}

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
	id, token, oldToken variable
	owner               *key
	deleted             bool
	filter              filter
	cursor              position
	// given holds the cursors of its pages, and delivered the place of the last event in one.
	given     []position
	delivered int

	limits
	wakes               []variable
	unanswered          int
	lastWake, leaseEnds seconds
	windowOpened        seconds
	spent               int
	budgetWasOff        bool
	parked              string
	deadLetters         []deadLetter
}

func (s *subscription) revoked() bool { return s.owner != nil && s.owner.revoked }

type model struct {
	events []*event
	subs   []*subscription
	keys   []*key
	now    seconds
}

// head is the range from the newest event to the end of the log.
func (m *model) head() (low, high int) { return 2 * len(m.events), 2*len(m.events) + 1 }

// matching lists the events after a position. A position's range never spans an event that matches.
func (m *model) matching(f filter, after position) []*event {
	return where(m.events, func(e *event) bool { return e.seq.low > after.low && f.match(e) })
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func (m *model) pending(s *subscription) []*event { return m.matching(s.filter, s.cursor) }

// passesUnread reports whether a position reaches a pending event that no page of the subscription held.
func (m *model) passesUnread(s *subscription, p position) bool {
	unread := m.matching(s.filter, position{low: max(s.cursor.low, s.delivered)})
	return len(unread) > 0 && unread[0].seq.low <= p.low
}

// heldBy names the requirement that holds a wake back. If none does, unsure says that the budget might.
func (m *model) heldBy(s *subscription) (requirement string, unsure bool) {
	pending := m.pending(s)
	switch {
	case s.parked != "":
		return "park-wait", false
	case len(pending) == 0:
		return "wait-only-matching", false
	case m.now < s.leaseEnds:
		return "lease-holds", false
	case m.now < pending[0].arrived+s.batchWindow:
		return "batch-window", false
	case m.now < s.lastWake+s.minInterval:
		return "min-interval", false
	case s.budgetWasOff:
		// The standard does not say whether wakes are spent, or stay spent, while there is no budget.
		return "", s.budget > 0 && len(s.wakes) >= s.budget
	case s.budget > 0 && m.now < s.windowOpened+hour && s.spent >= s.budget:
		return "budget-enforced", false
	}
	return "", false
}

func (m *model) wake(s *subscription, id variable) {
	s.wakes, s.lastWake, s.leaseEnds = append(s.wakes, id), m.now, m.now+s.lease
	s.unanswered++
	if m.now >= s.windowOpened+hour {
		s.windowOpened, s.spent = m.now, 0
	}
	s.spent++
}

func (m *model) holdsLease(s *subscription, wake variable) bool {
	return m.now < s.leaseEnds && wake == s.wakes[len(s.wakes)-1]
}

// advance moves the cursor forward.
func (m *model) advance(s *subscription, to position) {
	to.low = max(to.low, s.cursor.low)
	s.cursor, s.unanswered, s.parked = to, 0, ""
	if len(m.pending(s)) == 0 {
		s.leaseEnds = longAgo
	} else if m.now < s.leaseEnds {
		s.leaseEnds = m.now + s.lease
	}
}
