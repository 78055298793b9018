// Package sized has the cache for what the hub compiles from filters.
package sized

import "sync"

// A Cache keeps values up to a number of bytes. It makes room at random, but only among the values that are larger
// than most, so that a tenant's huge filters do not push out the ordinary ones of others.
type Cache[V any] struct {
	maxBytes int

	mu      sync.Mutex
	entries map[string]entry[V]
	bytes   int
}

type entry[V any] struct {
	value V
	bytes int
}

// New returns an empty cache.
func New[V any](maxBytes int) *Cache[V] {
	return &Cache[V]{maxBytes: maxBytes, entries: map[string]entry[V]{}}
}

// Get returns the value of a key, if there is one.
func (c *Cache[V]) Get(key string) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, kept := c.entries[key]
	return e.value, kept
}

// Keep adds a value unless the key has one, and returns the one that the key has now.
func (c *Cache[V]) Keep(key string, value V, bytes int) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, kept := c.entries[key]; kept {
		return earlier.value
	}
	for other, old := range c.entries {
		if c.bytes+bytes <= c.maxBytes {
			break
		}
		if old.bytes >= c.bytes/len(c.entries) {
			c.remove(other)
		}
	}
	c.entries[key] = entry[V]{value, bytes}
	c.bytes += bytes
	return value
}

// Take removes the value of a key, and returns it with its size.
func (c *Cache[V]) Take(key string) (value V, bytes int, kept bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, kept := c.entries[key]
	c.remove(key)
	return e.value, e.bytes, kept
}

func (c *Cache[V]) remove(key string) {
	c.bytes -= c.entries[key].bytes
	delete(c.entries, key)
}

// Clear removes every value.
func (c *Cache[V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.entries)
	c.bytes = 0
}
