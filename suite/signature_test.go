package suite_test

import (
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// plainErrors takes the body from the refusals with these statuses.
type plainErrors struct {
	http.ResponseWriter
	statuses []int
	drop     bool
}

func (p *plainErrors) WriteHeader(status int) {
	for _, plain := range p.statuses {
		p.drop = p.drop || status == plain
	}
	p.Header().Del("Content-Length")
	p.ResponseWriter.WriteHeader(status)
}

func (p *plainErrors) Write(body []byte) (int, error) {
	if p.drop {
		body = []byte(`{}`)
	}
	return p.ResponseWriter.Write(body)
}

func TestABaselineKnowsTheFailureThatWasRecordedAndNoOther(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	runWithPlain := func(statuses ...int) *report.Report {
		reference := newReference(t, hub.Config{})
		return run(t, suite.Config{Focus: "hub/contract/errors", Hub: serve(t, http.HandlerFunc(
			func(w http.ResponseWriter, r *http.Request) {
				reference.ServeHTTP(&plainErrors{ResponseWriter: w, statuses: statuses}, r)
			}))})
	}
	baseline := report.Baseline{}.Updated(runWithPlain(404), nil)
	g.Expect(baseline.Judge(runWithPlain(404), nil).Known).To(HaveLen(1))
	worse := runWithPlain(404, 409) // the first failure is the same
	g.Expect(baseline.Judge(worse, nil).Failed).To(HaveLen(1))

	baseline.KnownFailures[0].Signatures = nil // as a release wrote it
	g.Expect(baseline.Judge(worse, nil).Refused()).To(BeFalse())
}

func TestSignaturesAreTheSameInEachRun(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	signatures := func() (all []string) {
		faulty := serve(t, newFaulty(t, "stale-ack-rewinds", "opaque-cursors", "awkward-ids"))
		for _, c := range run(t, suite.Config{Hub: faulty, Focus: "hub/cursor-idempotency/|ack-monotonic"}).Checks {
			if len(c.Signatures) > 0 {
				all = append(all, c.ID+": "+strings.Join(c.Signatures, " | "))
			}
		}
		return all
	}
	first := signatures()
	g.Expect(first).NotTo(BeEmpty())
	g.Expect(signatures()).To(Equal(first))
}
