package hub

import (
	"cmp"
	"net/http"

	"github.com/wakespec/wakespec/reference/hub/internal/cloudevent"
)

const defaultSource = "wake"

func (h *Hub) emit(c *call) error {
	body, err := c.Body(h.config.MaxEventBytes)
	if err == nil && cloudevent.IsBinaryMode(c.Request.Header) {
		body, err = cloudevent.FromBinaryMode(c.Request.Header, body)
	}
	if err != nil {
		return err
	}
	event, err := cloudevent.Parse(body, cmp.Or(c.Key.Source, defaultSource), h.now())
	if err == nil && c.role == emitter {
		err = h.admitEvent(c.Key, event)
	}
	if err != nil {
		return err
	}
	stored, added, err := h.store.Append(c.ctx, event)
	if err != nil {
		return err
	}
	if added {
		return c.AnswerJSON(http.StatusCreated, cloudevent.Receipt(stored))
	}
	if stored.Type != event.Type || stored.Subject != event.Subject {
		return idConflict.Errorf("this source and id belong to an event with another type or subject")
	}
	return c.AnswerJSON(http.StatusOK, cloudevent.Receipt(stored))
}
