package hub

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// pastOnePage is more items than the usual page of a list holds.
const pastOnePage = 110

// leastPatterns is how many patterns of a list every hub accepts.
const leastPatterns = 32

func subscriptionChecks() []check.Check {
	return slices.Concat(lifecycleChecks(), matchingChecks(), pendingChecks())
}

func lifecycleChecks() []check.Check {
	return []check.Check{
		define("subscriptions/create", "sub-create", "a new subscription has an id of its own and can be read back", func(h *session) {
			wanted := object{"types": list(h.name("a"), h.name("b"))}
			var ids []string
			for _, body := range []object{filter(wanted), filter(wanted), {}} {
				a := h.post("/subscriptions", body)
				Expect(a).To(haveStatus(201), "creating a subscription")
				sub := h.adopt(a)
				Expect(slices.Contains(ids, sub.id)).To(be(false), "whether an earlier subscription has the id %s", sub.id)
				ids = append(ids, sub.id)

				v := sub.view()
				Expect(v.ID).To(be(sub.id), "the id, read back")
				Expect(v.Cursor).To(be(sub.initial), "the cursor, read back")
				if len(body) > 0 {
					Expect(slices.Sorted(slices.Values(v.Filter.Types))).To(be(list(h.name("a"), h.name("b"))), "the filter's types, read back")
				}
			}
		}),

		define("subscriptions/largest-filter", "sub-create", "lists of 32 patterns of 255 characters are accepted", func(h *session) {
			h.subscribe()
			patterns := make([]string, leastPatterns)
			for i := range patterns {
				stem := h.name(fmt.Sprint(i), "é")
				patterns[i] = stem + strings.Repeat("x", 255-len([]rune(stem)))
			}
			Expect(h.post("/subscriptions", filter(object{"types": patterns, "sources": patterns}))).To(beAccepted(), "creating a subscription")
		}),

		define("subscriptions/from", "sub-from", "a subscription begins at the head, or at the start if it asks", func(h *session) {
			old := h.emit()
			byDefault, head, start := h.subscribe(), h.subscribe(object{"from": "head"}), h.subscribe(object{"from": "start"})
			fresh := h.emit()
			byDefault.expectPending("with no from", fresh)
			head.expectPending(`with "from": "head"`, fresh)
			start.expectPending(`with "from": "start"`, old, fresh)
		}),

		// Alone, because a hub may page by offset, and then a deletion by another check would hide an item.
		define("subscriptions/list", "sub-list", "the list holds each subscription once, over all its pages", func(h *session) {
			subs := make([]*subscription, pastOnePage)
			h.spread(len(subs), func(i int) { subs[i] = h.subscribe(filter(object{"types": list(h.name(), h.name("b"))[:1+i%2]})) })
			listed := h.listed("/subscriptions", "sub-list")
			for _, sub := range subs {
				Expect(occurrences(listed, sub.id)).To(be(1), "how often the list holds %s", sub.id)
			}
		}, alone),

		define("subscriptions/delete", "sub-delete", "a deleted subscription is gone from every route, and others stay", func(h *session) {
			sub, other := h.subscribe(), h.subscribe()
			e := h.emit()
			sub.read()
			Expect(h.delete(sub.path)).To(haveStatus(204), "deleting the subscription")
			expectGone(h, sub.path, e.Seq)
			Expect(occurrences(h.listed("/subscriptions", "sub-list"), sub.id)).To(be(0), "how often the list holds it")
			other.expectPending("for another subscription", e)
			Expect(h.subscribe().id).NotTo(be(sub.id), "the id of the next subscription")
		}),

		define("subscriptions/delete-ends-waits", "sub-delete", "deleting a subscription ends its held waits", func(h *session) {
			sub := h.subscribe()
			waiting := sub.hold()
			Expect(h.delete(sub.path)).To(haveStatus(204), "deleting the subscription")
			Expect(waiting.released("the held wait")).To(beRefused(404, "not_found"), "the held wait")
		}, takes(0.2)),

		define("subscriptions/unknown", "sub-unknown", "every route of a subscription that does not exist answers 404", func(h *session) {
			sub := h.subscribe()
			e := h.emit()
			sub.view()
			expectGone(h, "/subscriptions/"+h.Unique, e.Seq)
		}),

		define("subscriptions/invalid", "sub-invalid", "a malformed filter or from is refused", func(h *session) {
			h.subscribe()
			bodies := []object{{"from": "now"}, {"from": 0}, {"filter": "all"}, {"filter": list(h.name())}}
			for _, member := range []string{"types", "sources"} {
				for _, bad := range []any{list("a*b"), list("*.created"), list("a**"), list(""), list("a", "b*c"), "a", list(1), object{}} {
					bodies = append(bodies, filter(object{member: bad}))
				}
			}
			expectInvalidSubscriptions(h, bodies...)
		}),

		define("subscriptions/unknown-member", "sub-unknown-member", "a member that the hub does not know is refused, at any depth", func(h *session) {
			h.subscribe()
			expectInvalidSubscriptions(h, filter(object{"source": "ci"}), filter(object{"types": list(h.name()), "wakespec_unknown": true}),
				object{"wakespec_unknown": 1}, object{"types": list(h.name())})
			if h.claims(spec.Economics) {
				expectInvalidSubscriptions(h, object{"budget": object{"wakes": 1, "per_s": 1, "wakespec_unknown": 1}})
			}
		}),

		define("subscriptions/unenforced-limit", "sub-unknown-member", "a limit or filter that the hub would not enforce is refused", func(h *session) {
			h.onlyIf(!h.claims(spec.Economics) || !h.claims(spec.Filters))
			h.subscribe()
			try := func(members object, enforced func(*subscription) bool) {
				a := h.post("/subscriptions", h.request(members))
				if a.Status/100 != 2 || !enforced(h.adopt(a)) {
					Expect(a).To(beInvalid(), "creating a subscription with %s, which the hub does not enforce", encode(members))
				}
			}
			withheld := func(sub *subscription) bool { return sub.poll().Status == http.StatusNoContent }
			if !h.claims(spec.Economics) {
				try(object{"min_interval_s": 3600}, func(sub *subscription) bool { h.emit(); sub.poll(); return withheld(sub) })
				try(object{"batch_window_s": 3600}, func(sub *subscription) bool { h.emit(); return withheld(sub) })
				for _, limit := range []object{{"lease_s": 3600}, {"budget": object{"wakes": 1, "per_s": 3600}}, {"park_after": 1}} {
					try(limit, func(sub *subscription) bool { h.emit(); sub.poll(); return withheld(sub) })
				}
			}
			if !h.claims(spec.Filters) {
				for _, member := range []object{{"subjects": list("a")}, {"where": list(object{"path": "/subject", "op": "eq", "value": "a"})}, {"schema": object{"type": "string"}}} {
					try(filter(merged(object{"types": list(h.name())}, member)), func(sub *subscription) bool { h.emit(object{"subject": "b", "data": 1}); return withheld(sub) })
				}
			}
		}, when("the hub lacks economics or filters")),
	}
}

func matchingChecks() []check.Check {
	return []check.Check{
		define("subscriptions/types", "filter-types", "a type matches exactly and with case", func(h *session) {
			types := list(h.name("a"), h.name("b_%"))
			for len(types) < leastPatterns-1 {
				types = append(types, h.name("unused", fmt.Sprint(len(types))))
			}
			sub := h.adopt(h.post("/subscriptions", filter(object{"types": append(types, h.name("c"))})))
			a := h.emit(h.ofType("a"))
			for _, other := range []string{h.name("A"), h.name("a", "x"), h.name("ab"), h.name("bxy"), h.name(), "x" + h.name("a"), h.name() + "-a"} {
				h.emit(object{"type": other})
			}
			sub.expectPending("among near misses", a, h.emit(h.ofType("c")), h.emit(h.ofType("b_%")))
		}),

		define("subscriptions/no-filter", "filter-types", "no filter, or an empty list, matches every event", func(h *session) {
			for _, body := range []object{{}, filter(object{}), filter(object{"types": list[string](), "sources": list[string]()})} {
				a := h.post("/subscriptions", body)
				Expect(a).To(beAccepted(), "creating a subscription with %s", encode(body))
				sub := h.adopt(a)
				want := list(h.emit(h.ofType("a")), h.emit(h.ofType("b")))
				Expect(sub.poll()).To(beAPing(), "a wait")
				// Other people's events are pending too, and may keep coming.
				read, _ := sub.anyhow(0).until("", func(events []event) bool { return slices.Contains(seqsOf(events), want[1].Seq) })
				own := slices.DeleteFunc(read, func(e event) bool { return !slices.Contains(seqsOf(want), e.Seq) })
				Expect(own).To(beEvents(want...), "the check's own events among the pending ones")
				h.delete(sub.path)
			}
		}),

		define("subscriptions/prefix", "filter-prefix", "a pattern that ends in * matches as a prefix", func(h *session) {
			sub := h.subscribe(filter(object{"types": list(h.name("a_", "*"), h.name("a_", "x"))}))
			x, bare := h.emit(h.ofType("a_", "x")), h.emit(h.ofType("a_", ""))
			for _, other := range []string{h.name("a_"), h.name("a_x"), h.name("ab", "x"), h.name("A_", "x"), "x" + h.name("a_", "x")} {
				h.emit(object{"type": other})
			}
			sub.expectPending("among near misses", x, bare, h.emit(h.ofType("a_", "y", "😀")))

			inWord := h.subscribe(filter(object{"types": list(h.name("b*"))}))
			inWord.expectPending("for a prefix that ends inside a word", h.emit(h.ofType("b")), h.emit(h.ofType("bc")), h.emit(h.ofType("b/c", "d")))
		}),

		define("subscriptions/sources", "filter-sources", "an event has to match the sources as well as the types", func(h *session) {
			from := func(source string) object { return object{"source": h.name(source)} }
			both := h.subscribe(filter(object{"types": list(h.name()), "sources": list(h.name("ci"), h.name("git/*"))}))
			ci, _, git := h.emit(from("ci")), h.emit(from("CI")), h.emit(from("git/repo"))
			h.emit(from("ci/x"))
			h.emit()
			otherType := h.emit(from("ci"), h.ofType("other"))
			both.expectPending("with types and sources", ci, git)

			only := h.subscribe(filter(object{"sources": list(h.name("ci"))}), object{"from": "start"})
			only.expectPending("with sources alone", ci, otherType)
		}),
	}
}

func pendingChecks() []check.Check {
	return []check.Check{
		define("subscriptions/pending", "pending-count", "pending counts the matching events after the cursor", func(h *session) {
			sub := h.subscribe()
			expectCount(sub.made, 0, 0, "of a new subscription")
			events := h.emitSeveral(3)
			h.emit(h.ofType("other"))
			expectCount(sub.get(), 3, 3, "after three events that match and one that does not")
			expectCount(sub.poll(), 3, 3, "in the ping")
			expectCount(h.subscribe(object{"from": "start"}).made, 3, 3, "of a new subscription from the start")
			sub.read()
			expectCount(sub.tryAck(events[0].Seq), 2, 2, "in the answer to an ack of the first")
			expectCount(sub.poll(), 2, 2, "in the next ping")
			h.emit()
			expectCount(sub.get(), 3, 3, "after one more event")
		}),

		define("subscriptions/pending-thousand", "pending-count", "pending is exact up to 1000, and never over the true count", func(h *session) {
			sub := h.subscribe()
			expectCount(sub.made, 0, 0, "of a new subscription")
			h.burst(1003)
			expectCount(sub.get(), 1000, 1003, "with 1003 events")
			expectCount(sub.poll(), 1000, 1003, "in the ping")
			oldest := sub.anyhow(4).first(4)
			if len(oldest) < 4 {
				h.Blocked("sub-read", "reading four of 1003 events\n"+check.Contrast("four events", fmt.Sprint(len(oldest))))
			}
			expectCount(sub.tryAck(oldest[2].Seq), 1000, 1000, "after an ack of three")
			expectCount(sub.tryAck(oldest[3].Seq), 999, 999, "after an ack of four")
		}, takes(3)),

		define("subscriptions/read", "sub-read", "a subscription's read gives its pending events, never earlier ones", func(h *session) {
			behind := h.emit()
			sub := h.subscribe()
			events := h.emitSeveral(4)
			h.emit(h.ofType("other"))
			read := sub.pages(0)
			Expect(read.all("")).To(beEvents(events...), "the pending events")
			Expect(read.all(events[1].Seq)).To(beEvents(events[2:]...), "the pending events after the second")
			Expect(read.all(behind.Seq)).To(beEvents(events...), "the pending events after a position before the subscription")

			sub.ack(events[1].Seq)
			Expect(read.all("")).To(beEvents(events[2:]...), "the pending events after an ack")
			Expect(read.all(events[0].Seq)).To(beEvents(events[2:]...), "the pending events after a position behind the cursor")
		}),

		define("subscriptions/read-moves-nothing", "read-moves-nothing", "reading leaves the cursor where it is", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			h.emitSeveral(3)
			if len(sub.anyhow(1).all("")) == 0 {
				h.Blocked("sub-read", "reading three events\n"+check.Contrast("three events", "none"))
			}
			h.logged(start)
			sub.expectCursor(sub.initial, "after reads")
			Expect(sub.poll()).To(beAPing(), "a wait after reads")
		}),
	}
}

func occurrences(ids []string, id string) int {
	return len(slices.DeleteFunc(slices.Clone(ids), func(other string) bool { return other != id }))
}

// expectCount asserts the member pending of a subscription or a ping.
func expectCount(a *answer, least, most int, why string) {
	pending := as[view](a).Pending
	if pending == nil && !strings.HasSuffix(a.Path, "/wait") {
		a.blocks("sub-format", "a subscription with pending", a.summary()+" with none")
	} else if pending == nil {
		a.blocks("wait-due", "a ping with pending", a.summary()+" with none")
	}
	if *pending < least || *pending > most {
		expected := fmt.Sprint(least)
		if most > least {
			expected = fmt.Sprintf("%d to %d", least, most)
		}
		a.h.Blame(a.Exchange)
		a.h.Fail("pending, "+why, expected, fmt.Sprint(*pending))
	}
}

func expectInvalidSubscriptions(h *session, bodies ...object) {
	for _, body := range bodies {
		Expect(h.post("/subscriptions", h.request(body))).To(beInvalid(), "creating a subscription with %s", encode(body))
	}
}

// expectGone tries every operation on a subscription that the hub offers, with a request that is otherwise good.
func expectGone(h *session, path string, position cursor) {
	for _, op := range h.operations() {
		if route, ok := strings.CutPrefix(op.Path, "/subscriptions/{id}"); ok {
			body := op.Example
			switch op.ID {
			case "ack", "skip":
				body = encode(object{"cursor": position})
			case "wait":
				route += "?timeout=0"
			}
			var sent any
			if body != nil {
				sent = string(body)
			}
			Expect(h.do(op.Method, path+route, sent)).To(beRefused(404, "not_found"), "%s %s", op.Method, op.Path)
		}
	}
}

// operations lists those of the OpenAPI document that the hub's profiles include.
func (h *session) operations() []check.Operation {
	return slices.DeleteFunc(slices.Clone(h.Hub.Operations), func(op check.Operation) bool {
		return !h.claims(op.Profile) || op.ID == "advanceClock" && !h.Hub.TestClock
	})
}
