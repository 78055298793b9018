package hubrig

import (
	"github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/suite/internal/client"
)

// Aside is a use of the hub for one case among many: see check.T's. It shares the check's connections.
func (h *Hub) Aside() *Hub {
	aside := *h
	aside.T = h.T.Aside()
	aside.Client = client.New(h.Client.Client, h.Slack)
	aside.Client.MaxPause = h.Client.MaxPause
	aside.Client.Observe = aside.Record
	ginkgo.DeferCleanup(func() { aside.Client.CleanUp() })
	return &aside
}
