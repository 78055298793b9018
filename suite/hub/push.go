package hub

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

var polling = Object{"delivery": Object{"mode": "poll"}}

func pushSpecs() {
	Describe("push", Label("push"), func() {
		It("a subscription shows its delivery, with the defaults and a lease",
			Check("delivery-shown", "delivery-shown"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				shown := func(retryS float64, attempts int) Object {
					webhook := Object{"mode": "webhook", "url": r.URL}
					return Object{"delivery": Merged(webhook, Retry(retryS), MaxAttempts(attempts))}
				}
				pushing := hub.Subscribe(r.Delivery())
				ExpectMembers(pushing.Get(), Merged(shown(5, 12), Lease(300)), "of a new push subscription")

				sub := hub.Subscribe()
				ExpectMembers(sub.Get(), polling, "by default")
				for _, step := range []struct{ patch, want Object }{
					{r.Delivery(Retry(3600), MaxAttempts(1000)), Merged(shown(3600, 1000), Lease(300))},
					{Lease(7), Merged(shown(3600, 1000), Lease(7))},
					{r.Delivery(Retry(0.25), MaxAttempts(1)), Merged(shown(0.25, 1), Lease(7))},
					{r.Delivery(), shown(5, 12)},
					{Merged(r.Delivery(), someLimits), Merged(shown(5, 12), someLimits)},
					{Merged(polling, Lease(8)), Merged(polling, Lease(8))},
					{Lease(0), Merged(polling, Lease(0))},
					{Merged(r.Delivery(), Lease(0.5)), Merged(shown(5, 12), Lease(0.5))},
					{polling, Merged(polling, Lease(0.5))},
				} {
					a := sub.TryPatch(step.patch)
					Expect(a).To(HaveStatus(200), "a patch")
					ExpectMembers(a, step.want, "after that patch")
				}
			})

		It("a malformed delivery is refused", Check("delivery-invalid", "delivery-invalid"), func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			sub := hub.Subscribe(r.Delivery(Retry(7)))
			bad := Each[any]("delivery", "webhook", Object{}, Object{"mode": "webhook"},
				Merged(Object{"mode": "poll"}, unknown))
			unprefixed, notBase64 := strings.TrimPrefix(NewSecret(32), "whsec_"), "whsec_"+strings.Repeat("!", 44)
			for _, flaw := range []Object{
				{"mode": "email"}, Retry(0), Retry(3600.5), MaxAttempts(0), MaxAttempts(1001), {"max_attempts": 1.5},
				{"secret": NewSecret(23)}, {"secret": NewSecret(65)}, {"secret": unprefixed}, {"secret": notBase64},
				Retry(-1), {"retry_s": "5"}, {"secret": 5}, unknown,
			} {
				bad = append(bad, r.Delivery(flaw))
			}
			ExpectInvalidSubscriptions(hub, bad...)
			for _, patch := range append(bad, Lease(0)) {
				Expect(sub.TryPatch(patch)).To(BeInvalid(), "a patch with %s", Encode(patch))
			}
			// These name no host. A hub may call them malformed, or fail their challenge.
			for _, url := range List("://", "http://[") {
				noURL := r.Delivery(Object{"url": url})
				for _, a := range List(hub.TrySubscribe(noURL), sub.TryPatch(noURL)) {
					Expect(a).To(HaveStatus(400), "%s, with the url %q", a, url)
				}
			}
			unchanged := Object{"lease_s": 300, "delivery": Object{"mode": "webhook", "retry_s": 7}}
			ExpectMembers(sub.Get(), unchanged, "after the refusals")
		})

		It("the hub challenges a URL before it answers, and keeps the URL's own query",
			Check("challenge", "challenge-sent"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				delivery := r.Delivery(Object{"url": r.URL + "?own=a%20b"})
				polled := hub.Subscribe()
				seen := List("")
				for i, act := range []func(){func() { hub.Subscribe(delivery) }, func() { polled.Patch(delivery) }} {
					act()
					queries := r.Challenges()
					Expect(len(queries)).To(BeNumerically(">", i), "the challenges that came before the answer")
					query := queries[len(queries)-1]
					Expect(query.Get("hub.mode")).To(Equal("subscribe"), "hub.mode")
					Expect(query.Get("own")).To(Equal("a b"), "the URL's own parameter")
					Expect(query.Get("hub.challenge")).NotTo(BeElementOf(seen), "hub.challenge")
					seen = append(seen, query.Get("hub.challenge"))
				}
				// The hub may know itself by another URL than ours, but it has to be the one in its pings.
				probe := hub.Subscribe(hub.Only("probe"))
				hub.EmitType("probe")
				base := probe.TakeWake().Hub
				for _, query := range r.Challenges() {
					topic := query.Get("hub.topic")
					if Canonical(topic) != Canonical(base) && Canonical(topic) != Canonical(hub.URL) {
						hub.Fail("hub.topic", hub.URL, topic)
					}
				}
			})

		It("a URL that does not echo the challenge is refused",
			Check("challenge-failed", "challenge-failed"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				hub.Subscribe(r.Delivery(), hub.Only("control"))
				hub.Under("challenge-sent").Expect(r.Challenges()).NotTo(BeEmpty(), "the challenges at a creation")
				before := len(r.Challenges())
				hub.Subscribe(hub.Only("control")).Patch(r.Delivery(Object{"url": r.URL + "?patched=1"}))
				hub.Under("challenge-sent").Expect(r.Challenges()[before:]).NotTo(BeEmpty(),
					"the challenges at a patch")
				sub := hub.Subscribe()
				reply := func(status int, body string) {
					r.OnChallenge(func(w http.ResponseWriter, challenge string) {
						w.WriteHeader(status)
						fmt.Fprint(w, strings.ReplaceAll(body, "<challenge>", challenge))
					})
				}
				for _, wrong := range []struct {
					status int
					body   string
				}{{200, ""}, {200, "ok"}, {200, "<p><challenge></p>"}, {404, "<challenge>"}, {500, "<challenge>"}} {
					reply(wrong.status, wrong.body)
					why := fmt.Sprintf("where the challenge gets %d with %q", wrong.status, wrong.body)
					refused := BeRefused(400, "verification_failed")
					Expect(hub.TrySubscribe(r.Delivery(), hub.Only("refused"))).To(refused, "a creation, %s", why)
					Expect(sub.TryPatch(Merged(r.Delivery(), Interval(9)))).To(refused, "a patch, %s", why)
				}
				ExpectMembers(sub.Get(), Merged(polling, Lease(0), Interval(0)), "after the refused patches")
				hub.ExpectUnlisted(hub.Name("refused"))
				reply(202, "<challenge>")
				Expect(sub.TryPatch(r.Delivery())).To(HaveStatus(200), "a patch, where a 202 echoes the challenge")
			})

		It("a secret that the hub makes is shown once",
			Check("secret-once", "push-secret-once"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				bare := Object{"delivery": Object{"mode": "webhook", "url": r.URL}}
				made, patched, given := hub.Subscribe(bare), hub.Subscribe(), hub.Subscribe(r.Delivery())
				secrets := List(Body[View](made.Made).Delivery.Secret, patched.Patch(bare).Delivery.Secret,
					patched.Patch(bare).Delivery.Secret)
				for _, secret := range secrets {
					encoded, prefixed := strings.CutPrefix(secret, "whsec_")
					key, err := base64.StdEncoding.DecodeString(encoded)
					if !prefixed || err != nil || len(key) < 24 || len(key) > 64 {
						hub.Fail("delivery.secret, where none was given", "whsec_ and the base64 of 24 to 64 bytes",
							fmt.Sprintf("a text of %d characters that is not", len(secret)))
					}
				}
				for _, secret := range secrets {
					Expect(Occurrences(secrets, secret)).To(Equal(1), "how many of three answers showed one secret")
				}

				answers := hub.Pages("/subscriptions", "sub-list")
				for _, sub := range List(made, patched, given) {
					answers = append(answers, sub.Get(), sub.TryPatch(Lease(5)), sub.TryAck(sub.Initial), sub.Resume())
				}
				for _, a := range answers {
					Expect(a).NotTo(Reveal(append(secrets, r.Secret)...), "the answer to %s", a)
				}
			})

		It("a patch moves pushes to another URL and secret at once, or stops them",
			Check("replace", "push-replace"), Takes(1.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				old, fresh := hub.NewReceiver(), hub.NewReceiver()
				sub := hub.SubscribeAndEmit(old.Delivery(Retry(AnHour), MaxAttempts(2)))
				sub.NeedLeaseEnd(old.NeedFirst().Answer(500, "Retry-After", "3600").Wake)

				sub.Patch(fresh.Delivery(Retry(0.1), MaxAttempts(2)))
				moved := fresh.ExpectPush(0, "the new URL, after a patch during an hour's backoff")
				needNewSecret(hub, moved, old.Secret)
				moved.Answer(500)
				fresh.ExpectPush(Seconds(0.1), "a second attempt, since the patch cleared the failure").Answer(200)

				sub.Patch(polling)
				sub.CatchUp()
				hub.Emit()
				fresh.ExpectQuiet("after a patch to polling")
				Expect(len(old.Attempts)).To(Equal(0), "the number of further pushes to the old URL")
				Expect(sub.Poll()).To(BeAPing(), "a wait after the patch to polling")

				sub.Patch(old.Delivery())
				sub.CatchUp()
				hub.Emit()
				old.ExpectPush(0, "the first URL, after a patch back from polling").Answer(200)
			})

		It("a patch that keeps the URL clears the failures and the backoff too",
			Check("replace-same-url", "push-replace"), Takes(0.3), func(ctx SpecContext) {
				hub := Connect(ctx)
				changes := List(Object{}, Object{"secret": NewSecret(32)}, Retry(AnHour-1))
				delivery := Merged(Retry(AnHour), MaxAttempts(2))
				pushEach(hub, len(changes), delivery, nil, func(i int, p pushing, first *Attempt) {
					p.sub.NeedLeaseEnd(first.Answer(500).Wake)
					p.sub.Patch(p.Delivery(delivery, changes[i]))
					why := fmt.Sprintf("after a patch of delivery with the same URL and %d changes", len(changes[i]))
					p.sub.NeedLeaseEnd(p.ExpectPush(0, "the receiver, "+why).Answer(500).Wake)
					Expect(p.sub.View().State).To(Equal("active"), "the state, with one failure "+why)
				})
			})

		pushSendingSpecs()
		pushLimitSpecs()
		pushRetrySpecs()
	})
}

// deliveryTo has this secret in place of the receiver's, or leaves it to the hub to make one.
func deliveryTo(r *Receiver, secret string) Object {
	delivery := Object{"mode": "webhook", "url": r.URL, "retry_s": 0.05}
	if secret != "" {
		delivery["secret"] = secret
	}
	return Object{"delivery": delivery}
}

// needNewSecret blames push-replace for an attempt that is still signed with the secret from before a patch.
func needNewSecret(hub *Hub, a *Attempt, old string) {
	if a.Verify(old) == nil {
		hub.Breaks("push-replace", "the signature after a patch", "one with the new secret", "one with the old secret")
	}
}
