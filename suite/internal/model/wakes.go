package model

import "time"

// HeldBy names the requirement that holds a wake back now, or is empty.
func (s *Subscription) HeldBy() string {
	switch {
	case s.Parked == Paused:
		return s.Because.Parking
	case s.Parked != "":
		return "park-wait"
	case s.Pending() == 0:
		return "wait-only-matching"
	case s.Leased():
		return "lease-holds"
	case s.Now < s.Arrivals[s.Passed]+s.BatchWindow:
		return "batch-window"
	case s.Now < s.LastWake+s.MinInterval:
		return "min-interval"
	case !s.BudgetWasOff && s.SpentNow() >= s.Budget:
		return "budget-enforced"
	}
	return ""
}

// MayBeHeld reports whether a budget that was off for a time may hold back a wake that is otherwise due.
func (s *Subscription) MayBeHeld() bool { return s.BudgetWasOff && s.Budget > 0 && s.Wakes >= s.Budget }

// SpentNow is the number of wakes in the budget's window, if one is open.
func (s *Subscription) SpentNow() int {
	if s.Now >= s.WindowOpened+s.BudgetSpan {
		return 0
	}
	return s.Spent
}

// Wait is one that does not wait. With 200, the wake is number Wakes.
func (s *Subscription) Wait() Answer {
	if requirement := s.HeldBy(); requirement != "" {
		return noContent(requirement)
	}
	if s.ParkAfter > 0 && s.Unanswered >= s.ParkAfter {
		s.park("no_progress", "park-after")
		return noContent("park-after")
	}
	if s.SpentNow() == 0 {
		s.WindowOpened, s.Spent = s.Now, 0
	}
	s.Spent++
	s.Wakes++
	s.Unanswered++
	s.LastWake = s.Now
	s.startLease(s.Wakes)
	s.write(Entry{Kind: "wake", Wake: s.Wakes, Pending: s.Pending()})
	s.Push.EitherWake = s.Push.EitherWake || s.Push.Failed != 0
	return ok(s.Because.Due)
}

// Pass lets time go by.
func (s *Subscription) Pass(d time.Duration) {
	heldBy, leased := s.HeldBy(), s.Leased()
	s.Now += d
	ends := map[string]string{"lease-holds": "lease-expires", "batch-window": "batch-window",
		"min-interval": "min-interval", "budget-enforced": "budget-reopens"}
	if ends[heldBy] != "" && s.HeldBy() == "" {
		s.Because.Due = ends[heldBy]
	}
	if s.Parked == Paused {
		s.Because.Parking = "pause-holds"
	}
	if leased && !s.Leased() {
		s.Because.Lease = "lease-expires"
	}
}

// Leased reports whether a lease is running.
func (s *Subscription) Leased() bool { return s.Now < s.LeaseEnds }

func (s *Subscription) startLease(wake int) {
	s.LeaseHolder, s.LeaseEnds = wake, s.Now+s.Lease
	s.Because.Lease = "lease-lost"
	if s.Leased() {
		s.Because.Lease = "lease-holds"
	}
}

func (s *Subscription) endLease(requirement string) {
	s.LeaseEnds = longAgo
	s.Because.Lease, s.Because.Due = requirement, requirement
}

// Renew names a wake.
func (s *Subscription) Renew(wake int) Answer {
	if !s.Leased() || wake != s.LeaseHolder {
		return s.leaseLost(wake)
	}
	s.LeaseEnds = s.Now + s.Lease
	return noContent("lease-renew")
}

// Release names a wake.
func (s *Subscription) Release(wake int) Answer {
	if !s.Leased() || wake != s.LeaseHolder {
		return s.leaseLost(wake)
	}
	s.endLease("lease-release")
	return noContent("lease-release")
}

// leaseLost blames what should have ended the lease, where the wake did hold one.
func (s *Subscription) leaseLost(wake int) Answer {
	if wake != s.LeaseHolder {
		return Answer{409, "lease_lost", "lease-lost"}
	}
	return Answer{409, "lease_lost", s.Because.Lease}
}
