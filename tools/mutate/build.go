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
