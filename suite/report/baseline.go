package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/pretty"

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
	KnownFailures []KnownFailure `json:"known_failures"`

	extra       map[string]any
	commentLine int
}

// KnownFailure is one entry of a Baseline.
type KnownFailure struct {
	Check string `json:"check"`
	// Status is Skip or Error for a check that is known to reach no result. Empty means Fail.
	Status Status `json:"status,omitempty"`
	Reason string `json:"reason"`
	// Signatures are those of the failures that are known. Without any, every failure of the check is.
	Signatures []string `json:"signatures,omitempty"`
	// Line is where the file names the check, if that is known.
	Line int `json:"-"`

	extra map[string]any
}

// ReadBaseline reads a baseline of at most 4 MiB. Since people edit it, it may have comments, trailing commas and members of their own.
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

func parseBaseline(written []byte) (Baseline, error) {
	var b Baseline
	if len(bytes.TrimSpace(written)) == 0 {
		return b, nil // a file that was only touched
	}
	text := pretty.Spec(written) // blanks out comments and trailing commas, and moves nothing
	for i := range min(len(text), len(written)) {
		if written[i] == '/' && text[i] != '/' {
			b.commentLine = lineAt(text, int64(i))
			break
		}
	}
	members, err := decode(text, "baseline", &b)
	if err != nil {
		return b, err
	}
	b.extra = extraMembers(members, "format", "known_failures")
	objects, _ := members["known_failures"].([]any)
	if len(objects) != len(b.KnownFailures) {
		return b, errors.New("known_failures is given twice")
	}
	var found problems
	seen := map[string]bool{}
	for i := range b.KnownFailures {
		entry := &b.KnownFailures[i]
		entry.extra = extraMembers(objects[i], "check", "status", "reason", "signatures")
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

// JSON returns the stored form. It refuses a baseline that was read with comments, since they would be lost.
func (b Baseline) JSON() ([]byte, error) {
	if b.commentLine > 0 {
		return nil, fmt.Errorf("rewriting the baseline would lose the comment on line %d; move it into a reason, or edit the file by hand", b.commentLine)
	}
	entries := []json.RawMessage{}
	for _, entry := range b.KnownFailures {
		data, err := marshalWith(entry, entry.extra)
		if err != nil {
			return nil, err
		}
		entries = append(entries, data)
	}
	data, err := marshalWith(struct {
		Format        int               `json:"format"`
		KnownFailures []json.RawMessage `json:"known_failures"`
	}{Format, entries}, b.extra)
	var out bytes.Buffer
	err = errors.Join(err, json.Indent(&out, data, "", "  "))
	return append(out.Bytes(), '\n'), err
}

// marshalWith writes a struct's members in their order, and then the extra ones.
func marshalWith(known any, extra map[string]any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // people edit this file
	err := encoder.Encode(known)
	if len(extra) > 0 {
		err = errors.Join(err, encoder.Encode(extra))
	}
	return bytes.TrimSpace(bytes.Replace(out.Bytes(), []byte("}\n{"), []byte(","), 1)), err
}

// extraMembers returns those that a person added, such as a link to a ticket, or nil.
func extraMembers(object any, known ...string) (extra map[string]any) {
	members, _ := object.(map[string]any)
	for name, value := range members {
		if !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) }) {
			if extra == nil {
				extra = map[string]any{}
			}
			extra[name] = value
		}
	}
	return extra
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
		entry.Check, entry.Signatures = c.ID, c.Signatures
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
