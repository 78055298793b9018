package runner

import (
	"fmt"
	"slices"

	"github.com/wakespec/wakespec/internal/focus"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/catalog"
	"github.com/wakespec/wakespec/suite/internal/check"
)

// planned is a check with its requirement.
type planned struct {
	check.Check
	requirement spec.Requirement
}

// withRequirements lists the checks, less any whose requirement a working copy of the standard has dropped.
func withRequirements(s *spec.Spec) []planned {
	var all []planned
	for _, c := range catalog.All() {
		if requirement, ok := s.Requirement(c.Requires); ok {
			all = append(all, planned{c, requirement})
		}
	}
	return all
}

func focusOn(checks []planned, pattern string) ([]planned, error) {
	inFocus, err := focus.Compile(pattern)
	if err != nil {
		return nil, err
	}
	checks = slices.DeleteFunc(slices.Clone(checks), func(c planned) bool { return !inFocus(c.ID, c.Requires) })
	if len(checks) == 0 {
		return nil, fmt.Errorf("--focus %q matches no check; `conformance list` shows them", pattern)
	}
	return checks, nil
}

// checkProfiles refuses a choice of profiles that the configuration cannot test.
func (c Config) checkProfiles() error {
	for _, profile := range c.Profiles {
		switch {
		case !profile.Known():
			return fmt.Errorf("there is no profile %q; the profiles are %v", profile, spec.Profiles())
		case profile.Target() && !c.hasTarget(profile):
			return fmt.Errorf("the profile %s needs `conformance target --%[1]s CMD`", profile)
		case !profile.Target() && !c.hasHub():
			return fmt.Errorf("the profile %s needs a hub: use `conformance run`", profile)
		}
	}
	return nil
}

// selectProfiles returns the profiles to test, in the standard's order.
func (c Config) selectProfiles(claimed []spec.Profile) []spec.Profile {
	return slices.DeleteFunc(c.Spec.Profiles(), func(p spec.Profile) bool {
		switch {
		case len(c.Profiles) > 0:
			return !slices.Contains(c.Profiles, p)
		case p.Target():
			return !c.hasTarget(p)
		case p == spec.Durability && c.Start == "" && c.Restart == "":
			return true
		}
		return !slices.Contains(claimed, p)
	})
}
