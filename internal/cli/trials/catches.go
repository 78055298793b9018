package trials

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

//go:embed catches.txt
var storedCatches string

// catches has, by the id of each fault, the ids of the checks that have to catch it.
type catches map[string][]string

var stored = sync.OnceValue(func() catches { return parseCatches(storedCatches) })

func parseCatches(text string) catches {
	table := catches{}
	for line := range strings.Lines(text) {
		if ids := strings.Fields(line); len(ids) > 0 && ids[0] != "#" {
			table[ids[0]] = append(table[ids[0]], ids[1:]...)
		}
	}
	return table
}

// checksOf leaves out an id that no check has.
func (c catches) checksOf(v Variant) []suite.CheckInfo {
	return slices.DeleteFunc(suite.Checks(), func(check suite.CheckInfo) bool {
		return !slices.Contains(c[v.ID()], check.ID)
	})
}

// A Catch is a fault, and one check that has to catch it. The check fails or, where it tests another requirement,
// lays the blame on the one that the fault breaks.
type Catch struct {
	Fault Variant
	Check suite.CheckInfo
}

// Catches lists what catches.txt demands.
func Catches() []Catch {
	var all []Catch
	for _, v := range Variants() {
		for _, check := range stored().checksOf(v) {
			all = append(all, Catch{v, check})
		}
	}
	return all
}

// NeedsWake reports whether the hub has to be a process that can be killed.
func (c Catch) NeedsWake() bool { return profileOf(c.Fault) == spec.Durability }

// Strains is true of a check that --hostile or --fill brings in or adds to. It keeps its hub at work for seconds.
func Strains(check suite.CheckInfo) bool {
	return needsFill(check) || check.Requirement == "keeps-serving" || strings.Contains(check.Condition, "--hostile")
}

// Prove returns an error unless the check catches the fault. It runs alone, so what it reports is what it saw itself.
func (s Settings) Prove(ctx context.Context, c Catch) error {
	config := suite.Config{Focus: exactly(c.Check.ID), Slack: s.Slack, Long: true, Hostile: true}
	config.Profiles = []spec.Profile{profileOfRequirement(c.Check.Requirement)}
	if needsFill(c.Check) {
		config.FillMiB = fillMiB
	}
	if strings.Contains(c.Check.Condition, "soak") {
		dir, err := os.MkdirTemp("", "wakespec-soak-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		config.SoakFile = filepath.Join(dir, "soak.json")
	}
	result, err := s.runAgainst(ctx, config, c.Fault)
	if err != nil {
		return err
	}
	return c.judge(result)
}

func (c Catch) judge(result *report.Report) error {
	i := slices.IndexFunc(result.Checks, func(got report.Check) bool { return got.ID == c.Check.ID })
	if i < 0 {
		return fmt.Errorf("%s was not run", c.Check.ID)
	}
	got := result.Checks[i]
	failed := broken(got) && c.Check.Requirement == c.Fault.Breaks
	if failed || got.BlockedBy == c.Fault.Breaks {
		return nil
	}
	return fmt.Errorf("%s breaks %s, but got %s", c.Fault.ID(), c.Fault.Breaks, Check{got.ID, got.Status, got.Message})
}

// exactly is the focus that selects one check or one requirement.
func exactly(id string) string { return "^" + regexp.QuoteMeta(id) + "$" }
