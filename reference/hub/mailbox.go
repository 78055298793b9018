package hub

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/pending"
	"github.com/wakespec/wakespec/reference/hub/internal/waiters"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

const defaultWait = 25 * time.Second

var timeoutSyntax = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?s?$`)

func (h *Hub) wait(c *call) error {
	timeout, err := h.timeout(c)
	if err != nil {
		return err
	}
	update := func(change func(*Subscription) error) (Subscription, error) { return h.update(c, change) }
	d, err := h.awaitWake(c.ctx, &c.sub, timeout, (*Subscription).decide, update)
	if err != nil {
		return err
	}
	return h.answerWait(c, d)
}

// answerWait is apart from wait so that its locals are not on the stack of every held wait.
func (h *Hub) answerWait(c *call, d *decision) error {
	if d.wake != "" {
		return c.Answer(http.StatusOK, d.ping(h.baseURL(c)))
	}
	if d.sub.parked() {
		c.Writer.Header().Set("Wake-State", "parked")
	}
	return c.NoContent()
}

func (h *Hub) timeout(c *call) (time.Duration, error) {
	text, given := c.Param("timeout")
	if !given {
		return min(defaultWait, h.config.MaxWait), nil
	}
	if !timeoutSyntax.MatchString(text) {
		return 0, invalidRequest.Errorf("timeout must be seconds, such as 55, 55s or 0.5")
	}
	s, _ := strconv.ParseFloat(strings.TrimSuffix(text, "s"), 64) // out of range gives infinity
	return delay.Seconds(min(s, h.config.MaxWait.Seconds())), nil
}

type (
	rule    func(s *Subscription, backlog pending.Backlog, now time.Time, id string) verdict
	updater func(change func(*Subscription) error) (Subscription, error)
)

// A decision is a verdict, and the state that it was reached on and left.
type decision struct {
	verdict
	sub     Subscription
	pending int
}

func (d *decision) ping(hub string) client.Ping {
	cursor := cursorOf(d.sub.Cursor)
	return client.Ping{Hub: hub, Subscription: d.sub.ID, Cursor: cursor, Pending: d.pending, Wake: d.wake}
}

// awaitWake decides until there is a wake or the timeout has ended. The mailbox and the pusher both wait here.
func (h *Hub) awaitWake(
	ctx context.Context, of *Subscription, timeout time.Duration, decide rule, update updater,
) (*decision, error) {
	deadline := time.Now().Add(timeout)
	search, err := h.search(of)
	if err != nil {
		return nil, err
	}
	d := new(decision)
	return d, h.waiters.Hold(ctx, of.ID, search.Filter, func() (*waiters.Sleep, error) {
		err := h.decideOnce(ctx, d, decide, update)
		pause := time.Until(deadline)
		if err != nil || d.wake != "" || pause <= 0 {
			return nil, err
		}
		if !d.askAt.IsZero() {
			pause = min(pause, d.askAt.Sub(h.now()))
		}
		// Once an event is pending, further ones change no decision.
		return &waiters.Sleep{For: pause, OrEvent: d.pending == 0}, nil
	})
}

// decideOnce decides on a wake and records it, in one atomic step.
func (h *Hub) decideOnce(ctx context.Context, d *decision, decide rule, update updater) (err error) {
	d.sub, err = update(func(s *Subscription) error {
		backlog, err := h.backlog(ctx, s)
		if err != nil {
			return err
		}
		now := h.now()
		d.verdict = decide(s, backlog, now, ids.New("wk_", now))
		d.pending = backlog.Count()
		return ctx.Err() // no wake is spent on a client that has left
	})
	return err
}
