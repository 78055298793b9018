package targetrig

import (
	"context"
	"fmt"
	"time"
)

// Agent is an agent under test. The rig starts it for each ping, as a watcher would.
type Agent struct {
	*rig
	// failureRule is the one to blame if the agent does not work at all.
	failureRule string
}

// NewAgent begins the check of an agent.
func NewAgent(ctx context.Context) (*Agent, *Hub) {
	a := &Agent{rig: newRig(ctx, "agent"), failureRule: "works"}
	a.hub.CursorText = decimalCursor
	return a, a.hub
}

// Run runs the agent once, to its exit, and ends the check if it broke any rule on the way.
func (a *Agent) Run(ping Ping) {
	a.Start(ping)
	a.Finish()
}

// Start begins a run, which the spec has to Finish or Kill.
func (a *Agent) Start(ping Ping) {
	variables := []string{"WAKE_PING=" + ping.String(), "WAKE_TOKEN=" + a.hub.Token}
	if a.effects != nil {
		a.effects.beginRun()
		variables = append(variables, "WAKE_EFFECT_URL="+a.effects.url)
	}
	a.launch(variables)
}

// Finish waits for the run's exit.
func (a *Agent) Finish() {
	if !a.Watch(a.Slack, a.Exited) {
		a.failRule(a.failureRule, "the agent did not exit", "it does its work and exits", a.whyNot(a.Slack))
	}
}

// Kill ends the run as a crash would.
func (a *Agent) Kill() {
	a.process.kill()
	if !a.WaitEvenAfterExit(a.Slack, a.Exited) {
		a.Inconclusive("the agent could not be killed")
	}
}

// Watch is WaitUpTo that ends the check as soon as the agent breaks a rule.
func (a *Agent) Watch(limit time.Duration, condition func() bool) bool {
	violations := func() []violation { return locked(a.rig, func() []violation { return a.hub.violations }) }
	holds := a.WaitUpTo(limit, func() bool { return condition() || len(violations()) > 0 })
	if len(violations()) > 0 {
		v := violations()[0]
		v.request.blame()
		if a.effects != nil && !v.ofEffects {
			v.rule = "posts" // which asks it to work as any agent does
		}
		a.failRule(v.rule, v.what, v.expected, v.actual)
	}
	return holds
}

// ExpectToAckAll wakes the agent until nothing is pending. It may leave events for a later run,
// but each run has to move the cursor.
func (a *Agent) ExpectToAckAll() {
	cursor := func() int { return a.hub.cursor }
	for locked(a.rig, a.hub.pending) > 0 {
		before := locked(a.rig, cursor)
		a.Run(a.hub.NewPing())
		if locked(a.rig, cursor) == before {
			a.failRule(a.failureRule, "a run left the cursor where it was, so no later run would get further",
				"an ack", fmt.Sprintf("none, with %d pending (%s)", locked(a.rig, a.hub.pending), a.process.status))
		}
	}
}

// HandleEvent is the control: once the agent has handled a plain event, a failure is due to what the spec changes.
func (a *Agent) HandleEvent() {
	a.hub.Emit(1)
	a.ExpectToAckAll()
	a.failureRule = a.Rule()
}
