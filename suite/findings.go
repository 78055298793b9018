package suite

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/report"
)

// excerptLength is how many exchanges a failure shows.
const excerptLength = 6

// notRun begins the message of a check that has no result.
const notRun = "not run: "

// finding is a broken requirement that came to light in a check of another.
type finding struct {
	requirement, seenIn, message string
	exchanges                    []*check.Exchange
}

// result is what is kept of an outcome once its exchanges have been validated.
type result struct {
	check.Outcome
	violations []finding
	// Each of these leads up to one exchange: the one that showed the ending, the first that the hub
	// left unanswered, and the last that it answered.
	excerpt, lost, lastAnswered []*check.Exchange
}

// settled reports whether the result says something, rather than that the run was stopped.
func (res *result) settled(ctx context.Context) bool {
	return ctx.Err() == nil || res.Ending != check.Inconclusive
}

func (r *run) examine(c planned, outcome check.Outcome) *result {
	exchanges := outcome.Exchanges
	upTo := func(n int) []*check.Exchange { return slices.Clone(exchanges[max(0, n-excerptLength):n]) }
	res := &result{Outcome: outcome, excerpt: upTo(outcome.Culprit)}
	res.Exchanges = nil
	r.secrets.Add(outcome.Secrets...)
	answered := 0
	for i, e := range exchanges {
		r.secrets.Learn(e)
		if e.Status != 0 {
			answered = i + 1
		}
		if res.lost == nil && isLost(e) {
			res.lost = upTo(i + 1)
		}
		if e.Path == "" && !e.Push || !c.OfHub() {
			continue
		}
		for _, v := range r.contract.Validate(e) {
			repeated := slices.ContainsFunc(res.violations, func(f finding) bool { return f.requirement == v.Requirement })
			if !repeated && (!v.OfStatus || outcome.Ending == check.Held) {
				res.violations = append(res.violations, finding{requirement: v.Requirement, seenIn: c.ID, exchanges: upTo(i + 1),
					message: describe(e) + "\n" + check.Contrast(v.Expected, v.Actual)})
			}
		}
	}
	if answered > 0 {
		res.lastAnswered = upTo(answered)
	}
	return res
}

// findings turns a round into the checks of a report, so that each broken requirement is reported once, under its own id.
func (r *run) findings(rd *round) []report.Check {
	entries := map[string]*report.Check{}
	var violations, blockers []finding
	for _, c := range r.plan {
		res := rd.results[c.ID]
		entries[c.ID] = r.entry(c, res, rd.unrun)
		if res != nil {
			violations = append(violations, res.violations...)
			if res.Ending == check.Blocked {
				blockers = append(blockers, finding{requirement: res.BlockedBy, seenIn: c.ID, message: res.Message, exchanges: res.excerpt})
			}
		}
	}
	// What a requirement's own check saw comes first, since that check alone then reproduces it.
	own := func(f finding) bool { return entries[f.seenIn].Requirements[0] == f.requirement }
	for _, f := range violations {
		if own(f) && entries[f.seenIn].Status != report.Fail {
			r.convict(entries[f.seenIn], f)
		}
	}
	for _, f := range rd.deaths {
		r.charge(entries, f, true)
	}
	for _, f := range violations {
		if r.charge(entries, f, r.Focus == "") == nil {
			r.note(fmt.Sprintf("An exchange broke %s, whose checks are outside this run's focus.", f.requirement))
		}
	}
	for _, f := range blockers {
		reason := "the requirement " + f.requirement + " is broken"
		if failed := r.charge(entries, f, r.Focus == ""); failed != nil {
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
	if info := entries["hub/info/format"]; info != nil && len(r.unclaimed) > 0 && info.Status != report.Fail {
		info.Status, info.NotApplicable, info.BlockedBy = report.Error, false, ""
		info.Message = fmt.Sprintf("GET /info does not list %v, which the run selects; see info-required", r.unclaimed)
	}
}

func (r *run) entry(c planned, res *result, unrun string) *report.Check {
	entry := &report.Check{ID: c.ID, Title: c.Title, Profile: c.requirement.Profile, Requirements: []string{c.Requires}, Status: report.Skip}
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
	case check.Broken:
		entry.Status = brokenStatus(c.requirement)
	case check.Blocked:
		entry.BlockedBy = res.BlockedBy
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

// charge returns the failed check of a finding's requirement; where none has failed, the first is made to.
// With widen, that check is added to a run that had not selected it; without, such a finding returns nil.
func (r *run) charge(entries map[string]*report.Check, f finding, widen bool) *report.Check {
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
	case len(owners) == 0 && entries[f.seenIn] != nil: // a working copy's schema may name a requirement that has no check yet
		first = entries[f.seenIn]
	case len(owners) > 0 && widen:
		first = r.entry(owners[0], nil, "")
		entries[first.ID] = first
	default:
		return nil
	}
	r.convict(first, f)
	return first
}

func (r *run) convict(entry *report.Check, f finding) {
	requirement, _ := r.Spec.Requirement(entry.Requirements[0])
	entry.Status, entry.NotApplicable, entry.BlockedBy = brokenStatus(requirement), false, ""
	message, reproducedBy := f.message, []string{entry.ID}
	if f.seenIn != "" && f.seenIn != entry.ID {
		message, reproducedBy = message+"\nseen in "+f.seenIn, append(reproducedBy, f.seenIn)
	}
	entry.Message = r.secrets.Text(message)
	r.attach(entry, f.exchanges, reproducedBy...)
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
			if each.Status != report.Skip || !strings.HasPrefix(each.Message, notRun) { // a run that was cut short is no flake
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
