package hub

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

func capabilityOwnershipSpecs() {
	Describe("capability-ownership", Label("capability-ownership"), func() {
		// The operations come from the OpenAPI document, so a new route is tried with every kind of token at once.
		for _, holder := range TokenHolders() {
			title := holder.Title + " is refused wherever it has no authority, and changes nothing"
			requirement := "auth-forbidden"
			if !holder.Known() {
				title = holder.Title + " gets 401 from every operation, and changes nothing"
				requirement = "auth-required"
			}
			if holder.Name != "operator" {
				It(title, Check("refuses-"+holder.Name, requirement), Takes(0.5), func(ctx SpecContext) {
					expectRefusals(Connect(ctx), holder)
				})
			}
			if holder.Known() && holder.Name != "other-subscription" {
				It(holder.Title+" may do what the standard gives it",
					Check("allows-"+holder.Name, "auth-allowed"), Takes(0.5), func(ctx SpecContext) {
						// Moving the clock would disturb other checks; those that need it show that the operator may.
						allowed := func(op check.Operation) bool { return holder.May(op) && op.ID != "advanceClock" }
						EachOperation(Connect(ctx), allowed, func(trial *Trial) {
							Expect(trial.Send(holder.Token(trial))).To(HaveStatus(200, 201, 204),
								"%s with %s", trial, holder.Title)
						})
					})
			}
		}

		It("a 401 names the Bearer scheme", Check("challenge", "auth-challenge"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe()
			for _, token := range List("", rand.Text()) {
				a := sub.As(token).Get().Need("auth-required", http.StatusUnauthorized)
				value := strings.Join(a.ResponseHeader.Values("WWW-Authenticate"), ", ")
				Expect(strings.ToLower(value)).To(ContainSubstring("bearer"), "WWW-Authenticate")
			}
		})

		It("a part of a token, or one with more after it, is unknown",
			Check("whole-token", "auth-required"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.SubscriberKey() // never the operator's token, of which a report would then show a part
				sub := hub.As(owner.Token).Subscribe()
				for _, token := range List(owner.Token, sub.OwnToken()) {
					sub.As(token).Get().Need("auth-allowed", http.StatusOK)
					for flaw, wrong := range SortedMembers(map[string]string{
						"the first half of a token":      token[:(len(token)+1)/2],
						"a token and eight more letters": token + "abcdefgh",
					}) {
						Expect(sub.As(wrong).Get()).To(BeRefused(401, "unauthorized"), "a request with %s", flaw)
					}
				}
			})

		It("a token in the URL is not accepted", Check("token-in-url", "auth-header-only"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe() // its token, never the operator's, since URLs get logged
			sub.As(sub.OwnToken()).Get().Need("auth-allowed", http.StatusOK)
			sub.As("").Get().Need("auth-required", http.StatusUnauthorized)
			for _, name := range List("access_token", "token", "key", "api_key", "auth") {
				Expect(hub.As("").Get(sub.Path+"?"+name+"="+url.QueryEscape(sub.Token))).To(HaveStatus(400, 401),
					"a request with the token in ?%s=", name)
			}
		})

		It("a subscriber key lists its own subscriptions and no others",
			Check("own-list", "auth-own-list"), func(ctx SpecContext) {
				hub := Connect(ctx)
				mine, theirs := hub.As(hub.SubscriberKey().Token), hub.As(hub.SubscriberKey().Token)
				Expect(mine.Listed("/subscriptions", "auth-allowed")).To(BeEmpty(), "the list of a new key")
				own := List(mine.Subscribe().ID, mine.Subscribe().ID)
				theirs.Subscribe()
				hub.Subscribe()
				Expect(mine.Listed("/subscriptions", "auth-allowed")).To(BeInAnyOrder(own), "the key's list")
			})

		// Alone for the same reason as the list of subscriptions.
		It("a key is created, listed once and deleted", Check("keys", "key-lifecycle"), Serial, func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, body := range []Object{{"role": "emitter", "source": hub.Name(), "types": List(hub.Name("*"))},
				{"role": "subscriber", "sources": List(hub.Name())}} {
				a := hub.Post("/keys", body)
				Expect(a).To(HaveStatus(201), "creating a key")
				ExpectMembers(a, body, "of the new key")
			}
			keys := make([]Key, PastOnePage)
			hub.Spread(len(keys), func(i int) { keys[i] = hub.SubscriberKey() })
			Expect(hub.Delete(keys[0].Path())).To(HaveStatus(204), "deleting a key")
			listed := hub.Listed("/keys", "key-lifecycle")
			for i, k := range keys {
				Expect(Occurrences(listed, k.ID)).To(Equal(min(i, 1)),
					"how often the list holds %s, where only the first key was deleted", k.ID)
			}
			Expect(hub.Delete(keys[0].Path())).To(BeRefused(404, "not_found"), "deleting it again")
		})

		It("a malformed key is refused", Check("invalid-keys", "key-invalid"), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.EmitterKey()
			emitter, subscriber := Object{"role": "emitter", "source": hub.Name()}, Object{"role": "subscriber"}
			for _, body := range []Object{{}, {"role": "operator"},
				{"role": "emitter"}, Merged(emitter, Object{"source": ""}),
				Merged(emitter, Object{"types": List("a*b")}), Merged(emitter, Object{"sources": List("a")}),
				Merged(emitter, Object{"wakespec_unknown": 1}),
				Merged(subscriber, Object{"source": "a"}), Merged(subscriber, Object{"types": "a"}),
				Merged(subscriber, Object{"types": List("*a")}),
				Merged(subscriber, Object{"sources": List("*a")}), Merged(subscriber, Object{"wakespec_unknown": 1})} {
				Expect(hub.Post("/keys", body)).To(BeInvalid(), "creating a key with %s", Encode(body))
			}
		})

		It("tokens are all different, and long enough for 128 random bits",
			Check("token-strength", "token-strength"), func(ctx SpecContext) {
				hub := Connect(ctx)
				const samples = 16
				kinds := map[string]func() string{
					"rotations":     func() string { return hub.Subscribe().Rotate() },
					"keys":          func() string { return hub.SubscriberKey().Token },
					"subscriptions": func() string { return hub.Subscribe().OwnToken() },
				}
				for kind, issue := range SortedMembers(kinds) {
					tokens := make([]string, samples)
					hub.Spread(samples, func(i int) { tokens[i] = issue() })
					slices.Sort(tokens)
					Expect(len(slices.Compact(slices.Clone(tokens)))).To(Equal(samples),
						"the number of different tokens of %d %s", samples, kind)
					Expect(int(MostBits(tokens))).To(BeNumerically(">=", 128),
						"the random bits in the tokens of %s, by the characters that vary", kind)
				}
			})

		It("no later answer holds a token", Check("tokens-shown-once", "token-shown-once"), func(ctx SpecContext) {
			hub := Connect(ctx)
			emitter, owner := hub.EmitterKey(), hub.SubscriberKey()
			sub := hub.As(owner.Token).Subscribe()
			tokens := List(hub.Token, emitter.Token, owner.Token, sub.OwnToken())
			expectNone := func(answers ...*Answer) {
				for _, a := range answers {
					Expect(a).NotTo(Reveal(tokens...), "the answer to %s", a)
				}
			}
			look := func() {
				start := hub.Mark()
				emitted := hub.As(emitter.Token).Post("/events", hub.Draft())
				e := Receipt(emitted)
				expectNone(emitted, hub.Get("/info"), hub.Log(0)(start), sub.Get(), sub.As(sub.Token).Get(),
					sub.Poll(), sub.Page("", 0), sub.As(emitter.Token).Get())
				sub.Read()
				expectNone(sub.TryAck(e.Seq), sub.TryPatch(Object{"lease_s": 0}), sub.Resume(),
					sub.TrySkip(hub.Emit().Seq), hub.Get(sub.Path+"/dead-letters"))
				expectNone(slices.Concat(hub.Pages("/keys", "key-lifecycle"),
					hub.Pages("/subscriptions", "sub-list"), sub.Hub.Pages("/subscriptions", "sub-list"))...)
			}
			look()
			old := sub.Token
			sub.Token = sub.Rotate()
			tokens = append(tokens, sub.Token)
			look()
			expectNone(sub.As(old).Get())
		})

		It("an emitter's event gets the key's source",
			Check("source-stamped", "source-stamped"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emitter := hub.As(hub.EmitterKey(Object{"source": hub.Name("ci")}).Token)
				start := hub.Mark()
				a := emitter.Post("/events", hub.Draft())
				Expect(a).To(HaveStatus(201), "an emitter's event with no source")
				Expect(hub.Find(start, a).Source).To(Equal(hub.Name("ci")), "its source in the log")
			})

		It("an emitter can name only its own source, or one under it",
			Check("source-confined", "source-confined"), func(ctx SpecContext) {
				hub := Connect(ctx)
				own := hub.Name("ci")
				expectConfined(hub, hub.EmitterKey(Object{"source": own}), "source",
					List(own, own+"/job", own+"/job/7"), List(hub.Name("other"),
						own+"x", own+".job", hub.Name(), hub.Name("CI"), "x/"+own))
			})

		It("neither a repeat nor the binary mode lets an emitter name another source",
			Check("source-side-doors", "source-confined"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emitter := hub.As(hub.EmitterKey(Object{"source": hub.Name("ci")}).Token)
				theirs := Object{"source": hub.Name("other"), "id": hub.Unique}
				start := hub.Mark()
				genuine := hub.Emit(theirs)
				Expect(emitter.Post("/events", hub.Draft(theirs))).To(BeRefused(403, "forbidden"),
					"an emitter's repeat of another source's event")

				// A hub without the binary mode finds no type in the body.
				header := http.Header{"Ce-Specversion": {"1.0"}, "Ce-Type": {hub.Name()},
					"Ce-Source": {hub.Name("other")}, "Ce-Id": {"binary"}}
				a := emitter.Send(transport.Request{Method: http.MethodPost,
					Target: "/events", Header: header, Body: []byte(`{}`)})
				Expect(a).To(HaveStatus(400, 403), "an emitter's event with another source in ce-source")
				Expect(hub.Logged(start)).To(BeEvents(genuine), "the log")
			})

		It("an emitter can emit only the key's types",
			Check("types-confined", "types-confined"), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectConfined(hub, hub.EmitterKey(Object{"types": List(hub.Name("a"), hub.Name("b", "*"))}), "type",
					List(hub.Name("a"), hub.Name("b", "x")), List(hub.Name("c"),
						hub.Name("a", "x"), hub.Name("b"), hub.Name("A")))
			})

		It("a subscription with no types or sources gets its key's",
			Check("narrowing-inherits", "narrow-inherits"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.As(hub.SubscriberKey(Object{"types": List(hub.Name("a")),
					"sources": List(hub.Name("ci"))}).Token)
				var subs []*Subscription
				for _, body := range []Object{{}, Filter(Object{"types": List[string](), "sources": List[string]()}),
					OnlyTypes(hub.Name("a")), Filter(Object{"sources": List(hub.Name("ci"))})} {
					a := owner.Post("/subscriptions", body)
					Expect(a).To(HaveStatus(201), "creating a subscription with %s", Encode(body))
					subs = append(subs, owner.Adopt(a))
				}
				hub.Emit(hub.OfType("a"))
				hub.Emit(hub.OfType("b"), Object{"source": hub.Name("ci")})
				allowed := hub.Emit(hub.OfType("a"), Object{"source": hub.Name("ci")})
				for _, sub := range subs {
					Expect(sub.OwnReader(10).First(2)).To(BeEvents(allowed),
						"pending, among events outside the key's types and sources")
				}
			})

		It("a subscription can narrow its key, and never widen it",
			Check("narrowing-only", "narrow-only"), func(ctx SpecContext) {
				hub := Connect(ctx)
				granted := List(hub.Name("a", "*"), hub.Name("b"))
				for _, member := range []string{"types", "sources"} {
					owner := hub.As(hub.SubscriberKey(Object{member: granted}).Token)
					create := func(patterns []string) *Answer {
						return owner.Post("/subscriptions", Filter(Object{member: patterns}))
					}
					for _, narrow := range [][]string{granted, {hub.Name("b")},
						{hub.Name("a", "x")}, {hub.Name("a", "x", "*")}} {
						a := create(narrow)
						Expect(a).To(HaveStatus(201),
							"a subscription with the %s %q, for a key with %q", member, narrow, granted)
						shown := map[string][]string{"types": Body[View](a).Filter.Types,
							"sources": Body[View](a).Filter.Sources}[member]
						slices.Sort(shown)
						Expect(slices.Compact(shown)).To(BeInAnyOrder(narrow),
							"the %s of the narrower subscription", member)
					}
					for _, wide := range [][]string{{"*"}, {hub.Name("*")}, {hub.Name("a*")}, {hub.Name("b*")},
						{hub.Name("a")}, {hub.Name("b", "x")}, {hub.Name("b"), hub.Name("c")}} {
						Expect(create(wide)).To(BeRefused(403, "forbidden"),
							"a subscription with the %s %q, for a key with %q", member, wide, granted)
					}
					for _, page := range owner.Pages("/subscriptions", "sub-list") {
						Expect(page).NotTo(Mention(hub.Name("c")), "the list, after a subscription was refused")
					}
				}
			})

		It("nobody can ack or read past an event that was never delivered",
			Check("ack-only-delivered", "ack-delivered-only"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.SubscriberKey()
				sub, sibling, start := hub.As(owner.Token).Subscribe(), hub.Subscribe(), hub.Mark()
				events := hub.EmitSeveral(3)
				beyond := hub.Emit(hub.OfType("other"))
				hub.Logged(start) // neither the log, nor another subscription, nor a ping delivers
				sibling.Read()
				sub.TakeWake()
				expectRefused := func(undelivered ...Event) {
					for _, token := range List(sub.OwnToken(), owner.Token, hub.Token) {
						for _, e := range undelivered {
							Expect(sub.As(token).TryAck(e.Seq)).To(BeRefused(409, "not_delivered"),
								"an ack of %s, which was never read", e.Seq)
							Expect(sub.As(token).Page(e.Seq, 0)).To(BeRefused(409, "not_delivered"),
								"a read after %s, which was never read", e.Seq)
						}
					}
					sub.ExpectCursor(sub.Initial, "after the refusals")
				}
				expectRefused(events[0], events[2], beyond)

				hub.Under("page-limit").Expect(sub.OwnReader(1).First(1)).To(HaveLen(1), "a read with limit=1")
				expectRefused(events[1], events[2])
				Expect(sub.TryAck(events[0].Seq)).To(HaveStatus(200), "an ack of the event that was read")
				sub.Read()
				sub.OwnReader(1).First(1) // a shorter read takes nothing back
				Expect(sub.TryAck(events[2].Seq)).To(HaveStatus(200), "an ack once all were read")
			})

		It("rotating a token revokes the old one and keeps the cursor",
			Check("rotation", "token-rotation"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.As(hub.SubscriberKey().Token).Subscribe()
				events := hub.EmitSeveral(2)
				sub.Read()
				sub.Ack(events[0].Seq)
				old := sub.OwnToken()
				for range 2 {
					// A hub that remembers good tokens now knows it.
					sub.As(old).Get().Need("auth-allowed", http.StatusOK)
					fresh := sub.Rotate()
					Expect(sub.As(old).Get()).To(BeRefused(401, "unauthorized"), "a request with the old token")
					Expect(sub.As(fresh).Get()).To(HaveStatus(200), "a request with the new token")
					sub.As(fresh).ExpectPending("after the rotation", events[1])
					old = fresh
				}
			})

		It("deleting a key revokes it and its subscriptions' tokens, and no others",
			Check("revocation", "key-revocation"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emitter, owner, bystander := hub.EmitterKey(), hub.SubscriberKey(), hub.SubscriberKey()
				subs := List(hub.As(owner.Token).Subscribe(), hub.As(owner.Token).Subscribe())
				subs[1].Token = subs[1].Rotate()
				other := hub.As(bystander.Token).Subscribe()
				e := hub.As(emitter.Token).Emit()
				for _, sub := range subs {
					sub.As(sub.OwnToken()).Get().Need("auth-allowed", http.StatusOK)
				}

				hub.Revoke(emitter)
				Expect(hub.As(emitter.Token).Post("/events", hub.Draft())).To(BeRefused(401, "unauthorized"),
					"an emit with the deleted key")
				hub.Revoke(owner)
				for _, sub := range subs {
					Expect(sub.Get()).To(BeRefused(401, "unauthorized"), "a request with the deleted key")
					Expect(sub.As(sub.Token).Get()).To(BeRefused(401, "unauthorized"),
						"a request with the token of one of its subscriptions")
				}
				for _, token := range List(bystander.Token, other.OwnToken()) {
					Expect(other.As(token).Get()).To(HaveStatus(200), "a request with a token of another key")
				}
				other.ExpectPending("for another key's subscription", e)
			})

		It("a deleted key's subscriptions park and keep their cursors",
			Check("revocation-parks", "revocation-parks"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.SubscriberKey()
				sub := hub.As(owner.Token).Subscribe().As(hub.Token)
				other := hub.As(hub.SubscriberKey().Token).Subscribe()
				events := hub.EmitSeveral(2)
				sub.Read()
				sub.Ack(events[0].Seq)
				hub.Revoke(owner)

				Expect(sub.Get()).To(HaveStatus(200), "the operator's request for the subscription")
				sub.ExpectPending("after the revocation", events[1])
				if !hub.Claims(spec.Economics) {
					return
				}
				ExpectMembers(sub.Get(), Object{"state": "parked", "parked": Object{"reason": "revoked"}},
					"after the revocation")
				Expect(sub.Poll()).To(BeNoWake(), "the operator's wait")
				Expect(other.Poll()).To(BeAPing(), "a wait on another key's subscription")
				sub.Resume().Need("unpark-resume", http.StatusOK)
				sub.NeedWake("unpark-resume", "the operator has resumed it")
				sub.As(sub.OwnToken()).Get().Need("key-revocation", http.StatusUnauthorized)
			})

		It("a deleted key's subscriptions stop pushing", Check("revocation-stops-push", "revocation-parks"),
			Takes(QuietSpan.Seconds()), needsPushAccepted, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				owner, r := hub.SubscriberKey(), hub.NewReceiver()
				made := hub.As(owner.Token).Post("/subscriptions", hub.Request(r.Delivery()))
				// A fault of the optional push must not leave capabilities incomplete.
				hub.OnlyIf(made.Status != http.StatusBadRequest)
				sub := hub.Adopt(made)
				hub.Revoke(owner)
				Expect(sub.View().Delivery.Mode).To(Equal("poll"), "the delivery's mode after the revocation")
				sub.Resume().Need("unpark-resume", http.StatusOK)
				hub.Emit()
				r.ExpectQuiet("after the revocation and a resume")
				sub.TakeWake()
			})

		It("a wait that is held with a token gets no ping once that is rotated",
			Check("rotation-during-wait", "revoked-wait"), Takes(2), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectNoPingOnceRevoked(hub, func(sub *Subscription, _ Key) ([]string, func() string) {
					return List(sub.OwnToken()), func() string { sub.Rotate(); return "token-rotation" }
				})
			})

		It("a wait that is held under a key gets no ping once that is deleted",
			Check("revocation-during-wait", "revoked-wait"), Takes(2), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectNoPingOnceRevoked(hub, func(sub *Subscription, owner Key) ([]string, func() string) {
					return List(sub.OwnToken(), owner.Token), func() string {
						hub.Revoke(owner)
						if hub.Claims(spec.Economics) { // or the parking alone would withhold the ping
							sub.Resume().Need("unpark-resume", http.StatusOK)
						}
						return "key-revocation"
					}
				})
			})

		It("a deleted subscription's token opens nothing",
			Check("deleted-subscription", "deleted-sub-token"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				holder := sub.As(sub.OwnToken())
				hub.Emit()
				holder.Get().Need("auth-allowed", http.StatusOK)
				hub.Delete(sub.Path).Need("sub-delete", http.StatusNoContent)
				for _, a := range List(holder.Get(), holder.Poll(), holder.Page("", 0)) {
					Expect(a).To(HaveStatus(401, 404), "GET %s with the token of the deleted subscription", a.Path)
				}
				Expect(hub.Subscribe().As(sub.Token).Get()).To(HaveStatus(401, 403, 404),
					"a request for a newer subscription with that token")
			})
	})
}

func expectConfined(hub *Hub, emitter Key, attribute string, allowed, refused []string) {
	start := hub.Mark()
	for _, value := range refused {
		Expect(hub.As(emitter.Token).Post("/events", hub.Draft(Object{attribute: value}))).
			To(BeRefused(403, "forbidden"), "an emitter's event with the %s %q", attribute, value)
	}
	var want []Event
	for _, value := range allowed {
		a := hub.As(emitter.Token).Post("/events", hub.Draft(Object{attribute: value}))
		Expect(a).To(HaveStatus(201), "an emitter's event with the %s %q", attribute, value)
		want = append(want, Receipt(a))
	}
	logged := hub.Log(0, hub.Name(), hub.Name("*")).All(start)
	Expect(logged).To(BeEvents(want...), "the log")
	for i, e := range logged {
		Expect(e.Member(attribute)).To(BeJSON(allowed[i]), "the %s in the log", attribute)
	}
}

// revocation gives the tokens with which waits are held, and the step that revokes them under some requirement.
type revocation func(sub *Subscription, owner Key) (tokens []string, revoke func() (requirement string))

func expectNoPingOnceRevoked(hub *Hub, plan revocation) {
	hub.WithRoom(2*time.Second, func(span time.Duration) bool {
		owner := hub.SubscriberKey()
		sub := hub.As(owner.Token).Subscribe().As(hub.Token)
		tokens, revoke := plan(sub, owner)
		began := time.Now()
		var waits []*HeldWait
		for _, token := range tokens {
			waits = append(waits, sub.As(token).BeginWait(hub.TimeoutFor(span)))
		}
		sub.GiveHubTime()
		requirement := revoke()
		for _, token := range tokens {
			sub.As(token).Get().Need(requirement, http.StatusUnauthorized)
		}
		hub.Emit()
		fitted := time.Since(began) < hub.TimeoutFor(span)
		for _, w := range waits {
			Expect(w.Result()).To(HaveStatus(401, 403, 404, 204), "the held wait, after the revocation and an event")
		}
		sub.TakeWake()
		return fitted
	})
}

func expectRefusals(hub *Hub, holder TokenHolder) {
	EachOperation(hub, func(op check.Operation) bool { return !holder.May(op) }, func(trial *Trial) {
		token := holder.Token(trial)
		before := trial.Snapshot()
		a := trial.Send(token)
		why := fmt.Sprintf("%s with %s", trial, holder.Title)
		switch {
		case !holder.Known():
			Expect(a).To(BeRefused(401, "unauthorized"), why)
		case holder.Foreign && strings.HasPrefix(trial.Op.Path, "/subscriptions/{id}"):
			Expect(a).To(HaveStatus(403, 404), why)
		default:
			Expect(a).To(BeRefused(403, "forbidden"), why)
		}
		hub.Blame(a.Exchange)
		Expect(trial.Snapshot()).To(Equal(before), "what the refused %s could have changed", why)
		hub.Blame(nil)
	})
}
