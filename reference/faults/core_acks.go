package faults

import (
	"net/http"
	"reflect"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

var ackFaults = []variant{
	{"ack-exclusive", "ack-moves", "leaves the acked event itself pending", movedAck(func(_ hub.Subscription, s *hub.Subscription) { s.Cursor-- })},
	{"ack-takes-all-read", "ack-moves", "acks everything that was read, whatever the cursor",
		movedAck(func(_ hub.Subscription, s *hub.Subscription) { s.Cursor = max(s.Cursor, s.Delivered) })},
	{"ack-answers-old-state", "ack-moves", "answers an ack with the subscription as it was before",
		intercept(ack, func(x *exchange) *answer {
			before := x.look()
			if a := x.forward(); !a.ok() {
				return a
			}
			return before
		})},
	{"ack-compared-as-text", "ack-moves", "compares cursors as text, and so takes an ack of 10 after 9 for a stale one", movedAck(func(was hub.Subscription, s *hub.Subscription) {
		if cursorOf(s.Cursor) < cursorOf(was.Cursor) {
			*s = was
		}
	})},

	{"stale-ack-rewinds", "ack-monotonic", "moves the cursor back for a stale ack", onStaleAck(func(x *exchange, to, _ hub.Seq) *answer {
		x.setCursor(to)
		return x.look()
	})},
	{"stale-ack-compared-as-text", "ack-monotonic", "compares cursors as text, and so moves back from 10 to 9", onStaleAck(func(x *exchange, to, at hub.Seq) *answer {
		if cursorOf(to) > cursorOf(at) {
			x.setCursor(to)
		}
		return x.look()
	})},
	{"stale-ack-refused", "ack-monotonic", "refuses an ack behind the cursor", onStaleAck(func(*exchange, hub.Seq, hub.Seq) *answer {
		return refusal(http.StatusBadRequest, "invalid_cursor")
	})},
	{"repeated-ack-refused", "ack-monotonic", "refuses an ack at the cursor", refusesWith(http.StatusBadRequest, "invalid_cursor", ack, func(x *exchange) bool {
		return x.json().has("cursor") && x.json().text("cursor") != "" && x.json().text("cursor") == x.look().json().text("cursor")
	})},
	{"ack-race", "ack-monotonic", "compares an ack with the cursor and then writes it, in two steps", func(r *rig) {
		var underway notebook[int]
		r.use(intercept(ack, func(x *exchange) *answer {
			to, _ := seqOf(x.json().text("cursor"))
			before := x.look().json()
			underway.change(x.id(), func(n int) int { return n + 1 })
			defer underway.change(x.id(), func(n int) int { return n - 1 })
			// An ack that leaves events pending takes longer, so of two at once the lesser one writes last.
			if delay.Sleep(x.Context(), raceWindow/10); float64(to) < before.number("cursor")+before.number("pending") && underway.get(x.id()) > 1 {
				delay.Sleep(x.Context(), raceWindow/4)
			}
			a := x.forward()
			if a.ok() && float64(to) > before.number("cursor") && float64(to) < a.json().number("cursor") {
				x.setCursor(to)
			}
			return a
		}))
	}},

	{"bare-ack-takes-all", "ack-missing-cursor", "takes an ack with no cursor for one of everything",
		whenRefused(ack, "invalid_request", func(x *exchange, refused *answer) *answer {
			if body := x.json(); body == nil || body.has("cursor") {
				return refused
			}
			x.setCursor(x.endOfLog())
			return x.look()
		})},
	{"null-ack-is-zero", "ack-missing-cursor", "takes a cursor of null for the start of the log", repairs(ack, func(body object) {
		if body.has("cursor") && body["cursor"] == nil {
			body["cursor"] = "0"
		}
	})},
	{"array-ack-unwrapped", "ack-missing-cursor", "turns an array into the text of a cursor", repairs(ack, func(body object) {
		if items := body.list("cursor"); len(items) == 1 {
			body["cursor"] = items[0]
		}
	})},

	{"cursor-shared-by-filter", "ack-isolated", "keeps one cursor for all the subscriptions with the same filter",
		after(ack, func(x *exchange, a *answer) {
			acked, err := x.rig.config.Store.Subscription(x.Context(), x.id())
			all, _ := x.rig.config.Store.Subscriptions(x.Context(), hub.Listing{Limit: 10_000})
			for _, other := range all {
				if a.ok() && err == nil && other.Cursor < acked.Cursor && reflect.DeepEqual(other.Filter, acked.Filter) {
					x.rig.setCursor(x.Context(), other.ID, acked.Cursor)
				}
			}
		})},
	{"ack-deletes-event", "ack-isolated", "deletes an acked event from the log, as a queue would", func(r *rig) {
		var acked notebook[bool]
		r.use(afterIf(ack, succeeded, func(x *exchange, a *answer) { acked.swap(x.json().text("cursor"), true) }))
		r.leaveOut(readLog, func(e hub.Event) bool { return acked.get(cursorOf(e.Seq)) })
	}},
}

// movedAck amends the acks that move the cursor.
func movedAck(amend func(was hub.Subscription, s *hub.Subscription)) func(*rig) {
	return afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
		if s.Cursor != was.Cursor {
			amend(was, s)
		}
	})
}

func onStaleAck(instead func(x *exchange, to, at hub.Seq) *answer) func(*rig) {
	return after(ack, func(x *exchange, a *answer) {
		to, _ := seqOf(x.json().text("cursor"))
		if at, _ := seqOf(a.json().text("cursor")); a.ok() && to < at {
			*a = *instead(x, to, at)
		}
	})
}

const oneDay = 24 * time.Hour

var absenceFaults = []variant{
	{"idle-subscription-expires", "resume-cold", "deletes a subscription that nobody has used for 3 days", expiresIdle(3 * oneDay)},
	{"idle-subscription-expires-late", "resume-cold", "deletes a subscription that nobody has used for 30 days", expiresIdle(30 * oneDay)},
	{"pending-events-expire", "resume-cold", "drops events after 8 days, pending or not",
		before(anySubRoute, func(x *exchange) {
			batch, _ := x.rig.config.Store.Scan(x.Context(), hub.Query{After: x.storedSub().Cursor, Limit: 10_000})
			for _, e := range batch.Events {
				if x.rig.now().Sub(e.Received) < hub.MinRetention {
					break
				}
				x.setCursor(e.Seq)
			}
		})},
	{"backlog-bounded", "resume-cold", "keeps only the newest 100 pending events of a subscription",
		before(readPending, func(x *exchange) { x.keepNewest(100) })},
	{"unread-backlog-bounded", "resume-cold", "keeps only 10 events for a subscription that was never read or woken",
		before(readPending, func(x *exchange) {
			if s := x.storedSub(); s.Delivered <= s.Cursor && s.LastWake.IsZero() {
				x.keepNewest(10)
			}
		})},
	{"retention-one-week", "retention", "keeps an event in the log for 7 days", func(r *rig) {
		r.leaveOut(readLog, func(e hub.Event) bool { return r.now().Sub(e.Received) > 7*oneDay })
	}},

	{"expired-cursor-skips-gap", "cursor-expired", "drops old events, and reads on past the gap without a word", editsExpiry(func(x *exchange, expired *answer) *answer {
		x.setParam("after", expired.json().text("oldest"))
		return x.forward()
	})},
	{"expired-without-oldest", "cursor-expired", "drops old events, and does not say where to go on", editsExpiry(func(_ *exchange, expired *answer) *answer {
		expired.edit(func(body object) { delete(body, "oldest") })
		return expired
	})},

	{"clock-in-milliseconds", "test-clock", "takes advance_s for milliseconds",
		editRequest(moveClock, func(body object) {
			if s := body.number("advance_s"); s > 0 {
				body["advance_s"] = s / 1000
			}
		})},
	{"clock-spares-event-time", "test-clock", "stamps events by the machine's clock, whatever the test clock says", func(r *rig) {
		r.use(editRequest(emit, func(e object) {
			if !e.has("time") && time.Until(r.now()) > time.Second {
				e["time"] = time.Now().UTC().Format(time.RFC3339Nano)
			}
		}))
	}},
	{"clock-spares-leases", "test-clock", "ends leases by the machine's clock, whatever the test clock says",
		after(moveClock, func(x *exchange, a *answer) {
			by := delay.Seconds(x.json().number("advance_s"))
			all, _ := x.rig.config.Store.Subscriptions(x.Context(), hub.Listing{Limit: 10_000})
			for _, s := range all {
				x.rig.amendSub(x.Context(), s.ID, func(s *hub.Subscription) {
					if a.ok() && s.Lease.Wake != "" {
						s.Lease.Until = s.Lease.Until.Add(by)
					}
				})
			}
		})},
}

// keepNewest drops all but so many of the events that a read is about to find pending.
func (x *exchange) keepNewest(kept int) {
	if excess := int(x.pendingNow()) - kept; excess > 0 {
		page := x.another(http.MethodGet, x.URL.Path+"?limit="+string(encode(excess)), nil).forward().json()
		to, _ := seqOf(page.text("cursor"))
		x.setCursor(to)
	}
}

func editsExpiry(change func(x *exchange, expired *answer) *answer) func(*rig) {
	return func(r *rig) {
		r.config.Retention = hub.MinRetention
		r.use(whenRefused(readLog, "cursor_expired", change))
	}
}

func expiresIdle(after time.Duration) func(*rig) {
	return func(r *rig) {
		var used notebook[time.Time]
		r.use(onCreate(func(s *hub.Subscription) { used.swap(s.ID, r.now()) }))
		r.use(before(anySubRoute, func(x *exchange) {
			if last := used.swap(x.id(), r.now()); !last.IsZero() && r.now().Sub(last) > after {
				_ = r.config.Store.DeleteSubscription(x.Context(), x.id()) // it may be gone already
			}
		}))
	}
}
