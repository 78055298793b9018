package client

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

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
// Subscriptions go before keys, and of each the newest first.
// It gives up on a hub that does not answer, or that asks for pauses of more than MaxPause for one request.
func (c *Client) CleanUp() (left []string) {
	var subscriptions, keys []string
	for _, path := range slices.Backward(c.Disown()) {
		if strings.HasPrefix(path, "/keys/") {
			keys = append(keys, path)
		} else {
			subscriptions = append(subscriptions, path)
		}
	}
	left, answers := c.removeAll(subscriptions)
	if answers {
		keys, _ = c.removeAll(keys)
	}
	return append(left, keys...)
}

// removeAll starts no more deletions once one has got no answer.
func (c *Client) removeAll(paths []string) (left []string, answers bool) {
	gone := make([]bool, len(paths))
	deletions, ctx := errgroup.WithContext(c.Abort)
	deletions.SetLimit(c.DeletionsAtOnce)
	for i, path := range paths {
		deletions.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				gone[i], err = c.remove(path)
			}
			return err
		})
	}
	err := deletions.Wait()
	for i, path := range paths {
		if !gone[i] {
			left = append(left, path)
		}
	}
	return left, err == nil
}

func (c *Client) remove(path string) (gone bool, err error) {
	// A check that has spent its budget still has to clean up.
	unbounded := *c.Client
	unbounded.Budget = nil
	send := func(method string) (*check.Exchange, error) {
		r := transport.Request{Method: method, Target: path, Token: c.Hub.Token}
		return c.Patiently(c.Abort, r, c.MaxPause, func(r transport.Request) (*check.Exchange, error) {
			return unbounded.Send(c.Abort, r, c.Slack)
		})
	}
	e, err := send(http.MethodDelete)
	if e.Status == http.StatusNotFound { // which a hub that lacks the route answers too
		e, err = send(http.MethodGet)
		return err == nil && e.Status != http.StatusOK, err
	}
	return err == nil && e.Status/100 == 2, err
}
