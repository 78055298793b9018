package hubrig

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// LongestWait is the least that the standard allows, where the hub states none.
func (h *Hub) LongestWait() time.Duration { return cmp.Or(h.MaxWait, check.LeastMaxWait) }

// TimeoutFor returns whole seconds that cover d, as far as the hub allows.
func (h *Hub) TimeoutFor(d time.Duration) time.Duration {
	return min(Seconds(math.Ceil(max(d, 0).Seconds())), h.LongestWait().Truncate(time.Second))
}

// WaitAsWritten waits with the timeout written as given, which should mean hold.
func (s *Subscription) WaitAsWritten(timeout string, hold time.Duration, written func()) *Answer {
	target := s.Path + "/wait?timeout=" + url.QueryEscape(timeout)
	a, err := s.Hub.Try(transport.Request{Method: http.MethodGet, Target: target, Written: written}, hold)
	var silence *transport.SilenceError
	if errors.As(err, &silence) {
		s.Hub.Operator().Get(s.Path) // a hub that is silent altogether ends the check here
		a.Breaks("wait-timeout", fmt.Sprintf("an answer after %v", hold), err.Error())
	}
	if err != nil && hold == 0 { // a proxy may cut a wait that is held
		s.Hub.unanswered(GetRequest(target), a, err)
	} else if err != nil {
		s.Hub.Blame(a.Exchange)
		s.Hub.Lost("GET %s: %v", a.Path, err)
	}
	return a
}

func (s *Subscription) Wait(timeout time.Duration) *Answer {
	return s.WaitAsWritten(fmt.Sprint(timeout.Seconds()), timeout, nil)
}

// Poll takes the wake that is due now, if one is.
func (s *Subscription) Poll() *Answer { return s.Wait(0) }

// TakeWake takes a wake that has to be due, as a step of the set-up.
func (s *Subscription) TakeWake() Ping {
	a := s.Poll()
	if a.Status != http.StatusOK {
		a.Breaks("wait-due", "200 with a ping", a.Summary())
	}
	return Body[Ping](a)
}

// ExpectWake asserts that a wake comes, given that it is due within the time given.
func (s *Subscription) ExpectWake(due time.Duration, why string) *Answer {
	for deadline := time.Now().Add(due + s.Hub.Slack); ; s.Hub.Sleep(50 * time.Millisecond) {
		timeout := s.Hub.TimeoutFor(time.Until(deadline))
		a := s.Wait(timeout)
		if a.Status == http.StatusNoContent && a.Answered.Before(deadline) {
			continue
		}
		Expect(a).To(BeAPing(), why)
		if timeout > 0 && a.Took() >= timeout && a.Answered.After(deadline) {
			s.Hub.Fail(why, "a ping as soon as the wake is due", "a ping only when the wait's timeout ended")
		}
		return a
	}
}

// ExpectWakeDespite is await while the check does something ten times a second that must not put the wake off.
func (s *Subscription) ExpectWakeDespite(due time.Duration, disturb func(), why string) {
	var woken atomic.Bool
	disturbing := s.Hub.Go(func() {
		for ; !woken.Load(); s.Hub.Sleep(100 * time.Millisecond) {
			disturb()
		}
	})
	s.ExpectWake(due, why)
	woken.Store(true)
	disturbing()
}

// NeedWake is a step of the set-up: by the requirement given, a wake is due.
func (s *Subscription) NeedWake(requirement, since string) Ping {
	a := s.Poll()
	if a.Status != http.StatusOK {
		a.Breaks(requirement, "a ping, since "+since, a.Summary())
	}
	return Body[Ping](a)
}

// NeedNoWake is a step of the set-up: the limit of the requirement given holds the next wake back.
func (s *Subscription) NeedNoWake(requirement string) {
	if a := s.Poll(); a.Status != http.StatusNoContent {
		a.Breaks(requirement, "204, since a limit holds the wake back", a.Summary())
	}
}

// NeedLeaseExpiry is a step of the set-up: a lease of a second or two expires, and the next wake comes.
func (s *Subscription) NeedLeaseExpiry(lease time.Duration) *Answer {
	for deadline := time.Now().Add(lease + s.Hub.Slack); ; s.Hub.Sleep(50 * time.Millisecond) {
		a := s.Wait(s.Hub.TimeoutFor(time.Until(deadline)))
		if a.Status == http.StatusOK {
			return a
		} else if a.Status != http.StatusNoContent || a.Answered.After(deadline) {
			a.Breaks("lease-expires", fmt.Sprintf("a ping once the lease of %v has expired", lease), a.Summary())
		}
	}
}

// NeedWakeByClock moves the clock to just before and just after the end of a limit. A wake that comes too early breaks
// one requirement, and one that does not come another.
func (s *Subscription) NeedWakeByClock(d time.Duration, limit, ifEarly, ifLate string) {
	const margin = 5 * time.Minute
	s.Hub.Advance(d - margin)
	if a := s.Poll(); a.Status != http.StatusNoContent {
		a.Breaks(ifEarly, "204, five minutes before the end of "+limit, a.Summary())
	}
	s.Hub.Advance(2 * margin)
	s.NeedWake(ifLate, limit+" ended five minutes ago")
}
