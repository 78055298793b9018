package faults

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"

	"github.com/wakespec/wakespec/reference/hub"
)

// twinFaults take two texts for one.
var twinFaults = []variant{
	{"ids-padded", "emit-accepted", "takes ids that differ in trailing spaces for one, as a PAD SPACE collation does",
		func(r *rig) { r.indexAs(func(e *hub.Event) { e.ID = unspaced(e.ID) }) }},
	{"ids-cut-at-191", "emit-accepted", "indexes the first 191 characters of an id",
		func(r *rig) { r.indexAs(func(e *hub.Event) { e.ID = first191(e.ID) }) }},
	{"sources-composed", "emit-id-scope", "takes a source for the same in each normal form",
		sameEventIf(func(e hub.Event) string { return norm.NFC.String(e.Source) + "\n" + e.ID })},
	{"reads-drop-twin-ids", "emit-id-scope", "leaves an event out of a subscription's page that has another's id",
		editAnswer(readPending, func(page object) {
			page["events"] = slices.CompactFunc(page.list("events"), func(a, b any) bool {
				return asObject(a).text("id") == asObject(b).text("id")
			})
		})},
	{"conflict-ignores-case", "emit-conflict", "compares the subject of a repeat without case",
		overlooks(func(stored *hub.Event, e hub.Event) {
			if strings.EqualFold(stored.Subject, e.Subject) {
				stored.Subject = e.Subject
			}
		})},
	{"type-patterns-trimmed", "filter-types", "trims the types of a filter", foldsPatterns("types", unspaced)},
	{"source-patterns-composed", "filter-sources", "composes the accents in the sources of a filter",
		foldsPatterns("sources", norm.NFC.String)},
	{"subject-patterns-cut", "filter-subjects", "compares 191 characters of a subject",
		foldsPatterns("subjects", func(pattern string) string {
			if first191(pattern) == pattern {
				return pattern
			}
			return first191(pattern) + "*"
		})},
	{"types-decoded-twice", "log-types", "percent-decodes types twice", respells(readLog, "types", func(types string) string {
		if twice, err := url.PathUnescape(types); err == nil {
			return twice
		}
		return types
	})},
	{"eq-without-accents", "where-equality", "takes the accents off the value of eq", foldsValues("eq", "é", "e")},
	{"contains-spells-out", "where-strings", "looks for ss where the value of contains has ß",
		foldsValues("contains", "ß", "ss")},
	{"pointer-percent-decoded", "where-pointer", "reads a path as the fragment of a URL",
		misreadPredicates(func(p object) { p["path"] = strings.ReplaceAll(p.text("path"), "%20", " ") })},
	{"key-source-as-like", "source-confined", "finds the sources under a key's with LIKE, where _ is any character",
		misreadKey(emit, func(x *exchange, key *hub.Key) {
			if like := strings.ReplaceAll(key.Source, "_", "-"); strings.HasPrefix(x.json().text("source"), like+"/") {
				key.Source = like
			}
		})},
	{"key-types-padded", "types-confined", "lets an emitter add spaces to its types",
		misreadKey(emit, func(x *exchange, key *hub.Key) {
			key.Types = alsoPadded(key.Types)
		})},
	{"key-sources-padded", "narrow-only", "lets a subscriber add spaces to its sources",
		misreadKey(subscribe, func(x *exchange, key *hub.Key) {
			if len(x.json().child("filter").list("sources")) > 0 {
				key.Sources = alsoPadded(key.Sources)
			}
		})},
	{"subscription-ids-padded", "sub-unknown", "finds a subscription by its id and a space", trimsPath(showSub)},
	{"key-ids-padded", "key-lifecycle", "deletes a key by its id and a space", trimsPath(deleteKey)},
	{"tokens-without-case", "auth-required", "compares tokens without case", func(r *rig) {
		var tokens sync.Map
		r.use(editAnswer(makesToken, func(made object) {
			tokens.Store(strings.ToLower(made.text("token")), made.text("token"))
		}))
		r.use(before(anyRoute, func(x *exchange) {
			if token, known := tokens.Load(strings.ToLower(x.token())); known && token != "" {
				x.as(token.(string))
			}
		}))
	}},
	{"wake-ids-padded", "lease-lost", "renews a lease for its wake's id and a space",
		whenRefused(renew, "lease_lost", func(x *exchange, _ *answer) *answer {
			return x.another(http.MethodPost, x.URL.Path, object{"wake": unspaced(x.json().text("wake"))}).forward()
		})},
}

func unspaced(text string) string { return strings.TrimRight(text, " ") }

func first191(text string) string {
	characters := []rune(text)
	return string(characters[:min(len(characters), 191)])
}

func alsoPadded(patterns []string) []string {
	var both []string
	for _, pattern := range patterns {
		both = append(both, pattern, pattern+" ")
	}
	return both
}

func foldsPatterns(member string, fold func(string) string) func(*rig) {
	return misreadFilter(func(filter object) { editList(filter.list(member), fold) })
}

func foldsValues(op, text, as string) func(*rig) {
	return misreadPredicates(func(p object) {
		if value, isText := p["value"].(string); isText && p.text("op") == op {
			p["value"] = strings.ReplaceAll(value, text, as)
		}
	})
}

func trimsPath(on route) func(*rig) {
	return before(on, func(x *exchange) { x.URL.Path, x.URL.RawPath = unspaced(x.URL.Path), "" })
}
