// Package sqlstore keeps a hub's state in SQLite or PostgreSQL.
//
// Every write goes through one goroutine, which commits all that is queued in one synced transaction.
// Each transaction first takes the one row of wake_log, so on PostgreSQL replicas commit in turn and
// events become visible in the order of their seq. Reads take no lock.
package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// Options are the settings of a Store.
type Options struct {
	// TestClock makes Now ask PostgreSQL each time, so that a replica sees at once when another has advanced the clock.
	TestClock bool
	// Logger, if set, hears of lost connections, and of a log that may have gone backwards.
	Logger *slog.Logger
}

// Store is a [hub.ExtendedStore], and also the [hub.Clock] that goes with it: what the clock was
// advanced by survives a restart, and all replicas go by the clock of PostgreSQL.
type Store struct {
	dialect
	options Options
	// readers and writer are pools of their own, so that no number of reads can hold up a commit.
	readers, writer *sql.DB
	reads           statements
	jobs            chan *job
	updates         updateQueues
	watcher         atomic.Pointer[func(hub.Change)]
	// ahead is how far the clock was advanced, and skew how far the database's clock is ahead of this machine's.
	ahead, skew atomic.Int64
	// cluster is nil on SQLite.
	cluster *cluster
	// file is empty on PostgreSQL.
	file    string
	reserve reserve
	// Only SQLite uses these. bulk has a place for each large read that may go on at once.
	cache rowCache
	tail  tail
	bulk  chan struct{}

	closing context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	unlock  func() error
}

var (
	_ hub.ExtendedStore = (*Store)(nil)
	_ hub.Clock         = (*Store)(nil)

	errClosed = errors.New("the store is closed")
)

// A dialect is what differs between the two databases.
type dialect struct {
	// migrations[n] takes the schema from version n to n+1. A released one never changes.
	migrations []string
	// begin starts a transaction.
	begin string
	// inSeqs is the condition that seq is in the JSON array $1.
	inSeqs string
	// nextByValue selects the first $4 seqs in ($2, $3] whose {key} is in $1, a JSON array of hex strings.
	nextByValue string
	// withinBatch wraps a query for seq and json so that the server sends no more than hub.BatchBytes.
	withinBatch func(query string) string
	// limit returns the context for one query or transaction. Interrupting either costs more than it saves.
	limit  func(context.Context) (context.Context, context.CancelFunc)
	isFull func(error) bool
}

// keywordSettings is PostgreSQL's other form of address. Taken for a path, it would put a password into a file's name.
var keywordSettings = regexp.MustCompile(`(^|\s)(host|hostaddr|dbname|user|password|service)\s*=`)

// Open opens a postgres:// URL, or else the SQLite file at that path. It creates or migrates the
// schema, and leaves alone a database that is foreign, damaged, newer or, for SQLite, in use.
//
// Opening a file makes modernc.org/sqlite sync with fdatasync where the system has it, in the whole process.
func Open(ctx context.Context, location string, options Options) (*Store, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Store{options: options, jobs: make(chan *job, maxGroup), unlock: func() error { return nil }}
	s.updates.byID = map[string][]*update{}
	s.cache.byID, s.cache.changing = map[string]*cachedRow{}, map[string]bool{}
	s.closing, s.stop = context.WithCancel(context.Background())
	s.Watch(func(hub.Change) {})
	err := checkLocation(location)
	if err == nil && isPostgres(location) {
		err = s.openPostgres(ctx, location)
	} else if err == nil {
		err = s.openSQLite(ctx, location)
	}
	if err == nil {
		s.reads.on = s.readers
		err = s.readClock(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.workers.Go(s.commitJobs)
	if s.cluster == nil {
		return s, nil
	}
	if err := s.touch(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.workers.Go(s.listen)
	s.workers.Go(s.poll)
	return s, nil
}

func isPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

func checkLocation(location string) error {
	if !isPostgres(location) && (strings.Contains(location, "://") || keywordSettings.MatchString(location)) {
		return errors.New("a store is a file's path or a postgres:// URL")
	}
	return nil
}

// Close waits for the commit in progress and releases the database.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	if s.file != "" {
		s.reserve.release() // for merging the write-ahead log
	}
	var err error
	for _, pool := range []*sql.DB{s.readers, s.writer} {
		if pool != nil {
			err = errors.Join(err, pool.Close())
		}
	}
	return errors.Join(err, s.checkMerged(), s.unlock())
}

func newerSchema(version int, d dialect) error {
	return fmt.Errorf("it has schema version %d, and this wake knows only up to %d; use a newer wake", version, len(d.migrations))
}

// Watch implements [hub.Store].
func (s *Store) Watch(notify func(hub.Change)) { s.watcher.Store(&notify) }

func (s *Store) notify(changes ...hub.Change) {
	for _, change := range changes {
		(*s.watcher.Load())(change)
	}
}

// Now implements [hub.Clock].
func (s *Store) Now() time.Time {
	if s.cluster != nil && s.options.TestClock {
		_ = s.readClock(context.Background()) // with the database away, the last reading has to do
	}
	return time.Now().Add(time.Duration(s.ahead.Load() + s.skew.Load()))
}

// Advance implements [hub.Clock].
func (s *Store) Advance(ctx context.Context, by time.Duration) error {
	err := s.write(ctx, func(t *transaction) error {
		t.changes = append(t.changes, hub.Change{Unknown: true})
		_, err := t.exec(`UPDATE wake_log SET clock_ahead = clock_ahead + $1`, int64(by))
		return err
	})
	if err != nil {
		return err
	}
	return s.readClock(ctx)
}

func (s *Store) readClock(ctx context.Context) error {
	var ahead, theirs int64
	query, into := `SELECT clock_ahead FROM wake_log`, []any{&ahead}
	if s.cluster != nil {
		query, into = `SELECT clock_ahead, (extract(epoch FROM clock_timestamp()) * 1e9)::bigint FROM wake_log`, []any{&ahead, &theirs}
	}
	before := time.Now().Add(-time.Microsecond).UnixNano()
	if err := s.readRow(ctx, query, nil, into...); err != nil {
		return err
	}
	if s.cluster != nil {
		// The skew moves only as far as the reading proves it wrong, so a slow answer adds no jitter.
		s.skew.Store(max(theirs-time.Now().UnixNano(), min(s.skew.Load(), theirs-before)))
	}
	raise(&s.ahead, ahead)
	return nil
}

// raise reports whether the number was lower.
func raise(number *atomic.Int64, to int64) bool {
	for known := number.Load(); known < to; known = number.Load() {
		if number.CompareAndSwap(known, to) {
			return true
		}
	}
	return false
}

// read runs a query outside any transaction.
func (s *Store) read(ctx context.Context, query string, args []any, row func(*sql.Rows) error) error {
	ctx, cancel := s.limit(ctx)
	defer cancel()
	return s.reads.query(ctx, query, args, row)
}

// readRow returns [hub.ErrNotFound] if there is no row.
func (s *Store) readRow(ctx context.Context, query string, args []any, into ...any) error {
	ctx, cancel := s.limit(ctx)
	defer cancel()
	return s.reads.queryRow(ctx, query, args, into...)
}
