package hub

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// holder is a kind of token.
type holder struct {
	name, title string
	// roles are its names in x-allowed. A holder with none is not authenticated.
	roles []string
	// foreign marks a good token that has nothing to do with the subscription, and so may get 404.
	foreign bool
	token   func(*scene) string
}

func holders() []holder {
	return []holder{
		{name: "no-token", title: "a request with no token", token: func(*scene) string { return "" }},
		{name: "wrong-token", title: "a token that was never issued", token: func(*scene) string { return rand.Text() }},
		{name: "altered-token", title: "a good token with one character changed", token: func(s *scene) string { return altered(s.owner.Token) }},
		{name: "revoked-key", title: "a key that was deleted", token: func(s *scene) string {
			k := s.h.subscriberKey()
			s.h.revoke(k)
			return s.revoked(k.Token, "key-revocation")
		}},
		{name: "rotated-token", title: "a subscription's token from before a rotation", token: func(s *scene) string {
			old := s.sub.ownToken()
			s.sub.token = s.sub.rotate()
			return s.revoked(old, "token-rotation")
		}},
		{name: "operator", title: "the operator's token", roles: list("operator"), token: func(s *scene) string { return s.h.token }},
		{name: "emitter", title: "an emitter key", roles: list("emitter"), foreign: true, token: func(s *scene) string { return s.h.emitterKey().Token }},
		{name: "owner", title: "the owner's key", roles: list("subscriber", "owner"), token: func(s *scene) string { return s.owner.Token }},
		{name: "other-subscriber", title: "another subscriber key", roles: list("subscriber"), foreign: true, token: func(s *scene) string { return s.h.subscriberKey().Token }},
		{name: "subscription", title: "the subscription's own token", roles: list("subscription"), token: func(s *scene) string { return s.sub.ownToken() }},
		{name: "other-subscription", title: "the token of the owner's other subscription", roles: list("sibling"), foreign: true,
			token: func(s *scene) string { return s.h.as(s.owner.Token).subscribe().ownToken() }},
	}
}

func (k holder) may(op check.Operation) bool {
	return slices.ContainsFunc(op.Allowed, func(role string) bool { return role == "anyone" || slices.Contains(k.roles, role) })
}

// altered changes a character in the middle, since the last of a base64 text may carry unused bits.
func altered(token string) string {
	middle, other := len(token)*2/3, "a"
	if strings.EqualFold(token[middle:middle+1], other) {
		other = "b"
	}
	return token[:middle] + other + token[middle+1:]
}

// The operations come from the OpenAPI document, so a new route is tried with every kind of token as soon as it is there.
func accessChecks() []check.Check {
	var checks []check.Check
	for _, k := range holders() {
		if k.name != "operator" {
			checks = append(checks, refusalCheck(k))
		}
		if len(k.roles) > 0 && k.name != "other-subscription" {
			checks = append(checks, permissionCheck(k))
		}
	}
	return append(checks,
		define("capability-ownership/challenge", "auth-challenge", "a 401 names the Bearer scheme", func(h *session) {
			sub := h.subscribe()
			for _, token := range list("", rand.Text()) {
				a := sub.as(token).get().need("auth-required", http.StatusUnauthorized)
				if value := strings.Join(a.ResponseHeader.Values("WWW-Authenticate"), ", "); !strings.Contains(strings.ToLower(value), "bearer") {
					h.Fail("WWW-Authenticate", "Bearer", fmt.Sprintf("%q", value))
				}
			}
		}),

		define("capability-ownership/whole-token", "auth-required", "a part of a token, or one with more after it, is unknown", func(h *session) {
			owner := h.subscriberKey() // never the operator's token, of which a report would then show a part
			sub := h.as(owner.Token).subscribe()
			for _, token := range list(owner.Token, sub.ownToken()) {
				sub.as(token).get().need("auth-allowed", http.StatusOK)
				for flaw, wrong := range sortedMembers(map[string]string{"the first half of a token": token[:(len(token)+1)/2], "a token and eight more letters": token + "abcdefgh"}) {
					Expect(sub.as(wrong).get()).To(beRefused(401, "unauthorized"), "a request with %s", flaw)
				}
			}
		}),

		define("capability-ownership/token-in-url", "auth-header-only", "a token in the URL is not accepted", func(h *session) {
			sub := h.subscribe() // its token, never the operator's, since URLs get logged
			sub.as(sub.ownToken()).get().need("auth-allowed", http.StatusOK)
			sub.as("").get().need("auth-required", http.StatusUnauthorized)
			for _, name := range list("access_token", "token", "key", "api_key", "auth") {
				Expect(h.as("").get(sub.path+"?"+name+"="+url.QueryEscape(sub.token))).To(haveStatus(400, 401), "a request with the token in ?%s=", name)
			}
		}),

		define("capability-ownership/own-list", "auth-own-list", "a subscriber key lists its own subscriptions and no others", func(h *session) {
			mine, theirs := h.as(h.subscriberKey().Token), h.as(h.subscriberKey().Token)
			Expect(len(mine.listed("/subscriptions", "auth-allowed"))).To(be(0), "the number of subscriptions of a new key")
			own := list(mine.subscribe().id, mine.subscribe().id)
			theirs.subscribe()
			h.subscribe()
			slices.Sort(own)
			Expect(slices.Sorted(slices.Values(mine.listed("/subscriptions", "auth-allowed")))).To(be(own), "the key's list")
		}),
	)
}

func refusalCheck(k holder) check.Check {
	requirement, title := "auth-required", k.title+" gets 401 from every operation, and changes nothing"
	if len(k.roles) > 0 {
		requirement, title = "auth-forbidden", k.title+" is refused wherever it has no authority, and changes nothing"
	}
	return define("capability-ownership/refuses-"+k.name, requirement, title, func(h *session) {
		eachOperation(h, func(op check.Operation) bool { return !k.may(op) }, func(s *scene) {
			token := k.token(s)
			before := s.snapshot()
			a := s.attempt(token)
			why := fmt.Sprintf("%s %s with %s", s.op.Method, s.op.Path, k.title)
			switch {
			case len(k.roles) == 0:
				Expect(a).To(beRefused(401, "unauthorized"), why)
			case k.foreign && strings.HasPrefix(s.op.Path, "/subscriptions/{id}"):
				Expect(a).To(haveStatus(403, 404), why)
			default:
				Expect(a).To(beRefused(403, "forbidden"), why)
			}
			h.Blame(a.Exchange)
			Expect(s.snapshot()).To(be(before), "what the refused %s could have changed", why)
			h.Blame(nil)
		})
	}, takes(0.5))
}

func permissionCheck(k holder) check.Check {
	return define("capability-ownership/allows-"+k.name, "auth-allowed", k.title+" may do what the standard gives it", func(h *session) {
		// Moving the clock would disturb other checks; those that need it show that the operator may.
		eachOperation(h, func(op check.Operation) bool { return k.may(op) && op.ID != "advanceClock" }, func(s *scene) {
			Expect(s.attempt(k.token(s))).To(haveStatus(200, 201, 204), "%s %s with %s", s.op.Method, s.op.Path, k.title)
		})
	}, takes(0.5))
}

// eachOperation tries the chosen operations, each in a scene of its own.
func eachOperation(h *session, chosen func(check.Operation) bool, try func(*scene)) {
	owner := h.subscriberKey()
	operations := slices.DeleteFunc(h.operations(), func(op check.Operation) bool { return !chosen(op) })
	h.Together(min(4, len(operations)), func(first int) {
		for i := first; i < len(operations); i += 4 {
			try(newScene(h, operations[i], owner))
		}
	})
}

// scene is a state in which one operation, if it were let through, would succeed and have a visible effect.
type scene struct {
	h     *session
	op    check.Operation
	owner key
	// own is a type and a source that only this scene uses.
	own   string
	sub   *subscription
	event event
	wake  string
	// victim is the key that the operation would delete.
	victim key
}

func newScene(h *session, op check.Operation, owner key) *scene {
	s := &scene{h: h, op: op, owner: owner, own: h.name(op.ID)}
	var limits object
	switch op.ID {
	case "renew", "release":
		limits = object{"lease_s": anHour}
	case "resume":
		limits = object{"park_after": 1}
	case "deleteKey":
		s.victim = h.subscriberKey()
	}
	s.sub = h.as(owner.Token).subscribe(filter(object{"types": list(s.own)}), limits).as(h.token)
	s.event = h.emit(object{"type": s.own})
	switch op.ID {
	case "renew", "release":
		s.wake = s.sub.wake().Wake
	case "resume":
		s.sub.driveToParking(1)
	case "ack":
		s.sub.read()
	}
	return s
}

// revoked is a step of the set-up: the token no longer works where it did.
func (s *scene) revoked(token, requirement string) string {
	if a := s.sub.as(token).get(); a.Status != http.StatusUnauthorized && s.sub.as(rand.Text()).get().Status == http.StatusUnauthorized {
		a.blocks(requirement, "401 for a revoked token", a.summary())
	}
	return token
}

// attempt sends the operation. One that this function does not know is sent with the document's example.
func (s *scene) attempt(token string) *answer {
	target := strings.Replace(s.op.Path, "/subscriptions/{id}", s.sub.path, 1)
	target = strings.Replace(target, "/keys/{id}", s.victim.path(), 1)
	body := s.op.Example
	switch s.op.ID {
	case "emit":
		body = encode(object{"type": s.own})
	case "readLog":
		target += query(s.event.Seq, 1, s.own)
	case "wait":
		target += "?timeout=0"
	case "createSubscription":
		body = encode(filter(object{"types": list(s.own)}))
	case "createKey":
		body = encode(object{"role": "emitter", "source": s.own})
	case "ack", "skip":
		body = encode(object{"cursor": s.event.Seq})
	case "renew", "release":
		body = encode(object{"wake": s.wake})
	case "advanceClock":
		body = encode(object{"advance_s": 0.001})
	}
	return s.h.as(token).send(transport.Request{Method: s.op.Method, Target: target, Body: body})
}

// snapshot is everything that an operation could change, as far as a client can see it.
type snapshot struct {
	Subscription string
	// TokenStatus, LeaseStatus and KeyStatus are what a use of each gets.
	TokenStatus, LeaseStatus, KeyStatus int
	// Mentions counts the subscriptions or keys with the scene's name.
	Mentions int
}

func (s *scene) snapshot() snapshot {
	a := s.sub.as(s.sub.ownToken()).get()
	shot := snapshot{TokenStatus: a.Status}
	// Only the standard's members: a hub may add one that changes by itself.
	for _, name := range list("cursor", "pending", "state", "unanswered_wakes", "min_interval_s") {
		shot.Subscription += fmt.Sprintf("%s=%s ", name, as[event](a).member(name))
	}
	switch s.op.ID {
	case "release":
		shot.LeaseStatus = s.sub.renew(s.wake).Status
	case "deleteKey":
		shot.KeyStatus = s.h.as(s.victim.Token).get("/subscriptions").Status
	case "createSubscription", "createKey":
		for _, page := range s.h.pages(s.op.Path, "auth-allowed") {
			shot.Mentions += strings.Count(string(page.ResponseBody), s.own)
		}
	}
	return shot
}
