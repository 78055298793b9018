package pending

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/fair"
	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/match"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
	"github.com/wakespec/wakespec/reference/hub/internal/sized"
)

// The filters of the searches that are remembered take up to so many bytes, and each counts for at least so many.
const maxCachedBytes, leastBytes = 24 << 20, 500

// A Cache remembers the search of each subscription.
type Cache struct {
	log    record.Scanner
	logger *slog.Logger
	turns  fair.Turns
	byID   *sized.Cache[*Search]
}

// NewCache returns an empty cache.
func NewCache(log record.Scanner, logger *slog.Logger) *Cache {
	return &Cache{log: log, logger: logger, byID: sized.New[*Search](maxCachedBytes)}
}

// Search returns the search of a subscription.
func (c *Cache) Search(id, owner string, spec *client.Filter) (*Search, error) {
	if search, kept := c.byID.Get(id); kept {
		return search, nil
	}
	filter, err := match.CompileStored(*spec)
	if err != nil {
		return nil, err
	}
	search := newSearch(c.log, *spec, filter)
	search.logger = c.logger.With("subscription", id)
	search.takeTurn = func(ctx context.Context) (func(), error) { return c.turns.Take(ctx, owner) }
	return c.byID.Keep(id, search, max(filter.Bytes(), leastBytes)), nil
}

// Forget drops the search of a subscription.
func (c *Cache) Forget(id string) { c.byID.Take(id) }

// ForgetAll drops every search.
func (c *Cache) ForgetAll() { c.byID.Clear() }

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
	if search, bytes, kept := c.byID.Take(from); kept {
		c.byID.Take(to)
		c.byID.Keep(to, search, bytes)
	}
}
