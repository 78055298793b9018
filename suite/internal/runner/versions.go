package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
)

// settleVersion narrows the standard, and with it the checks, to the version under test.
func (r *run) settleVersion() error {
	version, err := r.chooseVersion()
	if err != nil {
		return err
	}
	standard := r.Spec.At(version)
	if r.Hosted.URL != "" && !slices.Contains(standard.Versions(), hostedSince) {
		return fmt.Errorf("hosted receivers came with version %s of the standard, and this run tests %s",
			hostedSince, version)
	}
	for _, profile := range r.wantedProfiles() {
		if !slices.Contains(standard.Profiles(), profile) {
			return r.lacksProfile(profile, version)
		}
	}
	if r.hub != nil {
		r.noteWhatIsIgnored(standard.Profiles())
		r.hub.env.Versions = standard.Versions()
		r.hub.env.Operations = r.contract.Operations(standard.Versions())
		r.hub.env.Profiles = slices.DeleteFunc(r.hub.env.Profiles, func(p spec.Profile) bool {
			return !slices.Contains(standard.Profiles(), p)
		})
	}
	r.wholeSpec, r.Spec, r.catalog = r.Spec, standard, withRequirements(standard)
	return nil
}

// lacksProfile says why the version under test is older than a profile that the user has named.
func (r *run) lacksProfile(profile spec.Profile, version string) error {
	first := r.firstVersionWith(profile)
	if r.hub == nil || profile.Target() || slices.Contains(r.hub.versions, first) {
		return fmt.Errorf("the profile %s came with version %s of the standard, and this run tests %s: "+
			"leave it out, or give --spec-version %[2]s", profile, first, version)
	}
	problem := fmt.Sprintf("the profile %s came with version %s of the standard, which %s does not state in GET /info",
		profile, first, r.hub.env.URL)
	return errors.New(strings.Join(append([]string{problem}, r.hub.misstated...), "\n"))
}

// noteWhatIsIgnored tells a hub's author why it is tested as an older version than was meant.
func (r *run) noteWhatIsIgnored(inVersion []spec.Profile) {
	for _, misstated := range r.hub.misstated {
		r.note("%s", misstated)
	}
	for _, profile := range r.hub.env.Profiles {
		first := r.firstVersionWith(profile)
		if !slices.Contains(inVersion, profile) && !slices.Contains(r.hub.versions, first) {
			r.note("The hub's claim of %s was ignored: that profile came with version %s of the standard, "+
				`which GET /info does not list in "specs".`, profile, first)
		}
	}
}

// misstatedVersions has a sentence for each member of a description that states versions in the wrong form.
func misstatedVersions(description []byte) (sentences []string) {
	var members struct{ Spec, Specs json.RawMessage }
	_ = json.Unmarshal(description, &members) // one that is no object states nothing
	shown := func(value json.RawMessage) string {
		return textsafe.Line(textsafe.Cut(strings.Join(strings.Fields(string(value)), " "), 100))
	}
	if members.Spec != nil && json.Unmarshal(members.Spec, new(string)) != nil {
		sentences = append(sentences, fmt.Sprintf(`In GET /info, "spec" is %s, which was ignored: `+
			"it has to be a string, such as %q.", shown(members.Spec), spec.FirstVersion))
	}
	if members.Specs != nil && json.Unmarshal(members.Specs, new([]string)) != nil {
		sentences = append(sentences, fmt.Sprintf(`In GET /info, "specs" is %s, and has to be a list of strings, `+
			"such as [%q]. What is not in that form was ignored.", shown(members.Specs), spec.FirstVersion))
	}
	return sentences
}

func (r *run) chooseVersion() (string, error) {
	known := r.Spec.Versions()
	switch {
	case r.SpecVersion != "":
		return r.SpecVersion, nil
	case r.hub != nil:
		return r.versionOfHub(known)
	}
	// A wake target states no version, and one that passed must not fail because the standard has grown.
	version := r.firstVersionWith(r.wantedProfiles()...)
	if r.Hosted.URL != "" {
		version = hostedSince
	}
	if version != r.Spec.Version && r.Focus == "" {
		r.note("A wake target is held to the oldest version of the standard that has its profile. "+
			"For the newest, give --spec-version %s.", r.Spec.Version)
	}
	return version, nil
}

// versionOfHub is the newest that the hub states and the suite knows. A hub that states none has the first.
func (r *run) versionOfHub(known []string) (string, error) {
	stated := r.hub.versions
	if len(stated) == 0 {
		return spec.FirstVersion, nil
	}
	unknown := slices.DeleteFunc(slices.Clone(stated), func(v string) bool { return slices.Contains(known, v) })
	shown := textsafe.Line(textsafe.Cut(strings.Join(unknown, ", "), 100))
	for _, version := range slices.Backward(known) {
		if !slices.Contains(stated, version) {
			continue
		}
		if len(unknown) > 0 {
			r.note("The hub also states version %s of the standard, which this suite does not know.", shown)
		}
		return version, nil
	}
	return "", fmt.Errorf("%s states version %s of the standard, and this suite knows %s: "+
		"use a newer suite, or choose one of those with --spec-version", r.hub.env.URL, shown, strings.Join(known, ", "))
}

// wantedProfiles are those that the user has named, by themselves or by giving a target.
func (r *run) wantedProfiles() []spec.Profile {
	if len(r.Profiles) > 0 || r.hub != nil {
		return r.Profiles
	}
	return r.selectProfiles(nil)
}

func (r *run) firstVersionWith(profiles ...spec.Profile) string {
	for _, version := range r.Spec.Versions() {
		has := r.Spec.At(version).Profiles()
		if !slices.ContainsFunc(profiles, func(p spec.Profile) bool { return !slices.Contains(has, p) }) {
			return version
		}
	}
	return r.Spec.Version
}

// binds reports whether the hub is held to a requirement that a schema names. To a hub without a later version
// or profile, the members of those are its own additions, in any form.
func (r *run) binds(id string) bool {
	added, known := r.wholeSpec.Requirement(id)
	if !known || added.Since == "" {
		return true
	}
	_, inVersion := r.Spec.Requirement(id)
	return inVersion && slices.Contains(r.hub.env.Profiles, added.Profile)
}

// versions are those that a description states.
func (info hubInfo) versions() []string {
	stated := append([]string{info.Spec}, info.Specs...)
	slices.Sort(stated)
	return slices.DeleteFunc(slices.Compact(stated), func(v string) bool { return v == "" })
}
