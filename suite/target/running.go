package target

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

func running() {
	Describe("running", Label("running"), func() {
		for _, role := range watcherAndReceiver {
			Context(role, func() {
				It("a ping starts WAKE_CMD, with the ping in WAKE_PING",
					Check(role+"-runs", role+"-runs"), func(ctx SpecContext) {
						target, hub := rig.Start(ctx, role)
						for range 2 {
							run := target.RunForEvent("runs")
							expectPing(target, hub, "in WAKE_PING", run.Getenv("WAKE_PING"))
							run.AckAndExit()
						}
					})

				It("a ping with a member that it does not know starts a run too",
					Check(role+"-unknown-members", role+"-runs"), func(ctx SpecContext) {
						target, hub := rig.New(ctx, role)
						hub.Forge(func(p *rig.Ping) { p.Future = []byte(`{"nested":[1,null,"€"]}`) })
						target.Start()
						expectPing(target, hub, "in WAKE_PING", target.RunForEvent("runs").Getenv("WAKE_PING"))
					})

				It("the run gets the ping on standard input, which is then closed",
					rig.NeedsSameMachine(role),
					Check(role+"-stdin", role+"-stdin"), func(ctx SpecContext) {
						target, hub := rig.Start(ctx, role)
						expectPingOnStdin(target, hub, target.RunForEvent("runs"))
					})

				It("it acks nothing, whether the agent succeeds or fails",
					rig.NeedsSameMachine(role),
					Check(role+"-keeps-cursor", role+"-keeps-cursor"), Takes(3), func(ctx SpecContext) {
						target, _ := rig.Start(ctx, role)
						// Each step expects no ack up to the next run, when the target is done with the one before.
						run, _ := target.ExitWithoutAck(target.RunForEvent("runs"), 0)
						target.ExitWithoutAck(run, 1)
					})

				It("when it is stopped, the agent and the agent's child go too", rig.NeedsSignals,
					rig.NeedsSameMachine(role),
					Check(role+"-no-orphans", role+"-no-orphans"), func(ctx SpecContext) {
						target, _ := rig.New(ctx, role)
						target.OnlyIf(rig.HasSignals)
						target.Start()
						run := target.RunForEvent("runs")
						child := run.StartChild()

						targetRuns := target.Terminate(run)
						if target.WaitEvenAfterExit(target.Slack, func() bool { return run.Ended() && child.Ended() }) {
							return
						}
						left := "the agent"
						if run.Ended() {
							left = "the agent's child"
						}
						Expect(targetRuns()).To(
							rig.Worded(BeTrue(), "no process of the agent", left+" is still running"),
							"the %s exited on SIGTERM and left a process behind", role)

						// It may let the run come to its end first.
						child.Exit(0)
						run.Exit(0)
						for began := time.Now(); targetRuns() && time.Since(began) < target.Slack; {
							target.Sleep(50 * time.Millisecond)
						}
						const stops = "it stops the agent, or waits for it, and exits"
						Expect(targetRuns()).To(rig.Worded(BeFalse(), stops, "it is still running"),
							"SIGTERM did not stop the %s", role)
					})
			})
		}

		Context("watcher", func() {
			It("it works with a hub that has only core, and integers for cursors",
				Check("watcher-core-hub", "watcher-runs"), func(ctx SpecContext) {
					watcher, hub := rig.New(ctx, "watcher")
					hub.OnlyCore = true
					hub.IntegerCursors, hub.CursorText = true, strconv.Itoa
					watcher.Start()
					run := watcher.RunForEvent("runs")
					expectPing(watcher, hub, "in WAKE_PING", run.Getenv("WAKE_PING"))
					run.AckAndExit()
					watcher.RunForEvent("runs")
				})

			It("a 204 starts nothing, and it waits again",
				Check("watcher-idle", "watcher-idle"), Takes(5), func(ctx SpecContext) {
					watcher, hub := rig.New(ctx, "watcher")
					watcher.WaitTimeout = time.Second
					// Work is pending all along, as on a hub that holds a wake back.
					quiet := rig.Answer{Status: http.StatusNoContent, Held: true}
					parked := quiet.With("Wake-State", "parked")
					hub.AnswerNext(rig.RouteWait, quiet, parked, parked)
					hub.Emit(1)
					watcher.Start()
					// It may ask why it gets no wake.
					hub.Change(func() { hub.ShowsParked = true })
					held := holdNext(watcher, hub, rig.RouteSubscription, tooManyRequests, 2)
					for waits := 2; waits <= 4; waits++ {
						watcher.RequireWithin(rig.MaxWait+watcher.Deadline(), "idle", "another wait after the 204",
							func() bool { return hub.Count(rig.RouteWait) >= waits || watcher.HasNewRun() })
					}
					Expect(watcher.NextRun("runs")).To(rig.HaveHadAPing(), "a 204 started the agent")
					held.expectKept()
				})
		})

		Context("receiver", func() {
			It("it answers a push with 2xx while the agent is still running",
				Check("receiver-answers-first", "receiver-answers-first"), func(ctx SpecContext) {
					receiver, hub := rig.Start(ctx, "receiver")
					hub.Emit(1)
					delivery := receiver.Pusher.NewPush().Send()
					run := receiver.NextRun("runs")
					late := fmt.Sprintf("no answer within %v", receiver.Slack)
					for _, which := range []string{"the push that started the run", "a push during a run"} {
						Expect(run.KeepGoing(receiver.Slack, delivery.Done)).To(
							rig.Worded(BeTrue(), "2xx while the agent is running", late), "it did not answer %s", which)
						receiver.Blame(delivery.Exchange)
						Expect(delivery.Status/100).To(rig.Worded(Equal(2), "2xx", delivery.String()),
							"it refused %s", which)
						hub.AckAll()
						hub.Emit(1)
						delivery = receiver.Pusher.NewPush().Send()
					}
				})
		})
	})
}

func expectPingOnStdin(target *rig.Target, hub *rig.Hub, run *rig.Run) {
	Expect(run.KeepGoing(target.Slack, run.StdinClosed)).To(
		rig.Worded(BeTrue(), "the ping, then the end of the input", "the input stayed open"),
		"an agent that reads its standard input to the end would hang")
	expectPing(target, hub, "on standard input", run.Stdin())
}

// expectPing compares what a run was given with the ping that the hub sent last. A hosted run does not show it.
func expectPing(target *rig.Target, hub *rig.Hub, where, text string) {
	if target.IsHosted() {
		return
	}
	sent := hub.LastPing()
	sent.Future = nil
	Expect(target.ParsePing(target.Rule(), where, text)).To(rig.Worded(Equal(sent), sent.String(), rig.Show(text)),
		"the run got another ping %s", where)
}
