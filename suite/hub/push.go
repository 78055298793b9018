package hub

import (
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
					return Object{"delivery": Object{"mode": "webhook", "url": r.URL,
						"retry_s": retryS, "max_attempts": attempts}}
				}
				ExpectMembers(hub.Subscribe(r.Delivery()).Get(),
					Merged(shown(5, 12), Object{"lease_s": 300}), "of a new push subscription")

				sub := hub.Subscribe()
				ExpectMembers(sub.Get(), polling, "by default")
				for _, step := range []struct{ patch, want Object }{
					{r.Delivery(Object{"retry_s": 3600, "max_attempts": 1000}),
						Merged(shown(3600, 1000), Object{"lease_s": 300})},
					{Object{"lease_s": 7}, Merged(shown(3600, 1000), Object{"lease_s": 7})},
					{r.Delivery(Object{"retry_s": 0.25, "max_attempts": 1}),
						Merged(shown(0.25, 1), Object{"lease_s": 7})},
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
			sub := hub.Subscribe(r.Delivery(Object{"retry_s": 7}))
			bad := List(Object{"delivery": "webhook"}, Object{"delivery": Object{}},
				Object{"delivery": Object{"mode": "webhook"}})
			for _, flaw := range []Object{{"mode": "email"}, {"retry_s": 0}, {"retry_s": 3600.5},
				{"max_attempts": 0}, {"max_attempts": 1001}, {"max_attempts": 1.5},
				{"secret": NewSecret(23)}, {"secret": NewSecret(65)},
				{"secret": strings.TrimPrefix(NewSecret(32), "whsec_")},
				{"secret": "whsec_" + strings.Repeat("!", 44)}, {"wakespec_unknown": 1}} {
				bad = append(bad, r.Delivery(flaw))
			}
			ExpectInvalidSubscriptions(hub, bad...)
			for _, patch := range append(bad, Object{"lease_s": 0}) {
				Expect(sub.TryPatch(patch)).To(BeInvalid(), "a patch with %s", Encode(patch))
			}
			ExpectMembers(sub.Get(), Object{"lease_s": 300, "delivery": Object{"mode": "webhook", "retry_s": 7}},
				"after the refusals")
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
				probe := hub.Subscribe(OnlyTypes(hub.Name("probe")))
				hub.Emit(hub.OfType("probe"))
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
				hub.Subscribe(r.Delivery(), OnlyTypes(hub.Name("control")))
				hub.Under("challenge-sent").Expect(r.Challenges()).NotTo(BeEmpty(), "the challenges at a creation")
				before := len(r.Challenges())
				hub.Subscribe(OnlyTypes(hub.Name("control"))).Patch(r.Delivery(Object{"url": r.URL + "?patched=1"}))
				hub.Under("challenge-sent").Expect(r.Challenges()[before:]).NotTo(BeEmpty(),
					"the challenges at a patch")
				sub := hub.Subscribe()
				for _, wrong := range []struct {
					status int
					body   string
				}{{200, ""}, {200, "ok"}, {200, "<p>%s</p>"}, {404, "%s"}, {500, "%s"}} {
					r.OnChallenge(func(w http.ResponseWriter, challenge string) {
						w.WriteHeader(wrong.status)
						fmt.Fprint(w, strings.ReplaceAll(wrong.body, "%s", challenge))
					})
					why := fmt.Sprintf("where the challenge gets %d with %q", wrong.status,
						strings.ReplaceAll(wrong.body, "%s", "<challenge>"))
					Expect(hub.Post("/subscriptions", hub.Request(r.Delivery(), OnlyTypes(hub.Name("refused"))))).
						To(BeRefused(400, "verification_failed"), "a creation, %s", why)
					Expect(sub.TryPatch(Merged(r.Delivery(), Object{"min_interval_s": 9}))).
						To(BeRefused(400, "verification_failed"), "a patch, %s", why)
				}
				ExpectMembers(sub.Get(), Merged(polling, Object{"lease_s": 0, "min_interval_s": 0}),
					"after the refused patches")
				for _, page := range hub.Pages("/subscriptions", "sub-list") {
					Expect(page).NotTo(Mention(hub.Name("refused")), "the list, after a subscription was refused")
				}
				r.OnChallenge(func(w http.ResponseWriter, challenge string) {
					w.WriteHeader(http.StatusAccepted)
					fmt.Fprint(w, challenge)
				})
				Expect(sub.TryPatch(r.Delivery())).To(HaveStatus(200),
					"a patch, where the challenge gets 202 with the challenge")
			})

		It("a secret that the hub makes is shown once",
			Check("secret-once", "push-secret-once"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				bare := Object{"delivery": Object{"mode": "webhook", "url": r.URL}}
				made, patched, given := hub.Subscribe(bare), hub.Subscribe(), hub.Subscribe(r.Delivery())
				secrets := List(Body[View](made.Made).Delivery.Secret, patched.Patch(bare).Delivery.Secret)
				for _, secret := range secrets {
					encoded, prefixed := strings.CutPrefix(secret, "whsec_")
					key, err := base64.StdEncoding.DecodeString(encoded)
					if !prefixed || err != nil || len(key) < 24 || len(key) > 64 {
						hub.Fail("delivery.secret, where none was given", "whsec_ and the base64 of 24 to 64 bytes",
							fmt.Sprintf("a text of %d characters that is not", len(secret)))
					}
				}
				Expect(secrets[1]).NotTo(Equal(secrets[0]), "the secret of a second subscription")

				answers := hub.Pages("/subscriptions", "sub-list")
				for _, sub := range List(made, patched, given) {
					answers = append(answers, sub.Get(), sub.TryPatch(Object{"lease_s": 5}),
						sub.TryAck(sub.Initial), sub.Resume())
				}
				for _, a := range answers {
					Expect(a).NotTo(Reveal(append(secrets, r.Secret)...), "the answer to %s", a)
				}
			})

		It("a patch moves pushes to another URL and secret at once, or stops them",
			Check("replace", "push-replace"), Takes(1.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				old, fresh := hub.NewReceiver(), hub.NewReceiver()
				sub := hub.Subscribe(old.Delivery(Object{"retry_s": AnHour, "max_attempts": 2}))
				hub.Emit()
				sub.NeedLeaseEnd(old.NeedFirst().Answer(500).Wake)

				sub.Patch(fresh.Delivery(Object{"retry_s": 0.1, "max_attempts": 2}))
				moved := fresh.ExpectPush(0, "the new URL, after a patch during an hour's backoff")
				if moved.Verify(old.Secret) == nil {
					hub.Fail("the signature of the push to the new URL",
						"one with the new secret", "one with the old secret")
				}
				moved.Answer(500)
				fresh.ExpectPush(Seconds(0.1),
					"a second attempt, since the patch cleared the earlier failure").Answer(200)

				sub.Patch(polling)
				sub.CatchUp()
				hub.Emit()
				fresh.ExpectQuiet("after a patch to polling")
				Expect(len(old.Attempts)).To(Equal(0), "the number of further pushes to the old URL")
				Expect(sub.Poll()).To(BeAPing(), "a wait after the patch to polling")
			})

		It("a wake is posted as a ping, and any 2xx ends it",
			Check("sent", "push-sent"), Takes(1.6), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"url": r.URL + "?own=1", "retry_s": 0.05}))
				hub.Emit(hub.OfType("other"))
				at := sub.Initial
				for _, status := range []int{200, 202, 204, 299} {
					e := hub.Emit()
					a := r.ExpectPush(0, "the receiver, after an event").Answer(status)
					contentType, _, _ := mime.ParseMediaType(a.Header.Get("Content-Type"))
					Expect(contentType).To(Equal("application/json"), "the push's Content-Type")
					Expect(a.Query.Get("own")).To(Equal("1"), "the URL's own parameter")
					Expect(a.Ping).
						To(Equal(Ping{Hub: a.Hub, Wake: a.Wake, Subscription: sub.ID, Cursor: at, Pending: 1}),
							"the ping")
					if r.StrayWithin(QuietSpan/3) != nil {
						hub.Fail(fmt.Sprintf("the receiver, after it answered %d", status), "no further push", "a push")
					}
					sub.CatchUp()
					at = e.Seq
				}
			})

		It("no other answer ends a wake", Check("only-2xx", "push-sent"), Takes(0.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			statuses := List(300, 304, 401, 404, 409, 429)
			hub.Together(len(statuses), func(i int) {
				r, own := hub.NewReceiver(), hub.OfType(fmt.Sprint(statuses[i]))
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.05}), OnlyTypes(own["type"].(string)))
				hub.Emit(own)
				control := r.NeedRetry(sub, r.NeedFirst().Answer(500), Seconds(0.05))
				r.NeedRetry(sub, control.Answer(statuses[i]), Seconds(0.1)).Answer(200)
			})
		})

		It("events that are already pending are pushed", Check("backlog", "push-sent"), func(ctx SpecContext) {
			hub := Connect(ctx)
			created, patched := hub.NewReceiver(), hub.NewReceiver()
			sub := hub.Subscribe()
			hub.EmitSeveral(3)
			hub.Subscribe(created.Delivery(), Object{"from": "start"})
			sub.Patch(patched.Delivery())
			for _, r := range List(created, patched) {
				Expect(r.ExpectPush(0, "the receiver of a subscription with a backlog").Answer(200).Pending).
					To(Equal(3), "the ping's pending")
			}
		})

		It("a push verifies with the Standard Webhooks library",
			Check("signed", "push-signed"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				for _, secret := range List(NewSecret(24), NewSecret(64), "") {
					r := hub.NewReceiver()
					delivery := Object{"mode": "webhook", "url": r.URL, "retry_s": 0.05}
					if secret != "" {
						delivery["secret"] = secret
					}
					sub := hub.Subscribe(Object{"delivery": delivery})
					if secret == "" {
						if secret = Body[View](sub.Made).Delivery.Secret; secret == "" {
							sub.Made.Breaks("push-secret-once", "delivery.secret", "none")
						}
					}
					hub.Emit()
					failed := r.NeedFirst().Answer(500)
					r.ExpectSigned(failed, secret, "a push")
					r.ExpectSigned(r.NeedRetry(sub, failed, 0).Answer(200), secret, "a retry")

					sub.CatchUp()
					sub.Patch(r.Delivery())
					hub.Emit()
					moved := r.NeedFirst().Answer(200)
					if moved.Verify(secret) == nil {
						hub.Breaks("push-replace", "the signature after a patch",
							"one with the new secret", "one with the old secret")
					}
					r.ExpectSigned(moved, r.Secret, "a push after the secret was patched")
					hub.Delete(sub.Path)
				}
			})

		It("a retry keeps its ids and has a fresh timestamp; a new wake has new ids",
			Check("ids", "push-wake-id"), Takes(1.1), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 1.1}))
				hub.Emit()
				first := r.NeedFirst().Answer(500)
				retry := r.NeedRetry(sub, first, Seconds(1.1)).Answer(200)
				Expect(first.Header.Get("webhook-id")).NotTo(Equal(""), "webhook-id")
				Expect(retry.Header.Get("webhook-id")).To(Equal(first.Header.Get("webhook-id")),
					"the retry's webhook-id")
				Expect(retry.Wake).To(Equal(first.Wake), "the retry's wake")
				if retry.Arrived.Sub(first.Answered) > time.Second {
					Expect(retry.Header.Get("webhook-timestamp")).NotTo(Equal(first.Header.Get("webhook-timestamp")),
						"the retry's webhook-timestamp, over a second later")
				}
				ExpectMembers(sub.Get(), Object{"unanswered_wakes": 1}, "after a push and its retry")

				sub.Release(retry.Wake).Need("push-lease", http.StatusNoContent)
				next := r.NeedPush("push-lease", 0).Answer(200)
				Expect(next.Header.Get("webhook-id")).NotTo(Equal(first.Header.Get("webhook-id")),
					"the next wake's webhook-id")
				Expect(next.Wake).NotTo(Equal(first.Wake), "the next wake's id")
			})

		It("pushes wait for the batch window and the interval",
			Check("timed-limits", "push-limits"), Takes(2), func(ctx SpecContext) {
				hub := Connect(ctx)
				const limit = time.Second
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(),
					Object{"batch_window_s": limit.Seconds(), "min_interval_s": limit.Seconds()})
				began := time.Now()
				hub.Emit()
				first := r.ExpectPush(limit, "the receiver, after the batch window").Answer(200)
				Expect(first.Arrived.Sub(began)).To(LastAtLeast(limit), "the time from the event to the push")
				sub.Release(first.Wake)
				Expect(r.ExpectPush(limit, "the receiver, after the interval").Answer(200).Arrived.Sub(began)).
					To(LastAtLeast(2*limit), "the time from the event to the second push")
			})

		It("pushes and the mailbox spend one budget",
			Check("budget", "push-limits"), Takes(1.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(Budget(2, AnHour))
				hub.Emit()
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
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(), Object{"park_after": 2, "lease_s": 0.2})
				hub.Emit()
				r.NeedFirst().Answer(200)
				r.ExpectPush(Seconds(0.2), "the receiver, after the first lease expired").Answer(200)
				r.ExpectQuiet("after two unanswered pushes, with a park_after of 2")
				sub.ExpectParking("no_progress", "after two unanswered pushes")
				sub.Resume().Need("unpark-resume", http.StatusOK)
				r.ExpectPush(0, "the receiver, after resume").Answer(200)
			})

		It("a push waits for a running lease, and holds one of its own",
			Check("waits-for-lease", "push-lease"), Takes(1.4), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub, _, wake := hub.Leased(1)
				sub.Patch(r.Delivery())
				r.ExpectQuiet("while a wake from the mailbox holds the lease")
				sub.Release(wake).Need("lease-release", http.StatusNoContent)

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
					r := hub.NewReceiver()
					sub := hub.Subscribe(r.Delivery(Object{"retry_s": min(backoff.Seconds(), AnHour)}),
						Object{"lease_s": 86400})
					hub.Emit()
					failed := r.NeedFirst().Answer(500)
					var a *Answer
					// Renewing would not do to see the lease end, since the retry holds the next one under the same id.
					woken := hub.WaitUntil(func() bool {
						a = sub.Poll()
						return a.Status == http.StatusOK || len(r.Attempts) > 0
					})
					Expect(woken).To(BeTrue(), "whether the mailbox or a retry got the wake after a failure")
					if a.Status != http.StatusOK {
						hub.Delete(sub.Path)
						return false
					}
					if r.StrayWithin(max(0, time.Until(failed.Answered.Add(backoff)))+QuietSpan) != nil {
						hub.Fail("the receiver, while a wake from the mailbox holds the lease", "no retry", "a retry")
					}
					sub.Release(Body[Ping](a).Wake).Need("lease-release", http.StatusNoContent)
					r.ExpectPush(0, "the receiver, after that lease was released").Answer(200)
					return true
				})
			})

		It("a failure ends the attempt's lease, and a 2xx does not bring back one that ended",
			Check("lease-ends", "push-lease"), func(ctx SpecContext) {
				hub := Connect(ctx)
				failing, slow := hub.NewReceiver(), hub.NewReceiver()
				failed := hub.Subscribe(failing.Delivery(Object{"retry_s": AnHour}))
				released := hub.Subscribe(slow.Delivery())
				hub.Emit()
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
				r := hub.NewReceiver()
				hub.Subscribe(r.Delivery(), Object{"lease_s": 0.1})
				hub.Emit()
				a := r.NeedFirst()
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
				hub.Subscribe(quick.Delivery(), OnlyTypes(hub.Name("quick")))
				promptly := func(body Object) {
					if a, err := hub.Try(EmitRequest(body), 0); err != nil {
						hub.Get("/info")
						Expect(a).To(HaveStatus(201), "an emit while a receiver does not answer")
					}
				}
				var stuck []*Attempt
				for i := range 3 {
					own := hub.OfType(fmt.Sprint(i))
					hub.Subscribe(slow.Delivery(), OnlyTypes(own["type"].(string)))
					promptly(own)
					if i == 0 {
						stuck = append(stuck, slow.NeedFirst())
					} else {
						stuck = append(stuck,
							slow.ExpectPush(0, "a subscription's receiver, while another does not answer"))
					}
					promptly(own)
				}
				promptly(hub.OfType("quick"))
				quick.ExpectPush(0, "a subscription's receiver, while three others do not answer").Answer(200)
				if stuck[0].IsOver(time.Millisecond) {
					hub.Inconclusive("the hub gave up its first attempt before the last was sent, " +
						"so a delay would not show")
				}
			})

		It("a failure is retried after retry_s, which doubles",
			Check("retry", "push-retry"), Takes(2.1), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				delay := 300 * time.Millisecond
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": delay.Seconds()}))
				hub.Emit()
				a := r.NeedFirst()
				for _, status := range []int{500, 404, 429} {
					// Neither a shorter Retry-After nor a new event cuts the backoff short.
					failed := a.Answer(status, "Retry-After", "0")
					hub.Emit()
					a = r.NeedRetry(sub, failed, delay)
					Expect(a.Arrived.Sub(failed.Answered)).To(LastAtLeast(delay),
						"the time from the %d to the retry", status)
					delay *= 2
				}
				a.Answer(200)
			})

		It("an attempt whose connection breaks is retried",
			Check("broken-connection", "push-retry"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.05}))
				hub.Emit()
				r.NeedRetry(sub, r.NeedFirst().Answer(HangUp), Seconds(0.05)).Answer(200)
			})

		// Unlike a span of real time, this cannot be stretched to look long enough by a busy machine.
		It("the second delay is twice retry_s, by the hub's clock",
			Check("retry-doubles-by-clock", "push-retry"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.TestClock)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 1000}))
				hub.Emit()
				sub.NeedLeaseEnd(r.NeedFirst().Answer(500).Wake)
				hub.Advance(1100 * time.Second)
				sub.NeedLeaseEnd(r.ExpectPush(0, "the receiver, 1100 s after the first failure").Answer(500).Wake)
				hub.Advance(1500 * time.Second)
				if r.StrayWithin(0) != nil {
					hub.Fail("the receiver, 1500 s after the second failure, with a retry_s of 1000",
						"no push", "a push")
				}
				hub.Advance(600 * time.Second)
				r.ExpectPush(0, "the receiver, 2100 s after the second failure").Answer(200)
			})

		It("the delay stops doubling at an hour",
			Check("retry-cap", "push-retry"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.TestClock)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 3000}))
				hub.Emit()
				a := r.NeedFirst()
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
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.05}))
				hub.Emit()
				failed := r.NeedFirst().Answer(429, "Retry-After", "2")
				Expect(r.NeedRetry(sub, failed, 2*time.Second).Answer(200).Arrived.Sub(failed.Answered)).
					To(LastAtLeast(2*time.Second), "the time from Retry-After: 2 to the retry")
				expectHourOfPatience(hub, "3600")
			})

		It("a retry waits for a Retry-After that is a date",
			Check("retry-after-date", "push-retry-after"), Takes(4), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.05}))
				hub.Emit()
				a := r.NeedFirst()
				// The date is by the hub's clock. Its Date header is in whole seconds and may be a second stale.
				asked := sub.Get()
				now, err := http.ParseTime(asked.ResponseHeader.Get("Date"))
				if err != nil {
					now = asked.Sent.Truncate(time.Second)
				}
				date := now.Add(4 * time.Second).UTC().Format(http.TimeFormat)
				a.Answer(503, "Retry-After", date, "Date", now.UTC().Format(http.TimeFormat))
				Expect(r.NeedRetry(sub, a, 4*time.Second).Answer(200).Arrived.Sub(asked.Began)).
					To(LastAtLeast(2*time.Second), "the time until the retry, for a date 4 s ahead")
				expectHourOfPatience(hub, now.Add(time.Hour).UTC().Format(http.TimeFormat))
			})

		It("retries stop once nothing is pending",
			Check("retries-stop", "push-retry-stops"), Takes(1.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.1}))
				hub.Emit()
				a := r.NeedFirst()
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
					r := hub.NewReceiver()
					sub := hub.Subscribe(r.Delivery(Object{"retry_s": min(backoff.Seconds(), AnHour)}))
					hub.Emit()
					failed := r.NeedFirst().Answer(500)
					sub.GiveHubTime()
					sub.CatchUp()
					if time.Since(failed.Answered) >= backoff-ClockGrain {
						hub.Delete(sub.Path)
						return false
					}
					if r.StrayWithin(time.Until(failed.Answered.Add(backoff))+QuietSpan) != nil {
						hub.Fail("the receiver, after everything was acked during the backoff", "no retry", "a retry")
					}
					hub.Emit()
					r.ExpectPush(0, "the receiver, after a new event").Answer(200)
					return true
				})
			})

		It("max_attempts failures in a row park the subscription, and resume starts afresh",
			Check("gives-up", "push-gives-up"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.05, "max_attempts": 3}))
				e := hub.Emit()
				for _, when := range []string{"at first", "after resume"} {
					for n := 1; n <= 3; n++ {
						r.ExpectPush(Seconds(0.2), fmt.Sprintf("attempt %d of 3, %s", n, when)).Answer(500)
					}
					sub.ExpectParking("delivery_failed", "after three failures")
					Expect(len(r.Attempts)).To(Equal(0), "the number of attempts beyond max_attempts")
					sub.ExpectPending("while it is parked", e)
					sub.Resume().Need("unpark-resume", http.StatusOK)
				}
			})

		It("only failures in a row count",
			Check("success-clears-failures", "push-gives-up"), Takes(0.8), func(ctx SpecContext) {
				hub := Connect(ctx)
				r := hub.NewReceiver()
				sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.05, "max_attempts": 2}))
				hub.Emit()
				a := r.NeedFirst()
				for range 3 {
					a.Answer(500)
					success := r.ExpectPush(Seconds(0.1),
						"the retry after one failure, with a max_attempts of 2").Answer(200)
					sub.GiveHubTime()
					sub.Release(success.Wake).Need("push-lease", http.StatusNoContent)
					a = r.ExpectPush(0, "the next wake, after a success")
				}
				a.Answer(200)
			})

		It("a 410 parks the subscription at once", Check("gone", "push-gone"), Takes(1.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			r := hub.NewReceiver()
			sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.05}))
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
			expectUntouched := func(why string) {
				Expect(misled()).To(Equal(0), "the number of requests to the URL that %s named", why)
			}
			statuses := []int{302, 307, 301, 308}
			sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.02}))
			hub.Emit()
			a := r.NeedFirst()
			for _, status := range statuses {
				a.Answer(status, "Location", elsewhere.URL)
				why := fmt.Sprintf("the %d to an attempt", status)
				hub.WaitUntil(func() bool { return len(r.Attempts)+misled() > 0 })
				expectUntouched(why)
				a = r.NeedRetry(sub, a, 0)
			}
			a.Answer(200)

			for _, status := range statuses {
				r.OnChallenge(func(w http.ResponseWriter, challenge string) {
					w.Header().Set("Location", elsewhere.URL+"?hub.challenge="+url.QueryEscape(challenge))
					w.WriteHeader(status)
				})
				hub.Post("/subscriptions", hub.Request(r.Delivery()))
				expectUntouched(fmt.Sprintf("the %d to a challenge", status))
			}
		})
	})
}

// expectHourOfPatience asks for a pause that, unlike one of seconds, no delay of a busy machine can be taken for.
func expectHourOfPatience(hub *Hub, retryAfter string) {
	r, own := hub.NewReceiver(), hub.OfType("patient")
	sub := hub.Subscribe(r.Delivery(Object{"retry_s": 0.01}), OnlyTypes(own["type"].(string)))
	hub.Emit(own)
	failed := r.NeedFirst().Answer(503, "Retry-After", retryAfter)
	// Either the failure has ended the lease, or a retry has already come and holds it again.
	hub.WaitUntil(func() bool { return len(r.Attempts) > 0 || sub.Renew(failed.Wake).Status == http.StatusConflict })
	if r.StrayWithin(200*time.Millisecond) != nil {
		hub.Fail("the receiver, after it answered with Retry-After: "+retryAfter, "no push for an hour", "a push")
	}
}
