package main

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/wakespec/wakespec/internal/cli/trials"
)

func TestFaultsCommand(t *testing.T) {
	t.Parallel()
	faults := func(args ...string) (string, int) {
		out, err := exec.CommandContext(t.Context(), "conformance", append([]string{"faults"}, args...)...).CombinedOutput()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return string(out), exit.ExitCode()
		} else if err != nil {
			t.Fatal(err)
		}
		return string(out), 0
	}
	var printed struct{ Variants []trials.Trial }
	out, status := faults("--focus", "^hub/limit-ignored$", "--json")
	if err := json.Unmarshal([]byte(out), &printed); err != nil || status != 0 || len(printed.Variants) != 1 || !slices.Equal(printed.Variants[0].CaughtBy, []string{"hub/log/limit"}) {
		t.Errorf("exit status %d, %v:\n%s", status, err, out)
	}
	// No hub answers within a nanosecond, and a run that tests nothing catches nothing.
	if out, status := faults("--focus", "^hub/limit-ignored$", "--slack", "1ns"); status != 1 || !strings.Contains(out, "1 missed") {
		t.Errorf("with no time: exit status %d:\n%s", status, out)
	}
	for _, args := range [][]string{{"--focus", "no-such-fault"}, {"--focus", "opaque-cursors$", "--profile", "core"}, {"--profile", "kore"}, {"--wake", "no-such-binary"}} {
		if out, status := faults(args...); status != 2 {
			t.Errorf("%v: exit status %d:\n%s", args, status, out)
		}
	}
}
