package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/wakespec/wakespec/reference/client"
)

func (h *Hub) subscribe(c *call) error {
	body, err := c.object()
	if err != nil {
		return err
	}
	s := Subscription{ID: newID("sub_", h.now()), Owner: c.Key.ID, Budget: defaultBudget, ParkAfter: defaultParkAfter}
	body.child("filter", func(o *object) { s.Filter = readFilter(o) })
	from := "head"
	if body.text("from", &from); from != "head" && from != "start" {
		body.reject("from", `must be "head" or "start"`)
	}
	given := readSettings(body)
	if err := body.finish(); err != nil {
		return err
	}
	if _, err := newSearch(s.Filter); err != nil {
		return err
	}
	if err := cmp.Or(narrow("types", &s.Filter.Types, c.Key.Types), narrow("sources", &s.Filter.Sources, c.Key.Sources)); err != nil {
		return err
	}
	if err := h.verify(c, &given, s); err != nil {
		return err
	}
	if err := given.apply(&s, h.now()); err != nil {
		return err
	}
	dropped, head, err := h.store.Bounds(c.ctx)
	if err != nil {
		return err
	}
	if s.Cursor = head; from == "start" {
		s.Cursor = dropped
	}
	var token string
	if !h.config.Open {
		token, s.TokenHash = newToken()
	}
	// Counting can take long on a large log. It comes first, so that a client that gives up leaves nothing behind.
	view, err := h.view(c.ctx, &s)
	if err == nil {
		err = h.store.CreateSubscription(c.ctx, s)
	}
	if err != nil || from == "start" && h.config.Retention > 0 { // until now, nothing kept a trim from what was counted
		h.searches.forget(s.ID)
	}
	if errors.Is(err, ErrNotFound) {
		return errUnauthorized
	} else if err != nil {
		return err
	}
	view.Token, view.Delivery.Secret = token, given.madeSecret
	return c.answer(http.StatusCreated, view)
}

func readFilter(o *object) (f client.Filter) {
	o.texts("types", &f.Types)
	o.texts("sources", &f.Sources)
	o.texts("subjects", &f.Subjects)
	for i, item := range o.array("where") {
		o.nested(fmt.Sprintf("where[%d]", i), item, func(o *object) {
			var p client.Predicate
			o.require("path", "op", "value")
			o.text("path", &p.Path)
			o.text("op", &p.Op)
			value, _ := o.take("value")
			p.Value = json.RawMessage(value.Raw)
			f.Where = append(f.Where, p)
		})
	}
	if schema, given := o.take("schema"); given {
		f.Schema = json.RawMessage(schema.Raw)
	}
	return f
}

func (h *Hub) patch(c *call) error {
	body, err := c.object()
	if err != nil {
		return err
	}
	given := readSettings(body)
	if err := body.finish(); err != nil {
		return err
	}
	if err := h.verify(c, &given, c.sub); err != nil {
		return err
	}
	s, err := h.update(c, func(s *Subscription) error { return given.apply(s, h.now()) })
	if err != nil {
		return err
	}
	view, err := h.view(c.ctx, &s)
	if err != nil {
		return err
	}
	view.Delivery.Secret = given.madeSecret
	return c.answer(http.StatusOK, view)
}

func (h *Hub) unsubscribe(c *call) error {
	if err := h.store.DeleteSubscription(c.ctx, c.sub.ID); err != nil {
		return err
	}
	return c.answerEmpty(http.StatusNoContent)
}

func (c *call) afterID() (string, error) {
	after, _ := c.param("after")
	if !isID(after) {
		return "", invalid("after must come from the Link of the page before")
	}
	return after, nil
}

func (h *Hub) listSubscriptions(c *call) error {
	after, err := c.afterID()
	if err != nil {
		return err
	}
	subs, err := h.store.Subscriptions(c.ctx, Listing{After: after, Limit: listPage + 1, Owner: c.Key.ID})
	if err != nil {
		return err
	}
	views := make([]client.Subscription, min(len(subs), listPage))
	for i := range views {
		if views[i], err = h.view(c.ctx, &subs[i]); err != nil {
			return err
		}
	}
	if len(subs) > listPage {
		c.linkNext(subs[listPage-1].ID)
	}
	return c.answer(http.StatusOK, views)
}

func (h *Hub) showSubscription(c *call) error {
	view, err := h.view(c.ctx, &c.sub)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, view)
}

func (h *Hub) updateAndShow(c *call, change func(*Subscription) error) (err error) {
	if c.sub, err = h.update(c, change); err != nil {
		return err
	}
	return h.showSubscription(c)
}

// view is the subscription as clients see it, which is without any secret.
func (h *Hub) view(ctx context.Context, s *Subscription) (client.Subscription, error) {
	pending, err := h.backlog(ctx, s)
	view := client.Subscription{
		ID: s.ID, Filter: s.Filter, Cursor: s.Cursor.cursor(), Pending: pending.count(),
		State: "active", UnansweredWakes: s.Unanswered,
		BatchWindowS: s.BatchWindowS, MinIntervalS: s.MinIntervalS, LeaseS: s.LeaseS, Budget: s.Budget, ParkAfter: s.ParkAfter,
		Delivery: &client.Delivery{Mode: "poll"},
	}
	if s.Pushing() {
		view.Delivery = &client.Delivery{Mode: "webhook", URL: s.Webhook.URL, RetryS: s.Webhook.RetryS, MaxAttempts: s.Webhook.MaxAttempts}
	}
	if err != nil || !s.parked() {
		return view, err
	}
	view.State, view.Parked = "parked", &client.Parked{Reason: s.Parked.Reason, At: s.Parked.At}
	if pending.empty() {
		return view, nil
	}
	blocking, err := h.store.Events(ctx, []Seq{pending.oldest().seq})
	for _, e := range blocking {
		view.Parked.Blocking = &client.Receipt{ID: e.ID, Seq: e.Seq.cursor()}
	}
	return view, err
}
