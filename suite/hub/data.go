package hub

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

const (
	leastEventBytes = 64 << 10
	// largestEventBytes bounds what a run adds to the log, and largestRequestBytes what it sends to be refused.
	largestEventBytes   = 4 << 20
	largestRequestBytes = 64 << 20
)

func dataChecks() []check.Check {
	return []check.Check{
		define("events/data-values", "data-intact", "data of every JSON kind reads back the same", func(h *session) {
			for _, data := range []string{`{"a":[1,{"b":null}],"":{},"type":"x"}`, `[]`, `false`, `0`, `""`, `"{\"not\":\"parsed\"}"`} {
				expectData(h, data)
			}
			for _, without := range []object{{}, {"data": nil}} {
				if data := h.readBack(h.draft(without)).Data; data != nil {
					Expect(data).To(beJSON(nil), "data that was absent or null")
				}
			}
			Expect(h.readBack(h.draft(object{"data_base64": "AP8QgA=="})).member("data_base64")).To(beJSON("AP8QgA=="), "data_base64")
		}),

		define("events/data-digits", "data-intact", "numbers keep every digit", func(h *session) {
			for _, data := range []string{`9007199254740993`, `{"n":[-123456789012345678901234567890,0.1234567890123456789012345,1.5e300]}`} {
				expectData(h, data)
			}
		}),

		define("events/data-characters", "data-intact", "strings keep every character", func(h *session) {
			expectData(h, `{"é €":"😀 \ud83d\ude00 \u0000 \n\t\"\\ <b>&' \u2028 e\u0301 \ufeff  "}`)
			expectData(h, "\"e\u0301 \u212b \ufb01 \ufeff \ufffd\"") // unescaped, and in no normal form
		}),

		define("events/data-split-character", "data-intact", "a character that is split between two TCP writes stays whole", func(h *session) {
			start := h.mark()
			body := encode(h.draft(object{"data": "a€b"}))
			a := h.send(transport.Request{Method: http.MethodPost, Target: "/events", Body: body, SplitAt: bytes.Index(body, []byte("€")) + 1})
			Expect(h.find(start, a).Data).To(beJSON("a€b"), "data")
		}, takes(0.1)),

		define("events/data-long-text", "data-intact", "a long text of three-byte characters stays whole", func(h *session) {
			// Read buffers end at some power of two, and with three paddings one of those ends is inside a character.
			for padding := range 3 {
				start := h.mark()
				text := strings.Repeat("x", padding) + strings.Repeat("€", 30_000)
				a, err := h.try(transport.Request{Method: http.MethodPost, Target: "/events", Body: encode(h.draft(object{"data": text}))}, 0)
				if err != nil || a.Status == http.StatusRequestEntityTooLarge {
					text = text[:padding+60_000]
					a = h.post("/events", h.draft(object{"data": text}))
				}
				Expect(h.find(start, a.need("emit-size-floor", http.StatusCreated)).Data).To(beJSON(text), "data")
			}
		}),

		define("events/size-floor", "emit-size-floor", "an event of 64 KiB, and one that nests 32 levels, is accepted", func(h *session) {
			h.emit()
			Expect(h.post("/events", eventOfSize(h, leastEventBytes))).To(beAccepted(), "emitting a body of 65536 bytes")
			nested := strings.Repeat(`{"a":[`, 16) + strings.Repeat(`]}`, 16)
			Expect(h.post("/events", h.draft(object{"data": raw(nested)}))).To(beAccepted(), "emitting data that nests 32 levels")
		}),

		define("events/stated-size", "emit-size-floor", "an event as large as the hub says it takes is accepted", func(h *session) {
			h.onlyIf(h.Hub.MaxEventBytes > 0)
			h.emit()
			size := min(h.Hub.MaxEventBytes, largestEventBytes)
			Expect(h.post("/events", eventOfSize(h, size))).To(beAccepted(), "emitting a body of %d bytes", size)
		}, when(offersInfo), alone),

		define("events/too-large", "emit-too-large", "an event over the hub's limit is refused", func(h *session) {
			h.onlyIf(h.Hub.MaxEventBytes > 0 && h.Hub.MaxEventBytes <= largestRequestBytes)
			start := h.mark()
			request := transport.Request{Method: http.MethodPost, Target: "/events", Body: []byte(eventOfSize(h, h.Hub.MaxEventBytes+1))}
			a, err := h.try(request, 0)
			if err != nil {
				// A hub that answers and closes while we still write may reset the connection. So let it answer first.
				request.Header = http.Header{"Expect": {"100-continue"}}
				a = h.send(request)
			}
			Expect(a).To(beRefused(413, "too_large"), "emitting a body of %d bytes", len(request.Body))
			// The hub may cut the connection while we still write, so only a success counts against it.
			request.Chunked = true
			if a, _ := h.try(request, 0); a.Status/100 == 2 {
				Expect(a).To(beRefused(413, "too_large"), "emitting that body in chunks, with no Content-Length")
			}
			good := h.emit()
			Expect(h.logged(start)).To(beEvents(good), "the log")
		}, when("the hub states a max_event_bytes of at most 64 MiB"), alone),
	}
}

func expectData(h *session, data string) {
	e := h.readBack(fmt.Sprintf(`{"type":%q,"data":%s}`, h.name(), data))
	Expect(e.Data).To(beJSON(raw(data)), "data")
}

func eventOfSize(h *session, size int) string {
	head := fmt.Sprintf(`{"type":%q,"data":"`, h.name())
	return head + strings.Repeat("x", size-len(head)-len(`"}`)) + `"}`
}
