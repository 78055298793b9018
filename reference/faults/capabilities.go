package faults

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/wakespec/wakespec/reference/hub"
)

// makesToken are the routes whose answers create a token.
const makesToken = subscribe + "|" + createKey + "|" + rotateToken

var accessFaults = []variant{
	{"dead-letters-unguarded", "auth-required", "serves dead letters to a request with no token",
		promote(deadLetters, func(x *exchange, _ hub.Bearer) bool { return x.token() == "" })},
	{"any-token-reads-dead-letters", "auth-required", "serves dead letters to a token that it does not know",
		promote(deadLetters, func(x *exchange, b hub.Bearer) bool {
			return x.token() != "" && b.Key.ID == "" && b.Subscription == ""
		})},
	{"token-prefix-compared", "auth-required", "compares only the first 16 characters of a token", func(r *rig) {
		const compared = 16
		var byPrefix sync.Map
		r.use(editAnswer(makesToken, func(made object) {
			if token := made.text("token"); len(token) >= compared {
				byPrefix.Store(token[:compared], token)
			}
		}))
		r.use(before(anyRoute, func(x *exchange) {
			if token, known := byPrefix.Load(x.token()[:min(compared, len(x.token()))]); known {
				x.as(token.(string))
			}
		}))
	}},
	{"no-bearer-challenge", "auth-challenge", "answers 401 without WWW-Authenticate",
		after(anyRoute, func(_ *exchange, a *answer) { a.header.Del("WWW-Authenticate") })},
	{"token-in-query", "auth-header-only", "accepts a token in ?access_token=", before(anyRoute, func(x *exchange) {
		if x.hasParam("access_token") {
			x.as(x.param("access_token"))
		}
	})},
	{"agent-cannot-release", "auth-allowed", "keeps release from the subscription's own token",
		forbid(release, func(_ *exchange, b hub.Bearer) bool { return b.Subscription != "" })},
	{"operator-cannot-release", "auth-allowed", "keeps release from the operator",
		forbid(release, func(x *exchange, _ hub.Bearer) bool { return x.token() == x.rig.config.OperatorToken })},
	{"subscriber-cannot-list", "auth-allowed", "keeps the list of subscriptions from subscriber keys",
		forbid(listSubs, func(_ *exchange, b hub.Bearer) bool { return b.Key.Role == "subscriber" })},
	{"emitter-needs-types", "auth-allowed", "lets an emitter key that names no types emit nothing",
		forbid(emit, func(_ *exchange, b hub.Bearer) bool { return b.Key.Role == "emitter" && len(b.Key.Types) == 0 })},
	{"subscriber-lists-keys", "auth-forbidden", "gives a subscriber key the list of keys",
		promote(listKeys, func(_ *exchange, b hub.Bearer) bool { return b.Key.Role == "subscriber" })},
	{"agent-may-patch", "auth-forbidden", "lets a subscription's token raise its own budget",
		promote(patchSub, func(x *exchange, b hub.Bearer) bool { return b.Subscription == x.id() })},
	{"ownership-unchecked", "auth-forbidden", "lets any subscriber key delete any subscription",
		promote(unsubscribe, func(_ *exchange, b hub.Bearer) bool { return b.Key.Role == "subscriber" })},
	{"refuses-after-skipping", "auth-forbidden", "checks an agent's authority to skip after it has skipped",
		after(skip, func(x *exchange, a *answer) {
			if a.status == http.StatusForbidden && x.bearer().Subscription == x.id() {
				x.as(x.rig.config.OperatorToken).forward()
			}
		})},
	{"lists-everyones", "auth-own-list", "lists every subscription for a subscriber key",
		promote(listSubs, func(_ *exchange, b hub.Bearer) bool { return b.Key.Role == "subscriber" })},
	{"ack-past-unread", "ack-delivered-only", "accepts an ack of events that were never read",
		aroundUpdate(ack, func(s *hub.Subscription, change subChange) error {
			delivered := s.Delivered
			s.Delivered = math.MaxInt64
			err := change(s)
			s.Delivered = delivered
			return err
		})},
	{"after-past-unread", "ack-delivered-only", "lets a read's after jump over events that were never read",
		whenRefused(readPending, "not_delivered", func(x *exchange, _ *answer) *answer {
			x.amendSub(func(s *hub.Subscription) { s.Delivered, _ = seqOf(x.param("after")) })
			return x.forward()
		})},
}

var keyFaults = []variant{
	{"uuid-tokens", "token-strength", "uses random UUIDs, which have 122 random bits, as tokens", func(r *rig) { r.uuidTokens(makesToken) }},
	{"weak-rotated-tokens", "token-strength", "makes weaker tokens on rotation than on creation", func(r *rig) { r.uuidTokens(rotateToken) }},
	{"key-list-shows-tokens", "token-shown-once", "shows each key's token in the list", func(r *rig) {
		var tokens sync.Map
		r.use(editAnswer(createKey, func(key object) { tokens.Store(key.text("id"), key["token"]) }))
		r.use(editAnswer(listKeys, func(key object) {
			if token, known := tokens.Load(key.text("id")); known {
				key["token"] = token
			}
		}))
	}},
	{"refusal-quotes-token", "token-shown-once", "quotes the token in the text of a 403",
		afterIf(anyRoute, hasStatus(http.StatusForbidden), func(x *exchange, a *answer) {
			a.edit(func(body object) { body["error"] = x.token() + " may not do that" })
		})},
	{"unknown-key-deleted", "key-lifecycle", "answers 204 to the deletion of a key that does not exist",
		whenRefused(deleteKey, "not_found", func(*exchange, *answer) *answer {
			return reply(http.StatusNoContent, nil)
		})},
	{"key-drops-source", "key-invalid", "drops a subscriber key's source, which was meant as sources",
		editRequest(createKey, func(key object) {
			if key.text("role") == "subscriber" {
				delete(key, "source")
			}
		})},
	{"source-not-stamped", "source-stamped", "gives an emitter's event the hub's default source",
		misreadKey(emit, func(x *exchange, key *hub.Key) {
			if body := x.json(); body != nil && !body.has("source") && x.Header.Get("Ce-Source") == "" {
				key.Source = "wake"
			}
		})},
	{"source-plain-prefix", "source-confined", "lets the key for ci emit as cinema",
		misreadKey(emit, func(x *exchange, key *hub.Key) {
			if source := x.json().text("source"); strings.HasPrefix(source, key.Source) {
				key.Source = source
			}
		})},
	{"binary-source-unchecked", "source-confined", "checks the source in a body, and not the one in ce-source",
		misreadKey(emit, func(x *exchange, key *hub.Key) { key.Source = cmp.Or(x.Header.Get("Ce-Source"), key.Source) })},
	{"emitter-types-ignored", "types-confined", "stores an emitter key's types and does not enforce them",
		misreadKey(emit, func(_ *exchange, key *hub.Key) { key.Types = nil })},
	{"sources-not-inherited", "narrow-inherits", "gives a subscription with no sources every source",
		misreadKey(subscribe, func(x *exchange, key *hub.Key) {
			if len(x.json().child("filter").list("sources")) == 0 {
				key.Sources = nil
			}
		})},
	{"key-patterns-as-prefixes", "narrow-only", "lets a key for one exact type subscribe to every type that begins with it",
		misreadKey(subscribe, func(x *exchange, key *hub.Key) {
			if len(x.json().child("filter").list("types")) == 0 {
				return
			}
			key.Types = slices.Clone(key.Types)
			for i, pattern := range key.Types {
				key.Types[i] = strings.TrimSuffix(pattern, "*") + "*"
			}
		})},
}

var revocationFaults = []variant{
	{"old-token-lives", "token-rotation", "remembers subscriptions' tokens, and does not forget one that is rotated", func(r *rig) {
		var replaced sync.Map
		layer := r.store()
		r.use(afterUpdate(rotateToken, func(was hub.Subscription, s *hub.Subscription) { replaced.Store(was.TokenHash, s.TokenHash) }))
		layer.bearer = func(ctx context.Context, hash string) (hub.Bearer, error) {
			if current, known := replaced.Load(hash); known {
				hash = current.(string)
			}
			return layer.Store.Bearer(ctx, hash)
		}
	}},
	{"tokens-outlive-key", "key-revocation", "revokes a key and not the tokens of its subscriptions",
		afterRevocation(func(was hub.Subscription, s *hub.Subscription) { s.TokenHash = was.TokenHash })},
	{"revoked-stays-active", "revocation-parks", "does not park a deleted key's subscriptions",
		afterRevocation(func(was hub.Subscription, s *hub.Subscription) { s.Parked = was.Parked })},
	{"revoked-keeps-webhook", "revocation-parks", "keeps the webhooks of a deleted key's subscriptions",
		afterRevocation(func(was hub.Subscription, s *hub.Subscription) { s.Webhook = was.Webhook })},
	{"wait-checked-once", "revoked-wait", "checks a wait's token only when the wait begins", func(r *rig) {
		r.duringWait(func(began hub.Subscription, s *hub.Subscription, change subChange) error {
			was := *s
			s.TokenHash, s.Owner = began.TokenHash, began.Owner
			err := change(s)
			s.TokenHash, s.Owner = was.TokenHash, was.Owner
			return err
		})
	}},
	{"deleted-sub-cached", "deleted-sub-token", "still shows a deleted subscription to its token, from a cache", func(r *rig) {
		var shown sync.Map
		r.use(after(showSub, func(x *exchange, a *answer) {
			key := x.id() + " " + x.token()
			if a.ok() && x.bearer().Subscription != "" {
				shown.Store(key, a.json())
			} else if last, cached := shown.Load(key); cached && x.storedSub().ID == "" {
				*a = *reply(http.StatusOK, last)
			}
		}))
	}},
}

// bearer returns who holds a request's token, or nobody for the operator's or an unknown one.
func (x *exchange) bearer() hub.Bearer {
	hash := sha256.Sum256([]byte(x.token()))
	bearer, _ := x.rig.config.Store.Bearer(x.Context(), hex.EncodeToString(hash[:]))
	return bearer
}

// promote serves some callers of a route as if they were the operator.
func promote(on route, chosen func(x *exchange, b hub.Bearer) bool) func(*rig) {
	return before(on, func(x *exchange) {
		if chosen(x, x.bearer()) {
			x.as(x.rig.config.OperatorToken)
		}
	})
}

// forbid refuses some callers of a route.
func forbid(on route, chosen func(x *exchange, b hub.Bearer) bool) func(*rig) {
	return intercept(on, func(x *exchange) *answer {
		if chosen(x, x.bearer()) {
			return refusal(http.StatusForbidden, "forbidden")
		}
		return x.forward()
	})
}

type misreadKeyKey struct{}

// misreadKey amends what the hub takes the caller's key to be, for one request.
func misreadKey(on route, amend func(x *exchange, key *hub.Key)) func(*rig) {
	return func(r *rig) {
		layer := r.store()
		layer.bearer = func(ctx context.Context, hash string) (hub.Bearer, error) {
			if misread, ok := ctx.Value(misreadKeyKey{}).(hub.Bearer); ok {
				return misread, nil
			}
			return layer.Store.Bearer(ctx, hash)
		}
		r.use(before(on, func(x *exchange) {
			if bearer := x.bearer(); bearer.Key.ID != "" {
				amend(x, &bearer.Key)
				x.Request = x.WithContext(context.WithValue(x.Context(), misreadKeyKey{}, bearer))
			}
		}))
	}
}

// afterRevocation amends what the deletion of a key does to each of its subscriptions.
func afterRevocation(amend func(was hub.Subscription, s *hub.Subscription)) func(*rig) {
	return func(r *rig) {
		layer := r.store()
		layer.deleteKey = func(ctx context.Context, id string, revoke func(*hub.Subscription)) error {
			return layer.Store.DeleteKey(ctx, id, func(s *hub.Subscription) {
				was := *s
				revoke(s)
				amend(was, s)
			})
		}
	}
}

// uuidTokens hands out a UUID of version 4 in place of each token that a route makes.
func (r *rig) uuidTokens(on route) {
	var tokens sync.Map
	r.use(editAnswer(on, func(made object) {
		if !made.has("token") {
			return
		}
		var b [16]byte
		rand.Read(b[:])
		b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
		uuid := fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		tokens.Store(uuid, made.text("token"))
		made["token"] = uuid
	}))
	r.use(before(anyRoute, func(x *exchange) {
		if token, known := tokens.Load(x.token()); known {
			x.as(token.(string))
		}
	}))
}
