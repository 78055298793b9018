package hub

import (
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

const whenLeaving = "for a client that had closed its sending side, perhaps with a short wait sent just ahead"

// A leavingClient seems to leave during a search, or before it. A hub that gives up must not take what it has found
// so far for all that there is, in that answer or in a later one.
type leavingClient struct {
	owner *Hub
	// untouched have had no request since their events came, so the hub cannot have kept an earlier search.
	untouched []*Subscription
	// slowTarget takes long enough for the hub to notice the close.
	slowTarget string
}

func newLeavingClient(hub *Hub) leavingClient {
	owner := hub.Tenant()
	idle := owner.Subscribe(hub.Only("idle"))
	return leavingClient{owner, subscribeMany(owner, 7), idle.Path + "/wait?timeout=0.02"}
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
	for i, ahead := range List("", c.slowTarget) {
		shown, woken, read := c.untouched[3*i], c.untouched[3*i+1], c.untouched[3*i+2]
		for _, target := range List(shown.Path, woken.Path+"/wait?timeout=0") {
			if a := hub.GetHalfClosed(target, ahead); a != nil {
				needCount(Body[View](a).Pending)
			}
		}
		for range 3 {
			expectPage(hub.GetHalfClosed(read.Path+"/events"+Query("", 100), ahead))
			expectPage(operator.GetHalfClosed("/events"+Query(start, 100, hub.Name()), ahead))
		}
	}
	if a := hub.GetHalfClosed("/subscriptions", c.slowTarget); a != nil {
		for _, listed := range Body[[]View](a) {
			if listed.ID == c.untouched[6].ID {
				needCount(listed.Pending)
			}
		}
	}
	for _, sub := range c.untouched {
		Expect(sub.Read()).To(BeEvents(matches...), "the subscription, after requests "+whenLeaving)
		expectPage(hub.GetHalfClosed(sub.Path+"/events"+Query("", 100), c.slowTarget))
	}
}
