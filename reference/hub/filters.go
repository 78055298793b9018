package hub

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/pending"
)

// clearStep is how much searching makes Subscription.Clear worth a write.
const clearStep = 10_000

// readFilter reads the form of a filter. What it selects, and whether it is valid, is decided in internal/match.
func readFilter(o *object) (f client.Filter) {
	o.Texts("types", &f.Types)
	o.Texts("sources", &f.Sources)
	o.Texts("subjects", &f.Subjects)
	for i, item := range o.Array("where") {
		o.Nested(fmt.Sprintf("where[%d]", i), item, func(o *object) {
			var p client.Predicate
			o.Require("path", "op", "value")
			o.Text("path", &p.Path)
			o.Text("op", &p.Op)
			value, _ := o.Take("value")
			p.Value = json.RawMessage(value.Raw)
			f.Where = append(f.Where, p)
		})
	}
	if schema, given := o.Take("schema"); given {
		f.Schema = json.RawMessage(schema.Raw)
	}
	return f
}

func (h *Hub) search(s *Subscription) (*pending.Search, error) {
	return h.searches.Search(s.ID, s.Owner, &s.Filter)
}

// backlog returns the subscription's pending events. After a long search it notes in s how far
// there were none, which spares the next start of the hub that search if s is stored.
func (h *Hub) backlog(ctx context.Context, s *Subscription) (pending.Backlog, error) {
	search, err := h.search(s)
	if err != nil {
		return pending.Backlog{}, err
	}
	backlog, err := search.Backlog(ctx, s.Settled())
	if err == nil && backlog.Clear() >= s.Settled()+clearStep {
		s.Clear = backlog.Clear()
	}
	for _, seq := range search.UndecidedAfter(Seq(s.Undecided.Last)) {
		s.Undecided = client.Undecided{Count: s.Undecided.Count + 1, Last: int64(seq)}
	}
	return backlog, err
}

// pendingAfter returns at least want pending events after a position, or all that there are up to until.
func (h *Hub) pendingAfter(ctx context.Context, s *Subscription, after, until Seq, want int) (pending.Backlog, error) {
	backlog, err := h.backlog(ctx, s)
	if err != nil {
		return pending.Backlog{}, err
	}
	search, err := h.search(s)
	if err != nil {
		return pending.Backlog{}, err
	}
	return search.Within(ctx, backlog, after, until, want)
}
