package hub

import (
	"encoding/base64"
	"net/http"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

func bodyChecks() []check.Check {
	return []check.Check{
		define("events/wide-data", "emit-size-floor", "brackets that stand side by side, or in a string, are no deep nesting", func(h *session) {
			h.emit()
			for _, data := range []string{
				"[" + strings.Repeat("[[]],", 1500) + "0]",
				"[" + strings.Repeat(`{"a":{}},`, 1500) + "0]",
				`"\"` + strings.Repeat("[{", 1500) + `"`,
			} {
				Expect(h.post("/events", h.draft(object{"data": raw(data)}))).To(haveStatus(201), "emitting data that begins %s", data[:20])
			}
		}),

		define("events/binary-mode-not-json", "emit-binary-mode", "in the binary mode, a body of another Content-Type is not taken for JSON", func(h *session) {
			emit := func(contentType, body string) event {
				start := h.mark()
				header := http.Header{"Content-Type": {contentType}, "Ce-Specversion": {"1.0"}, "Ce-Type": {h.name()}, "Ce-Source": {h.name()}, "Ce-Id": {contentType}}
				a := h.send(transport.Request{Method: http.MethodPost, Target: "/events", Header: header, Body: []byte(body)})
				Expect(a).To(haveStatus(201), "emitting %s with ce- headers", contentType)
				e := h.find(start, a)
				Expect(e.member("datacontenttype")).To(beJSON(contentType), "datacontenttype, which the binary mode takes from Content-Type")
				return e
			}
			inBase64 := func(body string) string { return base64.StdEncoding.EncodeToString([]byte(body)) }

			if text := emit("text/plain", "42"); text.member("data_base64") != nil { // CloudEvents allows either for text
				Expect(text.member("data_base64")).To(beJSON(inBase64("42")), "data_base64 of the text 42")
			} else {
				Expect(text.Data).To(beJSON("42"), "data of the text 42")
			}
			const bytes = "\x00\xff\x10\x80"
			Expect(emit("application/octet-stream", bytes).member("data_base64")).To(beJSON(inBase64(bytes)), "data_base64 of bytes that are no text")
		}),

		define("robustness/not-json-elsewhere", "malformed-body", "the routes that other profiles add refuse a body that is not JSON", func(h *session) {
			h.onlyIf(h.claims(spec.Economics) || h.claims(spec.Capabilities))
			sub := h.subscribe()
			for _, op := range h.operations() {
				takesBody := op.Method == http.MethodPost || op.Method == http.MethodPatch
				if takesBody && op.Profile != spec.Core {
					path := strings.Replace(op.Path, "/subscriptions/{id}", sub.path, 1)
					Expect(h.do(op.Method, path, `{"a":`)).To(beInvalid(), "%s %s with a body that breaks off", op.Method, op.Path)
				}
			}
			Expect(sub.get()).To(haveStatus(200), "getting the subscription, whose routes these were")
		}, when("the hub has economics or capabilities"), alone),
	}
}
