package hub

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/transport"
)

type ping struct {
	Hub, Subscription, Wake string
	Cursor                  cursor
	Pending                 int
}

// maxWait is the least that the standard allows, where the hub states none.
func (h *session) maxWait() time.Duration { return cmp.Or(h.Hub.MaxWait, 5*time.Second) }

// timeoutFor returns whole seconds that cover d, as far as the hub allows.
func (h *session) timeoutFor(d time.Duration) time.Duration {
	return min(secs(math.Ceil(max(d, 0).Seconds())), h.maxWait().Truncate(time.Second))
}

// waitSpelled waits with the timeout written as given, which should mean hold.
func (s *subscription) waitSpelled(timeout string, hold time.Duration, written func()) *answer {
	target := s.path + "/wait?timeout=" + url.QueryEscape(timeout)
	a, err := s.h.try(transport.Request{Method: http.MethodGet, Target: target, Written: written}, hold)
	var silence *transport.SilenceError
	if errors.As(err, &silence) {
		s.h.operator().get(s.path) // a hub that is silent altogether ends the check here
		a.blocks("wait-timeout", fmt.Sprintf("an answer after %v", hold), err.Error())
	}
	if err != nil && hold == 0 { // a proxy may cut a wait that is held
		s.h.unanswered(transport.Request{Method: http.MethodGet, Target: target}, a, err)
	} else if err != nil {
		s.h.Blame(a.Exchange)
		s.h.Lost("GET %s: %v", a.Path, err)
	}
	return a
}

func (s *subscription) wait(timeout time.Duration) *answer {
	return s.waitSpelled(fmt.Sprint(timeout.Seconds()), timeout, nil)
}

// poll takes the wake that is due now, if one is.
func (s *subscription) poll() *answer { return s.wait(0) }

// wake takes a wake that has to be due, as a step of the set-up.
func (s *subscription) wake() ping {
	a := s.poll()
	if a.Status != http.StatusOK {
		a.blocks("wait-due", "200 with a ping", a.summary())
	}
	return as[ping](a)
}

// await asserts that a wake comes, given that it is due within the time given.
func (s *subscription) await(due time.Duration, why string) *answer {
	for deadline := time.Now().Add(due + s.h.Slack); ; s.h.Sleep(50 * time.Millisecond) {
		timeout := s.h.timeoutFor(time.Until(deadline))
		a := s.wait(timeout)
		if a.Status == http.StatusNoContent && a.Answered.Before(deadline) {
			continue
		}
		Expect(a).To(beAPing(), why)
		if timeout > 0 && a.took() >= timeout && a.Answered.After(deadline) {
			s.h.Fail(why, "a ping as soon as the wake is due", "a ping only when the wait's timeout ended")
		}
		return a
	}
}

// awaitDespite is await while the check does something ten times a second that must not put the wake off.
func (s *subscription) awaitDespite(due time.Duration, disturb func(), why string) {
	var woken atomic.Bool
	disturbing := s.h.Go(func() {
		for ; !woken.Load(); s.h.Sleep(100 * time.Millisecond) {
			disturb()
		}
	})
	s.await(due, why)
	woken.Store(true)
	disturbing()
}

// held is a wait that runs beside the check.
type held struct {
	s       *subscription
	timeout time.Duration
	answer  *answer
	done    func()
}

// start sends a wait, and returns once the request has left.
func (s *subscription) start(timeout time.Duration) *held {
	w := &held{s: s, timeout: timeout}
	left := make(chan struct{})
	signal := sync.OnceFunc(func() { close(left) })
	w.done = s.h.Go(func() {
		defer signal()
		w.answer = s.waitSpelled(fmt.Sprint(timeout.Seconds()), timeout, signal)
	})
	<-left
	return w
}

// settle gives the hub time to take up the waits that were sent. A hub that needs longer is not failed for it.
func (s *subscription) settle() {
	s.h.operator().get(s.path)
	s.h.Sleep(200 * time.Millisecond)
}

// holdTimeout covers the slack. A hub that states no cap is asked for all of it, since a cap shortens a wait and never refuses it.
func (h *session) holdTimeout() time.Duration {
	wanted := max(h.Slack, 5*time.Second)
	if h.Hub.MaxWait == 0 {
		return secs(math.Ceil(wanted.Seconds()))
	}
	return h.timeoutFor(wanted)
}

// hold starts a wait that outlasts the slack, as far as the hub allows.
func (s *subscription) hold() *held {
	w := s.start(s.h.holdTimeout())
	s.settle()
	return w
}

func (w *held) result() *answer {
	w.done()
	return w.answer
}

// released returns the answer, and asserts that what the check has just done brought it, not the timeout.
func (w *held) released(why string) *answer {
	caused := time.Now()
	a, h := w.result(), w.s.h
	timeout := w.timeout
	if a.Status == http.StatusNoContent {
		timeout = min(timeout, h.maxWait()) // a cap that the hub does not state may have ended it
	}
	if a.took() < timeout-clockGrain {
		if a.Status == http.StatusNoContent {
			a.blocks("wait-timeout", fmt.Sprintf("no 204 before %v", timeout), fmt.Sprintf("204 after %v", a.took().Round(time.Millisecond)))
		}
		return a
	}
	if caused.Sub(a.Sent) > timeout/2 {
		h.Inconclusive("the hub answers too slowly to tell a released wait from one that timed out; it needs a larger --slack")
	}
	h.Blame(a.Exchange)
	h.Fail(why, "an answer to the held wait at once", fmt.Sprintf("%s, only when it timed out after %v", a.summary(), a.took().Round(time.Second)))
	return nil
}

func (w *held) expectPing(why string) ping {
	a := w.released(why)
	Expect(a).To(beAPing(), why)
	return as[ping](a)
}
