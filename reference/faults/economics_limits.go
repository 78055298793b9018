package faults

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

var timedLimits = []string{"batch_window_s", "min_interval_s", "lease_s"}

var limitFaults = []variant{
	{"limits-shown-whole", "limits-shown", "shows durations cut to whole seconds", editSubs(func(sub object) {
		for _, name := range timedLimits {
			sub[name] = math.Floor(sub.number(name))
		}
	})},
	{"no-default-budget", "limits-defaults", "gives a subscription no budget unless it asks for one",
		defaults(subscribe, "budget", nil)},
	{"default-budget-for-show", "limits-defaults", "shows the default budget and does not enforce it",
		aroundUpdate(wait, misreading(func(s *hub.Subscription) {
			if s.Budget == (client.Budget{Wakes: 120, PerS: 3600}) {
				s.Budget = client.Budget{}
			}
		}))},
	{"patch-clamps", "limits-range", "clamps a patched duration that is out of range",
		editRequest(patchSub, func(body object) {
			for _, name := range timedLimits {
				if _, isNumber := body[name].(json.Number); isNumber {
					body[name] = min(max(body.number(name), 0), 86400)
				}
			}
		})},
	{"patch-zeroes-unnamed", "patch-applies", "sets a batch window that a patch does not name to zero",
		defaults(patchSub, "batch_window_s", 0)},
	{"patch-misses-held-waits", "patch-applies", "holds a wait under the limits from when it began", func(r *rig) {
		r.duringWait(func(began hub.Subscription, s *hub.Subscription, change subChange) error {
			return misreading(func(s *hub.Subscription) { copyLimits(s, began) })(s, change)
		})
	}},
	{"patch-drops-filter", "patch-refused", "answers 200 to a patch of the filter, and ignores it",
		editRequest(patchSub, func(body object) { delete(body, "filter") })},
	{"patch-half-applied", "patch-refused", "applies the rest of a patch that it refuses for its cursor",
		after(patchSub, func(x *exchange, _ *answer) {
			if x.json().has("cursor") {
				x.edit(func(body object) { delete(body, "cursor") })
				x.forward()
			}
		})},
	{"patch-refills-budget", "patch-keeps-spent", "opens a new window of the budget on each patch",
		afterUpdate(patchSub, func(_ hub.Subscription, s *hub.Subscription) { s.Window = hub.Window{} })},
	{"patch-stretches-lease", "patch-keeps-spent", "applies a longer lease_s to the lease that is running", func(r *rig) {
		r.use(afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if r.isLeased(was) && s.LeaseS > was.LeaseS {
				s.Lease.Until = s.Lease.Until.Add(delay.Seconds(s.LeaseS - was.LeaseS))
			}
		}))
	}},
	{"patch-unparks", "patch-keeps-spent", "unparks a subscription whose park_after is raised",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if s.ParkAfter > was.ParkAfter {
				s.Parked = hub.Parking{}
			}
		})},
	{"wake-id-from-cursor", "wake-id", "names a wake that holds no lease after the cursor",
		after(wait, func(x *exchange, a *answer) {
			if a.status == http.StatusOK && x.storedSub().LeaseS == 0 {
				a.edit(func(ping object) { ping["wake"] = "wk_" + ping.text("cursor") })
			}
		})},
	{"idle-wait-counted", "wake-counted", "counts a wait that found nothing pending as a wake",
		after(wait, func(x *exchange, a *answer) {
			if a.status == http.StatusNoContent && x.look().json().number("pending") == 0 {
				x.amendSub(func(s *hub.Subscription) { s.Unanswered++ })
			}
		})},
	{"stale-ack-clears-count", "wake-counted", "takes an ack that moves nothing for an answer",
		afterUpdate(ack, func(_ hub.Subscription, s *hub.Subscription) { s.Unanswered = 0 })},
	{"batch-holds-reads", "limits-hold-wakes-only", "hides a batch from reads until its wake",
		withholdPending(func(s hub.Subscription) bool { return s.BatchWindowS > 0 && s.LastWake.IsZero() })},
}

var timingFaults = []variant{
	{"wake-check-then-act", "wake-atomic", "checks lease and interval in one step, and records the wake in another",
		checksThenActs(func(s hub.Subscription) bool { return s.LeaseS > 0 || s.MinIntervalS > 0 },
			func(checked hub.Subscription, s *hub.Subscription) {
				s.LastWake, s.Lease = checked.LastWake, checked.Lease
			})},
	{"budget-check-then-act", "wake-atomic", "checks the budget in one step, and spends its last wake in another",
		checksThenActs(func(s hub.Subscription) bool { return s.Budget.Wakes-s.Window.Spent == 1 },
			func(checked hub.Subscription, s *hub.Subscription) { s.Window = checked.Window })},
	{"batch-window-ignored", "batch-window", "stores the batch window and wakes at once",
		aroundUpdate(wait, misreading(func(s *hub.Subscription) { s.BatchWindowS = 0 }))},
	{"batch-by-event-time", "batch-window", "counts the batch window from the time that the producer gave", func(r *rig) {
		layer := r.store()
		layer.append = func(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
			if given, err := time.Parse(time.RFC3339, gjson.GetBytes(e.JSON, "time").Str); err == nil {
				e.Received = given
			}
			return layer.Store.Append(ctx, e)
		}
	}},
	{"batch-debounced", "batch-not-extended", "starts the batch window anew with each event", batchDebounced},
	{"ack-ends-interval", "min-interval", "forgets the previous wake once it is answered",
		movedAck(func(_ hub.Subscription, s *hub.Subscription) { s.LastWake = time.Time{} })},
	{"interval-in-minutes", "min-interval", "takes min_interval_s for minutes",
		misreadsLimits(func(s *hub.Subscription) { s.MinIntervalS *= 60 })},
	{"interval-from-creation", "min-interval", "has the first wake wait for the interval", func(r *rig) {
		r.use(onCreate(func(s *hub.Subscription) { s.LastWake = r.now() }))
	}},
	{"asking-restarts-interval", "min-interval", "starts the interval anew with each wait that it holds back",
		after(wait, func(x *exchange, a *answer) {
			if a.status == http.StatusNoContent && !x.storedSub().LastWake.IsZero() {
				x.amendSub(func(s *hub.Subscription) { s.LastWake = x.rig.now() })
			}
		})},
	{"budget-one-over", "budget-enforced", "allows one wake more than the budget",
		aroundUpdate(wait, misreading(func(s *hub.Subscription) {
			if s.Budget.Wakes > 0 {
				s.Budget.Wakes++
			}
		}))},
	{"ack-refunds-budget", "budget-enforced", "charges the budget only for wakes that go unanswered",
		afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			s.Window.Spent = max(0, s.Window.Spent-(was.Unanswered-s.Unanswered))
		})},
	{"budget-window-from-creation", "budget-enforced", "opens the budget's first window when the subscription is created", func(r *rig) {
		r.use(onCreate(func(s *hub.Subscription) { s.Window.Opened = r.now() }))
	}},
	{"budget-in-minutes", "budget-reopens", "takes per_s for minutes",
		misreadsLimits(func(s *hub.Subscription) { s.Budget.PerS *= 60 })},
	{"budget-expiry-refreshed", "budget-reopens", "puts off the end of the budget's window with each wake",
		afterUpdate(wait, func(was hub.Subscription, s *hub.Subscription) {
			if wasWoken(was, s) {
				s.Window.Opened = s.LastWake
			}
		})},
}

// checksThenActs has a wait in a state decide by what it saw a moment ago, though another was woken in between.
func checksThenActs(state condition, restore func(checked hub.Subscription, s *hub.Subscription)) func(*rig) {
	const gap = 100 * time.Millisecond
	return func(r *rig) {
		layer := r.store()
		layer.update = func(ctx context.Context, id string, change subChange) (hub.Subscription, error) {
			checked, err := layer.Subscription(ctx, id)
			if err != nil || !during(ctx, wait) || !state(checked) {
				return layer.Store.Update(ctx, id, change)
			}
			delay.Sleep(ctx, gap)
			return layer.Store.Update(ctx, id, func(s *hub.Subscription) error {
				if s.LastWake.After(checked.LastWake) {
					restore(checked, s)
				}
				return change(s)
			})
		}
	}
}

func batchDebounced(r *rig) {
	r.use(aroundUpdate(wait, misreading(func(s *hub.Subscription) {
		if s.BatchWindowS == 0 {
			return
		}
		batch, _ := r.config.Store.Scan(r.life, hub.Query{After: s.Cursor, Limit: 1000, By: hub.ByType, Patterns: s.Filter.Types})
		if events := batch.Events; len(events) > 0 {
			s.BatchWindowS += events[len(events)-1].Received.Sub(events[0].Received).Seconds()
		}
	})))
}

var leaseFaults = []variant{
	{"lease-ignored", "lease-holds", "grants leases and wakes regardless",
		aroundUpdate(wait, func(s *hub.Subscription, change subChange) error { return underLease(hub.Lease{}, s, change) })},
	{"lease-cut-short", "lease-holds", "ends a wake's lease after half of lease_s",
		aroundUpdate(wait, misreading(func(s *hub.Subscription) { s.LeaseS /= 2 }))},
	{"lease-in-minutes", "lease-expires", "takes lease_s for minutes",
		aroundUpdate(wait, misreading(func(s *hub.Subscription) { s.LeaseS *= 60 }))},
	{"ack-revives-lease", "lease-expires", "renews a lease on an ack although it has expired", func(r *rig) {
		r.use(afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if s.Cursor != was.Cursor && s.Lease.Wake != "" {
				s.Lease.Until = r.now().Add(delay.Seconds(s.LeaseS))
			}
		}))
	}},
	{"any-ack-ends-lease", "lease-ack-renews", "ends the lease with the first ack, though work is left",
		movedAck(func(_ hub.Subscription, s *hub.Subscription) { s.Lease = hub.Lease{} })},
	{"ack-does-not-renew", "lease-ack-renews", "lets the lease run out under an agent that keeps acking",
		afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if s.Lease.Wake != "" {
				s.Lease = was.Lease
			}
		})},
	{"final-ack-keeps-lease", "lease-ack-ends", "keeps the lease running after everything was acked",
		afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if s.Lease.Wake == "" {
				s.Lease = was.Lease
			}
		})},
	{"renew-does-nothing", "lease-renew", "answers 204 to a renewal and lets the lease run out",
		afterUpdate(renew, func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })},
	{"renewals-add-up", "lease-renew", "adds lease_s to the lease's end rather than to the present",
		afterUpdate(renew, func(was hub.Subscription, s *hub.Subscription) {
			s.Lease.Until = was.Lease.Until.Add(delay.Seconds(s.LeaseS))
		})},
	{"patched-lease-not-renewed", "lease-renew", "refuses to renew a lease once a patch has changed lease_s",
		func(r *rig) {
			var outdated notebook[string] // the wake that held the lease
			r.use(afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
				if s.LeaseS != was.LeaseS {
					outdated.swap(s.ID, s.Lease.Wake)
				}
			}))
			isOutdated := func(s hub.Subscription) bool { return hasLease(s) && outdated.get(s.ID) == s.Lease.Wake }
			lost := func(*exchange) *answer { return refusal(http.StatusConflict, "lease_lost") }
			r.use(answersIf(renew, isOutdated, lost))
		}},
	{"release-does-nothing", "lease-release", "answers 204 to a release and keeps the lease",
		afterUpdate(release, func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })},
	{"anyone-releases", "lease-lost", "releases the running lease whichever wake asks",
		before(release, func(x *exchange) {
			x.edit(func(body object) {
				if body.text("wake") != "" {
					body["wake"] = x.storedSub().Lease.Wake
				}
			})
		})},
	{"lost-lease-unreported", "lease-lost", "answers 204 to the renewal of a lease that another wake has taken over",
		after(renew, func(x *exchange, a *answer) {
			if a.code() == "lease_lost" && x.rig.isLeased(x.storedSub()) {
				*a = *reply(http.StatusNoContent, nil)
			}
		})},
	{"late-ack-dropped", "lease-late-ack", "treats the lease as a lock, and drops an ack that comes after it", func(r *rig) {
		r.use(afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if was.LeaseS > 0 && was.Unanswered > 0 && !r.isLeased(was) {
				*s = was
			}
		}))
	}},
}
