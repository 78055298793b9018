//go:build unix

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
)

// laptop is a user's machine with a hub running on it, and no setting but the hub's port.
type laptop struct {
	*testing.T
	home, hubURL string
	variables    []string
}

func newLaptop(t *testing.T, hubArguments ...string) *laptop {
	t.Parallel()
	l := &laptop{T: t, home: t.TempDir()}
	// Only wake and the system's own programs are on the PATH, so that no real model can be started.
	wake, err := exec.LookPath("wake")
	if err != nil {
		t.Fatal(err)
	}
	for _, program := range []string{"cat", "grep", "sleep", "env", "sed"} {
		path, err := exec.LookPath(program)
		if err == nil {
			err = os.Symlink(path, l.file(program))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	l.variables = []string{"HOME=" + l.home, "XDG_CONFIG_HOME=" + l.home, "PATH=" + l.home + ":" + filepath.Dir(wake), "GORACE=atexit_sleep_ms=0"}
	hub := l.start(append([]string{"hub", "--listen", "127.0.0.1:0", "--db", "memory"}, hubArguments...)...)
	l.hubURL = hub.url()
	l.variables = append(l.variables, "HUB_URL="+l.hubURL)
	return l
}

func (l *laptop) file(name string) string { return filepath.Join(l.home, name) }

func (l *laptop) read(name string) string {
	data, _ := os.ReadFile(l.file(name))
	return string(data)
}

func (l *laptop) write(name, text string) {
	if err := os.WriteFile(l.file(name), []byte(text), 0o700); err != nil {
		l.Fatal(err)
	}
}

func (l *laptop) command(arguments ...string) *exec.Cmd {
	cmd := exec.Command("wake", arguments...)
	cmd.Env, cmd.Dir = l.variables, l.home
	return cmd
}

func (l *laptop) start(arguments ...string) *process {
	return startProcess(l.T, l.command(arguments...))
}

// watch starts a watcher and returns it with its subscription's id.
func (l *laptop) watch(arguments ...string) (*process, string) {
	l.Helper()
	d := l.start(append([]string{"watch"}, arguments...)...)
	return d, d.await(`watching subscription (\S+) on`)
}

func (l *laptop) run(arguments ...string) {
	l.Helper()
	if output, err := l.command(arguments...).CombinedOutput(); err != nil {
		l.Fatalf("wake %s: %v\n%s", strings.Join(arguments, " "), err, output)
	}
}

// refuses runs a command that has to fail with a message.
func (l *laptop) refuses(message string, arguments ...string) {
	l.Helper()
	if output, err := l.start(arguments...).finish(); err == nil || !strings.Contains(output, message) {
		l.Errorf("wake %s: want a failure that says %q, got %v", strings.Join(arguments, " "), message, err)
	}
}

func (l *laptop) await(what string, condition func() bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("gave up waiting for %s", what)
		}
	}
}

// operator returns a client with the token that the hub saved.
func (l *laptop) operator() (*client.Client, string) {
	l.Helper()
	var saved struct{ Token string }
	files, _ := filepath.Glob(l.file("wake/hubs/*.json"))
	if len(files) != 1 || json.Unmarshal([]byte(l.read("wake/hubs/"+filepath.Base(files[0]))), &saved) != nil {
		l.Fatalf("saved tokens: %v", files)
	}
	c, err := client.New(l.hubURL, saved.Token)
	if err != nil {
		l.Fatal(err)
	}
	return c, saved.Token
}

func (l *laptop) emit(ids ...string) {
	l.Helper()
	hub, _ := l.operator()
	for _, id := range ids {
		if _, err := hub.Emit(l.Context(), client.Event{Type: "task.created", Source: "test", ID: id}); err != nil {
			l.Fatal(err)
		}
	}
}

func (l *laptop) awaitNothingPending(sub string) {
	l.Helper()
	hub, _ := l.operator()
	l.await("nothing to be pending", func() bool {
		now, err := hub.Subscription(l.Context(), sub)
		return err == nil && now.Pending == 0
	})
}

// tasks reads a file of the lines that --exec is given.
func (l *laptop) tasks(name string) (tasks []agent.Task) {
	for line := range strings.Lines(l.read(name)) {
		var task agent.Task
		if err := json.Unmarshal([]byte(line), &task); err != nil {
			l.Fatalf("%s: %v", line, err)
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// awaitPID returns the process id that an agent writes to a file.
func (l *laptop) awaitPID(name string) (pid int) {
	l.Helper()
	l.await(name, func() bool { pid, _ = strconv.Atoi(strings.TrimSpace(l.read(name))); return pid > 0 })
	return pid
}
