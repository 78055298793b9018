package faults

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

var logFaults = []variant{
	{"lagging-replica", "read-after-write", "reads the log from a replica that is 5 s behind", func(r *rig) {
		layer := r.store()
		layer.scan = func(ctx context.Context, q hub.Query) (hub.Batch, error) {
			batch, err := layer.Store.Scan(ctx, q)
			i := slices.IndexFunc(batch.Events, func(e hub.Event) bool { return r.now().Sub(e.Received) < 5*time.Second })
			if i >= 0 && during(ctx, readLog) {
				end := batch.Events[i].Seq - 1
				batch = hub.Batch{Events: batch.Events[:i], Through: end, Head: end}
			}
			return batch, err
		}
	}},
	{"time-stamped-on-read", "events-immutable", "fills in an event's time each time that it is read", func(r *rig) {
		var given notebook[bool]
		r.use(after(emit, func(x *exchange, a *answer) {
			if x.json().has("time") || x.Header.Get("Ce-Time") != "" {
				given.swap(a.json().text("seq"), true)
			}
		}))
		r.use(editEvents(func(event object) {
			if !given.get(event.text("seq")) {
				event["time"] = r.now().Format(time.RFC3339Nano)
			}
		}))
	}},
	{"repeat-overwrites", "events-immutable", "lets a repeat replace the data of the first event", func(r *rig) {
		var newer notebook[any]
		r.use(afterIf(emit, hasStatus(http.StatusOK), func(x *exchange, a *answer) {
			newer.swap(a.json().text("seq"), x.json()["data"])
		}))
		r.use(editEvents(func(event object) {
			if data := newer.get(event.text("seq")); data != nil {
				event["data"] = data
			}
		}))
	}},
	{"commits-out-of-order", "log-append-only", "numbers events before it commits them, so that a reader passes one that comes late", func(r *rig) {
		var uncommitted notebook[chan struct{}]
		var appends atomic.Int64
		layer := r.store()
		layer.append = func(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
			if appends.Add(1)%8 != 0 {
				return layer.Store.Append(ctx, e)
			}
			passed := make(chan struct{}, 1)
			uncommitted.swap(e.ID, passed)
			defer uncommitted.swap(e.ID, nil)
			stored, added, err := layer.Store.Append(ctx, e)
			select {
			case <-passed:
			case <-time.After(raceWindow / 4):
			}
			return stored, added, err
		}
		r.leaveOut(readLog, func(e hub.Event) bool {
			passed := uncommitted.get(e.ID)
			select {
			case passed <- struct{}{}:
			default:
			}
			return passed != nil
		})
	}},
}

var pageFaults = []variant{
	{"empty-page-is-null", "page-format", "gives null for no events", editsEmptyPages(func(page object) { page["events"] = nil })},
	{"empty-page-without-cursor", "page-format", "gives an empty page no cursor", editsEmptyPages(func(page object) { delete(page, "cursor") })},

	{"newest-first", "page-order", "fills a page from the newest event to the oldest", editAnswer(anyRead, func(page object) { slices.Reverse(page.list("events")) })},
	{"ordered-by-time", "page-order", "orders a page by the producers' times", sortsBy("time")},
	{"ordered-by-type", "page-order", "reads type after type, and does not merge them", sortsBy("type")},
	{"ordered-as-text", "page-order", "orders a page by seq as text, so that 10 comes before 9", sortsBy("seq")},

	{"after-inclusive", "page-after", "begins a log read with the event that after names", respells(readLog, "after", func(after string) string {
		if seq, ok := seqOf(after); ok && seq > 0 {
			return cursorOf(seq - 1)
		}
		return after
	})},
	{"after-compared-as-text", "page-after", "begins a log read at the first seq that is greater as text: 2 after 10",
		respells(readLog, "after", func(after string) string {
			if _, ok := seqOf(after); ok && after[0] != '9' {
				return after[:1]
			}
			return after
		})},
	{"pending-ignores-after", "page-after", "reads a subscription from its cursor, whatever after says",
		afterIf(readPending, succeeded, func(x *exchange, a *answer) {
			x.setParam("after")
			*a = *x.forward()
		})},

	{"limit-ignored", "page-limit", "fills a page of the log whatever the limit", changesLimit(readLog, func(int) int { return 1000 })},
	{"pending-limit-ignored", "page-limit", "fills a page of a subscription whatever the limit", changesLimit(readPending, func(int) int { return 1000 })},
	{"lookahead-returned", "page-limit", "also returns the event that it fetched to see whether there are more", changesLimit(anyRead, func(n int) int { return min(n+1, 1000) })},

	{"large-limit-clamped", "limit-invalid", "takes a limit over 1000 for 1000", respells(anyRead, "limit", func(limit string) string {
		if n, _ := strconv.Atoi(limit); n > 1000 {
			return "1000"
		}
		return limit
	})},
	{"zero-limit-is-default", "limit-invalid", "takes a limit of 0 for none",
		respells(anyRead, "limit", swapping("0", ""))},
	{"pending-limit-unchecked", "limit-invalid", "ignores a bad limit in a subscription's read", ignoreInvalid(readPending, "limit")},

	{"cursor-at-end-of-log", "page-complete", "gives the end of the log as the cursor of a page that was cut short",
		editAnswerTo(readLog, func(x *exchange, page object) { page["cursor"] = cursorOf(x.endOfLog()) })},
	{"log-begins-at-end", "page-complete", "begins a log read with no after at the end of the log",
		before(readLog, func(x *exchange) {
			if !x.hasParam("after") {
				x.setParam("after", cursorOf(x.endOfLog()))
			}
		})},
	{"empty-page-names-next", "page-complete", "gives the seq of the next event to come as an empty last page's cursor",
		editAnswer(readLog, func(page object) {
			if end, ok := seqOf(page.text("cursor")); ok && len(page.list("events")) == 0 && page["has_more"] != true {
				page["cursor"] = cursorOf(end + 1)
			}
		})},
	{"has-more-never", "page-complete", "never says that a subscription has more", editAnswer(readPending, func(page object) { delete(page, "has_more") })},
	{"empty-page-ends-read", "page-complete", "filters after it has applied the limit, and takes an empty page for the end",
		filtersAfterLimit(func(page object, _ string) { page["has_more"] = false })},
	{"cursor-stuck-on-empty-page", "page-progress", "filters after it has applied the limit, and moves the cursor only to a match",
		filtersAfterLimit(func(page object, after string) { page["cursor"] = after })},

	{"types-ignored", "log-types", "reads the whole log whatever types says", respells(readLog, "types", func(string) string { return "" })},
	{"first-type-only", "log-types", "reads only the first of several types", respells(readLog, "types", func(types string) string { return strings.Split(types, ",")[0] })},
	{"types-without-prefixes", "log-types", "takes the * in types literally", respells(readLog, "types", func(types string) string { return strings.ReplaceAll(types, "*", "%") })},
	{"types-as-prefixes", "log-types", "takes each of types for a prefix", respells(readLog, "types", func(types string) string {
		return strings.ReplaceAll(strings.ReplaceAll(types, ",", "*,")+"*", "**", "*")
	})},
}

func editsEmptyPages(change func(page object)) func(*rig) {
	return editAnswer(anyRead, func(page object) {
		if len(page.list("events")) == 0 {
			change(page)
		}
	})
}

func sortsBy(name string) func(*rig) {
	return editAnswer(anyRead, func(page object) {
		slices.SortStableFunc(page.list("events"), func(a, b any) int { return cmp.Compare(asObject(a).text(name), asObject(b).text(name)) })
	})
}

func changesLimit(on route, to func(int) int) func(*rig) {
	return respells(on, "limit", func(limit string) string {
		if n, err := strconv.Atoi(limit); err == nil && n >= 1 && n <= 1000 {
			return strconv.Itoa(to(n))
		}
		return limit
	})
}

// ignoreInvalid drops a parameter of a request that was refused as invalid, or gives it another value.
func ignoreInvalid(on route, name string, value ...string) func(*rig) {
	return whenRefused(on, "invalid_request", func(x *exchange, _ *answer) *answer {
		x.setParam(name, value...)
		return x.forward()
	})
}

// filtersAfterLimit looks at no more events than a log read's limit, which is legal, and then spoils a page that came out empty.
func filtersAfterLimit(spoil func(page object, after string)) func(*rig) {
	return after(readLog, func(x *exchange, a *answer) {
		limit, err := strconv.Atoi(x.param("limit"))
		after, given := seqOf(x.param("after"))
		if !a.ok() || err != nil || !given {
			return
		}
		a.edit(func(page object) {
			if endPageAt(page, after+hub.Seq(limit)) && len(page.list("events")) == 0 {
				spoil(page, cursorOf(after))
			}
		})
	})
}

// endPageAt reports whether the page went beyond that position.
func endPageAt(page object, end hub.Seq) bool {
	if page.number("cursor") <= float64(end) {
		return false
	}
	beyond := func(event any) bool { return asObject(event).number("seq") > float64(end) }
	page["events"] = slices.DeleteFunc(page.list("events"), beyond)
	page["cursor"], page["has_more"] = cursorOf(end), true
	return true
}
