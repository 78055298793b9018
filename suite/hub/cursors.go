package hub

import (
	"math/big"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

const numbersCursors = "the hub's cursors are decimal numbers, so that one beyond the end can be made"

func cursorChecks() []check.Check {
	return []check.Check{
		define("cursor-idempotency/ack", "ack-moves", "an ack moves the cursor to exactly that event", func(h *session) {
			sub := h.subscribe()
			events := h.emitSeveral(4)
			sub.read()
			for _, i := range []int{0, 2, 3} {
				a := sub.tryAck(events[i].Seq)
				Expect(a).To(haveStatus(200), "an ack")
				Expect(as[view](a).ID).To(be(sub.id), "the id in the ack's answer")
				Expect(as[view](a).Cursor).To(be(events[i].Seq), "the cursor in the ack's answer")
				sub.expectPending("after the ack", events[i+1:]...)
			}
		}),

		define("cursor-idempotency/ack-page", "ack-moves", "a page's cursor can be acked", func(h *session) {
			sub := h.subscribe()
			events := h.emitSeveral(3)
			h.emit(h.ofType("other"))
			read := 0
			sub.anyhow(2).walk("", func(p page, _ *answer) bool {
				read += len(p.Events)
				Expect(sub.tryAck(p.Cursor)).To(haveStatus(200), "an ack of the page's cursor")
				sub.expectPending("after that ack", events[min(read, len(events)):]...)
				return true
			})
			sub.expectPending("after the last page was acked")
			sub.expectPending("after one more event", h.emit())
		}),

		define("cursor-idempotency/ack-across-digits", "ack-moves", "acks go on where positions gain a digit", func(h *session) {
			h.emitSeveral(12)
			sub := h.subscribe(filter(object{}), object{"from": "start"})
			oldest := sub.anyhow(12).first(12) // on a young log these run from one digit to two
			Expect(len(oldest) >= 12).To(be(true), "whether a subscription to the whole log has twelve events")
			for _, e := range oldest[:12] {
				Expect(sub.ack(e.Seq).Cursor).To(be(e.Seq), "the cursor after an ack")
			}
		}),

		define("cursor-idempotency/stale-ack", "ack-monotonic", "an ack at or behind the cursor changes nothing", func(h *session) {
			before := h.emit()
			sub := h.subscribe()
			events := h.emitSeveral(3)
			sub.read()
			sub.ack(events[1].Seq)
			for _, stale := range []cursor{events[1].Seq, events[0].Seq, sub.initial, before.Seq} {
				a := sub.tryAck(stale)
				Expect(a).To(haveStatus(200), "an ack of %s", stale)
				Expect(as[view](a).Cursor).To(be(events[1].Seq), "the cursor after an ack of %s", stale)
				sub.expectPending("after the stale ack", events[2])
			}
		}),

		define("cursor-idempotency/stale-ack-across-digits", "ack-monotonic", "an ack far behind the cursor changes nothing", func(h *session) {
			sub := h.subscribe()
			h.emitSeveral(12)
			sub.catchUp()
			at := sub.view().Cursor
			oldest := h.wholeLog(9).first(9)
			Expect(len(oldest) >= 9).To(be(true), "whether the log has nine events")
			for _, e := range oldest[:9] { // as text, a young log's 9 lies after most later positions
				Expect(sub.ack(e.Seq).Cursor).To(be(at), "the cursor after an ack of %s", e.Seq)
			}
		}),

		define("cursor-idempotency/concurrent-acks", "ack-monotonic", "concurrent acks in any order end at the furthest", func(h *session) {
			sub := h.subscribe()
			for range 4 {
				events := h.emitSeveral(8)
				sub.read()
				order := h.Rand.Perm(len(events))
				h.Together(len(events), func(i int) {
					Expect(sub.tryAck(events[order[i]].Seq)).To(haveStatus(200), "one of eight concurrent acks")
				})
				sub.expectCursor(events[len(events)-1].Seq, "after eight concurrent acks")
			}
		}),

		define("cursor-idempotency/ack-without-cursor", "ack-missing-cursor", "an ack with no cursor is refused", func(h *session) {
			sub := h.subscribe()
			e := h.emit()
			sub.read()
			for _, body := range []object{{}, {"seq": e.Seq}, {"cursor": nil}, {"cursor": true}, {"cursor": list(e.Seq)}} {
				Expect(sub.post("ack", body)).To(haveStatus(400), "an ack with %s", encode(body))
			}
			sub.expectPending("after the refusals", e)
		}),

		define("cursor-idempotency/ack-isolated", "ack-isolated", "an ack touches no other subscription, nor the log", func(h *session) {
			older, sub, newer, start := h.subscribe(), h.subscribe(), h.subscribe(), h.mark()
			events := h.emitSeveral(2)
			older.read()
			newer.read()
			sub.catchUp()
			sub.expectPending("for the subscription that acked")
			for _, other := range list(older, newer) {
				other.expectCursor(other.initial, "of another subscription")
				other.expectPending("for another subscription", events...)
				other.catchUp()
			}
			Expect(h.logged(start)).To(beEvents(events...), "the log, after every subscription has acked")
		}),

		define("cursor-idempotency/ack-malformed", "cursor-malformed", "an ack of a malformed cursor is refused", func(h *session) {
			expectAcksRefused(h, malformed)
		}),

		define("cursor-idempotency/read-malformed", "cursor-malformed", "a read after a malformed cursor is an error, never an empty page", func(h *session) {
			expectReadsRefused(h, malformed)
		}),

		define("cursor-idempotency/ack-beyond-end", "cursor-beyond-end", "an ack beyond the end of the log is refused", func(h *session) {
			expectAcksRefused(h, beyondEnd)
		}, when(numbersCursors)),

		define("cursor-idempotency/read-beyond-end", "cursor-beyond-end", "a read beyond the end of the log is an error, never an empty page", func(h *session) {
			expectReadsRefused(h, beyondEnd)
		}, when(numbersCursors)),
	}
}

// badCursors makes cursors that name no position, from one that does.
type badCursors func(h *session, good cursor) []cursor

func isDecimal(c cursor) bool { return strings.Trim(string(c), "0123456789") == "" }

func malformed(_ *session, good cursor) []cursor {
	bad := []cursor{"not-a-cursor", "two words", "é", cursor(strings.Repeat("0", 256)) + good}
	if isDecimal(good) {
		bad = append(bad, good+"xyz", "-7")
	}
	return bad
}

// beyondEnd leaves room for a busy log to grow meanwhile. Whatever else such a cursor is, it names no position.
func beyondEnd(h *session, good cursor) []cursor {
	h.onlyIf(isDecimal(good))
	n, _ := new(big.Int).SetString(string(good), 10)
	ahead := n.Add(n.Lsh(n, 1), big.NewInt(100_000_000)).String()
	return []cursor{cursor(strings.Repeat("0", max(0, len(good)-len(ahead))) + ahead), good + "00000000000000000001"}
}

func expectAcksRefused(h *session, bad badCursors) {
	sub := h.subscribe()
	e := h.emit()
	sub.read()
	for _, c := range bad(h, e.Seq) {
		Expect(sub.tryAck(c)).To(beInvalidCursor(), "an ack of %q", c)
		if h.claims(spec.Economics) {
			Expect(sub.trySkip(c)).To(beInvalidCursor(), "a skip of %q", c)
		}
	}
	sub.expectCursor(sub.initial, "after the refusals")
	sub.expectPending("after the refusals and one more event", e, h.emit())
}

func expectReadsRefused(h *session, bad badCursors) {
	sub := h.subscribe()
	e := h.emit()
	sub.read()
	for _, c := range bad(h, e.Seq) {
		Expect(h.get("/events"+query(c, 1, h.name()))).To(beInvalidCursor(), "reading the log after %q", c)
		if a := sub.page(c, 1); !sub.lacksRead(a) {
			Expect(a).To(beInvalidCursor(), "reading the subscription after %q", c)
		}
	}
	sub.expectPending("after the refusals", e)
}
