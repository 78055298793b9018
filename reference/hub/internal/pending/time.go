package pending

import (
	"context"
	"time"

	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

// disorder is how much earlier an event may have been received than one before it in the log.
const disorder = 10 * time.Second

// BeforeTime returns the last position, from first to head, before any event that was received at or after a time.
func BeforeTime(ctx context.Context, log record.Scanner, first, head record.Seq, at time.Time) (record.Seq, error) {
	// The log is only nearly in the order of time, so bisecting leads to a place a little early.
	early := at.Add(-disorder)
	for last := head; first < last; {
		middle := first + (last-first)/2
		next, err := log.Scan(ctx, record.Query{After: middle, Limit: 1})
		if err != nil {
			return 0, err
		}
		if len(next.Events) > 0 && next.Events[0].Received.Before(early) {
			first = next.Events[0].Seq
		} else {
			last = middle
		}
	}
	for first < head {
		batch, err := log.Scan(ctx, record.Query{After: first, Limit: 1024})
		if err != nil {
			return 0, err
		}
		for _, e := range batch.Events {
			if !e.Received.Before(at) {
				return first, nil
			}
			first = e.Seq
		}
		first = batch.Through
	}
	return first, nil
}
