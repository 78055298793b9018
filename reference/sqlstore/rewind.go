package sqlstore

import (
	"context"
	"errors"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// A log goes backwards when a backup is restored, or a standby that lagged takes over. Nobody knows how far the lost
// log had got, and a client may still hold one of its positions. So the log goes on from the time in microseconds,
// which is above every position ever given: a count of events, or an earlier such time plus far fewer events than
// microseconds have passed.

const (
	// Each position at which a log resumes is above leastResumption, and a multiple of resumptionStep.
	leastResumption = 1_000_000_000_000_000
	resumptionStep  = 1000
)

func resumptionAfter(head hub.Seq) hub.Seq {
	from := max(head, hub.Seq(time.Now().UnixMicro()), leastResumption)
	return (from/resumptionStep + 1) * resumptionStep
}

// resumeCopy is for a SQLite file that is a backup.
func (s *Store) resumeCopy(ctx context.Context, file string) (err error) {
	db, err := openFile(file, "rw", "synchronous(FULL)")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	var head hub.Seq
	if err := db.QueryRowContext(ctx, `SELECT head FROM wake_log`).Scan(&head); err != nil {
		return err
	}
	resumption := resumptionAfter(head)
	if _, err := db.ExecContext(ctx, `UPDATE wake_log SET head = $1`, int64(resumption)); err != nil {
		return err
	}
	s.options.Logger.Warn("the database was restored from a backup: later events are lost, and keys that were "+
		"revoked since work again; new positions leave a gap", "last", head, "resumed", resumption)
	return nil
}

// thisServer differs after a failover, a restore of any kind and, since that can hide one, a restart.
const thisServer = `extract(epoch FROM pg_postmaster_start_time()) || '/' || pg_relation_filenode('wake_log')`

const logStateColumns = `head, resumed, server = '', server <> ` + thisServer

// logState is the row of wake_log on PostgreSQL.
type logState struct {
	head, resumed hub.Seq
	// unclaimed says that no server has written yet, and moved that this one is not the last that did.
	unclaimed, moved bool
	// seen is the highest head that this replica knew of before it read the row.
	seen hub.Seq
}

// reading returns where logStateColumns go.
func (c *cluster) reading(state *logState) []any {
	state.seen = hub.Seq(c.seen.Load())
	return []any{&state.head, &state.resumed, &state.unclaimed, &state.moved}
}

func (l logState) mayBeRewound() bool { return l.moved && !l.unclaimed || l.head < l.seen }

// lockCluster takes the write lock, and leaves a gap in a log that may have gone backwards.
func (s *Store) lockCluster(t *transaction) error {
	err := t.row(`SELECT `+logStateColumns+` FROM wake_log FOR UPDATE`, nil, s.cluster.reading(&t.found)...)
	t.head = t.found.head
	if err != nil || !t.found.moved && !t.found.mayBeRewound() {
		return err
	}
	resumed := t.found.resumed
	if t.found.mayBeRewound() {
		t.head = resumptionAfter(max(t.head, t.found.seen))
		resumed = t.head
	}
	_, err = t.exec(`UPDATE wake_log SET head = $1, resumed = $2, server = `+thisServer, t.head, resumed)
	t.resumed = resumed
	return err
}

// afterClusterCommit tells of a gap that the transaction has left.
func (s *Store) afterClusterCommit(t *transaction) {
	switch found := t.found; {
	case found.head < found.seen:
		s.options.Logger.Error("the log has gone backwards, as after a failover to a standby that lagged: "+
			"later events and changes are lost; new positions leave a gap",
			"last", found.head, "was", found.seen, "resumed", t.resumed)
	case found.mayBeRewound():
		s.options.Logger.Warn("PostgreSQL was restarted, restored or failed over; in case it has lost events, "+
			"new positions leave a gap", "last", found.head, "resumed", t.resumed)
	}
	s.follow(t.head, max(t.resumed, t.found.resumed))
}

// follow notes what has been committed, by whichever replica.
func (s *Store) follow(head, resumed hub.Seq) {
	raise(&s.cluster.seen, int64(head))
	if raise(&s.cluster.resumed, int64(resumed)) {
		s.notify(hub.Change{Head: head, Unknown: true, Rewound: true})
	}
}
