package spec

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
)

func TestParseRequirements(t *testing.T) {
	const item = "- **a-b** (MUST, core): It MUST go."
	plain := Requirement{ID: "a-b", Level: Must, Profile: Core, Text: "It MUST go.", Line: 1, EndLine: 1}
	for name, c := range map[string]struct {
		prose string
		want  []Requirement
	}{
		"one line":     {item, []Requirement{plain}},
		"stray spaces": {"*   **a-b**( MUST ,core ) :  It\tMUST  go. ", []Requirement{plain}},
		"wrapped, up to a blank line": {"Text.\n- **a1** (SHOULD, agent): It\n  SHOULD\n\tgo.\n\n  Not this.",
			[]Requirement{{ID: "a1", Level: Should, Profile: Agent, Text: "It SHOULD go.", Line: 2, EndLine: 4}}},
		"not testable": {item + "\n  *Not testable:* it is\n  hidden.",
			[]Requirement{{ID: "a-b", Level: Must, Profile: Core, Text: "It MUST go.", Untestable: "it is hidden.", Line: 1, EndLine: 3}}},
		"of a later version": {"- **a-b** (MUST, core ,since  0.10): It MUST go.",
			[]Requirement{{ID: "a-b", Level: Must, Profile: Core, Since: "0.10", Text: "It MUST go.", Line: 1, EndLine: 1}}},
		"in a fenced block": {"```\n" + item + "\n```", nil},
		"an ordinary item":  {"- **Note**: a hub (any hub, really) sleeps.", nil},
	} {
		if got, err := parseRequirements(c.prose); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestAMistypedRequirementIsAnErrorAtItsLine(t *testing.T) {
	for item, says := range map[string]string{
		"- **Be_Kind** (MUST, core): It MUST.":                 "lower-case",
		"- **** (MUST, core): It MUST.":                        "lower-case",
		"- **first** (MUST, core): It MUST.":                   "already used on line 1",
		"- **a** (MAY, core): It MAY.":                         "use MUST or SHOULD",
		"- **a** (must, core): It MUST.":                       "use MUST or SHOULD",
		"- **a** (MUST, core, push): It MUST.":                 "unknown profile",
		"- **a** (MUST, core, since 0.1): It MUST.":            "a version after",
		"- **a** (MUST, core, since v2): It MUST.":             "a version after",
		"- **a** (MUST, core): It SHOULD.":                     "does not say MUST",
		"- **a** (MUST, core): It goes. *Not testable:* MUST.": "does not say MUST",
		"- **a** (MUST, core): It MUST. *Not testable:*":       "without a reason",
	} {
		_, err := parseRequirements("- **first** (MUST, core): It MUST.\n" + item)
		var mistake *ProseError
		if !errors.As(err, &mistake) || mistake.Line != 2 || !strings.Contains(mistake.Problem, says) {
			t.Errorf("%s: %v", item, err)
		}
	}
}

func TestLoad(t *testing.T) {
	copyOf := func(change func(text string) string) fstest.MapFS {
		dir := fstest.MapFS{}
		for name, data := range Embedded().Files {
			dir[name] = &fstest.MapFile{Data: []byte(change(string(data)))}
		}
		return dir
	}
	fromWindows, err := Load(copyOf(func(text string) string { return "\xef\xbb\xbf" + strings.ReplaceAll(text, "\n", "\r\n") }))
	if err != nil || !reflect.DeepEqual(fromWindows, Embedded()) {
		t.Errorf("a BOM and CRLF change the standard: %v", err)
	}
	if changed, err := Load(copyOf(func(text string) string { return text + "\n" })); err != nil || changed.Digest() == Embedded().Digest() {
		t.Errorf("another text has the same digest: %v", err)
	}
	for says, dir := range map[string]fstest.MapFS{
		ProseFile:         {},
		"larger than":     {ProseFile: {Data: make([]byte, maxFileBytes+1)}},
		"a is since 0.10": {ProseFile: {Data: []byte("# Wake, version 0.9\n- **a** (MUST, core, since 0.10): MUST")}, OpenAPIFile: {}},
		"the title":       {ProseFile: {Data: []byte("# Wake\n")}, OpenAPIFile: {}},
	} {
		if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want an error about %s, got %v", says, err)
		}
	}
}

// What parses without an error is well formed, and reads the same when it is written out again.
func FuzzParseRequirements(f *testing.F) {
	f.Add("- **a-b** (MUST, core): It MUST\n  go.\n  *Not testable:* why.\n+ **c** (SHOULD, push) SHOULD\n")
	f.Add("```json\n- **a** (MUST, core): MUST\n```\n- **a** (,):\n \n")
	f.Fuzz(func(t *testing.T, prose string) {
		found, err := parseRequirements(prose)
		last := 0
		for _, r := range found {
			if r.Line <= last || r.EndLine < r.Line || r.EndLine > 1+strings.Count(prose, "\n") {
				t.Fatalf("%s is on lines %d to %d, after line %d", r.ID, r.Line, r.EndLine, last)
			}
			last = r.EndLine
		}
		if err != nil {
			return
		}
		var written strings.Builder
		for i, r := range found {
			fmt.Fprintf(&written, "- **%s** (%s, %s): %s", r.ID, r.Level, strings.TrimSuffix(string(r.Profile)+", since "+r.Since, ", since "), r.Text)
			if r.Untestable != "" {
				fmt.Fprintf(&written, " %s %s", untestableMark, r.Untestable)
			}
			written.WriteString("\n")
			found[i].Line, found[i].EndLine = i+1, i+1
		}
		if again, err := parseRequirements(written.String()); err != nil || !reflect.DeepEqual(again, found) {
			t.Fatalf("%+v became %+v, %v", found, again, err)
		}
	})
}
