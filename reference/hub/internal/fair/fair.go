// Package fair keeps one tenant from taking what others need. A tenant is a key, with all of its subscriptions.
package fair

import (
	"context"
	"runtime"
	"sync"
)

// Turns lets each tenant do only a few costly things at once. The zero value is ready.
type Turns struct{ byTenant sync.Map }

// Take waits for one of the tenant's turns, and returns what ends it.
func (t *Turns) Take(ctx context.Context, tenant string) (end func(), err error) {
	known, ok := t.byTenant.Load(tenant)
	if !ok {
		known, _ = t.byTenant.LoadOrStore(tenant, make(chan struct{}, max(2, runtime.GOMAXPROCS(0))))
	}
	turns := known.(chan struct{})
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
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
