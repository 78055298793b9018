package sqlstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"runtime"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// applicationID is "wake", in the file's header.
	applicationID = 0x77616b65
	// A file of up to fullCheckBytes is checked whole at the start; of a larger one, the ends of each table.
	fullCheckBytes = 32 << 20
)

//go:embed migrations/sqlite_1.sql
var sqliteMigration1 string

//go:embed migrations/sqlite_2.sql
var sqliteMigration2 string

var sqliteDialect = dialect{
	migrations: []string{sqliteMigration1, sqliteMigration2},
	begin:      `BEGIN IMMEDIATE`,
	inSeqs:     `seq IN (SELECT value FROM json_each($1))`,
	// SQLite leaves each value's range as soon as it cannot improve on the rows that it has.
	nextByValue: `SELECT seq FROM wake_events INDEXED BY wake_events_{column}
		WHERE {column} IS NOT NULL AND {key} IN (SELECT unhex(value) FROM json_each($1))
		AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT CAST($4 AS bigint)`,
	withinBatch: func(query string) string { return query }, // it makes rows only as they are asked for
	limit:       func(context.Context) (context.Context, context.CancelFunc) { return context.Background(), func() {} },
	isFull: func(err error) bool {
		failure, ok := errors.AsType[*sqlite.Error](err)
		return ok && (failure.Code() == sqlite3.SQLITE_FULL || failure.Code() == sqlite3.SQLITE_IOERR_SHMSIZE)
	},
}

func sqliteCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

func (s *Store) openSQLite(ctx context.Context, path string) (err error) {
	s.dialect = sqliteDialect
	defer func() {
		if errors.Is(err, errDamaged) {
			err = fmt.Errorf("%w; if it is a hub's, restore it from a backup", err)
		}
		if err != nil {
			err = fmt.Errorf("cannot use %s: %w", path, err)
		}
	}()
	file, unlock, err := claimFile(path, false)
	if err != nil {
		return err
	}
	s.file, s.unlock = file, unlock
	s.reserve.plan(file)
	if err := s.prepareFile(ctx); err != nil {
		return err
	}
	// A commit then waits for all that is needed to read it back, but not for the file's times.
	_, _ = sqlite.Fdatasync(true) // not every system can
	s.writer, err = openFile(file, "rw", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(ON)", "cache_size(-8192)",
		fmt.Sprintf("wal_autocheckpoint(%d)", s.reserve.checkpointPages()), "journal_size_limit(67108864)")
	if err != nil {
		return err
	}
	if err := migrateFile(ctx, s.writer, nil); err != nil {
		return err
	}
	if s.readers, err = openFile(file, "rw", "query_only(ON)"); err != nil {
		return err
	}
	// The hub lets a tenant run a scan and a read for each processor, which leaves some for the others.
	readers := 2*max(2, runtime.GOMAXPROCS(0)) + 2
	s.readers.SetMaxOpenConns(readers)
	s.readers.SetMaxIdleConns(readers)
	s.bulk = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))
	s.reserve.renew()
	return s.writer.QueryRowContext(ctx, `SELECT head FROM wake_log`).Scan(&s.tail.head)
}

func (s *Store) prepareFile(ctx context.Context) error {
	kind, err := readHeader(s.file)
	if err != nil {
		return err
	}
	if kind == noFile {
		return createFile(ctx, s.file, nil)
	}
	if err := inspect(ctx, s.file); err != nil || kind != backupFile {
		return err
	}
	return s.resumeCopy(ctx, s.file)
}

// checkMerged is for a store that has been closed, which normally leaves the one file.
func (s *Store) checkMerged() error {
	if s.file == "" || s.readers == nil {
		return nil
	}
	if wal, err := os.Stat(s.file + "-wal"); err == nil && wal.Size() > 0 {
		return fmt.Errorf("%s-wal could not be merged into the database, because the disk is full or another program "+
			"has it open; nothing is lost, as long as the two files stay together", s.file)
	}
	return nil
}
