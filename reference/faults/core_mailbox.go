package faults

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// lookInterval is how often a variant looks at something that it has no signal for.
const lookInterval = 25 * time.Millisecond

// timer starts a wait's timeout. The function that it returns sleeps until that has ended, and gives the 204.
func (x *exchange) timer() func() *answer {
	deadline := time.Now().Add(x.timeout())
	return func() *answer {
		delay.Sleep(x.Context(), time.Until(deadline))
		return reply(http.StatusNoContent, nil)
	}
}

// holdUntil holds a wait until something is so, and reports whether that came before the timeout.
func (x *exchange) holdUntil(so func() bool) bool {
	for deadline := time.Now().Add(x.timeout()); !so(); {
		if time.Now().After(deadline) || !delay.Sleep(x.Context(), lookInterval) {
			return false
		}
	}
	return true
}

func (x *exchange) pendingNow() float64 { return x.look().json().number("pending") }

// pingNow makes the ping that the subscription would get, due or not.
func (x *exchange) pingNow() *answer {
	sub := x.look().json()
	return reply(http.StatusOK, object{"hub": "http://" + x.Host, "subscription": x.id(), "cursor": sub.text("cursor"), "pending": max(sub.number("pending"), 1)})
}

var waitFaults = []variant{
	{"wakes-only-on-news", "wait-due", "wakes a wait only for an event that comes during it",
		intercept(wait, func(x *exchange) *answer {
			if before := x.pendingNow(); before > 0 && !x.holdUntil(func() bool { return x.pendingNow() != before }) {
				return reply(http.StatusNoContent, nil)
			}
			return x.forward()
		})},
	{"sleeps-before-looking", "wait-due", "looks for a due wake only when the timeout has ended",
		intercept(wait, func(x *exchange) *answer {
			if x.timeout() == 0 || x.pendingNow() == 0 {
				return x.forward()
			}
			x.timer()()
			return x.pollNow()
		})},

	{"emit-wakes-nobody", "wait-wakes", "does not tell a held wait of a new event", func(r *rig) {
		layer := r.store()
		layer.watch = func(notify func(hub.Change)) {
			layer.Store.Watch(func(change hub.Change) {
				change.Head = 0
				notify(change)
			})
		}
	}},
	{"lost-wakeup", "wait-wakes", "misses an event that lands between its look at the log and its sleep",
		intercept(wait, func(x *exchange) *answer {
			timedOut := x.timer()
			if x.timeout() > 0 && x.pendingNow() == 0 && delay.Sleep(x.Context(), 100*time.Millisecond) && x.pendingNow() > 0 {
				return timedOut()
			}
			return x.forward()
		})},

	{"timeout-suffix-is-zero", "wait-timeout", "answers a timeout of 55s at once", spelled(func(timeout string) string {
		if digits, ok := strings.CutSuffix(timeout, "s"); ok && digits != "" && strings.Trim(digits, "0123456789.") == "" {
			return "0"
		}
		return timeout
	})},
	{"timeout-truncated", "wait-timeout", "drops the fraction of a timeout", changeTimeouts(func(d time.Duration) time.Duration { return d.Truncate(time.Second) })},
	{"timeout-with-margin", "wait-timeout", "answers after half the timeout, to be safe", changeTimeouts(func(d time.Duration) time.Duration { return d / 2 })},
	{"zero-timeout-is-default", "wait-timeout", "takes a timeout of 0 for none, and waits 25 s",
		spelled(swapping("0", ""))},
	{"bad-timeout-is-zero", "wait-timeout-invalid", "does not wait where it cannot read the timeout", ignoreInvalid(wait, "timeout", "0")},
	{"negative-timeout-accepted", "wait-timeout-invalid", "takes a negative timeout for 0", spelled(func(timeout string) string {
		if strings.HasPrefix(timeout, "-") {
			return "0"
		}
		return timeout
	})},

	{"long-timeout-refused", "wait-cap", "refuses a timeout over max_wait_s", func(r *rig) {
		r.config.MaxWait = time.Minute
		r.use(refuses(wait, func(x *exchange) bool { return x.timeout() > time.Minute }))
	}},
	{"long-timeout-is-zero", "wait-cap", "does not wait at all where the timeout is over max_wait_s", func(r *rig) {
		r.config.MaxWait = time.Minute
		r.use(changeTimeouts(func(d time.Duration) time.Duration {
			if d > time.Minute {
				return 0
			}
			return d
		}))
	}},
	{"write-timeout-cuts-waits", "wait-cap", "has a server that cuts any request after 15 s", func(r *rig) {
		r.config.MaxWait = 55 * time.Second
		r.use(intercept(wait, func(x *exchange) *answer {
			ctx, cancel := context.WithTimeout(x.Context(), 15*time.Second)
			defer cancel()
			x.Request = x.WithContext(ctx)
			if a := x.forward(); ctx.Err() == nil {
				return a
			}
			panic(http.ErrAbortHandler)
		}))
	}},

	{"any-event-wakes", "wait-only-matching", "wakes every held wait for any event",
		intercept(wait, func(x *exchange) *answer {
			head := x.endOfLog()
			if x.timeout() == 0 || !x.look().ok() || x.pendingNow() > 0 {
				return x.forward()
			}
			grown := x.holdUntil(func() bool { return x.endOfLog() > head })
			if a := x.pollNow(); !grown || a.status != http.StatusNoContent || x.pendingNow() > 0 {
				return a
			}
			return x.pingNow()
		})},
	{"wakes-while-behind-head", "wait-only-matching", "has a wake due whenever the cursor is behind the end of the log",
		intercept(wait, func(x *exchange) *answer {
			if sub := x.look(); sub.ok() && sub.json().number("pending") == 0 && sub.json().number("cursor") < float64(x.endOfLog()) {
				return x.pingNow()
			}
			return x.forward()
		})},
	{"dead-waiter-takes-event", "wait-abandoned", "hands an event to a wait whose client has left, and counts it as done", func(r *rig) {
		var orphaned notebook[bool]
		r.use(after(wait, func(x *exchange, _ *answer) {
			if x.Context().Err() != nil {
				orphaned.swap(x.id(), true)
			}
		}))
		r.use(before(anySubRoute, func(x *exchange) {
			if orphaned.get(x.id()) && x.pendingNow() > 0 && orphaned.swap(x.id(), false) {
				x.setCursor(x.endOfLog())
			}
		}))
	}},
}

func spelled(to func(string) string) func(*rig) { return respells(wait, "timeout", to) }

func changeTimeouts(to func(time.Duration) time.Duration) func(*rig) {
	return before(wait, func(x *exchange) {
		if timeout := x.timeout(); timeout > 0 && to(timeout) != timeout {
			x.setParam("timeout", string(encode(to(timeout).Seconds())))
		}
	})
}

var pingFaults = []variant{
	{"ping-cursor-as-number", "ping-members", "gives a ping's cursor as a number", editAnswer(wait, func(ping object) { ping["cursor"] = ping.number("cursor") })},
	{"ping-cursor-at-head", "ping-members", "gives the end of the log as a ping's cursor",
		editAnswerTo(wait, func(x *exchange, ping object) { ping["cursor"] = cursorOf(x.endOfLog()) })},
	{"ping-hub-without-scheme", "ping-members", "names itself in a ping by host and port alone", editAnswerTo(wait, func(x *exchange, ping object) { ping["hub"] = x.Host })},
	{"ping-subscription-as-path", "ping-members", "names the subscription in a ping by its path",
		editAnswerTo(wait, func(x *exchange, ping object) { ping["subscription"] = "/subscriptions/" + x.id() })},
	{"ping-names-inner-address", "ping-hub", "names itself in a ping as it is known inside its network", editAnswer(wait, func(ping object) {
		ping["hub"] = "http://hub.invalid:7777"
	})},

	{"ping-carries-event", "ping-thin", "puts the oldest pending event into a ping", editAnswerTo(wait, func(x *exchange, ping object) { ping["event"] = oldest(x) })},
	{"ping-carries-token", "ping-thin", "puts the caller's token into the URL in a ping", editAnswerTo(wait, func(x *exchange, ping object) {
		ping["hub"] = strings.Replace(ping.text("hub"), "://", "://"+x.token()+"@", 1)
	})},

	{"ping-given-once", "ping-repeats", "gives no second ping until the cursor moves or another event comes", func(r *rig) {
		var given notebook[string]
		r.use(intercept(wait, func(x *exchange) *answer {
			timedOut, a := x.timer(), x.forward()
			if state := a.json().text("cursor") + "+" + a.json().text("pending"); a.status == http.StatusOK && given.swap(x.id(), state) == state {
				return timedOut()
			}
			return a
		}))
	}},
	{"one-waiter-per-subscription", "ping-repeats", "remembers only the newest held wait of a subscription", func(r *rig) {
		var newest notebook[context.Context]
		r.use(intercept(wait, func(x *exchange) *answer {
			if x.timeout() == 0 || x.pendingNow() > 0 {
				return x.forward()
			}
			newest.swap(x.id(), x.Context())
			timedOut, a := x.timer(), x.forward()
			if a.status == http.StatusOK && newest.get(x.id()) != x.Context() {
				return timedOut()
			}
			return a
		}))
	}},
	{"ping-queued-per-event", "ping-coalesces", "queues a ping for each event, and an ack takes only one of them away", func(r *rig) {
		var queued notebook[float64]
		r.use(intercept(ack, func(x *exchange) *answer {
			before, a := x.pendingNow(), x.forward()
			if acked := before - a.json().number("pending"); a.ok() && acked > 1 {
				queued.swap(x.id(), acked-1)
			}
			return a
		}))
		r.use(intercept(wait, func(x *exchange) *answer {
			if x.look().ok() && x.pendingNow() == 0 && queued.change(x.id(), func(n float64) float64 { return n - 1 }) > 0 {
				return x.pingNow()
			}
			return x.forward()
		}))
	}},
}

func oldest(x *exchange) object {
	page := x.another(http.MethodGet, "/subscriptions/"+x.id()+"/events?limit=1", nil).forward().json()
	return append(page.children("events"), nil)[0]
}
