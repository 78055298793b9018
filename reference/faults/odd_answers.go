package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

var oddPages = []variant{
	{"tiny-pages", "", "puts at most 3 events on a page, whatever the limit", before(anyRead, func(x *exchange) {
		if limit, err := strconv.ParseUint(x.param("limit"), 10, 16); !x.hasParam("limit") || err == nil && limit > 3 && limit <= 1000 {
			x.setParam("limit", "3")
		}
	})},
	{"empty-pages", "", "gives an empty page, with has_more, where the next match is not the next event", emptyPages},
	{"pages-end-at-last-match", "", "moves a page's cursor only to its last event, and says has_more whenever there is one",
		after(anyRead, func(x *exchange, a *answer) {
			a.edit(func(page object) {
				if events := page.children("events"); len(events) > 0 {
					page["cursor"], page["has_more"] = events[len(events)-1].text("seq"), true
				} else if after, given := seqOf(x.param("after")); a.ok() && given && page["has_more"] != true && x.is(readLog) {
					page["cursor"] = cursorOf(after)
				}
			})
		})},
	{"has-more-only-if-true", "", "leaves has_more out of the last page", editAnswer(anyRead, func(page object) {
		if page["has_more"] == false {
			delete(page, "has_more")
		}
	})},
	{"short-lists", "", "lists 7 subscriptions, 7 keys or one dead letter at a time, with absolute links among others", shortLists},
	{"pending-past-1000", "", "counts on past 1000, where the reference stops",
		after(showSub+"|"+ack, func(x *exchange, a *answer) {
			if a.json().number("pending") < 1000 {
				return
			}
			read := x.another(http.MethodGet, "/events?limit=1000", nil).as(x.rig.config.OperatorToken)
			filter := a.json().child("filter")
			read.setParam("after", a.json().text("cursor"))
			if len(filter) != 1 || len(filter.list("types")) != 1 {
				return
			}
			read.setParam("types", fmt.Sprint(filter.list("types")...))
			read.setParam("after", read.forward().json().text("cursor"))
			a.edit(func(sub object) { sub["pending"] = 1000 + len(read.forward().json().list("events")) })
		})},
}

type peekKey struct{}

// emptyPages first peeks at a page, which must not count as delivering its events.
func emptyPages(r *rig) {
	layer := r.store()
	layer.update = func(ctx context.Context, id string, change subChange) (hub.Subscription, error) {
		if ctx.Value(peekKey{}) != nil {
			return layer.Subscription(ctx, id)
		}
		return layer.Store.Update(ctx, id, change)
	}
	r.use(intercept(anyRead, func(x *exchange) *answer {
		peek := &exchange{x.WithContext(context.WithValue(x.Context(), peekKey{}, true)), x.body, x.next, r}
		a := peek.forward()
		events := a.json().children("events")
		from, given := seqOf(x.param("after"))
		if x.is(readPending) {
			from, given = max(from, hub.Seq(x.look().json().number("cursor"))), true
		}
		if !given || len(events) == 0 || hub.Seq(events[0].number("seq"))-1 <= from {
			return x.forward()
		}
		a.edit(func(page object) { endPageAt(page, hub.Seq(events[0].number("seq"))-1) })
		return a
	}))
}

func shortLists(r *rig) {
	r.use(before(deadLetters, func(x *exchange) { x.setParam("limit", "1") }))
	r.use(after(listSubs+"|"+listKeys+"|"+deadLetters, func(x *exchange, a *answer) {
		if rows, _ := decode(a.body).([]any); len(rows) > 7 {
			a.body = encode(rows[:7])
			next := x.URL.Query()
			next.Set("after", asObject(rows[6]).text("id"))
			a.header.Set("Link", "<?"+next.Encode()+">")
		}
		if query, _, more := strings.Cut(strings.TrimPrefix(a.header.Get("Link"), "<"), ">"); more {
			path, _, _ := strings.Cut(x.RequestURI, "?")
			a.header.Set("Link", fmt.Sprintf(`<http://%[1]s%[2]s>; rel="first", <http://%[1]s%[2]s%[3]s>; title="more"; rel="next"`, x.Host, path, query))
		}
	}))
}

var oddAnswers = []variant{
	{"extra-members", "", "adds members of its own to every answer but a ping",
		after(anyRoute, func(x *exchange, a *answer) {
			if x.is(wait) && a.ok() {
				return
			}
			a.edit(func(o object) {
				for _, event := range eventsIn(o) {
					event["shard"] = 3
				}
				inner := []object{o.child("limits"), o.child("implementation"), o.child("budget"), o.child("parked"), o.child("delivery")}
				for _, part := range slices.Concat(inner, o.children("dead_letters"), o.children("entries"), []object{o, o.child("held")}) {
					if part != nil {
						part["x_vendor"] = object{"cursor": nil, "events": "none", "tags": []any{1.5, true}}
					}
				}
			})
		})},
	{"explicit-nulls", "", "shows absent data, parking, names, reasons and the like as null", func(r *rig) {
		orNull := func(o object, name string) {
			if o != nil && !o.has(name) {
				o[name] = nil
			}
		}
		r.use(editAnswer(anyRead+"|"+deadLetters, func(page object) {
			for _, event := range eventsIn(page) {
				if !event.has("data_base64") {
					orNull(event, "data")
				}
			}
			for _, letter := range page.children("dead_letters") {
				orNull(letter, "reason")
			}
		}))
		r.use(editSubs(func(sub object) {
			orNull(sub.child("parked"), "blocking")
			for _, name := range []string{"parked", "held", "name"} {
				orNull(sub, name)
			}
		}))
		r.use(editEntries(func(entry object) {
			for _, name := range []string{"wake", "pending", "from", "to", "reason", "status", "cost_usd", "note"} {
				orNull(entry, name)
			}
		}))
	}},
	{"times-in-another-zone", "", "spells every time in the zone +05:45", func(r *rig) {
		respell := func(o object, name string) {
			if at, err := time.Parse(time.RFC3339, o.text(name)); err == nil {
				o[name] = at.In(time.FixedZone("", 5*3600+45*60)).Format("2006-01-02T15:04:05.000000000-07:00")
			}
		}
		r.use(editSubs(func(sub object) {
			respell(sub.child("parked"), "at")
			respell(sub.child("held"), "until")
		}))
		r.use(editEntries(func(entry object) { respell(entry, "at") }))
		r.use(editAnswer(anyRead+"|"+deadLetters, func(page object) {
			for _, event := range eventsIn(page) {
				respell(event, "time")
			}
			for _, letter := range page.children("dead_letters") {
				respell(letter, "skipped_at")
			}
		}))
	}},
	{"filters-normalised", "", "shows patterns in another order and without doubles, no list as an empty one, and seconds with a fraction",
		editSubs(func(sub object) {
			for _, name := range []string{"types", "sources"} {
				patterns := append([]any{}, sub.child("filter").list(name)...)
				slices.SortFunc(patterns, func(a, b any) int { return strings.Compare(fmt.Sprint(b), fmt.Sprint(a)) })
				sub.child("filter")[name] = slices.Compact(patterns)
			}
			for _, name := range timedLimits {
				if s := sub.number(name); sub.has(name) && s == math.Trunc(s) {
					sub[name] = json.Number(fmt.Sprintf("%.1f", s))
				}
			}
		})},
	{"other-error-codes", "", "answers invalid_cursor to an ack with no cursor",
		whenRefused(ack, "invalid_request", func(x *exchange, refused *answer) *answer {
			if x.json() == nil {
				return refused
			}
			return refusal(http.StatusBadRequest, "invalid_cursor")
		})},
	{"hides-with-404", "", "answers 404 wherever a subscription is not the caller's own, and to the token of a deleted one", func(r *rig) {
		var deleted notebook[bool]
		r.use(after(anySubRoute, func(x *exchange, a *answer) {
			if x.is(unsubscribe) && a.ok() {
				deleted.swap(x.id(), true)
			}
			foreign := a.status == http.StatusForbidden && x.token() != "" && !x.look().ok()
			if foreign || a.status == http.StatusUnauthorized && deleted.get(x.id()) && strings.HasPrefix(x.token(), "wake_") {
				*a = *refusal(http.StatusNotFound, "not_found")
			}
		}))
	}},
	{"forbids-with-403", "", "answers 403 where the reference hides another's subscription with 404",
		whenRefused(anySubRoute, "not_found", func(x *exchange, refused *answer) *answer {
			if _, err := x.rig.config.Store.Subscription(x.Context(), x.id()); err != nil || x.look().ok() {
				return refused
			}
			return refusal(http.StatusForbidden, "forbidden")
		})},
	{"takes-any-predicate-value", "", "accepts a predicate whose value is of the wrong kind, which then matches nothing", repairs(subscribe, func(body object) {
		for _, predicate := range body.child("filter").children("where") {
			_, isNumber := predicate["value"].(json.Number)
			if slices.Contains([]string{"lt", "le", "gt", "ge"}, predicate.text("op")) && predicate.has("value") && !isNumber {
				predicate["op"], predicate["value"] = "in", []any{}
			}
		}
	})},
}
