package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/released"
	"github.com/wakespec/wakespec/spec"
)

// Verify returns an error unless the report is a whole run of a known version of the suite, whose verdicts follow from
// its checks. A report of failures verifies like any other. Nothing in a file can show that the run took place.
func (r *Report) Verify() error {
	suites, err := released.All()
	if err != nil {
		return err
	}
	return r.verify(suites)
}

func (r *Report) verify(suites []released.Suite) error {
	var found problems
	if r.Settings.Focus != "" {
		found.add("the run was narrowed by --focus %q; only a whole run can be verified", r.Settings.Focus)
	}
	if len(r.Checks) == 0 {
		found.add("it has no checks")
	}
	r.verifyVerdicts(&found)
	if suite, ok := r.findSuite(suites, &found); ok && r.Settings.Focus == "" {
		r.verifyChecks(suite, &found)
		r.verifyRequirements(suite, &found)
	}
	if err := found.err(); err != nil {
		return fmt.Errorf("it does not verify:\n%w", err)
	}
	return nil
}

func (r *Report) verifyVerdicts(found *problems) {
	want := *r
	want.Conclude()
	for _, profile := range spec.Profiles() {
		// A report from before a profile existed has no verdict for it.
		if stated := r.stated(profile); stated != want.stated(profile) {
			found.add("the verdict of %s is %s, but its checks give %s", profile, stated, want.stated(profile))
		}
	}
	if r.Conformant != want.Conformant {
		found.add("conformant is %t, but the checks give %t", r.Conformant, want.Conformant)
	}
	if r.WeekEvidence != want.WeekEvidence {
		found.add("week_evidence is %s, but the checks give %s", r.WeekEvidence, want.WeekEvidence)
	}
}

func (r *Report) findSuite(suites []released.Suite, found *problems) (released.Suite, bool) {
	var versions []string
	for _, suite := range suites {
		if suite.Version != r.SuiteVersion {
			versions = append(versions, suite.Version)
			continue
		}
		older, known := suite.At(r.Spec.Version)
		if !known || r.Spec.Digest != suite.SpecDigest {
			found.add("its spec, version %s with the digest %s, is unknown: suite %s tests up to version %s with the digest %s",
				r.Spec.Version, r.Spec.Digest, suite.Version, suite.SpecVersion, suite.SpecDigest)
			return suite, false
		}
		return older, true
	}
	found.add("suite %s is unknown; this program knows %s, and a newer one may know more", r.SuiteVersion, strings.Join(versions, ", "))
	return released.Suite{}, false
}

func (r *Report) verifyChecks(suite released.Suite, found *problems) {
	for _, profile := range r.Settings.Profiles {
		if !slices.ContainsFunc(suite.Checks, func(c released.Check) bool { return c.Profile == profile }) {
			found.add("version %s of the standard has no profile %s", r.Spec.Version, profile)
		}
	}
	known := map[string]released.Check{}
	for _, c := range suite.Checks {
		known[c.ID] = c
	}
	seen := map[string]bool{}
	for _, c := range r.Checks {
		want, ok := known[c.ID]
		switch {
		case !ok:
			found.add("%s is no check of suite %s", c.ID, suite.Version)
		case seen[c.ID]:
			found.add("%s is listed twice", c.ID)
		case c.Profile != want.Profile || c.Title != want.Title || !slices.Equal(c.Requirements, []string{want.Requirement}):
			found.add("%s is not described as in suite %s, where it tests %s of %s: %q", c.ID, suite.Version, want.Requirement, want.Profile, want.Title)
		case !r.selected(c.Profile) && c.Status != Fail && c.Status != Warn:
			found.add("%s belongs to %s, which the settings do not select", c.ID, c.Profile)
		case c.Profile == spec.Receiver && want.Conditional && c.NotApplicable && !r.Settings.Hosted:
			found.add("%s is marked as not applicable although the receiver is not hosted", c.ID)
		case c.Profile == spec.Receiver && want.Conditional && c.Status == Pass && r.Settings.Hosted:
			found.add("%s has passed although it cannot see a hosted receiver", c.ID)
		case c.contradiction(want) != "":
			found.add("%s has the status %s, but %s", c.ID, c.Status, c.contradiction(want))
		}
		seen[c.ID] = true
	}
	for _, c := range suite.Checks {
		if r.selected(c.Profile) && !seen[c.ID] {
			found.add("the check %s is missing", c.ID)
		}
	}
}

// contradiction says why no run gives this result, or returns "".
func (c Check) contradiction(known released.Check) string {
	switch {
	case c.Status == Fail && known.Level != spec.Must, c.Status == Warn && known.Level != spec.Should:
		return "its requirement is a " + string(known.Level)
	case c.NotApplicable && (c.Status != Skip || c.BlockedBy != ""):
		return "is marked as not applicable"
	case c.NotApplicable && !known.Conditional:
		return "is marked as not applicable although it always applies"
	case c.Withheld != "" && (c.Status != Skip || c.NotApplicable):
		return "is marked as withheld"
	case c.BlockedBy != "" && c.Status != Skip:
		return "is marked as blocked"
	case (c.Status == Pass || c.NotApplicable) && (len(c.Exchanges) > 0 || c.Rerun != ""), c.Status != Fail && slices.Contains(c.Repeats, Fail):
		return "carries the record of a failure"
	case (c.Status == Fail || c.Status == Warn) && c.Message == "":
		return "does not say what went wrong"
	}
	return ""
}

func (r *Report) verifyRequirements(suite released.Suite, found *problems) {
	missing := map[string]spec.Requirement{}
	for _, q := range suite.Requirements {
		missing[q.ID] = q
	}
	for _, q := range r.Requirements {
		q.Line, q.EndLine = 0, 0
		if want, ok := missing[q.ID]; !ok {
			found.add("the requirement %s is unknown, or listed twice", q.ID)
		} else if q != want {
			found.add("the requirement %s does not read as in the standard", q.ID)
		}
		delete(missing, q.ID)
	}
	for _, q := range suite.Requirements {
		if _, ok := missing[q.ID]; ok && r.selected(q.Profile) {
			found.add("the requirement %s is missing", q.ID)
		}
	}
}
