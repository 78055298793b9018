package hub

import (
	"math"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/pending"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// Subscription is all that the hub knows about one subscription. Its JSON form is for stores, not for clients.
// A copy is independent of the original as long as nobody writes into the slices of Filter.
type Subscription struct {
	ID string `json:"id"`
	// Owner is the id of the key that made the subscription, until that key is revoked.
	Owner     string        `json:"owner,omitempty"`
	TokenHash string        `json:"token_hash,omitempty"`
	Filter    client.Filter `json:"filter"`
	// Name is unique among those with the same NamedBy, which is the first Owner.
	Name    string `json:"name,omitempty"`
	NamedBy string `json:"named_by,omitempty"`

	Cursor Seq `json:"cursor"`
	// Delivered is the position up to which reads have returned every pending event.
	Delivered Seq `json:"delivered,omitempty"`
	// Clear is a position up to which no event is pending. It saves searching, and lets old events be dropped.
	Clear Seq `json:"clear,omitempty"`

	BatchWindowS float64       `json:"batch_window_s,omitempty"`
	MinIntervalS float64       `json:"min_interval_s,omitempty"`
	LeaseS       float64       `json:"lease_s,omitempty"`
	Budget       client.Budget `json:"budget,omitzero"`
	ParkAfter    int           `json:"park_after"`
	Webhook      Webhook       `json:"webhook,omitzero"`

	Unanswered int       `json:"unanswered,omitempty"`
	LastWake   time.Time `json:"last_wake,omitzero"`
	Window     Window    `json:"window,omitzero"`
	Lease      Lease     `json:"lease,omitzero"`
	Parked     Parking   `json:"parked,omitzero"`
	Retry      Retry     `json:"retry,omitzero"`
	// Timed is when the lease or the backoff was last set.
	Timed time.Time `json:"timed,omitzero"`
	// Undecided tells the owner of the events on which the filter's schema was given up.
	Undecided client.Undecided `json:"undecided,omitzero"`

	// Entries counts all that the history ever had.
	Entries int64 `json:"entries,omitempty"`

	// Skipped is how a change hands dead letters to [Store.Update], which files them and empties it.
	Skipped []DeadLetter `json:"-"`
	// Written and Resolved likewise hand an [ExtendedStore] new entries, and the positions of dead letters to delete.
	Written  []Entry `json:"-"`
	Resolved []Seq   `json:"-"`
}

// Window is the budget's current window.
type Window struct {
	Opened time.Time `json:"opened"`
	Spent  int       `json:"spent"`
}

// Lease is held by a wake until a time.
type Lease struct {
	Wake  string    `json:"wake"`
	Until time.Time `json:"until"`
}

// Parking says why and since when a subscription is parked. It is zero on an active one.
type Parking struct {
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
}

// Webhook is where pushes go. It is zero on a subscription that polls.
type Webhook struct {
	URL         string  `json:"url"`
	Secret      string  `json:"secret"`
	RetryS      float64 `json:"retry_s"`
	MaxAttempts int     `json:"max_attempts"`
	// Topic is the base URL that the receiver agreed to hear from.
	Topic string `json:"topic"`
}

// Retry is the state of pushing.
type Retry struct {
	// Wake has been pushed, and no attempt has succeeded yet.
	Wake      string    `json:"wake,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Failures counts failed attempts in a row.
	Failures int `json:"failures,omitempty"`
}

// Pushing reports whether the subscription has a webhook.
func (s *Subscription) Pushing() bool { return s.Webhook.URL != "" }

// Settled returns a position up to which the subscription needs no event.
func (s *Subscription) Settled() Seq { return max(s.Cursor, s.Clear) }

// heldBy is the decision to wake for pending events: it returns the limit that ends last, unless all allow a wake.
func (s *Subscription) heldBy(backlog pending.Backlog, now time.Time) (held client.Held) {
	hold := func(by string, until time.Time) {
		if until.After(now) && until.After(held.Until) {
			held = client.Held{By: by, Until: until}
		}
	}
	hold("lease", s.Lease.Until)
	// Where the clock has stepped backwards, an early wake does less harm than one a day late.
	if oldest := backlog.Oldest().Received(); s.BatchWindowS > 0 && oldest.Sub(now) <= clockStep {
		hold("batch_window", oldest.Add(delay.Seconds(s.BatchWindowS)))
	}
	if s.MinIntervalS > 0 {
		hold("min_interval", s.LastWake.Add(delay.Seconds(s.MinIntervalS)))
	}
	if s.Budget.Wakes > 0 && s.Window.Spent >= s.Budget.Wakes {
		hold("budget", s.windowCloses())
	}
	return held
}

// A verdict is the wake to hand over, or else the time to ask again.
// With neither, only a change can make a wake due.
type verdict struct {
	wake  string
	askAt time.Time
}

// decide records a wake with the given id if one is due.
// The mailbox and the pusher both call it inside Store.Update.
func (s *Subscription) decide(backlog pending.Backlog, now time.Time, id string) verdict {
	if s.parked() || backlog.Empty() {
		return verdict{}
	}
	s.followClock(now)
	if held := s.heldBy(backlog, now); held.By != "" {
		return verdict{askAt: held.Until}
	}
	if s.Unanswered >= s.ParkAfter {
		s.park("no_progress", now)
		return verdict{}
	}
	s.Unanswered++
	s.LastWake = now
	if s.Budget.Wakes > 0 {
		if !now.Before(s.windowCloses()) {
			s.Window = Window{Opened: now}
		}
		s.Window.Spent++
	}
	s.startLease(id, now)
	s.write(client.Entry{Kind: "wake", Pending: backlog.Count(), Outcome: client.Outcome{Wake: id}})
	return verdict{wake: id}
}

// decidePush is decide for the pusher, which first retries a wake that has not got through. A retry is no new wake.
func (s *Subscription) decidePush(backlog pending.Backlog, now time.Time, id string) verdict {
	if s.Retry.Wake == "" || s.parked() || backlog.Empty() {
		v := s.decide(backlog, now, id)
		s.Retry.Wake = v.wake
		return v
	}
	s.followClock(now)
	if due := later(s.Retry.NotBefore, s.Lease.Until); now.Before(due) {
		return verdict{askAt: due}
	}
	s.startLease(s.Retry.Wake, now)
	return verdict{wake: s.Retry.Wake}
}

// pushFailed records a failed attempt to the current webhook.
func (s *Subscription) pushFailed(gone bool, retryAfter time.Duration, now time.Time) {
	s.followClock(now)
	s.Timed = now
	backoff := min(math.Ldexp(s.Webhook.RetryS, s.Retry.Failures), maxBackoffS)
	s.Retry.NotBefore = now.Add(max(delay.Seconds(backoff), retryAfter))
	s.Retry.Failures++
	switch {
	case gone:
		s.park("gone", now)
	case s.Retry.Failures >= s.Webhook.MaxAttempts:
		s.park("delivery_failed", now)
	}
}

// advance moves the cursor forward, as an ack or a skip does. That answers the wakes so far.
func (s *Subscription) advance(kind string, to Seq, drained bool, now time.Time) {
	s.write(client.Entry{Kind: kind, From: cursorOf(s.Cursor), To: cursorOf(to)})
	s.Cursor, s.Unanswered = to, 0
	if s.Parked.Reason != paused {
		s.unpark()
	}
	if drained {
		s.Lease = Lease{}
		s.Retry = Retry{Failures: s.Retry.Failures}
	} else if s.leased(now) {
		s.startLease(s.Lease.Wake, now)
	}
}

func (s *Subscription) startLease(wake string, now time.Time) {
	s.followClock(now)
	s.Lease = Lease{}
	if s.LeaseS > 0 {
		s.Lease, s.Timed = Lease{Wake: wake, Until: now.Add(delay.Seconds(s.LeaseS))}, now
	}
}

// clockStep is more than the clocks of replicas differ by.
const clockStep = 10 * time.Second

// followClock moves every timer back with a clock that has stepped back, so that none holds for longer than its limit.
func (s *Subscription) followClock(now time.Time) {
	step := later(s.LastWake, s.Timed).Sub(now)
	if step < clockStep {
		return
	}
	for _, at := range []*time.Time{&s.LastWake, &s.Timed, &s.Window.Opened, &s.Lease.Until, &s.Retry.NotBefore} {
		if !at.IsZero() {
			*at = at.Add(-step)
		}
	}
}

func (s *Subscription) leased(now time.Time) bool { return now.Before(s.Lease.Until) }

func (s *Subscription) windowCloses() time.Time {
	return s.Window.Opened.Add(delay.Seconds(s.Budget.PerS))
}

func (s *Subscription) parked() bool { return s.Parked.Reason != "" }

// paused is the reason for parking that gives way to no other, and that only resume ends.
const paused = "paused"

func (s *Subscription) park(reason string, now time.Time) {
	if s.Parked.Reason != reason && s.Parked.Reason != paused {
		s.Parked = Parking{reason, now}
		s.write(client.Entry{Kind: "park", Reason: reason})
	}
}

func (s *Subscription) unpark() {
	if s.parked() {
		s.Parked, s.Unanswered, s.Retry = Parking{}, 0, Retry{}
		s.write(client.Entry{Kind: "unpark"})
	}
}

// revoke is what the deletion of its key does to a subscription.
func (s *Subscription) revoke(now time.Time) {
	s.Owner, s.TokenHash, s.Webhook, s.Retry = "", "", Webhook{}, Retry{}
	s.park("revoked", now)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
