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

func logSpecs() {
	Describe("log", Label("log"), func() {
		It("events are read in the order in which they were accepted",
			Check("order", "page-order"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(OnlyTypes(hub.Names("b", "a")...)), hub.Mark()
				var events []Event
				for i := range 12 { // types, ids and times all run against the order
					eventType, at := List("b", "a", "a")[i%3], Object{"time": fmt.Sprintf("20%d-01-01T00:00:00Z", 30-i)}
					events = append(events, hub.Emit(hub.OfType(eventType), hub.WithID(fmt.Sprint(99-i)), at))
				}
				Expect(hub.Log(0, hub.Name("a"), hub.Name("b")).All(start)).To(BeEvents(events...), "the log")
				Expect(sub.Read()).To(BeEvents(events...), "the subscription's events")
			})

		It("a read begins strictly after the position given", Check("after", "page-after"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events := hub.Delivered(4)
			for i, e := range events {
				Expect(hub.Logged(e.Seq)).To(BeEvents(events[i+1:]...), "the log after %s", e.Seq)
				Expect(sub.Reader(0).All(e.Seq)).To(BeEvents(events[i+1:]...), "the subscription after %s", e.Seq)
			}
			_, caughtUp := hub.Log(0).ToEnd(events[0].Seq)
			Expect(hub.Logged(caughtUp)).To(BeEvents(), "the log after the last page's cursor")
		})

		It("positions are not compared as text", Check("after-across-digits", "page-after"), func(ctx SpecContext) {
			hub := Connect(ctx)
			own := hub.EmitSeveral(12)
			oldest := hub.WholeLog(12).First(12) // on a young log these run from one digit to two
			for i := range min(len(oldest), 12) - 1 {
				next, _ := hub.WholeLog(1).Until(oldest[i].Seq, func(events []Event) bool { return len(events) > 0 })
				Expect(next[:min(1, len(next))]).To(BeEvents(oldest[i+1]), "the first event after %s", oldest[i].Seq)
			}
			Expect(hub.Logged(own[0].Seq)).To(BeEvents(own[1:]...), "the log after %s", own[0].Seq)
		})

		It("a read with no position begins at the start",
			Check("from-the-start", "page-complete"), func(ctx SpecContext) {
				hub := Connect(ctx)
				events := hub.EmitSeveral(2)
				Expect(hub.Logged("")).To(BeEvents(events...), "the log")
			})

		It("a page holds at most limit events", Check("limit", "page-limit"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, start := hub.Subscribe(), hub.Mark()
			hub.EmitSeveral(5)
			for _, limit := range []int{1, 2, 4, 1000} {
				for _, read := range []Reader{hub.Log(limit), sub.Reader(limit)} {
					seen := 0
					read.Walk(start, func(p Page, _ *Answer) bool {
						seen += len(p.Events)
						Expect(len(p.Events)).To(BeNumerically("<=", limit), "the size of a page with limit=%d", limit)
						return true
					})
					hub.Under("page-complete").Expect(seen).NotTo(BeZero(), "how many of five events were read")
				}
			}
		})

		It("a limit outside 1 to 1000 is refused", Check("bad-limit", "limit-invalid"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, start := hub.Subscribe(), hub.Mark()
			for _, route := range []string{"/events" + Query(start, 0, hub.Name()) + "&", sub.Path + "/events?"} {
				for _, limit := range []string{"0", "-1", "1001", "1.5", "ten", "5x", "0x10", "4294967297"} {
					Expect(hub.Get(route+"limit="+limit)).To(BeInvalid(), "reading with limit=%s", limit)
				}
				for _, limit := range []string{"1", "1000"} {
					Expect(hub.Get(route+"limit="+limit)).To(HaveStatus(200), "reading with limit=%s", limit)
				}
			}
		})

		It("small pages of rare matches skip none and do not end early",
			Check("sparse-matches", "page-complete"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				leaving := newLeavingClient(hub)
				var matches []Event
				for _, gap := range []int{0, 0, 7, 1, 130, 0, 3} {
					hub.Spread(gap, func(int) { hub.EmitType("other") })
					matches = append(matches, hub.Emit())
				}
				hub.EmitType("other")
				for _, limit := range []int{1, 2, 3, 7, 0} {
					Expect(hub.Log(limit).All(start)).To(BeEvents(matches...), "the log, with limit=%d", limit)
					Expect(sub.Reader(limit).All("")).To(BeEvents(matches...), "the subscription, with limit=%d", limit)
				}
				leaving.expectNoSearchCutShort(start, matches)
			})

		It("the cursor of the last page leads to the events that come later",
			Check("continue-at-the-end", "page-complete"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				after := []Cursor{start, ""}
				for range 3 {
					e := hub.Emit()
					hub.EmitType("other")
					for i, read := range []Reader{hub.Log(0), sub.Reader(0)} {
						events, end := read.ToEnd(after[i])
						Expect(events).To(BeEvents(e), "what is new since the last page")
						_, after[i] = read.ToEnd(end) // an empty page has a cursor too
					}
				}
			})

		It("reading page after page comes to an end", Check("progress", "page-progress"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, start := hub.Subscribe(), hub.Mark()
			for range 3 {
				hub.Emit()
				hub.EmitType("other")
			}
			for _, limit := range []int{1, 3} { // walking fails this check where a cursor stands still
				hub.Under("page-complete").Expect(hub.Log(limit).All(start)).NotTo(BeEmpty(), "reading three events")
				hub.Under("page-complete").Expect(sub.Reader(limit).All("")).NotTo(BeEmpty(), "reading three events")
			}
		})

		It("types selects exactly the types listed", Check("types", "log-types"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start := hub.Mark()
			events := hub.EmitTypes(hub.Names("a", "a.x", "b +&é", "A", "ab")...)
			logged := func(types ...string) []Event { return hub.Log(0, hub.Names(types...)...).All(start) }
			Expect(logged("a")).To(BeEvents(events[0]), "the log, for one type")
			Expect(logged("b +&é", "a", "a")).To(BeEvents(events[0], events[2]), "the log, for a list of types")
			many := append(strings.Split("cdefghi", ""), "ab", "j*", "a.x")
			Expect(logged(many...)).To(BeEvents(events[1], events[4]), "the log, for ten types")
			Expect(logged("none")).To(BeEvents(), "the log, for a type that no event has")
		})

		It("types takes prefix patterns", Check("type-prefix", "log-types"), func(ctx SpecContext) {
			hub := Connect(ctx)
			start := hub.Mark()
			x, _, y := hub.EmitType("a.x"), hub.EmitType("ab"), hub.EmitType("a.y")
			logged := func(types ...string) []Event { return hub.Log(0, hub.Names(types...)...).All(start) }
			Expect(logged("a.*")).To(BeEvents(x, y), "the log, for a prefix")
			Expect(logged("a.*", "a.x")).To(BeEvents(x, y), "the log, for patterns that overlap")
			Expect(logged("a.y*", "none", "a.x")).To(BeEvents(x, y), "the log, for a prefix and then a type")
			Expect(hub.Get("/events"+Query(start, 1, hub.Name("a*b")))).To(HaveStatus(200, 400),
				"reading the log for a pattern with a * inside")
		})

		It("reads and waits forbid caching", Check("no-store", "no-store"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, start := hub.Subscribe(), hub.Mark()
			quiet := sub.Poll().Need("wait-timeout", 204)
			hub.Emit()
			for _, a := range []*Answer{quiet, sub.Poll(), hub.Log(0)(start), sub.Reader(0)("")} {
				value := strings.ToLower(strings.Join(a.ResponseHeader.Values("Cache-Control"), ","))
				directives := strings.Split(strings.ReplaceAll(value, " ", ""), ",")
				hub.Blame(a.Exchange)
				Expect(directives).To(ContainElement("no-store"), "Cache-Control of the %d to %s", a.Status, a)
			}
		})

		// A hub may change its way of searching where matches are rare or values are many. This leads it there.
		It("a run of matches between hundreds of other types is read whole",
			Check("crowd", "page-complete"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				const before, often, after = 140, 300, 270
				// Nothing looks at it until the end, so the hub need not follow the log event by event.
				bySource := hub.Subscribe(OnlySources(hub.Name("*")))
				var bySubject *Subscription
				if hub.HasFilters() {
					bySubject = hub.SubscribeIfOffered(Filter(Object{"subjects": hub.Names("*")}))
				}
				start := hub.Mark()
				match := func(kind string, n int) Event {
					own := hub.Name(fmt.Sprint(n))
					source := own
					// The types are equally frequent and the subjects all differ, while one source has nearly all.
					if n%10 != 0 {
						source = hub.Name("busy")
					}
					return hub.Emit(hub.OfType("m", kind), Object{"source": source, "subject": own})
				}
				// The later types sort in between the earlier, and each group of them is rare wherever a read begins.
				const groups = 6
				unwanted := make([]Event, before+after)
				others := func(from, to int) {
					hub.Spread(to-from, func(i int) {
						n := from + i
						unwanted[n] = hub.EmitType("o", fmt.Sprint(n%groups), fmt.Sprint(n%before, "-", n))
					})
				}
				control := match("rare", 0)
				others(0, before)
				matches := make([]Event, often)
				hub.Spread(often, func(i int) { matches[i] = match(fmt.Sprint(i%3), i) })
				matches = append(matches, match("rare", 0))
				others(before, before+after)
				expectWhole := func(requirement, what string, read []Event) {
					seqs := SeqsOf(read)
					if !slices.Contains(seqs, control.Seq) {
						hub.Breaks(requirement, what, "the match that came before the crowd", ShowSeqs(seqs, 0))
					}
					Expect(MissingFrom(read, matches)).To(BeEmpty(),
						"which of the %d matches are missing from %s", len(matches), what)
				}
				types := hub.Names("m.2", "m.rare", "m.0", "m.1")
				for _, limit := range List(1000, 30) {
					expectWhole("log-types", "the log, for four types", hub.Log(limit, types...).All(start))
				}
				expectWhole("log-types", "the log, for a prefix of types", hub.Log(0, hub.Name("m", "*")).All(start))
				var byGroup []Event
				for group := range groups {
					byGroup = append(byGroup, hub.Log(15, hub.Name("o", fmt.Sprint(group), "*")).All(start)...)
				}
				NeedSameEvents(hub, byGroup, unwanted)
				// A hub may count the types that a list stands for, and search in another way where they are thousands.
				overlapping := slices.Repeat(hub.Names("o*", "o.*"), 3)
				NeedSameEvents(hub, hub.Log(1000, overlapping...).All(control.Seq), unwanted)
				if first := bySource.Page("", 1); !bySource.LacksRead(first) {
					const what = "a subscription to a prefix of sources"
					expectWhole("filter-sources", what, bySource.Reader(1000).All(""))
					expectWhole("filter-sources", what, bySource.Read())
				}
				if bySubject != nil {
					aside(bySubject, func(s *Subscription) {
						missing := MissingFrom(s.Read(), append(matches, control))
						s.Hub.Under("filter-subjects").Expect(missing).To(BeEmpty(),
							"which of the matches are missing from a subscription to a prefix of subjects")
					})
				}
			})
	})
}
