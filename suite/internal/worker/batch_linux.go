package worker

import (
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakespec/wakespec/internal/procgroup"
)

// startAsBatchJob starts a process that waits for its turn on a processor, and whose timers may be a little late.
// Otherwise each answer would push the hub aside, and switching between processes would take a tenth of a run.
func startAsBatchJob(cmd *exec.Cmd) (group *procgroup.Group, err error) {
	started := make(chan struct{})
	go func() {
		defer close(started)
		// The process inherits both settings from this thread, which ends with the goroutine.
		// Where a sandbox refuses them, the run is only slower.
		runtime.LockOSThread()
		if now, err := unix.SchedGetAttr(0, 0); err == nil {
			_ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: now.Nice}, 0)
		}
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0, 0, 0)
		group, err = procgroup.Start(cmd)
	}()
	<-started
	return group, err
}
