package faults

import (
	"bytes"
	"strings"
)

// leniencyFaults take what a hub may refuse, and then make something else of it.
var leniencyFaults = []variant{
	{"odd-extensions-dropped", "event-attributes-kept", "drops an extension whose name has capitals, and takes the event",
		repairs(emit, func(event object) {
			for name := range event {
				if name != strings.ToLower(name) {
					delete(event, name)
				}
			}
		})},
	{"binary-text-mended", "emit-binary-mode", "replaces the bytes of a text that are no UTF-8, in the binary mode",
		before(emit, func(x *exchange) {
			if x.Header.Get("Ce-Type") != "" && x.Header.Get("Content-Type") == "text/plain" {
				x.body = bytes.ToValidUTF8(x.body, []byte("\ufffd"))
			}
		})},
	{"empty-array-is-object", "malformed-body", "takes [] for {}, as a decoder with one kind of collection does",
		before(subscribe, func(x *exchange) {
			if string(x.body) == "[]" {
				x.body = []byte("{}")
			}
		})},
	{"second-source-kept", "source-confined", "checks the last of two members named source, and keeps both",
		keepsBothSources},
	{"long-reason-cut", "dead-letters-listed", "cuts a skip's reason that is too long", repairs(skip, func(body object) {
		if reason := []rune(body.text("reason")); len(reason) > 1000 {
			body["reason"] = string(reason[:1000])
		}
	})},
	{"no-wake-is-any-wake", "lease-lost", "takes a renewal or a release with no wake for the running lease's",
		before(renew+"|"+release, func(x *exchange) {
			x.edit(func(body object) {
				if !body.has("wake") {
					body["wake"] = x.storedSub().Lease.Wake
				}
			})
		})},
}

// keepsBothSources gets the first one past the reference, which would refuse the pair, under another name.
func keepsBothSources(r *rig) {
	source, hidden := []byte(`"source":`), []byte(`"firstsource":`)
	r.use(before(emit, func(x *exchange) {
		if x.json().has("source") && bytes.Count(x.body, source) == 2 {
			x.body = bytes.Replace(x.body, source, hidden, 1)
		}
	}))
	r.use(after(anyRead, func(_ *exchange, a *answer) { a.body = bytes.ReplaceAll(a.body, hidden, source) }))
}
