package hub

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// What holds on the first page of a list holds on the later ones, and what holds for a few items holds for hundreds.
func listsSpecs() {
	Describe("lists", Label("lists"), func() {
		// Serial for the same reason as the operator's list of subscriptions.
		It("every page of a key's list has its own subscriptions alone, for that key alone",
			Check("own-subscriptions", "auth-own-list"), Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				key, stranger := hub.SubscriberKey(), hub.AsSubscriber()
				owner := hub.As(key.Token)
				var own, theirs []*Subscription
				const batches = 5
				for range batches {
					theirs = append(theirs, stranger.Subscribe())
					own = append(own, subscribeMany(owner, PastOnePage/batches)...)
					hub.Subscribe()
				}
				theirs = append(theirs, stranger.Subscribe())
				pages := owner.Pages("/subscriptions", "auth-allowed")
				expectListed(hub, pages, idsOf(own), "the key's list")

				all := hub.Pages("/subscriptions", "sub-list")
				tokens := append(Map(own, (*Subscription).OwnToken), key.Token, hub.Token)
				for _, page := range append(all, pages...) {
					hub.Under("token-shown-once").Expect(page).NotTo(Reveal(tokens...), "a page of subscriptions")
				}
				later := append(laterPages(hub, pages), laterPages(hub, all)...)
				for _, target := range later {
					for _, id := range idsOn(stranger.Get(target)) {
						Expect(id).To(BeElementOf(idsOf(theirs)), "an id on a later page, which another key asked for")
					}
				}
				needGuarded(hub, later, own[0].OwnToken(), hub.EmitterKey().Token)
				hub.Revoke(key)
				for _, target := range later {
					owner.Get(target).NeedExactly("key-revocation", 401, "401, since the key was deleted")
				}
			})

		It("a list that changes between its pages holds each subscription that stays, once",
			Check("changing-subscriptions", "list-stable"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.Tenant()
				expectStable(owner, "/subscriptions", "sub-list", func() string { return owner.Subscribe().ID })
			})

		It("a list that changes between its pages holds each key that stays, once",
			Check("changing-keys", "list-stable"), needsCapabilities, Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectStable(hub, "/keys", "key-lifecycle", func() string { return hub.SubscriberKey().ID })
			})

		It("a later page of keys is the operator's alone",
			Check("later-keys", "auth-forbidden"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				tokens := List(hub.EmitterKey().Token, hub.SubscriberKey().Token, hub.Subscribe().OwnToken())
				later := growPastOnePage(hub, "/keys", "key-lifecycle", func(n int) {
					hub.Spread(n, func(int) { hub.SubscriberKey() })
				})
				needGuarded(hub, append(later, "/keys"), tokens...)
			})

		It("a later page of dead letters is for those who may have the first",
			Check("later-dead-letters", "auth-forbidden"), needsEconomics, Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				key := hub.SubscriberKey()
				sub := hub.As(key.Token).Subscribe().As(hub.Token)
				path := sub.Path + "/dead-letters"
				later := growPastOnePage(hub, path, "dead-letters-listed", func(n int) {
					hub.EmitAll(make([]Object, n))
					for _, e := range sub.Read() {
						sub.Skip(e.Seq)
					}
				})
				sibling := hub.As(key.Token).Subscribe()
				needGuarded(hub, append(later, path),
					sibling.OwnToken(), hub.SubscriberKey().Token, hub.EmitterKey().Token)
				for _, token := range List(key.Token, sub.OwnToken()) {
					hub.As(token).Pages(path, "auth-allowed")
				}
				sub.Rotate()
				for _, target := range later {
					hub.As(sub.Token).Get(target).NeedExactly("token-rotation", 401, "401, since it was rotated")
				}
				if hub.HasRecovery() && len(later) > 0 { // here, since so many dead letters take as many events
					needStableLetters(sub, later[0])
				}
			})

		It("no page of subscriptions shows a secret",
			Check("secrets", "push-secret-once"), needsCallback, Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				subscribers, r := hub.Subscribers(), hub.NewReceiver()
				owner := subscribers[len(subscribers)-1]
				secrets := List(r.Secret)
				add := func(n int) {
					made := make([]string, n)
					hub.Spread(n, func(i int) {
						delivery := r.Delivery()
						if i%2 == 0 { // a hub may store the secrets that it makes in another way
							delivery = Object{"delivery": Object{"mode": "webhook", "url": r.URL}}
						}
						made[i] = cmp.Or(Body[View](owner.Subscribe(delivery).Made).Delivery.Secret, r.Secret)
					})
					secrets = append(secrets, made...)
				}
				growPastOnePage(owner, "/subscriptions", "sub-list", add)
				add(2)
				for _, subscriber := range subscribers {
					for _, page := range subscriber.Pages("/subscriptions", "sub-list") {
						Expect(page).NotTo(Reveal(secrets...), "a page of subscriptions")
					}
				}
			})

		It("deleting a key revokes each of hundreds of subscriptions",
			Check("revocation", "key-revocation"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				key, rotated := hub.SubscriberKey(), hub.Subscribe()
				rotated.Rotate()
				subs := subscribeMany(hub.As(key.Token), PastOnePage)
				subs[0].NeedAccess(subs[0].OwnToken()) // hundreds of later tokens have not pushed it out
				hub.Revoke(key)
				hub.Spread(len(subs), func(i int) {
					sub := subs[i].As(subs[i].OwnToken())
					Expect(sub.Get()).To(BeUnauthorized(), "a request with the token of subscription %d", i+1)
					if hub.HasEconomics() {
						NeedMembers(sub.As(hub.Token).Get(), ParkedAs("revoked"), "revocation-parks")
					}
				})
				rotated.As(rotated.OwnToken()).Get().Need("token-rotation", 401)
			})

		It("one event wakes each of hundreds of subscriptions",
			Check("fan-out", "wait-wakes"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs := subscribeMany(hub, hub.Few(PastOnePage))
				waits := Map(subs, (*Subscription).BeginLongWait)
				subs[0].GiveHubTime()
				hub.Emit()
				for i, w := range waits {
					w.ExpectPing(fmt.Sprintf("the held wait on subscription %d of %d", i+1, len(subs)))
				}
			})
	})
}

func subscribeMany(owner *Hub, n int) []*Subscription {
	subs := make([]*Subscription, n)
	owner.Spread(n, func(i int) { subs[i] = owner.Subscribe() })
	return subs
}

func idsOf(subs []*Subscription) []string {
	return Map(subs, func(sub *Subscription) string { return sub.ID })
}

func idsOn(page *Answer) []string {
	return Map(Body[[]Key](page), func(item Key) string { return item.ID })
}

// expectListed asserts that the pages hold these ids, once each, and no other.
func expectListed(hub *Hub, pages []*Answer, want []string, what string) {
	var listed []string
	for n, page := range pages {
		for _, id := range idsOn(page) {
			if Occurrences(want, id) == 0 {
				hub.Blame(page.Exchange)
				hub.Fail(fmt.Sprintf("page %d of %s", n+1, what), "only its own", id+", which is another's")
			}
			listed = append(listed, id)
		}
	}
	for _, id := range want {
		Expect(Occurrences(listed, id)).To(Equal(1), "how often %s holds %s", what, id)
	}
}

// laterPages returns the targets of the second page and of the last, where there are such.
func laterPages(hub *Hub, pages []*Answer) []string {
	var targets []string
	for i, page := range pages[:len(pages)-1] {
		if i == 0 || i == len(pages)-2 {
			target, _ := hub.Client.NextPage(page.Exchange) // the walk has followed it
			targets = append(targets, target)
		}
	}
	return targets
}

// growPastOnePage adds to a list until it has later pages or PastOnePage items more, and returns their targets.
func growPastOnePage(hub *Hub, path, requirement string, add func(n int)) []string {
	const step = PastOnePage/4 + 1
	for added := 0; ; added += step {
		later := laterPages(hub, hub.Pages(path, requirement))
		if len(later) > 0 || added >= PastOnePage {
			return later
		}
		add(step)
	}
}

// needGuarded asserts that pages are refused to a request with no token, an unknown one, or one of these good ones.
func needGuarded(hub *Hub, targets []string, tokens ...string) {
	for _, target := range targets {
		for _, token := range List("", rand.Text()) {
			hub.Under("auth-required").Expect(hub.As(token).Get(target)).To(BeUnauthorized(),
				"a page of a list, with no token or an unknown one")
		}
		for _, token := range tokens {
			// A link may be bound to whoever was given it, and so be malformed for others.
			hub.Under("auth-forbidden").Expect(hub.As(token).Get(target)).To(HaveStatus(400, 403, 404),
				"a page of a list, with a token that may not have it")
		}
	}
}

// expectStable fills a list past its first page. Between its pages it deletes the last of its own items on each,
// where a link may point, and adds one.
func expectStable(hub *Hub, path, requirement string, add func() (id string)) {
	var own []string
	growPastOnePage(hub, path, requirement, func(n int) {
		ids := make([]string, n)
		hub.Spread(n, func(i int) { ids[i] = add() })
		own = append(own, ids...)
	})
	var listed []string
	err := hub.Client.WalkPages(path, func(target string) *check.Exchange {
		page := hub.Get(target)
		Expect(page).To(HaveStatus(200), "a page of a list that has changed since the page before")
		ids := slices.DeleteFunc(idsOn(page), func(id string) bool { return !slices.Contains(own, id) })
		for _, id := range ids[max(0, len(ids)-3):] {
			hub.Delete(path + "/" + url.PathEscape(id))
		}
		if len(ids) > 0 {
			add()
		}
		listed = append(listed, ids...)
		return page.Exchange
	})
	hub.Under(requirement).Expect(err).NotTo(HaveOccurred(), "following the links")
	for _, id := range own {
		Expect(Occurrences(listed, id)).To(Equal(1), "how often the pages hold %s", id)
	}
}

// needStableLetters resolves dead letters on the first page, and expects the second to be as it was.
func needStableLetters(sub *Subscription, secondPage string) {
	eventsOn := func(target string) []Event {
		page := Body[client.DeadLetterPage](sub.Hub.Get(target))
		return Map(page.DeadLetters, func(letter client.DeadLetter) Event { return letter.Event })
	}
	first, second := eventsOn(sub.Path+"/dead-letters"), eventsOn(secondPage)
	for _, e := range first[max(0, len(first)-2):] {
		sub.TryResolve(e.Seq)
	}
	if again := eventsOn(secondPage); len(second) > 0 {
		sub.Hub.Under("list-stable").Expect(again[:min(1, len(again))]).To(BeEvents(second[0]),
			"the start of the second page of dead letters, after some on the first were resolved")
		last := again[len(again)-1].Seq
		sub.Resolve(last)
		sub.Hub.Under("letter-resolved").Expect(SeqsOf(sub.DeadEvents())).NotTo(ContainElement(last),
			"the dead letters, after one on a later page was resolved")
	}
}
