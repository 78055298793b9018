package mcpserver

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/watcher"
)

const (
	waitTimeout = 30 * time.Second
	// lookEvery is the shortest time between two requests for a wake.
	lookEvery = 500 * time.Millisecond
	// Each pause is four times the one before, so the attempts take about 6 minutes.
	maxAttempts  = 6
	longestPause = 5 * time.Minute
)

// deliverWakes hands each wake to a callback, until ctx ends.
func (c *callbacks) deliverWakes(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		next := time.Now().Add(lookEvery)
		w, err := c.mailbox.take(ctx, waitTimeout)
		switch {
		case Refused(err):
			c.terminate(ctx, err)
		case err == nil:
			failures = 0
		case ctx.Err() == nil:
			failures++
			pause := watcher.Backoff(failures)
			if refusal, ok := errors.AsType[*client.Error](err); ok {
				pause = max(pause, refusal.RetryAfter)
			}
			c.log.Warn("could not ask the hub for a wake", "error", err, "retry_in", pause.Round(time.Millisecond))
			next = time.Now().Add(pause)
		}
		if w != nil && !c.deliver(ctx, w) {
			c.mailbox.release(ctx, w)
		}
		select {
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
		}
	}
}

// A delivery is one wake on its way. Its maps are by the id of a callback.
type delivery struct {
	*wake
	messageIDs map[string]string
	notBefore  map[string]time.Time
	declined   map[string]bool
}

// deliver reports whether the wake is settled. A retry is no new wake, and costs nothing of the budget.
func (c *callbacks) deliver(ctx context.Context, w *wake) bool {
	d := delivery{w, map[string]string{}, map[string]time.Time{}, map[string]bool{}}
	select {
	case <-c.added: // from before this wake
	default:
	}
	for attempt, pause := 1, c.firstRetry; !c.offer(ctx, d); attempt, pause = attempt+1, 4*pause {
		if attempt == maxAttempts {
			c.log.Error("no callback took the wake; its events stay pending", "wake", w.event.EventID)
			return false
		}
		select {
		case <-time.After(pause):
		case <-c.added:
		case <-ctx.Done():
			return false
		}
		if !c.mailbox.stillDue(ctx, w) {
			break
		}
	}
	return true
}

// offer tries the callbacks in turn, and reports whether one took the wake or all have declined it.
// Only one gets it, because the budget counts one run of an agent for each wake.
func (c *callbacks) offer(ctx context.Context, d delivery) bool {
	list, declined := c.current(), 0
	for _, to := range list {
		if !d.declined[to.id] && !time.Now().Before(d.notBefore[to.id]) && c.attempt(ctx, d, to) {
			return true
		}
		if d.declined[to.id] {
			declined++
		}
	}
	return declined > 0 && declined == len(list)
}

func (c *callbacks) attempt(ctx context.Context, d delivery, to callback) bool {
	if d.messageIDs[to.id] == "" {
		d.messageIDs[to.id] = "msg_" + rand.Text()
	}
	log := c.log.With("wake", d.event.EventID, "callback", to.id)
	got, err := to.post(ctx, c.transport, d.messageIDs[to.id], d.event)
	switch {
	case got.status/100 == 2:
		log.Info("woke a callback", "pending", d.ping.Pending)
		return true
	case err == nil:
		log.Warn("a callback did not take a wake", "status", got.status)
		d.declined[to.id] = got.status == http.StatusGone || got.status == http.StatusRequestEntityTooLarge
		d.notBefore[to.id] = time.Now().Add(min(got.retryAfter, longestPause))
	case ctx.Err() == nil:
		log.Warn("a callback did not take a wake", "error", err)
	}
	return false
}

// terminate drops every callback, and tells it that no more wakes will come.
func (c *callbacks) terminate(ctx context.Context, cause error) {
	notice := envelope{Type: "terminated", Error: hubError(cause)}
	c.log.Error("dropping the callbacks", "error", notice.Error.Message)
	for _, to := range c.current() {
		// A client that misses this learns the same from its next refresh.
		_, _ = to.post(ctx, c.transport, "msg_terminated_"+rand.Text(), notice)
	}
	c.remove(func(callback) bool { return true })
}
