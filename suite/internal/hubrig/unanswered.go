package hubrig

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

const (
	// hangUpsToFail is how often a hub has to hang up on one request before that is taken for its answer.
	hangUpsToFail = 4
	// smallBodyBytes leaves out bodies on which a hub may hang up while they are still being sent, or which a slow
	// line takes long to carry.
	smallBodyBytes = 16 << 10
	// slacksToStuck is how long a request gets at its second try, since a hub that is only slow breaks no rule.
	slacksToStuck = 3
)

// unanswered ends a check whose request got no answer. That may be the network's doing, and is no verdict, unless
// the hub does the same to this request time after time and answers others meanwhile.
func (h *Hub) unanswered(r transport.Request, first *Answer, cause error) {
	if transport.IsSilence(cause) {
		h.failIfStuck(r, first)
		h.Troubled(check.Silence)
	} else {
		h.failIfHangingUp(r, first, cause)
	}
	h.Blame(first.Exchange)
	h.Lost("%s: %v", first, cause)
}

// failIfHangingUp is for a handler that panics.
func (h *Hub) failIfHangingUp(r transport.Request, a *Answer, err error) {
	for hangUps := 1; len(r.Body) <= smallBodyBytes && a.Written && transport.IsHangUp(err); hangUps++ {
		other, otherErr := h.Try(GetRequest("/info"), 0)
		if otherErr != nil || other.Status >= http.StatusInternalServerError {
			return
		}
		if hangUps == hangUpsToFail {
			a.Breaks("documented-statuses", "an answer", fmt.Sprintf(
				"a closed connection, %d times in a row, though GET /info was answered after each", hangUps))
		}
		a, err = h.Try(r, 0)
	}
}

// failIfStuck is for a handler that loops or blocks for ever, in a hub that is quick with everything else.
func (h *Hub) failIfStuck(r transport.Request, first *Answer) {
	if h.mayTakeLong(r, first) || !h.isQuick() {
		return
	}
	var again *Answer
	var err error
	var ended atomic.Bool
	done := h.Go(func() {
		defer ended.Store(true)
		again, err = h.TrySlow(r)
	})
	quick := true
	for ; quick && !ended.Load(); h.Sleep(h.Slack / 4) {
		quick = h.isQuick()
	}
	if !quick {
		return
	}
	done()
	if transport.IsSilence(err) && !h.mayTakeLong(r, again) {
		h.Troubled(check.Stuck)
		again.Breaks("documented-statuses", "an answer", fmt.Sprintf(
			"%v at a second try, though the hub took emits at once meanwhile; "+
				"if it is only slow, raise --slack", err))
	}
}

// mayTakeLong reports whether something other than the hub's handler can explain a request's silence.
func (h *Hub) mayTakeLong(r transport.Request, a *Answer) bool {
	isRemote := !strings.Contains(Canonical(h.URL), "://localhost:")
	onTheLine := !a.Written || a.ResponseHeader != nil || len(r.Body) > smallBodyBytes && isRemote
	challenges := bytes.Contains(r.Body, []byte(`"delivery"`))
	searchesLog := h.readsHistory.Load() || asksForBacklog(r.Body)
	return onTheLine || challenges || searchesLog && !h.logBeganWithRun()
}

// logBeganWithRun reports whether the oldest event is of this run, which leaves a search little to go through.
func (h *Hub) logBeganWithRun() bool {
	if h.Keys != nil {
		return false
	}
	a, err := h.Operator().Try(GetRequest("/events?limit=1"), 0)
	if err != nil || len(a.Page().Events) == 0 {
		return false
	}
	return strings.Contains(a.Page().Events[0].Type, h.Run)
}

// isQuick tries a write, since a hub may answer reads while its writes stand in a queue.
func (h *Hub) isQuick() bool {
	began := time.Now()
	a, err := h.Operator().Try(EmitRequest(h.Operator().MarkEvent()), 0)
	return err == nil && a.Succeeded() && time.Since(began) < h.Slack/10
}
