package main

import (
	"context"
	"errors"

	"github.com/wakespec/wakespec/reference/hub"
)

// openStore opens the store that --db names and puts it into the configuration.
func openStore(_ context.Context, db string, maxMemory int64, config *hub.Config) (closeStore func() error, err error) {
	if db != "memory" {
		return nil, errors.New("only --db memory is available")
	}
	config.Store = hub.NewMemoryStore(maxMemory)
	return func() error { return nil }, nil
}
