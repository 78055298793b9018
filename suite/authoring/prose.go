package authoring

import (
	"regexp"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
)

type prose struct {
	// lines are those outside fenced blocks.
	lines  []proseLine
	blocks []fencedBlock
}

type proseLine struct {
	number int
	text   string
	// profile is the one whose section the line is in, if any.
	profile spec.Profile
}

type fencedBlock struct {
	// line is that of the opening fence, and info has the words after it.
	line int
	info []string
	text string
}

var profileHeading = regexp.MustCompile(`^## The (\w+) profile`)

func (l *linter) readProse() prose {
	var p prose
	var open *fencedBlock
	var profile spec.Profile
	for i, text := range strings.Split(string(l.spec.Files[spec.ProseFile]), "\n") {
		info, isFence := strings.CutPrefix(strings.TrimSpace(text), "```")
		switch {
		case isFence && open == nil:
			open = &fencedBlock{line: i + 1, info: strings.Fields(info)}
		case isFence && info != "":
			l.add(spec.ProseFile, open.line, "this fenced block is not closed")
			open = &fencedBlock{line: i + 1, info: strings.Fields(info)}
		case isFence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += text + "\n"
		default:
			if m := profileHeading.FindStringSubmatch(text); m != nil {
				profile = spec.Profile(m[1])
			} else if strings.HasPrefix(text, "## ") {
				profile = ""
			}
			p.lines = append(p.lines, proseLine{i + 1, text, profile})
		}
	}
	if open != nil {
		l.add(spec.ProseFile, open.line, "this fenced block is not closed")
	}
	return p
}

var (
	normativeWord = regexp.MustCompile(`\b(MUST|SHALL|REQUIRED|SHOULD|RECOMMENDED|MAY|OPTIONAL)\b`)
	bindingWord   = regexp.MustCompile(`\b(MUST|SHALL|REQUIRED)\b`)
	codeSpan      = regexp.MustCompile("`[^`]*`")
	// requirementLike is a list item that begins with a bold id, or with a word and a level in brackets.
	requirementLike = regexp.MustCompile(`^\s*(?:[-*+]|\d+[.)])\s*(?:(?:\*\*|__)[a-z0-9]+(?:-[a-z0-9]+)+(?:\*\*|__)|\S+\s*[(\[]\s*(?i:must|should|shall|may)\b)`)
)

func (l *linter) checkNormativeWords(p prose) {
	for _, line := range p.lines {
		i := slices.IndexFunc(l.spec.Requirements, func(r spec.Requirement) bool { return r.Line <= line.number && line.number <= r.EndLine })
		words := codeSpan.ReplaceAllString(line.text, "")
		switch {
		case requirementLike.MatchString(line.text) && (i < 0 || l.spec.Requirements[i].Line != line.number):
			l.add(spec.ProseFile, line.number, "this looks like a requirement but is none; write, from the margin: - **some-id** (MUST, core): sentence")
		case i < 0 && normativeWord.MatchString(words):
			l.add(spec.ProseFile, line.number, "%s stands outside any requirement, so nothing tests it", normativeWord.FindString(words))
		case i >= 0 && l.spec.Requirements[i].Level == spec.Should && bindingWord.MatchString(words):
			l.add(spec.ProseFile, line.number, "%s has the level SHOULD, but says %s; give that a requirement of its own", l.spec.Requirements[i].ID, bindingWord.FindString(words))
		}
	}
}
