package mcpserver

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/wakespec/wakespec/internal/mcpevents"
	"github.com/wakespec/wakespec/reference/hub"
)

const (
	maxCallbacks = 16
	// rotationGrace is how long a replaced secret goes on signing.
	rotationGrace = time.Minute
)

// callbacks are the webhooks that clients have subscribed. Wakes are taken for them only while there is one.
type callbacks struct {
	mailbox       *mailbox
	transport     http.RoundTripper
	log           *slog.Logger
	verifications *rate.Limiter
	firstRetry    time.Duration
	// added ends the pause before a retry.
	added      chan struct{}
	delivering sync.WaitGroup

	mu     sync.Mutex
	list   []callback         // the one that subscribed or refreshed last comes first
	expiry *time.Timer        // fires when the first of them expires
	stop   context.CancelFunc // ends the deliveries
	closed bool
}

func newCallbacks(config Config, m *mailbox) *callbacks {
	return &callbacks{
		mailbox:       m,
		transport:     hub.PushTransport(config.AllowPrivateTargets),
		log:           config.Log,
		verifications: rate.NewLimiter(rate.Every(time.Second), 2*maxCallbacks),
		firstRetry:    time.Second,
		added:         make(chan struct{}, 1),
	}
}

// add subscribes a callback or refreshes it, and returns when it expires.
func (c *callbacks) add(ctx context.Context, to callback, lifetime time.Duration) (time.Time, error) {
	same := func(other callback) bool { return other.url == to.url }
	if !slices.ContainsFunc(c.current(), same) {
		if err := c.verify(ctx, to); err != nil {
			return time.Time{}, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.list, same); i >= 0 {
		old := c.list[i]
		to.oldKey, to.oldKeyUntil = old.oldKey, old.oldKeyUntil
		if !bytes.Equal(old.key, to.key) {
			to.oldKey, to.oldKeyUntil = old.key, time.Now().Add(rotationGrace)
		}
		c.list = slices.Delete(c.list, i, i+1)
	}
	if len(c.list) == maxCallbacks {
		return time.Time{}, details{Limit: "subscriptions", Max: maxCallbacks}.errorf(mcpevents.ResourceExhausted,
			"%d callbacks are subscribed, which is the limit", maxCallbacks)
	}
	to.expires = time.Now().Add(lifetime)
	c.list = slices.Insert(c.list, 0, to)
	c.listChanged()
	select {
	case c.added <- struct{}{}:
	default:
	}
	return to.expires, nil
}

func (c *callbacks) verify(ctx context.Context, to callback) error {
	if !c.verifications.Allow() {
		return details{Limit: "verifications"}.errorf(mcpevents.ResourceExhausted,
			"too many new callbacks; try again in a second")
	}
	reason, err := to.verify(ctx, c.transport)
	if err == nil {
		return nil
	}
	c.log.Warn("a callback was not verified", "callback", to.id, "error", err)
	advice := "the server's log has the cause"
	if reason == "connection_refused" {
		advice = "it has to be listening, and at a public address unless the server has --allow-private-targets"
	}
	return details{Reason: reason}.errorf(mcpevents.CallbackEndpointError,
		"the callback was not verified (%s): %s", reason, advice)
}

// remove drops the callbacks that match, and reports whether there were any.
func (c *callbacks) remove(matches func(callback) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.list)
	c.list = slices.DeleteFunc(c.list, matches)
	c.listChanged()
	return len(c.list) < before
}

func (c *callbacks) current() []callback {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.list)
}

// listChanged starts or stops the deliveries, and sets the timer. The caller holds the lock.
func (c *callbacks) listChanged() {
	if c.expiry != nil {
		c.expiry.Stop()
	}
	if len(c.list) == 0 || c.closed {
		if c.stop != nil {
			c.stop()
		}
		c.stop = nil
		return
	}
	first := slices.MinFunc(c.list, func(a, b callback) int { return a.expires.Compare(b.expires) })
	c.expiry = time.AfterFunc(time.Until(first.expires), func() {
		c.remove(func(to callback) bool { return !time.Now().Before(to.expires) })
	})
	if c.stop == nil {
		ctx, stop := context.WithCancel(context.Background())
		c.stop = stop
		c.delivering.Go(func() { c.deliverWakes(ctx) })
	}
}

func (c *callbacks) close() {
	c.mu.Lock()
	c.closed = true
	c.listChanged()
	c.mu.Unlock()
	c.delivering.Wait()
}
