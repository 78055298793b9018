package spec

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Level says how binding a requirement is.
type Level string

// A broken Must fails a profile; a broken Should is a warning.
const (
	Must   Level = "MUST"
	Should Level = "SHOULD"
)

// Requirement is one normative item of the prose.
type Requirement struct {
	ID      string  `json:"id"`
	Level   Level   `json:"level"`
	Profile Profile `json:"profile"`
	// Since is the version that added it, or empty for the first.
	Since string `json:"since,omitempty"`
	// Text is the sentence, in Markdown, on one line.
	Text string `json:"text"`
	// Untestable is the stated reason why no outside client can test it, if there is one.
	Untestable string `json:"untestable,omitempty"`
	// Line and EndLine are its first and last line in the prose.
	Line    int `json:"-"`
	EndLine int `json:"-"`
}

// ProseError is a mistake at a line of the prose.
type ProseError struct {
	Line    int
	Problem string
}

func (e *ProseError) Error() string { return fmt.Sprintf("%s:%d: %s", ProseFile, e.Line, e.Problem) }

var (
	// Loose on purpose: a mistyped head has to be an error, not a requirement that quietly vanishes.
	requirementHead = regexp.MustCompile(`^[-*+]\s+\*\*([^*]*)\*\*\s*\(\s*([^,()]*?)\s*,\s*([^()]*?)\s*\)\s*:?(.*)$`)
	sinceMark       = regexp.MustCompile(`^([^,]*?)\s*,\s*since\s+(\S+)$`)
	requirementID   = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)
)

const untestableMark = "*Not testable:*"

func parseRequirements(prose string) ([]Requirement, error) {
	var found []Requirement
	var problems []error
	firstSeen := map[string]int{}
	lines := strings.Split(prose, "\n")
	fenced := false
	for i := 0; i < len(lines); i++ {
		if strings.HasPrefix(lines[i], "```") {
			fenced = !fenced
		}
		head := requirementHead.FindStringSubmatch(lines[i])
		if fenced || head == nil {
			continue
		}
		r := Requirement{ID: head[1], Level: Level(head[2]), Profile: Profile(head[3]), Line: i + 1}
		if later := sinceMark.FindStringSubmatch(head[3]); later != nil {
			r.Profile, r.Since = Profile(later[1]), later[2]
		}
		words := strings.Fields(head[4])
		for i+1 < len(lines) && continuesItem(lines[i+1]) {
			i++
			words = append(words, strings.Fields(lines[i])...)
		}
		r.EndLine = i + 1
		text, reason, marked := strings.Cut(strings.Join(words, " "), untestableMark)
		r.Text, r.Untestable = strings.TrimSpace(text), strings.TrimSpace(reason)

		if problem := r.problem(marked, firstSeen[r.ID]); problem != "" {
			problems = append(problems, &ProseError{Line: r.Line, Problem: problem})
		}
		if firstSeen[r.ID] == 0 {
			firstSeen[r.ID] = r.Line
		}
		found = append(found, r)
	}
	return found, errors.Join(problems...)
}

func continuesItem(line string) bool {
	return strings.TrimSpace(line) != "" && (line[0] == ' ' || line[0] == '\t')
}

func (r Requirement) problem(markedUntestable bool, earlierLine int) string {
	switch {
	case !requirementID.MatchString(r.ID):
		return fmt.Sprintf("the id %q is not lower-case words joined by hyphens", r.ID)
	case earlierLine != 0:
		return fmt.Sprintf("the id %s is already used on line %d", r.ID, earlierLine)
	case r.Level != Must && r.Level != Should:
		return fmt.Sprintf("%s has the level %q; use MUST or SHOULD", r.ID, r.Level)
	case !r.Profile.Known():
		return fmt.Sprintf("%s has the unknown profile %q", r.ID, r.Profile)
	case r.Since != "" && !isLaterVersion(r.Since):
		return fmt.Sprintf("%s is since %q; give a version after %s, or none", r.ID, r.Since, FirstVersion)
	case !strings.Contains(r.Text, string(r.Level)):
		return fmt.Sprintf("%s has the level %s, but its sentence does not say %[2]s", r.ID, r.Level)
	case markedUntestable && r.Untestable == "":
		return fmt.Sprintf("%s is marked as not testable without a reason", r.ID)
	}
	return ""
}
