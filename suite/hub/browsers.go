package hub

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func browsersSpecs() {
	Describe("browsers", Label("browsers"), func() {
		It("a web page on another site cannot emit", Check("foreign-origin", "foreign-origin"), func(ctx SpecContext) {
			hub := Connect(ctx)
			expectPageRefused(hub, "Origin", "https://wakespec.invalid", "Content-Type", "text/plain")
			expectPageRefused(hub, "Origin", "null", "Content-Type", "text/plain")
			malformed := hub.As("").Send(EmitRequest(hub.Draft(), "Origin", "http://["))
			Expect(malformed).To(HaveStatus(400, 401, 403), "an emit with no token and an Origin that is no URL")
		})

		It("a web page that rebinds its name to the hub's address cannot emit",
			Check("foreign-host", "foreign-host"), needsOpenHub, func(ctx SpecContext) {
				expectPageRefused(Connect(ctx), "Host", "wakespec.invalid")
			})
	})
}

func expectPageRefused(hub *Hub, header ...string) {
	start := hub.Mark()
	request := EmitRequest(hub.Draft(), header...)
	Expect(hub.As("").Send(request)).To(HaveStatus(401, 403), "an emit with no token and the headers %q", header)
	good := hub.Emit()
	Expect(hub.Logged(start)).To(BeEvents(good), "the log")
}
