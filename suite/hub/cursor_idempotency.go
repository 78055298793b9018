package hub

import (
	"math/big"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func cursorIdempotencySpecs() {
	Describe("cursor-idempotency", Label("cursor-idempotency"), func() {
		It("an ack moves the cursor to exactly that event", Check("ack", "ack-moves"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events := hub.Delivered(4)
			for _, i := range []int{0, 2, 3} {
				a := sub.TryAck(events[i].Seq)
				Expect(a).To(HaveStatus(200), "an ack")
				Expect(Body[View](a).ID).To(Equal(sub.ID), "the id in the ack's answer")
				Expect(Body[View](a).Cursor).To(Equal(events[i].Seq), "the cursor in the ack's answer")
				sub.ExpectPending("after the ack", events[i+1:]...)
			}
		})

		It("a page's cursor can be acked", Check("ack-page", "ack-moves"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events := hub.Backlogged(3)
			hub.EmitType("other")
			read := 0
			sub.Reader(2).Walk("", func(p Page, _ *Answer) bool {
				read += len(p.Events)
				Expect(sub.TryAck(p.Cursor)).To(HaveStatus(200), "an ack of the page's cursor")
				sub.ExpectPending("after that ack", events[min(read, len(events)):]...)
				return true
			})
			sub.ExpectPending("after the last page was acked")
			sub.ExpectPending("after one more event", hub.Emit())
		})

		It("acks go on where positions gain a digit", Check("ack-across-digits", "ack-moves"), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.EmitSeveral(12)
			sub := hub.Subscribe(Filter(Object{}), FromStart())
			oldest := sub.Reader(12).First(12) // on a young log these run from one digit to two
			Expect(len(oldest)).To(BeNumerically(">=", 12), "the events of a subscription to the whole log")
			for _, e := range oldest[:12] {
				Expect(sub.Ack(e.Seq).Cursor).To(Equal(e.Seq), "the cursor after an ack")
			}
		})

		It("an event can be acked if a read returned it, though its token was rotated meanwhile",
			Check("read-and-rotation", "ack-moves"), needsTokensAndFilters, func(ctx SpecContext) {
				hub := Connect(ctx)
				// A hub that matches only when it is asked takes some milliseconds over this filter.
				slow := hub.Narrowed(bySchema(`{"items":{"minimum":0}}`))
				leads := Millis(1, 3, 8)
				subs := subscribeForRace(hub, leads, slow)
				hub.Emit(Object{"data": make([]int, 15_000)})
				reads := make([]*Answer, len(subs))
				hub.Race(leads, func(i int) { reads[i] = subs[i].As(subs[i].OwnToken()).Page("", 1) },
					func(i int) { subs[i].Rotate() })
				for i, read := range reads {
					hub.Under("sub-read").Expect(read).To(HaveStatus(200, 401), "a read while its token is rotated")
					for _, e := range read.Page().Events {
						Expect(subs[i].TryAck(e.Seq)).To(HaveStatus(200), "an ack of what that read returned")
					}
				}
			})

		It("an ack at or behind the cursor changes nothing",
			Check("stale-ack", "ack-monotonic"), func(ctx SpecContext) {
				hub := Connect(ctx)
				before := hub.Emit()
				sub, events := hub.Delivered(3)
				sub.Ack(events[1].Seq)
				for _, stale := range []Cursor{events[1].Seq, events[0].Seq, sub.Initial, before.Seq} {
					a := sub.TryAck(stale)
					Expect(a).To(HaveStatus(200), "an ack of %s", stale)
					Expect(Body[View](a).Cursor).To(Equal(events[1].Seq), "the cursor after an ack of %s", stale)
					sub.ExpectPending("after the stale ack", events[2])
				}
			})

		It("an ack far behind the cursor changes nothing",
			Check("stale-ack-across-digits", "ack-monotonic"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, _ := hub.Backlogged(12)
				sub.CatchUp()
				at := sub.View().Cursor
				oldest := hub.WholeLog(9).First(9)
				Expect(len(oldest)).To(BeNumerically(">=", 9), "the events in the log")
				for _, e := range oldest[:9] { // as text, a young log's 9 lies after most later positions
					Expect(sub.Ack(e.Seq).Cursor).To(Equal(at), "the cursor after an ack of %s", e.Seq)
				}
			})

		It("concurrent acks in any order end at the furthest",
			Check("concurrent-acks", "ack-monotonic"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				for range 4 {
					events := hub.EmitSeveral(8)
					sub.Read()
					order := hub.Rand.Perm(len(events))
					hub.Together(len(events), func(i int) {
						Expect(sub.TryAck(events[order[i]].Seq)).To(HaveStatus(200), "one of eight concurrent acks")
					})
					sub.ExpectCursor(events[len(events)-1].Seq, "after eight concurrent acks")
				}
			})

		It("an ack with no cursor is refused",
			Check("ack-without-cursor", "ack-missing-cursor"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, e := hub.DeliveredOne()
				bodies := []Object{{}, {"seq": e.Seq}, {"cursor": nil}, {"cursor": true}, {"cursor": List(e.Seq)}}
				for _, body := range bodies {
					Expect(sub.Post("ack", body)).To(HaveStatus(400), "an ack with %s", Encode(body))
				}
				sub.ExpectPending("after the refusals", e)
			})

		It("an ack touches no other subscription, nor the log",
			Check("ack-isolated", "ack-isolated"), func(ctx SpecContext) {
				hub := Connect(ctx)
				older, sub, newer, start := hub.Subscribe(), hub.Subscribe(), hub.Subscribe(), hub.Mark()
				events := hub.EmitSeveral(2)
				older.Read()
				newer.Read()
				sub.CatchUp()
				sub.ExpectPending("for the subscription that acked")
				for _, other := range List(older, newer) {
					other.ExpectCursor(other.Initial, "of another subscription")
					other.ExpectPending("for another subscription", events...)
					other.CatchUp()
				}
				Expect(hub.Logged(start)).To(BeEvents(events...), "the log, after every subscription has acked")
			})

		DescribeTable("a bad cursor", func(ctx SpecContext, expectRefused func(*Hub, badCursors), bad badCursors) {
			expectRefused(Connect(ctx), bad)
		},
			Entry("an ack of a malformed cursor is refused",
				Check("ack-malformed", "cursor-malformed"), expectAcksRefused, malformed),
			Entry("a read after a malformed cursor is an error, never an empty page",
				Check("read-malformed", "cursor-malformed"), expectMalformedReadsRefused, malformed),
			Entry("an ack beyond the end of the log is refused",
				Check("ack-beyond-end", "cursor-beyond-end"), needsDecimalCursors, expectAcksRefused, beyondEnd),
			Entry("a read beyond the end of the log is an error, never an empty page",
				Check("read-beyond-end", "cursor-beyond-end"), needsDecimalCursors, expectReadsRefused, beyondEnd),
		)
	})
}

// badCursors makes cursors that name no position, from one that does.
type badCursors func(hub *Hub, good Cursor) []Cursor

func isDecimal(c Cursor) bool { return strings.Trim(string(c), "0123456789") == "" }

func malformed(_ *Hub, good Cursor) []Cursor {
	bad := []Cursor{"not-a-cursor", "two words", "é", Cursor(strings.Repeat("0", 256)) + good}
	if isDecimal(good) {
		bad = append(bad, good+"xyz", "-7")
	}
	return bad
}

// beyondEnd leaves room for a busy log to grow meanwhile. Whatever else such a cursor is, it names no position.
func beyondEnd(hub *Hub, good Cursor) []Cursor {
	hub.OnlyIf(isDecimal(good))
	n, _ := new(big.Int).SetString(string(good), 10)
	ahead := n.Add(n.Lsh(n, 1), big.NewInt(100_000_000)).String()
	return []Cursor{Cursor(strings.Repeat("0", max(0, len(good)-len(ahead))) + ahead), good + "00000000000000000001"}
}

func expectAcksRefused(hub *Hub, bad badCursors) {
	sub, e := hub.DeliveredOne()
	for _, c := range bad(hub, e.Seq) {
		Expect(sub.TryAck(c)).To(BeInvalidCursor(), "an ack of %q", c)
		if hub.HasEconomics() {
			Expect(sub.TrySkip(c)).To(BeInvalidCursor(), "a skip of %q", c)
		}
	}
	sub.ExpectCursor(sub.Initial, "after the refusals")
	sub.ExpectPending("after the refusals and one more event", e, hub.Emit())
}

func expectReadsRefused(hub *Hub, bad badCursors) {
	sub, e := hub.DeliveredOne()
	for _, c := range bad(hub, e.Seq) {
		Expect(hub.LogPage(c, 1)).To(BeInvalidCursor(), "reading the log after %q", c)
		if a := sub.Page(c, 1); !sub.LacksRead(a) {
			Expect(a).To(BeInvalidCursor(), "reading the subscription after %q", c)
		}
	}
	sub.ExpectPending("after the refusals", e)
}

// expectMalformedReadsRefused also tries the empty cursor, which is not the same as none.
func expectMalformedReadsRefused(hub *Hub, bad badCursors) {
	expectReadsRefused(hub, bad)
	Expect(hub.Get("/events"+Query("", 1, hub.Name())+"&after=")).To(BeInvalidCursor(), "reading the log with after=")
	sub := hub.Subscribe()
	if a := hub.Get(sub.Path + "/events?after="); !sub.LacksRead(a) {
		Expect(a).To(BeInvalidCursor(), "reading the subscription with after=")
	}
}
