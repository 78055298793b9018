package faults

import (
	"context"
	"net/http"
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
	{"ring-buffer", "log-full", "makes room by dropping its oldest events, pending or not", dropsOldestEvents},
}

// whenFull gives the hub a small store, and another answer in place of a route's 507.
func whenFull(on route, instead func(*exchange) *answer) func(*rig) {
	return func(r *rig) {
		r.config.Store = hub.NewMemoryStore(smallRoom)
		r.history = r.config.Store.(hub.ExtendedStore).History
		r.use(afterIf(on, hasStatus(http.StatusInsufficientStorage), func(x *exchange, a *answer) { *a = *instead(x) }))
	}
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
