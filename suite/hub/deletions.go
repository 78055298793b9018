package hub

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// A deletion takes nothing else with it, as a cascade in a database would.
func deletionsSpecs() {
	Describe("deletions", Label("deletions"), func() {
		It("the events of a deleted key stay, and are known again",
			Check("emitter-key", "emit-repeat"), needsCapabilities, func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(), hub.Mark()
				key, heir := hub.EmitterKey(), hub.AsEmitter()
				emitter := hub.As(key.Token)
				passed, pending := emitter.Emit(hub.WithID("passed")), emitter.Emit(hub.WithID("pending"))
				if hub.HasEconomics() {
					sub.Skip(passed.Seq)
				} else {
					sub.Read()
					sub.Ack(passed.Seq)
				}
				hub.Revoke(key)

				const why = "after its key was deleted"
				hub.Under("retention").Expect(hub.Logged(start)).To(BeEvents(passed, pending), "the log, "+why)
				hub.Under("resume-cold").Expect(sub.Read()).To(BeEvents(pending), "the pending event, "+why)
				for _, sender := range List(heir, hub) {
					expectKnown(sender, why, passed, pending)
				}
				if hub.HasEconomics() {
					hub.Under("dead-letters-listed").Expect(sub.DeadEvents()).To(BeEvents(passed), "a dead letter, "+why)
				}
			})

		It("what a deleted subscription had skipped stays, and stays a dead letter of others",
			Check("dead-letters", "dead-letters-listed"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner, start := hub.Tenant(), hub.Mark()
				subs := List(owner.Subscribe(), owner.Subscribe(), owner.Subscribe())
				e := hub.Emit(hub.WithID("skipped"))
				for _, sub := range subs {
					sub.Skip(e.Seq)
				}
				const why = "after other subscriptions that had skipped it were deleted"
				for _, sub := range List(subs[0], subs[2]) {
					owner.Delete(sub.Path).Need("sub-delete", 204)
				}
				Expect(subs[1].DeadEvents()).To(BeEvents(e), "a dead letter, "+why)
				owner.Delete(subs[1].Path).Need("sub-delete", 204)
				// A hub that uses an id again may hand on what belonged to it.
				Expect(owner.Subscribe().DeadEvents()).To(BeEmpty(), "the dead letters of a new subscription")
				hub.Under("skip-keeps-event").Expect(hub.Logged(start)).To(BeEvents(e), "the log, "+why)
				expectKnown(hub, why, e)
			})
	})
}

// expectKnown sends a repeat of each event, and a conflict with it. The events have the check's usual source.
func expectKnown(sender *Hub, why string, events ...Event) {
	for _, e := range events {
		known := sender.WithID(e.ID)
		needRepeat(sender.TryEmit(known), e, "an event again, "+why)
		conflict := sender.TryEmit(known, Object{"subject": "other"})
		sender.Under("emit-conflict").Expect(conflict).To(BeRefused(409, "id_conflict"), "a conflict with an event, "+why)
	}
}
