package match

import (
	"regexp/syntax"

	"github.com/tidwall/gjson"
)

// maxInstructions bounds what all the patterns of a schema compile to, and maxWithRanges their memory.
const maxInstructions, maxWithRanges = 20_000, 100_000

// countInstructions looks at every text that could be a pattern, since a reference may lead anywhere.
// It parses them without compiling, which is what would take the memory.
func countInstructions(node gjson.Result, withRanges bool) (total int) {
	count := func(pattern string) {
		if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil {
			total += instructions(parsed, withRanges)
		}
	}
	node.ForEach(func(name, value gjson.Result) bool {
		switch {
		case name.Str == "pattern" && value.Type == gjson.String:
			count(value.Str)
		case name.Str == "patternProperties":
			value.ForEach(func(pattern, _ gjson.Result) bool { count(pattern.Str); return true })
		}
		if value.Type == gjson.JSON {
			total += countInstructions(value, withRanges)
		}
		return total <= maxWithRanges
	})
	return total
}

// instructions is about the size of a compiled pattern. With ranges, a large class of characters counts for more.
func instructions(re *syntax.Regexp, withRanges bool) int {
	size := 1
	switch {
	case re.Op == syntax.OpLiteral:
		size = len(re.Rune)
	case re.Op == syntax.OpCharClass && withRanges:
		size += len(re.Rune) / 32
	case re.Op == syntax.OpRepeat:
		return 1 + max(re.Min, re.Max, 1)*instructions(re.Sub[0], withRanges)
	}
	for _, sub := range re.Sub {
		size += instructions(sub, withRanges)
	}
	return size
}

// widthOf bounds how many instructions of a pattern can run for one byte of text.
func widthOf(pattern string) int {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return maxInstructions
	}
	if re.Op != syntax.OpConcat || re.Sub[0].Op != syntax.OpBeginText {
		return instructions(re, false)
	}
	// An anchored pattern is at one place in itself, up to and through its first part of no fixed length.
	width, fixed := 1, true
	for _, part := range re.Sub[1:] {
		if fixed && part.Op == syntax.OpRepeat && isOneCharacter(part.Sub[0]) {
			width, fixed = width+2, part.Min == part.Max
			continue
		}
		width += instructions(part, false)
		fixed = fixed && (part.Op == syntax.OpLiteral || isOneCharacter(part))
	}
	return width
}

func isOneCharacter(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	}
	return re.Op == syntax.OpLiteral && len(re.Rune) == 1
}
