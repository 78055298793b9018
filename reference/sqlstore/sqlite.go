package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// applicationID is "wake", in the file's header.
	applicationID = 0x77616b65
	// A file of up to fullCheckBytes is checked whole at the start; of a larger one, the ends of each table.
	fullCheckBytes = 32 << 20
	sqliteReaders  = 4
)

//go:embed migrations/sqlite_1.sql
var sqliteMigration1 string

var sqliteDialect = dialect{
	migrations: []string{sqliteMigration1},
	begin:      `BEGIN IMMEDIATE`,
	lockLog:    `SELECT head FROM wake_log`,
	inSeqs:     `seq IN (SELECT value FROM json_each($1))`,
	// SQLite leaves each value's range as soon as it cannot improve on the rows that it has.
	nextByValue: `SELECT seq FROM wake_events INDEXED BY wake_events_{column}
		WHERE {column} IS NOT NULL AND {key} IN (SELECT unhex(value) FROM json_each($1)) AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT $4`,
	withinBatch: func(query string) string { return query }, // it makes rows only as they are asked for
	limit:       func(context.Context) (context.Context, context.CancelFunc) { return context.Background(), func() {} },
	isFull:      func(err error) bool { return sqliteCode(err) == sqlite3.SQLITE_FULL },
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
		if err != nil {
			err = fmt.Errorf("cannot use %s: %w", path, err)
		}
	}()
	file, err := s.claimFile(path)
	if err != nil {
		return err
	}
	exists, err := checkHeader(file)
	if exists {
		err = s.inspect(ctx, file)
	} else if err == nil {
		err = s.createFile(ctx, file)
	}
	if err != nil {
		return err
	}
	s.writer, err = openFile(file, "rw", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(ON)",
		"cache_size(-8192)", "wal_autocheckpoint(4000)", "journal_size_limit(67108864)")
	if err != nil {
		return err
	}
	if err := s.migrateFile(ctx, s.writer); err != nil {
		return err
	}
	if s.readers, err = openFile(file, "rw", "query_only(ON)"); err != nil {
		return err
	}
	s.readers.SetMaxOpenConns(sqliteReaders)
	s.readers.SetMaxIdleConns(sqliteReaders)
	return nil
}

// claimFile takes the lock that goes with the file, which the system releases however the process ends.
func (s *Store) claimFile(path string) (file string, err error) {
	if file, err = filepath.Abs(path); err != nil {
		return "", err
	}
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	if _, err := os.Stat(file + ".lock"); err != nil { // leave no lock beside somebody else's file
		if _, err := checkHeader(file); err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	lock := flock.New(file + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return "", err
	} else if !locked {
		return "", errors.New("it is in use by another hub; stop that one, or choose another file")
	}
	s.unlock = lock.Unlock
	return file, nil
}

// checkHeader reads the file itself, because SQLite may write to what it opens.
func checkHeader(file string) (exists bool, err error) {
	info, err := os.Stat(file)
	switch {
	case err == nil && !info.Mode().IsRegular():
		return false, errors.New("it is a folder or a device, not a file")
	case errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0:
		if wal, err := os.Stat(file + "-wal"); err == nil && wal.Size() > 0 {
			return false, errors.New("it is damaged: the file is empty or gone but its -wal file is there; restore the one or remove the other")
		}
		return false, nil
	}
	f, err := os.Open(file)
	if err != nil {
		return false, err
	}
	defer f.Close()
	header := make([]byte, 100)
	if _, err := io.ReadFull(f, header); err != nil || !bytes.HasPrefix(header, []byte("SQLite format 3\x00")) {
		return false, errors.New("it is not a SQLite database, or is damaged; it was left untouched")
	}
	if binary.BigEndian.Uint32(header[68:]) != applicationID {
		return false, errors.New("it is another program's SQLite database, not a hub's; it was left untouched")
	}
	return true, nil
}

// inspect looks, read-only, for a newer schema and for damage.
func (s *Store) inspect(ctx context.Context, file string) error {
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	mode := "ro"
	if _, err := os.Stat(file + "-wal"); err != nil {
		mode += "&immutable=1" // or SQLite would leave an empty -wal behind
	}
	db, err := openFile(file, mode)
	if err != nil {
		return err
	}
	defer db.Close()
	var version int
	err = db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version)
	if err == nil && version > len(s.migrations) {
		return newerSchema(version, s.dialect)
	}
	verdict := "ok"
	if err == nil && info.Size() <= fullCheckBytes {
		err = db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict)
	}
	if err == nil && verdict == "ok" {
		err = db.QueryRowContext(ctx, `SELECT iif(
				coalesce((SELECT max(seq) FROM wake_events), dropped) = head AND coalesce((SELECT min(seq) FROM wake_events), head + 1) = dropped + 1
				AND (SELECT count(state) FROM wake_subscriptions) + (SELECT count(state) FROM wake_keys) >= 0,
			'ok', 'events are missing') FROM wake_log`).Scan(&verdict)
	}
	if code := sqliteCode(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || code == sqlite3.SQLITE_ERROR || errors.Is(err, sql.ErrNoRows) {
		verdict, err = err.Error(), nil
	}
	if err == nil && verdict != "ok" {
		return fmt.Errorf("it is damaged (%s) and was left untouched; restore it from a backup", strings.Join(strings.Fields(verdict), " "))
	}
	return err
}

// createFile builds the database under another name, so that a crash leaves a whole one or none.
func (s *Store) createFile(ctx context.Context, file string) error {
	draft := file + ".draft"
	defer os.Remove(draft)
	if err := os.WriteFile(draft, nil, 0o600); err != nil { // it holds webhook secrets
		return err
	}
	db, err := openFile(draft, "rw", "journal_mode(MEMORY)", "synchronous(FULL)")
	if err != nil {
		return err
	}
	if err := errors.Join(s.migrateFile(ctx, db), db.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, file); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(file)); err == nil {
		_ = folder.Sync() // not every system can
		folder.Close()
	}
	return nil
}

func (s *Store) migrateFile(ctx context.Context, db *sql.DB) error {
	var version int
	if err := db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version); err != nil || version == len(s.migrations) {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	stamp := fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d`, applicationID, len(s.migrations))
	if _, err := tx.ExecContext(ctx, strings.Join(s.migrations[max(version, 0):], ";")+";"+stamp); err != nil {
		return fmt.Errorf("migrate from schema version %d: %w", version, err)
	}
	return tx.Commit()
}

func openFile(file, mode string, pragmas ...string) (*sql.DB, error) {
	path := "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")
	query := url.Values{"_pragma": append(pragmas, "busy_timeout(10000)")}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=" + mode + "&" + query.Encode()}).String())
}
