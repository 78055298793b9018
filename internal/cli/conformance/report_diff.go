package conformance

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

func newReportDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show regressions and fixes between two reports",
		Long: `Compares two reports check by check. A regression is a new failure, a pass that became a warning, or a pass or
warning that now has no result, as when the hub no longer claims its profile. Checks outside NEW's --focus, those that do not
apply to it and those that its suite no longer has are no regressions.

Exit status: 0 without a regression; 1 with one; 2 if a report cannot be read, or the two have no check in common.`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			before, err := openConcluded(cmd, args[0])
			if err != nil {
				return err
			}
			after, err := openConcluded(cmd, args[1])
			if err != nil {
				return err
			}
			d := diffReports(before, after)
			if d.shared == 0 {
				return fmt.Errorf("%s and %s have no check in common", args[0], args[1])
			}
			d.print(cmd.OutOrStdout(), before, after)
			if len(d.changes[regression]) > 0 {
				return failed
			}
			return nil
		},
	}
}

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

type reportDiff struct {
	changes [changeKinds][]checkChange
	// shared checks are in both reports, added ones pass in the new one alone, and the new one's focus left out the unfocused.
	shared, added, unfocused int
}

func shownStatus(c report.Check) report.Status {
	if c.Status == report.Skip && c.NotApplicable {
		return statusNotApplicable
	}
	return c.Status
}

func kindOfChange(from, to report.Status) changeKind {
	met := func(s report.Status) bool { return s == report.Pass || s == report.Warn }
	switch {
	case to == report.Fail, from == report.Pass && to == report.Warn, met(from) && !met(to) && to != statusNotApplicable:
		return regression
	case from == report.Fail && met(to), to == report.Pass && from != statusAbsent && from != statusNotApplicable:
		return fix
	}
	return otherChange
}

func diffReports(before, after *report.Report) reportDiff {
	var d reportDiff
	unmatched := map[string]report.Status{}
	for _, c := range before.Checks {
		unmatched[c.ID] = shownStatus(c)
	}
	for _, c := range after.Checks {
		change := checkChange{id: c.ID, message: c.Message, from: statusAbsent, to: shownStatus(c)}
		if from, ok := unmatched[c.ID]; ok {
			change.from = from
			d.shared++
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

func (d reportDiff) print(w io.Writer, before, after *report.Report) {
	for i, r := range []*report.Report{before, after} {
		fmt.Fprintf(w, "%s: %s, suite %s, %s. %s\n", []string{"Old", "New"}[i], implementationOf(r), r.SuiteVersion, r.Date.UTC().Format(time.DateOnly), r.Summary())
	}
	if before.Spec != after.Spec {
		fmt.Fprintln(w, "The two runs used different texts of the standard.")
	}
	for _, profile := range spec.Profiles() {
		if from, to := before.Profiles[profile], after.Profiles[profile]; from != to {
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
				fmt.Fprintf(w, " (%s)", inert(textsafe.Cut(strings.Join(strings.Fields(c.message), " "), 200)))
			}
			fmt.Fprintln(w)
		}
	}
	fmt.Fprintf(w, "\nChecks compared: %d. Regressions: %d. Fixes: %d.", d.shared, len(d.changes[regression]), len(d.changes[fix]))
	if d.added > 0 {
		fmt.Fprintf(w, " New and passing: %d.", d.added)
	}
	if d.unfocused > 0 {
		fmt.Fprintf(w, " Outside the new run's focus: %d.", d.unfocused)
	}
	fmt.Fprintln(w)
}
