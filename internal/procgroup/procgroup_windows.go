package procgroup

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// Shell returns a command that runs line in the system's shell.
func Shell(line string) *exec.Cmd {
	cmd := exec.Command("cmd")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + line + `"`}
	return cmd
}

func isolate(*exec.Cmd) {}

// Windows has no polite signal for a tree of processes, so asking is killing.
func terminate(leader *os.Process) { kill(leader) }

func kill(leader *os.Process) {
	_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(leader.Pid)).Run()
}

func running(*os.Process) bool { return false }

// StartTied runs a shell line. On Windows it can outlive a process that is killed.
func StartTied(line string, output io.Writer) (*Group, error) {
	cmd := Shell(line)
	cmd.Stdout, cmd.Stderr = output, output
	return Start(cmd)
}
