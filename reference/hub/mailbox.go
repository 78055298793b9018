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
	timeout, err := h.timeout(c)
	if err != nil {
		return err
	}
	update := func(change func(*Subscription) error) (Subscription, error) { return h.update(c, change) }
	d, err := h.awaitWake(c.ctx, &c.sub, time.Now().Add(timeout), (*Subscription).decide, update)
	switch {
	case err != nil:
		return err
	case d.wake != "":
		return c.answer(http.StatusOK, d.ping(h.baseURL(c.r)))
	case d.sub.parked():
		c.w.Header().Set("Wake-State", "parked")
	}
	return c.answerEmpty(http.StatusNoContent)
}

func (h *Hub) timeout(c *call) (time.Duration, error) {
	text, given := c.param("timeout")
	if !given {
		return min(defaultWait, h.config.MaxWait), nil
	}
	if !timeoutSyntax.MatchString(text) {
		return 0, invalid("timeout must be seconds, such as 55, 55s or 0.5")
	}
	s, _ := strconv.ParseFloat(strings.TrimSuffix(text, "s"), 64) // out of range gives infinity
	return seconds(min(s, h.config.MaxWait.Seconds())), nil
}

type (
	rule    func(s *Subscription, pending backlog, now time.Time, id string) verdict
	updater func(change func(*Subscription) error) (Subscription, error)
)

// A decision is a verdict, and the state that it was reached on and left.
type decision struct {
	verdict
	sub     Subscription
	pending int
}

func (d *decision) ping(hub string) client.Ping {
	return client.Ping{Hub: hub, Subscription: d.sub.ID, Cursor: d.sub.Cursor.cursor(), Pending: d.pending, Wake: d.wake}
}

// decideOnce decides on a wake and records it, in one atomic step.
//
//go:noinline
func (h *Hub) decideOnce(ctx context.Context, d *decision, decide rule, update updater) (err error) {
	d.sub, err = update(func(s *Subscription) error {
		pending, err := h.backlog(ctx, s)
		if err != nil {
			return err
		}
		now := h.now()
		d.verdict, d.pending = decide(s, pending, now, newID("wk_", now)), pending.count()
		return ctx.Err() // no wake is spent on a client that has left
	})
	return err
}

// awaitWake decides until there is a wake or the deadline has passed. With decideOnce not inlined
// it keeps no Subscription on its stack, which halves the stack of a held wait.
func (h *Hub) awaitWake(ctx context.Context, of *Subscription, deadline time.Time, decide rule, update updater) (*decision, error) {
	search, err := h.searches.of(of)
	if err != nil {
		return nil, err
	}
	listener, stop := h.bell.listen(of.ID, search.filter)
	defer stop()
	for d := new(decision); ; {
		// Taken before deciding, so that nothing can slip in between the decision and the sleep.
		onEvent, onChange := listener.onEvent.channel(), listener.onChange.channel()
		err := h.decideOnce(ctx, d, decide, update)
		pause := min(time.Until(deadline), maxSleep)
		if err != nil || d.wake != "" || pause <= 0 {
			return d, err
		}
		if !d.askAt.IsZero() {
			pause = min(pause, d.askAt.Sub(h.now()))
		}
		if d.pending > 0 {
			onEvent = nil // further events change no decision
		}
		select {
		case <-onEvent:
		case <-onChange:
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-h.closing:
			return nil, unavailable("the hub is shutting down")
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
