package display

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/report"
)

func TestAnnotationsStayWithinWhatGitHubShows(t *testing.T) {
	r := &report.Report{}
	for i := range 12 {
		r.Checks = append(r.Checks, report.Check{ID: fmt.Sprint("hub/a,b:/", i), Status: report.Fail, Message: "100%\n::error::x"})
	}
	lines := strings.Split(strings.TrimSpace(string(Annotations(r, report.Baseline{}.Judge(r, nil), ""))), "\n")
	g := NewWithT(t)
	g.Expect(lines).To(HaveLen(maxAnnotations))
	g.Expect(lines[0]).To(Equal("::error title=hub/a%2Cb%3A/0 failed::100%25%0A::error::x"))
	g.Expect(lines[9]).To(And(HavePrefix("::error title=3 more::"), ContainSubstring("/11 failed")))
}
