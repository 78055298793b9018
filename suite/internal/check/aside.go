package check

import (
	"context"
	"time"
)

// Aside returns a T for one case among many, whose ending does not end the check. The check can then try further
// cases to find out what is to blame. Assert in it with Under: the plain Expect belongs to the check.
func (t *T) Aside() *T {
	aside := &T{Env: t.Env, Harness: t.Harness, Unique: t.Unique,
		check: t.check, parent: t, stalls: t.stalls, delays: t.delays, run: t.run, started: time.Now()}
	aside.ctx, aside.cancel = context.WithCancelCause(t.ctx)
	return aside
}

// Step runs fn in an aside, unless an earlier step has ended that.
func (t *T) Step(fn func()) {
	if !t.Ended() {
		t.attempt(fn)
	}
}

// Close ends an aside that has no ending yet as held, and waits for what it runs beside itself.
func (t *T) Close() Outcome {
	t.end(&ending{kind: Held})
	t.goroutines.Wait()
	return t.Outcome()
}

// Ended reports whether the check or the aside has an ending.
func (t *T) Ended() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.outcome.Ending != ""
}

// EndAs ends the check as an aside ended, and shows the exchanges of that aside alone.
func (t *T) EndAs(aside Outcome) {
	t.mu.Lock()
	t.outcome.Shown = aside.Exchanges[:aside.Culprit]
	t.outcome.Hindered = t.outcome.Hindered || aside.Hindered
	t.outcome.Trouble = aside.Trouble
	t.mu.Unlock()
	if aside.Ending == Blocked {
		t.Blocked(aside.BlockedBy, aside.Message)
	}
	t.stop(aside.Ending, "", aside.Message)
}

// AlsoFound passes on what has blocked an aside, although the check goes on.
func (t *T) AlsoFound(aside Outcome) {
	aside.Shown, aside.Exchanges = aside.Exchanges[:aside.Culprit], nil
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome.Others = append(t.outcome.Others, aside)
	t.outcome.Hindered = t.outcome.Hindered || aside.Hindered
}
