package worker

import (
	"os"
	"os/exec"

	"github.com/wakespec/wakespec/internal/procgroup"
)

// A Kind of worker is tuned for one kind of check. A process keeps the memory that its largest check took, so
// checks that need little have workers of their own, and many more of them fit.
type Kind int

const (
	// Plain is for a check that aims at a narrow window, or that starts programs, which would inherit any tuning.
	Plain Kind = iota
	// Sleepy is for one that sends little, and mostly waits for the hub's timers.
	Sleepy
	// Busy is for one that spends its time on requests.
	Busy
)

func (k Kind) start(cmd *exec.Cmd) (*procgroup.Group, error) {
	cmd.Env = append(os.Environ(), roleVariable+"=1")
	switch k {
	case Sleepy:
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1", "GOGC=50")
	case Busy:
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
		return startAsBatchJob(cmd)
	}
	return procgroup.Start(cmd)
}
