package runner

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/report"
)

// notRun begins the message of a check that has no result.
const notRun = "not run: "

// findings turns a round into the checks of a report. Each broken requirement is reported once, under its own id.
func (r *run) findings(rd *round) []report.Check {
	entries := map[string]*report.Check{}
	var violations, blockers []finding
	for _, c := range r.plan {
		res := rd.results[c.ID]
		entries[c.ID] = r.entry(c, res, rd.unrun)
		if res != nil {
			violations = append(violations, res.violations...)
			if res.Ending == check.Blocked {
				blockers = append(blockers, finding{res.BlockedBy, c.ID, res.Message, res.excerpt, res.signature})
			}
		}
	}
	// What a requirement's own check saw comes first, since that check alone then reproduces it.
	own := func(f finding) bool { return entries[f.seenIn].Requirements[0] == f.requirement }
	for _, f := range violations {
		if own(f) && entries[f.seenIn].Status != report.Fail {
			r.markFailed(entries[f.seenIn], f)
		}
	}
	for _, f := range rd.deaths {
		r.failRequirement(entries, f, true)
	}
	for _, f := range violations {
		if failed := r.failRequirement(entries, f, r.Focus == ""); failed != nil {
			addSignature(failed, f.signature.text(&r.secrets))
		} else {
			r.note("An exchange broke %s, whose checks are outside this run's focus.", f.requirement)
		}
	}
	for _, f := range blockers {
		reason := "the requirement " + f.requirement + " is broken"
		if failed := r.failRequirement(entries, f, r.Focus == ""); failed != nil {
			reason = failed.ID + " failed"
		}
		if blocked := entries[f.seenIn]; blocked.Status == report.Skip {
			blocked.Message = r.secrets.Text("could not go on, because " + reason + "\n" + f.message)
		}
	}

	r.withholdForUnclaimed(entries)

	var checks []report.Check
	for _, c := range r.catalog {
		if entry := entries[c.ID]; entry != nil {
			checks = append(checks, *entry)
		}
	}
	return checks
}

// withholdForUnclaimed keeps core from passing where the hub is tested for a profile that its /info does not list.
// Either it lacks the profile or it breaks info-required, and neither may end in a certificate.
func (r *run) withholdForUnclaimed(entries map[string]*report.Check) {
	info := entries["hub/info/format"]
	if info != nil && len(r.unclaimed) > 0 && info.Status != report.Fail {
		info.Status, info.NotApplicable, info.BlockedBy = report.Error, false, ""
		info.Withheld, info.Signatures = "", nil
		info.Message = fmt.Sprintf("GET /info does not list %v, which the run selects; see info-required",
			r.unclaimed)
	}
}

func (r *run) entry(c planned, res *result, unrun string) *report.Check {
	entry := &report.Check{ID: c.ID, Title: c.Title, Profile: c.requirement.Profile,
		Requirements: []string{c.Requires}, Status: report.Skip}
	if res == nil {
		if reason := r.barred[entry.Profile]; reason != "" {
			unrun = reason
		}
		entry.Message = notRun + unrun
		return entry
	}
	entry.Message, entry.DurationS = r.secrets.Text(res.Message), seconds(res.Duration)
	switch res.Ending {
	case check.Held:
		entry.Status = report.Pass
		return entry
	case check.NotApplicable:
		entry.NotApplicable = true
		return entry
	case check.NeedsOperator, check.WouldDisturb:
		entry.Withheld, entry.Message = report.Reason(res.Ending), notRun+entry.Message
		return entry
	case check.Broken:
		entry.Status = brokenStatus(c.requirement)
		addSignature(entry, res.signature.text(&r.secrets))
	case check.Blocked:
		entry.BlockedBy = res.BlockedBy
		addSignature(entry, "blocked by "+res.BlockedBy+": "+res.signature.text(&r.secrets))
	default:
		entry.Status = report.Error
	}
	r.attach(entry, res.excerpt, c.ID)
	return entry
}

func brokenStatus(requirement spec.Requirement) report.Status {
	if requirement.Level == spec.Should {
		return report.Warn
	}
	return report.Fail
}

// failRequirement returns the failed check of a finding's requirement; where none has failed, the first is made to.
// With widen, that check is added to a run that had not selected it; without, such a finding returns nil.
func (r *run) failRequirement(entries map[string]*report.Check, f finding, widen bool) *report.Check {
	owners := slices.DeleteFunc(slices.Clone(r.catalog), func(c planned) bool { return c.Requires != f.requirement })
	var first *report.Check
	for _, c := range slices.Backward(owners) {
		if entry := entries[c.ID]; entry != nil {
			if entry.Status == brokenStatus(c.requirement) {
				return entry
			}
			first = entry
		}
	}
	switch {
	case first != nil:
	case len(owners) == 0 && entries[f.seenIn] != nil:
		// A working copy's schema may name a requirement that has no check yet.
		first = entries[f.seenIn]
	case len(owners) > 0 && widen:
		first = r.entry(owners[0], nil, "")
		entries[first.ID] = first
	default:
		return nil
	}
	r.markFailed(first, f)
	return first
}

func (r *run) markFailed(entry *report.Check, f finding) {
	requirement, _ := r.Spec.Requirement(entry.Requirements[0])
	entry.Status, entry.NotApplicable, entry.BlockedBy, entry.Withheld = brokenStatus(requirement), false, "", ""
	entry.Signatures = []string{f.signature.text(&r.secrets)}
	message, reproducedBy := f.message, []string{entry.ID}
	if f.seenIn != "" && f.seenIn != entry.ID {
		message += "\nseen in " + f.seenIn
		reproducedBy = append(reproducedBy, f.seenIn)
	}
	entry.Message = r.secrets.Text(message)
	r.attach(entry, f.exchanges, reproducedBy...)
}

// maxSignatures bounds those of a check, which a hub could multiply with the names of its members.
const maxSignatures = 100

func addSignature(entry *report.Check, signature string) {
	i, has := slices.BinarySearch(entry.Signatures, signature)
	if !has {
		entry.Signatures = slices.Insert(entry.Signatures, i, signature)
		entry.Signatures = entry.Signatures[:min(len(entry.Signatures), maxSignatures)]
	}
}

func (r *run) attach(entry *report.Check, exchanges []*check.Exchange, reproducedBy ...string) {
	entry.Exchanges = nil
	for _, e := range exchanges {
		entry.Exchanges = append(entry.Exchanges, r.secrets.Exchange(e))
	}
	for i, id := range reproducedBy {
		reproducedBy[i] = "^" + regexp.QuoteMeta(id) + "$"
	}
	entry.Rerun = r.command(strings.Join(reproducedBy, "|"))
}
