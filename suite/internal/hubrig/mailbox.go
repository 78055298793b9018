package hubrig

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// LongestWait is the hub's cap or, where it states none, the least that the standard allows.
func (h *Hub) LongestWait() time.Duration { return cmp.Or(h.MaxWait, check.LeastMaxWait) }

// TimeoutFor returns whole seconds that cover d, as far as the hub allows.
func (h *Hub) TimeoutFor(d time.Duration) time.Duration {
	return min(Seconds(math.Ceil(max(d, 0).Seconds())), h.LongestWait().Truncate(time.Second))
}

// WaitRequest is for Try, where a wait may be cut or go unanswered. The timeout is sent as it is written.
func (s *Subscription) WaitRequest(timeout string) transport.Request {
	return GetRequest(s.Path + "/wait?timeout=" + url.QueryEscape(timeout))
}

// WaitAsWritten waits with the timeout written as given, which should mean hold.
func (s *Subscription) WaitAsWritten(timeout string, hold time.Duration, written func()) *Answer {
	request := s.WaitRequest(timeout)
	request.Written = written
	a, err := s.Hub.Try(request, hold)
	if transport.IsSilence(err) {
		s.Hub.Operator().Get(s.Path) // a hub that is silent altogether ends the check here
		a.Breaks("wait-timeout", fmt.Sprintf("an answer after %v", hold), err.Error())
	}
	if err != nil && hold == 0 { // a proxy may cut a wait that is held
		s.Hub.unanswered(s.WaitRequest(timeout), a, err)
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
	return Body[Ping](s.Poll().NeedExactly("wait-due", http.StatusOK, "200 with a ping"))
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

// ExpectWakeDespite is ExpectWake while the check does something ten times a second that must not put the wake off.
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
	return Body[Ping](s.Poll().NeedExactly(requirement, http.StatusOK, "a ping, since "+since))
}

// NeedNoWake is a step of the set-up: the limit of the requirement given holds the next wake back.
func (s *Subscription) NeedNoWake(requirement string) {
	s.Poll().NeedExactly(requirement, http.StatusNoContent, "204, since a limit holds the wake back")
}

// NeedOneWake is a step of the set-up: the limit of the requirement given lets one wake through, and no second.
func (s *Subscription) NeedOneWake(requirement string) {
	s.NeedWake(requirement, "the first wake does not wait")
	s.NeedNoWake(requirement)
}

// NeedLeaseExpiry is a step of the set-up: a lease of a second or two expires, and the next wake comes.
func (s *Subscription) NeedLeaseExpiry(lease time.Duration) *Answer {
	for deadline := time.Now().Add(lease + s.Hub.Slack); ; s.Hub.Sleep(50 * time.Millisecond) {
		a := s.Wait(s.Hub.TimeoutFor(time.Until(deadline)))
		if a.Status != http.StatusNoContent || a.Answered.After(deadline) {
			expected := fmt.Sprintf("a ping once the lease of %v has expired", lease)
			return a.NeedExactly("lease-expires", http.StatusOK, expected)
		}
	}
}

// NeedWakeByClock moves the clock to just before and just after the end of a limit. A wake that comes too early breaks
// one requirement, and one that does not come another.
func (s *Subscription) NeedWakeByClock(d time.Duration, limit, ifEarly, ifLate string) {
	const margin = 5 * time.Minute
	s.Hub.Advance(d - margin)
	s.Poll().NeedExactly(ifEarly, http.StatusNoContent, "204, five minutes before the end of "+limit)
	s.Hub.Advance(2 * margin)
	s.NeedWake(ifLate, limit+" ended five minutes ago")
}

// HeldWait is a wait that runs beside the check.
type HeldWait struct {
	Sub     *Subscription
	timeout time.Duration
	answer  *Answer
	done    func()
}

// BeginWait sends a wait, and returns once the request has left.
func (s *Subscription) BeginWait(timeout time.Duration) *HeldWait {
	w := &HeldWait{Sub: s, timeout: timeout}
	left := make(chan struct{})
	signal := sync.OnceFunc(func() { close(left) })
	w.done = s.Hub.Go(func() {
		defer signal()
		w.answer = s.WaitAsWritten(fmt.Sprint(timeout.Seconds()), timeout, signal)
	})
	<-left
	return w
}

// GiveHubTime gives the hub time to take up the waits that were sent. A hub that needs longer is not failed for it.
func (s *Subscription) GiveHubTime() {
	pause := func() {
		s.Hub.Operator().Get(s.Path)
		s.Hub.Sleep(200 * time.Millisecond)
	}
	// A wait that was turned away, and comes again only after the event, would pass without ever being held.
	if !s.Hub.WaitUntil(func() bool { return s.Hub.Client.Pace.WaitsStayDuring(pause) }) {
		s.Hub.Hindered("the hub, or a proxy, turns away some of the waits that the check has to hold at once")
	}
}

// HoldTimeout covers the slack. A hub that states no cap is asked for all of it, since a cap shortens a wait and never
// refuses it.
func (h *Hub) HoldTimeout() time.Duration {
	wanted := max(h.Slack, 5*time.Second)
	if h.MaxWait == 0 {
		return Seconds(math.Ceil(wanted.Seconds()))
	}
	return h.TimeoutFor(wanted)
}

// BeginLongWait begins a wait that outlasts the slack, as far as the hub allows.
func (s *Subscription) BeginLongWait() *HeldWait { return s.BeginWait(s.Hub.HoldTimeout()) }

// HoldWait begins a long wait, and gives the hub time to take it up.
func (s *Subscription) HoldWait() *HeldWait {
	w := s.BeginLongWait()
	s.GiveHubTime()
	return w
}

// Result waits for the answer.
func (w *HeldWait) Result() *Answer {
	w.done()
	return w.answer
}

// ExpectAnswer returns the answer, and asserts that what the check has just done brought it, not the timeout.
func (w *HeldWait) ExpectAnswer(why string) *Answer {
	caused := time.Now()
	a, hub := w.Result(), w.Sub.Hub
	timeout := w.timeout
	if a.Status == http.StatusNoContent {
		timeout = min(timeout, hub.LongestWait()) // a cap that the hub does not state may have ended it
	}
	if a.Took() < timeout-ClockGrain {
		if a.Status == http.StatusNoContent {
			a.Breaks("wait-timeout", fmt.Sprintf("no 204 before %v", timeout),
				fmt.Sprintf("204 after %v", a.Took().Round(time.Millisecond)))
		}
		return a
	}
	if caused.Sub(a.Sent) > timeout/2 {
		hub.Inconclusive("the hub answers too slowly to tell a released wait from one that timed out; " +
			"it needs a larger --slack")
	}
	hub.Blame(a.Exchange)
	hub.Fail(why, "an answer to the held wait at once",
		fmt.Sprintf("%s, only when it timed out after %v", a.Summary(), a.Took().Round(time.Second)))
	return nil
}

// ExpectPing is ExpectAnswer for a ping.
func (w *HeldWait) ExpectPing(why string) Ping {
	a := w.ExpectAnswer(why)
	Expect(a).To(BeAPing(), why)
	return Body[Ping](a)
}
