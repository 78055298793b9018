package hub

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// witnesses are a hub's oldest and idlest things, which it would drop first. Those of a missing profile are empty.
type witnesses struct {
	sub     *Subscription
	key     Key
	skipped Event
}

// newWitnesses passes each answer through withRoom, which says what becomes of the check if the hub is full.
func newWitnesses(hub *Hub, withRoom func(*Answer) *Answer) (w witnesses) {
	w.sub = hub.Adopt(withRoom(hub.TrySubscribe(hub.Only("witness"))))
	if hub.HasCapabilities() {
		made := withRoom(hub.Post("/keys", Object{"role": "subscriber", "types": hub.Names("witness")}))
		w.key = Body[Key](made.Need("key-lifecycle", http.StatusCreated))
	}
	if hub.HasEconomics() {
		w.skipped = Receipt(withRoom(hub.TryEmit(hub.OfType("witness"))))
		withRoom(w.sub.TrySkip(w.skipped.Seq)).Need("skip-one", http.StatusOK)
	}
	return w
}

func (w witnesses) expectKept(after string) {
	hub := w.sub.Hub
	Expect(w.sub.Get()).To(HaveStatus(200), "getting an old subscription, after %s", after)
	if hub.HasCapabilities() {
		Expect(hub.As(w.key.Token).Get("/subscriptions")).To(HaveStatus(200), "using an old key, after %s", after)
	}
	if hub.HasEconomics() {
		Expect(w.sub.DeadEvents()).To(BeEvents(w.skipped), "the dead letters of an old subscription, after %s", after)
	}
}

// expectToOutlastSubscriptions makes, uses and deletes one large subscription after another.
func expectToOutlastSubscriptions(hub *Hub) {
	filling := hub.Filling()
	filters := bulkOfSubscriptions(filling)
	taken, refusal := untilRefused(filling, func() (int, *Answer) {
		bytes, a := filters.add()
		if a.Succeeded() {
			sub := filling.Adopt(a)
			filling.Send(sub.WaitRequest("0"))
			sub.Page("", 1)
			if deleted := filling.Delete(sub.Path); !isFull(deleted) {
				deleted.Need("sub-delete", http.StatusNoContent)
			}
		}
		return bytes, a
	})
	if isFull(refusal) {
		hub.Inconclusive("the hub is full after %d subscriptions, each deleted before the next was made; "+
			"if it never reuses room, test it afresh with --focus keeps-what-it-took", taken)
	} else if refusal != nil {
		refusal.Need("sub-create", http.StatusCreated)
	}
	sub := hub.Subscribe()
	e := hub.Emit()
	sub.ExpectPending("after many subscriptions came and went", e)
	hub.Say("%d subscriptions came and went", taken)
}

// A filler is a subscription or a key that was made to fill a hub.
type filler struct {
	path string
	use  func() *Answer
}

func subscriptionFiller(a *Answer) filler {
	hub, path := a.Hub, a.Hub.Adopt(a).Path
	return filler{path, func() *Answer { return hub.Get(path) }}
}

func keyFiller(a *Answer) filler {
	key := Body[Key](a)
	holder := a.Hub.As(key.Token)
	return filler{key.Path(), func() *Answer { return holder.Get("/subscriptions") }}
}

// expectEveryKindKept fills the hub with each kind in turn, and empties it again.
func expectEveryKindKept(hub *Hub) {
	old := newWitnesses(hub, func(a *Answer) *Answer { return a })
	pending := keptEvent{after: hub.Mark(), ofType: hub.Name("witness"), data: `"it is pending"`}
	pending.Event = Receipt(hub.Send(pending.request(hub)))
	var filledBy []string
	fillWith := func(what string, b *bulk, adopt func(*Answer) filler) {
		var made []filler
		_, refusal := untilRefused(b.hub, func() (int, *Answer) {
			bytes, a := b.add()
			if a.Succeeded() {
				made = append(made, adopt(a))
			}
			return bytes, a
		})
		if needFullIfFailing(refusal) {
			filledBy = append(filledBy, fmt.Sprint(len(made), " ", what))
		}
		old.expectKept("the hub was filled with " + what)
		pending.expectInLog(hub, "a pending event, after the hub was filled with "+what)
		expectThenDelete(b.hub, made, what)
	}
	fillWith("subscriptions", bulkOfSubscriptions(hub.Filling()), subscriptionFiller)
	if hub.HasFilters() {
		fillWith("subscriptions with a predicate", bulkOfPredicates(hub.Filling()), subscriptionFiller)
	}
	if hub.HasCapabilities() {
		fillWith("keys", bulkOfKeys(hub.Filling()), keyFiller)
	}
	hub.OnlyIf(len(filledBy) > 0)
	hub.Say("the hub was full after %s", strings.Join(filledBy, ", or "))
}

func expectThenDelete(hub *Hub, made []filler, what string) {
	if n := len(made); n > 0 {
		for _, i := range List(0, n/2, n-1) {
			Expect(made[i].use()).To(HaveStatus(200), "using number %d of the %s that were to fill the hub", i+1, what)
		}
	}
	hub.InBulk(func() {
		for _, f := range made {
			hub.Delete(f.path)
		}
	})
}
