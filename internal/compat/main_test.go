// Package compat holds today's code to what each release in testdata offered and stored.
package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/internal/pgtest"
	"github.com/wakespec/wakespec/internal/released"
	"github.com/wakespec/wakespec/internal/version"
)

const (
	module = "github.com/wakespec/wakespec"
	root   = "../.."
	// patience bounds what has to happen eventually. It costs time only on failure.
	patience = time.Minute
)

// binaries is the folder with today's two commands.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "wake-compat-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	build := exec.Command("go", "build", "-C", root, "-buildvcs=false", "-ldflags=-w", "-o", binaries, "./cmd/...")
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	defer pgtest.Stop()
	m.Run()
}

// listSources makes go test drop its cached result when any file changes: it cannot see what a child process compiles.
var listSources = sync.OnceValue(func() error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
})

// eachRelease runs a test for each folder of testdata, on a copy of it.
func eachRelease(t *testing.T, test func(t *testing.T, release string)) {
	t.Parallel()
	check(t, listSources())
	folders, err := os.ReadDir("testdata")
	check(t, err)
	NewWithT(t).Expect(folders).NotTo(BeEmpty())
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) { test(t, copyOf(t, filepath.Join("testdata", folder.Name()))) })
	}
}

// eachLaterRelease is eachRelease for what the first release did not store.
func eachLaterRelease(t *testing.T, test func(t *testing.T, release string)) {
	eachRelease(t, func(t *testing.T, release string) {
		if filepath.Base(t.Name()) == "0.1.0" {
			t.Skip("this release stored no such thing")
		}
		test(t, release)
	})
}

// eachFrozenRelease is eachRelease for what may still change while a release is being prepared.
func eachFrozenRelease(t *testing.T, test func(t *testing.T, release string)) {
	suites, err := released.All()
	check(t, err)
	preparing := slices.ContainsFunc(suites, func(s released.Suite) bool {
		return s.Version == version.Release && !s.Frozen
	})
	eachRelease(t, func(t *testing.T, release string) {
		if preparing && filepath.Base(t.Name()) == version.Release {
			t.Skip("this release is not frozen yet")
		}
		test(t, release)
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func copyOf(t *testing.T, folder string) string {
	t.Helper()
	copied := t.TempDir()
	check(t, os.CopyFS(copied, os.DirFS(folder)))
	return copied
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

func readLines(t *testing.T, path ...string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(read(t, path...)), "\n")
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func encode(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	check(t, err)
	return string(data)
}

// losses lists where today's decoded JSON differs from the released. Objects may have gained members.
func losses(path string, released, today any) (found []string) {
	switch released := released.(type) {
	case map[string]any:
		if object, ok := today.(map[string]any); ok {
			for name, member := range released {
				found = append(found, losses(path+"/"+name, member, object[name])...)
			}
			return found
		}
	case []any:
		if array, ok := today.([]any); ok && len(array) == len(released) {
			for i := range released {
				found = append(found, losses(fmt.Sprintf("%s/%d", path, i), released[i], array[i])...)
			}
			return found
		}
	default:
		if released == today {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %v, and the release had %v", path, today, released)}
}

func expectNoLoss(t *testing.T, what, released, today string) {
	t.Helper()
	for _, loss := range losses("", decode[any](t, released), decode[any](t, today)) {
		t.Errorf("%s: %s", what, loss)
	}
}

// A user runs the commands in a home folder of their own, with none of this process's settings.
type user struct {
	t    *testing.T
	home string
	// proxy, if set, gets every request that is not for a loopback address.
	proxy     string
	variables []string
}

func (u user) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.t.Context(), 2*patience)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, filepath.Join(binaries, args[0]), args[1:]...)
	cmd.Dir = u.home
	cmd.Env = []string{
		"PATH=" + binaries + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + u.home,
		"XDG_CONFIG_HOME=" + filepath.Join(u.home, "config"),
		"XDG_DATA_HOME=" + filepath.Join(u.home, "data"),
		"HTTP_PROXY=" + u.proxy,
	}
	cmd.Env = append(cmd.Env, u.variables...)
	return cmd
}

// try returns a command's exit status, and all that it printed.
func (u user) try(args ...string) (status int, output string) {
	u.t.Helper()
	printed, err := u.command(args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), string(printed)
	}
	check(u.t, err)
	return 0, string(printed)
}

// run requires the exit status, and returns all that the command printed.
func (u user) run(want int, args ...string) string {
	u.t.Helper()
	status, output := u.try(args...)
	if status != want {
		u.t.Fatalf("%q ended with status %d, not %d:\n%s", args, status, want, output)
	}
	return output
}

// startUntil starts a command and waits until what it has printed matches. It runs until stop or the end of the test.
func (u user) startUntil(printed types.GomegaMatcher, args ...string) (stop func()) {
	u.t.Helper()
	output := gbytes.NewBuffer()
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = output, output
	check(u.t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	stop = func() {
		_ = cmd.Process.Kill()
		<-ended
	}
	u.t.Cleanup(stop)
	NewWithT(u.t).Eventually(func() (string, error) {
		select {
		case <-ended:
			return "", StopTrying(fmt.Sprintf("%q ended:\n%s", args, output.Contents()))
		default:
			return string(output.Contents()), nil
		}
	}, patience).Should(printed)
	return stop
}
