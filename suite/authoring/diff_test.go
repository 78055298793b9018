package authoring

import (
	"slices"
	"strings"
	"testing"

	"github.com/wakespec/wakespec/spec"
)

func copyWith(t *testing.T, edits ...edit) *spec.Spec {
	t.Helper()
	dir, _ := edited(t, edits...)
	s, err := spec.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func isBreak(c Change) bool { return c.Breaking }

func TestDiffOfRequirements(t *testing.T) {
	const must, should = "- **be-kind** (MUST, push): It MUST smile.\n", "- **be-kind** (SHOULD, push): It SHOULD smile.\n"
	for name, c := range map[string]struct {
		older, newer, says   string
		breaking, acceptable bool
	}{
		"a new MUST":         {"", must, "added be-kind", true, false},
		"moved to a version": {strings.Replace(must, "push", "push, since 0.2", 1), must, "moved from version 0.2 to 0.1", true, false},
		"a new SHOULD":       {"", should, "added be-kind", false, false},
		"a removed SHOULD":   {should, "", "removed be-kind", true, false},
		"tightened":          {should, must, "SHOULD became MUST", true, false},
		"loosened":           {must, should, "MUST became SHOULD", true, true},
		"moved":              {must, strings.Replace(must, "push", "core", 1), "moved from push to core", true, false},
		"a reworded MUST":    {must, strings.Replace(must, "smile", "grin", 1), "reworded", true, true},
		"a reworded SHOULD":  {should, strings.Replace(should, "smile", "grin", 1), "reworded", false, false},
		"no longer testable": {must, must + "  *Not testable:* too dark.\n", "too dark", false, false},
		"wrapped anew":       {must, "\n" + strings.Replace(must, " smile", "\n  smile", 1), "", false, false},
	} {
		changes := diffRequirements(copyWith(t, edit{wakeMD, "", c.older}), copyWith(t, edit{wakeMD, "", c.newer}))
		if c.says == "" && len(changes) == 0 {
			continue
		}
		if len(changes) != 1 || c.says == "" || !strings.Contains(changes[0].Summary, c.says) || changes[0].Breaking != c.breaking || (changes[0].AcceptAs != "") != c.acceptable {
			t.Errorf("%s: %+v", name, changes)
		}
	}
}

func TestDiffOfTheAPI(t *testing.T) {
	for name, c := range map[string]struct {
		edit
		says     string
		breaking bool
	}{
		"a removed optional member":  {edit{"schemas/event.json", `"subject": {"type": "string", "minLength": 1},`, ""}, "response-optional-property-removed", true},
		"a removed request member":   {edit{"schemas/skip.json", `, "reason": {"type": "string"}`, ""}, "request-property-removed", true},
		"a limit behind allOf":       {edit{"schemas/limits.json", `"maximum": 86400`, `"maximum": 60`}, "max-decreased", true},
		"a member that hubs now owe": {edit{"schemas/page.json", `["events", `, `["has_more", "events", `}, "became-required", true},
		"a removed route":            {edit{openAPI, "  /_test/clock:", "  /_test/time:"}, "api-path-removed", true},
		"a keyword that is unseen":   {edit{"schemas/delivery.json", `["url"]`, `["url", "secret"]`}, "cannot judge", true},
		"the schema of a file":       {edit{"schemas/baseline.json", `"type": "object",`, `"type": "object", "maxProperties": 9,`}, "cannot judge", true},
		"a new optional member":      {edit{"schemas/page.json", `"has_more"`, `"total": {"type": "integer"}, "has_more"`}, "property-added", false},
		"a title and an order":       {edit{"schemas/page.json", `"required": ["events", "cursor"]`, `"description": "x", "required": ["cursor", "events"]`}, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			changes, err := Diff(spec.Embedded(), copyWith(t, c.edit))
			said := slices.ContainsFunc(changes, func(got Change) bool { return got.File == c.file && strings.Contains(got.Summary, c.says) })
			if err != nil || said != (c.says != "") || slices.ContainsFunc(changes, isBreak) != c.breaking {
				t.Errorf("%+v, %v", changes, err)
			}
		})
	}
}

func TestAMustOfANewVersionBreaksNothing(t *testing.T) {
	newer := copyWith(t, edit{wakeMD, "version " + spec.Embedded().Version, "version 99.0"},
		edit{wakeMD, "", "- **be-kind** (MUST, push, since 99.0): It MUST smile.\n"})
	changes := diffRequirements(spec.Embedded(), newer)
	if len(changes) != 1 || changes[0].Breaking || !strings.Contains(changes[0].Summary, "since 99.0") {
		t.Errorf("%+v", changes)
	}
}
