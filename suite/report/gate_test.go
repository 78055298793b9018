package report

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/spec"
)

func smallSuiteIDs() []string {
	var ids []string
	for _, c := range smallSuite.Checks {
		ids = append(ids, c.ID)
	}
	return ids
}

func TestGateOfOneCheck(t *testing.T) {
	const id, unlisted = "hub/ack/stale", "unlisted"
	for _, c := range []struct {
		entry, result     Status
		refused, complete bool
	}{
		{unlisted, Pass, false, true}, {unlisted, Warn, false, true}, {unlisted, Fail, true, true},
		{unlisted, blocked, false, false}, {unlisted, Error, false, false}, {unlisted, notApplicable, false, true},
		{"", Fail, false, true}, {Fail, Fail, false, true}, {"", Warn, false, true}, {"", Pass, true, true},
		{"", Skip, false, false}, {"", Error, false, false}, {"", notApplicable, false, true},
		{Skip, blocked, false, true}, {Skip, Fail, true, true}, {Skip, Pass, true, true}, {Skip, Warn, true, true}, {Skip, Error, false, false},
		{Skip, Skip, false, false}, // not blocked, so the run was cut short
		{Error, Error, false, true},
	} {
		var b Baseline
		if c.entry != unlisted {
			b.KnownFailures = []KnownFailure{{Check: id, Status: c.entry, Reason: "known"}}
		}
		if g := b.Judge(sample(results{id: c.result}), smallSuiteIDs()); g.Refused() != c.refused || g.Complete() != c.complete {
			t.Errorf("entry %q, result %q: refused %t, complete %t", c.entry, c.result, g.Refused(), g.Complete())
		}
	}
}

func TestGateIsIncompleteWhereNothingWasTested(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Baseline{}.Judge(sample(nil, spec.Core, spec.Filters), nil).Complete()).To(BeFalse())
	g.Expect(Baseline{}.Judge(sample(results{"hub/push/signed": notApplicable}, spec.Push), nil).Complete()).To(BeFalse())
}

func TestOnlyEntriesThatNameNoCheckAreStaleOutsideTheSelection(t *testing.T) {
	b := Baseline{KnownFailures: []KnownFailure{{Check: "hub/push/signed", Reason: "later"}, {Check: "hub/push/gone", Reason: "typo"}}}
	NewWithT(t).Expect(b.Judge(sample(nil, spec.Core), smallSuiteIDs()).Stale).To(Equal([]StaleEntry{{b.KnownFailures[1], "names no check"}}))
}

func TestUpdatedKeepsReasonsAndWhatTheRunDidNotSettle(t *testing.T) {
	b := Baseline{KnownFailures: []KnownFailure{
		{Check: "hub/token/needed", Reason: "no result today"}, {Check: "target/watcher/runs", Reason: "not selected"},
		{Check: "hub/ack/moves", Reason: "fixed"}, {Check: "hub/no/such", Reason: "typo"}, {Check: "hub/ack/stale", Status: Skip, Reason: "mine"},
	}}
	r := sample(results{"hub/ack/stale": Fail, "hub/push/signed": Fail, "hub/budget/spent": blocked, "hub/token/needed": Error, "hub/read/cache": Warn})
	NewWithT(t).Expect(b.Updated(r, smallSuiteIDs()).KnownFailures).To(Equal([]KnownFailure{
		{Check: "hub/ack/stale", Reason: "mine"},
		{Check: "hub/budget/spent", Status: Skip, Reason: "blocked by ack"},
		{Check: "hub/push/signed", Reason: "breaks signed: expected 200 got 500"},
		{Check: "hub/token/needed", Reason: "no result today"},
		{Check: "target/watcher/runs", Reason: "not selected"},
	}))
}

func TestAnUpdatedBaselineAcceptsItsRunAndIsStable(t *testing.T) {
	run := rapid.Custom(func(t *rapid.T) *Report {
		return sample(rapid.MapOf(rapid.SampledFrom(smallSuiteIDs()), rapid.SampledFrom([]Status{Fail, Warn, Skip, Error, blocked, notApplicable})).Draw(t, "results"))
	})
	rapid.Check(t, func(t *rapid.T) {
		g, ids, r := NewWithT(t), smallSuiteIDs(), run.Draw(t, "run")
		b := Baseline{}.Updated(run.Draw(t, "earlier"), ids).Updated(r, ids)
		gate := b.Judge(r, ids)
		g.Expect(gate.Refused()).To(BeFalse())
		cutShort := slices.ContainsFunc(r.Checks, func(c Check) bool { return !c.Conclusive() && c.BlockedBy == "" })
		g.Expect(len(gate.Inconclusive) > 0).To(Equal(cutShort))
		g.Expect(b.Updated(r, ids)).To(Equal(b))
	})
}

func TestRewritingABaselineLosesNothing(t *testing.T) {
	g := NewWithT(t)
	const edited = `{"$schema": "s", "format": 1, "known_failures": [
		{"check": "hub/ack/stale", "ticket": "https://example.com/1?a&b", "reason": "mine"},
	]}`
	rewrite := func(file string) ([]byte, error) {
		b, err := parseBaseline([]byte(file))
		g.Expect(err).NotTo(HaveOccurred())
		return b.Updated(sample(results{"hub/ack/stale": Fail}), nil).JSON()
	}
	g.Expect(rewrite(edited)).To(MatchJSON(strings.Replace(edited, "},", "}", 1)))
	_, err := rewrite(strings.Replace(edited, "},", "}, // until May", 1))
	g.Expect(err).To(MatchError(ContainSubstring("lose the comment on line 2")))
}

func TestParseBaseline(t *testing.T) {
	g := NewWithT(t)
	file := func(entries string) []byte {
		return []byte("{\"format\": 1,\r\n\"known_failures\": [" + entries + "]}")
	}
	g.Expect(parseBaseline(file(`{"check": " hub/a/b ", "reason": "why "}`))).To(HaveField("KnownFailures", []KnownFailure{{Check: "hub/a/b", Reason: "why", Line: 2}}))
	g.Expect(parseBaseline([]byte("\r\n"))).To(BeZero())
	g.Expect(parseBaseline([]byte(text(t, Baseline{}.JSON)))).To(HaveField("KnownFailures", BeEmpty()))
	for want, entries := range map[string]string{
		"hub/a/b has no reason":        `{"check": "hub/a/b", "reason": " "}`,
		"missing properties: 'reason'": `{"check": "hub/a/b"}`,
		"entry 1 names no check":       `{"check": "", "reason": "r"}`,
		"hub/a/b is listed twice":      `{"check": "hub/a/b", "reason": "r"}, {"check": "hub/a/b ", "reason": "s"}`,
		"/known_failures/0/status":     `{"check": "hub/a/b", "reason": "r", "status": "pass"}`,
	} {
		_, err := parseBaseline(file(entries))
		g.Expect(err).To(MatchError(ContainSubstring(want)))
	}
}
