// Package watcher is the reference watcher and push receiver: it turns a hub's pings into runs of an agent,
// one at a time and never in a hot loop.
//
// Poll and wake, below, are the whole loop. The details are in run.go (starting the agent), ask.go (every request),
// lease.go, pause.go, proxy.go, status.go (the subscription's state) and history.go (outcomes and held wakes).
// receiver.go calls wake for each push.
package watcher

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/runlog"
)

// Poll long-polls the mailbox until ctx ends, when it returns nil, or the hub refuses the subscription.
func (w *Watcher) Poll(ctx context.Context) error {
	failures := 0
	for afterStuckRun := false; ctx.Err() == nil; {
		timeout := w.waitTimeout()
		if afterStuckRun {
			// Only the end of a wait tells of parking, and this is the wait at which a hub parks.
			timeout = min(timeout, time.Second)
		}
		result, held, err := w.wait(ctx, timeout)
		switch {
		case ctx.Err() != nil:
			_ = w.release(ctx, result.Ping)
		case refused(err):
			return w.refusal(err)
		case err != nil:
			failures++
			w.pauseAfterError(ctx, err, failures)
		case result.Ping != nil:
			failures = 0
			w.wake(ctx, *result.Ping)
			afterStuckRun = w.stuckRuns > 0
		default:
			failures, afterStuckRun = 0, false
			w.pauseAfterNoPing(ctx, result.Parked, timeout, held)
		}
	}
	return nil
}

// wake runs the agent for one ping, and pauses afterwards if the run left the cursor where it was.
func (w *Watcher) wake(ctx context.Context, ping client.Ping) {
	// Anyone may have written the ping. Configuration says where to read, and the hub where the cursor is.
	ping.Hub, ping.Subscription = w.Hub.URL(), w.Subscription
	before := w.look(ctx)

	w.say("wake: %d pending", ping.Pending)
	running, run := runlog.Begin(ctx)
	err := w.run(running, ping, before)
	if err != nil && ctx.Err() == nil {
		w.say("the agent failed: %v", err)
	}
	after := w.releaseAndLook(ctx, ping)
	w.report(ctx, run.End(ping.Wake, err))
	if ctx.Err() == nil {
		w.sayHeld(after)
		w.pauseAfterRun(ctx, before, after)
	}
}

// wait also returns for how long the hub held the request.
func (w *Watcher) wait(
	ctx context.Context, timeout time.Duration,
) (result client.WaitResult, held time.Duration, err error) {
	err = w.ask(ctx, timeout+silenceLimit, func(ctx context.Context) (err error) {
		began := time.Now()
		result, err = w.Hub.Wait(ctx, w.Subscription, timeout)
		held = time.Since(began)
		return err
	})
	w.proxy.note(held, err)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the hub went silent")
	}
	return result, held, err
}

// Watcher runs Agent for the pings of one subscription. Call Poll, Once, or Serve of its Receiver, once.
type Watcher struct {
	Hub          *client.Client
	Subscription string
	Agent        Agent
	// WaitTimeout is how long the hub is asked to hold a wait. The default is 55 seconds.
	WaitTimeout time.Duration
	// RunTimeout bounds one run of the agent. The default is 30 minutes.
	RunTimeout time.Duration
	// Sleep, if set, replaces the clock for the watcher's pauses. It has to return when ctx ends.
	Sleep func(ctx context.Context, d time.Duration)
	// Log, if set, is told of each run and each problem.
	Log *log.Logger

	stuckRuns    int    // runs in a row that left the cursor where it was
	parkedNotice string // what was last said about parking, so that it is said once
	oneshot      bool   // Once was called
	hold         hold
	proxy        proxyLimit
	history      history
	// pushed is the push that waits for a run. Pings say only that work is waiting, so the newest stands for all.
	pushed atomic.Pointer[client.Ping]
}

// Agent is one run of an agent.
// It returns when the run and all its processes have ended, and has to end soon after ctx does.
type Agent func(ctx context.Context, ping client.Ping) error

const (
	defaultWaitTimeout = 55 * time.Second
	defaultRunTimeout  = 30 * time.Minute
	// silenceLimit is how long past its timeout a wait may stay silent. A hub should be less than 1 s late.
	silenceLimit = 5 * time.Second
	// callLimit bounds every request but a wait.
	callLimit = 10 * time.Second
)

func (w *Watcher) say(format string, arguments ...any) {
	if w.Log != nil {
		w.Log.Print(textsafe.Line(textsafe.Cut(fmt.Sprintf(format, arguments...), 2000)))
	}
}
