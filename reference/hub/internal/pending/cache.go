package pending

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/fair"
	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/match"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

// A cache remembers so many searches, whose compiled filters take so many bytes.
const maxCached, maxCachedBytes = 50_000, 24 << 20

// A Cache remembers the search of each subscription.
type Cache struct {
	log    record.Scanner
	logger *slog.Logger
	turns  fair.Turns

	mu    sync.Mutex
	byID  map[string]*cached
	bytes int
}

type cached struct {
	search func() (*Search, error)
	bytes  int
}

// NewCache returns an empty cache.
func NewCache(log record.Scanner, logger *slog.Logger) *Cache {
	return &Cache{log: log, logger: logger, byID: map[string]*cached{}}
}

// Search returns the search of a subscription.
func (c *Cache) Search(id, owner string, filter *client.Filter) (*Search, error) {
	c.mu.Lock()
	entry := c.byID[id]
	if entry == nil {
		entry = &cached{}
		spec := *filter
		// Compiling a filter can be slow, so it happens once the lock is released.
		entry.search = sync.OnceValues(func() (*Search, error) { return c.compile(id, owner, spec, entry) })
		c.byID[id] = entry
	}
	c.mu.Unlock()
	return entry.search()
}

func (c *Cache) compile(id, owner string, spec client.Filter, entry *cached) (*Search, error) {
	filter, err := match.CompileStored(spec)
	if err != nil {
		return nil, err
	}
	search := newSearch(c.log, spec, filter)
	search.logger = c.logger.With("subscription", id)
	search.takeTurn = func(ctx context.Context) (func(), error) { return c.turns.Take(ctx, owner) }

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID[id] == entry {
		entry.bytes = filter.Bytes()
		c.bytes += entry.bytes
		c.makeRoom(id)
	}
	return search, nil
}

// makeRoom drops searches at random, but for the sake of bytes only those that are larger than most.
func (c *Cache) makeRoom(keep string) {
	for id, entry := range c.byID {
		tooMany := len(c.byID) > maxCached
		if !tooMany && c.bytes <= maxCachedBytes {
			return
		}
		if id != keep && (tooMany || entry.bytes >= c.bytes/len(c.byID)) {
			c.remove(id)
		}
	}
}

func (c *Cache) remove(id string) *cached {
	entry := c.byID[id]
	if entry != nil {
		c.bytes -= entry.bytes
		delete(c.byID, id)
	}
	return entry
}

// Forget drops the search of a subscription.
func (c *Cache) Forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(id)
}

// ForgetAll drops every search.
func (c *Cache) ForgetAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.byID)
	c.bytes = 0
}

// Suspend keeps the search of a subscription that was not made, for its owner's next try.
func (c *Cache) Suspend(id, owner string, filter *client.Filter) {
	c.move(id, suspended(owner, filter))
}

// Resume hands such a search to a new subscription.
func (c *Cache) Resume(id, owner string, filter *client.Filter) { c.move(suspended(owner, filter), id) }

func suspended(owner string, filter *client.Filter) string {
	text, _ := json.Marshal(filter) // it has been compiled
	return ids.Hash(owner + string(text))
}

func (c *Cache) move(from, to string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.remove(from); entry != nil {
		c.remove(to)
		c.byID[to] = entry
		c.bytes += entry.bytes
	}
}
