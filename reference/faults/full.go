package faults

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/wakespec/wakespec/reference/hub"
)

// smallRoom is more than a whole run takes, and quick to fill.
const smallRoom = 96 << 20

// fullFaults show only on a hub that has no room left.
var fullFaults = []variant{
	{"full-hub-fails", "log-full", "answers 500 where it has no room for an event",
		whenFull(emit, func(*exchange) *answer { return refusal(http.StatusInternalServerError, "internal") })},
	{"full-hub-loses-letter", "log-full", "lets a skip move the cursor where it has no room for the dead letter",
		whenFull(skip, func(x *exchange) *answer {
			return x.another(http.MethodPost, "/subscriptions/"+x.id()+"/ack", x.json()).forward()
		})},
	{"full-hub-loses-key", "log-full", "hands out a key that it had no room for",
		whenFull(createKey, func(*exchange) *answer {
			return reply(http.StatusCreated, object{"id": "key_lost", "role": "subscriber", "token": "wake_lost_for_lack_of_room"})
		})},
	{"full-hub-loses-outcome", "log-full", "answers 204 to an outcome that it has no room for",
		insteadOnceFull(outcome, func(*exchange) *answer { return reply(http.StatusNoContent, nil) })},
	{"full-hub-revokes-and-refuses", "log-full", "deletes a key, and answers 507 for lack of room for the rest",
		insteadOnceFull(deleteKey, func(x *exchange) *answer {
			x.forward()
			return refusal(http.StatusInsufficientStorage, "log_full")
		})},
	{"full-hub-evicts", "log-full", "drops the events that are pending for nobody before it answers 507",
		onceFull(readLog, func(x *exchange, page object) {
			subs, _ := x.rig.storedSubs(x.Context())
			isWanted := func(s hub.Subscription) bool { return slices.Contains(s.Filter.Types, x.param("types")) }
			if !slices.ContainsFunc(subs, isWanted) {
				page["events"] = []any{}
			}
		})},
	{"full-hub-keeps-refused-start", "log-full", "begins a replay where one began that it had no room for",
		keepsRefusedStart},
	{"full-hub-loses-data", "log-full", "keeps the rows of its events once it is full, and loses their data",
		onceFull(readLog, func(_ *exchange, page object) {
			for _, event := range page.children("events") {
				delete(event, "data")
			}
		})},
	{"full-hub-evicts-subscription", "log-full", "deletes its oldest subscription where it has no room for a new one",
		evictsOldest(subscribe, oldestSubscription)},
	{"full-hub-evicts-key", "log-full", "deletes its oldest key where it has no room for a new one",
		evictsOldest(createKey, oldestKey)},
	{"full-hub-evicts-letters", "log-full", "empties its lists of dead letters once it has had no room for an event",
		onceFull(deadLetters, func(_ *exchange, list object) { list["dead_letters"] = []any{} })},
	{"dies-of-kept-filters", "keeps-serving", "never frees a filter, and runs out of memory",
		diesOfKeptFilters},
	{"ring-buffer", "log-full", "drops its oldest events, pending or not, once it has taken 96 MiB", dropsOldestEvents},
}

// hasLittleRoom replaces the store, whichever that was: no real one can be filled quickly.
func hasLittleRoom(r *rig) {
	r.config.Store = hub.NewMemoryStore(smallRoom)
	r.config.Retention = hub.MinRetention // so that moving the clock makes room again
	r.history = r.config.Store.(hub.ExtendedStore).History
}

// whenFull gives another answer in place of a route's 507.
func whenFull(on route, instead func(*exchange) *answer) func(*rig) {
	return func(r *rig) {
		r.use(hasLittleRoom)
		r.use(afterIf(on, hasStatus(http.StatusInsufficientStorage), func(x *exchange, a *answer) { *a = *instead(x) }))
	}
}

// noticeFull returns what tells whether the hub has had no room for an event.
func (r *rig) noticeFull() (wasFull func() bool) {
	var full atomic.Bool
	r.use(whenFull(emit, func(*exchange) *answer {
		full.Store(true)
		return refusal(http.StatusInsufficientStorage, "log_full")
	}))
	return full.Load
}

// onceFull changes a route's answers from the first 507 on.
func onceFull(on route, change func(x *exchange, body object)) func(*rig) {
	return func(r *rig) {
		wasFull := r.noticeFull()
		r.use(editAnswerTo(on, func(x *exchange, body object) {
			if wasFull() {
				change(x, body)
			}
		}))
	}
}

// insteadOnceFull answers a route in the hub's stead from the first 507 on.
func insteadOnceFull(on route, instead func(*exchange) *answer) func(*rig) {
	return func(r *rig) {
		wasFull := r.noticeFull()
		r.use(intercept(on, func(x *exchange) *answer {
			if wasFull() {
				return instead(x)
			}
			return x.forward()
		}))
	}
}

// evictsOldest deletes what oldest gives the path of, and still refuses.
func evictsOldest(on route, oldest func(*exchange) string) func(*rig) {
	return whenFull(on, func(x *exchange) *answer {
		x.another(http.MethodDelete, oldest(x), nil).forward()
		return refusal(http.StatusInsufficientStorage, "log_full")
	})
}

func oldestSubscription(x *exchange) (path string) {
	subs, _ := x.rig.config.Store.Subscriptions(x.Context(), hub.Listing{Limit: 1})
	for _, s := range subs {
		path = "/subscriptions/" + s.ID
	}
	return path
}

func oldestKey(x *exchange) (path string) {
	keys, _ := x.rig.config.Store.Keys(x.Context(), "", 1)
	for _, k := range keys {
		path = "/keys/" + k.ID
	}
	return path
}

func diesOfKeptFilters(r *rig) {
	var kept atomic.Int64
	r.use(diesOf(func(x *exchange) bool { return x.is(subscribe) && kept.Add(int64(len(x.body))) > smallRoom }))
}

func keepsRefusedStart(r *rig) {
	r.use(hasLittleRoom)
	var refused atomic.Int64
	layer := r.store()
	layer.createSubscription = func(ctx context.Context, s hub.Subscription) error {
		s.Cursor = max(s.Cursor, hub.Seq(refused.Load()))
		err := layer.Store.CreateSubscription(ctx, s)
		if errors.Is(err, hub.ErrFull) {
			refused.Store(int64(s.Cursor))
		}
		return err
	}
	r.use(editAnswerTo(subscribe, func(x *exchange, made object) {
		if made.has("id") {
			made["pending"] = x.another(http.MethodGet, "/subscriptions/"+made.text("id"), nil).forward().json()["pending"]
		}
	}))
}

func dropsOldestEvents(r *rig) {
	var taken atomic.Int64
	var overwritten atomic.Int64
	layer := r.store()
	layer.append = func(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
		stored, added, err := layer.Store.Append(ctx, e)
		if taken.Add(int64(len(e.JSON))) < smallRoom {
			overwritten.Store(int64(stored.Seq))
		}
		return stored, added, err
	}
	layer.scan = func(ctx context.Context, q hub.Query) (hub.Batch, error) {
		if taken.Load() >= smallRoom {
			q.After = max(q.After, hub.Seq(overwritten.Load()))
		}
		return layer.Store.Scan(ctx, q)
	}
}
