package hub

import (
	"time"

	. "github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/model"
	. "github.com/wakespec/wakespec/suite/internal/modelrig"
)

// These tables are generated: each spec is a row or a column of the states below against the operations of
// operations.go, and the model says what each has to leave behind.
func statesSpecs() {
	Describe("states", Label("states"), func() {
		var rows []TableEntry
		for _, op := range rowsOfTheTable() {
			outcome := " does its own work and no other, in every state"
			if op.Parts != nil {
				outcome = " changes nothing, in every state"
			}
			rows = append(rows, Entry(op.Title+outcome, Check(op.Name, op.Requirement), Takes(0.1), op))
		}
		DescribeTable("an operation", func(ctx SpecContext, op Operation) {
			if op.Name == "to-polling" {
				Try(Connect(ctx), pushStates, op)
			} else {
				Try(Connect(ctx), pollStates, op)
			}
		}, rows)

		DescribeTable("a state", Takes(0.6), func(ctx SpecContext, state State) {
			Try(Connect(ctx), List(state), everyKindOfOperation()...)
		},
			func(state State) string { return "every operation does right by a subscription that " + state.Name },
			Entry(nil, Check("filtered", "filter-all-hold"), filtered),
			Entry(nil, Check("waiting-for-work", "wait-wakes"), awaited(caughtUp)),
			Entry(nil, Check("waiting-for-lease", "lease-release"), awaited(leased)),
			Entry(nil, Check("waiting-for-budget", "budget-enforced"), awaited(budgetSpent)),
			Entry(nil, Check("waiting-for-window", "batch-window"), awaited(batching)),
			Entry(nil, Check("waiting-while-parked", "unpark-resume"), awaited(parked)),
			Entry(nil, Check("timing-out-parked", "park-wait"), brieflyAwaited(parked)),
			Entry(nil, Check("timing-out-active", "park-wait"), brieflyAwaited(lastLease)),
			Entry(nil, Check("push-idle", "push-sent"), pushIdle),
			Entry(nil, Check("push-delivered", "push-lease"), pushed),
			Entry(nil, Check("push-budget-spent", "push-limits"), pushBudgetSpent),
			Entry(nil, Check("push-backoff", "push-retry"), inBackoff),
			Entry(nil, Check("push-gone", "push-gone"), pushGone),
			Entry(nil, Check("push-given-up", "push-gives-up"), pushGivenUp),
			Entry(nil, Check("in-flight-success", "push-lease"), inFlight("will succeed", patient, 200)),
			Entry(nil, Check("in-flight-failure", "push-lease"), inFlight("will fail", patient, 500)),
			Entry(nil, Check("in-flight-last", "push-gives-up"), inFlight("will fail for the last time", hasty, 500, 500)),
			Entry(nil, Check("in-flight-gone", "push-gone"), inFlight("will get 410", patient, 410)),
		)

		Context("by the test clock", needsTestClock, Serial, func() {
			DescribeTable("time passing", func(ctx SpecContext, title string, d time.Duration, states []State) {
				Try(Connect(ctx), states, Operation{Title: title, Passes: d})
			},
				func(title string, _ time.Duration, _ []State) string {
					return "when " + title + ", only timers end, in every state"
				},
				Entry(nil, Check("half-an-hour", "lease-holds"), "half an hour passes", 30*time.Minute, pollStates),
				Entry(nil, Check("a-day", "lease-expires"), "a day passes", day, pollStates),
				Entry(nil, Check("a-year", "resume-cold"), "400 days pass", 400*day, pollStates),
				Entry(nil, Check("a-year-of-pushes", "push-limits"), "400 days of pushing pass", 400*day, pushStates),
			)

			DescribeTable("a timer", func(ctx SpecContext, state State) {
				TryTimed(Connect(ctx), List(state), everyKindOfOperation()...)
			},
				func(state State) string { return "no operation shifts the timer of a subscription that " + state.Name },
				Entry(nil, Check("timer-of-lease", "lease-expires"), leased),
				Entry(nil, Check("timer-of-interval", "min-interval"), inInterval),
				Entry(nil, Check("timer-of-budget", "budget-reopens"), budgetSpent),
				Entry(nil, Check("timer-of-window", "batch-window"), batching),
				Entry(nil, Check("timer-of-longer-lease", "lease-renew"), leaseRaised),
				Entry(nil, Check("timer-while-parked", "min-interval"), parkedInInterval),
				Entry(nil, Check("timer-while-revoked", "batch-window"), revokedInWindow),
				Entry(nil, Check("timer-of-backoff", "push-retry"), failingAgain),
				Entry(nil, Check("timer-of-push-lease", "push-lease"), pushed),
				Entry(nil, Check("timer-of-push-window", "push-limits"), pushBatching),
			)

			DescribeTable("a timer that has ended", func(ctx SpecContext, state State) {
				Try(Connect(ctx), List(state), everyKindOfOperation()...)
			},
				func(state State) string {
					return "no operation brings back the timer of a subscription that " + state.Name
				},
				Entry(nil, Check("after-lease", "lease-expires"), aged(leased, "has outlasted its lease")),
				Entry(nil, Check("after-budget", "budget-reopens"), aged(budgetSpent, "has outlasted its budget's window")),
			)
		})
	})
}

// withPast leaves an event that was acked, a dead letter, an event that was read, two that were not, and a token
// that was rotated. Then it goes on with the steps given.
func withPast(steps ...func(*Subject)) func(*Subject) {
	return func(s *Subject) {
		s.Read(3)
		s.Ack(1)
		if s.Has(spec.Economics) {
			s.Skip(1)
		}
		if s.Has(spec.Capabilities) {
			s.Rotate()
		}
		inTurn(steps...)(s)
	}
}

func inTurn(steps ...func(*Subject)) func(*Subject) {
	return func(s *Subject) {
		for _, step := range steps {
			step(s)
		}
	}
}

var (
	wait   = (*Subject).Wait
	resume = (*Subject).Resume
	revoke = (*Subject).Revoke
	noted  = (*Subject).NoteParking
)

func revokeIfOwned(s *Subject) {
	if s.Owned() {
		s.Revoke()
	}
}

func release(s *Subject) { s.Release(s.Model.Wakes) }

func ackAll(s *Subject) {
	s.Read(0)
	s.Ack(len(s.Model.Arrivals))
}

var (
	economics = List(spec.Economics)
	owned     = List(spec.Economics, spec.Capabilities)
	anHour    = model.Limits{Lease: time.Hour}

	caughtUp    = State{Name: "has caught up", Limits: anHour, Reach: withPast(wait, ackAll)}
	leased      = State{Name: "is leased", Needs: economics, Limits: anHour, Reach: withPast(wait)}
	budgetSpent = State{Name: "has spent its budget", Needs: economics, Limits: model.Limits{Budget: 2},
		Reach: withPast(wait, wait)}
	inInterval = State{Name: "is within its interval", Needs: economics, Limits: model.Limits{MinInterval: time.Hour},
		Reach: withPast(wait)}
	batching = State{Name: "is within its batch window", Needs: economics, Limits: model.Limits{BatchWindow: time.Hour},
		Reach: withPast()}
	parked = State{Name: "is parked", Needs: economics, Limits: model.Limits{ParkAfter: 1},
		Reach: withPast(wait, wait, noted)}

	lastLease = State{Name: "holds its last lease before parking", Needs: economics,
		Limits: model.Limits{Lease: time.Hour, ParkAfter: 1}, Reach: withPast(wait)}
	leaseRaised = State{Name: "was given a longer lease_s during a lease", Needs: economics, Limits: anHour,
		Reach: withPast(wait, patching(func(l *model.Limits) { l.Lease = 2 * time.Hour }))}
	parkedInInterval = State{Name: "is parked, unread and within its interval", Needs: economics, By: TheOperator,
		Limits: model.Limits{ParkAfter: 1},
		Reach:  inTurn(wait, wait, noted, patching(func(l *model.Limits) { l.MinInterval = time.Hour }))}
	revokedInWindow = State{Name: "was revoked within its batch window", Needs: economics,
		Limits: model.Limits{BatchWindow: time.Hour}, Reach: withPast(revokeIfOwned)}

	pollStates = []State{
		{Name: "is new", Empty: true, OperatorOwns: true, Reach: inTurn()},
		{Name: "has never been read", Reach: inTurn()},
		{Name: "has been woken", By: TheOwner, Reach: withPast(wait)},
		caughtUp, leased, budgetSpent, batching, parked, parkedInInterval,
		{Name: "is leased and within its interval", Needs: economics, OperatorOwns: true,
			Limits: model.Limits{Lease: time.Hour, MinInterval: time.Hour}, Reach: withPast(wait)},
		{Name: "has released its last wake before parking", Needs: economics, By: TheOperator,
			Limits: model.Limits{Lease: time.Hour, ParkAfter: 1}, Reach: withPast(wait, release)},
		{Name: "was revoked during a lease", Needs: owned, Limits: anHour, Reach: withPast(wait, revoke, noted)},
		{Name: "was revoked and resumed", Needs: owned, Reach: withPast(revoke, resume)},
	}

	filtered = State{Name: "has subjects, a predicate and a schema", Limits: anHour, Reach: withPast(wait),
		Filter: Merged(Where("/data/v", "gt", 1), Object{"subjects": List("s"), "schema": Object{"required": List("n")}}),
		Misses: append(Subjects("t"), DataOf(`{"v":1,"n":1}`, `{"v":5}`)...)}
)

// awaited is the state with a wait being held.
func awaited(state State) State {
	state.Name += ", while a wait is held"
	state.Reach = inTurn(state.Reach, (*Subject).HoldWait)
	return state
}

func brieflyAwaited(state State) State {
	state.Name += ", while a wait is about to time out"
	state.Reach = inTurn(state.Reach, (*Subject).HoldBriefWait)
	return state
}

func aged(state State, name string) State {
	state.Name, state.Age = name, 90*time.Minute
	return state
}

var (
	patient = model.Webhook{Retry: time.Hour, MaxAttempts: 2}
	hasty   = model.Webhook{Retry: 10 * time.Millisecond, MaxAttempts: 2}

	pushIdle        = State{Name: "pushes and has caught up", Limits: anHour, Reach: withPast(ackAll, pushTo(patient))}
	pushed          = State{Name: "has been pushed to", Limits: anHour, Reach: withPast(pushTo(patient))}
	inBackoff       = State{Name: "awaits a retry", Limits: anHour, Reach: withPast(pushTo(patient, 500))}
	pushGone        = State{Name: "was parked by a 410", Limits: anHour, Reach: withPast(pushTo(patient, 410), noted)}
	pushGivenUp     = State{Name: "was parked by failures", Limits: anHour, Reach: withPast(pushTo(hasty, 500, 500), noted)}
	pushBudgetSpent = State{Name: "has spent its budget on a push", Limits: model.Limits{Lease: time.Hour, Budget: 1},
		Reach: withPast(pushTo(patient), release)}

	failingAgain = State{Name: "awaits a retry that will fail", Limits: anHour,
		Reach: withPast(pushTo(patient, 500, 500))}
	pushBatching = State{Name: "pushes, and is within its batch window",
		Limits: model.Limits{Lease: time.Hour, BatchWindow: time.Hour}, Reach: withPast(pushTo(patient))}

	pushStates = List(pushIdle, pushed, inBackoff, pushGone, pushGivenUp, pushBudgetSpent)
)

func pushTo(webhook model.Webhook, answers ...int) func(*Subject) {
	return func(s *Subject) { s.PushTo(webhook, answers...) }
}

// inFlight is a state whose last attempt is answered only after the operation.
func inFlight(fate string, webhook model.Webhook, answers ...int) State {
	return State{Name: "has an attempt in flight that " + fate, Limits: anHour,
		Reach: withPast(func(s *Subject) { s.PushAndHold(webhook, answers...) })}
}
