package faults

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/wakespec/wakespec/reference/hub"
)

// secondPathFaults keep a rule on the main way in or out, and break it on another.
var secondPathFaults = []variant{
	{"dead-letter-rounds", "dead-letters-listed", "rounds 12345678901234567891 in a dead letter",
		editAnswer(deadLetters, func(page object) {
			for _, letter := range page.children("dead_letters") {
				roundData(letter.child("event"))
			}
		})},
	{"large-page-ends-read", "page-complete", "leaves has_more false on a page that its size has cut short",
		afterIf(anyRead, isLarge, func(_ *exchange, a *answer) { a.edit(func(page object) { page["has_more"] = false }) })},
	{"large-page-ends-letters", "dead-letters-listed", "gives no Link on a page that its size has cut short",
		afterIf(deadLetters, isLarge, func(_ *exchange, a *answer) { a.header.Del("Link") })},
	{"skipped-at-by-real-clock", "test-clock", "takes skipped_at from the real clock",
		editAnswer(deadLetters, func(page object) {
			for _, letter := range page.children("dead_letters") {
				letter["skipped_at"] = time.Now().UTC().Format(time.RFC3339)
			}
		})},
	{"nested-eq-as-float", "where-equality", "compares the numbers in an array as 64-bit floats",
		misreadPredicates(func(p object) {
			if p.list("value") != nil && p.text("op") == "eq" {
				rounded := object{"data": json.RawMessage(encode(p["value"]))}
				roundData(rounded)
				p["op"], p["value"] = "in", []any{p["value"], rounded["data"]}
			}
		})},
	{"skip-keeps-failures", "push-gives-up", "does not clear the failures where a skip unparks",
		afterUpdate(skip, func(was hub.Subscription, s *hub.Subscription) { s.Retry.Failures = was.Retry.Failures })},
	{"skip-keeps-window", "batch-window", "goes on with the batch window of an event that was skipped", func(r *rig) {
		var skipped sync.Map
		r.use(afterUpdate(skip, func(_ hub.Subscription, s *hub.Subscription) { skipped.Store(s.ID, true) }))
		r.use(misreadsLimits(func(s *hub.Subscription) {
			if _, has := skipped.Load(s.ID); has {
				s.BatchWindowS = max(0, s.BatchWindowS-20*60)
			}
		}))
	}},
	{"later-page-delivers-more", "ack-delivered-only", "takes the rows behind a later page for returned",
		afterIf(readPending, succeeded, func(x *exchange, _ *answer) {
			if x.URL.Query().Has("after") {
				x.amendSub(func(s *hub.Subscription) { s.Delivered = max(s.Delivered, s.Cursor) + 1<<20 })
			}
		})},
	{"stamping-rounds", "data-intact", "decodes and encodes the data of an event whose source it stamps",
		before(emit, func(x *exchange) {
			if x.isStamped() {
				x.edit(roundData)
			}
		})},
	{"pending-drops-false", "event-attributes-kept", "leaves an extension that is false out of a subscription's read",
		editAnswer(readPending, func(page object) {
			for _, event := range page.children("events") {
				for name, value := range event {
					if value == false {
						delete(event, name)
					}
				}
			}
		})},
	{"blocking-id-as-number", "park-shown", "keeps the blocking event's id in a column that makes numbers of digits",
		editSubs(func(sub object) {
			blocking := sub.child("parked").child("blocking")
			if n, err := strconv.Atoi(blocking.text("id")); err == nil {
				blocking["id"] = strconv.Itoa(n)
			}
		})},
	{"made-ids-unindexed", "emit-repeat", "does not know an id that it made when a producer repeats it",
		editRequest(emit, func(e object) {
			if strings.HasPrefix(e.text("id"), "evt_") {
				delete(e, "id")
			}
		})},
	{"conflict-needs-subject", "emit-conflict", "compares subjects only where the first event has one",
		overlooks(func(stored *hub.Event, e hub.Event) {
			if stored.Subject == "" {
				stored.Subject = e.Subject
			}
		})},
	{"binary-time-unchecked", "emit-invalid", "ignores a ce-time that it cannot parse",
		whenRefused(emit, "invalid_request", func(x *exchange, _ *answer) *answer {
			x.Header.Del("Ce-Time")
			return x.forward()
		})},
	{"size-after-stamping", "emit-size-floor", "counts the source that it stamps towards max_event_bytes", func(r *rig) {
		r.config.MaxEventBytes = 64 << 10
		r.use(before(emit, func(x *exchange) {
			if x.isStamped() {
				x.edit(func(e object) { e["source"] = x.bearer().Key.Source })
			}
		}))
	}},
	{"size-in-characters", "emit-too-large", "measures a body in characters", func(r *rig) {
		r.use(stateEventBytes(64 << 10))
		r.use(tooLarge(func(x *exchange) bool { return utf8.RuneCount(x.body) > 64<<10 }))
	}},
	{"binary-type-unchecked", "types-confined", "checks the type in a body, and not the one in ce-type",
		misreadKey(emit, func(x *exchange, key *hub.Key) {
			if x.Header.Get("Ce-Type") != "" {
				key.Types = nil
			}
		})},
	{"binary-json-suffix-unknown", "emit-binary-mode", "takes a body of a type that ends in +json for bytes",
		before(emit, func(x *exchange) {
			if x.Header.Get("Ce-Type") != "" && strings.HasSuffix(x.Header.Get("Content-Type"), "api+json") {
				x.Header.Set("Content-Type", "application/octet-stream")
			}
		})},
	{"binary-mode-comes-first", "emit-binary-mode", "takes a whole event for data where it also has ce- headers",
		before(emit, func(x *exchange) {
			if x.Header.Get("Ce-Type") != "" && strings.Contains(x.Header.Get("Content-Type"), "cloudevents") {
				x.Header.Set("Content-Type", "application/json")
			}
		})},
	{"binary-headers-undecoded", "emit-binary-mode", "does not percent-decode ce-subject", before(emit, func(x *exchange) {
		if subject := x.Header.Get("Ce-Subject"); subject != "" {
			x.Header.Set("Ce-Subject", strings.ReplaceAll(subject, "%", "%25"))
		}
	})},
}

func (x *exchange) isStamped() bool {
	return x.bearer().Key.Source != "" && x.Header.Get("Ce-Type") == "" && !x.json().has("source")
}

func isLarge(a *answer) bool { return len(a.body) >= hub.BatchBytes }

func roundData(event object) {
	var value any
	if data, ok := event["data"].(json.RawMessage); ok && json.Unmarshal(data, &value) == nil {
		event["data"] = value
	}
}

// filterPathFaults apply a filter to a plain read of new events, and only in part elsewhere.
var filterPathFaults = []variant{
	{"backlog-by-type-family", "filter-types", "matches a backlog by a type's first parts", widensBacklog("types", false)},
	{"backlog-by-wider-prefix", "filter-prefix", "matches a backlog by a prefix up to its last dot",
		widensBacklog("types", true)},
	{"prefix-over-many-types", "filter-prefix", "finds nothing by a prefix once it has seen 2,400 types under it",
		failsOnManyTypes},
	{"backlog-by-source-family", "filter-sources", "matches a backlog by a source's first parts",
		widensBacklog("sources", false)},
	{"backlog-not-inherited", "narrow-inherits", "gives a subscription from the start none of its key's sources",
		misreadKey(subscribe, func(x *exchange, key *hub.Key) {
			if x.json().text("from") == "start" {
				key.Sources = nil
			}
		})},
	{"backlog-ignores-subjects", "filter-subjects", "drops subjects from the start",
		editBacklogFilter(func(filter object) { delete(filter, "subjects") })},
	{"backlog-ignores-ne", "where-equality", "drops ne from the start", backlogIgnores("ne")},
	{"backlog-ignores-ge", "where-order", "drops ge from the start", backlogIgnores("ge")},
	{"backlog-ignores-contains", "where-strings", "drops contains from the start", backlogIgnores("contains")},
	{"backlog-ignores-exists", "where-exists", "drops exists from the start", backlogIgnores("exists")},
	{"backlog-ignores-schema", "filter-schema", "drops the schema from the start",
		editBacklogFilter(func(filter object) { delete(filter, "schema") })},
	{"backlog-by-first-predicate", "filter-all-hold", "keeps only the first predicate from the start",
		editBacklogFilter(func(filter object) {
			if where := filter.list("where"); len(where) > 1 {
				filter["where"] = where[:1]
			}
		})},
	{"busy-source-cut-off", "page-complete", "takes 250 events of each source under a prefix, and no later ones",
		cutsOffBusySources},
	{"skip-by-types", "skip-not-blocking", "lets a skip name the next event of the filter's types, matching or not",
		whenRefused(skip, "not_blocking", func(x *exchange, refused *answer) *answer {
			next := x.rig.nextOfTypes(x.storedSub())
			if len(next) == 0 || cursorOf(next[0].Seq) != x.json().text("cursor") {
				return refused
			}
			x.setCursor(next[0].Seq)
			return x.look()
		})},
	{"blocking-by-types", "park-shown", "shows the next event of the filter's types as blocking, matching or not",
		editAnswerTo(showSub, func(x *exchange, sub object) {
			if next := x.rig.nextOfTypes(x.storedSub()); sub.child("parked") != nil && len(next) > 0 {
				sub.child("parked")["blocking"] = object{"id": next[0].ID, "seq": cursorOf(next[0].Seq)}
			}
		})},
	{"lease-by-types", "lease-ack-ends", "keeps the lease while an event of the filter's types is left", func(r *rig) {
		r.use(afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if s.Lease.Wake == "" && len(r.nextOfTypes(*s)) > 0 {
				s.Lease = was.Lease
			}
		}))
	}},
	{"window-by-types", "batch-window", "opens the window at an event of the filter's types, matching or not", func(r *rig) {
		r.use(aroundUpdate(wait, misreading(func(s *hub.Subscription) {
			if next := r.nextOfTypes(*s); len(next) > 0 && r.now().Sub(next[0].Received).Seconds() >= s.BatchWindowS {
				s.BatchWindowS = 0
			}
		})))
	}},
	{"narrows-ten-patterns", "narrow-only", "holds only the first ten types of a filter to the key's",
		misreadKey(subscribe, func(x *exchange, key *hub.Key) {
			for i, pattern := range x.json().child("filter").list("types") {
				if text, ok := pattern.(string); ok && i >= 10 && len(key.Types) > 0 {
					key.Types = append(slices.Clone(key.Types), text)
				}
			}
		})},

	lacksKeyword("enum"), lacksKeyword("multipleOf"), lacksKeyword("minLength"), lacksKeyword("maxContains"),
	lacksKeyword("dependentRequired"), lacksKeyword("else"), lacksKeyword("uniqueItems"),
	lacksKeyword("unevaluatedItems"), lacksKeyword("unevaluatedProperties"),
	{"ref-hides-siblings", "filter-schema", "ignores what stands beside $ref, as draft 7 does",
		misreadFilter(func(filter object) {
			if schema := filter.child("schema"); schema.has("$ref") {
				keepMembers(schema, []string{"$ref", "$defs", "$id"})
			}
		})},
}

func lacksKeyword(keyword string) variant {
	return variant{"schema-lacks-" + strings.ToLower(keyword), "filter-schema", "has a validator without " + keyword,
		misreadFilter(func(filter object) { delete(filter.child("schema"), keyword) })}
}

// nextOfTypes returns the first event after the cursor that has one of the filter's types, if there is one.
func (r *rig) nextOfTypes(s hub.Subscription) []hub.Event {
	query := hub.Query{After: s.Cursor, Limit: 1, By: hub.ByType, Patterns: s.Filter.Types}
	if len(s.Filter.Types) == 0 {
		return nil
	}
	batch, _ := r.config.Store.Scan(r.life, query)
	return batch.Events
}

func cutsOffBusySources(r *rig) {
	r.use(editAnswerTo(readPending, func(x *exchange, page object) {
		isPrefix := func(pattern string) bool { return strings.HasSuffix(pattern, "*") }
		if !slices.ContainsFunc(x.storedSub().Filter.Sources, isPrefix) {
			return
		}
		taken := map[string]int{}
		page["events"] = slices.DeleteFunc(page.list("events"), func(event any) bool {
			source := asObject(event).text("source")
			taken[source]++
			return taken[source] > 250
		})
	}))
}

func editBacklogFilter(change func(filter object)) func(*rig) {
	return editRequest(subscribe, func(body object) {
		if body.text("from") == "start" {
			change(body.child("filter"))
		}
	})
}

// widensBacklog cuts the prefixes, or the exact patterns, of a list after their last dot.
func widensBacklog(member string, prefixes bool) func(*rig) {
	return editBacklogFilter(func(filter object) {
		editList(filter.list(member), func(pattern string) string {
			if strings.HasSuffix(pattern, "*") != prefixes || strings.Count(pattern, ".") < 2 {
				return pattern
			}
			return pattern[:strings.LastIndex(pattern, ".")+1] + "*"
		})
	})
}

func backlogIgnores(op string) func(*rig) {
	return editBacklogFilter(func(filter object) {
		if where := filter.list("where"); where != nil {
			filter["where"] = slices.DeleteFunc(where, func(p any) bool { return asObject(p).text("op") == op })
		}
	})
}

func failsOnManyTypes(r *rig) {
	var seen notebook[bool]
	var typesUnder notebook[int]
	r.use(before(emit, func(x *exchange) {
		eventType := x.json().text("type")
		if !seen.swap(eventType, true) {
			prefix := eventType[:strings.LastIndex(eventType, ".")+1] + "*"
			typesUnder.change(prefix, func(n int) int { return n + 1 })
		}
	}))
	r.use(withholdPending(func(s hub.Subscription) bool {
		return slices.ContainsFunc(s.Filter.Types, func(pattern string) bool { return typesUnder.get(pattern) > 2400 })
	}))
}
