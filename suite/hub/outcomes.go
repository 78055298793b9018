package hub

import (
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	. "github.com/wakespec/wakespec/suite/internal/modelrig"
)

func outcomeSpecs() {
	Describe("outcomes", Label("outcomes"), func() {
		It("an outcome is recorded as it was given, for any wake in the history",
			Check("recorded", "outcome-recorded"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.SubscribeAndEmit()
				given := List(
					Object{"status": "done", "cost_usd": 0, "note": "3 events"},
					Object{"status": "failed", "cost_usd": 0.000123, "note": strings.Repeat("𝒲", 1000)},
					Object{"status": "unavailable", "cost_usd": 12345.678901, "note": " <b>'é'</b> \"\\\n"},
					Object{"status": "done", "cost_usd": 7},
					Object{"status": "failed", "note": "no cost"},
					Object{"status": "unavailable"},
				)
				wakes := Map(given, func(Object) string { return sub.TakeWake().Wake })
				sub.CatchUp()
				slices.Reverse(wakes)
				for i, outcome := range given {
					Expect(sub.TryOutcome(wakes[i], outcome)).To(HaveStatus(204), "the outcome of an earlier wake")
				}
				entries := sub.History("outcome")
				Expect(entries).To(HaveLen(len(given)), "the entries of the kind outcome")
				for i, entry := range entries {
					want := Merged(given[i], Object{"wake": wakes[i]})
					Expect(Raw(string(Encode(outcomeIn(entry))))).To(BeJSON(want), "what the entry says")
				}
			})

		It("the outcome of a pushed wake is recorded",
			Check("of-a-push", "outcome-recorded"), needsCallback, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				_, sub, a := hub.Pushing(Object{})
				Expect(sub.TryOutcome(a.Wake)).To(HaveStatus(204), "an outcome while the attempt is in flight")
				a.Answer(200)
				Expect(KindsOf(sub.History())).To(Equal(List("wake", "outcome")), "the kinds in the history")
			})

		It("the first outcome of a wake stands", Check("first-stands", "outcome-first-stands"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Tenant().Subscribe()
			hub.Emit()
			statuses := List("done", "failed", "unavailable")
			wakes := Map(statuses, func(status string) string {
				wake := sub.TakeWake().Wake
				sub.Outcome(wake, Object{"status": status})
				return wake
			})
			first := sub.History("outcome")
			for _, wake := range wakes {
				for _, status := range statuses {
					a := sub.As(hub.Token).TryOutcome(wake, Object{"status": status, "cost_usd": 2, "note": "again"})
					Expect(a).To(HaveStatus(204), "a further outcome")
				}
			}
			Expect(sub.History("outcome")).To(Equal(first), "the outcomes, after further ones")

			hub.Spread(PastOnePage, func(int) { sub.TakeWake() })
			const late = "a further outcome, when the first is on a later page"
			Expect(sub.TryOutcome(wakes[0], Object{"status": "failed"})).To(HaveStatus(204), late)
			Expect(sub.History("outcome")).To(HaveLen(len(first)), "the outcomes, after "+late)
		})

		It("of outcomes that arrive at once, one is recorded",
			Check("at-once", "outcome-first-stands"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.SubscribeAndEmit()
				for round := 1; round <= 4; round++ {
					wake := sub.TakeWake().Wake
					for _, a := range hub.AtOnce(hub.Few(8), func() *Answer { return sub.TryOutcome(wake) }) {
						Expect(a).To(HaveStatus(204), "one of several outcomes at once")
					}
					Expect(sub.History("outcome")).To(HaveLen(round), "the outcomes of %d wakes", round)
				}
			})

		It("a malformed outcome, or one of another's wake, is refused",
			Check("invalid", "outcome-invalid"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sibling, sub := hub.Subscribe(), hub.SubscribeAndEmit()
				wake := sub.TakeWake().Wake
				foreign := sibling.TakeWake().Wake
				if foreign == wake { // an id may be the subscription's own count
					foreign = sibling.TakeWake().Wake
				}
				// An outcome with no wake must not be taken for one of an entry with none.
				sub.CatchUp()
				sub.Patch(Lease(7))
				changes := slices.Concat(
					Each("wake", append(twinsOfID(wake), foreign, "", "never-"+hub.Unique)...),
					Each[any]("wake", nil, true, List(wake)),
					Each[any]("status", "ok", "Done", "done ", "", nil, 1, true),
					Each[any]("cost_usd", -1, -0.001, "1", true, List(1)),
					Each[any]("note", 1, true, Object{}))
				bodies := Variants(Object{"wake": wake, "status": "done"}, changes)
				for _, body := range append(bodies, Object{"wake": wake}, Object{"status": "done"}) {
					Expect(sub.Post("outcome", body)).To(BeInvalid(), "the outcome %s", Encode(body))
				}
				for _, s := range List(sub, sibling) {
					Expect(s.History("outcome")).To(BeEmpty(), "the outcomes, after the refusals")
				}
				sub.Outcome(wake)
				Expect(sub.History("outcome")).To(HaveLen(1), "the outcomes, after a good one")
			})

		It("an outcome changes nothing but the history, in every state",
			Check("no-effect", "outcome-no-effect"), Takes(0.5), func(ctx SpecContext) {
				Try(Connect(ctx), List(caughtUp, leased, budgetSpent, inInterval, lastLease, parked, paused), outcomes()...)
			})

		It("an outcome shifts no timer", Check("no-effect-on-timers", "outcome-no-effect"), needsTestClock, Serial,
			func(ctx SpecContext) {
				TryTimed(Connect(ctx), List(leased, inInterval, budgetSpent), outcomes()...)
			})

		It("an outcome is no answer to a push", Check("no-effect-on-pushes", "outcome-no-effect"), needsCallback,
			Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				Try(hub, needingPush(pushed, inBackoff, pushGone, inFlight("will be retried", hasty, 500)), outcomes()...)
			})
	})
}

// outcomes has an operation for each status, on the newest wake.
func outcomes() []Operation {
	return Map(List("done", "failed", "unavailable"), func(status string) Operation {
		return Operation{Title: "the outcome " + status, Requirement: "outcome-no-effect", ChangesNothing: true,
			Do: func(s *Subject) { s.Outcome(s.Model.Wakes, status) }}
	})
}

// outcomeIn has the members of an entry that the outcome gave.
func outcomeIn(entry HistoryEntry) Object {
	outcome := Object{"wake": entry.Wake, "status": entry.Status}
	if entry.Cost != nil {
		outcome["cost_usd"] = *entry.Cost
	}
	if entry.Note != "" {
		outcome["note"] = entry.Note
	}
	return outcome
}
