package hub

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func leaseSpecs() {
	It("a running lease holds back the next wake", Check("lease", "lease-holds"), func(ctx SpecContext) {
		hub := Connect(ctx)
		sub, _, _ := hub.Leased(1)
		Expect(sub.Poll()).To(BeNoWake(), "a wait during the lease")
		hub.Emit()
		sub.Read()
		sub.Ack(sub.Initial)
		Expect(sub.Poll()).To(BeNoWake(), "a wait after a new event, a read and an ack that moved nothing")
	})

	It("a lease lasts for lease_s", Check("lease-lasts", "lease-holds"), Takes(2), func(ctx SpecContext) {
		hub := Connect(ctx)
		const lease = 1500 * time.Millisecond
		sub := hub.SubscribeAndEmit(Lease(lease.Seconds()))
		hub.Sleep(lease / 3) // a lease that began with the event would end early
		began := time.Now()
		sub.TakeWake()
		next := sub.NeedLeaseExpiry(lease)
		Expect(next.Answered.Sub(began)).To(LastAtLeast(lease), "the time from one wake to the next")
	})

	It("a lease that is left alone expires, and a held wait gets the next wake",
		Check("lease-expires", "lease-expires"), Takes(1), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.SubscribeAndEmit(Lease(1))
			sub.TakeWake()
			sub.ExpectWake(time.Second, "a wait that outlasts the lease")
		})

	It("acks that move nothing cannot keep a lease alive",
		Check("stale-acks-renew-nothing", "lease-expires"), Takes(1), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.SubscribeAndEmit(Lease(1))
			sub.TakeWake()
			sub.ExpectWakeDespite(time.Second, func() { sub.Ack(sub.Initial) },
				"a wait that outlasts the lease of 1 s, with a stale ack every 0.1 s")
		})

	It("neither a renewal nor an ack revives an expired lease",
		Check("lease-not-revived", "lease-expires"), Takes(1.5), func(ctx SpecContext) {
			hub := Connect(ctx)
			const lease = 500 * time.Millisecond
			// Only a refused renewal shows an expiry without a new wake, and a late hub may still grant one.
			// So a second subscription is kept in reserve.
			sub, reserve := hub.Subscribe(Lease(lease.Seconds())), hub.Subscribe(Lease(lease.Seconds()))
			events := hub.EmitSeveral(2)
			wake, reserveWake := sub.TakeWake().Wake, reserve.TakeWake().Wake
			hub.Sleep(lease + time.Second)
			renewal := sub.Renew(wake)
			if renewal.Status == 204 {
				hub.Sleep(hub.Slack)
				sub, renewal = reserve, reserve.Renew(reserveWake)
			}
			Expect(renewal).To(BeRefused(409, "lease_lost"), "a renewal long after the lease of 0.5 s")
			sub.Read()
			sub.Patch(Lease(AnHour)) // so that a lease which came back would stay
			sub.Ack(events[0].Seq)
			sub.NeedCursorAt(events[0], "lease-late-ack")
			Expect(sub.Poll()).To(BeAPing(), "a wait after a late ack that left an event pending")
		})

	It("an agent that acks event by event is not woken twice",
		Check("ack-by-ack", "lease-ack-renews"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events, _ := hub.HeldByLease(5)
			sub.Read()
			for _, e := range events {
				sub.Ack(e.Seq)
				Expect(sub.Poll()).To(BeNoWake(), "a second watcher's wait, after an ack")
			}
		})

	It("an ack that leaves work renews the lease",
		Check("ack-renews", "lease-ack-renews"), Takes(3), func(ctx SpecContext) {
			expectRenewal(Connect(ctx), "an ack", 200, func(sub *Subscription, _ string, first Event) *Answer {
				return sub.TryAck(first.Seq)
			})
		})

	It("an ack that leaves nothing ends the lease",
		Check("ack-ends-lease", "lease-ack-ends"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, _, wake := hub.HeldByLease(2)
			hub.EmitType("other")
			sub.CatchUp()
			Expect(sub.Renew(wake)).To(BeRefused(409, "lease_lost"), "a renewal after the final ack")
			hub.Emit()
			Expect(sub.Poll()).To(BeAPing(), "a wait for a new event, after the final ack")
		})

	It("renew makes the lease run anew", Check("renew", "lease-renew"), Takes(3), func(ctx SpecContext) {
		expectRenewal(Connect(ctx), "a renewal", 204, func(sub *Subscription, wake string, _ Event) *Answer {
			return sub.Renew(wake)
		})
	})

	It("many renewals make a lease no longer than one does",
		Check("renewals-do-not-add-up", "lease-renew"), Takes(1), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.WithRoom(time.Second, func(lease time.Duration) bool {
				sub, control := hub.Subscribe(Lease(lease.Seconds())), hub.SubscribeAndEmit(Lease(lease.Seconds()))
				control.TakeWake()
				renewed := time.Now()
				wake := sub.TakeWake().Wake
				for range min(3+int(hub.Slack/lease), 100) { // added up, they would outlast the slack
					a := sub.Renew(wake)
					if a.Status != 204 && a.Answered.Sub(renewed) >= lease-ClockGrain {
						return false
					}
					Expect(a).To(HaveStatus(204), "a renewal during the lease")
					renewed = a.Began
				}
				control.NeedLeaseExpiry(lease)
				sub.ExpectWake(lease, "a wait that outlasts lease_s, after many renewals")
				return true
			})
		})

	It("release ends the lease, and a held wait gets the next wake",
		Check("release", "lease-release"), Takes(0.2), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events, wake := hub.HeldByLease(1)
			waiting := sub.HoldWait()
			Expect(sub.Release(wake)).To(HaveStatus(204), "releasing the lease")
			waiting.ExpectPing("a held wait, after the release")
			sub.ExpectPending("after the release", events...)
			ExpectMembers(sub.Get(), Object{"unanswered_wakes": 2}, "since a release is no progress")
		})

	It("only the wake that holds the lease can renew or release it",
		Check("lease-lost", "lease-lost"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, _, old := hub.Leased(1)
			other, _, foreign := hub.HeldByLease(1)
			expectLost := func(sub *Subscription, wake, why string) {
				Expect(sub.Renew(wake)).To(BeRefused(409, "lease_lost"), "renewing %s", why)
				Expect(sub.Release(wake)).To(BeRefused(409, "lease_lost"), "releasing %s", why)
			}
			control, _, wake := hub.Leased(1)
			control.Release(wake).Need("lease-release", 204)
			control.NeedWake("lease-release", "the lease was released")
			sub.Release(old).Need("lease-release", 204)
			expectLost(sub, old, "a lease that was released")

			current := sub.NeedWake("lease-release", "the lease was released").Wake
			expectLost(sub, old, "with an earlier wake")
			expectLost(sub, "never-"+hub.Unique, "with a wake that never was")
			if foreign != current {
				expectLost(sub, foreign, "with another subscription's wake")
			}
			for _, body := range append(Each[any]("wake", nil, "", true), Object{}) {
				for _, route := range List("renew", "release") {
					Expect(sub.Post(route, body)).To(HaveStatus(400, 409), "%s with %s", route, Encode(body))
				}
			}
			Expect(sub.Poll()).To(BeNoWake(), "a wait after the refusals")
			Expect(other.Poll()).To(BeNoWake(), "a wait on the other subscription")
			sub.Renew(current).Need("lease-renew", 204)

			unleased := hub.SubscribeAndEmit(Lease(0))
			expectLost(unleased, unleased.TakeWake().Wake, "where lease_s is 0")
		})

	It("an ack from a wake that lost its lease still counts",
		Check("late-ack", "lease-late-ack"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events, wake := hub.Leased(3)
			sub.Read()
			sub.Release(wake).Need("lease-release", 204)
			for i, why := range []string{"while no lease runs", "while another wake holds the lease"} {
				Expect(sub.TryAck(events[i].Seq)).To(HaveStatus(200), "an ack %s", why)
				sub.ExpectCursor(events[i].Seq, "after an ack "+why)
				sub.Poll()
			}
		})
}

// expectRenewal renews part of the way through a lease, and then times the next wake.
func expectRenewal(hub *Hub, what string, status int, renew func(sub *Subscription, wake string, first Event) *Answer) {
	hub.HeldByLease(1) // the control
	hub.WithRoom(2*time.Second, func(lease time.Duration) bool {
		sub, events := hub.Delivered(2, Lease(lease.Seconds()))
		began := time.Now()
		wake := sub.TakeWake().Wake
		hub.Sleep(time.Second)
		renewal := renew(sub, wake, events[0])
		if renewal.Answered.Sub(began) >= lease {
			return false
		}
		Expect(renewal).To(HaveStatus(status), "%s during the lease", what)
		next := sub.ExpectWake(lease, "a wait that outlasts the renewed lease")
		Expect(next.Answered.Sub(renewal.Began)).To(LastAtLeast(lease), "the time from %s to the next wake", what)
		return true
	})
}
