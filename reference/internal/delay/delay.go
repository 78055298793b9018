// Package delay has the sleep and the conversion of seconds that the references share.
package delay

import (
	"context"
	"math"
	"time"
)

// Sleep waits for d, or until ctx ends. It reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Seconds converts a duration of the protocol. It rounds up, because nothing may happen early.
func Seconds(s float64) time.Duration { return time.Duration(math.Ceil(s * float64(time.Second))) }
