package match

import (
	"regexp/syntax"

	"github.com/tidwall/gjson"
)

// maxInstructions bounds what all the patterns of a schema compile to, and maxWithRanges their memory.
const maxInstructions, maxWithRanges = 20_000, 100_000

// A measure gives the size of one part of a pattern, without those inside it.
type measure func(*syntax.Regexp) int

func instructions(re *syntax.Regexp) int {
	if re.Op == syntax.OpLiteral {
		return len(re.Rune)
	}
	return 1
}

// instructionsAndRanges counts a large class of characters for more.
func instructionsAndRanges(re *syntax.Regexp) int { return instructions(re) + len(re.Rune)/32 }

// measurePatterns looks at every text that could be a pattern, since a reference may lead anywhere.
// It parses them without compiling, which is what would take the memory.
func measurePatterns(node gjson.Result, by measure) (total int) {
	count := func(pattern string) {
		if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil {
			total += sizeOf(parsed, by)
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
			total += measurePatterns(value, by)
		}
		return total <= maxWithRanges
	})
	return total
}

// sizeOf is about that of the compiled pattern.
func sizeOf(re *syntax.Regexp, by measure) int {
	inside := 0
	for _, sub := range re.Sub {
		inside += sizeOf(sub, by)
	}
	if re.Op == syntax.OpRepeat {
		inside *= max(re.Min, re.Max, 1)
	}
	return by(re) + inside
}

// widthOf bounds how many instructions of a pattern can run for one byte of text.
func widthOf(pattern string) int {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return maxInstructions
	}
	if re.Op != syntax.OpConcat || re.Sub[0].Op != syntax.OpBeginText {
		return sizeOf(re, instructions)
	}
	// An anchored pattern is at one place in itself, up to and through its first part of no fixed length.
	width, fixed := 1, true
	for _, part := range re.Sub[1:] {
		if fixed && part.Op == syntax.OpRepeat && isOneCharacter(part.Sub[0]) {
			width, fixed = width+2, part.Min == part.Max
			continue
		}
		width += sizeOf(part, instructions)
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
