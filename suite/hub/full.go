package hub

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// These are Quiet, and declared last, because they leave no room for another check. Those that delete what they
// made come first.
func fullSpecs() {
	Describe("full", Label("full"), Quiet, func() {
		It("the hub serves on after many large subscriptions have come and gone",
			Check("turnover", "keeps-serving"), needsFill, Strains, func(ctx SpecContext) {
				expectToOutlastSubscriptions(Connect(ctx))
			})

		It("a hub that is full of subscriptions or keys drops nothing",
			Check("keeps-every-kind", "log-full"), needsFill, needsOtherLimit, Strains, func(ctx SpecContext) {
				expectEveryKindKept(Connect(ctx))
			})

		It("a full hub refuses what it cannot keep, and keeps what it took",
			Check("keeps-what-it-took", "log-full"), needsFill, Strains, func(ctx SpecContext) {
				hub := Connect(ctx).Filling()
				subs, oldest := prepareWrites(hub)
				ofFillers := hub.Subscribe(hub.Only("filler"))
				unwanted := keptEvent{after: hub.Mark(), ofType: hub.Name("unwanted"), data: `"nobody waits for it"`}
				unwanted.Event = Receipt(hub.Send(unwanted.request(hub)))
				var fillers []keptEvent
				var hasRefused bool
				hub.InBulk(func() { fillers, hasRefused = fill(hub, unwanted.Seq) })
				expectKept(ofFillers, unwanted, fillers)
				if !hasRefused {
					hub.Inconclusive("the hub took all %d MiB and kept them; give it less room, or raise --fill", hub.FillMiB)
				}
				for i, sub := range subs {
					if sub != nil {
						writesWhenFull[i].expectAllOrNothing(sub, oldest)
					}
				}
				expectCreationsToLast(hub)
				expectNoTraceOfRefusedStart(hub, subs, fillers)
				expectKept(ofFillers, unwanted, fillers)
				hub.Say("the hub was full after %d events", len(fillers))
			})

		It("a hub that makes room by dropping old events drops nothing else",
			Check("expiry", "log-full"), needsFill, needsTestClock, needsRoomAgain, Strains, func(ctx SpecContext) {
				expectLettersToOutlastEvents(Connect(ctx).Filling())
			})
	})
}

// A keptEvent is one that the hub took, and the way to read it again.
type keptEvent struct {
	Event
	after        Cursor
	ofType, data string
}

func (e keptEvent) request(hub *Hub) transport.Request {
	return EmitRequest(hub.Written(e.data, Object{"type": e.ofType}))
}

// fill emits ever smaller events, each size until the hub refuses it, so that hardly any room is left.
// It stops early where --fill is used up.
func fill(hub *Hub, head Cursor) (accepted []keptEvent, hasRefused bool) {
	const smallest = 16
	left := int64(hub.FillMiB) << 20
	next := keptEvent{after: head, ofType: hub.Name("filler")}
	for size := hub.RoomForData(1<<20) - len(`""`); size >= smallest; size /= 8 {
		next.data = `"` + noise(hub, size) + `"`
		for request := next.request(hub); ; left -= int64(len(request.Body)) {
			if left < int64(len(request.Body)) {
				return accepted, hasRefused
			}
			a := hub.Send(request)
			if a.Status >= http.StatusInternalServerError {
				Expect(a).To(BeRefused(507, "log_full"), "an emit after %d that were to fill the hub", len(accepted))
				hasRefused = true
				break
			}
			next.Event = Receipt(a.Need("emit-size-floor", http.StatusCreated))
			accepted = append(accepted, next)
			next.after = next.Seq
		}
	}
	return accepted, hasRefused
}

// noise is text that a store cannot compress much.
func noise(hub *Hub, length int) string {
	random := make([]byte, length)
	for i := range random {
		random[i] = byte(hub.Rand.Uint32())
	}
	return base64.StdEncoding.EncodeToString(random)[:length]
}

// expectKept reads only the first, the middle and the last filler, since all together may be gigabytes.
func expectKept(ofFillers *Subscription, unwanted keptEvent, fillers []keptEvent) {
	hub, n := ofFillers.Hub, len(fillers)
	ExpectCount(ofFillers.Get(), min(n, 1000), n, "after the emits that were to fill the hub")
	unwanted.expectInLog(hub, "an event from before the hub was filled, which is pending for nobody")
	if n > 0 {
		for _, i := range List(0, n/2, n-1) {
			fillers[i].expectInLog(hub, fmt.Sprintf("event %d of the %d that were to fill the hub", i+1, n))
		}
	}
}

func (e keptEvent) expectInLog(hub *Hub, what string) {
	Expect(hub.LogPage(e.after, 1)).NotTo(HaveStatus(410), "reading %s", what)
	read, _ := hub.Log(1, e.ofType).Until(e.after, func(read []Event) bool { return len(read) > 0 })
	Expect(read).To(BeEvents(e.Event), what)
	Expect(read[0].Data).To(BeJSON(Raw(e.data)), "the data of %s", what)
}

// A tightWrite is a request that needs room, on a subscription whose oldest event has been read.
type tightWrite struct {
	title   string
	profile spec.Profile
	send    func(sub *Subscription, oldest Event) *Answer
	// effects are all there if the hub accepts it, and none is if the hub has no room.
	effects []effect
}

type effect struct {
	name    string
	isThere func(*Subscription) bool
}

var (
	cursorMoved = effect{"a moved cursor", func(s *Subscription) bool { return s.View().Cursor != s.Initial }}
	letterFiled = effect{"a dead letter", func(s *Subscription) bool { return len(s.DeadLetters()) > 0 }}
	wakeCounted = effect{"a counted wake", func(s *Subscription) bool { return showsMember(s, "unanswered_wakes", "1") }}
	leaseGiven  = effect{"the new lease_s", func(s *Subscription) bool { return showsMember(s, "lease_s", "77") }}
	pauseShown  = effect{"the pause", func(s *Subscription) bool { return s.View().Parked != nil }}
	tokenEnded  = effect{"a revoked token", func(s *Subscription) bool { return !s.As(s.Token).Get().Succeeded() }}
	entryMade   = effect{"an entry in the history", func(s *Subscription) bool { return len(s.History()) > 0 }}
)

func showsMember(s *Subscription, name, value string) bool {
	same, _ := BeJSON(Raw(value)).Match(s.Get().Member(name))
	return same
}

var writesWhenFull = []tightWrite{
	{"a skip", spec.Economics, func(s *Subscription, e Event) *Answer { return s.TrySkip(e.Seq) },
		List(cursorMoved, letterFiled)},
	{"an ack", spec.Core, func(s *Subscription, e Event) *Answer { return s.TryAck(e.Seq) }, List(cursorMoved)},
	{"a wait", spec.Economics, func(s *Subscription, _ Event) *Answer { return s.Poll() }, List(wakeCounted)},
	{"a patch", spec.Economics, func(s *Subscription, _ Event) *Answer { return s.TryPatch(Lease(77)) }, List(leaseGiven)},
	{"a rotation", spec.Capabilities, func(s *Subscription, _ Event) *Answer { return s.Post("token", nil) },
		List(tokenEnded)},
	{"a pause", spec.Recovery, func(s *Subscription, _ Event) *Answer { return s.TryPause() }, List(pauseShown)},
}

// prepareWrites makes a subscription for each write of a profile that the hub has, while there is room.
func prepareWrites(hub *Hub) (subs []*Subscription, oldest Event) {
	subs = make([]*Subscription, len(writesWhenFull))
	for i, w := range writesWhenFull {
		if hub.Claims(w.profile) {
			subs[i] = hub.Subscribe()
		}
	}
	oldest = hub.Emit()
	for _, sub := range subs {
		if sub != nil {
			sub.Read()
		}
	}
	return subs, oldest
}

func (w tightWrite) expectAllOrNothing(sub *Subscription, oldest Event) {
	ExpectCount(sub.Get(), 1, 1, "on a full hub, with an event from before it was filled")
	a := w.send(sub, oldest)
	Expect(a).To(HaveStatus(200, 507), "%s, on a full hub", w.title)
	effects := w.effects
	if sub.Hub.HasHistory() {
		effects = append(slices.Clone(effects), entryMade)
	}
	for _, e := range effects {
		if e.isThere(sub) == a.Succeeded() {
			continue
		}
		what := w.title + " that a full hub answered with " + a.Summary()
		if a.Succeeded() {
			sub.Hub.Fail(what, e.name, "none")
		}
		sub.Hub.Fail(what, "no change", e.name)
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
func expectNoTraceOfRefusedStart(hub *Hub, spare []*Subscription, fillers []keptEvent) {
	if !hub.HasRecovery() || len(fillers) == 0 {
		return
	}
	hub.TrySubscribe(hub.Only("filler"), Object{"after": fillers[len(fillers)/2].Seq})
	for _, sub := range spare {
		if sub != nil {
			hub.Delete(sub.Path)
		}
	}
	a := hub.TrySubscribe(hub.Only("filler"), Object{"after": fillers[0].after})
	Expect(a).To(HaveStatus(201, 507), "creating a subscription on a full hub, after others were deleted")
	if a.Succeeded() {
		ExpectCount(a, min(len(fillers), 1000), len(fillers), "in a replay that followed a shorter one, on a full hub")
	}
}
