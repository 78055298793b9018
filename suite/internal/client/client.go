// Package client is how the checks, the explorer, the bench and the soak use a hub. It asserts nothing.
package client

import (
	"context"
	"sync"
	"time"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// Client gets past 429 and 503, and deletes the subscriptions and keys that its requests made.
// It is safe for concurrent use, as long as its fields are not being changed.
type Client struct {
	// Client holds the connections, which several may share. Its Send is one attempt, neither observed nor noted.
	*transport.Client
	// Slack is how long an answer may take.
	Slack time.Duration
	// MaxPause is how long one call of Do may pause in all, where the hub asks for a later try.
	MaxPause time.Duration
	// Observe, if set, sees each attempt of Do, answered or not.
	Observe func(*check.Exchange)
	// Abort ends what outlives the caller's context: a creation, and CleanUp.
	Abort context.Context
	// DeletionsAtOnce is for CleanUp, where each deletion costs a round trip.
	DeletionsAtOnce int

	mu sync.Mutex
	// created holds the paths of what was made and not yet deleted, the oldest first.
	created []string
}

// New returns a client that pauses for up to slack, and never aborts.
func New(connections *transport.Client, slack time.Duration) *Client {
	return &Client{Client: connections, Slack: slack, MaxPause: slack, Abort: context.Background(), DeletionsAtOnce: 1}
}

// Do sends a request that the hub may hold for a while, with the token that the request names.
// It always returns the last attempt. The error is that of Send, a *transport.ThrottledError, or why ctx ended.
//
// A creation that has begun is finished even if ctx ends, or its id would be lost and it would stay behind.
func (c *Client) Do(ctx context.Context, r transport.Request, hold time.Duration) (*check.Exchange, error) {
	return c.Patiently(ctx, r, c.MaxPause, func(r transport.Request) (*check.Exchange, error) {
		sending := ctx
		if creates(r.Method, r.Target) && ctx.Err() == nil {
			sending = c.Abort
		}
		e, err := c.Send(sending, r, hold+c.Slack)
		c.note(e)
		if c.Observe != nil {
			c.Observe(e)
		}
		return e, err
	})
}

// Call is Do for a plain request with the operator's token.
func (c *Client) Call(ctx context.Context, method, target string, body []byte) (*check.Exchange, error) {
	return c.Do(ctx, transport.Request{Method: method, Target: target, Token: c.Hub.Token, Body: body}, 0)
}
