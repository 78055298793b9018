package hub

import (
	"fmt"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

func filterEdgeChecks() []check.Check {
	return []check.Check{
		selectionCheck("exponents", "where-order", "a number is the same with an exponent as spelled out",
			onValue("ge", `1e12`, values(`1000000000000`, `10E+11`), values(`999999999999`, `9.9e11`)),
			onValue("le", `0.000000000001`, values(`1e-12`, `0.1e-11`), values(`1.1e-12`))),

		selectionCheck("schema-keywords", "filter-schema", "a schema may embed a resource, and match members by pattern",
			selection{object{"schema": raw(`{"$id":"urn:wakespec:root","$ref":"urn:wakespec:n","$defs":{"n":{"$id":"urn:wakespec:n","type":"number"}}}`)},
				data(`1`), data(`"1"`)},
			selection{object{"schema": raw(`{"type":"object","patternProperties":{"^n":{"type":"number"}},"propertyNames":{"maxLength":2}}`)},
				data(`{"n1":1,"s":"a"}`), data(`{"n1":"a"}`, `{"n12":1}`)},
			selection{object{"schema": raw(`{"type":"array","uniqueItems":true,"contains":{"const":1}}`)},
				data(`[2,1]`), data(`[1,1]`, `[2]`)}),

		define("mailbox/wakes-by-content", "wait-wakes", "a held wait is woken through subjects, predicates and a schema, time after time", func(h *session) {
			h.onlyIf(h.claims(spec.Filters))
			// No filter names a type or a source, so a hub cannot find its waiter by those.
			matching := object{"subject": h.name("s"), "data": object{h.Unique: h.name()}}
			path := "/data/" + h.Unique
			var subs []*subscription
			for _, members := range []object{{"subjects": list(h.name("s"))}, {"subjects": list(h.name("*"))}, where(path, "eq", h.name()),
				where(path, "exists", true), {"schema": object{"type": "object", "required": list(h.Unique)}}} {
				subs = append(subs, h.subscribe(filter(members)))
			}
			h.emit(matching)
			for _, sub := range subs {
				if len(sub.catchUp()) == 0 {
					h.Blocked("filter-all-hold", "an event for which the whole filter holds\n"+check.Contrast("pending", "not pending"))
				}
			}
			for round := range 2 {
				var waits []*held
				for _, sub := range subs {
					waits = append(waits, sub.start(h.holdTimeout()))
				}
				subs[0].settle()
				h.emit(matching)
				for _, w := range waits {
					w.expectPing(fmt.Sprintf("held wait %d with the filter %s, after a match", round+1, as[event](w.s.made).member("filter")))
				}
				for _, sub := range subs {
					sub.catchUp()
				}
			}
		}, takes(0.4), when("the hub has filters")),
	}
}
