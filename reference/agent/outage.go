package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/refusal"
	"github.com/wakespec/wakespec/reference/internal/runlog"
)

// ErrUnavailable marks a handler's error that no event is to blame for: a rate limit, bad credentials or an outage.
var ErrUnavailable = runlog.ErrUnavailable

// waitOut tries again until the handler is available. It stays inside the run because every further wake would go
// unanswered, a few of those park the subscription, and the subscription's own token cannot resume it.
func (a *Agent) waitOut(ctx context.Context, sub client.Subscription, err error) error {
	for ctx.Err() == nil {
		pause := max(a.pace.next(sub, a.now()), refusal.In(err).RetryAfter)
		a.sayPause(err, pause)
		if !a.pause(ctx, pause) {
			break
		}
		var now client.Subscription
		now, err = a.try(ctx)
		if now.ID != "" {
			sub = now
		}
		// A machine that has lost its network has lost the hub as well as the model.
		_, hubAway := errors.AsType[hubAwayError](err)
		if !hubAway && !errors.Is(err, ErrUnavailable) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", context.Cause(ctx), err)
}

// outagePace spaces the tries of an outage. The hub counts none of them, so the pace keeps to its limits itself.
// It outlasts a wake, or each of the budget's wakes would have a whole budget of tries.
type outagePace struct {
	// tries are those of the outage that is going on, and due is the time of its next.
	tries int
	due   time.Time
	// starts are those in the budget's window, the oldest first.
	starts []time.Time
}

// started counts a batch that is handed over, in an outage or not.
func (p *outagePace) started(budget client.Budget, now time.Time) {
	p.starts = append(p.starts, now)
	for len(p.starts) > 0 && (len(p.starts) > budget.Wakes || now.Sub(p.starts[0]) > delay.Seconds(budget.PerS)) {
		p.starts = p.starts[1:]
	}
}

// next returns the pause after a try that found the handler unavailable.
func (p *outagePace) next(sub client.Subscription, now time.Time) time.Duration {
	p.tries++
	pause := max(delay.Backoff(p.tries), delay.Seconds(sub.MinIntervalS))
	wakes, window := sub.Budget.Wakes, delay.Seconds(sub.Budget.PerS)
	if wakes > 0 && len(p.starts) >= wakes {
		pause = max(pause, p.starts[len(p.starts)-wakes].Add(window).Sub(now))
	}
	if wakes > 0 && sub.UnansweredWakes > 1 {
		// Earlier wakes may have gone to other processes, whose tries are unknown here.
		pause = max(pause, window/time.Duration(wakes))
	}
	p.due = now.Add(pause)
	return pause
}

func (p *outagePace) endOutage() { p.tries, p.due = 0, time.Time{} }

func (a *Agent) now() time.Time {
	if a.clock != nil {
		return a.clock()
	}
	return time.Now()
}

func (a *Agent) sayPause(err error, pause time.Duration) {
	if a.Log != nil {
		reason := textsafe.Line(textsafe.Cut(err.Error(), 2000))
		a.Log.Printf("%s; the events wait, trying again in %s", reason, pause.Round(100*time.Millisecond))
	}
}

func (a *Agent) pause(ctx context.Context, d time.Duration) bool {
	if a.sleep != nil {
		return a.sleep(ctx, d)
	}
	return delay.Sleep(ctx, d)
}
