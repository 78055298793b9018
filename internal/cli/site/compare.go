package site

import (
	"slices"

	"github.com/wakespec/wakespec/suite/report"
)

// group is the hubs or the wake targets, with the profiles of their kind.
type group struct {
	ID, Title       string
	Hubs            bool
	Profiles        []*profile
	Implementations []*implementation
}

// Groups leaves out a kind that has no implementation.
func (p page) Groups() []group {
	groups := []group{{ID: "hubs", Title: "Hubs", Hubs: true}, {ID: "targets", Title: "Wake targets"}}
	for n := range groups {
		g := &groups[n]
		for _, profile := range p.Standard.Profiles {
			if profile.Name.Target() != g.Hubs {
				g.Profiles = append(g.Profiles, profile)
			}
		}
		for _, i := range p.Implementations {
			if slices.ContainsFunc(g.Profiles, func(profile *profile) bool { return i.Tested(profile.Name) }) {
				g.Implementations = append(g.Implementations, i)
			}
		}
	}
	return slices.DeleteFunc(groups, func(g group) bool { return len(g.Implementations) == 0 })
}

// ProfilesOf returns the profiles that any run of an implementation has tested, and for a hub all of a hub's.
func (p page) ProfilesOf(i *implementation) []*profile {
	return slices.DeleteFunc(slices.Clone(p.Standard.Profiles), func(profile *profile) bool {
		return !slices.ContainsFunc(i.History, func(r *run) bool {
			return r.Tested(profile.Name) || r.OfHub() && !profile.Name.Target()
		})
	})
}

// Finding reports whether some implementation failed the requirement, was warned, or left it open.
func (q *requirement) Finding() bool {
	return slices.ContainsFunc(q.Results, func(r result) bool {
		return !slices.Contains([]string{"pass", "na", "untested"}, r.Tone)
	})
}

// Findings counts the requirements that have one.
func (p *profile) Findings() (n int) {
	for _, q := range p.Requirements {
		if q.Finding() {
			n++
		}
	}
	return n
}

// count is how many implementations have one kind of result.
type count struct {
	report.Result
	N int
}

// Tally leaves out the implementations to which the requirement did not apply, or that were not tested for it.
func (q *requirement) Tally() []count {
	var counts []count
	for _, tone := range []string{"pass", "fail", "warn", "error", "skip"} {
		c := count{}
		for _, r := range q.Results {
			if r.Tone == tone {
				c = count{report.Result{Tone: tone, Words: r.Words}, c.N + 1}
			}
		}
		if c.N > 0 {
			counts = append(counts, c)
		}
	}
	return counts
}
