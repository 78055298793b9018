package faults

import (
	"net/http"

	"github.com/wakespec/wakespec/reference/hub"
)

func leaseFaults() []variant {
	return []variant{
		{"lease-ignored", "lease-holds", "grants leases and wakes regardless", func(r *rig) {
			r.aroundUpdate(wait, func(s *hub.Subscription, change subChange) error { return underLease(hub.Lease{}, s, change) })
		}},
		{"lease-cut-short", "lease-holds", "ends a wake's lease after half of lease_s", func(r *rig) {
			r.aroundUpdate(wait, misreading(func(s *hub.Subscription) { s.LeaseS /= 2 }))
		}},
		{"lease-in-minutes", "lease-expires", "takes lease_s for minutes", func(r *rig) {
			r.aroundUpdate(wait, misreading(func(s *hub.Subscription) { s.LeaseS *= 60 }))
		}},
		{"ack-revives-lease", "lease-expires", "renews a lease on an ack although it has expired", func(r *rig) {
			r.afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
				if s.Cursor != was.Cursor && s.Lease.Wake != "" {
					s.Lease.Until = r.now().Add(spanOf(s.LeaseS))
				}
			})
		}},
		{"any-ack-ends-lease", "lease-ack-renews", "ends the lease with the first ack, though work is left", func(r *rig) {
			r.afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
				if s.Cursor != was.Cursor {
					s.Lease = hub.Lease{}
				}
			})
		}},
		{"ack-does-not-renew", "lease-ack-renews", "lets the lease run out under an agent that keeps acking", func(r *rig) {
			r.afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
				if s.Lease.Wake != "" {
					s.Lease = was.Lease
				}
			})
		}},
		{"final-ack-keeps-lease", "lease-ack-ends", "keeps the lease running after everything was acked", func(r *rig) {
			r.afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
				if s.Lease.Wake == "" {
					s.Lease = was.Lease
				}
			})
		}},
		{"renew-does-nothing", "lease-renew", "answers 204 to a renewal and lets the lease run out", func(r *rig) {
			r.afterUpdate(renew, func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })
		}},
		{"renewals-add-up", "lease-renew", "adds lease_s to the lease's end rather than to the present", func(r *rig) {
			r.afterUpdate(renew, func(was hub.Subscription, s *hub.Subscription) { s.Lease.Until = was.Lease.Until.Add(spanOf(s.LeaseS)) })
		}},
		{"release-does-nothing", "lease-release", "answers 204 to a release and keeps the lease", func(r *rig) {
			r.afterUpdate(release, func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })
		}},
		{"anyone-releases", "lease-lost", "releases the running lease whichever wake asks", func(r *rig) {
			r.before(release, func(x *exchange) {
				x.edit(func(body object) {
					if body.text("wake") != "" {
						body["wake"] = r.subOf(x).Lease.Wake
					}
				})
			})
		}},
		{"lost-lease-unreported", "lease-lost", "answers 204 to the renewal of a lease that another wake has taken over", func(r *rig) {
			r.after(renew, func(x *exchange, a *answer) {
				if a.code() == "lease_lost" && r.isLeased(r.subOf(x)) {
					*a = *reply(http.StatusNoContent, nil)
				}
			})
		}},
		{"late-ack-dropped", "lease-late-ack", "treats the lease as a lock, and drops an ack that comes after it", func(r *rig) {
			r.afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
				if was.LeaseS > 0 && was.Unanswered > 0 && !r.isLeased(was) {
					*s = was
				}
			})
		}},
	}
}
