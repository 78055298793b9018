package target

import (
	"net/http"
	"strconv"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// silenceLimit is how long past its timeout a wait may stay silent before a watcher has to give it up.
const silenceLimit = 10 * time.Second

func outageChecks() []check.Check {
	return area("outages", watchers,
		scenario{name: "hub-restart", rule: "outlives-hub", title: "it goes on after the hub was down for a while", takes: 5 * time.Second, run: outlivesHub},
		scenario{name: "silent-hub", rule: "silence", title: "it gives up on a wait that is never answered, and waits again", takes: 12 * time.Second,
			run: leavesSilentWait(answer{stalls: true})},
		scenario{name: "stalled-answer", rule: "silence", title: "it gives up on an answer that stops halfway, and waits again", takes: 12 * time.Second,
			run: leavesSilentWait(answer{status: http.StatusOK, body: `{"hub":`, stalls: true})},
		stopsWhenRefused(http.StatusUnauthorized, "unauthorized"),
		stopsWhenRefused(http.StatusForbidden, "forbidden"),
		stopsWhenRefused(http.StatusNotFound, "not_found"),
	)
}

func outlivesHub(s *scene) {
	const outage = 2 * time.Second
	s.start()
	s.work("runs")
	s.expect("runs", "another wait after the run", s.hub.holdsWait)
	s.hub.server.Close()
	s.Sleep(outage)
	s.hub.open()
	s.longestPause = outage
	s.work("outlives-hub")
}

func leavesSilentWait(silence answer) func(*scene) {
	return func(s *scene) {
		since := time.Now()
		s.waitTimeout = time.Second
		s.hub.play(routeWait, silence)
		s.start()
		timeout := look(s, func() time.Duration { return s.hub.seen(routeWait)[0].timeout() })
		s.followAnswer(since, timeout+silenceLimit, "silence")
		s.work("runs")
	}
}

func stopsWhenRefused(status int, code string) scenario {
	name := strconv.Itoa(status)
	return scenario{name: "stops-on-" + name, rule: "stops-refused", title: "it stops with a message when a wait gets " + name, run: func(s *scene) {
		// The control: it was willing to go on until it was refused.
		s.start()
		s.work("runs")
		s.expect("runs", "another wait after the run", s.hub.holdsWait)

		var printed int
		s.update(func() {
			printed = s.target.printed
			s.hub.always[routeWait], s.hub.always[routeSubscription] = refusal(status, code), refusal(status, code)
		})
		if !s.await(s.patience(), func() bool { return s.target.exited }) {
			s.Fail("it goes on after "+name+", which no retry can mend", "it exits with a message", "it is still running")
		}
		if look(s, func() bool { return s.target.printed == printed }) {
			s.Fail("it stopped on "+name+" without a word", "a message on standard output or error", "nothing")
		}
	}}
}
