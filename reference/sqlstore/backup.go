package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
)

// A backup is a SQLite database of the hub's schema, whichever store it is of. Unlike a hub's own file it has no
// write-ahead log, and by that a hub knows that its log has gone backwards.

// Backup writes the store's state at one moment to a file, while any hub goes on using the store.
// It replaces an earlier backup, but no other file.
func Backup(ctx context.Context, location, file string) error {
	if kind, err := readHeader(file); err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
	} else if kind == hubsFile {
		return fmt.Errorf("%s is a hub's database, not a backup, and was left untouched", file)
	}
	return withSnapshot(ctx, location, func(from snapshot) error {
		return createFile(ctx, file, func(to *sql.Tx) error { return copyTables(ctx, from, to) })
	})
}

// Restore makes a backup the state of a store. The hub of a SQLite file has to be stopped; that file is kept, under
// the name returned. A PostgreSQL database has to be empty.
func Restore(ctx context.Context, file, location string) (kept string, err error) {
	err = withSnapshot(ctx, file, func(from snapshot) (err error) {
		if isPostgres(location) {
			return restorePostgres(ctx, from, location)
		}
		kept, err = restoreFile(ctx, from, location)
		return err
	})
	return kept, err
}

func restoreFile(ctx context.Context, from snapshot, path string) (kept string, err error) {
	if err := checkLocation(path); err != nil {
		return "", err
	}
	file, unlock, err := claimFile(path, true)
	if err != nil {
		return "", fmt.Errorf("cannot use %s: %w", path, err)
	}
	defer func() { err = errors.Join(err, unlock()) }()
	restored, err := draftFile(ctx, file, func(to *sql.Tx) error { return copyTables(ctx, from, to) })
	if err != nil {
		return "", err
	}
	defer os.Remove(restored)
	aside := file + ".replaced-" + time.Now().UTC().Format("20060102T150405.000")
	for _, suffix := range []string{"", "-wal", "-shm"} {
		switch err := os.Rename(file+suffix, aside+suffix); {
		case err == nil:
			kept = aside
		case !errors.Is(err, os.ErrNotExist):
			return kept, err
		}
	}
	return kept, moveIntoPlace(restored, file)
}

func restorePostgres(ctx context.Context, from snapshot, location string) error {
	s := &Store{}
	if err := s.openPostgres(ctx, location); err != nil {
		return err
	}
	defer s.readers.Close()
	defer s.writer.Close()
	to, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = to.Rollback() }()
	// The next write finds another server's name here, and leaves a gap in the log.
	var empty bool
	err = to.QueryRowContext(ctx, `UPDATE wake_log SET server = 'a backup' RETURNING NOT EXISTS (
		SELECT FROM wake_events UNION ALL SELECT FROM wake_subscriptions UNION ALL SELECT FROM wake_keys)`).Scan(&empty)
	if err != nil {
		return err
	} else if !empty {
		return errors.New("the PostgreSQL database holds a hub's state, and was left untouched; restore into an empty one")
	}
	if err := copyTables(ctx, from, to); err != nil {
		return err
	}
	return to.Commit()
}

// A snapshot is a store at one moment. Its schema may be older than this program's.
type snapshot struct {
	*sql.Tx
	hasHistory bool
}

// withSnapshot reads a store as it is now. It changes nothing there, and takes no lock that a hub needs.
func withSnapshot(ctx context.Context, location string, read func(snapshot) error) error {
	db, options, err := openForReading(ctx, location)
	if err != nil {
		return err
	}
	defer db.Close()
	var from snapshot
	if from.Tx, err = db.BeginTx(ctx, options); err != nil {
		return err
	}
	defer func() { _ = from.Rollback() }()
	query := `SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'wake_history'`
	if isPostgres(location) {
		query = `SELECT to_regclass('wake_history') IS NOT NULL`
	}
	if err := from.QueryRowContext(ctx, query).Scan(&from.hasHistory); err != nil {
		return err
	}
	return read(from)
}

func openForReading(ctx context.Context, location string) (*sql.DB, *sql.TxOptions, error) {
	if err := checkLocation(location); err != nil {
		return nil, nil, err
	}
	if isPostgres(location) {
		config, err := postgresConfig(location)
		if err != nil {
			return nil, nil, err
		}
		db, version := stdlib.OpenDB(*config), 0
		err = db.QueryRowContext(ctx, `SELECT version FROM wake_schema`).Scan(&version)
		if err == nil && version > len(postgresDialect.migrations) {
			err = newerSchema(version, postgresDialect)
		}
		if err != nil {
			db.Close()
			return nil, nil, fmt.Errorf("cannot read a hub's state in the PostgreSQL database %q: %s", config.Database, err.Error())
		}
		return db, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, nil
	}
	file, err := filepath.Abs(location)
	if err != nil {
		return nil, nil, err
	}
	kind, err := readHeader(file)
	if err == nil && kind == noFile {
		err = errors.New("there is no such database")
	} else if err == nil {
		err = inspect(ctx, file)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read %s: %w", location, err)
	}
	db, err := openFile(file, "ro")
	return db, nil, err
}

// tables has the columns of each table but wake_log, which are the same in both databases.
func (from snapshot) tables() map[string]string {
	tables := map[string]string{
		"wake_events":        "seq, identity, id, type, source, subject, received, json",
		"wake_subscriptions": "id, owner, token_hash, pushing, settled, revision, state",
		"wake_dead_letters":  "subscription, seq, skipped_at, skipped_by, reason, json",
		"wake_keys":          "id, token_hash, state",
	}
	if from.hasHistory {
		tables["wake_subscriptions"] += ", name, named_by"
		tables["wake_history"] = "subscription, number, entry"
	}
	return tables
}

func copyTables(ctx context.Context, from snapshot, to *sql.Tx) error {
	err := copyRows(ctx, from.Tx, to, `SELECT head, dropped, clock_ahead FROM wake_log`,
		`UPDATE wake_log SET head = $1, dropped = $2, clock_ahead = $3`)
	if err != nil {
		return err
	}
	for table, columns := range from.tables() {
		var places []string
		for i := range strings.Count(columns, ",") + 1 {
			places = append(places, fmt.Sprint("$", i+1))
		}
		insert := fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s)`, table, columns, strings.Join(places, ", "))
		if err := copyRows(ctx, from.Tx, to, `SELECT `+columns+` FROM `+table, insert); err != nil {
			return fmt.Errorf("copying %s: %w", table, err)
		}
	}
	return nil
}

func copyRows(ctx context.Context, from, to *sql.Tx, query, write string) error {
	statement, err := to.PrepareContext(ctx, write)
	if err != nil {
		return err
	}
	defer statement.Close()
	rows, err := from.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values, into := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		into[i] = &values[i]
	}
	pushing := slices.Index(columns, "pushing")
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if pushing >= 0 { // SQLite has no boolean
			values[pushing] = values[pushing] == true || values[pushing] == int64(1)
		}
		// The query above ends with ctx. Watching it for each row too would double the time.
		if _, err := statement.ExecContext(context.WithoutCancel(ctx), values...); err != nil {
			return err
		}
	}
	return rows.Err()
}
