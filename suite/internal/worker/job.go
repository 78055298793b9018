package worker

import (
	"context"
	"fmt"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/extensions/globals"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/labels"
)

// job is one run of Ginkgo, filtered to the spec of one check.
type job struct {
	*parent
	ctx     context.Context
	check   check.Check
	env     check.Env
	outcome check.Outcome
}

func (j *job) run(trees map[string]func()) check.Outcome {
	role, area, name := j.check.Parts()
	globals.Reset()
	declareArea(trees[role], area)
	j.outcome = check.Outcome{Ending: check.Inconclusive, Message: "the worker does not know this check"}
	ginkgo.ReportAfterSuite("outcome", j.read)

	// The defaults, not the flags: under `go test` those belong to someone else's suite.
	suite, reporter := types.NewDefaultSuiteConfig(), types.NewDefaultReporterConfig()
	suite.LabelFilter = "check: containsAny " + name
	reporter.Succinct, reporter.NoColor, reporter.SilenceSkips = true, true, true
	check.RunSpecs(j, j.check.ID, j, suite, reporter)
	return j.outcome
}

// declareArea leaves the containers of other areas empty, since building a whole tree takes longer than most checks.
func declareArea(tree func(), area string) {
	restore := ginkgo.AddTreeConstructionNodeArgsTransformer(
		func(_ types.NodeType, _ ginkgo.Offset, text string, args []any) (string, []any, []error) {
			if text != area {
				args = []any{func() {}}
			}
			return text, args, nil
		})
	defer restore()
	tree()
}

// read lets a check hold only if Ginkgo has passed its spec too, cleanups and all.
func (j *job) read(report ginkgo.Report) {
	for _, spec := range report.SpecReports {
		if spec.Failed() && j.outcome.Ending == check.Held {
			j.outcome.Ending = check.Inconclusive
			j.outcome.Message = fmt.Sprintf("the check %s: %s\n%s",
				spec.State, spec.Failure.ForwardedPanic, spec.Failure.Location)
		}
	}
}

func (j *job) Begin() (context.Context, check.Check, check.Env) {
	role, _, _ := j.check.Parts()
	return j.ctx, labels.CheckOf(role, ginkgo.CurrentSpecReport()), j.env
}

// Stop gives Ginkgo no text of the hub's, since it prints to the output that the parent reads.
func (j *job) Stop(outcome check.Outcome, fail func(string)) {
	if outcome.Ending != check.NotApplicable {
		fail(string(outcome.Ending))
	}
}

func (j *job) End(outcome check.Outcome) { j.outcome = outcome }

// Fail stands in for that of a testing.T.
func (j *job) Fail() {}
