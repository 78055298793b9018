package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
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
	sqlite3 "modernc.org/sqlite/lib"
)

// claimFile takes the lock that goes with the file, which the system releases however the process ends.
// A damaged file can be claimed only in order to replace it.
func claimFile(path string, replacing bool) (file string, unlock func() error, err error) {
	if file, err = filepath.Abs(path); err != nil {
		return "", nil, err
	}
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	if _, err := os.Stat(file + ".lock"); err != nil { // leave no lock beside somebody else's file
		_, err := readHeader(file)
		if replacing && errors.Is(err, errDamaged) {
			err = nil
		}
		if err != nil {
			return "", nil, err
		}
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", nil, err
	}
	lock := flock.New(file + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return "", nil, err
	} else if !locked {
		return "", nil, errors.New("it is in use by another hub; stop that one, or choose another file")
	}
	return file, lock.Unlock, nil
}

var errDamaged = errors.New("damaged")

type fileKind int

const (
	noFile fileKind = iota
	// A hub's file is in WAL mode. A backup is not, nor is a copy that VACUUM INTO has made.
	hubsFile
	backupFile
)

// readHeader reads the file itself, because SQLite may write to what it opens.
func readHeader(file string) (fileKind, error) {
	info, err := os.Stat(file)
	switch {
	case err == nil && !info.Mode().IsRegular():
		return noFile, errors.New("it is a folder or a device, not a file")
	case errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0:
		if wal, err := os.Stat(file + "-wal"); err == nil && wal.Size() > 0 {
			return noFile, fmt.Errorf("it is %w: the file is empty or gone, but its -wal file is there", errDamaged)
		}
		return noFile, nil
	}
	f, err := os.Open(file)
	if err != nil {
		return noFile, err
	}
	defer f.Close()
	header := make([]byte, 100)
	if _, err := io.ReadFull(f, header); err != nil || !bytes.HasPrefix(header, []byte("SQLite format 3\x00")) {
		return noFile, fmt.Errorf("it is not a SQLite database, or is %w; it was left untouched", errDamaged)
	}
	const writeVersionAt, walVersion, applicationAt = 18, 2, 68
	switch {
	case binary.BigEndian.Uint32(header[applicationAt:]) != applicationID:
		return noFile, errors.New("it is another program's SQLite database, not a hub's; it was left untouched")
	case header[writeVersionAt] == walVersion:
		return hubsFile, nil
	}
	return backupFile, nil
}

// inspect looks, read-only, for a newer schema and for damage.
func inspect(ctx context.Context, file string) error {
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
	if err == nil && version > len(sqliteDialect.migrations) {
		return newerSchema(version, sqliteDialect)
	}
	verdict := "ok"
	if err == nil && info.Size() <= fullCheckBytes {
		err = db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict)
	}
	if err == nil && verdict == "ok" {
		// Each end of the log has its event, unless the log has resumed there.
		err = db.QueryRowContext(ctx, `SELECT iif(
				(last = head OR head > $1 AND head % $2 = 0) AND (first = dropped + 1 OR first > $1 AND first % $2 = 1)
				AND (SELECT count(state) FROM wake_subscriptions) + (SELECT count(state) FROM wake_keys) >= 0,
			'ok', 'events are missing') FROM (SELECT head, dropped,
				coalesce((SELECT max(seq) FROM wake_events), dropped) AS last,
				coalesce((SELECT min(seq) FROM wake_events), head + 1) AS first FROM wake_log)`,
			leastResumption, resumptionStep).Scan(&verdict)
	}
	if code := sqliteCode(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || code == sqlite3.SQLITE_ERROR || errors.Is(err, sql.ErrNoRows) {
		verdict, err = err.Error(), nil
	}
	if err == nil && verdict != "ok" {
		return fmt.Errorf("it is %w (%s) and was left untouched", errDamaged, strings.Join(strings.Fields(verdict), " "))
	}
	return err
}

// createFile builds and fills the database under another name, so that a crash leaves a whole one or none.
func createFile(ctx context.Context, path string, fill func(*sql.Tx) error) error {
	draft, err := draftFile(ctx, path, fill)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	return moveIntoPlace(draft, path)
}

// draftFile makes a database beside path, under a name that nobody else uses. Only its owner can read it, because it
// holds webhook secrets.
func draftFile(ctx context.Context, path string, fill func(*sql.Tx) error) (draft string, err error) {
	file, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	empty, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".draft-*")
	if err != nil {
		return "", err
	}
	empty.Close()
	db, err := openFile(empty.Name(), "rw", "journal_mode(MEMORY)", "synchronous(FULL)")
	if err == nil {
		err = errors.Join(migrateFile(ctx, db, fill), db.Close())
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(empty.Name()))
	}
	return empty.Name(), nil
}

func moveIntoPlace(draft, file string) error {
	if err := os.Rename(draft, file); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(file)); err == nil {
		_ = folder.Sync() // not every system can
		folder.Close()
	}
	return nil
}

// migrateFile brings the schema up to date and, if there is anything to do, calls then in the same transaction.
func migrateFile(ctx context.Context, db *sql.DB, then func(*sql.Tx) error) error {
	migrations, version := sqliteDialect.migrations, 0
	if err := db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version); err != nil || version == len(migrations) {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	stamp := fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d`, applicationID, len(migrations))
	if _, err := tx.ExecContext(ctx, strings.Join(migrations[max(version, 0):], ";")+";"+stamp); err != nil {
		return fmt.Errorf("migrate from schema version %d: %w", version, err)
	}
	if then != nil {
		if err := then(tx); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func openFile(file, mode string, pragmas ...string) (*sql.DB, error) {
	path := "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")
	query := url.Values{"_pragma": append(pragmas, "busy_timeout(10000)")}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=" + mode + "&" + query.Encode()}).String())
}
