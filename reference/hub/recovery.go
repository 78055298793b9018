package hub

import (
	"slices"
	"unicode/utf8"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/match"
)

const maxNameChars = 255

func readName(body *object, s *Subscription) {
	if !body.Text("name", &s.Name) {
		return
	}
	s.NamedBy = s.Owner
	if n := utf8.RuneCountInString(s.Name); n < 1 || n > maxNameChars || !utf8.ValidString(s.Name) {
		body.Reject("name", "must have 1 to %d characters", maxNameChars)
	}
}

// answerIfNamed answers a request for a name that its caller has already.
func (h *Hub) answerIfNamed(c *call, wanted *Subscription) (answered bool, err error) {
	if wanted.Name == "" {
		return false, nil
	}
	err = h.eachSubscription(c.ctx, Listing{Name: wanted.Name, Owner: wanted.Owner}, func(s Subscription) error {
		if s.NamedBy == wanted.NamedBy {
			c.sub, answered = s, true
		}
		return nil
	})
	if err != nil || !answered {
		return false, err
	}
	if !match.Same(c.sub.Filter, wanted.Filter) {
		return true, nameConflict.Errorf("the subscription %s has that name and another filter", c.sub.ID)
	}
	return true, h.showSubscription(c)
}

func (h *Hub) pause(c *call) error {
	return h.updateAndShow(c, func(s *Subscription) error { s.park(paused, h.now()); return nil })
}

func (h *Hub) resolveDeadLetter(c *call) error {
	cursor, given := c.Param("cursor")
	if !given {
		return invalidRequest.Errorf("cursor is required, as the seq of the dead letter's event")
	}
	seq, err := h.position(c.ctx, cursor)
	if err != nil {
		return err
	}
	_, err = h.update(c, func(s *Subscription) error {
		next, err := h.store.DeadLetters(c.ctx, s.ID, seq-1, 1)
		if len(next) > 0 && next[0].Event.Seq == seq && !slices.Contains(s.Resolved, seq) {
			s.Resolved = append(s.Resolved, seq)
			s.write(client.Entry{Kind: "resolve"})
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.NoContent()
}
