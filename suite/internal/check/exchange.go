package check

import (
	"net/http"
	"time"
)

// Exchange is one HTTP request and its answer, as they were: secrets are hidden and text is cut later.
type Exchange struct {
	Method        string
	URL           string
	RequestHeader http.Header
	RequestBody   []byte
	// Status is 0 where no answer came, and Err says why.
	Status         int
	ResponseHeader http.Header
	ResponseBody   []byte
	Err            string
	// Sent is from before the request left; Answered from after the whole answer came.
	Sent, Answered time.Time
	// Path is relative to the hub's base URL. Only exchanges that have one are validated against the standard.
	Path string
	// Written says that the request went out on a connection, whatever came of it.
	Written bool
	// Push marks a request from the hub, whose body is validated as a ping.
	Push bool
	// RequestCut marks a request body that was too large to keep whole.
	RequestCut bool
}

// String names the request in a few words.
func (e *Exchange) String() string {
	if e.Push {
		return "a push"
	}
	return e.Method + " " + e.Path
}

// FromGateway reports whether a proxy says that it got no answer from the hub.
func (e *Exchange) FromGateway() bool {
	return e.Status == http.StatusBadGateway || e.Status == http.StatusGatewayTimeout
}

// Refused reports whether the hub, or a proxy, asks for a later try.
func (e *Exchange) Refused() bool {
	return e.Status == http.StatusTooManyRequests || e.Status == http.StatusServiceUnavailable
}

// Violation is one way in which an exchange departs from the OpenAPI document or a schema.
type Violation struct {
	Requirement      string
	Expected, Actual string
	// Kind names the route, the status and the rule, and nothing that differs from run to run.
	Kind string
	// OfStatus marks a wrong choice of status, which a check that expected another has already reported.
	OfStatus bool
	// Index is the place of the exchange among those that were validated together.
	Index int
}

// In describes the violation, given the exchanges that were validated.
func (v Violation) In(exchanges []*Exchange) string {
	return exchanges[v.Index].String() + "\n" + Contrast(v.Expected, v.Actual)
}
