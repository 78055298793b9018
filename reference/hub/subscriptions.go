package hub

import (
	"context"
	"errors"
	"net/http"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/pending"
)

func (h *Hub) subscribe(c *call, body *object) error {
	s := Subscription{ID: ids.New("sub_", h.now()), Owner: c.Key.ID, Budget: defaultBudget, ParkAfter: defaultParkAfter}
	body.Child("filter", func(o *object) { s.Filter = readFilter(o) })
	from := "head"
	body.Text("from", &from)
	if from != "head" && from != "start" {
		body.Reject("from", `must be "head" or "start"`)
	}
	given := readSettings(body)
	if err := body.Finish(); err != nil {
		return err
	}
	if _, err := pending.NewSearch(h.store, s.Filter); err != nil {
		return err
	}
	if err := narrowFilter(&s.Filter, c.Key); err != nil {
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
	s.Cursor = head
	if from == "start" {
		s.Cursor = dropped
	}
	var token string
	if !h.config.Open {
		token, s.TokenHash = ids.NewToken()
	}
	// Counting can take long on a large log. It comes first, so that a client that gives up leaves no subscription
	// behind, and the next one with this filter goes on from there.
	if from == "start" {
		h.searches.Resume(s.ID, s.Owner, &s.Filter)
	}
	view, err := h.view(c.ctx, &s)
	if err == nil {
		err = h.store.CreateSubscription(c.ctx, s)
	}
	if err != nil {
		h.searches.Suspend(s.ID, s.Owner, &s.Filter)
	}
	if errors.Is(err, ErrNotFound) {
		return errUnauthorized
	} else if err != nil {
		return err
	}
	if from == "start" {
		h.forgetIfTrimmed(c.ctx, s)
	}
	view.Token, view.Delivery.Secret = token, given.madeSecret
	return c.Answer(http.StatusCreated, view)
}

// forgetIfTrimmed drops a count that a trim has overtaken, as it could until the subscription was stored.
func (h *Hub) forgetIfTrimmed(ctx context.Context, s Subscription) {
	if dropped, _, err := h.store.Bounds(ctx); err != nil || dropped > s.Cursor {
		h.searches.Forget(s.ID)
	}
}

func (h *Hub) unsubscribe(c *call) error {
	if err := h.store.DeleteSubscription(c.ctx, c.sub.ID); err != nil {
		return err
	}
	return c.NoContent()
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
		c.LinkNext(subs[listPage-1].ID)
	}
	return c.Answer(http.StatusOK, views)
}

func (h *Hub) showSubscription(c *call) error {
	view, err := h.view(c.ctx, &c.sub)
	if err != nil {
		return err
	}
	return c.Answer(http.StatusOK, view)
}

func (h *Hub) updateAndShow(c *call, change func(*Subscription) error) (err error) {
	if c.sub, err = h.update(c, change); err != nil {
		return err
	}
	return h.showSubscription(c)
}

// view is the subscription as clients see it, which is without any secret.
func (h *Hub) view(ctx context.Context, s *Subscription) (client.Subscription, error) {
	backlog, err := h.backlog(ctx, s)
	view := client.Subscription{
		ID: s.ID, Filter: s.Filter, Cursor: cursorOf(s.Cursor), Pending: backlog.Count(),
		State: "active", UnansweredWakes: s.Unanswered,
		BatchWindowS: s.BatchWindowS, MinIntervalS: s.MinIntervalS, LeaseS: s.LeaseS,
		Budget: s.Budget, ParkAfter: s.ParkAfter, Delivery: &client.Delivery{Mode: "poll"},
		Undecided: s.Undecided,
	}
	if w := s.Webhook; s.Pushing() {
		view.Delivery = &client.Delivery{Mode: "webhook", URL: w.URL, RetryS: w.RetryS, MaxAttempts: w.MaxAttempts}
	}
	if err != nil || !s.parked() {
		return view, err
	}
	view.State, view.Parked = "parked", &client.Parked{Reason: s.Parked.Reason, At: s.Parked.At}
	if backlog.Empty() {
		return view, nil
	}
	blocking, err := h.store.Events(ctx, []Seq{backlog.Oldest().Seq})
	for _, e := range blocking {
		view.Parked.Blocking = &client.Receipt{ID: e.ID, Seq: cursorOf(e.Seq)}
	}
	return view, err
}

func (h *Hub) eachSubscription(ctx context.Context, l Listing, visit func(Subscription) error) error {
	for l.Limit = listPage; ; {
		page, err := h.store.Subscriptions(ctx, l)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, s := range page {
			if err := visit(s); err != nil {
				return err
			}
			l.After = s.ID
		}
	}
}
