package report

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
)

// GitHub drops a job summary of more than 1 MiB. Findings lose their details past the first limit, and are left out past the second.
const (
	maxDetailedBytes = 400 << 10
	maxListedBytes   = 700 << 10
)

var marks = [outcomes]string{failed: "❌", errored: "❗", warned: "⚠️", skipped: "⏭️", passed: "✅", inapplicable: "➖", untested: "➖"}

// Markdown returns a summary for a CI job or a pull request: the verdicts, and each check that did not pass.
func (r *Report) Markdown() ([]byte, error) { return r.markdown(nil), nil }

// Markdown is the report's, and says also what the baseline made of the run.
func (g Gate) Markdown() ([]byte, error) { return g.report.markdown(&g), nil }

type markdownWriter struct {
	bytes.Buffer
	// reasons holds the reason for each known failure, by check.
	reasons map[string]string
	leftOut int
}

func (w *markdownWriter) printf(format string, args ...any) { fmt.Fprintf(w, format, args...) }

func md(s string) string { return textsafe.Markdown(bounded(s)) }

func (r *Report) markdown(gate *Gate) []byte {
	w := &markdownWriter{reasons: map[string]string{}}
	s, sections := r.standing(), r.outline()
	w.printf("## Wake conformance: %s\n\n", md(r.Implementation.title()))
	w.printf("%s\n\n", strings.TrimSpace(fmt.Sprintf("%s **%s.** %s", marks[s.Tone], capital(s.Headline), s.Detail)))
	if s.Gaps != "" {
		w.printf("%s\n\n", md(s.Gaps))
	}
	for _, note := range r.Notes {
		if w.room() {
			w.printf("> %s\n\n", md(note))
		}
	}
	w.printf("| Profile | Verdict | Checks |\n|---|---|---|\n")
	for _, s := range sections {
		w.printf("| `%s` (%s) | %s %s | %s |\n", s.Profile, s.Role(), marks[s.Verdict.outcome()], s.Verdict.words(), s.Checks)
	}
	if gate != nil {
		w.gate(gate)
	}
	w.findings(r)
	if w.leftOut > 0 {
		w.printf("\n%d more entries are left out for size. The HTML and JSON reports have every check.\n", w.leftOut)
	}
	w.printf("\n<details><summary>About this run</summary>\n\n")
	for _, f := range r.facts() {
		w.printf("- %s: %s\n", f.Name, md(f.Value))
	}
	w.printf("\nSecrets are hidden, and each text from the implementation is cut at %d bytes.\n\n</details>\n", MaxText)
	return w.Bytes()
}

// room reports whether another entry fits, and counts those that do not.
func (w *markdownWriter) room() bool {
	if w.Len() > maxListedBytes {
		w.leftOut++
	}
	return w.Len() <= maxListedBytes
}

func (w *markdownWriter) gate(g *Gate) {
	for _, entry := range g.Known {
		w.reasons[entry.Check] = entry.Reason
	}
	mark := marks[passed] + " The run is as the baseline expects"
	if g.Refused() {
		mark = marks[failed] + " The run differs from the baseline"
	} else if !g.Complete() {
		mark = marks[errored] + " The run is incomplete"
	}
	w.printf("\n### Baseline\n\n%s: %d new, %d known, %d stale, %d without a result.\n", mark, len(g.Failed), len(g.Known), len(g.Stale), len(g.Inconclusive))
	if g.Refused() {
		w.printf("\n")
	}
	for _, c := range g.Failed {
		if w.room() {
			w.printf("- New failure: %s\n", md(c.ID))
		}
	}
	for _, stale := range g.Stale {
		if w.room() {
			w.printf("- Stale entry: %s %s\n", md(stale.Check), stale.Why)
		}
	}
}

func (w *markdownWriter) findings(r *Report) {
	items := r.items()
	for o, heading := range [outcomes]string{
		failed: "Failures", errored: "Inconclusive", warned: "Warnings", skipped: "Skipped", inapplicable: "Not applicable",
	} {
		first := true
		for _, it := range items {
			for _, c := range it.Checks {
				if heading == "" || c.outcome() != outcome(o) || !w.room() {
					continue
				}
				if first {
					w.printf("\n### %s\n\n", heading)
					first = false
				}
				w.finding(it, c)
			}
		}
	}
	w.untested(items)
}

func (w *markdownWriter) untested(items []item) {
	items = slices.DeleteFunc(items, func(it item) bool { return it.Outcome != untested })
	if len(items) == 0 {
		return
	}
	w.printf("\n<details><summary>Requirements not tested: %d</summary>\n\n", len(items))
	for _, it := range items {
		if w.room() {
			w.printf("- %s: %s\n", md(it.ID), markdownSentence(cmp.Or(it.Untestable, "no check of it was part of this run.")))
		}
	}
	w.printf("\n</details>\n")
}

func (w *markdownWriter) finding(it item, c Check) {
	reason, known := w.reasons[c.ID]
	if c.Status == Skip || w.Len() > maxDetailedBytes {
		w.printf("- %s: %s\n", md(c.ID), md(textsafe.Cut(strings.Join(strings.Fields(c.Message), " "), maxNameBytes)))
		return
	}
	summary := fmt.Sprintf("<code>%s</code> %s", html.EscapeString(oneLine(c.ID)), html.EscapeString(oneLine(c.Title)))
	if known {
		summary += " (known)"
	}
	w.printf("<details><summary>%s</summary>\n\n", summary)
	w.printf("**%s** (%s): %s\n\n", md(it.ID), md(string(it.Level)), markdownSentence(it.Text))
	if known {
		w.printf("Known: %s\n\n", md(reason))
	}
	w.printf("%s\n\n</details>\n\n", textsafe.MarkdownBlock(textsafe.Cut(c.account(), 4*MaxText)))
}

func markdownSentence(text string) string {
	var b strings.Builder
	for _, s := range spans(text) {
		if s.Code {
			b.WriteString("<code>" + md(s.Text) + "</code>")
			continue
		}
		// Escaping trims the spaces that set a span off from its neighbours.
		trimmed := strings.TrimSpace(s.Text)
		before, after, _ := strings.Cut(s.Text, trimmed)
		b.WriteString(before + md(trimmed) + after)
	}
	return b.String()
}
