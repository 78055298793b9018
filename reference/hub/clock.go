package hub

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	maxAdvanceS = 10 * 365 * 86400
	// lastYear keeps times within the range of 64-bit nanoseconds.
	lastYear  = 2200
	trimEvery = 10 * time.Minute
)

// SystemClock is the machine's clock, plus what it was advanced by.
type SystemClock struct{ ahead atomic.Int64 }

// Now implements [Clock].
func (c *SystemClock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Advance implements [Clock].
func (c *SystemClock) Advance(_ context.Context, by time.Duration) error {
	c.ahead.Add(int64(by))
	return nil
}

func (h *Hub) advanceClock(c *call) error {
	body, err := c.object()
	if err != nil {
		return err
	}
	var by float64
	body.require("advance_s")
	body.number("advance_s", &by, 0, maxAdvanceS)
	if err := body.finish(); err != nil {
		return err
	}
	if h.now().Add(seconds(by)).Year() > lastYear {
		return invalid("the clock cannot be moved beyond the year %d", lastYear)
	}
	if err := h.config.Clock.Advance(c.ctx, seconds(by)); err != nil {
		return err
	}
	h.changed(Change{Unknown: true})
	if h.config.Retention > 0 {
		h.trim(c.ctx)
	}
	return c.answerEmpty(http.StatusNoContent)
}

func (h *Hub) runRetention(ctx context.Context) {
	for ok := true; ok; ok = sleep(ctx, trimEvery) {
		h.trim(ctx)
	}
}

// trim drops the events that are past the retention. Each subscription first notes where its
// pending events begin, so that an idle one does not pin events that it never matched.
func (h *Hub) trim(ctx context.Context) {
	err := h.eachSubscription(ctx, Listing{}, func(s Subscription) error {
		_, err := h.store.Update(ctx, s.ID, func(s *Subscription) error {
			pending, err := h.backlog(ctx, s)
			if err == nil && pending.clear() > s.Settled() {
				s.Clear = pending.clear()
			}
			return err
		})
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
	if err == nil {
		err = h.store.Trim(ctx, h.now().Add(-h.config.Retention))
	}
	if err != nil && ctx.Err() == nil {
		h.config.Logger.Error("cannot drop old events", "error", err)
	}
}

func (h *Hub) eachSubscription(ctx context.Context, l Listing, visit func(Subscription) error) error {
	for l.Limit = listPage; ; {
		page, err := h.store.Subscriptions(ctx, l)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, s := range page {
			if err := visit(s); err != nil {
				return err
			}
			l.After = s.ID
		}
	}
}

// sleep reports whether the pause ran to its end.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
