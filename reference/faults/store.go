package faults

import (
	"context"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// A storeLayer is a store with some methods replaced. A replacement reaches the store beneath as Store.
// For a method that has no field here, embed hub.Store in a type of its own.
type storeLayer struct {
	hub.Store
	append             func(ctx context.Context, e hub.Event) (hub.Event, bool, error)
	scan               func(ctx context.Context, q hub.Query) (hub.Batch, error)
	events             func(ctx context.Context, seqs []hub.Seq) ([]hub.Event, error)
	createSubscription func(ctx context.Context, s hub.Subscription) error
	subscription       func(ctx context.Context, id string) (hub.Subscription, error)
	update             func(ctx context.Context, id string, change func(*hub.Subscription) error) (hub.Subscription, error)
	watch              func(notify func(hub.Change))
}

// store puts a new layer around the hub's store.
func (r *rig) store() *storeLayer {
	s := r.config.Store
	layer := &storeLayer{s, s.Append, s.Scan, s.Events, s.CreateSubscription, s.Subscription, s.Update, s.Watch}
	r.config.Store = layer
	return layer
}

func (s *storeLayer) Append(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
	return s.append(ctx, e)
}

func (s *storeLayer) Scan(ctx context.Context, q hub.Query) (hub.Batch, error) { return s.scan(ctx, q) }

func (s *storeLayer) Events(ctx context.Context, seqs []hub.Seq) ([]hub.Event, error) {
	return s.events(ctx, seqs)
}

func (s *storeLayer) CreateSubscription(ctx context.Context, sub hub.Subscription) error {
	return s.createSubscription(ctx, sub)
}

func (s *storeLayer) Subscription(ctx context.Context, id string) (hub.Subscription, error) {
	return s.subscription(ctx, id)
}

func (s *storeLayer) Update(ctx context.Context, id string, change func(*hub.Subscription) error) (hub.Subscription, error) {
	return s.update(ctx, id, change)
}

func (s *storeLayer) Watch(notify func(hub.Change)) { s.watch(notify) }

// aroundUpdate stands in for the hub's change of a subscription, inside the atomic update. With anyRoute it
// also sees the updates that no request causes, such as those of pushes.
func (r *rig) aroundUpdate(on route, instead func(s *hub.Subscription, change func(*hub.Subscription) error) error) {
	layer := r.store()
	layer.update = func(ctx context.Context, id string, change func(*hub.Subscription) error) (hub.Subscription, error) {
		if on != anyRoute && !during(ctx, on) {
			return layer.Store.Update(ctx, id, change)
		}
		return layer.Store.Update(ctx, id, func(s *hub.Subscription) error { return instead(s, change) })
	}
}

// afterUpdate amends each change of a subscription that the hub has made, before it is stored.
func (r *rig) afterUpdate(on route, amend func(was hub.Subscription, s *hub.Subscription)) {
	r.aroundUpdate(on, func(s *hub.Subscription, change func(*hub.Subscription) error) error {
		was := *s
		err := change(s)
		if err == nil {
			amend(was, s)
		}
		return err
	})
}

// onCreate amends each new subscription before it is stored.
func (r *rig) onCreate(amend func(s *hub.Subscription)) {
	layer := r.store()
	layer.createSubscription = func(ctx context.Context, s hub.Subscription) error {
		amend(&s)
		return layer.Store.CreateSubscription(ctx, s)
	}
}

func (r *rig) now() time.Time { return r.config.Clock.Now().UTC() }

// pause reports whether it ran to its end.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
