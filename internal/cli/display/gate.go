package display

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite/report"
)

// GitHub shows ten annotations of each level for a step, and drops the rest without a word.
const maxAnnotations = 10

var (
	textEscapes     = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	propertyEscapes = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

type annotation struct {
	title, text string
	file        string
	line        int
}

// Annotations returns GitHub workflow commands for what the baseline does not expect.
func Annotations(r *report.Report, gate report.Gate, baselinePath string) []byte {
	var errs, warnings []annotation
	for _, c := range gate.Failed {
		errs = append(errs, annotation{title: c.ID + " failed", text: r.Explain(c)})
	}
	for _, stale := range gate.Stale {
		errs = append(errs, annotation{title: "Stale baseline entry", text: staleAdvice(stale),
			file: filepath.ToSlash(baselinePath), line: stale.Line})
	}
	if !gate.Complete() {
		errs = append(errs, annotation{title: "The run is incomplete", text: Incompleteness(gate)})
	}
	for _, c := range r.Checks {
		known := slices.ContainsFunc(gate.Known, func(k report.KnownFailure) bool { return k.Check == c.ID })
		if c.Status == report.Warn && !known {
			warnings = append(warnings, annotation{title: c.ID + " warned", text: r.Explain(c)})
		}
	}
	var out bytes.Buffer
	annotate(&out, "error", errs)
	annotate(&out, "warning", warnings)
	return out.Bytes()
}

func annotate(out *bytes.Buffer, level string, all []annotation) {
	if len(all) > maxAnnotations {
		rest := all[maxAnnotations-1:]
		more := annotation{title: fmt.Sprintf("%d more", len(rest))}
		for _, a := range rest {
			more.text += a.title + "\n"
		}
		all = append(all[:maxAnnotations-1], more)
	}
	for _, a := range all {
		properties := "title=" + propertyEscapes.Replace(textsafe.Line(a.title))
		if a.file != "" {
			properties += fmt.Sprintf(",file=%s,line=%d",
				propertyEscapes.Replace(textsafe.Line(a.file)), max(a.line, 1))
		}
		text := textsafe.Lines(textsafe.Cut(a.text, report.MaxText))
		fmt.Fprintf(out, "::%s %s::%s\n", level, properties, textEscapes.Replace(text))
	}
}

// Gate prints what the baseline made of a run.
func Gate(w io.Writer, gate report.Gate, baselinePath string) {
	fmt.Fprintf(w, "\nBaseline: %d new, %d known, %d stale.\n", len(gate.Failed), len(gate.Known), len(gate.Stale))
	for _, c := range gate.Failed {
		fmt.Fprintf(w, "  new failure: %s\n", c.ID)
		for _, signature := range gate.NewSignatures(c) {
			fmt.Fprintf(w, "    not the one that is known: %s\n", Inert(signature))
		}
	}
	for _, stale := range gate.Stale {
		fmt.Fprintf(w, "  stale entry: %s:%d: %s\n",
			textsafe.Line(baselinePath), max(stale.Line, 1), staleAdvice(stale))
	}
	loose := func(k report.KnownFailure) bool { return len(k.Signatures) == 0 && k.Status != report.Error }
	if slices.ContainsFunc(gate.Known, loose) {
		fmt.Fprintln(w, "  An entry without signatures accepts any failure of its check. "+
			"Run once with --update-baseline to record them.")
	}
}

func staleAdvice(stale report.StaleEntry) string {
	return Inert(textsafe.Cut(stale.Check, 200)) + " " + stale.Why + "; remove it, or run with --update-baseline"
}

// Incompleteness says why a run is not complete.
func Incompleteness(gate report.Gate) string {
	switch n := len(gate.Inconclusive); {
	case n == 1:
		return gate.Inconclusive[0].ID + " reached no result"
	case n > 1:
		return fmt.Sprintf("%s and %d more reached no result", gate.Inconclusive[0].ID, n-1)
	case len(gate.Unchecked) > 0:
		return fmt.Sprintf("the profile %s has no checks", gate.Unchecked[0])
	case len(gate.Untested) > 0:
		return "the suite has no check of " + strings.Join(gate.Untested, ", ")
	}
	return "no selected check applied"
}
