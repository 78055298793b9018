package agent

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/internal/child"
)

const sandboxTrialLimit = 10 * time.Second

var (
	// sandboxFailure is how the output of a command begins when its sandbox could not start.
	sandboxFailure = regexp.MustCompile(`^\s*(bwrap: |sandbox-exec: |windows sandbox|` +
		`thread 'main'.* panicked at .*sandbox|error (running landlock|applying .*sandbox))`)
	// sandboxDenial is what a command prints when the sandbox refuses it a file or the network.
	// Codex marks such a command only as failed.
	sandboxDenial = anyOf(
		`read-only file system|operation not permitted|permission denied|access is denied|bad system call`,
		`network is unreachable|could not resolve host|temporary failure in name resolution|\bEAI_AGAIN\b`,
	)
	// sandboxWarning is in the notice with which Codex starts on a system that forbids its sandbox.
	sandboxWarning = regexp.MustCompile(`(?i)sandbox.*user namespaces`)
	// otherSandbox is in an argument that turns the usual sandbox off, or chooses the older one.
	otherSandbox = regexp.MustCompile(`danger-full-access|^--dangerously-bypass-approvals|^--yolo$|landlock`)
)

// tryCodexSandbox runs an empty command in Codex's sandbox, which calls no model. A run's JSON cannot be relied on for
// this: it may leave out a command whose sandbox did not start. Only a known failure is an error, because releases
// differ in how `codex sandbox` is called.
func (p Programs) tryCodexSandbox(arguments []string) error {
	if runtime.GOOS == "windows" || slices.ContainsFunc(arguments, otherSandbox.MatchString) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), sandboxTrialLimit)
	defer cancel()
	output := cappedBuffer{limit: 1 << 20}
	cmd := exec.Command("codex", "sandbox", "--", "/bin/sh", "-c", ":")
	cmd.Env = child.Environment(p.Withheld...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if child.Run(ctx, cmd, nil, stopGrace) == nil {
		return nil
	}
	for line := range strings.Lines(string(output.data)) {
		if sandboxFailure.MatchString(line) {
			return fmt.Errorf("the sandbox of Codex cannot start here, so its runs would do nothing: %w\n"+
				"Mend that, or where this machine is itself a sandbox add `-- --sandbox danger-full-access`",
				failure(strings.TrimSpace(line), false))
		}
	}
	return nil
}
