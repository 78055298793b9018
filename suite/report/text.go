package report

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
)

const (
	// cutNoteBytes leaves room for the note that ends a text which the run has cut already.
	cutNoteBytes = 64
	maxNameBytes = 200
)

// bounded holds a report from a file to the limit that a run keeps.
func bounded(s string) string {
	if len(s) <= MaxText+cutNoteBytes {
		return s
	}
	return textsafe.Cut(s, MaxText)
}

func oneLine(s string) string { return textsafe.Line(bounded(s)) }

var evenSpace = strings.NewReplacer("\r\n", "\n", "\t", "    ")

func manyLines(s string) string { return textsafe.Lines(evenSpace.Replace(bounded(s))) }

func (i Implementation) title() string {
	name := cmp.Or(strings.TrimSpace(i.Name), "Unnamed implementation")
	return textsafe.Line(strings.TrimSpace(textsafe.Cut(name, maxNameBytes) + " " + textsafe.Cut(i.Version, maxNameBytes)))
}

// capital is for this package's own words, which are ASCII.
func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }

func inWords(list []string) string {
	last := len(list) - 1
	if last < 1 {
		return strings.Join(list, "")
	}
	return strings.Join(list[:last], ", ") + " and " + list[last]
}

func seconds(s float64) string {
	switch {
	case s < 0.001:
		return "under 1 ms"
	case s < 1:
		return fmt.Sprintf("%.0f ms", s*1000)
	}
	return fmt.Sprintf("%.1f s", s)
}

// span is a piece of a requirement's sentence.
type span struct {
	Text string
	Code bool
}

var emphasisOrLink = regexp.MustCompile(`\*\*([^*]+)\*\*|\[([^\]]+)\]\([^)]*\)`)

// spans keeps the code of a sentence in Markdown, and reduces its other markup to text.
func spans(markdown string) []span {
	var found []span
	pieces := strings.Split(emphasisOrLink.ReplaceAllString(oneLine(markdown), "$1$2"), "`")
	for i, piece := range pieces {
		if piece != "" {
			found = append(found, span{Text: piece, Code: i%2 == 1 && i < len(pieces)-1})
		}
	}
	return found
}

func (e Exchange) request() string {
	return httpMessage(e.Method+" "+e.URL, e.RequestHeaders, e.RequestBody)
}

func (e Exchange) response() string {
	text := httpMessage(e.statusLine(), e.ResponseHeaders, e.ResponseBody)
	if e.Error != "" {
		text += "\n\n" + manyLines(e.Error)
	}
	return text
}

func (e Exchange) statusLine() string {
	if e.Status == 0 {
		return "no answer"
	}
	return strings.TrimSpace(strconv.Itoa(e.Status) + " " + http.StatusText(e.Status))
}

func httpMessage(start string, headers []string, body string) string {
	lines := []string{oneLine(start)}
	for _, header := range headers {
		lines = append(lines, oneLine(header))
	}
	if body = strings.TrimRight(body, "\r\n"); body != "" {
		lines = append(lines, "", manyLines(body))
	}
	return strings.Join(lines, "\n")
}

// Explain returns, as plain text that is safe for a terminal, the requirement of one of the report's checks,
// what the check found, the exchange that showed it, and the command that runs it alone.
func (r *Report) Explain(c Check) string {
	for _, q := range r.Requirements {
		if slices.Contains(c.Requirements, q.ID) {
			return oneLine(fmt.Sprintf("%s (%s): %s", q.ID, q.Level, q.Text)) + "\n\n" + c.account()
		}
	}
	return c.account()
}

// account is what a reader needs to act on a check that did not pass, as plain text.
func (c Check) account() string {
	parts := []string{manyLines(c.Message)}
	if len(c.Repeats) > 0 {
		parts = append(parts, c.repetitions())
	}
	if n := len(c.Exchanges); n > 0 {
		parts = append(parts, c.Exchanges[n-1].request(), c.Exchanges[n-1].response())
	}
	if c.Rerun != "" {
		parts = append(parts, "Run it alone: "+oneLine(c.Rerun))
	}
	return strings.TrimSpace(strings.Join(parts, "\n\n"))
}

func (c Check) repetitions() string {
	return oneLine("Its repetitions differed: " + strings.Trim(fmt.Sprint(c.Repeats), "[]"))
}

// fact is one line of the record of a run.
type fact struct {
	Name, Value string
	Code        bool
}

var evidenceWords = map[Evidence]string{
	Simulated: "simulated (a cold client caught up on a backlog; no time passed)",
	Clock:     "clock (a client caught up after the hub's test clock moved past a week)",
	Soak:      "soak (a client caught up after a real week)",
}

func (r *Report) facts() []fact {
	s := r.Settings
	timing := fmt.Sprintf("slack %g s, %d at a time", s.SlackS, s.Parallel)
	if s.Long {
		timing += ", with the long checks"
	}
	if s.Repeat > 1 {
		timing += fmt.Sprintf(", each check %d times", s.Repeat)
	}
	if s.Rate > 0 {
		timing += fmt.Sprintf(", at most %g requests a second", s.Rate)
	}
	facts := []fact{
		{Name: "Implementation", Value: r.Implementation.title()},
		{Name: "Date", Value: r.Date.UTC().Format(time.DateTime) + " UTC"},
		{Name: "Duration", Value: seconds(r.DurationS)},
		{Name: "Suite version", Value: r.SuiteVersion},
		{Name: "Spec version", Value: r.Spec.Version},
		{Name: "Spec digest", Value: r.Spec.Digest, Code: true},
		{Name: "Seed", Value: strconv.FormatInt(s.Seed, 10)},
		{Name: "Timing", Value: timing},
	}
	if r.ofHub() {
		facts = append(facts, fact{Name: "Evidence for the week", Value: cmp.Or(evidenceWords[r.WeekEvidence], string(NoEvidence))})
	}
	if s.Focus != "" {
		facts = append(facts, fact{Name: "Focus", Value: s.Focus, Code: true})
	}
	facts = append(facts, fact{Name: "Command", Value: r.Command, Code: true})
	for i := range facts {
		facts[i].Value = oneLine(facts[i].Value)
	}
	return facts
}
