package worker

import (
	"os/exec"
	"slices"

	"github.com/wakespec/wakespec/internal/procgroup"
)

// A Kind says how the system schedules a worker. A check gets an idle one of its own kind first. That also saves
// memory, since a process keeps as much as its largest check took.
type Kind int

const (
	// Normal runs as soon as it has work. The programs that it starts inherit no tuning.
	Normal Kind = iota
	// Batch may run some milliseconds late, and gets through many requests with less processor time.
	Batch
)

// serves is one-sided: a normal worker is only a little slower at the work of a batch one.
func (k Kind) serves(wanted Kind) bool { return k == wanted || k == Normal }

func (k Kind) start(cmd *exec.Cmd) (*procgroup.Group, error) {
	if k == Batch {
		// It makes much garbage, and few of its kind run at once. The user's setting comes later, and so wins.
		cmd.Env = slices.Insert(cmd.Env, 0, "GOGC=200")
		return startAsBatchJob(cmd)
	}
	return procgroup.Start(cmd)
}
