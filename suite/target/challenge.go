package target

import (
	"crypto/rand"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

func challenge() {
	Describe("challenge", Label("challenge"), func() {
		It("it echoes a challenge from its own hub",
			Check("receiver-own-hub", "receiver-challenge"), func(ctx SpecContext) {
				receiver, hub := rig.Start(ctx, "receiver")
				expectConfirmation(receiver, hub)
			})

		It("it refuses a challenge from any other hub",
			Check("receiver-other-hub", "receiver-challenge"), func(ctx SpecContext) {
				receiver, hub := rig.Start(ctx, "receiver")
				expectConfirmation(receiver, hub)
				for _, topic := range []string{receiver.UnusedURL() + hub.Path, hub.URL + "-other", hub.Origin} {
					answer, text := sendChallenge(receiver, topic)
					Expect(answer).To(rig.Worded(Not(echo(text)), "any other answer", answer.String()),
						"it confirmed a challenge from %s, which is not its hub", topic)
				}
			})
	})
}

func expectConfirmation(receiver *rig.Target, hub *rig.Hub) {
	answer, text := sendChallenge(receiver, hub.URL)
	Expect(answer).To(echo(text), "it did not confirm its own hub's challenge")
}

func sendChallenge(receiver *rig.Target, topic string) (answer *rig.Delivery, text string) {
	text = rand.Text() + "+/="
	answer = receiver.Pusher.Challenge(topic, text)
	receiver.Require("challenge", "an answer to the challenge", answer.Done)
	receiver.Blame(answer.Exchange)
	return answer, text
}

func echo(text string) OmegaMatcher {
	return check.Matcher("2xx with the body "+text, func(answer *rig.Delivery) (bool, string) {
		return answer.Status/100 == 2 && string(answer.ResponseBody) == text, answer.String()
	})
}
