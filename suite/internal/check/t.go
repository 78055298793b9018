package check

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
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
	ctx     context.Context
	cancel  context.CancelCauseFunc
	stalls  *stalls
	// parent is set on an aside.
	parent     *T
	goroutines sync.WaitGroup

	mu      sync.Mutex
	outcome Outcome
	culprit *Exchange
	notes   []func() string
}

// Context ends when the check does, when it is out of time, and when the run is interrupted.
func (t *T) Context() context.Context { return t.ctx }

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
func (t *T) Together(n int, fn func(i int)) {
	start := make(chan struct{})
	waits := make([]func(), n)
	for i := range n {
		waits[i] = t.Go(func() {
			<-start
			fn(i)
		})
	}
	close(start)
	for _, wait := range waits {
		wait()
	}
}
