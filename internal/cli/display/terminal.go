// Package display shows the results of the suite to a person, or to a CI system.
package display

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/wakespec/wakespec/internal/cli/trials"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

const (
	red    = "31"
	green  = "32"
	yellow = "33"
	bold   = "1"
	faint  = "2"

	indent         = "      "
	shownBodyBytes = 600
)

// Terminal shows a run to a person: with colour and live progress on a terminal, in plain lines anywhere else.
type Terminal struct {
	out          io.Writer
	live, colour bool
	width        int
}

// NewTerminal finds out what out can show.
func NewTerminal(out io.Writer) *Terminal {
	t := &Terminal{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		t.live, t.colour = true, os.Getenv("NO_COLOR") == ""
		t.width, _, _ = term.GetSize(int(file.Fd()))
	}
	return t
}

func (t *Terminal) paint(code, text string) string {
	if !t.colour || code == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Progress rewrites one line, until ClearProgress removes it.
func (t *Terminal) Progress(done, total int, id string) {
	if t.live {
		line := fmt.Sprintf("%d/%d  %s", done, total, id)
		fmt.Fprint(t.out, "\r\x1b[K", t.paint(faint, line[:min(len(line), max(t.width-1, 20))]))
	}
}

func (t *Terminal) ClearProgress() {
	if t.live {
		fmt.Fprint(t.out, "\r\x1b[K")
	}
}

// Confirm shows a warning. If a person is there to answer, it asks whether to go on.
func Confirm(in *os.File, out io.Writer, warning string) bool {
	fmt.Fprintln(out, Inert(warning))
	if !NewTerminal(out).live || !term.IsTerminal(int(in.Fd())) {
		return true
	}
	fmt.Fprint(out, "Go on? [y/N] ")
	answer, _ := bufio.NewReader(in).ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// text prints what may come from a hub, indented behind a bar so that a CI system takes no line of it for a command.
func (t *Terminal) text(code, prefix, text string) {
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		fmt.Fprintln(t.out, indent+t.paint(code, prefix+Inert(line)))
	}
}

// Inert is textsafe.Line, and also escapes the older form of workflow command, which counts anywhere in a line.
func Inert(line string) string {
	return strings.NewReplacer("##[", `##\[`, "##vso[", `##vso\[`).Replace(textsafe.Line(line))
}

var statusColours = map[report.Status]string{report.Pass: green, report.Fail: red, report.Warn: yellow,
	report.Skip: yellow, report.Error: red}

func (t *Terminal) status(c report.Check) string {
	if c.NotApplicable {
		return t.paint(faint, "n/a  ")
	}
	return t.paint(statusColours[c.Status], fmt.Sprintf("%-5s", strings.ToUpper(string(c.Status))))
}

// Report prints the findings and the verdicts, and if verbose every check.
func (t *Terminal) Report(r *report.Report, verbose bool) {
	subject := Inert(r.Implementation.Name + " " + r.Implementation.Version)
	fmt.Fprintf(t.out, "Testing %s against the wake protocol %s\n\n", t.paint(bold, subject), r.Spec.Version)
	if verbose || r.Settings.Focus != "" && len(r.Checks) <= 40 {
		t.checks(r)
	}
	t.skips(r)
	for _, status := range []report.Status{report.Warn, report.Error, report.Fail} {
		for _, c := range r.Checks {
			if c.Status == status {
				t.finding(r, c)
			}
		}
	}
	t.flakes(r)
	for _, note := range r.Notes {
		fmt.Fprintln(t.out, t.paint(yellow, "NOTE"))
		t.text("", "| ", note)
		fmt.Fprintln(t.out)
	}
	t.verdicts(r)
}

func (t *Terminal) checks(r *report.Report) {
	for _, c := range r.Checks {
		fmt.Fprintf(t.out, "%s %s: %s\n", t.status(c), c.ID, c.Title)
		if c.Message != "" && (c.Status == report.Pass || c.NotApplicable) {
			t.text(faint, "| ", c.Message)
		}
	}
	fmt.Fprintln(t.out)
}

// skips gives each reason once, so that one dead hub is one finding.
func (t *Terminal) skips(r *report.Report) {
	var reasons []string
	skipped := map[string][]report.Check{}
	for _, c := range r.Checks {
		if c.Status == report.Skip && !c.NotApplicable {
			reason, _, _ := strings.Cut(c.Message, "\n")
			if skipped[reason] == nil {
				reasons = append(reasons, reason)
			}
			skipped[reason] = append(skipped[reason], c)
		}
	}
	for _, reason := range reasons {
		checks := skipped[reason]
		// The cause lies outside the focus, so no other finding shows it.
		unexplained := checks[0].BlockedBy != "" && strings.HasSuffix(reason, " is broken")
		if r.Settings.Focus != "" && (len(checks) == 1 || unexplained) {
			t.finding(r, checks[0])
			if checks = checks[1:]; len(checks) == 0 {
				continue
			}
		}
		which := checks[0].ID
		if len(checks) > 1 {
			which += fmt.Sprintf(" and %d more", len(checks)-1)
		}
		fmt.Fprintln(t.out, t.status(checks[0]), which)
		t.text("", "| ", reason)
		fmt.Fprintln(t.out)
	}
}

func (t *Terminal) finding(r *report.Report, c report.Check) {
	fmt.Fprintf(t.out, "%s %s: %s\n", t.status(c), t.paint(bold, c.ID), c.Title)
	for _, q := range r.Requirements {
		if slices.Contains(c.Requirements, q.ID) {
			t.text("", "", Wrap(fmt.Sprintf("%s (%s, %s): %s", q.ID, q.Level, q.Profile, q.Text), 110))
		}
	}
	t.text(statusColours[c.Status], "| ", c.Message)
	for i, e := range c.Exchanges {
		t.exchange(e, i == len(c.Exchanges)-1)
	}
	if c.Rerun != "" {
		t.text(faint, "rerun: ", c.Rerun)
	}
	fmt.Fprintln(t.out)
}

var routineHeaders = []string{"User-Agent", "Date", "Content-Length", "Connection", "Keep-Alive"}

// exchange shows the one that revealed a failure in full, and those that led up to it in a line each.
func (t *Terminal) exchange(e report.Exchange, whole bool) {
	answer := fmt.Sprint(e.Status, " ", http.StatusText(e.Status))
	if e.Status == 0 {
		answer = "(" + e.Error + ")"
	}
	if !whole {
		request := strings.TrimSpace(e.URL + " " + textsafe.Cut(e.RequestBody, 80))
		t.text(faint, "  ", textsafe.Line(fmt.Sprintf("%s %s -> %s", e.Method, request, answer)))
		return
	}
	part := func(prefix, first string, headers []string, body string) {
		t.text("", prefix, first)
		for _, header := range headers {
			if name, _, _ := strings.Cut(header, ":"); !slices.Contains(routineHeaders, name) {
				t.text(faint, prefix, header)
			}
		}
		if body != "" {
			t.text("", prefix, textsafe.Cut(body, shownBodyBytes))
		}
	}
	part("> ", e.Method+" "+e.URL, e.RequestHeaders, e.RequestBody)
	part("< ", fmt.Sprintf("%s, after %.3f s", answer, e.DurationS), e.ResponseHeaders, e.ResponseBody)
}

func (t *Terminal) flakes(r *report.Report) {
	if r.Settings.Repeat < 2 {
		return
	}
	flaky := 0
	for _, c := range r.Checks {
		if len(c.Repeats) > 0 {
			flaky++
			fmt.Fprintf(t.out, "%s %s: %v\n", t.paint(red, "FLAKY"), c.ID, c.Repeats)
		}
	}
	fmt.Fprintf(t.out, "%d of %d checks gave different results in %d rounds.\n\n",
		flaky, len(r.Checks), r.Settings.Repeat)
}

var verdictColours = map[report.Verdict]string{report.Passed: green, report.Failed: red, report.Incomplete: yellow,
	report.NotTested: faint}

func (t *Terminal) verdicts(r *report.Report) {
	ofHub := slices.ContainsFunc(r.Settings.Profiles, func(p spec.Profile) bool { return !p.Target() })
	for _, profile := range spec.Profiles() {
		verdict, inVersion := r.Profiles[profile]
		if !inVersion || verdict == report.NotTested && (profile.Target() || !ofHub) {
			continue
		}
		checks := slices.DeleteFunc(slices.Clone(r.Checks), func(c report.Check) bool { return c.Profile != profile })
		words := fmt.Sprintf("%-11s", strings.ReplaceAll(string(verdict), "_", " "))
		line := fmt.Sprintf("%-13s %s", profile, t.paint(verdictColours[verdict], words))
		if len(checks) > 0 {
			line += " " + tally(checks)
		}
		fmt.Fprintln(t.out, strings.TrimRight(line, " "))
	}
	fmt.Fprintf(t.out, "\n%s in %.1f s (seed %d)\n", tally(r.Checks), r.DurationS, r.Settings.Seed)
	if r.Settings.Focus != "" {
		fmt.Fprintln(t.out, "A focused run certifies nothing.")
		return
	}
	if r.Conformant {
		fmt.Fprintf(t.out, "Evidence for a week's absence: %s.\n", r.WeekEvidence)
	}
	fmt.Fprintln(t.out, t.lastLine(r, ofHub))
}

// lastLine is the verdict, with all that qualifies it.
func (t *Terminal) lastLine(r *report.Report, ofHub bool) string {
	headline, rest, _ := strings.Cut(r.Summary(), ".")
	colour := bold
	if headline == "Conformant" {
		colour += ";" + green
	}
	switch {
	case r.Conformant:
		headline = "The hub is c" + headline[1:]
	case ofHub:
		if headline != "Not conformant" && headline != "Incomplete" {
			rest = " " + headline + "." + rest
		}
		headline = "The hub is not shown to be conformant"
	}
	return t.paint(colour, headline+".") + rest
}

func tally(checks []report.Check) string {
	counts := map[string]int{}
	names := map[report.Status]string{report.Pass: "passed", report.Fail: "failed", report.Warn: "warned",
		report.Error: "inconclusive", report.Skip: "skipped"}
	for _, c := range checks {
		if c.NotApplicable {
			counts["not applicable"]++
		} else {
			counts[names[c.Status]]++
		}
	}
	parts := []string{fmt.Sprint(counts["passed"], " passed")}
	for _, name := range []string{"failed", "warned", "inconclusive", "skipped", "not applicable"} {
		if counts[name] > 0 {
			parts = append(parts, fmt.Sprint(counts[name], " ", name))
		}
	}
	return strings.Join(parts, ", ")
}

// Wrap breaks text into lines between words.
func Wrap(text string, width int) string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n")
}

// Implementation names what a report tested.
func Implementation(r *report.Report) string {
	return Inert(textsafe.Cut(r.Implementation.Name+" "+r.Implementation.Version, 200))
}

var outcomeColours = map[trials.Outcome]string{trials.Caught: green, trials.Accepted: green, trials.NotTried: yellow,
	trials.Missed: red, trials.Rejected: red}

// Trials prints a table of the trials, the details of those that went wrong, and the totals.
func (t *Terminal) Trials(tried []trials.Trial, counts map[trials.Outcome]int) error {
	table := tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0)
	for _, trial := range tried {
		detail := strings.Join(trial.CaughtBy, ", ") + Inert(trial.Reason)
		if len(trial.Collateral) > 0 {
			detail += "; also fails " + strings.Join(trial.Collateral, ", ")
		}
		label := t.paint(outcomeColours[trial.Outcome], trial.Outcome.Label())
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", label, trial.ID(), trial.Breaks, detail)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, trial := range tried {
		if trial.Outcome == trials.Missed || trial.Outcome == trials.Rejected {
			fmt.Fprintf(t.out, "\n%s %s: %s\n", t.paint(red, trial.Outcome.Label()), trial.ID(), trial.Summary)
			for _, c := range trial.Checks {
				t.text("", "| ", c.String())
			}
		}
	}
	var totals []string
	order := []trials.Outcome{trials.Caught, trials.Missed, trials.Accepted, trials.Rejected, trials.NotTried}
	for _, o := range order {
		if counts[o] > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", counts[o], strings.ToLower(o.Label())))
		}
	}
	_, err := fmt.Fprintf(t.out, "\n%s\n", strings.Join(totals, ", "))
	return err
}
