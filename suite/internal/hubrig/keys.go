package hubrig

import (
	"math"
	"net/http"
	"slices"
	"strings"
)

// NewKey has the operator make a key.
func (h *Hub) NewKey(members ...Object) Key {
	a := h.Operator().Post("/keys", Merged(members...)).Need("key-lifecycle", http.StatusCreated)
	k := Body[Key](a)
	if k.ID == "" || k.Token == "" {
		a.Breaks("key-lifecycle", "a key with an id and a token", "another body")
	}
	h.noteStamp(k, Merged(members...))
	return k
}

func (h *Hub) noteStamp(k Key, members Object) {
	if source, isEmitter := members["source"].(string); isEmitter {
		h.stamps.Store(k.Token, source)
	}
}

// subscriber is a key that may ask for anything, unless the members narrow it. Its second type marks it as ours.
func (h *Hub) subscriber(members ...Object) Object {
	key := Merged(Object{"role": "subscriber"}, Merged(members...))
	if len(key) == 1 {
		key["types"] = List("*", h.Name())
	}
	return key
}

// EmitterKey makes one for the check's usual source, unless the members name another.
func (h *Hub) EmitterKey(members ...Object) Key {
	return h.NewKey(Object{"role": "emitter", "source": h.Name()}, Merged(members...))
}

func (h *Hub) SubscriberKey(members ...Object) Key { return h.NewKey(h.subscriber(members...)) }

// AsEmitter and AsSubscriber use the token of a new key.
func (h *Hub) AsEmitter(members ...Object) *Hub    { return h.As(h.EmitterKey(members...).Token) }
func (h *Hub) AsSubscriber(members ...Object) *Hub { return h.As(h.SubscriberKey(members...).Token) }

func (h *Hub) Revoke(k Key) {
	h.Operator().Delete(k.Path()).Need("key-lifecycle", http.StatusNoContent)
}

// NeedAccess is a step of the set-up: the token opens the subscription.
func (s *Subscription) NeedAccess(token string) {
	s.As(token).Get().Need("auth-allowed", http.StatusOK)
}

// OwnToken is a step of the set-up: the subscription was made with a token.
func (s *Subscription) OwnToken() string {
	if s.Token == "" {
		s.Made.Breaks("token-strength", "a subscription with a token", "no token")
	}
	return s.Token
}

// Rotate returns the subscription's new token.
func (s *Subscription) Rotate() string {
	a := s.Post("token", nil).Need("token-rotation", http.StatusOK)
	if Body[Key](a).Token == "" {
		a.Breaks("token-rotation", "{token}", "no token")
	}
	return Body[Key](a).Token
}

// MostBits bounds the randomness of tokens from above, so it never fails good ones:
// each place where they differ counts for the whole of the smallest usual alphabet that fits.
func MostBits(tokens []string) float64 {
	varying, places := "", 0
	for i := range len(slices.MaxFunc(tokens, func(a, b string) int { return len(a) - len(b) })) {
		column := ""
		for _, token := range tokens {
			column += token[min(i, len(token)):min(i+1, len(token))]
		}
		if len(column) < len(tokens) || strings.Trim(column, column[:1]) != "" {
			varying += column
			places++
		}
	}
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for _, letters := range List("", lower[:6], upper[:6], lower, upper, lower+upper+"+/-_") {
		if alphabet := digits + letters; strings.Trim(varying, alphabet) == "" {
			return float64(places) * math.Log2(float64(len(alphabet)))
		}
	}
	return float64(places) * 8
}
