package hubrig

import (
	"fmt"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// failIfRefusedForGood is for a hub that never takes a request, though its /info promises that. Any request may get
// 429 or 503, so that is a failure only where other checks, a proxy, an outage, a quota and time do not explain it.
func (h *Hub) failIfRefusedForGood(r transport.Request, a *Answer) {
	requirement := h.ruleAgainstLasting(r, a)
	mayMoveClock := h.Allowance.Alone && h.TestClock && !h.Shared && h.Keys == nil
	// The requests that follow may be refused too.
	if requirement == "" || !mayMoveClock || h.triedForGood.Swap(true) {
		return
	}
	h.Operator().Advance(40 * 24 * time.Hour)
	h.Sleep(h.Slack) // in case that each refused try has counted against it
	e, _ := h.Client.Send(h.Context(), r, h.Slack)
	again := &Answer{Exchange: e, Hub: h, Began: e.Sent}
	h.Record(e)
	if h.ruleAgainstLasting(r, again) == requirement && h.isQuick() {
		again.Breaks(requirement, fmt.Sprintf("another answer to this request of %d bytes, sooner or later", len(r.Body)),
			again.Summary()+" after every pause, after a rest and after 40 days on the test clock, though it takes "+
				"small events; if it only needs longer than its Retry-After says, raise --slack")
	}
}

// ruleAgainstLasting returns the requirement that a refusal breaks if it never ends, where it is in the hub's own
// words and the suite has sat out its pause several times.
func (h *Hub) ruleAgainstLasting(r transport.Request, a *Answer) (requirement string) {
	pause, isSmall := httpfield.RetryAfter(a.ResponseHeader), len(r.Body) <= smallBodyBytes
	isEmit := r.Method == http.MethodPost && r.Target == "/events"
	isPromised := isEmit && len(r.Body) <= max(h.MaxEventBytes, check.LeastEventBytes)
	switch {
	case pause > h.Slack || a.Code() == "" || a.Member("error") == nil:
	case a.Status == http.StatusServiceUnavailable && isSmall:
		return "keeps-serving"
	case a.Status == http.StatusTooManyRequests && a.Code() == "rate_limited" && pause > 0 && isPromised && !isSmall:
		return "emit-size-floor"
	}
	return ""
}
