package hub

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

func deadLetterChecks() []check.Check {
	return []check.Check{
		define("dead-letters/poison-event", "skip-one", "a poison event blocks and parks; its skip lets the later events flow", func(h *session) {
			sub, start := h.subscribe(object{"park_after": 3}), h.mark()
			good, poison, later := h.emit(), h.emit(object{"data": "poison"}), h.emit()
			sub.wake()
			sub.read()
			sub.ack(good.Seq)
			sub.driveToParking(3)
			evenLater := h.emit()

			Expect(sub.trySkip(poison.Seq, object{"reason": "crashes the agent"})).To(haveStatus(200), "the skip")
			sub.expectPending("after the skip", later, evenLater)
			sub.trySkip(poison.Seq).need("skip-repeat", http.StatusOK)
			if pending := sub.read(); len(pending) != 2 {
				h.Blocked("skip-repeat", "pending, after the skip was sent again\n"+check.Contrast("two events, as before", showSeqs(seqsOf(pending), 0)))
			}
			sub.expectWake("unpark-skip", "the later events are pending")
			Expect(sub.catchUp()).To(beEvents(later, evenLater), "what the agent then handles")
			if events := h.logged(start); len(events) != 4 {
				h.Blocked("skip-keeps-event", "the log\n"+check.Contrast("all four events", showSeqs(seqsOf(events), 0)))
			}
			if dead := sub.deadEvents(); len(dead) != 1 || dead[0].Seq != poison.Seq {
				h.Blocked("dead-letters-listed", "the dead letters\n"+check.Contrast(showSeqs(list(poison.Seq), 0), showSeqs(seqsOf(dead), 0)))
			}
		}),

		define("dead-letters/skip-one", "skip-one", "a skip passes exactly one event, which need not have been read", func(h *session) {
			sub := h.subscribe()
			h.emit(h.ofType("other"))
			events := h.emitSeveral(3)
			a := sub.trySkip(events[0].Seq)
			Expect(a).To(haveStatus(200), "a skip of the oldest pending event")
			Expect(as[view](a).Cursor).To(be(events[0].Seq), "the cursor in the skip's answer")
			expectCount(a, 2, 2, "in the skip's answer")
			sub.expectPending("after the skip", events[1:]...)
			Expect(sub.trySkip(events[1].Seq, object{"reason": strings.Repeat("€", 1000)})).To(haveStatus(200), "a skip with a reason of 1000 characters")
			sub.expectPending("after that skip", events[2])
		}),

		define("dead-letters/skip-again", "skip-repeat", "a skip that is retried does nothing more", func(h *session) {
			sub, events, _ := h.leased(4)
			sub.read()
			sub.ack(events[0].Seq)
			sub.skip(events[1].Seq)
			sub.poll()
			sub.expectWithheld("lease-holds")
			before := sub.view()
			for _, stale := range []cursor{events[1].Seq, events[0].Seq, sub.initial} {
				a := sub.trySkip(stale)
				Expect(a).To(haveStatus(200), "a skip at or behind the cursor")
				Expect(as[view](a).UnansweredWakes).To(be(before.UnansweredWakes), "unanswered_wakes after it")
				sub.expectPending("after it", events[2:]...)
			}
			Expect(sub.poll()).To(beNoWake(), "a wait during the lease that was running")
			Expect(len(sub.deadLetters()) <= 1).To(be(true), "whether the retries added no dead letter")
		}),

		define("dead-letters/skips-at-once", "skip-repeat", "the same skip sent many times at once passes one event", func(h *session) {
			sub := h.subscribe()
			sub.skip(h.emit().Seq)
			events := h.emitSeveral(4)
			for i, e := range events[:3] {
				h.Together(6, func(int) { Expect(sub.trySkip(e.Seq)).To(haveStatus(200), "one of six concurrent skips") })
				sub.expectPending("after six concurrent skips of one event", events[i+1:]...)
			}
			Expect(len(sub.deadLetters()) <= 4).To(be(true), "whether each event has at most one dead letter")
		}),

		define("dead-letters/not-blocking", "skip-not-blocking", "only the oldest pending event can be skipped", func(h *session) {
			sub := h.subscribe()
			other := h.emit(h.ofType("other"))
			if sub.view().Cursor == sub.initial {
				Expect(sub.trySkip(other.Seq)).To(beRefused(409, "not_blocking"), "a skip while nothing is pending")
			}
			events := h.emitSeveral(2)
			sub.read()
			for _, e := range list(events[1], other) {
				Expect(sub.trySkip(e.Seq)).To(beRefused(409, "not_blocking"), "a skip of another event")
			}
			sub.expectPending("after the refusals", events...)
			Expect(sub.deadEvents()).To(beEvents(), "the dead letters")
			sub.skip(events[0].Seq)
		}),

		define("dead-letters/event-stays", "skip-keeps-event", "a skipped event stays in the log and for other subscriptions", func(h *session) {
			sub, other, start := h.subscribe(), h.subscribe(), h.mark()
			events := h.emitSeveral(2)
			sub.skip(events[0].Seq)
			Expect(h.logged(start)).To(beEvents(events...), "the log after a skip")
			other.expectPending("for another subscription", events...)
		}),

		define("dead-letters/list", "dead-letters-listed", "a dead letter has the event, the reason, the time and who skipped it", func(h *session) {
			owner, skipper := h, "anonymous"
			if h.claims(spec.Capabilities) {
				key := h.subscriberKey()
				owner, skipper = h.as(key.Token), key.ID
			}
			sub, other := owner.subscribe(), h.subscribe()
			h.emitSeveral(3)
			events := sub.read()
			needEvents(h, events, 3)
			const reason = `a "bad" <event> €`
			sub.skip(events[0].Seq, object{"reason": reason})
			sub.ack(events[1].Seq)
			sub.as(h.token).skip(events[2].Seq)

			letters := sub.deadLetters()
			Expect(sub.deadEvents()).To(beEvents(events[0], events[2]), "the dead letters")
			Expect(letters[0].Event.raw).To(beJSON(events[0].raw), "the first one's event")
			Expect(letters[0].Reason).To(be(reason), "its reason")
			Expect(letters[0].By).To(be(skipper), "its by")
			expectHubTime(h, letters[0].SkippedAt, "its skipped_at")
			if h.claims(spec.Capabilities) {
				Expect(letters[1].By).To(be("operator"), "the by of the operator's skip")
			}
			Expect(other.deadEvents()).To(beEvents(), "the dead letters of another subscription")
		}),

		define("dead-letters/many", "dead-letters-listed", "many dead letters are listed oldest first, over all their pages", func(h *session) {
			sub := h.subscribe()
			h.burst(pastOnePage)
			events := sub.read()
			needEvents(h, events, pastOnePage)
			for _, e := range events {
				sub.skip(e.Seq)
			}
			Expect(sub.deadEvents()).To(beEvents(events...), "the dead letters")
		}, takes(2)),
	}
}

// needEvents is a step of the set-up: a read has returned all that are pending.
func needEvents(h *session, read []event, pending int) {
	if len(read) != pending {
		h.Blocked("sub-read", "reading the subscription\n"+check.Contrast(fmt.Sprintf("%d events", pending), showSeqs(seqsOf(read), 0)))
	}
}
