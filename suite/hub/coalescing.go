package hub

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func coalescingChecks() []check.Check {
	return []check.Check{
		define("coalescing/one-ping", "ping-coalesces", "many events give one ping, and none is left after the ack", func(h *session) {
			sub := h.subscribe()
			h.burst(25)
			Expect(sub.wake().Pending).To(be(25), "the ping's pending, after 25 events")
			sub.catchUp()
			Expect(sub.poll()).To(beNoWake(), "a wait after everything was acked")
			Expect(sub.wait(time.Second)).To(beNoWake(), "a longer wait")
		}, takes(1)),

		define("coalescing/burst", "batch-window", "a burst of 300 events within the window is one wake", func(h *session) {
			// No burst outlasts this window, however slow the hub; a patch then ends it.
			sub := h.subscribe(object{"batch_window_s": anHour})
			for range 3 {
				h.burst(100)
				Expect(sub.poll()).To(beNoWake(), "a wait during the burst")
			}
			sub.patch(object{"batch_window_s": 0.1})
			a := sub.wait(h.holdTimeout())
			if a.Status != http.StatusOK {
				a.blocks("patch-applies", "a ping, since the shortened window has ended", a.summary())
			}
			Expect(as[ping](a).Pending).To(be(300), "the ping's pending")
			Expect(sub.view().UnansweredWakes).To(be(1), "the number of wakes")
			sub.catchUp()
			Expect(sub.poll()).To(beNoWake(), "a wait after the burst was acked")
		}, takes(1.5)),

		define("coalescing/window", "batch-window", "the window runs from when the oldest pending event reached the hub", func(h *session) {
			const window = time.Second
			sub := h.subscribe(object{"batch_window_s": window.Seconds()})
			h.Sleep(window / 2) // a window that began with the subscription would end early
			sent := time.Now()
			first := h.emit(object{"time": "2001-01-01T00:00:00Z"})
			Expect(sub.await(window, "a wait").Answered.Sub(sent)).To(lastAtLeast(window), "the time from an event with an old time to its wake")

			sent = time.Now()
			h.emit(object{"time": "2099-01-01T00:00:00Z"})
			sub.expectWake("batch-not-extended", "the first event is still pending")
			sub.read()
			sub.ack(first.Seq)
			Expect(sub.await(window, "a wait for an event with a future time").Answered.Sub(sent)).
				To(lastAtLeast(window), "the time from the second event to its wake, once the first was acked")
		}, takes(2.5)),

		define("coalescing/steady-stream", "batch-not-extended", "a steady stream cannot put a wake off for ever", func(h *session) {
			h.withRoom(time.Second, func(window time.Duration) bool {
				sub := h.subscribe(object{"batch_window_s": window.Seconds()})
				var woken atomic.Bool
				steady := true // a gap as long as the window would let any hub wake
				stream := h.Go(func() {
					for previous := time.Now(); ; h.Sleep(window / 10) {
						last, sent := woken.Load(), time.Now()
						h.emit()
						if steady, previous = steady && time.Since(previous) < window, sent; last {
							return
						}
					}
				})
				sub.await(window, fmt.Sprintf("a wait, with an event every %v and a window of %v", window/10, window))
				woken.Store(true)
				stream()
				return steady
			})
		}, takes(1)),

		define("coalescing/interval", "min-interval", "wakes are min_interval_s apart", func(h *session) {
			const interval = time.Second
			sub := h.subscribe(object{"min_interval_s": interval.Seconds()})
			h.emit()
			first := sub.await(0, "the first wait")
			for n := range time.Duration(2) {
				Expect(sub.await(interval, "the next wait").Answered.Sub(first.began)).To(lastAtLeast((n+1)*interval), "the time from the first wake to wake %d", int(n)+2)
			}
		}, takes(2)),

		define("coalescing/interval-survives-acks", "min-interval", "the first wake does not wait, and an ack does not cut the interval short", func(h *session) {
			sub := h.subscribe(object{"min_interval_s": anHour})
			h.emit()
			Expect(sub.poll()).To(beAPing(), "the first wait")
			sub.catchUp()
			h.emit()
			Expect(sub.poll()).To(beNoWake(), "a wait for a new event, within the interval")
		}),

		define("coalescing/budget", "budget-enforced", "a budget allows exactly its number of wakes", func(h *session) {
			sub := h.subscribe(budget(3, anHour))
			sub.poll() // a 204 costs nothing
			h.emit()
			for n := 1; n <= 3; n++ {
				Expect(sub.poll()).To(beAPing(), "wait %d, with a budget of 3", n)
			}
			Expect(sub.poll()).To(beNoWake(), "wait 4, with a budget of 3")
		}),

		define("coalescing/interval-survives-unparking", "min-interval", "neither a skip nor resume cuts the interval short", func(h *session) {
			skipped, events := h.parked(2)
			resumed, _ := h.parked(1)
			for _, sub := range list(skipped, resumed) {
				sub.patch(object{"min_interval_s": anHour})
			}
			skipped.skip(events[0].Seq)
			Expect(skipped.poll()).To(beNoWake(), "a wait after a skip, within the interval")
			resumed.resume().need("unpark-resume", http.StatusOK)
			Expect(resumed.poll()).To(beNoWake(), "a wait after resume, within the interval")
		}),

		define("coalescing/budget-survives-unparking", "budget-enforced", "neither resume nor a skip gives back what was spent", func(h *session) {
			sub := h.subscribe(budget(2, anHour), object{"park_after": 1})
			events := h.emitSeveral(2)
			sub.driveToParking(1)
			sub.resume().need("unpark-resume", http.StatusOK)
			if a := sub.poll(); a.Status != http.StatusOK {
				a.blocks("unpark-resume", "a ping after resume", a.summary())
			}
			sub.skip(events[0].Seq)
			Expect(sub.poll()).To(beNoWake(), "wait 3 with a budget of 2, after resume and a skip")
		}),

		define("coalescing/two-agents", "budget-enforced", "two agents that wake each other stop at the budget", func(h *session) {
			const allowed = 4
			names := list("a", "b")
			var agents []*subscription
			for _, name := range names {
				agents = append(agents, h.subscribe(filter(object{"types": list(h.name(name))}), budget(allowed, anHour)))
			}
			h.emit(h.ofType("a"))
			wakes := 0
			for wakes < 3*allowed && agents[wakes%2].poll().Status == http.StatusOK {
				agents[wakes%2].catchUp()
				wakes++
				h.emit(h.ofType(names[wakes%2]))
			}
			Expect(wakes).To(be(2*allowed), "the wakes of both agents, with a budget of %d each", allowed)
			Expect(len(agents[0].read())).To(be(1), "the number of events that wait for the first agent")
		}),

		define("coalescing/budget-window", "budget-enforced", "a budget's window opens at its first wake, and each window has the whole budget", func(h *session) {
			const window = time.Second
			sub := h.subscribe(budget(2, window.Seconds()))
			h.emit()
			h.Sleep(window / 2) // a window that began with the subscription or the event would end early
			first := sub.await(0, "the first wait")
			for n := 2; n <= 5; n++ {
				a := sub.wait(h.holdTimeout())
				if a.Status != http.StatusOK {
					a.blocks("budget-reopens", "a ping once the window of 1 s has closed", a.summary())
				}
				Expect(a.Answered.Sub(first.began)).To(lastAtLeast(time.Duration((n-1)/2)*window), "the time from the first wake to wake %d, with 2 in a second", n)
			}
		}, takes(2.5)),

		define("coalescing/budget-reopens", "budget-reopens", "wakes flow again when the window closes or the budget is removed", func(h *session) {
			const window = time.Second
			short, removed := h.subscribe(budget(1, window.Seconds())), h.subscribe(budget(1, anHour))
			h.emit()
			short.wake()
			removed.wake()
			short.await(window, "a wait that outlasts the window")
			removed.expectWithheld("budget-enforced")
			removed.patch(object{"budget": nil})
			for range 3 {
				Expect(removed.poll()).To(beAPing(), "a wait after the budget was removed")
			}
		}, takes(1)),

		define("coalescing/budget-renewed-whole", "budget-reopens", "a new window allows the whole budget again", func(h *session) {
			h.onlyIf(h.Hub.TestClock)
			sub := h.subscribe(budget(3, anHour))
			h.emit()
			sub.wake()
			h.advance(40 * time.Minute)
			sub.wake()
			sub.wake()
			sub.expectWithheld("budget-enforced")
			h.advance(21 * time.Minute) // a sliding window would have room for one
			for n := 1; n <= 3; n++ {
				Expect(sub.poll()).To(beAPing(), "wait %d of the second window", n)
			}
			sub.expectWithheld("budget-enforced")
		}, when(hasTestClock), alone),

		oneOfMany("lease", object{"lease_s": anHour}, "lease-holds"),
		oneOfMany("interval", object{"min_interval_s": anHour}, "min-interval"),
		oneOfMany("budget", budget(1, anHour), "budget-enforced"),
	}
}

func oneOfMany(name string, limit object, requirement string) check.Check {
	title := fmt.Sprintf("exactly one of many waiters gets the wake that the %s allows", name)
	return define("coalescing/one-of-many-by-"+name, "wake-atomic", title, func(h *session) {
		const waiters = 12
		pings := func(answers []*answer) (n int) {
			for _, a := range answers {
				if a.Status == http.StatusOK {
					n++
				}
			}
			return n
		}
		single := h.subscribe(limit)
		rushed := list(h.subscribe(limit), h.subscribe(limit), h.subscribe(limit))
		h.emit()
		single.expectWake(requirement, "the first wake does not wait")
		single.expectWithheld(requirement)
		answers := make([]*answer, waiters)
		for _, sub := range rushed {
			h.Together(waiters, func(i int) { answers[i] = sub.poll() })
			Expect(pings(answers)).To(be(1), "the pings for %d waits that arrive at once", waiters)
		}

		h.withRoom(2*time.Second, func(span time.Duration) bool {
			sub, began := h.subscribe(limit), time.Now()
			waits := make([]*held, waiters)
			for i := range waits {
				waits[i] = sub.start(h.timeoutFor(span))
			}
			sub.settle()
			h.emit()
			fitted := time.Since(began) < h.timeoutFor(span)
			for i, w := range waits {
				answers[i] = w.result()
			}
			// Where no held wait got it before its timeout, the wake is still there for one more.
			Expect(pings(append(answers, sub.poll()))).To(be(1), "the pings for %d held waits and a later one", waiters)
			return fitted
		})
	}, takes(2))
}
