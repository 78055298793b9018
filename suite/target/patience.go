package target

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	. "github.com/onsi/gomega"

	rig "github.com/wakespec/wakespec/suite/internal/targetrig"
)

// A Retry-After may come with the answer to any request. A watcher need not repeat that request, but not sooner.

// A hold is a Retry-After that the next request on a route gets.
type hold struct {
	watcher *rig.Target
	hub     *rig.Hub
	route   rig.Route
	asked   time.Duration
	// earlier is how many requests the route had before.
	earlier int
}

func holdNext(watcher *rig.Target, hub *rig.Hub, route rig.Route, refusal rig.Answer, seconds int) hold {
	h := hold{watcher, hub, route, time.Duration(seconds) * time.Second, hub.Count(route)}
	refusal.Delay = 100 * time.Millisecond // so that a request which was sent beside it arrives before it
	hub.AnswerNext(route, refusal.With("Retry-After", strconv.Itoa(seconds)))
	return h
}

// requests are the one that was refused, and its repeats.
func (h hold) requests() []*rig.Request {
	all := h.hub.Requests(h.route)[h.earlier:]
	refused := h.hub.Find(func(r *rig.Request) bool { return r.Scripted && slices.Contains(all, r) })
	if len(refused) == 0 {
		return nil
	}
	return append(refused[:1], h.hub.Find(func(r *rig.Request) bool { return r.Repeats(refused[0]) })...)
}

func (h hold) askedAgain() bool { return len(h.requests()) > 1 }

func (h hold) expectKept() {
	h.hub.DropScript()
	if requests := h.requests(); len(requests) > 1 {
		pause := requests[1].Arrived.Sub(requests[0].Arrived)
		h.watcher.UnderRule("retry-after").Expect(pause).To(BeNumerically(">=", h.asked-time.Second/10),
			requests[1].Blame(fmt.Sprintf("the time until the next %s, after a Retry-After of %v", h.route, h.asked)))
	}
}

var tooManyRequests = rig.Refusal(http.StatusTooManyRequests, "rate_limited")

func expectPatientRelease(watcher *rig.Target, hub *rig.Hub) {
	run := watcher.RunForEvent("runs")
	held := holdNext(watcher, hub, rig.RouteRelease, rig.Refusal(http.StatusServiceUnavailable, "unavailable"), 2)
	run.AckAndExit()
	watcher.WaitUpTo(held.asked, held.askedAgain)
	held.expectKept()
	watcher.LongestPause = max(watcher.LongestPause, held.asked)
	watcher.HandleEvent("pause-error")
}

// expectPatienceBetweenRuns gives the watcher no other reason to pause: the run did its work, and more is waiting.
func expectPatienceBetweenRuns(watcher *rig.Target, hub *rig.Hub) {
	run := watcher.RunForEvent("runs")
	held := holdNext(watcher, hub, rig.RouteSubscription, tooManyRequests, 2)
	run.AckAndExit()
	watcher.HandleEvent("pause-error")
	watcher.WaitUpTo(held.asked/8, held.askedAgain)
	held.expectKept()
}

// expectPatienceWhileParked is for a watcher that lets its pause after an early 204 stand in for a longer Retry-After.
func expectPatienceWhileParked(watcher *rig.Target, hub *rig.Hub) {
	parked := rig.Answer{Status: http.StatusNoContent}.With("Wake-State", "parked")
	held := holdNext(watcher, hub, rig.RouteSubscription, tooManyRequests, 2)
	hub.AnswerAlways(map[rig.Route]rig.Answer{rig.RouteWait: parked})
	watcher.WaitUpTo(held.asked+time.Second, held.askedAgain)
	held.expectKept()
	watcher.LongestPause = max(watcher.LongestPause, held.asked)
}

func expectPatientRenewal(watcher *rig.Target, hub *rig.Hub) {
	hub.Change(func() { hub.Lease = shortLease })
	run := watcher.RunForEvent("runs")
	held := holdNext(watcher, hub, rig.RouteRenew, tooManyRequests, 2)
	if run.KeepGoing(shortLease+watcher.QuietTime(), func() bool { return held.requests() != nil }) {
		run.KeepGoing(held.asked, held.askedAgain)
	}
	held.expectKept()
}
