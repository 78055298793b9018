// Package watcher is the reference watcher and push receiver: it turns a hub's pings into runs of an agent,
// one at a time and never in a hot loop.
package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	defaultWaitTimeout = 55 * time.Second
	defaultRunTimeout  = 30 * time.Minute

	firstPause = 500 * time.Millisecond
	maxPause   = 5 * time.Minute
	// silenceLimit is how long past its timeout a wait may stay silent. A hub should be less than 1 s late.
	silenceLimit = 5 * time.Second
	// shortestCap is the lowest max_wait_s that a hub may have, so no 204 after this long is early.
	shortestCap = 5 * time.Second
	// callLimit bounds every request but a wait.
	callLimit = 10 * time.Second
)

// Agent is one run of an agent. It returns when the run and all its processes have ended, and has to end soon after ctx does.
type Agent func(ctx context.Context, ping client.Ping) error

// Watcher runs Agent for the pings of one subscription. Call Poll, or Serve of its Receiver, once.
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
}

// Poll long-polls the mailbox until ctx ends, when it returns nil, or the hub refuses the subscription.
func (w *Watcher) Poll(ctx context.Context) error {
	failures := 0
	for afterStuckRun := false; ctx.Err() == nil; {
		timeout := cmp.Or(w.WaitTimeout, defaultWaitTimeout)
		if afterStuckRun {
			// Only the end of a wait tells of parking, and this is the wait at which a hub parks.
			timeout = min(timeout, time.Second)
		}
		began := time.Now()
		result, err := w.wait(ctx, timeout)
		switch {
		case ctx.Err() != nil:
			_ = w.release(ctx, result.Ping)
		case refused(err):
			return w.refusal(err)
		case err != nil:
			failures++
			pause := max(Backoff(failures), retryAfter(err))
			w.say("%v; trying again in %s", err, pause.Round(100*time.Millisecond))
			w.sleep(ctx, pause)
		case result.Ping != nil:
			failures = 0
			w.wake(ctx, *result.Ping)
			afterStuckRun = w.stuckRuns > 0
		default:
			failures, afterStuckRun = 0, false
			if result.Parked {
				_, err = w.look(ctx)
			}
			if early := time.Since(began) < max(min(timeout, shortestCap)*9/10, firstPause); early || err != nil {
				w.sleep(ctx, max(time.Second, retryAfter(err)))
			}
		}
	}
	return nil
}

func (w *Watcher) wait(ctx context.Context, timeout time.Duration) (client.WaitResult, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout+silenceLimit)
	defer cancel()
	result, err := w.Hub.Wait(ctx, w.Subscription, timeout)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the hub went silent")
	}
	return result, err
}

// Backoff is the pause after so many failures in a row: half a second, doubling up to five minutes.
// A little jitter keeps the watchers of one hub from coming back all at once.
func Backoff(failures int) time.Duration {
	pause := firstPause << min(max(failures-1, 0), 10)
	return min(pause+rand.N(pause/10), maxPause)
}

func (w *Watcher) sleep(ctx context.Context, d time.Duration) {
	if w.Sleep != nil {
		w.Sleep(ctx, d)
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// look gets the subscription, and says so if it is parked.
func (w *Watcher) look(ctx context.Context) (client.Subscription, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	sub, err := w.Hub.Subscription(ctx, w.Subscription)
	if err != nil {
		return sub, err
	}
	notice := w.describeParking(sub.Parked)
	if notice != "" && notice != w.parkedNotice {
		w.say("%s", notice)
	}
	w.parkedNotice = notice
	return sub, nil
}

func (w *Watcher) describeParking(parked *client.Parked) string {
	if parked == nil {
		return ""
	}
	command := func(verb string, arguments ...string) string {
		return textsafe.ShellCommand(append([]string{"wake", "sub", verb, "--hub", w.Hub.URL(), w.Subscription}, arguments...)...)
	}
	if parked.Reason != "no_progress" || parked.Blocking == nil {
		return fmt.Sprintf("parked (%s): nothing wakes the agent until you run `%s`", parked.Reason, command("resume"))
	}
	return fmt.Sprintf("parked: event %s (seq %s) blocks the subscription; give it up with `%s`, or mend the agent and run `%s`",
		parked.Blocking.ID, parked.Blocking.Seq, command("skip", string(parked.Blocking.Seq)), command("resume"))
}

func (w *Watcher) say(format string, arguments ...any) {
	if w.Log != nil {
		w.Log.Print(textsafe.Line(textsafe.Cut(fmt.Sprintf(format, arguments...), 2000)))
	}
}

func (w *Watcher) refusal(err error) error {
	return fmt.Errorf("subscription %s is gone, or the token is not good for it: %w", textsafe.Line(w.Subscription), err)
}

// refused reports an answer that asking again cannot change.
func refused(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden || e.Status == http.StatusNotFound)
}

func retryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*client.Error](err); ok {
		return e.RetryAfter
	}
	return 0
}
