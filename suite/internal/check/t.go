package check

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/fnv"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onsi/ginkgo/v2"
)

// Ending says how a check ended.
type Ending string

// A check ends in exactly one of these ways.
const (
	Held          Ending = "held"           // every assertion held
	Broken        Ending = "broken"         // its requirement is broken
	Blocked       Ending = "blocked"        // another requirement is broken, so it could not go on
	Inconclusive  Ending = "inconclusive"   // it got no usable answer
	Lost          Ending = "lost"           // the hub did not answer at all
	NotApplicable Ending = "not_applicable" // its stated condition does not hold
)

// Outcome is what a check leaves behind.
type Outcome struct {
	Ending  Ending
	Message string
	// BlockedBy is the requirement that is broken, where the check was Blocked.
	BlockedBy string
	Exchanges []*Exchange
	// Culprit is how many of the exchanges lead up to the ending; the last of those showed it.
	Culprit  int
	Secrets  []string
	Duration time.Duration
}

// Harness is what a check may ask of the process that runs the suite.
type Harness interface {
	// Expose makes a loopback address reachable by the hub, and returns the URL to give it.
	Expose(address string) (string, error)
	// Restart kills the hub, brings it back, and returns its base URL.
	Restart() (string, error)
}

// NotKilled begins an error of Restart that is the harness's trouble, not the hub's.
const NotKilled = "the hub was not killed"

// T is one run of one check. It is safe for concurrent use, except for Rand.
type T struct {
	Env
	Harness
	// Rand depends only on the run's seed and the check's id.
	Rand *mathrand.Rand
	// Unique is lower-case letters and digits that no other check, in any run, has.
	Unique string

	check  Check
	ctx    context.Context
	cancel context.CancelFunc
	stalls stalls

	mu       sync.Mutex
	outcome  Outcome
	culprit  *Exchange
	cleanups []func()
	notes    []func() string
}

func newT(ctx context.Context, c Check, env Env, harness Harness) *T {
	id := fnv.New64a()
	id.Write([]byte(c.ID))
	t := &T{Env: env, Harness: harness, check: c,
		Rand:   mathrand.New(mathrand.NewPCG(uint64(env.Seed), id.Sum64())),
		Unique: strings.ToLower(rand.Text()[:10])}
	t.ctx, t.cancel = context.WithCancel(ctx)
	t.stalls.watch(t.ctx)
	return t
}

// Context ends when the check does, when it is out of time, and when the run is interrupted.
func (t *T) Context() context.Context { return t.ctx }

// Cleanup runs fn when the check has ended, in any way; the last one added runs first. It must not assert.
func (t *T) Cleanup(fn func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, fn)
}

// Record keeps an exchange, so that a failure can show it. Do not change it afterwards.
func (t *T) Record(e *Exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome.Exchanges = append(t.outcome.Exchanges, e)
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

// Fail ends the check: its requirement is broken.
func (t *T) Fail(what, expected, actual string) {
	t.stop(Broken, "", what+"\n"+Contrast(expected, actual))
}

// Contrast is the form in which every failure shows what was expected and what happened.
func Contrast(expected, actual string) string {
	return "expected: " + expected + "\nactual:   " + actual
}

// Blocked ends the check because a step of its set-up showed that the named requirement is broken.
// The finding is reported once, under that requirement.
func (t *T) Blocked(requirement, message string) {
	if requirement == t.check.Requires {
		t.stop(Broken, "", message)
	}
	t.stop(Blocked, requirement, message)
}

// Inconclusive ends the check without a verdict.
func (t *T) Inconclusive(format string, args ...any) {
	t.stop(Inconclusive, "", fmt.Sprintf(format, args...))
}

// Lost ends the check because the hub did not answer. The harness then finds out whether it died.
func (t *T) Lost(format string, args ...any) { t.stop(Lost, "", fmt.Sprintf(format, args...)) }

// NotApplicable ends a check whose When does not hold.
func (t *T) NotApplicable() {
	if t.check.When == "" {
		t.Inconclusive("the check has no stated condition, yet found that it does not apply")
	}
	t.stop(NotApplicable, "", "applies only where "+t.check.When)
}

// Sleep pauses, and ends the check if its context ends first.
func (t *T) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		t.Abandon()
	}
}

// Abandon ends a check whose context has ended.
func (t *T) Abandon() { t.Inconclusive("%v", context.Cause(t.ctx)) }

// Go runs fn beside the check; it may assert. The function returned waits for it, and ends the check if fn did.
func (t *T) Go(fn func()) (wait func()) {
	done := make(chan struct{})
	returned := false
	go func() {
		defer close(done)
		defer func() {
			if problem := recover(); problem != nil {
				t.end(Inconclusive, "", fmt.Sprint("the check panicked: ", problem))
			}
		}()
		fn()
		returned = true
	}()
	t.Cleanup(func() { <-done })
	return func() {
		if <-done; !returned {
			t.Abandon()
		}
	}
}

// Together runs fn(0) to fn(n-1) at once and waits for all of them.
func (t *T) Together(n int, fn func(i int)) {
	start := make(chan struct{})
	waits := make([]func(), n)
	for i := range n {
		waits[i] = t.Go(func() { <-start; fn(i) })
	}
	close(start)
	for _, wait := range waits {
		wait()
	}
}

// stop ends the check and unwinds the calling goroutine.
func (t *T) stop(ending Ending, blockedBy, message string) {
	t.end(ending, blockedBy, message)
	if ending == Broken {
		ginkgo.Fail(message)
	}
	ginkgo.Skip(message)
}

// end keeps the first ending: what follows it is only the echo of the cancelled context.
func (t *T) end(ending Ending, blockedBy, message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcome.Ending != "" {
		return
	}
	if t.ctx.Err() != nil {
		ending, blockedBy, message = Inconclusive, "", context.Cause(t.ctx).Error()
	}
	// A deadline that passed while the machine stood still says nothing about the implementation.
	if stalled := t.stalls.within(t.Slack); (ending == Broken || ending == Blocked) && stalled > t.Slack/2 {
		ending, blockedBy = Inconclusive, ""
		message = fmt.Sprintf("this machine stalled the check for %v, so the following is no verdict; use a larger --slack or a smaller --parallel\n%s", stalled.Round(time.Millisecond), message)
	}
	t.outcome.Ending, t.outcome.BlockedBy = ending, blockedBy
	if ending != Held {
		t.outcome.Message = message
	}
	t.outcome.Culprit = len(t.outcome.Exchanges)
	if i := slices.Index(t.outcome.Exchanges, t.culprit); i >= 0 {
		t.outcome.Culprit = i + 1
	}
	t.cancel()
}
