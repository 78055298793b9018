package bench

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	pageEvents      = 100
	lookupsPerRound = 200
	minStep         = 500 // room for the oldest, the rare and the newest page
)

// A growingLog brings a hub's log from one size to the next. Nearly all its events have one common type;
// a page of events of a rare type is spread evenly over each step.
type growingLog struct {
	hub          *hub
	err          error          // why it could not grow
	oldest, rare []check.Cursor // the first page of common events, and this step's rare ones

	newestPage *subscription // to the common type, one page behind the head
	everything *subscription // to the common type, from the start
	rareOnly   *subscription // to the rare type, from the start
	nothing    *subscription // to a type that never comes, from the start
}

type logOperation struct {
	name string
	do   func() (time.Duration, error)
}

// operations ends with the acks, since they change what is pending.
func (l *growingLog) operations(ctx context.Context) []logOperation {
	c := l.hub.conn
	return []logOperation{
		{"read", func() (time.Duration, error) { return c.read(ctx, l.newestPage, pageEvents) }},
		{"read-rare", func() (time.Duration, error) { return c.read(ctx, l.rareOnly, pageEvents) }},
		{"wait", func() (time.Duration, error) { return c.getPing(ctx, l.everything) }},
		{"wait-rare", func() (time.Duration, error) { return c.getPing(ctx, l.rareOnly) }},
		{"wait-none", func() (time.Duration, error) { return c.getNoPing(ctx, l.nothing) }},
		{"ack", func() (time.Duration, error) { return c.ack(ctx, l.everything, l.oldest[l.everything.acks]) }},
		{"ack-rare", func() (time.Duration, error) { return c.ack(ctx, l.rareOnly, l.rare[l.rareOnly.acks]) }},
	}
}

func (r *run) measureLog(ctx context.Context) {
	var logs []*growingLog
	for _, h := range r.hubs {
		logs = append(logs, &growingLog{hub: h})
	}
	for _, size := range r.Sizes {
		for _, l := range logs {
			if l.err == nil && ctx.Err() == nil {
				r.say("filling %s to %d events", l.hub.url, size)
				l.err = l.grow(ctx, size, r.Settings)
			}
		}
		for i, operation := range logs[0].operations(ctx) {
			var samplers []*sampler
			for _, l := range logs {
				samplers = append(samplers, timed(l.hub, l.err, l.operations(ctx)[i].do))
			}
			samples := lookupsPerRound
			if strings.HasPrefix(operation.name, "ack") {
				samples = pageEvents / r.Rounds // each uses up an event
			}
			m := Measurement{Name: operation.name, Events: size, Unit: inMilliseconds}
			r.sampleInTurns(ctx, m, samples, samplers)
		}
		for _, h := range r.hubs {
			h.deleteSubscriptions(ctx)
		}
	}
}

func (l *growingLog) grow(ctx context.Context, size int, s Settings) (err error) {
	h := l.hub
	common, rare := h.eventType("common"), h.eventType(fmt.Sprint("rare", size))
	p := h.newPool(s.Connections)
	defer p.close()
	deadline := time.Now().Add(seconds(s.FillS))
	fill := func(count int) error {
		_, err := h.emitMany(ctx, p, common, count, deadline)
		if err == nil && time.Now().After(deadline) {
			return fmt.Errorf("the log had %d of %d events when the %g s to fill it were over",
				h.added.Load(), size, s.FillS)
		}
		return err
	}

	// Cursors cannot be ordered, so the events that will be acked are emitted one at a time.
	for len(l.oldest) < pageEvents {
		seq, err := h.emitOne(ctx, common)
		if err != nil {
			return err
		}
		l.oldest = append(l.oldest, seq)
	}
	for l.rare = nil; len(l.rare) < pageEvents; {
		room := size - pageEvents - int(h.added.Load())
		if err := fill(room/(pageEvents-len(l.rare)) - 1); err != nil {
			return err
		}
		seq, err := h.emitOne(ctx, rare)
		if err != nil {
			return err
		}
		l.rare = append(l.rare, seq)
	}
	if l.newestPage, err = h.subscribe(ctx, common, "head"); err != nil {
		return err
	}
	if err := fill(pageEvents); err != nil {
		return err
	}
	if l.rareOnly, err = h.subscribe(ctx, rare, "start"); err != nil {
		return err
	}
	if l.nothing, err = h.subscribe(ctx, h.eventType("never"), "start"); err != nil {
		return err
	}
	if l.everything, err = h.subscribe(ctx, common, "start"); err != nil || !h.subscriptionRead {
		return err
	}
	_, err = h.conn.read(ctx, l.everything, pageEvents) // only what was read may be acked
	return err
}

func (c *conn) getPing(ctx context.Context, sub *subscription) (time.Duration, error) {
	a, err := c.exchange(ctx, c.hub.get(sub.path+"/wait?timeout=0"))
	if err != nil {
		return 0, err
	}
	return a.took, a.expectPing()
}

func (c *conn) getNoPing(ctx context.Context, sub *subscription) (time.Duration, error) {
	a, err := c.call(ctx, c.hub.get(sub.path+"/wait?timeout=0"), http.StatusNoContent, nil)
	return a.took, err
}
