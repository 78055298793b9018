package watcher

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/refusal"
	"github.com/wakespec/wakespec/reference/internal/runlog"
)

// askAgainAfter is how long a hub is believed to lack the history profile, which an upgrade may bring.
const askAgainAfter = time.Hour

// history is what the watcher knows of that profile at its hub, and what it has said.
type history struct {
	offered bool
	asked   time.Time
	held    client.Held
}

func (w *Watcher) hubKeepsHistory(ctx context.Context) (bool, error) {
	known := &w.history
	if known.offered || !known.asked.IsZero() && time.Since(known.asked) < askAgainAfter {
		return known.offered, nil
	}
	var offered bool
	err := w.ask(ctx, runlog.ReportLimit, func(ctx context.Context) (err error) {
		offered, err = w.Hub.Offers(ctx, "history")
		return err
	})
	if err != nil {
		return false, err
	}
	if !offered && known.asked.IsZero() {
		w.say("this hub lacks the history profile, so it keeps no outcomes and does not say what holds a wake back")
	}
	known.offered, known.asked = offered, time.Now()
	return offered, nil
}

// report tells the hub how a run ended, also when the watcher is being stopped. It tries once, because the next wake
// matters more.
func (w *Watcher) report(ctx context.Context, ended client.Outcome) {
	if ended.Wake == "" {
		return
	}
	err := w.sendOutcome(ctx, ended)
	if err != nil {
		w.say("report the outcome: %v", err)
	}
	if refusal.In(err).Status == http.StatusNotFound { // the hub may have been replaced by an older one
		w.history = history{}
	}
}

func (w *Watcher) sendOutcome(ctx context.Context, ended client.Outcome) error {
	ctx, err := w.evenIfStopped(ctx)
	if err != nil {
		return err
	}
	if offered, err := w.hubKeepsHistory(ctx); !offered {
		return err
	}
	return w.ask(ctx, runlog.ReportLimit, func(ctx context.Context) error {
		return w.Hub.ReportOutcome(ctx, w.Subscription, ended)
	})
}

// lookForHeld follows a wait that brought no wake, which does not say whether a limit was the cause.
func (w *Watcher) lookForHeld(ctx context.Context) client.Held {
	if offered, _ := w.hubKeepsHistory(ctx); !offered { // after an error it is asked again next time
		return client.Held{}
	}
	now := w.look(ctx)
	w.sayHeld(now)
	return now.Held
}

// sayHeld says once which limit holds a wake back. It is not called during a run, whose own lease would be that limit.
func (w *Watcher) sayHeld(now status) {
	held, said := now.Held, w.history.held
	if now.err != nil || now.Parked != nil || w.pushed.Load() != nil {
		return
	}
	w.history.held = held
	// Each renewal of another watcher's lease moves its end.
	if held.By == "" || held.By == said.By && (held.By == "lease" || held.Until.Equal(said.Until)) {
		return
	}
	if held.By == "lease" {
		w.say("held: %d pending, but a run elsewhere holds the lease until %s",
			now.Pending, held.Until.Local().Format(time.RFC3339))
		return
	}
	w.say("held: %d pending, but the %s allows no wake until %s",
		now.Pending, strings.ReplaceAll(held.By, "_", " "), held.Until.Local().Format(time.RFC3339))
}
