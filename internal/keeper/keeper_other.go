//go:build !linux

package keeper

import (
	"os/exec"
	"time"
)

// Wrap leaves cmd as it is: here a run has only its process group.
func Wrap(_ *exec.Cmd, grace time.Duration) (stopLimit time.Duration, release func(), err error) {
	return grace, func() {}, nil
}

func belowKeeper() bool { return false }
