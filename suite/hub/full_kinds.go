package hub

import (
	"net/http"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// witnesses are a hub's oldest and idlest things, which it would drop first. Those of a missing profile are empty.
type witnesses struct {
	sub     *Subscription
	key     Key
	skipped Event
}

// newWitnesses ends the check if an earlier one has filled the hub for good.
func newWitnesses(hub *Hub) (w witnesses) {
	ifRoom := func(a *Answer) *Answer {
		hub.OnlyIf(a.Status != http.StatusInsufficientStorage)
		return a
	}
	if hub.TestClock {
		hub.Advance(untilEventsExpire)
	}
	w.sub = hub.Adopt(ifRoom(hub.TrySubscribe(hub.Only("witness"))))
	if hub.HasCapabilities() {
		made := ifRoom(hub.Post("/keys", Object{"role": "subscriber", "types": hub.Names("witness")}))
		w.key = Body[Key](made.Need("key-lifecycle", http.StatusCreated))
	}
	if hub.HasEconomics() {
		w.skipped = Receipt(ifRoom(hub.TryEmit(hub.OfType("witness"))))
		ifRoom(w.sub.TrySkip(w.skipped.Seq)).Need("skip-one", http.StatusOK)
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

// A heap is the things of one kind with which a hub is being filled.
type heap struct {
	hub   *Hub
	paths []string
	// uses each try one thing that the hub has made.
	uses []func() *Answer
}

func (h *heap) subscriptions(b *bulk) step {
	return func() (int, *Answer) {
		bytes, a := b.add()
		if a.Succeeded() {
			path := h.hub.Adopt(a).Path
			h.paths = append(h.paths, path)
			h.uses = append(h.uses, func() *Answer { return h.hub.Get(path) })
		}
		return bytes, a
	}
}

func (h *heap) keys() step {
	b := bulkOfKeys(h.hub)
	return func() (int, *Answer) {
		bytes, a := b.add()
		if a.Succeeded() {
			key := Body[Key](a)
			holder := h.hub.As(key.Token)
			h.paths = append(h.paths, key.Path())
			h.uses = append(h.uses, func() *Answer { return holder.Get("/subscriptions") })
		}
		return bytes, a
	}
}

// deadLetters are never listed, since one page of them may be gigabytes.
func (h *heap) deadLetters() step {
	made := h.hub.TrySubscribe()
	if made.Status == http.StatusInsufficientStorage {
		return func() (int, *Answer) { return 0, made }
	}
	sub, events := h.hub.Adopt(made), bulkOfEvents(h.hub, "data")
	h.paths, h.uses = append(h.paths, sub.Path), append(h.uses, sub.Get)
	var bytes int
	var emitted *Answer // until its event is skipped
	return func() (int, *Answer) {
		if emitted == nil || !emitted.Succeeded() {
			bytes, emitted = events.add()
		}
		if !emitted.Succeeded() {
			return bytes, emitted
		}
		skip := sub.TrySkip(Receipt(emitted).Seq)
		if skip.Succeeded() {
			emitted = nil
		}
		return bytes, skip
	}
}

// expectEveryKindKept fills the hub with each kind in turn, and empties it again.
func expectEveryKindKept(hub *Hub) {
	old := newWitnesses(hub)
	var taken tally
	fillWith := func(what string, begin func(*heap) step) {
		h := &heap{hub: hub}
		taken.add(repeatWhileRoom(hub, what, begin(h)), what)
		old.expectKept("the hub was filled with " + what)
		if n := len(h.uses); n > 0 {
			for _, i := range List(0, n/2, n-1) {
				Expect(h.uses[i]()).To(HaveStatus(200), "using number %d of the %s that were to fill the hub", i+1, what)
			}
		}
		hub.InBulk(func() {
			for _, path := range h.paths {
				hub.Delete(path)
			}
		})
	}
	fillWith("subscriptions", func(h *heap) step { return h.subscriptions(bulkOfSubscriptions(hub)) })
	if hub.HasFilters() {
		fillWith("predicates", func(h *heap) step { return h.subscriptions(bulkOfPredicates(hub)) })
	}
	if hub.HasCapabilities() {
		fillWith("keys", (*heap).keys)
	}
	if hub.HasEconomics() {
		fillWith("dead letters", (*heap).deadLetters)
	}
	hub.Say("the hub took %s", taken)
}

// expectToOutlastChurn makes, uses and deletes far more than the hub has room for at once.
func expectToOutlastChurn(hub *Hub) {
	old := newWitnesses(hub)
	filters := bulkOfSubscriptions(hub)
	subs := repeatWhileRoom(hub, "subscriptions that came and went", func() (int, *Answer) {
		bytes, a := filters.add()
		if a.Succeeded() {
			sub := hub.Adopt(a)
			hub.Send(sub.WaitRequest("0"))
			sub.Page("", 1)
			hub.Delete(sub.Path)
		}
		return bytes, a
	})
	large := bulkOfEvents(hub, "id", "subject")
	events := repeatWhileRoom(hub, "events that nobody waits for", large.add)
	old.expectKept("many subscriptions and events came and went")
	hub.Say("the hub took %d subscriptions, one after another, and %d events", subs, events)
}
