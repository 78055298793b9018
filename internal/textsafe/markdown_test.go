package textsafe_test

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"
	"pgregory.net/rapid"

	"github.com/wakespec/wakespec/internal/textsafe"
)

var markup = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", "1", " ", "\n", "\r", "    ", "`", "```", "*", "_", "~~", "#", "|", `\`, "[", "](", ")", "!", "<b>", "</pre>", "<!--", "&amp;", ">",
		"- ", "+", "=", "---", ". ", ":", "::error::", "##[", "http://x.test", "www.x.test", "a@x.test", "\x1b[2J", "\u202e",
	}), 1, 8).Draw(t, "parts"), "")
})

var tag = regexp.MustCompile(`</?([a-z0-9]+)[^>]*>`)

// rendered returns the elements and the text that a GitHub-flavoured renderer makes of the Markdown.
func rendered(t *rapid.T, markdown string) (elements, text string) {
	var out bytes.Buffer
	if err := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldhtml.WithUnsafe())).Convert([]byte(markdown), &out); err != nil {
		t.Fatal(err)
	}
	return strings.Join(tag.FindAllString(out.String(), -1), ""), strings.TrimSpace(html.UnescapeString(tag.ReplaceAllString(out.String(), "")))
}

func TestMarkdownStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := markup.Draw(t, "s")
		want := strings.TrimSpace(textsafe.Line(s))
		if want == "" {
			return
		}
		for _, frame := range []string{"%s", "- %s", "> %s", "## %s", "| |\n|---|\n| %s |"} {
			wantElements, _ := rendered(t, strings.Replace(frame, "%s", "x", 1))
			if elements, text := rendered(t, strings.Replace(frame, "%s", textsafe.Markdown(s), 1)); elements != wantElements || text != want {
				t.Fatalf("%q in %q gives %s with the text %q", s, frame, elements, text)
			}
		}
	})
}

func TestMarkdownBlockStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := markup.Draw(t, "s")
		block := textsafe.MarkdownBlock(s)
		if elements, text := rendered(t, block); elements != "<pre></pre>" || text != strings.TrimSpace(textsafe.Lines(s)) {
			t.Fatalf("%q gives %s with the text %q", s, elements, text)
		}
		if strings.Contains(block, "::error") || strings.Contains(block, "##[") {
			t.Fatalf("%q could be a workflow command", block)
		}
	})
}
