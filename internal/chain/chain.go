// Package chain reads and writes the extensions that say which event led to which.
package chain

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// Link is an event's place in a chain. The event that begins a chain has the zero Link.
type Link struct {
	// CauseID and CauseSource name the event that led to this one. An id alone is unique only within its source.
	CauseID, CauseSource string
	// Correlation is the same throughout a chain.
	Correlation string
	// Depth counts the links back to the first event. MaxDepth, unless 0, is the lowest limit on the way.
	Depth, MaxDepth int
}

// Of reads an event's extensions. One of the wrong type counts as absent.
func Of(extensions map[string]json.RawMessage) Link {
	return Link{
		CauseID:     text(extensions["causationid"]),
		CauseSource: text(extensions["causationsource"]),
		Correlation: text(extensions["correlationid"]),
		Depth:       count(extensions["depth"]),
		MaxDepth:    count(extensions["maxdepth"]),
	}
}

func text(value json.RawMessage) (s string) {
	_ = json.Unmarshal(value, &s)
	return s
}

// count also reads a string, which is what the binary mode of CloudEvents makes of a number.
func count(value json.RawMessage) int {
	// A number that is too large gives the largest, and so cannot start a chain afresh.
	n, _ := strconv.ParseInt(cmp.Or(text(value), string(value)), 10, 32)
	return int(min(max(n, 0), math.MaxInt32-1))
}

// Next is the link of an event that is caused by the one with this link, source and id.
func (l Link) Next(source, id string) Link {
	return Link{
		CauseID: id, CauseSource: source, Correlation: cmp.Or(l.Correlation, id),
		Depth: l.Depth + 1, MaxDepth: l.MaxDepth,
	}
}

// Within lowers the link's MaxDepth to a limit, and reports whether its event may still be emitted.
func (l Link) Within(limit int) (Link, bool) {
	l.MaxDepth = min(cmp.Or(l.MaxDepth, limit), limit)
	return l, l.Depth <= l.MaxDepth
}

// EventID is the id of the event with this link, which a repeated run arrives at again. The data has no part in it,
// since a model never says the same thing twice. The scope tells agents apart, and the index events of one kind.
func (l Link) EventID(scope, eventType, subject string, index int) string {
	identity := fmt.Appendf(nil, "%s/%s/%s:%q%q:emit:%d", scope, l.CauseSource, l.CauseID, eventType, subject, index)
	return fmt.Sprintf("%x", sha256.Sum256(identity))
}

// Extensions is the opposite of Of, for a link that Next made.
func (l Link) Extensions() map[string]json.RawMessage {
	extensions := map[string]json.RawMessage{}
	set := func(name string, value any) { extensions[name], _ = json.Marshal(value) }
	set("causationid", l.CauseID)
	set("causationsource", l.CauseSource)
	set("correlationid", l.Correlation)
	set("depth", l.Depth)
	if l.MaxDepth > 0 {
		set("maxdepth", l.MaxDepth)
	}
	return extensions
}
