package sqlstore

import (
	"context"
	"crypto/rand"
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

// Text that clients choose is bytea, because text and jsonb refuse U+0000.
var postgresDialect = dialect{
	migrations: []string{`
		CREATE TABLE wake_schema (version integer NOT NULL);
		INSERT INTO wake_schema VALUES (0);
		CREATE TABLE wake_log (
			one boolean PRIMARY KEY DEFAULT true CHECK (one), head bigint NOT NULL, dropped bigint NOT NULL, clock_ahead bigint NOT NULL);
		INSERT INTO wake_log VALUES (true, 0, 0, 0);
		CREATE TABLE wake_events (
			seq bigint PRIMARY KEY, identity bytea NOT NULL UNIQUE, id bytea NOT NULL, type bytea NOT NULL,
			source bytea NOT NULL, subject bytea, received bigint NOT NULL, json bytea NOT NULL);
		CREATE INDEX wake_events_type ON wake_events (substr(type, 1, 256), seq);
		CREATE INDEX wake_events_source ON wake_events (substr(source, 1, 256), seq);
		CREATE INDEX wake_events_subject ON wake_events (substr(subject, 1, 256), seq) WHERE subject IS NOT NULL;
		CREATE TABLE wake_subscriptions (
			id text COLLATE "C" PRIMARY KEY, owner text NOT NULL, token_hash text NOT NULL, pushing boolean NOT NULL,
			settled bigint NOT NULL, revision bigint NOT NULL, state bytea NOT NULL);
		CREATE INDEX wake_subscriptions_owner ON wake_subscriptions (owner, id);
		CREATE INDEX wake_subscriptions_token ON wake_subscriptions (token_hash);
		CREATE TABLE wake_dead_letters (
			subscription text NOT NULL, seq bigint NOT NULL, skipped_at bigint NOT NULL, skipped_by text NOT NULL,
			reason bytea, json bytea NOT NULL, PRIMARY KEY (subscription, seq));
		CREATE TABLE wake_keys (id text COLLATE "C" PRIMARY KEY, token_hash text NOT NULL UNIQUE, state bytea NOT NULL);`,
	},
	begin:   `BEGIN ISOLATION LEVEL READ COMMITTED`,
	lockLog: `SELECT head FROM wake_log FOR UPDATE`,
	inSeqs:  `seq = ANY (translate($1, '[]', '{}')::bigint[])`,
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
		return context.WithTimeout(context.WithoutCancel(ctx), postgresTimeout)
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

func (s *Store) openPostgres(ctx context.Context, location string) error {
	config, err := pgx.ParseConfig(location)
	if err != nil { // its text may quote the password
		return errors.New("the PostgreSQL URL cannot be read, or names a file that is missing; it should look like postgres://user:password@host:5432/database")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "wake hub"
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
