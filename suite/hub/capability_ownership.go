package hub

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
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
							a := trial.Send(holder.Token(trial))
							Expect(a).To(HaveStatus(200, 201, 204), "%s with %s", trial, holder.Title)
						})
					})
			}
		}

		It("a 401 names the Bearer scheme", Check("challenge", "auth-challenge"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe()
			for _, token := range List("", rand.Text()) {
				a := sub.As(token).Get().Need("auth-required", 401)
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
					sub.NeedAccess(token)
					longer, half := sub.As(token+"abcdefgh"), sub.As(token[:(len(token)+1)/2])
					Expect(longer.Get()).To(BeUnauthorized(), "a request with a token and eight more letters")
					Expect(half.Get()).To(BeUnauthorized(), "a request with the first half of a token")
				}
			})

		It("a token in the URL is not accepted", Check("token-in-url", "auth-header-only"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe() // its token, never the operator's, since URLs get logged
			sub.NeedAccess(sub.OwnToken())
			sub.As("").Get().Need("auth-required", 401)
			for _, name := range List("access_token", "token", "key", "api_key", "auth") {
				a := hub.As("").Get(sub.Path + "?" + name + "=" + url.QueryEscape(sub.Token))
				Expect(a).To(HaveStatus(400, 401), "a request with the token in ?%s=", name)
			}
		})

		It("a subscriber key lists its own subscriptions and no others",
			Check("own-list", "auth-own-list"), func(ctx SpecContext) {
				hub := Connect(ctx)
				mine, theirs := hub.AsSubscriber(), hub.AsSubscriber()
				Expect(mine.Listed("/subscriptions", "auth-allowed")).To(BeEmpty(), "the list of a new key")
				own := List(mine.Subscribe().ID, mine.Subscribe().ID)
				theirs.Subscribe()
				hub.Subscribe()
				Expect(mine.Listed("/subscriptions", "auth-allowed")).To(BeInAnyOrder(own), "the key's list")
				mine.Delete(View{ID: own[0]}.Path()).Need("sub-delete", 204)
				Expect(mine.Listed("/subscriptions", "auth-allowed")).To(ContainElement(own[1]),
					"the key's list, after its other subscription was deleted")
			})

		// Serial for the same reason as the list of subscriptions.
		It("a key is created, listed once and deleted", Check("keys", "key-lifecycle"), Serial, func(ctx SpecContext) {
			hub := Connect(ctx)
			emitter := Object{"role": "emitter", "source": hub.Name(), "types": hub.Names("*")}
			for _, body := range []Object{emitter, {"role": "subscriber", "sources": List(hub.Name())}} {
				a := hub.Post("/keys", body)
				Expect(a).To(HaveStatus(201), "creating a key")
				ExpectMembers(a, body, "of the new key")
			}
			plain := hub.NewKey(Object{"role": "subscriber"})
			hub.As(plain.Token).TrySubscribe().Need("auth-allowed", 201)
			hub.Revoke(plain) // at once, since nothing marks it as the suite's
			keys := make([]Key, PastOnePage)
			hub.Spread(len(keys), func(i int) { keys[i] = hub.SubscriberKey() })
			Expect(hub.Delete(keys[0].Path())).To(HaveStatus(204), "deleting a key")
			var listed []string
			tokens := Map(keys, func(k Key) string { return k.Token })
			for _, page := range hub.Pages("/keys", "key-lifecycle") {
				hub.Under("token-shown-once").Expect(page).NotTo(Reveal(tokens...), "a page of keys")
				listed = append(listed, idsOn(page)...)
			}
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
			for _, body := range slices.Concat(
				[]Object{{}, {"role": "operator"}, {"role": "emitter"}},
				Variants(emitter, []Object{{"source": ""}, {"types": List("a*b")}, {"sources": List("a")}, unknown}),
				Variants(subscriber, []Object{{"source": "a"}, {"types": "a"}, {"types": List("*a")}}),
				Variants(subscriber, []Object{{"sources": List("*a")}, unknown}),
				Variants(emitter, Each("types", badLastPatterns(hub)...)),
				Variants(subscriber, Each("types", badLastPatterns(hub)...)),
				Variants(subscriber, Each("sources", badLastPatterns(hub)...)),
			) {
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
					different := len(slices.Compact(slices.Clone(tokens))) // HaveLen would show the tokens
					Expect(different).To(Equal(samples), "the number of different tokens of %d %s", samples, kind)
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
				emitted := hub.As(emitter.Token).TryEmit()
				e := Receipt(emitted)
				expectNone(emitted, hub.Get("/info"), hub.Log(0)(start), sub.Get(), sub.As(sub.Token).Get(),
					sub.Poll(), sub.Page("", 0), sub.As(emitter.Token).Get())
				sub.Read()
				expectNone(sub.TryAck(e.Seq), sub.TryPatch(Lease(0)), sub.Resume(),
					sub.TrySkip(hub.Emit().Seq), hub.Get(sub.Path+"/dead-letters"))
				lists := slices.Concat(hub.Pages("/keys", "key-lifecycle"), hub.Pages("/subscriptions", "sub-list"))
				expectNone(append(lists, sub.Hub.Pages("/subscriptions", "sub-list")...)...)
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
				source := filledTo(longestName, hub.Name("ci"), "i")
				emitter := hub.AsEmitter(Object{"source": source})
				start := hub.Mark()
				a := emitter.TryEmit()
				Expect(a).To(HaveStatus(201), "an emitter's event with no source")
				Expect(hub.Find(start, a).Source).To(Equal(source), "its source in the log")
			})

		It("an emitter can name only its own source, or one under it",
			Check("source-confined", "source-confined"), func(ctx SpecContext) {
				hub := Connect(ctx)
				own := hub.Name("ci")
				allowed := List(own, own+"/job", own+"/job/7")
				refused := List(hub.Name("other"), own+"x", own+".job", hub.Name(), hub.Name("CI"), "x/"+own)
				expectConfined(hub.AsEmitter(hub.From("ci")), "source", allowed, refused)
			})

		It("neither a repeat nor the binary mode lets an emitter name another source",
			Check("source-side-doors", "source-confined"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emitter, start := hub.AsEmitter(hub.From("ci")), hub.Mark()
				theirs := Object{"source": hub.Name("other"), "id": hub.Unique}
				genuine := hub.Emit(theirs)
				Expect(emitter.TryEmit(theirs)).To(BeForbidden(), "an emitter's repeat of another source's event")

				// A hub without the binary mode finds no type in the body.
				a := emitter.TryEmitBinary(Object{"source": hub.Name("other"), "id": "binary"}, `{}`)
				Expect(a).To(HaveStatus(400, 403), "an emitter's event with another source in ce-source")
				Expect(hub.Logged(start)).To(BeEvents(genuine), "the log")
				expectNoSecondSource(emitter, hub.Name("ci"), hub.Name("other"))
			})

		It("an emitter can emit only the key's types",
			Check("types-confined", "types-confined"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emitter := hub.AsEmitter(Object{"types": hub.Names("a", "b.*")})
				expectConfined(emitter, "type", hub.Names("a", "b.x"), hub.Names("c", "a.x", "b", "A"))
				Expect(hub.AsEmitter(Object{"types": List[string]()}).TryEmit()).To(HaveStatus(201),
					"an event with a key whose types are an empty list, which is the same as none")
			})

		It("a subscription with no types or sources gets its key's",
			Check("narrowing-inherits", "narrow-inherits"), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectInherited(hub)
			})

		It("a subscription can narrow its key, and never widen it",
			Check("narrowing-only", "narrow-only"), func(ctx SpecContext) {
				hub := Connect(ctx)
				granted := hub.Names("a.*", "b")
				narrower := List(granted, hub.Names("b"), hub.Names("a.x"), hub.Names("a.x.*"))
				wider := List(List("*"), hub.Names("*"), hub.Names("a*"), hub.Names("b*"),
					hub.Names("a"), hub.Names("b.x"), hub.Names("b", "c"))
				const why = "a subscription with the %s %q, for a key with %q"
				for _, member := range List("types", "sources") {
					owner := hub.AsSubscriber(Object{member: granted})
					for _, narrow := range narrower {
						a := owner.Post("/subscriptions", Filter(Object{member: narrow}))
						Expect(a).To(HaveStatus(201), why, member, narrow, granted)
						filter := Body[View](a).Filter
						shown := map[string][]string{"types": filter.Types, "sources": filter.Sources}[member]
						slices.Sort(shown)
						Expect(slices.Compact(shown)).To(BeInAnyOrder(narrow), "the narrower subscription's %s", member)
					}
					for _, wide := range wider {
						a := owner.Post("/subscriptions", Filter(Object{member: wide}))
						Expect(a).To(BeForbidden(), why, member, wide, granted)
					}
					for _, beside := range besideAFilter(hub, member) {
						Expect(owner.TrySubscribe(beside)).To(HaveStatus(400, 403),
							"%s, which is wider than the key's %s", Encode(beside), member)
					}
					owner.ExpectUnlisted(hub.Name("c"))
				}
			})

		It("nobody can ack or read past an event that was never delivered",
			Check("ack-only-delivered", "ack-delivered-only"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.SubscriberKey()
				sub, sibling, start := hub.As(owner.Token).Subscribe(), hub.Subscribe(), hub.Mark()
				events := hub.EmitSeveral(3)
				beyond := hub.EmitType("other")
				hub.Logged(start) // neither the log, nor another subscription, nor a ping delivers
				sibling.Read()
				sub.TakeWake()
				expectRefused := func(undelivered ...Event) {
					for _, token := range List(sub.OwnToken(), owner.Token, hub.Token) {
						for _, seq := range SeqsOf(undelivered) {
							refused := BeRefused(409, "not_delivered")
							Expect(sub.As(token).TryAck(seq)).To(refused, "an ack of %s, which was never read", seq)
							Expect(sub.As(token).Page(seq, 0)).To(refused, "a read after %s, which was never read", seq)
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
			Check("rotation", "token-rotation"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.AsSubscriber().Subscribe()
				events := hub.EmitSeveral(2)
				sub.Read()
				sub.Ack(events[0].Seq)
				old := sub.OwnToken()
				for range 2 {
					sub.NeedAccess(old) // a hub that remembers good tokens now knows it
					fresh := sub.Rotate()
					Expect(sub.As(old).Get()).To(BeUnauthorized(), "a request with the old token")
					Expect(sub.As(fresh).Get()).To(HaveStatus(200), "a request with the new token")
					sub.As(fresh).ExpectPending("after the rotation", events[1])
					old = fresh
				}

				sub.CatchUp()
				held := sub.HoldWait()
				sub.Rotate()
				hub.Emit()
				const what = "a wait that the owner holds with its key, after a rotation and an event"
				hub.Under("auth-allowed").Expect(held.ExpectAnswer(what)).To(BeAPing(), what)
			})

		It("deleting a key revokes it and its subscriptions' tokens, and no others",
			Check("revocation", "key-revocation"), func(ctx SpecContext) {
				hub := Connect(ctx)
				emitter, owner, bystander := hub.EmitterKey(), hub.SubscriberKey(), hub.SubscriberKey()
				subs := List(hub.As(owner.Token).Subscribe(), hub.As(owner.Token).Subscribe())
				subs[1].Token = subs[1].Rotate()
				other := hub.As(bystander.Token).Subscribe()
				e, namesake := hub.As(emitter.Token).Emit(), hub.AsEmitter()
				for _, sub := range subs {
					sub.NeedAccess(sub.OwnToken())
				}

				hub.Revoke(emitter)
				Expect(hub.As(emitter.Token).TryEmit()).To(BeUnauthorized(), "an emit with the deleted key")
				hub.Revoke(owner)
				for _, sub := range subs {
					Expect(sub.Get()).To(BeUnauthorized(), "a request with the deleted key")
					Expect(sub.As(sub.Token).Get()).To(BeUnauthorized(), "a request with its subscription's token")
				}
				for _, token := range List(bystander.Token, other.OwnToken()) {
					Expect(other.As(token).Get()).To(HaveStatus(200), "a request with a token of another key")
				}
				a := namesake.TryEmit()
				Expect(a).To(BeAccepted(), "an emit with another key for the deleted one's source")
				other.ExpectPending("for another key's subscription", e, Receipt(a))
				expectSlowRequestsRevoked(hub)
			})

		It("a deleted key's subscriptions park and keep their cursors",
			Check("revocation-parks", "revocation-parks"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.SubscriberKey()
				sub := hub.As(owner.Token).Subscribe().As(hub.Token)
				other := hub.AsSubscriber().Subscribe()
				events := hub.EmitSeveral(2)
				sub.Read()
				sub.Ack(events[0].Seq)
				hub.Revoke(owner)

				Expect(sub.Get()).To(HaveStatus(200), "the operator's request for the subscription")
				sub.ExpectPending("after the revocation", events[1])
				if !hub.HasEconomics() {
					return
				}
				ExpectMembers(sub.Get(), ParkedAs("revoked"), "after the revocation")
				Expect(sub.Poll()).To(BeNoWake(), "the operator's wait")
				Expect(other.Poll()).To(BeAPing(), "a wait on another key's subscription")
				sub.NeedResume()
				sub.NeedWake("unpark-resume", "the operator has resumed it")
				sub.As(sub.OwnToken()).Get().Need("key-revocation", 401)
			})

		It("a deleted key's subscriptions stop pushing", Check("revocation-stops-push", "revocation-parks"),
			Takes(QuietSpan.Seconds()), needsPushAccepted, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				owner, r := hub.SubscriberKey(), hub.NewReceiver()
				made := hub.As(owner.Token).TrySubscribe(r.Delivery())
				// A fault of the optional push must not leave capabilities incomplete.
				hub.OnlyIf(made.Status != 400)
				sub := hub.Adopt(made)
				hub.Revoke(owner)
				Expect(sub.View().Delivery.Mode).To(Equal("poll"), "the delivery's mode after the revocation")
				sub.NeedResume()
				hub.Emit()
				r.ExpectQuiet("after the revocation and a resume")
				sub.TakeWake()
			})

		DescribeTable("a revoked token", Takes(0.2), func(ctx SpecContext, revokedBy string) {
			hub := Connect(ctx)
			hub.WithRoom(2*time.Second, func(span time.Duration) bool {
				owner := hub.SubscriberKey()
				sub := hub.As(owner.Token).Subscribe().As(hub.Token)
				tokens := List(sub.OwnToken())
				revoke := func() { sub.Rotate() }
				if revokedBy == "key-revocation" {
					tokens = append(tokens, owner.Token)
					revoke = func() {
						hub.Revoke(owner)
						if hub.HasEconomics() { // or the parking alone would withhold the ping
							sub.NeedResume()
						}
					}
				}
				began, timeout := time.Now(), hub.TimeoutFor(span)
				waits := Map(tokens, func(token string) *HeldWait { return sub.As(token).BeginWait(timeout) })
				sub.GiveHubTime()
				revoke()
				for _, token := range tokens {
					sub.As(token).Get().Need(revokedBy, 401)
				}
				hub.Emit()
				fitted := time.Since(began) < timeout
				for _, a := range Map(waits, (*HeldWait).Result) {
					Expect(a).To(HaveStatus(401, 403, 404, 204), "the held wait, after the revocation and an event")
				}
				sub.TakeWake()
				return fitted
			})
		},
			Entry("a wait that is held with a token gets no ping once that is rotated",
				Check("rotation-during-wait", "revoked-wait"), "token-rotation"),
			Entry("a wait that is held under a key gets no ping once that is deleted",
				Check("revocation-during-wait", "revoked-wait"), "key-revocation"),
		)

		It("a deleted subscription's token opens nothing",
			Check("deleted-subscription", "deleted-sub-token"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				holder := sub.As(sub.OwnToken())
				hub.Emit()
				holder.Get().Need("auth-allowed", 200)
				hub.Delete(sub.Path).Need("sub-delete", 204)
				for _, a := range List(holder.Get(), holder.Poll(), holder.Page("", 0)) {
					Expect(a).To(HaveStatus(401, 404), "GET %s with the token of the deleted subscription", a.Path)
				}
				newer := hub.Subscribe().As(sub.Token)
				Expect(newer.Get()).To(HaveStatus(401, 403, 404), "a request for a newer subscription with that token")
			})
	})
}

// expectConfined has an emitter try values of one attribute. Only the allowed ones may reach the log.
func expectConfined(emitter *Hub, attribute string, allowed, refused []string) {
	const why = "an emitter's event with the %s %q"
	hub := emitter.Operator()
	start := hub.Mark()
	for _, value := range refused {
		Expect(emitter.TryEmit(Object{attribute: value})).To(BeForbidden(), why, attribute, value)
	}
	want := Map(allowed, func(value string) Event {
		a := emitter.TryEmit(Object{attribute: value})
		Expect(a).To(HaveStatus(201), why, attribute, value)
		return Receipt(a)
	})
	logged := hub.Log(0, hub.Name(), hub.Name("*")).All(start)
	Expect(logged).To(BeEvents(want...), "the log")
	for i, e := range logged {
		Expect(e.Member(attribute)).To(BeJSON(allowed[i]), "the %s in the log", attribute)
	}
}

// expectRefusals tries each operation that the holder may not call.
func expectRefusals(hub *Hub, holder TokenHolder) {
	EachOperation(hub, func(op check.Operation) bool { return !holder.May(op) }, func(trial *Trial) {
		token := holder.Token(trial)
		before := trial.Snapshot()
		a := trial.Send(token)
		why := fmt.Sprintf("%s with %s", trial, holder.Title)
		switch {
		case !holder.Known():
			Expect(a).To(BeUnauthorized(), why)
		case holder.Foreign && strings.HasPrefix(trial.Op.Path, "/subscriptions/{id}"):
			Expect(a).To(HaveStatus(403, 404), why)
		default:
			Expect(a).To(BeForbidden(), why)
		}
		hub.Blame(a.Exchange)
		Expect(trial.Snapshot()).To(Equal(before), "what the refused %s could have changed", why)
		hub.Blame(nil)
	})
}
