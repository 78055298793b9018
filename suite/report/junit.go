package report

import (
	"encoding/xml"
	"fmt"
	"path"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
)

type junitCounts struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitRun struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	// Jenkins's schema does not allow this count on the root.
	Skipped    int             `xml:"skipped,attr"`
	Timestamp  string          `xml:"timestamp,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name      string        `xml:"name,attr"`
	Classname string        `xml:"classname,attr"`
	Time      string        `xml:"time,attr"`
	Failure   *junitFinding `xml:"failure"`
	Error     *junitFinding `xml:"error"`
	Skipped   *junitFinding `xml:"skipped"`
	Output    string        `xml:"system-out,omitempty"`
}

type junitFinding struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// JUnit returns JUnit XML with a test suite for each profile and a test case for each check.
// The format has no warnings, so a broken SHOULD is a test that passes and has output.
func (r *Report) JUnit() ([]byte, error) {
	run := junitRun{Name: "wake conformance: " + r.Implementation.title()}
	var all tally
	for _, s := range r.outline() {
		suite := junitSuite{Name: string(s.Profile), Timestamp: r.Date.UTC().Format("2006-01-02T15:04:05"), Properties: r.junitProperties(s)}
		var took float64
		for _, c := range r.Checks {
			if c.Profile == s.Profile {
				suite.Cases = append(suite.Cases, r.junitCase(c))
				took += c.DurationS
				all[c.outcome()]++
			}
		}
		if len(suite.Cases) > 0 {
			suite.junitCounts, suite.Skipped = s.Checks.junit(took), s.Checks[skipped]+s.Checks[inapplicable]
			run.Suites = append(run.Suites, suite)
		}
	}
	run.junitCounts = all.junit(r.DurationS)
	data, err := xml.MarshalIndent(run, "", "  ")
	return []byte(xml.Header + string(data) + "\n"), err
}

func (t tally) junit(took float64) junitCounts {
	return junitCounts{Tests: t.Total(), Failures: t[failed], Errors: t[errored], Time: fmt.Sprintf("%.3f", took)}
}

func (r *Report) junitProperties(s section) []junitProperty {
	properties := []junitProperty{{"verdict", oneLine(string(s.Verdict))}, {"summary", r.Summary()}}
	for _, f := range r.facts() {
		properties = append(properties, junitProperty{strings.ReplaceAll(strings.ToLower(f.Name), " ", "_"), f.Value})
	}
	for _, note := range r.Notes {
		properties = append(properties, junitProperty{"note", oneLine(note)})
	}
	return properties
}

func (r *Report) junitCase(c Check) junitCase {
	id := oneLine(c.ID)
	test := junitCase{Name: id, Classname: strings.ReplaceAll(path.Dir(id), "/", "."), Time: fmt.Sprintf("%.3f", c.DurationS)}
	finding := &junitFinding{
		Message: textsafe.Line(textsafe.Cut(strings.Join(strings.Fields(c.Message), " "), 2*maxNameBytes)),
		Type:    oneLine(strings.Join(c.Requirements, ", ")),
		Text:    r.Explain(c),
	}
	switch c.outcome() {
	case failed:
		test.Failure = finding
	case errored:
		test.Error = finding
	case warned:
		test.Output = "Warning: " + finding.Text
	case skipped, inapplicable:
		test.Skipped = &junitFinding{Message: c.outcome().String() + ": " + finding.Message}
	}
	return test
}
