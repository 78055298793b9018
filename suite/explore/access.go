package explore

import (
	"net/http"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/client"
)

// audience says who besides the operator may use a route of a subscription.
type audience bool

const (
	ownersOnly audience = false
	agentsToo  audience = true
)

// chooseCaller picks the token for a request on a subscription: mostly one that belongs to it, and "" for none.
func (w *simulation) chooseCaller(sub *subscription) variable {
	kind, which := w.c.below(11), w.c.below(1<<16)
	switch {
	case !w.claims(spec.Capabilities):
	case kind == 6 || kind == 7:
		return sub.token
	case (kind == 8 || kind == 9) && sub.owner != nil:
		return sub.owner.token
	case kind == 10:
		strangers := []variable{sub.oldToken}
		for _, other := range w.subs {
			if !other.Deleted && !other.Revoked {
				strangers = append(strangers, other.token)
			}
		}
		for _, k := range w.keys {
			strangers = append(strangers, k.token)
		}
		return strangers[which%len(strangers)]
	}
	return operator
}

func (w *simulation) call(sub *subscription, allowed audience, method, route, body string) *record {
	return w.callAs(w.chooseCaller(sub), sub, allowed, method, route, body)
}

// callAs sends a request on a subscription. Where the model refuses it, it checks the refusal and returns nil.
func (w *simulation) callAs(token variable, sub *subscription, allowed audience, method, route, body string) *record {
	answer := w.send(request{method, "/subscriptions/" + sub.id.String() + route, body, token})
	i := slices.IndexFunc(w.keys, func(k *key) bool { return k.token == token })
	switch {
	case token == operator && sub.Deleted:
		answer.expect("sub-delete", notFound)
	case token == operator:
		return answer
	case token == "":
		answer.expect("auth-required", unauthorized)
	// A hub cannot tell the token of a deleted subscription from any other that it does not know.
	case sub.Deleted && (token == sub.token || token == sub.oldToken || i >= 0 && w.keys[i].revoked):
		answer.expect("deleted-sub-token", unauthorized, notFound)
	case token == sub.oldToken:
		answer.expect("token-rotation", unauthorized)
	case i >= 0 && w.keys[i].revoked || token == sub.token && sub.Revoked:
		answer.expect("key-revocation", unauthorized)
	case token == sub.token && allowed == ownersOnly:
		answer.expect("auth-forbidden", forbidden)
	case token == sub.token || i >= 0 && w.keys[i] == sub.owner && !sub.Deleted:
		return answer
	default:
		answer.expect("auth-forbidden", forbidden, notFound)
	}
	return nil
}

// chooseKey picks an emitter or a subscriber key, or nil for the operator.
func (w *simulation) chooseKey(emitter bool) *key {
	fitting := where(w.keys, func(k *key) bool { return (k.source != "") == emitter })
	return oneOf(w.c, append([]*key{nil}, fitting...)...)
}

func tokenOf(k *key) variable {
	if k == nil {
		return operator
	}
	return k.token
}

// refusalOf is what a key gets on a route that is not for it.
func refusalOf(k *key) (requirement string, refusal outcome) {
	if k.revoked {
		return "key-revocation", unauthorized
	}
	return "auth-forbidden", forbidden
}

// mayEmit reports whether the model takes the event from that key. If not, it checks that the hub refuses it.
func (w *simulation) mayEmit(r request, k *key, e *event) bool {
	switch {
	case k.revoked:
		w.send(r).expect(refusalOf(k))
	case e.source != k.source && !strings.HasPrefix(e.source, k.source+"/"):
		w.send(r).expect("source-confined", forbidden)
	case !k.filter.types.match(e.typ):
		w.send(r).expect("types-confined", forbidden)
	default:
		return true
	}
	return false
}

// mayCreate is mayEmit for a subscription, whose filter inherits from the key.
func (w *simulation) mayCreate(r request, k *key, f *filter) bool {
	switch {
	case k.revoked:
		w.send(r).expect(refusalOf(k))
	case !k.filter.types.cover(f.types) || !k.filter.sources.cover(f.sources):
		w.send(r).expect("narrow-only", forbidden)
	default:
		if f.types == nil {
			f.types = k.filter.types
		}
		if f.sources == nil {
			f.sources = k.filter.sources
		}
		return true
	}
	return false
}

func (w *simulation) createKey() {
	k, body := &key{}, object{"role": "subscriber"}
	emitter, types, narrow := w.c.rarely(3), oneOf(w.c, nil, patterns{".*"}, patterns{".a*", ".b"}), w.c.rarely(4)
	if types != nil {
		k.filter.types, body["types"] = w.prefixed(types), w.prefixed(types)
	}
	if emitter {
		k.source = w.name + "/x"
		body["role"], body["source"] = "emitter", k.source
	} else if narrow {
		k.filter.sources = w.prefixed(patterns{"/x*"})
		body["sources"] = k.filter.sources
	}
	answer := w.send(post("/keys", marshal(body)))
	answer.expect("key-lifecycle", created)
	shown := decode[client.Key](answer)
	k.id, k.token = w.bind(answer, "KEY", ".id", shown.ID), w.bindToken(answer, shown.Token)
	w.keys = append(w.keys, k)
}

func (w *simulation) bindToken(answer *record, token string) variable {
	for _, known := range w.values {
		if token == "" || token == known {
			disagree("token-strength", "a token of its own", "none, or one that was given before")
		}
	}
	return w.bind(answer, "TOKEN", ".token", token)
}

func (w *simulation) deleteKey() {
	if len(w.keys) == 0 {
		return
	}
	k := oneOf(w.c, w.keys...)
	r := request{method: http.MethodDelete, target: "/keys/" + k.id.String(), token: operator}
	switch {
	case k.revoked:
		w.send(r).expect("key-lifecycle", notFound)
	case w.c.rarely(4):
		w.send(r.as(k.token)).expect(refusalOf(k))
	default:
		w.send(r).expect("key-lifecycle", noContent)
		k.revoked = true
		for _, sub := range w.subs {
			if sub.owner == k {
				sub.Revoke()
			}
		}
	}
}

func (w *simulation) rotateToken(sub *subscription) {
	if sub.Revoked {
		return // the standard does not say whether such a token works
	}
	if answer := w.call(sub, ownersOnly, http.MethodPost, "/token", ""); answer != nil {
		answer.expect(sub.Rotate().Requirement, ok)
		sub.oldToken, sub.token = sub.token, w.bindToken(answer, decode[struct{ Token string }](answer).Token)
	}
}
