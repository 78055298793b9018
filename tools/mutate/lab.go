package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/internal/userfile"
)

const module = "github.com/wakespec/wakespec/"

var errNotCompiled = errors.New("it does not compile")

// lab builds and judges programs.
type lab struct {
	// root is the module's folder, and scratch one that is deleted in the end.
	root, scratch string
	conformance   string
	progress      io.Writer
}

func (l *lab) goTool(ctx context.Context, arguments ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", arguments...)
	cmd.Dir = l.root
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("go %s: %w\n%s", strings.Join(arguments, " "), err, output)
	}
	return output, err
}

func (l *lab) build(ctx context.Context, binary, pkg string, flags ...string) ([]byte, error) {
	arguments := append([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary}, flags...)
	return l.goTool(ctx, append(arguments, pkg)...)
}

func hostPackage(ofHub bool) string {
	if ofHub {
		return "./tools/mutate/hubhost"
	}
	return "./tools/mutate/watcherhost"
}

// buildMutant leaves the working copy as it is: the compiler reads the changed file from an overlay.
func (l *lab) buildMutant(ctx context.Context, m mutant, folder string) (host, error) {
	changed, overlay := filepath.Join(folder, "mutant.go"), filepath.Join(folder, "overlay.json")
	replacements := struct{ Replace map[string]string }{map[string]string{filepath.Join(l.root, m.File): changed}}
	err := errors.Join(os.WriteFile(changed, m.mutated(), 0o600), userfile.WritePrivateJSON(overlay, replacements))
	if err != nil {
		return host{}, err
	}
	h := host{name: m.id(), binary: filepath.Join(folder, "host"), ofHub: m.ofHub()}
	output, err := l.build(ctx, h.binary, hostPackage(h.ofHub), "-overlay", overlay)
	fromCompiler := bytes.Contains(output, []byte("# "+module)) && bytes.Contains(output, []byte(".go:"))
	if err != nil && ctx.Err() == nil && fromCompiler {
		return h, errNotCompiled
	}
	return h, err
}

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
