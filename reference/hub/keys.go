package hub

import (
	"errors"
	"math"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"
	"golang.org/x/time/rate"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/match"
)

const maxKeySourceBytes = 4096

func (k Key) view() client.Key {
	return client.Key{ID: k.ID, Role: k.Role, Source: k.Source, Types: k.Types, Sources: k.Sources}
}

func (h *Hub) createKey(c *call) error {
	body, err := c.object()
	if err != nil {
		return err
	}
	key := Key{ID: newID("key_", h.now())}
	body.text("role", &key.Role)
	body.texts("types", &key.Types)
	switch key.Role {
	case "emitter":
		if body.text("source", &key.Source); key.Source == "" || len(key.Source) > maxKeySourceBytes {
			body.reject("source", "is required for an emitter, with up to %d bytes", maxKeySourceBytes)
		}
	case "subscriber":
		body.texts("sources", &key.Sources)
	default:
		body.reject("role", `must be "emitter" or "subscriber"`)
	}
	if err := body.finish(); err != nil {
		return err
	}
	if err := errors.Join(match.CheckPatterns("types", key.Types), match.CheckPatterns("sources", key.Sources)); err != nil {
		return invalid("%v", err)
	}
	view := key.view()
	view.Token, key.TokenHash = newToken()
	if err := h.store.CreateKey(c.ctx, key); err != nil {
		return err
	}
	return c.answer(http.StatusCreated, view)
}

func (h *Hub) listKeys(c *call) error {
	after, err := c.afterID()
	if err != nil {
		return err
	}
	keys, err := h.store.Keys(c.ctx, after, listPage+1)
	if err != nil {
		return err
	}
	if len(keys) > listPage {
		keys = keys[:listPage]
		c.linkNext(keys[listPage-1].ID)
	}
	views := make([]client.Key, len(keys))
	for i, key := range keys {
		views[i] = key.view()
	}
	return c.answer(http.StatusOK, views)
}

func (h *Hub) deleteKey(c *call) error {
	id, now := chi.URLParam(c.r, "key"), h.now()
	if !isID(id) {
		return ErrNotFound
	}
	if err := h.store.DeleteKey(c.ctx, id, func(s *Subscription) { s.revoke(now) }); err != nil {
		return err
	}
	h.limiters.Delete(id)
	return c.answerEmpty(http.StatusNoContent)
}

func (h *Hub) rotateToken(c *call) error {
	if err := c.noBody(); err != nil {
		return err
	}
	token, hash := newToken()
	if _, err := h.update(c, func(s *Subscription) error { s.TokenHash = hash; return nil }); err != nil {
		return err
	}
	return c.answer(http.StatusOK, struct {
		Token string `json:"token"`
	}{token})
}

// admitEvent holds an emitter to its key's source, types and rate.
func (h *Hub) admitEvent(key Key, e Event) error {
	if e.Source != key.Source && !strings.HasPrefix(e.Source, key.Source+"/") {
		return forbidden("this key may emit only as %q or a source under it", key.Source)
	}
	if !match.Any(key.Types, e.Type) {
		return forbidden("this key may emit only the types %q", key.Types)
	}
	perSecond := h.config.EmitRate
	if perSecond == 0 {
		return nil
	}
	limiter, _ := h.limiters.LoadOrStore(key.ID, rate.NewLimiter(rate.Limit(perSecond), int(math.Ceil(perSecond))))
	if limiter.(*rate.Limiter).AllowN(e.Received, 1) {
		return nil
	}
	limited := refuse(http.StatusTooManyRequests, "rate_limited", "this key may emit %g events a second", perSecond)
	limited.retryAfter = int(min(math.Ceil(1/perSecond), math.MaxInt32))
	return limited
}

// narrow gives a filter's list the key's patterns if it has none, and refuses any that reach further.
func narrow(member string, patterns *[]string, ofKey []string) error {
	if len(*patterns) == 0 {
		*patterns = ofKey
	}
	for _, pattern := range *patterns {
		if !match.Any(ofKey, pattern) {
			return forbidden("%q is wider than the %s of this key, %q", pattern, member, ofKey)
		}
	}
	return nil
}
