package hubserver

import (
	"runtime/debug"
	"sync/atomic"
	"time"
)

const (
	// ballastBytes keep Go from collecting a small, busy heap many times a second. Never touched, they take no memory.
	ballastBytes = 16 << 20
	// manyWaits is where the memory of held waits begins to matter.
	manyWaits = 2000
)

// waitTracker counts held waits. A wait grows its stack as it begins and only a garbage collection shrinks it again,
// but Go paces those by the heap alone. So above manyWaits it forces one each time that a fifth of the waits are new.
type waitTracker struct {
	held, fresh atomic.Int64
	collecting  atomic.Bool
}

func (w *waitTracker) begin() {
	if held := w.held.Add(1); held < manyWaits || w.fresh.Add(1) < held/5 || w.collecting.Swap(true) {
		return
	}
	w.fresh.Store(0)
	go func() {
		defer w.collecting.Store(false)
		began := time.Now()
		debug.FreeOSMemory()
		time.Sleep(time.Since(began)) // leaves at least half the time free of collections
	}()
}
