package target

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// scene is the world of one check: the scripted hub, the target, and the runs of the probe.
//
// One lock guards all of it. Change it in update, read it in look, and wait for it with await.
type scene struct {
	*check.T
	role        spec.Profile
	requirement string
	dir         string

	mu      sync.Mutex
	changed chan struct{} // closed and replaced by each update

	hub *hub
	// waitTimeout is the WAIT_TIMEOUT_S that the target is given.
	waitTimeout time.Duration
	target      *process
	probes
	pusher
	// latency is the longest that a ping took to become a run; longestPause the longest pause that the target made.
	latency, longestPause time.Duration
	// naps are stretches in which the target was seen asleep.
	naps []span
	// proven is set once an agent has handled a plain event.
	proven bool
}

func newScene(t *check.T, role spec.Profile, requirement string) *scene {
	s := &scene{T: t, role: role, requirement: requirement, changed: make(chan struct{}), waitTimeout: maxWait}
	var err error
	if s.dir, err = os.MkdirTemp("", "wakespec-"); err != nil {
		t.Inconclusive("make a folder for the check: %v", err)
	}
	t.Cleanup(func() { os.RemoveAll(s.dir) })
	s.hub = newHub(s)
	return s
}

func (s *scene) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

func look[V any](s *scene, read func() V) V {
	s.mu.Lock()
	defer s.mu.Unlock()
	return read()
}

// waitFor reports whether the condition came to hold within limit and before done was closed.
func (s *scene) waitFor(done <-chan struct{}, limit time.Duration, condition func() bool) bool {
	deadline := time.NewTimer(limit)
	defer deadline.Stop()
	for {
		s.mu.Lock()
		holds, changed := condition(), s.changed
		s.mu.Unlock()
		if holds {
			return true
		}
		select {
		case <-changed:
		case <-deadline.C:
			return look(s, condition)
		case <-done:
			return false
		}
	}
}

// await reports whether the condition came to hold within limit. It gives up early once the target has exited.
func (s *scene) await(limit time.Duration, condition func() bool) (holds bool) {
	settled := func() bool {
		holds = condition()
		return holds || s.target.exited
	}
	if !s.waitFor(s.Context().Done(), limit, settled) && limit >= s.Slack {
		s.awaitStraggler(settled)
	}
	if s.Context().Err() != nil {
		s.Abandon()
	}
	return holds
}

// awaitStraggler stretches a deadline for a target that is still computing or waiting for a processor: it is slow, and
// not stuck. One that meanwhile asks the mailbox many times has had its chance; other requests, such as renewals, go on
// beside a slow start and show nothing.
func (s *scene) awaitStraggler(settled func() bool) {
	const samplesAsleep, manyWaits, slacks = 5, 100, 5
	waits := func() int { return len(s.hub.seen(routeWait)) }
	began, before := time.Now(), look(s, waits)
	for asleep := 0; asleep < samplesAsleep && look(s, waits) < before+manyWaits && s.Context().Err() == nil; asleep++ {
		interval := sampleInterval
		if !isAsleep(s.target.pid) {
			// Looking often would take the processor from it.
			asleep, interval = 0, 10*sampleInterval
		}
		if s.waitFor(s.Context().Done(), interval, settled) {
			return
		}
		if time.Since(began) > slacks*s.Slack && asleep == 0 {
			s.Inconclusive("the %s was still busy %v after its deadline: either it spins, or this machine needs a lower --parallel", s.role, slacks*s.Slack)
		}
	}
}

// patience is the deadline for what has to happen eventually. A target may double its pause each time.
func (s *scene) patience() time.Duration { return s.Slack + 2*s.longestPause }

// quietTime is how long to watch for something that must not happen: longer where runs have been slow to start.
func (s *scene) quietTime() time.Duration {
	return min(1500*time.Millisecond+2*s.latency, max(s.Slack/2, 2*time.Second))
}

// expect waits for what has to happen eventually. If it does not, the role's rule is broken.
func (s *scene) expect(rule, what string, condition func() bool) {
	s.expectWithin(s.patience(), rule, what, condition)
}

func (s *scene) expectWithin(limit time.Duration, rule, what string, condition func() bool) {
	if !s.await(limit, condition) {
		s.broken(rule, "the "+string(s.role)+" did not do what has to come next", what, s.whyNot(limit))
	}
}

func (s *scene) whyNot(limit time.Duration) string {
	return look(s, func() string {
		if s.target.exited {
			return "it exited first (" + s.target.status + ")"
		}
		return fmt.Sprintf("not within %v (--slack sets this deadline)", limit.Round(100*time.Millisecond))
	})
}

// broken ends the check. It fails if the rule is the check's own, and is blocked by that rule if not.
func (s *scene) broken(rule, what, expected, actual string) {
	s.Blocked(string(s.role)+"-"+rule, what+"\n"+check.Contrast(expected, actual))
}

// rule is the check's own rule.
func (s *scene) rule() string { return strings.TrimPrefix(s.requirement, string(s.role)+"-") }

// start starts the watcher or receiver, and returns when it has asked the mailbox or opened its port.
func (s *scene) start() {
	environment := []string{
		"HUB_URL=" + s.hub.url,
		"SUB_ID=" + s.hub.subscription,
		"WAKE_TOKEN=" + s.hub.token,
		"WAKE_CMD=" + s.serveProbes(),
		"WAIT_TIMEOUT_S=" + strconv.Itoa(int(s.waitTimeout.Seconds())),
	}
	if s.role == spec.Receiver {
		s.launch(append(environment, s.preparePushes()...))
		s.awaitListening()
		return
	}
	s.launch(environment)
	s.expect("runs", "a wait on the mailbox of subscription "+s.hub.subscription, func() bool { return len(s.hub.seen(routeWait)) > 0 })
}

// wake gets a ping for the pending events to the target. A watcher fetches its own.
func (s *scene) wake() {
	if s.role == spec.Receiver {
		s.send(s.newPush())
	}
}

// runFor emits an event and returns the run that it causes, which goes on until the check ends it.
func (s *scene) runFor(rule string) *run {
	began := time.Now()
	s.hub.emit(1)
	s.wake()
	r := s.nextRun(rule)
	s.latency = max(s.latency, r.launched.Sub(began))
	return r
}

// work plays one ordinary wake from the event to the agent's exit. It is the positive control of most checks.
func (s *scene) work(rule string) {
	r := s.runFor(rule)
	s.hub.ackAll()
	s.finish(r, 0)
}

// show makes a target's text fit for a message.
func show(text string) string {
	if text == "" {
		return "nothing"
	}
	return textsafe.Line(text)
}
