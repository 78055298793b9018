package hub

import (
	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/hub/internal/pending"
)

func (h *Hub) ack(c *call, body *object) error {
	to, err := h.readCursor(c, body)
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
		left, err := h.pendingAfter(c.ctx, s, to, pending.EndOfLog, 1)
		s.advance(to, left.Empty(), h.now())
		return err
	})
}

// readCursor reads the cursor of an ack or a skip.
func (h *Hub) readCursor(c *call, body *object) (Seq, error) {
	switch cursor, _ := body.Take("cursor"); cursor.Type {
	case gjson.String:
		return h.position(c.ctx, cursor.Str)
	case gjson.Number:
		return h.position(c.ctx, cursor.Raw)
	default:
		return 0, invalidRequest.Errorf(`"cursor" is required, as a string`)
	}
}
