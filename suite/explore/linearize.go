package explore

import (
	"fmt"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/wakespec/wakespec/suite/internal/client"
)

// logState holds the numbers of the newest event, of the cursor, and of the last event that was read.
type logState struct{ newest, cursor, delivered int }

// An effect is one atomic part of a call. It reports whether it can happen in a state, and changes that.
type effect func(*logState) bool

var logModel = porcupine.Model{
	Init: func() any { return logState{} },
	Step: func(state, input, _ any) (bool, any) {
		next := state.(logState)
		return input.(effect)(&next), next
	},
}

// A finishedHistory is the calls of a history and what the hub held in the end, so it can be checked without a hub.
type finishedHistory struct {
	calls         []concurrentCall
	order         map[string]int
	deliveredOnly bool // an ack may not pass an unread event
	// skipped has the reasons of the skips that left a dead letter.
	skipped map[string]string
}

func (j finishedHistory) check() {
	j.checkRepeats()
	var operations []porcupine.Operation
	for _, call := range j.calls {
		for _, e := range j.effects(call) {
			operations = append(operations, porcupine.Operation{Input: e,
				Call:   call.began.Sub(j.calls[0].began).Nanoseconds(),
				Return: call.answer.Answered.Sub(j.calls[0].began).Nanoseconds()})
		}
	}
	// A search that takes too long has found nothing.
	if porcupine.CheckOperationsTimeout(logModel, operations, 5*time.Second) == porcupine.Illegal {
		disagree("", "answers that some order of the requests explains, "+
			"where each takes effect between its start and its end", "no such order")
	}
}

func (j finishedHistory) checkRepeats() {
	seqs, accepted := map[string]string{}, map[string]int{}
	for _, call := range j.calls {
		if call.action != emit {
			continue
		}
		if first, repeat := seqs[call.name]; repeat {
			expectSame("emit-repeat", "for the id "+call.name+", the seq", first, call.seq)
		}
		seqs[call.name] = call.seq
		if call.outcome == created {
			accepted[call.name]++
		}
	}
	for id := range seqs {
		expectSame("emit-repeat", "for the id "+id+", the number of 201s:", 1, accepted[id])
	}
}

func (j finishedHistory) number(seq string) int {
	n, found := j.order[seq]
	if !found {
		disagree("read-after-write", fmt.Sprintf("the event %q in the log", seq), "a log without it")
	}
	return n
}

// effects splits a call where the standard does not ask for one atomic step: a hub may look at the cursor
// and at the log one after the other, and may read the subscription for its answer after the change.
func (j finishedHistory) effects(call concurrentCall) []effect {
	if call.action == read {
		return j.readEffects(call)
	}
	var effects []effect
	n := 0
	if call.action != inspect {
		n = j.number(call.seq)
	}
	if call.action != emit && call.outcome == ok {
		shown := decode[subscriptionAnswer](call.answer)
		cursor := j.number(string(shown.Cursor))
		effects = append(effects, func(t *logState) bool { return t.cursor == cursor && cursor >= n })
		if call.action == inspect {
			expectSame("pending-count", "in the end, pending", float64(len(j.order)-1-cursor), shown.Pending)
			return effects
		}
	}
	return append(effects, func(t *logState) bool {
		unread := j.deliveredOnly && n > max(t.cursor, t.delivered)
		switch {
		case call.outcome == created:
			t.newest++
			return t.newest == n
		case call.action == emit:
			return t.newest >= n
		case call.outcome == notDelivered:
			return unread
		case call.action == ack:
			t.cursor = max(t.cursor, n)
			return !unread
		case call.outcome == notBlocking:
			return n > t.cursor+1
		case j.skipped[call.name] != "":
			t.cursor++
			return t.cursor == n
		}
		return n <= t.cursor
	})
}

func (j finishedHistory) readEffects(call concurrentCall) []effect {
	page := decode[client.Page](call.answer)
	if len(page.Events) == 0 {
		// It claims that the cursor is past every event that was accepted before it began.
		accepted := 0
		for _, other := range j.calls {
			if other.action == emit && other.answer.Answered.Before(call.began) && !page.HasMore {
				accepted = max(accepted, j.number(other.seq))
			}
		}
		return []effect{func(t *logState) bool { return t.cursor >= accepted }}
	}
	first := j.number(string(page.Events[0].Seq))
	for i, e := range page.Events {
		if j.number(string(e.Seq)) != first+i {
			disagree("log-append-only", "a page with no gap, in the order that the log has in the end",
				string(call.answer.ResponseBody))
		}
	}
	last := first + len(page.Events) - 1
	return []effect{
		func(t *logState) bool { return t.cursor == first-1 },
		func(t *logState) bool { return t.newest == last || page.HasMore && t.newest > last },
		func(t *logState) bool { t.delivered = max(t.delivered, last); return t.newest >= last },
	}
}
