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
)

// ErrUnavailable marks a handler's error that no event is to blame for: a rate limit, bad credentials or an outage.
var ErrUnavailable = errors.New("unavailable")

// waitOut tries again until the handler is available. It stays inside the run because every further wake would go
// unanswered, a few of those park the subscription, and the subscription's own token cannot resume it.
func (a *Agent) waitOut(ctx context.Context, sub client.Subscription, err error) error {
	var pace outagePace
	for ctx.Err() == nil {
		pause := max(pace.next(sub), refusal.In(err).RetryAfter)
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
type outagePace struct {
	tries int
	// spent and elapsed are the tries and the pauses in the budget's current window.
	spent   int
	elapsed time.Duration
}

// next counts a try, and returns the pause after it.
func (p *outagePace) next(sub client.Subscription) time.Duration {
	p.tries++
	p.spent++
	pause := max(delay.Backoff(p.tries), delay.Seconds(sub.MinIntervalS))
	window := delay.Seconds(sub.Budget.PerS)
	if sub.Budget.Wakes > 0 && p.spent >= sub.Budget.Wakes {
		pause = max(pause, window-p.elapsed)
	}
	p.elapsed += pause
	if p.elapsed >= window {
		p.spent, p.elapsed = 0, 0
	}
	return pause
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
