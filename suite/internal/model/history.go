package model

import (
	"slices"
	"time"
)

// An Entry is one that the history has to have. Its Kind says which other members count.
type Entry struct {
	Kind          string
	Wake, Pending int
	// From and To count the events behind the cursor.
	From, To int
	Reason   string
	// WithMove marks an unpark that may also stand before the ack or the skip that caused it.
	WithMove bool
}

func (s *Subscription) write(entry Entry) { s.History = append(slices.Clip(s.History), entry) }

// Outcome names a wake.
func (s *Subscription) Outcome(wake int) Answer {
	outcome := Entry{Kind: "outcome", Wake: wake}
	switch {
	case wake < 1 || wake > s.Wakes:
		return Answer{400, "invalid_request", "outcome-invalid"}
	case slices.Contains(s.History, outcome):
		return noContent("outcome-first-stands")
	}
	s.write(outcome)
	return noContent("outcome-recorded")
}

// HeldUntil returns the limits that hold a wake back longest, and when they end. There are several where they end
// together, and none where nothing is pending or a wake is due.
func (s *Subscription) HeldUntil() (by []string, until time.Duration) {
	if s.Pending() == 0 {
		return nil, 0
	}
	hold := func(limit string, ends time.Duration) {
		if ends > until {
			by, until = nil, ends
		}
		if ends == until && ends > s.Now {
			by = append(by, limit)
		}
	}
	hold("lease", s.LeaseEnds)
	hold("batch_window", s.Arrivals[s.Passed]+s.BatchWindow)
	hold("min_interval", s.LastWake+s.MinInterval)
	if !s.BudgetWasOff && s.SpentNow() >= s.Budget {
		hold("budget", s.WindowOpened+s.BudgetSpan)
	}
	return by, until
}
