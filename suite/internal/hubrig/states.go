package hubrig

import "net/http"

// SubscribeShowing is a step of the set-up: the subscription shows the limits that it was given.
func (h *Hub) SubscribeShowing(limits Object) *Subscription {
	sub := h.Subscribe(limits)
	NeedMembers(sub.Get(), limits, "limits-shown")
	return sub
}

// Leased returns a subscription with n pending events, and the wake that holds its lease of an hour.
func (h *Hub) Leased(n int) (*Subscription, []Event, string) {
	sub := h.Subscribe(Object{"lease_s": AnHour})
	events := h.EmitSeveral(n)
	wake := sub.TakeWake().Wake
	if wake == "" {
		h.Breaks("wake-id", "the ping's wake", "an id", "none")
	}
	return sub, events, wake
}

// ParkAfter is the park_after of the subscriptions that parked returns.
const ParkAfter = 2

// Parked returns a subscription that has parked with n pending events.
func (h *Hub) Parked(n int) (*Subscription, []Event) {
	sub := h.Subscribe(Object{"park_after": ParkAfter})
	events := h.EmitSeveral(n)
	sub.DriveToParking(ParkAfter)
	return sub, events
}

// DriveToParking leaves as many wakes unanswered as park_after allows, and asks for one more.
func (s *Subscription) DriveToParking(limit int) {
	for range limit {
		if a := s.Poll(); a.Status != http.StatusOK {
			a.Breaks("park-not-before", "a ping, since park_after is not reached", a.Summary())
		}
	}
	s.NeedNoWake("park-after")
	if a := s.Get(); Body[View](a).State != "parked" {
		a.Breaks("park-after", `the state "parked"`, "the state "+string(a.Member("state")))
	}
}

// ParkedByPush returns a subscription that a failed push has parked, or nil. It blames nothing,
// since a fault in the optional push profile must not leave a required one incomplete.
func (h *Hub) ParkedByPush() *Subscription {
	if !h.ReachesCallback {
		return nil
	}
	r := h.NewReceiver()
	made := h.Post("/subscriptions", h.Request(r.Delivery(Object{"max_attempts": 1})))
	if made.Status != http.StatusCreated {
		return nil
	}
	sub := h.Adopt(made)
	h.Emit()
	a := r.PushWithin(h.Slack)
	if a == nil {
		return nil
	}
	a.Answer(500)
	if !h.WaitUntil(func() bool { return sub.View().State == "parked" }) {
		return nil
	}
	return sub
}

// ExpectParking asserts that the subscription parks for the reason given.
func (s *Subscription) ExpectParking(reason, why string) {
	s.Hub.WaitUntil(func() bool { return s.View().State == "parked" })
	ExpectMembers(s.Get(), Object{"state": "parked", "parked": Object{"reason": reason}}, why)
}

// NeedLeaseEnd waits until the hub has taken in that an attempt failed.
func (s *Subscription) NeedLeaseEnd(wake string) {
	var a *Answer
	if !s.Hub.WaitUntil(func() bool { a = s.Renew(wake); return a.Status == http.StatusConflict }) {
		a.Breaks("push-lease", "409 lease_lost, since the attempt failed", a.Summary())
	}
}
