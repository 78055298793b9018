package targetrig

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
)

// listenForProbes returns the shell command that starts a probe. Probes live until connected ends.
func (t *Target) listenForProbes(connected context.Context) string {
	self, err := os.Executable()
	if err != nil {
		t.Inconclusive("find this program, which is also the probe: %v", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Inconclusive("listen for the probe: %v", err)
	}
	ginkgo.DeferCleanup(func() { listener.Close() })
	nonce := rand.Text()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(connected, func() { conn.Close() })
			go t.followProbe(conn, nonce)
		}
	}()
	command, err := t.probeCommand(self, probeArgument, listener.Addr().String(), nonce, probeOfRun)
	if err != nil {
		t.Inconclusive("set up the probe: %v", err)
	}
	return command
}

func (t *Target) followProbe(conn net.Conn, nonce string) {
	defer conn.Close()
	r := &Run{target: t, conn: conn}
	reports := json.NewDecoder(io.LimitReader(conn, 16*maxProbeInput))
	if reports.Decode(&r.probeReport) != nil || r.Nonce != nonce {
		return
	}
	t.update(func() {
		r.Started = time.Now()
		if r.Kind == probeOfChild {
			t.children = append(t.children, r)
			return
		}
		r.wake = t.hub.lease
		t.hub.liveRuns[r.wake]++
		r.unasked = len(t.runs) >= t.hub.pings
		t.runs = append(t.runs, r)
		r.launched = r.Started
		// The latest launch is this run's or a later one's, once every run has had its own.
		if len(t.launches) >= len(t.runs) {
			r.launched = t.launches[len(t.launches)-1]
		}
	})
	for report := (probeReport{}); reports.Decode(&report) == nil; {
		t.update(func() { r.Input = report.Input })
	}
	t.update(func() {
		r.ended = true
		if r.Kind == probeOfRun {
			t.hub.endRun(r.wake)
		}
	})
}

// newRun returns the first run that the spec has not been given, or nil.
func (t *Target) newRun() *Run {
	return locked(t.rig, func() *Run {
		if t.taken == len(t.runs) {
			return nil
		}
		return t.runs[t.taken]
	})
}

// Run is one start of the probe. It goes on until the spec or the target ends it.
type Run struct {
	probeReport
	// launched is from after WAKE_CMD began, and Started from when the probe reported.
	launched, Started time.Time

	target *Target
	conn   net.Conn
	// wake is the lease that was running when it started.
	wake string
	// unasked marks a run beyond the number of pings that the hub had sent.
	unasked bool
	// dismissed is from before the probe was told to exit.
	dismissed time.Time
	ended     bool
}

func (r *Run) String() string {
	if r.target.IsHosted() {
		return "a read of the events"
	}
	return "a run with WAKE_PING set to " + Show(r.Getenv("WAKE_PING"))
}

// Getenv returns a variable of the run's environment.
func (r *Run) Getenv(name string) string {
	for _, variable := range r.Environment {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// StdinClosed reports whether the run has read its standard input to the end.
func (r *Run) StdinClosed() bool {
	return locked(r.target.rig, func() bool { return r.Input != nil })
}

// Stdin is the run's standard input, or empty while that is open.
func (r *Run) Stdin() string {
	if !r.StdinClosed() {
		return ""
	}
	return *r.Input
}

// Ended reports whether the probe is gone.
func (r *Run) Ended() bool { return locked(r.target.rig, func() bool { return r.ended }) }

// CutShort reports, of a run that the spec has not ended, that the target stopped it or exited.
func (r *Run) CutShort() bool { return r.Ended() || r.target.Exited() }

// KeepGoing lets the run go on until the condition holds, and reports whether it did within limit.
// A run that the target stops meanwhile proves nothing, and ends the check.
func (r *Run) KeepGoing(limit time.Duration, condition func() bool) bool {
	holds := r.target.WaitUpTo(limit, func() bool { return condition() || r.Ended() }) && condition()
	if !holds && r.CutShort() {
		r.target.failRule("runs", "the run was cut short",
			"a run of a few seconds goes on until the agent exits", "the "+r.target.role+" stopped the run, or exited")
	}
	return holds
}

func (r *Run) order(order probeOrder) { _ = json.NewEncoder(r.conn).Encode(order) }

// Exit has the run exit with a status, and waits until it has.
func (r *Run) Exit(status int) {
	r.target.update(func() { r.dismissed = time.Now() })
	if !r.target.IsHosted() {
		r.order(probeOrder{Exit: &status})
	}
	if !r.target.WaitEvenAfterExit(r.target.Slack, r.Ended) {
		r.target.Inconclusive("the probe did not exit when it was told to")
	}
}

// AckAndExit ends the run as an agent that has done its work.
func (r *Run) AckAndExit() {
	if r.target.IsHosted() {
		r.target.hosted.letWork("runs")
		return
	}
	r.target.hub.AckAll()
	r.Exit(0)
}

// StartChild has the run start a process of its own.
func (r *Run) StartChild() *Run {
	children := func() []*Run { return locked(r.target.rig, func() []*Run { return r.target.children }) }
	r.order(probeOrder{StartChild: true})
	if !r.KeepGoing(r.target.Slack, func() bool { return len(children()) > 0 }) {
		r.target.Inconclusive("the probe's child did not start")
	}
	return children()[0]
}
