//go:build unix

package procgroup

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// Shell returns a command that runs line in the system's shell.
func Shell(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func terminate(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGTERM) }

func kill(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }

// EndWithUs has the group killed when this process ends, even by SIGKILL. A shell does that once its input closes:
// the kernel's signal on a parent's death would reach the leader alone.
func (g *Group) EndWithUs() error {
	cmd := Shell("read -r _; kill -9 -" + strconv.Itoa(g.Pid()))
	_, err := cmd.StdinPipe() // held open by cmd
	if err == nil {
		g.guard, err = Start(cmd)
	}
	return err
}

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
