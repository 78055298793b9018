package suite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/hub"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/target"
)

// CheckInfo describes one check.
type CheckInfo struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Requirement is the id of the one that it tests, and gives it its level and profile.
	Requirement string `json:"requirement"`
	// Condition says when the check applies, if a complete run may leave it out.
	Condition string `json:"condition,omitempty"`
}

// Checks lists every check of the suite, area by area.
func Checks() []CheckInfo {
	var infos []CheckInfo
	for _, c := range allChecks() {
		infos = append(infos, CheckInfo{ID: c.ID, Title: c.Title, Requirement: c.Requires, Condition: c.Condition()})
	}
	return infos
}

// allChecks keeps the areas in the order in which they first appear, and the checks of each together.
func allChecks() []check.Check {
	checks := append(hub.Checks(), target.Checks()...)
	area := func(c check.Check) string { return c.ID[:strings.LastIndex(c.ID, "/")] }
	rank := map[string]int{}
	for i, c := range slices.Backward(checks) {
		rank[area(c)] = i
	}
	slices.SortStableFunc(checks, func(a, b check.Check) int { return rank[area(a)] - rank[area(b)] })
	return checks
}

// planned is a check with its requirement.
type planned struct {
	check.Check
	requirement spec.Requirement
}

// catalog pairs the checks with their requirements. A check whose requirement a working copy has dropped is left out.
func catalog(s *spec.Spec) []planned {
	var all []planned
	for _, c := range allChecks() {
		if requirement, ok := s.Requirement(c.Requires); ok {
			all = append(all, planned{c, requirement})
		}
	}
	return all
}

func focusOn(checks []planned, focus string) ([]planned, error) {
	pattern, err := regexp.Compile(focus)
	if err != nil {
		return nil, fmt.Errorf("--focus: %w", err)
	}
	checks = slices.DeleteFunc(slices.Clone(checks), func(c planned) bool { return !pattern.MatchString(c.ID) && !pattern.MatchString(c.Requires) })
	if len(checks) == 0 {
		return nil, fmt.Errorf("--focus %q matches no check; `conformance list` shows them", focus)
	}
	return checks, nil
}

// checkProfiles refuses a choice of profiles that the configuration cannot test.
func (c Config) checkProfiles() error {
	for _, profile := range c.Profiles {
		switch {
		case !profile.Known():
			return fmt.Errorf("there is no profile %q; the profiles are %v", profile, spec.Profiles())
		case profile.Target() && c.Targets[profile] == "":
			return fmt.Errorf("the profile %s needs `conformance target --%[1]s CMD`", profile)
		case !profile.Target() && !c.hasHub():
			return fmt.Errorf("the profile %s needs a hub: use `conformance run`", profile)
		}
	}
	return nil
}

// selectProfiles returns the profiles to test, in the standard's order.
func (c Config) selectProfiles(claimed []spec.Profile) []spec.Profile {
	return slices.DeleteFunc(spec.Profiles(), func(p spec.Profile) bool {
		switch {
		case len(c.Profiles) > 0:
			return !slices.Contains(c.Profiles, p)
		case p.Target():
			return c.Targets[p] == ""
		case p == spec.Durability && c.Start == "" && c.Restart == "":
			return true
		}
		return !slices.Contains(claimed, p)
	})
}
