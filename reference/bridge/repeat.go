package bridge

import (
	"context"
	"errors"
	"time"
)

// A hubError came from a call to the hub, and so may be an outage. That of a full disk is none.
type hubError struct{ error }

func (e hubError) Unwrap() error { return e.error }

// repeat runs pass at each interval, and sooner if pass names a time. It waits out an outage of the hub,
// and returns any other error, which would only come again.
func (p Polling) repeat(ctx context.Context, s Sink, pass func() (next time.Time, err error)) error {
	for backoff := firstRetry; ; {
		next, err := pass()
		_, fromHub := errors.AsType[hubError](err)
		pause := p.Interval
		switch {
		case p.Once:
			return err
		case ctx.Err() != nil:
			return nil
		case fromHub && isOutage(err):
			pause, backoff = max(backoff, askedPause(err)), min(2*backoff, longestRetry)
			s.log().Warn("waiting for the hub", "error", err, "retry_in", pause)
		case err != nil:
			return err
		default:
			if backoff = firstRetry; !next.IsZero() {
				pause = min(pause, time.Until(next))
			}
		}
		if !sleep(ctx, pause) {
			return nil
		}
	}
}
