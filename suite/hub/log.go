package hub

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func logChecks() []check.Check {
	return []check.Check{
		define("log/order", "page-order", "events are read in the order in which they were accepted", func(h *session) {
			sub, start := h.subscribe(filter(object{"types": list(h.name("b"), h.name("a"))})), h.mark()
			var events []event
			for i := range 12 { // types, ids and times all run against the order
				events = append(events, h.emit(h.ofType(list("b", "a", "a")[i%3]),
					object{"id": fmt.Sprint(99 - i), "source": h.name(), "time": fmt.Sprintf("20%d-01-01T00:00:00Z", 30-i)}))
			}
			Expect(h.log(0, h.name("a"), h.name("b")).all(start)).To(beEvents(events...), "the log")
			Expect(sub.read()).To(beEvents(events...), "the subscription's events")
		}),

		define("log/after", "page-after", "a read begins strictly after the position given", func(h *session) {
			sub := h.subscribe()
			events := h.emitSeveral(4)
			sub.read()
			for i, e := range events {
				Expect(h.logged(e.Seq)).To(beEvents(events[i+1:]...), "the log after %s", e.Seq)
				Expect(sub.anyhow(0).all(e.Seq)).To(beEvents(events[i+1:]...), "the subscription's events after %s", e.Seq)
			}
			caughtUp := h.log(0).walk(events[0].Seq, func(page, *answer) bool { return true })
			Expect(h.logged(caughtUp)).To(beEvents(), "the log after the last page's cursor")
		}),

		define("log/after-across-digits", "page-after", "positions are not compared as text", func(h *session) {
			own := h.emitSeveral(12)
			oldest := h.wholeLog(12).first(12) // on a young log these run from one digit to two
			for i := range min(len(oldest), 12) - 1 {
				next, _ := h.wholeLog(1).until(oldest[i].Seq, func(events []event) bool { return len(events) > 0 })
				Expect(next[:min(1, len(next))]).To(beEvents(oldest[i+1]), "the first event after %s", oldest[i].Seq)
			}
			Expect(h.logged(own[0].Seq)).To(beEvents(own[1:]...), "the log after %s", own[0].Seq)
		}),

		define("log/from-the-start", "page-complete", "a read with no position begins at the start", func(h *session) {
			events := h.emitSeveral(2)
			Expect(h.logged("")).To(beEvents(events...), "the log")
		}),

		define("log/limit", "page-limit", "a page holds at most limit events", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			h.emitSeveral(5)
			for _, limit := range []int{1, 2, 4, 1000} {
				for _, read := range []reader{h.log(limit), sub.anyhow(limit)} {
					seen := 0
					read.walk(start, func(p page, _ *answer) bool {
						if seen += len(p.Events); len(p.Events) > limit {
							h.Fail(fmt.Sprintf("a page with limit=%d", limit), fmt.Sprintf("at most %d events", limit), fmt.Sprintf("%d events", len(p.Events)))
						}
						return true
					})
					if seen == 0 {
						h.Blocked("page-complete", "reading five events\n"+check.Contrast("five events", "none"))
					}
				}
			}
		}),

		define("log/bad-limit", "limit-invalid", "a limit outside 1 to 1000 is refused", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			for _, route := range []string{"/events" + query(start, 0, h.name()) + "&", sub.path + "/events?"} {
				for _, limit := range []string{"0", "-1", "1001", "1.5", "ten"} {
					Expect(h.get(route+"limit="+limit)).To(beInvalid(), "reading with limit=%s", limit)
				}
				for _, limit := range []string{"1", "1000"} {
					Expect(h.get(route+"limit="+limit)).To(haveStatus(200), "reading with limit=%s", limit)
				}
			}
		}),

		define("log/sparse-matches", "page-complete", "small pages of rare matches skip none and do not end early", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			var matches []event
			for _, gap := range []int{0, 0, 7, 1, 130, 0, 3} {
				h.spread(gap, func(int) { h.emit(h.ofType("other")) })
				matches = append(matches, h.emit())
			}
			h.emit(h.ofType("other"))
			for _, limit := range []int{1, 2, 3, 7, 0} {
				Expect(h.log(limit).all(start)).To(beEvents(matches...), "the log, with limit=%d", limit)
				Expect(sub.anyhow(limit).all("")).To(beEvents(matches...), "the subscription's events, with limit=%d", limit)
			}
		}),

		define("log/continue-at-the-end", "page-complete", "the cursor of the last page leads to the events that come later", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			after := []cursor{start, ""}
			for range 3 {
				e := h.emit()
				h.emit(h.ofType("other"))
				for i, read := range []reader{h.log(0), sub.anyhow(0)} {
					var events []event
					events, after[i] = read.until(after[i], func([]event) bool { return false })
					Expect(events).To(beEvents(e), "what is new since the last page")
					after[i] = read.walk(after[i], func(page, *answer) bool { return true }) // an empty page has a cursor too
				}
			}
		}),

		define("log/progress", "page-progress", "reading page after page comes to an end", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			for range 3 {
				h.emit()
				h.emit(h.ofType("other"))
			}
			for _, limit := range []int{1, 3} { // walking fails this check where a cursor stands still
				if len(h.log(limit).all(start)) == 0 || len(sub.anyhow(limit).all("")) == 0 {
					h.Blocked("page-complete", "reading three events\n"+check.Contrast("three events", "none"))
				}
			}
		}),

		define("log/types", "log-types", "types selects exactly the types listed", func(h *session) {
			start := h.mark()
			a, _, b, _, _ := h.emit(h.ofType("a")), h.emit(h.ofType("a", "x")), h.emit(h.ofType("b +&é")), h.emit(h.ofType("A")), h.emit(h.ofType("ab"))
			Expect(h.log(0, h.name("a")).all(start)).To(beEvents(a), "the log, for one type")
			Expect(h.log(0, h.name("b +&é"), h.name("a"), h.name("a")).all(start)).To(beEvents(a, b), "the log, for a list of types")
			Expect(h.log(0, h.name("none")).all(start)).To(beEvents(), "the log, for a type that no event has")
		}),

		define("log/type-prefix", "log-types", "types takes prefix patterns", func(h *session) {
			start := h.mark()
			x, _, y := h.emit(h.ofType("a", "x")), h.emit(h.ofType("ab")), h.emit(h.ofType("a", "y"))
			Expect(h.log(0, h.name("a", "*")).all(start)).To(beEvents(x, y), "the log, for a prefix")
			Expect(h.log(0, h.name("a", "*"), h.name("a", "x")).all(start)).To(beEvents(x, y), "the log, for patterns that overlap")
		}),

		define("log/no-store", "no-store", "reads and waits forbid caching", func(h *session) {
			sub, start := h.subscribe(), h.mark()
			quiet := sub.poll().need("wait-timeout", http.StatusNoContent)
			h.emit()
			for _, a := range []*answer{quiet, sub.poll(), h.log(0)(start), sub.anyhow(0)("")} {
				value := strings.Join(a.ResponseHeader.Values("Cache-Control"), ",")
				if !slices.Contains(strings.Split(strings.ReplaceAll(strings.ToLower(value), " ", ""), ","), "no-store") {
					h.Blame(a.Exchange)
					h.Fail(fmt.Sprintf("Cache-Control of the %d to GET %s", a.Status, a.Path), "no-store", fmt.Sprintf("%q", value))
				}
			}
		}),
	}
}

// wholeLog reads events of every type, other people's too.
func (h *session) wholeLog(limit int) reader {
	return func(after cursor) *answer {
		return h.get("/events"+query(after, limit)).need("page-format", http.StatusOK)
	}
}
