package target

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	leastPause = 500 * time.Millisecond
	// timerGrain allows for timers that round down to a tick.
	timerGrain = 16 * time.Millisecond
)

func pauseChecks() []check.Check {
	return slices.Concat(
		area("pauses", both,
			scenario{name: "clean-exit-without-ack", rule: "pause-stuck", title: "it pauses after a run that exits 0 and acks nothing", takes: 4 * time.Second, run: pausesWhenStuck(0)},
			scenario{name: "failed-run", rule: "pause-stuck", title: "it pauses after a run that fails", takes: 4 * time.Second, run: pausesWhenStuck(1)},
		),
		area("pauses", watchers,
			scenario{name: "hub-error", rule: "pause-error", title: "after a hub error it starts nothing, pauses and tries again", takes: 3 * time.Second, run: pausesAfter("a hub error",
				refusal(http.StatusInternalServerError, "internal"),
				answer{status: http.StatusBadGateway, body: "<h1>Bad Gateway</h1>"}.with("Content-Type", "text/html"),
				refusal(http.StatusTooManyRequests, "rate_limited"))},
			scenario{name: "unreadable-ping", rule: "pause-error", title: "after an unreadable ping it starts nothing, pauses and tries again", takes: 3 * time.Second, run: pausesAfter("an unreadable ping",
				answer{status: http.StatusOK, body: `{"hub":"http://`},
				answer{status: http.StatusOK, body: "<h1>Sign in to this network</h1>"}.with("Content-Type", "text/html"))},
			scenario{name: "backoff-on-errors", rule: "backoff", title: "its pauses grow while the hub fails", takes: 6 * time.Second, run: backsOffOnErrors},
			scenario{name: "backoff-when-stuck", rule: "backoff", title: "its pauses grow while runs ack nothing", takes: 6 * time.Second, run: backsOffWhenStuck},
			scenario{name: "retry-after-seconds", rule: "retry-after", title: "it honours a Retry-After in seconds", takes: 4 * time.Second, run: honoursRetryAfterSeconds},
			scenario{name: "retry-after-date", rule: "retry-after", title: "it honours a Retry-After that is a date", takes: 5 * time.Second, run: honoursRetryAfterDate},
			scenario{name: "early-204", rule: "pause-early", title: "it pauses after a 204 that came at once", takes: 3 * time.Second, run: pausesAfterEarly204},
		),
	)
}

func (s *scene) expectPause(after string, pause, least time.Duration) {
	if pause < least-timerGrain {
		s.Fail("it went on too soon after "+after, fmt.Sprintf("a pause of at least %v", least.Round(time.Millisecond)), pause.Round(time.Millisecond).String())
	}
}

// stuckRun ends a run with no ack, and returns the run that follows with the pause before it.
func (s *scene) stuckRun(r *run, status int) (*run, time.Duration) {
	s.finish(r, status)
	s.wake()
	s.await(s.patience(), func() bool { return s.hasNewRun() || s.hub.movedByTarget() != nil })
	if ack := look(s, s.hub.movedByTarget); ack != nil {
		s.blame(ack)
		s.broken("keeps-cursor", "the "+string(s.role)+" tried to move the cursor", "only the agent acks", string(ack.route))
	}
	next := s.takeRun("runs-again")
	return next, s.pauseBetween(r, next)
}

func pausesWhenStuck(status int) func(*scene) {
	return func(s *scene) {
		s.start()
		r := s.runFor("runs")
		// One slow start could pass for a pause, so it looks at up to three; a long pause is proof enough.
		for round, pause := 0, time.Duration(0); round < 3 && pause < 4*leastPause; round++ {
			r, pause = s.stuckRun(r, status)
			s.expectPause(fmt.Sprintf("a run that exited %d and left the cursor where it was", status), pause, leastPause)
		}
	}
}

// answerWait has the next wait get a, and returns that wait and the one that the watcher makes after it.
// The watcher has to wait at least notBefore. If it does not come back, the rule is broken.
func (s *scene) answerWait(a answer, notBefore time.Duration, rule string) (answered, next *request) {
	since := time.Now()
	s.hub.play(routeWait, a)
	return s.followAnswer(since, notBefore, rule)
}

// followAnswer returns the first wait that got a scripted answer after since, and the wait after that.
func (s *scene) followAnswer(since time.Time, notBefore time.Duration, rule string) (answered, next *request) {
	s.expect("runs", "a wait on the mailbox", func() bool {
		answered = s.hub.first(func(r *request) bool { return r.route == routeWait && r.scripted && r.answered.After(since) })
		return answered != nil
	})
	s.expectWithin(notBefore+s.patience(), rule, "another wait on the mailbox", func() bool {
		next = s.hub.first(func(r *request) bool { return r.route == routeWait && r.arrived.After(answered.answered) })
		return next != nil || s.hasNewRun() && s.runs[s.taken].unasked
	})
	if next == nil {
		s.blame(answered)
		cause := "pause-error"
		if answered.status == http.StatusNoContent {
			cause = "idle"
		}
		s.broken(cause, "an answer that is no ping started the agent", "no run without a ping", "a run")
	}
	s.longestPause = max(s.longestPause, next.arrived.Sub(answered.answered)-notBefore)
	s.Blame(answered.exchange)
	return answered, next
}

func pausesAfter(what string, answers ...answer) func(*scene) {
	return func(s *scene) {
		s.start()
		// A good wake comes between the bad answers, which keeps a watcher's growing pauses short.
		for _, a := range answers {
			since := time.Now()
			// The event comes with the answer, for a watcher that looks for work before it runs the agent.
			s.update(func() {
				s.hub.script[routeWait] = []answer{a}
				s.hub.log = append(s.hub.log, entry{wanted: true})
			})
			answered, next := s.followAnswer(since, 0, "pause-error")
			s.expectPause(what, next.arrived.Sub(answered.answered), leastPause)
			r := s.nextRun("runs")
			s.expectRunAfterPing(r, what)
			s.hub.ackAll()
			s.finish(r, 0)
		}
	}
}

// expectGrowth takes up to five pauses in a row from next, and stops as soon as they have clearly grown.
func (s *scene) expectGrowth(rule, after string, next func() time.Duration) {
	var pauses []time.Duration
	for len(pauses) < 5 {
		pause := next()
		if pause < leastPause-timerGrain {
			s.broken(rule, "it went on too soon after "+after, fmt.Sprintf("a pause of at least %v", leastPause), pause.Round(time.Millisecond).String())
		}
		if pauses = append(pauses, pause); haveGrown(pauses) {
			return
		}
	}
	var shown []string
	for _, pause := range pauses {
		shown = append(shown, pause.Round(10*time.Millisecond).String())
	}
	s.Fail("its pauses after "+after+" do not grow", "each longer than the one before", strings.Join(shown, ", "))
}

// haveGrown tells growth from the noise of a busy machine, which only ever lengthens a pause: either the last two are
// both well above the shortest before them, or five rise one after the other.
func haveGrown(pauses []time.Duration) bool {
	n := len(pauses)
	if n < 3 {
		return false
	}
	shortest := slices.Min(pauses[:n-2])
	if min(pauses[n-2], pauses[n-1]) > shortest+max(shortest/4, 300*time.Millisecond) {
		return true
	}
	for i := 1; i < n; i++ {
		if pauses[i] < pauses[i-1]+20*time.Millisecond {
			return false
		}
	}
	return n >= 5
}

func backsOffOnErrors(s *scene) {
	since := time.Now()
	s.hub.always[routeWait] = refusal(http.StatusInternalServerError, "internal")
	s.start()
	s.expectGrowth("pause-error", "hub errors", func() time.Duration {
		answered, next := s.followAnswer(since, 0, "pause-error")
		since = answered.answered
		return next.arrived.Sub(answered.answered)
	})
}

func backsOffWhenStuck(s *scene) {
	s.start()
	r := s.runFor("runs")
	s.expectGrowth("pause-stuck", "runs that ack nothing", func() (pause time.Duration) {
		r, pause = s.stuckRun(r, 0)
		return pause
	})
}

func honoursRetryAfterSeconds(s *scene) {
	const asked = 3 * time.Second
	s.start()
	answered, next := s.answerWait(refusal(http.StatusTooManyRequests, "rate_limited").with("Retry-After", "3"), asked, "pause-error")
	s.expectPause("Retry-After: 3", next.arrived.Sub(answered.answered), asked)
	s.work("runs")
}

func honoursRetryAfterDate(s *scene) {
	s.start()
	s.expect("runs", "a wait on the mailbox", s.hub.holdsWait)
	date := time.Now().Add(4 * time.Second).Truncate(time.Second)
	answered, next := s.answerWait(refusal(http.StatusServiceUnavailable, "unavailable").with("Retry-After", date.UTC().Format(http.TimeFormat)), 4*time.Second, "pause-error")
	s.expectPause("a Retry-After with a date", next.arrived.Sub(answered.answered), date.Sub(answered.answered))
	s.work("runs")
}

func pausesAfterEarly204(s *scene) {
	since := time.Now()
	early := answer{status: http.StatusNoContent}
	s.hub.play(routeWait, early, early)
	s.start()
	for range 2 {
		answered, next := s.followAnswer(since, 0, "idle")
		s.expectPause("a 204 that came at once", next.arrived.Sub(answered.arrived), leastPause)
		since = answered.answered
	}
	s.work("runs")
}
