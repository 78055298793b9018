package hubrig

import "net/http"

// SubscribeShowing is a step of the set-up: the subscription shows the limits that it was given.
func (h *Hub) SubscribeShowing(limits Object) *Subscription {
	sub := h.Subscribe(limits)
	NeedMembers(sub.Get(), limits, "limits-shown")
	return sub
}

// SubscribeEach makes a subscription with each object of members.
func (h *Hub) SubscribeEach(members []Object) []*Subscription {
	return Map(members, func(o Object) *Subscription { return h.Subscribe(o) })
}

// SubscribeAndEmit returns a subscription with one pending event.
func (h *Hub) SubscribeAndEmit(members ...Object) *Subscription {
	sub := h.Subscribe(members...)
	h.Emit()
	return sub
}

// Backlogged returns a subscription with n pending events.
func (h *Hub) Backlogged(n int, members ...Object) (*Subscription, []Event) {
	return h.Subscribe(members...), h.EmitSeveral(n)
}

// Delivered returns a subscription with n pending events that it has read, and so may ack.
func (h *Hub) Delivered(n int, members ...Object) (*Subscription, []Event) {
	sub, events := h.Backlogged(n, members...)
	sub.Read()
	return sub, events
}

// DeliveredOne is Delivered for one event, which has no data.
func (h *Hub) DeliveredOne(members ...Object) (*Subscription, Event) {
	sub, e := h.Subscribe(members...), h.Emit()
	sub.Read()
	return sub, e
}

// Pushing returns a new receiver, its subscription with one pending event, and the first attempt, not yet answered.
func (h *Hub) Pushing(delivery Object, members ...Object) (*Receiver, *Subscription, *Attempt) {
	r := h.NewReceiver()
	sub := h.SubscribeAndEmit(r.Delivery(delivery), Merged(members...))
	return r, sub, r.NeedFirst()
}

// Leased returns a subscription with n pending events, and the wake that holds its lease of an hour.
func (h *Hub) Leased(n int) (*Subscription, []Event, string) {
	sub, events := h.Backlogged(n, Lease(AnHour))
	wake := sub.TakeWake().Wake
	if wake == "" {
		h.Breaks("wake-id", "the ping's wake", "an id", "none")
	}
	return sub, events, wake
}

// HeldByLease is Leased, and has shown that the lease holds the next wake back.
func (h *Hub) HeldByLease(n int) (*Subscription, []Event, string) {
	sub, events, wake := h.Leased(n)
	sub.NeedNoWake("lease-holds")
	return sub, events, wake
}

// ParkAfter is the park_after of the subscriptions that Parked returns.
const ParkAfter = 2

// Parked returns a subscription that has parked with n pending events.
func (h *Hub) Parked(n int) (*Subscription, []Event) {
	sub, events := h.Backlogged(n, ParkLimit(ParkAfter))
	sub.DriveToParking(ParkAfter)
	return sub, events
}

// DriveToParking leaves as many wakes unanswered as park_after allows, and asks for one more.
func (s *Subscription) DriveToParking(limit int) {
	for range limit {
		s.NeedWake("park-not-before", "park_after is not reached")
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
	made := h.TrySubscribe(r.Delivery(MaxAttempts(1)))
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
	if !h.WaitUntil(sub.IsParked) {
		return nil
	}
	return sub
}

func (s *Subscription) IsParked() bool { return s.View().State == "parked" }

// ExpectParking asserts that the subscription parks for the reason given.
func (s *Subscription) ExpectParking(reason, why string) {
	s.Hub.WaitUntil(s.IsParked)
	ExpectMembers(s.Get(), ParkedAs(reason), why)
}

// ParkedAs is the members of a subscription that is parked for this reason.
func ParkedAs(reason string) Object {
	return Object{"state": "parked", "parked": Object{"reason": reason}}
}

// NeedLeaseEnd waits until the hub has taken in that an attempt failed.
func (s *Subscription) NeedLeaseEnd(wake string) {
	var a *Answer
	s.Hub.WaitUntil(func() bool {
		a = s.Renew(wake)
		return a.Status == http.StatusConflict
	})
	a.NeedExactly("push-lease", http.StatusConflict, "409 lease_lost, since the attempt failed")
}
