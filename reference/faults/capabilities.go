package faults

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/wakespec/wakespec/reference/hub"
)

// makesToken are the routes whose answers create a token.
const makesToken = subscribe + "|" + createKey + "|" + rotateToken

func accessFaults() []variant {
	return []variant{
		{"dead-letters-unguarded", "auth-required", "serves dead letters to a request with no token", func(r *rig) {
			r.promote(deadLetters, func(x *exchange, _ hub.Bearer) bool { return x.token() == "" })
		}},
		{"token-prefix-compared", "auth-required", "compares only the first 16 characters of a token", func(r *rig) {
			const compared = 16
			var byPrefix sync.Map
			r.editAnswer(makesToken, func(made object) {
				if token := made.text("token"); len(token) >= compared {
					byPrefix.Store(token[:compared], token)
				}
			})
			r.before(anyRoute, func(x *exchange) {
				if token, known := byPrefix.Load(x.token()[:min(compared, len(x.token()))]); known {
					x.as(token.(string))
				}
			})
		}},
		{"no-bearer-challenge", "auth-challenge", "answers 401 without WWW-Authenticate", func(r *rig) {
			r.after(anyRoute, func(_ *exchange, a *answer) { a.header.Del("WWW-Authenticate") })
		}},
		{"token-in-query", "auth-header-only", "accepts a token in ?access_token=", func(r *rig) {
			r.before(anyRoute, func(x *exchange) {
				if x.hasParam("access_token") {
					x.as(x.param("access_token"))
				}
			})
		}},
		{"agent-cannot-release", "auth-allowed", "keeps release from the subscription's own token", func(r *rig) {
			r.on(release, func(x *exchange) *answer {
				if r.bearerOf(x).Subscription != "" {
					return refusal(http.StatusForbidden, "forbidden")
				}
				return x.forward()
			})
		}},
		{"agent-may-patch", "auth-forbidden", "lets a subscription's token raise its own budget", func(r *rig) {
			r.promote(patchSub, func(x *exchange, b hub.Bearer) bool { return b.Subscription == x.id() })
		}},
		{"ownership-unchecked", "auth-forbidden", "lets any subscriber key delete any subscription", func(r *rig) {
			r.promote(unsubscribe, func(_ *exchange, b hub.Bearer) bool { return b.Key.Role == "subscriber" })
		}},
		{"refuses-after-skipping", "auth-forbidden", "checks an agent's authority to skip after it has skipped", func(r *rig) {
			r.after(skip, func(x *exchange, a *answer) {
				if a.status == http.StatusForbidden && r.bearerOf(x).Subscription == x.id() {
					x.as(r.config.OperatorToken).forward()
				}
			})
		}},
		{"lists-everyones", "auth-own-list", "lists every subscription for a subscriber key", func(r *rig) {
			r.promote(listSubs, func(_ *exchange, b hub.Bearer) bool { return b.Key.Role == "subscriber" })
		}},
		{"ack-past-unread", "ack-delivered-only", "accepts an ack of events that were never read", func(r *rig) {
			r.aroundUpdate(ack, func(s *hub.Subscription, change subChange) error {
				delivered := s.Delivered
				s.Delivered = math.MaxInt64
				err := change(s)
				s.Delivered = delivered
				return err
			})
		}},
		{"after-past-unread", "ack-delivered-only", "lets a read's after jump over events that were never read", func(r *rig) {
			r.after(readPending, func(x *exchange, a *answer) {
				if a.code() == "not_delivered" {
					after, _ := strconv.ParseInt(x.param("after"), 10, 64)
					r.amendSub(x.Context(), x.id(), func(s *hub.Subscription) { s.Delivered = hub.Seq(after) })
					*a = *x.forward()
				}
			})
		}},
	}
}

func keyFaults() []variant {
	return []variant{
		{"uuid-tokens", "token-strength", "uses random UUIDs, which have 122 random bits, as tokens", func(r *rig) { r.uuidTokens(makesToken) }},
		{"weak-rotated-tokens", "token-strength", "makes weaker tokens on rotation than on creation", func(r *rig) { r.uuidTokens(rotateToken) }},
		{"key-list-shows-tokens", "token-shown-once", "shows each key's token in the list", func(r *rig) {
			var tokens sync.Map
			r.editAnswer(createKey, func(key object) { tokens.Store(key.text("id"), key["token"]) })
			r.editAnswer(listKeys, func(key object) {
				if token, known := tokens.Load(key.text("id")); known {
					key["token"] = token
				}
			})
		}},
		{"refusal-quotes-token", "token-shown-once", "quotes the token in the text of a 403", func(r *rig) {
			r.after(anyRoute, func(x *exchange, a *answer) {
				if a.status == http.StatusForbidden {
					a.edit(func(body object) { body["error"] = x.token() + " may not do that" })
				}
			})
		}},
		{"unknown-key-deleted", "key-lifecycle", "answers 204 to the deletion of a key that does not exist", func(r *rig) {
			r.after(deleteKey, func(_ *exchange, a *answer) {
				if a.status == http.StatusNotFound {
					*a = *reply(http.StatusNoContent, nil)
				}
			})
		}},
		{"key-drops-source", "key-invalid", "drops a subscriber key's source, which was meant as sources", func(r *rig) {
			r.editRequest(createKey, func(key object) {
				if key.text("role") == "subscriber" {
					delete(key, "source")
				}
			})
		}},
		{"source-not-stamped", "source-stamped", "gives an emitter's event the hub's default source", func(r *rig) {
			r.misreadKey(emit, func(x *exchange, key *hub.Key) {
				if body := x.json(); body != nil && !body.has("source") && x.Header.Get("Ce-Source") == "" {
					key.Source = "wake"
				}
			})
		}},
		{"source-plain-prefix", "source-confined", "lets the key for ci emit as cinema", func(r *rig) {
			r.misreadKey(emit, func(x *exchange, key *hub.Key) {
				if source := x.json().text("source"); strings.HasPrefix(source, key.Source) {
					key.Source = source
				}
			})
		}},
		{"binary-source-unchecked", "source-confined", "checks the source in a body, and not the one in ce-source", func(r *rig) {
			r.misreadKey(emit, func(x *exchange, key *hub.Key) { key.Source = cmp.Or(x.Header.Get("Ce-Source"), key.Source) })
		}},
		{"emitter-types-ignored", "types-confined", "stores an emitter key's types and does not enforce them", func(r *rig) {
			r.misreadKey(emit, func(_ *exchange, key *hub.Key) { key.Types = nil })
		}},
		{"sources-not-inherited", "narrow-inherits", "gives a subscription with no sources every source", func(r *rig) {
			r.misreadKey(subscribe, func(x *exchange, key *hub.Key) {
				if len(x.json().child("filter").list("sources")) == 0 {
					key.Sources = nil
				}
			})
		}},
		{"key-patterns-as-prefixes", "narrow-only", "lets a key for one exact type subscribe to every type that begins with it", func(r *rig) {
			r.misreadKey(subscribe, func(x *exchange, key *hub.Key) {
				if len(x.json().child("filter").list("types")) == 0 {
					return
				}
				key.Types = slices.Clone(key.Types)
				for i, pattern := range key.Types {
					key.Types[i] = strings.TrimSuffix(pattern, "*") + "*"
				}
			})
		}},
	}
}

func revocationFaults() []variant {
	return []variant{
		{"old-token-lives", "token-rotation", "remembers subscriptions' tokens, and does not forget one that is rotated", func(r *rig) {
			var replaced sync.Map
			layer := r.authority()
			r.afterUpdate(rotateToken, func(was hub.Subscription, s *hub.Subscription) { replaced.Store(was.TokenHash, s.TokenHash) })
			layer.bearer = func(ctx context.Context, hash string) (hub.Bearer, error) {
				if current, known := replaced.Load(hash); known {
					hash = current.(string)
				}
				return layer.Store.Bearer(ctx, hash)
			}
		}},
		{"tokens-outlive-key", "key-revocation", "revokes a key and not the tokens of its subscriptions", func(r *rig) {
			r.afterRevocation(func(was hub.Subscription, s *hub.Subscription) { s.TokenHash = was.TokenHash })
		}},
		{"revoked-stays-active", "revocation-parks", "does not park a deleted key's subscriptions", func(r *rig) {
			r.afterRevocation(func(was hub.Subscription, s *hub.Subscription) { s.Parked = was.Parked })
		}},
		{"revoked-keeps-webhook", "revocation-parks", "keeps the webhooks of a deleted key's subscriptions", func(r *rig) {
			r.afterRevocation(func(was hub.Subscription, s *hub.Subscription) { s.Webhook = was.Webhook })
		}},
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
			r.after(showSub, func(x *exchange, a *answer) {
				key := x.id() + " " + x.token()
				if a.ok() && r.bearerOf(x).Subscription != "" {
					shown.Store(key, a.json())
				} else if last, cached := shown.Load(key); cached && r.subOf(x).ID == "" {
					*a = *reply(http.StatusOK, last)
				}
			})
		}},
	}
}
