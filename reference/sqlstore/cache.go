package sqlstore

import (
	"sync"

	"github.com/wakespec/wakespec/reference/hub"
)

// The cache takes up to cacheBytes, of which a subscription takes rowBytes and twice its text.
const cacheBytes, rowBytes = 16 << 20, 1 << 10

// A row is a subscription as it is stored.
type row struct {
	sub      hub.Subscription
	state    []byte
	revision int64
}

// A rowCache remembers the subscriptions that were read from SQLite, where no other process can change them.
// One event can make a thousand waiters look at theirs, and every other read would queue behind those.
type rowCache struct {
	mu    sync.Mutex
	byID  map[string]*cachedRow
	bytes int
	// changing are the subscriptions that the commit in progress may make visible at any moment.
	changing map[string]bool
}

type cachedRow struct {
	read  func() (row, error)
	bytes int
}

// get calls read unless the row is known, or someone else is reading it.
func (c *rowCache) get(id string, read func() (row, error)) (row, error) {
	c.mu.Lock()
	entry := c.byID[id]
	if entry == nil {
		entry = &cachedRow{}
		entry.read = sync.OnceValues(func() (row, error) {
			r, err := read()
			c.account(id, entry, r, err)
			return r, err
		})
		if !c.changing[id] {
			c.byID[id] = entry
		}
	}
	c.mu.Unlock()
	return entry.read()
}

// account forgets a read that failed, and makes room for any other by dropping rows at random.
func (c *rowCache) account(id string, entry *cachedRow, r row, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID[id] != entry {
		return
	}
	if err != nil {
		c.remove(id)
		return
	}
	entry.bytes = rowBytes + 2*len(r.state)
	c.bytes += entry.bytes
	for other := range c.byID {
		if c.bytes <= cacheBytes {
			break
		}
		c.remove(other)
	}
}

func (c *rowCache) remove(id string) {
	if entry := c.byID[id]; entry != nil {
		c.bytes -= entry.bytes
		delete(c.byID, id)
	}
}

// bypass keeps the subscriptions that a commit changes out of the cache, until it is called again with no changes.
func (c *rowCache) bypass(changes []hub.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.changing)
	for _, change := range changes {
		c.remove(change.Subscription)
		c.changing[change.Subscription] = true
	}
}
