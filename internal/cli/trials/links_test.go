package trials

import (
	"slices"
	"testing"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/authoring"
)

type problem struct {
	line    int
	message string
}

type project struct {
	requirements []spec.Requirement
	checks       []suite.CheckInfo
	variants     []Variant
}

func sound() project {
	return project{
		requirements: []spec.Requirement{
			{ID: "must", Level: spec.Must, Profile: spec.Core, Line: 1},
			{ID: "should", Level: spec.Should, Profile: spec.Watcher, Line: 2},
			{ID: "hidden", Level: spec.Must, Profile: spec.Core, Line: 3, Untestable: "nobody can see it"},
		},
		checks:   []suite.CheckInfo{{ID: "hub/area/one", Requirement: "must"}, {ID: "target/area/two", Requirement: "should"}},
		variants: []Variant{{Role: "hub", Name: "broken", Breaks: "must"}, {Role: "watcher", Name: "odd"}},
	}
}

func TestEachBrokenLinkIsOneProblem(t *testing.T) {
	check := func(id, requirement string) func(*project) {
		return func(p *project) { p.checks = append(p.checks, suite.CheckInfo{ID: id, Requirement: requirement}) }
	}
	variant := func(role, name, breaks string) func(*project) {
		return func(p *project) { p.variants = append(p.variants, Variant{Role: role, Name: name, Breaks: breaks}) }
	}
	for want, spoil := range map[problem]func(*project){
		{2, "should has no check, and no reason why it cannot be tested"}:           func(p *project) { p.checks = p.checks[:1] },
		{1, "must has no fault for its checks to catch"}:                            func(p *project) { p.variants = p.variants[1:] },
		{0, `the check hub/a/b names the requirement "gone", which does not exist`}: check("hub/a/b", "gone"),
		{0, `the fault hub/b names the requirement "gone", which does not exist`}:   variant("hub", "b", "gone"),
		{3, "hidden is marked as not testable, yet the check hub/a/b names it"}:     check("hub/a/b", "hidden"),
		{3, "hidden is marked as not testable, yet the fault hub/b names it"}:       variant("hub", "b", "hidden"),
		{2, "the fault agent/b names should, which binds a watcher"}:                variant("agent", "b", "should"),
		{0, "more than one check has the id hub/area/one"}:                          check("hub/area/one", "must"),
		{0, "more than one variant has the id hub/broken"}:                          variant("hub", "broken", ""),
		{0, `the check "hub/one" has a malformed id`}:                               check("hub/one", "must"),
		{0, `the variant "hub/Odd_one" has a malformed id`}:                         variant("hub", "Odd_one", ""),
	} {
		p := sound()
		spoil(&p)
		only := []authoring.Problem{{File: spec.ProseFile, Line: max(want.line, 1), Message: want.message}}
		if got := between(p.requirements, p.checks, p.variants); !slices.Equal(got, only) {
			t.Errorf("got %v, want only %v", got, want)
		}
	}
}
