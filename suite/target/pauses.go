package target

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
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

// stuckRun ends a run with no ack, and returns the run that follows with the pause before it.
func (s *scene) stuckRun(r *run, status int) (*run, span) {
	s.finish(r, status)
	s.wake()
	s.await(s.patience(), func() bool { return s.hasNewRun() || s.hub.movedByTarget() != nil })
	if ack := look(s, s.hub.movedByTarget); ack != nil {
		s.blame(ack)
		s.broken("keeps-cursor", "the "+string(s.role)+" tried to move the cursor", "only the agent acks", string(ack.route))
	}
	next := s.takeRun("runs-again")
	pause := span{r.dismissed, next.launched}
	s.longestPause = max(s.longestPause, pause.length())
	return next, pause
}

func pausesWhenStuck(status int) func(*scene) {
	return func(s *scene) {
		s.start()
		s.watchNaps()
		r := s.runFor("runs")
		// Twice, as the first run is special to some; a target that pauses for long is not asked again.
		for round := 0; round < 2 && s.longestPause < s.Slack/2; round++ {
			s.expectPause(fmt.Sprintf("a run that exited %d and left the cursor where it was", status), func() (pause span, least time.Duration) {
				r, pause = s.stuckRun(r, status)
				return pause, leastPause
			})
		}
	}
}

// followAnswer finds the first wait that got a scripted answer after since, and returns the time from that answer to the
// next wait. The watcher is allowed notBefore for that on top of the usual deadline; if it does not come, the rule is broken.
func (s *scene) followAnswer(since time.Time, notBefore time.Duration, rule string) span {
	var answered, next *request
	s.expect("runs", "a wait on the mailbox", func() bool {
		answered = s.hub.first(func(r *request) bool { return r.route == routeWait && r.scripted && r.answered.After(since) })
		return answered != nil
	})
	s.Blame(answered.exchange)
	s.expectWithin(notBefore+s.patience(), rule, "another wait on the mailbox", func() bool {
		next = s.hub.first(func(r *request) bool { return r.route == routeWait && r.arrived.After(answered.answered) })
		return next != nil || s.hasNewRun() && s.runs[s.taken].unasked
	})
	if next == nil {
		cause := "pause-error"
		if answered.status == http.StatusNoContent {
			cause = "idle"
		}
		s.broken(cause, "an answer that is no ping started the agent", "no run without a ping", "a run")
	}
	pause := span{answered.answered, next.arrived}
	s.longestPause = max(s.longestPause, pause.length()-notBefore)
	return pause
}

// setback has the next wait get a, and returns the pause that follows. A good wake comes after it, which is the control
// and keeps a watcher's growing pauses short.
func (s *scene) setback(a answer, notBefore time.Duration, what string) span {
	since := time.Now()
	// The event comes with the answer, for a watcher that looks for work before it runs the agent.
	s.update(func() {
		s.hub.script[routeWait] = []answer{a}
		s.hub.log = append(s.hub.log, entry{wanted: true})
	})
	pause := s.followAnswer(since, notBefore, "pause-error")
	r := s.nextRun("runs")
	if r.unasked {
		s.broken("pause-error", what+" started the agent", "no run without a ping", "a run with WAKE_PING set to "+show(r.variable("WAKE_PING")))
	}
	s.hub.ackAll()
	s.finish(r, 0)
	return pause
}

func pausesAfter(what string, answers ...answer) func(*scene) {
	return func(s *scene) {
		s.start()
		s.watchNaps()
		for _, a := range answers {
			s.expectPause(what, func() (span, time.Duration) { return s.setback(a, 0, what), leastPause })
		}
	}
}

func backsOffOnErrors(s *scene) {
	var since time.Time
	beginRow := func() {
		since = time.Now()
		s.update(func() { s.hub.always[routeWait] = refusal(http.StatusInternalServerError, "internal") })
	}
	beginRow()
	s.start()
	s.watchNaps()
	s.expectGrowth("pause-error", "hub errors", func() span {
		pause := s.followAnswer(since, 0, "pause-error")
		since = pause.from
		return pause
	}, func() {
		s.update(func() { clear(s.hub.always) })
		s.work("pause-error")
		beginRow()
	})
}

func backsOffWhenStuck(s *scene) {
	s.start()
	s.watchNaps()
	r := s.runFor("runs")
	s.expectGrowth("pause-stuck", "runs that ack nothing", func() (pause span) {
		r, pause = s.stuckRun(r, 0)
		return pause
	}, func() {
		s.hub.ackAll()
		s.finish(r, 0)
		r = s.runFor("runs")
	})
}

func honoursRetryAfterSeconds(s *scene) {
	const asked, what = 3 * time.Second, "Retry-After: 3"
	s.start()
	s.watchNaps()
	s.expectPause(what, func() (span, time.Duration) {
		return s.setback(refusal(http.StatusTooManyRequests, "rate_limited").with("Retry-After", "3"), asked, what), asked
	})
}

func honoursRetryAfterDate(s *scene) {
	const ahead, what = 4 * time.Second, "a Retry-After with a date"
	s.start()
	s.watchNaps()
	s.expectPause(what, func() (span, time.Duration) {
		s.expect("runs", "a wait on the mailbox", s.hub.holdsWait)
		date := time.Now().Add(ahead).Truncate(time.Second)
		pause := s.setback(refusal(http.StatusServiceUnavailable, "unavailable").with("Retry-After", date.UTC().Format(http.TimeFormat)), ahead, what)
		return pause, date.Sub(pause.from)
	})
}

func pausesAfterEarly204(s *scene) {
	since := time.Now()
	s.hub.always[routeWait] = answer{status: http.StatusNoContent}
	s.start()
	s.watchNaps()
	for range 2 {
		s.expectPause("a 204 that came at once", func() (span, time.Duration) {
			pause := s.followAnswer(since, 0, "idle")
			since = pause.from
			return pause, leastPause
		})
	}
	s.update(func() { clear(s.hub.always) })
	s.work("runs")
}
