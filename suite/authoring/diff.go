package authoring

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
)

// Change is one difference between two copies of the standard.
type Change struct {
	// File and Line are in the new copy, or in the old one where InOld is set.
	File  string
	Line  int
	InOld bool
	// Summary is one line, and Details are further ones.
	Summary string
	Details []string
	// Breaking says that an implementation of the old copy may fail the new one, or may not work with one that passes it.
	Breaking bool
	// AcceptAs is set on a break that only a reader can judge, such as a reworded MUST. It is the name by which Diff accepts it.
	AcceptAs string
}

// Diff lists the changes to requirements, and then those to the API. accepted names the changes that
// the author has judged harmless; a name that fits none is an error.
func Diff(older, newer *spec.Spec, accepted ...string) ([]Change, error) {
	api, err := diffAPI(older, newer)
	if err != nil {
		return nil, err
	}
	changes := append(diffRequirements(older, newer), api...)
	for _, name := range accepted {
		i := slices.IndexFunc(changes, func(c Change) bool { return c.AcceptAs == name && name != "" })
		if i < 0 {
			return nil, fmt.Errorf("%q cannot be accepted: it is neither a reworded MUST nor a schema whose change oasdiff cannot judge", name)
		}
		changes[i].Breaking = false
	}
	return changes, nil
}

func diffRequirements(older, newer *spec.Spec) []Change {
	var changes []Change
	for _, was := range older.Requirements {
		if _, kept := newer.Requirement(was.ID); !kept {
			// Baselines and published reports name the id, whatever its level.
			changes = append(changes, Change{File: spec.ProseFile, Line: was.Line, InOld: true, Summary: "removed " + heading(was), Details: []string{"- " + was.Text}, Breaking: true})
		}
	}
	for _, is := range newer.Requirements {
		was, existed := older.Requirement(is.ID)
		if !existed {
			// A MUST of a new version binds only those who state that version.
			breaks := is.Level == spec.Must && slices.Contains(older.Versions(), is.Version())
			changes = append(changes, Change{File: spec.ProseFile, Line: is.Line, Summary: "added " + heading(is), Details: []string{"+ " + is.Text}, Breaking: breaks})
		} else if change, differs := diffRequirement(was, is); differs {
			changes = append(changes, change)
		}
	}
	return changes
}

func heading(r spec.Requirement) string {
	if r.Since != "" {
		return fmt.Sprintf("%s (%s, %s, since %s)", r.ID, r.Level, r.Profile, r.Since)
	}
	return fmt.Sprintf("%s (%s, %s)", r.ID, r.Level, r.Profile)
}

func diffRequirement(was, is spec.Requirement) (Change, bool) {
	change := Change{File: spec.ProseFile, Line: is.Line}
	var what []string
	if was.Level != is.Level {
		what = append(what, fmt.Sprintf("%s became %s", was.Level, is.Level))
	}
	if was.Profile != is.Profile {
		what = append(what, fmt.Sprintf("moved from %s to %s", was.Profile, is.Profile))
	}
	if was.Since != is.Since {
		what = append(what, fmt.Sprintf("moved from version %s to %s", was.Version(), is.Version()))
	}
	if was.Text != is.Text {
		what, change.Details = append(what, "reworded"), []string{"- " + was.Text, "+ " + is.Text}
	}
	if was.Untestable != is.Untestable {
		what = append(what, "not testable: "+cmp.Or(is.Untestable, "no longer"))
	}
	switch {
	case is.Level == spec.Must && (was.Level != spec.Must || was.Profile != is.Profile || was.Since != is.Since):
		change.Breaking = true
	case was.Level == spec.Must && was.Text != is.Text:
		change.Breaking, change.AcceptAs = true, is.ID
	}
	change.Summary = "changed " + heading(is) + ": " + strings.Join(what, "; ")
	return change, len(what) > 0
}
