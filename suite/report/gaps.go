package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
)

// The ways to test what a run did not, in the order in which they are given.
const (
	withLong      = "add --long"
	withFill      = "add --fill"
	withHostile   = "add --hostile"
	withClock     = "give the hub the test clock"
	withOperator  = "give the operator's token"
	withOwnHub    = "use a hub that nobody else uses"
	withRerun     = "mend what stopped them, and use --rerun"
	withOtherSpec = "write a check"
	withStart     = "give --start or --restart"
	withProfile   = "leave out --profile"
	withCommand   = "run the receiver on this machine, with --receiver"
)

var remedies = []string{withStart, withProfile, withLong, withFill, withHostile, withClock, withOperator, withOwnHub,
	withCommand, withRerun, withOtherSpec}

// gaps says which MUSTs the run has not tested in full, and how to test them. It is empty for a focused run.
func (r *Report) gaps() string {
	if r.Settings.Focus != "" {
		return ""
	}
	untested := map[string][]string{}
	for _, profile := range r.Claimed {
		remedy := withProfile
		if profile == spec.Durability {
			remedy = withStart
		}
		if r.stated(profile) == NotTested {
			untested[remedy] = append(untested[remedy], "the profile "+oneLine(string(profile)))
		}
	}
	for _, it := range r.items() {
		if !r.selected(it.Profile) {
			continue
		}
		for _, remedy := range it.remedies() {
			untested[remedy] = append(untested[remedy], oneLine(it.ID))
		}
	}
	var parts []string
	for _, remedy := range remedies {
		if ids := untested[remedy]; len(ids) > 0 {
			parts = append(parts, fmt.Sprintf("%s (%s)", firstFew(ids), remedy))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return "Not tested in full: " + strings.Join(parts, "; ") + "."
}

// byCondition has the remedy for a check that did not apply, by the words of its condition.
var byCondition = map[string]string{
	"the run has --long":    withLong,
	"the run has --fill":    withFill,
	"the run has --hostile": withHostile,
	"the test clock":        withClock,
	"the same machine":      withCommand,
}

// remedies is empty where a MUST was tested, or does not apply to such a hub.
func (it item) remedies() (all []string) {
	has := func(holds func(Check) bool) bool { return slices.ContainsFunc(it.Checks, holds) }
	switch {
	case it.Level != spec.Must || it.Untestable != "" || it.Outcome == failed:
		return nil
	case len(it.Checks) == 0:
		return []string{withOtherSpec}
	case has(func(c Check) bool { return c.Withheld == NeedsOperator }):
		return []string{withOperator}
	case has(func(c Check) bool { return c.Withheld == WouldDisturb }):
		return []string{withOwnHub}
	case has(func(c Check) bool { return !c.Conclusive() }):
		return []string{withRerun}
	}
	for condition, remedy := range byCondition {
		if has(func(c Check) bool { return c.NotApplicable && strings.Contains(c.Message, condition) }) {
			all = append(all, remedy)
		}
	}
	return all
}

func firstFew(ids []string) string {
	const shown = 6
	if len(ids) > shown+1 {
		return inWords(append(ids[:shown:shown], fmt.Sprint(len(ids)-shown, " more")))
	}
	return inWords(ids)
}
