package hub

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// These run alone: if the hub dies, the request that killed it is then certain, and no other check suffers.
func robustnessChecks() []check.Check {
	return []check.Check{
		define("robustness/not-an-object", "malformed-body", "a body that is JSON but no object is refused", func(h *session) {
			expectBodiesRefused(h, func(good string) []string { return []string{"null", "[" + good + "]", "7", `"text"`} })
		}, alone),

		define("robustness/not-utf8", "malformed-body", "a body that is not UTF-8 is refused", func(h *session) {
			start := h.mark()
			for _, bytes := range []string{"\xff", "caf\xe9", "\xe2\x82"} {
				Expect(tryHostile(h, "/events", fmt.Sprintf(`{"type":%q,"data":"%s"}`, h.name(), bytes))).To(beInvalid(), "emitting data with the bytes %q", bytes)
			}
			good := h.emit()
			Expect(h.logged(start)).To(beEvents(good), "the log")
		}, alone),

		define("robustness/not-json", "malformed-body", "a body that is not JSON is refused", func(h *session) {
			expectBodiesRefused(h, func(good string) []string {
				return []string{`{"type":`, good[:len(good)-1], good + good, good + "x", "type=a", good[:len(good)-1] + `,"data":NaN}`}
			})
		}, alone),

		define("robustness/keeps-serving", "keeps-serving", "the hub serves on after malformed, huge and deeply nested requests", func(h *session) {
			sub := h.subscribe()
			deep := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
			other := fmt.Sprintf(`{"type":%q,"data":`, h.name("hostile"))
			for _, request := range [][2]string{
				{"/events", `{"type":`},
				{"/events", ""},
				{"/events", other + deep(30_000) + "}"},
				{"/events", other + strings.Repeat(`{"a":`, 12_000)},
				{"/events", other + strings.Repeat("[", 4<<20)},
				{"/subscriptions", `{"filter":` + deep(30_000) + "}"},
				{sub.path + "/ack", `{"cursor":1e999999999}`},
				{sub.path + "/ack", "\x00\xff\xfe"},
			} {
				tryHostile(h, request[0], request[1])
				Expect(h.post("/events", h.draft())).To(beAccepted(), "a good emit after a bad request")
			}
			for _, target := range []string{"/subscriptions/%00/wait?timeout=0", "/subscriptions/%ff%fe", "/events?limit=1&types=" + h.name() + "&after=%ff"} {
				_, _ = h.try(transport.Request{Method: http.MethodGet, Target: target}, 0)
			}
			Expect(sub.poll()).To(beAPing(), "a wait after the bad requests")
			Expect(len(sub.read())).To(be(8), "the number of good events that can be read")
		}, alone),
	}
}

// tryHostile returns even where the hub drops the connection, unless it has stopped answering altogether.
func tryHostile(h *session, path, body string) *answer {
	a, err := h.try(transport.Request{Method: http.MethodPost, Target: path, Body: []byte(body)}, 0)
	if err != nil {
		h.get("/info")
	}
	return a
}

// expectBodiesRefused spoils a good body of each route that takes one.
func expectBodiesRefused(h *session, spoil func(good string) []string) {
	sub := h.subscribe()
	e := h.emit()
	sub.read()
	for path, good := range sortedMembers(map[string]object{"/events": h.draft(), "/subscriptions": h.request(), sub.path + "/ack": {"cursor": e.Seq}}) {
		for _, body := range spoil(string(encode(good))) {
			Expect(tryHostile(h, path, body)).To(beInvalid(), "POST %s with the body %s", path, body)
		}
	}
	sub.expectPending("after the refusals", e)
}
