// Package check makes a Ginkgo spec into a check: a test of one requirement, which keeps the evidence for its result.
//
// Ginkgo knows passed, failed and skipped. A verdict needs more, because a spec may also fail for a reason that says
// nothing about its own requirement. So each spec has a T, which records how it ended and what it sent.
package check

import (
	"strings"
	"time"
)

// Check describes one spec. Its level and profile are those of its requirement.
type Check struct {
	// ID is <role>/<area>/<name>, where the role is "hub" or "target". It never changes.
	ID string `json:"id"`
	// Title says what holds when the check passes.
	Title string `json:"title"`
	// Requires is the id of the requirement.
	Requires string `json:"requires"`
	// When states the condition under which the check applies, if it has one.
	// Only such a check may call NotApplicable.
	When string `json:"when,omitempty"`
	// Takes is about how long the check sleeps. The slowest start first, and the time limit grows by it.
	Takes time.Duration `json:"takes_ns,omitempty"`
	// Alone keeps other hub checks away, for one that moves the clock, restarts the hub or may crash it.
	Alone bool `json:"alone,omitempty"`
	// Quiet keeps the checks of wake targets away too, for one that aims at a window of milliseconds.
	Quiet bool `json:"quiet,omitempty"`
	// Strains gives the check far more time in a run with --hostile or --fill.
	Strains bool `json:"strains,omitempty"`
	// Long checks run only with --long.
	Long bool `json:"long,omitempty"`
}

// Parts splits the id.
func (c Check) Parts() (role, area, name string) {
	role, rest, _ := strings.Cut(c.ID, "/")
	area, name, _ = strings.Cut(rest, "/")
	return role, area, name
}

// OfHub reports whether the check tests a hub rather than a wake target.
func (c Check) OfHub() bool { return strings.HasPrefix(c.ID, "hub/") }

// Condition says when the check applies, if a complete run may leave it out.
func (c Check) Condition() string {
	switch {
	case !c.Long:
		return c.When
	case c.When == "":
		return "the run has --long"
	}
	return "the run has --long and " + c.When
}

// slacksPerCheck bounds a whole check, which may wait for many things in turn.
const slacksPerCheck = 12

// Limit is how long the check may take before it is given up.
func (c Check) Limit(env Env) time.Duration {
	return 2*c.Takes + slacksPerCheck*env.Slack + env.Allowance.ExtraTime
}
