package textsafe

import (
	"regexp"
	"strings"
)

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
