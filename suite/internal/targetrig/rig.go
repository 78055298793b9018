// Package targetrig is what the specs of wake targets run on: a scripted hub, the target's process, and a probe
// that stands in for the agent.
//
// A spec waits in one of three ways. WaitUpTo reports whether something happened. Require ends the check if it did
// not. Run.KeepGoing is WaitUpTo during a run, which the target must not cut short.
//
// A rule is the id of a requirement without its role: for a watcher, "runs" is watcher-runs. A step that takes one
// reports its failure under that requirement, which blocks the check unless it is the check's own.
package targetrig

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// rig is what the checks of all roles have in common.
type rig struct {
	*check.T
	// mu is the one lock of the rig. Exported methods take it themselves, so the conditions that specs wait for
	// run without it.
	mu      sync.Mutex
	changed chan struct{} // closed and replaced by each update

	role    string
	hub     *Hub
	process *process
	// hosted is set for a receiver that is reached by URL alone, and effects for an agent of that profile.
	hosted  *hosted
	effects *Effects
	// latency is the longest that a ping took to become a run.
	latency time.Duration
	// LongestPause is the longest that the target has had reason to make. It lengthens Deadline.
	LongestPause time.Duration
}

func newRig(ctx context.Context, role string) *rig {
	r := &rig{T: check.Begin(ctx), changed: make(chan struct{}), role: role}
	r.hub = newHub(r)
	var handler http.Handler = r.hub
	if role == "receiver" && r.Hosted != nil {
		r.hosted = newHosted(r)
		handler = r.hosted
	}
	r.hub.server = r.serve(r.hub.address, handler)
	return r
}

// Rule is the check's own rule.
func (r *rig) Rule() string { return strings.TrimPrefix(r.Requirement(), r.role+"-") }

// UnderRule returns a Gomega whose failures break the rule.
func (r *rig) UnderRule(rule string) gomega.Gomega { return r.Under(r.role + "-" + rule) }

func (r *rig) failRule(rule, what, expected, actual string) {
	r.Breaks(r.role+"-"+rule, what, expected, actual)
}

// Deadline is the time allowed for what has to happen eventually. A target may double its pause each time.
func (r *rig) Deadline() time.Duration { return r.Slack + 2*r.LongestPause }

// QuietTime is how long to watch for something that must not happen: longer where runs have been slow to start.
func (r *rig) QuietTime() time.Duration {
	return min(1500*time.Millisecond+2*r.latency, max(r.Slack/2, 2*time.Second))
}

// WaitUpTo reports whether the condition came to hold within limit. It gives up early once the target has exited.
func (r *rig) WaitUpTo(limit time.Duration, condition func() bool) (holds bool) {
	over := func() bool {
		// The exit is read first, so that the condition sees all that the target did before it.
		exited := r.Exited()
		holds = condition()
		return holds || exited
	}
	if !r.WaitEvenAfterExit(limit, over) && limit >= r.Slack && r.hosted == nil {
		r.waitWhileBusy(over)
	}
	if r.Context().Err() != nil {
		r.Abandon()
	}
	return holds
}

// WaitEvenAfterExit reports whether the condition came to hold within limit, whatever becomes of the target.
func (r *rig) WaitEvenAfterExit(limit time.Duration, condition func() bool) bool {
	return r.waitUntil(r.Context().Done(), limit, condition)
}

// waitWhileBusy stretches a deadline for a target that is still computing or waiting for a processor: it is slow,
// and not stuck. One that meanwhile asks the mailbox many times has had its chance; other requests, such as
// renewals, go on beside a slow start and show nothing.
func (r *rig) waitWhileBusy(over func() bool) {
	const samplesAsleep, manyWaits, slacks = 5, 100, 5
	began := time.Now()
	enoughWaits := r.hub.Count(RouteWait) + manyWaits
	for asleep := 0; asleep < samplesAsleep && r.hub.Count(RouteWait) < enoughWaits; asleep++ {
		interval := sampleInterval
		if !isAsleep(r.process.pid) {
			// Looking often would take the processor from it.
			asleep, interval = 0, 10*sampleInterval
		}
		if r.WaitEvenAfterExit(interval, over) || r.Context().Err() != nil {
			return
		}
		if time.Since(began) > slacks*r.Slack && asleep == 0 {
			r.Inconclusive("the %s was still busy %v after its deadline: "+
				"either it spins, or this machine needs a lower --parallel", r.role, slacks*r.Slack)
		}
	}
}

// Require waits for what has to happen eventually. If it does not, the rule is broken.
func (r *rig) Require(rule, what string, condition func() bool) {
	r.RequireWithin(r.Deadline(), rule, what, condition)
}

// RequireWithin is Require with another deadline.
func (r *rig) RequireWithin(limit time.Duration, rule, what string, condition func() bool) {
	if !r.WaitUpTo(limit, condition) {
		r.failRule(rule, "the "+r.role+" did not do what has to come next", what, r.whyNot(limit))
	}
}

func (r *rig) whyNot(limit time.Duration) string {
	if r.Exited() {
		return r.process.status
	}
	return fmt.Sprintf("not within %v (--slack sets this deadline)", limit.Round(100*time.Millisecond))
}

func (r *rig) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

func locked[V any](r *rig, read func() V) V {
	r.mu.Lock()
	defer r.mu.Unlock()
	return read()
}

// waitUntil reports whether the condition came to hold within limit and before done was closed.
func (r *rig) waitUntil(done <-chan struct{}, limit time.Duration, condition func() bool) bool {
	for deadline := time.After(limit); ; {
		changed := locked(r, func() chan struct{} { return r.changed })
		if condition() {
			return true
		}
		select {
		case <-changed:
		case <-deadline:
			return condition()
		case <-done:
			return false
		}
	}
}
