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
