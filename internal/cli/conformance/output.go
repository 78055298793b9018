package conformance

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/display"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

// outputFlags say what a command does with a report: the files that it writes, and the gate that sets its exit status.
type outputFlags struct {
	json, junit, html, markdown, badge, annotations string

	page report.PageOptions

	baselinePath   string
	updateBaseline bool
	baseline       report.Baseline

	implementation report.Implementation
	notes          []string
}

// addFormatFlags adds the flags that `report render` shares with the commands that run checks.
func addFormatFlags(cmd *cobra.Command) *outputFlags {
	o, flags := new(outputFlags), cmd.Flags()
	flags.StringVar(&o.json, "json", "", "write the JSON report to `FILE`; for any format, - is standard output")
	flags.StringVar(&o.junit, "junit", "", "write JUnit XML to `FILE`")
	flags.StringVar(&o.html, "html", "", "write a self-contained page to `FILE`")
	flags.StringVar(&o.page.SiteURL, "site-url", "",
		"link each requirement of the --html page to the site of the standard at `URL`")
	flags.StringVar(&o.markdown, "markdown", "", "write a summary in Markdown to `FILE`")
	flags.StringVar(&o.badge, "badge", "", "write an SVG badge to `FILE`")
	flags.StringVar(&o.annotations, "annotations", "",
		"write GitHub workflow commands that annotate failures to `FILE`")
	flags.StringVar(&o.baselinePath, "baseline", "", "expect the known failures in `FILE`")
	return o
}

// addOutputFlags adds the output flags of a command that runs checks. It calls openForRun before them and finish after.
func addOutputFlags(cmd *cobra.Command) *outputFlags {
	o, flags := addFormatFlags(cmd), cmd.Flags()
	flags.BoolVar(&o.updateBaseline, "update-baseline", false,
		"write this run's failures to the --baseline file, keeping its reasons")
	flags.StringVar(&o.implementation.Name, "name", "",
		"the implementation's `NAME` in the report (default: what the hub says)")
	flags.StringVar(&o.implementation.Version, "version", "", "the implementation's `VERSION` in the report")
	flags.StringArrayVar(&o.notes, "note", nil, "record `TEXT` in the report, such as who ran it; may be repeated")
	return o
}

// outputFile is a path, the flag that gave it and, for a format of the report, how to make it.
type outputFile struct {
	flag, path string
	render     func() ([]byte, error)
}

// formats returns those that were asked for. A caller that renders none needs no report.
func (o *outputFlags) formats(r *report.Report, gate report.Gate) []outputFile {
	markdown := r.Markdown
	if o.baselinePath != "" {
		markdown = gate.Markdown
	}
	annotations := func() ([]byte, error) { return display.Annotations(r, gate, o.baselinePath), nil }
	return slices.DeleteFunc([]outputFile{
		{"--json", o.json, r.JSON},
		{"--junit", o.junit, r.JUnit},
		{"--html", o.html, func() ([]byte, error) { return r.HTMLWith(o.page) }},
		{"--badge", o.badge, r.Badge},
		{"--markdown", o.markdown, markdown},
		{"--annotations", o.annotations, annotations},
	}, func(f outputFile) bool { return f.path == "" })
}

func (o *outputFlags) files() []outputFile { return o.formats(nil, report.Gate{}) }

// open reads the baseline and tries every path, so that a mistake costs no run.
// Inputs are files that must not be replaced.
func (o *outputFlags) open(inputs ...string) error {
	if err := o.page.Validate(); err != nil {
		return fmt.Errorf("--site-url: %w", err)
	}
	files := o.files()
	switch {
	case o.page.SiteURL != "" && o.html == "":
		return errors.New("--site-url needs --html FILE")
	case o.updateBaseline && o.baselinePath == "":
		return errors.New("--update-baseline needs --baseline FILE")
	case o.baselinePath == standardOutput:
		return errors.New("--baseline needs a file")
	case o.updateBaseline:
		files = append(files, outputFile{flag: "--update-baseline", path: o.baselinePath})
	default:
		inputs = append(inputs, o.baselinePath)
	}
	if err := checkOutputs(files, inputs...); err != nil || o.baselinePath == "" {
		return err
	}
	var err error
	o.baseline, err = report.ReadBaseline(o.baselinePath)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && !o.updateBaseline:
		return fmt.Errorf("there is no baseline %s; a run with --update-baseline writes it", o.baselinePath)
	case o.updateBaseline && (missing || err == nil):
		_, err = o.baseline.JSON()
	}
	return err
}

// openForRun is open, and removes what an earlier run wrote, which a run that cannot start must not leave as its own.
func (o *outputFlags) openForRun(inputs ...string) error {
	if err := o.open(inputs...); err != nil {
		return err
	}
	for _, f := range o.files() {
		info, err := os.Lstat(f.path)
		if err != nil || !info.Mode().IsRegular() || f.path == standardOutput {
			continue
		}
		if err := os.Remove(f.path); err != nil {
			return fmt.Errorf("%s: %w", f.flag, err)
		}
	}
	return nil
}

// terminal is where text for people goes: standard error, if a format has taken standard output.
func (o *outputFlags) terminal(cmd *cobra.Command) io.Writer {
	if slices.ContainsFunc(o.files(), func(f outputFile) bool { return f.path == standardOutput }) {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}

// write goes on past a file that fails, so that the others are not lost with it.
func (o *outputFlags) write(cmd *cobra.Command, r *report.Report, gate report.Gate) error {
	var errs []error
	for _, f := range o.formats(r, gate) {
		data, err := f.render()
		if err == nil {
			err = writeOutput(cmd, f.path, data)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", f.flag, err))
		}
	}
	return errors.Join(errs...)
}

// finish writes the files of a run and returns what sets its exit status.
func (o *outputFlags) finish(cmd *cobra.Command, r *report.Report) error {
	for _, note := range o.notes {
		if note = strings.TrimSpace(note); note != "" {
			r.Notes = append(r.Notes, textsafe.Cut(note, report.MaxText))
		}
	}
	var updateErr error
	if o.updateBaseline {
		updateErr = o.update(cmd, r)
	}
	gate := o.baseline.Judge(r, suiteCheckIDs())
	if o.baselinePath != "" {
		display.Gate(o.terminal(cmd), gate, o.baselinePath)
	}
	switch err := errors.Join(updateErr, o.write(cmd, r, gate)); {
	case err != nil:
		return err
	case gate.Refused():
		return failed
	case !gate.Complete():
		return errors.New("the run is incomplete: " + display.Incompleteness(gate))
	}
	return nil
}

func (o *outputFlags) update(cmd *cobra.Command, r *report.Report) error {
	ids := suiteCheckIDs()
	updated := o.baseline.Updated(r, ids)
	data, err := updated.JSON()
	if err == nil {
		err = writeOutput(cmd, o.baselinePath, data)
	}
	if err != nil {
		return fmt.Errorf("--update-baseline: %w", err)
	}
	removed := len(o.baseline.Judge(r, ids).Stale)
	added := len(updated.KnownFailures) - len(o.baseline.KnownFailures) + removed
	fmt.Fprintf(o.terminal(cmd), "\nWrote %s: %d added, %d removed, %d in all.",
		textsafe.Line(o.baselinePath), added, removed, len(updated.KnownFailures))
	o.baseline = updated
	return nil
}

func suiteCheckIDs() []string {
	var ids []string
	for _, c := range suite.Checks() {
		ids = append(ids, c.ID)
	}
	return ids
}

// standardOutput is the file name that means it.
const standardOutput = "-"

// checkOutputs finds, before any work is done, a file that cannot be written or that would replace another or an input.
func checkOutputs(files []outputFile, inputs ...string) error {
	for i, f := range files {
		for _, earlier := range files[:i] {
			if userfile.Same(f.path, earlier.path) {
				return fmt.Errorf("%s and %s both write to %s", earlier.flag, f.flag, f.path)
			}
		}
		if f.path == standardOutput {
			continue
		}
		if slices.ContainsFunc(inputs, func(in string) bool { return in != "" && userfile.Same(f.path, in) }) {
			return fmt.Errorf("%s would replace %s, which this command reads", f.flag, f.path)
		}
		if strings.HasPrefix(f.path, "--") {
			return fmt.Errorf("%s needs a file name, and got %s", f.flag, f.path)
		}
		if err := userfile.Writable(f.path); err != nil {
			return fmt.Errorf("%s: cannot write %s: %w", f.flag, f.path, err)
		}
	}
	return nil
}

func writeOutput(cmd *cobra.Command, path string, data []byte) error {
	if path == standardOutput {
		_, err := cmd.OutOrStdout().Write(data)
		return err
	}
	return userfile.Write(path, data, 0o644)
}
