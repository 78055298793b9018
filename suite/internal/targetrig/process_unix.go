//go:build unix

package targetrig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/internal/textsafe"
)

// HasSignals says whether Terminate works on this system.
const HasSignals = true

// NeedsSignals decorates a spec that calls Terminate. It states no condition, because every Unix has signals.
var NeedsSignals = ginkgo.Label()

// startContained starts cmd and returns a function that kills all that came of it, in whatever process group.
func startContained(cmd *exec.Cmd) (group *procgroup.Group, sweep func(), err error) {
	adoptOrphans()
	strangers := childrenOf(os.Getpid())
	if group, err = procgroup.Start(cmd); err != nil {
		return nil, nil, err
	}
	// Should this process be killed, its end of the pipe closes and the guard takes the target along.
	guardCmd := procgroup.Shell(fmt.Sprintf("read _; kill -KILL -%d", group.Pid()))
	lifeline, err := guardCmd.StdinPipe()
	var guard *procgroup.Group
	if err == nil {
		guard, err = procgroup.Start(guardCmd)
	}
	if err != nil {
		group.Kill()
		return nil, nil, err
	}
	return group, func() {
		guard.Kill()
		lifeline.Close()
		select {
		case <-group.Done():
			// Its id may be somebody else's by now, so it is used only where nothing else finds what the target left.
			if !canAdoptOrphans {
				group.Kill()
			}
		default:
			descendants := descendantsOf(group.Pid())
			group.Kill()
			killAll(descendants)
		}
		// A worker runs one check at a time, so the orphans that it has adopted since are this check's.
		isStranger := func(pid int) bool { return slices.Contains(strangers, pid) }
		for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
			orphans := slices.DeleteFunc(childrenOf(os.Getpid()), isStranger)
			if len(orphans) == 0 || !canAdoptOrphans {
				return
			}
			killAll(orphans)
			for _, pid := range orphans {
				_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
			}
		}
	}, nil
}

func killAll(pids []int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func terminate(pid int) { _ = syscall.Kill(pid, syscall.SIGTERM) }

// readOfThreads returns a file of /proc for each thread of a process.
func readOfThreads(pid int, name string) (contents [][]byte) {
	folder := fmt.Sprintf("/proc/%d/task", pid)
	threads, _ := os.ReadDir(folder)
	for _, thread := range threads {
		content, _ := os.ReadFile(filepath.Join(folder, thread.Name(), name))
		contents = append(contents, content)
	}
	return contents
}

var procListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

func childrenOf(pid int) []int {
	var listed []byte
	if procListsChildren() {
		listed = slices.Concat(readOfThreads(pid, "children")...)
	} else {
		listed, _ = exec.Command("pgrep", "-P", strconv.Itoa(pid)).Output()
	}
	var children []int
	for word := range strings.FieldsSeq(string(listed)) {
		if child, err := strconv.Atoi(word); err == nil {
			children = append(children, child)
		}
	}
	return children
}

func descendantsOf(pid int) []int {
	all := childrenOf(pid)
	for i := 0; i < len(all); i++ {
		all = append(all, childrenOf(all[i])...)
	}
	return all
}

// commandLine is empty for a process that has exited.
func commandLine(pid int) string {
	if _, err := os.Stat("/proc/self/cmdline"); err == nil {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return strings.TrimSpace(strings.ReplaceAll(string(line), "\x00", " "))
	}
	line, _ := exec.Command("ps", "-ww", "-o", "command=", "-p", strconv.Itoa(pid)).Output()
	return strings.TrimSpace(string(line))
}

// probeCommand returns a WAKE_CMD that runs words. A shell script first notes the launch in a pipe: on a busy machine
// the probe itself could take so long to start that a hot loop would seem to pause.
func (t *Target) probeCommand(words ...string) (string, error) {
	pipePath, scriptPath := filepath.Join(t.Dir, "launches"), filepath.Join(t.Dir, "the probe.sh")
	if err := syscall.Mkfifo(pipePath, 0o600); err != nil {
		return "", err
	}
	pipe, err := os.OpenFile(pipePath, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	ginkgo.DeferCleanup(func() {
		_, _ = pipe.WriteString(".") // not every system ends a read of a named pipe by closing it
		pipe.Close()
	})
	go func() {
		for mark := make([]byte, 1); ; {
			if _, err := pipe.Read(mark); err != nil || mark[0] != '\n' {
				return
			}
			t.update(func() { t.launches = append(t.launches, time.Now()) })
		}
	}()
	// A probe built with the race detector would otherwise linger for a second at its exit.
	script := fmt.Sprintf("echo 1<>%s\nexport GORACE=atexit_sleep_ms=0\nexec %s \"$@\"\n",
		textsafe.ShellWord(pipePath), textsafe.ShellCommand(words...))
	return textsafe.ShellCommand("/bin/sh", scriptPath), os.WriteFile(scriptPath, []byte(script), 0o600)
}
