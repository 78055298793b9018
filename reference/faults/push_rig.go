package faults

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/signature"
)

// An outcall is a challenge or an attempt on its way to a receiver. Change it, then send it, any number of times.
type outcall struct {
	*http.Request
	body []byte
	next http.RoundTripper
	rig  *rig
}

type outcallLayer func(*http.Request) (*http.Response, error)

func (l outcallLayer) RoundTrip(req *http.Request) (*http.Response, error) { return l(req) }

// The methods of the hub's two kinds of call.
const (
	challengeCall = http.MethodGet
	attemptCall   = http.MethodPost
)

// onOutcall makes the hub's calls of one kind in its stead.
func onOutcall(kind string, call func(c *outcall) (*http.Response, error)) func(*rig) {
	return func(r *rig) {
		next := r.config.Transport
		r.config.Transport = outcallLayer(func(req *http.Request) (resp *http.Response, err error) {
			if req.Method != kind {
				return next.RoundTrip(req)
			}
			c := &outcall{Request: req.Clone(req.Context()), next: next, rig: r}
			if req.Body != nil {
				if c.body, err = io.ReadAll(req.Body); err != nil {
					return nil, err
				}
			}
			return call(c)
		})
	}
}

// beforeOutcall changes the hub's calls of one kind.
func beforeOutcall(kind string, change func(c *outcall)) func(*rig) {
	return onOutcall(kind, func(c *outcall) (*http.Response, error) {
		change(c)
		return c.send(c.Context())
	})
}

// afterOutcall changes the answers that the hub gets to its calls of one kind.
func afterOutcall(kind string, change func(c *outcall, resp *http.Response)) func(*rig) {
	return onOutcall(kind, func(c *outcall) (*http.Response, error) {
		resp, err := c.send(c.Context())
		if err == nil {
			change(c, resp)
		}
		return resp, err
	})
}

func (c *outcall) send(ctx context.Context) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, c.Method, c.URL.String(), bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	req.Header = c.Header.Clone()
	return c.next.RoundTrip(req)
}

// sendUnheeded sends the call and ignores what comes of it.
func (c *outcall) sendUnheeded(ctx context.Context) {
	if resp, err := c.send(ctx); err == nil {
		resp.Body.Close()
	}
}

func (c *outcall) challenge() string { return c.URL.Query().Get("hub.challenge") }

// storedSub returns the subscription of an attempt as it is stored, or the zero one.
func (c *outcall) storedSub() hub.Subscription {
	s, _ := c.rig.config.Store.Subscription(c.rig.life, asObject(decode(c.body)).text("subscription"))
	return s
}

// signAnew gives an attempt that was changed a good signature.
func (c *outcall) signAnew() { c.signWith(signature.Key(c.storedSub().Webhook.Secret)) }

func (c *outcall) signWith(key []byte) {
	c.Header.Set("Webhook-Signature", signature.Of(key, c.Header, c.body))
}

// imagined is an answer that no receiver gave.
func imagined(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

// takeFor has the hub see another answer than the one that came.
func takeFor(resp *http.Response, status int, body string) {
	resp.Body.Close()
	*resp = *imagined(status, body)
}

// A pushStep is one of the two updates that the hub makes for an attempt.
type pushStep bool

const (
	deciding  pushStep = false
	recording pushStep = true
)

// aroundPush stands in for the hub's change of a subscription in one step of pushing.
func aroundPush(step pushStep, instead standIn) func(*rig) {
	return aroundUpdateIf(func(ctx context.Context) bool {
		// Of the updates that no request causes, only the recording of an attempt has a deadline.
		_, bounded := ctx.Deadline()
		return !during(ctx, anyRoute) && pushStep(bounded) == step
	}, instead)
}

// The two outcomes of an attempt.
const failure, success = true, false

// afterAttempt amends what the hub records of an attempt that failed, or of one that succeeded.
func afterAttempt(failed bool, amend func(was hub.Subscription, s *hub.Subscription)) func(*rig) {
	return aroundPush(recording, func(s *hub.Subscription, change subChange) error {
		was := *s
		err := change(s)
		if err == nil && failed == (s.Retry.Failures > was.Retry.Failures) {
			amend(was, s)
		}
		return err
	})
}
