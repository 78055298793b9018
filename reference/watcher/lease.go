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

// renew keeps the lease until ctx ends or the lease does, as it normally will with the agent's final ack.
func (w *Watcher) renew(ctx context.Context, wake string, interval time.Duration) {
	for pause := interval; delay.Sleep(ctx, pause); {
		callCtx, cancel := context.WithTimeout(ctx, callLimit)
		err := w.Hub.Renew(callCtx, w.Subscription, wake)
		cancel()
		if leaseLost(err) || ctx.Err() != nil {
			return
		} else if err != nil {
			w.say("renew the lease: %v", err)
		}
		pause = max(interval, refusal.In(err).RetryAfter)
	}
}

// release ends the ping's lease, if it has one. It does so even when the watcher is being stopped,
// so that the next watcher need not wait for the lease to expire.
func (w *Watcher) release(ctx context.Context, ping *client.Ping) error {
	if ping == nil || ping.Wake == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callLimit)
	defer cancel()
	err := w.Hub.Release(ctx, w.Subscription, ping.Wake)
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
	for failures := 1; away(err) && away(after.err) && ctx.Err() == nil; failures++ {
		w.sleep(ctx, max(Backoff(failures), refusal.In(err).RetryAfter, after.retryAfter))
		after = w.look(ctx)
		if after.err == nil {
			err = w.release(ctx, &ping)
		}
	}
	after.retryAfter = max(after.retryAfter, refusal.In(err).RetryAfter)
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
