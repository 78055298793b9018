package faults

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/signature"
)

var oddCursors = []variant{
	{"opaque-cursors", "", "has cursors that do not sort, and that need escaping in a URL and in JSON", recodes(opaqueCursors(0))},
	{"longest-cursors", "", "has opaque cursors of 256 characters", recodes(opaqueCursors(256))},
	{"cursors-with-gaps", "", "gives cursors as integers, 7 apart", recodes(integerCursors(93, 7))},
	{"falling-cursors", "", "gives cursors as integers that count down from 2^31-1", recodes(integerCursors(1<<31-1, -1))},
}

func recodes(code cursorCode) func(*rig) { return func(r *rig) { r.recodeCursors(code) } }

// A cursorCode is another way to spell the positions of the log.
type cursorCode struct {
	// spell returns a string or an integer.
	spell func(hub.Seq) any
	// guess returns the position that a cursor names if it names any.
	guess func(cursor string) hub.Seq
}

func integerCursors(first, step hub.Seq) cursorCode {
	return cursorCode{
		func(seq hub.Seq) any { return first + step*seq },
		func(cursor string) hub.Seq {
			n, _ := seqOf(cursor)
			return (n - first) / step
		},
	}
}

func prefixedCursors(prefix string) cursorCode {
	return cursorCode{
		func(seq hub.Seq) any { return prefix + cursorOf(seq) },
		func(cursor string) hub.Seq {
			seq, _ := seqOf(strings.TrimPrefix(cursor, prefix))
			return seq
		},
	}
}

// opaqueCursors begin with a hash, so that they do not sort, and hold whatever a URL or JSON has to escape.
func opaqueCursors(length int) cursorCode {
	const awkward = `+/=&?#%41"\<;,~`
	return cursorCode{
		func(seq hub.Seq) any {
			hash := sha256.Sum256([]byte(cursorOf(seq)))
			text := base64.StdEncoding.EncodeToString(hash[:6]) + awkward + strconv.FormatInt(int64(seq), 36)
			return text + strings.Repeat("!", max(length-len(text), 0))
		},
		func(cursor string) hub.Seq {
			_, digits, _ := strings.Cut(strings.TrimRight(cursor, "!"), awkward)
			n, _ := strconv.ParseInt(digits, 36, 64)
			return hub.Seq(n)
		},
	}
}

// readCursors changes every cursor that a client sends.
func (r *rig) readCursors(to func(cursor string) string) {
	r.use(before(anyRead, func(x *exchange) {
		if x.hasParam("after") {
			x.setParam("after", to(x.param("after")))
		}
	}))
	r.use(before(resolve, func(x *exchange) {
		if x.hasParam("cursor") {
			x.setParam("cursor", to(x.param("cursor")))
		}
	}))
	r.use(editRequest(subscribe, func(body object) {
		if cursor := body.text("after"); cursor != "" {
			body["after"] = to(cursor)
		}
	}))
	r.use(editRequest(ack+"|"+skip, func(body object) {
		if cursor := body.text("cursor"); cursor != "" {
			body["cursor"] = to(cursor)
		}
	}))
}

// recodeCursors spells cursors by the code, in both directions.
func (r *rig) recodeCursors(code cursorCode) {
	r.readCursors(func(cursor string) string {
		if seq := code.guess(cursor); seq >= 0 && fmt.Sprint(code.spell(seq)) == cursor {
			return cursorOf(seq)
		}
		return "none"
	})
	respell := func(o object, name string) {
		if seq, ok := seqOf(o.text(name)); ok {
			o[name] = code.spell(seq)
		}
	}
	respellPing := func(ping object) {
		respell(ping, "cursor")
		ping["cursor"] = fmt.Sprint(ping["cursor"])
	}
	r.use(editAnswer(wait, respellPing))
	r.editPushedPings(func(body []byte) []byte {
		ping := asObject(decode(body))
		respellPing(ping)
		return encode(ping)
	})
	r.use(editAnswer(emit, func(receipt object) { respell(receipt, "seq") }))
	r.use(editSubs(func(sub object) {
		respell(sub, "cursor")
		respell(sub.child("parked").child("blocking"), "seq")
	}))
	r.use(editEntries(func(entry object) {
		respell(entry, "from")
		respell(entry, "to")
	}))
	r.use(afterIf(subscribe, isRefusal, func(_ *exchange, a *answer) { a.edit(func(o object) { respell(o, "oldest") }) }))
	r.use(after(anyRead+"|"+deadLetters, func(_ *exchange, a *answer) {
		a.edit(func(page object) {
			respell(page, "cursor")
			respell(page, "oldest")
			for _, event := range eventsIn(page) {
				respell(event, "seq")
			}
		})
	}))
}

// eventsIn returns the events of a page, or of a page of dead letters.
func eventsIn(page object) []object {
	events := page.children("events")
	for _, letter := range page.children("dead_letters") {
		events = append(events, letter.child("event"))
	}
	return events
}

// editPushedPings changes the body of each push, and signs it anew.
func (r *rig) editPushedPings(change func(body []byte) []byte) {
	var secrets notebook[string] // by wake, since a patch may replace the secret while an attempt is on its way
	r.use(afterUpdate(anyRoute, func(was hub.Subscription, s *hub.Subscription) {
		if s.Retry.Wake != "" && s.Webhook == was.Webhook {
			secrets.swap(s.Retry.Wake, s.Webhook.Secret)
		}
	}))
	r.use(beforeOutcall(attemptCall, func(c *outcall) {
		c.body = change(c.body)
		c.signWith(signature.Key(secrets.get(c.Header.Get("Webhook-Id"))))
	}))
}
