package hub

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/model"
	. "github.com/wakespec/wakespec/suite/internal/modelrig"
)

// Most of these are generated, as those of states.go are.
func recoverySpecs() {
	Describe("recovery", Label("recovery"), func() {
		states := append(slices.Clone(pollStates), paused)
		DescribeTable("in every state", Takes(0.1), func(ctx SpecContext, operation string) {
			Try(Connect(ctx), states, operationsNamed(operation)...)
		},
			Entry("a pause parks, and does no more", Check("pause", "pause-parks"), "pause"),
			Entry("resolving takes one dead letter off the list, and does no more",
				Check("resolve", "letter-resolved"), "resolve"),
			Entry("resolving what is no dead letter changes nothing",
				Check("resolve-again", "letter-resolved-again"), "resolve-again"),
		)

		It("a pause stops pushes and their retries", Check("pause-pushes", "pause-parks"), needsCallback, Takes(0.5),
			func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				flying := List(inFlight("will fail", hasty, 500), inFlight("will get 410", patient, 410),
					inFlight("will fail for the last time", hasty, 500, 500))
				Try(hub, needingPush(slices.Concat(pushStates, flying)...), operationsNamed("pause")...)
			})

		It("a pause holds back a retry that was waiting, until the resume",
			Check("pause-retry", "pause-parks"), needsCallback, Takes(2), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				hub.WithRoom(500*time.Millisecond, func(backoff time.Duration) bool {
					r, sub, a := hub.Pushing(Retry(backoff.Seconds()))
					defer hub.Delete(sub.Path)
					sub.NeedLeaseEnd(a.Answer(500).Wake)
					if sub.Pause(); time.Since(a.Answered) >= backoff {
						return false
					}
					r.ExpectQuietFor(backoff+QuietSpan, "after a pause during the backoff")
					sub.NeedResume()
					r.NeedPush("unpark-resume", 0).Answer(200)
					return true
				})
			})

		It("a wait that is held during a pause gets its wake only with the resume",
			Check("pause-wait", "pause-parks"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				waiting := sub.HoldWait()
				sub.Pause()
				hub.Emit()
				sub.GiveHubTime()
				ExpectMembers(sub.Get(), Object{"unanswered_wakes": 0}, "after an event while it is paused")
				sub.NeedResume()
				waiting.ExpectPing("the held wait, after the resume")
			})

		It("only a resume ends a pause", Check("paused", "pause-holds"), Takes(0.6), func(ctx SpecContext) {
			Try(Connect(ctx), List(paused), everyKindOfOperation()...)
		})

		It("neither a push nor a new delivery ends a pause",
			Check("paused-pushes", "pause-holds"), needsCallback, Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				state := State{Name: "pushes and is paused", Limits: anHour,
					Reach: withPast(pushTo(patient), (*Subject).Pause, noted), Unpaused: &pushed}
				Try(hub, needingPush(state),
					operationsNamed("emit", "release", "ack-one", "skip", "revoke", "to-webhook", "to-polling")...)
			})

		It("a pause or a resolving shifts no timer",
			Check("pause-timers", "pause-parks"), needsTestClock, Serial, func(ctx SpecContext) {
				TryTimed(Connect(ctx), List(leased, inInterval, budgetSpent, batching), recoveryChanges...)
			})

		It("during a pause, every operation does to the timers what it does to those of an active subscription",
			Check("paused-timers", "pause-holds"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				TryTimed(hub, List(paused), everyKindOfOperation()...)
				TryTimed(hub, Map(List(inInterval, budgetSpent, batching), thenPaused),
					operationsNamed("ack-one", "skip", "resume", "patch-longer")...)
			})

		It("no time ends a pause", Check("paused-for-a-year", "pause-holds"), needsTestClock, Serial, func(ctx SpecContext) {
			Try(Connect(ctx), List(paused), Operation{Title: "400 days pass", Passes: 400 * day})
		})

		It("a pause during the challenge of a patch, or before an ack of no event, holds",
			Check("paused-meanwhile", "pause-holds"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				if hub.ReachesCallback {
					holdChallenge(hub, 200, sub.TryPatch).endAfter(sub.Pause)
					ExpectMembers(sub.Get(), ParkedAs("paused"), afterChallenge)
				}
				sub.Pause()
				hub.EmitType("other")
				_, end := sub.Reader(0).ToEnd("")
				ExpectMembers(sub.TryAck(end), ParkedAs("paused"), "after an ack of an empty page")
				sub.Skip(hub.Emit().Seq)
				ExpectMembers(sub.Get(), ParkedAs("paused"), "after a skip of its only event")
			})

		It("a dead letter can be resolved when the log may have dropped its event",
			Check("resolve-old", "letter-resolved"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, events := hub.Backlogged(2)
				sub.Skip(events[0].Seq)
				sub.Skip(events[1].Seq)
				hub.Advance(400 * day)
				hub.EmitType("other") // a hub may tidy up only when it writes
				Expect(sub.TryResolve(events[0].Seq)).To(HaveStatus(204), "resolving it 400 days later")
				Expect(sub.DeadEvents()).To(BeEvents(events[1]), "the dead letters that are left")
			})

		It("resolving takes exactly that dead letter, of that subscription",
			Check("resolve-one", "letter-resolved"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.Tenant()
				sub, sibling, reader := owner.Subscribe(), owner.Subscribe(), owner.Subscribe()
				// Only the position tells them all apart.
				events := List(hub.Emit(hub.WithID("x")), hub.Emit(hub.WithID("x"), hub.From("other")),
					hub.Emit(hub.WithID("X")), hub.Emit(hub.WithID("y")))
				for _, e := range events {
					sub.Skip(e.Seq)
					sibling.Skip(e.Seq)
				}
				left := slices.Clone(events)
				for _, i := range List(1, 2, 0, 0) {
					Expect(sub.TryResolve(left[i].Seq)).To(HaveStatus(204), "resolving a dead letter")
					left = slices.Delete(left, i, i+1)
					Expect(sub.DeadEvents()).To(BeEvents(left...), "the dead letters that are left")
				}
				sub.Skip(events[3].Seq)
				hub.Under("skip-repeat").Expect(sub.DeadEvents()).To(BeEmpty(), "the dead letters, after a repeated skip")
				Expect(sibling.DeadEvents()).To(BeEvents(events...), "the dead letters of another subscription")
				sub.ExpectPending("after its dead letters were resolved")
				reader.ExpectPending("for a subscription that has not skipped them", events...)
			})
	})
}

var paused = thenPaused(leased)

func thenPaused(active State) State {
	return State{Name: active.Name + " and paused", Needs: List(spec.Recovery), Limits: active.Limits,
		Reach: inTurn(active.Reach, (*Subject).Pause, noted), Unpaused: &active}
}

var recoveryChanges = []Operation{
	{Name: "pause", Title: "a pause", Requirement: "pause-parks", Do: inTurn((*Subject).Pause, notedUnlessPushing)},
	{Name: "resolve", Title: "the resolving of a dead letter", Requirement: "letter-resolved",
		When: func(s *Subject) bool { return len(s.Model.Skipped) > 0 },
		Do:   func(s *Subject) { s.Resolve(s.Model.Skipped[0]) }},
}

func notedUnlessPushing(s *Subject) {
	if !s.Model.Pushing() {
		s.NoteParking()
	}
}

var recoveryNoOps = []Operation{
	{Name: "pause-again", Title: "a second pause", Requirement: "pause-parks", ChangesNothing: true,
		When: func(s *Subject) bool { return s.Model.Parked == model.Paused }, Do: (*Subject).Pause},
	{Name: "resolve-again", Title: "the resolving of what is no dead letter", Requirement: "letter-resolved-again",
		ChangesNothing: true, When: hasBacklog, Do: func(s *Subject) {
			for _, event := range List(-1, 0, 2, Backlog-1) {
				s.Resolve(event)
			}
			owner := s.Manager()
			s.Expect(owner.Hub.Delete(owner.Path+"/dead-letters"),
				model.Answer{Status: 400, Requirement: "letter-resolved-again"})
			s.Expect(owner.TryResolve("no-cursor"),
				model.Answer{Status: 400, Code: "invalid_cursor", Requirement: "cursor-malformed"})
		}},
	{Name: "repeat-name", Title: "a request for its name, with other limits and starts", Requirement: "name-repeat",
		ChangesNothing: true, When: func(s *Subject) bool { return !s.Model.Revoked }, Do: func(s *Subject) {
			s.RepeatName(goodLimits)
			s.RepeatName(FromStart())
			s.RepeatName(Object{"after": s.Position(len(s.Model.Arrivals))})
			conflict := s.SubscribeAgain(Merged(goodLimits, s.Hub.Only("other")))
			s.Expect(conflict, model.Answer{Status: 409, Code: "name_conflict", Requirement: "name-conflict"})
		}},
}
