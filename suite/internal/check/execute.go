package check

import (
	"context"
	"fmt"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/extensions/globals"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"github.com/onsi/gomega/format"
)

// slacksPerCheck bounds a whole check, which may wait for many things in turn.
const slacksPerCheck = 12

// Limit is how long the check may take before it is given up.
func (c Check) Limit(slack time.Duration) time.Duration { return 2*c.Takes + slacksPerCheck*slack }

// Execute runs one check as a Ginkgo spec. Ginkgo's state is global, it writes to standard output and it
// takes over signals, so only a worker process calls this, and never twice at once.
func Execute(ctx context.Context, c Check, env Env, harness Harness) Outcome {
	started := time.Now()
	limit := c.Limit(env.Slack)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the check did not end within %v; a slow hub needs a larger --slack", limit))
	defer cancel()
	t := newT(ctx, c, env, harness)

	globals.Reset()
	format.MaxLength = 0 // text is cut only after secrets are hidden, or half a token could show
	gomega.RegisterFailHandler(func(message string, _ ...int) { t.stop(Broken, "", message) })
	ginkgo.It(c.ID, func() {
		c.Run(t)
		t.end(Held, "", "")
	})
	ginkgo.ReportAfterEach(func(r ginkgo.SpecReport) {
		t.end(Inconclusive, "", fmt.Sprintf("the check %s: %s\n%s", r.State, r.Failure.ForwardedPanic, r.Failure.Location))
	})
	// The defaults, not the flags: under `go test` those belong to someone else's suite.
	reporter := types.NewDefaultReporterConfig()
	reporter.Succinct, reporter.NoColor = true, true
	ginkgo.RunSpecs(ignoreFailure{}, c.ID, types.NewDefaultSuiteConfig(), reporter)
	t.end(Inconclusive, "", "the check did not run")

	t.finish()
	t.outcome.Duration = time.Since(started)
	return t.outcome
}

func (t *T) finish() {
	if ending := t.outcome.Ending; ending != Held && ending != NotApplicable {
		for _, note := range t.notes {
			if text := note(); text != "" {
				t.outcome.Message += "\n" + text
			}
		}
	}
	// A goroutine of the check may still add a cleanup while an earlier one waits for it.
	for {
		t.mu.Lock()
		last := len(t.cleanups) - 1
		if last < 0 {
			t.mu.Unlock()
			return
		}
		cleanup := t.cleanups[last]
		t.cleanups = t.cleanups[:last]
		t.mu.Unlock()
		cleanup()
	}
}

// ignoreFailure stands in for a testing.T: the outcome is read from T.
type ignoreFailure struct{}

func (ignoreFailure) Fail() {}
