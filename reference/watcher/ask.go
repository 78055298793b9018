package watcher

import (
	"context"
	"fmt"
	"time"

	"github.com/wakespec/wakespec/reference/internal/refusal"
)

// A hold keeps requests back after a hub error, for as long as its Retry-After says and at least the first pause.
type hold struct {
	cause error
	until time.Time
}

// ask makes a request within a time limit. Every request goes through here, so none comes before a hold has ended.
func (w *Watcher) ask(ctx context.Context, limit time.Duration, request func(context.Context) error) error {
	if w.sitOutHold(ctx) > 0 {
		return w.hold.cause
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := request(limited)
	if err != nil && !refused(err) && !leaseLost(err) && ctx.Err() == nil {
		pause := max(refusal.In(err).RetryAfter, firstPause)
		w.hold = hold{fmt.Errorf("not sent during the pause after a hub error: %w", err), time.Now().Add(pause)}
	}
	return err
}

// sitOutHold returns what is left of the hold. That is nothing, unless ctx has ended or a oneshot cannot wait so long.
func (w *Watcher) sitOutHold(ctx context.Context) time.Duration {
	left := time.Until(w.hold.until)
	if left > 0 && (!w.oneshot || left <= callLimit) {
		if left > firstPause && ctx.Err() == nil {
			w.say("the hub asked for a pause; the next request follows in %s", left.Round(time.Second))
		}
		w.sleep(ctx, left)
	}
	return time.Until(w.hold.until)
}

// evenIfStopped is for the requests that end a run. It fails where they would keep a stopped watcher waiting.
func (w *Watcher) evenIfStopped(ctx context.Context) (context.Context, error) {
	if w.sitOutHold(ctx) > firstPause {
		return nil, w.hold.cause
	}
	return context.WithoutCancel(ctx), nil
}
