package hubrig

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// Try sends a request that the hub may hold for a while, gets past 429 and 503, and returns a failure to answer.
// A 502 or a 504 is such a failure.
func (h *Hub) Try(r transport.Request, hold time.Duration) (*Answer, error) {
	r = h.Admit(r)
	a := &Answer{Hub: h, Began: time.Now()}
	var err error
	a.Exchange, err = h.Client.Do(h.Context(), r, hold)
	h.noteOwnership(a)
	var throttled *transport.ThrottledError
	switch {
	case h.Context().Err() != nil:
		h.Abandon()
	case errors.As(err, &throttled):
		h.Troubled(check.Refusals)
		h.failIfRefusedForGood(r, a)
		h.Hindered("%s: %v", a, err)
	case errors.Is(err, transport.ErrOverBudget), errors.Is(err, transport.ErrTooLarge):
		h.flooded(a, err)
	case errors.Is(err, syscall.EMFILE):
		h.Hindered("%s: this machine lets the suite open no more files; raise `ulimit -n`", a)
	case a.Status == http.StatusInsufficientStorage && !h.filling:
		h.Inconclusive("%s: the hub is full", a)
	case a.Status == http.StatusForbidden && h.mayBeRefused(r):
		h.Withhold(check.NeedsOperator, "the keys that the run has do not allow what it tries")
	case a.FromGateway():
		err = fmt.Errorf("a proxy answered %d in the hub's place", a.Status)
	}
	return a, err
}

// flooded ends a check whose answers are too large. Only the whole log may be so by right, with others' events.
func (h *Hub) flooded(a *Answer, err error) {
	h.Troubled(check.Flood)
	wholeLog := a.Method == http.MethodGet && a.Path == "/events" && !strings.Contains(a.URL, "types=")
	if errors.Is(err, transport.ErrTooLarge) && !wholeLog {
		a.Breaks("json-answers", "a body that ends", err.Error())
	}
	h.Blame(a.Exchange)
	h.Hindered("%s: %v", a, err)
}

// Send is Try for a request that has to be answered.
func (h *Hub) Send(r transport.Request) *Answer {
	a, err := h.Try(r, 0)
	if err != nil {
		h.unanswered(r, a, err)
	}
	return a
}

// TrySlow is Try for a request that may take a hub long by right.
func (h *Hub) TrySlow(r transport.Request) (*Answer, error) {
	return h.Try(r, (slacksToStuck-1)*h.Slack)
}

// SendSlow is TrySlow where silence is no verdict.
func (h *Hub) SendSlow(r transport.Request) *Answer {
	a, err := h.TrySlow(r)
	if err != nil {
		h.Blame(a.Exchange)
		h.Lost("%s: %v", a, err)
	}
	return a
}

func (h *Hub) Do(method, target string, body any) *Answer {
	return h.Send(transport.Request{Method: method, Target: target, Body: Encode(body)})
}

func (h *Hub) Get(target string) *Answer            { return h.Do(http.MethodGet, target, nil) }
func (h *Hub) Post(target string, body any) *Answer { return h.Do(http.MethodPost, target, body) }
func (h *Hub) Delete(target string) *Answer         { return h.Do(http.MethodDelete, target, nil) }

// SendTooLarge is Send for a body on which the hub may cut the connection while we still write. It then has no answer.
func (h *Hub) SendTooLarge(r transport.Request) (a *Answer, answered bool) {
	a, err := h.Try(r, 0)
	if transport.IsSilence(err) {
		h.unanswered(r, a, err)
	}
	return a, err == nil
}

// GetHalfClosed asks and closes its sending side. A hub may then break off or answer anything, so the answer is not
// held against the schemas. It is nil unless it is a success with a body of JSON.
// With a slow request ahead on the connection, the hub has seen the close before it begins.
func (h *Hub) GetHalfClosed(target, ahead string) *Answer {
	if !h.Client.CanHalfClose() {
		return nil
	}
	r := h.Admit(GetRequest(target))
	r.HalfClose, r.Ahead = true, ahead
	e, err := h.Client.Send(h.Context(), r, time.Second) // it may also say nothing, which is not worth the slack
	if err != nil || e.Status != http.StatusOK || !json.Valid(e.ResponseBody) {
		return nil
	}
	h.Record(e)
	return &Answer{Exchange: e, Hub: h, Began: e.Sent}
}

// GetRequest is for Try.
func GetRequest(target string) transport.Request {
	return transport.Request{Method: http.MethodGet, Target: target}
}

// PostRequest is for Try and Send. It takes pairs of a header's name and value.
func PostRequest(target string, body any, header ...string) transport.Request {
	return transport.Request{Method: http.MethodPost, Target: target, Body: Encode(body), Header: headerOf(header)}
}

// EmitRequest is PostRequest for an event.
func EmitRequest(body any, header ...string) transport.Request {
	return PostRequest("/events", body, header...)
}

func headerOf(pairs []string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		header.Set(pair[0], pair[1])
	}
	return header
}
