package hub

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

const (
	day          = 24 * time.Hour
	week         = 7 * day
	hasTestClock = "the hub offers the test clock"
)

func weekChecks() []check.Check {
	return []check.Check{
		define("resume-after-a-week/simulated", "resume-cold", "a cold client catches up on a backlog of many pages", func(h *session) {
			sub := h.subscribe()
			expectColdCatchUp(sub, backlog(h, 120))
		}, takes(1)),

		define("resume-after-a-week/clock", "resume-cold", "a cold client catches up after the hub's clock has moved past a week", func(h *session) {
			h.onlyIf(h.Hub.TestClock)
			sub := h.subscribe()
			var events []event
			for _, away := range []time.Duration{8 * day, 30 * day, 400 * day} {
				events = append(events, backlog(h, 15)...)
				h.advance(away)
			}
			h.emit(h.ofType("other")) // a hub may tidy up only when it writes
			expectColdCatchUp(sub, events)
		}, when(hasTestClock), alone),

		define("resume-after-a-week/soak", "resume-cold", "what was left on the hub a week ago is still there", verifySoak,
			when("the run has the state of `conformance soak start`")),

		define("resume-after-a-week/retention", "retention", "an event that nobody waits for is kept for 8 days", func(h *session) {
			h.onlyIf(h.Hub.TestClock)
			start, e := h.mark(), h.emit()
			h.advance(8*day - time.Hour)
			later := h.emit()
			Expect(h.get("/events"+query(start, 1, h.name()))).To(haveStatus(200), "reading the log an hour short of 8 days later")
			Expect(h.logged(start)).To(beEvents(e, later), "the log, an hour short of 8 days later")
		}, when(hasTestClock), alone),

		define("resume-after-a-week/no-silent-gap", "cursor-expired", "a read from before dropped events says so", func(h *session) {
			h.onlyIf(h.Hub.TestClock)
			start, old := h.mark(), h.emitSeveral(2)
			h.advance(400 * day)
			later := h.emit()
			h.Sleep(100 * time.Millisecond) // a hub that drops events in the background can take longer, and is not failed for it

			var read []event
			for after, more := start, true; more; {
				a := h.get("/events" + query(after, 0, h.name()))
				if a.Status == http.StatusGone {
					oldest := as[struct{ Oldest cursor }](a).Oldest
					Expect(oldest).NotTo(be[cursor](""), "oldest, in the 410")
					Expect(h.get("/events"+query(oldest, 1, h.name()))).To(haveStatus(200), "reading the log after oldest")
					kept := h.logged(oldest)
					Expect(kept[max(0, len(kept)-1):]).To(beEvents(later), "the last event after oldest")
					return
				}
				Expect(a).To(haveStatus(200, 410), "reading the log 400 days later")
				p := as[page](a)
				read, more, after = append(read, p.Events...), p.HasMore && p.Cursor != after, p.Cursor
			}
			Expect(read).To(beEvents(append(old, later)...), "the log 400 days later, since the hub did not answer 410")
		}, when(hasTestClock), alone),

		define("resume-after-a-week/test-clock", "test-clock", "the test clock moves the hub's time by as much as it is told", func(h *session) {
			h.onlyIf(h.Hub.TestClock)
			stamp := func() time.Time {
				at, _ := time.Parse(time.RFC3339, h.readBack(h.draft()).Time)
				return at
			}
			began, before := time.Now(), stamp()
			h.advance(time.Hour)
			moved := stamp().Sub(before)
			if moved < time.Hour-time.Second || moved > time.Hour+time.Since(began)+time.Second { // a time may be in whole seconds
				h.Fail("the time of an event after the clock moved an hour, against one before", "1h later", fmt.Sprintf("%v later", moved))
			}
			if !h.claims(spec.Economics) {
				return
			}
			for _, limit := range []object{{"batch_window_s": 7200}, {"min_interval_s": 7200}, {"lease_s": 7200}, {"budget": object{"wakes": 1, "per_s": 7200}}} {
				sub := h.subscribe(limit)
				h.emit()
				sub.poll()
				h.advance(time.Hour)
				Expect(sub.poll()).To(beNoWake(), "a wait with %s, an hour on", encode(limit))
				h.advance(time.Hour + time.Minute)
				sub.await(0, fmt.Sprintf("a wait with %s, two hours on", encode(limit)))
			}
		}, when(hasTestClock), alone),
	}
}

func (h *session) advance(d time.Duration) {
	h.post("/_test/clock", object{"advance_s": d.Seconds()}).need("test-clock", http.StatusNoContent)
}

// backlog emits events that match among others that do not, and returns the former in the order of the log.
func backlog(h *session, n int) []event {
	start := h.mark()
	emitted := make([]event, n)
	h.spread(n, func(i int) {
		if emitted[i] = h.emit(); i%4 == 0 {
			h.emit(h.ofType("other"))
		}
	})
	inOrder := h.logged(start)
	expectSameSet(h, inOrder, emitted)
	return inOrder
}

// expectColdCatchUp starts anew for each page, as an agent would: on a new connection, with only the id and the token.
func expectColdCatchUp(sub *subscription, want []event) {
	if sub.token != "" {
		sub = sub.as(sub.token)
	}
	Expect(sub.get()).To(haveStatus(200), "getting the subscription")
	Expect(sub.poll()).To(beAPing(), "the first wait")
	var handled []event
	for len(handled) <= len(want) {
		sub.h.client.Close()
		events := sub.anyhow(12).first(1)
		if len(events) == 0 {
			break
		}
		handled = append(handled, events...)
		sub.ack(events[len(events)-1].Seq)
	}
	Expect(handled).To(beEvents(want...), "what the client got, page by page")
	Expect(sub.poll()).To(beNoWake(), "a wait after the last ack")
}

// verifySoak only reads, so it can be run early, and again.
func verifySoak(h *session) {
	state := h.Hub.Soak
	h.onlyIf(state != nil)
	if state.Token != "" {
		h = h.as(state.Token)
	}
	sub := &subscription{h: h, id: state.Subscription, path: "/subscriptions/" + url.PathEscape(state.Subscription)}
	a := sub.get()
	if a.Status != http.StatusOK && canonical(state.Hub) != canonical(h.Hub.URL) {
		h.Inconclusive("the soak was started on %s, and %s does not have its subscription", state.Hub, h.Hub.URL)
	}
	// The shorter by the two clocks, so that setting one of them forward proves nothing.
	passed := time.Since(state.Started)
	if now, err := http.ParseTime(a.ResponseHeader.Get("Date")); err == nil && !state.HubStarted.IsZero() {
		passed = min(passed, now.Sub(state.HubStarted))
	}
	passed = max(passed, 0).Truncate(time.Second)
	elapsed := fmt.Sprintf("%d days and %v", passed/day, passed%day)

	Expect(a).To(haveStatus(200), "getting the subscription after %s", elapsed)
	want := make([]event, len(state.Seqs))
	for i, seq := range state.Seqs {
		want[i].Seq = seq
	}
	events := sub.anyhow(10).all("")
	Expect(events).To(beEvents(want...), "the pending events after %s", elapsed)
	for i, e := range events {
		Expect(e.Data).To(beJSON(object{"n": i}), "the data of the event with seq %s", e.Seq)
	}
	if passed < week {
		h.Inconclusive("all %d events are there, but only %s have passed: less than seven days is not a week", len(events), elapsed)
	}
	h.Say("all %d events are there after %s", len(events), elapsed)
}
