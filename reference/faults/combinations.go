package faults

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/reference/hub"
)

// combinationFaults break a rule of filters or reads only where it meets another feature, or an extreme value.
var combinationFaults = []variant{
	{"backlog-eq-as-float", "where-equality", "compares numbers as 64-bit floats from the start",
		editBacklogFilter(func(filter object) {
			for _, p := range filter.children("where") {
				if _, isNumber := p["value"].(json.Number); isNumber && p.text("op") == "eq" {
					p["op"], p["value"] = "in", []any{p["value"], p.number("value")}
				}
			}
		})},
	{"inheriting-drops-schema", "filter-all-hold", "loses the schema of a filter that inherits from its key",
		whenInheriting(func(body object) { delete(body.child("filter"), "schema") })},
	{"inheriting-drops-start", "narrow-inherits", "begins at the head where a filter inherits from its key",
		whenInheriting(func(body object) { delete(body, "from") })},
	{"delivered-first-thousand", "ack-delivered-only", "looks for unread events among the first 1000 pending ones only",
		func(r *rig) {
			var returned notebook[int]
			r.use(editAnswerTo(readPending, func(x *exchange, page object) {
				returned.change(x.id(), func(n int) int { return n + len(page.list("events")) })
				if returned.get(x.id()) >= 1000 {
					x.amendSub(func(s *hub.Subscription) { s.Delivered += 1 << 20 })
				}
			}))
		}},
	{"empty-in-holds", "where-equality", "takes an empty list of in for no condition", misreadPredicates(func(p object) {
		if p.text("op") == "in" && len(p.list("value")) == 0 {
			p["op"], p["value"] = "exists", true
		}
	})},
	{"bound-as-float", "where-order", "reads a bound as a 64-bit float", misreadPredicates(func(p object) {
		if slices.Contains([]string{"lt", "le", "gt", "ge"}, p.text("op")) {
			p["value"] = p.number("value")
		}
	})},
	{"operand-as-json", "where-strings", "escapes a prefix as it would stand in JSON", misreadPredicates(func(p object) {
		if p.text("op") == "prefix" {
			p["value"] = strings.ReplaceAll(p.text("value"), `"`, `\"`)
		}
	})},
	{"path-cut-short", "where-pointer", "follows only the first 16 steps of a path", misreadPredicates(func(p object) {
		steps := strings.Split(p.text("path"), "/")
		p["path"] = strings.Join(steps[:min(len(steps), 17)], "/")
	})},
	{"stamped-source-unmatched", "filter-sources", "matches sources before it stamps a key's on an event", func(r *rig) {
		var stamped notebook[bool]
		r.use(afterIf(emit, succeeded, func(x *exchange, a *answer) {
			stamped.change(a.json().text("seq"), func(was bool) bool { return was || x.isStamped() })
		}))
		r.use(editAnswerTo(readPending, func(x *exchange, page object) {
			if len(x.storedSub().Filter.Sources) > 0 {
				page["events"] = slices.DeleteFunc(page.list("events"), func(e any) bool {
					return stamped.get(asObject(e).text("seq"))
				})
			}
		}))
	}},
	{"matched-before-completion", "filter-all-hold", "applies predicates before it gives an event its seq",
		misreadPredicates(func(p object) {
			if p.text("path") == "/seq" {
				p["path"] = "/absent"
			}
		})},
}

func whenInheriting(change func(body object)) func(*rig) {
	return before(subscribe, func(x *exchange) {
		if len(x.bearer().Key.Sources) > 0 && len(x.json().child("filter").list("sources")) == 0 {
			x.edit(change)
		}
	})
}
