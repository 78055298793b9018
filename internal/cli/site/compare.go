package site

import "slices"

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

// Count says how many implementations have a result of that tone.
func (q *requirement) Count(tone string) (n int) {
	for _, r := range q.Results {
		if r.Tone == tone {
			n++
		}
	}
	return n
}
