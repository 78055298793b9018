package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"

	"github.com/wakespec/wakespec/reference/hub"
)

// An arrival is an event on its way into the log.
type arrival struct {
	hub.Event
	identity []byte
	added    bool
}

// identity is a short key that is the same only for the same source and id. It keeps their
// order where it can, so that ids which grow touch one page of the index.
func identity(e hub.Event) []byte {
	key := append(append(binary.AppendUvarint(make([]byte, 0, 64), uint64(len(e.Source))+1), e.Source...), e.ID...)
	if len(key) <= indexedBytes {
		return key
	}
	sum := sha256.Sum256(key)
	return append([]byte{0}, sum[:]...)
}

// Append implements [hub.Store].
func (s *Store) Append(ctx context.Context, e hub.Event) (hub.Event, bool, error) {
	a := &arrival{Event: e, identity: identity(e)}
	err := s.write(ctx, func(t *transaction) error {
		if s.cluster == nil {
			return t.insert(a)
		}
		t.arrivals, t.arrivedBytes = append(t.arrivals, a), t.arrivedBytes+len(e.JSON)
		if t.arrivedBytes < hub.BatchBytes {
			return nil
		}
		return t.insertArrivals()
	})
	if err != nil {
		return hub.Event{}, false, err
	}
	return a.Event, a.added, nil
}

// insert is for SQLite, where a statement is a function call.
func (t *transaction) insert(a *arrival) (err error) {
	var subject any // NULL, which is not indexed
	if a.Subject != "" {
		subject = []byte(a.Subject)
	}
	a.added, err = t.exec(`INSERT INTO wake_events (seq, identity, id, type, source, subject, received, json)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (identity) DO NOTHING`,
		int64(t.head+1), a.identity, []byte(a.ID), []byte(a.Type), []byte(a.Source), subject, a.Received.UnixNano(), a.JSON)
	if err != nil {
		return err
	}
	if !a.added {
		return t.findEarlier(a)
	}
	t.head++
	a.Seq = t.head
	return nil
}

// insertArrivals is for PostgreSQL, where a statement is a round trip for which every other replica waits.
func (t *transaction) insertArrivals() error {
	arrivals := t.arrivals
	if t.arrivals, t.arrivedBytes = nil, 0; len(arrivals) == 0 {
		return nil
	}
	var identities, ids, types, sources, subjects, bodies [][]byte
	var received []int64
	firstWith := map[string]*arrival{}
	for _, a := range arrivals {
		if firstWith[string(a.identity)] != nil {
			continue
		}
		firstWith[string(a.identity)] = a
		identities, ids, types = append(identities, a.identity), append(ids, []byte(a.ID)), append(types, []byte(a.Type))
		sources, subjects, bodies = append(sources, []byte(a.Source)), append(subjects, []byte(a.Subject)), append(bodies, a.JSON)
		received = append(received, a.Received.UnixNano())
	}
	err := t.query(t.ctx, `INSERT INTO wake_events (seq, identity, id, type, source, subject, received, json)
		SELECT $1::bigint + row_number() OVER (ORDER BY n), identity, id, type, source, nullif(subject, ''), received, json
		FROM unnest($2::bytea[], $3::bytea[], $4::bytea[], $5::bytea[], $6::bytea[], $7::bigint[], $8::bytea[])
			WITH ORDINALITY AS given (identity, id, type, source, subject, received, json, n)
		WHERE (SELECT seq FROM wake_events WHERE identity = given.identity) IS NULL
		RETURNING identity, seq`,
		[]any{t.head, identities, ids, types, sources, subjects, received, bodies}, func(rows *sql.Rows) error {
			var key string
			var seq hub.Seq
			if err := rows.Scan(&key, &seq); err != nil {
				return err
			}
			firstWith[key].Seq, firstWith[key].added, t.head = seq, true, max(t.head, seq)
			return nil
		})
	for _, a := range arrivals {
		if err == nil && !a.added {
			err = t.findEarlier(a)
		}
	}
	return err
}

// findEarlier replaces a repeat with the event that came first.
func (t *transaction) findEarlier(a *arrival) error {
	return t.query(t.ctx, `SELECT `+briefColumns+` FROM wake_events WHERE identity = $1`, []any{a.identity}, func(rows *sql.Rows) (err error) {
		a.Event, err = scanEvent(rows, false)
		return err
	})
}
