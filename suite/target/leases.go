package target

import (
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

const shortLease = 2 * time.Second

func leases() {
	Describe("leases", Label("leases"), func() {
		for _, role := range watcherAndReceiver {
			Context(role, func() {
				It("it releases the lease when the agent exits, however it exits, and not before",
					Check(role+"-release", role+"-release"), Takes(4), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						hub.StrictLeases = true
						target.Start()
						expectReleaseOnSuccess(target, hub, target.RunForEvent("runs"))
						// More work, in case the target has acked for the agent.
						expectReleaseAfterError(target, hub, func() *rig.Run { return target.RunForEvent("runs-again") })
					})

				It("the run and later wakes go on after lease_lost",
					Check(role+"-lease-lost", role+"-lease-lost"), Takes(4), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						hub.StrictLeases, hub.Lease = true, shortLease
						target.Start()
						run := target.RunForEvent("runs")
						hub.AckAll()

						// A target need not renew. One that does gets the time to act on the refusal.
						refused := func(r *rig.Request) bool {
							return r.Route == rig.RouteRenew && r.Status == http.StatusConflict
						}
						stoppedOrRefused := func() bool { return run.CutShort() || hub.Saw(refused) }
						if target.WaitUpTo(shortLease+target.QuietTime(), stoppedOrRefused) {
							target.WaitUpTo(target.QuietTime(), run.CutShort)
						}
						Expect(run.CutShort()).To(rig.Worded(BeFalse(),
							"the run goes on until the agent exits", "the "+role+" stopped the run, or exited"),
							"the run was cut short after the agent's final ack had ended the lease")
						if target.IsHosted() {
							target.ExpectToWorkOn()
						}
						run.Exit(0)
						target.WaitUpTo(target.QuietTime(), func() bool { return hub.Count(rig.RouteRelease) > 0 })
						target.RunForEvent("lease-lost")
					})

				It("it keeps renewing the lease during a run",
					Check(role+"-renew", role+"-renew"), Takes(3), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						hub.Lease = shortLease
						target.Start()
						run := target.RunForEvent("runs")
						expectRenewals(target, hub, run)
						hub.Change(func() { hub.Lease = time.Second })
						run.AckAndExit()
						expectRenewalsOfNextRun(target, hub)
					})
			})
		}
	})
}

// expectReleaseOnSuccess lets the first run go on for a while, in which no release may come.
func expectReleaseOnSuccess(target *rig.Target, hub *rig.Hub, run *rig.Run) {
	run.KeepGoing(target.QuietTime()/2, func() bool { return hub.Count(rig.RouteRelease) > 0 })
	expectReleaseOnExit(target, hub, run, hub.WakeID(1), 0)
}

func expectReleaseOnExit(target *rig.Target, hub *rig.Hub, run *rig.Run, wake string, status int) {
	released := func() bool { return len(hub.LeaseCalls(rig.RouteRelease, wake)) > 0 }
	show := func(*rig.Request) string { return "a release while the agent was running" }
	Expect(hub.LeaseCalls(rig.RouteRelease, wake)).To(rig.BeNoRequests("a release after the agent has exited", show),
		"it released the lease too soon")
	run.Exit(status)
	target.Require("release", fmt.Sprintf("a release of wake %s after the agent exited %d", wake, status), released)
}

// expectReleaseAfterError has the second run fail, and do so just after a renewal has, if the target renews at all.
func expectReleaseAfterError(target *rig.Target, hub *rig.Hub, start func() *rig.Run) {
	hub.Change(func() { hub.Lease = shortLease })
	hub.AnswerNext(rig.RouteRenew, hubError)
	run := start()
	failed := func(r *rig.Request) bool { return r.Route == rig.RouteRenew && r.Status == hubError.Status }
	end := time.Now().Add(shortLease * 3 / 4)
	run.KeepGoing(time.Until(end), func() bool { return hub.Saw(failed) })
	// A run that ended at once could cancel the renewal before the target has read the error.
	const toRead = 200 * time.Millisecond
	run.KeepGoing(min(toRead, time.Until(end)), func() bool { return false })
	expectReleaseOnExit(target, hub, run, hub.WakeID(2), 1)
}

func expectRenewals(target *rig.Target, hub *rig.Hub, run *rig.Run) {
	wake := hub.WakeID(1)
	// One renewal as the run starts would not keep the lease, so a later one has to follow.
	for _, notBefore := range []time.Time{{}, run.Started.Add(shortLease / 2)} {
		var renewals []*rig.Request
		renewed := run.KeepGoing(shortLease+target.Slack, func() bool {
			renewals = hub.LeaseCalls(rig.RouteRenew, wake)
			return len(renewals) > 0 && renewals[len(renewals)-1].Arrived.After(notBefore)
		})
		expected := "renewals of wake " + wake + " for as long as the agent runs"
		actual := fmt.Sprintf("%d in %v", len(renewals), time.Since(run.Started).Round(time.Second))
		Expect(renewed).To(rig.Worded(BeTrue(), expected, actual),
			"a lease of %v ran out during the run", shortLease)
	}

	// A busy machine may delay some renewals, but only a target that is late by design delays them all.
	inTime := run.KeepGoing(2*shortLease+target.Slack, func() bool {
		return shortestGap(hub.LeaseCalls(rig.RouteRenew, wake)) < shortLease
	})
	Expect(inTime).To(rig.Worded(BeTrue(), "a renewal before the lease ends", "each only after that"),
		"its renewals are further apart than a lease of %v lasts", shortLease)

	hub.AnswerNext(rig.RouteRenew, hubError)
	goesOn := run.KeepGoing(2*shortLease+target.Slack, func() bool {
		failed := hub.Find(func(r *rig.Request) bool { return r.Route == rig.RouteRenew && r.Scripted })
		renewals := hub.LeaseCalls(rig.RouteRenew, wake)
		return len(failed) > 0 && renewals[len(renewals)-1] != failed[0]
	})
	Expect(goesOn).To(rig.Worded(BeTrue(), "further renewals", "none"), "one hub error ended its renewals")
}

// expectRenewalsOfNextRun is for a target that renews only once in its life, or takes a short lease for none.
func expectRenewalsOfNextRun(target *rig.Target, hub *rig.Hub) {
	run := target.RunForEvent("runs-again")
	wake := hub.LastPing().Wake
	renewed := run.KeepGoing(2*shortLease+target.Slack, func() bool {
		return len(hub.LeaseCalls(rig.RouteRenew, wake)) > 1
	})
	Expect(renewed).To(rig.Worded(BeTrue(), "renewals of wake "+wake, "one or none"),
		"it did not renew the lease of its second run, which lasts 1 s")
}

func shortestGap(requests []*rig.Request) time.Duration {
	shortest := time.Hour
	for i := 1; i < len(requests); i++ {
		shortest = min(shortest, requests[i].Arrived.Sub(requests[i-1].Arrived))
	}
	return shortest
}
