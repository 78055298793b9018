package hub

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

var polling = object{"delivery": object{"mode": "poll"}}

func pushSetupChecks() []check.Check {
	return []check.Check{
		define("push/delivery-shown", "delivery-shown", "a subscription shows its delivery, with the defaults and a lease", func(h *session) {
			r := h.receiver()
			shown := func(retryS float64, attempts int) object {
				return object{"delivery": object{"mode": "webhook", "url": r.url, "retry_s": retryS, "max_attempts": attempts}}
			}
			expectMembers(h.subscribe(r.delivery()).get(), merged(shown(5, 12), object{"lease_s": 300}), "of a new push subscription")

			sub := h.subscribe()
			expectMembers(sub.get(), polling, "by default")
			for _, step := range []struct{ patch, want object }{
				{r.delivery(object{"retry_s": 3600, "max_attempts": 1000}), merged(shown(3600, 1000), object{"lease_s": 300})},
				{object{"lease_s": 7}, merged(shown(3600, 1000), object{"lease_s": 7})},
				{r.delivery(object{"retry_s": 0.25, "max_attempts": 1}), merged(shown(0.25, 1), object{"lease_s": 7})},
				{r.delivery(), shown(5, 12)},
				{polling, polling},
			} {
				a := sub.tryPatch(step.patch)
				Expect(a).To(haveStatus(200), "a patch")
				expectMembers(a, step.want, "after that patch")
			}
		}),

		define("push/delivery-invalid", "delivery-invalid", "a malformed delivery is refused", func(h *session) {
			r := h.receiver()
			sub := h.subscribe(r.delivery(object{"retry_s": 7}))
			bad := list(object{"delivery": "webhook"}, object{"delivery": object{}}, object{"delivery": object{"mode": "webhook"}})
			for _, flaw := range []object{{"mode": "email"}, {"retry_s": 0}, {"retry_s": 3600.5}, {"max_attempts": 0}, {"max_attempts": 1001}, {"max_attempts": 1.5},
				{"secret": newSecret(23)}, {"secret": newSecret(65)}, {"secret": strings.TrimPrefix(newSecret(32), "whsec_")},
				{"secret": "whsec_" + strings.Repeat("!", 44)}, {"wakespec_unknown": 1}} {
				bad = append(bad, r.delivery(flaw))
			}
			expectInvalidSubscriptions(h, bad...)
			for _, patch := range append(bad, object{"lease_s": 0}) {
				Expect(sub.tryPatch(patch)).To(beInvalid(), "a patch with %s", encode(patch))
			}
			expectMembers(sub.get(), object{"lease_s": 300, "delivery": object{"mode": "webhook", "retry_s": 7}}, "after the refusals")
		}),

		define("push/challenge", "challenge-sent", "the hub challenges a URL before it answers, and keeps the URL's own query", func(h *session) {
			r := h.receiver()
			delivery := r.delivery(object{"url": r.url + "?own=a%20b"})
			polled := h.subscribe()
			var seen []string
			for i, act := range []func(){func() { h.subscribe(delivery) }, func() { polled.patch(delivery) }} {
				act()
				queries := r.challenges()
				Expect(len(queries) > i).To(be(true), "whether a challenge came before the answer")
				query := queries[len(queries)-1]
				Expect(query.Get("hub.mode")).To(be("subscribe"), "hub.mode")
				Expect(query.Get("own")).To(be("a b"), "the URL's own parameter")
				if challenge := query.Get("hub.challenge"); challenge == "" || slices.Contains(seen, challenge) {
					h.Fail("hub.challenge", "a new random text", fmt.Sprintf("%q", challenge))
				}
				seen = append(seen, query.Get("hub.challenge"))
			}
			// The hub may know itself by another URL than ours, but it has to be the one in its pings.
			probe := h.subscribe(filter(object{"types": list(h.name("probe"))}))
			h.emit(h.ofType("probe"))
			base := probe.wake().Hub
			for _, query := range r.challenges() {
				if topic := query.Get("hub.topic"); canonical(topic) != canonical(base) && canonical(topic) != canonical(h.Hub.URL) {
					h.Fail("hub.topic", h.Hub.URL, topic)
				}
			}
		}),

		define("push/challenge-failed", "challenge-failed", "a URL that does not echo the challenge is refused", func(h *session) {
			r := h.receiver()
			h.subscribe(r.delivery(), filter(object{"types": list(h.name("control"))}))
			if len(r.challenges()) == 0 {
				h.Blocked("challenge-sent", "creating a push subscription\n"+check.Contrast("a challenge", "none"))
			}
			before := len(r.challenges())
			if h.subscribe(filter(object{"types": list(h.name("control"))})).patch(r.delivery(object{"url": r.url + "?patched=1"})); len(r.challenges()) == before {
				h.Blocked("challenge-sent", "a patch to a push subscription\n"+check.Contrast("a challenge", "none"))
			}
			sub := h.subscribe()
			for _, wrong := range []struct {
				status int
				body   string
			}{{200, ""}, {200, "ok"}, {200, "<p>%s</p>"}, {404, "%s"}, {500, "%s"}} {
				r.onChallenge(func(w http.ResponseWriter, challenge string) {
					w.WriteHeader(wrong.status)
					fmt.Fprint(w, strings.ReplaceAll(wrong.body, "%s", challenge))
				})
				why := fmt.Sprintf("where the challenge gets %d with %q", wrong.status, strings.ReplaceAll(wrong.body, "%s", "<challenge>"))
				Expect(h.post("/subscriptions", h.request(r.delivery(), filter(object{"types": list(h.name("refused"))})))).To(beRefused(400, "verification_failed"), "a creation, %s", why)
				Expect(sub.tryPatch(merged(r.delivery(), object{"min_interval_s": 9}))).To(beRefused(400, "verification_failed"), "a patch, %s", why)
			}
			expectMembers(sub.get(), merged(polling, object{"lease_s": 0, "min_interval_s": 0}), "after the refused patches")
			for _, page := range h.pages("/subscriptions", "sub-list") {
				Expect(page.holds(h.name("refused"))).To(be(false), "whether a refused subscription is listed")
			}
			r.onChallenge(func(w http.ResponseWriter, challenge string) {
				w.WriteHeader(http.StatusAccepted)
				fmt.Fprint(w, challenge)
			})
			Expect(sub.tryPatch(r.delivery())).To(haveStatus(200), "a patch, where the challenge gets 202 with the challenge")
		}),

		define("push/secret-once", "push-secret-once", "a secret that the hub makes is shown once", func(h *session) {
			r := h.receiver()
			bare := object{"delivery": object{"mode": "webhook", "url": r.url}}
			made, patched, given := h.subscribe(bare), h.subscribe(), h.subscribe(r.delivery())
			secrets := list(as[view](made.made).Delivery.Secret, patched.patch(bare).Delivery.Secret)
			for _, secret := range secrets {
				encoded, prefixed := strings.CutPrefix(secret, "whsec_")
				if key, err := base64.StdEncoding.DecodeString(encoded); !prefixed || err != nil || len(key) < 24 || len(key) > 64 {
					h.Fail("delivery.secret, where none was given", "whsec_ and the base64 of 24 to 64 bytes", fmt.Sprintf("a text of %d characters that is not", len(secret)))
				}
			}
			Expect(secrets[0] != secrets[1]).To(be(true), "whether two subscriptions got different secrets")

			answers := h.pages("/subscriptions", "sub-list")
			for _, sub := range list(made, patched, given) {
				answers = append(answers, sub.get(), sub.tryPatch(object{"lease_s": 5}), sub.tryAck(sub.initial), sub.resume())
			}
			for _, a := range answers {
				h.Blame(a.Exchange)
				Expect(a.holdsToken(append(secrets, r.secret)...)).To(be(false), "whether the answer to %s %s holds a secret", a.Method, a.Path)
			}
		}),

		define("push/replace", "push-replace", "a patch moves pushes to another URL and secret at once, or stops them", func(h *session) {
			old, fresh := h.receiver(), h.receiver()
			sub := h.subscribe(old.delivery(object{"retry_s": anHour, "max_attempts": 2}))
			h.emit()
			sub.awaitLeaseEnd(old.first().answer(500).Wake)

			sub.patch(fresh.delivery(object{"retry_s": 0.1, "max_attempts": 2}))
			moved := fresh.next(0, "the new URL, after a patch during an hour's backoff")
			if moved.verify(old.secret) == nil {
				h.Fail("the signature of the push to the new URL", "one with the new secret", "one with the old secret")
			}
			moved.answer(500)
			fresh.next(secs(0.1), "a second attempt, since the patch cleared the earlier failure").answer(200)

			sub.patch(polling)
			sub.catchUp()
			h.emit()
			fresh.expectQuiet("after a patch to polling")
			Expect(len(old.attempts)).To(be(0), "the number of further pushes to the old URL")
			Expect(sub.poll()).To(beAPing(), "a wait after the patch to polling")
		}, takes(1.5)),
	}
}

// awaitLeaseEnd waits until the hub has taken in that an attempt failed.
func (s *subscription) awaitLeaseEnd(wake string) {
	var a *answer
	if !s.h.eventually(func() bool { a = s.renew(wake); return a.Status == http.StatusConflict }) {
		a.blocks("push-lease", "409 lease_lost, since the attempt failed", a.summary())
	}
}
