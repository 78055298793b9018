package check

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Harness is what a check may ask of the process that runs the suite.
type Harness interface {
	// Expose makes a loopback address reachable by the hub, and returns the URL to give it.
	Expose(address string) (string, error)
	// Restart kills the hub, brings it back, and returns its base URL.
	Restart() (string, error)
	// Validate judges exchanges by the OpenAPI document and the schemas.
	Validate(exchanges []*Exchange) ([]Violation, error)
	// AwaitTurn tells how the last requests fared. If the run is paced, it returns when one more may go.
	AwaitTurn(Tally) (paced bool)
	// Leave hands over the paths of subscriptions and keys that the check could not delete.
	Leave(paths []string)
}

// Tally counts answers.
type Tally struct {
	// Refused are those of 429 and 503, and Accepted all others.
	Accepted, Refused int
	// Paced says that the requests had waited for their turns.
	Paced bool
}

// NotKilled begins an error of Restart that is the harness's trouble, not the hub's.
const NotKilled = "the hub was not killed"

// T is one run of one check. It is safe for concurrent use, except for Rand.
type T struct {
	Env
	Harness
	// Rand depends only on the run's seed and the check's id.
	Rand *rand.Rand
	// Unique is lower-case letters and digits that no other check, in any run, has.
	Unique string

	check   Check
	host    Host
	started time.Time
	// run ends when the run is stopped, and ctx also when the check ends.
	run    context.Context
	ctx    context.Context
	cancel context.CancelCauseFunc
	stalls *stalls
	delays *delays
	// parent is set on an aside.
	parent     *T
	goroutines sync.WaitGroup
	// casesRunning counts the calls of Cases that are under way.
	casesRunning atomic.Int64

	mu      sync.Mutex
	outcome Outcome
	culprit *Exchange
	notes   []func() string
}

// Context ends when the check does, when it is out of time, and when the run is interrupted.
func (t *T) Context() context.Context { return t.ctx }

// RunContext ends only when the run is stopped, and so serves for cleaning up.
func (t *T) RunContext() context.Context { return t.run }

// Requirement is the id of the one that the check tests.
func (t *T) Requirement() string { return t.check.Requires }

// Record keeps an exchange, so that a failure can show it. Do not change it afterwards.
func (t *T) Record(e *Exchange) {
	if t.parent != nil {
		t.parent.Record(e)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome.Exchanges = append(t.outcome.Exchanges, e)
}

// Outcome is what the check has left so far.
func (t *T) Outcome() Outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	outcome := t.outcome
	outcome.Exchanges = slices.Clone(outcome.Exchanges)
	outcome.Duration = time.Since(t.started)
	return outcome
}

// Blame names the recorded exchange that shows the failure which follows. The default is the last one.
func (t *T) Blame(e *Exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.culprit = e
}

// Secret keeps a value out of every report.
func (t *T) Secret(value string) {
	if t.parent != nil {
		t.parent.Secret(value)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome.Secrets = append(t.outcome.Secrets, value)
}

// Explain adds what fn returns, such as a target's output, to the message of a check that does not pass.
func (t *T) Explain(fn func() string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notes = append(t.notes, fn)
}

// Say sets the message of a check that passes, such as a figure that it measured.
func (t *T) Say(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcome.Ending == "" {
		t.outcome.Message = fmt.Sprintf(format, args...)
	}
}

// Sleep pauses, and ends the check if its context ends first.
func (t *T) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		t.Abandon()
	}
}

// Go runs fn beside the check; it may assert, and has to return when the check's context ends.
// The function returned waits for it, and ends the check if fn did.
func (t *T) Go(fn func()) (wait func()) {
	done := make(chan struct{})
	returned := false
	t.goroutines.Go(func() {
		defer close(done)
		returned = t.attempt(fn)
	})
	return func() {
		<-done
		if !returned {
			t.Abandon()
		}
	}
}

// Together runs fn(0) to fn(n-1) at once and waits for all of them.
func (t *T) Together(n int, fn func(i int)) { t.Cases(n, n, fn) }

// Cases runs fn(0) to fn(n-1), so many at once. If several end the check, the one with the lowest number counts,
// so that each run of a hub shows the same failure.
func (t *T) Cases(n, atOnce int, fn func(i int)) {
	t.casesRunning.Add(1)
	endings := make([]chan *ending, n)
	for i := range endings {
		endings[i] = make(chan *ending, 1)
	}
	start := make(chan struct{})
	for first := range min(n, atOnce) {
		t.goroutines.Go(func() {
			<-start
			for i := first; i < n; i += atOnce {
				e := t.runCase(func() { fn(i) })
				endings[i] <- e
				if e != nil {
					return
				}
			}
		})
	}
	close(start)
	for _, next := range endings {
		if e := <-next; e != nil {
			panic(e)
		}
	}
	t.casesRunning.Add(-1)
}

// runCase returns the ending that fn asks for, if any.
func (t *T) runCase(fn func()) (asked *ending) {
	defer func() {
		problem := recover()
		if e, ok := problem.(*ending); ok {
			asked = e
		} else if problem != nil {
			t.recovered(problem)
			asked = &ending{t: t, kind: Inconclusive, message: "a case has ended the check"}
		}
	}()
	fn()
	return nil
}
