// Package target checks wake targets: watchers, push receivers, oneshots and agents, written in any language.
//
// Each check starts the target's shell command against a scripted hub of its own. A watcher or receiver gets a
// probe as WAKE_CMD, which reports each start and then does as the check says.
package target

import (
	"github.com/wakespec/wakespec/suite/internal/catalog"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/targetrig"
)

var watcherAndReceiver = []string{"watcher", "receiver"}

// Specs declares the Ginkgo tree of the checks. Importing the package declares nothing.
func Specs() {
	running()
	tokens()
	duplicatePings()
	forgedPings()
	pauses()
	outages()
	leases()
	challenge()
	signatures()
	reading()
	acking()
	oneshot()
	effects()
}

// Checks returns every check of a wake target.
func Checks() []check.Check { return catalog.Of("target") }

// RunProbeIfAsked turns the process into the probe, and never returns, if it was started as one.
// The probe is the WAKE_CMD of a target under test. Call this first in main and in TestMain.
func RunProbeIfAsked() { targetrig.RunProbeIfAsked() }
