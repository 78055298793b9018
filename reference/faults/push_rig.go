package faults

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/wakespec/wakespec/reference/hub"
)

// An outcall is a challenge or an attempt on its way to a receiver. Change it, then send it, any number of times.
type outcall struct {
	*http.Request
	body []byte
	next http.RoundTripper
}

type outcallLayer func(*http.Request) (*http.Response, error)

func (l outcallLayer) RoundTrip(req *http.Request) (*http.Response, error) { return l(req) }

// The methods of the hub's two kinds of call.
const (
	challengeCall = http.MethodGet
	attemptCall   = http.MethodPost
)

// onOutcall makes the hub's calls of one kind in its stead.
func (r *rig) onOutcall(kind string, call func(c *outcall) (*http.Response, error)) {
	next := r.config.Transport
	r.config.Transport = outcallLayer(func(req *http.Request) (resp *http.Response, err error) {
		if req.Method != kind {
			return next.RoundTrip(req)
		}
		c := &outcall{Request: req.Clone(req.Context()), next: next}
		if req.Body != nil {
			if c.body, err = io.ReadAll(req.Body); err != nil {
				return nil, err
			}
		}
		return call(c)
	})
}

// beforeOutcall changes the hub's calls of one kind.
func (r *rig) beforeOutcall(kind string, change func(c *outcall)) {
	r.onOutcall(kind, func(c *outcall) (*http.Response, error) {
		change(c)
		return c.send(c.Context())
	})
}

// afterOutcall changes the answers that the hub gets to its calls of one kind.
func (r *rig) afterOutcall(kind string, change func(c *outcall, resp *http.Response)) {
	r.onOutcall(kind, func(c *outcall) (*http.Response, error) {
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

// pushedFor returns the subscription of an attempt as it is stored, or the zero one.
func (r *rig) pushedFor(c *outcall) hub.Subscription {
	s, _ := r.config.Store.Subscription(r.life, asObject(decode(c.body)).text("subscription"))
	return s
}

// signAnew gives an attempt that was changed a good signature.
func (r *rig) signAnew(c *outcall) {
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.pushedFor(c).Webhook.Secret, "whsec_"))
	c.signWith(key)
}

func (c *outcall) signWith(key []byte) {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", c.Header.Get("Webhook-Id"), c.Header.Get("Webhook-Timestamp"), c.body)
	c.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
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
func (r *rig) aroundPush(step pushStep, instead standIn) {
	layer := r.store()
	layer.update = func(ctx context.Context, id string, change subChange) (hub.Subscription, error) {
		// Of the updates that no request causes, only the recording of an attempt has a deadline.
		if _, bounded := ctx.Deadline(); during(ctx, anyRoute) || pushStep(bounded) != step {
			return layer.Store.Update(ctx, id, change)
		}
		return layer.Store.Update(ctx, id, func(s *hub.Subscription) error { return instead(s, change) })
	}
}

// afterAttempt amends what the hub records of an attempt that failed, or of one that succeeded.
func (r *rig) afterAttempt(failed bool, amend func(was hub.Subscription, s *hub.Subscription)) {
	r.aroundPush(recording, func(s *hub.Subscription, change subChange) error {
		was := *s
		err := change(s)
		if err == nil && failed == (s.Retry.Failures > was.Retry.Failures) {
			amend(was, s)
		}
		return err
	})
}

func (r *rig) afterFailure(amend func(was hub.Subscription, s *hub.Subscription)) {
	r.afterAttempt(true, amend)
}

func (r *rig) afterSuccess(amend func(was hub.Subscription, s *hub.Subscription)) {
	r.afterAttempt(false, amend)
}
