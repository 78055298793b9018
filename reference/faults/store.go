package faults

import (
	"context"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// A storeLayer is a store with some methods replaced. A replacement reaches the store beneath as Store.
// For a method that has no field here, embed hub.Store in a type of its own.
type storeLayer struct {
	hub.Store
	append             func(ctx context.Context, e hub.Event) (hub.Event, bool, error)
	scan               func(ctx context.Context, q hub.Query) (hub.Batch, error)
	createSubscription func(ctx context.Context, s hub.Subscription) error
	update             func(ctx context.Context, id string, change subChange) (hub.Subscription, error)
	bearer             func(ctx context.Context, tokenHash string) (hub.Bearer, error)
	deleteKey          func(ctx context.Context, id string, revoke func(*hub.Subscription)) error
	watch              func(notify func(hub.Change))
}

// store puts a new layer around the hub's store.
func (r *rig) store() *storeLayer {
	s := r.config.Store
	layer := &storeLayer{s, s.Append, s.Scan, s.CreateSubscription, s.Update, s.Bearer, s.DeleteKey, s.Watch}
	r.config.Store = layer
	return layer
}

func (s *storeLayer) Append(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
	return s.append(ctx, e)
}

func (s *storeLayer) Scan(ctx context.Context, q hub.Query) (hub.Batch, error) { return s.scan(ctx, q) }

func (s *storeLayer) CreateSubscription(ctx context.Context, sub hub.Subscription) error {
	return s.createSubscription(ctx, sub)
}

func (s *storeLayer) Update(ctx context.Context, id string, change subChange) (hub.Subscription, error) {
	return s.update(ctx, id, change)
}

func (s *storeLayer) Bearer(ctx context.Context, hash string) (hub.Bearer, error) {
	return s.bearer(ctx, hash)
}

func (s *storeLayer) DeleteKey(ctx context.Context, id string, revoke func(*hub.Subscription)) error {
	return s.deleteKey(ctx, id, revoke)
}

func (s *storeLayer) Watch(notify func(hub.Change)) { s.watch(notify) }

type historyReader = func(ctx context.Context, id string, below int64, limit int) ([]hub.Entry, error)

// An extendedStore is the outermost layer.
type extendedStore struct {
	hub.Store
	history historyReader
}

func (s extendedStore) History(ctx context.Context, id string, below int64, limit int) ([]hub.Entry, error) {
	return s.history(ctx, id, below, limit)
}

// aroundUpdateIf stands in for the hub's change of a subscription, inside the atomic updates that it selects.
func aroundUpdateIf(selects func(context.Context) bool, instead standIn) func(*rig) {
	return func(r *rig) {
		layer := r.store()
		layer.update = func(ctx context.Context, id string, change subChange) (hub.Subscription, error) {
			if !selects(ctx) {
				return layer.Store.Update(ctx, id, change)
			}
			return layer.Store.Update(ctx, id, func(s *hub.Subscription) error { return instead(s, change) })
		}
	}
}

// aroundUpdate selects the updates of a route. With anyRoute it also sees those that no request causes, as in pushes.
func aroundUpdate(on route, instead standIn) func(*rig) {
	return aroundUpdateIf(func(ctx context.Context) bool { return on == anyRoute || during(ctx, on) }, instead)
}

// afterUpdate amends each change of a subscription that the hub has made, before it is stored.
func afterUpdate(on route, amend func(was hub.Subscription, s *hub.Subscription)) func(*rig) {
	return aroundUpdate(on, func(s *hub.Subscription, change subChange) error {
		was := *s
		err := change(s)
		if err == nil {
			amend(was, s)
		}
		return err
	})
}

// onCreate amends each new subscription before it is stored.
func onCreate(amend func(s *hub.Subscription)) func(*rig) {
	return func(r *rig) {
		layer := r.store()
		layer.createSubscription = func(ctx context.Context, s hub.Subscription) error {
			amend(&s)
			return layer.Store.CreateSubscription(ctx, s)
		}
	}
}

func (r *rig) now() time.Time { return r.config.Clock.Now().UTC() }

type (
	// A subChange is the hub's own change of a subscription, inside an atomic update.
	subChange = func(*hub.Subscription) error
	// A standIn runs in place of a subChange.
	standIn = func(s *hub.Subscription, change subChange) error
)

// misreading has the hub work with other limits than those that it stores and shows.
func misreading(amend func(s *hub.Subscription)) standIn {
	return func(s *hub.Subscription, change subChange) error {
		was := *s
		amend(s)
		err := change(s)
		copyLimits(s, was)
		return err
	}
}

func copyLimits(s *hub.Subscription, from hub.Subscription) {
	s.BatchWindowS, s.MinIntervalS, s.LeaseS, s.Budget, s.ParkAfter = from.BatchWindowS, from.MinIntervalS, from.LeaseS, from.Budget, from.ParkAfter
}

// underLease has the hub decide as if that were the lease. Unless the hub starts a new one, the real one stays.
func underLease(lease hub.Lease, s *hub.Subscription, change subChange) error {
	running := s.Lease
	s.Lease = lease
	err := change(s)
	if s.Lease == lease {
		s.Lease = running
	}
	return err
}

type waitBeganKey struct{}

// duringWait stands in for each decision of a wait, and knows the subscription as it was when the wait began.
func (r *rig) duringWait(instead func(began hub.Subscription, s *hub.Subscription, change subChange) error) {
	r.use(before(wait, func(x *exchange) {
		x.Request = x.WithContext(context.WithValue(x.Context(), waitBeganKey{}, x.storedSub()))
	}))
	layer := r.store()
	layer.update = func(ctx context.Context, id string, change subChange) (hub.Subscription, error) {
		began, waiting := ctx.Value(waitBeganKey{}).(hub.Subscription)
		if !waiting {
			return layer.Store.Update(ctx, id, change)
		}
		return layer.Store.Update(ctx, id, func(s *hub.Subscription) error { return instead(began, s, change) })
	}
}

// storedSub returns the subscription in a request's path as it is stored, or the zero one.
func (x *exchange) storedSub() hub.Subscription {
	s, _ := x.rig.config.Store.Subscription(x.Context(), x.id())
	return s
}

// amendSub changes a stored subscription behind the hub's back, if it exists.
func (r *rig) amendSub(ctx context.Context, id string, amend func(*hub.Subscription)) {
	_, _ = r.config.Store.Update(ctx, id, func(s *hub.Subscription) error { amend(s); return nil })
}

// storedSubs lists every subscription.
func (r *rig) storedSubs(ctx context.Context) (all []hub.Subscription, err error) {
	for listing := (hub.Listing{Limit: 1000}); ; {
		page, err := r.config.Store.Subscriptions(ctx, listing)
		if err != nil || len(page) == 0 {
			return all, err
		}
		all, listing.After = append(all, page...), page[len(page)-1].ID
	}
}

// withholdPending answers reads of a subscription with an empty page while a condition holds.
func withholdPending(while func(hub.Subscription) bool) func(*rig) {
	return intercept(readPending, func(x *exchange) *answer {
		if while(x.storedSub()) {
			if shown := x.look(); shown.ok() {
				return reply(http.StatusOK, object{"events": []any{}, "cursor": shown.json()["cursor"]})
			}
		}
		return x.forward()
	})
}

func wasWoken(was hub.Subscription, s *hub.Subscription) bool { return s.Unanswered > was.Unanswered }

func isParked(s hub.Subscription) bool { return s.Parked.Reason != "" }

func (r *rig) isLeased(s hub.Subscription) bool { return r.now().Before(s.Lease.Until) }
