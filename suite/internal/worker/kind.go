package worker

import (
	"os/exec"

	"github.com/wakespec/wakespec/internal/procgroup"
)

// A Kind of worker suits a kind of check. A process keeps the memory that its largest check took, so it also saves
// memory that the busy checks stay among themselves.
type Kind int

const (
	// Prompt is for a check that watches timers, or that starts programs, which would inherit any tuning.
	Prompt Kind = iota
	// Busy is for one that spends its time on requests.
	Busy
)

// serves is one-sided: a prompt worker is only a little slower at a busy check.
func (k Kind) serves(wanted Kind) bool { return k == wanted || k == Prompt }

func (k Kind) start(cmd *exec.Cmd) (*procgroup.Group, error) {
	if k == Busy {
		return startAsBatchJob(cmd)
	}
	return procgroup.Start(cmd)
}
