// Package suitetest runs the conformance suite as subtests of a hub's own `go test`.
//
//	func TestMain(m *testing.M) {
//		suite.RunWorkerIfAsked() // before any set-up of your own
//		os.Exit(m.Run())
//	}
//
//	func TestConformance(t *testing.T) {
//		server := httptest.NewServer(myhub.New("operator-token"))
//		defer server.Close()
//		suitetest.Run(t, suite.Config{Hub: suite.Hub{URL: server.URL, Token: "operator-token"}})
//	}
//
// Each check is a subtest named by its id, so `go test -run TestConformance/hub/coalescing` runs one area.
// The checks run together, in copies of the test binary, and the subtests report their results afterwards.
package suitetest

import (
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// Run fails the test wherever `conformance run` would exit with a status other than 0: for a broken MUST, and for a
// check that reached no result. A broken SHOULD is logged. It returns the report, which is empty where -run selects no check.
func Run(t *testing.T, config suite.Config) *report.Report {
	t.Helper()
	return run(t, config, report.Baseline{})
}

// RunWithBaseline is Run with a file of known failures, as `conformance run --update-baseline` writes it.
// A known failure is skipped with its reason, and a stale entry fails the test.
func RunWithBaseline(t *testing.T, config suite.Config, path string) *report.Report {
	t.Helper()
	baseline, err := report.ReadBaseline(path)
	if err != nil {
		t.Fatal(err)
	}
	return run(t, config, baseline)
}

func run(t *testing.T, config suite.Config, baseline report.Baseline) *report.Report {
	t.Helper()
	var ids []string
	for _, c := range suite.Checks() {
		ids = append(ids, c.ID)
	}
	if wanted := wantedBy(flag.Lookup("test.run").Value.String(), t.Name(), ids); len(wanted) == 0 {
		t.Log("-run selects no check")
		return &report.Report{}
	} else if len(wanted) < len(ids) && config.Focus == "" {
		config.Focus = "^(" + strings.Join(wanted, "|") + ")$" // ids hold nothing that a pattern reads as more than itself
	}
	r, err := suite.Run(t.Context(), config)
	if err != nil {
		t.Fatal(textsafe.Lines(err.Error()))
	}
	for _, note := range r.Notes {
		t.Log(textsafe.Lines(note))
	}
	gate := baseline.Judge(r, ids)
	for _, c := range r.Checks {
		c.Rerun = "" // the subtest's name says how
		t.Run(c.ID, func(t *testing.T) { present(t, r, gate, c) })
	}
	for _, stale := range gate.Stale {
		t.Errorf("the baseline is stale: %s %s", textsafe.Line(stale.Check), stale.Why)
	}
	if !gate.Complete() {
		t.Errorf("the run is incomplete: %d checks reached no result, and %d profiles have no check", len(gate.Inconclusive), len(gate.Unchecked))
	}
	t.Logf("%s Seed %d.", r.Summary(), r.Settings.Seed)
	return r
}

func present(t *testing.T, r *report.Report, gate report.Gate, c report.Check) {
	if i := slices.IndexFunc(gate.Known, func(k report.KnownFailure) bool { return k.Check == c.ID }); i >= 0 {
		t.Skip("known failure:", textsafe.Line(gate.Known[i].Reason))
	}
	switch {
	case c.Status == report.Pass:
	case c.Status == report.Warn:
		t.Log("warning:", r.Explain(c))
	case c.NotApplicable:
		t.Skip("not applicable:", textsafe.Lines(c.Message))
	case c.Status == report.Skip:
		t.Skip(textsafe.Lines(c.Message))
	default:
		t.Error(r.Explain(c))
	}
}

// wantedBy returns the checks whose subtests the -run pattern may select. It saves time only: package testing still
// does the selecting, so a pattern whose levels are not plain to see keeps every check.
func wantedBy(pattern, parent string, ids []string) []string {
	var levels []*regexp.Regexp
	for level := range strings.SplitSeq(pattern, "/") {
		compiled, err := regexp.Compile(level)
		if err != nil || strings.Contains(level, "|") {
			return ids
		}
		levels = append(levels, compiled)
	}
	levels = levels[min(len(levels), strings.Count(parent, "/")+1):]
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		for i, name := range strings.Split(id, "/") {
			if i < len(levels) && !levels[i].MatchString(name) {
				return true
			}
		}
		return false
	})
}
