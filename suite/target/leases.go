package target

import (
	"fmt"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const shortLease = 2 * time.Second

func leaseChecks() []check.Check {
	return area("leases", both,
		scenario{name: "release", rule: "release", title: "it releases the lease when the agent exits, however it exits, and not before", takes: 3 * time.Second, run: releases},
		scenario{name: "lease-lost", rule: "lease-lost", title: "the run and later wakes go on after lease_lost", takes: 4 * time.Second, run: outlivesLostLease},
		scenario{name: "renew", rule: "renew", title: "it keeps renewing the lease during a run", takes: 3 * time.Second, run: renews},
	)
}

// leaseCalls returns the requests on a route that name the wake. The caller holds the lock.
func (s *scene) leaseCalls(on route, wake string) (calls []*request) {
	for _, r := range s.hub.seen(on) {
		if r.body.Wake == wake {
			calls = append(calls, r)
		}
	}
	return calls
}

func releases(s *scene) {
	s.hub.strictLeases = true
	s.start()
	r, wake := s.runFor("runs"), s.hub.wakeID(1)
	released := func() bool { return len(s.leaseCalls(routeRelease, wake)) > 0 }
	for _, status := range []int{0, 1} {
		if s.hold(r, s.quietTime()/2, released) {
			s.blame(look(s, func() *request { return s.leaseCalls(routeRelease, wake)[0] }))
			s.Fail("it released the lease too soon", "a release after the agent has exited", "a release while the agent was running")
		}
		s.finish(r, status)
		s.expect("release", fmt.Sprintf("a release of wake %s after the agent exited %d", wake, status), released)
		if status == 0 {
			// More work, in case the target has acked for the agent.
			r, wake = s.runFor("runs-again"), s.hub.wakeID(2)
		}
	}
}

func outlivesLostLease(s *scene) {
	s.hub.strictLeases, s.hub.leaseS = true, shortLease.Seconds()
	s.start()
	r := s.runFor("runs")
	s.hub.ackAll()

	// A target need not renew. One that does gets the time to act on the refusal.
	stopped := func() bool { return r.ended || s.target.exited }
	refused := func() bool {
		return s.hub.first(func(r *request) bool { return r.status == http.StatusConflict && r.route == routeRenew }) != nil
	}
	if s.await(shortLease+s.quietTime(), func() bool { return stopped() || refused() }) {
		s.await(s.quietTime(), stopped)
	}
	if look(s, stopped) {
		s.Fail("the run was cut short after the agent's final ack had ended the lease", "the run goes on until the agent exits", "the "+string(s.role)+" stopped the run, or exited")
	}
	s.finish(r, 0)
	s.await(s.quietTime(), func() bool { return len(s.hub.seen(routeRelease)) > 0 })
	s.runFor("lease-lost")
}

func renews(s *scene) {
	s.hub.leaseS = shortLease.Seconds()
	s.start()
	r, wake := s.runFor("runs"), s.hub.wakeID(1)
	// One renewal as the run starts would not keep the lease, so a later one has to follow.
	for _, notBefore := range []time.Time{{}, r.started.Add(shortLease / 2)} {
		if !s.hold(r, shortLease+s.Slack, func() bool {
			calls := s.leaseCalls(routeRenew, wake)
			return len(calls) > 0 && calls[len(calls)-1].arrived.After(notBefore)
		}) {
			count := look(s, func() int { return len(s.leaseCalls(routeRenew, wake)) })
			s.Fail(fmt.Sprintf("a lease of %v ran out during the run", shortLease), "renewals of wake "+wake+" for as long as the agent runs",
				fmt.Sprintf("%d in %v", count, time.Since(r.started).Round(time.Second)))
		}
	}
}
