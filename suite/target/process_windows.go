package target

import (
	"os/exec"
	"strings"

	"github.com/wakespec/wakespec/internal/procgroup"
)

const signalCondition = "the system can ask a process to stop with SIGTERM"

func startContained(cmd *exec.Cmd) (group *procgroup.Group, sweep func(), err error) {
	if group, err = procgroup.Start(cmd); err != nil {
		return nil, nil, err
	}
	return group, group.Kill, nil
}

func terminate(int) {}

func descendantsOf(int) []int { return nil }

func commandLine(int) string { return "" }

func (s *scene) probeCommand(words ...string) (string, error) {
	return `"` + words[0] + `" ` + strings.Join(words[1:], " "), nil
}
