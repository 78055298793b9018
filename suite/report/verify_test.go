package report

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/released"
	"github.com/wakespec/wakespec/spec"
)

// knownSuites has a later suite too, with a check that the samples lack.
func knownSuites() []released.Suite {
	later := smallSuite
	later.Version, later.SpecDigest = "8.0.0", "sha256:other"
	later.Checks = append(slices.Clone(later.Checks), released.Check{ID: "hub/ack/new", Profile: spec.Core})
	return []released.Suite{later, smallSuite}
}

func TestVerifyAcceptsWholeRunsOfAnEarlierSuite(t *testing.T) {
	for _, r := range []*Report{sample(nil), sample(mixed), sample(nil, spec.Core), sample(nil, spec.Watcher)} {
		NewWithT(t).Expect(r.verify(knownSuites())).To(Succeed())
	}
}

func TestAFindingOutsideTheSelectionPassesNoProfile(t *testing.T) {
	for status, want := range map[Status]Verdict{Warn: NotTested, Fail: Failed} {
		id := map[Status]string{Warn: "hub/read/cache", Fail: "hub/ack/moves"}[status]
		r, whole := sample(nil, spec.Push), sample(results{id: status})
		r.Checks = append(r.Checks, whole.Checks[slices.IndexFunc(whole.Checks, func(c Check) bool { return c.ID == id })])
		r.Conclude()
		g := NewWithT(t)
		g.Expect(r.Profiles[spec.Core]).To(Equal(want))
		g.Expect(r.verify(knownSuites())).To(Succeed())
	}
}

func TestVerifyRefuses(t *testing.T) {
	for want, forge := range map[string]func(*Report){
		"verdict of core is pass, but its checks give fail":       func(r *Report) { r.Profiles[spec.Core] = Passed },
		"verdict of push is not_tested, but its checks give pass": func(r *Report) { delete(r.Profiles, spec.Push) },
		"verdict of core is fail, but its checks give pass":       func(r *Report) { r.Checks[1].Status = Pass },
		"conformant is true":             func(r *Report) { r.Conformant = true },
		"week_evidence is soak":          func(r *Report) { r.WeekEvidence = Soak },
		"narrowed by --focus":            func(r *Report) { r.Settings.Focus = "ack" },
		"digest sha256:other, is":        func(r *Report) { r.Spec.Digest = "sha256:other" },
		"version 9 with the digest":      func(r *Report) { r.Spec.Version = "9" },
		"suite 9.0.0 is unknown":         func(r *Report) { r.SuiteVersion = "9.0.0" },
		"it has no checks":               func(r *Report) { r.Checks, r.Settings.Profiles = nil, nil; r.Conclude() },
		"hub/ack/moves is listed twice":  func(r *Report) { r.Checks = append(r.Checks, r.Checks[0]) },
		"hub/ack/mine is no check":       func(r *Report) { r.Checks[0].ID = "hub/ack/mine" },
		"hub/ack/stale is not described": func(r *Report) { r.Checks[1].Profile = spec.Push; r.Conclude() },
		"settings do not select":         func(r *Report) { r.Settings.Profiles = r.Settings.Profiles[1:] },
		"its requirement is a MUST":      func(r *Report) { r.Checks[1].Status = Warn; r.Conclude() },
		"its requirement is a SHOULD":    func(r *Report) { r.Checks[2].Status = Fail },
		"although it always applies":     func(r *Report) { r.Checks[1].Status, r.Checks[1].NotApplicable = Skip, true; r.Conclude() },
		"but is marked as not":           func(r *Report) { r.Checks[3].Status = Pass; r.Conclude() },
		"is marked as blocked":           func(r *Report) { r.Checks[4].Status = Pass; r.Conclude() },
		"the record of a failure":        func(r *Report) { r.Checks[1].Status = Pass; r.Conclude() },
		"does not say what went wrong":   func(r *Report) { r.Checks[0].Status = Fail },
		"ack does not read as":           func(r *Report) { r.Requirements[0].Text = "Anything goes." },
		"the requirement ack is missing": func(r *Report) { r.Requirements = r.Requirements[1:] },
		"the requirement own is unknown": func(r *Report) { r.Requirements[0].ID = "own" },
	} {
		r := sample(mixed)
		forge(r)
		NewWithT(t).Expect(r.verify(knownSuites())).To(MatchError(ContainSubstring(want)))
	}
}

func TestVerifyMissesNoDeletedCheck(t *testing.T) {
	for i, c := range sample(mixed).Checks {
		r := sample(mixed)
		r.Checks = slices.Delete(r.Checks, i, i+1)
		r.Conclude()
		NewWithT(t).Expect(r.verify(knownSuites())).To(MatchError(ContainSubstring(c.ID + " is missing")))
	}
}
