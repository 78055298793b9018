package watcher

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/refusal"
)

const (
	leastRenewInterval = 100 * time.Millisecond
	// releaseRetries bounds the repeats of a release that fails although the hub is there.
	releaseRetries = 3
)

// keepLease renews the lease until ctx ends. Losing it is normal after the agent's final ack.
func (w *Watcher) keepLease(ctx context.Context, wake string, before status) {
	// Until the hub has shown the lease's length, it may be a short one.
	interval := firstPause
	if before.err == nil {
		interval = renewInterval(before.Subscription)
	}
	var lost string
	failures := 0
	for pause := interval; delay.Sleep(ctx, pause); {
		// The hub pushes again once a lease is lost. Left to expire in a long run, such wakes would add up to parking.
		if queued := w.pushed.Load(); wake == lost && queued != nil && queued.Wake != "" {
			wake = queued.Wake
		}
		if wake == lost {
			continue
		}
		sub, err := w.renew(ctx, wake, interval)
		switch {
		case ctx.Err() != nil:
		case leaseLost(err):
			lost, pause = wake, interval
		case err != nil:
			w.say("renew the lease: %v", err)
			failures++
			pause = min(Backoff(failures), interval)
		case sub.LeaseS == 0:
			return
		default:
			interval = renewInterval(sub)
			failures, pause = 0, interval
		}
	}
}

func renewInterval(sub client.Subscription) time.Duration {
	return max(delay.Seconds(sub.LeaseS)/3, leastRenewInterval)
}

// renew also gets the subscription, whose owner may have changed the lease's length.
func (w *Watcher) renew(
	ctx context.Context, wake string, interval time.Duration,
) (sub client.Subscription, err error) {
	// A request that hangs must leave time for another.
	limit := min(max(interval, time.Second), callLimit)
	err = w.ask(ctx, limit, func(ctx context.Context) (err error) {
		if err = w.Hub.Renew(ctx, w.Subscription, wake); err == nil {
			sub, err = w.Hub.Subscription(ctx, w.Subscription)
		}
		return err
	})
	return sub, err
}

// release ends the ping's lease, if it has one. It does so even when the watcher is being stopped,
// so that the next watcher need not wait for the lease to expire.
func (w *Watcher) release(ctx context.Context, ping *client.Ping) error {
	if ping == nil || ping.Wake == "" {
		return nil
	}
	ctx, err := w.evenIfStopped(ctx)
	if err == nil {
		err = w.ask(ctx, callLimit, func(ctx context.Context) error {
			return w.Hub.Release(ctx, w.Subscription, ping.Wake)
		})
	}
	if err != nil && !leaseLost(err) {
		w.say("release the lease: %v", err)
	}
	return err
}

// releaseAndLook ends a run. While the hub is away it keeps trying, because a lease outlives
// a restart of the hub and would hold back the next wake for all its length.
func (w *Watcher) releaseAndLook(ctx context.Context, ping client.Ping) status {
	err := w.release(ctx, &ping)
	after := w.look(ctx)
	for failures := 1; away(err) && ctx.Err() == nil; failures++ {
		if failures > releaseRetries && !away(after.err) {
			break
		}
		w.sleep(ctx, Backoff(failures))
		after = w.look(ctx)
		if after.err == nil {
			err = w.release(ctx, &ping)
		}
	}
	return after
}

// away reports that the hub gave no answer, or one that says that it is out of order.
func away(err error) bool {
	if code := refusal.In(err).Status; code != 0 {
		return code >= http.StatusInternalServerError
	}
	return err != nil && !errors.Is(err, client.ErrUnreadable)
}

func leaseLost(err error) bool { return refusal.In(err).Status == http.StatusConflict }
