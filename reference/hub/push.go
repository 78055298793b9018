package hub

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// storePause is the pause of background work after the store failed.
const storePause = 500 * time.Millisecond

var errNotPushing = errors.New("the subscription has no webhook")

// pushers is the list of subscriptions that may need a pusher. Each gets a goroutine, so a slow receiver delays no other.
type pushers struct {
	mu     sync.Mutex
	wanted map[string]bool
	// leading is false while another replica pushes; relist says that wanted may be incomplete.
	leading, relist bool
	kick            chan struct{}
}

func (p *pushers) changed(change Change) {
	if !change.Pushing && !change.Unknown {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if change.Pushing && p.leading {
		p.wanted[change.Subscription] = true
	}
	p.relist = p.relist || change.Unknown
	nudge(p.kick)
}

func (p *pushers) setLeading(leading bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leading, p.relist = leading, true
}

func (p *pushers) take() (wanted map[string]bool, relist bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted, relist = p.wanted, p.relist
	p.wanted, p.relist = map[string]bool{}, false
	return wanted, relist
}

func (h *Hub) runPushers(ctx context.Context) {
	for ok := true; ok; ok = sleep(ctx, storePause) {
		if err := h.store.Lead(ctx, h.superviseLeading); err != nil && ctx.Err() == nil {
			h.config.Logger.Error("cannot push", "error", err)
		}
	}
}

// superviseLeading keeps one pusher running for each subscription that has a webhook.
func (h *Hub) superviseLeading(ctx context.Context) {
	h.pushers.setLeading(true)
	defer h.pushers.setLeading(false)
	// running says of each pusher whether it was wanted again since it started; it may have been about to end.
	running, ended := map[string]bool{}, make(chan string)
	start := func(id string) {
		_, again := running[id]
		if running[id] = again; !again {
			go func() { h.push(ctx, id); ended <- id }()
		}
	}
	for ctx.Err() == nil {
		wanted, relist := h.pushers.take()
		for id := range wanted {
			start(id)
		}
		if relist && h.eachSubscription(ctx, Listing{Pushing: true}, func(s Subscription) error { start(s.ID); return nil }) != nil {
			sleep(ctx, storePause)
			h.pushers.changed(Change{Unknown: true})
		}
		select {
		case <-ctx.Done():
		case <-h.pushers.kick:
		case id := <-ended:
			again := running[id]
			if delete(running, id); again {
				start(id)
			}
		}
	}
	for range running {
		<-ended
	}
}

// push sends the subscription's wakes, one attempt at a time, for as long as it has a webhook.
func (h *Hub) push(ctx context.Context, id string) {
	update := func(change func(*Subscription) error) (Subscription, error) {
		return h.store.Update(ctx, id, func(s *Subscription) error {
			if !s.Pushing() {
				return errNotPushing
			}
			return change(s)
		})
	}
	for ctx.Err() == nil {
		var d *decision
		s, err := h.store.Subscription(ctx, id)
		if err == nil {
			d, err = h.awaitWake(ctx, &s, time.Now().Add(time.Hour), (*Subscription).decidePush, update)
		}
		switch {
		case errors.Is(err, ErrNotFound) || errors.Is(err, errNotPushing):
			return
		case err != nil && ctx.Err() == nil:
			h.config.Logger.Error("cannot decide on a push", "subscription", id, "error", err)
			sleep(ctx, storePause)
		case err == nil && d.wake != "":
			h.attempt(ctx, d)
		}
	}
}

// attempt sends one ping and records how that went.
func (h *Hub) attempt(ctx context.Context, d *decision) {
	sent := &d.sub
	status, retryAfter, err := h.post(ctx, sent.Webhook, d.ping(sent.Webhook.Topic))
	succeeded, interrupted := status/100 == 2, err != nil && ctx.Err() != nil
	if !succeeded && !interrupted {
		h.config.Logger.Warn("a push failed", "subscription", sent.ID, "wake", d.wake, "status", status, "error", err)
	}
	record := func(s *Subscription) error {
		if succeeded {
			if s.Retry.Wake == d.wake || s.Retry.Wake == "" {
				s.Retry = Retry{}
			}
			return nil
		}
		if s.Lease.Wake == d.wake {
			s.Lease = Lease{}
		}
		if s.Webhook == sent.Webhook && !interrupted {
			s.pushFailed(status == http.StatusGone, retryAfter, h.now())
		}
		return nil
	}
	for {
		// Also while shutting down: otherwise the next start would wait out the lease.
		recording, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		_, err := h.store.Update(recording, sent.ID, record)
		cancel()
		if err == nil || errors.Is(err, ErrNotFound) || !sleep(ctx, storePause) {
			return
		}
	}
}
