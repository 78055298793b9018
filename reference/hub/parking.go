package hub

import (
	"encoding/json"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/wakespec/wakespec/reference/hub/internal/cloudevent"
)

const maxReasonChars = 1000

func (h *Hub) resume(c *call) error {
	return h.updateAndShow(c, func(s *Subscription) error { s.unpark(); return nil })
}

func (h *Hub) skip(c *call, body *object) error {
	letter := DeadLetter{By: h.nameOf(c.caller)}
	body.Text("reason", &letter.Reason)
	if body.Err() != nil || utf8.RuneCountInString(letter.Reason) > maxReasonChars {
		return invalidRequest.Errorf(`"reason" must be a string of up to %d characters`, maxReasonChars)
	}
	seq, err := h.readCursor(c, body, "cursor")
	if err != nil {
		return err
	}
	return h.updateAndShow(c, func(s *Subscription) error {
		if seq <= s.Cursor {
			return nil
		}
		backlog, err := h.backlog(c.ctx, s)
		if err != nil {
			return err
		}
		events, err := h.store.Events(c.ctx, []Seq{seq})
		if err != nil {
			return err
		}
		if backlog.Empty() || backlog.Oldest().Seq != seq || len(events) == 0 {
			return notBlocking.Errorf("event %d is not the oldest pending one", seq)
		}
		letter.Event, letter.SkippedAt = events[0], h.now()
		s.Skipped = append(s.Skipped, letter)
		s.advance("skip", seq, backlog.Count() == 1, letter.SkippedAt)
		s.Lease = Lease{}
		return nil
	})
}

func (h *Hub) nameOf(who caller) string {
	switch {
	case h.config.Open:
		return "anonymous"
	case who.role == operator:
		return "operator"
	case who.role == agent:
		return "subscription"
	}
	return who.Key.ID
}

func (h *Hub) listDeadLetters(c *call) error {
	after, limit, err := h.readParams(c)
	if err != nil {
		return err
	}
	endTurn, err := h.pages.Take(c.ctx, c.Tenant)
	if err != nil {
		return err
	}
	letters, err := h.store.DeadLetters(c.ctx, c.sub.ID, after, limit)
	endTurn()
	if err != nil {
		return err
	}
	page, err := encodePage(letters, limit, viewOfLetter)
	if err != nil {
		return err
	}
	if len(page) > 0 {
		last := letters[len(page)-1].Event.Seq
		more, err := h.store.DeadLetters(c.ctx, c.sub.ID, last, 1)
		if err != nil {
			return err
		}
		if len(more) > 0 {
			c.LinkNext(string(cursorOf(last)))
		}
	}
	return c.Answer(http.StatusOK, struct {
		DeadLetters []json.RawMessage `json:"dead_letters"`
	}{page})
}

type letterView struct {
	Event     json.RawMessage `json:"event"`
	Reason    string          `json:"reason,omitempty"`
	SkippedAt time.Time       `json:"skipped_at"`
	By        string          `json:"by"`
}

func viewOfLetter(l DeadLetter) (letterView, error) {
	return letterView{cloudevent.Append(nil, l.Event), l.Reason, l.SkippedAt, l.By}, nil
}
