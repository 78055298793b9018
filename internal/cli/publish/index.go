package publish

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

// IndexFile is the name of the index in a folder of reports.
const IndexFile = "README.md"

// IndexMark starts an index, and tells it from a file that somebody wrote.
const IndexMark = "<!-- Written by `conformance report index`. Do not edit. -->"

const layout = "<spec version>/<implementation>/<version>/report.json"

const indexHead = IndexMark + `

# Published reports

Each row is one run of the suite. Every report here passes ` + "`conformance report verify`" + `, which shows that it is whole and
that its verdicts follow from its checks, not that the run was honest. A dash is a profile that was not tested.
`

var reportPath = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9._+-]*/){3}report\.json$`)

// entry is one published report.
type entry struct {
	*report.Report
	// path is slash-separated, from the top of the folder.
	path   string
	signed bool
	file   *File
}

// Index verifies every report under dir and returns the table of them in Markdown.
func Index(dir string) ([]byte, error) {
	return index(dir, (*report.Report).Verify)
}

// readEntries returns every report under dir, or an error that names each one that it refuses.
func readEntries(dir string, verify func(*report.Report) error) ([]entry, error) {
	var entries []entry
	var refused []error
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || !strings.EqualFold(path.Ext(name), ".json") {
			return err
		}
		if path.Base(name) == EnvelopePath("report.json") {
			_, err = os.Stat(filepath.Join(dir, path.Dir(name), "report.json"))
		} else {
			var e entry
			e, err = readEntry(dir, name, verify)
			entries = append(entries, e)
		}
		refused = append(refused, err)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%w folder %s: %w", ErrUnreadable, dir, err)
	}
	if err := errors.Join(refused...); err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s holds no report at %s", dir, layout)
	}
	return entries, nil
}

func index(dir string, verify func(*report.Report) error) ([]byte, error) {
	entries, err := readEntries(dir, verify)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(
			strings.Compare(versionKey(b.Spec.Version), versionKey(a.Spec.Version)),
			strings.Compare(a.folder(), b.folder()),
			strings.Compare(versionKey(b.Implementation.Version), versionKey(a.Implementation.Version)),
			strings.Compare(a.path, b.path))
	})
	out := bytes.NewBufferString(indexHead)
	for len(entries) > 0 {
		version := entries[0].Spec.Version
		end := slices.IndexFunc(entries, func(e entry) bool { return e.Spec.Version != version })
		if end < 0 {
			end = len(entries)
		}
		fmt.Fprintf(out, "\n## Wake protocol %s\n", textsafe.Markdown(version))
		writeTable(out, "Hubs", entries[:end], false)
		writeTable(out, "Wake targets", entries[:end], true)
		entries = entries[end:]
	}
	return out.Bytes(), nil
}

func readEntry(dir, name string, verify func(*report.Report) error) (entry, error) {
	where := filepath.Join(dir, name)
	parts := strings.Split(name, "/")
	if !reportPath.MatchString(name) {
		return entry{}, fmt.Errorf("%s is out of place: a report goes at %s, in folders named with letters, "+
			"digits and . _ + -", where, layout)
	}
	f, err := Open(where)
	if err != nil {
		return entry{}, err
	}
	if err := verify(f.Report); err != nil {
		return entry{}, fmt.Errorf("%s: %w", where, err)
	}
	r := f.Report
	switch {
	case unnamed(r.Implementation.Name) || unnamed(r.Implementation.Version):
		return entry{}, fmt.Errorf("%s does not name what it tested; run with --name and --version", where)
	case parts[0] != r.Spec.Version || slug(parts[2]) != slug(r.Implementation.Version):
		return entry{}, fmt.Errorf("%s is out of place: by its versions it goes in %s",
			where, path.Join(r.Spec.Version, parts[1], slug(r.Implementation.Version)))
	}
	signature, err := f.signature()
	return entry{Report: r, path: name, signed: signature != nil && f.envelope == nil, file: f}, err
}

var (
	notInSlug = regexp.MustCompile(`[^a-z0-9._+]+`)
	digits    = regexp.MustCompile(`[0-9]+`)
)

func slug(s string) string {
	return strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(s), "-"), "-")
}

// unnamed recognises also what a run records of a hub that does not describe itself.
func unnamed(s string) bool { return strings.TrimSpace(s) == "" || s == "unknown" }

// versionKey sorts 0.10 after 0.9.
func versionKey(version string) string {
	return digits.ReplaceAllStringFunc(version, func(number string) string { return fmt.Sprintf("%020s", number) })
}

func (e entry) folder() string { return strings.Split(e.path, "/")[1] }

var verdictCells = map[report.Verdict]string{report.Passed: "✅ pass", report.Failed: "❌ fail",
	report.Incomplete: "incomplete"}

func writeTable(out *bytes.Buffer, title string, entries []entry, targets bool) {
	ofVersion := spec.Embedded().At(entries[0].Spec.Version).Profiles()
	profiles := slices.DeleteFunc(ofVersion, func(p spec.Profile) bool { return p.Target() != targets })
	head := []string{"Implementation", "Version"}
	if !targets {
		head = append(head, "Conformant")
	}
	for _, profile := range profiles {
		head = append(head, "`"+string(profile)+"`")
	}
	if !targets {
		head = append(head, "Week")
	}
	head = append(head, "Suite", "Date")

	var rows, notes []string
	for _, e := range entries {
		if !slices.ContainsFunc(profiles, func(p spec.Profile) bool { return verdictCells[e.Profiles[p]] != "" }) {
			continue
		}
		row := e.cells(profiles)
		var marks []string
		for _, note := range e.Notes {
			note = strings.Join(strings.Fields(note), " ") // a list item is one line
			note = textsafe.Markdown(textsafe.Cut(note, report.MaxText))
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
			marks = append(marks, fmt.Sprint(slices.Index(notes, note)+1))
		}
		if len(marks) > 0 {
			row[0] += " (note " + strings.Join(marks, ", ") + ")"
		}
		rows = append(rows, "| "+strings.Join(row, " | ")+" |\n")
	}
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n### %s\n\n| %s |\n|%s\n%s",
		title, strings.Join(head, " | "), strings.Repeat("---|", len(head)), strings.Join(rows, ""))
	if len(notes) > 0 {
		out.WriteString("\n")
	}
	for i, note := range notes {
		fmt.Fprintf(out, "%d. %s\n", i+1, note)
	}
}

func (e entry) cells(profiles []spec.Profile) []string {
	short := func(s string) string { return textsafe.Markdown(textsafe.Cut(s, 100)) }
	name := fmt.Sprintf("[%s](%s)", short(e.Implementation.Name), e.path)
	if slug(e.Implementation.Name) != slug(e.folder()) {
		name += " in `" + e.folder() + "`"
	}
	if e.signed {
		name += fmt.Sprintf(" ([signature](%s))", EnvelopePath(e.path))
	}
	row := []string{name, short(e.Implementation.Version)}
	hub := !profiles[0].Target()
	if hub && e.Conformant {
		row = append(row, "**yes**")
	} else if hub {
		row = append(row, "no")
	}
	for _, profile := range profiles {
		cell := cmp.Or(verdictCells[e.Profiles[profile]], "–")
		if profile == spec.Receiver && e.Settings.Hosted {
			cell += " (hosted)"
		}
		row = append(row, cell)
	}
	if hub {
		row = append(row, string(e.WeekEvidence))
	}
	return append(row, short(e.SuiteVersion), e.Date.UTC().Format(time.DateOnly))
}
