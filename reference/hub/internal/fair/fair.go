// Package fair keeps one tenant from taking what others need. A tenant is a key, with all of its subscriptions.
package fair

import (
	"context"
	"runtime"
	"sync"
)

// Turns lets each tenant do only a few costly things at once. The zero value is ready.
type Turns struct {
	mu       sync.Mutex
	byTenant map[string]*queue
}

// A queue lasts only while somebody has a turn or waits for one, so a deleted key leaves nothing behind.
type queue struct {
	turns   chan struct{}
	members int
}

// Take waits for one of the tenant's turns, and returns what ends it.
func (t *Turns) Take(ctx context.Context, tenant string) (end func(), err error) {
	q := t.join(tenant)
	select {
	case q.turns <- struct{}{}:
		return func() {
			<-q.turns
			t.leave(tenant, q)
		}, nil
	case <-ctx.Done():
		t.leave(tenant, q)
		return nil, ctx.Err()
	}
}

func (t *Turns) join(tenant string) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byTenant == nil {
		t.byTenant = map[string]*queue{}
	}
	q := t.byTenant[tenant]
	if q == nil {
		q = &queue{turns: make(chan struct{}, max(2, runtime.GOMAXPROCS(0)))}
		t.byTenant[tenant] = q
	}
	q.members++
	return q
}

func (t *Turns) leave(tenant string, q *queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	q.members--
	if q.members == 0 {
		delete(t.byTenant, tenant)
	}
}

// shares is how many tenants can each use all of their share at once.
const shares = 3

// Memory counts the bytes of the bodies that are on their way in or out, which a slow client keeps for minutes.
type Memory struct {
	share int64

	mu       sync.Mutex
	total    int64
	byTenant map[string]int64
}

// NewMemory gives each tenant a share of so many bytes.
func NewMemory(share int64) *Memory { return &Memory{share: share, byTenant: map[string]int64{}} }

// Resize changes what one request holds, and reports whether there was room. A request that is alone always has.
func (m *Memory) Resize(tenant string, from, to int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	own, all := m.byTenant[tenant]-from, m.total-from
	if to > from && (own > 0 && own+to > m.share || all > 0 && all+to > shares*m.share) {
		return false
	}
	m.byTenant[tenant], m.total = own+to, all+to
	if own+to == 0 {
		delete(m.byTenant, tenant)
	}
	return true
}
