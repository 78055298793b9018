package targetrig

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/launch"
)

// maxOutput bounds how much of the end of a target's output a failure shows.
const maxOutput = 1500

// protocolVariables are set by a check or not at all: the user's own must not lead a target to a real hub.
var protocolVariables = []string{
	"HUB_URL", "SUB_ID", "WAKE_TOKEN", "WAKE_CMD", "WAIT_TIMEOUT_S", "WAKE_LISTEN", "WAKE_SECRET", "WAKE_PING",
	"WAKE_SUBSCRIBER_KEY", "WAKE_EMITTER_KEY", "WAKE_EFFECT_URL", "WAKE_RECEIVER_KEY",
}

// process is one start of the target.
type process struct {
	pid    int
	output launch.Tail
	// status is empty until it has exited.
	status   string
	exitCode int
	// kill ends it and all that it has started.
	kill func()
}

// launch starts the target's command. Nothing that it starts outlives the check.
func (r *rig) launch(variables []string) {
	p := &process{}
	cmd := procgroup.Shell(r.Targets[spec.Profile(r.role)])
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(protocolVariables, name)
	}), variables...)
	cmd.Stdout, cmd.Stderr = &p.output, &p.output

	group, sweep, err := startContained(cmd)
	if err != nil {
		r.Inconclusive("start the %s: %v", r.role, err)
	}
	p.kill = sync.OnceFunc(sweep)
	ginkgo.DeferCleanup(p.kill)
	p.pid = group.Pid()
	if r.process == nil {
		r.Explain(r.lastOutput)
	}
	r.process = p
	go func() {
		_ = group.Wait()
		r.update(func() { p.status, p.exitCode = howItEnded(cmd.ProcessState), cmd.ProcessState.ExitCode() })
	}()
}

func howItEnded(state *os.ProcessState) string {
	if state.Exited() {
		return fmt.Sprint("it exited with status ", state.ExitCode())
	}
	return "it was ended by a " + state.String()
}

func (r *rig) lastOutput() string {
	text := r.process.output.LastWords(maxOutput)
	if text == "" {
		return ""
	}
	return "its output ends:\n  " + strings.ReplaceAll(text, "\n", "\n  ")
}

// Exited reports whether the target has.
func (r *rig) Exited() bool { return locked(r, func() bool { return r.process.status != "" }) }

// ExitCode is that of a target which has exited, or -1 if a signal ended it.
func (t *Target) ExitCode() int { return locked(t.rig, func() int { return t.process.exitCode }) }

// Printed counts the bytes of the target's standard output and error.
func (t *Target) Printed() int { return t.process.output.Written() }

// CommandLines returns those by which the target started the run. A watcher in shell may well have others that
// hold a ping's content, as when curl sends the wake to the hub.
func (t *Target) CommandLines(run *Run) []string {
	lines := []string{strings.Join(run.Arguments, " ")}
	for _, pid := range descendantsOf(t.process.pid) {
		lines = append(lines, commandLine(pid))
	}
	return slices.DeleteFunc(lines, func(line string) bool {
		return !strings.Contains(line, probeArgument) && !strings.Contains(line, t.Dir+"/the probe")
	})
}

var shellOfRun = regexp.MustCompile(`^\S*sh -\w*c .*the probe\.sh`)

// Terminate sends SIGTERM to the target and to any wrapper around it, but not to the run: that is the target's job.
// The function returned reports whether any of them is still there.
func (t *Target) Terminate(run *Run) (running func() bool) {
	pids := []int{t.process.pid}
	for _, pid := range descendantsOf(t.process.pid) {
		if slices.Contains(descendantsOf(pid), run.PID) && !shellOfRun.MatchString(commandLine(pid)) {
			pids = append(pids, pid)
		}
	}
	for _, pid := range pids {
		terminate(pid)
	}
	return func() bool { return slices.ContainsFunc(pids, func(pid int) bool { return commandLine(pid) != "" }) }
}
