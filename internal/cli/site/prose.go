package site

import (
	"errors"
	"html/template"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	table "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"github.com/wakespec/wakespec/spec"
)

// prose renders the standard's Markdown piece by piece, and keeps what it meets on the way.
type prose struct {
	markdown goldmark.Markdown
	ids      parser.IDs
	headings []heading
	purposes map[spec.Profile]template.HTML
	err      error
}

type heading struct {
	ID, Title string
	Children  []heading
}

func newProse(requirements []spec.Requirement) *prose {
	p := &prose{
		markdown: goldmark.New(
			goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID())),
		ids:      parser.NewContext().IDs(),
		purposes: map[spec.Profile]template.HTML{},
	}
	// A heading that reads like a requirement's id gets another anchor.
	for _, q := range requirements {
		p.ids.Put([]byte(q.ID))
	}
	return p
}

func (p *prose) render(markdown string) template.HTML {
	source := []byte(markdown)
	context := parser.NewContext(parser.WithIDs(p.ids))
	document := p.markdown.Parser().Parse(text.NewReader(source), parser.WithContext(context))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // the visitor has no error
		if !entering {
			p.visit(node, source)
		}
		return ast.WalkContinue, nil
	})
	// What is too wide for a phone scrolls by itself, and the keyboard can reach it. Markdown's own HTML is left out
	// and its text is escaped, so these tags are the renderer's.
	scrolling := strings.NewReplacer(
		"<table>", `<div class="scroll" tabindex="0"><table>`, "</table>", "</table></div>",
		"<pre>", `<pre tabindex="0">`)
	return template.HTML(scrolling.Replace(p.html(document, source)))
}

func (p *prose) html(node ast.Node, source []byte) string {
	var out strings.Builder
	p.err = errors.Join(p.err, p.markdown.Renderer().Render(&out, source, node))
	return out.String()
}

func (p *prose) visit(node ast.Node, source []byte) {
	switch node := node.(type) {
	case *ast.Heading:
		p.addHeading(node, source)
	case *ast.Link:
		if string(node.Destination) == "schemas" { // a static host need not list a folder
			node.Destination = []byte("#appendix.schemas")
		}
	case *table.TableRow:
		name := spec.Profile(strings.Trim(string(node.FirstChild().Lines().Value(source)), "`"))
		if !name.Known() || p.purposes[name] != "" || node.ChildCount() < 2 {
			return
		}
		for part := node.FirstChild().NextSibling().FirstChild(); part != nil; part = part.NextSibling() {
			p.purposes[name] += template.HTML(p.html(part, source))
		}
	}
}

// addHeading lists a heading in the contents, and makes it a link to itself.
func (p *prose) addHeading(node *ast.Heading, source []byte) {
	id, _ := node.AttributeString("id")
	h := heading{ID: string(id.([]byte)), Title: string(node.Lines().Value(source))}
	switch last := len(p.headings) - 1; {
	case node.Level == 2:
		p.headings = append(p.headings, h)
	case node.Level == 3 && last >= 0:
		p.headings[last].Children = append(p.headings[last].Children, h)
	default:
		return
	}
	link := ast.NewLink()
	link.Destination = []byte("#" + h.ID)
	for node.HasChildren() {
		link.AppendChild(link, node.FirstChild())
	}
	node.AppendChild(node, link)
}
