// Package manual tests the repository's Markdown files.
package manual

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"
)

type page struct{ anchors, links []string }

var (
	headingTag  = regexp.MustCompile(`^h[1-6]$`)
	notInAnchor = regexp.MustCompile(`[^\p{L}\p{N} _-]`)
)

// addHeading gives it the anchor that GitHub does.
func (p *page) addHeading(n *html.Node) {
	text := ""
	for part := range n.Descendants() {
		if part.Type == html.TextNode {
			text += part.Data
		}
	}
	plain := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(text), ""), " ", "-")
	anchor := plain
	for i := 1; slices.Contains(p.anchors, anchor); i++ {
		anchor = fmt.Sprint(plain, "-", i)
	}
	p.anchors = append(p.anchors, anchor)
}

func readPage(g Gomega, root fs.FS, name string) (p page) {
	source, err := fs.ReadFile(root, name)
	g.Expect(err).NotTo(HaveOccurred())
	var rendered bytes.Buffer
	markdown := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldhtml.WithUnsafe()))
	g.Expect(markdown.Convert(source, &rendered)).To(Succeed())
	document, err := html.Parse(&rendered)
	g.Expect(err).NotTo(HaveOccurred())
	for n := range document.Descendants() {
		if n.Type == html.ElementNode && headingTag.MatchString(n.Data) {
			p.addHeading(n)
		}
		for _, a := range n.Attr {
			switch a.Key {
			case "id", "name":
				p.anchors = append(p.anchors, a.Val)
			case "href", "src":
				p.links = append(p.links, a.Val)
			}
		}
	}
	return p
}

func readPages(g Gomega, root fs.FS) map[string]page {
	pages := map[string]page{}
	g.Expect(fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && slices.Contains([]string{".git", "testdata", "node_modules", "vendor", "dist"}, d.Name()):
			return fs.SkipDir
		case name != "." && d.IsDir() && exists(root, path.Join(name, ".wakespec-site.json")):
			// A site that was built here has a copy of the standard.
			return fs.SkipDir
		case path.Ext(name) == ".md":
			pages[name] = readPage(g, root, name)
		}
		return nil
	})).To(Succeed())
	return pages
}

func exists(root fs.FS, name string) bool {
	_, err := fs.Stat(root, name)
	return err == nil
}

func brokenLinks(root fs.FS, pages map[string]page) (broken []string) {
	for name, p := range pages {
		for _, link := range p.links {
			if !resolves(root, pages, name, link) {
				broken = append(broken, name+": "+link)
			}
		}
	}
	return broken
}

func resolves(root fs.FS, pages map[string]page, from, link string) bool {
	u, err := url.Parse(link)
	if err != nil || u.Scheme != "" {
		return err == nil
	}
	target := from
	if path.IsAbs(u.Path) {
		target = path.Join(".", u.Path)
	} else if u.Path != "" {
		target = path.Join(path.Dir(from), u.Path)
	}
	return exists(root, target) && (u.Fragment == "" || slices.Contains(pages[target].anchors, u.Fragment))
}

func TestEveryLinkAndAnchorResolves(t *testing.T) {
	g, root := NewWithT(t), os.DirFS("../..")
	pages := readPages(g, root)
	g.Expect(pages["README.md"].links).NotTo(BeEmpty())
	g.Expect(brokenLinks(root, pages)).To(BeEmpty())
}

func TestABrokenLinkIsFound(t *testing.T) {
	g, root := NewWithT(t), fstest.MapFS{
		"README.md": {Data: []byte("[a](docs) [b](docs/a.md#a-weeks-go-test) [c](docs/a.md#a-weeks-go-test-1) " +
			"`[d](code.md)` [e](https://example.org) [f](docs/a.md#fenced) [g](#absent) ![h](absent.png)")},
		"docs/a.md": {Data: []byte("# A week's `go test`\n## A week's go test\n```\n# fenced\n```\n" +
			"[i](../README.md) [j](README.md) [k](../../README.md)")},
	}
	g.Expect(brokenLinks(root, readPages(g, root))).To(ConsistOf(
		"README.md: docs/a.md#fenced", "README.md: #absent", "README.md: absent.png",
		"docs/a.md: README.md", "docs/a.md: ../../README.md"))
}
