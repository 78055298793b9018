package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
)

// meetNeighbours looks at other people's subscriptions, before the first event. Those that the run's usual events
// would wake are named. All others are spared: a check ends before it sends an event that one of them could match.
func (r *run) meetNeighbours(ctx context.Context) error {
	items, err := r.hub.client.List(ctx, "/subscriptions")
	if err != nil && r.Shared {
		return fmt.Errorf("--shared has to know the hub's subscriptions: %w", err)
	}
	if err != nil {
		err = r.warn("The suite could not list the hub's subscriptions (%v), so its events may wake any of them.", err)
	} else if r.Shared && r.hub.env.Keys != nil {
		err = r.warn("A subscriber key lists only its own subscriptions, so --shared cannot spare those of other keys.")
	}
	if err != nil {
		return err
	}
	name := r.hub.env.Name(check.NewUnique(r.id))
	usual := client.Attributes{Type: name, Source: name, Subject: name}
	if r.hub.env.Keys != nil {
		usual.Source = "" // the key's is not known yet
	}
	var woken []string
	for _, item := range slices.DeleteFunc(items, client.Item.OfSuite) {
		n := client.Decode[check.Neighbour](item.Filter)
		n.ID = item.ID
		switch {
		case usual.MayWake(n) && !r.Shared:
			woken = append(woken, n.ID)
		case len(n.Types) == 0 || slices.ContainsFunc(n.Types, isPrefix): // no whole type of the run's can be foreseen
			r.hub.env.Spared = append(r.hub.env.Spared, n)
		}
	}
	if len(woken) == 0 {
		return nil
	}
	return r.warn("The run's events, some thousands, may wake these subscriptions, "+
		"which are not the suite's: %s. With --shared it wakes none.", some(woken))
}

// warn returns an error if the user does not want to go on.
func (r *run) warn(format string, args ...any) error {
	warning := r.secrets.Text(fmt.Sprintf(format, args...))
	r.note("%s", warning)
	if r.Confirm != nil && !r.Confirm(warning) {
		return errors.New("stopped before the first event")
	}
	return nil
}

func isPrefix(pattern string) bool { return strings.HasSuffix(pattern, "*") }

// some lists the first few.
func some(names []string) string {
	const shown = 40
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
