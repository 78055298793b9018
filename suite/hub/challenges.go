package hub

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

func challengeSpecs() {
	Describe("challenges", Label("challenges"), func() {
		It("every way to fail a challenge is refused, though it echoes the challenge, and changes nothing",
			Check("failures", "challenge-failed"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, v := hub.NewReceiver(), newVerification(hub)
				for _, way := range append(failures(hub), Reply{Status: 410}, Reply{Status: 204}) {
					r.OnChallenge(func(w http.ResponseWriter, challenge string) {
						echo := way
						if echo.Status != HangUp && echo.Body == "" {
							echo.Body = challenge
						}
						echo.Send(w)
					})
					v.expectRefused(r, way.String())
				}
				v.expectUnchanged(r)
			})

		It("a body that is nearly the challenge is refused",
			Check("near-misses", "challenge-failed"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, v := hub.NewReceiver(), newVerification(hub)
				previous := func(string) string { return challengeBefore(r) }
				for name, body := range SortedMembers(map[string]func(challenge string) string{
					"its first half":           func(c string) string { return c[:len(c)/2] },
					"all but its last letter":  func(c string) string { return c[:max(len(c)-1, 0)] },
					"itself and a letter more": func(c string) string { return c + "x" },
					"itself and a second line": func(c string) string { return c + "\nok" },
					"a letter and then itself": func(c string) string { return "x" + c },
					"itself as a JSON string":  func(c string) string { return `"` + c + `"` },
					"itself in a JSON object":  func(c string) string { return `{"challenge":"` + c + `"}` },
					"itself in another case":   inAnotherCase,
					"the previous challenge":   previous,
				}) {
					r.OnChallenge(func(w http.ResponseWriter, challenge string) { fmt.Fprint(w, body(challenge)) })
					v.expectRefused(r, name)
				}
				v.expectUnchanged(r)
			})

		It("a URL that refuses the connection is refused",
			Check("refused", "challenge-failed"), needsLoopback, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesLoopback)
				r, v := hub.NewDirectReceiver(), newVerification(hub)
				r.Refuse()
				v.expectRefused(r.Receiver, "a refused connection")
				r.Reopen()
				v.expectUnchanged(r.Receiver)
			})

		It("a URL that stays silent is refused",
			Check("silent", "challenge-failed"), Takes(30), Long, needsTimeout, func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub := hub.NewReceiver(), hub.Subscribe()
				r.OnChallenge(func(http.ResponseWriter, string) { <-hub.Context().Done() })
				requests := List(PostRequest("/subscriptions", hub.Request(r.Delivery())),
					transport.Request{Method: http.MethodPatch, Target: sub.Path, Body: Encode(r.Delivery())})
				hub.Together(len(requests), func(i int) {
					a, err := hub.Try(requests[i], 30*time.Second)
					hub.OnlyIf(err == nil && a.Status != http.StatusGatewayTimeout)
					Expect(a).To(BeRefused(400, "verification_failed"), "%s, where the challenge gets no answer", a)
				})
				ExpectMembers(sub.Get(), polling, "after the refused patch")
			})

		It("a URL is challenged anew each time that it is given, whoever gave it before",
			Check("again", "challenge-sent"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				seen := map[string]bool{"": true}
				expectChallenge := func(when string, give func()) {
					before := len(r.Challenges())
					give()
					sent := r.Challenges()[before:]
					Expect(len(sent)).NotTo(Equal(0), "the number of challenges %s", when)
					challenge := sent[0].Get("hub.challenge")
					Expect(seen[challenge]).To(BeFalse(), "whether hub.challenge is empty or an earlier one, %s", when)
					seen[challenge] = true
				}
				var sub *Subscription
				expectChallenge("at a creation", func() { sub = hub.Subscribe(r.Delivery()) })
				expectChallenge("at a second creation", func() { hub.Subscribe(r.Delivery()) })
				expectChallenge("at a patch that repeats the delivery", func() { sub.Patch(r.Delivery()) })
				expectChallenge("at a patch of retry_s", func() { sub.Patch(r.Delivery(Retry(9))) })
				expectChallenge("at a patch of the secret", func() { sub.Patch(deliveryTo(r, NewSecret(32))) })
				sub.Patch(polling)
				expectChallenge("at a patch back from polling", func() { sub.Patch(r.Delivery()) })

				parked := hub.Subscribe(hub.Only("parked"), ParkLimit(1))
				hub.EmitType("parked")
				parked.NeedOneWake("park-after")
				expectChallenge("at a patch of a parked subscription", func() { parked.Patch(r.Delivery()) })
				if hub.HasCapabilities() {
					owner := hub.AsSubscriber()
					expectChallenge("at a key's creation", func() { sub = owner.Subscribe(r.Delivery()) })
					expectChallenge("at a key's patch", func() { sub.Patch(r.Delivery()) })
				}

				r.OnChallenge(func(w http.ResponseWriter, _ string) { http.NotFound(w, nil) })
				for _, a := range List(hub.TrySubscribe(r.Delivery()), sub.TryPatch(r.Delivery())) {
					hub.Under("challenge-failed").Expect(a).To(BeRefused(400, "verification_failed"),
						"%s, where a URL that passed before fails", a)
				}
			})
	})
}

// A verification tries URLs that must not pass, in a creation and in patches of a subscription that pushes.
type verification struct {
	hub *Hub
	pushing
}

func newVerification(hub *Hub) verification {
	return verification{hub, subscribePushing(hub, 1, Retry(7))[0]}
}

func (v verification) expectRefused(r *Receiver, answer string) {
	refused := BeRefused(400, "verification_failed")
	Expect(v.hub.TrySubscribe(r.Delivery())).To(refused, "a creation, where the challenge gets %s", answer)
	Expect(v.sub.TryPatch(Merged(r.Delivery(), Lease(9)))).To(refused, "a patch, where the challenge gets %s", answer)
}

// expectUnchanged asserts that pushes go where they went, and that the receiver which failed gets none.
func (v verification) expectUnchanged(failed *Receiver) {
	unchanged := Object{"state": "active", "lease_s": 300, "delivery": Object{"url": v.URL, "retry_s": 7}}
	ExpectMembers(v.sub.Get(), unchanged, "after the refused patches")
	v.hub.Emit()
	a := v.NeedFirst().Answer(200)
	if a.Verify(failed.Secret) == nil {
		v.hub.Fail("the signature after the refused patches", "one with the old secret", "one with the refused secret")
	}
	failed.ExpectQuietFor(0, "after it failed every challenge")
}

// challengeBefore is the one before the newest, or a text that is no challenge.
func challengeBefore(r *Receiver) string {
	queries := r.Challenges()
	if len(queries) < 2 {
		return "none"
	}
	return queries[len(queries)-2].Get("hub.challenge")
}

func inAnotherCase(text string) string {
	for _, other := range List(strings.ToLower(text), strings.ToUpper(text)) {
		if other != text {
			return other
		}
	}
	return "0" + text // it has only digits
}
