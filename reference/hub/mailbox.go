package hub

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/client"
)

const (
	defaultWait = 25 * time.Second
	// maxSleep makes up for timers that stand still while a laptop sleeps.
	maxSleep = time.Minute
)

var timeoutSyntax = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?s?$`)

func (h *Hub) wait(c *call) error {
	timeout := min(defaultWait, h.config.MaxWait)
	if text, given := c.param("timeout"); given {
		if !timeoutSyntax.MatchString(text) {
			return invalid("timeout must be seconds, such as 55, 55s or 0.5")
		}
		s, _ := strconv.ParseFloat(strings.TrimSuffix(text, "s"), 64) // out of range gives infinity
		timeout = seconds(min(s, h.config.MaxWait.Seconds()))
	}
	sub, v, err := h.awaitWake(c.ctx, &c.sub, time.Now().Add(timeout), (*Subscription).decide,
		func(change func(*Subscription) error) (Subscription, error) { return h.update(c, change) })
	switch {
	case err != nil:
		return err
	case v.wake != "":
		return c.answer(http.StatusOK, ping(h.baseURL(c.r), sub, v))
	case sub.parked():
		c.w.Header().Set("Wake-State", "parked")
	}
	return c.answerEmpty(http.StatusNoContent)
}

func ping(hub string, s Subscription, v verdict) client.Ping {
	return client.Ping{Hub: hub, Subscription: s.ID, Cursor: s.Cursor.cursor(), Pending: v.pending.count(), Wake: v.wake}
}

type (
	decision func(s *Subscription, pending backlog, now time.Time, id string) verdict
	updater  func(change func(*Subscription) error) (Subscription, error)
)

// awaitWake decides, inside one atomic update each time, until there is a wake or the deadline has passed.
func (h *Hub) awaitWake(ctx context.Context, of *Subscription, deadline time.Time, decide decision, update updater) (Subscription, verdict, error) {
	search, err := h.searches.of(of)
	if err != nil {
		return Subscription{}, verdict{}, err
	}
	listener, stop := h.bell.listen(of.ID, search.filter)
	defer stop()
	for {
		// Taken before deciding, so that nothing can slip in between the decision and the sleep.
		onEvent, onChange := listener.onEvent.channel(), listener.onChange.channel()
		var v verdict
		sub, err := update(func(s *Subscription) error {
			pending, err := h.backlog(ctx, s)
			if err != nil {
				return err
			}
			now := h.now()
			v = decide(s, pending, now, newID("wk_", now))
			return ctx.Err() // no wake is spent on a client that has left
		})
		pause := min(time.Until(deadline), maxSleep)
		if err != nil || v.wake != "" || pause <= 0 {
			return sub, v, err
		}
		if !v.askAt.IsZero() {
			pause = min(pause, v.askAt.Sub(h.now()))
		}
		if !v.pending.empty() {
			onEvent = nil // further events change no decision
		}
		select {
		case <-onEvent:
		case <-onChange:
		case <-time.After(pause):
		case <-ctx.Done():
			return sub, v, ctx.Err()
		case <-h.closing:
			return sub, v, unavailable("the hub is shutting down")
		}
	}
}

func (h *Hub) renew(c *call) error {
	return h.changeLease(c, func(s *Subscription, now time.Time) { s.startLease(s.Lease.Wake, now) })
}

func (h *Hub) release(c *call) error {
	return h.changeLease(c, func(s *Subscription, _ time.Time) { s.Lease = Lease{} })
}

func (h *Hub) changeLease(c *call, change func(*Subscription, time.Time)) error {
	body, err := c.object()
	if err != nil {
		return err
	}
	var wake string
	if !body.text("wake", &wake) {
		return invalid(`"wake" is required, as the string that the ping had`)
	}
	_, err = h.update(c, func(s *Subscription) error {
		now := h.now()
		if !s.leased(now) || s.Lease.Wake != wake {
			return refuse(http.StatusConflict, "lease_lost", "that wake holds no running lease")
		}
		change(s, now)
		return nil
	})
	if err != nil {
		return err
	}
	return c.answerEmpty(http.StatusNoContent)
}
