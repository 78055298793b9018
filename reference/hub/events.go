package hub

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/wakespec/wakespec/reference/client"
)

const (
	defaultSource = "wake"
	defaultLimit  = 100
	maxLimit      = 1000
)

func (h *Hub) emit(c *call) error {
	body, err := c.body(h.config.MaxEventBytes)
	if err == nil && isBinaryMode(c.r.Header) {
		body, err = fromBinaryMode(c.r.Header, body)
	}
	if err != nil {
		return err
	}
	event, err := parseEvent(body, cmp.Or(c.Key.Source, defaultSource), h.now())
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
	status := http.StatusCreated
	if !added {
		if stored.Type != event.Type || stored.Subject != event.Subject {
			return refuse(http.StatusConflict, "id_conflict", "this source and id belong to an event with another type or subject")
		}
		status = http.StatusOK
	}
	receipt := appendString(append(make([]byte, 0, 64), `{"id":`...), stored.ID)
	return c.answerJSON(status, append(stored.Seq.appendJSON(append(receipt, `,"seq":`...)), '}'))
}

func (h *Hub) readLog(c *call) error {
	after, given, limit, err := h.readParams(c)
	if err != nil {
		return err
	}
	var filter client.Filter
	if types, _ := c.param("types"); types != "" {
		filter.Types = strings.Split(types, ",")
	}
	search, err := newSearch(filter)
	if err != nil {
		return err
	}
	found, err := search.find(c.ctx, h.store, after, endOfLog, limit+1)
	if err != nil {
		return err
	}
	page, err := h.page(c.ctx, found, limit)
	if err != nil {
		return err
	}
	// Asked last, so that a trim during the read leaves no silent gap either.
	dropped, _, err := h.store.Bounds(c.ctx)
	if err != nil {
		return err
	}
	if given && after < dropped {
		expired := refuse(http.StatusGone, "cursor_expired", "the events up to %d were dropped", dropped)
		expired.Oldest = dropped.cursor()
		return expired
	}
	return c.answerJSON(http.StatusOK, page.json())
}

func (h *Hub) readPending(c *call) error {
	after, _, limit, err := h.readParams(c)
	if err != nil {
		return err
	}
	if err := h.checkDelivered(c.ctx, &c.sub, after); err != nil {
		return err
	}
	found, err := h.pendingAfter(c.ctx, &c.sub, after, endOfLog, limit+1)
	if err != nil {
		return err
	}
	page, err := h.page(c.ctx, found, limit)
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
	return c.answerJSON(http.StatusOK, page.json())
}

// checkDelivered refuses a position that lies at or past a pending event which no read has returned.
func (h *Hub) checkDelivered(ctx context.Context, s *Subscription, to Seq) error {
	if h.config.Open || to <= max(s.Cursor, s.Delivered) {
		return nil
	}
	unread, err := h.pendingAfter(ctx, s, s.Delivered, to, 1)
	if err == nil && !unread.empty() && unread.oldest().seq <= to {
		return refuse(http.StatusConflict, "not_delivered", "event %d is pending and was never read; read it, or skip it", unread.oldest().seq)
	}
	return err
}

func (h *Hub) readParams(c *call) (after Seq, afterGiven bool, limit int, err error) {
	limit = defaultLimit
	if text, given := c.param("limit"); given {
		n, err := strconv.ParseUint(text, 10, 16)
		if err != nil || n < 1 || n > maxLimit {
			return 0, false, 0, invalid("limit must be an integer from 1 to %d", maxLimit)
		}
		limit = int(n)
	}
	cursor, afterGiven := c.param("after")
	if afterGiven {
		after, err = h.position(c.ctx, cursor)
	}
	return after, afterGiven, limit, err
}

type page struct {
	events []Event
	cursor Seq
	more   bool
}

// page fetches the first of the events that were found; there are more than limit, or they are all.
func (h *Hub) page(ctx context.Context, found backlog, limit int) (page, error) {
	if found.empty() {
		return page{cursor: found.through}, nil
	}
	seqs := make([]Seq, min(limit, len(found.hits)))
	for i := range seqs {
		seqs[i] = found.hits[i].seq
	}
	events, err := h.store.Events(ctx, seqs)
	last := seqs[len(seqs)-1]
	if len(events) > 0 {
		last = events[len(events)-1].Seq
	}
	if last < found.hits[len(found.hits)-1].seq {
		return page{events, last, true}, err
	}
	return page{events, found.through, false}, err
}

func (p page) json() []byte {
	size := 100
	for _, e := range p.events {
		size += len(e.JSON) + 24
	}
	out := append(make([]byte, 0, size), `{"events":[`...)
	for i, e := range p.events {
		if i > 0 {
			out = append(out, ',')
		}
		out = e.appendJSON(out)
	}
	out = appendString(append(out, `],"cursor":`...), string(p.cursor.cursor()))
	return append(strconv.AppendBool(append(out, `,"has_more":`...), p.more), '}')
}
