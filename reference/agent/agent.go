// Package agent is the reference agent. It does all the talking to the hub: it reads a bounded batch of events, hands
// it to a [Handler], and acks only what the handler has finished. So a model behind it needs no token and no network.
package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/refusal"
	"github.com/wakespec/wakespec/reference/internal/runlog"
)

const (
	// DefaultBatch is how many events one run takes unless told otherwise.
	DefaultBatch = 20
	// MaxBatch is the most events that one run takes.
	MaxBatch = 1000
	// maxBatchBytes bounds the events of one run. The first event is taken whatever its size.
	maxBatchBytes = 256 << 10
	// readAttempts bounds the tries of a read from a hub that is busy or out of reach.
	readAttempts = 4
	// ackAttempts last about a minute, longer than a hub's restart, because a lost ack has paid work done again.
	ackAttempts = 16
)

// Task is an event with the key for the outside effect of handling it.
type Task struct {
	IdempotencyKey string       `json:"idempotency_key"`
	Event          client.Event `json:"event"`
}

// IdempotencyKey names one outside effect of handling an event, the same in every run that gets the event.
func IdempotencyKey(subscription string, event client.Event, step, tool string, index int) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s:%s:%s:%d", subscription, event.Source, event.ID, step, tool, index)))
}

// Handler does the work for some events. They are acked if it returns nil, and come again if not.
// An error that wraps [ErrUnavailable] is held against no event.
type Handler func(ctx context.Context, tasks []Task) error

// Agent works off one subscription. It is not safe for concurrent use.
type Agent struct {
	Hub          *client.Client
	Subscription string
	Handle       Handler
	// Batch is the most events that one run takes, up to MaxBatch. The default is DefaultBatch.
	Batch int
	// OneByOne hands over and acks each event by itself. Otherwise a run calls Handle once.
	OneByOne bool
	// Timeout, if set, bounds the work on a batch, but not the wait for a handler that is unavailable.
	// A watcher's RunTimeout bounds both, so raise that one if outages may be longer.
	Timeout time.Duration
	// Log, if set, is told of each pause for a handler that is unavailable.
	Log *log.Logger

	// failures at the cursor failedAt stand in for unanswered_wakes on a hub that does not count them.
	failures int
	failedAt client.Cursor
	pace     outagePace
	// clock and sleep replace the real ones in tests.
	clock func() time.Time
	sleep func(context.Context, time.Duration) bool
}

// Run handles one batch. It leaves the rest to the next wake, so that the hub's limits govern what is spent.
// While the handler is unavailable, Run waits and tries again until ctx ends.
func (a *Agent) Run(ctx context.Context) error {
	// The last run may have been stopped in a pause.
	if rest := a.pace.due.Sub(a.now()); rest > 0 {
		a.sayPause(ErrUnavailable, rest)
		if !a.pause(ctx, rest) {
			return fmt.Errorf("%w: %w", context.Cause(ctx), ErrUnavailable)
		}
	}
	sub, err := a.try(ctx)
	if errors.Is(err, ErrUnavailable) {
		return a.waitOut(ctx, sub, err)
	}
	return err
}

// try reads a batch and works it off. It also returns the subscription as it was before.
func (a *Agent) try(ctx context.Context) (client.Subscription, error) {
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.Timeout, fmt.Errorf("stopped at the time limit of %s", a.Timeout))
		defer cancel()
	}
	sub, err := patiently(ctx, readAttempts, func() (client.Subscription, error) {
		return a.Hub.Subscription(ctx, a.Subscription)
	})
	if err != nil {
		return sub, readError("get the subscription", err)
	}
	tasks, err := a.read(ctx, sub)
	if err != nil {
		return sub, readError("read the pending events", err)
	}
	if len(tasks) == 0 {
		return sub, nil
	}
	if sub.Cursor != a.failedAt {
		a.failures, a.failedAt = 0, sub.Cursor
	}
	a.pace.started(sub.Budget, a.now())
	if !a.OneByOne {
		return sub, a.work(ctx, tasks[:a.share(sub, len(tasks))])
	}
	for i := range tasks {
		if err := a.work(ctx, tasks[i:i+1]); err != nil {
			return sub, err
		}
	}
	return sub, nil
}

// share is how many of the events that were read a run takes. Halving it after each failure brings a poison event
// to the front, where a skip can name it.
func (a *Agent) share(sub client.Subscription, read int) int {
	// The hub's count includes this wake.
	failures := max(sub.UnansweredWakes-1, a.failures)
	lastBeforeParking := sub.ParkAfter > 0 && sub.UnansweredWakes >= sub.ParkAfter
	if failures > 0 && lastBeforeParking {
		// Parking blames the oldest event, so that one has to fail alone.
		return 1
	}
	return max(read>>failures, 1)
}

// work hands the tasks over, and acks them if they were done.
func (a *Agent) work(ctx context.Context, tasks []Task) error {
	err := a.Handle(ctx, tasks)
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	a.pace.endOutage()
	if err != nil {
		a.failures++
		return fmt.Errorf("%s: %w", describe(tasks), err)
	}
	for _, task := range tasks {
		runlog.AddEvent(ctx, task.Event)
	}
	last := tasks[len(tasks)-1].Event.Seq
	_, err = patiently(ctx, ackAttempts, func() (client.Subscription, error) {
		return a.Hub.Ack(ctx, a.Subscription, last)
	})
	if err != nil {
		return fmt.Errorf("ack %s: %w", describe(tasks), err)
	}
	return nil
}

// hubAwayError is a read that met a passing trouble. Nothing was started after it.
type hubAwayError struct{ error }

func (e hubAwayError) Unwrap() error { return e.error }

func readError(what string, err error) error {
	err = fmt.Errorf("%s: %w", what, err)
	if passing(err) {
		return hubAwayError{err}
	}
	return err
}

func describe(tasks []Task) string {
	if len(tasks) == 1 {
		return "event " + tasks[0].Event.ID
	}
	return fmt.Sprintf("%d events from %s on", len(tasks), tasks[0].Event.ID)
}

// read returns the oldest pending events, going on through short and empty pages.
func (a *Agent) read(ctx context.Context, sub client.Subscription) ([]Task, error) {
	var tasks []Task
	limit, size := min(max(cmp.Or(a.Batch, DefaultBatch), 1), MaxBatch), 0
	seen := map[client.Cursor]bool{}
	for after := sub.Cursor; !seen[after]; {
		seen[after] = true
		page, err := patiently(ctx, readAttempts, func() (client.Page, error) { return a.page(ctx, sub, after, limit-len(tasks)) })
		if err != nil {
			return nil, err
		}
		for _, event := range page.Events {
			encoded, err := event.MarshalJSON()
			if err != nil || event.Seq == "" {
				return nil, fmt.Errorf("%w: an event has no seq", client.ErrUnreadable)
			}
			if size += len(encoded); size > maxBatchBytes && len(tasks) > 0 {
				return tasks, nil
			}
			tasks = append(tasks, a.task(event))
			if len(tasks) == limit {
				return tasks, nil
			}
		}
		if !page.HasMore {
			return tasks, nil
		}
		after = page.Cursor
	}
	return nil, fmt.Errorf("%w: its pages go round in a circle", client.ErrUnreadable)
}

func (a *Agent) page(ctx context.Context, sub client.Subscription, after client.Cursor, limit int) (client.Page, error) {
	page, err := a.Hub.Pending(ctx, a.Subscription, client.Query{After: after, Limit: limit})
	// agent-wake 0.1 has the subscription but not this route.
	if answer := refusal.In(err); answer.Status == http.StatusNotFound && answer.Code == "" {
		return a.Hub.Events(ctx, client.Query{After: after, Limit: limit, Types: sub.Filter.Types})
	}
	return page, err
}

// patiently repeats a request that a passing trouble refused.
func patiently[T any](ctx context.Context, attempts int, request func() (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		result, err := request()
		pause := time.Duration(attempt) * 500 * time.Millisecond
		retry := err != nil && passing(err) && attempt < attempts
		if !retry || !delay.Sleep(ctx, max(pause, refusal.In(err).RetryAfter)) {
			return result, err
		}
	}
}

// passing reports an error of a hub that is busy or out of reach.
func passing(err error) bool {
	status := refusal.In(err).Status
	away := status == 0 || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
	return away && !errors.Is(err, client.ErrUnreadable)
}
