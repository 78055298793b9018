package hub

import (
	"context"
	"crypto/subtle"
	"errors"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/wakespec/wakespec/reference/hub/internal/ids"
)

// role is a kind of token, or a set of them.
type role uint8

const (
	operator role = 1 << iota
	emitter
	subscriber
	agent // holds a subscription's token

	anyone role = 0
)

type caller struct {
	role      role
	tokenHash string
	Bearer
}

var errUnauthorized = unauthorized.Errorf("this needs a token that the hub knows, in Authorization: Bearer")

// admit finds out who calls, checks that their role may use the route, and loads the subscription in the path.
func (h *Hub) admit(c *call, roles role) (err error) {
	if h.config.Open || roles == anyone && c.Request.Header.Get("Authorization") == "" {
		if err := h.refuseBrowsers(c.Request); err != nil {
			return err
		}
	}
	if roles == anyone {
		return nil
	}
	if c.caller, err = h.identify(c); err != nil {
		return err
	}
	if c.role&roles == 0 {
		return forbidden.Errorf("this token may not do that")
	}
	id := chi.URLParam(c.Request, "sub")
	if id == "" {
		return nil
	}
	if !ids.Plausible(id) {
		return ErrNotFound
	}
	if c.sub, err = h.store.Subscription(c.ctx, id); err != nil {
		return err
	}
	if c.role == agent && c.Subscription != id || c.role == subscriber && c.sub.Owner != c.Key.ID {
		return ErrNotFound
	}
	return nil
}

func (h *Hub) identify(c *call) (caller, error) {
	if h.config.Open {
		return caller{role: operator}, nil
	}
	scheme, token, _ := strings.Cut(c.Request.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return caller{}, errUnauthorized
	}
	hash := ids.Hash(token)
	if subtle.ConstantTimeCompare([]byte(hash), []byte(h.operator)) == 1 {
		return caller{role: operator}, nil
	}
	bearer, err := h.store.Bearer(c.ctx, hash)
	if errors.Is(err, ErrNotFound) {
		err = errUnauthorized
	}
	who := caller{role: agent, tokenHash: hash, Bearer: bearer}
	switch bearer.Key.Role {
	case "emitter":
		who.role = emitter
	case "subscriber":
		who.role = subscriber
	}
	return who, err
}

// update changes the call's subscription, unless the caller's token was revoked since the call began.
func (h *Hub) update(c *call, change func(*Subscription) error) (Subscription, error) {
	return h.store.Update(c.ctx, c.sub.ID, func(s *Subscription) error {
		if c.role == agent && s.TokenHash != c.tokenHash || c.role == subscriber && s.Owner != c.Key.ID {
			return errUnauthorized
		}
		return h.changeAs(h.nameOf(c.caller), s, change)
	})
}

// checkDelivered refuses a position that lies at or past a pending event which no read has returned.
func (h *Hub) checkDelivered(ctx context.Context, s *Subscription, to Seq) error {
	if h.config.Open || to <= max(s.Cursor, s.Delivered) {
		return nil
	}
	unread, err := h.pendingAfter(ctx, s, s.Delivered, to, 1)
	if err == nil && !unread.Empty() && unread.Oldest().Seq <= to {
		return notDelivered.Errorf("event %d is pending and was never read; read it, or skip it", unread.Oldest().Seq)
	}
	return err
}
