package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/userfile"
)

const (
	recordFile     = "tools/mutate/survivors.json"
	recordFormat   = 1
	maxRecordBytes = 4 << 20
	// targetPercent of the mutants that a client could observe have to be caught.
	targetPercent = 92
)

// A label says why a mutant was not caught.
type label string

// observable is the one label that counts against the suite. So does a missing one.
const observable label = "observable"

var labels = map[label]string{
	observable:      "a client could see it and the standard forbids it",
	"equivalent":    "the program behaves the same",
	"performance":   "only time or memory differs",
	"text":          "only an error's wording or a log line differs",
	"free":          "the standard allows both behaviours",
	"configuration": "it needs a setting, a store or a size of log that the suite does not run with",
}

// A survivor is a mutant that the suite does not catch, and why.
type survivor struct {
	identity
	Label  label  `json:"label"`
	Reason string `json:"reason"`
}

type record struct {
	Format     int        `json:"format"`
	LabelledBy string     `json:"labelled_by"`
	Survivors  []survivor `json:"survivors"`
}

func readRecord(path string) (map[identity]survivor, error) {
	text, err := userfile.Read(path, maxRecordBytes)
	if err != nil {
		return nil, err
	}
	var r record
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if r.Format != recordFormat {
		return nil, fmt.Errorf("%s has format %d, and this command reads %d", path, r.Format, recordFormat)
	}
	survivors := map[identity]survivor{}
	for _, s := range r.Survivors {
		if labels[s.Label] == "" || strings.TrimSpace(s.Reason) == "" {
			return nil, fmt.Errorf("%s: %s needs a reason and one of the labels %v",
				path, s.identity, slices.Sorted(maps.Keys(labels)))
		}
		if _, twice := survivors[s.identity]; twice {
			return nil, fmt.Errorf("%s: %s is listed twice", path, s.identity)
		}
		survivors[s.identity] = s
	}
	return survivors, nil
}

// summarize prints the counts and what the record lacks, and reports whether the record is true and the target met.
func summarize(out io.Writer, results []result, survivors map[identity]survivor) (good bool) {
	good = true
	outcomes, labelled := map[outcome]int{}, map[label]int{}
	for _, r := range results {
		outcomes[r.Outcome]++
		s, recorded := survivors[r.identity]
		switch {
		case r.Outcome == caught && recorded && s.Label != observable:
			good = false
			fmt.Fprintf(out, "labelled %s, yet caught by %v, so the label or the check is wrong: %s\n",
				s.Label, r.Checks, r.identity)
		case r.Outcome == caught:
		case recorded:
			labelled[s.Label]++
		default:
			good = false
			labelled[observable]++
			fmt.Fprintf(out, "%s, and not in %s: ", r.Outcome, recordFile)
			encoder := json.NewEncoder(out)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(survivor{identity: r.identity}) // a failed write shows in the output
		}
	}
	for _, o := range []outcome{caught, inconclusive, survived, unreached} {
		fmt.Fprintf(out, "%5d %s\n", outcomes[o], o)
	}
	fmt.Fprintln(out, "Of those not caught:")
	for _, l := range slices.Sorted(maps.Keys(labels)) {
		fmt.Fprintf(out, "%5d %s: %s\n", labelled[l], l, labels[l])
	}
	visible := outcomes[caught] + labelled[observable]
	fmt.Fprintf(out, "Caught %d of %d mutants, and of the %d that a client could observe (%.1f%%).\n",
		outcomes[caught], len(results), visible, 100*float64(outcomes[caught])/float64(max(visible, 1)))
	return good && visible > 0 && 100*outcomes[caught] >= targetPercent*visible
}
