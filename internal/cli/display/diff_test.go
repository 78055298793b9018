package display

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

func TestKindOfChange(t *testing.T) {
	for kind, changes := range [changeKinds]string{
		regression:  "pass>fail, pass>warn, pass>skip, pass>error, warn>skip, warn>not tested, not tested>fail, skip>fail",
		fix:         "fail>pass, fail>warn, warn>pass, error>pass, skip>pass",
		otherChange: "fail>skip, fail>not tested, fail>not applicable, pass>not applicable, not applicable>pass, skip>error",
	} {
		for change := range strings.SplitSeq(changes, ", ") {
			if from, to, _ := strings.Cut(change, ">"); kindOfChange(report.Status(from), report.Status(to)) != changeKind(kind) {
				t.Errorf("%s is not of kind %d", change, kind)
			}
		}
	}
}

func TestAMissingCheckIsARegressionUnlessFocusOrTheSuiteExplainsIt(t *testing.T) {
	g := NewWithT(t)
	before := &report.Report{SuiteVersion: "1", Checks: []report.Check{{ID: "hub/push/a", Profile: spec.Push, Status: report.Pass}}}
	push := func(v report.Verdict) map[spec.Profile]report.Verdict {
		return map[spec.Profile]report.Verdict{spec.Push: v}
	}
	regressions := func(after report.Report) []checkChange { return Compare(before, &after).changes[regression] }
	g.Expect(regressions(report.Report{SuiteVersion: "1", Profiles: push(report.Passed)})).To(HaveLen(1))
	g.Expect(regressions(report.Report{SuiteVersion: "2", Profiles: push(report.NotTested)})).To(HaveLen(1))
	g.Expect(regressions(report.Report{SuiteVersion: "2", Profiles: push(report.Passed)})).To(BeEmpty())
	g.Expect(regressions(report.Report{SuiteVersion: "1", Settings: report.Settings{Focus: "b"}})).To(BeEmpty())
}
