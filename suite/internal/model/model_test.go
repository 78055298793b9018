package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// These tests check the standard itself: they visit every state that the rules can reach within small bounds.

const (
	maxEvents = 2
	// tick divides every limit, and is the only step of time.
	tick = 30 * time.Minute
)

// world is a subscription, and what a witness has seen of it without looking inside.
type world struct {
	Subscription
	// handled counts the events that were returned by a read or became a dead letter.
	handled int
	// windowOpened and inWindow count wakes as the standard words it.
	windowOpened time.Duration
	inWindow     int
}

type step struct {
	name string
	// frees marks what an owner or time can do without giving up an event or changing a limit.
	frees bool
	do    func(*world)
}

func steps() []step {
	all := []step{
		{"emit", false, func(w *world) {
			if len(w.Arrivals) < maxEvents {
				w.Emit()
			}
		}},
		{"read one more", false, func(w *world) {
			upTo := min(w.Delivered+1, len(w.Arrivals))
			w.Deliver(upTo)
			w.handled = max(w.handled, upTo)
		}},
		{"wait", true, func(w *world) { w.Wait() }},
		{"resume", true, func(w *world) { w.Resume() }},
		{"half an hour", true, func(w *world) { w.Pass(tick) }},
		{"renew", false, func(w *world) { w.Renew(w.LeaseHolder) }},
		{"release", false, func(w *world) { w.Release(w.LeaseHolder) }},
		{"revoke", false, func(w *world) { w.Revoke() }},
		{"pause", false, func(w *world) { w.Pause() }},
		{"toggle the lease", false, func(w *world) {
			limits := w.Limits
			if limits.Lease = tick - limits.Lease; !w.Pushing() && limits.Lease >= 0 {
				w.Patch(limits)
			}
		}},
		{"poll", false, func(w *world) { w.SetWebhook(Webhook{}) }},
		{"push", false, func(w *world) {
			if w.Lease > 0 {
				w.SetWebhook(Webhook{Retry: tick, MaxAttempts: 2})
			}
		}},
		{"attempt", true, func(w *world) { w.StartAttempt() }},
	}
	for _, status := range []int{200, 500, 410} {
		all = append(all, step{fmt.Sprint("answer ", status), status == 200, func(w *world) {
			if w.Push.InFlight != 0 {
				w.EndAttempt(status)
			}
		}})
	}
	for n := range maxEvents {
		all = append(all,
			step{fmt.Sprint("ack ", n), false, func(w *world) { w.Ack(min(n+1, len(w.Arrivals))) }},
			step{fmt.Sprint("skip ", n), false, func(w *world) {
				if n < len(w.Arrivals) && w.Skip(n).Status == 200 && slices.Contains(w.Skipped, n) {
					w.handled = max(w.handled, n+1)
				}
			}})
	}
	return all
}

// key is all that the future of a world depends on. Times are relative to now, and wakes to the newest.
type key struct {
	limits                             Limits
	ages                               [maxEvents]time.Duration
	events, passed, delivered, handled int
	unanswered, spent, inWindow        int
	lastWake, window, witness          time.Duration
	lease, retry                       time.Duration
	parked, pushing, inFlight, failed  bool
	ownLeaseInFlight, paused           bool
	failures                           int
}

func (w *world) key() key {
	age := func(t, limit time.Duration) time.Duration { return min(w.Now-t, limit) }
	k := key{limits: w.Limits, events: len(w.Arrivals), passed: w.Passed, delivered: w.Delivered, handled: w.handled,
		unanswered: min(w.Unanswered, w.ParkAfter), spent: w.SpentNow(), inWindow: w.inWindow,
		lastWake: age(w.LastWake, w.MinInterval), window: age(w.WindowOpened, w.BudgetSpan),
		witness: age(w.windowOpened, w.BudgetSpan), lease: max(0, w.LeaseEnds-w.Now), retry: max(0, w.Push.RetryAt-w.Now),
		parked: w.Parked != "", pushing: w.Pushing(), inFlight: w.Push.InFlight != 0, failed: w.Push.Failed != 0,
		ownLeaseInFlight: w.Push.InFlight == w.LeaseHolder, failures: min(w.Push.Failures, 2), paused: w.Parked == Paused}
	for i, arrived := range w.Arrivals {
		k.ages[i] = age(arrived, w.BatchWindow)
	}
	return k
}

// explore returns the number of states, and the first promise that is broken with the steps that break it.
func explore(limits Limits, steps []step) (states int, broken string) {
	type node struct {
		world
		from int
		by   string
		// freedFrom has the states from which a freeing step leads here.
		freedFrom []int
		wakes     bool
	}
	nodes := []*node{{world: world{Subscription: New(limits, true), windowOpened: longAgo}, from: -1}}
	seen := map[key]int{nodes[0].key(): 0}
	story := func(i int, last string) string {
		path := []string{last}
		for ; nodes[i].from >= 0; i = nodes[i].from {
			path = append(path, nodes[i].by)
		}
		slices.Reverse(path)
		return strings.Join(path, ", ")
	}
	for i := 0; i < len(nodes); i++ {
		for _, s := range steps {
			before := nodes[i].world
			w := before
			w.History = nil // which no rule reads
			s.do(&w)
			if w.Wakes > before.Wakes {
				if w.Now >= w.windowOpened+w.BudgetSpan {
					w.windowOpened, w.inWindow = w.Now, 0
				}
				w.inWindow++
				nodes[i].wakes = nodes[i].wakes || s.frees
			}
			switch {
			case w.Passed > w.handled || w.Passed < before.Passed || len(w.Arrivals) < len(before.Arrivals):
				return len(nodes), "an event is lost: " + story(i, s.name)
			case len(nodes) > 100_000:
				return len(nodes), "the states have no end: " + story(i, s.name)
			case w.inWindow > w.Budget:
				return len(nodes), "the budget is exceeded: " + story(i, s.name)
			}
			next, known := seen[w.key()]
			if !known {
				next = len(nodes)
				seen[w.key()] = next
				nodes = append(nodes, &node{world: w, from: i, by: s.name})
			}
			if s.frees && next != i {
				nodes[next].freedFrom = append(nodes[next].freedFrom, i)
			}
		}
	}
	var spread func(*node)
	spread = func(n *node) {
		for _, i := range n.freedFrom {
			if !nodes[i].wakes {
				nodes[i].wakes = true
				spread(nodes[i])
			}
		}
	}
	for _, n := range nodes {
		if n.wakes {
			spread(n)
		}
	}
	for i, n := range nodes {
		if n.Pending() > 0 && !n.wakes {
			return len(nodes), "nothing frees it: " + story(i, "stuck")
		}
	}
	return len(nodes), ""
}

var smallLimits = []Limits{
	{Budget: 2, BudgetSpan: 2 * tick, ParkAfter: 1, Lease: tick},
	{Budget: 1, BudgetSpan: 3 * tick, ParkAfter: 2, Lease: tick, BatchWindow: tick},
	{Budget: 2, BudgetSpan: 3 * tick, ParkAfter: 3, Lease: tick, MinInterval: tick},
}

func TestNoSequenceLosesAnEventOverspendsOrGetsStuck(t *testing.T) {
	for _, limits := range smallLimits {
		states, broken := explore(limits, steps())
		if broken != "" || states < 1000 {
			t.Errorf("%+v, in %d states: %s", limits, states, broken)
		}
		t.Logf("%+v: %d states", limits, states)
	}
}

func TestTheSearchFindsRulesThatBreakEachPromise(t *testing.T) {
	for want, wrong := range map[string]step{
		"an event is lost":       {"an unguarded ack", false, func(w *world) { w.Advance(len(w.Arrivals)) }},
		"the budget is exceeded": {"a resume that refunds", false, func(w *world) { w.Spent = 0 }},
		"nothing frees it":       {"resume", true, func(w *world) { w.Parked = "" }},
	} {
		rules := slices.DeleteFunc(steps(), func(s step) bool { return s.name == wrong.name })
		if _, broken := explore(smallLimits[0], append(rules, wrong)); !strings.HasPrefix(broken, want) {
			t.Errorf("with %s: %q, not %q", wrong.name, broken, want)
		}
	}
}
