// Package released keeps the list of checks of each version of the suite, so that its reports verify with every later one.
// A file in suites/ is never removed, and never changed once it is marked as frozen.
package released

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/wakespec/wakespec/spec"
)

// Format is the version of the stored form of a Suite.
const Format = 1

//go:embed suites/*.json
var stored embed.FS

// Suite is what a complete report of one version of the suite has to hold.
type Suite struct {
	Format  int    `json:"format"`
	Version string `json:"suite_version"`
	// Frozen is set by hand when the version is released.
	Frozen       bool               `json:"frozen"`
	SpecVersion  string             `json:"spec_version"`
	SpecDigest   string             `json:"spec_digest"`
	Requirements []spec.Requirement `json:"requirements"`
	Checks       []Check            `json:"checks"`
}

// At returns what the suite has for one version of the standard, if it knows that.
func (s Suite) At(version string) (Suite, bool) {
	whole := spec.Spec{Version: s.SpecVersion, Requirements: s.Requirements}
	standard := whole.At(version)
	s.Requirements = standard.Requirements
	s.Checks = slices.DeleteFunc(slices.Clone(s.Checks), func(c Check) bool {
		_, inVersion := standard.Requirement(c.Requirement)
		return !inVersion
	})
	return s, slices.Contains(whole.Versions(), version)
}

// Check is one check of a Suite.
type Check struct {
	ID          string       `json:"id"`
	Title       string       `json:"title"`
	Profile     spec.Profile `json:"profile"`
	Requirement string       `json:"requirement"`
	Level       spec.Level   `json:"level"`
	// Conditional checks alone may be reported as not applicable.
	Conditional bool `json:"conditional,omitempty"`
}

// All returns every stored list.
func All() ([]Suite, error) {
	names, err := fs.Glob(stored, "suites/*.json")
	if err != nil {
		return nil, err
	}
	suites := make([]Suite, len(names))
	for i, name := range names {
		data, err := stored.ReadFile(name)
		if err := errors.Join(err, json.Unmarshal(data, &suites[i])); err != nil {
			return nil, fmt.Errorf("the stored list %s: %w", name, err)
		}
		if suites[i].Format != Format {
			return nil, fmt.Errorf("the stored list %s has the unknown format %d", name, suites[i].Format)
		}
	}
	return suites, nil
}
