package sqlstore

import (
	"context"
	"encoding/json"

	"github.com/wakespec/wakespec/reference/hub"
)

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
