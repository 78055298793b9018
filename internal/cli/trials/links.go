package trials

import (
	"fmt"
	"regexp"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/faults/targets"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/authoring"
)

// HubRole is the role of a variant that is no wake target.
const HubRole = "hub"

// Variant is a broken or odd reference, of any role.
type Variant struct {
	// Role is HubRole or the profile of a wake target.
	Role string `json:"role"`
	Name string `json:"name"`
	// Breaks is the id of a requirement, or empty for a legal variant.
	Breaks  string `json:"breaks,omitempty"`
	Summary string `json:"summary"`
}

// ID is unique among all variants.
func (v Variant) ID() string { return v.Role + "/" + v.Name }

// Variants lists the variants of the hub, then those of the wake targets.
func Variants() []Variant {
	var all []Variant
	for _, v := range faults.All() {
		all = append(all, Variant{HubRole, v.Name, v.Breaks, v.Summary})
	}
	for _, v := range targets.All() {
		all = append(all, Variant{v.Role, v.Name, v.Breaks, v.Summary})
	}
	return all
}

// BrokenLinks checks the chain from each requirement to this build's checks, and to the faults that they have to catch.
func BrokenLinks(s *spec.Spec) []authoring.Problem {
	return between(s.Requirements, suite.Checks(), Variants())
}

const words = `[a-z0-9]+(-[a-z0-9]+)*`

var (
	checkID   = regexp.MustCompile(`^(hub|target)/` + words + `/` + words + `$`)
	variantID = regexp.MustCompile(`^(hub|watcher|receiver|agent|oneshot|effects)/` + words + `$`)
)

// A chain is the requirements, with what has been linked to them so far.
type chain struct {
	requirements map[string]spec.Requirement
	seen         map[string]bool
	problems     []authoring.Problem
}

func between(requirements []spec.Requirement, checks []suite.CheckInfo, variants []Variant) []authoring.Problem {
	c := &chain{requirements: map[string]spec.Requirement{}, seen: map[string]bool{}}
	for _, r := range requirements {
		c.requirements[r.ID] = r
	}
	checked, broken := map[string]bool{}, map[string]bool{}
	for _, check := range checks {
		c.name("check", check.ID, checkID)
		c.link("check", check.ID, check.Requirement)
		checked[check.Requirement] = true
	}
	for _, v := range variants {
		c.name("variant", v.ID(), variantID)
		if v.Breaks == "" {
			continue
		}
		if r, ok := c.link("fault", v.ID(), v.Breaks); ok && roleOf(r.Profile) != v.Role {
			c.add(r.Line, "the fault %s names %s, which binds a %s", v.ID(), r.ID, roleOf(r.Profile))
		}
		broken[v.Breaks] = true
	}
	for _, r := range requirements {
		if r.Untestable == "" && !checked[r.ID] {
			c.add(r.Line, "%s has no check, and no reason why it cannot be tested", r.ID)
		}
		if r.Untestable == "" && r.Level == spec.Must && !broken[r.ID] {
			c.add(r.Line, "%s has no fault for its checks to catch", r.ID)
		}
	}
	return c.problems
}

func (c *chain) name(kind, id string, form *regexp.Regexp) {
	if !form.MatchString(id) {
		c.add(1, "the %s %q has a malformed id", kind, id)
	}
	if c.seen[id] {
		c.add(1, "more than one %s has the id %s", kind, id)
	}
	c.seen[id] = true
}

func (c *chain) link(kind, id, to string) (spec.Requirement, bool) {
	r, ok := c.requirements[to]
	if !ok {
		c.add(1, "the %s %s names the requirement %q, which does not exist", kind, id, to)
	} else if r.Untestable != "" {
		c.add(r.Line, "%s is marked as not testable, yet the %s %s names it", to, kind, id)
	}
	return r, ok
}

// add takes the line of a requirement, or 1 for a problem that concerns none that exists.
func (c *chain) add(line int, format string, args ...any) {
	problem := authoring.Problem{File: spec.ProseFile, Line: line, Message: fmt.Sprintf(format, args...)}
	c.problems = append(c.problems, problem)
}

func roleOf(profile spec.Profile) string {
	if profile.Target() {
		return string(profile)
	}
	return HubRole
}
