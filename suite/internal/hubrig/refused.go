package hubrig

import (
	"fmt"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// failIfRefusedForGood is for a hub whose limiter never has room for an event of a size that it promises to take.
// Any request may get 429, so that is a failure only where other checks, a quota and time do not explain it.
func (h *Hub) failIfRefusedForGood(r transport.Request, a *Answer) {
	isEmit := r.Method == http.MethodPost && r.Target == "/events"
	promised := len(r.Body) > smallBodyBytes && len(r.Body) <= max(h.MaxEventBytes, check.LeastEventBytes)
	if !isEmit || !promised || !h.asksForShortPause(a) {
		return
	}
	if !h.Allowance.Alone || !h.TestClock || h.Shared || h.Keys != nil {
		return
	}
	h.Operator().Advance(40 * 24 * time.Hour)
	h.Sleep(h.Slack) // in case that each refused try has counted against it
	e, _ := h.Client.Send(h.Context(), r, h.Slack)
	again := &Answer{Exchange: e, Hub: h, Began: e.Sent}
	h.Record(e)
	if h.asksForShortPause(again) && h.isQuick() {
		again.Breaks("emit-size-floor", fmt.Sprintf("201 for a body of %d bytes, sooner or later", len(r.Body)),
			"429 after every Retry-After, after a rest and after 40 days on the test clock, though it takes small "+
				"events; if a limiter only needs longer than its Retry-After says, raise --slack")
	}
}

// asksForShortPause reports a 429 in the standard's words, whose pause the suite has sat out several times.
func (h *Hub) asksForShortPause(a *Answer) bool {
	pause := httpfield.RetryAfter(a.ResponseHeader)
	return a.Status == http.StatusTooManyRequests && a.Code() == "rate_limited" && pause > 0 && pause <= h.Slack
}
