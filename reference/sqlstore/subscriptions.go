package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strconv"
	"sync"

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

// replace stores a subscription and what it hands over, unless it has changed since the revision was read.
func (t *transaction) replace(s *hub.Subscription, revision int64) error {
	args, err := t.columns(s)
	if err != nil {
		return err
	}
	err = t.execOr(errStale, `UPDATE wake_subscriptions
		SET owner = $2, token_hash = $3, pushing = $4, settled = $5, state = $6, revision = revision + 1
		WHERE id = $1 AND (revision = $7 OR $7 < 0)`, append(args, revision)...)
	if err != nil {
		return err
	}
	return t.file(s)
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
		var name any // NULL, which is not indexed
		if sub.Name != "" {
			name = []byte(sub.Name)
		}
		args, err := t.columns(&sub)
		if err != nil {
			return err
		}
		return t.execOr(hub.ErrNameTaken, `INSERT INTO wake_subscriptions
			(id, owner, token_hash, pushing, settled, state, revision, name, named_by)
			VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8) ON CONFLICT (name, named_by) WHERE name IS NOT NULL DO NOTHING`,
			append(args, name, sub.NamedBy)...)
	})
}

// Subscription implements [hub.Store].
func (s *Store) Subscription(ctx context.Context, id string) (hub.Subscription, error) {
	r, err := s.load(ctx, id)
	return r.sub, err
}

func (s *Store) load(ctx context.Context, id string) (row, error) {
	read := func() (r row, err error) {
		const query = `SELECT state, revision FROM wake_subscriptions WHERE id = $1`
		if err = s.readRow(ctx, query, []any{id}, &r.state, &r.revision); err == nil {
			err = json.Unmarshal(r.state, &r.sub)
		}
		return r, err
	}
	if s.cluster != nil {
		return read()
	}
	return s.cache.get(id, read)
}

// Subscriptions implements [hub.Store].
func (s *Store) Subscriptions(ctx context.Context, l hub.Listing) (page []hub.Subscription, err error) {
	query, args := `SELECT state FROM wake_subscriptions WHERE id > $1`, []any{l.After, l.Limit}
	if l.Owner != "" {
		query, args = query+` AND owner = $3`, append(args, l.Owner)
	}
	if l.Name != "" {
		args = append(args, []byte(l.Name))
		query += ` AND name = $` + strconv.Itoa(len(args))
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
	before, err := s.load(ctx, id)
	if err != nil {
		return err
	}
	sub := before.sub
	for _, u := range group {
		changed := sub
		if u.result, u.err = (hub.Subscription{}), u.change(&changed); u.err == nil {
			sub, u.result = changed, changed
			u.result.Skipped, u.result.Written, u.result.Resolved = nil, nil, nil
		}
	}
	after, err := encode(&sub)
	if err != nil || bytes.Equal(before.state, after) && len(sub.Skipped)+len(sub.Written)+len(sub.Resolved) == 0 {
		return err
	}
	return s.write(ctx, func(t *transaction) error { return t.replace(&sub, before.revision) })
}

// DeleteSubscription implements [hub.Store].
func (s *Store) DeleteSubscription(ctx context.Context, id string) error {
	return s.write(ctx, func(t *transaction) error {
		if err := t.execOr(hub.ErrNotFound, `DELETE FROM wake_subscriptions WHERE id = $1`, id); err != nil {
			return err
		}
		t.changes = append(t.changes, hub.Change{Subscription: id, Deleted: true})
		_, err := t.exec(`DELETE FROM wake_dead_letters WHERE subscription = $1`, id)
		if err == nil {
			_, err = t.exec(`DELETE FROM wake_history WHERE subscription = $1`, id)
		}
		return err
	})
}
