package hub

import (
	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/hub/internal/pending"
)

func (h *Hub) ack(c *call, body *object) error {
	to, err := h.readCursor(c, body, "cursor")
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
		s.advance("ack", to, left.Empty(), h.now())
		return err
	})
}

// readCursor reads a member that is a cursor.
func (h *Hub) readCursor(c *call, body *object, member string) (Seq, error) {
	switch cursor, _ := body.Take(member); cursor.Type {
	case gjson.String:
		return h.position(c.ctx, cursor.Str)
	case gjson.Number:
		return h.position(c.ctx, cursor.Raw)
	default:
		return 0, invalidRequest.Errorf("%q is required, as a string", member)
	}
}
