package hub

import (
	"context"
	"errors"
	"time"

	"github.com/wakespec/wakespec/reference/internal/delay"
)

const (
	maxAdvanceS = 10 * 365 * 86400
	// lastYear keeps times within the range of 64-bit nanoseconds.
	lastYear  = 2200
	trimEvery = 10 * time.Minute
)

func (h *Hub) runRetention(ctx context.Context) {
	for ok := true; ok; ok = delay.Sleep(ctx, trimEvery) {
		h.trim(ctx)
	}
}

// trim drops the events that are past the retention. Each subscription first notes where its
// pending events begin, so that an idle one does not pin events that it never matched.
func (h *Hub) trim(ctx context.Context) {
	err := h.eachSubscription(ctx, Listing{}, func(s Subscription) error {
		_, err := h.store.Update(ctx, s.ID, func(s *Subscription) error {
			backlog, err := h.backlog(ctx, s)
			if err == nil && backlog.Clear() > s.Settled() {
				s.Clear = backlog.Clear()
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

// advanceClock is the test clock, with which a test can let a week go by.
func (h *Hub) advanceClock(c *call, body *object) error {
	var by float64
	body.Require("advance_s")
	body.Number("advance_s", &by, 0, maxAdvanceS)
	if err := body.Finish(); err != nil {
		return err
	}
	if h.now().Add(delay.Seconds(by)).Year() > lastYear {
		return invalidRequest.Errorf("the clock cannot be moved beyond the year %d", lastYear)
	}
	if err := h.config.Clock.Advance(c.ctx, delay.Seconds(by)); err != nil {
		return err
	}
	h.changed(Change{Unknown: true})
	if h.config.Retention > 0 {
		h.trim(c.ctx)
	}
	return c.NoContent()
}
