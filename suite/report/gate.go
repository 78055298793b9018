package report

import (
	"cmp"
	"slices"

	"github.com/wakespec/wakespec/spec"
)

// Gate is a run held against a baseline.
type Gate struct {
	// Failed are the failures that the baseline does not expect.
	Failed []Check
	// Inconclusive are the checks that reached no result, unless the baseline expects that.
	Inconclusive []Check
	// Known are the entries whose checks did what they say.
	Known []KnownFailure
	Stale []StaleEntry
	// Unchecked are the profiles that were selected in full and have no check at all.
	Unchecked []spec.Profile
	// Untested are the ids of the MUSTs that have no check.
	Untested []string

	report   *Report
	baseline Baseline
}

// StaleEntry is an entry that has to leave the baseline.
type StaleEntry struct {
	KnownFailure
	// Why completes a sentence that starts with the check's id.
	Why string
}

// Judge holds a run against the baseline. suiteChecks are the ids of all checks of the suite, whether they ran or not:
// an entry that names none of them is stale, and one for a check that did not run or did not apply is left alone.
func (b Baseline) Judge(r *Report, suiteChecks []string) Gate {
	g := Gate{report: r, baseline: b}
	entries := b.byCheck()
	for _, c := range r.Checks {
		entry, listed := entries[c.ID]
		delete(entries, c.ID)
		switch {
		case c.Status == Skip && c.NotApplicable, c.Withheld == NeedsOperator && r.Settings.NarrowKeys:
		case listed && entry.expects(c):
			g.Known = append(g.Known, entry)
		case c.Status == Fail:
			g.Failed = append(g.Failed, c)
		case !c.Conclusive():
			g.Inconclusive = append(g.Inconclusive, c)
		case listed && c.Status == Pass:
			g.Stale = append(g.Stale, StaleEntry{entry, "now passes"})
		case listed:
			g.Stale = append(g.Stale, StaleEntry{entry, "now runs to its end"})
		}
	}
	for _, entry := range b.KnownFailures {
		if _, notRun := entries[entry.Check]; notRun && !slices.Contains(suiteChecks, entry.Check) {
			g.Stale = append(g.Stale, StaleEntry{entry, "names no check"})
		}
	}
	for _, profile := range r.Settings.Profiles {
		hasCheck := slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Profile == profile })
		if r.Settings.Focus == "" && !hasCheck {
			g.Unchecked = append(g.Unchecked, profile)
		}
	}
	for _, q := range r.unchecked() {
		g.Untested = append(g.Untested, q.ID)
	}
	return g
}

// NewSignatures returns those of a check that its entry lacks, if it has an entry with signatures.
func (g Gate) NewSignatures(c Check) []string { return g.baseline.byCheck()[c.ID].lacks(c) }

func (k KnownFailure) lacks(c Check) []string {
	known := func(signature string) bool { return len(k.Signatures) == 0 || slices.Contains(k.Signatures, signature) }
	return slices.DeleteFunc(slices.Clone(c.Signatures), known)
}

// Refused reports whether the run has a new failure or the baseline is stale.
func (g Gate) Refused() bool { return len(g.Failed) > 0 || len(g.Stale) > 0 }

// Complete reports whether the run tested all that it set out to, or all that the baseline expects it to.
// A run is accepted only if it is complete and not refused.
func (g Gate) Complete() bool {
	applied := slices.ContainsFunc(g.report.Checks, func(c Check) bool { return !c.NotApplicable && c.Withheld == "" })
	return applied && len(g.Inconclusive) == 0 && len(g.Unchecked) == 0 && len(g.Untested) == 0
}

func (k KnownFailure) expects(c Check) bool {
	if c.Status != Warn && len(k.lacks(c)) > 0 {
		return false
	}
	switch cmp.Or(k.Status, Fail) {
	case Fail:
		return c.Status == Fail || c.Status == Warn
	case Skip:
		return c.Status == Skip && c.BlockedBy != "" // any other skip is a run that was cut short
	}
	return c.Status == k.Status
}
