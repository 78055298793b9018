package target

import (
	"bytes"
	"os"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/procgroup"
)

// maxOutput bounds how much of the end of a target's output a failure shows.
const maxOutput = 1500

// protocolVariables are set by a check or not at all: the user's own must not lead a target to a real hub.
var protocolVariables = []string{"HUB_URL", "SUB_ID", "WAKE_TOKEN", "WAKE_CMD", "WAIT_TIMEOUT_S", "WAKE_LISTEN", "WAKE_SECRET", "WAKE_PING"}

// process is one start of the target.
type process struct {
	scene *scene
	pid   int
	// printed counts the bytes of its output, of which tail has the last.
	printed int
	tail    []byte
	exited  bool
	status  string
}

// Write takes the target's standard output and error.
func (p *process) Write(data []byte) (int, error) {
	p.scene.update(func() {
		p.printed += len(data)
		p.tail = append(p.tail, data...)
		p.tail = p.tail[max(len(p.tail)-maxOutput, 0):]
	})
	return len(data), nil
}

func (p *process) output() string {
	tail := p.tail
	if p.printed > len(tail) {
		// The first word may be the end of a secret, which would not be recognised and hidden.
		tail = tail[bytes.IndexAny(tail, " \n")+1:]
	}
	if tail = bytes.TrimSpace(tail); len(tail) == 0 {
		return ""
	}
	return "its output ends:\n  " + strings.ReplaceAll(string(tail), "\n", "\n  ")
}

// launch starts the target's command. Nothing that it starts outlives the check.
func (s *scene) launch(variables []string) {
	p := &process{scene: s}
	cmd := procgroup.Shell(s.Targets[s.role])
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(protocolVariables, name)
	}), variables...)
	cmd.Stdout, cmd.Stderr = p, p

	group, sweep, err := startContained(cmd)
	if err != nil {
		s.Inconclusive("start the %s: %v", s.role, err)
	}
	s.Cleanup(sweep)
	p.pid = group.Pid()
	if s.target == nil {
		s.Explain(func() string { return look(s, s.target.output) })
	}
	s.update(func() { s.target = p })
	go func() {
		_ = group.Wait()
		s.update(func() { p.exited, p.status = true, cmd.ProcessState.String() })
	}()
}
