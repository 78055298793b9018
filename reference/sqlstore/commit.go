package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

const (
	// maxGroup is how many writes share a commit.
	maxGroup = 256
	// linger is how long a commit waits for the writers that were busy a moment ago.
	linger = time.Millisecond
)

// errStale says that another replica changed a subscription first.
var errStale = errors.New("the subscription has changed")

// A job is one write. It may return hub.ErrNotFound, hub.ErrFull, hub.ErrNameTaken or errStale if it has written
// nothing; any other error fails its whole group.
type job struct {
	ctx  context.Context
	run  func(*transaction) error
	err  error
	done chan struct{}
}

type transaction struct {
	*session
	ctx     context.Context
	head    hub.Seq
	changes []hub.Change
	// added are the events that SQLite has taken, for the tail.
	added []hub.Event
	// arrivals are inserted together, at the end.
	arrivals     []*arrival
	arrivedBytes int
	// found is the log as PostgreSQL had it, and resumed where it goes on if the transaction has left a gap.
	found   logState
	resumed hub.Seq
	// onFullDisk is set for the second try of a group that the disk had no room for.
	onFullDisk bool
}

// A session is the connection that writes.
type session struct {
	conn *sql.Conn
	statements
}

// write returns once the job's transaction is synced or has failed.
func (s *Store) write(ctx context.Context, run func(*transaction) error) error {
	j := &job{ctx: ctx, run: run, done: make(chan struct{})}
	select {
	case s.jobs <- j:
	case <-s.closing.Done():
		return errClosed
	}
	select {
	case <-j.done:
		return j.err
	case <-s.closing.Done():
		return errClosed
	}
}

// touch commits nothing but what each transaction does as it starts.
func (s *Store) touch(ctx context.Context) error {
	return s.write(ctx, func(*transaction) error { return nil })
}

func (s *Store) commitJobs() {
	var t transaction
	defer t.disconnect()
	for busy := 0; ; {
		var group []*job
		select {
		case first := <-s.jobs:
			group = append(group, first)
		case <-s.closing.Done():
			return
		}
		err := s.commit(&t, &group, busy, false)
		if s.isFull(err) && s.useReserve() {
			err = s.commit(&t, &group, 0, true)
		}
		busy = len(group) + len(s.jobs)
		if err == nil && s.cluster != nil {
			s.reserve.spent.Store(false)
			s.afterClusterCommit(&t)
		}
		if err == nil {
			s.notify(t.changes...)
		} else if s.isFull(err) {
			err = fmt.Errorf("%w: %w", hub.ErrFull, err)
		}
		for _, j := range group {
			if err != nil {
				j.err = err
			}
			close(j.done)
		}
	}
}

// commit runs the group in one transaction, and adds to it whatever is queued meanwhile. Under load SQLite
// lingers until most of the busy writers are back, since a commit costs as much as many appends. A lone writer never waits.
func (s *Store) commit(t *transaction, group *[]*job, busy int, onFullDisk bool) (err error) {
	ctx, cancel := s.limit(context.Background())
	defer cancel()
	*t = transaction{session: t.session, ctx: ctx, onFullDisk: onFullDisk}
	defer func() {
		if err != nil {
			t.disconnect() // which also rolls back
		}
	}()
	if err := s.start(t); err != nil {
		t.disconnect() // the connection may have died while it was idle
		if err := s.start(t); err != nil {
			return err
		}
	}
	head, lingered := t.head, time.After(linger)
	for i := 0; i < len(*group); i++ {
		j := (*group)[i]
		if j.err = j.ctx.Err(); j.err == nil {
			if j.err = j.run(t); j.err != nil && !wroteNothing(j.err) {
				return j.err
			}
		}
		if len(s.jobs) > 0 && len(*group) < maxGroup {
			*group = append(*group, <-s.jobs)
		} else if s.cluster == nil && len(*group) < min(busy*3/4, maxGroup) {
			select {
			case next := <-s.jobs:
				*group = append(*group, next)
			case <-lingered:
			}
		}
	}
	return s.finish(t, head)
}

func wroteNothing(err error) bool {
	return errors.Is(err, hub.ErrNotFound) || errors.Is(err, hub.ErrFull) || errors.Is(err, hub.ErrNameTaken) ||
		errors.Is(err, errStale)
}

func (s *Store) finish(t *transaction, headBefore hub.Seq) error {
	err := t.insertArrivals()
	if t.head != headBefore {
		t.changes = append(t.changes, hub.Change{Head: t.head})
	}
	switch {
	case err != nil:
	case s.cluster != nil && len(t.changes) > 0:
		_, err = t.exec(`WITH moved AS (UPDATE wake_log SET head = $1 WHERE head < $1)
			SELECT pg_notify($2, payload) FROM unnest($3::text[]) AS payload`,
			t.head, s.cluster.channel, s.cluster.announceAll(t.changes))
	case t.head != headBefore:
		_, err = t.exec(`UPDATE wake_log SET head = $1`, t.head)
	}
	if err != nil {
		return err
	}
	s.cache.bypass(t.changes)
	defer s.cache.bypass(nil)
	if _, err = t.exec(`COMMIT`); err == nil {
		s.tail.extend(t.head, t.added)
	}
	return err
}

func (s *Store) start(t *transaction) error {
	if t.session == nil {
		conn, err := s.writer.Conn(t.ctx)
		if err != nil {
			return err
		}
		t.session = &session{conn: conn, statements: statements{on: conn}}
	}
	if _, err := t.exec(s.begin); err != nil {
		return err
	}
	if s.cluster != nil {
		return s.lockCluster(t)
	}
	return t.row(`SELECT head FROM wake_log`, nil, &t.head)
}

func (t *transaction) disconnect() {
	if t.session != nil {
		t.close()
		_ = t.conn.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
		t.session = nil
	}
}

// exec reports whether the statement changed a row.
func (t *transaction) exec(query string, args ...any) (bool, error) {
	statement, err := t.prepared(t.ctx, query)
	if err != nil {
		return false, err
	}
	result, err := statement.ExecContext(t.ctx, args...)
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed > 0, err
}

// execOr returns otherwise if the statement changed no row.
func (t *transaction) execOr(otherwise error, query string, args ...any) error {
	changed, err := t.exec(query, args...)
	if err == nil && !changed {
		return otherwise
	}
	return err
}

func (t *transaction) row(query string, args []any, into ...any) error {
	return t.queryRow(t.ctx, query, args, into...)
}
