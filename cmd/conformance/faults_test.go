package main

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/wakespec/wakespec/internal/links"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestRequirementsChecksAndFaultsLinkUp(t *testing.T) {
	for _, problem := range links.Check(spec.Embedded().Requirements) {
		t.Errorf("spec/%s:%d: %s", spec.ProseFile, problem.Line, problem.Message)
	}
}

// The faults of durability need the wake binary, and are tried by the tests of that command.
// It is not parallel, because the delays of a starved machine make a hub that is early look punctual.
func TestEveryFaultIsCaught(t *testing.T) {
	broken := slices.DeleteFunc(links.Variants(), func(v links.Variant) bool { return v.Breaks == "" || profileOf(v) == spec.Durability })
	settings := trialSettings{slack: suite.DefaultSlack}
	for _, trial := range settings.tryAll(t.Context(), broken, focusedTrialsAtOnce, func(int, int, string) {}) {
		if trial.Outcome != caught {
			t.Errorf("%s, which breaks %s, was %s. %s\n%v", trial.ID(), trial.Breaks, trial.Outcome, trial.Reason, trial.Checks)
		}
	}
}

// oddStacks hold every legal variant of the hub, each in an order in which it works.
var oddStacks = map[string][]string{
	"every profile": {"max-wait-55", "events-of-64-kib", "drops-old-events", "least-nesting", "least-filters", "late-timers", "clock-ends-waits",
		"tiny-pages", "empty-pages", "has-more-only-if-true", "short-lists", "extra-members", "explicit-nulls", "times-in-another-zone", "filters-normalised",
		"other-error-codes", "hides-with-404", "takes-any-predicate-value", "opaque-cursors", "awkward-ids", "several-signatures", "spacious-json",
		"wordy-headers", "gzip", "path-prefix"},
	"no economics": {"without-economics", "required-only", "no-test-clock", "smallest-defaults", "busy-log", "pending-past-1000", "pages-end-at-last-match", "forbids-with-403",
		"cursors-with-gaps", "falling-cursors", "no-keep-alive"},
	"core alone": {"open", "core-only", "longest-cursors", "latency", "occasional-429", "occasional-503"},
}

func TestOddHubsPassEverything(t *testing.T) {
	t.Parallel()
	var stacked []string
	for name, stack := range oddStacks {
		stacked = append(stacked, stack...)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, err := runAgainstVariants(t.Context(), suite.Config{Slack: 3 * suite.DefaultSlack}, stack...)
			if err != nil {
				t.Fatal(err)
			}
			for _, c := range judge(links.Variant{}, result).Checks {
				t.Error(c)
			}
		})
	}
	for _, v := range links.Variants() {
		if v.Role == links.HubRole && v.Breaks == "" && !slices.Contains(stacked, v.Name) {
			t.Errorf("the legal hub %s is in no stack", v.Name)
		}
	}
}

func TestOnlyAFailureOfItsOwnRequirementCatchesAFault(t *testing.T) {
	fault, legal := links.Variant{Breaks: "own"}, links.Variant{}
	own := func(status report.Status) report.Check {
		return report.Check{ID: "hub/a/own", Requirements: []string{"own"}, Status: status}
	}
	other := report.Check{ID: "hub/a/other", Requirements: []string{"other"}, Status: report.Fail}
	for _, c := range []struct {
		variant links.Variant
		checks  []report.Check
		want    outcome
	}{
		{fault, []report.Check{own(report.Fail), other}, caught},
		{fault, []report.Check{own(report.Warn)}, caught},
		{fault, []report.Check{own(report.Pass), other}, missed},
		{fault, []report.Check{own(report.Error)}, missed},
		{fault, []report.Check{own(report.Skip)}, missed},
		{legal, []report.Check{own(report.Pass), {Status: report.Skip, NotApplicable: true}}, accepted},
		{legal, []report.Check{own(report.Warn)}, rejected},
		{legal, []report.Check{own(report.Skip)}, rejected},
		{legal, []report.Check{own(report.Error)}, rejected},
	} {
		if got := judge(c.variant, &report.Report{Checks: c.checks}); got.Outcome != c.want {
			t.Errorf("%+v with %+v was %s, want %s", c.variant, c.checks, got.Outcome, c.want)
		}
	}
}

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
	var printed struct{ Variants []trial }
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

func TestADurabilityFaultIsNotTriedWithoutTheWakeBinary(t *testing.T) {
	settings := trialSettings{profiles: []spec.Profile{spec.Durability}}
	variants, err := settings.choose("")
	if err != nil {
		t.Fatal(err)
	}
	if got := settings.try(t.Context(), variants[0]); got.Outcome != notTried {
		t.Errorf("%s was %s", got.ID(), got.Outcome)
	}
}
