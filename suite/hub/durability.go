package hub

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

const hasEconomics = "the hub has economics"

func durabilityChecks() []check.Check {
	return []check.Check{
		define("durability/restart", "durable-restart", "the hub starts again after kills during writes, and works", func(h *session) {
			for range 3 {
				h.killDuring(8, func(int, int) bool { return h.acknowledged("/events", h.draft(h.ofType("load"))) != nil })
			}
			sub := h.subscribe()
			sub.expectPending("after the restarts", h.emit())
		}, alone),

		define("durability/events", "durable-events", "every acknowledged event survives a kill during emits", func(h *session) {
			start := h.mark()
			h.emit(object{"data": raw(`{"n":9007199254740993,"s":"€\u0000"}`), "subject": "s"})
			before := h.logged(start)
			acknowledged := h.killDuringEmits()

			Expect(h.get("/events"+query(start, 1, h.name()))).To(haveStatus(200), "a read from a cursor that was given before the kill")
			logged := h.logged(start)
			Expect(logged[:min(len(before), len(logged))]).To(beEvents(before...), "the log's first event")
			Expect(logged[0].raw).To(beJSON(before[0].raw), "that event after the restart")
			at := map[string]cursor{}
			for _, e := range logged {
				at[e.ID] = e.Seq
			}
			for _, e := range acknowledged {
				Expect(at[e.ID]).To(be(e.Seq), "the seq, after the restart, of %s, one of %d acknowledged events", e.ID, len(acknowledged))
			}
		}, alone),

		define("durability/repeats", "durable-repeats", "a repeat is still a repeat after a kill", func(h *session) {
			start := h.mark()
			acknowledged := h.killDuringEmits()
			logged := seqsOf(h.logged(start))
			for _, e := range slices.Concat(acknowledged[:1], acknowledged[max(1, len(acknowledged)-16):]) {
				if !slices.Contains(logged, e.Seq) {
					h.Blocked("durable-events", "the log after the restart\n"+check.Contrast("the acknowledged event with seq "+string(e.Seq), "it is gone"))
				}
				a := h.post("/events", h.draft(object{"source": h.name(), "id": e.ID}))
				Expect(a).To(haveStatus(200), "repeating an event from before the kill")
				Expect(as[event](a).Seq).To(be(e.Seq), "the repeat's seq")
			}
		}, alone),

		define("durability/positions", "durable-seq", "no seq is given twice across a kill", func(h *session) {
			given := seqsOf(h.killDuringEmits())
			for _, e := range h.emitSeveral(20) {
				Expect(slices.Contains(given, e.Seq)).To(be(false), "whether the new event's seq %s was given before the kill", e.Seq)
			}
		}, alone),

		define("durability/subscriptions", "durable-subscriptions", "subscriptions, deletions and acks survive a kill during acks", func(h *session) {
			deleted := h.subscribe()
			subs, events := h.readers(4)
			members, flaws := object{"types": list(h.name("a", "*")), "sources": list(h.name())}, list(object{"source": h.name("other")})
			if h.claims(spec.Filters) {
				members = merged(members, where("/data/v", "gt", 1), object{"subjects": list("s"), "schema": object{"required": list("w")}})
				flaws = slices.Concat(flaws, subjects("t"), data(`{"v":1,"w":0}`, `{"v":2}`))
			}
			filtered := h.subscribe(filter(members))
			h.delete(deleted.path).need("sub-delete", http.StatusNoContent)
			acked := h.killDuringProgress(subs, events, "ack")

			Expect(deleted.get()).To(haveStatus(404), "getting a subscription that was deleted before the kill")
			matching := merged(h.ofType("a", "x"), object{"source": h.name(), "subject": "s", "data": object{"v": 2, "w": 0}})
			for _, flaw := range flaws {
				h.emit(matching, flaw)
			}
			Expect(filtered.get()).To(haveStatus(200), "getting a subscription after the restart")
			filtered.expectPending("after the restart, for a filter with several members", h.emit(matching))
			h.emit(h.ofType("other"))
			events = append(events, h.emit())
			for i, sub := range subs {
				Expect(sub.get()).To(haveStatus(200), "getting a subscription after the restart")
				sub.expectPending("after the restart", events[passed(sub, events, acked[i], "acks"):]...)
			}
		}, alone),

		define("durability/dead-letters", "durable-dead-letters", "skips and their dead letters survive a kill during skips", func(h *session) {
			h.onlyIf(h.claims(spec.Economics))
			subs, events := h.readers(4)
			skipped := h.killDuringProgress(subs, events, "skip")
			for i, sub := range subs {
				sub.get().need("durable-subscriptions", http.StatusOK)
				Expect(sub.deadEvents()).To(beEvents(events[:passed(sub, events, skipped[i], "skips")]...), "the dead letters after the restart")
			}
		}, alone, when(hasEconomics)),

		define("durability/spent", "durable-spent", "limits and what was spent of them survive a kill", func(h *session) {
			h.onlyIf(h.claims(spec.Economics))
			limits := list(budget(1, anHour), object{"min_interval_s": anHour}, object{"lease_s": anHour})
			var subs []*subscription
			for _, limit := range limits {
				subs = append(subs, h.subscribe(limit))
			}
			patched, control := h.subscribe(), h.subscribe()
			h.emit()
			patched.patch(someLimits)
			var wake string
			for _, sub := range subs {
				wake = sub.wake().Wake
			}
			h.kill()

			control.get().need("durable-subscriptions", http.StatusOK)
			expectMembers(patched.get(), someLimits, "which was patched before the kill")
			for i, sub := range subs {
				expectMembers(sub.get(), merged(limits[i], object{"unanswered_wakes": 1}), "after the restart")
				Expect(sub.poll()).To(beNoWake(), "a wait after the restart, with %s spent", encode(limits[i]))
			}
			Expect(subs[2].release(wake)).To(haveStatus(204), "releasing the lease from before the kill")
			control.wake()
		}, alone, when(hasEconomics)),

		define("durability/parking", "durable-parking", "parking, and its end, survive a kill", func(h *session) {
			h.onlyIf(h.claims(spec.Economics))
			resumed, _ := h.parked(1)
			resumed.resume().need("unpark-resume", http.StatusOK)
			sub, events := h.parked(1)
			h.kill()

			a := sub.get().need("durable-subscriptions", http.StatusOK)
			expectMembers(a, object{"state": "parked", "parked": object{"reason": "no_progress", "blocking": object{"id": events[0].ID}}}, "after the restart")
			Expect(sub.poll()).To(beNoWake(), "a wait on the parked subscription")
			Expect(resumed.poll()).To(beAPing(), "a wait on one that was resumed before the kill")
		}, alone, when(hasEconomics)),

		define("durability/keys", "durable-keys", "keys, tokens and revocations survive a kill", func(h *session) {
			h.onlyIf(h.claims(spec.Capabilities))
			emitter, owner, revoked := h.emitterKey(object{"types": list(h.name())}), h.subscriberKey(), h.subscriberKey()
			sub, orphan := h.as(owner.Token).subscribe(), h.as(revoked.Token).subscribe()
			rotated := sub.rotate()
			h.revoke(revoked)
			h.kill()

			sub.as(h.token).get().need("durable-subscriptions", http.StatusOK)
			Expect(h.as(emitter.Token).post("/events", h.draft())).To(haveStatus(201), "an emit with a key from before the kill")
			Expect(h.as(emitter.Token).post("/events", h.ofType("other"))).To(haveStatus(403), "an emit outside that key's types")
			Expect(sub.get()).To(haveStatus(200), "a request with the owner's key")
			Expect(sub.as(rotated).get()).To(haveStatus(200), "a request with the subscription's token")
			for _, a := range list(sub.as(sub.ownToken()).get(), orphan.get(), orphan.as(orphan.ownToken()).get()) {
				Expect(a).To(haveStatus(401), "a request with a token that was revoked before the kill")
			}
		}, alone, when("the hub has capabilities")),

		define("durability/push", "durable-push", "pushes that were in flight or awaited a retry are sent after a kill", func(h *session) {
			h.onlyIf(h.Hub.ReachesCallback)
			const pause = 500 * time.Millisecond
			inFlight, failed := h.receiver(), h.receiver()
			subs := list(h.subscribe(inFlight.delivery(object{"retry_s": pause.Seconds()}), object{"lease_s": pause.Seconds()}),
				h.subscribe(failed.delivery(object{"retry_s": pause.Seconds()}), object{"lease_s": pause.Seconds()}))
			h.emit()
			inFlight.first()
			failed.first().answer(500)
			h.kill()

			for i, r := range list(inFlight, failed) {
				subs[i].get().need("durable-subscriptions", http.StatusOK)
				// An attempt from before the kill has lost its connection, and does not count.
				a := r.next(2*pause, "the receiver, after the restart")
				for a.isOver(100 * time.Millisecond) {
					a = r.next(2*pause, "the receiver, after the restart")
				}
				r.expectSigned(a.answer(200), r.secret, "the push after the restart")
			}
		}, alone, takes(1), when("the hub has push and reaches the suite's callback")),
	}
}

func emitRequest(body object) transport.Request {
	return transport.Request{Method: http.MethodPost, Target: "/events", Body: encode(body)}
}

// acknowledged sends a write while the hub may be killed at any moment, and returns the answer if it is a success.
func (h *session) acknowledged(target string, body object) *answer {
	e, _ := h.client.Send(h.Context(), transport.Request{Method: http.MethodPost, Target: target, Token: h.token, Body: encode(body)}, h.Slack)
	if e.Status/100 != 2 {
		return nil
	}
	return &answer{Exchange: e, h: h}
}

// killDuringEmits returns the events that the hub acknowledged, of which there is at least one.
func (h *session) killDuringEmits() []event {
	draft := func(id string) object { return object{"source": h.name(), "id": id} }
	events := list(h.emit(draft("first")))
	var mu sync.Mutex
	h.killDuring(8, func(writer, n int) bool {
		a := h.acknowledged("/events", h.draft(draft(fmt.Sprint(writer, "-", n))))
		if a != nil {
			mu.Lock()
			defer mu.Unlock()
			events = append(events, as[event](a))
		}
		return a != nil
	})
	return events
}

// readers returns subscriptions that have each read the same backlog.
func (h *session) readers(n int) (subs []*subscription, events []event) {
	for range n {
		subs = append(subs, h.subscribe())
	}
	h.burst(100)
	for _, sub := range subs {
		events = sub.read()
	}
	return subs, events
}

// killDuringProgress acks or skips event by event, and returns how many of those each subscription had acknowledged.
func (h *session) killDuringProgress(subs []*subscription, events []event, route string) []int {
	done := make([]int, len(subs))
	h.killDuring(len(subs), func(i, n int) bool {
		if n >= len(events) || h.acknowledged(subs[i].path+"/"+route, object{"cursor": events[n].Seq}) == nil {
			return false
		}
		done[i]++
		return true
	})
	return done
}

// passed asserts how many events the cursor has passed: those acknowledged, and perhaps the one in flight.
func passed(sub *subscription, events []event, acknowledged int, what string) int {
	at := sub.view().Cursor
	n := slices.Index(seqsOf(events), at) + 1
	if n < acknowledged || n > acknowledged+1 || n == 0 && at != sub.initial {
		sub.h.Fail("the cursor after the restart", fmt.Sprintf("past %d events, as many as the acknowledged %s, or one more", acknowledged, what), fmt.Sprintf("%s, past %d", at, n))
	}
	return n
}

func (h *session) kill() { h.killDuring(0, nil) }

// killDuring has writers repeat a step until it fails, kills the hub at a random step, and brings it back.
func (h *session) killDuring(writers int, step func(writer, n int) bool) {
	// A wait that the kill cuts is the proof that there was a kill; without it, any hub would pass.
	idle := h.subscribe(filter(object{"types": list(h.name("never"))}))
	timeout := h.timeoutFor(time.Minute)
	ctx, hangUp := context.WithCancel(h.Context())
	defer hangUp()
	cut, left := make(chan bool, 1), make(chan struct{})
	go func(client *transport.Client) {
		e, _ := client.Send(ctx, transport.Request{Method: http.MethodGet, Target: fmt.Sprintf("%s/wait?timeout=%v", idle.path, timeout.Seconds()),
			Token: h.token, Header: http.Header{"Connection": {"close"}}, Written: sync.OnceFunc(func() { close(left) })}, timeout+h.Slack)
		cut <- e.Status != http.StatusNoContent || e.Answered.Sub(e.Sent) < timeout-clockGrain
	}(h.witnessClient())
	select {
	case <-left:
	case <-time.After(h.Slack):
	}
	idle.get()

	var steps atomic.Int64
	var restarted atomic.Bool
	killAt, moment := int64(20+h.Rand.IntN(60)), make(chan struct{})
	now := sync.OnceFunc(func() { close(moment) })
	load := h.Go(func() {
		defer now()
		h.Together(writers, func(writer int) {
			for n := 0; !restarted.Load() && step(writer, n); n++ {
				if steps.Add(1) == killAt {
					now()
				}
			}
		})
	})
	<-moment
	url, err := h.Restart()
	restarted.Store(true)
	load()
	if err != nil && strings.HasPrefix(err.Error(), check.NotKilled) {
		h.Inconclusive("%v", err)
	} else if err != nil {
		h.Blocked("durable-restart", "starting the hub after a kill\n"+check.Contrast("a hub that answers", err.Error()))
	}
	h.client.Close()
	h.Hub.URL = url
	h.connect()

	select {
	case killed := <-cut:
		if killed {
			return
		}
	case <-time.After(h.Slack):
	}
	h.Inconclusive("%s: a wait that it held was not cut by the restart", check.NotKilled)
}

// witnessClient has no idle connection, since a request on one that breaks is quietly sent again.
func (h *session) witnessClient() *transport.Client {
	client, _ := transport.New(h.Hub) // the same settings made the session's client
	return client
}
