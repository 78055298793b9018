package hub

import (
	"slices"
	"strings"
	"unicode"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// longestName is the most characters in a type, and the most in a pattern that every hub accepts.
const longestName = 255

// filledTo makes a text of so many characters.
func filledTo(characters int, stem, filling string) string {
	return stem + strings.Repeat(filling, characters-len([]rune(stem)))
}

// twinGroups lists texts with one stem, each fit for a type. Those of a group are one text to some collation, column,
// decoder or pattern language. Where one would match the others as a wildcard, it comes first.
func twinGroups(stem string) [][]string {
	groups := [][]string{
		{"x", "x ", "X", "x/", "x\u200b", "\uff58"},
		{"\u00e9", "e\u0301", "e"},
		{"?", "😀", "😁", "\ufffd"},
		{"ß", "ss"},
		{"a_b", "a-b"},
		{"a%b", "ab"},
		{"a.b", "a:b"},
		{"a/b", "a%2Fb", `a\b`},
		{"a b", "a+b", "a%20b"},
	}
	for i, group := range groups {
		groups[i] = Map(group, func(text string) string { return stem + text })
	}
	groups[0] = append(groups[0], " "+stem+"x")
	for _, filling := range List("w", "𝒲") {
		long := filledTo(longestName-2, stem, filling)
		groups = append(groups, List(long+"1w", long+"2w"))
	}
	return groups
}

// bareTwinGroups adds the twins that can have no stem, for the fields in which a check needs none.
func bareTwinGroups() [][]string {
	return append(twinGroups(""),
		List("1", "01", "1.0"), List("9007199254740992", "9007199254740993"), List("null", "__proto__", "constructor"))
}

// endlessTwins differ only beyond the longest key of an index. They are too long for a type or a pattern.
func endlessTwins() []string {
	long := strings.Repeat("0123456789", 410)
	return List(long+"1", long+"2")
}

func firstOfEach(groups [][]string) []string {
	return Map(groups, func(group []string) string { return group[0] })
}

// halves makes a few lists such that, of any two texts, each is somewhere without the other.
func halves(texts []string) [][]string {
	var lists [][]string
	for bit := 1; bit < len(texts); bit *= 2 {
		var with, without []string
		for i, text := range texts {
			if i&bit != 0 {
				with = append(with, text)
			} else {
				without = append(without, text)
			}
		}
		lists = append(lists, with, without)
	}
	return lists
}

// asPrefix is the pattern for whatever begins with the text, or with as much of it as a pattern has room for.
func asPrefix(text string) string {
	characters := []rune(text)
	return string(characters[:min(len(characters), longestName-1)]) + "*"
}

// twinsOfID lists look-alikes of an id that the hub made. None can be the id of anything else.
func twinsOfID(id string) []string {
	const unmistakable = 12
	twins := List(id+" ", " "+id, "0"+id, id+".0")
	if len(id) < unmistakable {
		return twins
	}
	twins = append(twins, id+"%", id[:len(id)-1]+"_")
	// A UUID is the same in either case.
	if strings.Trim(id, "0123456789abcdefABCDEF-") != "" {
		twins = append(twins, inOtherCase(id))
	}
	return slices.DeleteFunc(twins, func(twin string) bool { return twin == id })
}

// inOtherCase changes the case of the last letter alone, since the text may begin with a fixed word.
func inOtherCase(text string) string {
	i := strings.LastIndexFunc(text, func(c rune) bool { return c <= unicode.MaxASCII && unicode.IsLetter(c) })
	if i < 0 {
		return text
	}
	other := strings.ToUpper(text[i : i+1])
	if other == text[i:i+1] {
		other = strings.ToLower(other)
	}
	return text[:i] + other + text[i+1:]
}
