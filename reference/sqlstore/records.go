package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// file writes the dead letters and the entries that changes have handed over.
func (t *transaction) file(s *hub.Subscription) error {
	for _, l := range s.Skipped {
		_, err := t.exec(`INSERT INTO wake_dead_letters (subscription, seq, skipped_at, skipped_by, reason, json)
			VALUES ($1, $2, $3, $4, $5, $6)`, s.ID, l.Event.Seq, l.SkippedAt.UnixNano(), l.By, []byte(l.Reason), l.Event.JSON)
		if err != nil {
			return err
		}
	}
	for _, seq := range s.Resolved {
		if _, err := t.exec(`DELETE FROM wake_dead_letters WHERE subscription = $1 AND seq = $2`, s.ID, seq); err != nil {
			return err
		}
	}
	for _, entry := range s.Written {
		if err := t.fileEntry(s.ID, entry); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) fileEntry(id string, entry hub.Entry) error {
	text, err := encode(entry.Entry)
	if err == nil {
		_, err = t.exec(`INSERT INTO wake_history (subscription, number, entry) VALUES ($1, $2, $3)`, id, entry.Number, text)
	}
	if old := entry.Number - hub.HistoryKept; err == nil && old > 0 {
		_, err = t.exec(`DELETE FROM wake_history WHERE subscription = $1 AND number <= $2`, id, old)
	}
	return err
}

// History implements [hub.ExtendedStore].
func (s *Store) History(ctx context.Context, id string, below int64, limit int) (page []hub.Entry, err error) {
	const query = `SELECT number, entry FROM wake_history WHERE subscription = $1 AND number < $2
		ORDER BY number DESC LIMIT $3`
	err = s.read(ctx, query, []any{id, below, limit}, func(rows *sql.Rows) error {
		var entry hub.Entry
		var text []byte
		if err := rows.Scan(&entry.Number, &text); err != nil {
			return err
		}
		err := json.Unmarshal(text, &entry.Entry)
		page = append(page, entry)
		return err
	})
	return page, err
}

// DeadLetters implements [hub.Store].
func (s *Store) DeadLetters(ctx context.Context, id string, after hub.Seq, limit int) (letters []hub.DeadLetter, err error) {
	query := s.withinBatch(`SELECT seq, skipped_at, skipped_by, reason, json FROM wake_dead_letters
		WHERE subscription = $1 AND seq > $2 ORDER BY seq LIMIT $3`)
	size := readSize{bulk: s.bulk}
	defer size.end()
	err = s.read(ctx, query, []any{id, after, limit}, func(rows *sql.Rows) error {
		var l hub.DeadLetter
		var at int64
		var reason sql.NullString
		if err := rows.Scan(&l.Event.Seq, &at, &l.By, &reason, &l.Event.JSON); err != nil {
			return err
		}
		l.SkippedAt, l.Reason = time.Unix(0, at).UTC(), reason.String
		if letters = append(letters, l); size.add(len(l.Event.JSON)) {
			return errEnough
		}
		return nil
	})
	return letters, err
}
