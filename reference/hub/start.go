package hub

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/hub/internal/pending"
)

// An origin is where a new subscription is asked to begin. One of its members is set.
type origin struct {
	from  string
	after *Seq
	since *time.Time
}

func (h *Hub) readStart(c *call, body *object) (at origin, err error) {
	given := 0
	if body.Text("from", &at.from) {
		given++
		if at.from != "head" && at.from != "start" {
			body.Reject("from", `must be "head" or "start"`)
		}
	}
	if h.extended == nil {
		return at, nil
	}
	if text := ""; body.Text("since", &text) {
		given++
		since, err := time.Parse(time.RFC3339, strings.ToUpper(text))
		if at.since = &since; err != nil {
			body.Reject("since", "must be an RFC 3339 time")
		}
	}
	if body.Has("after") && given == 0 {
		after, err := h.readCursor(c, body, "after")
		return origin{after: &after}, err
	}
	if body.Has("after") || given > 1 {
		return at, invalidRequest.Errorf(`give only one of "from", "after" and "since"`)
	}
	return at, nil
}

// replays reports whether the subscription may begin with a backlog.
func (at origin) replays() bool { return at.from == "start" || at.after != nil || at.since != nil }

func (h *Hub) cursorAt(ctx context.Context, at origin) (Seq, error) {
	dropped, head, err := h.store.Bounds(ctx)
	switch {
	case err != nil:
		return 0, err
	case at.from == "start":
		return dropped, nil
	case at.after != nil && *at.after < dropped:
		return 0, errExpired(dropped)
	case at.after != nil:
		return *at.after, nil
	case at.since == nil:
		return head, nil
	}
	cursor, err := pending.BeforeTime(ctx, h.store, dropped, head, *at.since)
	// Nothing says when the dropped events came, but that they were older than the least retention.
	if err == nil && dropped > 0 && cursor == dropped && h.now().Sub(*at.since) > MinRetention {
		err = errExpired(dropped)
	}
	return cursor, err
}

// checkNotOvertaken is for a new subscription, whose start could be trimmed until it was stored.
func (h *Hub) checkNotOvertaken(ctx context.Context, s *Subscription, at origin) error {
	dropped, _, err := h.store.Bounds(ctx)
	if err == nil && dropped <= s.Cursor {
		return nil
	}
	h.searches.Forget(s.ID)
	if err != nil || at.from == "start" {
		return nil
	}
	return cmp.Or[error](h.store.DeleteSubscription(ctx, s.ID), errExpired(dropped))
}
