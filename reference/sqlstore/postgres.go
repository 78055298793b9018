package sqlstore

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/wakespec/wakespec/reference/hub"
)

const (
	postgresReaders = 10
	postgresTimeout = 15 * time.Second
	// lockClass marks our advisory locks.
	lockClass = applicationID
)

//go:embed migrations/postgres_1.sql
var postgresMigration1 string

//go:embed migrations/postgres_2.sql
var postgresMigration2 string

//go:embed migrations/postgres_3.sql
var postgresMigration3 string

var postgresDialect = dialect{
	migrations: []string{postgresMigration1, postgresMigration2, postgresMigration3},
	begin:      `BEGIN ISOLATION LEVEL READ COMMITTED`,
	inSeqs:     `seq = ANY (translate($1, '[]', '{}')::bigint[])`,
	// Ranges, not {key} = value: with that the planner may walk the whole log in search of a rare value.
	nextByValue: `SELECT seq FROM (SELECT DISTINCT decode(jsonb_array_elements_text($1::text::jsonb), 'hex') AS value) wanted, LATERAL (
			SELECT seq FROM wake_events
			WHERE {column} IS NOT NULL AND ({key}, seq) > (value, $2) AND {key} <= value ORDER BY {key}, seq LIMIT $4
		) next WHERE seq <= $3 ORDER BY seq LIMIT $4`,
	withinBatch: func(query string) string {
		columns, _, _ := strings.Cut(query, " FROM ")
		return fmt.Sprintf(`%s FROM (SELECT *, sum(length(json)) OVER (ORDER BY seq) - length(json) AS earlier FROM (%s) chosen) sized
			WHERE earlier < %d ORDER BY seq`, columns, query, hub.BatchBytes)
	},
	limit: func(ctx context.Context) (context.Context, context.CancelFunc) {
		timeout := postgresTimeout
		if deadline, has := ctx.Deadline(); has {
			timeout = min(timeout, time.Until(deadline))
		}
		return context.WithTimeout(context.WithoutCancel(ctx), timeout)
	},
	isFull: func(err error) bool { return postgresCode(err) == "53100" },
}

// sessionSettings keep plans that were made on an empty table good on a large one, make a commit
// mean synced, and take the write lock from a replica that froze while it held it.
const sessionSettings = `SET enable_bitmapscan = off; SET random_page_cost = 1; SET enable_seqscan = off; SET jit = off;
	SET idle_in_transaction_session_timeout = '10s';
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

func postgresCode(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

func postgresConfig(location string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(location)
	if err != nil { // its text may quote the password
		return nil, errors.New("the PostgreSQL URL cannot be read, or names a file that is missing; " +
			"it should look like postgres://user:password@host:5432/database")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 5*time.Second)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "wake hub")
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	return config, nil
}

func (s *Store) openPostgres(ctx context.Context, location string) error {
	config, err := postgresConfig(location)
	if err != nil {
		return err
	}
	s.dialect, s.cluster = postgresDialect, &cluster{config: config, replica: rand.Text()}
	if err := s.migrateDatabase(ctx); err != nil {
		return fmt.Errorf("cannot use the PostgreSQL database %q: %w", config.Database, err)
	}
	settings := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sessionSettings)
		return err
	})
	s.readers, s.writer = stdlib.OpenDB(*config, settings), stdlib.OpenDB(*config, settings)
	s.readers.SetMaxOpenConns(postgresReaders)
	s.readers.SetMaxIdleConns(postgresReaders)
	return nil
}

func (s *Store) migrateDatabase(ctx context.Context) error {
	conn, err := pgx.ConnectConfig(ctx, s.cluster.config)
	if err != nil {
		return errors.New(err.Error()) // as text, so that nobody takes it for a failure to reach a hub
	}
	defer conn.Close(ctx)
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// Replicas may start together.
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1, 0)`, lockClass); err != nil {
			return err
		}
		exists, version := false, 0
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'wake_schema' AND schemaname = current_schema())`).Scan(&exists)
		if err == nil && exists {
			err = tx.QueryRow(ctx, `SELECT version FROM wake_schema`).Scan(&version)
		}
		if err == nil && version > len(s.migrations) {
			return newerSchema(version, s.dialect)
		}
		if err == nil && version < len(s.migrations) {
			_, err = tx.Exec(ctx, fmt.Sprintf(`%s; UPDATE wake_schema SET version = %d`, strings.Join(s.migrations[max(version, 0):], ";"), len(s.migrations)))
		}
		if err == nil {
			// Hubs in different schemas of one database must not hear each other.
			err = tx.QueryRow(ctx, `SELECT tableoid::integer, 'wake_' || tableoid FROM wake_log`).Scan(&s.cluster.lockKey, &s.cluster.channel)
		}
		if code := postgresCode(err); code == "42P07" || code == "42703" || code == "42P01" || errors.Is(err, pgx.ErrNoRows) {
			return fmt.Errorf("its wake_ tables are another program's or damaged, and were left untouched: %w", err)
		}
		return err
	})
}
