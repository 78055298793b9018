// Package labels has the decorators that make a Ginkgo spec a check. The trees import it with a dot.
package labels

import (
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// Check gives a spec the last part of its id, and the one requirement that it tests.
// Its labels are then that requirement with its profile, level and since:<version>, and check:<name>.
func Check(name, requirement string) ginkgo.Labels {
	labels := ginkgo.Label("check:"+name, requirement)
	if known, ok := spec.Embedded().Requirement(requirement); ok {
		labels = append(labels, string(known.Profile), string(known.Level), "since:"+known.Version())
	}
	return labels
}

// Takes says about how many seconds a spec sleeps. From one second on, it is labelled slow, and counts as light on
// the processors, so that many such run at once.
func Takes(seconds float64) ginkgo.Labels {
	takes := time.Duration(seconds * float64(time.Second))
	if takes < time.Second {
		return ginkgo.Label("takes:" + takes.String())
	}
	return ginkgo.Label("takes:"+takes.String(), "slow")
}

// Long marks a spec that runs only when it is asked for.
var Long = ginkgo.Label("long")

// Strains marks a spec that --hostile or --fill can keep at work for minutes, by right. It gets that much more time.
var Strains = ginkgo.Label("strains")

// Quiet marks a spec that aims at a narrow window, which the suite's own load would hide. Nothing runs beside it.
var Quiet = []any{ginkgo.Serial, ginkgo.Label("quiet")}

// conditions holds the sentence behind each label, which cannot hold one itself.
var conditions = map[string]string{}

// Condition makes the decorator, needs:<name>, of specs that apply only where the sentence is true.
// Such a spec finds out by itself, and calls OnlyIf. Keep the decorator in a package variable.
func Condition(name, sentence string) ginkgo.Labels {
	conditions[name] = sentence
	return ginkgo.Label("needs:" + name)
}

// CheckOf reads a spec's labels. The role is that of its tree, and its outermost container is its area.
func CheckOf(role string, report ginkgo.SpecReport) check.Check {
	c := check.Check{Title: report.LeafNodeText}
	labels := report.Labels()
	c.Alone = slices.Contains(labels, "Serial")
	c.Quiet = slices.Contains(labels, "quiet")
	c.Long = slices.Contains(labels, Long[0])
	c.Strains = slices.Contains(labels, Strains[0])
	for _, label := range labels {
		switch key, value, _ := strings.Cut(label, ":"); key {
		case "check":
			c.ID = role + "/" + report.ContainerHierarchyTexts[0] + "/" + value
			// Check puts the requirement after the name.
			c.Requires = report.LeafNodeLabels[slices.Index(report.LeafNodeLabels, label)+1]
		case "takes":
			c.Takes, _ = time.ParseDuration(value)
		case "needs":
			c.When = conditions[value]
		}
	}
	return c
}
