package hubrig

import (
	"slices"
	"time"
)

// Millis makes a duration of each number of milliseconds.
func Millis(each ...float64) []time.Duration {
	return Map(each, func(ms float64) time.Duration { return Seconds(ms / 1000).Round(10 * time.Microsecond) })
}

// Steps is n even steps from one number of milliseconds to another.
func Steps(from, to float64, n int) []time.Duration {
	steps := make([]float64, n)
	for i := range steps {
		steps[i] = from + (to-from)*float64(i)/float64(n-1)
	}
	return Millis(steps...)
}

// SetUpEach makes n things at once, which also opens the connections that a race then needs.
func SetUpEach[V any](hub *Hub, n int, setUp func() V) []V {
	made := make([]V, n)
	hub.Together(n, func(i int) { made[i] = setUp() })
	return made
}

// Race begins each first(i) leads[i] ahead of its second(i), or behind it where the lead is negative.
// The pairs start a millisecond apart, the longest first, so that they do not load the hub for each other.
func (h *Hub) Race(leads []time.Duration, first, second func(i int)) {
	h.Client.Pace.Save(h.Context(), 2*len(leads))
	h.Together(len(leads), func(i int) {
		h.Sleep(time.Duration(len(leads)-1-i) * time.Millisecond)
		done := h.Go(func() {
			h.Sleep(leads[i])
			second(i)
		})
		h.Sleep(-leads[i])
		first(i)
		done()
	})
}

// RaceEvent begins each act(i) leads[i] ahead of one emit, and returns its answer.
// With an event for each, a later one could wake what an earlier one had missed.
func (h *Hub) RaceEvent(leads []time.Duration, act func(i int)) *Answer {
	var emitted *Answer
	h.Client.Pace.Save(h.Context(), len(leads)+1)
	at := time.Now().Add(slices.Max(leads) + time.Millisecond)
	done := h.Go(func() {
		h.Sleep(time.Until(at))
		emitted = h.TryEmit()
		Receipt(emitted)
	})
	h.Together(len(leads), func(i int) {
		h.Sleep(time.Until(at) - leads[i])
		act(i)
	})
	done()
	return emitted
}
