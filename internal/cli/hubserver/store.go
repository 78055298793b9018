package hubserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/sqlstore"
)

// openStore opens the store that --db names, puts it into the configuration, and returns what closes it.
func openStore(ctx context.Context, db string, maxMemory int64, config *hub.Config) (func() error, error) {
	switch db {
	case "memory", ":memory:":
		config.Store = hub.NewMemoryStore(maxMemory)
		return func() error { return nil }, nil
	case "":
		var err error
		if db, err = defaultDatabase(); err != nil {
			return nil, fmt.Errorf("%w; name a file with --db", err)
		}
		config.Logger.Info("keeping events in SQLite", "file", db)
	}
	store, err := sqlstore.Open(ctx, db, sqlstore.Options{TestClock: config.TestClock, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	config.Store, config.Clock, config.Durable = store, store, true
	return store.Close, nil
}

// defaultDatabase is a file in the user's data folder.
func defaultDatabase() (string, error) {
	folder := os.Getenv("XDG_DATA_HOME")
	if !filepath.IsAbs(folder) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		switch runtime.GOOS {
		case "darwin":
			folder = filepath.Join(home, "Library", "Application Support")
		case "windows":
			folder = filepath.Join(home, "AppData", "Local")
		default:
			folder = filepath.Join(home, ".local", "share")
		}
	}
	return filepath.Join(folder, "wake", "hub.db"), nil
}
