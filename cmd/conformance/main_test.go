package main

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wakespec/wakespec/suite"
)

// TestMain puts this binary on PATH as conformance.
func TestMain(m *testing.M) {
	suite.RunWorkerIfAsked()
	runReferenceTargetIfAsked()
	testscript.Main(m, map[string]func(){"conformance": main})
}

// runReferenceTargetIfAsked lets a test that calls suite.Run itself use referenceTarget.
func runReferenceTargetIfAsked() {
	if len(os.Args) > 1 && os.Args[1] == referenceTargetCommand {
		main()
	}
}
