package bridge

import (
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/chain"
	"github.com/wakespec/wakespec/reference/client"
)

// absenceState is what the events up to Cursor have left to wait for.
type absenceState struct {
	// Name is chosen before the subscription is made, so that a crash in between leaves none behind.
	Name         string             `json:"name"`
	Subscription string             `json:"subscription,omitempty"`
	Cursor       client.Cursor      `json:"cursor,omitempty"`
	Open         map[string]awaited `json:"open,omitempty"` // by subject
	Late         []awaited          `json:"late,omitempty"` // owed to the hub
}

// awaited is a start whose end has not come, or came late.
type awaited struct {
	Subject     string    `json:"subject,omitempty"`
	Source      string    `json:"source"`
	ID          string    `json:"id"`
	Started     time.Time `json:"started"`
	Ended       time.Time `json:"ended,omitzero"`
	Correlation string    `json:"correlation,omitempty"`
	Depth       int       `json:"depth,omitempty"`
	MaxDepth    int       `json:"max_depth,omitempty"`
}

// note takes in the next event of the log. It goes by the event's time, so that a bridge which reads it
// days later judges as one that was there.
func (s *absenceState) note(a Absence, event client.Event, now time.Time) {
	at, err := time.Parse(time.RFC3339, strings.ToUpper(event.Time))
	if err != nil || at.After(now) {
		at = now
	}
	// A time that cannot be written back would spoil the state file.
	if at = at.UTC(); at.Unix() < 0 {
		at = time.Unix(0, 0).UTC()
	}
	subject, ends := bounded(event.Subject), slices.Contains(a.End, event.Type)
	if open, ok := s.Open[subject]; ok {
		if slices.Contains(a.Start, event.Type) && at.Before(open.Started) {
			return // a heartbeat that was overtaken
		}
		late := at.After(open.Started.Add(a.Within))
		if ends {
			open.Ended = at
		}
		if late {
			s.Late = append(s.Late, open)
		}
		if late || ends {
			delete(s.Open, subject)
		}
	}
	if _, open := s.Open[subject]; open || !slices.Contains(a.Start, event.Type) {
		return
	}
	if s.Open == nil {
		s.Open = map[string]awaited{}
	}
	link := chain.Of(event.Extensions)
	s.Open[subject] = awaited{
		Subject: subject, Source: bounded(event.Source), ID: bounded(event.ID), Started: at,
		Correlation: bounded(link.Correlation), Depth: link.Depth, MaxDepth: link.MaxDepth,
	}
}

// expire makes late what was due before a time, and returns the next deadline, if there is one.
func (s *absenceState) expire(within time.Duration, before time.Time) (next time.Time) {
	for subject, open := range s.Open {
		if deadline := open.Started.Add(within); deadline.Before(before) {
			s.Late = append(s.Late, open)
			delete(s.Open, subject)
		} else if next.IsZero() || deadline.Before(next) {
			next = deadline
		}
	}
	slices.SortStableFunc(s.Late, func(a, b awaited) int { return a.Started.Compare(b.Started) })
	return next
}

// bounded shortens a long text and keeps it distinct, so that no start can make an alarm too large for the hub.
func bounded(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes], "") + "…" + digest(text)
}
