package targetrig

import (
	"os/exec"
	"strings"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/suite/internal/labels"
)

// HasSignals says whether Terminate works on this system.
const HasSignals = false

// NeedsSignals decorates a spec that calls Terminate.
var NeedsSignals = labels.Condition("signals", "the system can ask a process to stop with SIGTERM")

func startContained(cmd *exec.Cmd) (group *procgroup.Group, sweep func(), err error) {
	group, err = procgroup.Start(cmd)
	return group, group.Kill, err
}

func terminate(int) {}

func descendantsOf(int) []int { return nil }

func commandLine(int) string { return "" }

func (*Target) probeCommand(words ...string) (string, error) {
	return `"` + words[0] + `" ` + strings.Join(words[1:], " "), nil
}
