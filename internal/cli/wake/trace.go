package wake

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/chain"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	maxTraceEvents = 100_000
	maxTraceIndent = 16
)

// A traced event is one of a chain, with those that it led to.
type traced struct {
	event   client.Event
	link    chain.Link
	root    *traced
	effects []*traced
	// wanted is set on the root of a tree that is to be printed.
	wanted bool
}

// trace prints the chain of the event with this id. A hub has no index of chains, so it reads the log twice.
func trace(s session, id string) error {
	correlations := map[string]bool{id: true}
	err := eventsOptions{}.each(s, func(event client.Event) error {
		if event.ID == id {
			correlations[cmp.Or(chain.Of(event.Extensions).Correlation, id)] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	roots, err := readTrees(s, id, correlations)
	if err != nil {
		return err
	}
	if len(roots) == 0 {
		return fmt.Errorf("the log has no event with the id or correlationid %q", id)
	}
	rows := [][]string{{"DEPTH", "SEQ", "TIME", "TYPE", "SOURCE", "ID", "SUBJECT"}}
	var show func(t *traced, indent int) error
	show = func(t *traced, indent int) error {
		if s.asJSON {
			if err := s.print(t.event); err != nil {
				return err
			}
		}
		rows = append(rows, t.row(indent))
		for _, effect := range t.effects {
			if err := show(effect, indent+1); err != nil {
				return err
			}
		}
		return nil
	}
	for _, root := range roots {
		if err := show(root, 0); err != nil {
			return err
		}
	}
	if s.asJSON {
		return nil
	}
	return s.print(nil, rows...)
}

// readTrees hangs each event of the correlations below its cause. That is earlier in the log, so there is no circle.
func readTrees(s session, id string, correlations map[string]bool) ([]*traced, error) {
	type name struct{ source, id string }
	var roots []*traced
	seen, count := map[name]*traced{}, 0
	err := eventsOptions{}.each(s, func(event client.Event) error {
		t := &traced{event: event, link: chain.Of(event.Extensions)}
		if !correlations[cmp.Or(t.link.Correlation, event.ID)] {
			return nil
		}
		if count++; count > maxTraceEvents {
			return fmt.Errorf("the chain has more than %d events; use `wake events --json`", maxTraceEvents)
		}
		if !s.asJSON {
			t.event.Data, t.event.Extensions = nil, nil
		}
		if cause := seen[name{t.link.CauseSource, t.link.CauseID}]; cause != nil {
			t.root, cause.effects = cause.root, append(cause.effects, t)
		} else {
			t.root, roots = t, append(roots, t)
			// The cause has expired, so nothing tells this branch from one of the chain that was asked for.
			t.wanted = t.link.CauseID != ""
		}
		// First events from different sources may share an id, and so their chains a correlationid.
		t.root.wanted = t.root.wanted || event.ID == id || t.link.Correlation == id
		seen[name{event.Source, event.ID}] = t
		// Other programs give a causationid without its source.
		seen[name{"", event.ID}] = t
		return nil
	})
	return slices.DeleteFunc(roots, func(t *traced) bool { return !t.wanted }), err
}

func (t *traced) row(indent int) []string {
	e := t.event
	indented := strings.Repeat("  ", min(indent, maxTraceIndent)) + e.Type
	row := []string{fmt.Sprint(t.link.Depth), string(e.Seq), e.Time, indented, e.Source, e.ID, cmp.Or(e.Subject, "-")}
	if t.root == t && t.link.CauseID != "" {
		row = append(row, "(its cause "+t.link.CauseID+" is not in the log)")
	}
	if t.link.MaxDepth > 0 && t.link.Depth >= t.link.MaxDepth {
		row = append(row, fmt.Sprintf("(--max-depth %d: no agent may hand this on)", t.link.MaxDepth))
	}
	return row
}
