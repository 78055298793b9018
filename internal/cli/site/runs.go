package site

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/wakespec/wakespec/internal/cli/publish"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// run is one published report, in the words that the pages use.
type run struct {
	publish.Published
	overview report.Overview
}

// implementation is a folder of reports. The run that stands for it is the first of its history.
type implementation struct {
	*run
	History []*run
}

// Dir holds its page and its badge.
func (i *implementation) Dir() string { return "implementations/" + i.Folder }

func byImplementation(reports []publish.Published) []*implementation {
	runs := map[string][]*run{}
	for _, p := range reports {
		runs[p.Folder] = append(runs[p.Folder], &run{p, p.Overview()})
	}
	var hubs, targets []*implementation
	for _, folder := range slices.Sorted(maps.Keys(runs)) {
		history := runs[folder]
		sortNewestFirst(history)
		if i := (&implementation{history[0], history}); i.OfHub() {
			hubs = append(hubs, i)
		} else {
			targets = append(targets, i)
		}
	}
	return append(hubs, targets...)
}

// sortNewestFirst puts the implementation's version before the standard's, so that an old pass hides no new failure.
func sortNewestFirst(history []*run) {
	number := func(version string) string { return "v" + strings.TrimPrefix(version, "v") }
	numbered := !slices.ContainsFunc(history, func(r *run) bool {
		// A commit's hash may be all digits, but has no dot.
		return !semver.IsValid(number(r.Implementation.Version)) || !strings.Contains(r.Implementation.Version, ".")
	})
	slices.SortStableFunc(history, func(a, b *run) int {
		byDate := b.Date.Compare(a.Date)
		if !numbered {
			return byDate
		}
		return cmp.Or(
			semver.Compare(number(b.Implementation.Version), number(a.Implementation.Version)),
			semver.Compare(number(b.Spec.Version), number(a.Spec.Version)),
			byDate)
	})
}

func short(s string) string { return textsafe.Line(textsafe.Cut(s, 100)) }

// Name adds the folder where it differs, so that no report passes for another implementation's.
func (r *run) Name() string {
	if r.InOwnFolder() {
		return short(r.Implementation.Name)
	}
	return short(r.Implementation.Name) + " (in " + r.Folder + ")"
}

func (r *run) Standing() report.Result { return r.overview.Standing }
func (r *run) Gaps() string            { return r.overview.Gaps }
func (r *run) Version() string         { return short(r.Implementation.Version) }
func (r *run) Day() string             { return r.Date.UTC().Format(time.DateOnly) }

// Path is the folder of the report on the site.
func (r *run) Path() string { return "reports/" + r.Dir }

func (r *run) Tested(p spec.Profile) bool {
	return cmp.Or(r.Profiles[p], report.NotTested) != report.NotTested
}

func (r *run) OfHub() bool {
	return slices.ContainsFunc(spec.Profiles(), func(p spec.Profile) bool { return !p.Target() && r.Tested(p) })
}

// Verdict is that of a profile.
func (r *run) Verdict(p spec.Profile) report.Result {
	result := report.Result{Tone: "untested", Words: "not tested"}
	switch r.Profiles[p] {
	case report.Passed:
		result = report.Result{Tone: "pass", Words: "passed"}
	case report.Failed:
		result = report.Result{Tone: "fail", Words: "failed"}
	case report.Incomplete:
		result = report.Result{Tone: "skip", Words: "incomplete"}
	}
	if p == spec.Receiver && r.Settings.Hosted && r.Tested(p) {
		result.Words += " (hosted)"
	}
	return result
}

// result is how a requirement ended in a run.
type result struct {
	report.Result
	// Link is the place of the requirement in the report's page, from the top of the site, or empty if it has none.
	Link string
	Of   *run
}

func (r *run) result(q spec.Requirement) result {
	if found, ok := r.overview.Requirements[q.ID]; ok {
		return result{found, r.Path() + "/index.html#" + q.ID, r}
	}
	missing := result{Result: report.Result{Tone: "untested", Words: "not tested"}, Of: r}
	if semver.Compare("v"+q.Version(), "v"+r.Spec.Version) > 0 {
		missing.Detail = "held to version " + r.Spec.Version
	}
	return missing
}

// Broken lists the requirements that failed, in the order of the standard.
func (r *run) Broken() []string {
	var ids []string
	for _, q := range r.Requirements {
		if r.overview.Requirements[q.ID].Tone == "fail" {
			ids = append(ids, q.ID)
		}
	}
	return ids
}

// LongWaits counts the checks that really ran, since a setting alone shows nothing.
func (r *run) LongWaits() string {
	long := map[string]bool{}
	for _, c := range suite.Checks() {
		long[c.ID] = strings.Contains(c.Condition, "--long")
	}
	ran, all := 0, 0
	for _, c := range r.Checks {
		if !long[c.ID] {
			continue
		}
		all++
		if c.Conclusive() && !c.NotApplicable {
			ran++
		}
	}
	switch {
	case all == 0:
		return "none to run"
	case ran == 0:
		return "not run"
	}
	return fmt.Sprintf("%d of %d run", ran, all)
}

// Kills says what became of the hub when it was killed, which only the checks of durability do.
func (r *run) Kills() string {
	switch r.Profiles[spec.Durability] {
	case report.Passed:
		return "survived"
	case report.Failed:
		return "failed"
	case report.Incomplete:
		return "incomplete"
	}
	return "not tried"
}
