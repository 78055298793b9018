package check

import (
	"context"
	"sync"
	"time"
)

const (
	heartbeat = 250 * time.Millisecond
	// stallThreshold is above the lateness that a machine which is merely busy gives a timer.
	stallThreshold = 500 * time.Millisecond
)

// stalls notices when this process does not get to run, as on a starved or suspended machine.
type stalls struct {
	mu   sync.Mutex
	last time.Time
	past []stall
}

type stall struct {
	ended  time.Time
	length time.Duration
}

func (s *stalls) watch(ctx context.Context) {
	s.last = time.Now()
	go func() {
		for beats := time.Tick(heartbeat); ctx.Err() == nil; <-beats {
			s.beat(time.Now())
		}
	}()
}

func (s *stalls) beat(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if late := now.Sub(s.last) - heartbeat; late > stallThreshold {
		s.past = append(s.past, stall{now, late})
	}
	s.last = now
}

// within adds up the stalls that ended in the last span of time.
func (s *stalls) within(span time.Duration) (total time.Duration) {
	s.beat(time.Now()) // the caller may be the first to run again
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, past := range s.past {
		if time.Since(past.ended) < span {
			total += past.length
		}
	}
	return total
}
