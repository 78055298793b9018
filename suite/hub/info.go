package hub

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func infoSpecs() {
	Describe("info", Label("info"), func() {
		It("the hub describes itself to a client with no token",
			Check("offered", "info-offered"), func(ctx SpecContext) {
				hub := Connect(ctx)
				a := hub.As("").Get("/info")
				Expect(a).To(HaveStatus(200), "GET /info with no token")
				Expect(a.Member("spec")).NotTo(BeNil(), "the member spec of the description")
			})

		It("the description satisfies its schema", Check("format", "info-format"), needsInfo, func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.OnlyIf(hub.Get("/info").Status == 200)
			Expect(hub).To(HaveKeptTo("info-format"))
		})

		It("the hub lists each version that it meets", Check("versions", "info-versions"), func(ctx SpecContext) {
			hub := Connect(ctx)
			info := Body[struct{ Specs, Profiles []string }](hub.Get("/info"))
			Expect(info.Specs).To(ContainElements(hub.Versions), "specs")
			if slices.Contains(info.Profiles, "history") || slices.Contains(info.Profiles, "recovery") {
				Expect(info.Profiles).To(ContainElement("economics"), "the profiles, beside one that needs economics")
			}
		})

		It("the hub holds a wait for 55 s or more", Check("long-waits", "wait-long"), needsInfo, func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.OnlyIf(hub.MaxWait > 0)
			hub.Get("/info")
			Expect(hub.MaxWait).To(BeNumerically(">=", 55*time.Second), "max_wait_s")
		})
	})
}
