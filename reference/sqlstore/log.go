package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

const (
	// indexedBytes of a type, source or subject are indexed; PostgreSQL refuses long index entries.
	indexedBytes = 256
	// maxIndexValues is how many values a prefix may stand for before a plain scan is the cheaper way.
	maxIndexValues = 2000
	trimChunk      = 2000
)

// indexKeys are the expressions that the schema indexes.
var indexKeys = map[hub.Attribute]string{
	hub.ByType:    "substr(type, 1, 256)",
	hub.BySource:  "substr(source, 1, 256)",
	hub.BySubject: "substr(subject, 1, 256)",
}

// Bounds implements [hub.Store].
func (s *Store) Bounds(ctx context.Context) (dropped, head hub.Seq, err error) {
	err = s.readRow(ctx, `SELECT dropped, head FROM wake_log`, nil, (*int64)(&dropped), (*int64)(&head))
	if s.cluster == nil { // a commit shows in the file a moment before it does in the tail
		head = max(dropped, min(head, s.tail.newest()))
	}
	return dropped, head, err
}

const briefColumns = `seq, id, type, source, subject, received`

func scanEvent(rows *sql.Rows, withJSON bool) (e hub.Event, err error) {
	var subject sql.NullString
	var received int64
	into := []any{(*int64)(&e.Seq), &e.ID, &e.Type, &e.Source, &subject, &received, &e.JSON}
	if !withJSON {
		into = into[:len(into)-1]
	}
	err = rows.Scan(into...)
	e.Subject, e.Received = subject.String, time.Unix(0, received).UTC()
	return e, err
}

func sizeOf(e hub.Event) int { return len(e.JSON) + len(e.ID) + len(e.Source) + len(e.Subject) }

// readEvents also reports whether it stopped at hub.BatchBytes.
func (s *Store) readEvents(ctx context.Context, withJSON bool, rest string, args ...any) (events []hub.Event, cut bool, err error) {
	query := `SELECT ` + briefColumns + ` FROM wake_events WHERE ` + rest
	if withJSON {
		query = s.withinBatch(`SELECT ` + briefColumns + `, json FROM wake_events WHERE ` + rest)
	}
	size := readSize{bulk: s.bulk}
	defer size.end()
	err = s.read(ctx, query, args, func(rows *sql.Rows) error {
		e, err := scanEvent(rows, withJSON)
		events = append(events, e)
		if cut = size.add(sizeOf(e)); cut && err == nil {
			return errEnough
		}
		return err
	})
	return events, cut, err
}

// Events implements [hub.Store].
func (s *Store) Events(ctx context.Context, seqs []hub.Seq) ([]hub.Event, error) {
	events, _, err := s.readEventsAt(ctx, true, seqs)
	return events, err
}

func (s *Store) readEventsAt(ctx context.Context, withJSON bool, seqs []hub.Seq) ([]hub.Event, bool, error) {
	if len(seqs) == 0 {
		return nil, false, nil
	}
	list, err := json.Marshal(seqs)
	if err != nil {
		return nil, false, err
	}
	return s.readEvents(ctx, withJSON, s.inSeqs+` ORDER BY seq`, string(list))
}

// Scan implements [hub.Store].
func (s *Store) Scan(ctx context.Context, q hub.Query) (hub.Batch, error) {
	q.Limit = max(q.Limit, 1)
	if s.cluster == nil {
		if batch, complete := s.tail.scan(q); complete {
			return batch, nil
		}
	}
	_, head, err := s.Bounds(ctx)
	batch := hub.Batch{Through: head, Head: head}
	if err != nil || q.After >= head {
		return batch, err
	}
	seqs, indexed, err := s.lookUp(ctx, q, head)
	if err != nil {
		return batch, err
	}
	cut := false
	if indexed {
		if batch.Events, cut, err = s.readEventsAt(ctx, q.JSON, seqs); len(seqs) == q.Limit {
			batch.Through = seqs[q.Limit-1]
		}
	} else {
		// SQLite would plan the query anew at each run if its limit were a bare parameter.
		const inOrder = `seq > $1 AND seq <= $2 ORDER BY seq LIMIT CAST($3 AS bigint)`
		batch.Events, cut, err = s.readEvents(ctx, q.JSON, inOrder, q.After, head, q.Limit)
	}
	if n := len(batch.Events); cut || n == q.Limit {
		batch.Through = batch.Events[n-1].Seq
	}
	return batch, err
}

// lookUp finds the query's events by an index, unless it has none or its patterns match too many values.
func (s *Store) lookUp(ctx context.Context, q hub.Query, head hub.Seq) (seqs []hub.Seq, indexed bool, err error) {
	key, indexed := indexKeys[q.By]
	if !indexed {
		return nil, false, nil
	}
	onIndex := strings.NewReplacer("{key}", key, "{column}", string(q.By))
	values := []string{}
	for _, pattern := range q.Patterns {
		text, isPrefix := strings.CutSuffix(pattern, "*")
		from := []byte(text[:min(len(text), indexedBytes)])
		if !isPrefix {
			values = append(values, hex.EncodeToString(from))
			continue
		}
		// Each step jumps to the next value in the index, however many events lie between. UTF-8 has no byte 0xff.
		err := s.read(ctx, onIndex.Replace(`WITH RECURSIVE found(value, n) AS (
				SELECT (SELECT {key} FROM wake_events WHERE {column} IS NOT NULL AND {key} >= $1 AND {key} < $2 ORDER BY 1 LIMIT 1), 0
				UNION ALL
				SELECT (SELECT {key} FROM wake_events WHERE {column} IS NOT NULL AND {key} > value AND {key} < $2 ORDER BY 1 LIMIT 1), n + 1
				FROM found WHERE value IS NOT NULL AND n < $3
			) SELECT value FROM found WHERE value IS NOT NULL`),
			[]any{from, []byte(string(from) + "\xff"), maxIndexValues}, func(rows *sql.Rows) error {
				var value []byte
				err := rows.Scan(&value)
				values = append(values, hex.EncodeToString(value))
				return err
			})
		if err != nil || len(values) > maxIndexValues {
			return nil, false, err
		}
	}
	list, err := json.Marshal(values)
	if err != nil {
		return nil, false, err
	}
	err = s.read(ctx, onIndex.Replace(s.nextByValue), []any{string(list), q.After, head, q.Limit}, func(rows *sql.Rows) error {
		seqs = append(seqs, 0)
		return rows.Scan((*int64)(&seqs[len(seqs)-1]))
	})
	return seqs, true, err
}

// Trim implements [hub.Store]. It works in chunks, between which other writes get their turn.
func (s *Store) Trim(ctx context.Context, before time.Time) error {
	for {
		var count int
		err := s.write(ctx, func(t *transaction) error {
			var through int64
			err := t.row(`WITH chunk AS (
					SELECT seq, received FROM wake_events
					WHERE seq > (SELECT dropped FROM wake_log)
						AND seq <= coalesce((SELECT min(settled) FROM wake_subscriptions), $1)
					ORDER BY seq LIMIT $2)
				SELECT count(*), coalesce(max(seq), 0) FROM chunk
				WHERE seq < coalesce((SELECT min(seq) FROM chunk WHERE received >= $3), $1 + 1)`,
				[]any{int64(t.head), trimChunk, before.UnixNano()}, &count, &through)
			if err != nil || count == 0 {
				return err
			}
			s.tail.forget()
			t.added = nil
			if _, err := t.exec(`DELETE FROM wake_events WHERE seq <= $1`, through); err != nil {
				return err
			}
			_, err = t.exec(`UPDATE wake_log SET dropped = $1`, through)
			return err
		})
		if err != nil || count < trimChunk {
			return err
		}
	}
}

// Count returns how many events the log holds.
func (s *Store) Count(ctx context.Context) (count int64, err error) {
	// Only a log with a gap has to be counted.
	err = s.readRow(ctx, `SELECT CASE WHEN head < $1 THEN head - dropped ELSE (SELECT count(*) FROM wake_events) END
		FROM wake_log`, []any{leastResumption}, &count)
	return count, err
}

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
			a.Event = e // an earlier try may have found it to be a repeat
			return s.insertIfRoom(t, a)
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

// insertIfRoom knows a repeat on a full disk too.
func (s *Store) insertIfRoom(t *transaction, a *arrival) error {
	full := s.roomToGrow(t, len(a.JSON))
	if full == nil {
		return t.insert(a)
	}
	a.Seq, a.added = 0, false
	if err := t.findEarlier(a); err != nil || a.Seq != 0 {
		return err
	}
	return full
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
	t.added = append(t.added, asRead(a.Event))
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
