package hub

import (
	"net/http"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func leaseChecks() []check.Check {
	return []check.Check{
		define("coalescing/lease", "lease-holds", "a running lease holds back the next wake", func(h *session) {
			sub, _, _ := h.leased(1)
			Expect(sub.poll()).To(beNoWake(), "a wait during the lease")
			h.emit()
			sub.read()
			sub.ack(sub.initial)
			Expect(sub.poll()).To(beNoWake(), "a wait after a new event, a read and an ack that moved nothing")
		}),

		define("coalescing/lease-lasts", "lease-holds", "a lease lasts for lease_s", func(h *session) {
			const lease = 1500 * time.Millisecond
			sub := h.subscribe(object{"lease_s": lease.Seconds()})
			h.emit()
			h.Sleep(lease / 3) // a lease that began with the event would end early
			began := time.Now()
			sub.wake()
			Expect(sub.awaitExpiry(lease).Answered.Sub(began)).To(lastAtLeast(lease), "the time from one wake to the next")
		}, takes(2)),

		define("coalescing/lease-expires", "lease-expires", "a lease that is left alone expires, and a held wait gets the next wake", func(h *session) {
			sub := h.subscribe(object{"lease_s": 1})
			h.emit()
			sub.wake()
			sub.await(time.Second, "a wait that outlasts the lease")
		}, takes(1)),

		define("coalescing/stale-acks-renew-nothing", "lease-expires", "acks that move nothing cannot keep a lease alive", func(h *session) {
			sub := h.subscribe(object{"lease_s": 1})
			h.emit()
			sub.wake()
			sub.awaitDespite(time.Second, func() { sub.ack(sub.initial) }, "a wait that outlasts the lease of 1 s, with a stale ack every 0.1 s")
		}, takes(1)),

		define("coalescing/lease-not-revived", "lease-expires", "neither a renewal nor an ack revives an expired lease", func(h *session) {
			const lease = 500 * time.Millisecond
			// Only a refused renewal shows an expiry without a new wake, and a late hub may still grant one. So a second is kept in reserve.
			subs := list(h.subscribe(object{"lease_s": lease.Seconds()}), h.subscribe(object{"lease_s": lease.Seconds()}))
			events := h.emitSeveral(2)
			wakes := list(subs[0].wake().Wake, subs[1].wake().Wake)
			h.Sleep(lease + time.Second)
			sub, renewal := subs[0], subs[0].renew(wakes[0])
			if renewal.Status == http.StatusNoContent {
				h.Sleep(h.Slack)
				sub, renewal = subs[1], subs[1].renew(wakes[1])
			}
			Expect(renewal).To(beRefused(409, "lease_lost"), "a renewal long after the lease of 0.5 s")
			sub.read()
			sub.patch(object{"lease_s": anHour}) // so that a lease which came back would stay
			sub.ack(events[0].Seq)
			sub.expectPassed(events[0], "lease-late-ack")
			Expect(sub.poll()).To(beAPing(), "a wait after a late ack that left an event pending")
		}, takes(1.5)),

		define("coalescing/ack-by-ack", "lease-ack-renews", "an agent that acks event by event is not woken twice", func(h *session) {
			sub, events, _ := h.leased(5)
			sub.expectWithheld("lease-holds")
			sub.read()
			for _, e := range events {
				sub.ack(e.Seq)
				Expect(sub.poll()).To(beNoWake(), "a second watcher's wait, after an ack")
			}
		}),

		define("coalescing/ack-renews", "lease-ack-renews", "an ack that leaves work renews the lease", func(h *session) {
			expectRenewal(h, "an ack", func(sub *subscription, _ string, first event) *answer { return sub.tryAck(first.Seq) }, http.StatusOK)
		}, takes(3)),

		define("coalescing/ack-ends-lease", "lease-ack-ends", "an ack that leaves nothing ends the lease", func(h *session) {
			sub, _, wake := h.leased(2)
			sub.expectWithheld("lease-holds")
			h.emit(h.ofType("other"))
			sub.catchUp()
			Expect(sub.renew(wake)).To(beRefused(409, "lease_lost"), "a renewal after the final ack")
			h.emit()
			Expect(sub.poll()).To(beAPing(), "a wait for a new event, after the final ack")
		}),

		define("coalescing/renew", "lease-renew", "renew makes the lease run anew", func(h *session) {
			expectRenewal(h, "a renewal", func(sub *subscription, wake string, _ event) *answer { return sub.renew(wake) }, http.StatusNoContent)
		}, takes(3)),

		define("coalescing/renewals-do-not-add-up", "lease-renew", "many renewals make a lease no longer than one does", func(h *session) {
			h.withRoom(time.Second, func(lease time.Duration) bool {
				sub, control := h.subscribe(object{"lease_s": lease.Seconds()}), h.subscribe(object{"lease_s": lease.Seconds()})
				h.emit()
				control.wake()
				renewed := time.Now()
				wake := sub.wake().Wake
				for range min(3+int(h.Slack/lease), 100) { // added up, they would outlast the slack
					a := sub.renew(wake)
					if a.Status != http.StatusNoContent && a.Answered.Sub(renewed) >= lease-clockGrain {
						return false
					}
					Expect(a).To(haveStatus(204), "a renewal during the lease")
					renewed = a.began
				}
				control.awaitExpiry(lease)
				sub.await(lease, "a wait that outlasts lease_s, after many renewals")
				return true
			})
		}, takes(1)),

		define("coalescing/release", "lease-release", "release ends the lease, and a held wait gets the next wake", func(h *session) {
			sub, events, wake := h.leased(1)
			sub.expectWithheld("lease-holds")
			waiting := sub.hold()
			Expect(sub.release(wake)).To(haveStatus(204), "releasing the lease")
			waiting.expectPing("a held wait, after the release")
			sub.expectPending("after the release", events...)
			expectMembers(sub.get(), object{"unanswered_wakes": 2}, "since a release is no progress")
		}, takes(0.2)),

		define("coalescing/lease-lost", "lease-lost", "only the wake that holds the lease can renew or release it", func(h *session) {
			sub, _, old := h.leased(1)
			other, _, foreign := h.leased(1)
			other.expectWithheld("lease-holds")
			expectLost := func(sub *subscription, wake, why string) {
				Expect(sub.renew(wake)).To(beRefused(409, "lease_lost"), "renewing %s", why)
				Expect(sub.release(wake)).To(beRefused(409, "lease_lost"), "releasing %s", why)
			}
			control, _, wake := h.leased(1)
			control.release(wake).need("lease-release", http.StatusNoContent)
			control.expectWake("lease-release", "the lease was released")
			sub.release(old).need("lease-release", http.StatusNoContent)
			expectLost(sub, old, "a lease that was released")

			current := sub.expectWake("lease-release", "the lease was released").Wake
			expectLost(sub, old, "with an earlier wake")
			expectLost(sub, "never-"+h.Unique, "with a wake that never was")
			if foreign != current {
				expectLost(sub, foreign, "with another subscription's wake")
			}
			Expect(sub.poll()).To(beNoWake(), "a wait after the refusals")
			Expect(other.poll()).To(beNoWake(), "a wait on the other subscription")
			sub.renew(current).need("lease-renew", http.StatusNoContent)

			unleased := h.subscribe(object{"lease_s": 0})
			h.emit()
			expectLost(unleased, unleased.wake().Wake, "where lease_s is 0")
		}),

		define("coalescing/late-ack", "lease-late-ack", "an ack from a wake that lost its lease still counts", func(h *session) {
			sub, events, wake := h.leased(3)
			sub.read()
			sub.release(wake).need("lease-release", http.StatusNoContent)
			for i, why := range []string{"while no lease runs", "while another wake holds the lease"} {
				Expect(sub.tryAck(events[i].Seq)).To(haveStatus(200), "an ack %s", why)
				sub.expectCursor(events[i].Seq, "after an ack "+why)
				sub.poll()
			}
		}),
	}
}

// leased returns a subscription with n pending events, and the wake that holds its lease of an hour.
func (h *session) leased(n int) (*subscription, []event, string) {
	sub := h.subscribe(object{"lease_s": anHour})
	events := h.emitSeveral(n)
	wake := sub.wake().Wake
	if wake == "" {
		h.Blocked("wake-id", "the ping's wake\n"+check.Contrast("an id", "none"))
	}
	return sub, events, wake
}

// expectPassed is a step of the set-up: by the requirement given, the cursor has moved to the event.
func (s *subscription) expectPassed(e event, requirement string) {
	if a := s.get(); as[view](a).Cursor != e.Seq {
		a.blocks(requirement, "the cursor "+string(e.Seq), "the cursor "+string(as[view](a).Cursor))
	}
}

// expectRenewal renews part of the way through a lease, and then times the next wake.
func expectRenewal(h *session, what string, renew func(sub *subscription, wake string, first event) *answer, status int) {
	control, _, _ := h.leased(1)
	control.expectWithheld("lease-holds")
	h.withRoom(2*time.Second, func(lease time.Duration) bool {
		sub := h.subscribe(object{"lease_s": lease.Seconds()})
		events := h.emitSeveral(2)
		sub.read()
		began := time.Now()
		wake := sub.wake().Wake
		h.Sleep(time.Second)
		renewal := renew(sub, wake, events[0])
		if renewal.Answered.Sub(began) >= lease {
			return false
		}
		Expect(renewal).To(haveStatus(status), "%s during the lease", what)
		Expect(sub.await(lease, "a wait that outlasts the renewed lease").Answered.Sub(renewal.began)).To(lastAtLeast(lease), "the time from %s to the next wake", what)
		return true
	})
}
