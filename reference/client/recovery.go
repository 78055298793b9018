package client

import (
	"context"
	"net/http"
	"net/url"
	"slices"
)

// Named lists the subscriptions of that name which the token may see. For the operator, each key may have one.
func (c *Client) Named(ctx context.Context, name string) ([]Subscription, error) {
	// A hub without the recovery profile ignores the parameter.
	return list(ctx, c, "/subscriptions?name="+url.QueryEscape(name), func(page []Subscription) []Subscription {
		return slices.DeleteFunc(page, func(s Subscription) bool { return s.Name != name })
	})
}

// Pause parks a subscription until Resume. It needs the recovery profile.
func (c *Client) Pause(ctx context.Context, id string) (Subscription, error) {
	return call[Subscription](ctx, c, http.MethodPost, subPath(id)+"/pause", nil)
}

// Resolve takes the event with that seq off a subscription's dead letters. It needs the recovery profile.
func (c *Client) Resolve(ctx context.Context, id string, seq Cursor) error {
	return c.do(ctx, http.MethodDelete, subPath(id)+"/dead-letters?cursor="+url.QueryEscape(string(seq)), nil)
}
