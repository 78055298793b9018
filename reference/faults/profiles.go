package faults

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// laterProfiles lists the faults of every profile but core.
func laterProfiles() []variant {
	return slices.Concat(limitFaults(), timingFaults(), leaseFaults(), parkingFaults(), skipFaults(),
		accessFaults(), keyFaults(), revocationFaults(), filterProfileFaults(),
		pushSetupFaults(), pushFaults(), pushRetryFaults(), durabilityFaults())
}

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
	r.before(wait, func(x *exchange) {
		x.Request = x.WithContext(context.WithValue(x.Context(), waitBeganKey{}, r.subOf(x)))
	})
	layer := r.store()
	layer.update = func(ctx context.Context, id string, change subChange) (hub.Subscription, error) {
		began, waiting := ctx.Value(waitBeganKey{}).(hub.Subscription)
		if !waiting {
			return layer.Store.Update(ctx, id, change)
		}
		return layer.Store.Update(ctx, id, func(s *hub.Subscription) error { return instead(began, s, change) })
	}
}

// subOf returns the subscription in a request's path as it is stored, or the zero one.
func (r *rig) subOf(x *exchange) hub.Subscription {
	s, _ := r.config.Store.Subscription(x.Context(), x.id())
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
func (r *rig) withholdPending(while func(hub.Subscription) bool) {
	r.on(readPending, func(x *exchange) *answer {
		if while(r.subOf(x)) {
			if shown := x.showSub(); shown.ok() {
				return reply(http.StatusOK, object{"events": []any{}, "cursor": shown.json()["cursor"]})
			}
		}
		return x.forward()
	})
}

// showSub gets the subscription in the request's path.
func (x *exchange) showSub() *answer {
	return x.another(http.MethodGet, "/subscriptions/"+x.id(), nil).forward()
}

func wasWoken(was hub.Subscription, s *hub.Subscription) bool { return s.Unanswered > was.Unanswered }

func isParked(s hub.Subscription) bool { return s.Parked.Reason != "" }

func (r *rig) isLeased(s hub.Subscription) bool { return r.now().Before(s.Lease.Until) }

func spanOf(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
