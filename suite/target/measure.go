package target

import (
	"fmt"
	"strings"
	"time"
)

// On a busy machine a hot loop is slow, and the clock alone takes that for a pause. So a pause that is too short
// fails by the clock, which is never too early, but one that is long enough passes only if the target was seen asleep in it.

const (
	leastPause = 500 * time.Millisecond
	// timerGrain allows for timers that round down to a tick.
	timerGrain     = 16 * time.Millisecond
	sampleInterval = 50 * time.Millisecond
	// leastNap is more sleep than waiting for the harness explains.
	leastNap = 150 * time.Millisecond
)

// span is a stretch of time. That of a pause begins before its cause and ends after the target went on.
type span struct{ from, to time.Time }

func (p span) length() time.Duration { return p.to.Sub(p.from) }

// watchNaps notes, until the check ends, when no thread of the target wants to run and nothing passes between it and the harness.
func (s *scene) watchNaps() {
	if !canSeeSleep {
		return
	}
	pid := s.target.pid
	go func() {
		var streak []time.Time
		for last := -1; ; {
			select {
			case <-s.Context().Done():
				return
			case <-time.After(sampleInterval):
			}
			now, asleep := time.Now(), isAsleep(pid)
			s.mu.Lock()
			if activity := len(s.hub.requests) + len(s.hub.pings) + len(s.launches); activity != last || !asleep {
				streak, last = nil, activity
			}
			if asleep {
				streak = append(streak, now)
			}
			// The newest sample only confirms that the target was not waiting for an answer at the one before.
			if n := len(streak); n >= 3 {
				s.naps = append(s.naps, span{streak[n-3], streak[n-2]})
			}
			s.mu.Unlock()
		}
	}()
}

// asleepIn is the least that the target slept within p. Where the system does not tell, it is a guess from the clock.
func (s *scene) asleepIn(p span) time.Duration {
	if !canSeeSleep {
		return p.length() - 250*time.Millisecond
	}
	return look(s, func() (total time.Duration) {
		for _, nap := range s.naps {
			if nap.from.After(p.from) && nap.to.Before(p.to) {
				total += nap.length()
			}
		}
		return total
	})
}

// longestSilence is the longest stretch of p in which the hub saw no request.
func (s *scene) longestSilence(p span) time.Duration {
	return look(s, func() (longest time.Duration) {
		for _, r := range s.hub.requests {
			if r.arrived.After(p.from) && r.arrived.Before(p.to) {
				longest, p.from = max(longest, r.arrived.Sub(p.from)), r.arrived
			}
		}
		return max(longest, p.length())
	})
}

func (s *scene) expectLength(rule, after string, pause span, least time.Duration) {
	if pause.length() < least-timerGrain {
		s.broken(rule, "it went on too soon after "+after, fmt.Sprintf("a pause of at least %v", least.Round(time.Millisecond)), pause.length().Round(time.Millisecond).String())
	}
}

// expectPause provokes pauses until the target has been seen to sleep through one. provoke also says how long it has to be.
func (s *scene) expectPause(after string, provoke func() (pause span, least time.Duration)) {
	for round, began := 1, time.Now(); ; round++ {
		pause, least := provoke()
		s.expectLength(s.rule(), after, pause, least)
		// Sleep that ended long before the least does not count: the rest may have been a wait for the processor.
		if s.asleepIn(span{pause.from.Add(max(least-time.Second, 0)), pause.to}) >= leastNap {
			return
		}
		if round >= 3 && time.Since(began) > 3*s.Slack {
			s.Inconclusive("the %s was never seen asleep after %s, so its pauses cannot be told from delays; on a busy machine try a lower --parallel", s.role, after)
		}
	}
}

// expectGrowth provokes pauses in a row until one is certainly longer than an earlier one. reset ends the row.
func (s *scene) expectGrowth(rule, after string, provoke func() span, reset func()) {
	const perRow, rows = 5, 3
	for row := 1; ; row++ {
		var (
			lengths  []string
			previous time.Duration
			shortest = forever
			rising   = true
			blurred  bool
		)
		for n := 1; n <= perRow; n++ {
			pause := provoke()
			s.expectLength(rule, after, pause, leastPause)
			// The longest silence leaves out the target's requests around the pause, which a busy machine slows down.
			atLeast := s.asleepIn(pause)
			atMost := max(s.longestSilence(pause), atLeast+3*sampleInterval)
			if n >= 3 && atLeast > shortest+timerGrain {
				return
			}
			// Growth that is too slow to show so has to show at every step.
			rising = rising && pause.length() > previous+20*time.Millisecond && atLeast >= leastNap
			blurred = blurred || (n == 1 || n == perRow) && atMost-atLeast > 300*time.Millisecond
			previous, shortest = pause.length(), min(shortest, atMost)
			lengths = append(lengths, previous.Round(10*time.Millisecond).String())
		}
		if rising {
			return
		}
		if !blurred || row == rows {
			s.Fail("its pauses after "+after+" do not grow", "each longer than the one before", strings.Join(lengths, ", "))
		}
		reset()
	}
}
