// Package suite tests a hub or a wake target against the wake standard, as a black box.
//
// Checks run in copies of the calling program, so main, or TestMain, has to call RunWorkerIfAsked first.
// They are Ginkgo specs, but only those copies declare them: a Ginkgo suite of the caller's own is left as it is.
package suite

//go:generate go test . -run TestOpenAPIVersion -update
//go:generate go test . -run TestCatalog -update
//go:generate go test . -run TestStoredList -update

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/wakespec/wakespec/suite/hub"
	"github.com/wakespec/wakespec/suite/internal/catalog"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/redact"
	"github.com/wakespec/wakespec/suite/internal/runner"
	"github.com/wakespec/wakespec/suite/internal/worker"
	"github.com/wakespec/wakespec/suite/report"
	"github.com/wakespec/wakespec/suite/target"
)

// hooked shows that a copy of this program will act as a worker, and not start a run of its own without end.
var hooked atomic.Bool

// RunWorkerIfAsked returns at once, unless Run started this process to do a part of its work.
// Then it does that and exits.
func RunWorkerIfAsked() {
	target.RunProbeIfAsked()
	if worker.Asked() {
		worker.Serve(map[string]func(){"hub": hub.Specs, "target": target.Specs})
		os.Exit(0)
	}
	hooked.Store(true)
}

// Run tests what the configuration names. An error is one diagnosis of why nothing could be tested.
// If ctx ends after the checks have begun, the report marks the rest as not run.
func Run(ctx context.Context, config Config) (*report.Report, error) {
	if !hooked.Load() {
		return nil, errors.New("call suite.RunWorkerIfAsked first in main or TestMain")
	}
	return runner.Run(ctx, config.forRunner())
}

// CheckInfo describes one check.
type CheckInfo struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Requirement is the id of the one that it tests, and gives it its level and profile.
	Requirement string `json:"requirement"`
	// Condition says when the check applies, if a complete run may leave it out.
	Condition string `json:"condition,omitempty"`
}

// Checks lists every check of the suite, area by area.
func Checks() []CheckInfo {
	var infos []CheckInfo
	for _, c := range catalog.All() {
		infos = append(infos, CheckInfo{ID: c.ID, Title: c.Title, Requirement: c.Requires, Condition: c.Condition()})
	}
	return infos
}

// StartSoak leaves a subscription with pending events on a hub, and records them in a file that only its owner can
// read. A Run with Config.SoakFile verifies them, as often as you like; after seven days that is evidence of a
// week's absence.
func StartSoak(ctx context.Context, hub Hub, file string) error {
	return runner.StartSoak(ctx, runner.Hub(hub), file)
}

// EndSoak deletes the subscription that StartSoak left, and then its file.
func EndSoak(ctx context.Context, hub Hub, file string) error {
	return runner.EndSoak(ctx, runner.Hub(hub), file)
}

// SoakHub returns the URL of the hub on which a soak was started.
func SoakHub(file string) (string, error) { return runner.SoakHub(file) }

// Clean deletes the subscriptions and keys that any run has left on a hub, or is still using, and returns their paths.
// It leaves a soak alone. With dryRun it only finds them.
func Clean(ctx context.Context, hub Hub, dryRun bool) (paths []string, err error) {
	return runner.Clean(ctx, runner.Hub(hub), dryRun)
}

// Connect runs the suite's preflight and then calls use. It serves the tools under suite/, such as explore:
// nothing outside can name its types.
func Connect(ctx context.Context, hub Hub, use func(check.HubEnv, *redact.Set) error) error {
	return runner.Connect(ctx, runner.Hub(hub), use)
}
