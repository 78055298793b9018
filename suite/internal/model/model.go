// Package model is the standard's rules for one subscription, with no HTTP and no clock of its own.
// The tables of states and the explorer both run a hub beside it, and its own test checks the rules themselves.
//
// It numbers the events that match the filter from 0, and the wakes from 1. Each method is one operation, and
// returns the answer that the standard demands. What a method does not touch, a hub has to leave as it is.
package model

import (
	"slices"
	"time"
)

// longAgo is before any limit could still hold.
const longAgo = -366 * 24 * time.Hour

// Limits are those of the economics profile. The zero value holds nothing back, as on a hub without it.
type Limits struct {
	BatchWindow, MinInterval, Lease time.Duration
	// Budget is the number of wakes in each BudgetSpan, or 0 for none.
	Budget     int
	BudgetSpan time.Duration
	ParkAfter  int
}

// Defaults are the limits that a hub with economics gives.
var Defaults = Limits{Budget: 120, BudgetSpan: time.Hour, ParkAfter: 10}

// Subscription is all that the standard has a hub know of one. Times count from its creation.
type Subscription struct {
	Limits
	// Guarded is set on a hub with capabilities, where nothing passes an event that was never delivered.
	Guarded bool
	Now     time.Duration

	// Arrivals has the time at which each event reached the hub.
	Arrivals []time.Duration
	// Passed counts the events behind the cursor, and Delivered those that are behind it or were read.
	Passed, Delivered int
	Skipped           []int

	Wakes, Unanswered int
	LastWake          time.Duration
	LeaseHolder       int
	LeaseEnds         time.Duration
	WindowOpened      time.Duration
	Spent             int
	// BudgetWasOff leaves Spent unknown: the standard does not say what is spent while there is no budget.
	BudgetWasOff bool
	// Parked is the reason, or empty on an active subscription.
	Parked string

	Push Push

	// Token counts the rotations, and so names the one token that works.
	Token            int
	Revoked, Deleted bool

	// History has the oldest entry first.
	History []Entry

	Because Causes
}

// Causes names the requirement by which each part of the state is as it is, which a hub that differs has broken.
type Causes struct {
	Cursor, Lease, Parking, Letters string
	// Due is the rule that last took away something which held a wake back.
	Due string
}

// An Answer is what a request has to get, by a requirement. Code is set for a refusal.
type Answer struct {
	Status            int
	Code, Requirement string
}

func ok(requirement string) Answer { return Answer{Status: 200, Requirement: requirement} }

func noContent(requirement string) Answer { return Answer{Status: 204, Requirement: requirement} }

// New is a subscription that has just been created, with nothing pending.
func New(limits Limits, guarded bool) Subscription {
	return Subscription{
		Limits: limits, Guarded: guarded, BudgetWasOff: limits.Budget == 0,
		LastWake: longAgo, LeaseEnds: longAgo, WindowOpened: longAgo,
		Because: Causes{Cursor: "read-moves-nothing", Lease: "lease-lost", Parking: "park-not-before",
			Letters: "dead-letters-listed", Due: "wait-due"},
	}
}

func (s *Subscription) Pending() int { return len(s.Arrivals) - s.Passed }

// Emit adds an event that matches.
func (s *Subscription) Emit() { s.Arrivals = append(slices.Clip(s.Arrivals), s.Now) }

// Deliver notes that the subscription's own route has returned the events up to, and not including, this one.
func (s *Subscription) Deliver(upTo int) { s.Delivered = max(s.Delivered, upTo) }

// NotDelivered is the answer to an ack, or to the after of a read, that would pass an unread event.
var NotDelivered = Answer{409, "not_delivered", "ack-delivered-only"}

// Ack names the position after so many events.
func (s *Subscription) Ack(upTo int) Answer {
	switch {
	case upTo <= s.Passed:
		return ok("ack-monotonic")
	case s.Guarded && upTo > s.Delivered:
		return NotDelivered
	}
	s.Advance(upTo)
	return ok("ack-moves")
}

// Advance is an ack that moves the cursor, even if only past events that do not match.
func (s *Subscription) Advance(upTo int) {
	s.moveCursor(upTo, "ack", "ack-moves")
	switch {
	case !s.Leased():
	case s.Pending() == 0:
		s.endLease("lease-ack-ends")
	default:
		s.LeaseEnds = s.Now + s.Lease
		s.Because.Lease = "lease-ack-renews"
	}
}

// Skip names an event.
func (s *Subscription) Skip(event int) Answer {
	switch {
	case event < s.Passed:
		return ok("skip-repeat")
	case event > s.Passed:
		return Answer{409, "not_blocking", "skip-not-blocking"}
	}
	s.Skipped = append(slices.Clip(s.Skipped), event)
	s.moveCursor(event+1, "skip", "skip-one")
	if s.Leased() {
		s.endLease("unpark-skip")
	}
	return ok("skip-one")
}

func (s *Subscription) moveCursor(upTo int, kind, requirement string) {
	s.write(Entry{Kind: kind, From: s.Passed, To: upTo})
	s.Passed = upTo
	s.Deliver(upTo)
	s.Unanswered = 0
	s.Because.Cursor = requirement
	switch {
	case s.Parked == Paused:
		s.Because.Parking = "pause-holds"
	case s.Parked != "":
		s.unpark("unpark-" + kind)
	case s.Push.Failures > 0:
		s.Push.Unsure = true // the failures and the backoff may stay, or go
	}
}

// Resume unparks.
func (s *Subscription) Resume() Answer {
	if s.Parked == "" {
		return ok("resume-active")
	}
	s.unpark("unpark-resume")
	return ok("unpark-resume")
}

func (s *Subscription) park(reason, requirement string) {
	if s.Parked == Paused {
		s.Because.Parking = "pause-holds"
		return
	}
	if s.Parked != reason {
		s.write(Entry{Kind: "park", Reason: reason})
	}
	s.Parked, s.Because.Parking = reason, requirement
}

func (s *Subscription) unpark(requirement string) {
	s.write(Entry{Kind: "unpark", WithMove: requirement != "unpark-resume"})
	s.Parked, s.Unanswered = "", 0
	s.Push.forgetFailures()
	s.Because.Parking, s.Because.Due = requirement, requirement
}

// Patch sets the limits, and leaves what was spent of them.
func (s *Subscription) Patch(limits Limits) Answer {
	if s.HeldBy() != "" && s.Pending() > 0 {
		s.Because.Due = "patch-applies"
	}
	if s.Limits != limits {
		s.write(Entry{Kind: "patch"})
	}
	s.Limits = limits
	s.BudgetWasOff = s.BudgetWasOff || limits.Budget == 0
	return ok("patch-applies")
}

// Rotate replaces the token.
func (s *Subscription) Rotate() Answer {
	s.Token++
	s.write(Entry{Kind: "rotate"})
	return ok("token-rotation")
}

// Revoke is the deletion of the owner's key. Only a hub with economics parks.
func (s *Subscription) Revoke() {
	s.Revoked = true
	s.setWebhook(Webhook{})
	if s.ParkAfter > 0 {
		s.park("revoked", "revocation-parks")
	}
}

// Delete ends the subscription.
func (s *Subscription) Delete() Answer {
	s.Deleted = true
	return noContent("sub-delete")
}
