package hub

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// Every exchange of every spec is validated against the OpenAPI document and the schemas, and a violation is
// reported under these. Each makes its own exchanges too, so that it can fail when it runs by itself.
func contractSpecs() {
	Describe("contract", Label("contract"), func() {
		DescribeTable("on a tour of the routes of core", func(ctx SpecContext) {
			hub := Connect(ctx)
			tour(hub)
			Expect(hub).To(HaveKeptTo(hub.Requirement()))
		},
			Entry("answers are JSON in UTF-8, and say so", Check("json", "json-answers")),
			Entry("cursors are short visible strings or small integers", Check("cursors", "cursor-format")),
			Entry("pages satisfy their schema", Check("pages", "page-format")),
			Entry("subscriptions satisfy their schema", Check("subscriptions", "sub-format")),
		)

		It("every status is one that the route lists", Check("statuses", "documented-statuses"), func(ctx SpecContext) {
			hub := Connect(ctx)
			tour(hub)
			provokeRefusals(hub)
			Expect(hub).To(HaveKeptTo("documented-statuses"))
		})

		It("refusals have a text and a code", Check("errors", "error-format"), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.Emit()
			provokeRefusals(hub)
			Expect(hub).To(HaveKeptTo("error-format"))
			// The OpenAPI document has no place for this one.
			if a := hub.Get("/" + hub.Unique); a.Status == 404 {
				Expect(a.Code()).To(Equal("not_found"), "the code of the 404 for a route that does not exist")
			}
		})

		It("a position has the same text in every answer",
			Check("stable-cursors", "cursor-stable"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				emitted := hub.TryEmit()
				seq := Receipt(emitted).Seq
				Expect(hub.Find(start, emitted).Seq).To(Equal(seq), "the seq in the log, against the emit's answer")
				Expect(sub.Read()).To(BeEvents(Receipt(emitted)), "what is pending, against the emit's answer")

				Expect(sub.Ack(seq).Cursor).To(Equal(seq), "the cursor in the ack's answer")
				sub.ExpectCursor(seq, "when it is read again")
				hub.Emit()
				Expect(sub.TakeWake().Cursor).To(Equal(seq), "the cursor in a ping")
			})
	})
}

// tour visits each route of core once.
func tour(hub *Hub) {
	hub.Get("/info")
	sub := hub.Subscribe()
	sub.Poll()
	hub.ReadBack(hub.Draft(Object{"subject": "café"}))
	sub.TakeWake()
	sub.CatchUp()
	hub.Logged(hub.Mark()) // empty pages
	sub.Read()
	sub.View()
	unfiltered := hub.Adopt(hub.Post("/subscriptions", hub.Marked()))
	hub.Get("/subscriptions")
	hub.Delete(unfiltered.Path)
	hub.Delete(sub.Path)
}

// provokeRefusals provokes errors that no hub can mistake for good requests.
func provokeRefusals(hub *Hub) {
	sub := hub.Subscribe()
	hub.Post("/events", Object{"subject": hub.Name()}).Need("emit-invalid", 400)
	hub.Get("/subscriptions/"+hub.Unique).Need("sub-unknown", 404)
	hub.Get(sub.Path + "/events?after=not-a-cursor")
	hub.Emit(hub.WithID(hub.Unique))
	hub.TryEmit(hub.WithID(hub.Unique), Object{"subject": "another"})
}
