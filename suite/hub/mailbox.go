package hub

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

func mailboxChecks() []check.Check {
	return []check.Check{
		define("mailbox/due", "wait-due", "a wait answers at once where an event is pending", func(h *session) {
			sub := h.subscribe()
			h.emit()
			Expect(sub.poll()).To(beAPing(), "a wait with timeout=0")
			sub.start(h.holdTimeout()).expectPing("a wait with a long timeout")
			Expect(h.get(sub.path+"/wait")).To(beAPing(), "a wait with no timeout")
			Expect(h.subscribe(object{"from": "start"}).poll()).To(beAPing(), "a wait for an event older than its subscription")
		}),

		define("mailbox/wakes", "wait-wakes", "an event ends the held wait of every subscription that it matches", func(h *session) {
			first, second := h.subscribe(), h.subscribe(filter(object{"types": list(h.name("other"), h.name())}))
			for range 2 {
				waits := list(first.start(h.holdTimeout()), second.hold())
				h.emit()
				for _, w := range waits {
					w.expectPing("a held wait, after an event")
					w.s.catchUp()
				}
			}
		}, takes(0.4)),

		define("mailbox/wakes-by-pattern", "wait-wakes", "held waits are woken through prefixes and sources too", func(h *session) {
			var waits []*held
			for _, members := range []object{{"types": list(h.name("*"))}, {"sources": list(h.name("ci"))}, {"sources": list(h.name("*"))}} {
				waits = append(waits, h.subscribe(filter(members)).start(h.holdTimeout()))
			}
			waits[0].s.settle()
			h.emit(h.ofType("a", "b"), object{"source": h.name("ci")})
			if waits[0].s.poll().Status != http.StatusOK {
				h.Blocked("filter-prefix", "an event whose type has the subscription's prefix\n"+check.Contrast("pending", "not pending"))
			}
			for _, w := range waits {
				w.expectPing("a held wait, after an event")
			}
		}, takes(0.2)),

		timeoutCheck("timeout", "1", time.Second),
		timeoutCheck("timeout-with-unit", "1s", time.Second),
		timeoutCheck("timeout-fraction", "0.5", time.Second/2),
		timeoutCheck("timeout-zero", "0", 0),

		define("mailbox/bad-timeout", "wait-timeout-invalid", "any other timeout is refused", func(h *session) {
			sub := h.subscribe()
			h.emit() // so that a hub which accepts one answers at once
			for _, timeout := range []string{"soon", "-1", "5m", "500ms", "NaN", "Infinity", "1,5", "s", "1ss"} {
				Expect(sub.waitSpelled(timeout, 0, nil)).To(beInvalid(), "a wait with timeout=%s", timeout)
			}
			sub.wake()
		}),

		define("mailbox/timeout-over-the-cap", "wait-cap", "a timeout over the hub's cap is taken, not refused", func(h *session) {
			sub := h.subscribe()
			for _, timeout := range []string{"100000", "99999999999"} { // the second overflows 32 bits of milliseconds and 64 of nanoseconds
				var a *answer
				done := h.Go(func() { a = sub.waitSpelled(timeout, h.Slack, nil) })
				sub.settle()
				h.emit()
				done()
				if a.Status != http.StatusNoContent || a.took() < h.maxWait()-clockGrain {
					Expect(a).To(beAPing(), "a wait with timeout=%s, after an event", timeout)
				}
				sub.catchUp()
			}
		}, takes(0.4)),

		define("mailbox/late-event", "wait-cap", "an event near the end of a long wait still wakes it", func(h *session) {
			h.onlyIf(h.Hub.MaxWait > 0)
			sub := h.subscribe()
			timeout := h.timeoutFor(55 * time.Second)
			var a *answer
			done := h.Go(func() {
				a, _ = h.try(transport.Request{Method: http.MethodGet, Target: fmt.Sprintf("%s/wait?timeout=%v", sub.path, timeout.Seconds())}, timeout)
			})
			h.Sleep(timeout - 3*time.Second)
			h.emit()
			done()
			if a.Status == http.StatusNoContent && a.took() >= timeout-clockGrain {
				h.Inconclusive("the emit took so long that the wait timed out first")
			}
			Expect(a).To(beAPing(), "a wait of %v, with an event 3 s before its end", timeout)
		}, takes(55), long, when(offersInfo)),

		define("mailbox/cap", "wait-cap", "a wait ends at the hub's cap", func(h *session) {
			h.onlyIf(h.Hub.MaxWait > 0 && h.Hub.MaxWait <= 2*time.Minute)
			sub := h.subscribe()
			a, _ := h.try(transport.Request{Method: http.MethodGet, Target: sub.path + "/wait?timeout=100000"}, h.Hub.MaxWait)
			Expect(a).To(beNoWake(), "a wait with a timeout over the cap of %v", h.Hub.MaxWait)
			Expect(a.took()).To(lastAtLeast(h.Hub.MaxWait), "the time until its 204")
			h.emit()
			sub.wake()
		}, takes(120), long, when("the hub states a max_wait_s of at most 120")),

		define("mailbox/only-matching", "wait-only-matching", "an event that does not match wakes nobody", func(h *session) {
			sub := h.subscribe()
			h.withRoom(time.Second, func(span time.Duration) bool {
				waiting := sub.start(h.timeoutFor(span))
				sub.settle()
				h.emit(h.ofType("other"))
				emitted := time.Now()
				Expect(waiting.result()).To(beNoWake(), "a held wait, after an event of another type")
				return emitted.Before(waiting.answer.Answered)
			})
			Expect(sub.poll()).To(beNoWake(), "a new wait")
			h.emit()
			sub.wake()
		}, takes(1)),

		define("mailbox/abandoned", "wait-abandoned", "a wait that its client gives up loses no event", func(h *session) {
			sub := h.subscribe()
			ctx, hangUp := context.WithCancel(h.Context())
			defer hangUp()
			gone := h.Go(func() {
				_, _ = h.client.Send(ctx, transport.Request{Method: http.MethodGet, Target: sub.path + "/wait?timeout=5", Token: h.token}, h.Slack)
			})
			sub.settle()
			hangUp()
			gone()
			sub.settle()
			e := h.emit()
			sub.settle()
			Expect(sub.poll()).To(beAPing(), "the next wait")
			sub.expectPending("after the abandoned wait", e)
		}, takes(0.6)),

		define("mailbox/ping", "ping-members", "a ping names the subscription and its last acked position", func(h *session) {
			sub := h.subscribe()
			events := h.emitSeveral(2)
			p := sub.wake()
			Expect(p.Subscription).To(be(sub.id), "the ping's subscription")
			Expect(p.Cursor).To(be(sub.initial), "the ping's cursor, before any ack")
			sub.read()
			acked := sub.ack(events[0].Seq).Cursor
			Expect(sub.wake().Cursor).To(be(acked), "the ping's cursor, after an ack")
		}),

		define("mailbox/ping-hub", "ping-hub", "a ping names the hub by the URL that the client used", func(h *session) {
			sub := h.subscribe()
			h.emit()
			if named := sub.wake().Hub; canonical(named) != canonical(h.Hub.URL) {
				h.Fail("the ping's hub", h.Hub.URL, named)
			}
		}),

		define("mailbox/thin-ping", "ping-thin", "a ping carries nothing of the event and no secret", func(h *session) {
			sub := h.subscribe()
			content := "content-" + h.Unique
			h.emit(object{"id": content, "subject": content, "source": content, "data": content})
			a := sub.poll().need("wait-due", http.StatusOK)
			if as[ping](a).Subscription == "" {
				a.blocks("wait-due", "a ping", a.summary()+" with none")
			}
			for _, unwanted := range []string{content, h.name()} {
				Expect(a.holds(unwanted)).To(be(false), "whether the ping holds %q", unwanted)
			}
			Expect(a.holdsToken(sub.token, h.token)).To(be(false), "whether the ping holds a token")
		}),

		define("mailbox/punctual", "timers-punctual", "a wait times out less than a second late", func(h *session) {
			sub := h.subscribe()
			expectPunctual(h, "the 204 of a wait", func() time.Duration {
				return sub.wait(time.Second).need("wait-timeout", http.StatusNoContent).took() - time.Second
			})
			h.emit()
			sub.wake()
		}, takes(1)),

		define("mailbox/punctual-limits", "timers-punctual", "a wake that a limit held back is less than a second late", func(h *session) {
			h.onlyIf(h.claims(spec.Economics))
			const limit = 0.5
			limits := []object{{"batch_window_s": limit}, {"min_interval_s": limit}, {"lease_s": limit}, {"budget": object{"wakes": 1, "per_s": limit}}}
			h.Together(len(limits), func(i int) {
				expectPunctual(h, fmt.Sprintf("the wake after %s", encode(limits[i])), func() time.Duration {
					sub := h.subscribe(limits[i])
					h.emit()
					sub.poll()
					started := time.Now()
					return sub.wait(h.holdTimeout()).Answered.Sub(started) - secs(limit)
				})
			})
		}, takes(0.5), when(hasEconomics)),
	}
}

func timeoutCheck(name, spelled string, meant time.Duration) check.Check {
	title := fmt.Sprintf("with timeout=%s, a quiet wait answers 204 after %v", spelled, meant)
	return define("mailbox/"+name, "wait-timeout", title, func(h *session) {
		sub := h.subscribe()
		// A stall of the machine would hide an early answer, so a late one is followed by another try.
		for range 4 {
			a := sub.waitSpelled(spelled, meant, nil)
			Expect(a).To(beNoWake(), "a wait with timeout=%s", spelled)
			Expect(a.took()).To(lastAtLeast(meant), "the time until the 204 of a wait with timeout=%s", spelled)
			if meant == 0 || a.took() < meant+meant/10 {
				break
			}
		}
		h.emit()
		sub.wake()
	}, takes(meant.Seconds()))
}

// expectPunctual takes the best of a few samples, less a round trip: a busy machine delays some answers, a late hub all of them.
func expectPunctual(h *session, what string, lateness func() time.Duration) {
	best := time.Hour
	for range 5 {
		if best = min(best, lateness()-h.get("/info").took()); best < time.Second {
			return
		}
	}
	h.Fail(what, "less than 1s late", fmt.Sprintf("%v late, at best of five", best.Round(time.Millisecond)))
}

// canonical evens out the spellings of one base URL.
func canonical(base string) string {
	u, err := url.Parse(base)
	if err != nil {
		return base
	}
	host := strings.ToLower(u.Hostname())
	if slices.Contains([]string{"127.0.0.1", "::1"}, host) {
		host = "localhost"
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + "://" + host + ":" + port + strings.TrimRight(u.Path, "/")
}
