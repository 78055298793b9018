package targetrig

import (
	"sync"
	"time"
)

// monitor is the one lock of a check's rig, with a way to wait for a change.
// Exported methods take the lock themselves, so the conditions that specs wait for run without it.
type monitor struct {
	mu      sync.Mutex
	changed chan struct{} // closed and replaced by each update
}

func (m *monitor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

func locked[V any](m *monitor, read func() V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return read()
}

// waitUntil reports whether the condition came to hold within limit and before done was closed.
func (m *monitor) waitUntil(done <-chan struct{}, limit time.Duration, condition func() bool) bool {
	for deadline := time.After(limit); ; {
		changed := locked(m, func() chan struct{} { return m.changed })
		if condition() {
			return true
		}
		select {
		case <-changed:
		case <-deadline:
			return condition()
		case <-done:
			return false
		}
	}
}
