package target

import (
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

// troubled is the position of the event whose effect goes wrong: the middle one of three, after the control's.
const troubled = 3

// The rig notes each wrong key, and each ack of an event whose effect has had no 2xx, and that ends the check.
func effects() {
	serverError := rig.Answer{Status: http.StatusInternalServerError}
	silence := rig.Answer{Stalls: true}

	Describe("effects", Label("effects"), func() {
		It("it posts one effect for each event, and acks them",
			Check("effects-one-each", "effects-posts"), func(ctx SpecContext) {
				agent, hub, outside := rig.NewAgentWithEffects(ctx)
				hub.PageSpan = 3
				hub.Emit(4)
				hub.EmitUnwanted(1)
				agent.ExpectToAckAll()
				for position := 1; position <= 4; position++ {
					posts := outside.Posts(position)
					Expect(posts).To(rig.Worded(Equal(1), "one effect", fmt.Sprint(posts)),
						"it repeated the effect of event %d although nothing had failed", position)
				}
			})

		It("each effect has its event's structural key", Check("effects-key", "effects-key"), func(ctx SpecContext) {
			agent, hub, _ := rig.NewAgentWithEffects(ctx)
			hub.Emit(3)
			agent.ExpectToAckAll()
		})

		It("an effect that is posted again has the same key",
			Check("effects-same-key", "effects-key"), func(ctx SpecContext) {
				agent, hub, outside := rig.NewAgentWithEffects(ctx)
				hub.Emit(1)
				outside.Trouble(1, serverError)
				agent.Start(hub.NewPing())
				awaitEffect(agent, outside, 1)
				outside.Mend()
				agent.Finish()
				agent.ExpectToAckAll()
			})

		It("it waits for an effect's answer before it acks",
			Check("effects-slow-effect", "effects-ack-after"), Takes(2), func(ctx SpecContext) {
				agent, outside := runIntoTrouble(ctx, silence)
				agent.Watch(agent.QuietTime(), agent.Exited)
				outside.Mend()
				agent.Finish()
				agent.ExpectToAckAll()
			})

		DescribeTable("an effect that fails", failEffect,
			Entry("it acks no event whose effect gets a server error",
				Check("effects-server-error", "effects-ack-after"), serverError),
			Entry("it acks no event whose effect is refused",
				Check("effects-refused", "effects-ack-after"), rig.Answer{Status: http.StatusUnprocessableEntity}),
			Entry("it acks no event whose effect gets a 3xx",
				Check("effects-redirected", "effects-ack-after"), rig.Answer{Status: http.StatusFound}),
			Entry("it acks no event whose effect finds nothing there",
				Check("effects-not-found", "effects-ack-after"), rig.Answer{Status: http.StatusNotFound}),
			Entry("it acks no event whose effect meets a conflict",
				Check("effects-conflict", "effects-ack-after"), rig.Answer{Status: http.StatusConflict}),
			Entry("it acks no event whose effect is throttled",
				Check("effects-throttled", "effects-ack-after"), rig.Answer{Status: http.StatusTooManyRequests}),
			Entry("it acks no event whose effect's connection breaks",
				Check("effects-broken-connection", "effects-ack-after"), rig.Answer{}),
		)

		It("it takes no other common status for a success",
			Check("effects-other-statuses", "effects-ack-after"), func(ctx SpecContext) {
				agent, hub, outside := rig.NewAgentWithEffects(ctx)
				agent.HandleEvent()
				hub.Emit(1)
				for _, status := range []int{304, 400, 401, 403, 408, 410, 412, 503} {
					before := outside.Posts(2)
					outside.Trouble(2, rig.Answer{Status: status})
					agent.Start(hub.NewPing())
					awaitEffectAfter(agent, outside, 2, before)
					// A second try shows that it took the first for a failure.
					agent.Watch(agent.QuietTime(), func() bool { return outside.Posts(2) > before+1 })
					agent.Kill()
				}
				outside.Mend()
				agent.ExpectToAckAll()
			})

		It("killed during an effect, it posts that again and loses no event",
			Check("effects-killed-in-effect", "effects-again"), func(ctx SpecContext) {
				agent, hub, outside := rig.NewAgentWithEffects(ctx)
				agent.HandleEvent()
				hub.Emit(1)
				outside.Trouble(2, silence)
				agent.Start(hub.NewPing())
				awaitEffect(agent, outside, 2)
				agent.Kill()
				outside.Mend()
				agent.ExpectToAckAll()
			})

		It("killed between an effect and its ack, it posts that again and loses no event",
			Check("effects-killed-before-ack", "effects-again"), func(ctx SpecContext) {
				agent, hub, outside := rig.NewAgentWithEffects(ctx)
				agent.HandleEvent()
				hub.Emit(2)
				// The ack never takes effect.
				hub.AnswerAlways(map[rig.Route]rig.Answer{rig.RouteAck: silence})
				agent.Start(hub.NewPing())
				awaitEffect(agent, outside, 2)
				acking := func() bool { return hub.Saw(func(r *rig.Request) bool { return r.Scripted }) }
				agent.Require("posts", "an ack after the effect", acking)
				agent.Kill()
				hub.DropScript()
				agent.ExpectToAckAll()
			})
	})
}

// failEffect has one effect fail for a whole run. The agent may give up or try again, but has to lose no event.
func failEffect(ctx SpecContext, failure rig.Answer) {
	const manyTries = 12
	agent, outside := runIntoTrouble(ctx, failure)
	agent.Watch(agent.Slack/2, func() bool { return outside.Posts(troubled) > manyTries })
	// If it is still trying, its pauses may have grown long by now.
	agent.Kill()
	outside.Mend()
	agent.ExpectToAckAll()
}

// runIntoTrouble returns when the agent has posted the troubled effect. That run may still be going.
func runIntoTrouble(ctx SpecContext, trouble rig.Answer) (*rig.Agent, *rig.Effects) {
	agent, hub, outside := rig.NewAgentWithEffects(ctx)
	agent.HandleEvent()
	hub.Emit(3)
	outside.Trouble(troubled, trouble)
	agent.Start(hub.NewPing())
	posted := func() bool { return outside.Posts(troubled) > 0 }
	// It may take one event in each run.
	if !agent.Watch(agent.Slack, posted) && agent.Exited() {
		agent.Start(hub.NewPing())
	}
	awaitEffect(agent, outside, troubled)
	return agent, outside
}

func awaitEffect(agent *rig.Agent, outside *rig.Effects, position int) {
	awaitEffectAfter(agent, outside, position, 0)
}

func awaitEffectAfter(agent *rig.Agent, outside *rig.Effects, position, earlierPosts int) {
	posted := agent.Watch(agent.Slack, func() bool { return outside.Posts(position) > earlierPosts })
	agent.UnderRule("posts").Expect(posted).To(rig.Worded(BeTrue(), "a POST to WAKE_EFFECT_URL", "none"),
		"it posted no effect for a pending event")
}
