package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
)

// outcome is how a check or a requirement is shown. The order is from the most urgent to the least.
type outcome int

const (
	failed outcome = iota
	errored
	warned
	skipped
	passed
	inapplicable
	untested
	outcomes // how many there are
)

var outcomeWords = [outcomes]struct{ class, label string }{
	{"fail", "failed"}, {"error", "inconclusive"}, {"warn", "warned"}, {"skip", "skipped"},
	{"pass", "passed"}, {"na", "not applicable"}, {"untested", "not tested"},
}

func (o outcome) Class() string  { return outcomeWords[o].class }
func (o outcome) String() string { return outcomeWords[o].label }

// Finding reports whether a reader has to look at it.
func (o outcome) Finding() bool { return o < passed }

func (c Check) outcome() outcome {
	switch c.Status {
	case Pass:
		return passed
	case Fail:
		return failed
	case Warn:
		return warned
	case Skip:
		if c.NotApplicable {
			return inapplicable
		}
		return skipped
	}
	return errored
}

// tally counts by outcome.
type tally [outcomes]int

type count struct {
	Outcome outcome
	// Start is the sum of the counts before it, where its part of a bar begins.
	N, Start int
}

// Total counts all outcomes.
func (t tally) Total() (total int) {
	for _, n := range t {
		total += n
	}
	return total
}

// Counts leaves out the outcomes that did not occur.
func (t tally) Counts() []count {
	var counts []count
	start := 0
	for o, n := range t {
		if n > 0 {
			counts = append(counts, count{outcome(o), n, start})
		}
		start += n
	}
	return counts
}

func (t tally) String() string {
	var parts []string
	for _, c := range t.Counts() {
		parts = append(parts, fmt.Sprintf("%d %s", c.N, c.Outcome))
	}
	return strings.Join(parts, ", ")
}

// section is one profile as every format presents it.
type section struct {
	Profile spec.Profile
	Verdict Verdict
	Checks  tally
	// Items have the findings first, and otherwise the order of the standard.
	Items []item
}

// item is a requirement with its checks. Its outcome is the most urgent of theirs.
type item struct {
	spec.Requirement
	Outcome outcome
	Checks  []Check
}

// outline has a section for each profile of the kinds that were tested: a hub's, targets', or both.
func (r *Report) outline() []section {
	items := r.items()
	var sections []section
	for _, profile := range r.profilesOfVersion() {
		s := section{Profile: profile, Verdict: r.stated(profile)}
		for _, c := range r.Checks {
			if c.Profile == profile {
				s.Checks[c.outcome()]++
			}
		}
		for _, it := range items {
			if it.Profile == profile {
				s.Items = append(s.Items, it)
			}
		}
		if s.Verdict != NotTested || len(s.Items) > 0 || !profile.Target() && r.ofHub() {
			sections = append(sections, s)
		}
	}
	return sections
}

func (r *Report) items() []item {
	var items []item
	position := map[string]int{}
	place := func(q spec.Requirement) *item {
		if _, ok := position[q.ID]; !ok {
			position[q.ID] = len(items)
			items = append(items, item{Requirement: q, Outcome: untested})
		}
		return &items[position[q.ID]]
	}
	for _, q := range r.Requirements {
		place(q)
	}
	for _, c := range r.Checks {
		for _, id := range c.Requirements {
			// A check is shown even where the report lacks its requirement.
			it := place(spec.Requirement{ID: id, Profile: c.Profile})
			it.Checks, it.Outcome = append(it.Checks, c), min(it.Outcome, c.outcome())
		}
	}
	for _, it := range items {
		slices.SortStableFunc(it.Checks, func(a, b Check) int { return cmp.Compare(a.outcome(), b.outcome()) })
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(min(a.Outcome, passed), min(b.Outcome, passed)) })
	return items
}

func (r *Report) stated(profile spec.Profile) Verdict {
	return cmp.Or(r.Profiles[profile], NotTested)
}

func (r *Report) ofHub() bool {
	return slices.ContainsFunc(spec.Profiles(), func(p spec.Profile) bool { return !p.Target() && r.stated(p) != NotTested })
}

// standing is the whole report in a few words.
type standing struct {
	// Tone is passed only where nothing that was tested failed or was left open.
	Tone     outcome
	Headline string
	Detail   string
	// Gaps names what was not tested.
	Gaps string
}

// Summary says in one line what the report shows.
func (r *Report) Summary() string {
	s := r.standing()
	return strings.Join(strings.Fields(capital(s.Headline)+". "+s.Detail+" "+s.Gaps), " ")
}

func (r *Report) standing() standing {
	with := map[Verdict][]string{}
	requiredFailed := false
	for _, p := range spec.Profiles() {
		verdict := r.stated(p)
		if verdict != NotTested || p.Required() && r.ofHub() {
			with[verdict] = append(with[verdict], r.nameOf(p))
		}
		requiredFailed = requiredFailed || p.Required() && verdict == Failed
	}
	// What the headline names, the detail does not repeat.
	name := func(verdict Verdict) string {
		defer delete(with, verdict)
		return inWords(with[verdict])
	}
	s := standing{Gaps: r.gaps()}
	switch failing := len(with[Failed]) > 0; {
	case requiredFailed:
		s.Tone, s.Headline = failed, "not conformant"
	case r.Conformant && failing:
		s.Tone, s.Headline = warned, "conformant, but fails "+name(Failed)
	case r.Conformant && len(with[Incomplete]) > 0:
		s.Tone, s.Headline = warned, "conformant, but incomplete in "+name(Incomplete)
	case r.Conformant:
		s.Tone, s.Headline = passed, "conformant"
	case failing:
		s.Tone, s.Headline = failed, "fails "+name(Failed)
	case r.Settings.NarrowKeys:
		s.Tone, s.Headline = skipped, "tested without the operator's token"
	case len(with[Incomplete]) > 0:
		s.Tone, s.Headline = skipped, "incomplete"
	case len(with[Passed]) == 0:
		s.Tone, s.Headline = untested, "not tested"
	case r.ofHub():
		s.Tone, s.Headline = skipped, "partial: passes "+name(Passed)
	default:
		s.Tone, s.Headline = passed, "passes "+name(Passed)
	}
	for _, clause := range []struct {
		verdict Verdict
		words   string
	}{{Failed, "Fails"}, {Incomplete, "Incomplete:"}, {Passed, "Passes"}, {NotTested, "Required but not tested:"}} {
		if names := with[clause.verdict]; len(names) > 0 {
			s.Detail = strings.TrimSpace(s.Detail + " " + clause.words + " " + inWords(names) + ".")
		}
	}
	return s
}

// nameOf keeps the verdict on a hosted receiver from being taken for one on the whole profile.
func (r *Report) nameOf(p spec.Profile) string {
	if p == spec.Receiver && r.Settings.Hosted {
		return "receiver (hosted)"
	}
	return string(p)
}

func (v Verdict) outcome() outcome {
	switch v {
	case Passed:
		return passed
	case Failed:
		return failed
	case Incomplete:
		return skipped
	}
	return untested
}

func (v Verdict) words() string {
	if v == Incomplete {
		return "incomplete"
	}
	return v.outcome().String()
}

// Role says what the profile counts towards.
func (s section) Role() string {
	switch {
	case s.Profile.Required():
		return "required"
	case s.Profile.Target():
		return "wake target"
	}
	return "optional"
}
