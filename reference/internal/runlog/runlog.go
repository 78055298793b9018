// Package runlog gathers what a run did, for the hub's history. An agent notes that in the run's context,
// so it passes through any handler or agent that wraps another.
package runlog

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	// ReportLimit bounds the sending of an outcome, which may hold up a stop.
	ReportLimit = 3 * time.Second
	// exitUnavailable is EX_TEMPFAIL of sysexits.h.
	exitUnavailable = 75
	maxCostUSD      = 1e6
	// The events and the error together stay within the 1000 characters of a note.
	namedEvents, maxEventsBytes, maxErrorBytes = 5, 400, 500
)

// ErrUnavailable marks an error that no event is to blame for.
var ErrUnavailable = errors.New("unavailable")

// A Run is what has been noted of one run.
type Run struct {
	mu     sync.Mutex
	cost   *float64
	events []string
	count  int
}

type key struct{}

// Begin returns the context for a run.
func Begin(ctx context.Context) (context.Context, *Run) {
	run := new(Run)
	return context.WithValue(ctx, key{}, run), run
}

func note(ctx context.Context, change func(*Run)) {
	if run, ok := ctx.Value(key{}).(*Run); ok {
		run.mu.Lock()
		defer run.mu.Unlock()
		change(run)
	}
}

// AddCost counts what one start of a model cost, unless no start can cost that.
func AddCost(ctx context.Context, usd float64) {
	if !(usd >= 0 && usd <= maxCostUSD) {
		return
	}
	note(ctx, func(r *Run) {
		if r.cost != nil {
			usd += *r.cost
		}
		r.cost = &usd
	})
}

// AddEvent counts an event that was handled.
func AddEvent(ctx context.Context, event client.Event) {
	note(ctx, func(r *Run) {
		r.count++
		if r.count <= namedEvents {
			r.events = append(r.events, fmt.Sprintf("%s (id %s)", event.Type, event.ID))
		}
	})
}

// End returns the outcome of the run, which ended with err.
func (r *Run) End(wake string, err error) client.Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	var notes []string
	if r.count > 0 {
		events := "handled " + textsafe.Cut(textsafe.Line(strings.Join(r.events, ", ")), maxEventsBytes)
		if more := r.count - len(r.events); more > 0 {
			events += fmt.Sprintf(" and %d more", more)
		}
		notes = append(notes, events)
	}
	if err != nil {
		notes = append(notes, textsafe.Cut(textsafe.Line(err.Error()), maxErrorBytes))
	}
	return client.Outcome{Wake: wake, Status: statusOf(err), CostUSD: r.cost, Note: strings.Join(notes, "; ")}
}

func statusOf(err error) string {
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return "done"
	case errors.Is(err, ErrUnavailable), exited && exit.ExitCode() == exitUnavailable:
		return "unavailable"
	}
	return "failed"
}
