package hub

import (
	"net/http"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
)

const offersInfo = "the hub offers /info"

func infoChecks() []check.Check {
	return []check.Check{
		define("info/offered", "info-offered", "the hub describes itself to a client with no token", func(h *session) {
			a := h.as("").get("/info")
			Expect(a).To(haveStatus(200), "GET /info with no token")
			Expect(as[event](a).member("spec") != nil).To(be(true), "whether the description has the member spec")
		}),

		define("info/format", "info-format", "the description satisfies its schema", func(h *session) {
			h.onlyIf(h.get("/info").Status == http.StatusOK) // every exchange is validated
		}, when(offersInfo)),

		define("info/long-waits", "wait-long", "the hub holds a wait for 55 s or more", func(h *session) {
			h.onlyIf(h.Hub.MaxWait > 0)
			h.get("/info")
			Expect(h.Hub.MaxWait).To(lastAtLeast(55*time.Second), "max_wait_s")
		}, when(offersInfo)),
	}
}
