package display

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

// What a diff shows beside the statuses.
const (
	statusAbsent        report.Status = "not tested"
	statusNotApplicable report.Status = "not applicable"
)

type changeKind int

const (
	regression changeKind = iota
	fix
	otherChange
	changeKinds
)

type checkChange struct {
	id, message string
	from, to    report.Status
}

// Diff is what changed from one report to another. kindOfChange has the rules of what is a regression.
type Diff struct {
	before, after *report.Report
	changes       [changeKinds][]checkChange
	Shared        int // checks that are in both reports
	added         int // checks that are only in the new report, and pass
	unfocused     int // checks that the new report's focus left out
}

func shownStatus(c report.Check) report.Status {
	if c.Status == report.Skip && c.NotApplicable {
		return statusNotApplicable
	}
	return c.Status
}

func kindOfChange(from, to report.Status) changeKind {
	met := func(s report.Status) bool { return s == report.Pass || s == report.Warn }
	lostItsResult := met(from) && !met(to) && to != statusNotApplicable
	switch {
	case to == report.Fail, from == report.Pass && to == report.Warn, lostItsResult:
		return regression
	case from == report.Fail && met(to), to == report.Pass && from != statusAbsent && from != statusNotApplicable:
		return fix
	}
	return otherChange
}

// Compare goes check by check.
func Compare(before, after *report.Report) Diff {
	d := Diff{before: before, after: after}
	unmatched := map[string]report.Status{}
	for _, c := range before.Checks {
		unmatched[c.ID] = shownStatus(c)
	}
	for _, c := range after.Checks {
		change := checkChange{id: c.ID, message: c.Message, from: statusAbsent, to: shownStatus(c)}
		if from, ok := unmatched[c.ID]; ok {
			change.from = from
			d.Shared++
			delete(unmatched, c.ID)
		}
		if change.from == statusAbsent && change.to == report.Pass {
			d.added++
		} else if change.from != change.to {
			kind := kindOfChange(change.from, change.to)
			d.changes[kind] = append(d.changes[kind], change)
		}
	}
	for _, c := range before.Checks {
		from, gone := unmatched[c.ID]
		if !gone {
			continue
		}
		change, kind := checkChange{id: c.ID, from: from, to: statusAbsent}, kindOfChange(from, statusAbsent)
		switch {
		case after.Settings.Focus != "":
			d.unfocused++
			continue
		case after.SuiteVersion != before.SuiteVersion && after.Profiles[c.Profile] != report.NotTested:
			change.message, kind = "suite "+after.SuiteVersion+" does not have it", otherChange
		}
		d.changes[kind] = append(d.changes[kind], change)
	}
	return d
}

// Regressed reports whether any check got worse.
func (d Diff) Regressed() bool { return len(d.changes[regression]) > 0 }

// Print lists the changes for a person.
func (d Diff) Print(w io.Writer) {
	before, after := d.before, d.after
	for i, r := range []*report.Report{before, after} {
		fmt.Fprintf(w, "%s: %s, suite %s, %s. %s\n", []string{"Old", "New"}[i], Implementation(r),
			r.SuiteVersion, r.Date.UTC().Format(time.DateOnly), r.Summary())
	}
	if from, to := before.Spec.Version, after.Spec.Version; from != to {
		fmt.Fprintf(w, "The old run tested version %s of the standard, and the new one %s.\n", from, to)
	} else if before.Spec != after.Spec {
		fmt.Fprintln(w, "The two runs used different texts of the standard.")
	}
	for _, profile := range spec.Profiles() {
		from, to := cmp.Or(before.Profiles[profile], report.NotTested), cmp.Or(after.Profiles[profile], report.NotTested)
		if from != to {
			fmt.Fprintf(w, "Profile %s: %s -> %s\n", profile, from, to)
		}
	}
	for kind, heading := range [changeKinds]string{"Regressions", "Fixes", "Other changes"} {
		if len(d.changes[kind]) > 0 {
			fmt.Fprintf(w, "\n%s:\n", heading)
		}
		for _, c := range d.changes[kind] {
			fmt.Fprintf(w, "  %s: %s -> %s", c.id, c.from, c.to)
			if c.message != "" {
				fmt.Fprintf(w, " (%s)", Inert(textsafe.Cut(strings.Join(strings.Fields(c.message), " "), 200)))
			}
			fmt.Fprintln(w)
		}
	}
	fmt.Fprintf(w, "\nChecks compared: %d. Regressions: %d. Fixes: %d.",
		d.Shared, len(d.changes[regression]), len(d.changes[fix]))
	if d.added > 0 {
		fmt.Fprintf(w, " New and passing: %d.", d.added)
	}
	if d.unfocused > 0 {
		fmt.Fprintf(w, " Outside the new run's focus: %d.", d.unfocused)
	}
	fmt.Fprintln(w)
}
