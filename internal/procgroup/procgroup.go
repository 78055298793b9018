// Package procgroup runs a command in a process group of its own, so that it can be stopped with all its children.
package procgroup

import (
	"os"
	"os/exec"
	"time"
)

// Group is a started command and everything that it starts.
type Group struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
	// lifeline is the pipe that StartTied holds open.
	lifeline *os.File
}

// Start starts cmd as the leader of a new group.
func Start(cmd *exec.Cmd) (*Group, error) {
	isolate(cmd)
	if cmd.WaitDelay == 0 {
		// A child that keeps an output pipe open must not hide the leader's exit.
		cmd.WaitDelay = 200 * time.Millisecond
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g := &Group{cmd: cmd, done: make(chan struct{})}
	go func() {
		g.err = cmd.Wait()
		close(g.done)
	}()
	return g, nil
}

// Pid is the leader's process id, which is also the group's id.
func (g *Group) Pid() int { return g.cmd.Process.Pid }

// Done is closed when the leader has exited.
func (g *Group) Done() <-chan struct{} { return g.done }

// Wait waits for the leader and returns its exit error.
func (g *Group) Wait() error {
	<-g.done
	return g.err
}

// Terminate asks the whole group to exit and does not wait.
func (g *Group) Terminate() { terminate(g.cmd.Process) }

// Kill ends the whole group at once and waits for the leader.
func (g *Group) Kill() {
	kill(g.cmd.Process)
	<-g.done
	_ = g.lifeline.Close() // fails where there is none
}

// Stop asks the group to exit, and kills what is left of it after grace.
func (g *Group) Stop(grace time.Duration) {
	g.Terminate()
	// The leader is often a shell that dies first, so wait for the group, not for it.
	for deadline := time.Now().Add(grace); running(g.cmd.Process) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	g.Kill()
}
