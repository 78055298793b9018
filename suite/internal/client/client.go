// Package client is how the checks, the explorer, the bench and the soak use a hub. It asserts nothing.
package client

import (
	"context"
	"net/http"
	"net/url"
	"slices"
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

	mu sync.Mutex
	// created holds the paths of what was made and not yet deleted, the oldest first.
	created []string
}

// New returns a client that pauses for up to slack, and never aborts.
func New(connections *transport.Client, slack time.Duration) *Client {
	return &Client{Client: connections, Slack: slack, MaxPause: slack, Abort: context.Background()}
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

func creates(method, path string) bool {
	return method == http.MethodPost && (path == "/subscriptions" || path == "/keys")
}

// note keeps track of whatever a request made or deleted, even one that should have been refused.
func (c *Client) note(e *check.Exchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case e.Status/100 != 2:
	case creates(e.Method, e.Path):
		id := Decode[string](Member(e.ResponseBody, "id"))
		// A repeat of a name answers with what was made before.
		if path := e.Path + "/" + url.PathEscape(id); id != "" && !slices.Contains(c.created, path) {
			c.created = append(c.created, path)
		}
	case e.Method == http.MethodDelete:
		c.created = slices.DeleteFunc(c.created, func(path string) bool { return path == e.Path })
	}
}

// Adopt makes CleanUp delete these paths too.
func (c *Client) Adopt(paths ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.created = append(c.created, paths...)
}

// Disown returns the paths that CleanUp would delete, and leaves that to the caller.
func (c *Client) Disown() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	paths := c.created
	c.created = nil
	return paths
}

// CleanUp deletes what was made, as the operator and unobserved, and returns the paths of what is left.
// The newest go first, so subscriptions go before their keys.
// It gives up on a hub that does not answer, or that asks for pauses of more than MaxPause for one request.
func (c *Client) CleanUp() (left []string) {
	paths := c.Disown()
	// A check that has spent its budget still has to clean up.
	unbounded := *c.Client
	unbounded.Budget = nil
	send := func(method, path string) (status int, err error) {
		r := transport.Request{Method: method, Target: path, Token: c.Hub.Token}
		e, err := c.Patiently(c.Abort, r, c.MaxPause, func(r transport.Request) (*check.Exchange, error) {
			return unbounded.Send(c.Abort, r, c.Slack)
		})
		return e.Status, err
	}
	for i, path := range slices.Backward(paths) {
		status, err := send(http.MethodDelete, path)
		gone := status/100 == 2
		if status == http.StatusNotFound { // which a hub that lacks the route answers too
			status, err = send(http.MethodGet, path)
			gone = status != http.StatusOK
		}
		if err != nil {
			return append(left, paths[:i+1]...)
		} else if !gone {
			left = append(left, path)
		}
	}
	return left
}
