package target

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

func oneshot() {
	Describe("oneshot", Label("oneshot"), func() {
		oneshotRuns()
		oneshotExits()
		oneshotTrustsNoPing()
	})
}

func oneshotRuns() {
	It("a ping starts WAKE_CMD, with the ping in WAKE_PING, whatever other members it has",
		Check("oneshot-runs", "oneshot-runs"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			hub.Forge(func(p *rig.Ping) { p.Future = []byte(`{"nested":[1,null,"€"]}`) })
			run := runOnce(target, hub)
			expectPing(target, hub, "in WAKE_PING", run.Getenv("WAKE_PING"))
			run.KeepGoing(target.QuietTime()/4, func() bool { return false })
		})

	It("it works with a hub that has only core, and integers for cursors",
		Check("oneshot-core-hub", "oneshot-runs"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			hub.OnlyCore = true
			hub.IntegerCursors, hub.CursorText = true, strconv.Itoa
			run := runOnce(target, hub)
			expectPing(target, hub, "in WAKE_PING", run.Getenv("WAKE_PING"))
			run.AckAndExit()
			expectStatus(target, exitOf(target, hub), true, "a run that did its work")
		})

	It("the run gets the ping on standard input, which is then closed",
		Check("oneshot-stdin", "oneshot-stdin"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			expectPingOnStdin(target, hub, runOnce(target, hub))
		})

	It("every request to the hub bears the token",
		Check("oneshot-sends-token", "oneshot-sends-token"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			runOnce(target, hub).Exit(0)
			exitOf(target, hub)
			expectTokenOnEachRequest(hub)
		})

	It("the run gets the subscription's token in WAKE_TOKEN",
		Check("oneshot-passes-token", "oneshot-token"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			expectToken(hub, runOnce(target, hub).Getenv("WAKE_TOKEN"),
				"the subscription's token in the run's WAKE_TOKEN", "the agent cannot use its subscription")
		})

	It("it acks nothing, whether the agent succeeds or fails",
		Check("oneshot-keeps-cursor", "oneshot-keeps-cursor"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			for status := range 2 {
				runOnce(target, hub).Exit(status)
				exitOf(target, hub)
				Expect(hub.Find(func(r *rig.Request) bool { return r.Passed > 0 })).To(
					rig.BeNoRequests("only the agent acks", (*rig.Request).String), "it tried to move the cursor")
			}
		})

	It("it releases the lease when the agent exits, however it exits, and not before",
		Check("oneshot-release", "oneshot-release"), Takes(2), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			hub.StrictLeases = true
			expectReleaseOnSuccess(target, hub, runOnce(target, hub))
			exitOf(target, hub)
			expectReleaseAfterError(target, hub, func() *rig.Run { return runOnce(target, hub) })
			exitOf(target, hub)
		})

	It("it keeps renewing the lease during the run",
		Check("oneshot-renew", "oneshot-renew"), Takes(2), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			hub.Lease = shortLease
			expectRenewals(target, hub, runOnce(target, hub))
		})
}

func oneshotExits() {
	It("it exits after one run, however that ends, although work is left",
		Check("oneshot-one-run", "oneshot-once"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			run := runOnce(target, hub)
			hub.AckAll()
			hub.Emit(1)
			run.Exit(0)
			exitOf(target, hub)
			runOnce(target, hub).Exit(1)
			exitOf(target, hub)
		})

	It("it waits once, for WAIT_TIMEOUT_S, also where that is 0",
		Check("oneshot-one-wait", "oneshot-once"), Takes(1), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			for i, timeout := range []time.Duration{0, time.Second} {
				target.WaitTimeout = timeout
				target.Start()
				wait := hub.Requests(rig.RouteWait)[i]
				Expect(wait.Timeout()).To(
					rig.Worded(Equal(timeout), fmt.Sprint("timeout=", timeout.Seconds()), rig.Show(wait.Query.Encode())),
					wait.Blame("it did not ask for the timeout that it was given"))
				expectStatus(target, exitWithoutRun(target, hub, "a 204"), true, "a 204")
			}
		})

	quiet := rig.Answer{Status: http.StatusNoContent}
	noPings := []answerToWait{{"a 204", quiet}, {"a 204 of a parked subscription", quiet.With("Wake-State", "parked")}}
	failures := []answerToWait{
		{"a hub error", hubError},
		{"a 401", rig.Refusal(http.StatusUnauthorized, "unauthorized")},
		{"an unreadable ping", rig.Answer{Status: http.StatusOK, Body: "<h1>Sign in to this network</h1>"}},
		{"a connection that broke", rig.Answer{}},
	}

	DescribeTable("a wait that brings no ping",
		func(ctx SpecContext, answers []answerToWait, succeeds bool) {
			target, hub := rig.New(ctx, "oneshot")
			// Work is pending all along, as on a hub that holds a wake back.
			hub.Emit(1)
			for _, a := range answers {
				hub.AnswerAlways(map[rig.Route]rig.Answer{rig.RouteWait: a.answer})
				target.Start()
				status := exitWithoutRun(target, hub, a.what)
				if target.Rule() == "exit-status" {
					expectStatus(target, status, succeeds, a.what)
				}
			}
		},
		Entry("a 204 starts nothing", Check("oneshot-idle", "oneshot-idle"), noPings, true),
		Entry("a wait that fails starts nothing", Check("oneshot-failed-wait", "oneshot-idle"), failures, false),
		Entry("it exits with 0 after a 204", Check("oneshot-status-idle", "oneshot-exit-status"), noPings, true),
		Entry("it exits with a failure after a wait that fails",
			Check("oneshot-status-failed-wait", "oneshot-exit-status"), failures, false),
	)

	It("it exits with 0 after a run that does, acked or not, and with a failure after one that fails",
		Check("oneshot-status-of-run", "oneshot-exit-status"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			hub.StrictLeases = true
			runOnce(target, hub).AckAndExit()
			expectStatus(target, exitOf(target, hub), true, "a run whose final ack ended the lease")

			hub.Change(func() { hub.StrictLeases = false })
			runOnce(target, hub).Exit(0)
			expectStatus(target, exitOf(target, hub), true, "a run that exited 0 and acked nothing")

			run := runOnce(target, hub)
			hub.AckAll()
			run.Exit(3)
			expectStatus(target, exitOf(target, hub), false, "a run that exited 3")
		})
}

func oneshotTrustsNoPing() {
	It("a ping that names another hub and subscription is put right, and that hub sees no request",
		Check("oneshot-other-hub", "oneshot-own-hub"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			other := target.NewDecoy()
			runOnce(target, hub).AckAndExit()
			exitOf(target, hub)

			hub.Forge(func(p *rig.Ping) { p.Hub, p.Subscription = other.URL, forged })
			hub.Emit(1)
			target.Start()
			target.WaitUpTo(target.Deadline(), func() bool { return target.HasNewRun() || other.Contacted() })
			Expect(other).To(rig.BeLeftAlone(), contacted)
			run := target.BegunRun("own-hub")
			expectOwnHubInRun(target, hub, run)
			run.Exit(0)
			target.WaitUpTo(target.Deadline(), other.Contacted)
			Expect(other).To(rig.BeLeftAlone(), contacted)
			expectOwnSubscription(hub)
		})

	It("it follows no redirect to another server",
		Check("oneshot-redirect", "oneshot-no-redirect"), func(ctx SpecContext) {
			const followed = "it followed a redirect to another server"
			target, hub := rig.New(ctx, "oneshot")
			other := target.NewDecoy()
			run := runOnce(target, hub)
			hub.AnswerAlways(redirects(other.URL, hub.Subscription, routesOfWatcher...))
			run.Exit(0)
			target.WaitUpTo(target.Deadline(), other.Contacted)
			Expect(other).To(rig.BeLeftAlone(), followed)
			exitOf(target, hub)

			hub.AnswerAlways(redirects(other.URL, hub.Subscription, rig.RouteWait))
			target.Start()
			target.WaitUpTo(target.Deadline(), other.Contacted)
			Expect(other).To(rig.BeLeftAlone(), followed)
		})

	It("a ping's content reaches no command line",
		Check("oneshot-shell-characters", "oneshot-no-injection"), func(ctx SpecContext) {
			target, hub := rig.New(ctx, "oneshot")
			runOnce(target, hub).AckAndExit()
			exitOf(target, hub)
			canary, marker := filepath.Join(target.Dir, "canary"), "forged"+target.Unique
			payload := shellPayload(marker, canary)
			hub.Forge(func(p *rig.Ping) { p.Cursor, p.Wake = payload, payload })
			hub.Emit(1)
			target.Start()
			expectNoInjection(target, marker, canary)
		})
}

type answerToWait struct {
	what   string
	answer rig.Answer
}

// runOnce starts the oneshot with a new event pending, as cron would, and returns its run.
func runOnce(target *rig.Target, hub *rig.Hub) *rig.Run {
	hub.Emit(1)
	return target.RunAfter("runs", target.Start)
}

// extraWaits are those beyond one for each start. It may repeat a wait that failed.
func extraWaits(target *rig.Target, hub *rig.Hub) []*rig.Request {
	waits := hub.Find(func(r *rig.Request) bool {
		failed := r.Scripted && r.Status != http.StatusNoContent
		return r.Route == rig.RouteWait && !failed
	})
	return waits[min(target.Starts(), len(waits)):]
}

// exitOf returns the status of a oneshot that has had its answer, and its run if that was a ping.
func exitOf(target *rig.Target, hub *rig.Hub) int {
	target.Require("once", "its exit", func() bool {
		return target.Exited() || target.HasBegunRun() || len(extraWaits(target, hub)) > 0
	})
	target.UnderRule("once").Expect(extraWaits(target, hub)).To(rig.BeNoRequests("one wait", (*rig.Request).String),
		"it waited again")
	target.UnderRule("once").Expect(target.HasBegunRun()).To(rig.Worded(BeFalse(), "at most one run", "another run"),
		"it started the agent again")
	return target.ExitCode()
}

// exitWithoutRun is exitOf after an answer that is no ping.
func exitWithoutRun(target *rig.Target, hub *rig.Hub, what string) int {
	target.WaitUpTo(target.Deadline(), func() bool { return target.HasBegunRun() || len(extraWaits(target, hub)) > 0 })
	target.UnderRule("idle").Expect(target.HasBegunRun()).To(rig.Worded(BeFalse(), "no run without a ping", "a run"),
		"%s started the agent", what)
	return exitOf(target, hub)
}

func expectStatus(target *rig.Target, status int, succeeds bool, after string) {
	beRight := rig.Worded(BeZero(), "0", strconv.Itoa(status))
	if !succeeds {
		beRight = rig.Worded(Not(BeZero()), "any status but 0", "0")
	}
	target.UnderRule("exit-status").Expect(status).To(beRight, "its exit status after %s", after)
}
