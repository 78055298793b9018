package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakespec/wakespec/internal/procgroup"
)

// patience costs time only when a test fails.
const patience = time.Minute

// cleanEnv is this process's environment with none of the developer's hubs, tokens or folders.
func cleanEnv(t testing.TB, more ...string) []string {
	own := regexp.MustCompile(`^(WAKE_|HUB_URL|SUB_ID|WAIT_TIMEOUT_S|GITHUB_|HOOK_|MCP_|PG|XDG_)`)
	home := t.TempDir()
	return slices.Concat(slices.DeleteFunc(os.Environ(), own.MatchString), []string{"XDG_CONFIG_HOME=" + home, "XDG_DATA_HOME=" + home}, more)
}

// A process is a running command, and all that it has printed.
type process struct {
	*procgroup.Group
	t      testing.TB
	mu     sync.Mutex
	output strings.Builder
}

// startWake runs wake in the background until the test ends.
func startWake(t testing.TB, env []string, arguments ...string) *process {
	cmd := exec.Command("wake", arguments...)
	cmd.Env = env
	return startProcess(t, cmd)
}

func startProcess(t testing.TB, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t}
	cmd.Stdout, cmd.Stderr = p, p
	var err error
	if p.Group, err = procgroup.Start(cmd); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if p.Stop(10 * time.Second); t.Failed() {
			t.Logf("%q printed:\n%s", cmd.Args, p.printed())
		}
	})
	return p
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

func (p *process) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// await waits until the process has printed a match of pattern, and returns its last group.
func (p *process) await(pattern string) string {
	p.t.Helper()
	wanted, deadline := regexp.MustCompile(pattern), time.After(patience)
	for over := false; ; {
		if match := wanted.FindStringSubmatch(p.printed()); match != nil {
			return match[len(match)-1]
		} else if over {
			p.t.Fatalf("the process never printed %q", pattern)
		}
		select {
		case <-p.Done():
			over = true
		case <-deadline:
			over = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// url waits until a server is ready.
func (p *process) url() string {
	p.t.Helper()
	return p.await(`listening on (\S+)\n`)
}

// finish waits for the process to exit by itself, and returns what it printed and its error.
func (p *process) finish() (string, error) {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(patience):
		p.t.Fatal("the process did not exit")
	}
	return p.printed(), p.Wait()
}
