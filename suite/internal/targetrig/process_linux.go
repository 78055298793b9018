package targetrig

import (
	"bytes"
	"slices"
	"syscall"
)

const canAdoptOrphans, canSeeSleep = true, true

// adoptOrphans makes this process the parent of every descendant whose own parent exits, so that none can slip away.
func adoptOrphans() {
	const setChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0)
}

// isAsleep reports that no thread of the process or its descendants is running, or waiting for a processor or a disk.
func isAsleep(pid int) bool {
	for _, stat := range readOfThreads(pid, "stat") {
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
			return false
		}
	}
	return !slices.ContainsFunc(childrenOf(pid), func(child int) bool { return !isAsleep(child) })
}
