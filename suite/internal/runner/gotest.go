package runner

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/extensions/globals"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/labels"
)

// RunSpecs runs the tree of a role in this process, under Ginkgo's own filters, order and reporters.
// A spec fails wherever `conformance run` would not exit with 0. Ginkgo has no warning, so a broken SHOULD is skipped.
//
// With quick, a plain `go test`, which has none of Ginkgo's flags, leaves out the slow specs and the tables of states.
func RunSpecs(t ginkgo.GinkgoTestingT, role string, tree func(), config Config, quick bool) {
	suite, _ := ginkgo.GinkgoConfiguration()
	suite.FailOnEmpty = true
	flag.Visit(func(given *flag.Flag) { quick = quick && !strings.HasPrefix(given.Name, "ginkgo.") })
	if quick {
		suite.LabelFilter = "!slow && !states"
	}
	globals.Reset() // for -count
	tree()
	host := &inProcess{role: role}
	ginkgo.BeforeSuite(func(ctx ginkgo.SpecContext) {
		if config.FillMiB > 0 {
			ginkgo.Fail("FillMiB needs suite.Run: Ginkgo's own order would leave other specs a full hub")
		}
		config.Seed = ginkgo.GinkgoRandomSeed()
		r, err := begin(ctx, config)
		if err != nil {
			ginkgo.Fail(textsafe.Lines(err.Error()))
		}
		ginkgo.DeferCleanup(r.close)
		ginkgo.DeferCleanup(func() { r.removeLeftovers(context.Background()) })
		host.harness = harness{r, context.Background()}
		for _, note := range r.notes {
			ginkgo.AddReportEntry(host.printable(note))
		}
	})
	ginkgo.BeforeEach(host.admit)
	check.RunSpecs(t, "wake "+role, host, suite)
}

// inProcess is the host of specs that run in the process which also prepared the hub.
type inProcess struct {
	harness
	role  string
	check planned
}

// admit skips a spec that the run does not cover.
func (h *inProcess) admit() {
	c := labels.CheckOf(h.role, ginkgo.CurrentSpecReport())
	requirement, inVersion := h.Spec.Requirement(c.Requires)
	h.check = planned{c, requirement}
	switch profile := requirement.Profile; {
	case !inVersion:
		ginkgo.Skip(fmt.Sprintf("version %s of the standard does not have %s", h.Spec.Version, c.Requires))
	case !slices.Contains(h.profiles, profile):
		ginkgo.Skip(fmt.Sprintf("the profile %s is not under test", profile))
	case c.Long && !h.Long:
		ginkgo.Skip("applies only with -long")
	case h.barred[profile] != "":
		ginkgo.Fail("no verdict: " + h.barred[profile])
	}
}

func (h *inProcess) Begin() (context.Context, check.Check, check.Env) {
	return h.ctx, h.check.Check, h.envOf(h.check.Check, true)
}

func (h *inProcess) Stop(outcome check.Outcome, fail func(string)) {
	h.learnSecrets(outcome)
	switch {
	case outcome.Ending == check.Broken && h.check.requirement.Level == spec.Must:
		fail(h.breaks(h.check.Requires, outcome.Message))
	case outcome.Ending == check.Blocked:
		fail(h.breaks(outcome.BlockedBy, outcome.Message))
	case outcome.Ending == check.Inconclusive, outcome.Ending == check.Lost, outcome.Ending == check.WouldDisturb:
		fail(h.printable("no verdict: " + outcome.Message))
	}
}

func (h *inProcess) End(outcome check.Outcome) {
	res := newResult(outcome)
	h.examine(h.check.Check, outcome, res)
	if !res.Ending.Blameless() {
		h.show(res.Message, res.excerpt)
	}
	// A panic ends a check without a call of Stop. Ginkgo keeps a spec's first failure.
	h.Stop(res.Outcome, func(message string) { ginkgo.Fail(message) })
	for _, f := range res.violations {
		h.show(f.message, f.exchanges)
		if h.breaksMust(f) {
			ginkgo.Fail(h.breaks(f.requirement, f.message))
		}
	}
	switch res.Ending {
	case check.NotApplicable, check.NeedsOperator:
		ginkgo.Skip(res.Message)
	case check.Broken:
		ginkgo.Skip("warning: " + h.breaks(h.check.Requires, res.Message))
	}
}

func (h *inProcess) breaks(id, message string) string {
	requirement, _ := h.Spec.Requirement(id)
	return h.printable(fmt.Sprintf("%s is broken: %s\n\n%s", id, requirement.Text, message))
}

// show writes the evidence where Ginkgo prints it for a spec that fails.
func (h *inProcess) show(message string, exchanges []*check.Exchange) {
	var text strings.Builder
	for _, e := range exchanges {
		shown := h.secrets.Exchange(e)
		fmt.Fprintln(&text, ">", shown.Method, shown.URL, shown.RequestBody)
		fmt.Fprintln(&text, "<", shown.Status, strings.TrimSpace(shown.ResponseBody+shown.Error))
	}
	ginkgo.GinkgoWriter.Println(textsafe.Lines(text.String()) + "\n" + h.printable(message))
}

func (h *inProcess) printable(text string) string { return textsafe.Lines(h.secrets.Text(text)) }
