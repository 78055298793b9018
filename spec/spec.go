// Package spec holds the wake standard and reads requirements from its prose.
package spec

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/wakespec/wakespec/internal/userfile"
)

// The parts of the standard, by their names in a Spec.
const (
	ProseFile   = "wake.md"
	OpenAPIFile = "openapi.yaml"
)

// maxFileBytes bounds each file of a working copy.
const maxFileBytes = 4 << 20

//go:embed wake.md openapi.yaml schemas/*.json
var embedded embed.FS

// Spec is one copy of the standard.
type Spec struct {
	// Version is the newest in this copy: that of the prose's title, unless the copy is from At.
	Version string
	// Requirements are in the order of the prose.
	Requirements []Requirement
	// Files holds the prose, the OpenAPI document and the schemas, by slash-separated path.
	Files map[string][]byte
}

// Embedded returns the standard that this binary was built with. Callers must not change it.
func Embedded() *Spec { return loadEmbedded() }

var loadEmbedded = sync.OnceValue(func() *Spec {
	s, err := Load(embedded)
	if err != nil {
		panic(err) // this package's tests load the same bytes
	}
	return s
})

var title = regexp.MustCompile(`(?m)^# .*version (\S+)[ \t]*$`)

// Load reads a copy of the standard. Where only the prose is at fault, it returns
// what it could read together with the error, which joins one *ProseError per mistake.
func Load(dir fs.FS) (*Spec, error) {
	schemas, err := fs.Glob(dir, "schemas/*.json")
	if err != nil {
		return nil, err
	}
	s := &Spec{Files: map[string][]byte{}}
	for _, name := range append([]string{ProseFile, OpenAPIFile}, schemas...) {
		if s.Files[name], err = readText(dir, name); err != nil {
			return nil, err
		}
	}
	s.Requirements, err = parseRequirements(string(s.Files[ProseFile]))
	if m := title.FindSubmatch(s.Files[ProseFile]); m != nil {
		s.Version = string(m[1])
	}
	if err == nil {
		err = s.checkVersion()
	}
	return s, err
}

func (s *Spec) checkVersion() error {
	if !versionForm.MatchString(s.Version) {
		return &ProseError{Line: 1, Problem: `the title does not end in "version <number>.<number>"`}
	}
	for _, r := range s.Requirements {
		if compareVersions(r.Version(), s.Version) > 0 {
			problem := fmt.Sprintf("%s is since %s, but the title has the version %s", r.ID, r.Version(), s.Version)
			return &ProseError{Line: r.Line, Problem: problem}
		}
	}
	return nil
}

// readText evens out encodings and line endings, so that they change neither parsing nor the digest.
func readText(dir fs.FS, name string) ([]byte, error) {
	f, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := userfile.ReadFrom(f, name, maxFileBytes)
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), err
}

// Digest identifies the exact text of this copy.
func (s *Spec) Digest() string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		fmt.Fprintf(sum, "%s %d\n%s", name, len(s.Files[name]), s.Files[name])
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

// Requirement finds a requirement by its id.
func (s *Spec) Requirement(id string) (Requirement, bool) {
	i := slices.IndexFunc(s.Requirements, func(r Requirement) bool { return r.ID == id })
	if i < 0 {
		return Requirement{}, false
	}
	return s.Requirements[i], true
}
