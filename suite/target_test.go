//go:build unix

package suite_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
	"github.com/wakespec/wakespec/suite/target"
)

// The tests of internal/cli/trials run the checks against the references and their faults.

func checksOf(t *testing.T, config suite.Config) []report.Check { return run(t, config).Checks }

func TestAProgramThatDoesNothingPassesNothing(t *testing.T) {
	for _, command := range []string{"true", "sleep 1000"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			checks := checksOf(t, suite.Config{Slack: 100 * time.Millisecond, Parallel: 16,
				Targets: map[spec.Profile]string{spec.Watcher: command, spec.Receiver: command, spec.Agent: command,
					spec.Oneshot: command, spec.Effects: command}})
			if len(checks) != len(target.Checks()) {
				t.Errorf("%d results for %d checks", len(checks), len(target.Checks()))
			}
			for _, c := range checks {
				if c.Status == report.Pass || c.Status == report.Warn {
					t.Errorf("%s: %s", c.ID, c.Status)
				}
			}
		})
	}
}

func TestNoProcessOutlivesACheck(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil || runtime.GOOS != "linux" {
		t.Skip("only Linux finds a process that has left its group and lost its parent")
	}
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pid")
	escape := textsafe.ShellCommand("setsid", "sh", "-c", `echo $$ >"$0.new"; mv "$0.new" "$0"; exec sleep 1000`, file)
	run(t, suite.Config{Focus: "^target/reading/agent-works$", Slack: time.Minute,
		Targets: map[spec.Profile]string{spec.Agent: "(" + escape + " &); until [ -e " + textsafe.ShellWord(file) + " ]; do sleep 0.05; done"}})
	text, _ := os.ReadFile(file)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		t.Fatalf("the target did not run: %v", err)
	}
	if syscall.Kill(pid, syscall.SIGKILL) == nil {
		t.Error("a process of the target was still there")
	}
}

func TestTheUsersOwnHubIsKeptFromATarget(t *testing.T) {
	t.Setenv("HUB_URL", "the-users-hub")
	t.Setenv("KEPT", "the-users-setting")
	checks := checksOf(t, suite.Config{Focus: "^target/reading/agent-works$", Targets: map[spec.Profile]string{spec.Agent: `echo "[$HUB_URL] [$KEPT] [$WAKE_TOKEN]"`}})
	if message := checks[0].Message; !strings.Contains(message, "[] [the-users-setting]") || strings.Contains(message, "tok_") {
		t.Errorf("want the target's output with no hub and no token:\n%s", message)
	}
}

func TestTheGuidesWatcherPasses(t *testing.T) {
	// A version manager's shim can cost more than Python itself.
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		t.Skip("no python3")
	}
	t.Parallel()
	for _, c := range checksOf(t, suite.Config{
		Targets: map[spec.Profile]string{spec.Watcher: textsafe.ShellCommand(string(python), "../docs/examples/watcher.py")}}) {
		if c.Status != report.Pass {
			t.Errorf("%s: %s\n%s", c.ID, c.Status, c.Message)
		}
	}
}
