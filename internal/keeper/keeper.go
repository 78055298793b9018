// Package keeper ties every descendant of an agent to its run, and tells a program that it is such a descendant.
//
// A process can leave its group and lose its parent. So on Linux a keeper stands between the caller and the command:
// a second copy of the running program, which adopts the orphans, and stops them all when the command ends, when
// it gets SIGTERM, or when the caller dies. The caller cannot adopt them itself: it could not tell them from its other
// children, and could do nothing after a SIGKILL.
package keeper

import "os"

// Variable is set in the environment of every program that a run starts.
const Variable = "WAKESPEC_RUN"

// InsideRun reports whether a run started this process. WAKE_PING tells of a run under any watcher.
func InsideRun() bool {
	return os.Getenv(Variable) != "" || os.Getenv("WAKE_PING") != "" || belowKeeper()
}
