package explore

import (
	"context"
	"slices"

	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/spec"
)

// A trial is a list of steps, run in order or, in a history, by several clients at once.
// A step names nothing that the hub made, so any part of a trial is a trial too.
type trial struct {
	concurrent bool
	steps      []step
}

type step struct {
	action action
	// choices decide the details. Zero is always the plainest option.
	choices [20]int
}

type action int

const (
	emit action = iota
	subscribe
	read
	ack
	wait
	inspect
	readLog
	emitAgain
	sendInvalid
	list
	unsubscribe
	skip
	patch
	renew
	release
	resume
	listDeadLetters
	createKey
	rotateToken
	deleteKey
	advanceClock
)

// chooser hands out the choices of a step.
type chooser struct{ unused []int }

func (c *chooser) below(n int) int {
	choice := c.unused[0]
	c.unused = c.unused[1:]
	return choice % n
}

// rarely is true for about one choice in n, and never for the plainest.
func (c *chooser) rarely(n int) bool { return c.below(n) == n-1 }

func oneOf[T any](c *chooser, options ...T) T { return options[c.below(len(options))] }

// actionPool lists the actions that the hub's profiles allow, each as often as it should come up.
func (x *explorer) actionPool(concurrent bool) []action {
	if concurrent {
		if x.claims(spec.Economics) {
			return []action{emit, emit, read, ack, ack, skip}
		}
		return []action{emit, read, ack}
	}
	menu := slices.Concat(slices.Repeat([]action{emit, emit, read, ack, wait, wait}, 3),
		[]action{subscribe, inspect, inspect, readLog, emitAgain, sendInvalid, sendInvalid, list, unsubscribe})
	if x.claims(spec.Economics) {
		menu = append(menu, wait, wait, skip, skip, patch, patch, renew, release, release, resume, listDeadLetters)
	}
	if x.claims(spec.Capabilities) {
		menu = append(menu, createKey, subscribe, rotateToken, deleteKey)
	}
	if x.config.TestClock {
		menu = append(menu, advanceClock, advanceClock, advanceClock, advanceClock)
	}
	return menu
}

func (x *explorer) generate(seed int64) trial {
	concurrent := seed%historyEvery == 0
	steps := rapid.Custom(func(t *rapid.T) []step {
		// rapid favours the first of a list, so each order of the menu stresses other actions.
		menu := rapid.Permutation(x.actionPool(concurrent)).Draw(t, "menu")
		length := 40
		if !concurrent {
			length = rapid.SampledFrom([]int{30, 60, 120}).Draw(t, "length")
		}
		actions := rapid.SliceOfN(rapid.SampledFrom(menu), length, length).Draw(t, "actions")
		if !concurrent {
			opening := []action{subscribe, emit}
			if x.claims(spec.Capabilities) && rapid.Bool().Draw(t, "keys") {
				opening = []action{createKey, createKey, subscribe, emit}
			}
			actions = slices.Concat(opening, actions, []action{inspect, read, readLog})
		}
		steps := make([]step, len(actions))
		for i := range steps {
			steps[i].action = actions[i]
			copy(steps[i].choices[:], choices.Draw(t, "choices"))
		}
		return steps
	}).Example(int(seed))
	return trial{concurrent, steps}
}

var choices = rapid.SliceOfN(rapid.IntRange(0, 1<<16), len(step{}.choices), len(step{}.choices))

// triesOfAHistory is how often a shorter history is run, since a race does not show every time.
const triesOfAHistory = 10

// shrink drops and simplifies steps until no such change leaves a failing trial, or ctx ends.
// rapid's own shrinker runs only under `go test`, cannot be interrupted, and gives up where timing matters.
func (x *explorer) shrink(ctx context.Context, best trial, found *Finding) *Finding {
	tries := 1
	if best.concurrent {
		tries = triesOfAHistory
	}
	keepIfFails := func(steps []step) bool {
		for try := 0; try < tries && ctx.Err() == nil; try++ {
			// A trial that could not be run does not count as failing.
			finding, _ := x.try(ctx, trial{best.concurrent, steps})
			if finding != nil && finding.Requests <= found.Requests {
				best.steps, found = steps, finding
				return true
			}
		}
		return false
	}
	simplify := func(i int, change func(*step)) bool {
		steps := slices.Clone(best.steps)
		change(&steps[i])
		return steps[i] != best.steps[i] && keepIfFails(steps)
	}
	for progress := true; progress && ctx.Err() == nil; {
		progress = false
		for size := max(len(best.steps)/2, 1); size > 0; size = min(size-1, max(size/2, 2)) {
			for end := len(best.steps); end >= size; {
				if keepIfFails(slices.Concat(best.steps[:end-size], best.steps[end:])) {
					progress, end = true, end-size
				} else {
					end -= max(size/2, 1)
				}
			}
		}
		for i := range best.steps {
			progress = simplify(i, func(s *step) { clear(s.choices[:]) }) || progress
			for j := 0; j < len(step{}.choices) && !best.concurrent; j++ {
				progress = simplify(i, func(s *step) { s.choices[j] = 0 }) || progress
			}
		}
	}
	return found
}
