package hub

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

type key struct{ ID, Token string }

func (k key) path() string { return "/keys/" + url.PathEscape(k.ID) }

func (h *session) newKey(members ...object) key {
	a := h.operator().post("/keys", merged(members...)).need("key-lifecycle", http.StatusCreated)
	k := as[key](a)
	if k.ID == "" || k.Token == "" {
		a.blocks("key-lifecycle", "a key with an id and a token", "another body")
	}
	return k
}

func (h *session) emitterKey(members ...object) key {
	return h.newKey(object{"role": "emitter", "source": h.name()}, merged(members...))
}

func (h *session) subscriberKey(members ...object) key {
	return h.newKey(object{"role": "subscriber"}, merged(members...))
}

func (h *session) revoke(k key) {
	h.operator().delete(k.path()).need("key-lifecycle", http.StatusNoContent)
}

// ownToken is a step of the set-up: the subscription was made with a token.
func (s *subscription) ownToken() string {
	if s.token == "" {
		s.made.blocks("token-strength", "a subscription with a token", "no token")
	}
	return s.token
}

// rotate returns the subscription's new token.
func (s *subscription) rotate() string {
	a := s.post("token", nil).need("token-rotation", http.StatusOK)
	if as[key](a).Token == "" {
		a.blocks("token-rotation", "{token}", "no token")
	}
	return as[key](a).Token
}

func keyChecks() []check.Check {
	return []check.Check{
		// Alone for the same reason as the list of subscriptions.
		define("capability-ownership/keys", "key-lifecycle", "a key is created, listed once and deleted", func(h *session) {
			for _, body := range []object{{"role": "emitter", "source": h.name(), "types": list(h.name("*"))}, {"role": "subscriber", "sources": list(h.name())}} {
				a := h.post("/keys", body)
				Expect(a).To(haveStatus(201), "creating a key")
				expectMembers(a, body, "of the new key")
			}
			keys := make([]key, pastOnePage)
			h.spread(len(keys), func(i int) { keys[i] = h.subscriberKey() })
			Expect(h.delete(keys[0].path())).To(haveStatus(204), "deleting a key")
			listed := h.listed("/keys", "key-lifecycle")
			for i, k := range keys {
				Expect(occurrences(listed, k.ID)).To(be(min(i, 1)), "how often the list holds %s, where only the first key was deleted", k.ID)
			}
			Expect(h.delete(keys[0].path())).To(beRefused(404, "not_found"), "deleting it again")
		}, alone),

		define("capability-ownership/invalid-keys", "key-invalid", "a malformed key is refused", func(h *session) {
			h.emitterKey()
			emitter, subscriber := object{"role": "emitter", "source": h.name()}, object{"role": "subscriber"}
			for _, body := range []object{{}, {"role": "operator"}, {"role": "emitter"}, merged(emitter, object{"source": ""}),
				merged(emitter, object{"types": list("a*b")}), merged(emitter, object{"sources": list("a")}), merged(emitter, object{"wakespec_unknown": 1}),
				merged(subscriber, object{"source": "a"}), merged(subscriber, object{"types": "a"}), merged(subscriber, object{"types": list("*a")}),
				merged(subscriber, object{"sources": list("*a")}), merged(subscriber, object{"wakespec_unknown": 1})} {
				Expect(h.post("/keys", body)).To(beInvalid(), "creating a key with %s", encode(body))
			}
		}),

		define("capability-ownership/token-strength", "token-strength", "tokens are all different, and long enough for 128 random bits", func(h *session) {
			const samples = 16
			kinds := map[string]func() string{
				"rotations":     func() string { return h.subscribe().rotate() },
				"keys":          func() string { return h.subscriberKey().Token },
				"subscriptions": func() string { return h.subscribe().ownToken() },
			}
			for kind, issue := range sortedMembers(kinds) {
				tokens := make([]string, samples)
				h.spread(samples, func(i int) { tokens[i] = issue() })
				slices.Sort(tokens)
				Expect(len(slices.Compact(slices.Clone(tokens)))).To(be(samples), "the number of different tokens of %d %s", samples, kind)
				if bits := mostBits(tokens); bits < 128 {
					h.Fail("the tokens of "+kind, "at least 128 random bits", fmt.Sprintf("at most %.0f, by the characters that vary", bits))
				}
			}
		}),

		define("capability-ownership/tokens-shown-once", "token-shown-once", "no later answer holds a token", func(h *session) {
			emitter, owner := h.emitterKey(), h.subscriberKey()
			sub := h.as(owner.Token).subscribe()
			tokens := list(h.token, emitter.Token, owner.Token, sub.ownToken())
			expectNone := func(answers ...*answer) {
				for _, a := range answers {
					h.Blame(a.Exchange)
					Expect(a.holdsToken(tokens...)).To(be(false), "whether the answer to %s %s holds a token", a.Method, a.Path)
				}
				h.Blame(nil)
			}
			look := func() {
				start := h.mark()
				emitted := h.as(emitter.Token).post("/events", h.draft())
				e := receipt(emitted)
				expectNone(emitted, h.get("/info"), h.log(0)(start), sub.get(), sub.as(sub.token).get(), sub.poll(), sub.page("", 0), sub.as(emitter.Token).get())
				sub.read()
				expectNone(sub.tryAck(e.Seq), sub.tryPatch(object{"lease_s": 0}), sub.resume(), sub.trySkip(h.emit().Seq), h.get(sub.path+"/dead-letters"))
				expectNone(slices.Concat(h.pages("/keys", "key-lifecycle"), h.pages("/subscriptions", "sub-list"), sub.h.pages("/subscriptions", "sub-list"))...)
			}
			look()
			old := sub.token
			sub.token = sub.rotate()
			tokens = append(tokens, sub.token)
			look()
			expectNone(sub.as(old).get())
		}),

		define("capability-ownership/source-stamped", "source-stamped", "an emitter's event gets the key's source", func(h *session) {
			emitter := h.as(h.emitterKey(object{"source": h.name("ci")}).Token)
			start := h.mark()
			a := emitter.post("/events", h.draft())
			Expect(a).To(haveStatus(201), "an emitter's event with no source")
			Expect(h.find(start, a).Source).To(be(h.name("ci")), "its source in the log")
		}),

		define("capability-ownership/source-confined", "source-confined", "an emitter can name only its own source, or one under it", func(h *session) {
			own := h.name("ci")
			expectConfined(h, h.emitterKey(object{"source": own}), "source",
				list(own, own+"/job", own+"/job/7"), list(h.name("other"), own+"x", own+".job", h.name(), h.name("CI"), "x/"+own))
		}),

		define("capability-ownership/source-side-doors", "source-confined", "neither a repeat nor the binary mode lets an emitter name another source", func(h *session) {
			emitter, theirs := h.as(h.emitterKey(object{"source": h.name("ci")}).Token), object{"source": h.name("other"), "id": h.Unique}
			start := h.mark()
			genuine := h.emit(theirs)
			Expect(emitter.post("/events", h.draft(theirs))).To(beRefused(403, "forbidden"), "an emitter's repeat of another source's event")

			// A hub without the binary mode finds no type in the body.
			header := http.Header{"Ce-Specversion": {"1.0"}, "Ce-Type": {h.name()}, "Ce-Source": {h.name("other")}, "Ce-Id": {"binary"}}
			a := emitter.send(transport.Request{Method: http.MethodPost, Target: "/events", Header: header, Body: []byte(`{}`)})
			Expect(a).To(haveStatus(400, 403), "an emitter's event with another source in ce-source")
			Expect(h.logged(start)).To(beEvents(genuine), "the log")
		}),

		define("capability-ownership/types-confined", "types-confined", "an emitter can emit only the key's types", func(h *session) {
			expectConfined(h, h.emitterKey(object{"types": list(h.name("a"), h.name("b", "*"))}), "type",
				list(h.name("a"), h.name("b", "x")), list(h.name("c"), h.name("a", "x"), h.name("b"), h.name("A")))
		}),

		define("capability-ownership/narrowing-inherits", "narrow-inherits", "a subscription with no types or sources gets its key's", func(h *session) {
			owner := h.as(h.subscriberKey(object{"types": list(h.name("a")), "sources": list(h.name("ci"))}).Token)
			var subs []*subscription
			for _, body := range []object{{}, filter(object{"types": list[string](), "sources": list[string]()}),
				filter(object{"types": list(h.name("a"))}), filter(object{"sources": list(h.name("ci"))})} {
				a := owner.post("/subscriptions", body)
				Expect(a).To(haveStatus(201), "creating a subscription with %s", encode(body))
				subs = append(subs, owner.adopt(a))
			}
			h.emit(h.ofType("a"))
			h.emit(h.ofType("b"), object{"source": h.name("ci")})
			allowed := h.emit(h.ofType("a"), object{"source": h.name("ci")})
			for _, sub := range subs {
				Expect(sub.pages(10).first(2)).To(beEvents(allowed), "pending, among events outside the key's types and sources")
			}
		}),

		define("capability-ownership/narrowing-only", "narrow-only", "a subscription can narrow its key, and never widen it", func(h *session) {
			granted := list(h.name("a", "*"), h.name("b"))
			for _, member := range []string{"types", "sources"} {
				owner := h.as(h.subscriberKey(object{member: granted}).Token)
				create := func(patterns []string) *answer { return owner.post("/subscriptions", filter(object{member: patterns})) }
				for _, narrow := range [][]string{granted, {h.name("b")}, {h.name("a", "x")}, {h.name("a", "x", "*")}} {
					a := create(narrow)
					Expect(a).To(haveStatus(201), "a subscription with the %s %q, for a key with %q", member, narrow, granted)
					shown := map[string][]string{"types": as[view](a).Filter.Types, "sources": as[view](a).Filter.Sources}[member]
					Expect(slices.Compact(slices.Sorted(slices.Values(shown)))).To(be(slices.Sorted(slices.Values(narrow))), "the %s of the narrower subscription, in any order", member)
				}
				for _, wide := range [][]string{{"*"}, {h.name("*")}, {h.name("a*")}, {h.name("b*")}, {h.name("a")}, {h.name("b", "x")}, {h.name("b"), h.name("c")}} {
					Expect(create(wide)).To(beRefused(403, "forbidden"), "a subscription with the %s %q, for a key with %q", member, wide, granted)
				}
				for _, page := range owner.pages("/subscriptions", "sub-list") {
					Expect(page.holds(h.name("c"))).To(be(false), "whether a subscription that was refused is listed")
				}
			}
		}),

		define("capability-ownership/ack-only-delivered", "ack-delivered-only", "nobody can ack or read past an event that was never delivered", func(h *session) {
			owner := h.subscriberKey()
			sub, sibling, start := h.as(owner.Token).subscribe(), h.subscribe(), h.mark()
			events := h.emitSeveral(3)
			beyond := h.emit(h.ofType("other"))
			h.logged(start) // neither the log, nor another subscription, nor a ping delivers
			sibling.read()
			sub.wake()
			expectRefused := func(undelivered ...event) {
				for _, token := range list(sub.ownToken(), owner.Token, h.token) {
					for _, e := range undelivered {
						Expect(sub.as(token).tryAck(e.Seq)).To(beRefused(409, "not_delivered"), "an ack of %s, which was never read", e.Seq)
						Expect(sub.as(token).page(e.Seq, 0)).To(beRefused(409, "not_delivered"), "a read after %s, which was never read", e.Seq)
					}
				}
				sub.expectCursor(sub.initial, "after the refusals")
			}
			expectRefused(events[0], events[2], beyond)

			if page := sub.pages(1).first(1); len(page) != 1 {
				h.Blocked("page-limit", "a read with limit=1\n"+check.Contrast("one event", showSeqs(seqsOf(page), 0)))
			}
			expectRefused(events[1], events[2])
			Expect(sub.tryAck(events[0].Seq)).To(haveStatus(200), "an ack of the event that was read")
			sub.read()
			sub.pages(1).first(1) // a shorter read takes nothing back
			Expect(sub.tryAck(events[2].Seq)).To(haveStatus(200), "an ack once all were read")
		}),
	}
}

func expectConfined(h *session, emitter key, attribute string, allowed, refused []string) {
	start := h.mark()
	for _, value := range refused {
		Expect(h.as(emitter.Token).post("/events", h.draft(object{attribute: value}))).To(beRefused(403, "forbidden"), "an emitter's event with the %s %q", attribute, value)
	}
	var want []event
	for _, value := range allowed {
		a := h.as(emitter.Token).post("/events", h.draft(object{attribute: value}))
		Expect(a).To(haveStatus(201), "an emitter's event with the %s %q", attribute, value)
		want = append(want, receipt(a))
	}
	logged := h.log(0, h.name(), h.name("*")).all(start)
	Expect(logged).To(beEvents(want...), "the log")
	for i, e := range logged {
		Expect(e.member(attribute)).To(beJSON(allowed[i]), "the %s in the log", attribute)
	}
}

// mostBits bounds the randomness of tokens from above, so it never fails good ones:
// each place where they differ counts for the whole of the smallest usual alphabet that fits.
func mostBits(tokens []string) float64 {
	varying, places := "", 0
	for i := range len(slices.MaxFunc(tokens, func(a, b string) int { return len(a) - len(b) })) {
		column := ""
		for _, token := range tokens {
			column += token[min(i, len(token)):min(i+1, len(token))]
		}
		if len(column) < len(tokens) || strings.Trim(column, column[:1]) != "" {
			varying, places = varying+column, places+1
		}
	}
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for _, alphabet := range []string{digits, digits + lower[:6], digits + upper[:6], digits + lower, digits + upper, digits + lower + upper + "+/-_"} {
		if strings.Trim(varying, alphabet) == "" {
			return float64(places) * math.Log2(float64(len(alphabet)))
		}
	}
	return float64(places) * 8
}
