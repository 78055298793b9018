package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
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
}

// HTML returns a page that needs no other file. It has no script, and its policy forbids scripts and the network.
func (r *Report) HTML() ([]byte, error) {
	t, err := template.New("report").Funcs(template.FuncMap{
		"line": oneLine, "lines": manyLines, "spans": spans, "seconds": seconds, "capital": capital,
		"outcome": Check.outcome, "repetitions": Check.repetitions, "tone": Verdict.outcome, "words": Verdict.words,
		"request": Exchange.request, "response": Exchange.response, "statusLine": Exchange.statusLine,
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
