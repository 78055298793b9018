package faults

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

const takesBody = emit + "|" + subscribe + "|" + ack

var answerFaults = []variant{
	{"answers-as-text", "json-answers", "labels its JSON as text/plain", after(anyRoute, func(_ *exchange, a *answer) {
		if a.ok() && len(a.body) > 0 {
			a.header.Set("Content-Type", "text/plain; charset=utf-8")
		}
	})},
	{"unlabelled-ping", "json-answers", "sends the headers of a wait before it knows that there will be a ping",
		afterIf(wait, hasStatus(http.StatusOK), func(_ *exchange, a *answer) { a.header["Content-Type"] = nil })},
	{"emit-answers-202", "documented-statuses", "answers an emit with 202 Accepted", changesStatus(emit, http.StatusCreated, http.StatusAccepted)},
	{"hangs-up-on-emits", "documented-statuses", "closes the connection of every emit, and serves on",
		intercept(emit, func(*exchange) *answer { panic(http.ErrAbortHandler) })},
	{"json-label-required", "any-content-type", "refuses a body that is not labelled as JSON", refuses(takesBody, func(x *exchange) bool {
		return !strings.Contains(x.Header.Get("Content-Type"), "json") && x.Header.Get("Ce-Type") == ""
	})},
	{"slow-sweeper", "timers-punctual", "ends a wait 2 s after its timeout", holdTimeoutsFor(2 * time.Second)},
	{"slow-limit-sweeper", "timers-punctual", "is 2 s late with the wake of a held wait that has a limit to pass",
		intercept(wait, func(x *exchange) *answer {
			limited := x.timeout() > 0 && x.pendingNow() > 0 && hasTimedLimit(x.storedSub())
			a := x.forward()
			if limited && a.status == http.StatusOK {
				delay.Sleep(x.Context(), 2*time.Second)
			}
			return a
		})},
	{"cacheable-pages", "no-store", "lets a proxy cache a page of events",
		after(anyRead, func(_ *exchange, a *answer) { a.header.Del("Cache-Control") })},
	{"cacheable-pings", "no-store", "lets a proxy replay a ping", cacheableWaits(http.StatusOK)},
	{"cacheable-204", "no-store", "lets a proxy replay the 204 of a wait", cacheableWaits(http.StatusNoContent)},
	{"plain-errors", "error-format", "explains a refusal in plain text", afterIf(anyRoute, isRefusal, func(_ *exchange, a *answer) {
		a.header.Set("Content-Type", "text/plain")
		a.body = []byte(a.json().text("error"))
	})},
	{"framework-404", "error-format", "leaves a route that it lacks to its framework, which answers with a page",
		afterIf(anyRoute, hasStatus(http.StatusNotFound), func(x *exchange, a *answer) {
			if !x.is(anyPath) {
				*a = *htmlPage(http.StatusNotFound)
			}
		})},
	{"errors-without-code", "error-format", "gives a refusal no code", editsErrors(func(e object) { delete(e, "code") })},
	{"errors-with-message", "error-format", "calls the text of a refusal message, not error", editsErrors(func(e object) {
		e["message"] = e["error"]
		delete(e, "error")
	})},
	{"one-error-code", "error-format", "gives every refusal the code invalid_request", editsErrors(func(e object) { e["code"] = "invalid_request" })},
	{"any-origin", "foreign-origin", "is open, also to the pages of other sites", func(r *rig) {
		r.open()
		r.use(before(anyRoute, func(x *exchange) { x.Header.Del("Origin") }))
	}},
	{"any-host", "foreign-host", "is open, also to a page that rebinds its name to this address", func(r *rig) {
		r.open()
		r.use(intercept(anyRoute, func(x *exchange) *answer {
			if a := x.forward(); a.status != http.StatusForbidden || x.Header.Get("Origin") != "" {
				return a
			}
			x.Host = "localhost"
			return x.forward()
		}))
	}},
}

// holdTimeoutsFor delays the 204 of every wait that was held.
func holdTimeoutsFor(late time.Duration) func(*rig) {
	return after(wait, func(x *exchange, a *answer) {
		if a.status == http.StatusNoContent && x.timeout() > 0 {
			delay.Sleep(x.Context(), late)
		}
	})
}

func hasTimedLimit(s hub.Subscription) bool {
	return s.BatchWindowS > 0 || s.MinIntervalS > 0 || hasLease(s) || hasSpentBudget(s)
}

func cacheableWaits(status int) func(*rig) {
	return afterIf(wait, hasStatus(status), func(_ *exchange, a *answer) { a.header.Del("Cache-Control") })
}

func editsErrors(change func(object)) func(*rig) {
	return afterIf(anyRoute, isRefusal, func(_ *exchange, a *answer) { a.edit(change) })
}

var badInputFaults = []variant{
	{"null-body-500", "malformed-body", "fails with 500 on the body null",
		whenRefused(takesBody, "invalid_request", func(x *exchange, refused *answer) *answer {
			if string(x.body) == "null" {
				return reply(http.StatusInternalServerError, object{"error": "cannot read properties of null"})
			}
			return refused
		})},
	{"bad-utf8-replaced", "malformed-body", "replaces bytes that are not UTF-8 and goes on",
		before(takesBody, func(x *exchange) {
			if x.Header.Get("Ce-Type") == "" {
				x.body = bytes.ToValidUTF8(x.body, []byte("\ufffd"))
			}
		})},
	{"trailing-text-ignored", "malformed-body", "stops reading a body after its first JSON value",
		whenRefused(takesBody, "invalid_request", func(x *exchange, refused *answer) *answer {
			var first json.RawMessage
			if json.NewDecoder(bytes.NewReader(x.body)).Decode(&first) != nil {
				return refused
			}
			x.body = first
			return x.forward()
		})},
	{"bad-json-subscribes-to-all", "malformed-body", "takes a subscription that it cannot parse for an empty one",
		before(subscribe, func(x *exchange) {
			if !json.Valid(x.body) {
				x.body = []byte("{}")
			}
		})},
	{"bad-json-patches-nothing", "malformed-body", "takes a patch that it cannot parse for an empty one",
		before(patchSub, func(x *exchange) {
			if !json.Valid(x.body) {
				x.body = []byte("{}")
			}
		})},
	{"cut-ack-accepted", "malformed-body", "stops reading an ack once it has the cursor, though the body breaks off",
		before(ack, func(x *exchange) {
			if cursor := gjson.GetBytes(x.body, "cursor"); cursor.Exists() && !json.Valid(x.body) {
				x.body = encode(object{"cursor": cursor.String()})
			}
		})},
	{"dies-on-bad-json", "keeps-serving", "dies of a body that breaks off", diesOf(func(x *exchange) bool {
		return len(x.body) > 0 && !json.Valid(x.body) && x.Header.Get("Ce-Type") == ""
	})},
	{"dies-on-deep-json", "keeps-serving", "overflows its stack on deeply nested JSON", diesOf(func(x *exchange) bool { return jsontext.Depth(x.body) > 10_000 })},
	{"dies-on-bad-escape", "keeps-serving", "dies of a path whose escapes are not UTF-8",
		diesOf(func(x *exchange) bool { return strings.ToValidUTF8(x.URL.Path, "") != x.URL.Path })},
}

// diesOf cuts every connection from the fatal request on.
func diesOf(fatal func(*exchange) bool) func(*rig) {
	return func(r *rig) {
		var dead atomic.Bool
		r.use(intercept(anyRoute, func(x *exchange) *answer {
			if fatal(x) {
				dead.Store(true)
			}
			if !dead.Load() {
				if a := x.forward(); !dead.Load() {
					return a
				}
			}
			panic(http.ErrAbortHandler)
		}))
	}
}

var cursorFaults = []variant{
	{"huge-integer-cursors", "cursor-format", "gives cursors as 64-bit integers", func(r *rig) { r.recodeCursors(integerCursors(1<<53, 1)) }},
	{"cursors-with-spaces", "cursor-format", "has a space in its cursors", func(r *rig) { r.recodeCursors(prefixedCursors("log 1 at ")) }},
	{"padded-log-seq", "cursor-stable", "pads a seq with zeros in a page but not in the answer to an emit", func(r *rig) {
		r.use(editEvents(func(event object) { event["seq"] = fmt.Sprintf("%012s", event.text("seq")) }))
		r.readCursors(unpadded)
	}},
	{"padded-ping-cursor", "cursor-stable", "pads the cursor of a ping with zeros", func(r *rig) {
		r.use(editAnswer(wait, func(ping object) { ping["cursor"] = fmt.Sprintf("%012s", ping.text("cursor")) }))
		r.readCursors(unpadded)
	}},
	{"garbage-ack-accepted", "cursor-malformed", "answers 200 to an ack of abc",
		whenRefused(ack, "invalid_cursor", func(x *exchange, refused *answer) *answer {
			if _, wellFormed := seqOf(x.json().text("cursor")); wellFormed {
				return refused
			}
			return x.look()
		})},
	{"garbage-after-is-caught-up", "cursor-malformed", "answers a read after an unknown cursor with an empty page", readsBadCursorAs(anyRead, false, true)},
	{"garbage-after-is-start", "cursor-malformed", "reads a subscription from its cursor where after is malformed", readsBadCursorAs(readPending, false, false)},
	{"cursor-read-as-far-as-digits", "cursor-malformed", "reads a cursor as far as it is a number, so that 12abc is 12", func(r *rig) {
		r.readCursors(func(cursor string) string {
			if digits := len(cursor) - len(strings.TrimLeft(cursor, "0123456789")); digits > 0 {
				return cursor[:digits]
			}
			return cursor
		})
	}},
	{"ack-beyond-end", "cursor-beyond-end", "takes an ack beyond the end of the log, and never delivers the events up to there", acksBeyondEnd(false)},
	{"ack-clamped-to-end", "cursor-beyond-end", "takes an ack beyond the end of the log for one of its end", acksBeyondEnd(true)},
	{"read-beyond-end-is-caught-up", "cursor-beyond-end", "answers a log read beyond the end with an empty page", readsBadCursorAs(readLog, true, true)},
	{"pending-beyond-end-is-caught-up", "cursor-beyond-end", "answers a subscription's read beyond the end with an empty page", readsBadCursorAs(readPending, true, true)},
}

func unpadded(cursor string) string {
	if n, err := strconv.ParseUint(cursor, 10, 63); err == nil && len(cursor) == 12 {
		return cursorOf(hub.Seq(n))
	}
	return cursor
}

// readsBadCursorAs takes an after that is beyond the end, or else one that is malformed, for the end of the log or for none.
func readsBadCursorAs(on route, beyondEnd, asEnd bool) func(*rig) {
	return whenRefused(on, "invalid_cursor", func(x *exchange, refused *answer) *answer {
		if _, wellFormed := seqOf(x.param("after")); wellFormed != beyondEnd {
			return refused
		} else if asEnd {
			return reply(http.StatusOK, object{"events": []any{}, "cursor": cursorOf(x.endOfLog()), "has_more": false})
		}
		x.setParam("after")
		return x.forward()
	})
}

func acksBeyondEnd(clamped bool) func(*rig) {
	return whenRefused(ack, "invalid_cursor", func(x *exchange, refused *answer) *answer {
		to, wellFormed := seqOf(x.json().text("cursor"))
		if !wellFormed {
			return refused
		} else if clamped {
			to = x.endOfLog()
		}
		x.setCursor(to)
		return x.look()
	})
}

var infoFaults = []variant{
	{"no-info", "info-offered", "offers core alone, and does not describe itself", func(r *rig) {
		coreOnly(r)
		r.config.TestClock = false
		r.use(intercept(getInfo, func(*exchange) *answer { return refusal(http.StatusNotFound, "not_found") }))
	}},
	{"info-needs-token", "info-offered", "describes itself only to a client with a token",
		intercept(getInfo, func(x *exchange) *answer {
			if x.token() == "" {
				return x.another(http.MethodGet, "/keys", nil).forward()
			}
			return x.forward()
		})},
	{"info-without-limits", "info-format", "does not state its limits", editAnswer(getInfo, func(info object) { delete(info, "limits") })},
	{"info-without-core", "info-format", "lists only the profiles beyond core", editAnswer(getInfo, func(info object) { unclaim(info, "core") })},
	{"push-without-economics", "info-format", "claims push but not economics", editAnswer(getInfo, func(info object) { unclaim(info, "economics") })},
	{"info-in-kilobytes", "info-format", "states max_event_bytes in KiB", editAnswer(getInfo, func(info object) {
		info.child("limits")["max_event_bytes"] = info.child("limits").number("max_event_bytes") / 1024
	})},
	{"short-max-wait", "wait-long", "holds a wait for 30 s at most", func(r *rig) { r.config.MaxWait = 30 * time.Second }},
}

func unclaim(info object, profile string) {
	info["profiles"] = slices.DeleteFunc(info.list("profiles"), func(p any) bool { return p == profile })
}
