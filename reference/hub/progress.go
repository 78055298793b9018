package hub

import (
	"encoding/json"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const maxReasonChars = 1000

// cursorOf reads the cursor of an ack or a skip.
func (h *Hub) cursorOf(c *call, body *object) (Seq, error) {
	switch cursor, _ := body.take("cursor"); cursor.Type {
	case gjson.String:
		return h.position(c.ctx, cursor.Str)
	case gjson.Number:
		return h.position(c.ctx, cursor.Raw)
	default:
		return 0, invalid(`"cursor" is required, as a string`)
	}
}

func (h *Hub) ack(c *call) error {
	body, err := c.object()
	if err != nil {
		return err
	}
	to, err := h.cursorOf(c, body)
	if err != nil {
		return err
	}
	return h.updateAndShow(c, func(s *Subscription) error {
		if to <= s.Cursor {
			return nil
		}
		if err := h.checkDelivered(c.ctx, s, to); err != nil {
			return err
		}
		left, err := h.pendingAfter(c.ctx, s, to, endOfLog, 1)
		s.advance(to, left.empty(), h.now())
		return err
	})
}

func (h *Hub) resume(c *call) error {
	if err := c.noBody(); err != nil {
		return err
	}
	return h.updateAndShow(c, func(s *Subscription) error { s.unpark(); return nil })
}

func (h *Hub) skip(c *call) error {
	body, err := c.object()
	if err != nil {
		return err
	}
	letter := DeadLetter{By: h.nameOf(c.caller)}
	if body.text("reason", &letter.Reason); *body.err != nil || utf8.RuneCountInString(letter.Reason) > maxReasonChars {
		return invalid(`"reason" must be a string of up to %d characters`, maxReasonChars)
	}
	seq, err := h.cursorOf(c, body)
	if err != nil {
		return err
	}
	return h.updateAndShow(c, func(s *Subscription) error {
		if seq <= s.Cursor {
			return nil
		}
		pending, err := h.backlog(c.ctx, s)
		if err != nil {
			return err
		}
		events, err := h.store.Events(c.ctx, []Seq{seq})
		if err != nil {
			return err
		}
		if pending.empty() || pending.oldest().seq != seq || len(events) == 0 {
			return refuse(http.StatusConflict, "not_blocking", "event %d is not the oldest pending one", seq)
		}
		letter.Event, letter.SkippedAt = events[0], h.now()
		s.Skipped = append(s.Skipped, letter)
		s.advance(seq, pending.count() == 1, letter.SkippedAt)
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
	}
	return who.Key.ID
}

func (h *Hub) listDeadLetters(c *call) error {
	after, _, limit, err := h.readParams(c)
	if err != nil {
		return err
	}
	letters, err := h.store.DeadLetters(c.ctx, c.sub.ID, after, limit)
	if err != nil {
		return err
	}
	type view struct {
		Event     json.RawMessage `json:"event"`
		Reason    string          `json:"reason,omitempty"`
		SkippedAt time.Time       `json:"skipped_at"`
		By        string          `json:"by"`
	}
	views := make([]view, len(letters))
	for i, l := range letters {
		views[i], after = view{l.Event.appendJSON(nil), l.Reason, l.SkippedAt, l.By}, l.Event.Seq
	}
	more, err := h.store.DeadLetters(c.ctx, c.sub.ID, after, 1)
	if err != nil {
		return err
	}
	if len(more) > 0 && len(letters) > 0 {
		c.linkNext(string(after.cursor()))
	}
	return c.answer(http.StatusOK, struct {
		DeadLetters []view `json:"dead_letters"`
	}{views})
}
