package hub

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/client"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// A hub may refuse each of these events. One that it takes, it has to keep as it was meant.

func expectKeptIfTaken(hub *Hub) {
	start := hub.Mark()
	for _, odd := range []Object{
		{"id": "tab\tand\x1f", "subject": "line\nbreak"},
		{"Upper": "case"}, {"ratio": 1.5}, {"nested": Object{"a": 1}},
		{"data": nil, "data_base64": "AP8QgA=="}, {"data": 1, "data_base64": nil},
	} {
		a := hub.TryEmit(odd)
		if !a.Succeeded() {
			continue
		}
		e := hub.Find(start, a)
		Expect(Receipt(a).ID).To(Equal(e.ID), "the id in the emit's answer, against the log")
		for name, value := range SortedMembers(odd) {
			if value != nil {
				Expect(e.Member(name)).To(BeJSON(value), "the attribute %s, which the hub took", name)
			}
		}
		start = e.Seq
	}
}

func expectOddBodiesKept(hub *Hub) {
	start := hub.Mark()
	for i, odd := range []struct{ contentType, body, subject string }{
		{"application/json", `1,"another":2`, "s"},
		{"application/json", `{"unclosed":`, "s"},
		{"text/plain", "caf\xe9", "s"},
		{"application/x-www-form-urlencoded", `{"a":1}`, "100%"},
		{"application/x-www-form-urlencoded", "a=1&b=2", "s"},
	} {
		attributes := Object{"id": fmt.Sprint("odd", i), "subject": odd.subject, "seq": "1"}
		a := hub.TryEmitBinary(attributes, odd.body, "Content-Type", odd.contentType)
		if !a.Succeeded() {
			continue
		}
		e := hub.Find(start, a)
		what := fmt.Sprintf("%s with the body %q, which the hub took", odd.contentType, odd.body)
		Expect(e.Member("subject")).To(BeJSON(odd.subject), "the subject of "+what)
		if !carries(e, odd.body) {
			hub.Fail("the data of "+what, "that body as JSON, as text or in base64", Abridged(e.Raw, 0))
		}
		start = e.Seq
	}
}

// expectOddHeadersKept sends what the HTTP binding of CloudEvents decodes, and some of its SDKs leave as it is.
func expectOddHeadersKept(hub *Hub, start Cursor) {
	for i, odd := range []struct{ header, decoded string }{
		{`"a \"b\""`, `a "b"`}, {`"a" or "b"`, `a or b`}, {"a%ffb", "a%ffb"},
	} {
		a := hub.TryEmitBinary(Object{"id": fmt.Sprint("odd", i), "subject": odd.header}, `{}`)
		if !a.Succeeded() {
			continue
		}
		e := hub.Find(start, a)
		start = e.Seq
		subject := client.Decode[string](e.Member("subject"))
		if subject != odd.header && subject != odd.decoded {
			hub.Fail("the subject from the header "+odd.header, "that text, decoded or as it is", subject)
		}
	}
}

// carries reports whether an event has a body in any of the three forms.
func carries(e Event, body string) bool {
	is := func(member string, want any) bool {
		same, _ := BeJSON(want).Match(e.Member(member))
		return same
	}
	if is("data_base64", base64.StdEncoding.EncodeToString([]byte(body))) {
		return true
	}
	if utf8.ValidString(body) {
		return is("data", body) || json.Valid([]byte(body)) && is("data", Raw(body))
	}
	// Such bytes are text only in a character set of the hub's choice, which has some letter for each.
	var text string
	_ = json.Unmarshal(e.Data, &text)
	return utf8.RuneCountInString(text) == len(body) && !strings.ContainsAny(text, "?\ufffd")
}

// expectNoSecondSource names the source twice. A hub that checks one and passes on both leaves the choice to readers.
func expectNoSecondSource(emitter *Hub, own, foreign string) {
	hub := emitter.Operator()
	for _, sources := range List(List(own, foreign), List(foreign, own)) {
		body := fmt.Sprintf(`{"type":%q,"source":%q,"source":%q}`, hub.Name("twice"), sources[0], sources[1])
		sub := hub.Subscribe(hub.Only("twice"))
		if !emitter.Post("/events", body).Succeeded() {
			continue
		}
		for _, e := range sub.Read() {
			Expect(string(e.Raw)).NotTo(ContainSubstring(foreign), "an emitter's event that named two sources")
		}
	}
}
