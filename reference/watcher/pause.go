package watcher

import (
	"cmp"
	"context"
	"time"

	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/refusal"
)

const (
	firstPause = delay.FirstPause
	// shortestCap is the lowest max_wait_s that a hub may have, so no 204 after this long is early.
	shortestCap = 5 * time.Second
	// lookInterval is how often a long pause checks whether somebody has moved the cursor.
	lookInterval = 15 * time.Second
)

// Backoff is the pause after so many failures in a row: half a second, doubling up to five minutes.
// A little jitter keeps the watchers of one hub from coming back all at once.
func Backoff(failures int) time.Duration { return delay.Backoff(failures) }

func (w *Watcher) pauseAfterError(ctx context.Context, err error, failures int) {
	if w.proxy.gaveUp(err) {
		failures = 1
	}
	pause := max(Backoff(failures), refusal.In(err).RetryAfter)
	w.say("%v; trying again in %s", err, pause.Round(100*time.Millisecond))
	w.sleep(ctx, pause)
}

// pauseAfterNoPing keeps a hub that ends its waits early from making the watcher spin.
func (w *Watcher) pauseAfterNoPing(ctx context.Context, parked bool, timeout, held time.Duration) {
	if parked {
		w.look(ctx)
	} else {
		w.lookForHeld(ctx)
	}
	if held < max(min(timeout, shortestCap)*9/10, firstPause) {
		w.sleep(ctx, time.Second)
	}
}

// pauseAfterRun backs off unless the run is known to have moved the cursor.
func (w *Watcher) pauseAfterRun(ctx context.Context, before, after status) {
	err := cmp.Or(after.err, before.err)
	if err == nil && after.Cursor != before.Cursor {
		w.stuckRuns = 0
		w.say("asleep: %d pending", after.Pending)
		return
	}
	w.stuckRuns++
	pause := Backoff(w.stuckRuns)
	if err != nil {
		w.say("cannot tell whether the run acked anything (%v); pausing for %s", err, pause.Round(100*time.Millisecond))
		w.sleep(ctx, pause)
		return
	}
	w.say("the run acked nothing; pausing for %s", pause.Round(100*time.Millisecond))
	// Somebody who skips the event should not have to sit out the rest of a pause of minutes.
	for ; pause > lookInterval && ctx.Err() == nil; pause -= lookInterval {
		w.sleep(ctx, lookInterval)
		now := w.look(ctx)
		if now.err == nil && now.Cursor != after.Cursor {
			w.stuckRuns = 0
			return
		}
	}
	w.sleep(ctx, pause)
}

func (w *Watcher) sleep(ctx context.Context, d time.Duration) {
	outlastsHold := d >= time.Until(w.hold.until)
	if w.Sleep != nil {
		w.Sleep(ctx, d)
	} else {
		delay.Sleep(ctx, d)
	}
	if outlastsHold && ctx.Err() == nil { // whether or not the clock says so, since Sleep may stand in for that
		w.hold = hold{}
	}
}
