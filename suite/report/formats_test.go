package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"

	"github.com/wakespec/wakespec/spec"
)

func TestSummaryAndBadgeClaimNoMoreThanWasShown(t *testing.T) {
	focused := sample(nil, spec.Core)
	focused.Settings.Focus = "."
	focused.Conclude()
	for _, c := range []struct {
		report  *Report
		tone    outcome
		summary string
	}{
		{sample(results{"hub/read/cache": Warn}), passed, "Conformant. Passes core, economics, capabilities and push."},
		{sample(results{"hub/push/signed": Fail}), warned, "Conformant, but fails push. Passes core, economics and capabilities."},
		{sample(results{"hub/push/signed": Error}), warned, "Conformant, but incomplete in push. Passes core, economics and capabilities."},
		{sample(mixed), failed, "Not conformant. Fails core. Incomplete: economics and capabilities. Passes push."},
		{sample(nil, spec.Core), skipped, "Partial: passes core. Required but not tested: economics and capabilities."},
		{focused, skipped, "Incomplete. Incomplete: core. Required but not tested: economics and capabilities."},
		{sample(nil, spec.Watcher), passed, "Passes watcher."},
		{sample(results{"target/watcher/runs": Fail}, spec.Watcher), failed, "Fails watcher."},
		{&Report{}, untested, "Not tested."},
	} {
		g := NewWithT(t)
		verdicts, _, _ := strings.Cut(c.report.Summary(), " Not tested in full:")
		g.Expect(verdicts).To(Equal(c.summary))
		headline, _, _ := strings.Cut(strings.ToLower(c.summary), ".")
		g.Expect(text(t, c.report.Badge)).To(And(ContainSubstring(">"+headline+"<"), ContainSubstring(badgeColours[c.tone])))
	}
}

func TestJUnitCountsEachKindOfResult(t *testing.T) {
	g := NewWithT(t)
	var run junitRun
	g.Expect(xml.Unmarshal([]byte(text(t, sample(mixed).JUnit)), &run)).To(Succeed())
	g.Expect(run.junitCounts).To(Equal(junitCounts{Tests: 7, Failures: 1, Errors: 1, Time: "0.000"}))
	g.Expect(run.Suites).To(HaveLen(4))
	core := run.Suites[0]
	g.Expect(core.junitCounts).To(Equal(junitCounts{Tests: 4, Failures: 1, Time: "0.040"}))
	g.Expect(core.Skipped).To(Equal(1))
	g.Expect(core.Cases[0]).To(Equal(junitCase{Name: "hub/ack/moves", Classname: "hub.ack", Time: "0.010"}))
	g.Expect(core.Cases[1].Failure.Text).To(MatchRegexp(`(?s)ack \(MUST\).*got 500.*GET /last.*500 Internal Server Error.*oops.*--focus`))
	g.Expect(core.Cases[2]).To(And(HaveField("Failure", BeNil()), HaveField("Output", HavePrefix("Warning: cache"))))
	g.Expect(core.Cases[3].Skipped.Message).To(HavePrefix("not applicable"))
}

func TestRequirementsShowWhatWasNotTested(t *testing.T) {
	got := map[string]outcome{}
	r := sample(mixed)
	r.Requirements = r.Requirements[1:] // the failure of ack has to show all the same
	for _, it := range r.items() {
		got[it.ID] = it.Outcome
	}
	g := NewWithT(t)
	g.Expect(got).To(Equal(map[string]outcome{
		"ack": failed, "cache": warned, "week": inapplicable, "loopback": untested, "budget": skipped, "token": errored, "signed": passed,
	}))
	g.Expect(text(t, r.HTML)).To(ContainSubstring("No outside client can test this: nobody can look."))
}

func TestMarkdownSaysWhatTheBaselineMadeOfTheRun(t *testing.T) {
	b := Baseline{KnownFailures: []KnownFailure{{Check: "hub/ack/stale", Reason: "next | week"}, {Check: "hub/ack/moves", Reason: "r"}}}
	markdown := text(t, b.Judge(sample(results{"hub/ack/stale": Fail, "hub/push/signed": Fail}), nil).Markdown)
	for _, want := range []string{
		"**Not conformant.**", "| `core` (required) | ❌ failed | 1 failed, 3 passed |", "1 new, 1 known, 1 stale",
		"- New failure: hub/push/signed", "- Stale entry: hub/ack/moves now passes", `Known: next \| week`,
		"An ack MUST move the <code>cursor</code>, see there.",
	} {
		NewWithT(t).Expect(markdown).To(ContainSubstring(want))
	}
}

func TestMarkdownFitsAJobSummary(t *testing.T) {
	r := sampleSaying(strings.Repeat("&", 2*MaxText))
	for i := range 1000 {
		c := r.Checks[1]
		c.ID = fmt.Sprint("hub/many/", i)
		r.Checks = append(r.Checks, c)
	}
	markdown := text(t, r.Markdown)
	g := NewWithT(t)
	g.Expect(len(markdown)).To(BeNumerically("<", 1<<20))
	g.Expect(strings.Contains(markdown, "more entries are left out")).To(BeTrue())
}

// shape lists a document's elements and attributes, without any text.
type shape func(t *testing.T, document string) []string

func xmlShape(t *testing.T, document string) (names []string) {
	for decoder := xml.NewDecoder(strings.NewReader(document)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return names
		}
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		if start, ok := token.(xml.StartElement); ok {
			names = append(names, fmt.Sprint(start.Name.Local, len(start.Attr)))
		}
	}
}

func htmlShape(t *testing.T, document string) (names []string) {
	root, err := html.Parse(strings.NewReader(document))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for node := range root.Descendants() {
		// Backticks in a requirement's sentence are meant to become code.
		if node.Type == html.ElementNode && node.Data != "code" {
			names = append(names, fmt.Sprint(node.Parent.Data, ">", node.Data, len(node.Attr)))
		}
	}
	return names
}

func markdownShape(t *testing.T, document string) []string {
	var out bytes.Buffer
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldhtml.WithUnsafe()))
	NewWithT(t).Expect(renderer.Convert([]byte(document), &out)).To(Succeed())
	return htmlShape(t, out.String())
}

func TestHostileTextChangesNoFormatsShape(t *testing.T) {
	for name, format := range map[string]struct {
		render func(*Report) ([]byte, error)
		shape  shape
	}{
		"junit": {(*Report).JUnit, xmlShape}, "badge": {(*Report).Badge, xmlShape},
		"html": {(*Report).HTML, htmlShape}, "markdown": {(*Report).Markdown, markdownShape},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			saying := func(s string) string {
				r := sampleSaying(s)
				r.Spec.Version = s
				return text(t, func() ([]byte, error) { return format.render(r) })
			}
			document := saying(hostile)
			g.Expect(format.shape(t, document)).To(Equal(format.shape(t, saying("plain"))))
			g.Expect(utf8.ValidString(document)).To(BeTrue())
			g.Expect(strings.IndexFunc(document, func(r rune) bool { return r != '\n' && unicode.IsControl(r) || r == '\u202e' })).To(Equal(-1))
			g.Expect(strings.Contains(saying(strings.Repeat("x", 3*MaxText)), strings.Repeat("x", MaxText+1))).To(BeFalse(), "text is cut")
		})
	}
}
