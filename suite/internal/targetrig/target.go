package targetrig

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
)

// Target is a watcher, a receiver or a oneshot under test. Its WAKE_CMD is the probe, unless it is hosted.
type Target struct {
	*rig
	// Dir is a folder that is removed when the check ends.
	Dir string
	// WaitTimeout is the WAIT_TIMEOUT_S that Start gives the target.
	WaitTimeout time.Duration
	// Pusher is set for a receiver.
	Pusher *Pusher

	// command is WAKE_CMD, and disconnect ends its probes.
	command        string
	disconnect     context.CancelFunc
	starts         int
	runs, children []*Run
	// taken is how many of the runs the spec has been given.
	taken int
	// launches are the moments at which WAKE_CMD began, known sooner than the probe can report.
	launches []time.Time
}

// New begins the check of a "watcher", "receiver" or "oneshot". Set the hub's options, then call Start.
func New(ctx context.Context, role string) (*Target, *Hub) {
	t := &Target{rig: newRig(ctx, role), WaitTimeout: MaxWait}
	dir, err := os.MkdirTemp("", "wakespec-")
	if err != nil {
		t.Inconclusive("make a folder for the check: %v", err)
	}
	ginkgo.DeferCleanup(func() { os.RemoveAll(dir) })
	t.Dir = dir
	if role == "receiver" {
		t.Pusher = newPusher(t.rig)
	}
	if t.hosted != nil {
		t.hosted.connect(t)
	}
	return t, t.hub
}

// Start is New and then Target.Start, for a check that sets no option.
func Start(ctx context.Context, role string) (*Target, *Hub) {
	t, hub := New(ctx, role)
	t.Start()
	return t, hub
}

// Start starts the target, and returns when it has asked the mailbox or opened its port.
func (t *Target) Start() {
	if t.hosted != nil {
		return
	}
	if t.starts == 0 {
		var connected context.Context
		connected, t.disconnect = context.WithCancel(context.Background())
		t.command = t.listenForProbes(connected)
	}
	t.starts++
	// The probes are let go before the target is killed, which would otherwise wait for them to close its output.
	defer ginkgo.DeferCleanup(t.disconnect)
	environment := []string{
		"HUB_URL=" + t.hub.URL,
		"SUB_ID=" + t.hub.Subscription,
		"WAKE_TOKEN=" + t.hub.Token,
		"WAKE_CMD=" + t.command,
		"WAIT_TIMEOUT_S=" + strconv.Itoa(int(t.WaitTimeout.Seconds())),
	}
	if t.Pusher != nil {
		t.launch(append(environment, "WAKE_LISTEN="+t.Pusher.address, "WAKE_SECRET="+t.Pusher.Secret))
		t.Pusher.requireListener()
		return
	}
	waits := t.hub.Count(RouteWait)
	t.launch(environment)
	t.Require("runs", "a wait on the mailbox of subscription "+t.hub.Subscription,
		func() bool { return t.hub.Count(RouteWait) > waits })
}

// Starts counts the calls of Start. A oneshot can be started again once it has exited.
func (t *Target) Starts() int { return t.starts }

// Wake gets a ping for the pending events to a receiver. A watcher fetches its own.
func (t *Target) Wake() {
	if t.Pusher != nil {
		t.Pusher.NewPush().Send()
	}
}

// WakeForEvent emits an event and gets a ping for it to the target.
func (t *Target) WakeForEvent() {
	t.hub.Emit(1)
	t.Wake()
}

// RunAfter returns the run that cause leads to, which goes on until the spec ends it.
func (t *Target) RunAfter(rule string, cause func()) *Run {
	began := time.Now()
	cause()
	run := t.NextRun(rule)
	t.latency = max(t.latency, run.launched.Sub(began))
	return run
}

// RunForEvent returns the run for a new event.
func (t *Target) RunForEvent(rule string) *Run { return t.RunAfter(rule, t.WakeForEvent) }

// HandleEvent plays one ordinary wake from the event to the agent's exit. It is the control of most checks.
func (t *Target) HandleEvent(rule string) { t.RunForEvent(rule).AckAndExit() }

// HasNewRun reports a run that NextRun has not returned yet.
func (t *Target) HasNewRun() bool { return t.newRun() != nil }

// HasBegunRun is HasNewRun, and also counts a run whose probe has not reported yet.
func (t *Target) HasBegunRun() bool {
	return t.HasNewRun() || locked(t.rig, func() int { return len(t.launches) }) > t.taken
}

// NextRun waits for the next run. If none comes, the rule is broken.
func (t *Target) NextRun(rule string) *Run {
	what := "a run of WAKE_CMD for the ping"
	if t.taken > 0 {
		what = "another run of WAKE_CMD, for the new ping"
	}
	if t.hosted != nil {
		what = "a run for the push, which the hub sees as a read of the events"
	}
	t.Require(rule, what, t.HasNewRun)
	run := t.newRun()
	t.taken++
	return run
}

// BegunRun is NextRun for a spec that has already waited out the deadline.
func (t *Target) BegunRun(rule string) *Run {
	if !t.HasBegunRun() {
		t.failRule(rule, "the "+t.role+" started no run",
			"a run of WAKE_CMD for the pending events", t.whyNot(t.Deadline()))
	}
	return t.NextRun(rule)
}

// ParsePing reads the members that a check knows from a ping that a run was given.
func (t *Target) ParsePing(rule, where, text string) Ping {
	var ping Ping
	if err := json.Unmarshal([]byte(text), &ping); err != nil {
		t.failRule(rule, "the run got no ping "+where, "the ping, as a JSON object", Show(text))
	}
	ping.Hub = strings.TrimSuffix(ping.Hub, "/")
	ping.Future = nil
	return ping
}
