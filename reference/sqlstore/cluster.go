package sqlstore

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

const (
	pollEvery = 500 * time.Millisecond
	// A replica that has not heard its own heartbeat for deafAfter polls instead, and after reconnectAfter listens afresh.
	deafAfter      = 3 * time.Second
	reconnectAfter = 10 * time.Second
	// maxAnnounced changes fit well within the 8000 bytes of a notification.
	maxAnnounced = 40
)

// cluster is how the replicas on one PostgreSQL database hear of each other's changes.
type cluster struct {
	config           *pgx.ConnConfig
	replica, channel string
	lockKey          int32
	// heard is when the last notification came, or nil while there is no connection for them.
	heard atomic.Pointer[time.Time]
	// seen is the highest head that was committed, and resumed the latest end of a gap in the log.
	seen, resumed atomic.Int64
}

// An announcement is the payload of a notification. One with no changes is a heartbeat.
type announcement struct {
	Format  int          `json:"format"`
	From    string       `json:"from"`
	Changes []hub.Change `json:"changes,omitempty"`
}

const announcementFormat = 1

func (c *cluster) announce(changes []hub.Change) string {
	payload, _ := json.Marshal(announcement{announcementFormat, c.replica, changes}) // plain fields always encode
	return string(payload)
}

func (c *cluster) announceAll(changes []hub.Change) (payloads []string) {
	for some := range slices.Chunk(changes, maxAnnounced) {
		payloads = append(payloads, c.announce(some))
	}
	return payloads
}

func (s *Store) listen() {
	for failing := false; ; failing = true {
		connected, err := s.relay(s.closing)
		s.cluster.heard.Store(nil)
		if s.closing.Err() == nil && (connected || !failing) {
			s.options.Logger.Warn("not hearing from PostgreSQL; polling until it is back", "error", err)
		}
		if !delay.Sleep(s.closing, pollEvery) {
			return
		}
	}
}

// relay passes on notifications for as long as its connection lasts.
func (s *Store) relay(ctx context.Context) (connected bool, err error) {
	conn, err := s.cluster.connect(ctx, `LISTEN `+pgx.Identifier{s.cluster.channel}.Sanitize())
	if err != nil {
		return false, err
	}
	defer hangUp(conn)
	s.notify(hub.Change{Unknown: true})
	for {
		waiting, cancel := context.WithTimeout(ctx, reconnectAfter)
		notification, err := conn.WaitForNotification(waiting)
		cancel()
		if err != nil {
			return true, err
		}
		s.cluster.heard.Store(new(time.Now()))
		var a announcement
		if json.Unmarshal([]byte(notification.Payload), &a) != nil || a.Format != announcementFormat {
			s.notify(hub.Change{Unknown: true})
		} else if a.From != s.cluster.replica {
			s.notify(a.Changes...)
		}
	}
}

// poll follows the database's clock and head, sends the heartbeat, and stands in for notifications that do not come.
func (s *Store) poll() {
	for delay.Sleep(s.closing, pollEvery) {
		var log logState
		err := s.readRow(s.closing, `SELECT `+logStateColumns+` FROM wake_log, pg_notify($1, $2)`,
			[]any{s.cluster.channel, s.cluster.announce(nil)}, s.cluster.reading(&log)...)
		switch {
		case err != nil || s.readClock(s.closing) != nil: // while the database is away, held waits are left in peace
		case log.mayBeRewound():
			_ = s.touch(s.closing) // or the next poll does
		default:
			s.follow(log.head, log.resumed)
			heard := s.cluster.heard.Load()
			s.notify(hub.Change{Head: log.head, Unknown: heard == nil || time.Since(*heard) > deafAfter})
		}
	}
}

// Lead implements [hub.Store]. On PostgreSQL the leader holds an advisory lock, which ends with its connection.
func (s *Store) Lead(ctx context.Context, lead func(context.Context)) error {
	if s.cluster == nil {
		lead(ctx)
		return nil
	}
	// The timeout frees the lock of a leader whose machine vanished.
	conn, err := s.cluster.connect(ctx, `SELECT set_config(name, '15s', false) FROM pg_settings WHERE name = 'idle_session_timeout'`)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	holdsLock := func(ctx context.Context, query string, args ...any) (held bool, err error) {
		ctx, cancel := context.WithTimeout(ctx, reconnectAfter)
		defer cancel()
		err = conn.QueryRow(ctx, query, args...).Scan(&held)
		return held, err
	}
	for {
		if held, err := holdsLock(ctx, `SELECT pg_try_advisory_lock($1, $2)`, lockClass, s.cluster.lockKey); err != nil {
			return err
		} else if held {
			break
		}
		delay.Sleep(ctx, pollEvery)
	}
	leading, resign := context.WithCancel(ctx)
	lost := make(chan error, 1)
	go func() {
		defer resign()
		var err error
		for err == nil && delay.Sleep(leading, pollEvery) {
			_, err = holdsLock(context.WithoutCancel(leading), `SELECT true`)
		}
		lost <- err
	}()
	lead(leading)
	resign()
	return <-lost
}

func (c *cluster) connect(ctx context.Context, setUp string) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, postgresTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, c.config)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, setUp); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn.Close(ctx)
}
