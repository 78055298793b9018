package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// coverage holds the blocks of each file that a run of the suite never executed.
type coverage map[string][]block

type block struct{ from, to place }

// reaches is true of a place that no block holds, such as a constant's, and of any in the watcher.
func (c coverage) reaches(m mutant) bool {
	return !slices.ContainsFunc(c[m.File], func(b block) bool {
		return b.from.compare(m.at) <= 0 && m.at.compare(b.to) < 0
	})
}

// measureCoverage runs the suite against the unchanged hub, which makes it a control too.
func (l *lab) measureCoverage(ctx context.Context, open bool) (profile []byte, err error) {
	counters, err := os.MkdirTemp(l.scratch, "coverage")
	if err != nil {
		return nil, err
	}
	h := host{name: "the hub", binary: counters + ".bin", ofHub: true, open: open, counters: counters}
	covered := "-coverpkg=./" + hubFolder + "/...," + hostPackage(true)
	if _, err := l.build(ctx, h.binary, hostPackage(true), "-cover", covered); err != nil {
		return nil, err
	}
	if err := l.control(ctx, h); err != nil {
		return nil, err
	}
	file := filepath.Join(counters, "profile")
	if _, err := l.goTool(ctx, "tool", "covdata", "textfmt", "-i", counters, "-o", file); err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

func parseCoverage(profile string) (coverage, error) {
	unexecuted := coverage{}
	for line := range strings.Lines(profile) {
		file, numbers, _ := strings.Cut(strings.TrimPrefix(line, module), ":")
		if file == "mode" {
			continue
		}
		var b block
		var statements, count int
		_, err := fmt.Sscanf(numbers, "%d.%d,%d.%d %d %d", &b.from.line, &b.from.column, &b.to.line,
			&b.to.column, &statements, &count)
		if err != nil {
			return nil, fmt.Errorf("the coverage line %q: %w", line, err)
		}
		if count == 0 {
			unexecuted[file] = append(unexecuted[file], b)
		}
	}
	return unexecuted, nil
}
