package target

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

// silenceLimit is how long past its timeout a wait may stay silent before a watcher has to give it up.
const silenceLimit = 10 * time.Second

func outages() {
	Describe("outages", Label("outages"), func() {
		It("it goes on after the hub was down for a while",
			Check("watcher-hub-restart", "watcher-outlives-hub"), Takes(8), func(ctx SpecContext) {
				const outage = 2 * time.Second
				watcher, hub := rig.Start(ctx, "watcher")
				watcher.HandleEvent("runs")
				watcher.Require("runs", "another wait after the run", hub.HoldsWait)
				hub.GoDownFor(outage, func() {})
				watcher.LongestPause = outage
				run := watcher.RunForEvent("outlives-hub")
				// A run may also end during an outage, so that its release finds no hub.
				hub.GoDownFor(outage, run.AckAndExit)
				watcher.HandleEvent("outlives-hub")
			})

		DescribeTable("a hub that falls silent",
			func(ctx SpecContext, silence rig.Answer) {
				watcher, hub := rig.New(ctx, "watcher")
				watcher.WaitTimeout = time.Second
				since := time.Now()
				hub.AnswerNext(rig.RouteWait, silence)
				watcher.Start()
				timeout := hub.Requests(rig.RouteWait)[0].Timeout()
				watcher.PauseAfterAnswer(since, timeout+silenceLimit, "silence")
				watcher.HandleEvent("runs")
			},
			Entry("it gives up on a wait that is never answered, and waits again",
				Check("watcher-silent-hub", "watcher-silence"), Takes(12), rig.Answer{Stalls: true}),
			Entry("it gives up on an answer that stops halfway, and waits again",
				Check("watcher-stalled-answer", "watcher-silence"), Takes(12),
				rig.Answer{Status: http.StatusOK, Body: `{"hub":`, Stalls: true}),
		)

		DescribeTable("a hub that refuses",
			func(ctx SpecContext, status int, code string) {
				watcher, hub := rig.Start(ctx, "watcher")
				// The control: it was willing to go on until it was refused.
				watcher.HandleEvent("runs")
				watcher.Require("runs", "another wait after the run", hub.HoldsWait)

				printed := watcher.Printed()
				refusal := rig.Refusal(status, code)
				hub.AnswerAlways(map[rig.Route]rig.Answer{rig.RouteWait: refusal, rig.RouteSubscription: refusal})
				Expect(watcher.WaitUpTo(watcher.Deadline(), watcher.Exited)).To(
					rig.Worded(BeTrue(), "it exits with a message", "it is still running"),
					"it goes on after %d, which no retry can mend", status)
				Expect(watcher.Printed()).To(
					rig.Worded(BeNumerically(">", printed), "a message on standard output or error", "nothing"),
					"it stopped on %d without a word", status)
			},
			Entry("it stops with a message when a wait gets 401",
				Check("watcher-stops-on-401", "watcher-stops-refused"), 401, "unauthorized"),
			Entry("it stops with a message when a wait gets 403",
				Check("watcher-stops-on-403", "watcher-stops-refused"), 403, "forbidden"),
			Entry("it stops with a message when a wait gets 404",
				Check("watcher-stops-on-404", "watcher-stops-refused"), 404, "not_found"),
		)
	})
}
