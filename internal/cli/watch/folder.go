package watch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/wakespec/wakespec/internal/userfile"
)

const (
	maxSavedBytes     = 1 << 20
	lockRetryInterval = 50 * time.Millisecond
)

var errInUse = errors.New("another `wake watch` is running with the same subscription; " +
	"give this one a subscription of its own with another --name")

// folder is where this machine remembers subscriptions, with the locks that this watcher holds there.
type folder struct {
	dir   string
	locks []*flock.Flock
}

func openFolder() (*folder, error) {
	dir, err := userfile.ConfigDir()
	if err != nil {
		return nil, fmt.Errorf("no folder to remember the subscription in (set XDG_CONFIG_HOME, or use --sub): %w", err)
	}
	f := &folder{dir: filepath.Join(dir, "watch")}
	return f, os.MkdirAll(f.dir, 0o700)
}

// pathOf is the file of these settings. Released watchers wrote theirs under the same name.
func (f *folder) pathOf(hub, name string, types []string) string {
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", hub, name, types))
	return filepath.Join(f.dir, fmt.Sprintf("%x.json", identity[:8]))
}

// lock keeps other watchers from a file until unlock.
func (f *folder) lock(path string) error {
	lock := flock.New(path + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return errInUse
	}
	f.locks = append(f.locks, lock)
	return nil
}

func (f *folder) unlock() {
	for _, lock := range f.locks {
		lock.Close()
	}
}

// awaitTurn lets the watchers of one name start one after another, so that each sees what the last has remembered.
func (f *folder) awaitTurn(ctx context.Context, hub, name string) (done func(), err error) {
	lock := flock.New(f.pathOf(hub, name, nil) + ".start.lock")
	if _, err := lock.TryLockContext(ctx, lockRetryInterval); err != nil {
		return nil, fmt.Errorf("wait for another `wake watch` of this name to start: %w", err)
	}
	return func() { lock.Close() }, nil
}

// namesakes are remembered with this hub and name, in other files than the given one, and so with other types.
func (f *folder) namesakes(hub, name, except string) (found []ownSubscription) {
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		other := ownSubscription{path: filepath.Join(f.dir, entry.Name())}
		if other.path == except || filepath.Ext(other.path) != ".json" {
			continue
		}
		// A file that cannot be read is for the watcher that owns it to report.
		data, err := userfile.Read(other.path, maxSavedBytes)
		if err == nil && json.Unmarshal(data, &other.savedSubscription) == nil && other.Hub == hub && other.Name == name {
			found = append(found, other)
		}
	}
	return found
}
