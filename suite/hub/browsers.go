package hub

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

func browsersSpecs() {
	Describe("browsers", Label("browsers"), func() {
		It("a web page on another site cannot emit", Check("foreign-origin", "foreign-origin"), func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, origin := range []string{"https://wakespec.invalid", "null"} {
				expectPageRefused(hub, http.Header{"Origin": {origin}, "Content-Type": {"text/plain"}})
			}
		})

		It("a web page that rebinds its name to the hub's address cannot emit",
			Check("foreign-host", "foreign-host"), needsOpenHub, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(!hub.Claims(spec.Capabilities))
				expectPageRefused(hub, http.Header{"Host": {"wakespec.invalid"}})
			})
	})
}

func expectPageRefused(hub *Hub, header http.Header) {
	start := hub.Mark()
	a := hub.As("").Send(transport.Request{Method: http.MethodPost,
		Target: "/events", Header: header, Body: Encode(hub.Draft())})
	Expect(a).To(HaveStatus(401, 403), "an emit with no token and the headers %s", Encode(header))
	good := hub.Emit()
	Expect(hub.Logged(start)).To(BeEvents(good), "the log")
}
