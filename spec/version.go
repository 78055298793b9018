package spec

import (
	"cmp"
	"regexp"
	"slices"
)

// FirstVersion has every requirement that names no other. The newest version is in the title of the prose.
const FirstVersion = "0.1"

var versionForm = regexp.MustCompile(`^(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$`)

func isLaterVersion(text string) bool {
	return versionForm.MatchString(text) && compareVersions(text, FirstVersion) > 0
}

// compareVersions orders by number, so that 0.10 follows 0.9. A text that is no version comes first.
func compareVersions(a, b string) int {
	byNumber := func(x, y string) int { return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y)) }
	numbers := func(version string) []string {
		if parts := versionForm.FindStringSubmatch(version); parts != nil {
			return parts[1:]
		}
		return nil
	}
	return slices.CompareFunc(numbers(a), numbers(b), byNumber)
}

// Version is the one that added the requirement.
func (r Requirement) Version() string { return cmp.Or(r.Since, FirstVersion) }

// Versions lists those that this copy holds, oldest first.
func (s *Spec) Versions() []string {
	versions := []string{s.Version}
	for _, r := range s.Requirements {
		if !slices.Contains(versions, r.Version()) {
			versions = append(versions, r.Version())
		}
	}
	slices.SortFunc(versions, compareVersions)
	return versions
}

// At returns the standard as of one of its Versions, without the requirements of later ones.
// The files, and so the digest, are the same for all.
func (s *Spec) At(version string) *Spec {
	later := func(r Requirement) bool { return compareVersions(r.Version(), version) > 0 }
	return &Spec{Version: version, Requirements: slices.DeleteFunc(slices.Clone(s.Requirements), later), Files: s.Files}
}

// Profiles lists those that have a requirement, in the order of the standard.
func (s *Spec) Profiles() []Profile {
	return slices.DeleteFunc(Profiles(), func(p Profile) bool {
		return !slices.ContainsFunc(s.Requirements, func(r Requirement) bool { return r.Profile == p })
	})
}
