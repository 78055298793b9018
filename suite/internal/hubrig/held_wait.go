package hubrig

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"

	. "github.com/onsi/gomega"
)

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
	s.Hub.Operator().Get(s.Path)
	s.Hub.Sleep(200 * time.Millisecond)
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

// HoldWait starts a wait that outlasts the slack, as far as the hub allows.
func (s *Subscription) HoldWait() *HeldWait {
	w := s.BeginWait(s.Hub.HoldTimeout())
	s.GiveHubTime()
	return w
}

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

func (w *HeldWait) ExpectPing(why string) Ping {
	a := w.ExpectAnswer(why)
	Expect(a).To(BeAPing(), why)
	return Body[Ping](a)
}
