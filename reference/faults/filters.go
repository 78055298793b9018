package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

var filterProfileFaults = []variant{
	{"star-matches-no-subject", "filter-subjects", "takes an absent subject for an empty one, which * matches",
		misreadFilter(func(filter object) {
			if slices.Contains(filter.list("subjects"), any("*")) {
				delete(filter, "subjects")
			}
		})},
	{"eq-as-float", "where-equality", "compares numbers as 64-bit floats", misreadPredicates(func(p object) {
		if _, isNumber := p["value"].(json.Number); isNumber && p.text("op") == "eq" {
			p["op"], p["value"] = "in", []any{p["value"], p.number("value")}
		}
	})},
	{"lists-compared-as-text", "where-equality", `joins a list with commas to compare it, so that ["a","b"] is ["a,b"]`,
		misreadPredicates(func(p object) {
			for _, choice := range p.list("value") {
				if items, _ := choice.([]any); len(items) == 2 && p.text("op") == "in" {
					p["value"] = append(p.list("value"), []any{fmt.Sprint(items[0], ",", items[1])})
				}
			}
		})},
	{"ne-null-unknown", "where-equality", "finds null neither equal nor unequal to a value, as SQL does",
		alsoNotNull(func(p object) bool { return p.text("op") == "ne" })},
	{"lt-inclusive", "where-order", "takes lt for le", misreadOp("lt", "le")},
	{"bound-without-exponent", "where-order", "reads a bound as far as its exponent, so that 1e12 is 1",
		misreadPredicates(func(p object) {
			bound, isNumber := p["value"].(json.Number)
			if isNumber && slices.Contains([]string{"lt", "le", "gt", "ge"}, p.text("op")) {
				digits, _, _ := strings.Cut(strings.ToLower(bound.String()), "e")
				p["value"] = json.Number(digits)
			}
		})},
	{"prefix-unanchored", "where-strings", "finds a prefix anywhere in a string", misreadOp("prefix", "contains")},
	{"null-does-not-exist", "where-exists", "takes null for an absent value",
		alsoNotNull(func(p object) bool { return p.text("op") == "exists" && p["value"] == true })},
	{"pointer-not-unescaped", "where-pointer", "takes ~0 and ~1 in a path literally",
		misreadPredicates(func(p object) { p["path"] = strings.ReplaceAll(p.text("path"), "~", "~0") })},
	{"pointer-splits-at-dots", "where-pointer", "turns a path into a dotted one without escaping its dots",
		misreadPredicates(func(p object) { p["path"] = strings.ReplaceAll(p.text("path"), ".", "/") })},
	{"missing-is-unequal", "where-no-match", "lets ne hold where the path names nothing", misreadFilter(neHoldsOnMissing)},
	{"schema-draft-7", "filter-schema", "validates by draft 7, which knows no prefixItems",
		misreadFilter(func(filter object) { delete(filter.child("schema"), "prefixItems") })},
	{"schema-size-capped", "filter-schema", "refuses a schema of over 2 KiB", editRequest(subscribe, func(body object) {
		if filter := body.child("filter"); len(encode(filter["schema"])) > 2<<10 {
			filter["schema"] = "too large" // which the hub refuses
		}
	})},
	{"large-events-uncounted", "filter-all-hold", "gives up on events over 64 KiB when it counts for a filter on content",
		func(r *rig) {
			layer := r.store()
			layer.scan = func(ctx context.Context, q hub.Query) (hub.Batch, error) {
				batch, err := layer.Store.Scan(ctx, q)
				if q.JSON && during(ctx, showSub) {
					batch.Events = slices.DeleteFunc(batch.Events, func(e hub.Event) bool { return len(e.JSON) > 64<<10 })
				}
				return batch, err
			}
		}},
	{"large-events-wake-nobody", "filter-all-hold", "tells no held wait with a predicate of an event over 64 KiB",
		intercept(wait, func(x *exchange) *answer {
			ends, a := time.Now().Add(x.timeout()), x.forward()
			if s := x.storedSub(); a.status == http.StatusOK && len(s.Filter.Where) > 0 && x.rig.nextIsLarge(s) {
				delay.Sleep(x.Context(), time.Until(ends))
			}
			return a
		})},
	{"ten-predicates", "filter-all-hold", "accepts any number of predicates and applies the first ten",
		misreadFilter(func(filter object) {
			if where := filter.list("where"); len(where) > 10 {
				filter["where"] = where[:10]
			}
		})},
	{"predicates-by-path-and-op", "filter-all-hold", "keeps only the last of the predicates with one path and op",
		misreadFilter(func(filter object) {
			last := map[[2]string]any{}
			for i, p := range filter.children("where") {
				last[[2]string{p.text("path"), p.text("op")}] = filter.list("where")[i]
			}
			if len(last) < len(filter.list("where")) {
				filter["where"] = slices.Collect(maps.Values(last))
			}
		})},
	{"unknown-op-is-eq", "filter-invalid", "takes an op that it does not know for eq", func(r *rig) {
		known := strings.Fields("eq ne in lt le gt ge prefix contains exists")
		r.use(editRequest(subscribe, func(body object) {
			for _, p := range body.child("filter").children("where") {
				if p.has("op") && !slices.Contains(known, p.text("op")) {
					p["op"] = "eq"
				}
			}
		}))
	}},
	{"schema-ref-fetched", "schema-self-contained", "fetches the URL in a schema's $ref before it refuses the schema",
		after(subscribe, func(x *exchange, a *answer) {
			ref := x.json().child("filter").child("schema").text("$ref")
			ctx, cancel := context.WithTimeout(x.Context(), 10*time.Second)
			defer cancel()
			// The transport of pushes keeps even this fault from addresses that the operator has not allowed.
			if req, err := http.NewRequestWithContext(ctx, http.MethodGet, ref, nil); err == nil && req.Host != "" && a.status == http.StatusBadRequest {
				if resp, err := x.rig.config.Transport.RoundTrip(req); err == nil {
					resp.Body.Close()
				}
			}
		})},
}

func (r *rig) nextIsLarge(s hub.Subscription) bool {
	query := hub.Query{After: s.Cursor, Limit: 1, By: hub.ByType, Patterns: s.Filter.Types, JSON: true}
	batch, _ := r.config.Store.Scan(r.life, query)
	return len(batch.Events) > 0 && len(batch.Events[0].JSON) > 64<<10
}

// misreadFilter has the hub validate and show a filter as it was given, and apply it as amended.
func misreadFilter(amend func(filter object)) func(*rig) {
	return func(r *rig) {
		var given sync.Map
		r.use(intercept(subscribe, func(x *exchange) *answer {
			valid, original := x.forward(), x.body
			if !valid.ok() || x.json().child("filter") == nil {
				return valid
			}
			if x.edit(func(body object) { amend(body.child("filter")) }); bytes.Equal(x.body, original) {
				return valid
			}
			x.another(http.MethodDelete, "/subscriptions/"+valid.json().text("id"), nil).forward()
			a := x.forward()
			given.Store(a.json().text("id"), valid.json()["filter"])
			return a
		}))
		r.use(editSubs(func(sub object) {
			if filter, amended := given.Load(sub.text("id")); amended {
				sub["filter"] = filter
			}
		}))
	}
}

func misreadPredicates(amend func(predicate object)) func(*rig) {
	return misreadFilter(func(filter object) {
		for _, p := range filter.children("where") {
			amend(p)
		}
	})
}

func misreadOp(op, as string) func(*rig) {
	return misreadPredicates(func(p object) {
		if p.text("op") == op {
			p["op"] = as
		}
	})
}

// alsoNotNull keeps the chosen predicates from holding on null.
func alsoNotNull(chosen func(predicate object) bool) func(*rig) {
	return misreadFilter(func(filter object) {
		for _, p := range filter.children("where") {
			if chosen(p) {
				filter["where"] = append(filter.list("where"), object{"path": p["path"], "op": "ne", "value": nil})
			}
		}
	})
}

// neHoldsOnMissing turns each ne on a member of data into a schema that only an equal value fails.
func neHoldsOnMissing(filter object) {
	var equal []any
	others := slices.DeleteFunc(slices.Clone(filter.list("where")), func(item any) bool {
		p := asObject(item)
		member, inData := strings.CutPrefix(p.text("path"), "/data/")
		if p.text("op") != "ne" || !inData || strings.ContainsAny(member, "/~") {
			return false
		}
		equal = append(equal, object{"type": "object", "required": []any{member}, "properties": object{member: object{"const": p["value"]}}})
		return true
	})
	if len(equal) > 0 && !filter.has("schema") {
		filter["where"], filter["schema"] = others, object{"not": object{"anyOf": equal}}
	}
}
