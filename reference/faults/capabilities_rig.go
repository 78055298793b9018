package faults

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"

	"github.com/wakespec/wakespec/reference/hub"
)

// An authorityLayer is a [storeLayer] for the methods that deal with tokens.
type authorityLayer struct {
	hub.Store
	bearer    func(ctx context.Context, tokenHash string) (hub.Bearer, error)
	deleteKey func(ctx context.Context, id string, revoke func(*hub.Subscription)) error
}

func (r *rig) authority() *authorityLayer {
	s := r.config.Store
	layer := &authorityLayer{s, s.Bearer, s.DeleteKey}
	r.config.Store = layer
	return layer
}

func (l *authorityLayer) Bearer(ctx context.Context, tokenHash string) (hub.Bearer, error) {
	return l.bearer(ctx, tokenHash)
}

func (l *authorityLayer) DeleteKey(ctx context.Context, id string, revoke func(*hub.Subscription)) error {
	return l.deleteKey(ctx, id, revoke)
}

// bearerOf returns who holds a request's token, or nobody for the operator's or an unknown one.
func (r *rig) bearerOf(x *exchange) hub.Bearer {
	hash := sha256.Sum256([]byte(x.token()))
	bearer, _ := r.config.Store.Bearer(x.Context(), hex.EncodeToString(hash[:]))
	return bearer
}

// promote serves some callers of a route as if they were the operator.
func (r *rig) promote(on route, chosen func(x *exchange, b hub.Bearer) bool) {
	r.before(on, func(x *exchange) {
		if chosen(x, r.bearerOf(x)) {
			x.as(r.config.OperatorToken)
		}
	})
}

type misreadKeyKey struct{}

// misreadKey amends what the hub takes the caller's key to be, for one request.
func (r *rig) misreadKey(on route, amend func(x *exchange, key *hub.Key)) {
	layer := r.authority()
	layer.bearer = func(ctx context.Context, hash string) (hub.Bearer, error) {
		if misread, ok := ctx.Value(misreadKeyKey{}).(hub.Bearer); ok {
			return misread, nil
		}
		return layer.Store.Bearer(ctx, hash)
	}
	r.before(on, func(x *exchange) {
		if bearer := r.bearerOf(x); bearer.Key.ID != "" {
			amend(x, &bearer.Key)
			x.Request = x.WithContext(context.WithValue(x.Context(), misreadKeyKey{}, bearer))
		}
	})
}

// afterRevocation amends what the deletion of a key does to each of its subscriptions.
func (r *rig) afterRevocation(amend func(was hub.Subscription, s *hub.Subscription)) {
	layer := r.authority()
	layer.deleteKey = func(ctx context.Context, id string, revoke func(*hub.Subscription)) error {
		return layer.Store.DeleteKey(ctx, id, func(s *hub.Subscription) {
			was := *s
			revoke(s)
			amend(was, s)
		})
	}
}

// uuidTokens hands out a UUID of version 4 in place of each token that a route makes.
func (r *rig) uuidTokens(on route) {
	var tokens sync.Map
	r.editAnswer(on, func(made object) {
		if !made.has("token") {
			return
		}
		var b [16]byte
		rand.Read(b[:])
		b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
		uuid := fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		tokens.Store(uuid, made.text("token"))
		made["token"] = uuid
	})
	r.before(anyRoute, func(x *exchange) {
		if token, known := tokens.Load(x.token()); known {
			x.as(token.(string))
		}
	})
}
