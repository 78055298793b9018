package trials

import (
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/internal/testdepth"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// failed reports whether a fault of the check's own requirement is listed with it.
func (c catches) failed(check suite.CheckInfo, faults []Variant) bool {
	return slices.ContainsFunc(faults, func(v Variant) bool {
		return v.Breaks == check.Requirement && slices.Contains(c[v.ID()], check.ID)
	})
}

// gaps says what keeps the table from being complete.
func (c catches) gaps(checks []suite.CheckInfo, faults []Variant) (gaps []string) {
	for _, check := range checks {
		if !c.failed(check, faults) {
			gaps = append(gaps, "no fault of "+check.Requirement+" fails "+check.ID)
		}
	}
	for _, v := range faults {
		if len(c[v.ID()]) == 0 {
			gaps = append(gaps, "no check catches "+v.ID())
		}
	}
	for _, fault := range slices.Sorted(maps.Keys(c)) {
		if !slices.ContainsFunc(faults, func(v Variant) bool { return v.ID() == fault }) {
			gaps = append(gaps, "there is no fault "+fault)
		}
		for _, id := range c[fault] {
			if !slices.ContainsFunc(checks, func(check suite.CheckInfo) bool { return check.ID == id }) {
				gaps = append(gaps, "there is no check "+id)
			}
		}
	}
	return gaps
}

func allFaults() []Variant {
	return slices.DeleteFunc(Variants(), func(v Variant) bool { return v.Breaks == "" })
}

func TestEveryCheckHasAFault(t *testing.T) {
	table := parseCatches(storedCatches)
	if *update {
		table = updated(t, table)
	}
	if gaps := table.gaps(suite.Checks(), allFaults()); len(gaps) > 0 {
		t.Errorf("catches.txt is not complete:\n%s\nWrite the faults that are missing, and run: "+
			"go test ./internal/cli/trials -run TestEveryCheckHasAFault -update", strings.Join(gaps, "\n"))
	}
}

// The faults of durability need the wake binary, and are tried by the tests of that command.
// It is not parallel, because the delays of a starved machine make a hub that is early look punctual.
func TestEveryFaultIsCaught(t *testing.T) {
	all := slices.DeleteFunc(Catches(), Catch.NeedsWake)
	if !testdepth.Full() {
		all = firstOfEachArea(all)
	}
	slices.SortStableFunc(all, func(a, b Catch) int { return cost(b.Check) - cost(a.Check) })
	var light, heavy []Catch
	for _, c := range all {
		if Strains(c.Check) {
			heavy = append(heavy, c)
		} else {
			light = append(light, c)
		}
	}
	proveEach(t, light, FocusedAtOnce)
	// All hubs share this process, so beside these the others would miss their moments.
	proveEach(t, heavy, FullAtOnce)
}

func proveEach(t *testing.T, all []Catch, atOnce int) {
	settings := Settings{Slack: suite.DefaultSlack}
	var running errgroup.Group
	running.SetLimit(atOnce)
	for _, c := range all {
		running.Go(func() error {
			t.Run(c.Fault.ID(), func(t *testing.T) {
				if err := settings.Prove(t.Context(), c); err != nil {
					t.Error(err)
				}
			})
			return nil
		})
	}
	_ = running.Wait()
}

// firstOfEachArea leaves out the long checks.
func firstOfEachArea(all []Catch) []Catch {
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(c Catch) bool {
		area := path.Dir(c.Check.ID)
		if seen[area] || isLong(c.Check) {
			return true
		}
		seen[area] = true
		return false
	})
}

// cost ranks checks by how long they may take.
func cost(check suite.CheckInfo) int {
	switch {
	case isLong(check):
		return 2
	case strings.HasPrefix(check.ID, "target/"), strings.HasPrefix(check.ID, "hub/states/"):
		return 1
	}
	return 0
}

func TestEachGapInTheTableIsReported(t *testing.T) {
	checks := []suite.CheckInfo{{ID: "one", Requirement: "a"}, {ID: "two", Requirement: "b"}}
	faults := []Variant{{Role: "hub", Name: "x", Breaks: "a"}, {Role: "hub", Name: "y", Breaks: "b"}}
	for text, want := range map[string][]string{
		"# a note\nhub/x one\n\nhub/y two one": nil,
		"hub/x one two\nhub/y one":             {"no fault of b fails two"},
		"hub/x one\nhub/y":                     {"no fault of b fails two", "no check catches hub/y"},
		"hub/x one gone\nhub/y two":            {"there is no check gone"},
		"hub/x one\nhub/y two\nhub/z one":      {"there is no fault hub/z"},
	} {
		if got := parseCatches(text).gaps(checks, faults); !slices.Equal(got, want) {
			t.Errorf("%q has the gaps %q, want %q", text, got, want)
		}
	}
}

func TestACheckCatchesAFaultOnlyByBlamingItsRequirement(t *testing.T) {
	for _, c := range []struct {
		breaks string
		got    report.Check
		want   bool
	}{
		{"own", report.Check{ID: "check", Status: report.Fail}, true},
		{"own", report.Check{ID: "check", Status: report.Warn}, true},
		{"own", report.Check{ID: "check", Status: report.Error}, false},
		{"own", report.Check{ID: "check", Status: report.Skip, BlockedBy: "other"}, false},
		{"own", report.Check{ID: "another", Status: report.Fail}, false},
		{"other", report.Check{ID: "check", Status: report.Skip, BlockedBy: "other"}, true},
		{"other", report.Check{ID: "check", Status: report.Fail}, false},
	} {
		catch := Catch{Variant{Breaks: c.breaks}, suite.CheckInfo{ID: "check", Requirement: "own"}}
		if err := catch.judge(&report.Report{Checks: []report.Check{c.got}}); (err == nil) != c.want {
			t.Errorf("a fault of %s with %+v: %v", c.breaks, c.got, err)
		}
	}
}
