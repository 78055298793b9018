package modelrig

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

const (
	// Backlog is how many events are pending for a subject before its state is reached.
	Backlog = 5
	// eventData has a number that a path through floating point would round.
	eventData = `{"v":5,"n":12345678901234567891}`
)

// A trial is one operation in one state.
type trial struct {
	state     State
	operation Operation
	probes    []probe
}

// A result is how a trial ended, and where.
type result struct {
	trial
	check.Outcome
	// reached and applied say how far it got, and asked is the probe that it was in.
	reached, applied bool
	asked            *probe
	// In a timed trial, elapsed is how far the test clock had moved since the state was reached.
	elapsed time.Duration
}

// A stage runs trials side by side, step by step. They share their events, which keeps the hub's log short, and
// they share the test clock.
type stage struct {
	hub      *Hub
	profiles []spec.Profile
	// timed puts the operation between the start of a state's timers and their end.
	timed      bool
	sharedType string
	stranger   func() string
	// With history, epoch is the hub's time at some moment after began, and before any trial.
	began, epoch time.Time

	subjects []*Subject
	results  []result
}

func (st *stage) draft(eventType string) Object {
	return st.hub.Draft(Object{"type": eventType, "subject": "s", "data": Raw(eventData)})
}

// play runs the trials on a copy of the stage.
func (st stage) play(trials ...trial) []result {
	st.sharedType = st.hub.Name(strings.ToLower(rand.Text()[:4]))
	st.stranger = sync.OnceValue(func() string { return st.hub.SubscriberKey().Token })
	for i, t := range trials {
		s := &Subject{Hub: st.hub.Aside(), stage: &st, trial: t, ownType: fmt.Sprint(st.sharedType, ".", i)}
		st.subjects, st.results = append(st.subjects, s), append(st.results, result{trial: t})
	}
	st.setUp()
	if st.timed {
		st.playTimed()
	} else {
		st.playAtOnce()
	}
	st.spread(func(i int) {
		st.results[i].Outcome = st.subjects[i].Hub.Close()
		st.subjects[i].Hub.CleanUp()
	})
	return st.results
}

// spread calls fn with the index of each subject. A usual table goes in one turn, which saves round trips.
func (st *stage) spread(fn func(i int)) {
	const atOnce = 20
	st.hub.Cases(len(st.subjects), st.hub.Few(atOnce), fn)
}

// each takes every subject that is still in play through one step.
func (st *stage) each(step func(*Subject, *result)) {
	st.spread(func(i int) {
		s, r := st.subjects[i], &st.results[i]
		if r.applied || !r.reached || r.operation.appliesTo(s) {
			s.Hub.Step(func() { step(s, r) })
		}
	})
}

func (st *stage) setUp() {
	if slices.Contains(st.profiles, spec.History) {
		st.began = time.Now()
		st.epoch = st.hub.Now()
	}
	st.each(func(s *Subject, r *result) {
		if !r.state.Empty {
			s.create()
		}
	})
	for range Backlog {
		e := st.hub.Emit(st.draft(st.sharedType))
		for _, s := range st.subjects {
			if !s.trial.state.Empty {
				s.arrived(e)
			}
		}
	}
}

func (s *Subject) reach(r *result) {
	if r.state.Empty {
		s.create()
	}
	r.state.Reach(s)
	if s.inFlight != nil || s.stage.timed {
		s.probeHistory() // which must not wait for an answer, nor change with the time
	}
	r.reached = true
}

func (s *Subject) apply(r *result) {
	if r.operation.appliesTo(s) {
		r.applied, s.onlyStatus = true, r.operation.ChangesNothing
		r.operation.do(s)
		s.onlyStatus = false
	}
	s.lastChange = time.Now()
	if s.inFlight != nil {
		s.answerAttempt()
		s.settle()
	}
}

func (st *stage) playAtOnce() {
	first := st.results[0]
	if first.state.Age > 0 {
		st.each((*Subject).reach)
		st.advance(first.state.Age)
		st.each((*Subject).apply)
	} else {
		// In one step, since a hub may have room for only so many attempts in flight.
		st.each(func(s *Subject, r *result) {
			s.reach(r)
			s.apply(r)
		})
	}
	if first.operation.Passes > 0 {
		st.advance(first.operation.Passes)
	}
	for _, miss := range first.state.misses(st.hub) {
		st.hub.Emit(st.draft(st.sharedType), miss)
	}
	st.probe()
}

// beforeOperation is how long a state's timers have run when the operation of a timed trial comes.
const beforeOperation = 20 * time.Minute

// playTimed looks five minutes before and after the end of a timer that the state began, and of one that the
// operation began.
func (st *stage) playTimed() {
	st.each((*Subject).reach)
	st.advance(beforeOperation)
	st.each((*Subject).apply)
	for _, minutes := range []time.Duration{35, 10, 10, 10} {
		st.advance(minutes * time.Minute)
		st.probe()
	}
}

func (st *stage) advance(d time.Duration) {
	st.hub.Advance(d)
	st.each(func(s *Subject, r *result) {
		if st.timed {
			r.elapsed += d
		}
		s.pass(d)
	})
}

func (st *stage) probe() {
	for _, s := range st.subjects {
		if s.receiver != nil || s.waiting != nil {
			st.hub.Sleep(timeToErr) // for a push or a ping that should not come, or a late answer that does harm
			break
		}
	}
	st.each(func(s *Subject, r *result) {
		probes := r.probes
		if s.Model.Deleted {
			probes = deletedProbes
		}
		for _, p := range probes {
			r.asked = &p
			p.ask(s)
		}
		r.asked = nil
	})
}

// timeToErr is no deadline: a hub that takes longer to do wrong is only not caught.
const timeToErr = 40 * time.Millisecond
