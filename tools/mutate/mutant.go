package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"go/build"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	hubFolder     = "reference/hub"
	watcherFolder = "reference/watcher"
)

// identity names a mutant without a line number, so that it outlasts edits elsewhere in its file.
type identity struct {
	File string `json:"file"`
	// Function is the enclosing declaration: a function, a method or a constant.
	Function string   `json:"function"`
	Operator operator `json:"operator"`
	From     string   `json:"from"`
	To       string   `json:"to"`
	// Nth counts the earlier mutants that agree in all of the above.
	Nth int `json:"nth,omitempty"`
}

func (i identity) id() string {
	return digest(i.File, i.Function, string(i.Operator), i.From, i.To, fmt.Sprint(i.Nth))
}

func (i identity) String() string {
	return fmt.Sprintf("%s %s %s: %s => %s", i.id(), strings.TrimPrefix(i.File, "reference/"), i.Function, i.From, i.To)
}

func (i identity) ofHub() bool { return strings.HasPrefix(i.File, hubFolder+"/") }

// A mutant is one small change to one file.
type mutant struct {
	identity
	source []byte
	// declaration is the text of the enclosing one.
	declaration string
	edit
	// at is a place that has to be executed for the change to matter.
	at place
}

type place struct{ line, column int }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.line, other.line), cmp.Compare(p.column, other.column))
}

// An edit replaces the bytes from start up to end.
type edit struct {
	start, end int
	text       string
}

func (m mutant) mutated() []byte {
	return slices.Concat(m.source[:m.start], []byte(m.text), m.source[m.end:])
}

// allMutants lists every mutant of the hub and the watcher under root.
func allMutants(root string) ([]mutant, error) {
	var all []mutant
	for _, folder := range []string{hubFolder, watcherFolder} {
		err := fs.WalkDir(os.DirFS(root), folder, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
				return err
			}
			if built, err := build.Default.MatchFile(filepath.Join(root, path.Dir(file)), path.Base(file)); !built {
				return err
			}
			source, err := os.ReadFile(filepath.Join(root, file))
			if err != nil {
				return err
			}
			mutants, err := mutantsOf(file, source)
			all = append(all, mutants...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// shuffle orders mutants by a hash of the seed and their identity. Any beginning of that order is
// a uniform sample, and it changes only by the mutants that an edit adds or removes.
func shuffle(mutants []mutant, seed int) {
	ranks := map[identity]string{}
	for _, m := range mutants {
		ranks[m.identity] = digest(fmt.Sprint(seed), m.id())
	}
	slices.SortFunc(mutants, func(a, b mutant) int { return cmp.Compare(ranks[a.identity], ranks[b.identity]) })
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:5])
}
