package hubrig

import (
	"net/http"
	"slices"

	"github.com/wakespec/wakespec/suite/internal/client"
)

// HistoryEntry is one change of a subscription.
type HistoryEntry = client.HistoryEntry

// RuleOfKind has, for each kind of entry that the standard names, the requirement by which it is written.
var RuleOfKind = map[string]string{
	"wake": "history-wakes", "ack": "history-moves", "skip": "history-moves",
	"park": "history-parking", "unpark": "history-parking",
	"patch": "history-changes", "rotate": "history-changes", "resolve": "history-changes",
	"outcome": "outcome-recorded",
}

func (s *Subscription) HistoryPages() []*Answer {
	return s.Hub.Pages(s.Path+"/history", "history-listed")
}

// EntriesOn returns the entries of some pages, the oldest first.
func EntriesOn(pages ...*Answer) []HistoryEntry {
	var entries []HistoryEntry
	for _, page := range pages {
		entries = append(entries, Body[client.HistoryPage](page).Entries...)
	}
	slices.Reverse(entries)
	return entries
}

// History returns the entries of these kinds, or of all that the standard names, the oldest first.
func (s *Subscription) History(kinds ...string) []HistoryEntry {
	return slices.DeleteFunc(EntriesOn(s.HistoryPages()...), func(e HistoryEntry) bool {
		return RuleOfKind[e.Kind] == "" || len(kinds) > 0 && !slices.Contains(kinds, e.Kind)
	})
}

func KindsOf(entries []HistoryEntry) []string {
	return Map(entries, func(e HistoryEntry) string { return e.Kind })
}

// TryOutcome says that a wake's run is done, unless the members say otherwise.
func (s *Subscription) TryOutcome(wake string, members ...Object) *Answer {
	return s.Post("outcome", Merged(Object{"wake": wake, "status": "done"}, Merged(members...)))
}

func (s *Subscription) Outcome(wake string, members ...Object) {
	s.TryOutcome(wake, members...).Need("outcome-recorded", http.StatusNoContent)
}
