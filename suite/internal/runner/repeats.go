package runner

import (
	"slices"
	"strings"

	"github.com/wakespec/wakespec/suite/report"
)

// merge keeps the worst result of each check over the rounds, and marks those that differed.
func (r *run) merge(rounds [][]report.Check) []report.Check {
	severity := []report.Status{report.Pass, report.Warn, report.Skip, report.Error, report.Fail}
	seen := map[string][]report.Check{}
	for _, checks := range rounds {
		for _, c := range checks {
			seen[c.ID] = append(seen[c.ID], c)
		}
	}
	var merged []report.Check
	for _, c := range r.catalog {
		results := seen[c.ID]
		if len(results) == 0 {
			continue
		}
		rank := func(c report.Check) int {
			if c.NotApplicable {
				return -1
			}
			return slices.Index(severity, c.Status)
		}
		worst := slices.MaxFunc(results, func(a, b report.Check) int { return rank(a) - rank(b) })
		var statuses []report.Status
		for _, each := range results {
			for _, signature := range each.Signatures {
				if each.Status == worst.Status {
					addSignature(&worst, signature)
				}
			}
			// A run that was cut short is no flake.
			if each.Status != report.Skip || !strings.HasPrefix(each.Message, notRun) {
				statuses = append(statuses, each.Status)
			}
		}
		if slices.ContainsFunc(statuses, func(s report.Status) bool { return s != statuses[0] }) {
			worst.Repeats = statuses
		}
		merged = append(merged, worst)
	}
	return merged
}
