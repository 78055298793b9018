package conformance

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/suite/report"
)

// GitHub shows ten annotations of each level for a step, and drops the rest without a word.
const maxAnnotations = 10

var (
	annotationText     = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	annotationProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

type annotation struct {
	title, text string
	file        string
	line        int
}

// annotations returns GitHub workflow commands for what the baseline does not expect.
func annotations(r *report.Report, gate report.Gate, baselinePath string) []byte {
	var errs, warnings []annotation
	for _, c := range gate.Failed {
		errs = append(errs, annotation{title: c.ID + " failed", text: r.Explain(c)})
	}
	for _, stale := range gate.Stale {
		errs = append(errs, annotation{title: "Stale baseline entry", text: staleAdvice(stale), file: filepath.ToSlash(baselinePath), line: stale.Line})
	}
	if !gate.Complete() {
		errs = append(errs, annotation{title: "The run is incomplete", text: incompleteness(gate)})
	}
	for _, c := range r.Checks {
		if c.Status == report.Warn && !slices.ContainsFunc(gate.Known, func(k report.KnownFailure) bool { return k.Check == c.ID }) {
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
		properties := "title=" + annotationProperty.Replace(textsafe.Line(a.title))
		if a.file != "" {
			properties += fmt.Sprintf(",file=%s,line=%d", annotationProperty.Replace(textsafe.Line(a.file)), max(a.line, 1))
		}
		fmt.Fprintf(out, "::%s %s::%s\n", level, properties, annotationText.Replace(textsafe.Lines(textsafe.Cut(a.text, report.MaxText))))
	}
}
