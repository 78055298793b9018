package authoring

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/oasdiff/oasdiff/checker"
	"github.com/oasdiff/oasdiff/diff"
	"github.com/oasdiff/oasdiff/load"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/contract"
)

// stricterLevels adds to what oasdiff counts as a break, which is what breaks a client. The standard binds hubs too,
// so it is a break to allow them fewer answers; and clients rely on the optional members that profiles add.
func stricterLevels() map[string]checker.Level {
	levels := map[string]checker.Level{checker.ResponseOptionalPropertyRemovedId: checker.ERR}
	for _, rule := range checker.GetAllRules() {
		if rule.Direction == checker.DirectionResponse && rule.Effect == checker.EffectNarrows {
			levels[rule.Id] = checker.ERR
		}
	}
	return levels
}

func diffAPI(older, newer *spec.Spec) ([]Change, error) {
	if _, err := contract.Load(older); err != nil {
		return nil, fmt.Errorf("the old copy: %w", err)
	}
	if _, err := contract.Load(newer); err != nil {
		return nil, fmt.Errorf("the new copy: %w", err)
	}
	found, err := runOasdiff(older.Files, newer.Files)
	if err != nil {
		return nil, err
	}
	changes := grouped(found)
	for _, file := range slices.Sorted(maps.Keys(older.Files)) {
		if isSchema(file) && newer.Files[file] != nil {
			changes = append(changes, unjudged(file, older, newer)...)
		}
	}
	return changes, nil
}

func loadDocument(files map[string][]byte) (*load.SpecInfo, error) {
	loader := openapi3.NewLoader()
	loader.IncludeOrigin = true
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, location *url.URL) ([]byte, error) {
		if data := files[path.Clean(location.Path)]; data != nil {
			return data, nil
		}
		return nil, fmt.Errorf("%s is not a file of the standard", location)
	}
	document, err := loader.LoadFromURI(&url.URL{Path: spec.OpenAPIFile})
	return &load.SpecInfo{Source: load.NewSource(spec.OpenAPIFile), Spec: document}, err
}

func runOasdiff(older, newer map[string][]byte) (checker.Changes, error) {
	base, err := loadDocument(older)
	if err != nil {
		return nil, err
	}
	revision, err := loadDocument(newer)
	if err != nil {
		return nil, err
	}
	report, sources, err := diff.GetWithOperationsSourcesMap(diff.NewConfig(), base, revision)
	if err != nil {
		return nil, fmt.Errorf("oasdiff: %w", err)
	}
	config := checker.NewConfig(checker.GetAllChecks(), checker.WithSeverityLevels(stricterLevels()))
	return checker.CheckBackwardCompatibilityUntilLevel(config, report, sources, checker.INFO), nil
}

// grouped makes one change of what oasdiff reports for each route that shares a schema.
func grouped(found checker.Changes) []Change {
	english := checker.NewDefaultLocalizer()
	var changes []Change
	for _, c := range found {
		change := Change{File: spec.OpenAPIFile, Line: 1, Summary: c.GetId(), Breaking: c.IsBreaking()}
		if source := c.GetRevisionSource(); source != nil && source.Line > 0 {
			change.File, change.Line = source.File, source.Line
		} else if source := c.GetBaseSource(); source != nil && source.Line > 0 {
			change.File, change.Line, change.InOld = source.File, source.Line, true
		}
		i := slices.IndexFunc(changes, func(other Change) bool { other.Details = nil; return reflect.DeepEqual(other, change) })
		if i < 0 {
			i, changes = len(changes), append(changes, change)
		}
		route := strings.TrimSpace(c.GetOperation() + " " + c.GetPath())
		changes[i].Details = append(changes[i].Details, cmp.Or(route, c.GetSection())+": "+c.GetUncolorizedText(english))
	}
	const shown = 3
	for i, change := range changes {
		if more := len(change.Details) - shown; more > 1 {
			changes[i].Details = append(change.Details[:shown], fmt.Sprintf("and in %d more places", more))
		}
	}
	return changes
}

// unjudged reports a changed schema in which oasdiff sees nothing: it does not look into every keyword,
// nor at a schema that describes a file. Silence would read as "no break".
func unjudged(file string, older, newer *spec.Spec) []Change {
	was, _ := parseJSON(older.Files[file], 1)
	is, _ := parseJSON(newer.Files[file], 1)
	at := is
	if was != nil && is != nil {
		if at = firstDifference(was, is); at == nil {
			return nil
		}
	}
	// The new copy with this file alone as it was.
	before := maps.Clone(older.Files)
	maps.Copy(before, newer.Files)
	before[file] = older.Files[file]
	if found, _ := runOasdiff(before, newer.Files); len(found) > 0 {
		return nil
	}
	change := Change{File: file, Line: 1, Summary: "changed in a way that oasdiff cannot judge", Breaking: true, AcceptAs: file}
	if at != nil {
		change.Line, change.Details = at.line, []string{"first at " + cmp.Or(at.pointer(), "the top")}
	}
	return []Change{change}
}

// firstDifference returns the node of the new schema where the two part, in more than what is written for people.
func firstDifference(was, is *node) *node {
	forPeople := func(n *node) bool {
		return n.isKeyword("title", "description", "$comment", "examples", "x-requirement", "x-omitempty")
	}
	if len(was.children) == 0 || len(is.children) == 0 {
		if reflect.DeepEqual(was.value, is.value) {
			return nil
		}
		return is
	}
	unordered := is.isKeyword("enum", "required", "type")
	counterpart := func(n, in *node) *node {
		if i := slices.IndexFunc(in.children, func(other *node) bool { return unordered && reflect.DeepEqual(other.value, n.value) }); i >= 0 {
			return in.children[i]
		} else if unordered {
			return nil
		}
		return in.get(n.name)
	}
	for _, child := range is.children {
		if earlier := counterpart(child, was); forPeople(child) {
			continue
		} else if earlier == nil {
			return child
		} else if at := firstDifference(earlier, child); at != nil {
			return at
		}
	}
	if slices.ContainsFunc(was.children, func(child *node) bool { return !forPeople(child) && counterpart(child, is) == nil }) {
		return is
	}
	return nil
}
