package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/child"
)

const (
	// stopGrace is how long an agent has between SIGTERM and SIGKILL.
	stopGrace = 5 * time.Second
	// lookInterval is how often a long pause checks whether somebody has moved the cursor.
	lookInterval = 15 * time.Second
)

// Command is an agent that runs a shell command, with the ping in WAKE_PING and on standard input, and token,
// which has to be the subscription's own, in WAKE_TOKEN. No variable that holds one of withheld reaches it.
func Command(line, token string, withheld ...string) Agent {
	return func(ctx context.Context, ping client.Ping) error {
		text, err := json.Marshal(ping)
		if err != nil {
			return err
		}
		cmd := procgroup.Shell(line)
		cmd.Env = append(child.Environment(withheld...), "WAKE_PING="+string(text))
		if token != "" {
			cmd.Env = append(cmd.Env, "WAKE_TOKEN="+token)
		}
		return child.Run(ctx, cmd, append(text, '\n'), stopGrace)
	}
}

// wake runs the agent for one ping, and pauses afterwards if the run left the cursor where it was.
func (w *Watcher) wake(ctx context.Context, ping client.Ping) {
	// Anyone may have written the ping. Configuration says where to read, and the hub where the cursor is.
	ping.Hub, ping.Subscription = w.Hub.URL(), w.Subscription
	before, beforeErr := w.look(ctx)

	w.say("wake: %d pending", ping.Pending)
	if err := w.run(ctx, ping, time.Duration(before.LeaseS*float64(time.Second))); err != nil && ctx.Err() == nil {
		w.say("the agent failed: %v", err)
	}
	releaseErr := w.release(ctx, &ping)
	after, afterErr := w.look(ctx)
	// A lease outlives a restart of the hub, and would hold back the next wake for all its length.
	for failures := 1; away(releaseErr) && away(afterErr) && ctx.Err() == nil; failures++ {
		w.sleep(ctx, max(Backoff(failures), retryAfter(releaseErr), retryAfter(afterErr)))
		if after, afterErr = w.look(ctx); afterErr == nil {
			releaseErr = w.release(ctx, &ping)
		}
	}
	if ctx.Err() != nil {
		return
	}

	asked := max(retryAfter(beforeErr), retryAfter(releaseErr), retryAfter(afterErr))
	if beforeErr == nil && afterErr == nil && after.Cursor != before.Cursor {
		w.stuckRuns = 0
		w.say("asleep: %d pending", after.Pending)
		if asked > 0 {
			w.sleep(ctx, asked)
		}
		return
	}
	w.stuckRuns++
	pause := max(Backoff(w.stuckRuns), asked)
	if err := cmp.Or(afterErr, beforeErr); err != nil {
		w.say("cannot tell whether the run acked anything (%v); pausing for %s", err, pause.Round(100*time.Millisecond))
		w.sleep(ctx, pause)
		return
	}
	w.say("the run acked nothing; pausing for %s", pause.Round(100*time.Millisecond))
	// Somebody who skips the event should not have to sit out the rest of a pause of minutes.
	for ; asked == 0 && pause > lookInterval && ctx.Err() == nil; pause -= lookInterval {
		w.sleep(ctx, lookInterval)
		now, err := w.look(ctx)
		if err == nil && now.Cursor != after.Cursor {
			w.stuckRuns = 0
			return
		}
		asked = retryAfter(err)
	}
	w.sleep(ctx, max(pause, asked))
}

func (w *Watcher) run(ctx context.Context, ping client.Ping, lease time.Duration) error {
	limit := cmp.Or(w.RunTimeout, defaultRunTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("stopped at the time limit of %s", limit))
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer cancel()
	if ping.Wake != "" && lease > 0 {
		renewing.Go(func() { w.renew(ctx, ping.Wake, max(lease/3, 100*time.Millisecond)) })
	}
	return w.Agent(ctx, ping)
}

// renew keeps the lease until ctx ends or the lease does, as it normally will with the agent's final ack.
func (w *Watcher) renew(ctx context.Context, wake string, interval time.Duration) {
	for pause := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		callCtx, cancel := context.WithTimeout(ctx, callLimit)
		err := w.Hub.Renew(callCtx, w.Subscription, wake)
		cancel()
		if leaseLost(err) || ctx.Err() != nil {
			return
		} else if err != nil {
			w.say("renew the lease: %v", err)
		}
		pause = max(interval, retryAfter(err))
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

// away reports that the hub gave no answer, or one that says that it is out of order.
func away(err error) bool {
	if e, ok := errors.AsType[*client.Error](err); ok {
		return e.Status >= http.StatusInternalServerError
	}
	return err != nil && !errors.Is(err, client.ErrUnreadable)
}

func leaseLost(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && e.Status == http.StatusConflict
}
