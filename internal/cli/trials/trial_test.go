package trials

import (
	"slices"
	"testing"

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/internal/testdepth"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestMain(m *testing.M) {
	suite.RunWorkerIfAsked()
	references.RunTargetIfAsked()
	m.Run()
}

func TestRequirementsChecksAndFaultsLinkUp(t *testing.T) {
	for _, problem := range BrokenLinks(spec.Embedded()) {
		t.Errorf("spec/%s:%d: %s", spec.ProseFile, problem.Line, problem.Message)
	}
}

// oddStacks hold every legal variant of the hub, each in an order in which it works.
var oddStacks = map[string][]string{
	"every profile": {"max-wait-55", "events-of-64-kib", "drops-old-events", "least-nesting", "least-filters",
		"plain-schemas", "ignores-needless-bodies", "empty-body-subscribes", "method-not-allowed", "proxy-pages",
		"late-timers", "clock-ends-waits", "own-history", "times-to-the-second", "tiny-pages", "empty-pages",
		"has-more-only-if-true", "short-lists", "extra-members", "explicit-nulls", "times-in-another-zone",
		"filters-normalised", "other-error-codes", "hides-with-404", "takes-any-predicate-value", "opaque-cursors",
		"awkward-ids", "several-signatures", "spacious-json", "wordy-headers", "gzip", "path-prefix"},
	"no economics": {"without-economics", "required-only", "no-test-clock", "smallest-defaults", "busy-log",
		"pending-past-1000", "pages-end-at-last-match", "forbids-with-403", "cursors-with-gaps", "falling-cursors",
		"no-keep-alive"},
	"core alone": {"open", "core-only", "nulls-are-refused", "longest-cursors", "latency", "proxy-turns-away",
		"occasional-429", "occasional-503"},
	"version 0.1": {"first-version"},
	"no history":  {"without-history"},
	"no recovery": {"without-recovery"},
	"impatient":   {"gives-up-attempts"},
	"moving on":   {"moves-on"},
}

// oddFocus narrows the run of a stack that differs from the reference in few checks, or that is slow for every request.
var oddFocus = map[string]string{
	// Of the generated tables of states, which would take minutes here, it has a few rows and columns.
	"every profile": "hub/([^s]|starts|schema|subscriptions)|hub/states/(ack-page|revoke|push-backoff|timer-of-lease)$",
	"version 0.1":   "hub/(info|events|parking|in-flight)/|states/(revoke|in-flight-last|timer-of-backoff)",
	"core alone": "hub/(info|contract|events|mailbox|duplicate-pings|cursor-idempotency|browsers|robustness)/|" +
		"hub/subscriptions/[^p]|hub/log/[^c]",
	"moving on":   "hub/in-flight/late",
	"no history":  "hub/(names|recovery)/",
	"no recovery": "hub/(history|outcomes)/",
	"impatient":   "hub/(push|in-flight)/|states/(push|in-flight)|history/(pushes|in-flight)|recovery/paused-pushes",
}

func TestOddHubsPassEverything(t *testing.T) {
	t.Parallel()
	var stacked []string
	for name, stack := range oddStacks {
		stacked = append(stacked, stack...)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			focus := testdepth.Focus("hub/(info|contract|cursor-idempotency)/", oddFocus[name])
			config := suite.Config{Slack: 3 * suite.DefaultSlack, Focus: focus}
			result, err := runAgainstVariants(t.Context(), config, stack...)
			if err != nil {
				t.Fatal(err)
			}
			for _, c := range judge(Variant{}, result).Checks {
				t.Error(c)
			}
		})
	}
	for _, v := range Variants() {
		if v.Role == HubRole && v.Breaks == "" && !slices.Contains(stacked, v.Name) {
			t.Errorf("the legal hub %s is in no stack", v.Name)
		}
	}
}

func TestOnlyAFailureOfItsOwnRequirementCatchesAFault(t *testing.T) {
	fault, legal := Variant{Breaks: "own"}, Variant{}
	own := func(status report.Status) report.Check {
		return report.Check{ID: "hub/a/own", Requirements: []string{"own"}, Status: status}
	}
	other := report.Check{ID: "hub/a/other", Requirements: []string{"other"}, Status: report.Fail}
	for _, c := range []struct {
		variant Variant
		checks  []report.Check
		want    Outcome
	}{
		{fault, []report.Check{own(report.Fail), other}, Caught},
		{fault, []report.Check{own(report.Warn)}, Caught},
		{fault, []report.Check{own(report.Pass), other}, Missed},
		{fault, []report.Check{own(report.Error)}, Missed},
		{fault, []report.Check{own(report.Skip)}, Missed},
		{legal, []report.Check{own(report.Pass), {Status: report.Skip, NotApplicable: true}}, Accepted},
		{legal, []report.Check{own(report.Warn)}, Rejected},
		{legal, []report.Check{own(report.Skip)}, Rejected},
		{legal, []report.Check{own(report.Error)}, Rejected},
	} {
		if got := judge(c.variant, &report.Report{Checks: c.checks}); got.Outcome != c.want {
			t.Errorf("%+v with %+v was %s, want %s", c.variant, c.checks, got.Outcome, c.want)
		}
	}
}

func TestADurabilityFaultIsNotTriedWithoutTheWakeBinary(t *testing.T) {
	settings := Settings{Profiles: []spec.Profile{spec.Durability}}
	variants, err := settings.Choose("")
	if err != nil {
		t.Fatal(err)
	}
	if got := settings.try(t.Context(), variants[0]); got.Outcome != NotTried {
		t.Errorf("%s was %s", got.ID(), got.Outcome)
	}
}
