// Package textsafe keeps text that a hub or a user wrote from acting on a terminal or a shell.
package textsafe

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s as one printable line: line breaks, control characters,
// direction overrides and invalid UTF-8 become visible escapes.
func Line(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp, unicode.Noncharacter_Code_Point):
			quoted := strconv.QuoteRuneToASCII(r)
			b.WriteString(quoted[1 : len(quoted)-1])
		default:
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// Lines is Line for each line of s; it keeps the line feeds.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// Cut returns at most limit bytes of s, ending on a whole character, and says how much it left out.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit
	for end > 0 && limit-end < utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return fmt.Sprintf("%s… (%d more bytes)", s[:end], len(s)-end)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// ShellWord quotes s so that a POSIX shell reads it as one literal word.
func ShellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// ShellCommand joins words into a command line for a POSIX shell.
func ShellCommand(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = ShellWord(word)
	}
	return strings.Join(quoted, " ")
}

var (
	markdownInline = strings.NewReplacer(
		`\`, `\\`, "`", "\\`", `*`, `\*`, `_`, `\_`, `[`, `\[`, `]`, `\]`, `|`, `\|`, `~`, `\~`, `#`, `\#`, `$`, `\$`,
		`&`, `&amp;`, `<`, `&lt;`, `>`, `&gt;`, `::`, `\:\:`, `://`, `\://`, `@`, `\@`, `www.`, `www\.`)
	// What would start a list, a rule or a heading's underline at the start of a line.
	markdownBlockStart = regexp.MustCompile(`^(\d*)([-+=]|\b[.)](?: |$))`)
	// "::" and "##[" start commands where the Markdown is printed to a CI log.
	markdownPre = strings.NewReplacer(`&`, `&amp;`, `<`, `&lt;`, `>`, `&gt;`, `::`, `:&#58;`, `##[`, `##&#91;`)
)

// Markdown returns s as one line of literal text, for a paragraph, a heading, a list item or a table cell.
func Markdown(s string) string {
	return markdownBlockStart.ReplaceAllString(markdownInline.Replace(strings.TrimSpace(Line(s))), `$1\$2`)
}

// MarkdownBlock returns s as a preformatted block. Unlike a fence, it has no line that could end it early.
func MarkdownBlock(s string) string {
	return "<pre>\n" + markdownPre.Replace(Lines(s)) + "\n</pre>"
}
