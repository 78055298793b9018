package hub

import (
	"encoding/base64"
	"net/http"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// It is Quiet, and declared last, because it leaves no room for another check.
func fullSpecs() {
	Describe("full", Label("full"), Quiet, func() {
		It("a full hub refuses what it cannot keep, and keeps what it took",
			Check("keeps-what-it-took", "log-full"), needsFill, func(ctx SpecContext) {
				hub := Connect(ctx).Filling()
				subs, oldest := prepareWrites(hub)
				ofFillers := hub.Subscribe(hub.Only("filler"))
				start := hub.Mark()
				fillers, isFull := fill(hub)
				expectFillersKept(ofFillers, start, fillers)
				if !isFull {
					hub.Inconclusive("the hub took all %d MiB and kept them; give it less room, or raise --fill", hub.FillMiB)
				}
				for i, sub := range subs {
					if sub != nil {
						writesWhenFull[i].expectAllOrNothing(sub, oldest)
					}
				}
				expectCreationsToLast(hub)
				expectNoTraceOfRefusedStart(hub, subs, start, fillers)
				expectFillersKept(ofFillers, start, fillers)
				hub.Say("the hub was full after %d events", len(fillers))
			})
	})
}

// fill emits ever smaller events, each size until the hub refuses it, so that hardly any room is left.
func fill(hub *Hub) (accepted []Event, isFull bool) {
	const smallest = 16
	left := int64(hub.FillMiB) << 20
	for size := hub.RoomForData(1<<20) - len(`""`); size >= smallest; size /= 8 {
		request := EmitRequest(hub.Written(`"`+noise(hub, size)+`"`, hub.OfType("filler")))
		for {
			if left -= int64(len(request.Body)); left < 0 {
				return accepted, false
			}
			a := hub.Send(request)
			if a.Status == http.StatusInsufficientStorage {
				left += int64(len(request.Body))
				break
			}
			if a.Status < http.StatusInternalServerError {
				a.Need("emit-size-floor", http.StatusCreated)
			}
			Expect(a).To(HaveStatus(201, 507), "an emit after %d that were to fill the hub", len(accepted))
			accepted = append(accepted, Receipt(a))
		}
	}
	return accepted, true
}

// noise is text that a store cannot compress much.
func noise(hub *Hub, length int) string {
	random := make([]byte, length)
	for i := range random {
		random[i] = byte(hub.Rand.Uint32())
	}
	return base64.StdEncoding.EncodeToString(random)[:length]
}

// expectFillersKept reads only the first, the middle and the last, since all together may be gigabytes.
func expectFillersKept(sub *Subscription, start Cursor, fillers []Event) {
	n := len(fillers)
	ExpectCount(sub.Get(), min(n, 1000), n, "after the emits that were to fill the hub")
	if n == 0 {
		return
	}
	log := sub.Hub.Log(1, sub.Hub.Name("filler"))
	before := slices.Insert(SeqsOf(fillers), 0, start)
	for _, i := range List(0, n/2, n-1) {
		Expect(sub.Hub.LogPage(before[i], 1)).NotTo(HaveStatus(410), "reading events that are pending")
		read, _ := log.Until(before[i], func(read []Event) bool { return len(read) > 0 })
		Expect(read).To(BeEvents(fillers[i]), "event %d of the %d that the hub took", i+1, n)
	}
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
func expectNoTraceOfRefusedStart(hub *Hub, spare []*Subscription, start Cursor, fillers []Event) {
	if !hub.HasRecovery() || len(fillers) == 0 {
		return
	}
	hub.TrySubscribe(hub.Only("filler"), Object{"after": fillers[len(fillers)/2].Seq})
	for _, sub := range spare {
		if sub != nil {
			hub.Delete(sub.Path)
		}
	}
	if a := hub.TrySubscribe(hub.Only("filler"), Object{"after": start}); a.Succeeded() {
		ExpectCount(a, min(len(fillers), 1000), len(fillers), "in a replay that followed a shorter one, on a full hub")
	}
}
