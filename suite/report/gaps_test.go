package report_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

// passing has one MUST in each profile, named after it, and one check that passes.
func passing(profiles ...spec.Profile) *report.Report {
	r := &report.Report{Claimed: profiles, Settings: report.Settings{Profiles: profiles}}
	for _, p := range profiles {
		r.Requirements = append(r.Requirements, spec.Requirement{ID: string(p), Level: spec.Must, Profile: p})
		r.Checks = append(r.Checks, report.Check{ID: "hub/a/" + string(p), Profile: p,
			Requirements: []string{string(p)}, Status: report.Pass})
	}
	return r
}

func TestEveryFormatNamesWhatFailedAndWhatWasNotTested(t *testing.T) {
	g := NewWithT(t)
	r := passing(spec.Core, spec.Economics, spec.Capabilities, spec.Filters)
	r.Checks[3].Status = report.Fail
	r.Claimed = append(r.Claimed, spec.Durability)
	r.Checks = append(r.Checks, report.Check{ID: "hub/a/long", Profile: spec.Core, Requirements: []string{"core"},
		Status: report.Skip, NotApplicable: true, Message: "applies only where the run has --long"})
	r.Checks = append(r.Checks, report.Check{ID: "hub/a/full", Profile: spec.Core, Requirements: []string{"core"},
		Status: report.Skip, NotApplicable: true, Message: "applies only where the run has --fill"})
	r.Conclude()
	g.Expect(r.Summary()).To(Equal("Conformant, but fails filters. Passes core, economics and capabilities. " +
		"Not tested in full: the profile durability (give --start or --restart); core (add --long); core (add --fill)."))
	for _, render := range []func() ([]byte, error){r.Markdown, r.HTML, r.JUnit} {
		g.Expect(render()).To(And(ContainSubstring("but fails filters"), ContainSubstring("Not tested in full")))
	}
	g.Expect(r.JUnit()).NotTo(MatchRegexp(`<testsuites [^>]*skipped=`))
}

func TestAMustWithNoCheckLeavesItsProfileIncomplete(t *testing.T) {
	g := NewWithT(t)
	r := passing(spec.Core, spec.Economics, spec.Capabilities)
	r.Requirements = append(r.Requirements, spec.Requirement{ID: "new-rule", Level: spec.Must, Profile: spec.Core})
	r.Conclude()
	g.Expect(r.Conformant).To(BeFalse())
	g.Expect(r.Summary()).To(ContainSubstring("new-rule (write a check)"))
	g.Expect(report.Baseline{}.Judge(r, nil).Complete()).To(BeFalse())
}
