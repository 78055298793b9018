package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"html/template"
	"net/url"
	"strings"
)

var (
	//go:embed page/report.html
	pageTemplate string
	//go:embed page/report.css
	pageStyle string
)

type page struct {
	*Report
	Title    string
	Standing standing
	Week     string
	Sections []section
	// Tally counts requirements.
	Tally tally
	// Broken are the requirements that failed.
	Broken    []item
	Facts     []fact
	Style     template.CSS
	StyleHash string
	MaxText   int
	Signer    string
}

// PageOptions add to a page what its report does not hold.
type PageOptions struct {
	// SiteURL is where `conformance site` was published: a URL, or a path from the page. Requirements link there.
	SiteURL string
	// Signer names the key that signed the report. Give it only after verifying the signature with a key you trust.
	Signer string
}

// Validate says why HTMLWith would refuse the options.
func (o PageOptions) Validate() error {
	_, err := o.site()
	return err
}

// site is empty, or ends in a slash. Its errors leave out the address, which may hold a password.
func (o PageOptions) site() (template.URL, error) {
	text := strings.TrimSpace(o.SiteURL)
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(text)
	if err != nil {
		return "", errors.New("the site's address is not a URL")
	}
	first, _, _ := strings.Cut(u.Path, "/")
	onWeb := (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
	onDisk := u.Scheme == "file" && u.Path != ""
	nearby := u.Scheme == "" && u.Host == "" && (first == "" || first == "." || first == "..")
	switch {
	case !onWeb && !onDisk && !nearby:
		return "", errors.New("the site's address has to start with https://, http://, file://, /, ./ or ../")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return "", errors.New("the site's address cannot have a user, a query or a fragment")
	}
	return template.URL(strings.TrimRight(strings.TrimSuffix(u.String(), "/index.html"), "/") + "/"), nil
}

// HTML returns a page that needs no other file. It has no script, and its policy forbids scripts and the network.
func (r *Report) HTML() ([]byte, error) { return r.HTMLWith(PageOptions{}) }

// HTMLWith is HTML with links to a site of the standard, or with a signer.
func (r *Report) HTMLWith(options PageOptions) ([]byte, error) {
	site, err := options.site()
	if err != nil {
		return nil, err
	}
	t, err := template.New("report").Funcs(template.FuncMap{
		"line": oneLine, "lines": manyLines, "spans": spans, "seconds": seconds, "capital": capital,
		"outcome": Check.outcome, "repetitions": Check.repetitions, "tone": Verdict.outcome, "words": Verdict.words,
		"request": Exchange.request, "response": Exchange.response, "statusLine": Exchange.statusLine,
		"site":             func() template.URL { return site },
		"earlier":          func(all []Exchange) []Exchange { return all[:len(all)-1] },
		"last":             func(all []Exchange) Exchange { return all[len(all)-1] },
		"firstLineAndRest": func(s string) []string { return strings.SplitAfterN(s, "\n", 2) },
	}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	// A browser hashes the style with its line endings evened out.
	style := strings.ReplaceAll(pageStyle, "\r\n", "\n")
	hash := sha256.Sum256([]byte(style))
	p := page{
		Report: r, Title: r.Implementation.title(), Standing: r.standing(), Week: evidenceWords[r.WeekEvidence], Sections: r.outline(), Facts: r.facts(),
		Style: template.CSS(style), StyleHash: base64.StdEncoding.EncodeToString(hash[:]), MaxText: MaxText,
		Signer: options.Signer,
	}
	for _, s := range p.Sections {
		for _, it := range s.Items {
			p.Tally[it.Outcome]++
			if it.Outcome == failed {
				p.Broken = append(p.Broken, it)
			}
		}
	}
	var out bytes.Buffer
	err = t.Execute(&out, p)
	return out.Bytes(), err
}
