package hub

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	. "github.com/wakespec/wakespec/suite/internal/modelrig"
)

func nameSpecs() {
	Describe("names", Label("names"), func() {
		It("a subscription shows its name by every route, and another shows none",
			Check("shown", "name-shown"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.Tenant()
				names := List(hub.Name(), filledTo(longestName, hub.Name(), "𝒲"), hub.Name(` <é> "a/b?c=%41&" `))
				if owner != hub { // on a shared hub, the operator may have it already
					names = append(names, "x")
				}
				for _, name := range append(names, "") {
					var member Object
					if name != "" {
						member = Named(name)
					}
					made := owner.TrySubscribe(member)
					Expect(made).To(HaveStatus(201), "creating a subscription with %s", Encode(member))
					sub := owner.Adopt(made)
					for _, a := range List(made, sub.Get(), sub.TryPatch(Lease(5)), sub.TryAck(sub.Initial), sub.Resume()) {
						Expect(Body[View](a).Name).To(Equal(name), "the name in the answer to %s", a)
					}
					Expect(listedAs(owner, sub.ID).Name).To(Equal(name), "the name in the list")
				}
			})

		It("a malformed name is refused, and no patch gives a name or a start",
			Check("invalid", "name-invalid"), func(ctx SpecContext) {
				hub := Connect(ctx)
				tooLong := filledTo(longestName+1, hub.Name(), "w")
				ExpectInvalidSubscriptions(hub, Each[any]("name", "", tooLong, 7, true, List("a"), Object{})...)
				named, unnamed := hub.Subscribe(Named(hub.Name())), hub.Subscribe()
				for _, sub := range List(named, unnamed) {
					for _, member := range List(Named(hub.Name("other")), Named(hub.Name()), Object{"name": nil},
						Object{"after": sub.Initial}, Object{"since": "2026-01-05T00:00:00Z"}) {
						Expect(sub.TryPatch(Merged(member, Lease(7)))).To(BeInvalid(), "a patch with %s", Encode(member))
					}
					ExpectMembers(sub.Get(), Lease(0), "after the refused patches")
				}
				Expect(named.View().Name).To(Equal(hub.Name()), "the name, after the refused patches")
			})

		It("asking for a name again changes nothing, in every state",
			Check("repeat", "name-repeat"), Takes(0.3), func(ctx SpecContext) {
				Try(Connect(ctx), append(slices.Clone(pollStates), paused), operationsNamed("repeat-name")...)
			})

		It("a repeat is known however its filter is written, and gets no token or secret",
			Check("same-filter", "name-repeat"), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectRepeat := func(owner *Hub, first *Subscription, body any, what string) {
					a := owner.Post("/subscriptions", body)
					Expect(a).To(HaveStatus(200), what)
					shown := Body[View](a)
					Expect(shown.ID).To(Equal(first.ID), "the id, for "+what)
					Expect(shown.Token+shown.Delivery.Secret).To(BeEmpty(), "a token or a secret, for "+what)
				}
				filter := Object{"types": hub.Names("b", "a"), "sources": List(hub.Name())}
				if hub.HasFilters() {
					filter = Merged(filter, Where("/data/v", "eq", Raw(`{"b":1,"a":2}`)),
						Object{"subjects": List("s"), "schema": Raw(`{"type":"object","required":["v"]}`)})
				}
				body := hub.Request(Filter(filter), Named(hub.Name()))
				first := hub.Subscribe(body)
				expectRepeat(hub, first, body, "the same request again")
				reordered := strings.NewReplacer(`{"b":1,"a":2}`, `{ "a":2, "b":1 }`,
					`{"type":"object","required":["v"]}`, `{"required":["v"], "type":"object"}`, `"types"`, `"t\u0079pes"`)
				expectRepeat(hub, first, reordered.Replace(string(Encode(body))), "the same filter, written otherwise")

				if narrow := hub.OwnerIfOffered(Object{"types": List(hub.Name())}); narrow != nil {
					bare := hub.Marked(Named("inherits"))
					first := narrow.Adopt(narrow.Post("/subscriptions", bare))
					expectRepeat(narrow, first, bare, "a repeat that leaves its types to the key")
					expectRepeat(narrow, first, hub.Request(Named("inherits")), "a repeat that spells out the key's types")
				}
				if hub.ReachesCallback {
					r := hub.NewReceiver()
					delivery := Object{"delivery": Object{"mode": "webhook", "url": r.URL}}
					expectRepeat(hub, first, Merged(body, delivery), "a repeat that gives a delivery")
					ExpectMembers(first.Get(), polling, "after a repeat that gave a delivery")
					pushes := hub.Request(Named(hub.Name("pushes")), delivery)
					expectRepeat(hub, hub.Subscribe(pushes), pushes, "a repeat of one that pushes")
				}
			})

		It("of requests for one name that arrive at once, one creates it",
			Check("at-once", "name-repeat"), func(ctx SpecContext) {
				hub := Connect(ctx)
				earlier := hub.Emit()
				for round, start := range List(Object{}, FromStart(), Object{}, Object{}) {
					name := Merged(Named(hub.Name(fmt.Sprint(round))), start)
					if round < 2 && hub.ReachesCallback { // a challenge lies between the look for the name and its taking
						slow := hub.NewReceiver()
						slow.OnChallenge(func(w http.ResponseWriter, challenge string) {
							time.Sleep(50 * time.Millisecond)
							fmt.Fprint(w, challenge)
						})
						name = Merged(name, slow.Delivery())
					}
					answers := hub.AtOnce(hub.Few(8), func() *Answer { return hub.TrySubscribe(name) })
					for _, a := range answers {
						Expect(a).To(HaveStatus(200, 201), "one of several requests for a name")
						Expect(Body[View](a).ID).To(Equal(Body[View](answers[0]).ID), "its id, against another's")
						if shown := Body[View](a); a.Status == 200 {
							Expect(shown.Token+shown.Delivery.Secret).To(BeEmpty(), "a token or a secret, in a 200")
						}
					}
					Expect(CountStatus(answers, 201)).To(Equal(1), "how many of them got 201")
					// The hub may have kept the work of a request that lost.
					hub.Under("sub-from").Expect(hub.Subscribe(FromStart()).Read()).To(BeEvents(earlier),
						"what is pending from the start, for the same filter with no name")
				}
			})

		It("a name with any other filter is a conflict", Check("conflict", "name-conflict"), func(ctx SpecContext) {
			hub := Connect(ctx)
			filter := Object{"types": hub.Names("a", "b"), "sources": List(hub.Name())}
			changes := slices.Concat(
				Each("types", hub.Names("a"), hub.Names("a", "b", "c"), hub.Names("a", "B"), hub.Names("a", "b*")),
				Each("sources", hub.Names("other"), List(hub.Name(), hub.Name("other")), List[string]()))
			if hub.HasFilters() {
				filter = Merged(filter, Where("/data/v", "gt", Raw("9007199254740992")),
					Object{"subjects": List("s"), "schema": Object{"required": List("v")}})
				changes = slices.Concat(changes, Each("subjects", List("t"), List[string]()),
					Each[any]("schema", Object{"required": List("w")}, true), Each("where", List[Object]()),
					List(Where("/data/w", "gt", Raw("9007199254740992")), Where("/data/v", "lt", Raw("9007199254740992")),
						Where("/data/v", "gt", Raw("9007199254740993"))))
			}
			name := Named(hub.Name())
			sub := hub.Subscribe(Filter(filter), name)
			for _, change := range changes {
				a := hub.TrySubscribe(Filter(Merged(filter, change)), name, Lease(7))
				Expect(a).To(BeRefused(409, "name_conflict"), "the name, with a filter that has %s", Encode(change))
			}
			if hub.Keys == nil {
				Expect(hub.Post("/subscriptions", hub.Marked(name))).To(BeRefused(409, "name_conflict"), "the name, with no filter")
			}
			ExpectMembers(sub.Get(), Merged(Lease(0), Object{"filter": sub.Made.Member("filter")}), "after the conflicts")
			Expect(hub.Lookup(hub.Name())).To(Equal(List(sub.ID)), "the subscriptions with that name")
		})

		It("names that are twins are different names", Check("twins", "name-scope"), func(ctx SpecContext) {
			hub := Connect(ctx)
			owner, names := hub.Tenant(), slices.Concat(twinGroups(hub.Name())...)
			ids := Map(names, func(name string) string {
				a := owner.TrySubscribe(Named(name))
				Expect(a).To(HaveStatus(201), "creating %+q, after others that differ from it", name)
				return Body[View](a).ID
			})
			hub.Spread(len(names), func(i int) {
				hub.Under("name-lookup").Expect(owner.Lookup(names[i])).To(Equal(ids[i:i+1]), "the list for %+q", names[i])
			})
		})

		It("a name is its owner's alone, and free again once its subscription is deleted",
			Check("scope", "name-scope"), func(ctx SpecContext) {
				hub := Connect(ctx)
				name, seen := Named(hub.Name()), List[string]()
				expectNew := func(owner *Hub, why string) *Subscription {
					a := owner.TrySubscribe(name)
					Expect(a).To(HaveStatus(201), "asking for a name "+why)
					Expect(Body[View](a).ID).NotTo(BeElementOf(seen), "its id")
					seen = append(seen, Body[View](a).ID)
					return owner.Adopt(a)
				}
				hub.TrySubscribe(name, Lease(-1))
				if hub.ReachesCallback {
					refusing := hub.NewReceiver()
					refusing.OnChallenge(func(w http.ResponseWriter, _ string) { fmt.Fprint(w, "no") })
					hub.TrySubscribe(name, refusing.Delivery())
				}
				sub := expectNew(hub, "that only refused requests gave")
				sub.Pause()
				hub.Delete(sub.Path).Need("sub-delete", 204)
				again := expectNew(hub, "whose subscription was deleted")
				ExpectMembers(again.Get(), Object{"state": "active"}, "which has the name of a deleted one")
				if hub.HasHistory() {
					hub.Under("history-listed").Expect(again.History()).To(BeEmpty(), "the history under a name used before")
				}
				if !hub.HasCapabilities() || hub.Keys != nil {
					return
				}
				expectKept := func(sub *Subscription, why string) {
					a := sub.Hub.TrySubscribe(name)
					hub.Under("name-repeat").Expect(Body[View](a).ID).To(Equal(sub.ID), "the id for a repeat, "+why)
				}
				key := hub.SubscriberKey()
				owner, other := hub.As(key.Token), expectNew(hub.AsSubscriber(), "that the operator has")
				for _, deleter := range List(owner, hub) {
					deleter.Delete(expectNew(owner, "that others have, or that was deleted").Path).Need("sub-delete", 204)
					expectKept(again, "after a key's subscription of that name was deleted")
					expectKept(other, "after another key's subscription of that name was deleted")
				}
				orphan := expectNew(owner, "whose subscription the operator has deleted")
				hub.Revoke(key)
				expectKept(again, "after a key with that name was revoked")
				hub.Delete(again.Path).Need("sub-delete", 204)
				key = hub.SubscriberKey()
				second := expectNew(hub.As(key.Token), "that a revoked key had")
				hub.Revoke(key)
				again = expectNew(hub, "that revoked keys had, as the operator")
				all := idsOf(List(other, orphan, second, again))
				hub.Under("name-lookup").Expect(hub.Lookup(hub.Name())).To(BeInAnyOrder(all),
					"the operator's list for a name that a revoked key had too")
				hub.Delete(orphan.Path).Need("sub-delete", 204)
				expectKept(again, "after a revoked key's subscription of that name was deleted")
			})

		It("a name finds exactly those that have it, among what its caller may list",
			Check("lookup", "name-lookup"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner, name := hub.Tenant(), hub.Name()
				// Between two others, so that no first page holds them all, in whatever order the hub lists.
				first := owner.Subscribe(Named(name + ".first"))
				subscribeMany(owner, PastOnePage/2)
				sub := owner.Subscribe(Named(name))
				last := owner.Subscribe(Named(name + ".last"))
				for suffix, want := range SortedMembers(map[string]*Subscription{"": sub, ".first": first, ".last": last}) {
					Expect(owner.Lookup(name+suffix)).To(Equal(List(want.ID)), "the list for a name")
				}
				for _, unknown := range List(name+".", name+"*", name+"%", ".first", "") {
					Expect(owner.Lookup(unknown)).To(BeEmpty(), "the list for %q, which nobody has", unknown)
				}
				if owner != hub {
					stranger := hub.AsSubscriber()
					Expect(stranger.Lookup(name)).To(BeEmpty(), "another key's list for that name")
					all := List(sub.ID, stranger.Subscribe(Named(name)).ID, hub.Subscribe(Named(name)).ID)
					Expect(owner.Lookup(name)).To(Equal(all[:1]), "a key's list for a name that others have too")
					growPastOnePage(hub, LookupPath(name), "name-lookup", func(n int) {
						more := make([]string, n)
						hub.Spread(n, func(i int) { more[i] = hub.AsSubscriber().Subscribe(Named(name)).ID })
						all = append(all, more...)
					})
					hub.Subscribe() // for a later page that forgets the name
					Expect(hub.Lookup(name)).To(BeInAnyOrder(all), "the operator's list for a name that many keys have")
				}
				owner.Delete(last.Path).Need("sub-delete", 204)
				Expect(owner.Lookup(name+".last")).To(BeEmpty(), "the list for the name of a deleted one")
			})
	})
}

// listedAs returns a subscription as the list shows it.
func listedAs(owner *Hub, id string) View {
	for _, page := range owner.Pages("/subscriptions", "sub-list") {
		for _, shown := range Body[[]View](page) {
			if shown.ID == id {
				return shown
			}
		}
	}
	owner.Breaks("list-stable", "the list of subscriptions", "one with "+id, "one without it")
	return View{}
}
