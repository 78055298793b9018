package hub

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// A tightWrite is a request that needs room.
type tightWrite struct {
	title   string
	profile spec.Profile
	status  int
	// ofKey gives the subscription a key of its own as its owner.
	ofKey bool
	// prepare, if there is one, gets what the write needs beside a pending event.
	prepare func(*readyWrite)
	send    func(*readyWrite) *Answer
	// effects are all there if the hub accepts it, and none is if the hub has no room.
	effects []effect
}

// A readyWrite has a subscription of its own, which was made while there was room.
type readyWrite struct {
	tightWrite
	*Subscription
	owner Key
	// oldest is pending, and has been read.
	oldest Event
	// wake and entries are those of its history, on a hub that has one.
	wake    string
	entries int
}

type effect struct {
	name    string
	isThere func(*readyWrite) bool
}

var (
	cursorMoved = effect{"a moved cursor", func(w *readyWrite) bool { return w.View().Cursor != w.Initial }}
	letterFiled = effect{"a dead letter", func(w *readyWrite) bool { return len(w.DeadLetters()) > 0 }}
	wakeCounted = effect{"a counted wake", func(w *readyWrite) bool { return w.shows("unanswered_wakes", "1") }}
	leaseGiven  = effect{"the new lease_s", func(w *readyWrite) bool { return w.shows("lease_s", "77") }}
	pauseShown  = effect{"the pause", func(w *readyWrite) bool { return w.View().Parked != nil }}
	tokenEnded  = effect{"a revoked token", func(w *readyWrite) bool { return !w.As(w.Token).Get().Succeeded() }}
	keyEnded    = effect{"a revoked key", func(w *readyWrite) bool { return !w.As(w.owner.Token).Get().Succeeded() }}
	entryMade   = effect{"an entry in the history", func(w *readyWrite) bool { return len(w.History()) > w.entries }}
)

func (w *readyWrite) shows(member, value string) bool {
	same, _ := BeJSON(Raw(value)).Match(w.Get().Member(member))
	return same
}

var writesWhenFull = []tightWrite{
	{title: "a skip", profile: spec.Economics, status: 200, effects: List(cursorMoved, letterFiled),
		send: func(w *readyWrite) *Answer { return w.TrySkip(w.oldest.Seq) }},
	{title: "an ack", profile: spec.Core, status: 200, effects: List(cursorMoved),
		send: func(w *readyWrite) *Answer { return w.TryAck(w.oldest.Seq) }},
	{title: "a wait", profile: spec.Economics, status: 200, effects: List(wakeCounted),
		send: func(w *readyWrite) *Answer { return w.Poll() }},
	{title: "a patch", profile: spec.Economics, status: 200, effects: List(leaseGiven),
		send: func(w *readyWrite) *Answer { return w.TryPatch(Lease(77)) }},
	{title: "a rotation", profile: spec.Capabilities, status: 200, effects: List(tokenEnded),
		send: func(w *readyWrite) *Answer { return w.Post("token", nil) }},
	{title: "a pause", profile: spec.Recovery, status: 200, effects: List(pauseShown),
		send: func(w *readyWrite) *Answer { return w.TryPause() }},
	{title: "an outcome", profile: spec.History, status: 204,
		prepare: func(w *readyWrite) { w.wake = w.TakeWake().Wake },
		send:    func(w *readyWrite) *Answer { return w.TryOutcome(w.wake) }},
	{title: "a revocation", profile: spec.Capabilities, status: 204, effects: List(keyEnded, tokenEnded),
		ofKey: true,
		send:  func(w *readyWrite) *Answer { return w.Hub.Delete(w.owner.Path()) }},
}

// prepareWrites readies the writes of the profiles that the hub has.
func prepareWrites(hub *Hub) (ready []*readyWrite) {
	for _, write := range writesWhenFull {
		if !hub.Claims(write.profile) {
			continue
		}
		w, maker := &readyWrite{tightWrite: write}, hub
		if write.ofKey {
			w.owner = hub.SubscriberKey()
			maker = hub.As(w.owner.Token)
		}
		w.Subscription = maker.Subscribe().As(hub.Token)
		ready = append(ready, w)
	}
	oldest := hub.Emit()
	for _, w := range ready {
		w.oldest = oldest
		w.Read()
		if w.prepare != nil {
			w.prepare(w)
		}
		if hub.HasHistory() {
			w.entries = len(w.History())
		}
	}
	return ready
}

func (w *readyWrite) expectAllOrNothing() {
	ExpectCount(w.Get(), 1, 1, "on a full hub, with an event from before it was filled")
	a := w.send(w)
	Expect(a).To(HaveStatus(w.status, 507), "%s, on a full hub", w.title)
	effects := w.effects
	if w.Hub.HasHistory() {
		effects = append(slices.Clone(effects), entryMade)
	}
	for _, e := range effects {
		if e.isThere(w) == a.Succeeded() {
			continue
		}
		what := w.title + " that a full hub answered with " + a.Summary()
		if a.Succeeded() {
			w.Hub.Fail(what, e.name, "none")
		}
		w.Hub.Fail(what, "no change", e.name)
	}
}

func expectCreationsToLast(hub *Hub) {
	a := hub.TrySubscribe()
	Expect(a).To(HaveStatus(201, 507), "creating a subscription on a full hub")
	if a.Succeeded() {
		Expect(hub.Adopt(a).Get()).To(HaveStatus(200), "getting a subscription that a full hub has made")
	}
	if !hub.HasCapabilities() {
		return
	}
	a = hub.Post("/keys", Object{"role": "subscriber", "types": List(hub.Name())})
	Expect(a).To(HaveStatus(201, 507), "creating a key on a full hub")
	if a.Succeeded() {
		Expect(hub.As(Body[Key](a).Token).Get("/subscriptions")).To(HaveStatus(200), "using a key that a full hub has made")
	}
}

// expectNoTraceOfRefusedStart makes room after a replay may have been refused, and asks for a longer one.
func expectNoTraceOfRefusedStart(hub *Hub, spare []*readyWrite, fillers []keptEvent) {
	if !hub.HasRecovery() || len(fillers) == 0 {
		return
	}
	hub.TrySubscribe(hub.Only("filler"), Object{"after": fillers[len(fillers)/2].Seq})
	for _, w := range spare {
		hub.Delete(w.Path)
	}
	a := hub.TrySubscribe(hub.Only("filler"), Object{"after": fillers[0].after})
	Expect(a).To(HaveStatus(201, 507), "creating a subscription on a full hub, after others were deleted")
	if a.Succeeded() {
		ExpectCount(a, min(len(fillers), 1000), len(fillers), "in a replay that followed a shorter one, on a full hub")
	}
}
