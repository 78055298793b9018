package pgtest

import (
	"os"
	"os/exec"
)

var immediateShutdown = os.Kill

func dropRoot(*exec.Cmd) error { return nil }
