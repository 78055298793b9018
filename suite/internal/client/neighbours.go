package client

import (
	"cmp"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// Attributes are those of an event that the lists of a filter look at. An empty Source is left to the hub, and so
// may be any.
type Attributes struct{ Type, Source, Subject string }

// AttributesOf reads a request to emit, in either mode, however malformed it is.
func AttributesOf(r transport.Request) Attributes {
	read := func(name string) string {
		value := gjson.GetBytes(r.Body, name)
		return cmp.Or(value.Str, value.Raw) // one that is malformed is not absent
	}
	if r.Header.Get("Ce-Type") != "" {
		read = func(name string) string {
			written := r.Header.Get("Ce-" + name)
			decoded, _ := url.PathUnescape(written)
			return cmp.Or(decoded, written)
		}
	}
	return Attributes{Type: read("type"), Source: read("source"), Subject: read("subject")}
}

// MayWake reports whether the event may match the neighbour's filter. A predicate or a schema is taken to hold.
func (e Attributes) MayWake(n check.Neighbour) bool {
	allows := func(patterns []string, text string) bool {
		return len(patterns) == 0 || text != "" && MatchesAny(patterns, text)
	}
	return allows(n.Types, e.Type) && (e.Source == "" || allows(n.Sources, e.Source)) && allows(n.Subjects, e.Subject)
}
