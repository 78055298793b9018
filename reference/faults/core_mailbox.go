package faults

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// glance is how often a variant looks at something that it has no signal for.
const glance = 25 * time.Millisecond

// timer starts a wait's timeout. The function that it returns sleeps until that has ended, and gives the 204.
func (x *exchange) timer() func() *answer {
	deadline := time.Now().Add(x.timeout())
	return func() *answer {
		pause(x.Context(), time.Until(deadline))
		return reply(http.StatusNoContent, nil)
	}
}

// holdUntil holds a wait until something is so, and reports whether that came before the timeout.
func (x *exchange) holdUntil(so func() bool) bool {
	for deadline := time.Now().Add(x.timeout()); !so(); {
		if time.Now().After(deadline) || !pause(x.Context(), glance) {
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

func waitFaults() []variant {
	spelled := func(to func(string) string) func(*rig) { return respells(wait, "timeout", to) }
	waitsFor := func(to func(time.Duration) time.Duration) func(*rig) {
		return func(r *rig) { r.changeTimeouts(to) }
	}
	return []variant{
		{"wakes-only-on-news", "wait-due", "wakes a wait only for an event that comes during it", func(r *rig) {
			r.on(wait, func(x *exchange) *answer {
				if before := x.pendingNow(); before > 0 && !x.holdUntil(func() bool { return x.pendingNow() != before }) {
					return reply(http.StatusNoContent, nil)
				}
				return x.forward()
			})
		}},
		{"sleeps-before-looking", "wait-due", "looks for a due wake only when the timeout has ended", func(r *rig) {
			r.on(wait, func(x *exchange) *answer {
				if x.timeout() == 0 || x.pendingNow() == 0 {
					return x.forward()
				}
				x.timer()()
				return x.pollNow()
			})
		}},

		{"emit-wakes-nobody", "wait-wakes", "does not tell a held wait of a new event", func(r *rig) {
			layer := r.store()
			layer.watch = func(notify func(hub.Change)) {
				layer.Store.Watch(func(change hub.Change) {
					change.Head = 0
					notify(change)
				})
			}
		}},
		{"lost-wakeup", "wait-wakes", "misses an event that lands between its look at the log and its sleep", func(r *rig) {
			r.on(wait, func(x *exchange) *answer {
				timedOut := x.timer()
				if x.timeout() > 0 && x.pendingNow() == 0 && pause(x.Context(), 100*time.Millisecond) && x.pendingNow() > 0 {
					return timedOut()
				}
				return x.forward()
			})
		}},

		{"timeout-suffix-is-zero", "wait-timeout", "answers a timeout of 55s at once", spelled(func(timeout string) string {
			if digits, ok := strings.CutSuffix(timeout, "s"); ok && digits != "" && strings.Trim(digits, "0123456789.") == "" {
				return "0"
			}
			return timeout
		})},
		{"timeout-truncated", "wait-timeout", "drops the fraction of a timeout", waitsFor(func(d time.Duration) time.Duration { return d.Truncate(time.Second) })},
		{"timeout-with-margin", "wait-timeout", "answers after half the timeout, to be safe", waitsFor(func(d time.Duration) time.Duration { return d / 2 })},
		{"zero-timeout-is-default", "wait-timeout", "takes a timeout of 0 for none, and waits 25 s", spelled(func(timeout string) string {
			if timeout == "0" {
				return ""
			}
			return timeout
		})},
		{"bad-timeout-is-zero", "wait-timeout-invalid", "does not wait where it cannot read the timeout", func(r *rig) { r.ignoreInvalid(wait, "timeout", "0") }},
		{"negative-timeout-accepted", "wait-timeout-invalid", "takes a negative timeout for 0", spelled(func(timeout string) string {
			if strings.HasPrefix(timeout, "-") {
				return "0"
			}
			return timeout
		})},

		{"long-timeout-refused", "wait-cap", "refuses a timeout over max_wait_s", func(r *rig) {
			r.config.MaxWait = time.Minute
			refuses(wait, func(x *exchange) bool { return x.timeout() > time.Minute })(r)
		}},
		{"long-timeout-is-zero", "wait-cap", "does not wait at all where the timeout is over max_wait_s", func(r *rig) {
			r.config.MaxWait = time.Minute
			r.changeTimeouts(func(d time.Duration) time.Duration {
				if d > time.Minute {
					return 0
				}
				return d
			})
		}},
		{"write-timeout-cuts-waits", "wait-cap", "has a server that cuts any request after 15 s", func(r *rig) {
			r.config.MaxWait = 55 * time.Second
			r.on(wait, func(x *exchange) *answer {
				ctx, cancel := context.WithTimeout(x.Context(), 15*time.Second)
				defer cancel()
				x.Request = x.WithContext(ctx)
				if a := x.forward(); ctx.Err() == nil {
					return a
				}
				panic(http.ErrAbortHandler)
			})
		}},

		{"any-event-wakes", "wait-only-matching", "wakes every held wait for any event", func(r *rig) {
			r.on(wait, func(x *exchange) *answer {
				head := r.endOfLog(x.Context())
				if x.timeout() == 0 || !x.look().ok() || x.pendingNow() > 0 {
					return x.forward()
				}
				grown := x.holdUntil(func() bool { return r.endOfLog(x.Context()) > head })
				if a := x.pollNow(); !grown || a.status != http.StatusNoContent || x.pendingNow() > 0 {
					return a
				}
				return x.pingNow()
			})
		}},
		{"wakes-while-behind-head", "wait-only-matching", "has a wake due whenever the cursor is behind the end of the log", func(r *rig) {
			r.on(wait, func(x *exchange) *answer {
				if sub := x.look(); sub.ok() && sub.json().number("pending") == 0 && sub.json().number("cursor") < float64(r.endOfLog(x.Context())) {
					return x.pingNow()
				}
				return x.forward()
			})
		}},
		{"dead-waiter-takes-event", "wait-abandoned", "hands an event to a wait whose client has left, and counts it as done", func(r *rig) {
			var orphaned notebook[bool]
			r.after(wait, func(x *exchange, _ *answer) {
				if x.Context().Err() != nil {
					orphaned.swap(x.id(), true)
				}
			})
			r.before(anySubRoute, func(x *exchange) {
				if orphaned.get(x.id()) && x.pendingNow() > 0 && orphaned.swap(x.id(), false) {
					r.setCursor(x.Context(), x.id(), r.endOfLog(x.Context()))
				}
			})
		}},
	}
}

func (r *rig) changeTimeouts(to func(time.Duration) time.Duration) {
	r.before(wait, func(x *exchange) {
		if timeout := x.timeout(); timeout > 0 && to(timeout) != timeout {
			x.setParam("timeout", string(encode(to(timeout).Seconds())))
		}
	})
}

func pingFaults() []variant {
	editsPings := func(change func(x *exchange, ping object)) func(*rig) {
		return func(r *rig) {
			r.after(wait, func(x *exchange, a *answer) {
				if a.status == http.StatusOK {
					a.edit(func(ping object) { change(x, ping) })
				}
			})
		}
	}
	oldest := func(x *exchange) object {
		page := x.another(http.MethodGet, "/subscriptions/"+x.id()+"/events?limit=1", nil).forward().json()
		return append(page.children("events"), nil)[0]
	}
	return []variant{
		{"ping-cursor-as-number", "ping-members", "gives a ping's cursor as a number", editsPings(func(_ *exchange, ping object) { ping["cursor"] = ping.number("cursor") })},
		{"ping-cursor-at-head", "ping-members", "gives the end of the log as a ping's cursor", func(r *rig) {
			r.editAnswer(wait, func(ping object) { ping["cursor"] = cursorOf(r.endOfLog(r.life)) })
		}},
		{"ping-hub-without-scheme", "ping-members", "names itself in a ping by host and port alone", editsPings(func(x *exchange, ping object) { ping["hub"] = x.Host })},
		{"ping-subscription-as-path", "ping-members", "names the subscription in a ping by its path", editsPings(func(x *exchange, ping object) {
			ping["subscription"] = "/subscriptions/" + x.id()
		})},
		{"ping-names-inner-address", "ping-hub", "names itself in a ping as it is known inside its network", editsPings(func(_ *exchange, ping object) {
			ping["hub"] = "http://hub.invalid:7777"
		})},

		{"ping-carries-event", "ping-thin", "puts the oldest pending event into a ping", editsPings(func(x *exchange, ping object) { ping["event"] = oldest(x) })},
		{"ping-carries-token", "ping-thin", "puts the caller's token into the URL in a ping", editsPings(func(x *exchange, ping object) {
			ping["hub"] = strings.Replace(ping.text("hub"), "://", "://"+x.token()+"@", 1)
		})},

		{"ping-given-once", "ping-repeats", "gives no second ping until the cursor moves or another event comes", func(r *rig) {
			var given notebook[string]
			r.on(wait, func(x *exchange) *answer {
				timedOut, a := x.timer(), x.forward()
				if state := a.json().text("cursor") + "+" + a.json().text("pending"); a.status == http.StatusOK && given.swap(x.id(), state) == state {
					return timedOut()
				}
				return a
			})
		}},
		{"one-waiter-per-subscription", "ping-repeats", "remembers only the newest held wait of a subscription", func(r *rig) {
			var newest notebook[context.Context]
			r.on(wait, func(x *exchange) *answer {
				if x.timeout() == 0 || x.pendingNow() > 0 {
					return x.forward()
				}
				newest.swap(x.id(), x.Context())
				timedOut, a := x.timer(), x.forward()
				if a.status == http.StatusOK && newest.get(x.id()) != x.Context() {
					return timedOut()
				}
				return a
			})
		}},
		{"ping-queued-per-event", "ping-coalesces", "queues a ping for each event, and an ack takes only one of them away", func(r *rig) {
			var queued notebook[float64]
			r.on(ack, func(x *exchange) *answer {
				before, a := x.pendingNow(), x.forward()
				if acked := before - a.json().number("pending"); a.ok() && acked > 1 {
					queued.swap(x.id(), acked-1)
				}
				return a
			})
			r.on(wait, func(x *exchange) *answer {
				if x.look().ok() && x.pendingNow() == 0 && queued.change(x.id(), func(n float64) float64 { return n - 1 }) > 0 {
					return x.pingNow()
				}
				return x.forward()
			})
		}},
	}
}
