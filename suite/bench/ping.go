package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const pingsPerRound = 20

// measurePings times one emit from when it is sent until the last of the waiters has its ping.
func (r *run) measurePings(ctx context.Context, waiters int) {
	r.say("measuring pings to %d waiting", waiters)
	var contestants []*contestant
	for _, h := range r.hubs {
		c := &crowd{hub: h, eventType: h.eventType(fmt.Sprint("ping", waiters)), conns: h.newPool(waiters), parallel: r.Connections}
		defer h.deleteSubscriptions(ctx)
		defer c.conns.close()
		contestants = append(contestants, &contestant{role: h.role, err: c.gather(ctx), sample: func() (float64, error) { return c.wake(ctx) }})
	}
	r.compete(ctx, Measurement{Name: "ping", Waiters: waiters, Unit: inMilliseconds}, pingsPerRound, contestants)
}

// A crowd is many subscriptions to one type, each with a connection to wait on.
type crowd struct {
	hub       *hub
	eventType string
	conns     pool
	subs      []*subscription
	parallel  int
	settle    time.Duration
}

func (c *crowd) gather(ctx context.Context) error {
	for deadline := time.Now().Add(5 * time.Minute); len(c.subs) < len(c.conns); {
		sub, err := c.hub.subscribe(ctx, c.eventType, "head")
		if err != nil {
			return err
		}
		if c.subs = append(c.subs, sub); time.Now().After(deadline) {
			return fmt.Errorf("the hub made only %d subscriptions in 5 minutes", len(c.subs))
		}
	}
	if err := c.conns.ready(ctx); err != nil {
		return err
	}
	// No client can see when its wait is held. Holding one is about as much work as answering one at once, so time that.
	start := time.Now()
	err := c.each(func(conn *conn, sub *subscription) error {
		_, err := conn.call(ctx, c.hub.get(sub.path+"/wait?timeout=0"), http.StatusNoContent, nil)
		return err
	})
	c.settle = time.Since(start)*3/2 + 5*time.Millisecond
	return err
}

func (c *crowd) each(do func(*conn, *subscription) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(c.parallel)
	for i := 0; i < len(c.subs) && failed.Err() == nil; i++ {
		group.Go(func() error { return do(c.conns[i], c.subs[i]) })
	}
	return group.Wait()
}

func (c *crowd) wake(ctx context.Context) (float64, error) {
	seq, took, err := c.timeOneEmit(ctx)
	if err != nil {
		return 0, err
	}
	return milliseconds(took), c.each(func(conn *conn, sub *subscription) error {
		if c.hub.subscriptionRead {
			if _, err := c.hub.read(ctx, conn, sub, 1); err != nil {
				return err
			}
		}
		_, err := c.hub.ack(ctx, conn, sub, seq)
		return err
	})
}

func (c *crowd) timeOneEmit(ctx context.Context) (cursor, time.Duration, error) {
	for i, conn := range c.conns {
		if err := conn.send(ctx, c.hub.get(c.subs[i].path+"/wait?timeout=55")); err != nil {
			return "", 0, err
		}
	}
	var waits errgroup.Group
	answers := make([]answer, len(c.conns))
	arrivals := make([]time.Time, len(c.conns))
	var hangUps []func() error
	for i, conn := range c.conns {
		hangUps = append(hangUps, conn.socket.Close)
		waits.Go(func() (err error) {
			answers[i], err = conn.receive()
			arrivals[i] = conn.lastUsed
			return err
		})
	}
	select {
	case <-time.After(c.settle):
	case <-ctx.Done():
	}
	seq, err := c.hub.emitOne(ctx, c.eventType)
	if err != nil {
		for _, hangUp := range hangUps {
			_ = hangUp()
		}
		_ = waits.Wait()
		return "", 0, err
	}
	if err := waits.Wait(); err != nil {
		return "", 0, err
	}
	for i, conn := range c.conns {
		if err := conn.checkPing(answers[i]); err != nil {
			return "", 0, err
		}
	}
	emitted := c.hub.control.sentAt
	if slices.MinFunc(arrivals, time.Time.Compare).Before(emitted) {
		return "", 0, errors.New("a ping came before its event was emitted")
	}
	return seq, slices.MaxFunc(arrivals, time.Time.Compare).Sub(emitted), nil
}
