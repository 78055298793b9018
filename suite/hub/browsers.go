package hub

import (
	"net/http"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

func browserChecks() []check.Check {
	return []check.Check{
		define("browsers/foreign-origin", "foreign-origin", "a web page on another site cannot emit", func(h *session) {
			for _, origin := range []string{"https://wakespec.invalid", "null"} {
				expectPageRefused(h, http.Header{"Origin": {origin}, "Content-Type": {"text/plain"}})
			}
		}),

		define("browsers/foreign-host", "foreign-host", "a web page that rebinds its name to the hub's address cannot emit", func(h *session) {
			h.onlyIf(!h.claims(spec.Capabilities))
			expectPageRefused(h, http.Header{"Host": {"wakespec.invalid"}})
		}, when("the hub is open")),
	}
}

func expectPageRefused(h *session, header http.Header) {
	start := h.mark()
	a := h.as("").send(transport.Request{Method: http.MethodPost, Target: "/events", Header: header, Body: encode(h.draft())})
	Expect(a).To(haveStatus(401, 403), "an emit with no token and the headers %s", encode(header))
	good := h.emit()
	Expect(h.logged(start)).To(beEvents(good), "the log")
}
