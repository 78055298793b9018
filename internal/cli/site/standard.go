package site

import (
	"html/template"
	"maps"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/cli/trials"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

// standard is the built-in standard, with what the suite and the reports know of each requirement.
type standard struct {
	*spec.Spec
	Blocks   []block
	Contents []heading
	Profiles []*profile
	Routes   []route
}

// block is some prose, and the list of requirements that follows it.
type block struct {
	Prose        template.HTML
	Requirements []*requirement
}

type requirement struct {
	spec.Requirement
	Sentence, WhyUntestable template.HTML
	Checks                  []suite.CheckInfo
	Faults                  []fault
	// Results has one for each of its profile's Implementations.
	Results []result
}

type fault struct {
	trials.Variant
	CaughtBy []string
}

type profile struct {
	Name spec.Profile
	// Purpose is from the standard's own tables of profiles.
	Purpose      template.HTML
	Requirements []*requirement
	// Implementations are those whose newest run tested it.
	Implementations []*implementation
}

func readStandard(implementations []*implementation) (*standard, error) {
	s := &standard{Spec: spec.Embedded()}
	requirements := withChecksAndFaults(s.Requirements)
	text := newProse(s.Requirements)
	lines := strings.SplitAfter(string(s.Files[spec.ProseFile]), "\n")
	done := 0
	for _, q := range requirements {
		if before := strings.Join(lines[done:q.Line-1], ""); strings.TrimSpace(before) != "" {
			s.Blocks = append(s.Blocks, block{Prose: text.render(before)})
		}
		q.Sentence, q.WhyUntestable = text.render(q.Text), text.render(q.Untestable)
		last := &s.Blocks[len(s.Blocks)-1] // the title comes before any requirement
		last.Requirements = append(last.Requirements, q)
		done = q.EndLine
	}
	s.Blocks = append(s.Blocks, block{Prose: text.render(strings.Join(lines[done:], ""))})
	s.Contents = text.headings
	if text.err != nil {
		return nil, text.err
	}
	for _, name := range s.Spec.Profiles() {
		p := newProfile(name, requirements, implementations)
		p.Purpose = text.purposes[name]
		s.Profiles = append(s.Profiles, p)
	}
	var err error
	s.Routes, err = readRoutes(s.Spec)
	return s, err
}

func withChecksAndFaults(plain []spec.Requirement) []*requirement {
	checks := map[string][]suite.CheckInfo{}
	for _, c := range suite.Checks() {
		checks[c.Requirement] = append(checks[c.Requirement], c)
	}
	caughtBy := map[string][]string{}
	for _, c := range trials.Catches() {
		caughtBy[c.Fault.ID()] = append(caughtBy[c.Fault.ID()], c.Check.ID)
	}
	faults := map[string][]fault{}
	for _, v := range trials.Variants() {
		faults[v.Breaks] = append(faults[v.Breaks], fault{v, caughtBy[v.ID()]})
	}
	var all []*requirement
	for _, q := range plain {
		all = append(all, &requirement{Requirement: q, Checks: checks[q.ID], Faults: faults[q.ID]})
	}
	return all
}

func newProfile(name spec.Profile, requirements []*requirement, implementations []*implementation) *profile {
	p := &profile{Name: name}
	for _, i := range implementations {
		if i.Tested(name) {
			p.Implementations = append(p.Implementations, i)
		}
	}
	for _, q := range requirements {
		if q.Profile != name {
			continue
		}
		p.Requirements = append(p.Requirements, q)
		for _, i := range p.Implementations {
			q.Results = append(q.Results, i.result(q.Requirement))
		}
	}
	return p
}

// addition is what one version added: its Profiles hold only the requirements that came with it.
type addition struct {
	Version  string
	Count    int
	Profiles []profile
	Routes   []route
}

// Additions has the newest version first.
func (s *standard) Additions() []addition {
	var all []addition
	for _, version := range slices.Backward(s.Versions()) {
		a := addition{Version: version}
		for _, p := range s.Profiles {
			added := slices.DeleteFunc(slices.Clone(p.Requirements), func(q *requirement) bool {
				return q.Version() != version
			})
			if len(added) > 0 {
				a.Profiles = append(a.Profiles, profile{Name: p.Name, Requirements: added})
				a.Count += len(added)
			}
		}
		a.Routes = slices.DeleteFunc(slices.Clone(s.Routes), func(r route) bool { return r.Since != version })
		all = append(all, a)
	}
	return all
}

// Schemas lists their paths.
func (s *standard) Schemas() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Files)), func(name string) bool {
		return !strings.HasPrefix(name, "schemas/")
	})
}

// Totals counts over all requirements.
func (s *standard) Totals() (totals struct{ Checks, Faults int }) {
	for _, p := range s.Profiles {
		for _, q := range p.Requirements {
			totals.Checks += len(q.Checks)
			totals.Faults += len(q.Faults)
		}
	}
	return totals
}
