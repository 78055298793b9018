package hub

import (
	"net/http"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// Every exchange of every check is validated against the OpenAPI document and the schemas, and a violation is
// reported under these checks. Each makes its own exchanges too, so that it can fail when it runs by itself.
func contractChecks() []check.Check {
	return []check.Check{
		define("contract/json", "json-answers", "answers are JSON in UTF-8, and say so", tour),
		define("contract/cursors", "cursor-format", "cursors are short visible strings or small integers", tour),
		define("contract/pages", "page-format", "pages satisfy their schema", tour),
		define("contract/subscriptions", "sub-format", "subscriptions satisfy their schema", tour),

		define("contract/statuses", "documented-statuses", "every status is one that the route lists", func(h *session) {
			tour(h)
			refusals(h)
		}),

		define("contract/errors", "error-format", "refusals have a text and a code", func(h *session) {
			h.emit()
			refusals(h)
		}),

		define("contract/stable-cursors", "cursor-stable", "a position has the same text in every answer", func(h *session) {
			sub := h.subscribe()
			start := h.mark()
			emitted := h.post("/events", h.draft())
			seq := receipt(emitted).Seq
			Expect(h.find(start, emitted).Seq).To(be(seq), "the seq in the log, against the emit's answer")
			Expect(sub.read()).To(beEvents(receipt(emitted)), "the subscription's events, against the emit's answer")

			Expect(sub.ack(seq).Cursor).To(be(seq), "the cursor in the ack's answer")
			sub.expectCursor(seq, "when it is read again")
			h.emit()
			Expect(sub.wake().Cursor).To(be(seq), "the cursor in a ping")
		}),
	}
}

// tour visits each route of core once.
func tour(h *session) {
	h.get("/info")
	sub := h.subscribe()
	sub.poll()
	h.readBack(h.draft(object{"subject": "café"}))
	sub.wake()
	sub.catchUp()
	h.logged(h.mark()) // empty pages
	sub.read()
	sub.view()
	unfiltered := h.adopt(h.post("/subscriptions", object{}))
	h.get("/subscriptions")
	h.delete(unfiltered.path)
	h.delete(sub.path)
}

// refusals provokes errors that no hub can mistake for good requests.
func refusals(h *session) {
	sub := h.subscribe()
	h.post("/events", object{"subject": h.name()}).need("emit-invalid", http.StatusBadRequest)
	h.get("/subscriptions/"+h.Unique).need("sub-unknown", http.StatusNotFound)
	h.get(sub.path + "/events?after=not-a-cursor")
	h.emit(object{"id": h.Unique, "source": h.name()})
	h.post("/events", h.draft(object{"id": h.Unique, "source": h.name(), "subject": "another"}))
}
