package faults

import (
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/wakespec/wakespec/reference/hub"
)

var parkingFaults = []variant{
	{"never-parks", "park-after", "wakes an agent that makes no progress for ever",
		aroundUpdate(wait, misreading(func(s *hub.Subscription) { s.ParkAfter = math.MaxInt }))},
	{"parks-with-last-wake", "park-not-before", "parks as it hands over the last wake, before the agent could answer", func(r *rig) {
		r.use(afterUpdate(wait, func(was hub.Subscription, s *hub.Subscription) {
			if wasWoken(was, s) && s.Unanswered >= s.ParkAfter {
				s.Parked = hub.Parking{Reason: "no_progress", At: r.now()}
			}
		}))
	}},
	{"parks-during-lease", "park-not-before", "parks on a second watcher's wait while the last wake's lease still runs", func(r *rig) {
		r.use(afterUpdate(wait, func(was hub.Subscription, s *hub.Subscription) {
			if r.isLeased(was) && was.Unanswered >= was.ParkAfter && !isParked(was) {
				s.Parked = hub.Parking{Reason: "no_progress", At: r.now()}
			}
		}))
	}},
	{"answered-wakes-park", "park-not-before", "counts the wakes that were answered towards park_after", func(r *rig) {
		var earlier notebook[int]
		r.use(movedAck(func(was hub.Subscription, s *hub.Subscription) {
			earlier.change(s.ID, func(n int) int { return n + was.Unanswered })
		}))
		r.use(misreadsLimits(func(s *hub.Subscription) { s.ParkAfter -= earlier.get(s.ID) }))
	}},
	{"blocking-is-cursor", "park-shown", "gives the cursor as the blocking event's seq", editSubs(func(sub object) {
		if blocking := sub.child("parked").child("blocking"); blocking != nil {
			blocking["seq"] = sub["cursor"]
		}
	})},
	{"parked-at-now", "park-shown", "gives the time of asking as the time of parking", func(r *rig) {
		r.use(editSubs(func(sub object) {
			if parked := sub.child("parked"); parked != nil {
				parked["at"] = r.now()
			}
		}))
	}},
	{"event-unparks", "park-keeps-events", "unparks a subscription when an event of one of its types comes",
		after(emit, func(x *exchange, a *answer) {
			subs, _ := x.rig.storedSubs(x.Context())
			for _, s := range subs {
				if a.ok() && isParked(s) && slices.Contains(s.Filter.Types, x.json().text("type")) {
					x.rig.amendSub(x.Context(), s.ID, func(s *hub.Subscription) { s.Parked, s.Unanswered = hub.Parking{}, 0 })
				}
			}
		})},
	{"parked-wait-returns", "park-wait", "answers a wait on a parked subscription at once, so that watchers spin",
		before(wait, func(x *exchange) {
			if isParked(x.storedSub()) {
				x.setParam("timeout", "0")
			}
		})},
	{"leased-wait-says-parked", "park-wait", "says parked on a 204 that only a lease caused",
		after(wait, func(x *exchange, a *answer) {
			if a.status == http.StatusNoContent && x.rig.isLeased(x.storedSub()) {
				a.header.Set("Wake-State", "parked")
			}
		})},
	{"stale-ack-unparks", "unpark-ack", "unparks on any ack",
		afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if isParked(was) {
				s.Parked, s.Unanswered = hub.Parking{}, 0
			}
		})},
	{"ack-unparks-one-reason", "unpark-ack", "unparks on an ack only where the reason was no_progress",
		afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if was.Parked.Reason != "no_progress" {
				s.Parked = was.Parked
			}
		})},
	{"resume-keeps-count", "unpark-resume", "unparks on resume and keeps the count, so that the next wait parks again",
		afterUpdate(resume, func(was hub.Subscription, s *hub.Subscription) { s.Unanswered = was.Unanswered })},
	{"resume-needs-body", "unpark-resume", "refuses a resume that has no body",
		before(resume, func(x *exchange) {
			if len(x.body) == 0 {
				x.body = []byte(" ")
			}
		})},
	{"resume-resets-active", "resume-active", "clears the count and the lease of an active subscription on resume",
		afterUpdate(resume, func(_ hub.Subscription, s *hub.Subscription) { s.Unanswered, s.Lease = 0, hub.Lease{} })},
	{"skip-stays-parked", "unpark-skip", "stays parked after the blocking event was skipped",
		afterUpdate(skip, func(was hub.Subscription, s *hub.Subscription) { s.Parked = was.Parked })},
	{"skip-keeps-lease", "unpark-skip", "keeps the lease running after a skip",
		afterUpdate(skip, func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })},
}

var skipFaults = []variant{
	{"skip-only-parked", "skip-one", "refuses to skip on a subscription that is not parked",
		intercept(skip, func(x *exchange) *answer {
			if s := x.storedSub(); s.ID != "" && !isParked(s) && x.look().ok() && hub.Seq(x.json().number("cursor")) > s.Cursor {
				return refusal(http.StatusConflict, "not_blocking")
			}
			return x.forward()
		})},
	{"skip-takes-batch", "skip-one", "skips all that a parked subscription has read, not only the blocking event",
		afterUpdate(skip, func(was hub.Subscription, s *hub.Subscription) {
			if isParked(was) && s.Cursor != was.Cursor {
				s.Cursor = max(s.Cursor, s.Delivered)
			}
		})},
	{"skip-reason-in-bytes", "skip-one", "counts the length of a skip's reason in bytes",
		editRequest(skip, func(body object) {
			if len(body.text("reason")) > 1000 {
				body["reason"] = false // which the hub refuses
			}
		})},
	{"skip-retry-skips-next", "skip-repeat", "skips the next event when a skip is sent again",
		before(skip, func(x *exchange) {
			if x.json().text("cursor") != strconv.FormatInt(int64(x.storedSub().Cursor), 10) {
				return
			}
			for _, next := range x.another(http.MethodGet, "/subscriptions/"+x.id()+"/events?limit=1", nil).forward().json().children("events") {
				x.edit(func(body object) { body["cursor"] = next["seq"] })
			}
		})},
	{"skip-anywhere", "skip-not-blocking", "moves the cursor to any position that a skip names",
		whenRefused(skip, "not_blocking", func(x *exchange, _ *answer) *answer {
			x.amendSub(func(s *hub.Subscription) { s.Cursor = hub.Seq(x.json().number("cursor")) })
			return x.look()
		})},
	{"skip-removes-event", "skip-keeps-event", "moves a skipped event out of the log", func(r *rig) {
		var removed notebook[bool]
		r.use(afterIf(skip, succeeded, func(x *exchange, _ *answer) { removed.swap(x.json().text("cursor"), true) }))
		r.use(editAnswer(readLog, func(page object) {
			gone := func(event any) bool { return removed.get(asObject(event).text("seq")) }
			page["events"] = slices.DeleteFunc(page.list("events"), gone)
		}))
	}},
	{"dead-letters-newest-first", "dead-letters-listed", "lists dead letters newest first",
		editAnswer(deadLetters, func(page object) { slices.Reverse(page.list("dead_letters")) })},
	{"dead-letters-one-page", "dead-letters-listed", "lists only the first page of dead letters",
		after(deadLetters, func(_ *exchange, a *answer) { a.header.Del("Link") })},
}
