package hub

import (
	"net/http"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// parkAfter is the park_after of the subscriptions that parked returns.
const parkAfter = 2

func parkingChecks() []check.Check {
	return []check.Check{
		define("parking/after-exactly", "park-after", "the wake after park_after unanswered ones is withheld, and the subscription parks", func(h *session) {
			for _, limit := range []int{1, 3} {
				sub := h.subscribe(object{"park_after": limit})
				h.emit()
				sub.driveToParking(limit)
			}
		}),

		define("parking/held-wait-parks", "park-after", "a held wait parks the subscription when the last lease expires", func(h *session) {
			sub, control := h.subscribe(object{"park_after": 1, "lease_s": 0.5}), h.subscribe(object{"lease_s": 0.5})
			h.emit()
			control.wake()
			sub.wake()
			var a *answer
			parked := h.eventually(func() bool {
				a = sub.wait(time.Second)
				Expect(a).To(beNoWake(), "a wait after the one wake that park_after allows")
				return sub.view().State == "parked"
			})
			control.awaitExpiry(time.Second / 2)
			Expect(parked).To(be(true), "whether the subscription parked")
		}, takes(1)),

		define("parking/not-before", "park-not-before", "a subscription parks only when it would otherwise be woken once more", func(h *session) {
			idle := h.subscribe(object{"park_after": 2})
			h.emit()
			for n := 1; n <= 2; n++ {
				Expect(idle.poll()).To(beAPing(), "wait %d, with a park_after of 2", n)
			}
			h.emit()
			Expect(idle.view().State).To(be("active"), "the state after the last allowed wake, while nobody waits")
			for requirement, limit := range sortedMembers(map[string]object{"lease-holds": {"lease_s": anHour}, "min-interval": {"min_interval_s": anHour}, "budget-enforced": budget(1, anHour)}) {
				sub, control := h.subscribe(limit, object{"park_after": 1}), h.subscribe(limit)
				h.emit()
				control.expectWake(requirement, "the first wake does not wait")
				control.expectWithheld(requirement)
				sub.wake()
				sub.poll()
				Expect(sub.view().State).To(be("active"), "the state after a wait that %s held back", encode(limit))
			}
		}),

		define("parking/progress-prevents", "park-not-before", "an agent that makes progress is never parked", func(h *session) {
			sub := h.subscribe(object{"park_after": 2})
			events := h.emitSeveral(4)
			sub.read()
			for _, e := range events {
				for range 2 {
					Expect(sub.poll()).To(beAPing(), "one of two waits between acks, with a park_after of 2")
				}
				sub.ack(e.Seq)
			}
			sub.poll()
			Expect(sub.view().State).To(be("active"), "the state")
		}),

		define("parking/shown", "park-shown", "a parked subscription says why, since when, and which event blocks", func(h *session) {
			sub := h.subscribe(object{"park_after": parkAfter})
			events := h.emitSeveral(3)
			sub.read()
			sub.ack(events[0].Seq)
			sub.driveToParking(parkAfter)

			a := sub.get()
			expectMembers(a, object{"parked": object{"reason": "no_progress", "blocking": object{"id": events[1].ID}}}, "of a parked subscription")
			parked := as[view](a).Parked
			Expect(parked.Blocking.Seq).To(be(events[1].Seq), "the blocking event's seq")
			expectHubTime(h, parked.At, "parked.at")

			h.Sleep(1100 * time.Millisecond) // a hub may keep whole seconds
			sub.poll()
			if later := sub.view().Parked; later != nil && !later.At.Equal(parked.At) {
				h.Fail("parked.at, after a second and another wait", parked.At.Format(time.RFC3339Nano)+", as before", later.At.Format(time.RFC3339Nano))
			}
		}, takes(1.1)),

		define("parking/keeps-events", "park-keeps-events", "events accumulate while it is parked, and do not unpark it", func(h *session) {
			sub, events := h.parked(2)
			events = append(events, h.emitSeveral(3)...)
			Expect(sub.page("", 1)).To(haveStatus(200), "a read while it is parked")
			sub.expectPending("while it is parked", events...)
			Expect(sub.poll()).To(beNoWake(), "a wait after new events and a read")
			expectMembers(sub.get(), object{"state": "parked", "pending": len(events)}, "after new events and a read")
		}),

		define("parking/wait", "park-wait", "a wait on a parked subscription is held, and its 204 says parked", func(h *session) {
			sub, _ := h.parked(1)
			for _, timeout := range []time.Duration{time.Second, 0} {
				a := sub.wait(timeout)
				Expect(a).To(beNoWake(), "a wait on a parked subscription")
				Expect(a.took()).To(lastAtLeast(timeout), "the time until its 204")
				Expect(a.ResponseHeader.Get("Wake-State")).To(be("parked"), "its Wake-State")
			}
			active, leased := h.subscribe(), h.subscribe(object{"lease_s": anHour, "park_after": 1})
			Expect(active.poll().ResponseHeader.Get("Wake-State")).To(be(""), "the Wake-State of an active subscription")
			h.emit()
			leased.wake()
			if a := leased.poll(); leased.view().State == "active" {
				Expect(a.ResponseHeader.Get("Wake-State")).To(be(""), "the Wake-State where only a lease holds the wake back")
			}
		}, takes(1)),

		define("parking/unpark-by-ack", "unpark-ack", "an ack that moves the cursor unparks, and no other", func(h *session) {
			sub, events := h.parked(2)
			sub.read()
			Expect(sub.ack(sub.initial).State).To(be("parked"), "the state after an ack that moved nothing")
			expectUnparked(sub, "an ack", func() *answer { return sub.tryAck(events[0].Seq) }, events[1:])
		}, takes(0.2)),

		unparksAnyReason("ack", func(sub *subscription, oldest event) *answer { return sub.tryAck(oldest.Seq) }),
		unparksAnyReason("resume", func(sub *subscription, _ event) *answer { return sub.resume() }),
		unparksAnyReason("skip", func(sub *subscription, oldest event) *answer { return sub.trySkip(oldest.Seq) }),

		define("parking/unpark-by-resume", "unpark-resume", "resume unparks and leaves the cursor", func(h *session) {
			sub, events := h.parked(2)
			expectUnparked(sub, "resume", sub.resume, events)
			sub.expectCursor(sub.initial, "after resume")
		}, takes(0.2)),

		define("parking/unpark-by-skip", "unpark-skip", "a skip unparks", func(h *session) {
			sub, events := h.parked(2)
			expectUnparked(sub, "a skip", func() *answer { return sub.trySkip(events[0].Seq) }, events[1:])
		}, takes(0.2)),

		define("parking/skip-ends-lease", "unpark-skip", "a skip ends the lease and clears the count", func(h *session) {
			sub, events, _ := h.leased(2)
			sub.expectWithheld("lease-holds")
			Expect(sub.skip(events[0].Seq).UnansweredWakes).To(be(0), "unanswered_wakes after a skip")
			Expect(sub.poll()).To(beAPing(), "a wait after the skip")
		}),

		define("parking/resume-active", "resume-active", "resume changes nothing on an active subscription", func(h *session) {
			sub, events, _ := h.leased(1)
			sub.expectWithheld("lease-holds")
			a := sub.resume()
			Expect(a).To(haveStatus(200), "resume")
			expectMembers(a, object{"state": "active", "unanswered_wakes": 1}, "after resume")
			Expect(sub.poll()).To(beNoWake(), "a wait during the lease")
			sub.expectPending("after resume", events...)
		}),
	}
}

func unparksAnyReason(how string, unpark func(sub *subscription, oldest event) *answer) check.Check {
	return define("parking/"+how+"-for-any-reason", "unpark-"+how, how+" also unparks what a revocation or a failed push has parked", func(h *session) {
		tried := false
		expectActive := func(sub *subscription, reason string) {
			tried = true
			pending := sub.pages(1).first(1)
			if len(pending) == 0 {
				h.Blocked("park-keeps-events", "a read while it is parked\n"+check.Contrast("the pending events", "none"))
			}
			a := unpark(sub, pending[0])
			Expect(a).To(haveStatus(200), "%s, on a subscription that is parked as %s", how, reason)
			Expect(as[view](a).State).To(be("active"), "the state after %s, where the reason was %s", how, reason)
			Expect(as[view](a).Parked == nil).To(be(true), "whether parked is gone after %s, where the reason was %s", how, reason)
		}
		if h.claims(spec.Capabilities) {
			owner := h.subscriberKey()
			sub := h.as(owner.Token).subscribe().as(h.token)
			h.emitSeveral(2)
			h.revoke(owner)
			needMembers(sub.get(), object{"state": "parked"}, "revocation-parks")
			expectActive(sub, "revoked")
			Expect(sub.poll()).To(beAPing(), "a wait after %s, where the reason was revoked", how)
		}
		if sub := h.parkedByPush(); sub != nil {
			expectActive(sub, "delivery_failed")
		}
		h.onlyIf(tried)
	}, when("the hub has capabilities, or parks after a failed push"))
}

// parkedByPush returns a subscription that a failed push has parked, or nil. It blames nothing,
// since a fault in the optional push profile must not leave a required one incomplete.
func (h *session) parkedByPush() *subscription {
	if !h.Hub.ReachesCallback {
		return nil
	}
	r := h.receiver()
	made := h.post("/subscriptions", h.request(r.delivery(object{"max_attempts": 1})))
	if made.Status != http.StatusCreated {
		return nil
	}
	sub := h.adopt(made)
	h.emit()
	a := r.within(h.Slack)
	if a == nil {
		return nil
	}
	a.answer(500)
	if !h.eventually(func() bool { return sub.view().State == "parked" }) {
		return nil
	}
	return sub
}

// parked returns a subscription that has parked with n pending events.
func (h *session) parked(n int) (*subscription, []event) {
	sub := h.subscribe(object{"park_after": parkAfter})
	events := h.emitSeveral(n)
	sub.driveToParking(parkAfter)
	return sub, events
}

// driveToParking leaves as many wakes unanswered as park_after allows, and asks for one more.
func (s *subscription) driveToParking(limit int) {
	for range limit {
		if a := s.poll(); a.Status != http.StatusOK {
			a.blocks("park-not-before", "a ping, since park_after is not reached", a.summary())
		}
	}
	s.expectWithheld("park-after")
	if a := s.get(); as[view](a).State != "parked" {
		a.blocks("park-after", `the state "parked"`, "the state "+string(as[event](a).member("state")))
	}
}

// expectUnparked asserts a clean return: the held wait gets its wake, and the count starts from nothing.
func expectUnparked(sub *subscription, how string, unpark func() *answer, pending []event) {
	waiting := sub.hold()
	a := unpark()
	Expect(a).To(haveStatus(200), how)
	Expect(as[view](a).State).To(be("active"), "the state after %s", how)
	waiting.expectPing("a held wait, after " + how)
	if state := waiting.result().ResponseHeader.Get("Wake-State"); state == "parked" {
		waiting.result().blocks("park-wait", "a ping without Wake-State: parked", "one with it")
	}
	v := sub.view()
	Expect(v.Parked == nil).To(be(true), "whether parked is gone after %s", how)
	Expect(v.UnansweredWakes).To(be(1), "unanswered_wakes after %s and one wake", how)
	sub.expectPending("after "+how, pending...)
	Expect(sub.poll()).To(beAPing(), "the second of the two wakes that park_after allows anew")
	sub.expectWithheld("park-after")
}

// expectHubTime asserts that a time is the present by the hub's own clock, which may differ from ours.
func expectHubTime(h *session, at time.Time, what string) {
	now, _ := time.Parse(time.RFC3339, h.operator().readBack(h.draft()).Time)
	if now.Sub(at).Abs() > time.Hour {
		h.Fail(what, "about "+now.Format(time.RFC3339)+", the time that the hub gives a new event", at.Format(time.RFC3339))
	}
}
