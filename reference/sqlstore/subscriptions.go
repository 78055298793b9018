package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/jsontext"
)

// encode keeps a filter's JSON as long as it was, which escaping for HTML would not. The line feed is part of
// the stored form: an update writes nothing only if it gives the same bytes.
func encode(v any) ([]byte, error) {
	text, err := jsontext.Marshal(v)
	return append(text, '\n'), err
}

// decodeInto is a row function that appends the JSON of the row's one column to a list.
func decodeInto[T any](list *[]T) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		var state []byte
		var item T
		if err := rows.Scan(&state); err != nil {
			return err
		}
		err := json.Unmarshal(state, &item)
		*list = append(*list, item)
		return err
	}
}

// columns are a subscription's id, owner, token_hash, pushing, settled and state.
func (t *transaction) columns(s *hub.Subscription) ([]any, error) {
	state, err := encode(s)
	t.changes = append(t.changes, hub.Change{Subscription: s.ID, Pushing: s.Pushing()})
	return []any{s.ID, s.Owner, s.TokenHash, s.Pushing(), s.Settled(), state}, err
}

// anyRevision is for a change that was made under the write lock.
const anyRevision = -1

// replace stores a subscription, unless it has changed since the revision was read.
func (t *transaction) replace(s *hub.Subscription, revision int64) error {
	args, err := t.columns(s)
	if err != nil {
		return err
	}
	return t.execOr(errStale, `UPDATE wake_subscriptions
		SET owner = $2, token_hash = $3, pushing = $4, settled = $5, state = $6, revision = revision + 1
		WHERE id = $1 AND (revision = $7 OR $7 < 0)`, append(args, revision)...)
}

// CreateSubscription implements [hub.Store].
func (s *Store) CreateSubscription(ctx context.Context, sub hub.Subscription) error {
	return s.write(ctx, func(t *transaction) error {
		if sub.Owner != "" {
			if err := t.row(`SELECT id FROM wake_keys WHERE id = $1`, []any{sub.Owner}, new(string)); err != nil {
				return err
			}
		}
		if err := s.roomToGrow(t, len(sub.Filter.Schema)); err != nil {
			return err
		}
		args, err := t.columns(&sub)
		if err == nil {
			_, err = t.exec(`INSERT INTO wake_subscriptions (id, owner, token_hash, pushing, settled, state, revision)
				VALUES ($1, $2, $3, $4, $5, $6, 0)`, args...)
		}
		return err
	})
}

// Subscription implements [hub.Store].
func (s *Store) Subscription(ctx context.Context, id string) (hub.Subscription, error) {
	sub, _, _, err := s.load(ctx, id)
	return sub, err
}

func (s *Store) load(ctx context.Context, id string) (sub hub.Subscription, state []byte, revision int64, err error) {
	if err = s.readRow(ctx, `SELECT state, revision FROM wake_subscriptions WHERE id = $1`, []any{id}, &state, &revision); err == nil {
		err = json.Unmarshal(state, &sub)
	}
	return sub, state, revision, err
}

// Subscriptions implements [hub.Store].
func (s *Store) Subscriptions(ctx context.Context, l hub.Listing) (page []hub.Subscription, err error) {
	query, args := `SELECT state FROM wake_subscriptions WHERE id > $1`, []any{l.After, l.Limit}
	if l.Owner != "" {
		query, args = query+` AND owner = $3`, append(args, l.Owner)
	}
	if l.Pushing {
		query += ` AND pushing`
	}
	err = s.read(ctx, query+` ORDER BY id LIMIT $2`, args, decodeInto(&page))
	return page, err
}

// updateQueues has the updates that wait for each subscription, so that a thousand
// waiters on one subscription share a read and a commit.
type updateQueues struct {
	mu   sync.Mutex
	byID map[string][]*update
}

type update struct {
	change func(*hub.Subscription) error
	result hub.Subscription
	err    error
	done   chan struct{}
}

// Update implements [hub.Store]. The change runs outside any transaction, and again if another replica was faster.
func (s *Store) Update(_ context.Context, id string, change func(*hub.Subscription) error) (hub.Subscription, error) {
	u := &update{change: change, done: make(chan struct{})}
	s.updates.mu.Lock()
	queue, draining := s.updates.byID[id]
	s.updates.byID[id] = append(queue, u)
	s.updates.mu.Unlock()
	if !draining {
		go s.drain(id)
	}
	<-u.done
	return u.result, u.err
}

func (s *Store) drain(id string) {
	for {
		s.updates.mu.Lock()
		group := s.updates.byID[id]
		if s.updates.byID[id] = nil; len(group) == 0 {
			delete(s.updates.byID, id)
			s.updates.mu.Unlock()
			return
		}
		s.updates.mu.Unlock()
		err := errStale
		for errors.Is(err, errStale) {
			err = s.apply(context.Background(), id, group)
		}
		for _, u := range group {
			if err != nil {
				u.result, u.err = hub.Subscription{}, err
			}
			close(u.done)
		}
	}
}

func (s *Store) apply(ctx context.Context, id string, group []*update) error {
	sub, before, revision, err := s.load(ctx, id)
	if err != nil {
		return err
	}
	var letters []hub.DeadLetter
	for _, u := range group {
		changed := sub
		if u.result, u.err = (hub.Subscription{}), u.change(&changed); u.err == nil {
			letters, changed.Skipped = append(letters, changed.Skipped...), nil
			sub, u.result = changed, changed
		}
	}
	after, err := encode(&sub)
	if err != nil || bytes.Equal(before, after) && len(letters) == 0 {
		return err
	}
	return s.write(ctx, func(t *transaction) error {
		err := t.replace(&sub, revision)
		for i := 0; i < len(letters) && err == nil; i++ {
			l := letters[i]
			_, err = t.exec(`INSERT INTO wake_dead_letters (subscription, seq, skipped_at, skipped_by, reason, json) VALUES ($1, $2, $3, $4, $5, $6)`,
				id, l.Event.Seq, l.SkippedAt.UnixNano(), l.By, []byte(l.Reason), l.Event.JSON)
		}
		return err
	})
}

// DeleteSubscription implements [hub.Store].
func (s *Store) DeleteSubscription(ctx context.Context, id string) error {
	return s.write(ctx, func(t *transaction) error {
		if err := t.execOr(hub.ErrNotFound, `DELETE FROM wake_subscriptions WHERE id = $1`, id); err != nil {
			return err
		}
		t.changes = append(t.changes, hub.Change{Subscription: id, Deleted: true})
		_, err := t.exec(`DELETE FROM wake_dead_letters WHERE subscription = $1`, id)
		return err
	})
}

// DeadLetters implements [hub.Store].
func (s *Store) DeadLetters(ctx context.Context, id string, after hub.Seq, limit int) (letters []hub.DeadLetter, err error) {
	query := s.withinBatch(`SELECT seq, skipped_at, skipped_by, reason, json FROM wake_dead_letters
		WHERE subscription = $1 AND seq > $2 ORDER BY seq LIMIT $3`)
	size := 0
	err = s.read(ctx, query, []any{id, after, limit}, func(rows *sql.Rows) error {
		var l hub.DeadLetter
		var at int64
		var reason sql.NullString
		if err := rows.Scan(&l.Event.Seq, &at, &l.By, &reason, &l.Event.JSON); err != nil {
			return err
		}
		l.SkippedAt, l.Reason = time.Unix(0, at).UTC(), reason.String
		if letters, size = append(letters, l), size+len(l.Event.JSON); size >= hub.BatchBytes {
			return errEnough
		}
		return nil
	})
	return letters, err
}

// CreateKey implements [hub.Store].
func (s *Store) CreateKey(ctx context.Context, k hub.Key) error {
	state, err := encode(k)
	if err != nil {
		return err
	}
	return s.write(ctx, func(t *transaction) error {
		_, err := t.exec(`INSERT INTO wake_keys (id, token_hash, state) VALUES ($1, $2, $3)`, k.ID, k.TokenHash, state)
		return err
	})
}

// Keys implements [hub.Store].
func (s *Store) Keys(ctx context.Context, after string, limit int) (page []hub.Key, err error) {
	err = s.read(ctx, `SELECT state FROM wake_keys WHERE id > $1 ORDER BY id LIMIT $2`, []any{after, limit}, decodeInto(&page))
	return page, err
}

// DeleteKey implements [hub.Store].
func (s *Store) DeleteKey(ctx context.Context, id string, revoke func(*hub.Subscription)) error {
	return s.write(ctx, func(t *transaction) error {
		if err := t.execOr(hub.ErrNotFound, `DELETE FROM wake_keys WHERE id = $1`, id); err != nil {
			return err
		}
		var owned []hub.Subscription
		err := t.query(t.ctx, `SELECT state FROM wake_subscriptions WHERE owner = $1`, []any{id}, decodeInto(&owned))
		for i := 0; i < len(owned) && err == nil; i++ {
			revoke(&owned[i])
			err = t.replace(&owned[i], anyRevision)
		}
		return err
	})
}

// Bearer implements [hub.Store].
func (s *Store) Bearer(ctx context.Context, tokenHash string) (b hub.Bearer, err error) {
	var key []byte
	err = s.readRow(ctx, `SELECT state, '' FROM wake_keys WHERE token_hash = $1
		UNION ALL SELECT NULL, id FROM wake_subscriptions WHERE token_hash = $1 AND token_hash <> ''`, []any{tokenHash}, &key, &b.Subscription)
	if err == nil && key != nil {
		err = json.Unmarshal(key, &b.Key)
	}
	return b, err
}
