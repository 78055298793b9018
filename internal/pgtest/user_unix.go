//go:build unix

package pgtest

import (
	"os"
	"os/exec"
	"syscall"
)

const (
	immediateShutdown = syscall.SIGQUIT
	nobody            = 65534
)

// dropRoot hands the command and its folder to nobody, because PostgreSQL refuses to run as root.
func dropRoot(cmd *exec.Cmd) error {
	if os.Geteuid() != 0 {
		return nil
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return os.Chown(cmd.Dir, nobody, nobody)
}
