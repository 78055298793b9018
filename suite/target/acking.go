package target

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

func acking() {
	// The scripted hub notes every ack of an event that was not read, and that ends the check.
	Describe("acking", Label("acking"), func() {
		It("it does not ack events that arrive after its read",
			Check("agent-late-events", "agent-acks-read"), func(ctx SpecContext) {
				agent, hub := rig.NewAgent(ctx)
				agent.HandleEvent()
				hub.Change(func() { hub.PageSpan, hub.LateEvents = 2, 2 })
				hub.Emit(3)
				agent.ExpectToAckAll()
			})

		It("it does not ack a ping's cursor that it has not read up to",
			Check("agent-forged-cursor", "agent-acks-read"), wakeAgentWithCursorAhead)

		It("it acks nothing unread when a read fails",
			Check("agent-failed-read", "agent-acks-read"), func(ctx SpecContext) {
				agent, hub := rig.NewAgent(ctx)
				agent.HandleEvent()
				hub.Emit(2)
				hub.AnswerNext(rig.RouteEvents, hubError)
				hub.AnswerNext(rig.RouteLog, hubError)
				// It may give up or try again.
				agent.Run(hub.NewPing())
				hub.DropScript()
				agent.ExpectToAckAll()
			})

		It("it acks event by event", Check("agent-event-by-event", "agent-acks-each"), func(ctx SpecContext) {
			agent, hub := rig.NewAgent(ctx)
			hub.Emit(3)
			agent.ExpectToAckAll()
			batches := hub.Find(func(r *rig.Request) bool { return r.Passed > 1 })
			show := func(ack *rig.Request) string { return fmt.Sprintf("one for %d", ack.Passed) }
			Expect(batches).To(rig.BeNoRequests("an ack for each event", show), "one ack covered several events")
		})
	})
}
