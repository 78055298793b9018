package hub

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/wakespec/wakespec/reference/client"
)

const (
	byHub        = "hub"
	maxNoteChars = 1000
	maxCostUSD   = 1e15
)

// write adds an entry, which changeAs completes, to the change that is being made.
func (s *Subscription) write(entry client.Entry) { s.Written = append(s.Written, Entry{Entry: entry}) }

// changeAs applies a change, and gives each entry that it writes its number, time and author.
func (h *Hub) changeAs(by string, s *Subscription, change func(*Subscription) error) error {
	earlier := len(s.Written)
	err := change(s)
	if h.extended == nil {
		s.Written = nil
	}
	for i := earlier; i < len(s.Written); i++ {
		s.Entries++
		entry := &s.Written[i]
		entry.Number, entry.At, entry.By = s.Entries, h.now(), by
		if entry.Reason == "no_progress" { // a waiter only gave the occasion
			entry.By = byHub
		}
	}
	return err
}

func (h *Hub) listHistory(c *call) error {
	below := int64(math.MaxInt64)
	if text, given := c.Param("after"); given {
		var err error
		if below, err = strconv.ParseInt(text, 10, 64); err != nil {
			return invalidRequest.Errorf("after must come from the Link of the page before")
		}
	}
	found, err := h.extended.History(c.ctx, c.sub.ID, below, listPage+1)
	if err != nil {
		return err
	}
	page, err := encodePage(found, listPage, func(e Entry) (client.Entry, error) { return e.Entry, nil })
	if err != nil {
		return err
	}
	if len(page) < len(found) {
		c.LinkNext(strconv.FormatInt(found[len(page)-1].Number, 10))
	}
	return c.Answer(http.StatusOK, struct {
		Entries []json.RawMessage `json:"entries"`
	}{page})
}

func (h *Hub) reportOutcome(c *call, body *object) error {
	outcome := readOutcome(body)
	if err := body.Finish(); err != nil {
		return err
	}
	_, err := h.update(c, func(s *Subscription) error {
		newest, err := h.newestEntryOf(c.ctx, s, outcome.Wake)
		if err == nil && newest.Kind == "wake" {
			s.write(client.Entry{Kind: "outcome", Outcome: outcome})
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.NoContent()
}

func readOutcome(body *object) (outcome client.Outcome) {
	body.Require("wake", "status")
	if body.Text("wake", &outcome.Wake) && outcome.Wake == "" {
		body.Reject("wake", "must be the one that the ping had")
	}
	body.Text("status", &outcome.Status)
	if !slices.Contains([]string{"done", "failed", "unavailable"}, outcome.Status) {
		body.Reject("status", `must be "done", "failed" or "unavailable"`)
	}
	if cost := new(float64); body.Number("cost_usd", cost, 0, maxCostUSD) {
		outcome.CostUSD = cost
	}
	if body.Text("note", &outcome.Note) && utf8.RuneCountInString(outcome.Note) > maxNoteChars {
		body.Reject("note", "must have up to %d characters", maxNoteChars)
	}
	return outcome
}

// newestEntryOf returns a wake's outcome, if it has one, and otherwise its own entry.
func (h *Hub) newestEntryOf(ctx context.Context, s *Subscription, wake string) (Entry, error) {
	page := slices.Clone(s.Written) // which the store has yet to file
	slices.Reverse(page)
	for below := s.Entries - int64(len(page)) + 1; ; below = page[len(page)-1].Number {
		if i := slices.IndexFunc(page, func(e Entry) bool { return e.Wake == wake }); i >= 0 {
			return page[i], nil
		}
		var err error
		if page, err = h.extended.History(ctx, s.ID, below, listPage); err != nil {
			return Entry{}, err
		}
		if len(page) == 0 {
			return Entry{}, invalidRequest.Errorf("that wake is not in this subscription's history")
		}
	}
}
