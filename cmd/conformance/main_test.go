package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wakespec/wakespec/suite"
)

// TestMain puts this binary on PATH as conformance.
func TestMain(m *testing.M) {
	suite.RunWorkerIfAsked()
	if filepath.Base(os.Args[0]) != "conformance" { // the tests are not to reach a hub of whoever runs them
		os.Unsetenv("HUB_URL")
		os.Unsetenv("WAKE_TOKEN")
	}
	testscript.Main(m, map[string]func(){"conformance": main})
}
