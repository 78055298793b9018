package hub

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// A filterKind is one way to tell two events apart: it matches wantedEvent, and not unwantedEvent.
type filterKind struct {
	title, requirement string
	filter             Object
	// ofKey says that the filter is a key's, and that the subscription names none.
	ofKey bool
}

func wantedEvent(hub *Hub) Object {
	return Object{"type": hub.Name("yes"), "source": hub.Name("yes"), "subject": "yes",
		"data": Object{"low": 1, "high": 9, "text": "yes", "here": nil}}
}

func unwantedEvent(hub *Hub) Object {
	return Object{"type": hub.Name("no"), "source": hub.Name("no"), "subject": "no",
		"data": Object{"low": 9, "high": 1, "text": "no", "there": nil}}
}

// leastPredicates is how many predicates every hub accepts.
const leastPredicates = 16

// fullList is the longest list of the longest patterns that every hub accepts, with one that counts at an index.
func fullList(hub *Hub, index int, pattern string) []string {
	patterns := make([]string, leastPatterns)
	for i := range patterns {
		patterns[i] = filledTo(longestName, hub.Name("yes", fmt.Sprint(i)), "𝒲")
	}
	patterns[index] = pattern
	return patterns
}

// filterKinds lists each member and operator that the hub offers.
func filterKinds(hub *Hub) []filterKind {
	var kinds []filterKind
	add := func(requirement, title string, members Object) {
		filter := Merged(Object{"types": hub.Names("*")}, members)
		kinds = append(kinds, filterKind{title: title, requirement: requirement, filter: filter})
	}
	const last = leastPatterns - 1
	add("filter-types", "a type", Object{"types": hub.Names("yes")})
	add("filter-types", "the last of 32 types", Object{"types": fullList(hub, last, hub.Name("yes"))})
	add("filter-prefix", "a prefix of types", Object{"types": hub.Names("y*")})
	add("filter-prefix", "a prefix among types", Object{"types": hub.Names("a", "y*", "z*")})
	add("filter-sources", "a source", Object{"sources": hub.Names("yes")})
	add("filter-sources", "a prefix of sources alone", Object{"types": List[string](), "sources": hub.Names("y*")})
	add("filter-sources", "the last of 32 sources", Object{"sources": fullList(hub, last, hub.Name("yes"))})
	if hub.HasCapabilities() {
		for _, member := range List("types", "sources") {
			kinds = append(kinds, filterKind{"the " + member + " of its key", "narrow-inherits",
				Object{member: hub.Names("a", "y*")}, true})
		}
	}
	if !hub.HasFilters() {
		return kinds
	}
	add("filter-subjects", "a subject", Object{"subjects": List("yes")})
	add("filter-subjects", "the last of 32 subjects", Object{"subjects": fullList(hub, last, "y*")})
	add("where-equality", "eq", Where("/data/low", "eq", 1))
	add("where-equality", "ne", Where("/data/low", "ne", 9))
	add("where-equality", "in", Where("/data/low", "in", append(slices.Repeat(List(0), 99), 1)))
	add("where-order", "lt", Where("/data/low", "lt", 9))
	add("where-order", "le", Where("/data/low", "le", 1))
	add("where-order", "gt", Where("/data/high", "gt", 1))
	add("where-order", "ge", Where("/data/high", "ge", 9))
	add("where-strings", "prefix", Where("/data/text", "prefix", "y"))
	add("where-strings", "contains", Where("/subject", "contains", "e"))
	add("where-exists", "exists", Where("/data/here", "exists", true))
	add("where-exists", "exists with false", Where("/data/there", "exists", false))
	add("filter-schema", "a schema", Object{"schema": Object{"required": List("here")}})
	for _, index := range List(0, leastPredicates/2, leastPredicates-1) {
		where := slices.Repeat(predicates("/data/low", "gt", 0), leastPredicates)
		where[index] = predicates("/data/low", "lt", 5)[0]
		add("filter-all-hold", fmt.Sprintf("predicate %d of 16", index+1), Object{"where": where})
	}
	return kinds
}

// filteredSub is a subscription with a kind of filter.
type filteredSub struct {
	*Subscription
	title string
}

// subscribeToKinds makes a subscription of each kind. One that a kind's own check would blame is left out.
func subscribeToKinds(hub *Hub, kinds []filterKind, members ...Object) []filteredSub {
	var subs []filteredSub
	given := Merged(members...)
	for _, kind := range kinds {
		owner, filter := hub, kind.filter
		if kind.ofKey {
			owner, filter = hub.OwnerIfOffered(filter), Object{}
		}
		var sub *Subscription
		if kind.requirement == hub.Requirement() && owner != nil {
			sub = owner.Subscribe(Filter(filter), given)
		} else if owner != nil {
			sub = owner.SubscribeIfOffered(Filter(filter), given)
		}
		title := "a subscription by " + kind.title
		if given["from"] != nil {
			title += ", from the start"
		}
		if sub != nil {
			subs = append(subs, filteredSub{sub, title})
		}
	}
	if len(subs) == 0 {
		hub.NeedOperator()
		hub.Inconclusive("the hub has made none of the keys or subscriptions that this check needs")
	}
	return subs
}

// readRight leaves out the subscriptions whose filter is wrong in a plain read, which is its own checks' finding.
func readRight(subs []filteredSub, want ...Event) []filteredSub {
	return slices.DeleteFunc(subs, func(sub filteredSub) bool { return !slices.Equal(SeqsOf(sub.Read()), SeqsOf(want)) })
}

// A filter decides more than what is read. These specs try each kind of filter wherever it has a say.
func filterPathsSpecs() {
	Describe("filter-paths", Label("filter-paths"), func() {
		DescribeTable("a filter", Takes(0.5), func(ctx SpecContext, _ string) { expectFilterEverywhere(Connect(ctx)) },
			EntryDescription("%s alike for the backlog, new events, counts, pings and held waits"),
			Entry(nil, Check("types", "filter-types"), "types hold"),
			Entry(nil, Check("prefix", "filter-prefix"), "a prefix holds"),
			Entry(nil, Check("sources", "filter-sources"), "sources hold"),
			Entry(nil, Check("inherited", "narrow-inherits"), "what is inherited from a key holds"),
			Entry(nil, Check("subjects", "filter-subjects"), "subjects hold"),
			Entry(nil, Check("equality", "where-equality"), "eq, ne and in hold"),
			Entry(nil, Check("order", "where-order"), "lt, le, gt and ge hold"),
			Entry(nil, Check("strings", "where-strings"), "prefix and contains hold"),
			Entry(nil, Check("exists", "where-exists"), "exists holds"),
			Entry(nil, Check("schema", "filter-schema"), "a schema holds"),
			Entry(nil, Check("each-predicate", "filter-all-hold"), "each of 16 predicates holds"),
		)

		It("a prefix finds its events among thousands of different types, sources and subjects",
			Check("many-values", "filter-prefix"), needsHostile, Serial, func(ctx SpecContext) {
				expectPrefixesOverManyValues(Connect(ctx))
			})

		It("a skip can name only the oldest event that the filter matches",
			Check("skip", "skip-not-blocking"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs, events := amongUnwanted(hub, nil)
				hub.Spread(len(subs), func(i int) {
					sub := subs[i]
					a := sub.TrySkip(events[1].Seq)
					hub.Under("skip-one").Expect(a).To(HaveStatus(200), "a skip of the oldest match of %s", sub.title)
					if Body[View](a).Cursor == events[1].Seq {
						Expect(sub.TrySkip(events[2].Seq)).To(BeRefused(409, "not_blocking"),
							"a skip of an event that is not pending for %s", sub.title)
					}
					hub.Under("pending-count").Expect(Body[View](a).Pending).To(HaveValue(Equal(1)),
						"pending, in the answer to a skip on %s", sub.title)
				})
			})

		It("parked.blocking is the oldest event that the filter matches",
			Check("blocking", "park-shown"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs, events := amongUnwanted(hub, ParkLimit(1))
				hub.Spread(len(subs), func(i int) {
					subs[i].DriveToParking(1)
					blocking := Object{"blocking": Object{"id": events[1].ID}}
					ExpectMembers(subs[i].Get(), Object{"parked": blocking}, "of "+subs[i].title)
				})
			})

		It("an ack that leaves only what the filter does not match ends the lease",
			Check("final-ack", "lease-ack-ends"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs, events := amongUnwanted(hub, Lease(AnHour))
				hub.Spread(len(subs), func(i int) {
					wake := subs[i].TakeWake().Wake
					subs[i].Ack(events[3].Seq)
					Expect(subs[i].Renew(wake)).To(BeRefused(409, "lease_lost"),
						"a renewal after the final ack on %s", subs[i].title)
				})
			})

		It("the batch window runs from the oldest event that the filter matches",
			Check("batch-window", "batch-window"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				kinds := filterKinds(hub)
				subs := subscribeToKinds(hub, kinds, BatchWindow(AnHour))
				hub.Emit(unwantedEvent(hub))
				hub.Advance(40 * time.Minute)
				e := hub.Emit(wantedEvent(hub))
				hub.Advance(40 * time.Minute)
				// The window of a backlog began before its subscription did.
				subs = append(subs, subscribeToKinds(hub, kinds[:1], BatchWindow(AnHour), FromStart())...)
				subs = readRight(subs, e)
				for _, sub := range subs {
					Expect(sub.Poll()).To(BeNoWake(), "a wait on %s, 40 minutes into its hour", sub.title)
				}
				hub.Advance(25 * time.Minute)
				for _, sub := range subs {
					Expect(sub.Poll()).To(BeAPing(), "a wait on %s, 5 minutes after its hour", sub.title)
				}
			})

		It("each of 32 patterns is held to the key's, and each of the key's 32 counts",
			Check("narrowing", "narrow-only"), func(ctx SpecContext) {
				hub := Connect(ctx)
				for _, member := range List("types", "sources") {
					owner := hub.AsSubscriber(Object{member: fullList(hub, leastPatterns-1, hub.Name("y*"))})
					try := func(index int, pattern string) *Answer {
						return owner.TrySubscribe(Filter(Object{member: fullList(hub, index, hub.Name(pattern))}))
					}
					Expect(try(0, "yes")).To(HaveStatus(201), "32 %s that the key covers", member)
					for _, index := range List(0, 1, leastPatterns/2, leastPatterns-1) {
						Expect(try(index, "no")).To(BeForbidden(), "32 %s of which number %d is wider", member, index+1)
					}
				}
				owner := hub.AsSubscriber(Object{"types": hub.Names("yes"), "sources": hub.Names("yes")})
				for _, pair := range List(List("yes", "no"), List("no", "yes")) {
					filter := Filter(Object{"types": hub.Names(pair[0]), "sources": hub.Names(pair[1])})
					for _, from := range List(Object{}, FromStart()) {
						Expect(owner.TrySubscribe(filter, from)).To(BeForbidden(),
							"%s, of which one list is wider than the key's", Encode(Merged(filter, from)))
					}
				}
			})
	})
}

// amongUnwanted returns subscriptions of every kind, and five events of which they have read the second and fourth.
func amongUnwanted(hub *Hub, limits Object) ([]filteredSub, []Event) {
	hub.Subscribe(limits) // so that a refusal of the limits is blamed
	subs := subscribeToKinds(hub, filterKinds(hub), limits)
	no, yes := unwantedEvent(hub), wantedEvent(hub)
	events := Map(List(no, yes, no, yes, no), func(e Object) Event { return hub.Emit(e) })
	return readRight(subs, events[1], events[3]), events
}

// expectFilterEverywhere tries the kinds of filter that belong to the check's requirement.
func expectFilterEverywhere(hub *Hub) {
	kinds := slices.DeleteFunc(filterKinds(hub), func(k filterKind) bool { return k.requirement != hub.Requirement() })
	no, yes := unwantedEvent(hub), wantedEvent(hub)
	hub.Emit(no)
	old := hub.Emit(yes)
	fromHead := subscribeToKinds(hub, kinds)
	hub.Emit(no)
	fromStart := subscribeToKinds(hub, kinds, FromStart())
	for _, sub := range fromStart {
		ExpectCount(sub.Made, 1, 1, "in the answer that creates "+sub.title)
	}

	waits := Map(fromHead[:hub.Few(len(fromHead))], func(sub filteredSub) *HeldWait { return sub.BeginLongWait() })
	fromHead[0].GiveHubTime()
	hub.Emit(no)
	for _, sub := range fromHead {
		Expect(sub.Poll()).To(BeNoWake(), "a wait on %s, before any match", sub.title)
	}
	sent := time.Now()
	fresh := hub.Emit(yes)
	for i, w := range waits {
		what := "the held wait on " + fromHead[i].title
		a := w.ExpectAnswer(what)
		Expect(a).To(BeAPing(), what)
		if a.Answered.Before(sent) {
			hub.Blame(a.Exchange)
			hub.Fail(what, "no ping before a match", "a ping")
		}
		ExpectCount(a, 1, 1, "in the ping of "+what)
	}

	hub.Emit(no)
	expect := func(subs []filteredSub, want ...Event) {
		for _, sub := range subs {
			ExpectCount(sub.Get(), len(want), len(want), "of "+sub.title)
			ExpectCount(sub.Poll(), len(want), len(want), "in the ping of "+sub.title)
			Expect(sub.OwnReader(1).All("")).To(BeEvents(want...), "the events of %s, one to a page", sub.title)
			ExpectCount(sub.TryAck(fresh.Seq).Need("ack-moves", 200), 0, 0, "after the last match of "+sub.title)
			Expect(sub.Poll()).To(BeNoWake(), "a wait on %s, after its last match was acked", sub.title)
		}
	}
	expect(fromHead, fresh)
	expect(fromStart, old, fresh)
}
