package hub

import (
	"context"
	"sync/atomic"
	"time"
)

// Clock is the hub's only source of time, network timeouts and webhook-timestamp aside.
type Clock interface {
	Now() time.Time
	// Advance moves the clock forward. Only the test clock calls it.
	Advance(ctx context.Context, by time.Duration) error
}

// SystemClock is the machine's clock, plus what it was advanced by.
type SystemClock struct{ ahead atomic.Int64 }

// Now implements [Clock].
func (c *SystemClock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Advance implements [Clock].
func (c *SystemClock) Advance(_ context.Context, by time.Duration) error {
	c.ahead.Add(int64(by))
	return nil
}

func (h *Hub) now() time.Time { return h.config.Clock.Now().UTC() }
