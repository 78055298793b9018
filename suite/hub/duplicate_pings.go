package hub

import (
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func duplicatePingChecks() []check.Check {
	return []check.Check{
		define("duplicate-pings/asking-again", "ping-repeats", "asking again gives the same ping again", func(h *session) {
			sub := h.subscribe()
			events := h.emitSeveral(2)
			first := sub.wake()
			for range 3 {
				a := sub.poll()
				Expect(a).To(beAPing(), "another wait, with no ack in between")
				again := as[ping](a)
				again.Wake = first.Wake
				Expect(again).To(be(first), "the ping, apart from its wake")
			}
			sub.expectPending("after four pings", events...)
		}),

		define("duplicate-pings/every-waiter", "ping-repeats", "with no limit, every held wait gets the ping", func(h *session) {
			sub := h.subscribe()
			waits := list(sub.start(h.holdTimeout()), sub.start(h.holdTimeout()), sub.hold())
			h.emit()
			for _, w := range waits {
				w.expectPing("one of three held waits")
			}
		}, takes(0.2)),

		define("duplicate-pings/second-agent", "ack-monotonic", "an agent that a repeated ping starts finds nothing to do, and does no harm", func(h *session) {
			sub := h.subscribe()
			h.emitSeveral(2)
			stale := sub.wake()
			handled := sub.catchUp()
			later := h.emit()

			Expect(sub.tryAck(stale.Cursor)).To(haveStatus(200), "an ack of the old ping's cursor")
			if len(handled) > 0 {
				Expect(sub.tryAck(handled[len(handled)-1].Seq)).To(haveStatus(200), "the first agent's ack again")
			}
			sub.expectPending("after both agents", later)
		}),
	}
}
