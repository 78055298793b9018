package model

import "time"

// Webhook is the delivery of a subscription that pushes. It is zero on one that polls.
type Webhook struct {
	Retry       time.Duration
	MaxAttempts int
}

// Push is the state of pushing.
type Push struct {
	Webhook
	// InFlight is the wake whose attempt has no answer yet, and Failed the one that is to be retried.
	InFlight, Failed int
	Failures         int
	RetryAt          time.Duration
	// EitherWake is set where the next attempt is certain, but may be a retry or a new wake.
	EitherWake bool
	// Unsure is set once the standard leaves it to the hub what it sends next. From then on nothing is known of
	// wakes, leases and parking.
	Unsure bool
}

func (p *Push) forgetFailures() {
	p.EitherWake = p.EitherWake || p.Failed != 0
	p.Failed, p.Failures = 0, 0
}

func (s *Subscription) Pushing() bool { return s.Push.MaxAttempts > 0 }

// SetWebhook is a patch that gives another delivery.
func (s *Subscription) SetWebhook(webhook Webhook) {
	s.write(Entry{Kind: "patch"})
	s.setWebhook(webhook)
}

func (s *Subscription) setWebhook(webhook Webhook) {
	s.Push.Webhook = webhook
	s.Push.forgetFailures()
	if s.Push.InFlight != 0 {
		s.Push.Unsure = true // whether its wake is retried at the new URL is left free
	}
	if s.Pushing() && s.Lease == 0 {
		s.Lease = 300 * time.Second
	}
}

// StartAttempt is what the hub does by itself. It returns the wake that is pushed now, or 0. It may park instead.
func (s *Subscription) StartAttempt() (wake int) {
	switch {
	case !s.Pushing() || s.Deleted || s.Parked != "" || s.Pending() == 0 || s.Leased():
	case s.Push.InFlight != 0:
		s.Push.Unsure = true // only a SHOULD keeps a second attempt back
	case s.Push.Failed == 0:
		if s.Wait().Status == 200 {
			wake = s.Wakes
		}
	case s.Now >= s.Push.RetryAt:
		wake = s.Push.Failed
		s.startLease(wake)
	}
	if wake != 0 {
		s.Push.InFlight = wake
		s.Push.Unsure = s.Push.Unsure || s.Push.EitherWake
	}
	return wake
}

// EndAttempt is the receiver's answer.
func (s *Subscription) EndAttempt(status int) {
	p := &s.Push
	wake := p.InFlight
	p.InFlight = 0
	switch {
	case !s.Pushing():
		return
	case status/100 == 2:
		p.Failed, p.Failures = 0, 0
		return
	case s.Unanswered == 0 && status != 410:
		p.Unsure = true // the cursor has moved meanwhile, and a hub may take that for the wake's success
	}
	if s.Leased() && s.LeaseHolder == wake {
		s.endLease("push-lease")
	}
	p.Failed = wake
	p.RetryAt = s.Now + min(p.Retry<<p.Failures, time.Hour)
	p.Failures++
	if status == 410 {
		s.park("gone", "push-gone")
	} else if p.Failures >= p.MaxAttempts {
		s.park("delivery_failed", "push-gives-up")
	}
}
