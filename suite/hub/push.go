package hub

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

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
					{polling, polling},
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
			bad := Each[any]("delivery", "webhook", Object{}, Object{"mode": "webhook"})
			unprefixed, notBase64 := strings.TrimPrefix(NewSecret(32), "whsec_"), "whsec_"+strings.Repeat("!", 44)
			for _, flaw := range []Object{
				{"mode": "email"}, Retry(0), Retry(3600.5), MaxAttempts(0), MaxAttempts(1001), {"max_attempts": 1.5},
				{"secret": NewSecret(23)}, {"secret": NewSecret(65)}, {"secret": unprefixed}, {"secret": notBase64},
				unknown,
			} {
				bad = append(bad, r.Delivery(flaw))
			}
			ExpectInvalidSubscriptions(hub, bad...)
			for _, patch := range append(bad, Lease(0)) {
				Expect(sub.TryPatch(patch)).To(BeInvalid(), "a patch with %s", Encode(patch))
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
				sub.NeedLeaseEnd(old.NeedFirst().Answer(500).Wake)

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

		It("pushes wait for the batch window and the interval",
			Check("timed-limits", "push-limits"), Takes(2), func(ctx SpecContext) {
				hub := Connect(ctx)
				const limit = time.Second
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(), BatchWindow(limit.Seconds()), Interval(limit.Seconds()))
				began := time.Now()
				hub.Emit()
				first := r.ExpectPush(limit, "the receiver, after the batch window").Answer(200)
				Expect(first.Arrived.Sub(began)).To(LastAtLeast(limit), "the time from the event to the push")
				sub.Release(first.Wake)
				second := r.ExpectPush(limit, "the receiver, after the interval").Answer(200)
				Expect(second.Arrived.Sub(began)).To(LastAtLeast(2*limit), "the time from the event to the second push")
			})

		It("pushes and the mailbox spend one budget",
			Check("budget", "push-limits"), Takes(1.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.SubscribeAndEmit(Budget(2, AnHour))
				sub.TakeWake()
				sub.Patch(r.Delivery())
				r.NeedFirst().Answer(200)
				sub.CatchUp()
				hub.Emit()
				r.ExpectQuiet("once a wait and a push have spent the budget of 2")
				Expect(sub.Poll()).To(BeNoWake(), "a wait")
				ExpectMembers(sub.Get(), Object{"unanswered_wakes": 0}, "while the budget is spent")
				sub.Patch(Budget(3, AnHour))
				r.ExpectPush(0, "the receiver, after the budget was raised").Answer(200)
			})

		It("unanswered pushes park the subscription, and resume brings them back",
			Check("parks", "push-limits"), Takes(1.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, first := hub.Pushing(nil, ParkLimit(2), Lease(0.2))
				first.Answer(200)
				r.ExpectPush(Seconds(0.2), "the receiver, after the first lease expired").Answer(200)
				r.ExpectQuiet("after two unanswered pushes, with a park_after of 2")
				sub.ExpectParking("no_progress", "after two unanswered pushes")
				sub.NeedResume()
				r.ExpectPush(0, "the receiver, after resume").Answer(200)
			})

		It("a push waits for a running lease, and holds one of its own",
			Check("waits-for-lease", "push-lease"), Takes(1.4), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub, _, wake := hub.Leased(1)
				sub.Patch(r.Delivery())
				r.ExpectQuiet("while a wake from the mailbox holds the lease")
				sub.Release(wake).Need("lease-release", 204)

				a := r.ExpectPush(0, "the receiver, after that lease was released")
				Expect(sub.Poll()).To(BeNoWake(), "a wait while the attempt is in flight")
				a.Answer(200)
				sub.GiveHubTime()
				Expect(sub.Poll()).To(BeNoWake(), "a wait after the attempt's 200")
				Expect(sub.Renew(a.Wake)).To(HaveStatus(204), "renewing with the push's wake")
			})

		It("a retry waits for the lease of a wake from the mailbox",
			Check("retry-waits-for-lease", "push-lease"), Takes(2.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.WithRoom(time.Second, func(backoff time.Duration) bool {
					r, sub, failed := hub.Pushing(Retry(min(backoff.Seconds(), AnHour)), Lease(86400))
					failed.Answer(500)
					var a *Answer
					// Renewing would not do to see the lease end, since the retry holds the next one under the same id.
					woken := hub.WaitUntil(func() bool {
						a = sub.Poll()
						return a.Status == 200 || len(r.Attempts) > 0
					})
					Expect(woken).To(BeTrue(), "whether the mailbox or a retry got the wake after a failure")
					if a.Status != 200 {
						hub.Delete(sub.Path)
						return false
					}
					untilRetry := max(0, time.Until(failed.Answered.Add(backoff)))
					r.ExpectQuietFor(untilRetry+QuietSpan, "while a wake from the mailbox holds the lease")
					sub.Release(Body[Ping](a).Wake).Need("lease-release", 204)
					r.ExpectPush(0, "the receiver, after that lease was released").Answer(200)
					return true
				})
			})

		It("a failure ends the attempt's lease, and a 2xx does not bring back one that ended",
			Check("lease-ends", "push-lease"), func(ctx SpecContext) {
				hub := Connect(ctx)
				failing, slow := hub.NewReceiver(), hub.NewReceiver()
				failed := hub.Subscribe(failing.Delivery(Retry(AnHour)))
				released := hub.SubscribeAndEmit(slow.Delivery())
				failed.NeedLeaseEnd(failing.NeedFirst().Answer(500).Wake)
				Expect(failed.Poll()).To(BeAPing(), "a wait during the backoff")

				a := slow.NeedFirst()
				Expect(released.Release(a.Wake)).To(HaveStatus(204), "a release while the attempt is in flight")
				a.Answer(200)
				slow.ExpectPush(0, "the receiver, after a release and then a 200").Answer(200)
			})

		It("a subscription has one attempt in flight",
			Check("one-attempt", "push-one-attempt"), Takes(1.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, _, a := hub.Pushing(nil, Lease(0.1))
				hub.Emit()
				if r.StrayWithin(QuietSpan) != nil {
					if !a.IsOver(QuietSpan) {
						hub.Fail("the receiver, while it has not answered and the lease has expired",
							"no second attempt", "a second attempt")
					}
					return
				}
				a.Answer(200)
				r.NeedPush("push-lease", 0).Answer(200)
			})

		It("an attempt that gets no answer is given up after 15 to 30 s",
			Check("attempt-timeout", "push-timeout"), Takes(30), Long, func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				hub.Subscribe(r.Delivery())
				began := time.Now()
				hub.Emit()
				a := r.NeedFirst()
				select {
				case <-a.Ended:
					Expect(time.Since(began)).To(LastAtLeast(15*time.Second), "the time until the hub hung up")
				case <-time.After(30*time.Second + hub.Slack):
					hub.Fail("an attempt that gets no answer", "the hub hangs up within 30s", "it is still waiting")
				case <-hub.Context().Done():
					hub.Abandon()
				}
			})

		It("slow receivers delay no other subscription and no emit",
			Check("slow-receiver", "push-isolated"), func(ctx SpecContext) {
				hub := Connect(ctx)
				slow, quick := hub.NewReceiver(), hub.NewReceiver()
				hub.Subscribe(quick.Delivery(), hub.Only("quick"))
				emitPromptly := func(name string) {
					if a, err := hub.Try(EmitRequest(hub.Draft(hub.OfType(name))), 0); err != nil {
						hub.Get("/info")
						Expect(a).To(HaveStatus(201), "an emit while a receiver does not answer")
					}
				}
				var oldest *Attempt
				for _, own := range List("0", "1", "2") {
					hub.Subscribe(slow.Delivery(), hub.Only(own))
					emitPromptly(own)
					if oldest == nil {
						oldest = slow.NeedFirst()
					} else {
						slow.ExpectPush(0, "a subscription's receiver, while another does not answer")
					}
					emitPromptly(own)
				}
				emitPromptly("quick")
				quick.ExpectPush(0, "a subscription's receiver, while three others do not answer").Answer(200)
				if oldest.IsOver(time.Millisecond) {
					hub.Inconclusive("the hub gave up its first attempt before the last was sent, " +
						"so a delay would not show")
				}
			})

		It("a failure is retried after retry_s, which doubles",
			Check("retry", "push-retry"), Takes(2.1), func(ctx SpecContext) {
				hub := Connect(ctx)
				delay := 300 * time.Millisecond
				r, sub, a := hub.Pushing(Retry(delay.Seconds()))
				for _, status := range []int{500, 404, 429} {
					// Neither a shorter Retry-After nor a new event cuts the backoff short.
					failed := a.Answer(status, "Retry-After", "0")
					hub.Emit()
					a = r.NeedRetry(sub, failed, delay)
					Expect(a.Arrived.Sub(failed.Answered)).To(LastAtLeast(delay), "the delay after a %d", status)
					delay *= 2
				}
				a.Answer(200)
			})

		It("an attempt whose connection breaks is retried",
			Check("broken-connection", "push-retry"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, first := hub.Pushing(Retry(0.05))
				r.NeedRetry(sub, first.Answer(HangUp), Seconds(0.05)).Answer(200)
			})

		// Unlike a span of real time, this cannot be stretched to look long enough by a busy machine.
		It("the second delay is twice retry_s, by the hub's clock",
			Check("retry-doubles-by-clock", "push-retry"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, first := hub.Pushing(Retry(1000))
				sub.NeedLeaseEnd(first.Answer(500).Wake)
				hub.Advance(1100 * time.Second)
				sub.NeedLeaseEnd(r.ExpectPush(0, "the receiver, 1100 s after the first failure").Answer(500).Wake)
				hub.Advance(1500 * time.Second)
				r.ExpectQuietFor(0, "1500 s after the second failure, with a retry_s of 1000")
				hub.Advance(600 * time.Second)
				r.ExpectPush(0, "the receiver, 2100 s after the second failure").Answer(200)
			})

		It("the delay stops doubling at an hour",
			Check("retry-cap", "push-retry"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, a := hub.Pushing(Retry(3000))
				for range 2 {
					sub.NeedLeaseEnd(a.Answer(500).Wake)
					hub.Advance(time.Hour + time.Minute)
					a = r.ExpectPush(0, "the receiver, just over an hour after a failure")
				}
				a.Answer(200)
			})

		It("a retry waits for a Retry-After in seconds",
			Check("retry-after", "push-retry-after"), Takes(2), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, first := hub.Pushing(Retry(0.05))
				retry := r.NeedRetry(sub, first.Answer(429, "Retry-After", "2"), 2*time.Second).Answer(200)
				delay := retry.Arrived.Sub(first.Answered)
				Expect(delay).To(LastAtLeast(2*time.Second), "the time from Retry-After: 2 to the retry")
				expectHourOfPatience(hub, "3600")
			})

		It("a retry waits for a Retry-After that is a date",
			Check("retry-after-date", "push-retry-after"), Takes(4), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, first := hub.Pushing(Retry(0.05))
				// The date is by the hub's clock. Its Date header is in whole seconds and may be a second stale.
				asked := sub.Get()
				now, err := http.ParseTime(asked.ResponseHeader.Get("Date"))
				if err != nil {
					now = asked.Sent.Truncate(time.Second)
				}
				dateIn := func(d time.Duration) string { return now.Add(d).UTC().Format(http.TimeFormat) }
				first.Answer(503, "Retry-After", dateIn(4*time.Second), "Date", dateIn(0))
				delay := r.NeedRetry(sub, first, 4*time.Second).Answer(200).Arrived.Sub(asked.Began)
				Expect(delay).To(LastAtLeast(2*time.Second), "the time until the retry, for a date 4 s ahead")
				expectHourOfPatience(hub, dateIn(time.Hour))
			})

		It("retries stop once nothing is pending",
			Check("retries-stop", "push-retry-stops"), Takes(1.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, a := hub.Pushing(Retry(0.1))
				sub.CatchUp()
				a.Answer(500)
				r.ExpectQuiet("after a failure, with everything acked")
				hub.Emit()
				r.ExpectPush(0, "the receiver, after a new event").Answer(200)
			})

		It("a retry that is already scheduled is dropped once nothing is pending",
			Check("scheduled-retry-stops", "push-retry-stops"), Takes(2.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.WithRoom(time.Second, func(backoff time.Duration) bool {
					r, sub, failed := hub.Pushing(Retry(min(backoff.Seconds(), AnHour)))
					failed.Answer(500)
					sub.GiveHubTime()
					sub.CatchUp()
					if time.Since(failed.Answered) >= backoff-ClockGrain {
						hub.Delete(sub.Path)
						return false
					}
					untilRetry := time.Until(failed.Answered.Add(backoff))
					r.ExpectQuietFor(untilRetry+QuietSpan, "after everything was acked during the backoff")
					hub.Emit()
					r.ExpectPush(0, "the receiver, after a new event").Answer(200)
					return true
				})
			})

		It("max_attempts failures in a row park the subscription, and resume starts afresh",
			Check("gives-up", "push-gives-up"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Retry(0.05), MaxAttempts(3)))
				e := hub.Emit()
				for _, when := range []string{"at first", "after resume"} {
					for n := 1; n <= 3; n++ {
						r.ExpectPush(Seconds(0.2), fmt.Sprintf("attempt %d of 3, %s", n, when)).Answer(500)
					}
					sub.ExpectParking("delivery_failed", "after three failures")
					Expect(len(r.Attempts)).To(Equal(0), "the number of attempts beyond max_attempts")
					sub.ExpectPending("while it is parked", e)
					sub.NeedResume()
				}
			})

		It("every way to unpark clears the failures, whatever had parked it",
			Check("unparking-clears-failures", "push-gives-up"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				unparkings := append(List(func(sub *Subscription, _ Event) { sub.NeedResume() }), waysPastAnEvent...)
				lastAnswers := List(500, 410)
				hub.Together(len(unparkings)*len(lastAnswers), func(i int) {
					own, r := fmt.Sprint(i), hub.NewReceiver()
					p := pushing{r, hub.Subscribe(r.Delivery(Retry(0.05), MaxAttempts(2)), hub.Only(own))}
					oldest := hub.EmitType(own)
					hub.EmitType(own)
					p.sub.Read()
					p.NeedRetry(p.sub, p.NeedFirst().Answer(500), 0).Answer(lastAnswers[i/len(unparkings)])
					if !hub.WaitUntil(p.sub.IsParked) {
						return // other checks report that
					}
					unparkings[i%len(unparkings)](p.sub, oldest)
					failed := p.NeedPush("push-limits", 0).Answer(500)
					p.needRetryUnlessParked(failed, 0, "after one of two allowed failures since it was unparked").Answer(200)
				})
			})

		It("only failures in a row count",
			Check("success-clears-failures", "push-gives-up"), Takes(0.8), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, a := hub.Pushing(Merged(Retry(0.05), MaxAttempts(2)))
				for range 3 {
					a.Answer(500)
					success := r.ExpectPush(Seconds(0.1), "the retry after one of two allowed failures").Answer(200)
					sub.GiveHubTime()
					sub.Release(success.Wake).Need("push-lease", 204)
					a = r.ExpectPush(0, "the next wake, after a success")
				}
				a.Answer(200)
			})

		It("a 410 parks the subscription at once", Check("gone", "push-gone"), Takes(1.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			sub := hub.Subscribe(r.Delivery(Retry(0.05)))
			e := hub.Emit()
			r.NeedFirst().Answer(410)
			r.ExpectQuiet("after it answered 410")
			sub.ExpectParking("gone", "after a 410")
			sub.ExpectPending("while it is parked", e)
		})

		It("redirects are never followed", Check("no-redirect", "push-no-redirect"), Takes(0.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			r, elsewhere := hub.NewReceiver(), hub.NewReceiver()
			misled := func() int { return len(elsewhere.Challenges()) + len(elsewhere.Attempts) }
			statuses := []int{302, 307, 301, 308, 303}
			sub := hub.SubscribeAndEmit(r.Delivery(Retry(0.02)))
			a := r.NeedFirst()
			for _, status := range statuses {
				a.Answer(status, "Location", elsewhere.URL)
				hub.WaitUntil(func() bool { return len(r.Attempts)+misled() > 0 })
				Expect(misled()).To(Equal(0), "the requests to the URL that the %d to an attempt named", status)
				a = r.NeedRetry(sub, a, 0)
			}
			a.Answer(200)

			for _, status := range statuses {
				r.OnChallenge(func(w http.ResponseWriter, challenge string) {
					w.Header().Set("Location", elsewhere.URL+"?hub.challenge="+url.QueryEscape(challenge))
					w.WriteHeader(status)
				})
				hub.TrySubscribe(r.Delivery())
				sub.TryPatch(r.Delivery())
				Expect(misled()).To(Equal(0), "the requests to the URL that the %d to a challenge named", status)
			}
		})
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

// expectHourOfPatience asks for a pause that, unlike one of seconds, no delay of a busy machine can be taken for.
func expectHourOfPatience(hub *Hub, retryAfter string) {
	r := hub.NewReceiver()
	sub := hub.Subscribe(r.Delivery(Retry(0.01)), hub.Only("patient"))
	hub.EmitType("patient")
	failed := r.NeedFirst().Answer(503, "Retry-After", retryAfter)
	r.AwaitFailure(sub, failed)
	r.ExpectQuietFor(200*time.Millisecond, "in the hour after it answered with Retry-After: "+retryAfter)
}

// needNewSecret blames push-replace for an attempt that is still signed with the secret from before a patch.
func needNewSecret(hub *Hub, a *Attempt, old string) {
	if a.Verify(old) == nil {
		hub.Breaks("push-replace", "the signature after a patch", "one with the new secret", "one with the old secret")
	}
}
