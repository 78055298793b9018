package hub

import (
	"net/http"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// In real time a limit can be bounded from above only by the slack. The test clock bounds it from both sides.
func limitClockChecks() []check.Check {
	const aWhile = 20 * time.Minute
	byClock := func(name, requirement, title string, run func(h *session)) check.Check {
		return define("coalescing/"+name+"-by-clock", requirement, title, func(h *session) {
			h.onlyIf(h.Hub.TestClock)
			run(h)
		}, when(hasTestClock), alone)
	}
	renewedBy := func(requirement string, renew func(sub *subscription, wake string, first event)) func(*session) {
		return func(h *session) {
			sub, events, wake := h.leased(2)
			sub.read()
			h.advance(aWhile)
			sub.expectWithheld("lease-holds")
			renew(sub, wake, events[0])
			sub.expectWakeIn(time.Hour, "the renewed lease", requirement, requirement)
		}
	}
	return []check.Check{
		byClock("window", "batch-window", "a batch window of an hour ends an hour after the event", func(h *session) {
			sub := h.subscribe(object{"batch_window_s": anHour})
			h.advance(aWhile)
			h.emit()
			sub.expectWakeIn(time.Hour, "the batch window", "batch-window", "batch-window")
		}),

		byClock("later-event", "batch-not-extended", "a later event does not move the end of the window", func(h *session) {
			sub := h.subscribe(object{"batch_window_s": anHour})
			h.emit()
			h.advance(aWhile)
			h.emit()
			sub.expectWakeIn(time.Hour-aWhile, "the first event's window", "batch-window", "batch-not-extended")
		}),

		byClock("interval", "min-interval", "an interval ends on time, whatever is asked or emitted meanwhile", func(h *session) {
			sub := h.subscribe(object{"min_interval_s": anHour})
			h.emit()
			sub.expectWake("min-interval", "the first wake does not wait")
			for range 2 {
				h.advance(aWhile)
				h.emit()
				sub.expectWakeIn(time.Hour-aWhile, "the interval", "min-interval", "min-interval")
			}
		}),

		byClock("budget", "budget-enforced", "each window of a budget lasts per_s from its first wake", func(h *session) {
			sub := h.subscribe(budget(1, anHour))
			h.emit()
			for range 2 {
				h.advance(aWhile)
				sub.expectWake("budget-reopens", "no window is open")
				sub.expectWakeIn(time.Hour, "the budget's window", "budget-enforced", "budget-reopens")
				h.advance(time.Hour)
			}
		}),

		byClock("lease", "lease-holds", "a lease of an hour ends an hour after its wake", func(h *session) {
			sub := h.subscribe(object{"lease_s": anHour})
			h.emit()
			h.advance(aWhile)
			sub.wake()
			sub.expectWakeIn(time.Hour, "the lease", "lease-holds", "lease-expires")
		}),

		byClock("renew", "lease-renew", "a renewed lease ends lease_s after the renewal", renewedBy("lease-renew", func(sub *subscription, wake string, _ event) {
			Expect(sub.renew(wake)).To(haveStatus(204), "a renewal during the lease")
		})),

		byClock("ack-renews", "lease-ack-renews", "a lease ends lease_s after an ack that left work", renewedBy("lease-ack-renews", func(sub *subscription, _ string, first event) {
			sub.ack(first.Seq)
		})),
	}
}

// expectWakeIn moves the clock to just before and just after the end of a limit. A wake that comes too early breaks
// one requirement, and one that does not come another.
func (s *subscription) expectWakeIn(d time.Duration, limit, ifEarly, ifLate string) {
	const margin = 5 * time.Minute
	s.h.advance(d - margin)
	if a := s.poll(); a.Status != http.StatusNoContent {
		a.blocks(ifEarly, "204, five minutes before the end of "+limit, a.summary())
	}
	s.h.advance(2 * margin)
	s.expectWake(ifLate, limit+" ended five minutes ago")
}
