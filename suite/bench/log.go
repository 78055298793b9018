package bench

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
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
	oldest, rare []cursor // the first page of common events, and this step's rare ones

	newestPage *subscription // to the common type, one page behind the head
	everything *subscription // to the common type, from the start
	rareOnly   *subscription // to the rare type, from the start
	nothing    *subscription // to a type that never comes, from the start
}

type logOperation struct {
	name string
	do   func(context.Context, *growingLog) (time.Duration, error)
}

// Acks come last: they change what is pending.
var logOperations = []logOperation{
	{"read", func(ctx context.Context, l *growingLog) (time.Duration, error) {
		return l.hub.read(ctx, l.hub.control, l.newestPage, pageEvents)
	}},
	{"read-rare", func(ctx context.Context, l *growingLog) (time.Duration, error) {
		return l.hub.read(ctx, l.hub.control, l.rareOnly, pageEvents)
	}},
	{"wait", func(ctx context.Context, l *growingLog) (time.Duration, error) { return l.ping(ctx, l.everything) }},
	{"wait-rare", func(ctx context.Context, l *growingLog) (time.Duration, error) { return l.ping(ctx, l.rareOnly) }},
	{"wait-none", func(ctx context.Context, l *growingLog) (time.Duration, error) {
		a, err := l.hub.control.call(ctx, l.hub.get(l.nothing.path+"/wait?timeout=0"), http.StatusNoContent, nil)
		return a.took, err
	}},
	{"ack", func(ctx context.Context, l *growingLog) (time.Duration, error) {
		return l.ackNext(ctx, l.everything, l.oldest)
	}},
	{"ack-rare", func(ctx context.Context, l *growingLog) (time.Duration, error) {
		return l.ackNext(ctx, l.rareOnly, l.rare)
	}},
}

func (r *run) measureLog(ctx context.Context) {
	logs := make([]growingLog, len(r.hubs))
	failures := make([]error, len(r.hubs))
	for _, size := range r.Sizes {
		for i, h := range r.hubs {
			if logs[i].hub = h; failures[i] == nil && ctx.Err() == nil {
				r.say("filling %s to %d events", h.url, size)
				failures[i] = logs[i].grow(ctx, size, r.Settings)
			}
		}
		for _, operation := range logOperations {
			var contestants []*contestant
			for i, h := range r.hubs {
				contestants = append(contestants, &contestant{role: h.role, err: failures[i], sample: func() (float64, error) {
					took, err := operation.do(ctx, &logs[i])
					return milliseconds(took), err
				}})
			}
			samples := lookupsPerRound
			if strings.HasPrefix(operation.name, "ack") {
				samples = pageEvents / r.Rounds // each uses up an event
			}
			r.compete(ctx, Measurement{Name: operation.name, Events: size, Unit: inMilliseconds}, samples, contestants)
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
			return fmt.Errorf("the log had %d of %d events when the %g s to fill it were over", h.added.Load(), size, s.FillS)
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
	_, err = h.read(ctx, h.control, l.everything, pageEvents) // only what was read may be acked
	return err
}

func (l *growingLog) ping(ctx context.Context, sub *subscription) (time.Duration, error) {
	a, err := l.hub.control.exchange(ctx, l.hub.get(sub.path+"/wait?timeout=0"))
	if err != nil {
		return 0, err
	}
	return a.took, l.hub.control.checkPing(a)
}

func (l *growingLog) ackNext(ctx context.Context, sub *subscription, pending []cursor) (time.Duration, error) {
	return l.hub.ack(ctx, l.hub.control, sub, pending[sub.acks])
}
