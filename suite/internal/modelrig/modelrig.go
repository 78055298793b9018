// Package modelrig runs a hub beside the model: from each of some states it tries each of some operations, and then
// probes the whole of the subscription, also what shows only in its behaviour.
//
// Every limit is an hour long, so no trial sleeps for one, and none depends on the machine's speed.
package modelrig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// A State is a kind of state that a subscription can be in, and the way there.
type State struct {
	// Name completes "a subscription that ...".
	Name  string
	Needs []spec.Profile
	// Limits are given at its creation. The budget is 8 an hour and park_after is 4, unless they say otherwise.
	Limits model.Limits
	// Filter adds members of the filters profile. Misses are attributes that each fail one of them.
	Filter Object
	Misses []Object
	// Empty creates it after the backlog.
	Empty        bool
	OperatorOwns bool
	By           Actor
	Reach        func(*Subject)
	// Unpaused is the same state without its pause. What goes right there, and wrong here, is the pause's fault.
	Unpaused *State
	// Age is how far the test clock moves after that.
	Age time.Duration
}

// An Actor is who works with a subscription.
type Actor int

const (
	// TheAgent reads, waits and acks with the subscription's token, and leaves the rest to the owner.
	TheAgent Actor = iota
	TheOwner
	TheOperator
)

func (s State) limits() model.Limits {
	limits := s.Limits
	limits.Budget = cmp.Or(limits.Budget, 8)
	limits.BudgetSpan = time.Hour
	limits.ParkAfter = cmp.Or(limits.ParkAfter, 4)
	return limits
}

// misses are events that come after the operation, and must not become pending.
func (s State) misses(hub *Hub) []Object { return append(List(hub.OfType("other")), s.Misses...) }

// An Operation is a request, or a few of one kind, in an accepted, a refused or a no-op form.
type Operation struct {
	// Name is the last part of its check's id, and Title says what is done.
	Name, Title string
	Requirement string
	// ChangesNothing says that the requirement, or the rule for refusals, forbids any change.
	// After another operation, a change breaks the rule for what has changed.
	ChangesNothing bool
	// When leaves out the states in which the operation cannot be tried.
	When func(*Subject) bool
	Do   func(*Subject)
	// Parts, in place of Do, are tried in a row, and each by itself if that goes wrong.
	Parts []Operation
	// Passes, in place of Do, moves the test clock.
	Passes time.Duration
}

func (o Operation) appliesTo(s *Subject) bool {
	return (o.Requirement == "" || s.Has(profileOf(o.Requirement))) && (o.When == nil || o.When(s))
}

func (o Operation) do(s *Subject) {
	if o.Do != nil {
		o.Do(s)
	}
	for _, part := range o.Parts {
		if part.appliesTo(s) && !s.Model.Push.Unsure {
			s.onlyStatus = part.ChangesNothing
			part.do(s)
		}
	}
}

func profileOf(id string) spec.Profile {
	requirement, _ := spec.Embedded().Requirement(id)
	return requirement.Profile
}

// Try does each operation in each state that the hub's profiles allow.
func Try(hub *Hub, states []State, operations ...Operation) {
	stage{hub: hub}.try(states, operations, allProbes)
}

// TryHistory is Try, but asks only for what the history profile shows, which is much quicker.
func TryHistory(hub *Hub, states []State, operations ...Operation) {
	stage{hub: hub}.try(states, operations, historyProbes)
}

// TryTimed does each operation while the state's timers run, and then lets them run out, by the test clock.
func TryTimed(hub *Hub, states []State, operations ...Operation) {
	stage{hub: hub, timed: true}.try(states, operations, timeProbes)
}

// TryTimedHistory is TryTimed, and also asks for what the history profile shows.
func TryTimedHistory(hub *Hub, states []State, operations ...Operation) {
	stage{hub: hub, timed: true}.try(states, operations, slices.Concat(historyProbes, timeProbes))
}

// try does not let a fault of one profile leave another without a verdict: it leaves out a state that is wrong
// before any operation, if that breaks a requirement of another profile, and passes the finding on. If no state is
// left, it does without the other profiles.
func (st stage) try(states []State, operations []Operation, probes []probe) {
	own := profileOf(st.hub.Requirement())
	claimed := slices.DeleteFunc(slices.Clone(st.hub.Profiles), func(p spec.Profile) bool {
		needed := slices.ContainsFunc(states, func(state State) bool { return slices.Contains(state.Needs, p) })
		// The history also tells of pauses and resolved dead letters.
		needed = needed || p == own || p == spec.Recovery && own == spec.History
		return buildsOnEconomics(p) && !needed
	})
	least := List(spec.Core, own)
	if isAddition(own) {
		least = append(least, spec.Economics)
	}
	var leftOut, withheld *result
	for _, st.profiles = range List(claimed, least) {
		var trials []trial
		for _, state := range states {
			for _, operation := range operations {
				if !slices.ContainsFunc(state.Needs, func(p spec.Profile) bool { return !slices.Contains(st.profiles, p) }) {
					trials = append(trials, trial{state, operation, probes})
				}
			}
		}
		if len(trials) == 0 {
			break
		}
		held, wrong := map[string]bool{}, map[string]bool{}
		results := st.play(trials...)
		for _, r := range results {
			switch state := r.state.Name; {
			case wrong[state]:
			case r.Ending == check.Held:
				held[state] = held[state] || r.applied
			case r.Ending == check.NeedsOperator:
				withheld = &r
			default:
				leftOut, wrong[state], held[state] = st.judge(st.culprit(r, results), own), true, false
				st.hub.AlsoFound(leftOut.told())
			}
		}
		if slices.Contains(slices.Collect(maps.Values(held)), true) {
			if withheld != nil {
				st.hub.Say("some of its cases need the operator's token, and were left out")
			}
			return
		}
	}
	if r := cmp.Or(leftOut, withheld); r != nil {
		st.report(*r)
	}
	st.hub.Inconclusive("the operation could be tried in no state")
}

func buildsOnEconomics(p spec.Profile) bool { return p == spec.Push || isAddition(p) }

// culprit is r, unless that went wrong only through the joined operation of another trial. Trials share their events,
// so a repeat of one can disturb them all.
func (st stage) culprit(r result, all []result) result {
	i := slices.IndexFunc(all, func(other result) bool {
		return other.state.Name == r.state.Name && other.operation.Parts != nil && other.Ending == r.Ending
	})
	if i < 0 || r.operation.Parts != nil || st.play(r.trial)[0].Ending != check.Held {
		return r
	}
	return all[i]
}

// judge finds out what is to blame for a trial that went wrong, and ends the check, unless the state is left out.
func (st stage) judge(r result, own spec.Profile) *result {
	if r.Ending != check.Broken && r.Ending != check.Blocked {
		st.report(r)
	}
	again := func(operation Operation, probes []probe) (result, bool) {
		other := st.play(trial{r.state, operation, probes})[0]
		return other, other.Ending == check.Broken || other.Ending == check.Blocked
	}
	// Also where the state was never reached, since the operation of another trial may have got in the way.
	if control, wrong := again(Operation{}, r.probes); wrong {
		profile := profileOf(cmp.Or(control.BlockedBy, st.hub.Requirement()))
		if profile != own && profile != spec.Core && !buildsOnEconomics(own) {
			return &control
		}
		st.report(st.blamePause(control, "pause-parks"))
	}
	if !r.reached {
		if alone, wrong := again(r.operation, r.probes); wrong {
			r = alone
		}
	}
	for _, part := range r.operation.Parts {
		if alone, wrong := again(part, r.probes); wrong {
			r = alone
			break
		}
	}
	if r.asked != nil {
		if short, wrong := again(r.operation, List(*r.asked)); wrong {
			r = short
		}
	}
	if r.isOperationsFault(cmp.Or(r.BlockedBy, st.hub.Requirement())) {
		r.Ending, r.BlockedBy = check.Blocked, r.operation.Requirement
	}
	st.report(st.blamePause(r, "pause-holds"))
	return nil
}

// blamePause moves a finding against an older profile to the requirement given, if only a pause brings it about.
func (st stage) blamePause(r result, requirement string) result {
	if r.state.Unpaused == nil || r.BlockedBy == "" || isAddition(profileOf(r.BlockedBy)) {
		return r
	}
	if st.play(trial{*r.state.Unpaused, r.operation, r.probes})[0].Ending == check.Held {
		r.BlockedBy = requirement
	}
	return r
}

func isAddition(p spec.Profile) bool { return p == spec.History || p == spec.Recovery }

// isOperationsFault reports whether the operation's own requirement is to blame, in place of the one found.
func (r result) isOperationsFault(found string) bool {
	ofOperation, ofFinding := profileOf(r.operation.Requirement), profileOf(found)
	switch {
	case isAddition(ofOperation) && !isAddition(ofFinding):
		return r.applied // or a fault of an optional profile would fail a required one
	case ofFinding == spec.History && ofOperation != spec.History:
		return false // the history has its own rule for what changes nothing
	case r.operation.Requirement == "emit-repeat" && found == "batch-window":
		return false // the rule for repeats says nothing of when an event counts as having reached the hub
	}
	return r.asked != nil && r.operation.ChangesNothing
}

func (st stage) report(r result) { st.hub.EndAs(r.told()) }

// told is the outcome, with a message that says how it came about.
func (r result) told() check.Outcome {
	if r.Ending.Blameless() {
		return r.Outcome
	}
	story := "a subscription that " + r.state.Name
	if !r.reached {
		story = "on the way to " + story
	}
	if r.applied && r.operation.Title != "" {
		story += ", and then " + r.operation.Title
	}
	if r.asked != nil {
		story += fmt.Sprintf(": %s?", r.asked.question)
	}
	if r.elapsed > 0 {
		story += "\n" + r.timeline()
	}
	r.Message = story + "\n" + r.Message
	return r.Outcome
}

// timeline says what the requests of a timed trial do not show, since the stage moves the clock for all.
func (r result) timeline() string {
	limits := Encode(changedLimits(model.Defaults, r.state.limits()))
	text := fmt.Sprintf("it was made with %s, and the test clock has moved %.0f minutes", limits, r.elapsed.Minutes())
	if r.applied && r.operation.Title != "" {
		text += fmt.Sprintf(", %.0f of them before the operation", beforeOperation.Minutes())
	}
	return text
}
