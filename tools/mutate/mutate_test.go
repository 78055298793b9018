package main

import (
	"encoding/json"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/report"
)

const example = `package p

func (s *S) f(a, b int) bool {
	if a < b && !s.done {
		s.n++
	}
	return a+2 == b || false
}
`

func mustMutate(t *testing.T, source string) []mutant {
	t.Helper()
	mutants, err := mutantsOf("p.go", []byte(source))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return mutants
}

func identities(mutants []mutant) (all []identity) {
	for _, m := range mutants {
		all = append(all, m.identity)
	}
	return all
}

func TestEachOperatorChangesOneThing(t *testing.T) {
	var want, got []string
	for _, change := range [][2]string{
		{"a < b", "a >= b"}, {"a < b", "a <= b"}, {"&&", "||"}, {"!s.done", "s.done"},
		{"{\n\t\ts.n++\n\t}", "{ if false {\n\t\ts.n++\n\t} }"}, {"s.n++", "s.n--"}, {"s.n++", "if false { s.n++ }"},
		{"a+2", "a-2"}, {"a+2", "a+3"}, {"==", "!="}, {"||", "&&"}, {"false", "true"},
	} {
		want = append(want, strings.Replace(example, change[0], change[1], 1))
	}
	for _, m := range mustMutate(t, example) {
		got = append(got, string(m.mutated()))
	}
	NewWithT(t).Expect(got).To(ConsistOf(want))
}

func TestAnEditElsewhereKeepsIdentitiesAndTheirOrder(t *testing.T) {
	g := NewWithT(t)
	before := mustMutate(t, example)
	after := mustMutate(t, strings.Replace(example, "func", "func g() int { return 1 + 1 }\n\n// A comment.\nfunc", 1))
	inSource := identities(before)
	shuffle(before, 7)
	shuffle(after, 7)
	g.Expect(identities(before)).NotTo(Equal(inSource))
	g.Expect(identities(slices.DeleteFunc(after, func(m mutant) bool { return m.Function != "S.f" }))).To(Equal(identities(before)))
}

func TestTheMutantsOfTheReferences(t *testing.T) {
	g := NewWithT(t)
	all, err := allMutants("../..")
	g.Expect(err).NotTo(HaveOccurred())
	ids := map[string]bool{}
	for _, m := range all {
		ids[m.id()] = true
		if guardDeclarations[m.Function] || guardNames.MatchString(m.From) && m.Operator == removeStatement {
			t.Errorf("a guard is mutated: %s", m.identity)
		}
	}
	g.Expect(len(ids)).To(Equal(len(all)), "ids are unique")
	for name := range guardDeclarations {
		source, _ := os.ReadFile(filepath.Join("../..", hubFolder, "internal/netguard/netguard.go"))
		g.Expect(string(source)).To(MatchRegexp(`(?m)^(func|var) %s\b`, name), "a guard that is renamed would be mutated")
	}
	shuffle(all, 1)
	for _, m := range all[:100] {
		_, err := parser.ParseFile(token.NewFileSet(), m.File, m.mutated(), parser.SkipObjectResolution)
		g.Expect(err).NotTo(HaveOccurred(), "%s", m.identity)
	}
}

func TestTheRecordIsWellFormed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(readRecord(filepath.Base(recordFile))).NotTo(BeEmpty())
	for text, problem := range map[string]string{
		`{"format":2}`: "has format 2",
		`{"format":1,"survivors":[{"label":"harmless","reason":"r"}]}`:                           "one of the labels",
		`{"format":1,"survivors":[{"label":"free"}]}`:                                            "needs a reason",
		`{"format":1,"survivors":[{"label":"free","reason":"r"},{"label":"text","reason":"r"}]}`: "listed twice",
	} {
		path := filepath.Join(t.TempDir(), "record.json")
		g.Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
		g.Expect(readRecord(path)).Error().To(MatchError(ContainSubstring(problem)))
	}
}

func TestCoverageSparesOnlyWhatNeverRan(t *testing.T) {
	g := NewWithT(t)
	c, err := parseCoverage("mode: set\n" + module + "p.go:3.30,4.22 1 1\n" + module + "p.go:4.22,6.3 1 0\n")
	g.Expect(err).NotTo(HaveOccurred())
	var spared []operator
	for _, m := range mustMutate(t, example) {
		if !c.reaches(m) {
			spared = append(spared, m.Operator)
		}
	}
	g.Expect(spared).To(ConsistOf(removeBranch, arithmetic, removeStatement))
}

func TestOnlyAFailureOrAWarningIsACatch(t *testing.T) {
	g := NewWithT(t)
	of := func(checks ...report.Check) verdict {
		text, _ := json.Marshal(report.Report{Checks: append(checks, report.Check{Status: report.Pass})})
		return readVerdict(text, "")
	}
	g.Expect(of(report.Check{Status: report.Skip, NotApplicable: true}).Outcome).To(Equal(survived))
	g.Expect(of(report.Check{Status: report.Skip}).Outcome).To(Equal(inconclusive))
	g.Expect(of(report.Check{Status: report.Error}).Outcome).To(Equal(inconclusive))
	g.Expect(of(report.Check{Status: report.Warn}).Outcome).To(Equal(caught))
	g.Expect(of(report.Check{ID: "a", Status: report.Error}, report.Check{ID: "b", Status: report.Fail, Message: "m\nseen in c"})).
		To(Equal(verdict{Outcome: caught, Checks: []string{"b", "c"}, Detail: "m\nseen in c"}))
	g.Expect(readVerdict(nil, "cannot reach a hub").Outcome).To(Equal(inconclusive))
}

func TestSummary(t *testing.T) {
	for name, c := range map[string]struct {
		caught int
		last   outcome
		label  label
		good   bool
		says   string
	}{
		"a label takes a survivor out of the rate": {1, survived, "free", true, "of the 1 that a client could observe (100.0%)"},
		"the target is just met":                   {12, inconclusive, observable, true, "(92.3%)"},
		"the target is missed":                     {11, unreached, observable, false, "(91.7%)"},
		"a survivor has no label":                  {99, survived, "", false, "survived, and not in"},
		"a harmless mutant fails a check":          {9, caught, "equivalent", false, "the label or the check is wrong"},
	} {
		t.Run(name, func(t *testing.T) {
			last := identity{Function: "last"}
			results := append(slices.Repeat([]result{{verdict: verdict{Outcome: caught}}}, c.caught), result{last, verdict{Outcome: c.last}})
			survivors := map[identity]survivor{}
			if c.label != "" {
				survivors[last] = survivor{last, c.label, "a reason"}
			}
			var out strings.Builder
			g := NewWithT(t)
			g.Expect(summarize(&out, results, survivors)).To(Equal(c.good))
			g.Expect(out.String()).To(ContainSubstring(c.says))
		})
	}
}

func TestOnlySurvivorsThatMayBeObservableAreStrained(t *testing.T) {
	of := func(name string) mutant { return mutant{identity: identity{File: hubFolder + "/hub.go", From: name}} }
	visible, harmless, unlabelled := of("visible"), of("harmless"), of("unlabelled")
	survivors := map[identity]survivor{visible.identity: {Label: observable}, harmless.identity: {Label: "free"}}
	for _, c := range []struct {
		m                  mutant
		v                  verdict
		labelledOnly, want bool
	}{
		{visible, verdict{Outcome: survived}, true, true},
		{unlabelled, verdict{Outcome: survived}, false, true},
		{unlabelled, verdict{Outcome: survived}, true, false},
		{harmless, verdict{Outcome: survived}, false, false},
		{visible, verdict{Outcome: caught}, false, false},
		{visible, verdict{Outcome: survived, Strained: true}, false, false},
	} {
		s := survey{survivors: survivors, labelledOnly: c.labelledOnly}
		if got := s.needsStrain(c.m, c.v); got != c.want {
			t.Errorf("%s, %+v, labelled only %t: got %t", c.m.From, c.v, c.labelledOnly, got)
		}
	}
}
