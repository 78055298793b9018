package report

import (
	"slices"

	"github.com/wakespec/wakespec/spec"
)

// Verdict is the result of one profile.
type Verdict string

// A profile is Incomplete where nothing failed but some of its checks did not run to the end.
const (
	Passed     Verdict = "pass"
	Failed     Verdict = "fail"
	Incomplete Verdict = "incomplete"
	NotTested  Verdict = "not_tested"
)

// Conclude sets Profiles, Conformant and WeekEvidence from the checks and the settings.
func (r *Report) Conclude() {
	r.Profiles = map[spec.Profile]Verdict{}
	r.Conformant = true
	for _, profile := range spec.Profiles() {
		r.Profiles[profile] = r.verdict(profile)
		if profile.Required() && r.Profiles[profile] != Passed {
			r.Conformant = false
		}
	}
	r.WeekEvidence = r.weekEvidence()
}

func (r *Report) verdict(profile spec.Profile) Verdict {
	seen, applied, whole := false, false, r.Settings.Focus == ""
	for _, c := range r.Checks {
		if c.Profile != profile {
			continue
		}
		if c.Status == Fail {
			return Failed
		}
		seen, applied = true, applied || !c.NotApplicable
		whole = whole && c.Conclusive()
	}
	switch {
	case !r.selected(profile): // a finding may come to light in another profile's check, but it passes nothing
		return NotTested
	case applied && whole:
		return Passed
	case seen || r.Settings.Focus == "":
		return Incomplete
	}
	return NotTested
}

func (r *Report) selected(profile spec.Profile) bool {
	return slices.Contains(r.Settings.Profiles, profile)
}

// Conclusive reports whether the check reached a result, or did not apply.
func (c Check) Conclusive() bool {
	return c.Status == Pass || c.Status == Fail || c.Status == Warn || c.Status == Skip && c.NotApplicable
}

// weekEvidence claims nothing if any of the week's checks failed.
func (r *Report) weekEvidence() Evidence {
	strongest := NoEvidence
	for _, evidence := range []Evidence{Simulated, Clock, Soak} {
		for _, c := range r.Checks {
			if c.ID != "hub/resume-after-a-week/"+string(evidence) {
				continue
			}
			switch c.Status {
			case Fail:
				return NoEvidence
			case Pass:
				strongest = evidence
			}
		}
	}
	return strongest
}

// Count returns how many checks have the status.
func (r *Report) Count(status Status) int {
	n := 0
	for _, c := range r.Checks {
		if c.Status == status {
			n++
		}
	}
	return n
}
