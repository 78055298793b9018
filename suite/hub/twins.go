package hub

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/client"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// Twins are texts that differ, and that a database or a library takes for one. See twinGroups.
func twinsSpecs() {
	Describe("twins", Label("twins"), func() {
		It("events whose ids are twins are different events", Check("ids", "emit-accepted"), func(ctx SpecContext) {
			hub := Connect(ctx)
			expectApart(hub, "id", append(slices.Concat(bareTwinGroups()...), endlessTwins()...))
		})

		It("events whose sources are twins are different events",
			Check("sources", "emit-id-scope"), func(ctx SpecContext) {
				hub := Connect(ctx)
				expectApart(hub, "source", append(slices.Concat(ownTwins(hub)...), hub.Names(endlessTwins()...)...))
			})

		It("events with one id from several sources are pending, read and passed one by one",
			Check("pending-ids", "emit-id-scope"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				events := Map(List("a", "b", "c"), func(source string) Event {
					return hub.Emit(hub.WithID("same"), hub.From(source))
				})
				Expect(sub.View().Pending).To(HaveValue(Equal(3)), "pending, for three events with one id")
				if read := sub.Reader(1).First(1); len(read) == 1 && hub.HasCapabilities() {
					hub.Under("ack-delivered-only").Expect(sub.TryAck(events[1].Seq)).To(BeRefused(409, "not_delivered"),
						"an ack of an unread event with the id of one that was read")
				}
				sub.Ack(events[0].Seq)
				sub.ExpectPending("after an ack of another event with their id", events[1:]...)
				if hub.HasEconomics() {
					sub.Skip(events[1].Seq)
					hub.Under("skip-one").Expect(sub.Read()).To(BeEvents(events[2]), "pending, after a skip of its twin")
					sub.Skip(events[2].Seq)
					hub.Under("dead-letters-listed").Expect(sub.DeadEvents()).To(BeEvents(events[1:]...),
						"the dead letters of two events with one id")
				}
			})

		It("a twin of the type or the subject is a conflict",
			Check("conflicts", "emit-conflict"), func(ctx SpecContext) {
				hub := Connect(ctx)
				fields := map[string][][]string{
					"type": ownTwins(hub), "subject": append(bareTwinGroups(), endlessTwins()),
				}
				for name, groups := range SortedMembers(fields) {
					for i, group := range groups {
						known := hub.WithID(fmt.Sprint(name, i))
						hub.Emit(known, Object{name: group[0]})
						for _, twin := range group[1:] {
							Expect(hub.TryEmit(known, Object{name: twin})).To(BeRefused(409, "id_conflict"),
								"emitting the %s %+q with the id of an event that has %+q", name, twin, group[0])
						}
					}
				}
			})

		DescribeTable("a list of patterns", Takes(0.5), func(ctx SpecContext, attribute string) {
			hub := Connect(ctx)
			groups, scope := ownTwins(hub), Object{}
			if attribute == "subject" {
				groups, scope = bareTwinGroups(), Object{"types": List(hub.Name())}
			}
			twins := slices.Concat(groups...)
			lists := append(halves(twins), twins[:1])
			var all []Verdicts
			for _, list := range lists {
				for _, patterns := range List(list, Map(list, asPrefix)) {
					matches := func(twin string) bool { return client.MatchesAny(patterns, twin) }
					all = append(all, verdictsOn(twins, Merged(scope, Object{attribute + "s": patterns}), matches))
				}
			}
			ExpectVerdicts(hub, Each(attribute, twins...), all)
		},
			EntryDescription("a filter tells a %s from its twins, exactly and by prefix"),
			Entry(nil, Check("filter-types", "filter-types"), "type"),
			Entry(nil, Check("filter-sources", "filter-sources"), "source"),
			Entry(nil, Check("filter-subjects", "filter-subjects"), "subject"),
		)

		It("a log read tells a type from its twins", Check("log-types", "log-types"), func(ctx SpecContext) {
			hub := Connect(ctx)
			twins, start := slices.Concat(ownTwins(hub)...), hub.Mark()
			events := hub.EmitAll(Each("type", twins...))
			// A list of the long ones would make a URL that a proxy may refuse.
			short := slices.DeleteFunc(slices.Clone(twins), func(twin string) bool { return len(twin) >= longestName })
			lists := halves(short)
			for _, twin := range twins {
				lists = append(lists, List(twin), List(asPrefix(twin)))
			}
			hub.Spread(len(lists), func(i int) {
				read := hub.Log(1000, lists[i]...).All(start)
				for n, twin := range twins {
					what := fmt.Sprintf("an event of the type %+q, for the types %+q", twin, lists[i])
					ExpectMatch(hub, read, events[n], client.MatchesAny(lists[i], twin), what)
				}
			})
		})

		twinsInPredicates()
		twinsInKeys()
		twinsOfWhatTheHubNamed()
	})
}

func twinsInPredicates() {
	groups := bareTwinGroups()
	twins := slices.Concat(groups...)
	holds := map[string]func(text, value string) bool{
		"eq":     func(text, value string) bool { return text == value },
		"ne":     func(text, value string) bool { return text != value },
		"prefix": strings.HasPrefix, "contains": strings.Contains,
	}
	DescribeTable("a predicate", Takes(0.5), func(ctx SpecContext, ops []string) {
		hub := Connect(ctx)
		var all []Verdicts
		add := func(op string, value any, matches func(string) bool) {
			all = append(all, verdictsOn(twins, ofUsualType(hub, Where("/data", op, value)), matches))
		}
		for _, op := range ops {
			if op == "in" {
				for _, list := range halves(twins) {
					add(op, list, func(twin string) bool { return slices.Contains(list, twin) })
				}
				continue
			}
			for _, value := range firstOfEach(groups) {
				add(op, value, func(twin string) bool { return holds[op](twin, value) })
			}
		}
		ExpectVerdicts(hub, Each("data", twins...), all)
	},
		Entry("eq, ne and in tell a text from its twins", Check("equality", "where-equality"), List("eq", "ne", "in")),
		Entry("prefix and contains tell a text from its twins",
			Check("strings", "where-strings"), List("prefix", "contains")),
	)

	It("a path tells a member from its twins", Check("paths", "where-pointer"), Takes(0.5), func(ctx SpecContext) {
		hub := Connect(ctx)
		// Each member has a value of its own, so two events can hold them all.
		data := List(Object{}, Object{})
		var all []Verdicts
		names := append(slices.Clone(twins), "*", "-", "length", `a"b`, "a'b", "$", "a[0]")
		for i, name := range names {
			data[i%2][name] = i
			path := "/data/" + strings.ReplaceAll(name, "/", "~1")
			where := slices.Concat(predicates(path, "exists", true), predicates(path, "eq", i))
			filter := ofUsualType(hub, Object{"where": where})
			all = append(all, Verdicts{Filter: filter, Matches: map[int]bool{i % 2: true, 1 - i%2: false}})
		}
		// What a language gives every object, array or string is no member.
		for _, path := range List("/data/toString", "/data/0/length", "/data/length/0", "/data/-1", "/type/0") {
			filter := ofUsualType(hub, Where(path, "exists", true))
			all = append(all, Verdicts{Filter: filter, Matches: map[int]bool{0: false, 1: false, 2: false}})
		}
		ExpectVerdicts(hub, append(Each("data", data...), DataOf(`[[1]]`)...), all)
	})
}

func twinsInKeys() {
	It("an emitter cannot name a twin of its source, nor a source under one",
		Check("key-source", "source-confined"), func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, group := range ownTwins(hub) {
				own := group[0]
				emitter := hub.AsEmitter(Object{"source": own})
				Expect(emitter.TryEmit(Object{"source": own})).To(HaveStatus(201), "an event from its source %+q", own)
				for _, twin := range group[1:] {
					for _, source := range List(twin, twin+"/job") {
						if !strings.HasPrefix(source, own+"/") {
							Expect(emitter.TryEmit(Object{"source": source})).To(BeForbidden(),
								"an event from %+q, with the key for %+q", source, own)
						}
					}
				}
			}
		})

	It("an emitter cannot emit a twin of its type", Check("key-types", "types-confined"), func(ctx SpecContext) {
		hub := Connect(ctx)
		expectTwinsForbidden(hub, func(granted []string) func(string) *Answer {
			emitter := hub.AsEmitter(Object{"types": granted})
			return func(text string) *Answer { return emitter.TryEmit(Object{"type": text}) }
		})
	})

	It("a key cannot subscribe to a twin of its type or source",
		Check("key-narrowing", "narrow-only"), func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, member := range List("types", "sources") {
				expectTwinsForbidden(hub, func(granted []string) func(string) *Answer {
					owner := hub.AsSubscriber(Object{member: granted})
					return func(text string) *Answer { return owner.TrySubscribe(Filter(Object{member: List(text)})) }
				})
			}
		})
}

func twinsOfWhatTheHubNamed() {
	It("a twin of a subscription's id names none", Check("subscription-ids", "sub-unknown"), func(ctx SpecContext) {
		hub := Connect(ctx)
		sub := hub.Subscribe()
		e := hub.Emit()
		sub.View()
		for _, twin := range twinsOfID(sub.ID) {
			expectGone(hub, View{ID: twin}.Path(), e.Seq)
		}
	})

	It("a twin of a key's id names none", Check("key-ids", "key-lifecycle"), func(ctx SpecContext) {
		hub := Connect(ctx)
		key := hub.SubscriberKey()
		for _, twin := range twinsOfID(key.ID) {
			Expect(hub.Delete(Key{ID: twin}.Path())).To(BeRefused(404, "not_found"), "deleting the key %q", twin)
		}
		Expect(hub.Delete(key.Path())).To(HaveStatus(204), "deleting the key itself")
	})

	It("a twin of a token is unknown", Check("tokens", "auth-required"), func(ctx SpecContext) {
		hub := Connect(ctx)
		owner := hub.SubscriberKey()
		sub := hub.As(owner.Token).Subscribe()
		for _, token := range List(owner.Token, sub.OwnToken()) {
			sub.NeedAccess(token)
			middle := len(token) / 2
			for how, twin := range SortedMembers(map[string]string{
				"one letter in the other case": inOtherCase(token),
				"another first character":      "~" + token[1:],
				"another last character":       token[:len(token)-1] + "~",
				"a wildcard in the middle":     token[:middle] + "_" + token[middle+1:],
			}) {
				if twin != token {
					hub.Secret(twin)
					Expect(sub.As(twin).Get()).To(BeUnauthorized(), "a request with a token that has %s", how)
				}
			}
		}
	})

	It("a twin of a wake's id holds no lease", Check("wake-ids", "lease-lost"), func(ctx SpecContext) {
		sub, _, wake := Connect(ctx).HeldByLease(1)
		for _, twin := range twinsOfID(wake) {
			Expect(sub.Renew(twin)).To(BeRefused(409, "lease_lost"), "renewing %q, where %q has the lease", twin, wake)
			Expect(sub.Release(twin)).To(BeRefused(409, "lease_lost"), "releasing %q, where %q has it", twin, wake)
		}
		sub.Renew(wake).Need("lease-renew", 204)
	})
}

// ownTwins are types or sources that no other check uses.
func ownTwins(hub *Hub) [][]string { return twinGroups(hub.Name("")) }

// ofUsualType is the members of a filter for the check's usual type.
func ofUsualType(hub *Hub, members Object) Object {
	return Merged(Object{"types": List(hub.Name())}, members)
}

// predicates is a list of one.
func predicates(path, op string, value any) []Object {
	return List(Object{"path": path, "op": op, "value": value})
}

// verdictsOn is for one event with each of the texts.
func verdictsOn(texts []string, filter Object, matches func(string) bool) Verdicts {
	v := Verdicts{Filter: filter, Matches: map[int]bool{}}
	for i, text := range texts {
		v.Matches[i] = matches(text)
	}
	return v
}

// expectApart emits events that differ in one attribute alone. Each is new, reads back, and is then known again.
func expectApart(hub *Hub, attribute string, texts []string) {
	start := hub.Mark()
	emit := func(text string) *Answer { return hub.TryEmit(hub.WithID("same"), Object{attribute: text}) }
	shown := func(text string) string { return Abridged(fmt.Appendf(nil, "%+q", text), len(text)) }
	events := Map(texts, func(text string) Event {
		a := emit(text)
		Expect(a).To(HaveStatus(201), "emitting the %s %s after its twins", attribute, shown(text))
		return Receipt(a)
	})
	logged := hub.Log(1000).All(start)
	Expect(logged).To(BeEvents(events...), "the log")
	for i, text := range texts {
		hub.Under("event-attributes-kept").Expect(logged[i].Member(attribute)).To(BeJSON(text), "the %s", attribute)
		needRepeat(emit(text), logged[i], "the "+attribute+" "+shown(text)+" again")
	}
}

// expectTwinsForbidden makes keys for one text of each group, exact and as prefixes, and tries all the twins with them.
func expectTwinsForbidden(hub *Hub, withKey func(granted []string) (try func(text string) *Answer)) {
	groups := ownTwins(hub)
	exact := firstOfEach(groups)
	for _, granted := range List(exact, Map(exact, asPrefix)) {
		try := withKey(granted)
		for _, group := range groups {
			for _, text := range group {
				if text == group[0] {
					Expect(try(text)).To(HaveStatus(201), "%+q, with a key for it", text)
				} else if !client.MatchesAny(granted, text) {
					Expect(try(text)).To(BeForbidden(), "%+q, with a key for its twin %+q", text, group[0])
				}
			}
		}
	}
}
