package target

import (
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

func reading() {
	Describe("reading", Label("reading"), func() {
		It("it reads the pending events, acks them and exits",
			Check("agent-works", "agent-works"), func(ctx SpecContext) {
				agent, hub := rig.NewAgent(ctx)
				hub.Forge(func(p *rig.Ping) { p.Future = []byte("true") })
				hub.Emit(2)
				hub.EmitUnwanted(1)
				hub.Emit(3)
				agent.ExpectToAckAll()
			})

		It("it works with a hub that has only core", Check("agent-core-hub", "agent-works"), func(ctx SpecContext) {
			agent, hub := rig.NewAgent(ctx)
			hub.OnlyCore = true
			hub.Emit(2)
			agent.ExpectToAckAll()
		})

		It("it works with cursors that do not sort and need URL-encoding",
			Check("agent-opaque-cursors", "agent-opaque-cursors"), func(ctx SpecContext) {
				agent, hub := rig.NewAgent(ctx)
				agent.HandleEvent()
				// To an agent, which keeps no state, this is another hub.
				hub.Change(func() { hub.CursorText, hub.PageSpan = rig.OpaqueCursor, 2 })
				hub.Emit(5)
				agent.ExpectToAckAll()
			})

		It("it sends an integer cursor back as a string, and computes none",
			Check("agent-integer-cursors", "agent-opaque-cursors"), func(ctx SpecContext) {
				agent, hub := rig.NewAgent(ctx)
				agent.HandleEvent()
				hub.Change(func() {
					hub.IntegerCursors = true
					// They have gaps, and gain a digit.
					hub.CursorText = func(position int) string { return strconv.Itoa(position*position*7 + 60) }
					hub.PageSpan = 2
				})
				earlier := hub.Count(rig.RouteAck)
				hub.Emit(4)
				agent.ExpectToAckAll()
				for _, ack := range hub.Requests(rig.RouteAck)[earlier:] {
					cursor := string(ack.Body.Cursor)
					Expect(cursor).To(rig.Worded(HavePrefix(`"`), `"`+cursor+`"`, cursor),
						ack.Blame("it sent a cursor as a number"))
				}
			})

		It("it gets past short and empty pages",
			Check("agent-short-pages", "agent-short-pages"), func(ctx SpecContext) {
				agent, hub := rig.NewAgent(ctx)
				agent.HandleEvent()
				hub.Change(func() { hub.PageSpan = 2 })
				for range 2 {
					hub.EmitUnwanted(5)
					hub.Emit(1)
				}
				agent.ExpectToAckAll()
			})
	})
}
