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
	if group, err = procgroup.Start(cmd); err != nil {
		return nil, nil, err
	}
	return group, group.Kill, nil
}

func terminate(int) {}

func descendantsOf(int) []int { return nil }

func commandLine(int) string { return "" }

func (*probes) command(_ string, words ...string) (string, error) {
	return `"` + words[0] + `" ` + strings.Join(words[1:], " "), nil
}
