package hub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// anHour is a limit that no check outlasts, so that what it withholds cannot come by the passing of time.
const anHour = 3600

func budget(wakes int, perS float64) object {
	return object{"budget": object{"wakes": wakes, "per_s": perS}}
}

var (
	defaultLimits = merged(object{"batch_window_s": 0, "min_interval_s": 0, "lease_s": 0, "park_after": 10}, budget(120, 3600))
	someLimits    = merged(object{"batch_window_s": 1.5, "min_interval_s": 2.25, "lease_s": 30, "park_after": 4}, budget(7, 90.5))
	lowestLimits  = merged(object{"batch_window_s": 0, "min_interval_s": 0, "lease_s": 0, "park_after": 1}, budget(1, 0.5))
	highestLimits = merged(object{"batch_window_s": 86400, "min_interval_s": 86400, "lease_s": 86400, "park_after": 1_000_000}, budget(1_000_000, 2678400))
)

func limitChecks() []check.Check {
	return append([]check.Check{
		define("limits/shown", "limits-shown", "a subscription shows the limits that it was given, over their whole range", func(h *session) {
			for _, limits := range []object{someLimits, lowestLimits, highestLimits, {"budget": nil}} {
				sub := h.subscribe(limits)
				want := merged(limits, object{"state": "active", "unanswered_wakes": 0})
				expectMembers(sub.made, want, "in the answer that creates it")
				expectMembers(sub.get(), want, "read back")
			}
		}),

		define("limits/defaults", "limits-defaults", "limits that are not given have their defaults", func(h *session) {
			plain := filter(object{"types": list(h.name())})
			expectMembers(h.adopt(h.post("/subscriptions", plain)).get(), defaultLimits, "where no limit is given")
			one := h.post("/subscriptions", merged(plain, object{"lease_s": 5})).need("limits-shown", http.StatusCreated)
			expectMembers(one, merged(defaultLimits, object{"lease_s": 5}), "where only lease_s is given")
		}),

		define("limits/default-budget", "limits-defaults", "the default budget allows 120 wakes", func(h *session) {
			sub := h.adopt(h.post("/subscriptions", merged(filter(object{"types": list(h.name())}), object{"park_after": 1000})).need("limits-shown", http.StatusCreated))
			control := h.subscribe(budget(1, anHour))
			h.emit()
			control.wake()
			control.expectWithheld("budget-enforced")
			h.spread(120, func(int) { Expect(sub.poll()).To(beAPing(), "one of the first 120 waits") })
			Expect(sub.poll()).To(beNoWake(), "the 121st wait")
		}, takes(0.5)),

		define("limits/out-of-range", "limits-range", "a limit out of range is refused, never clamped", func(h *session) {
			sub := h.subscribeShowing(someLimits)
			bad := []object{{"park_after": 0}, {"park_after": 1_000_001}, {"park_after": 1.5}, {"park_after": "3"}, {"park_after": true},
				budget(0, 1), budget(1_000_001, 1), budget(1, 0), budget(1, -1), budget(1, 2678401),
				{"budget": object{"wakes": 1.5, "per_s": 1}}, {"budget": object{"wakes": 1}}, {"budget": object{"per_s": 1}}, {"budget": 5}}
			for _, name := range []string{"batch_window_s", "min_interval_s", "lease_s"} {
				bad = append(bad, object{name: -0.5}, object{name: 86400.5}, object{name: "5"}, object{name: true})
			}
			expectInvalidSubscriptions(h, bad...)
			for _, limit := range bad {
				good := object{"lease_s": 1, "park_after": 1}
				Expect(sub.tryPatch(merged(good, limit))).To(beInvalid(), "a patch with %s", encode(limit))
			}
			expectMembers(sub.get(), someLimits, "after the refused patches")
		}),

		define("limits/patch", "patch-applies", "a patch changes the limits that it names, and no others", func(h *session) {
			sub := h.subscribeShowing(someLimits)
			want := someLimits
			changes := []object{{}}
			for _, limits := range []object{highestLimits, lowestLimits, {"budget": nil}, {"lease_s": 9}} {
				for name, value := range sortedMembers(limits) {
					changes = append(changes, object{name: value})
				}
			}
			for _, change := range changes {
				want = merged(want, change)
				a := sub.tryPatch(change)
				Expect(a).To(haveStatus(200), "a patch with %s", encode(change))
				expectMembers(a, want, "after a patch with "+string(encode(change)))
			}
			expectMembers(sub.get(), want, "read back")
			sub.expectCursor(sub.initial, "after the patches")
		}),

		define("limits/patch-takes-effect", "patch-applies", "a patch applies to the next decision, for a held wait too", func(h *session) {
			sub, control := h.subscribe(), h.subscribe(object{"min_interval_s": anHour})
			h.emit()
			sub.wake()
			control.expectWake("min-interval", "the first wake does not wait")
			control.expectWithheld("min-interval")
			sub.patch(object{"min_interval_s": anHour, "batch_window_s": anHour})
			Expect(sub.poll()).To(beNoWake(), "a wait after a patch that sets limits")
			waiting := sub.hold()
			sub.patch(object{"min_interval_s": 0, "batch_window_s": 0})
			waiting.expectPing("a held wait, after a patch that lifts them")
		}, takes(0.2)),

		define("limits/patch-refused", "patch-refused", "a patch cannot change the filter or the cursor", func(h *session) {
			sub := h.subscribe(object{"lease_s": 30})
			e := h.emit()
			sub.read()
			for _, member := range []object{filter(object{"types": list(h.name("other"))}), {"from": "start"}, {"cursor": e.Seq}, {"wakespec_unknown": 1}} {
				Expect(sub.tryPatch(merged(member, object{"lease_s": 1}))).To(beInvalid(), "a patch with %s", encode(member))
			}
			expectMembers(sub.get(), object{"lease_s": 30}, "after the refused patches")
			sub.expectPending("after the refused patches", e, h.emit())
			sub.patch(object{"lease_s": 1})
		}),

		define("limits/patch-keeps-spent", "patch-keeps-spent", "a patch resets neither the budget, the interval nor the count", func(h *session) {
			spent, interval := h.subscribe(budget(2, anHour)), h.subscribe(object{"min_interval_s": anHour})
			h.emit()
			spent.wake()
			spent.wake()
			interval.expectWake("min-interval", "the first wake does not wait")
			spent.expectWithheld("budget-enforced")
			interval.expectWithheld("min-interval")

			Expect(spent.patch(budget(3, anHour)).UnansweredWakes).To(be(2), "unanswered_wakes after a patch")
			Expect(spent.poll()).To(beAPing(), "a wait after the budget of 2, all spent, became 3")
			Expect(spent.poll()).To(beNoWake(), "one more wait")
			interval.patch(object{"min_interval_s": 2 * anHour})
			Expect(interval.poll()).To(beNoWake(), "a wait after the running interval was patched")
		}),

		define("limits/patch-keeps-lease-and-parking", "patch-keeps-spent", "a patch neither ends a lease nor unparks", func(h *session) {
			leased := h.subscribe(object{"lease_s": anHour})
			parked, _ := h.parked(1)
			leased.wake()
			leased.expectWithheld("lease-holds")

			leased.patch(object{"lease_s": 0})
			Expect(leased.poll()).To(beNoWake(), "a wait after lease_s became 0 during a lease")
			Expect(parked.patch(object{"park_after": 100}).State).To(be("parked"), "the state after park_after was raised")
			Expect(parked.poll()).To(beNoWake(), "a wait after park_after was raised")
		}),

		define("limits/patch-keeps-lease-end", "patch-keeps-spent", "a longer lease_s does not stretch the running lease", func(h *session) {
			h.withRoom(time.Second, func(lease time.Duration) bool {
				sub, control := h.subscribe(object{"lease_s": lease.Seconds()}), h.subscribe(object{"lease_s": lease.Seconds()})
				h.emit()
				control.wake()
				began := time.Now()
				sub.wake()
				if sub.patch(object{"lease_s": 86400}); time.Since(began) >= lease {
					return false
				}
				control.awaitExpiry(lease)
				sub.await(lease, "a wait that outlasts the lease from before the patch")
				return true
			})
		}, takes(1)),

		define("limits/wake-id", "wake-id", "each wake has an id of its own", func(h *session) {
			sub := h.subscribe(object{"lease_s": 0})
			seen := map[string]bool{"": true}
			for range 3 {
				h.emit()
				for range 2 {
					wake := sub.wake().Wake
					if seen[wake] {
						h.Fail("the ping's wake", "an id that no other wake has", string(encode(list(wake))))
					}
					seen[wake] = true
				}
				sub.catchUp()
			}
		}),

		define("limits/wakes-counted", "wake-counted", "unanswered_wakes counts the wakes since the cursor last moved", func(h *session) {
			sub := h.subscribe(object{"lease_s": 0})
			count := func(want int, why string) { expectMembers(sub.get(), object{"unanswered_wakes": want}, why) }
			sub.poll()
			events := h.emitSeveral(2)
			sub.read()
			count(0, "after a 204, two events and a read")
			sub.wake()
			count(1, "after one wake")
			sub.wake()
			sub.ack(sub.initial)
			count(2, "after two wakes and an ack that moved nothing")
			sub.ack(events[0].Seq)
			count(0, "after an ack that moved the cursor")
			sub.wake()
			count(1, "after one more wake")
			sub.patch(object{"min_interval_s": anHour})
			if sub.poll().Status == http.StatusNoContent {
				count(1, "after a wait that a limit held back")
			}
		}),

		define("limits/hold-wakes-only", "limits-hold-wakes-only", "reads, acks and emits go on while limits hold back wakes", func(h *session) {
			for _, limit := range []object{{"batch_window_s": anHour}, {"min_interval_s": anHour}, {"lease_s": anHour}, budget(1, anHour)} {
				sub := h.subscribe(limit)
				first := h.emit()
				sub.poll()
				a := h.post("/events", h.draft())
				Expect(a).To(haveStatus(201), "an emit, with %s", encode(limit))
				Expect(sub.page("", 1)).To(haveStatus(200), "a read, with %s", encode(limit))
				sub.expectPending("with "+string(encode(limit)), first, receipt(a))
				Expect(sub.tryAck(first.Seq)).To(haveStatus(200), "an ack, with %s", encode(limit))
				sub.expectCursor(first.Seq, "after that ack")
			}
		}),
	}, limitClockChecks()...)
}

// subscribeShowing is a step of the set-up: the subscription shows the limits that it was given.
func (h *session) subscribeShowing(limits object) *subscription {
	sub := h.subscribe(limits)
	needMembers(sub.get(), limits, "limits-shown")
	return sub
}

// needMembers is expectMembers for a step of the set-up, which depends on the requirement given.
func needMembers(a *answer, want object, requirement string) {
	for name, value := range sortedMembers(want) {
		wanted, _ := json.Marshal(value)
		if got := as[event](a).member(name); got == nil || !sameJSON(parse(wanted), parse(got), true) {
			a.blocks(requirement, name+" "+string(wanted), cmp.Or(string(got), "nothing"))
		}
	}
}

// expectWake is a step of the set-up: by the requirement given, a wake is due.
func (s *subscription) expectWake(requirement, since string) ping {
	a := s.poll()
	if a.Status != http.StatusOK {
		a.blocks(requirement, "a ping, since "+since, a.summary())
	}
	return as[ping](a)
}

// awaitExpiry is a step of the set-up: a lease of a second or two expires, and the next wake comes.
func (s *subscription) awaitExpiry(lease time.Duration) *answer {
	for deadline := time.Now().Add(lease + s.h.Slack); ; s.h.Sleep(50 * time.Millisecond) {
		a := s.wait(s.h.timeoutFor(time.Until(deadline)))
		if a.Status == http.StatusOK {
			return a
		} else if a.Status != http.StatusNoContent || a.Answered.After(deadline) {
			a.blocks("lease-expires", fmt.Sprintf("a ping once the lease of %v has expired", lease), a.summary())
		}
	}
}

// expectWithheld is a step of the set-up: the limit of the requirement given holds the next wake back.
func (s *subscription) expectWithheld(requirement string) {
	if a := s.poll(); a.Status != http.StatusNoContent {
		a.blocks(requirement, "204, since a limit holds the wake back", a.summary())
	}
}
