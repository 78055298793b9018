package suite_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wakespec/wakespec/internal/released"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
)

var update = flag.Bool("update", false, "rewrite the catalog, or the stored list of this version's checks")

// `conformance report verify` holds a report to the stored list, so this version's has to be what the suite really runs.
func TestStoredList(t *testing.T) {
	path := "../internal/released/suites/" + version.Release + ".json"
	data, _ := os.ReadFile(path) // a new version has none yet
	var stored released.Suite
	if err := json.Unmarshal(data, &stored); err != nil && len(data) > 0 {
		t.Fatalf("%s: %v", path, err)
	}
	s := spec.Embedded()
	current := released.Suite{
		Format: released.Format, Version: version.Release, Frozen: stored.Frozen,
		SpecVersion: s.Version, SpecDigest: s.Digest(), Requirements: s.Requirements,
	}
	for _, c := range suite.Checks() {
		if q, ok := s.Requirement(c.Requirement); ok {
			current.Checks = append(current.Checks, released.Check{
				ID: c.ID, Title: c.Title, Profile: q.Profile, Requirement: q.ID, Level: q.Level, Conditional: c.Condition != "",
			})
		}
	}
	slices.SortFunc(current.Checks, func(a, b released.Check) int { return strings.Compare(a.ID, b.ID) })
	want, err := json.MarshalIndent(current, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	switch want = append(want, '\n'); {
	case bytes.Equal(data, want):
	case stored.Frozen:
		t.Fatalf("the checks or the spec differ from suite %s, which is released; raise Release in internal/version first", version.Release)
	case *update:
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Fatal("the checks or the spec differ from their stored list; run: go generate ./suite")
	}
}

// The version is written in the title of the prose, and OpenAPI wants it in its document too.
func TestOpenAPIVersion(t *testing.T) {
	s := spec.Embedded()
	document := s.Files[spec.OpenAPIFile]
	want := regexp.MustCompile(`(?m)^  version: "[^"]*"`).ReplaceAll(document, fmt.Appendf(nil, "  version: %q", s.Version))
	switch {
	case bytes.Equal(document, want):
	case *update:
		if err := os.WriteFile("../spec/"+spec.OpenAPIFile, want, 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Fatal("the OpenAPI document has another version than the prose; run: go generate ./suite")
	}
}
