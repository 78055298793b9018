package hubrig

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// Acknowledged sends a write while the hub may be killed at any moment, and returns the answer if it is a success.
func (h *Hub) Acknowledged(target string, body Object) *Answer {
	e, _ := h.Client.Send(h.Context(), h.Admit(PostRequest(target, body)), h.Slack)
	if a := (&Answer{Exchange: e, Hub: h}); a.Succeeded() {
		return a
	}
	return nil
}

// KillDuringEmits returns the events that the hub acknowledged, of which there is at least one.
func (h *Hub) KillDuringEmits() []Event {
	events := List(h.Emit(h.WithID("first")))
	var mu sync.Mutex
	h.KillDuring(8, func(writer, n int) bool {
		a := h.Acknowledged("/events", h.Draft(h.WithID(fmt.Sprint(writer, "-", n))))
		if a != nil {
			mu.Lock()
			defer mu.Unlock()
			events = append(events, Body[Event](a))
		}
		return a != nil
	})
	return events
}

// Readers returns subscriptions that have each read the same backlog.
func (h *Hub) Readers(n int) (subs []*Subscription, events []Event) {
	for range n {
		subs = append(subs, h.Subscribe())
	}
	h.Burst(100)
	for _, sub := range subs {
		events = sub.Read()
	}
	return subs, events
}

// KillDuringProgress acks or skips event by event, and returns how many of those each subscription had acknowledged.
func (h *Hub) KillDuringProgress(subs []*Subscription, events []Event, route string) []int {
	done := make([]int, len(subs))
	h.KillDuring(len(subs), func(i, n int) bool {
		if n >= len(events) || h.Acknowledged(subs[i].Path+"/"+route, Object{"cursor": events[n].Seq}) == nil {
			return false
		}
		done[i]++
		return true
	})
	return done
}

// ExpectProgress asserts how many events the cursor has passed: those acknowledged, and perhaps the one in flight.
func ExpectProgress(sub *Subscription, events []Event, acknowledged int, what string) int {
	at := sub.View().Cursor
	n := slices.Index(SeqsOf(events), at) + 1
	if n < acknowledged || n > acknowledged+1 || n == 0 && at != sub.Initial {
		expected := fmt.Sprintf("past %d events, as many as the acknowledged %s, or one more", acknowledged, what)
		sub.Hub.Fail("the cursor after the restart", expected, fmt.Sprintf("%s, past %d", at, n))
	}
	return n
}

// Kill kills the hub while nothing is being written, and brings it back.
func (h *Hub) Kill() { h.KillDuring(0, nil) }

// KillDuring has writers repeat a step until it fails, kills the hub at a random step, and brings it back.
func (h *Hub) KillDuring(writers int, step func(writer, n int) bool) {
	// A wait that the kill cuts is the proof that there was a kill; without it, any hub would pass.
	idle := h.Subscribe(h.Only("never"))
	timeout := h.TimeoutFor(time.Minute)
	ctx, hangUp := context.WithCancel(h.Context())
	defer hangUp()
	cut, left := make(chan bool, 1), make(chan struct{})
	request := idle.WaitRequest(fmt.Sprint(timeout.Seconds()))
	request.Token, request.Header = h.Token, headerOf(List("Connection", "close"))
	request.Written = sync.OnceFunc(func() { close(left) })
	witness := h.NewConnections() // a request on an idle connection that breaks would quietly be sent again
	go func() {
		e, _ := witness.Send(ctx, request, timeout+h.Slack)
		cut <- e.Status != http.StatusNoContent || e.Answered.Sub(e.Sent) < timeout-ClockGrain
	}()
	select {
	case <-left:
	case <-time.After(h.Slack):
	}
	idle.Get()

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
		h.Breaks("durable-restart", "starting the hub after a kill", "a hub that answers", err.Error())
	}
	h.Client.Close()
	h.URL = url
	connections := h.NewConnections()
	connections.Pace, connections.Budget = h.Client.Pace, h.Client.Budget
	h.Client.Client = connections

	select {
	case killed := <-cut:
		if killed {
			return
		}
	case <-time.After(h.Slack):
	}
	h.Inconclusive("%s: a wait that it held was not cut by the restart", check.NotKilled)
}
