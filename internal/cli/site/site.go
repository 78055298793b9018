// Package site makes a static site of the standard and of published reports.
package site

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"path"
	"strings"

	"github.com/wakespec/wakespec/internal/cli/publish"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

var (
	//go:embed pages/*.html
	pages embed.FS
	//go:embed pages/site.css
	styleSheet string
)

// Files is a whole site, by slash-separated path.
type Files map[string][]byte

// page is what each template gets.
type page struct {
	Title string
	// Template is the name of the one that renders it.
	Template string
	// Root leads from the page to the top of the site. Links name index.html, which a browser does not add to a file.
	Root            string
	Standard        *standard
	Implementations []*implementation
	// Subject is set on the page of one implementation.
	Subject *implementation
}

// Build makes the site of the built-in standard and of the reports, of which there may be none.
func Build(reports []publish.Published) (Files, error) {
	implementations := byImplementation(reports)
	text, err := readStandard(implementations)
	if err != nil {
		return nil, err
	}
	templates, err := parseTemplates()
	if err != nil {
		return nil, err
	}
	files := Files{}
	for name, data := range text.Files {
		files["spec/"+name] = data
	}
	all := map[string]page{
		"index.html":         {Template: "home", Title: "The wake protocol: waking AI agents from events"},
		"spec/index.html":    {Template: "standard", Title: "The wake protocol, version " + text.Version},
		"compare/index.html": {Template: "compare", Title: "Implementations · wake protocol"},
	}
	for _, i := range implementations {
		all[i.Dir()+"/index.html"] = page{Template: "implementation", Title: i.Name() + " · wake protocol", Subject: i}
		for _, r := range i.History {
			if err := files.addRun(r); err != nil {
				return nil, fmt.Errorf("%s: %w", r.Dir, err)
			}
		}
		files[i.Dir()+"/badge.svg"] = files[i.Path()+"/badge.svg"]
	}
	for name, p := range all {
		p.Root, p.Standard, p.Implementations = rootOf(name), text, implementations
		var out bytes.Buffer
		if err := templates.ExecuteTemplate(&out, p.Template, p); err != nil {
			return nil, err
		}
		files[name] = out.Bytes()
	}
	return files, nil
}

func rootOf(name string) string { return strings.Repeat("../", strings.Count(name, "/")) }

func (f Files) addRun(r *run) error {
	name := path.Join(r.Path(), "index.html")
	html, htmlErr := r.HTMLWith(report.PageOptions{SiteURL: rootOf(name), Signer: r.Signer})
	badge, badgeErr := r.Badge()
	f[name] = html
	f[path.Join(r.Path(), "badge.svg")] = badge
	f[path.Join(r.Path(), "report.json")] = r.Bytes
	if r.Envelope != nil {
		f[path.Join(r.Path(), publish.EnvelopePath("report.json"))] = r.Envelope
	}
	return errors.Join(htmlErr, badgeErr)
}

// parseTemplates puts the style in each page: a policy can allow it by its hash also where the page is a file.
func parseTemplates() (*template.Template, error) {
	style := strings.ReplaceAll(styleSheet, "\r\n", "\n") // as a browser hashes it
	hash := sha256.Sum256([]byte(style))
	return template.New("").Funcs(template.FuncMap{
		"style":     func() template.CSS { return template.CSS(style) },
		"styleHash": func() string { return base64.StdEncoding.EncodeToString(hash[:]) },
		"release":   func() string { return version.Release },
		"note":      func(s string) string { return textsafe.Lines(textsafe.Cut(s, report.MaxText)) },
		"capital":   func(s string) string { return strings.ToUpper(s[:1]) + s[1:] },
		"section":   func(p spec.Profile) string { return "the-" + string(p) + "-profile" },
		"counted":   counted,
	}).ParseFS(pages, "pages/*.html")
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
