package suite

import (
	"context"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/redact"
)

// Connect runs the suite's preflight and then calls use. It serves the tools under suite/, such as explore:
// nothing outside can name its types.
func Connect(ctx context.Context, hub Hub, use func(check.HubEnv, *redact.Set) error) error {
	return withHub(ctx, hub, func(h *hubUnderTest, secrets *redact.Set) error { return use(h.env, secrets) })
}
