package authoring

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/wakespec/wakespec/spec"
)

const (
	wakeMD  = spec.ProseFile
	openAPI = spec.OpenAPIFile
)

// An edit replaces the first from in a file of our own standard. With no from, it adds to the end.
type edit struct{ file, from, to string }

// edited also returns the line at which the last edit began.
func edited(t *testing.T, edits ...edit) (dir fstest.MapFS, line int) {
	t.Helper()
	dir = fstest.MapFS{}
	for file, data := range spec.Embedded().Files {
		dir[file] = &fstest.MapFile{Data: data}
	}
	for _, e := range edits {
		var text string
		if dir[e.file] != nil {
			text = string(dir[e.file].Data)
		}
		before, after, found := strings.Cut(text, e.from)
		if e.from == "" {
			before, after = text, ""
		} else if !found {
			t.Fatalf("%s no longer holds %q", e.file, e.from)
		}
		dir[e.file], line = &fstest.MapFile{Data: []byte(before + e.to + after)}, 1+strings.Count(before, "\n")
	}
	return dir, line
}

func TestOurStandardLintsCleanHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	dir, _ := edited(t)
	for _, file := range dir {
		file.Data = append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(file.Data, []byte("\n"), []byte("\r\n"))...)
	}
	if problems, err := Lint(dir, nil); err != nil || len(problems) > 0 {
		t.Errorf("%v, %v", problems, err)
	}
}

func TestLintNamesEachMistakeWithItsFileAndLine(t *testing.T) {
	const elsewhere = -1
	for name, c := range map[string]struct {
		edit
		says string
		// below is how many lines under the edit the problem is reported.
		below int
	}{
		"broken YAML":         {edit{openAPI, "operationId: emit", "operationId: a: b"}, "not YAML", 0},
		"YAML key twice":      {edit{openAPI, "operationId: emit", "operationId: a\n      operationId: b"}, "already defined", 1},
		"invalid parameter":   {edit{openAPI, "    Limit:\n      name: limit\n      in: query", "    Limit:\n      name: limit\n      in: body"}, "not valid", 2},
		"invalid operation":   {edit{openAPI, "operationId: emit", "operationID: emit"}, "not valid", 0},
		"dangling reference":  {edit{openAPI, "responses/Conflict'", "responses/Clash'"}, "names nothing", 0},
		"missing schema":      {edit{openAPI, "schemas/receipt.json", "schemas/recipe.json"}, "names no file", 0},
		"inline body":         {edit{openAPI, "{$ref: schemas/receipt.json}", "{type: object}"}, "has to be a $ref", 0},
		"other version":       {edit{openAPI, `  version: "`, `  version: "9`}, "as in the title", 0},
		"no x-allowed":        {edit{openAPI, "x-allowed: [anyone]", "x-allowed: []"}, "no x-allowed", elsewhere},
		"broken JSON":         {edit{"schemas/ack.json", `["cursor"],`, `["cursor",],`}, "not JSON", 0},
		"JSON key twice":      {edit{"schemas/ack.json", `"required"`, `"type": "array", "required"`}, "given twice", 0},
		"invalid schema":      {edit{"schemas/cursor.json", `"minimum": 0`, `"minimum": "0"`}, "not a valid schema", 0},
		"misspelt keyword":    {edit{"schemas/page.json", `"items"`, `"item"`}, "no keyword", 0},
		"invalid pattern":     {edit{"schemas/cursor.json", `"^[!-~]`, `"(^[!-~]`}, "at /pattern", 0},
		"remote reference":    {edit{"schemas/page.json", `"event.json"`, `"https://hub.example/event.json"`}, "names no file", 0},
		"unused schema":       {edit{"schemas/spare.json", "", "{}"}, "no route refers", 0},
		"deep schema":         {edit{"schemas/deep.json", "", strings.Repeat("[", 200) + strings.Repeat("]", 200)}, "levels deep", 0},
		"stray mark, schema":  {edit{"schemas/ping.json", `"ping-thin"`, `"ping-slim"`}, "no requirement", 0},
		"stray mark, OpenAPI": {edit{openAPI, "x-requirement: limit-invalid", "x-requirement: limit-bad"}, "no requirement", 0},

		"example of a body":      {edit{openAPI, `example: {id: "42", seq: 17}`, `example: {id: 42, seq: 17}`}, "does not satisfy schemas/receipt.json: at /id", 0},
		"example against const":  {edit{openAPI, `events: [{specversion: "1.0"`, `events: [{specversion: "2.0"`}, "at /events/0/specversion", 0},
		"example of a parameter": {edit{openAPI, "example: 100", "example: 1001"}, "does not satisfy", 0},
		"named example":          {edit{openAPI, "example: {min_interval_s: 60}", "examples: {a: {value: {min_interval_s: -1}}}"}, "does not satisfy", 0},
		"example in a schema":    {edit{"schemas/cursor.json", `"minimum": 0`, `"examples": [-1], "minimum": 0`}, "does not satisfy", 0},
		"example in the prose":   {edit{wakeMD, "", "```json page\n{\"events\": [],\n \"cursor\": \"a b\"}\n```\n"}, "schemas/page.json: at /cursor", 2},
		"example is no JSON":     {edit{wakeMD, "", "```json ack\n{\n cursor: 1}\n```\n"}, "not JSON", 2},
		"example has no name":    {edit{wakeMD, "", "```json\n{}\n```\n"}, "names no schema", 0},
		"example of nothing":     {edit{wakeMD, "", "```json nack\n{}\n```\n"}, "does not exist", 0},
		"open fence":             {edit{wakeMD, "", "```\n"}, "not closed", 0},

		"loose MUST":          {edit{wakeMD, "", "\nA hub MUST be kind.\n"}, "outside any requirement", 1},
		"loose MAY":           {edit{wakeMD, "", "- A hub MAY sleep.\n"}, "outside any requirement", 0},
		"MUST in OpenAPI":     {edit{openAPI, "description: Appended", "description: It MUST be stored"}, "outside any requirement", 0},
		"MUST in a SHOULD":    {edit{wakeMD, "", "- **be-kind** (SHOULD, core): It SHOULD smile,\n  and MUST wave.\n"}, "but says MUST", 1},
		"id twice":            {edit{wakeMD, "", "- **ack-moves** (MUST, core): It MUST.\n"}, "already used", 0},
		"unknown profile":     {edit{wakeMD, "", "- **be-kind** (MUST, kore): It MUST.\n"}, "unknown profile", 0},
		"item has no profile": {edit{wakeMD, "", "- **be-kind** (MUST): It smiles.\n"}, "looks like a requirement", 0},
		"item is not bold":    {edit{wakeMD, "", "- be-kind (must, core): It smiles.\n"}, "looks like a requirement", 0},
		"item is indented":    {edit{wakeMD, "", "- **be-kind** (MUST, core): It MUST.\n  - **be-nice** (MUST, core): It MUST.\n"}, "looks like a requirement", 1},

		"route only in the prose":   {edit{wakeMD, "", "| `POST /snooze` | 204 |\n"}, "POST /snooze is not in", 0},
		"route only in OpenAPI":     {edit{openAPI, "  /_test/clock:", "  /_test/time:"}, "in no table of routes", 1},
		"other status":              {edit{wakeMD, "`DELETE /keys/{id}` | 204", "`DELETE /keys/{id}` | 200"}, "succeeds with [204]", 0},
		"other parameter":           {edit{wakeMD, "wait?timeout=`", "wait?seconds=`"}, "parameters [seconds]", 0},
		"other profile":             {edit{openAPI, "x-profile: economics", "x-profile: core"}, `lists it under "economics"`, elsewhere},
		"code only in the prose":    {edit{wakeMD, "", "| 409 | `busy` | never |\n"}, "x-codes of no response", 0},
		"code not in the enum":      {edit{wakeMD, "", "| 409 | `busy` | never |\n"}, "not in the enum", 0},
		"code only in OpenAPI":      {edit{openAPI, "x-codes: [forbidden]", "x-codes: [forbidden, banned]"}, "403 banned", 0},
		"code only in the enum":     {edit{"schemas/error.json", `"forbidden",`, `"forbidden", "banned",`}, "the code banned", 0},
		"code with a wrong status ": {edit{wakeMD, "", "It gets 400\n`lease_lost`.\n"}, "400 lease_lost", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, line := edited(t, c.edit)
			problems, err := Lint(dir, nil)
			if err != nil || !slices.ContainsFunc(problems, func(p Problem) bool {
				return p.File == c.file && strings.Contains(p.Message, c.says) && (p.Line == line+c.below || c.below == elsewhere && p.Line < line && p.Line > line-5)
			}) {
				t.Errorf("want %q at %s:%d, got %+v, %v", c.says, c.file, line+c.below, problems, err)
			}
		})
	}
}

func FuzzParseJSON(f *testing.F) {
	for _, text := range []string{"", `{"a":[1,{"b/~":null}],` + "\n" + `"c":"\ud83d"}`, `{"a":1,"a":2}`, "[\n[]]"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		lines := 1 + bytes.Count(text, []byte("\n"))
		tree, problem := parseJSON(text, 1)
		if problem != nil {
			if problem.line < 1 || problem.line > lines {
				t.Fatalf("line %d of %d", problem.line, lines)
			}
			return
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil || !reflect.DeepEqual(want, tree.value) {
			t.Fatalf("got %v, want %v, %v", tree.value, want, err)
		}
		for _, n := range tree.all() {
			if found, _ := tree.at(n.pointer()); found != n || n.line > lines {
				t.Fatalf("%q on line %d leads elsewhere", n.pointer(), n.line)
			}
		}
	})
}
