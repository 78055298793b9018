package faults

import (
	"net/http"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// blindSpan is how long these faults look away.
const blindSpan = 30 * time.Millisecond

var raceFaults = []variant{
	{"event-lost-in-first-30ms", "wait-wakes", "loses an event that comes in the first 30 ms of a wait",
		losesEvent(0, 30*time.Millisecond)},
	{"event-lost-in-first-2ms", "wait-wakes", "loses an event that comes in the first 2 ms of a wait",
		losesEvent(0, 2*time.Millisecond)},
	{"event-lost-after-15ms", "wait-wakes", "loses an event that comes 15 to 20 ms into a wait",
		losesEvent(15*time.Millisecond, 5*time.Millisecond)},
	{"early-release-missed", "lease-release", "misses a release at the start of a wait", missesEarly(release)},
	{"early-skip-missed", "unpark-skip", "misses a skip at the start of a wait", missesEarly(skip)},
	{"early-resume-missed", "unpark-resume", "misses a resume at the start of a wait", missesEarly(resume)},
	{"early-ack-missed", "unpark-ack", "misses an ack at the start of a wait", missesEarly(ack)},
	{"early-patch-missed", "patch-applies", "misses a patch at the start of a wait", missesEarly(patchSub)},
	{"early-deletion-missed", "sub-delete", "misses a deletion at the start of a wait", missesEarly(unsubscribe)},
	{"early-revocation-missed", "revoked-wait", "misses a revocation at the start of a wait",
		intercept(wait, func(x *exchange) *answer {
			if x.timeout() > 0 && x.look().ok() {
				delay.Sleep(x.Context(), blindSpan)
				if x.look().status == http.StatusUnauthorized {
					x.as(x.rig.config.OperatorToken)
				}
			}
			return x.forward()
		})},
	{"final-ack-swallows-event", "ack-moves", "moves on to the end of the log a moment after an ack left nothing pending",
		afterIf(ack, succeeded, func(x *exchange, a *answer) {
			if a.json().number("pending") == 0 {
				delay.Sleep(x.Context(), blindSpan)
				if x.pendingNow() > 0 {
					x.setCursor(x.endOfLog())
				}
			}
		})},
	{"creation-starts-late", "sub-from", "passes over the first event that comes soon after it has answered a creation", startsLate},
	{"event-lost-as-push-ends", "push-sent", "misses an event that comes while it records the end of an acked push",
		afterOutcall(attemptCall, func(c *outcall, _ *http.Response) {
			if s := c.storedSub(); s.Lease.Wake == "" {
				c.rig.skipsWhatComesNext(s.ID)
			}
		})},
	{"patches-overwrite", "patch-applies", "reads, changes and writes all limits in a patch, with no lock",
		intercept(patchSub, func(x *exchange) *answer {
			was := x.storedSub()
			delay.Sleep(x.Context(), blindSpan)
			x.amendSub(func(s *hub.Subscription) { copyLimits(s, was) })
			return x.forward()
		})},
	{"skip-overwrites-ack", "ack-monotonic", "checks a skip and then writes its cursor, with no lock",
		intercept(skip, func(x *exchange) *answer {
			was := x.storedSub()
			delay.Sleep(x.Context(), blindSpan)
			x.amendSub(func(s *hub.Subscription) { restoreCursor(was, s) })
			return x.forward()
		})},
}

// losesEvent has a wait sleep on where the first pending event comes within a window.
func losesEvent(opens, lasts time.Duration) func(*rig) {
	return intercept(wait, func(x *exchange) *answer {
		timedOut := x.timer()
		if x.timeout() == 0 || x.pendingNow() > 0 {
			return x.forward()
		}
		delay.Sleep(x.Context(), opens)
		if x.pendingNow() > 0 {
			return x.forward()
		}
		delay.Sleep(x.Context(), lasts)
		if x.pendingNow() > 0 {
			return timedOut()
		}
		return x.forward()
	})
}

// missesEarly has a wait sleep on where a request of that route changes its subscription within the window.
func missesEarly(change route) func(*rig) {
	return func(r *rig) {
		var changes notebook[int]
		r.use(afterIf(change, succeeded, func(x *exchange, _ *answer) {
			changes.change(x.id(), func(n int) int { return n + 1 })
		}))
		r.use(intercept(wait, func(x *exchange) *answer {
			timedOut, seen := x.timer(), changes.get(x.id())
			if x.timeout() == 0 {
				return x.forward()
			}
			delay.Sleep(x.Context(), blindSpan)
			if changes.get(x.id()) > seen {
				return timedOut()
			}
			return x.forward()
		}))
	}
}

// skipsWhatComesNext has a subscription overlook the events of the window that begins now.
func (r *rig) skipsWhatComesNext(id string) {
	delay.Sleep(r.life, blindSpan)
	if _, head, err := r.config.Store.Bounds(r.life); err == nil {
		r.amendSub(r.life, id, func(s *hub.Subscription) { s.Clear = head })
	}
}

func startsLate(r *rig) {
	var fresh sync.Map // by id, when each subscription from the head was made
	r.use(afterIf(subscribe, succeeded, func(x *exchange, a *answer) {
		if x.json().text("from") != "start" {
			fresh.Store(a.json().text("id"), time.Now())
		}
	}))
	r.use(afterIf(emit, succeeded, func(x *exchange, _ *answer) {
		for id, made := range fresh.Range {
			fresh.Delete(id)
			// A span that a slow machine cannot outlast between two requests.
			if time.Since(made.(time.Time)) < 10*time.Second {
				r.setCursor(x.Context(), id.(string), x.endOfLog())
			}
		}
	}))
}
