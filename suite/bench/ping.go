package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const pingsPerRound = 20

// measurePings times one emit from when it is sent until the last of the waiters has its ping.
func (r *run) measurePings(ctx context.Context, waiters int) {
	r.say("measuring pings to %d waiting", waiters)
	var samplers []*sampler
	for _, h := range r.hubs {
		c := &waiterGroup{hub: h, eventType: h.eventType(fmt.Sprint("ping", waiters)),
			conns: h.newPool(waiters), parallel: r.Connections}
		defer h.deleteSubscriptions(ctx)
		defer c.conns.close()
		pingAll := func() (time.Duration, error) { return c.pingAll(ctx) }
		samplers = append(samplers, timed(h, c.prepare(ctx), pingAll))
	}
	r.sampleInTurns(ctx, Measurement{Name: "ping", Waiters: waiters, Unit: inMilliseconds}, pingsPerRound, samplers)
}

// A waiterGroup is many subscriptions to one type, each with a connection to wait on.
type waiterGroup struct {
	hub        *hub
	eventType  string
	conns      pool
	subs       []*subscription
	parallel   int
	timeToHold time.Duration // that the hub needs until it holds every wait
}

func (c *waiterGroup) prepare(ctx context.Context) error {
	for deadline := time.Now().Add(5 * time.Minute); len(c.subs) < len(c.conns); {
		sub, err := c.hub.subscribe(ctx, c.eventType, "head")
		if err != nil {
			return err
		}
		c.subs = append(c.subs, sub)
		if time.Now().After(deadline) {
			return fmt.Errorf("the hub made only %d subscriptions in 5 minutes", len(c.subs))
		}
	}
	if err := c.conns.ready(ctx); err != nil {
		return err
	}
	// A client cannot see when the hub begins to hold its wait. That takes about as long as answering one at once.
	start := time.Now()
	err := c.each(func(conn *conn, sub *subscription) error {
		_, err := conn.getNoPing(ctx, sub)
		return err
	})
	c.timeToHold = time.Since(start)*3/2 + 5*time.Millisecond
	return err
}

func (c *waiterGroup) each(do func(*conn, *subscription) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(c.parallel)
	for i := 0; i < len(c.subs) && failed.Err() == nil; i++ {
		group.Go(func() error { return do(c.conns[i], c.subs[i]) })
	}
	return group.Wait()
}

func (c *waiterGroup) pingAll(ctx context.Context) (time.Duration, error) {
	seq, took, err := c.timeOneEmit(ctx)
	if err != nil {
		return 0, err
	}
	return took, c.each(func(conn *conn, sub *subscription) error {
		if c.hub.subscriptionRead {
			if _, err := conn.read(ctx, sub, 1); err != nil {
				return err
			}
		}
		_, err := conn.ack(ctx, sub, seq)
		return err
	})
}

func (c *waiterGroup) timeOneEmit(ctx context.Context) (check.Cursor, time.Duration, error) {
	for i, conn := range c.conns {
		if err := conn.send(ctx, c.hub.get(c.subs[i].path+"/wait?timeout=55")); err != nil {
			return "", 0, err
		}
	}
	var waits errgroup.Group
	answers := make([]answer, len(c.conns))
	var closers []func() error
	for i, conn := range c.conns {
		closers = append(closers, conn.socket.Close)
		waits.Go(func() (err error) {
			answers[i], err = conn.receive()
			return err
		})
	}
	select {
	case <-time.After(c.timeToHold):
	case <-ctx.Done():
	}
	seq, err := c.hub.emitOne(ctx, c.eventType)
	if err != nil {
		for _, closeSocket := range closers {
			_ = closeSocket()
		}
		_ = waits.Wait()
		return "", 0, err
	}
	if err := waits.Wait(); err != nil {
		return "", 0, err
	}
	for _, a := range answers {
		if err := a.expectPing(); err != nil {
			return "", 0, err
		}
	}
	emitted := c.hub.conn.sentAt
	byArrival := func(a, b *conn) int { return a.lastUsed.Compare(b.lastUsed) }
	if slices.MinFunc(c.conns, byArrival).lastUsed.Before(emitted) {
		return "", 0, errors.New("a ping came before its event was emitted")
	}
	return seq, slices.MaxFunc(c.conns, byArrival).lastUsed.Sub(emitted), nil
}
