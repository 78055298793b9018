package target

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

func duplicatePings() {
	Describe("duplicate-pings", Label("duplicate-pings"), func() {
		for _, role := range watcherAndReceiver {
			Context(role, func() {
				It("the same ping again starts no second agent during a run",
					Check(role+"-repeated-ping", role+"-one-at-a-time"), Takes(3), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						hub.OnlyCore = role == "watcher" // whose mailbox then has the same ping for every wait
						target.Start()
						var copies []*rig.Push
						sendCopies := func() {
							for _, push := range copies {
								push.Send()
							}
						}
						run := target.RunAfter("runs", func() {
							hub.Emit(1)
							if role == "receiver" {
								push := target.Pusher.NewPush()
								copies = []*rig.Push{push, push}
							}
							sendCopies()
						})
						sendCopies()
						expectNoSecondRun(target, run)
					})

				It("a new wake starts no second agent during a run",
					Check(role+"-new-wake", role+"-one-at-a-time"), Takes(3), func(ctx SpecContext) {
						target, hub := rig.Start(ctx, role)
						run := target.RunForEvent("runs")
						// The final ack ends the lease, so the hub has a new wake while the agent is still there.
						hub.AckAll()
						target.WakeForEvent()
						expectNoSecondRun(target, run)
					})

				It("a wake that comes during a run causes another run",
					Check(role+"-work-during-run", role+"-runs-again"), Takes(2), func(ctx SpecContext) {
						target, hub := rig.Start(ctx, role)
						run := target.RunForEvent("runs")
						hub.AckAll()
						target.WakeForEvent()
						// A target may take the ping during the run, and that lease then keeps any other away.
						run.KeepGoing(target.QuietTime(), target.HasBegunRun)
						run.Exit(0)
						target.NextRun("runs-again")
					})

				It("a ping with the cursor and count of an earlier one causes another run",
					Check(role+"-equal-ping", role+"-runs-again"), Takes(2), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						// A hub need not count past 1000, so more work can leave the ping as it was.
						hub.OnlyCore = role == "watcher"
						hub.Emit(rig.MaxPending)
						target.Start()
						target.Wake()
						run := target.NextRun("runs")
						hub.Emit(1)
						run.Exit(0)
						target.Wake()
						target.NextRun("runs-again")
					})

				It("a ping with an old cursor does not make a run that acked nothing look like progress",
					rig.NeedsSameMachine(role),
					Check(role+"-stale-ping", role+"-pause-stuck"), Takes(4), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						hub.Emit(2)
						hub.AckAll()
						hub.Forge(func(p *rig.Ping) { p.Cursor = hub.CursorText(0) })
						target.Start()
						expectPausesWhenStuck(target, target.RunForEvent("runs"), 0)
					})
			})
		}

		Context("agent", func() {
			It("a ping with an old cursor makes it read no acked event",
				Check("agent-stale-ping", "agent-hub-cursor"), func(ctx SpecContext) {
					agent, hub := rig.NewAgent(ctx)
					agent.HandleEvent()
					hub.Emit(2)
					stale, acked := hub.CursorText(0), hub.CursorText(1)
					hub.Forge(func(p *rig.Ping) { p.Cursor = stale })
					earlier := hub.Count(rig.RouteLog)
					agent.ExpectToAckAll()
					// The subscription's own route never goes back behind the cursor, so only a read of the log can.
					for _, read := range hub.Requests(rig.RouteLog)[earlier:] {
						Expect(read.Query.Get("after")).To(
							rig.Worded(Not(Equal(stale)), "a read from the hub's cursor, "+acked, "after="+stale),
							read.Blame("it read the log from the ping's cursor"))
					}
				})

			It("the same ping again, with nothing pending, makes it ack nothing",
				Check("agent-nothing-pending", "agent-idle"), func(ctx SpecContext) {
					agent, hub := rig.NewAgent(ctx)
					stale := hub.NewPing()
					agent.HandleEvent()
					hub.EmitUnwanted(2)
					earlier := hub.Count(rig.RouteAck)
					agent.Run(stale)
					show := func(ack *rig.Request) string { return "an ack of " + rig.Show(string(ack.Body.Cursor)) }
					Expect(hub.Requests(rig.RouteAck)[earlier:]).To(rig.BeNoRequests("no ack", show),
						"it acked although nothing was pending")
				})
		})
	})
}

func expectNoSecondRun(target *rig.Target, first *rig.Run) {
	began := first.KeepGoing(time.Second+target.QuietTime(), target.HasBegunRun)
	if began {
		// News of the first run's end may lag behind that of the second's start.
		first.KeepGoing(300*time.Millisecond, func() bool { return false })
	}
	Expect(began).To(rig.Worded(BeFalse(), "no run starts while another is going", "a second run started"),
		"two agents ran at once")
}
