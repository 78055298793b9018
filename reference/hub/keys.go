package hub

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"
	"golang.org/x/time/rate"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/match"
)

const maxKeySourceBytes = 4096

func viewOfKey(k Key) client.Key {
	return client.Key{ID: k.ID, Role: k.Role, Source: k.Source, Types: k.Types, Sources: k.Sources}
}

func (h *Hub) createKey(c *call, body *object) error {
	key := Key{ID: ids.New("key_", h.now())}
	body.Text("role", &key.Role)
	body.Texts("types", &key.Types)
	switch key.Role {
	case "emitter":
		body.Text("source", &key.Source)
		if key.Source == "" || len(key.Source) > maxKeySourceBytes {
			body.Reject("source", "is required for an emitter, with up to %d bytes", maxKeySourceBytes)
		}
	case "subscriber":
		body.Texts("sources", &key.Sources)
	default:
		body.Reject("role", `must be "emitter" or "subscriber"`)
	}
	if err := body.Finish(); err != nil {
		return err
	}
	err := errors.Join(match.CheckPatterns("types", key.Types), match.CheckPatterns("sources", key.Sources))
	if err != nil {
		return invalidRequest.Errorf("%v", err)
	}
	view := viewOfKey(key)
	view.Token, key.TokenHash = ids.NewToken()
	if err := h.store.CreateKey(c.ctx, key); err != nil {
		return err
	}
	return c.Answer(http.StatusCreated, view)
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
	page, err := encodePage(keys, listPage, func(k Key) (client.Key, error) { return viewOfKey(k), nil })
	if err != nil {
		return err
	}
	if len(page) < len(keys) {
		c.LinkNext(keys[len(page)-1].ID)
	}
	return c.Answer(http.StatusOK, page)
}

func (h *Hub) deleteKey(c *call) error {
	id, now := chi.URLParam(c.Request, "key"), h.now()
	if !ids.Plausible(id) {
		return ErrNotFound
	}
	revoke := func(s *Subscription) {
		_ = h.changeAs(h.nameOf(c.caller), s, func(s *Subscription) error { s.revoke(now); return nil })
	}
	if err := h.store.DeleteKey(c.ctx, id, revoke); err != nil {
		return err
	}
	h.limiters.Delete(id)
	return c.NoContent()
}

func (h *Hub) rotateToken(c *call) error {
	token, hash := ids.NewToken()
	_, err := h.update(c, func(s *Subscription) error {
		s.TokenHash = hash
		s.write(client.Entry{Kind: "rotate"})
		return nil
	})
	if err != nil {
		return err
	}
	return c.Answer(http.StatusOK, struct {
		Token string `json:"token"`
	}{token})
}

// admitEvent holds an emitter to its key's source, types and rate.
func (h *Hub) admitEvent(key Key, e Event) error {
	if e.Source != key.Source && !strings.HasPrefix(e.Source, key.Source+"/") {
		return forbidden.Errorf("this key may emit only as %q or a source under it", key.Source)
	}
	if !match.Any(key.Types, e.Type) {
		return forbidden.Errorf("this key may emit only the types %q", key.Types)
	}
	perSecond := h.config.EmitRate
	if perSecond == 0 {
		return nil
	}
	limiter, _ := h.limiters.LoadOrStore(key.ID, rate.NewLimiter(rate.Limit(perSecond), int(math.Ceil(perSecond))))
	if limiter.(*rate.Limiter).AllowN(e.Received, 1) {
		return nil
	}
	limited := rateLimited.Errorf("this key may emit %g events a second", perSecond)
	limited.RetryAfterS = int(min(math.Ceil(1/perSecond), math.MaxInt32))
	return limited
}

// narrowFilter holds a subscriber to its key's types and sources.
func narrowFilter(f *client.Filter, key Key) error {
	return cmp.Or(narrow("types", &f.Types, key.Types), narrow("sources", &f.Sources, key.Sources))
}

// narrow gives a filter's list the key's patterns if it has none, and refuses any that reach further.
func narrow(member string, patterns *[]string, ofKey []string) error {
	if len(*patterns) == 0 {
		*patterns = ofKey
	}
	for _, pattern := range *patterns {
		if !match.Any(ofKey, pattern) {
			return forbidden.Errorf("%q is wider than the %s of this key, %q", pattern, member, ofKey)
		}
	}
	return nil
}
