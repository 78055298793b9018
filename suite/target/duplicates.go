package target

import (
	"slices"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

func duplicateChecks() []check.Check {
	return slices.Concat(
		area("duplicate-pings", both,
			scenario{name: "repeated-ping", rule: "one-at-a-time", title: "the same ping again starts no second agent during a run", takes: 3 * time.Second, run: ignoresRepeats},
			scenario{name: "new-wake", rule: "one-at-a-time", title: "a new wake starts no second agent during a run", takes: 3 * time.Second, run: holdsNewWakeBack},
			scenario{name: "work-during-run", rule: "runs-again", title: "a wake that comes during a run causes another run", takes: 2 * time.Second, run: runsAgain},
			scenario{name: "equal-ping", rule: "runs-again", title: "a ping with the cursor and count of an earlier one causes another run", takes: 2 * time.Second, run: runsAgainForEqualPing},
			scenario{name: "stale-ping", rule: "pause-stuck", title: "a ping with an old cursor does not make a run that acked nothing look like progress", takes: 4 * time.Second, run: pausesDespiteStalePing},
		),
	)
}

func ignoresRepeats(s *scene) {
	s.hub.onlyCore = s.role == spec.Watcher // whose mailbox then has the same ping for every wait
	s.start()
	began := time.Now()
	s.hub.emit(1)
	repeat := func() {}
	if s.role == spec.Receiver {
		p := s.newPush()
		repeat = func() { s.send(p); s.send(p) }
	}
	repeat()
	r := s.nextRun("runs")
	s.latency = r.launched.Sub(began)
	repeat()
	s.expectNoOverlap(r)
}

func holdsNewWakeBack(s *scene) {
	s.start()
	r := s.runFor("runs")
	// The final ack ends the lease, so the hub has a new wake while the agent is still there.
	s.hub.ackAll()
	s.hub.emit(1)
	s.wake()
	s.expectNoOverlap(r)
}

func (s *scene) expectNoOverlap(r *run) {
	if !s.hold(r, time.Second+s.quietTime(), s.runBegun) {
		return
	}
	// News of the first run's end may lag behind that of the second's start.
	s.hold(r, 300*time.Millisecond, func() bool { return false })
	s.Fail("two agents ran at once", "no run starts while another is going", "a second run started")
}

func runsAgain(s *scene) {
	s.start()
	r := s.runFor("runs")
	s.hub.ackAll()
	s.hub.emit(1)
	s.wake()
	// Time for a target that takes pings during a run to take this one, whose lease then keeps any other away.
	s.hold(r, s.quietTime(), s.runBegun)
	s.finish(r, 0)
	s.nextRun("runs-again")
}

func runsAgainForEqualPing(s *scene) {
	// A hub need not count past 1000, so more work can leave the ping as it was.
	s.hub.onlyCore = s.role == spec.Watcher
	s.hub.emit(maxPending)
	s.start()
	s.wake()
	r := s.nextRun("runs")
	s.hub.emit(1)
	s.finish(r, 0)
	s.wake()
	s.nextRun("runs-again")
}

func pausesDespiteStalePing(s *scene) {
	s.hub.emit(2)
	s.hub.ackAll()
	s.hub.forge = func(p *ping) { p.Cursor = s.hub.cursorText(0) }
	pausesWhenStuck(0)(s)
}
