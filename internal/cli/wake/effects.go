package wake

import (
	"fmt"

	"github.com/wakespec/wakespec/reference/agent"
)

// addEffects has a built-in agent post each event that it has handled, if the environment says where.
func addEffects(a *agent.Agent) (err error) {
	target := flagOrEnv("", "WAKE_EFFECT_URL")
	if target == "" {
		return nil
	}
	if a.Handle, err = agent.WithEffects(target, a.Handle); err != nil {
		return fmt.Errorf("WAKE_EFFECT_URL: %w", err)
	}
	return nil
}
