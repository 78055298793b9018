package hub

import (
	"cmp"
	"fmt"
	"mime"
	"net/url"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func pushSendingSpecs() {
	It("a wake is posted as a ping, and any 2xx ends it",
		Check("sent", "push-sent"), Takes(1.6), func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			sub := hub.Subscribe(r.Delivery(Object{"url": r.URL + "?own=1", "retry_s": 0.05}))
			hub.EmitType("other")
			at := sub.Initial
			for _, status := range []int{200, 202, 204, 299} {
				e := hub.Emit()
				a := r.ExpectPush(0, "the receiver, after an event").Answer(status)
				contentType, _, _ := mime.ParseMediaType(a.Header.Get("Content-Type"))
				Expect(contentType).To(Equal("application/json"), "the push's Content-Type")
				Expect(a.Query.Get("own")).To(Equal("1"), "the URL's own parameter")
				want := Ping{Hub: a.Hub, Wake: a.Wake, Subscription: sub.ID, Cursor: at, Pending: 1}
				Expect(a.Ping).To(Equal(want), "the ping")
				r.ExpectQuietFor(QuietSpan/3, fmt.Sprint("after it answered ", status))
				sub.CatchUp()
				at = e.Seq
			}
		})

	It("no other answer ends a wake", Check("only-2xx", "push-sent"), Takes(0.2), func(ctx SpecContext) {
		hub := Connect(ctx)
		statuses := List(300, 304, 401, 404, 409, 429)
		hub.Together(len(statuses), func(i int) {
			r, own := hub.NewReceiver(), fmt.Sprint(statuses[i])
			sub := hub.Subscribe(r.Delivery(Retry(0.05)), hub.Only(own))
			hub.EmitType(own)
			control := r.NeedRetry(sub, r.NeedFirst().Answer(500), Seconds(0.05))
			r.NeedRetry(sub, control.Answer(statuses[i]), Seconds(0.1)).Answer(200)
		})
	})

	It("events that are already pending are pushed", Check("backlog", "push-sent"), func(ctx SpecContext) {
		hub := Connect(ctx)
		created, patched := hub.NewReceiver(), hub.NewReceiver()
		sub, _ := hub.Backlogged(3)
		hub.Subscribe(created.Delivery(), FromStart())
		sub.Patch(patched.Delivery())
		for _, r := range List(created, patched) {
			a := r.ExpectPush(0, "the receiver of a subscription with a backlog").Answer(200)
			Expect(a.Pending).To(Equal(3), "the ping's pending")
		}
	})

	It("a push verifies with the Standard Webhooks library",
		Check("signed", "push-signed"), Takes(0.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, secret := range List(NewSecret(24), NewSecret(64), "") {
				r := hub.NewReceiver()
				sub := hub.Subscribe(deliveryTo(r, secret))
				secret = cmp.Or(secret, Body[View](sub.Made).Delivery.Secret)
				if secret == "" {
					sub.Made.Breaks("push-secret-once", "delivery.secret", "none")
				}
				hub.Emit()
				failed := r.NeedFirst().Answer(500)
				r.ExpectSigned(failed, secret, "a push")
				r.ExpectSigned(r.NeedRetry(sub, failed, 0).Answer(200), secret, "a retry")

				sub.CatchUp()
				sub.Patch(r.Delivery())
				hub.Emit()
				moved := r.NeedFirst().Answer(200)
				needNewSecret(hub, moved, secret)
				r.ExpectSigned(moved, r.Secret, "a push after the secret was patched")
				hub.Delete(sub.Path)
			}
		})

	It("a secret of any length signs, whoever made it, at creation and in a patch, under any owner",
		Check("signed-on-every-path", "push-signed"), func(ctx SpecContext) {
			hub := Connect(ctx)
			owner := hub
			if hub.HasCapabilities() {
				owner = hub.AsSubscriber()
			}
			// The last is no text in any encoding, begins with zeros, and has + and / in its base64.
			binary := "whsec_AAAA" + strings.Repeat("+/+/", 8) + "AA=="
			secrets := List("", NewSecret(24), NewSecret(25), NewSecret(63), NewSecret(64), binary)
			hub.Together(len(secrets), func(i int) {
				r, own := hub.NewReceiver(), fmt.Sprint(i)
				expectSignedWith := func(given string, answer *Answer, why string) {
					secret := cmp.Or(given, Body[View](answer).Delivery.Secret)
					if secret == "" {
						answer.Breaks("push-secret-once", "delivery.secret", "none")
					}
					hub.EmitType(own)
					r.ExpectSigned(r.NeedFirst().Answer(200), secret, why)
				}
				sub := owner.Subscribe(deliveryTo(r, secrets[i]), hub.Only(own))
				expectSignedWith(secrets[i], sub.Made, "a push with the secret from the creation")
				sub.CatchUp()
				next := secrets[(i+1)%len(secrets)]
				patched := sub.TryPatch(deliveryTo(r, next)).Need("push-replace", 200)
				expectSignedWith(next, patched, "a push with the secret from a patch")
			})
		})

	It("a push and its retry go to the URL as it was given",
		Check("whole-url", "push-sent"), func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			const path = "/In/Box/"
			query := url.Values{"Twice": {"1", "2"}, "empty": {""}, "text": {"a&b=c+d%20é"}}
			delivery := r.Delivery(Retry(0.05), Object{"url": r.URL + path + "?" + query.Encode()})
			sub := hub.SubscribeAndEmit(delivery)
			first := r.NeedFirst().Answer(500)
			for _, a := range List(first, r.NeedRetry(sub, first, Seconds(0.05)).Answer(200)) {
				Expect(a.Path).To(HaveSuffix(path), "the path of an attempt")
				Expect(a.Query).To(Equal(query), "the query of an attempt")
			}
			for _, challenged := range r.Challenges() {
				for name, values := range SortedMembers(query) {
					hub.Under("challenge-sent").Expect(challenged[name]).To(Equal(values),
						"the URL's own parameter %s, in the challenge", name)
				}
			}
		})

	It("a retry keeps its ids and has a fresh timestamp; a new wake has new ids",
		Check("ids", "push-wake-id"), Takes(1.1), func(ctx SpecContext) {
			hub := Connect(ctx)
			id := func(a *Attempt) string { return a.Header.Get("webhook-id") }
			stamp := func(a *Attempt) string { return a.Header.Get("webhook-timestamp") }
			r, sub, first := hub.Pushing(Retry(1.1))
			retry := r.NeedRetry(sub, first.Answer(500), Seconds(1.1)).Answer(200)
			Expect(id(first)).NotTo(BeEmpty(), "webhook-id")
			Expect(id(retry)).To(Equal(id(first)), "the retry's webhook-id")
			Expect(retry.Wake).To(Equal(first.Wake), "the retry's wake")
			if retry.Arrived.Sub(first.Answered) > time.Second {
				Expect(stamp(retry)).NotTo(Equal(stamp(first)), "the retry's webhook-timestamp, a second later")
			}
			ExpectMembers(sub.Get(), Object{"unanswered_wakes": 1}, "after a push and its retry")

			sub.Release(retry.Wake).Need("push-lease", 204)
			next := r.NeedPush("push-lease", 0).Answer(200)
			Expect(id(next)).NotTo(Equal(id(first)), "the next wake's webhook-id")
			Expect(next.Wake).NotTo(Equal(first.Wake), "the next wake's id")
		})
}
