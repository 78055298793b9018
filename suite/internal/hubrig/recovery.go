package hubrig

import (
	"net/http"
	"net/url"
	"strings"
)

// Named is the member that gives a subscription a name.
func Named(name string) Object { return Object{"name": name} }

// LookupPath is that of the list of the subscriptions with a name.
func LookupPath(name string) string {
	return "/subscriptions?name=" + strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
}

// Lookup returns the ids in that list.
func (h *Hub) Lookup(name string) []string { return h.Listed(LookupPath(name), "name-lookup") }

func (s *Subscription) TryPause() *Answer { return s.Post("pause", nil) }

func (s *Subscription) Pause() { s.TryPause().Need("pause-parks", http.StatusOK) }

func (s *Subscription) TryResolve(position Cursor) *Answer {
	return s.Hub.Delete(s.Path + "/dead-letters" + CursorQuery(position))
}

func (s *Subscription) Resolve(position Cursor) {
	s.TryResolve(position).Need("letter-resolved", http.StatusNoContent)
}

// CursorQuery is the query that names a dead letter.
func CursorQuery(position Cursor) string { return "?cursor=" + url.QueryEscape(string(position)) }
