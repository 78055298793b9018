package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/runlog"
)

// RunFor is Run for an agent whose watcher is another process, and so cannot know of a cost or an outage.
// Where there was either, it reports the wake's outcome itself, to a hub that keeps a history.
func (a *Agent) RunFor(ctx context.Context, wake string) error {
	ctx, run := runlog.Begin(ctx)
	err := a.Run(ctx)
	ended := run.End(wake, err)
	if wake == "" || ended.CostUSD == nil && !errors.Is(err, ErrUnavailable) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runlog.ReportLimit)
	defer cancel()
	keepsHistory, trouble := a.Hub.Offers(ctx, "history")
	if keepsHistory {
		trouble = a.Hub.ReportOutcome(ctx, a.Subscription, ended)
	}
	if trouble != nil && a.Log != nil {
		a.Log.Print(textsafe.Line("report the outcome: " + trouble.Error()))
	}
	return err
}

// Retry hands over, once, an event that the cursor has passed, such as a dead letter. The event has the key that
// it had in every run, so an effect that one of those got through is not repeated. Retry does not call the hub.
func (a *Agent) Retry(ctx context.Context, event client.Event) error {
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.Timeout, fmt.Errorf("stopped at the time limit of %s", a.Timeout))
		defer cancel()
	}
	return a.Handle(ctx, []Task{a.task(event)})
}

func (a *Agent) task(event client.Event) Task {
	return Task{IdempotencyKey(a.Subscription, event, "0", "handle", 0), event}
}
