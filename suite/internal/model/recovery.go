package model

import "slices"

// Paused is the reason for parking that gives way to no other, and that only a resume ends.
const Paused = "paused"

// Pause parks.
func (s *Subscription) Pause() Answer {
	if s.Parked != Paused {
		s.park(Paused, "pause-parks")
	}
	return ok("pause-parks")
}

// Resolve names an event.
func (s *Subscription) Resolve(event int) Answer {
	i := slices.Index(s.Skipped, event)
	if i < 0 {
		return noContent("letter-resolved-again")
	}
	s.Skipped = slices.Delete(slices.Clone(s.Skipped), i, i+1)
	s.Because.Letters = "letter-resolved"
	s.write(Entry{Kind: "resolve"})
	return noContent("letter-resolved")
}
