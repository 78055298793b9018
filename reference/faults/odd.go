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

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

var oddSettings = []variant{
	{"max-wait-55", "", "holds a wait for 55 s at most", func(r *rig) { r.config.MaxWait = 55 * time.Second }},
	{"events-of-64-kib", "", "accepts no event over 64 KiB", func(r *rig) { r.config.MaxEventBytes = 64 << 10 }},
	{"drops-old-events", "", "drops events after 8 days, unless they are pending", func(r *rig) { r.config.Retention = hub.MinRetention }},
	{"least-nesting", "", "refuses data that nests more than 32 levels", tooLarge(func(x *exchange) bool {
		data, _ := x.json()["data"].(json.RawMessage)
		return jsontext.Depth(data) > 32
	})},
	{"least-filters", "", "refuses more than 32 patterns of 255 characters, 16 predicates or 4 KiB of schema", refuses(subscribe, func(x *exchange) bool {
		filter := x.json().child("filter")
		tooMany := func(name string) bool {
			return len(filter.list(name)) > 32 || slices.ContainsFunc(filter.list(name), func(pattern any) bool { return utf8.RuneCountInString(fmt.Sprint(pattern)) > 255 })
		}
		return slices.ContainsFunc([]string{"types", "sources", "subjects"}, tooMany) || len(filter.list("where")) > 16 || len(encode(filter["schema"])) > 4<<10
	})},
	{"smallest-defaults", "", "reads one event and does not wait, unless it is told otherwise",
		before(anyRead+"|"+wait, func(x *exchange) {
			if x.is(wait) && !x.hasParam("timeout") {
				x.setParam("timeout", "0")
			} else if x.is(anyRead) && !x.hasParam("limit") {
				x.setParam("limit", "1")
			}
		})},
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
			for delay.Sleep(ctx, 50*time.Millisecond) && emitOne(ctx) == nil {
			}
		})
	}},
}

var oddTiming = []variant{
	{"latency", "", "takes up to 20 ms longer on the way in, and again on the way out",
		intercept(anyRoute, func(x *exchange) *answer {
			delay.Sleep(x.Context(), rand.N(20*time.Millisecond))
			defer delay.Sleep(x.Context(), rand.N(20*time.Millisecond))
			return x.forward()
		})},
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
		r.use(afterIf(moveClock, succeeded, func(_ *exchange, _ *answer) { moves.Add(1) }))
		r.use(intercept(wait, func(x *exchange) *answer {
			before := moves.Load()
			ctx, end := context.WithCancel(x.Context())
			defer end()
			go func() {
				for delay.Sleep(ctx, 4*lookInterval) && moves.Load() == before {
				}
				end()
			}()
			held := &exchange{x.WithContext(ctx), x.body, x.next, r}
			if a := held.forward(); a.ok() || ctx.Err() == nil {
				return a
			}
			return x.pollNow()
		}))
	}},
}

// lateTimers stretches each limit while the hub decides, and only then, so that the subscription shows what was given.
func lateTimers(r *rig) {
	const late = 700 * time.Millisecond
	r.use(holdTimeoutsFor(late))
	notPatching := func(ctx context.Context) bool { return !during(ctx, patchSub) }
	r.use(aroundUpdateIf(notPatching, func(s *hub.Subscription, change subChange) error {
		was := *s
		for _, limit := range []*float64{&s.BatchWindowS, &s.MinIntervalS, &s.LeaseS, &s.Budget.PerS} {
			if *limit > 0 {
				*limit += late.Seconds()
			}
		}
		err := change(s)
		copyLimits(s, was)
		if s.Retry.NotBefore.After(was.Retry.NotBefore) {
			s.Retry.NotBefore = s.Retry.NotBefore.Add(late)
		}
		return err
	}))
}

// turnsAway refuses some requests, but never the same one twice in a row.
func turnsAway(oneIn int, with func() *answer) func(*rig) {
	return func(r *rig) {
		var refused notebook[bool]
		r.use(intercept(anyRoute, func(x *exchange) *answer {
			hash := fnv.New64a()
			fmt.Fprint(hash, x.Method, x.URL, x.token(), string(x.body))
			request, unlucky := strconv.FormatUint(hash.Sum64()%(1<<16), 16), rand.N(oneIn) == 0
			if again := refused.change(request, func(was bool) bool { return unlucky && !was }); unlucky && !again {
				return with()
			}
			return x.forward()
		}))
	}
}

// The members that economics and filters add to a new subscription.
var (
	limitMembers  = []string{"batch_window_s", "min_interval_s", "lease_s", "budget", "park_after"}
	filterMembers = []string{"subjects", "where", "schema"}
)

var oddProfiles = []variant{
	{"core-only", "", "offers core alone", coreOnly},
	{"open", "", "asks for no token, and so has no capabilities profile", (*rig).open},
	{"required-only", "", "offers the three required profiles and no other", func(r *rig) {
		r.dropPush()
		r.dropFilters()
		r.dropHistory()
		r.dropRecovery()
	}},
	{"without-economics", "", "has tokens and filters, but no economics and so no push", (*rig).dropEconomics},
	{"without-history", "", "has recovery, but no history", (*rig).dropHistory},
	{"without-recovery", "", "has history, but no recovery", (*rig).dropRecovery},
	{"no-test-clock", "", "has no test clock", func(r *rig) { r.config.TestClock = false }},
}

func coreOnly(r *rig) {
	r.open()
	r.config.Durable = false
	r.dropEconomics()
	r.dropFilters()
}

// dropProfile stops claiming a profile, and refuses and hides the members that it adds to a part of a subscription.
func (r *rig) dropProfile(profile string, part func(sub object) object, members ...string) {
	r.use(editAnswer(getInfo, func(info object) { unclaim(info, profile) }))
	r.use(refuses(subscribe+"|"+patchSub, func(x *exchange) bool { return slices.ContainsFunc(members, part(x.json()).has) }))
	r.use(editSubs(func(sub object) {
		for _, name := range members {
			delete(part(sub), name)
		}
	}))
}

func wholeSub(sub object) object { return sub }

func (r *rig) dropFilters() {
	r.dropProfile("filters", func(sub object) object { return sub.child("filter") }, filterMembers...)
}

func (r *rig) dropPush() { r.dropProfile("push", wholeSub, "delivery") }

func (r *rig) dropHistory() {
	r.dropProfile("history", wholeSub, "held")
	r.dropRoutes(readHistory + "|" + outcome)
}

func (r *rig) dropRecovery() {
	r.dropProfile("recovery", wholeSub, "name", "after", "since")
	r.use(before(listSubs, func(x *exchange) { x.setParam("name") }))
	r.dropRoutes(pause + "|" + resolve)
}

func (r *rig) dropRoutes(on route) {
	r.use(intercept(on, func(x *exchange) *answer { return x.another(http.MethodGet, "/no-such-route", nil).forward() }))
}

func (r *rig) dropEconomics() {
	r.dropPush()
	r.dropHistory()
	r.dropRecovery()
	r.dropProfile("economics", wholeSub, slices.Concat(limitMembers, []string{"state", "unanswered_wakes", "parked"})...)
	r.use(aroundUpdate(wait, func(s *hub.Subscription, change subChange) error {
		was := *s
		s.Budget, s.Unanswered, s.Parked = client.Budget{}, 0, hub.Parking{}
		err := change(s)
		*s = was // a ping leaves no trace
		return err
	}))
	r.use(after(wait, func(_ *exchange, a *answer) {
		a.header.Del("Wake-State")
		a.edit(func(ping object) { delete(ping, "wake") })
	}))
	r.dropRoutes(patchSub + "|" + renew + "|" + release + "|" + resume + "|" + skip + "|" + deadLetters)
}
