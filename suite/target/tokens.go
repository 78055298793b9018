package target

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

func tokens() {
	Describe("tokens", Label("tokens"), func() {
		for _, role := range watcherAndReceiver {
			Context(role, func() {
				It("every request to the hub bears the token",
					Check(role+"-sends-token", role+"-sends-token"), func(ctx SpecContext) {
						target, hub := rig.Start(ctx, role)
						// No ack, so that the lease is still there to release.
						target.RunForEvent("runs").Exit(0)
						released := func() bool { return hub.Count(rig.RouteRelease) > 0 }
						if role == "receiver" {
							const what = "a release of the lease, which is the one request that a receiver has to make"
							target.Require("release", what, released)
						} else {
							target.WaitUpTo(target.QuietTime(), released)
						}
						expectTokenOnEachRequest(hub)
					})

				It("the run gets the subscription's token in WAKE_TOKEN",
					rig.NeedsSameMachine(role),
					Check(role+"-passes-token", role+"-token"), func(ctx SpecContext) {
						target, hub := rig.Start(ctx, role)
						expectToken(hub, target.RunForEvent("runs").Getenv("WAKE_TOKEN"),
							"the subscription's token in the run's WAKE_TOKEN", "the agent cannot use its subscription")
					})
			})
		}

		Context("receiver", func() {
			It("the run does not get WAKE_SECRET, under any name",
				rig.NeedsSameMachine("receiver"),
				Check("receiver-hides-secret", "receiver-token"), func(ctx SpecContext) {
					receiver, _ := rig.Start(ctx, "receiver")
					run := receiver.RunForEvent("runs")
					run.KeepGoing(receiver.QuietTime(), run.StdinClosed)

					key := strings.TrimRight(strings.TrimPrefix(receiver.Pusher.Secret, "whsec_"), "=")
					expectNoKey := func(where, text string) {
						Expect(text).To(rig.Worded(Not(ContainSubstring(key)),
							"the secret stays with the receiver", "the run has it in "+where),
							"the agent could sign its own wakes")
					}
					for _, variable := range run.Environment {
						name, value, _ := strings.Cut(variable, "=")
						expectNoKey(rig.Show(name), value)
					}
					expectNoKey("its standard input", run.Stdin())
					expectNoKey("its arguments", strings.Join(run.Arguments, " "))
				})
		})

		Context("agent", func() {
			It("it works where the subscription's token is all that it may use",
				Check("agent-sends-token", "agent-sends-token"), func(ctx SpecContext) {
					agent, hub := rig.NewAgent(ctx)
					agent.HandleEvent()
					hub.Change(func() { hub.StrictTokens = true })
					hub.Emit(2)
					agent.ExpectToAckAll()
				})
		})
	})
}

// expectToken expects the hub's token, and does not show the one that came instead.
func expectToken(hub *rig.Hub, token, expected string, description ...any) {
	actual := "another token"
	if token == "" {
		actual = "no token"
	}
	Expect(token).To(rig.Worded(Equal(hub.Token), expected, actual), description...)
}

func expectTokenOnEachRequest(hub *rig.Hub) {
	ofSubscription := func(r *rig.Request) bool { return strings.Contains(string(r.Route), "*") }
	for _, request := range hub.Find(ofSubscription) {
		expectToken(hub, request.Bearer, "Authorization: Bearer and the value of WAKE_TOKEN",
			request.Blame(string(request.Route)+" came without the token"))
	}
}
