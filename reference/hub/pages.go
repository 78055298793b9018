package hub

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/cloudevent"
	"github.com/wakespec/wakespec/reference/hub/internal/pending"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
)

func (h *Hub) readLog(c *call) error {
	after, limit, err := h.readParams(c)
	if err != nil {
		return err
	}
	var filter client.Filter
	if types, _ := c.Param("types"); types != "" {
		filter.Types = strings.Split(types, ",")
	}
	search, err := pending.NewSearch(h.store, filter)
	if err != nil {
		return err
	}
	found, err := search.Find(c.ctx, after, pending.EndOfLog, limit+1)
	if err != nil {
		return err
	}
	page, err := h.page(c, found, limit)
	if err != nil {
		return err
	}
	// Asked last, so that a trim during the read leaves no silent gap either.
	dropped, _, err := h.store.Bounds(c.ctx)
	if err != nil {
		return err
	}
	if _, given := c.Param("after"); given && after < dropped {
		return errExpired(dropped)
	}
	return c.AnswerJSON(http.StatusOK, page.json())
}

func errExpired(dropped Seq) error {
	expired := cursorExpired.Errorf("the events up to %d were dropped", dropped)
	expired.Oldest = cursorOf(dropped)
	return expired
}

func (h *Hub) readPending(c *call) error {
	after, limit, err := h.readParams(c)
	if err != nil {
		return err
	}
	if err := h.checkDelivered(c.ctx, &c.sub, after); err != nil {
		return err
	}
	found, err := h.pendingAfter(c.ctx, &c.sub, after, pending.EndOfLog, limit+1)
	if err != nil {
		return err
	}
	page, err := h.page(c, found, limit)
	if err != nil {
		return err
	}
	if n := len(page.events); n > 0 && page.events[n-1].Seq > c.sub.Delivered && !h.config.Open {
		_, err := h.update(c, func(s *Subscription) error {
			s.Delivered = max(s.Delivered, page.cursor)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return c.AnswerJSON(http.StatusOK, page.json())
}

// readParams reads the after and the limit of a page.
func (h *Hub) readParams(c *call) (after Seq, limit int, err error) {
	limit = defaultLimit
	if text, given := c.Param("limit"); given {
		n, err := strconv.ParseUint(text, 10, 16)
		if err != nil || n < 1 || n > maxLimit {
			return 0, 0, invalidRequest.Errorf("limit must be an integer from 1 to %d", maxLimit)
		}
		limit = int(n)
	}
	if cursor, given := c.Param("after"); given {
		after, err = h.position(c.ctx, cursor)
	}
	return after, limit, err
}

type page struct {
	events []Event
	cursor Seq
	more   bool
}

// page fetches the first of the events that were found; there are more than limit, or they are all.
func (h *Hub) page(c *call, found pending.Backlog, limit int) (page, error) {
	if found.Empty() {
		return page{cursor: found.Through}, nil
	}
	seqs := make([]Seq, min(limit, len(found.Hits)))
	for i := range seqs {
		seqs[i] = found.Hits[i].Seq
	}
	endTurn, err := h.pages.Take(c.ctx, c.Tenant)
	if err != nil {
		return page{}, err
	}
	defer endTurn()
	p := page{cursor: seqs[len(seqs)-1], more: true}
	if p.events, err = h.store.Events(c.ctx, seqs); err != nil {
		return page{}, err
	}
	if len(p.events) > 0 {
		p.cursor = p.events[len(p.events)-1].Seq
	}
	if p.cursor == found.Hits[len(found.Hits)-1].Seq {
		p.cursor, p.more = found.Through, false
	}
	return p, c.Hold(p.size())
}

// size is at least that of the page as JSON.
func (p page) size() int {
	size := 100
	for _, e := range p.events {
		size += len(e.JSON) + 32
	}
	return size
}

// json copies the events as text, which an encoder would spell anew.
func (p page) json() []byte {
	out := append(make([]byte, 0, p.size()), `{"events":[`...)
	for i, e := range p.events {
		if i > 0 {
			out = append(out, ',')
		}
		out = cloudevent.Append(out, e)
	}
	return fmt.Appendf(out, `],"cursor":"%d","has_more":%t}`, p.cursor, p.more)
}
