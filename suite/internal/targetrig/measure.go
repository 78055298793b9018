package targetrig

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	// LeastPause is the shortest that the standard counts as one.
	LeastPause = 500 * time.Millisecond
	// timerGrain allows for timers that round down to a tick.
	timerGrain     = 16 * time.Millisecond
	sampleInterval = 50 * time.Millisecond
	// leastSleep is more than waiting for the harness explains.
	leastSleep = 150 * time.Millisecond
)

// Span is a stretch of time. That of a pause begins before its cause and ends after the target went on.
type Span struct{ From, To time.Time }

func (s Span) length() time.Duration { return s.To.Sub(s.From) }

// ExitWithoutAck ends a run that has done nothing, and returns the run that follows with the pause before it.
func (t *Target) ExitWithoutAck(run *Run, status int) (*Run, Span) {
	movesCursor := func(r *Request) bool { return r.Passed > 0 }
	run.Exit(status)
	t.Wake()
	t.WaitUpTo(t.Deadline(), func() bool { return t.HasNewRun() || t.hub.Saw(movesCursor) })
	t.UnderRule("keeps-cursor").Expect(t.hub.Find(movesCursor)).To(
		BeNoRequests("only the agent acks", (*Request).String),
		"the %s tried to move the cursor", t.role)
	next := t.BegunRun("runs-again")
	pause := Span{run.dismissed, next.launched}
	t.LongestPause = max(t.LongestPause, pause.length())
	return next, pause
}

// PauseAfterAnswer finds the first wait that got a scripted answer after since, and returns the time from that answer
// to the next wait. The watcher is allowed extra for that on top of the deadline; if none comes, the rule is broken.
func (t *Target) PauseAfterAnswer(since time.Time, extra time.Duration, rule string) Span {
	scripted := func(r *Request) bool { return r.Route == RouteWait && r.Scripted && r.answered.After(since) }
	t.Require("runs", "a wait on the mailbox", func() bool { return t.hub.Saw(scripted) })
	wait := t.hub.Find(scripted)[0]
	t.Blame(wait.exchange)

	var later []*Request
	t.RequireWithin(extra+t.Deadline(), rule, "another wait on the mailbox", func() bool {
		run := t.newRun()
		later = t.hub.Find(func(r *Request) bool { return r.Route == RouteWait && r.Arrived.After(wait.answered) })
		return len(later) > 0 || run != nil && run.unasked
	})
	if len(later) == 0 {
		cause := "pause-error"
		if wait.Status == http.StatusNoContent {
			cause = "idle"
		}
		t.failRule(cause, "an answer that is no ping started the agent", "no run without a ping", "a run")
	}
	pause := Span{wait.answered, later[0].Arrived}
	t.LongestPause = max(t.LongestPause, pause.length()-extra)
	return pause
}

// PauseMeter judges a target's pauses.
//
// On a busy machine a hot loop is slow, and the clock alone takes that for a pause. So a pause that is too short fails
// by the clock, which is never too early, but one that is long enough passes only if the target was seen asleep in it.
type PauseMeter struct {
	target *Target
	// sleeps are stretches in which no thread of the target wanted to run and nothing passed between it and the rig.
	sleeps []Span
}

// MeasurePauses watches a target that has been started, until the check ends.
func (t *Target) MeasurePauses() *PauseMeter {
	m := &PauseMeter{target: t}
	if canSeeSleep {
		t.Go(m.sample)
	}
	return m
}

func (m *PauseMeter) sample() {
	t := m.target
	var streak []time.Time
	for last := -1; ; {
		t.Sleep(sampleInterval)
		now := time.Now()
		asleep := isAsleep(t.process.pid)
		t.mu.Lock()
		activity := len(t.hub.requests) + t.hub.pings + len(t.launches)
		if activity != last || !asleep {
			streak, last = nil, activity
		}
		if asleep {
			streak = append(streak, now)
		}
		// The newest sample only confirms that the target was not waiting for an answer at the one before.
		if n := len(streak); n >= 3 {
			m.sleeps = append(m.sleeps, Span{streak[n-3], streak[n-2]})
		}
		t.mu.Unlock()
	}
}

// asleepIn is the least that the target slept within s. Where the system does not tell, it is a guess from the clock.
func (m *PauseMeter) asleepIn(s Span) (total time.Duration) {
	if !canSeeSleep {
		return s.length() - 250*time.Millisecond
	}
	for _, sleep := range locked(m.target.rig, func() []Span { return m.sleeps }) {
		if sleep.From.After(s.From) && sleep.To.Before(s.To) {
			total += sleep.length()
		}
	}
	return total
}

// longestSilence is the longest stretch of s in which the hub saw no request.
func (m *PauseMeter) longestSilence(s Span) (longest time.Duration) {
	for _, r := range m.target.hub.Find(func(r *Request) bool { return r.Arrived.Before(s.To) }) {
		if r.Arrived.After(s.From) {
			longest = max(longest, r.Arrived.Sub(s.From))
			s.From = r.Arrived
		}
	}
	return max(longest, s.length())
}

func (m *PauseMeter) expectLength(rule, after string, pause Span, least time.Duration) {
	expected := fmt.Sprintf("a pause of at least %v", least.Round(time.Millisecond))
	beLongEnough := check.Matcher(expected, func(length time.Duration) (bool, string) {
		return length >= least-timerGrain, length.Round(time.Millisecond).String()
	})
	m.target.UnderRule(rule).Expect(pause.length()).To(beLongEnough, "it went on too soon after %s", after)
}

// ExpectPause provokes pauses until the target has been seen to sleep through one. Each has to last the least.
func (m *PauseMeter) ExpectPause(after string, provoke func() (pause Span, least time.Duration)) {
	t := m.target
	for round, began := 1, time.Now(); ; round++ {
		pause, least := provoke()
		m.expectLength(t.Rule(), after, pause, least)
		// Sleep that ended long before the least does not count: the rest may have been a wait for the processor.
		if m.asleepIn(Span{pause.From.Add(max(least-time.Second, 0)), pause.To}) >= leastSleep {
			return
		}
		if round >= 3 && time.Since(began) > 3*t.Slack {
			t.Inconclusive("the %s was never seen asleep after %s, so its pauses cannot be told from delays; "+
				"on a busy machine try a lower --parallel", t.role, after)
		}
	}
}

// Series is what pauses in a row showed.
type Series struct {
	lengths []string
	// blurred marks a series that was measured too roughly to say that it does not grow.
	grows, blurred bool
}

// Grow matches a series in which a pause is certainly longer than an earlier one.
func Grow() types.GomegaMatcher {
	return check.Matcher("each longer than the one before", func(s Series) (bool, string) {
		return s.grows, strings.Join(s.lengths, ", ")
	})
}

// Series provokes pauses in a row; one that is too short breaks the rule. If they tell nothing, it calls reset,
// which has to make the target's pauses short again, and starts over.
func (m *PauseMeter) Series(rule, after string, provoke func() Span, reset func()) Series {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		series := m.oneSeries(rule, after, provoke)
		if series.grows || !series.blurred || attempt == attempts {
			return series
		}
		reset()
	}
}

func (m *PauseMeter) oneSeries(rule, after string, provoke func() Span) Series {
	const pauses = 5
	series := Series{grows: true}
	var previous time.Duration
	shortest := forever
	for n := 1; n <= pauses; n++ {
		pause := provoke()
		m.expectLength(rule, after, pause, LeastPause)
		// The longest silence leaves out the target's requests around the pause, which a busy machine slows down.
		atLeast := m.asleepIn(pause)
		atMost := max(m.longestSilence(pause), atLeast+3*sampleInterval)
		if n >= 3 && atLeast > shortest+timerGrain {
			return Series{grows: true}
		}
		// Growth that is too slow to show so has to show at every step.
		series.grows = series.grows && pause.length() > previous+20*time.Millisecond && atLeast >= leastSleep
		series.blurred = series.blurred || (n == 1 || n == pauses) && atMost-atLeast > 300*time.Millisecond
		previous = pause.length()
		shortest = min(shortest, atMost)
		series.lengths = append(series.lengths, previous.Round(10*time.Millisecond).String())
	}
	return series
}
