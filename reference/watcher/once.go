package watcher

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/runlog"
)

// Once is Poll for cron and CI: it waits once, runs the agent if that brings a ping, and releases the lease.
// It returns nil unless the hub or the run failed, or ctx ended. With no WaitTimeout, the hub answers at once.
func (w *Watcher) Once(ctx context.Context) error {
	w.oneshot = true
	result, _, err := w.wait(ctx, w.WaitTimeout)
	switch {
	case refused(err):
		return w.refusal(err)
	case err != nil:
		return fmt.Errorf("wait for a ping: %w", err)
	case result.Parked:
		w.look(ctx) // which says why
		return nil
	case result.Ping == nil:
		if w.lookForHeld(ctx).By == "" {
			w.say("no wake is due")
		}
		return nil
	}
	ping := *result.Ping
	ping.Hub, ping.Subscription = w.Hub.URL(), w.Subscription
	before := w.look(ctx)

	w.say("wake: %d pending", ping.Pending)
	running, run := runlog.Begin(ctx)
	err = w.run(running, ping, before)
	releaseErr := w.releaseOrGiveUp(ctx, ping)
	if releaseErr == nil {
		w.report(ctx, run.End(ping.Wake, err))
	}
	if err != nil {
		err = fmt.Errorf("the agent failed: %w", err)
	}
	return errors.Join(err, releaseErr)
}

// releaseOrGiveUp does not wait for a hub that stays away, since the lease expires by itself.
func (w *Watcher) releaseOrGiveUp(ctx context.Context, ping client.Ping) error {
	err := w.release(ctx, &ping)
	for failures := 1; failures < releaseRetries && away(err) && ctx.Err() == nil; failures++ {
		w.sleep(ctx, Backoff(failures))
		err = w.release(ctx, &ping)
	}
	if err == nil || leaseLost(err) {
		return nil
	}
	return fmt.Errorf("release the lease: %w", err)
}
