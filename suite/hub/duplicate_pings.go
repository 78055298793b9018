package hub

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func duplicatePingsSpecs() {
	Describe("duplicate-pings", Label("duplicate-pings"), func() {
		It("asking again gives the same ping again", Check("asking-again", "ping-repeats"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events := hub.Backlogged(2)
			first := sub.TakeWake()
			for range 3 {
				a := sub.Poll()
				Expect(a).To(BeAPing(), "another wait, with no ack in between")
				again := Body[Ping](a)
				again.Wake = first.Wake
				Expect(again).To(Equal(first), "the ping, apart from its wake")
			}
			sub.ExpectPending("after four pings", events...)
		})

		It("with no limit, every held wait gets the ping",
			Check("every-waiter", "ping-repeats"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				waits := List(sub.BeginLongWait(), sub.BeginLongWait(), sub.HoldWait())
				hub.Emit()
				for _, w := range waits {
					w.ExpectPing("one of three held waits")
				}
			})

		It("an agent that a repeated ping starts finds nothing to do, and does no harm",
			Check("second-agent", "ack-monotonic"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, _ := hub.Backlogged(2)
				stale := sub.TakeWake()
				handled := sub.CatchUp()
				later := hub.Emit()

				Expect(sub.TryAck(stale.Cursor)).To(HaveStatus(200), "an ack of the old ping's cursor")
				if len(handled) > 0 {
					Expect(sub.TryAck(handled[len(handled)-1].Seq)).To(HaveStatus(200), "the first agent's ack again")
				}
				sub.ExpectPending("after both agents", later)
			})
	})
}
