package hub

import (
	"cmp"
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
	if h.extended != nil {
		readName(body, &s)
	}
	given := readSettings(body)
	at, err := h.readStart(c, body)
	if err = cmp.Or(err, body.Finish()); err != nil {
		return err
	}
	if _, err := pending.NewSearch(h.store, s.Filter); err != nil {
		return err
	}
	if err := narrowFilter(&s.Filter, c.Key); err != nil {
		return err
	}
	if answered, err := h.answerIfNamed(c, &s); answered || err != nil {
		return err
	}
	if err := h.verify(c, &given, s); err != nil {
		return err
	}
	if err := given.apply(&s, h.now()); err != nil {
		return err
	}
	view, err := h.create(c.ctx, s, at)
	if errors.Is(err, ErrNameTaken) { // by a request that came at the same time
		if answered, err := h.answerIfNamed(c, &s); answered || err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	view.Delivery.Secret = given.madeSecret
	return c.Answer(http.StatusCreated, view)
}

// create stores a subscription at its start, and returns it with its token.
func (h *Hub) create(ctx context.Context, s Subscription, at origin) (view client.Subscription, err error) {
	if s.Cursor, err = h.cursorAt(ctx, at); err != nil {
		return view, err
	}
	var token string
	if !h.config.Open {
		token, s.TokenHash = ids.NewToken()
	}
	// Counting can take long on a large log. It comes first, so that a client that gives up leaves no subscription
	// behind, and the next one with this filter goes on from there.
	if at.replays() {
		h.searches.Resume(s.ID, s.Owner, &s.Filter)
	}
	if view, err = h.view(ctx, &s); err == nil {
		err = h.store.CreateSubscription(ctx, s)
	}
	if err != nil {
		h.searches.Suspend(s.ID, s.Owner, &s.Filter)
	}
	if errors.Is(err, ErrNotFound) {
		err = errUnauthorized
	}
	if err == nil && at.replays() {
		err = h.checkNotOvertaken(ctx, &s, at)
	}
	view.Token = token
	return view, err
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
	listing := Listing{After: after, Limit: listPage + 1, Owner: c.Key.ID}
	if name, given := c.Param("name"); given && h.extended != nil {
		if listing.Name = name; name == "" {
			return c.Answer(http.StatusOK, []client.Subscription{})
		}
	}
	subs, err := h.store.Subscriptions(c.ctx, listing)
	if err != nil {
		return err
	}
	view := func(s Subscription) (client.Subscription, error) { return h.view(c.ctx, &s) }
	page, err := encodePage(subs, listPage, view)
	if err != nil {
		return err
	}
	if len(page) < len(subs) {
		c.LinkNext(subs[len(page)-1].ID)
	}
	return c.Answer(http.StatusOK, page)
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
		ID: s.ID, Name: s.Name, Filter: s.Filter, Cursor: cursorOf(s.Cursor), Pending: backlog.Count(),
		State: "active", UnansweredWakes: s.Unanswered,
		BatchWindowS: s.BatchWindowS, MinIntervalS: s.MinIntervalS, LeaseS: s.LeaseS,
		Budget: s.Budget, ParkAfter: s.ParkAfter, Delivery: &client.Delivery{Mode: "poll"},
		Undecided: s.Undecided,
	}
	if w := s.Webhook; s.Pushing() {
		view.Delivery = &client.Delivery{Mode: "webhook", URL: w.URL, RetryS: w.RetryS, MaxAttempts: w.MaxAttempts}
	}
	if err == nil && h.extended != nil && !s.parked() && !backlog.Empty() {
		now, current := h.now(), *s
		current.followClock(now)
		view.Held = current.heldBy(backlog, now)
		view.Held.Until = view.Held.Until.UTC()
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
