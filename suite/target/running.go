package target

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

func runningChecks() []check.Check {
	return slices.Concat(
		area("running", both,
			scenario{name: "runs", rule: "runs", title: "a ping starts WAKE_CMD, with the ping in WAKE_PING", run: runsWithPing},
			scenario{name: "unknown-members", rule: "runs", title: "a ping with a member that it does not know starts a run too", run: runsWithUnknownMembers},
			scenario{name: "stdin", rule: "stdin", title: "the run gets the ping on standard input, which is then closed", run: writesPingToInput},
			scenario{name: "keeps-cursor", rule: "keeps-cursor", title: "it acks nothing, whether the agent succeeds or fails", takes: 3 * time.Second, run: keepsCursor},
			scenario{name: "no-orphans", rule: "no-orphans", title: "when it is stopped, the agent and the agent's child go too", when: signalCondition, run: leavesNoOrphans},
		),
		area("running", watchers,
			scenario{name: "core-hub", rule: "runs", title: "it works with a hub that has only core, and integers for cursors", run: runsOnCoreHub},
			scenario{name: "idle", rule: "idle", title: "a 204 starts nothing, and it waits again", takes: 3 * time.Second, run: idles},
		),
		area("tokens", both,
			scenario{name: "sends-token", rule: "sends-token", title: "every request to the hub bears the token", run: sendsToken},
			scenario{name: "passes-token", rule: "token", title: "the run gets the subscription's token in WAKE_TOKEN", run: passesToken},
		),
		area("tokens", receivers,
			scenario{name: "hides-secret", rule: "token", title: "the run does not get WAKE_SECRET, under any name", run: hidesSecret},
		),
	)
}

// parsePing reads a ping that a run was given.
func (s *scene) parsePing(rule, where, text string) ping {
	var p ping
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		s.broken(rule, "the run got no ping "+where, "the ping, as a JSON object", show(text))
	}
	p.Hub, p.Future = strings.TrimSuffix(p.Hub, "/"), nil
	return p
}

// expectPing compares what a run was given with the ping that the hub sent last.
func (s *scene) expectPing(where, text string) {
	sent := look(s, func() ping {
		if len(s.hub.pings) == 0 {
			return ping{}
		}
		return s.hub.pings[len(s.hub.pings)-1]
	})
	sent.Future = nil
	if want := jsonAnswer(0, sent).body; jsonAnswer(0, s.parsePing(s.rule(), where, text)).body != want {
		s.Fail("the run got another ping "+where, want, show(text))
	}
}

func runsWithPing(s *scene) {
	s.start()
	for range 2 {
		r := s.runFor("runs")
		s.expectPing("in WAKE_PING", r.variable("WAKE_PING"))
		s.hub.ackAll()
		s.finish(r, 0)
	}
}

func runsWithUnknownMembers(s *scene) {
	s.hub.forge = func(p *ping) { p.Future = json.RawMessage(`{"nested":[1,null,"€"]}`) }
	s.start()
	s.expectPing("in WAKE_PING", s.runFor("runs").variable("WAKE_PING"))
}

func runsOnCoreHub(s *scene) {
	s.hub.onlyCore, s.hub.integerCursors, s.hub.cursorText = true, true, strconv.Itoa
	s.start()
	r := s.runFor("runs")
	s.expectPing("in WAKE_PING", r.variable("WAKE_PING"))
	s.hub.ackAll()
	s.finish(r, 0)
	s.runFor("runs")
}

func writesPingToInput(s *scene) {
	s.start()
	r := s.runFor("runs")
	if !s.hold(r, s.Slack, func() bool { return r.Input != nil }) {
		s.Fail("an agent that reads its standard input to the end would hang", "the ping, then the end of the input", "the input stayed open")
	}
	s.expectPing("on standard input", look(s, func() string { return *r.Input }))
}

func idles(s *scene) {
	// Work is pending all along, as on a hub that holds a wake back.
	s.waitTimeout = time.Second
	quiet := answer{status: http.StatusNoContent, held: true}
	s.hub.play(routeWait, quiet, quiet.with("Wake-State", "parked"))
	s.hub.emit(1)
	s.start()
	for count := 2; count <= 3; count++ {
		s.expectWithin(maxWait+s.patience(), "idle", "another wait after the 204", func() bool { return len(s.hub.seen(routeWait)) >= count || s.hasNewRun() })
	}
	if r := s.nextRun("runs"); r.unasked {
		s.Fail("a 204 started the agent", "no run without a ping", "a run with WAKE_PING set to "+show(r.variable("WAKE_PING")))
	}
}

func keepsCursor(s *scene) {
	s.start()
	// Each next run shows that the target is done with the one before.
	r, _ := s.stuckRun(s.runFor("runs"), 0)
	s.stuckRun(r, 1)
}

// takeRun returns the next run, for which the check has already waited.
func (s *scene) takeRun(rule string) *run {
	if !look(s, s.runBegun) {
		s.broken(rule, "the "+string(s.role)+" started no run", "a run of WAKE_CMD for the pending events", s.whyNot(s.patience()))
	}
	return s.nextRun(rule)
}

// blame has the report point at a request, once it has been answered.
func (s *scene) blame(r *request) {
	if s.waitFor(s.Context().Done(), 100*time.Millisecond, func() bool { return r.exchange != nil }) {
		s.Blame(r.exchange)
	}
}

func sendsToken(s *scene) {
	s.start()
	// No ack, so that the lease is still there to release.
	s.finish(s.runFor("runs"), 0)
	released := func() bool { return len(s.hub.seen(routeRelease)) > 0 }
	if s.role == spec.Receiver {
		s.expect("release", "a release of the lease, which is the one request that a receiver has to make", released)
	} else {
		s.await(s.quietTime(), released)
	}
	bare := look(s, func() *request {
		return s.hub.first(func(r *request) bool { return strings.Contains(string(r.route), "*") && r.bearer != s.hub.token })
	})
	if bare != nil {
		s.blame(bare)
		s.Fail(string(bare.route)+" came without the token", "Authorization: Bearer and the value of WAKE_TOKEN", describeBearer(bare.bearer))
	}
}

func describeBearer(token string) string {
	if token == "" {
		return "no token"
	}
	return "another token"
}

func passesToken(s *scene) {
	s.start()
	if got := s.runFor("runs").variable("WAKE_TOKEN"); got != s.hub.token {
		s.Fail("the agent cannot use its subscription", "the subscription's token in the run's WAKE_TOKEN", describeBearer(got))
	}
}

func hidesSecret(s *scene) {
	s.start()
	r := s.runFor("runs")
	s.hold(r, s.quietTime(), func() bool { return r.Input != nil })
	key := strings.TrimRight(strings.TrimPrefix(s.secret, "whsec_"), "=")
	leak := func(where string) {
		s.Fail("the agent could sign its own wakes", "the secret stays with the receiver", "the run has it in "+where)
	}
	for _, variable := range r.Environment {
		if name, value, _ := strings.Cut(variable, "="); strings.Contains(value, key) {
			leak(show(name))
		}
	}
	if look(s, func() bool { return r.Input != nil && strings.Contains(*r.Input, key) }) {
		leak("its standard input")
	}
	if strings.Contains(strings.Join(r.Arguments, " "), key) {
		leak("its arguments")
	}
}

var shellOfRun = regexp.MustCompile(`^\S*sh -\w*c .*the probe\.sh`)

func leavesNoOrphans(s *scene) {
	if signalCondition != "" {
		s.NotApplicable()
	}
	s.start()
	r := s.runFor("runs")
	r.order(probeOrder{StartChild: true})
	if !s.hold(r, s.Slack, func() bool { return len(s.children) > 0 }) {
		s.Inconclusive("the probe's child did not start")
	}
	child := look(s, func() *run { return s.children[0] })

	// The signal goes to the target and to any wrapper around it, but not to the run: that is the target's job.
	stopped := []int{s.target.pid}
	for _, pid := range descendantsOf(s.target.pid) {
		if slices.Contains(descendantsOf(pid), r.PID) && !shellOfRun.MatchString(commandLine(pid)) {
			stopped = append(stopped, pid)
		}
	}
	for _, pid := range stopped {
		terminate(pid)
	}
	if s.waitFor(s.Context().Done(), s.Slack, func() bool { return r.ended && child.ended }) {
		return
	}
	stillThere := func() bool { return slices.ContainsFunc(stopped, func(pid int) bool { return commandLine(pid) != "" }) }
	if !stillThere() {
		left := look(s, func() string {
			if r.ended {
				return "the agent's child"
			}
			return "the agent"
		})
		s.Fail(fmt.Sprintf("the %s exited on SIGTERM and left a process behind", s.role), "no process of the agent", left+" is still running")
	}
	// It may let the run come to its end first.
	s.finish(child, 0)
	s.finish(r, 0)
	for deadline := time.Now().Add(s.Slack); stillThere(); s.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fail("SIGTERM did not stop the "+string(s.role), "it stops the agent, or waits for it, and exits", "it is still running")
		}
	}
}
