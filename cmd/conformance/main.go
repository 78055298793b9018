// Command conformance tests hubs and wake targets against the wake standard.
package main

import (
	"os"

	"github.com/wakespec/wakespec/internal/cli/conformance"
	"github.com/wakespec/wakespec/suite"
)

func main() {
	suite.RunWorkerIfAsked()
	os.Exit(conformance.Main())
}
