package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Info asks the hub what it is and which profiles it offers.
func (c *Client) Info(ctx context.Context) (Info, error) {
	return call[Info](ctx, c, http.MethodGet, "/info", nil)
}

// Offers reports whether the hub claims a profile. One that does not describe itself claims none.
func (c *Client) Offers(ctx context.Context, profile string) (bool, error) {
	info, err := c.Info(ctx)
	noRoute := []int{http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed}
	refusal, refused := errors.AsType[*Error](err)
	if refused && slices.Contains(noRoute, refusal.Status) || errors.Is(err, ErrUnreadable) {
		return false, nil
	}
	return slices.Contains(info.Profiles, profile), err
}

// Emit appends an event to the log.
func (c *Client) Emit(ctx context.Context, event Event) (Receipt, error) {
	var receipt Receipt
	a, err := c.send(ctx, requestTimeout, http.MethodPost, c.URL()+"/events", event)
	if err != nil {
		return receipt, err
	}
	if err := a.decode(&receipt); err != nil {
		return receipt, err
	}
	if receipt.Seq == "" {
		return receipt, fmt.Errorf("%w: no seq for the event", ErrUnreadable)
	}
	receipt.Repeat = a.status == http.StatusOK
	return receipt, nil
}

// Query narrows a read. Zero members take the hub's defaults.
type Query struct {
	After Cursor
	Limit int
	// Types applies to reads of the log; a subscription has its own filter.
	Types []string
}

func (q Query) encode() string {
	values := url.Values{}
	if q.After != "" {
		values.Set("after", string(q.After))
	}
	if q.Limit != 0 {
		values.Set("limit", strconv.Itoa(q.Limit))
	}
	if len(q.Types) > 0 {
		values.Set("types", strings.Join(q.Types, ","))
	}
	if len(values) == 0 {
		return ""
	}
	return "?" + values.Encode()
}

// Events reads one page of the log.
func (c *Client) Events(ctx context.Context, q Query) (Page, error) {
	return call[Page](ctx, c, http.MethodGet, "/events"+q.encode(), nil)
}

// Subscribe creates a subscription, or returns the one that already has its name and filter.
func (c *Client) Subscribe(ctx context.Context, s NewSubscription) (Subscription, error) {
	var sub Subscription
	a, err := c.send(ctx, requestTimeout, http.MethodPost, c.URL()+"/subscriptions", s)
	if err != nil {
		return sub, err
	}
	err = a.decode(&sub)
	sub.Repeat = s.Name != "" && a.status == http.StatusOK
	return sub, err
}

// Subscriptions lists every subscription that the token may see.
func (c *Client) Subscriptions(ctx context.Context) ([]Subscription, error) {
	return list(ctx, c, "/subscriptions", func(page []Subscription) []Subscription { return page })
}

func subPath(id string) string { return "/subscriptions/" + url.PathEscape(id) }

// Subscription looks at a subscription without waking it.
func (c *Client) Subscription(ctx context.Context, id string) (Subscription, error) {
	return call[Subscription](ctx, c, http.MethodGet, subPath(id), nil)
}

// Patch changes a subscription's settings.
func (c *Client) Patch(ctx context.Context, id string, s Settings) (Subscription, error) {
	return call[Subscription](ctx, c, http.MethodPatch, subPath(id), s)
}

// Unsubscribe deletes a subscription.
func (c *Client) Unsubscribe(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, subPath(id), nil)
}

// Pending reads one page of a subscription's pending events.
func (c *Client) Pending(ctx context.Context, id string, q Query) (Page, error) {
	return call[Page](ctx, c, http.MethodGet, subPath(id)+"/events"+q.encode(), nil)
}

// WaitResult is the end of a wait. Ping is nil if the time ran out.
type WaitResult struct {
	Ping   *Ping
	Parked bool
}

// Wait holds a request on the subscription's mailbox until a wake is due or the timeout ends.
// It gives up on a hub that stays silent for 10 seconds more.
func (c *Client) Wait(ctx context.Context, id string, timeout time.Duration) (WaitResult, error) {
	target := c.URL() + subPath(id) + "/wait?timeout=" + strconv.FormatFloat(timeout.Seconds(), 'f', -1, 64)
	a, err := c.send(ctx, timeout+waitGrace, http.MethodGet, target, nil)
	if err != nil {
		return WaitResult{}, err
	}
	if a.status == http.StatusNoContent {
		return WaitResult{Parked: a.header.Get("Wake-State") == "parked"}, nil
	}
	var ping Ping
	if err := a.decode(&ping); err != nil {
		return WaitResult{}, err
	}
	if ping.Cursor == "" || ping.Pending < 1 {
		return WaitResult{}, fmt.Errorf("%w: a ping needs a cursor and a pending count", ErrUnreadable)
	}
	return WaitResult{Ping: &ping}, nil
}

type position struct {
	Cursor Cursor `json:"cursor"`
	Reason string `json:"reason,omitempty"`
}

// Ack moves the subscription's cursor to a position that was read from it.
func (c *Client) Ack(ctx context.Context, id string, cursor Cursor) (Subscription, error) {
	return call[Subscription](ctx, c, http.MethodPost, subPath(id)+"/ack", position{Cursor: cursor})
}

// Skip moves the cursor past the oldest pending event, whose seq the caller names, and records a dead letter.
func (c *Client) Skip(ctx context.Context, id string, seq Cursor, reason string) (Subscription, error) {
	return call[Subscription](ctx, c, http.MethodPost, subPath(id)+"/skip", position{seq, reason})
}

type lease struct {
	Wake string `json:"wake"`
}

// Renew starts the wake's running lease afresh.
func (c *Client) Renew(ctx context.Context, id, wake string) error {
	return c.do(ctx, http.MethodPost, subPath(id)+"/renew", lease{wake})
}

// Release ends the wake's running lease.
func (c *Client) Release(ctx context.Context, id, wake string) error {
	return c.do(ctx, http.MethodPost, subPath(id)+"/release", lease{wake})
}

// Resume makes a parked subscription active.
func (c *Client) Resume(ctx context.Context, id string) (Subscription, error) {
	return call[Subscription](ctx, c, http.MethodPost, subPath(id)+"/resume", nil)
}

// DeadLetters lists the events that were skipped, oldest first.
func (c *Client) DeadLetters(ctx context.Context, id string) ([]DeadLetter, error) {
	type page struct {
		DeadLetters []DeadLetter `json:"dead_letters"`
	}
	return list(ctx, c, subPath(id)+"/dead-letters", func(p page) []DeadLetter { return p.DeadLetters })
}

// RotateToken revokes the subscription's token and returns a new one.
func (c *Client) RotateToken(ctx context.Context, id string) (string, error) {
	rotated, err := call[struct{ Token string }](ctx, c, http.MethodPost, subPath(id)+"/token", nil)
	return rotated.Token, err
}

// CreateKey makes a key; the result has its id and token.
func (c *Client) CreateKey(ctx context.Context, key Key) (Key, error) {
	return call[Key](ctx, c, http.MethodPost, "/keys", key)
}

// Keys lists the keys, without their tokens.
func (c *Client) Keys(ctx context.Context) ([]Key, error) {
	return list(ctx, c, "/keys", func(page []Key) []Key { return page })
}

// RevokeKey deletes a key, and so parks the subscriptions that it owns.
func (c *Client) RevokeKey(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, "/keys/"+url.PathEscape(id), nil)
}
