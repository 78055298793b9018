// Package testdepth keeps a plain `go test ./...` short. The longest tests then do only a part of their work.
package testdepth

import (
	"flag"
	"os"
	"testing"
)

// Full reports whether tests are to do all their work: where CI is set, and where -run asks for them.
func Full() bool {
	return os.Getenv("CI") != "" || flag.Lookup("test.run").Value.String() != ""
}

// OnlyInFull skips a long test, unless tests are to do all their work.
func OnlyInFull(t *testing.T) {
	t.Helper()
	if !Full() {
		t.Skip("it takes long; set CI=true, or name it with -run")
	}
}

// Focus is the pattern of the checks that a plain `go test` runs, or else the one for a full test.
func Focus(plain, full string) string {
	if Full() {
		return full
	}
	return plain
}
