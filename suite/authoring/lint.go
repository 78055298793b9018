// Package authoring checks a working copy of the standard, and compares two copies.
package authoring

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
)

// Problem is a mistake at a line of a file of the standard.
type Problem struct {
	// File is a slash-separated path within the standard.
	File    string
	Line    int
	Message string
}

// Lint returns the mistakes in a copy of the standard, in the order of its files and lines. Where a file cannot be
// parsed, what depends on it is not checked. more adds problems, such as those that need a list of checks, and may be nil.
// An error means that the copy could not be read.
func Lint(dir fs.FS, more func(*spec.Spec) []Problem) ([]Problem, error) {
	s, err := spec.Load(dir)
	if s == nil {
		return nil, err
	}
	l := &linter{spec: s, trees: map[string]*node{}}
	l.addProseErrors(err)
	if more != nil && err == nil {
		l.problems = append(l.problems, more(s)...)
	}
	l.lint()
	slices.SortStableFunc(l.problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return slices.Compact(l.problems), nil
}

type linter struct {
	spec *spec.Spec
	// trees holds the OpenAPI document and the schemas, as far as they parse.
	trees    map[string]*node
	problems []Problem
}

func (l *linter) add(file string, line int, format string, args ...any) {
	l.problems = append(l.problems, Problem{file, line, fmt.Sprintf(format, args...)})
}

func (l *linter) addProseErrors(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			l.addProseErrors(each)
		}
	} else if mistake, ok := errors.AsType[*spec.ProseError](err); ok {
		l.add(spec.ProseFile, mistake.Line, "%s", mistake.Problem)
	}
}

// passes runs a stage, and reports whether it found nothing.
func (l *linter) passes(stage func()) bool {
	before := len(l.problems)
	stage()
	return len(l.problems) == before
}

func (l *linter) lint() {
	prose := l.readProse()
	l.checkNormativeWords(prose)
	if !l.passes(l.parseFiles) {
		return
	}
	l.checkRequirementMarks()
	l.checkVersions(prose)
	l.checkErrorCodes(prose)
	l.checkRoutes(prose)
	if version := l.trees[spec.OpenAPIFile].get("info", "version"); version != nil && l.spec.Version != "" && version.text() != l.spec.Version {
		l.add(spec.OpenAPIFile, version.line, "the version is not the string %q, as in the title of %s; run: go generate ./suite", l.spec.Version, spec.ProseFile)
	}
	if l.passes(func() { l.checkSchemas(); l.checkReferences() }) {
		l.checkDocument()
		l.checkExamples(prose)
		l.checkUse()
	}
}

func (l *linter) parseFiles() {
	for _, file := range slices.Sorted(maps.Keys(l.spec.Files)) {
		var err *syntaxError
		if file == spec.OpenAPIFile {
			l.trees[file], err = parseYAML(l.spec.Files[file])
		} else if isSchema(file) {
			l.trees[file], err = parseJSON(l.spec.Files[file], 1)
		}
		if err != nil {
			l.add(file, err.line, "%s", err.problem)
		}
	}
}

func isSchema(file string) bool { return strings.HasPrefix(file, "schemas/") }

func (l *linter) checkRequirementMarks() {
	for file, tree := range l.trees {
		for _, n := range tree.keywords("x-requirement") {
			if _, found := l.spec.Requirement(n.text()); !found {
				l.add(file, n.line, "x-requirement names %q, which is no requirement of %s", fmt.Sprint(n.value), spec.ProseFile)
			}
		}
	}
}

// checkVersions holds the table of versions and each x-since to the versions that the requirements have.
func (l *linter) checkVersions(p prose) {
	versions := l.spec.Versions()
	for _, version := range versions[1:] {
		isRow := func(line proseLine) bool { return strings.HasPrefix(line.text, "| "+version+" |") }
		if !slices.ContainsFunc(p.lines, isRow) {
			l.add(spec.ProseFile, 1, "the table of versions does not say what %s adds", version)
		}
	}
	for _, n := range l.trees[spec.OpenAPIFile].keywords("x-since") {
		if !slices.Contains(versions, n.text()) {
			l.add(spec.OpenAPIFile, n.line, "x-since is none of the strings %q", versions)
		}
	}
}
