package faults

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/reference/hub"
)

var subscriptionFaults = []variant{
	{"subscribe-answers-200", "sub-create", "answers a new subscription with 200", changesStatus(subscribe, http.StatusCreated, http.StatusOK)},
	{"same-request-same-subscription", "sub-create", "answers a request that it has seen before with the subscription that it made then", func(r *rig) {
		var made notebook[*answer]
		r.use(intercept(subscribe, func(x *exchange) *answer {
			key := x.token() + string(x.body)
			if first := made.get(key); first != nil {
				return first
			}
			a := x.forward()
			if a.ok() {
				made.swap(key, a)
			}
			return a
		}))
	}},
	{"filter-not-shown", "sub-create", "shows an empty filter when a subscription is read",
		editAnswer(showSub, func(sub object) { sub["filter"] = object{} })},
	{"ten-patterns-at-most", "sub-create", "refuses a list of more than 10 patterns",
		refuses(subscribe, func(x *exchange) bool { return len(x.json().child("filter").list("types")) > 10 })},

	{"pending-not-shown", "sub-format", "leaves pending out of a list of subscriptions",
		editAnswer(listSubs, func(sub object) { delete(sub, "pending") })},
	{"empty-filter-is-null", "sub-format", "shows no filter as null", editSubs(func(sub object) {
		if len(sub.child("filter")) == 0 {
			sub["filter"] = nil
		}
	})},
	{"limits-as-text", "sub-format", "shows lease_s as a string", editSubs(func(sub object) { sub["lease_s"] = sub.text("lease_s") })},

	{"starts-at-start", "sub-from", "begins at the start of the log by default", defaults(subscribe, "from", "start")},
	{"from-start-ignored", "sub-from", "always begins at the head", editRequest(subscribe, func(body object) {
		if body["from"] == "start" {
			delete(body, "from")
		}
	})},
	{"head-found-at-first-use", "sub-from", "looks for the head only when a subscription is first read or waited on",
		func(r *rig) {
			var unused notebook[bool]
			r.use(afterIf(subscribe, succeeded, func(x *exchange, a *answer) {
				unused.swap(a.json().text("id"), x.json().text("from") != "start")
			}))
			r.use(before(wait+"|"+readPending, func(x *exchange) {
				if unused.swap(x.id(), false) {
					x.setCursor(x.endOfLog())
				}
			}))
		}},
	{"head-includes-newest", "sub-from", "begins before the newest event, not after it",
		onCreate(func(s *hub.Subscription) { s.Cursor = max(s.Cursor-1, 0) })},

	{"list-without-link", "sub-list", "lists 100 subscriptions, and names no further page",
		after(listSubs, func(_ *exchange, a *answer) { a.header.Del("Link") })},
	{"list-row-per-type", "sub-list", "lists a subscription once for each of its types",
		editsList(func(sub object) int { return max(len(sub.child("filter").list("types")), 1) })},
	{"list-without-idle", "sub-list", "lists only the subscriptions that have pending events", editsList(func(sub object) int { return int(min(sub.number("pending"), 1)) })},

	{"delete-answers-200", "sub-delete", "answers a deletion with 200", changesStatus(unsubscribe, http.StatusNoContent, http.StatusOK)},
	{"deleted-still-listed", "sub-delete", "only marks a subscription as deleted, and still lists it", deletesSoftly(listSubs)},
	{"deleted-still-readable", "sub-delete", "only marks a subscription as deleted, and still serves its events", deletesSoftly(readPending)},
	{"delete-leaves-waits", "sub-delete", "holds a wait on a deleted subscription until its timeout",
		intercept(wait, func(x *exchange) *answer {
			existed, timedOut := x.look().ok(), x.timer()
			if a := x.forward(); !existed || a.status != http.StatusNotFound {
				return a
			}
			return timedOut()
		})},

	{"unknown-wait-204", "sub-unknown", "answers a wait on an unknown subscription with 204", findsUnknown(wait, http.StatusNoContent, nil)},
	{"unknown-delete-204", "sub-unknown", "answers the deletion of an unknown subscription with 204", findsUnknown(unsubscribe, http.StatusNoContent, nil)},
	{"unknown-read-is-empty", "sub-unknown", "answers a read of an unknown subscription with an empty page",
		findsUnknown(readPending, http.StatusOK, object{"events": []any{}, "cursor": "0"})},

	{"unknown-from-is-head", "sub-invalid", "takes any other from for head", repairs(subscribe, func(body object) { delete(body, "from") })},
	{"inner-star-accepted", "sub-invalid", "takes a pattern with a * before its end", repairs(subscribe, func(body object) {
		editPatterns(body.child("filter"), func(pattern string) string { return strings.ReplaceAll(pattern, "*", "%") })
	})},
	{"empty-pattern-accepted", "sub-invalid", "takes an empty pattern for *",
		repairs(subscribe, func(body object) { editPatterns(body.child("filter"), swapping("", "*")) })},
	{"types-as-string-accepted", "sub-invalid", "takes a string for a list of types", repairs(subscribe, func(body object) {
		if text, ok := body.child("filter")["types"].(string); ok {
			body.child("filter")["types"] = []any{text}
		}
	})},

	{"unknown-member-dropped", "sub-unknown-member", "drops a member that it does not know", repairs(subscribe, func(body object) {
		keepMembers(body, slices.Concat(limitMembers, []string{"filter", "from", "delivery"}))
	})},
	{"unknown-filter-member-dropped", "sub-unknown-member", "drops source from a filter, where sources was meant", repairs(subscribe, func(body object) {
		keepMembers(body.child("filter"), slices.Concat(filterMembers, []string{"types", "sources"}))
	})},
	{"unknown-budget-member-dropped", "sub-unknown-member", "drops a member of a budget that it does not know",
		repairs(subscribe, func(body object) { keepMembers(body.child("budget"), []string{"wakes", "per_s"}) })},
	{"unenforced-limit-dropped", "sub-unknown-member", "offers core alone, and drops min_interval_s", func(r *rig) {
		coreOnly(r)
		r.use(editRequest(subscribe, func(body object) { delete(body, "min_interval_s") }))
	}},
	{"unenforced-predicate-dropped", "sub-unknown-member", "offers core alone, and drops where from a filter", func(r *rig) {
		coreOnly(r)
		r.use(editRequest(subscribe, func(body object) { delete(body.child("filter"), "where") }))
	}},
}

func keepMembers(o object, names []string) {
	maps.DeleteFunc(o, func(name string, _ any) bool { return !slices.Contains(names, name) })
}

func editsList(times func(sub object) int) func(*rig) {
	return afterIf(listSubs, succeeded, func(_ *exchange, a *answer) {
		rows := []object{}
		for _, sub := range objectsIn(decode(a.body)) {
			rows = append(rows, slices.Repeat([]object{sub}, times(sub))...)
		}
		a.body = encode(rows)
	})
}

// deletesSoftly forgets to look at the mark of deletion on one route.
func deletesSoftly(forgetful route) func(*rig) {
	return func(r *rig) {
		var deleted notebook[bool]
		r.use(intercept(anySubRoute, func(x *exchange) *answer {
			switch {
			case deleted.get(x.id()) && !x.is(forgetful):
				return refusal(http.StatusNotFound, "not_found")
			case !x.is(unsubscribe) || !x.look().ok() || x.another(http.MethodPatch, x.URL.Path, nil).isStranger():
				return x.forward()
			}
			deleted.swap(x.id(), true)
			return reply(http.StatusNoContent, nil)
		}))
		if forgetful != listSubs {
			r.use(editsList(func(sub object) int {
				if deleted.get(sub.text("id")) {
					return 0
				}
				return 1
			}))
		}
	}
}

func findsUnknown(on route, status int, body any) func(*rig) {
	return whenRefused(on, "not_found", func(x *exchange, refused *answer) *answer {
		if strings.HasPrefix(x.id(), "sub_") {
			return refused
		}
		return reply(status, body)
	})
}

var patternFaults = []variant{
	{"filter-first-type-only", "filter-types", "matches only the first of several types", firstOnly("types")},
	{"filter-ignores-case", "filter-types", "matches types without regard to case", func(r *rig) {
		r.use(misreadFilter(func(filter object) { editList(filter.list("types"), strings.ToLower) }))
		r.use(respells(readLog, "types", strings.ToLower))
		r.indexAs(func(e *hub.Event) { e.Type = strings.ToLower(e.Type) })
	}},
	{"filter-types-as-prefixes", "filter-types", "takes each type for a prefix", misreadFilter(func(filter object) {
		editList(filter.list("types"), func(pattern string) string { return strings.TrimSuffix(pattern, "*") + "*" })
	})},
	{"empty-list-matches-nothing", "filter-types", "matches no event where the list of types is empty", misreadFilter(func(filter object) {
		if filter.has("types") && len(filter.list("types")) == 0 {
			filter["types"] = []any{"none"}
		}
	})},

	{"star-is-literal", "filter-prefix", "takes the * of a pattern literally", misreadsPatterns(func(pattern string) string { return strings.ReplaceAll(pattern, "*", "%") })},
	{"prefix-as-regexp", "filter-prefix", "takes task.* for a regular expression, which also matches tasks",
		misreadsPatterns(func(pattern string) string { return strings.Replace(pattern, ".*", "*", 1) })},
	{"prefix-by-segment", "filter-prefix", "matches a prefix only up to a dot or a slash", misreadsPatterns(func(pattern string) string {
		if stem, isPrefix := strings.CutSuffix(pattern, "*"); isPrefix && stem != "" && !strings.ContainsAny(stem[len(stem)-1:], "./") {
			return stem + ".*"
		}
		return pattern
	})},

	{"sources-ignored", "filter-sources", "does not apply sources", misreadFilter(func(filter object) { delete(filter, "sources") })},
	{"sources-replace-types", "filter-sources", "does not apply types where there are sources", misreadFilter(func(filter object) {
		if len(filter.list("sources")) > 0 {
			delete(filter, "types")
		}
	})},
	{"filter-first-source-only", "filter-sources", "matches only the first of several sources", firstOnly("sources")},
}

func misreadsPatterns(change func(string) string) func(*rig) {
	return misreadFilter(func(filter object) { editPatterns(filter, change) })
}

func firstOnly(name string) func(*rig) {
	return misreadFilter(func(filter object) {
		if patterns := filter.list(name); len(patterns) > 1 {
			filter[name] = patterns[:1]
		}
	})
}

func editPatterns(filter object, change func(string) string) {
	editList(filter.list("types"), change)
	editList(filter.list("sources"), change)
}

func editList(items []any, change func(string) string) {
	for i, item := range items {
		if text, ok := item.(string); ok {
			items[i] = change(text)
		}
	}
}

var pendingFaults = []variant{
	{"pending-by-subtraction", "pending-count", "counts every event after the cursor, matching or not",
		editAnswerTo(countsPending, func(x *exchange, o object) {
			if o.number("pending") > 0 {
				o["pending"] = float64(x.endOfLog()) - o.number("cursor")
			}
		})},
	{"pending-one-page", "pending-count", "counts no further than 100", miscounts(countsPending, func(n float64) float64 { return min(n, 100) })},
	{"pending-capped-at-999", "pending-count", "counts no further than 999", miscounts(countsPending, func(n float64) float64 { return min(n, 999) })},
	{"ping-counts-one", "pending-count", "always says 1 in a ping", miscounts(wait, func(float64) float64 { return 1 })},
	{"pending-overstated", "pending-count", "says 9999 for 1000 or more", miscounts(countsPending, func(n float64) float64 {
		if n >= 1000 {
			return 9999
		}
		return n
	})},

	{"no-subscription-read", "sub-read", "is open, and leaves its clients to read the log", func(r *rig) {
		r.open()
		r.use(intercept(readPending, func(*exchange) *answer { return refusal(http.StatusNotFound, "not_found") }))
	}},
	{"read-replays-acked", "sub-read", "reads from an after that lies behind the cursor",
		after(readPending, func(x *exchange, a *answer) {
			after, given := seqOf(x.param("after"))
			if sub := x.look().json(); a.ok() && given && float64(after) < sub.number("cursor") {
				*a = *x.readFromLog(sub.child("filter").list("types"))
			}
		})},
	{"read-unfiltered", "sub-read", "returns every event after the cursor, matching or not",
		after(readPending, func(x *exchange, a *answer) {
			if sub := x.look().json(); a.ok() {
				if after, _ := seqOf(x.param("after")); float64(after) <= sub.number("cursor") {
					x.setParam("after", sub.text("cursor"))
				}
				*a = *x.readFromLog(nil)
			}
		})},

	{"read-acks", "read-moves-nothing", "moves the cursor past what it has returned",
		afterUpdate(readPending, func(_ hub.Subscription, s *hub.Subscription) { s.Cursor = max(s.Cursor, s.Delivered) })},
	{"after-acks", "read-moves-nothing", "takes the after of a read for an ack",
		after(readPending, func(x *exchange, a *answer) {
			if a.ok() && x.hasParam("after") {
				x.another(http.MethodPost, "/subscriptions/"+x.id()+"/ack", object{"cursor": x.param("after")}).forward()
			}
		})},
}

const countsPending = givesSub + "|" + listSubs + "|" + wait

func miscounts(on route, to func(pending float64) float64) func(*rig) {
	return editAnswer(on, func(o object) { o["pending"] = to(o.number("pending")) })
}

// readFromLog answers a subscription's read from the log.
func (x *exchange) readFromLog(types []any) *answer {
	read := x.another(http.MethodGet, "/events?"+x.URL.RawQuery, nil).as(x.rig.config.OperatorToken)
	var patterns []string
	for _, pattern := range types {
		patterns = append(patterns, pattern.(string))
	}
	read.setParam("types", strings.Join(patterns, ","))
	return read.forward()
}
