package hub

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// leastPatterns is how many patterns of a list every hub accepts.
const leastPatterns = 32

var (
	unknown    = Object{"wakespec_unknown": 1}
	emptyLists = Filter(Object{"types": List[string](), "sources": List[string]()})
)

func subscriptionsSpecs() {
	Describe("subscriptions", Label("subscriptions"), func() {
		It("a new subscription has an id of its own and can be read back",
			Check("create", "sub-create"), func(ctx SpecContext) {
				hub := Connect(ctx)
				types := hub.Names("a", "b")
				var ids []string
				for _, body := range []Object{OnlyTypes(types...), OnlyTypes(types...), {}} {
					a := hub.Post("/subscriptions", body)
					Expect(a).To(HaveStatus(201), "creating a subscription")
					sub := hub.Adopt(a)
					Expect(ids).NotTo(ContainElement(sub.ID), "the ids of earlier subscriptions")
					ids = append(ids, sub.ID)

					v := sub.View()
					Expect(v.ID).To(Equal(sub.ID), "the id, read back")
					Expect(v.Cursor).To(Equal(sub.Initial), "the cursor, read back")
					if len(body) > 0 {
						Expect(v.Filter.Types).To(BeInAnyOrder(types), "the filter's types, read back")
					}
				}
			})

		It("lists of 32 patterns of 255 characters are accepted",
			Check("largest-filter", "sub-create"), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Subscribe()
				patterns := make([]string, leastPatterns)
				for i := range patterns {
					stem := hub.Name(fmt.Sprint(i), "é")
					patterns[i] = stem + strings.Repeat("x", 255-len([]rune(stem)))
				}
				largest := Filter(Object{"types": patterns, "sources": patterns})
				Expect(hub.Post("/subscriptions", largest)).To(BeAccepted(), "creating a subscription")
			})

		It("a subscription begins at the head, or at the start if it asks",
			Check("from", "sub-from"), func(ctx SpecContext) {
				hub := Connect(ctx)
				old := hub.Emit()
				byDefault := hub.Subscribe()
				head, start := hub.Subscribe(Object{"from": "head"}), hub.Subscribe(FromStart())
				fresh := hub.Emit()
				byDefault.ExpectPending("with no from", fresh)
				head.ExpectPending(`with "from": "head"`, fresh)
				start.ExpectPending(`with "from": "start"`, old, fresh)
				// The position before the first event is one like any other, although no event has it.
				start.TryAck(start.Initial).Need("ack-monotonic", 200)
				hub.Under("sub-read").Expect(start.Reader(0).All(start.Initial)).To(BeEvents(old, fresh),
					"a read from the cursor that the subscription began with")
			})

		// Serial, because a hub may page by offset, and then a deletion by another check would hide an item.
		It("the list holds each subscription once, over all its pages",
			Check("list", "sub-list"), Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				subs := make([]*Subscription, PastOnePage)
				types := List(hub.Name(), hub.Name("b"))
				hub.Spread(len(subs), func(i int) { subs[i] = hub.Subscribe(OnlyTypes(types[:1+i%2]...)) })
				hub.EmitType("b")
				listed := map[string][]View{}
				for _, page := range hub.Pages("/subscriptions", "sub-list") {
					for _, v := range Body[[]View](page) {
						listed[v.ID] = append(listed[v.ID], v)
					}
				}
				for i, sub := range subs {
					Expect(len(listed[sub.ID])).To(Equal(1), "how often the list holds %s", sub.ID)
					v := listed[sub.ID][0]
					Expect(v.Filter.Types).To(BeInAnyOrder(types[:1+i%2]), "the types of %s in the list", sub.ID)
					hub.Under("pending-count").Expect(v.Pending).To(HaveValue(Equal(i%2)),
						"pending of %s in the list", sub.ID)
				}
			})

		It("a deleted subscription is gone from every route, and others stay",
			Check("delete", "sub-delete"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, other := hub.Subscribe(), hub.Subscribe()
				e := hub.Emit()
				sub.Read()
				Expect(hub.Delete(sub.Path)).To(HaveStatus(204), "deleting the subscription")
				expectGone(hub, sub.Path, e.Seq)
				listed := hub.Listed("/subscriptions", "sub-list")
				Expect(Occurrences(listed, sub.ID)).To(Equal(0), "how often the list holds it")
				other.ExpectPending("for another subscription", e)
				Expect(hub.Subscribe().ID).NotTo(Equal(sub.ID), "the id of the next subscription")
			})

		It("deleting a subscription ends its held waits",
			Check("delete-ends-waits", "sub-delete"), Takes(0.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				waits := List(sub.BeginLongWait(), sub.HoldWait())
				Expect(hub.Delete(sub.Path)).To(HaveStatus(204), "deleting the subscription")
				for _, w := range waits {
					Expect(w.ExpectAnswer("a held wait")).To(BeRefused(404, "not_found"), "a held wait")
				}
			})

		It("every route of a subscription that does not exist answers 404",
			Check("unknown", "sub-unknown"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				e := hub.Emit()
				sub.View()
				expectGone(hub, "/subscriptions/"+hub.Unique, e.Seq)
			})

		It("a malformed filter or from is refused", Check("invalid", "sub-invalid"), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.Subscribe()
			ExpectInvalidSubscriptions(hub, Each[any]("from", "now", 0, "", "START", false)...)
			ExpectInvalidSubscriptions(hub, Each[any]("filter", "all", List(hub.Name()), List[string](), 0)...)
			bad := []any{
				List("a*b"), List("*.created"), List("a**"), List(""), List("a", "b*c"), "a", List(1), Object{},
			}
			bad = append(bad, badLastPatterns(hub)...)
			for _, subscriber := range hub.Subscribers() {
				for _, member := range List("types", "sources") {
					ExpectInvalidSubscriptions(subscriber, Map(Each(member, bad...), hub.Narrowed)...)
				}
			}
		})

		It("a member that the hub does not know is refused, at any depth",
			Check("unknown-member", "sub-unknown-member"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				ExpectInvalidSubscriptions(hub, Filter(Object{"source": "ci"}),
					hub.Narrowed(Object{"wakespec_unknown": true}), unknown, Object{"types": List(hub.Name())})
				// What a subscription shows is not for a client to give.
				ExpectInvalidSubscriptions(hub, Object{"cursor": sub.Initial}, Object{"pending": 0})
				if hub.HasEconomics() {
					ExpectInvalidSubscriptions(hub, Object{"budget": Merged(Object{"wakes": 1, "per_s": 1}, unknown)})
				}
			})

		It("a limit or filter that the hub would not enforce is refused",
			Check("unenforced-limit", "sub-unknown-member"), needsMissingProfile, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(!hub.HasEconomics() || !hub.HasFilters())
				hub.Subscribe()
				// A limit lets so many wakes through, and then withholds the next.
				try := func(members Object, wakes int, event ...Object) {
					a := hub.TrySubscribe(members)
					if a.Succeeded() {
						sub := hub.Adopt(a)
						hub.Emit(event...)
						for range wakes {
							sub.Poll()
						}
						if sub.Poll().Status == 204 {
							return
						}
					}
					Expect(a).To(BeInvalid(), "subscribing with %s, which the hub does not enforce", Encode(members))
				}
				if !hub.HasEconomics() {
					try(Interval(AnHour), 1)
					try(BatchWindow(AnHour), 0)
					try(Lease(AnHour), 1)
					try(Budget(1, AnHour), 1)
					try(ParkLimit(1), 1)
				}
				if !hub.HasFilters() {
					mismatch := Object{"subject": "b", "data": 1}
					try(hub.Narrowed(Object{"subjects": List("a")}), 0, mismatch)
					try(hub.Narrowed(Where("/subject", "eq", "a")), 0, mismatch)
					try(hub.Narrowed(Object{"schema": Object{"type": "string"}}), 0, mismatch)
				}
			})

		It("a type matches exactly and with case", Check("types", "filter-types"), func(ctx SpecContext) {
			hub := Connect(ctx)
			types := hub.Names("a", "b_%")
			for len(types) < leastPatterns-1 {
				types = append(types, hub.Name("unused", fmt.Sprint(len(types))))
			}
			sub := hub.Adopt(hub.Post("/subscriptions", Filter(Object{"types": append(types, hub.Name("c"))})))
			a := hub.EmitType("a")
			hub.EmitTypes(hub.Names("A", "a.x", "ab", "bxy")...)
			hub.EmitTypes(hub.Name(), "x"+hub.Name("a"), hub.Name()+"-a")
			sub.ExpectPending("among near misses", a, hub.EmitType("c"), hub.EmitType("b_%"))
		})

		It("no filter, or an empty list, matches every event",
			Check("no-filter", "filter-types"), func(ctx SpecContext) {
				hub := Connect(ctx)
				for _, body := range []Object{{}, Filter(Object{}), emptyLists} {
					a := hub.Post("/subscriptions", hub.Marked(body))
					Expect(a).To(BeAccepted(), "creating a subscription with %s", Encode(body))
					sub := hub.Adopt(a)
					want := List(hub.EmitType("a"), hub.EmitType("b"))
					Expect(sub.Poll()).To(BeAPing(), "a wait")
					// Other people's events are pending too, and may keep coming.
					read, _ := sub.Reader(0).Until("", func(events []Event) bool {
						return slices.Contains(SeqsOf(events), want[1].Seq)
					})
					own := slices.DeleteFunc(read, func(e Event) bool { return !slices.Contains(SeqsOf(want), e.Seq) })
					Expect(own).To(BeEvents(want...), "the check's own events among the pending ones")
					hub.Delete(sub.Path)
				}
			})

		It("a pattern that ends in * matches as a prefix", Check("prefix", "filter-prefix"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe(OnlyTypes(hub.Names("a_.*", "a_.x")...))
			x, bare := hub.EmitType("a_.x"), hub.EmitType("a_.")
			hub.EmitTypes(append(hub.Names("a_", "a_x", "ab.x", "A_.x"), "x"+hub.Name("a_.x"))...)
			sub.ExpectPending("among near misses", x, bare, hub.EmitType("a_.y.😀"))
			hub.Under("pending-count").Expect(sub.View().Pending).To(HaveValue(Equal(3)),
				"pending, where one of three events matches two patterns")

			inWord := hub.Subscribe(OnlyTypes(hub.Names("b*", "[c]+(*")...))
			matches := hub.EmitTypes(hub.Names("b", "bc", "b/c.d", "[c]+(d")...)
			inWord.ExpectPending("for a prefix that ends inside a word", matches...)
		})

		It("an event has to match the sources as well as the types",
			Check("sources", "filter-sources"), func(ctx SpecContext) {
				hub := Connect(ctx)
				both := hub.Subscribe(hub.Narrowed(Object{"sources": hub.Names("ci", "git/*", "a,b")}))
				ci, _, git := hub.Emit(hub.From("ci")), hub.Emit(hub.From("CI")), hub.Emit(hub.From("git/repo"))
				hub.Emit(hub.From("ci/x"))
				hub.Emit()
				otherType := hub.Emit(hub.From("ci"), hub.OfType("other"))
				hub.Emit(hub.From("a")) // only a type can have no comma
				both.ExpectPending("with types and sources", ci, git, hub.Emit(hub.From("a,b")))

				only := hub.Subscribe(OnlySources(hub.Name("ci")), FromStart())
				only.ExpectPending("with sources alone", ci, otherType)
			})

		It("pending counts the matching events after the cursor",
			Check("pending", "pending-count"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				ExpectCount(sub.Made, 0, 0, "of a new subscription")
				events := hub.EmitSeveral(3)
				hub.EmitType("other")
				ExpectCount(sub.Get(), 3, 3, "after three events that match and one that does not")
				ExpectCount(sub.Poll(), 3, 3, "in the ping")
				ExpectCount(hub.Subscribe(FromStart()).Made, 3, 3, "of a new subscription from the start")
				sub.Read()
				ExpectCount(sub.TryAck(events[0].Seq), 2, 2, "in the answer to an ack of the first")
				ExpectCount(sub.Poll(), 2, 2, "in the next ping")
				hub.Emit()
				ExpectCount(sub.Get(), 3, 3, "after one more event")
			})

		It("pending is exact up to 1000, and never over the true count",
			Check("pending-thousand", "pending-count"), Takes(0.5), func(ctx SpecContext) { expectThousand(Connect(ctx)) })

		It("a subscription's read gives its pending events, never earlier ones",
			Check("read", "sub-read"), func(ctx SpecContext) {
				hub := Connect(ctx)
				behind := hub.Emit()
				sub, events := hub.Backlogged(4)
				hub.EmitType("other")
				read := sub.OwnReader(0)
				Expect(read.All("")).To(BeEvents(events...), "the pending events")
				Expect(read.All(events[1].Seq)).To(BeEvents(events[2:]...), "the pending events after the second")
				Expect(read.All(behind.Seq)).To(BeEvents(events...), "a read from before the subscription began")

				sub.Ack(events[1].Seq)
				Expect(read.All("")).To(BeEvents(events[2:]...), "the pending events after an ack")
				Expect(read.All(events[0].Seq)).To(BeEvents(events[2:]...), "a read from behind the cursor")
			})

		It("reading leaves the cursor where it is",
			Check("read-moves-nothing", "read-moves-nothing"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				hub.EmitSeveral(3)
				hub.Under("sub-read").Expect(sub.Reader(1).All("")).NotTo(BeEmpty(), "reading three events")
				hub.Logged(start)
				sub.ExpectCursor(sub.Initial, "after reads")
				Expect(sub.Poll()).To(BeAPing(), "a wait after reads")
			})
	})
}

// badLastPatterns makes full lists in which only the last item is malformed.
func badLastPatterns(hub *Hub) []any {
	return Map(List[any]("a*b", "", 1, nil), func(bad any) any {
		return append(slices.Repeat(List[any](hub.Name()), leastPatterns-1), bad)
	})
}

// expectGone tries every operation on a subscription that the hub offers, with a request that is otherwise good.
func expectGone(hub *Hub, path string, position Cursor) {
	for _, op := range hub.Operations() {
		if route, ok := strings.CutPrefix(op.Path, "/subscriptions/{id}"); ok {
			var body any
			switch {
			case op.ID == "ack", op.ID == "skip":
				body = Object{"cursor": position}
			case op.ID == "wait":
				route += "?timeout=0"
			case op.ID == "resolveDeadLetter":
				route += CursorQuery(position)
			case op.Example != nil:
				body = string(op.Example)
			}
			Expect(hub.Do(op.Method, path+route, body)).To(BeRefused(404, "not_found"), "%s %s", op.Method, op.Path)
		}
	}
}
