package target

import "syscall"

const canAdoptOrphans = true

// adoptOrphans makes this process the parent of every descendant whose own parent exits, so that none can slip away.
func adoptOrphans() {
	const setChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0)
}
