// Package target checks wake targets: watchers, push receivers and agents, written in any language.
//
// Each check starts the target's shell command against a scripted hub of its own. A watcher or receiver gets a
// probe as WAKE_CMD, which reports each start and then does as the check says.
package target

import (
	"slices"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// Checks returns every check of a wake target.
func Checks() []check.Check {
	return slices.Concat(
		runningChecks(),
		duplicateChecks(),
		forgeryChecks(),
		pauseChecks(),
		outageChecks(),
		leaseChecks(),
		signatureChecks(),
		agentChecks(),
	)
}

// scenario is a check before it is given to a role. Its requirement's id is the role's name, a hyphen and rule.
type scenario struct {
	name, rule, title string
	takes             time.Duration
	when              string
	run               func(*scene)
}

// area makes a check of each scenario for each of the roles.
func area(name string, roles []spec.Profile, scenarios ...scenario) []check.Check {
	var checks []check.Check
	for _, role := range roles {
		for _, s := range scenarios {
			requirement := string(role) + "-" + s.rule
			checks = append(checks, check.Check{
				ID:       "target/" + name + "/" + string(role) + "-" + s.name,
				Title:    s.title,
				Requires: requirement,
				When:     s.when,
				Takes:    max(s.takes, time.Second),
				Run:      func(t *check.T) { s.run(newScene(t, role, requirement)) },
			})
		}
	}
	return checks
}

var (
	watchers  = []spec.Profile{spec.Watcher}
	receivers = []spec.Profile{spec.Receiver}
	both      = []spec.Profile{spec.Watcher, spec.Receiver}
	agents    = []spec.Profile{spec.Agent}
)
