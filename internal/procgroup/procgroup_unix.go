//go:build unix

package procgroup

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// Shell returns a command that runs line in the system's shell.
func Shell(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

// tie leaves a shell in the group that kills it when standard input ends. The kernel's signal on a parent's death
// would reach the leader alone.
const tie = `exec 3<&0 </dev/null; ( (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & ); exec 3<&-; `

// StartTied runs a shell line in a group that ends when this process does, even by SIGKILL.
func StartTied(line string, output io.Writer) (*Group, error) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd := Shell(tie + line)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, output
	g, err := Start(cmd)
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	g.lifeline = lifeline
	return g, nil
}

func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func terminate(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGTERM) }

func kill(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }

func running(leader *os.Process) bool {
	if syscall.Kill(-leader.Pid, 0) != nil {
		return false
	}
	// In a container nothing may reap orphans, and a zombie still takes signals.
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path)
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]) // state, parent, group, ...
		if len(fields) > 2 && string(fields[2]) == strconv.Itoa(leader.Pid) && string(fields[0]) != "Z" {
			return true
		}
	}
	return len(stats) == 0
}
