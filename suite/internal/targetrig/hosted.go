package targetrig

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/labels"
)

var needsSameMachine = labels.Condition("same-machine", "the receiver runs on the same machine as the suite")

// NeedsSameMachine decorates a spec that does not apply to a hosted receiver. New ends it for one.
func NeedsSameMachine(role string) ginkgo.Labels {
	if role != "receiver" {
		return ginkgo.Label()
	}
	return needsSameMachine
}

// hosted stands in for the probe where a receiver is reached by URL alone, and has its own agent.
//
// A run begins with a read of the events, and goes on for as long as the hub holds that read. To end a run without
// an ack, the hub answers with an empty page. Otherwise it lets the agent work, until the lease is released.
type hosted struct {
	rig   *rig
	decoy *Decoy
	// target is set once reads count as runs.
	target *Target
	// working says that reads belong to a run which has been let go.
	working bool
}

func newHosted(r *rig) *hosted {
	r.OnlyIf(!slices.Contains(ginkgo.CurrentSpecReport().Labels(), needsSameMachine[0]))
	env := r.Hosted
	r.hub.takeAddress(env)
	r.process = &process{}
	// The receiver may reach no other address of the suite's, so the decoy is another hub at the same.
	return &hosted{rig: r, working: true, decoy: &Decoy{URL: env.Origin + "/" + env.Name + "/other", rig: r}}
}

func (h *Hub) takeAddress(env *check.HostedEnv) {
	h.Origin, h.Path, h.URL = env.Origin, env.HubPath(), env.HubURL()
	h.Subscription, h.Token = env.Subscription, env.Token
}

// dropPrefix removes the prefix of the suite's URL, which a proxy in front may or may not have stripped.
// It returns the path below the receiver's name.
func dropPrefix(req *http.Request, env *check.HostedEnv) string {
	name := "/" + env.Name
	_, rest, _ := strings.Cut(req.URL.Path, name)
	req.URL.Path, req.URL.RawPath = name+rest, ""
	return rest
}

// IsHosted reports whether the target is a hosted receiver, whose runs show no environment and no input.
func (t *Target) IsHosted() bool { return t.hosted != nil }

func (h *hosted) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if strings.HasPrefix(dropPrefix(req, h.rig.Hosted), "/other") {
		h.decoy.ServeHTTP(w, req)
	} else {
		h.rig.hub.ServeHTTP(w, req)
	}
}

// connect puts this check's hub at the address that the receiver knows, and plays one wake. The receiver outlives
// each check, so only the end of that wake shows that no run for an earlier check is still to come.
func (h *hosted) connect(t *Target) {
	if _, err := t.Expose(t.hub.address); err != nil {
		t.Inconclusive("let the receiver reach the scripted hub: %v", err)
	}
	ginkgo.DeferCleanup(h.disconnect)
	t.update(func() { h.target = t })

	wake := t.hub.WakeID(0)
	t.hub.Forge(func(p *Ping) { p.Wake = wake })
	t.hub.Emit(1)
	delivery := t.Pusher.NewPush().Send()
	acked := func() bool { return locked(t.rig, t.hub.pending) == 0 }
	refused := func() bool { return delivery.Done() && delivery.Status/100 != 2 }
	if t.WaitUpTo(t.Deadline(), func() bool { return acked() || refused() }) {
		t.WaitUpTo(t.QuietTime(), acked)
	}
	if !acked() {
		actual := "no ack; the push got " + delivery.String()
		t.failRule("runs", "the hub saw no run for a good push; is the receiver configured as the suite printed, "+
			"and can it reach the suite?", "a read of the pending event, and its ack", actual)
	}
	t.WaitUpTo(t.Deadline(), func() bool { return len(t.hub.LeaseCalls(RouteRelease, wake)) > 0 })
	t.update(func() { h.working, t.hub.forge, t.hub.pings, t.hub.requests = false, nil, 0, nil })
}

// disconnect lets the runs that are left come to a good end, so that the receiver has no reason to pause.
func (h *hosted) disconnect() {
	hub, going := h.rig.hub, false
	releases := hub.Count(RouteRelease)
	h.rig.update(func() {
		going = slices.ContainsFunc(h.target.runs, func(run *Run) bool { return !run.ended })
		h.working = true
		hub.moveTo(len(hub.log))
	})
	if going {
		released := func() bool { return hub.Count(RouteRelease) > releases }
		h.rig.waitUntil(h.rig.RunContext().Done(), h.rig.QuietTime(), released)
	}
}

// take holds a read that begins a run. It reports whether the request gets that answer rather than the hub's.
func (h *hosted) take(ctx context.Context, r *Request) (a Answer, taken bool) {
	if h == nil || r.Route != RouteEvents && r.Route != RouteLog {
		return a, false
	}
	var run *Run
	h.rig.update(func() {
		if !h.working && len(h.target.runs) < maxRequests {
			run = &Run{target: h.target, launched: r.Arrived, Started: r.Arrived}
			h.target.runs = append(h.target.runs, run)
		}
	})
	if run == nil {
		return a, false
	}
	letGo := func() bool { return locked(h.rig, func() bool { return h.working || !run.dismissed.IsZero() }) }
	answered := h.rig.waitUntil(ctx.Done(), forever, letGo)
	h.rig.update(func() {
		run.ended, taken = true, !answered || !run.dismissed.IsZero()
		if hub := h.rig.hub; answered {
			a = jsonAnswer(object{"events": []object{}, "cursor": hub.showCursor(hub.cursor), "has_more": false})
		}
	})
	return a, taken
}

// letWork has the agent of a run read and ack, and waits for the run's end. With no ack, the rule is broken.
func (h *hosted) letWork(rule string) {
	t := h.target
	cursor := func() int { return locked(t.rig, func() int { return t.hub.cursor }) }
	before, releases := cursor(), t.hub.Count(RouteRelease)
	t.update(func() { h.working = true })
	t.Require(rule, "an ack of the event that the run has read", func() bool { return cursor() != before })
	t.WaitUpTo(t.Deadline(), func() bool { return t.hub.Count(RouteRelease) > releases })
	t.update(func() {
		h.working = false
		t.hub.moveTo(len(t.hub.log))
	})
}

// ExpectToWorkOn shows that a hosted run is still there, which a proxy could hide, by giving it an event to ack.
func (t *Target) ExpectToWorkOn() {
	t.hub.Emit(1)
	t.hosted.letWork(t.Rule())
}
