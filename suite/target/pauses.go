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

var hubError = rig.Refusal(http.StatusInternalServerError, "internal")

func pauses() {
	page := func(status int, heading string) rig.Answer {
		return rig.Answer{Status: status, Body: "<h1>" + heading + "</h1>"}.With("Content-Type", "text/html")
	}

	Describe("pauses", Label("pauses"), func() {
		for _, role := range watcherAndReceiver {
			DescribeTable(role, rig.NeedsSameMachine(role),
				func(ctx SpecContext, exitStatus int) {
					target, hub := rig.Start(ctx, role)
					var run *rig.Run
					if role == "watcher" && exitStatus != 0 {
						run = runWithoutLook(target, hub)
					} else {
						run = target.RunForEvent("runs")
					}
					run = expectPausesWhenStuck(target, run, exitStatus)
					expectPauseWhenUnsure(target, hub, run, exitStatus)
				},
				Entry("it pauses after a run that exits 0 and acks nothing",
					Check(role+"-clean-exit-without-ack", role+"-pause-stuck"), Takes(4), 0),
				Entry("it pauses after a run that fails", Check(role+"-failed-run", role+"-pause-stuck"), Takes(4), 1),
			)
		}

		Context("watcher", func() {
			DescribeTable("a wait that fails",
				func(ctx SpecContext, what string, answers ...rig.Answer) {
					watcher, hub := rig.Start(ctx, "watcher")
					meter := watcher.MeasurePauses()
					for _, answer := range answers {
						meter.ExpectPause(what, func() (rig.Span, time.Duration) {
							return failOneWait(watcher, hub, answer, 0, what), rig.LeastPause
						})
					}
				},
				Entry("after a hub error it starts nothing, pauses and tries again",
					Check("watcher-hub-error", "watcher-pause-error"), Takes(3),
					"a hub error", hubError, page(http.StatusBadGateway, "Bad Gateway"), tooManyRequests),
				Entry("after an unreadable ping it starts nothing, pauses and tries again",
					Check("watcher-unreadable-ping", "watcher-pause-error"), Takes(3),
					"an unreadable ping", rig.Answer{Status: http.StatusOK, Body: `{"hub":"http://`},
					page(http.StatusOK, "Sign in to this network")),
			)

			It("its pauses grow while the hub fails",
				Check("watcher-backoff-on-errors", "watcher-backoff"), Takes(12), func(ctx SpecContext) {
					watcher, hub := rig.New(ctx, "watcher")
					answer := hubError
					nextPause := answerEveryWait(watcher, hub, answer, "pause-error")
					watcher.Start()
					reset := func() {
						hub.DropScript()
						watcher.HandleEvent("pause-error")
						nextPause = answerEveryWait(watcher, hub, answer, "pause-error")
					}
					provoke := func() rig.Span { return nextPause() }
					meter := watcher.MeasurePauses()
					series := meter.Series("pause-error", "hub errors", provoke, reset)
					Expect(series).To(rig.Grow(), "its pauses after hub errors do not grow")
					if watcher.LongestPause >= watcher.Slack/2 {
						return // a target that pauses for long is not asked again
					}

					// A 504 that comes at once is an outage, and no proxy's limit on the length of a wait.
					answer = page(http.StatusGatewayTimeout, "Gateway Timeout")
					hub.DropScript()
					watcher.HandleEvent("pause-error")
					// That holds also where the outage began by cutting a wait that was being held.
					watcher.Require("runs", "another wait after the run", hub.HoldsWait)
					watcher.Sleep(400 * time.Millisecond)
					nextPause = answerEveryWait(watcher, hub, answer, "pause-error")
					series = meter.Series("pause-error", "answers of 504", provoke, reset)
					Expect(series).To(rig.Grow(), "its pauses after answers of 504 that came at once do not grow")
				})

			It("its pauses grow while runs ack nothing",
				Check("watcher-backoff-when-stuck", "watcher-backoff"), Takes(6), func(ctx SpecContext) {
					watcher, _ := rig.Start(ctx, "watcher")
					meter := watcher.MeasurePauses()
					run := watcher.RunForEvent("runs")
					provoke := func() (pause rig.Span) {
						run, pause = watcher.ExitWithoutAck(run, 0)
						return pause
					}
					reset := func() {
						run.AckAndExit()
						run = watcher.RunForEvent("runs")
					}
					series := meter.Series("pause-stuck", "runs that ack nothing", provoke, reset)
					Expect(series).To(rig.Grow(), "its pauses after runs that ack nothing do not grow")
				})

			It("it honours a Retry-After in seconds",
				Check("watcher-retry-after-seconds", "watcher-retry-after"), Takes(10), func(ctx SpecContext) {
					const asked, what = 3 * time.Second, "Retry-After: 3"
					watcher, hub := rig.Start(ctx, "watcher")
					watcher.MeasurePauses().ExpectPause(what, func() (rig.Span, time.Duration) {
						return failOneWait(watcher, hub, tooManyRequests.With("Retry-After", "3"), asked, what), asked
					})
					expectPatientRelease(watcher, hub)
					expectPatienceBetweenRuns(watcher, hub)
					expectPatientRenewal(watcher, hub)
				})

			It("it honours a Retry-After that is a date",
				Check("watcher-retry-after-date", "watcher-retry-after"), Takes(5), func(ctx SpecContext) {
					const ahead, what = 4 * time.Second, "a Retry-After with a date"
					watcher, hub := rig.Start(ctx, "watcher")
					watcher.MeasurePauses().ExpectPause(what, func() (rig.Span, time.Duration) {
						watcher.Require("runs", "a wait on the mailbox", hub.HoldsWait)
						date := time.Now().Add(ahead).Truncate(time.Second)
						answer := rig.Refusal(http.StatusServiceUnavailable, "unavailable").
							With("Retry-After", date.UTC().Format(http.TimeFormat))
						pause := failOneWait(watcher, hub, answer, ahead, what)
						return pause, date.Sub(pause.From)
					})
				})

			It("it pauses after a 204 that came at once",
				Check("watcher-early-204", "watcher-pause-early"), Takes(6), func(ctx SpecContext) {
					watcher, hub := rig.New(ctx, "watcher")
					nextPause := answerEveryWait(watcher, hub, rig.Answer{Status: http.StatusNoContent}, "idle")
					watcher.Start()
					meter := watcher.MeasurePauses()
					for range 2 {
						meter.ExpectPause("a 204 that came at once", func() (rig.Span, time.Duration) {
							return nextPause(), rig.LeastPause
						})
					}
					expectPatienceWhileParked(watcher, hub)
					watcher.HandleEvent("runs")
				})
		})
	})
}

// runWithoutLook keeps the watcher from learning where the cursor was before the run.
// The run outlasts the pause that follows the error, so that one cannot pass for the pause after the run.
func runWithoutLook(watcher *rig.Target, hub *rig.Hub) *rig.Run {
	hub.AnswerNext(rig.RouteSubscription, hubError)
	run := watcher.RunForEvent("runs")
	hub.DropScript()
	run.KeepGoing(2*rig.LeastPause, run.CutShort)
	return run
}

// expectPausesWhenStuck returns the run that follows the last pause.
func expectPausesWhenStuck(target *rig.Target, run *rig.Run, exitStatus int) *rig.Run {
	meter := target.MeasurePauses()
	after := fmt.Sprintf("a run that exited %d and left the cursor where it was", exitStatus)
	// Twice, as the first run is special to some; a target that pauses for long is not asked again.
	for round := 0; round < 2 && target.LongestPause < target.Slack/2; round++ {
		meter.ExpectPause(after, func() (pause rig.Span, least time.Duration) {
			run, pause = target.ExitWithoutAck(run, exitStatus)
			return pause, rig.LeastPause
		})
	}
	return run
}

// expectPauseWhenUnsure keeps the target from learning whether a run has moved the cursor. It need not run again.
func expectPauseWhenUnsure(target *rig.Target, hub *rig.Hub, run *rig.Run, exitStatus int) {
	hub.AnswerNext(rig.RouteSubscription, hubError)
	exited := time.Now()
	run.Exit(exitStatus)
	target.Wake()
	if target.WaitUpTo(rig.LeastPause, target.HasBegunRun) {
		Expect(time.Since(exited)).To(BeNumerically(">=", rig.LeastPause*9/10),
			"the pause after a run that acked nothing, where the hub then failed to show the subscription")
	}
}

// failOneWait has the next wait get the answer, and returns the pause that follows. A good wake comes after it,
// which is the control and keeps a watcher's growing pauses short.
func failOneWait(watcher *rig.Target, hub *rig.Hub, answer rig.Answer, extra time.Duration, what string) rig.Span {
	since := time.Now()
	// The event comes with the answer, for a watcher that looks for work before it runs the agent.
	hub.EmitBehind(answer)
	pause := watcher.PauseAfterAnswer(since, extra, "pause-error")
	run := watcher.NextRun("runs")
	watcher.UnderRule("pause-error").Expect(run).To(rig.HaveHadAPing(), "%s started the agent", what)
	run.AckAndExit()
	return pause
}

// answerEveryWait returns a function that gives the pauses after those answers, one by one.
func answerEveryWait(watcher *rig.Target, hub *rig.Hub, answer rig.Answer, rule string) func() rig.Span {
	since := time.Now()
	hub.AnswerAlways(map[rig.Route]rig.Answer{rig.RouteWait: answer})
	return func() rig.Span {
		pause := watcher.PauseAfterAnswer(since, 0, rule)
		since = pause.From
		return pause
	}
}
