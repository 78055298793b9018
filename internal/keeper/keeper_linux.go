package keeper

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// name is a keeper's first argument. The others are the grace, the lifeline's descriptor, a path and its arguments.
	name = "wake-keeper"
	self = "/proc/self/exe"
	// killLimit is how long a keeper tries to kill what is left after the grace. Another user's process may never go.
	killLimit = 2 * time.Second
	// These are a shell's exit statuses.
	cannotStart = 127
	bySignal    = 128
)

// The keeper takes over here, so that a program which uses the watcher as a library has nothing to call.
func init() {
	if len(os.Args) > 4 && os.Args[0] == name && possible() {
		// os.Exit would linger for a second under the race detector.
		syscall.Exit(keep(os.Args[1], os.Args[2], os.Args[3], os.Args[4:]))
	}
}

// possible is false without /proc, and in a set-user-ID program, which must not run whatever its arguments name.
func possible() bool {
	_, err := os.Stat(self)
	return err == nil && os.Getuid() == os.Geteuid() && os.Getgid() == os.Getegid()
}

// Wrap makes cmd start under a keeper, which leaves grace between SIGTERM and SIGKILL. The keeper has to be the last
// to go, so give it stopLimit after its own SIGTERM. Call release when cmd has ended.
func Wrap(cmd *exec.Cmd, grace time.Duration) (stopLimit time.Duration, release func(), err error) {
	if !possible() {
		return grace, func() {}, nil
	}
	// The kernel closes our end of the lifeline however we die.
	theirs, ours, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	descriptor := 3 + len(cmd.ExtraFiles)
	cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	cmd.Args = slices.Concat([]string{name, grace.String(), strconv.Itoa(descriptor), cmd.Path}, cmd.Args)
	cmd.Path = self
	// No descendant is left to hold a pipe, so a delay can only be a slow reader of the output.
	cmd.WaitDelay = time.Minute
	return grace + 2*killLimit, func() {
		theirs.Close()
		ours.Close()
	}, nil
}

// keep runs the command, and returns its exit status once it and all its descendants are gone.
func keep(graceText, lifelineText, path string, arguments []string) int {
	grace, graceErr := time.ParseDuration(graceText)
	lifeline, lifelineErr := strconv.Atoi(lifelineText)
	if err := errors.Join(graceErr, lifelineErr); err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		return cannotStart
	}
	stop := stopRequests(lifeline)
	leader, err := start(path, arguments, lifeline)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: start %s: %v\n", name, path, err)
		return cannotStart
	}
	exited, allGone := reap(leader)
	status := bySignal + int(syscall.SIGTERM)
	select {
	case status = <-exited:
	case <-stop:
	}
	stopAll(leader, grace, allGone)
	return status
}

// stopRequests tells of SIGTERM and of the caller's death.
func stopRequests(lifeline int) <-chan os.Signal {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	syscall.CloseOnExec(lifeline)
	go func() {
		_, _ = os.NewFile(uintptr(lifeline), "lifeline").Read(make([]byte, 1))
		stop <- syscall.SIGTERM
	}()
	return stop
}

// start gives the command the descriptors below the lifeline, and a group of its own, so that `kill 0` spares us.
func start(path string, arguments []string, lifeline int) (leader int, err error) {
	// A kernel or an emulator that refuses still leaves the descendants that have a parent.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	attributes := &syscall.ProcAttr{
		Env: os.Environ(),
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	for descriptor := range lifeline {
		attributes.Files = append(attributes.Files, uintptr(descriptor))
	}
	return syscall.ForkExec(path, arguments, attributes)
}

// reap waits for every child, born or adopted. It tells the leader's exit status, and when no child is left.
func reap(leader int) (exited <-chan int, allGone <-chan struct{}) {
	statuses := make(chan int, 1)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, syscall.WALL, nil)
			switch {
			case errors.Is(err, syscall.ECHILD):
				return
			case pid != leader:
				continue
			case status.Signaled():
				statuses <- bySignal + int(status.Signal())
			default:
				statuses <- status.ExitStatus()
			}
			leader = 0 // a later orphan may get the same id
		}
	}()
	return statuses, gone
}

func stopAll(leader int, grace time.Duration, allGone <-chan struct{}) {
	goneWithin := func(limit time.Duration) bool {
		select {
		case <-allGone:
			return true
		case <-time.After(limit):
			return false
		}
	}
	// Most runs leave nothing, and need no search of /proc.
	if goneWithin(time.Millisecond) {
		return
	}
	signalAll(leader, syscall.SIGTERM)
	if goneWithin(grace) {
		return
	}
	// A process may fork between the search and the signal.
	for deadline := time.Now().Add(killLimit); time.Now().Before(deadline); {
		signalAll(leader, syscall.SIGKILL)
		if goneWithin(10 * time.Millisecond) {
			return
		}
	}
}

// signalAll signals each descendant once, because some programs take a second SIGTERM for an order to drop everything.
func signalAll(leader int, signal syscall.Signal) {
	all := descendants(os.Getpid())
	inGroup := func(p process) bool { return p.group == leader }
	if slices.ContainsFunc(all, inGroup) {
		_ = syscall.Kill(-leader, signal)
	}
	for _, p := range slices.DeleteFunc(all, inGroup) {
		_ = syscall.Kill(p.id, signal)
	}
}
