// Command wake runs the reference hub, watcher and bridges, and talks to any hub.
package main

import (
	"os"

	"github.com/wakespec/wakespec/internal/cli/wake"
)

func main() { os.Exit(wake.Main()) }
