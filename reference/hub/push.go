package hub

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/pushers"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/signature"
)

const (
	pushLeaseS  = 300
	maxBackoffS = 3600
	maxURLBytes = 4096
)

var errNotPushing = errors.New("the subscription has no webhook")

func (given *settings) readDelivery(o *object) {
	var mode string
	o.Text("mode", &mode)
	if mode == "poll" {
		given.webhook = &Webhook{}
		return
	}
	if mode != "webhook" {
		o.Reject("mode", `must be "poll" or "webhook"`)
	}
	w := &Webhook{RetryS: 5, MaxAttempts: 12}
	o.Text("url", &w.URL)
	if w.URL == "" || len(w.URL) > maxURLBytes {
		o.Reject("url", "is required, with up to %d bytes", maxURLBytes)
	}
	o.Positive("retry_s", &w.RetryS, maxBackoffS)
	o.Integer("max_attempts", &w.MaxAttempts, 1, 1000)
	if !o.Text("secret", &w.Secret) {
		w.Secret = signature.SecretPrefix + base64.StdEncoding.EncodeToString(ids.Random(32))
		given.madeSecret = w.Secret
	} else if signature.Key(w.Secret) == nil || strings.ContainsAny(w.Secret, "\r\n") {
		o.Reject("secret", "must be %s and the base64 of 24 to 64 bytes", signature.SecretPrefix)
	}
	given.webhook = w
}

// runPushers pushes whenever this replica is the one that leads.
func (h *Hub) runPushers(ctx context.Context) {
	for ok := true; ok; ok = delay.Sleep(ctx, pushers.StorePause) {
		if err := h.store.Lead(ctx, h.pushers.Run); err != nil && ctx.Err() == nil {
			h.config.Logger.Error("cannot push", "error", err)
		}
	}
}

func (h *Hub) listPushing(ctx context.Context, found func(id string)) error {
	return h.eachSubscription(ctx, Listing{Pushing: true}, func(s Subscription) error { found(s.ID); return nil })
}

// push sends the subscription's wakes, one attempt at a time, for as long as it has a webhook.
func (h *Hub) push(ctx context.Context, id string) {
	update := func(change func(*Subscription) error) (Subscription, error) {
		return h.store.Update(ctx, id, func(s *Subscription) error {
			if !s.Pushing() {
				return errNotPushing
			}
			return h.changeAs(byHub, s, change)
		})
	}
	for ctx.Err() == nil {
		var d *decision
		s, err := h.store.Subscription(ctx, id)
		if err == nil {
			d, err = h.awaitWake(ctx, &s, time.Hour, (*Subscription).decidePush, update)
		}
		switch {
		case errors.Is(err, ErrNotFound) || errors.Is(err, errNotPushing):
			return
		case err != nil && ctx.Err() == nil:
			h.config.Logger.Error("cannot decide on a push", "subscription", id, "error", err)
			delay.Sleep(ctx, pushers.StorePause)
		case err == nil && d.wake != "":
			h.attempt(ctx, d)
		}
	}
}

// attempt sends one ping and records how that went.
func (h *Hub) attempt(ctx context.Context, d *decision) {
	sent := &d.sub
	status, retryAfter, err := h.post(ctx, sent.Webhook, d.ping(sent.Webhook.Topic))
	succeeded := status/100 == 2
	interrupted := err != nil && ctx.Err() != nil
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
		_, err := h.store.Update(recording, sent.ID, func(s *Subscription) error { return h.changeAs(byHub, s, record) })
		cancel()
		if err == nil || errors.Is(err, ErrNotFound) || !delay.Sleep(ctx, pushers.StorePause) {
			return
		}
	}
}
