package hub

import (
	"context"
	"time"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

const whenLeaving = "for a client that had closed its sending side, perhaps with a short wait sent just ahead"

// A leavingClient seems to leave during a search, or before it. A hub that gives up must not take what it has found
// so far for all that there is, in that answer or in a later one.
type leavingClient struct {
	owner  *Hub
	rounds []leavingRound
	listed *Subscription
	// slowTarget takes long enough for the hub to notice the close.
	slowTarget string
}

// A leavingRound has a subscription for each kind of request, so the hub cannot have kept an earlier search.
type leavingRound struct {
	ahead              string
	tries              int
	shown, woken, read *Subscription
}

func newLeavingClient(hub *Hub) leavingClient {
	owner := hub.Tenant()
	slow := owner.Subscribe(hub.Only("idle")).Path + "/wait?timeout=0.02"
	round := func(ahead string, tries int) leavingRound {
		return leavingRound{ahead, tries, owner.Subscribe(), owner.Subscribe(), owner.Subscribe()}
	}
	// With nothing ahead it is a race, which takes more tries.
	return leavingClient{owner, List(round("", 18), round(slow, 3)), owner.Subscribe(), slow}
}

func (c leavingClient) expectNoSearchCutShort(start Cursor, matches []Event) {
	hub, operator := c.owner, c.owner.Operator()
	needCount := func(pending *int) {
		hub.Under("pending-count").Expect(pending).To(HaveValue(Equal(len(matches))), "pending, "+whenLeaving)
	}
	expectPage := func(a *Answer) {
		if a != nil && !a.Page().HasMore {
			Expect(a.Page().Events).To(BeEvents(matches...), "a last page, "+whenLeaving)
		}
	}
	all := List(c.listed)
	for _, round := range c.rounds {
		all = append(all, round.shown, round.woken, round.read)
		for _, target := range List(round.shown.Path, round.woken.Path+"/wait?timeout=0") {
			if a := hub.GetHalfClosed(target, round.ahead); a != nil {
				needCount(Body[View](a).Pending)
			}
		}
		// A hub that says nothing to such a client takes a second a try, and is not asked for long.
		for try, began := 0, time.Now(); try < round.tries && time.Since(began) < 2*time.Second; try++ {
			expectPage(hub.GetHalfClosed(round.read.Path+"/events"+Query("", 100), round.ahead))
			expectPage(operator.GetHalfClosed("/events"+Query(start, 100, hub.Name()), round.ahead))
		}
	}
	if a := hub.GetHalfClosed("/subscriptions", c.slowTarget); a != nil {
		for _, listed := range Body[[]View](a) {
			if listed.ID == c.listed.ID {
				needCount(listed.Pending)
			}
		}
	}
	for _, sub := range all {
		Expect(sub.Read()).To(BeEvents(matches...), "the subscription, after requests "+whenLeaving)
		expectPage(hub.GetHalfClosed(sub.Path+"/events"+Query("", 100), c.slowTarget))
	}
}

// expectNoHalfEvent hangs up in the middle of a text, of which any part would be as good a body as the whole.
func expectNoHalfEvent(hub *Hub) {
	const text = "the first half, and the second half"
	start, attributes := hub.Mark(), hub.WithID("cut")
	sending, hangUp := context.WithCancel(hub.Context())
	defer hangUp()
	request := hub.BinaryRequest(attributes, text, "Content-Type", "text/plain")
	request.SplitAt = len(text) / 2
	request.Between = func() {
		hangUp()
		time.Sleep(20 * time.Millisecond) // for the connection to close before the rest is written
	}
	if broken, _ := hub.Client.Send(sending, hub.Admit(request), hub.Slack); broken != nil {
		hub.Record(broken)
	}

	// A producer then sends it again, which is a repeat if the hub has kept a part.
	if a := hub.TryEmitBinary(attributes, text, "Content-Type", "text/plain"); a.Succeeded() {
		if e := hub.Find(start, a); !carries(e, text) {
			hub.Fail("an event that was sent again after its upload broke off", "its whole text", Abridged(e.Raw, 0))
		}
	}
}
