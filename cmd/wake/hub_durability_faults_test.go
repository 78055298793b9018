package main

import (
	"crypto/rand"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// Durability faults need a database and a process to kill, so they are tried here and not with the others.
func TestDurabilityFaultsAreCaught(t *testing.T) {
	t.Parallel()
	tried := 0
	for _, fault := range faults.All() {
		if requirement, _ := spec.Embedded().Requirement(fault.Breaks); requirement.Profile != spec.Durability {
			continue
		}
		tried++
		t.Run(fault.Name, func(t *testing.T) {
			t.Parallel()
			token := "t" + rand.Text()
			result, err := suite.Run(t.Context(), suite.Config{
				Hub: suite.Hub{Token: token},
				Start: textsafe.ShellCommand("exec", "wake", "hub", "--listen", "127.0.0.1:0", "--token", token,
					"--db", filepath.Join(t.TempDir(), "hub.db"), "--allow-private-targets", "--fault", fault.Name),
				Profiles: []spec.Profile{spec.Durability},
				Focus:    "^" + regexp.QuoteMeta(fault.Breaks) + "$",
			})
			if err != nil {
				t.Fatal(err)
			}
			if !slices.ContainsFunc(result.Checks, func(c report.Check) bool {
				return c.Status == report.Fail && slices.Contains(c.Requirements, fault.Breaks)
			}) {
				for _, c := range result.Checks {
					t.Logf("%s: %s\n%s", c.ID, c.Status, c.Message)
				}
				t.Errorf("no check of %s caught a hub that %s", fault.Breaks, fault.Summary)
			}
		})
	}
	if tried == 0 {
		t.Error("there is no durability fault")
	}
}
