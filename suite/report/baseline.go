package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
)

const (
	maxBaselineBytes = 4 << 20
	maxReasonBytes   = 240
)

// Baseline lists the checks that are known not to pass. It changes whether a run is accepted, never a verdict.
// The zero value expects every check to pass.
type Baseline struct {
	// Schema is kept for editors that look for it.
	Schema        string         `json:"$schema,omitempty"`
	Format        int            `json:"format"`
	KnownFailures []KnownFailure `json:"known_failures"`
}

// KnownFailure is one entry of a Baseline.
type KnownFailure struct {
	Check string `json:"check"`
	// Status is Skip or Error for a check that is known to reach no result. Empty means Fail.
	Status Status `json:"status,omitempty"`
	Reason string `json:"reason"`
	// Line is where the file names the check, if that is known.
	Line int `json:"-"`
}

// ReadBaseline reads a baseline of at most 4 MiB.
func ReadBaseline(path string) (Baseline, error) {
	data, err := userfile.Read(path, maxBaselineBytes)
	if err != nil {
		return Baseline{}, fmt.Errorf("cannot read the baseline: %w", err)
	}
	b, err := parseBaseline(data)
	if err != nil {
		return Baseline{}, fmt.Errorf("cannot use the baseline %s: %w", path, err)
	}
	return b, nil
}

func parseBaseline(data []byte) (Baseline, error) {
	var b Baseline
	if text, err := userfile.Decode(data); err == nil && len(bytes.TrimSpace(text)) == 0 {
		return b, nil // a file that was only touched
	}
	text, err := decode(data, "baseline", &b)
	if err != nil {
		return b, err
	}
	var found problems
	seen := map[string]bool{}
	for i := range b.KnownFailures {
		entry := &b.KnownFailures[i]
		if at := bytes.Index(text, []byte(`"`+entry.Check+`"`)); at >= 0 {
			entry.Line = lineAt(text, int64(at))
		}
		entry.Check, entry.Reason = strings.TrimSpace(entry.Check), strings.TrimSpace(entry.Reason)
		switch {
		case entry.Check == "":
			found.add("entry %d names no check", i+1)
		case entry.Reason == "":
			found.add("%s has no reason", entry.Check)
		case seen[entry.Check]:
			found.add("%s is listed twice", entry.Check)
		}
		seen[entry.Check] = true
	}
	if err := found.err(); err != nil {
		return b, fmt.Errorf("its entries need mending:\n%w", err)
	}
	return b, nil
}

// JSON returns the stored form.
func (b Baseline) JSON() ([]byte, error) {
	b.Format, b.KnownFailures = Format, orEmpty(b.KnownFailures)
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // people edit this file
	encoder.SetIndent("", "  ")
	err := encoder.Encode(b)
	return out.Bytes(), err
}

// Updated returns the baseline without its stale entries, and with one for each check of the run that failed or that a
// failure blocked. Reasons are kept, and so are entries that the run says nothing about. For suiteChecks, see Judge.
func (b Baseline) Updated(r *Report, suiteChecks []string) Baseline {
	entries := b.byCheck()
	for _, stale := range b.Judge(r, suiteChecks).Stale {
		delete(entries, stale.Check)
	}
	for _, c := range r.Checks {
		entry := entries[c.ID]
		entry.Check = c.ID
		switch {
		case c.Status == Fail:
			entry.Status, entry.Reason = "", cmp.Or(entry.Reason, reasonFor(c))
		case c.Status == Skip && c.BlockedBy != "":
			entry.Status, entry.Reason = Skip, cmp.Or(entry.Reason, "blocked by "+c.BlockedBy)
		default:
			continue
		}
		entries[c.ID] = entry
	}
	b.KnownFailures = nil
	for _, entry := range entries {
		entry.Line = 0
		b.KnownFailures = append(b.KnownFailures, entry)
	}
	slices.SortFunc(b.KnownFailures, func(x, y KnownFailure) int { return strings.Compare(x.Check, y.Check) })
	return b
}

func reasonFor(c Check) string {
	what := strings.Join(strings.Fields(c.Message), " ")
	return textsafe.Line(textsafe.Cut("breaks "+strings.Join(c.Requirements, ", ")+": "+what, maxReasonBytes))
}

func (b Baseline) byCheck() map[string]KnownFailure {
	entries := map[string]KnownFailure{}
	for _, entry := range b.KnownFailures {
		entries[entry.Check] = entry
	}
	return entries
}
