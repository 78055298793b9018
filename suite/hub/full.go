package hub

import (
	"encoding/base64"
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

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
				writes := prepareWrites(hub)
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
				for _, w := range writes {
					w.expectAllOrNothing()
				}
				expectCreationsToLast(hub)
				expectNoTraceOfRefusedStart(hub, writes, fillers)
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
			if needFullIfFailing(a) {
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
