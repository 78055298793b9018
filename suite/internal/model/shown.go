package model

import (
	"encoding/json"
	"time"
)

// Shown is the part of a subscription in an answer that the model knows. A whole number may be spelled 2.0.
type Shown struct {
	Pending     float64
	State       string
	Unanswered  float64 `json:"unanswered_wakes"`
	BatchWindow float64 `json:"batch_window_s"`
	MinInterval float64 `json:"min_interval_s"`
	Lease       float64 `json:"lease_s"`
	ParkAfter   float64 `json:"park_after"`
	Budget      struct {
		Wakes float64
		Span  float64 `json:"per_s"`
	}
	Parked struct {
		Reason   string
		Blocking json.RawMessage
	}
	Delivery struct {
		Mode        string
		Retry       float64 `json:"retry_s"`
		MaxAttempts float64 `json:"max_attempts"`
	}
}

// A Difference is a member that a hub shows otherwise than the model has it.
type Difference struct {
	Requirement, Member string
	// Expected and Actual are both a float64 or both a string.
	Expected, Actual any
}

// Compare returns the first difference, or nil. Where a push may be under way, it leaves out what that changes.
func (s *Subscription) Compare(shown Shown, pushUnderWay bool) *Difference {
	members := []Difference{{"pending-count", "pending", float64(s.Pending()), shown.Pending}}
	add := func(requirement, member string, expected, actual any) {
		members = append(members, Difference{requirement, member, expected, actual})
	}
	limit := func(member string, expected time.Duration, actual float64) {
		add("limits-shown", member, expected.Seconds(), actual)
	}
	economics := s.ParkAfter > 0
	if economics {
		limit("batch_window_s", s.BatchWindow, shown.BatchWindow)
		limit("min_interval_s", s.MinInterval, shown.MinInterval)
		limit("lease_s", s.Lease, shown.Lease)
		add("limits-shown", "park_after", float64(s.ParkAfter), shown.ParkAfter)
		add("limits-shown", "budget.wakes", float64(s.Budget), shown.Budget.Wakes)
	}
	if s.Budget > 0 {
		limit("budget.per_s", s.BudgetSpan, shown.Budget.Span)
	}
	if economics && !pushUnderWay && !s.Push.Unsure {
		state := "active"
		if s.Parked != "" {
			state = "parked"
		}
		add(s.Because.Parking, "state", state, shown.State)
		add(s.becauseOfReason(), "parked.reason", s.Parked, shown.Parked.Reason)
		add("wake-counted", "unanswered_wakes", float64(s.Unanswered), shown.Unanswered)
	}
	if s.Pushing() {
		add("delivery-shown", "delivery.mode", "webhook", shown.Delivery.Mode)
		add("delivery-shown", "delivery.retry_s", s.Push.Retry.Seconds(), shown.Delivery.Retry)
		add("delivery-shown", "delivery.max_attempts", float64(s.Push.MaxAttempts), shown.Delivery.MaxAttempts)
	} else if s.Revoked && shown.Delivery.Mode != "" {
		add("revocation-parks", "delivery.mode", "poll", shown.Delivery.Mode)
	} else if shown.Delivery.Mode != "" {
		add("delivery-shown", "delivery.mode", "poll", shown.Delivery.Mode)
	}
	for _, member := range members {
		if member.Expected != member.Actual {
			return &member
		}
	}
	return nil
}

func (s *Subscription) becauseOfReason() string {
	if s.Parked == "no_progress" {
		return "park-shown"
	}
	return s.Because.Parking
}
