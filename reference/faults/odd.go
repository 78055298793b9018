package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/wakespec/wakespec/reference/hub"
)

// oddHubs use the freedoms that the standard gives. Those that rewrite bodies as text come last, as they have to in a stack.
func oddHubs() []variant {
	return slices.Concat(oddProfiles(), oddSettings(), oddTiming(), oddPages(), oddAnswers(), oddCursors(), oddTransport())
}

func oddSettings() []variant {
	return []variant{
		{"max-wait-55", "", "holds a wait for 55 s at most", func(r *rig) { r.config.MaxWait = 55 * time.Second }},
		{"events-of-64-kib", "", "accepts no event over 64 KiB", func(r *rig) { r.config.MaxEventBytes = 64 << 10 }},
		{"drops-old-events", "", "drops events after 8 days, unless they are pending", func(r *rig) { r.config.Retention = hub.MinRetention }},
		{"least-nesting", "", "refuses data that nests more than 32 levels", refusesWith(http.StatusRequestEntityTooLarge, "too_large", emit, func(x *exchange) bool {
			data, _ := x.json()["data"].(json.RawMessage)
			return nesting(data) > 32
		})},
		{"least-filters", "", "refuses more than 32 patterns of 255 characters, 16 predicates or 4 KiB of schema", refuses(subscribe, func(x *exchange) bool {
			filter := x.json().child("filter")
			tooMany := func(name string) bool {
				return len(filter.list(name)) > 32 || slices.ContainsFunc(filter.list(name), func(pattern any) bool { return utf8.RuneCountInString(fmt.Sprint(pattern)) > 255 })
			}
			return slices.ContainsFunc([]string{"types", "sources", "subjects"}, tooMany) || len(filter.list("where")) > 16 || len(encode(filter["schema"])) > 4<<10
		})},
		{"smallest-defaults", "", "reads one event and does not wait, unless it is told otherwise", func(r *rig) {
			r.before(anyRead+"|"+wait, func(x *exchange) {
				if x.is(wait) && !x.hasParam("timeout") {
					x.setParam("timeout", "0")
				} else if x.is(anyRead) && !x.hasParam("limit") {
					x.setParam("limit", "1")
				}
			})
		}},
		{"busy-log", "", "begins with 20,000 events of other people, who keep emitting", func(r *rig) {
			var count atomic.Int64
			emitOne := func(ctx context.Context) error {
				n := count.Add(1)
				e := hub.Event{ID: fmt.Sprint(n), Source: "neighbour", Type: fmt.Sprint("neighbour.", n%7), Received: r.now()}
				e.JSON = encode(object{"specversion": "1.0", "id": e.ID, "source": e.Source, "type": e.Type, "time": e.Received})
				_, _, err := r.config.Store.Append(ctx, e)
				return err
			}
			r.atStart(func() (err error) {
				for err == nil && count.Load() < 20_000 {
					err = emitOne(r.life)
				}
				return err
			})
			r.inBackground(func(ctx context.Context) {
				for pause(ctx, 50*time.Millisecond) && emitOne(ctx) == nil {
				}
			})
		}},
	}
}

func oddTiming() []variant {
	return []variant{
		{"latency", "", "takes up to 20 ms longer on the way in, and again on the way out", func(r *rig) {
			r.on(anyRoute, func(x *exchange) *answer {
				pause(x.Context(), rand.N(20*time.Millisecond))
				defer pause(x.Context(), rand.N(20*time.Millisecond))
				return x.forward()
			})
		}},
		{"late-timers", "", "is 0.7 s late for every timeout, limit, lease and retry", lateTimers},
		{"occasional-429", "", "turns one request in 40 away with 429, for a second", turnsAway(40, func() *answer {
			a := refusal(http.StatusTooManyRequests, "rate_limited")
			a.header.Set("Retry-After", "1")
			return a
		})},
		{"occasional-503", "", "has a proxy that turns one request in 60 away with 503, HTML and a date", turnsAway(60, func() *answer {
			later := time.Now().Add(time.Second).UTC().Format(http.TimeFormat)
			return &answer{http.StatusServiceUnavailable, http.Header{"Content-Type": {"text/html"}, "Retry-After": {later}}, []byte("<h1>Back soon</h1>")}
		})},
		{"clock-ends-waits", "", "ends every held wait when the test clock moves", func(r *rig) {
			var moves atomic.Int64
			r.after(moveClock, func(_ *exchange, a *answer) {
				if a.ok() {
					moves.Add(1)
				}
			})
			r.on(wait, func(x *exchange) *answer {
				before := moves.Load()
				ctx, end := context.WithCancel(x.Context())
				defer end()
				go func() {
					for pause(ctx, 4*glance) && moves.Load() == before {
					}
					end()
				}()
				held := &exchange{x.WithContext(ctx), x.body, x.next}
				if a := held.forward(); a.ok() || ctx.Err() == nil {
					return a
				}
				return x.pollNow()
			})
		}},
	}
}

// lateTimers stretches each limit while the hub decides, and only then, so that the subscription shows what was given.
func lateTimers(r *rig) {
	const late = 700 * time.Millisecond
	r.holdTimeoutsFor(late)
	layer := r.store()
	layer.update = func(ctx context.Context, id string, change func(*hub.Subscription) error) (hub.Subscription, error) {
		if during(ctx, patchSub) {
			return layer.Store.Update(ctx, id, change)
		}
		return layer.Store.Update(ctx, id, func(s *hub.Subscription) error {
			was := *s
			for _, limit := range []*float64{&s.BatchWindowS, &s.MinIntervalS, &s.LeaseS, &s.Budget.PerS} {
				if *limit > 0 {
					*limit += late.Seconds()
				}
			}
			err := change(s)
			s.BatchWindowS, s.MinIntervalS, s.LeaseS, s.Budget = was.BatchWindowS, was.MinIntervalS, was.LeaseS, was.Budget
			if s.Retry.NotBefore.After(was.Retry.NotBefore) {
				s.Retry.NotBefore = s.Retry.NotBefore.Add(late)
			}
			return err
		})
	}
}

// turnsAway refuses some requests, but never the same one twice in a row.
func turnsAway(oneIn int, with func() *answer) func(*rig) {
	return func(r *rig) {
		var refused notebook[bool]
		r.on(anyRoute, func(x *exchange) *answer {
			hash := fnv.New64a()
			fmt.Fprint(hash, x.Method, x.URL, x.token(), string(x.body))
			request, unlucky := strconv.FormatUint(hash.Sum64()%(1<<16), 16), rand.N(oneIn) == 0
			if again := refused.change(request, func(was bool) bool { return unlucky && !was }); unlucky && !again {
				return with()
			}
			return x.forward()
		})
	}
}
