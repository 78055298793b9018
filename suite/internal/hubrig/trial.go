package hubrig

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// EachOperation tries the chosen operations, each in a trial of its own.
func EachOperation(hub *Hub, chosen func(check.Operation) bool, try func(*Trial)) {
	owner := hub.SubscriberKey()
	operations := slices.DeleteFunc(hub.Operations(), func(op check.Operation) bool { return !chosen(op) })
	hub.Cases(len(operations), hub.Few(4), func(i int) { try(newTrial(hub, operations[i], owner)) })
}

// Trial is a state in which one operation, if it were let through, would succeed and have a visible effect.
type Trial struct {
	hub   *Hub
	Op    check.Operation
	owner Key
	// own is a type and a source that only this trial uses.
	own   string
	sub   *Subscription
	event Event
	wake  string
	// victim is the key that the operation would delete.
	victim Key
}

func newTrial(hub *Hub, op check.Operation, owner Key) *Trial {
	s := &Trial{hub: hub, Op: op, owner: owner, own: hub.Name(op.ID)}
	var limits Object
	switch op.ID {
	case "renew", "release":
		limits = Lease(AnHour)
	case "resume":
		limits = ParkLimit(1)
	case "deleteKey":
		s.victim = hub.SubscriberKey()
	}
	s.sub = hub.As(owner.Token).Subscribe(OnlyTypes(s.own), limits).As(hub.Token)
	s.event = hub.Emit(Object{"type": s.own})
	switch op.ID {
	case "renew", "release", "reportOutcome":
		s.wake = s.sub.TakeWake().Wake
	case "resolveDeadLetter":
		s.sub.Skip(s.event.Seq)
	case "resume":
		s.sub.DriveToParking(1)
	case "ack":
		s.sub.Read()
	}
	return s
}

func (s *Trial) String() string { return s.Op.Method + " " + s.Op.Path }

// revoked is a step of the set-up: the token no longer works where it did.
func (s *Trial) revoked(token, requirement string) string {
	a := s.sub.As(token).Get()
	if a.Status != http.StatusUnauthorized && s.sub.As(rand.Text()).Get().Status == http.StatusUnauthorized {
		a.Breaks(requirement, "401 for a revoked token", a.Summary())
	}
	return token
}

// Send sends the operation. One that this function does not know is sent with the document's example.
func (s *Trial) Send(token string) *Answer {
	target := strings.Replace(s.Op.Path, "/subscriptions/{id}", s.sub.Path, 1)
	target = strings.Replace(target, "/keys/{id}", s.victim.Path(), 1)
	body := s.Op.Example
	switch s.Op.ID {
	case "emit":
		body = Encode(s.hub.Draft(Object{"type": s.own}))
	case "readLog":
		target += Query(s.event.Seq, 1, s.own)
	case "wait":
		target += "?timeout=0"
	case "createSubscription":
		body = Encode(OnlyTypes(s.own))
	case "createKey":
		body = Encode(Object{"role": "emitter", "source": s.own})
	case "ack", "skip":
		body = Encode(Object{"cursor": s.event.Seq})
	case "renew", "release":
		body = Encode(Object{"wake": s.wake})
	case "reportOutcome":
		body = Encode(Object{"wake": s.wake, "status": "done"})
	case "resolveDeadLetter":
		target += CursorQuery(s.event.Seq)
	case "advanceClock":
		body = Encode(Object{"advance_s": 0.001})
	}
	return s.hub.As(token).Send(transport.Request{Method: s.Op.Method, Target: target, Body: body})
}

// Snapshot is everything that an operation could change, as far as a client can see it.
type Snapshot struct {
	Subscription string
	// TokenStatus, LeaseStatus and KeyStatus are what a use of each gets.
	TokenStatus, LeaseStatus, KeyStatus int
	// Mentions counts the subscriptions or keys with the trial's name.
	Mentions int
	// Listed counts the dead letters, or the outcomes.
	Listed int
}

// Snapshot looks at the trial's state without changing it.
func (s *Trial) Snapshot() Snapshot {
	a := s.sub.As(s.sub.OwnToken()).Get()
	shot := Snapshot{TokenStatus: a.Status}
	// Only the standard's members: a hub may add one that changes by itself.
	for _, name := range List("cursor", "pending", "state", "unanswered_wakes", "min_interval_s") {
		shot.Subscription += fmt.Sprintf("%s=%s ", name, a.Member(name))
	}
	switch s.Op.ID {
	case "release":
		shot.LeaseStatus = s.sub.Renew(s.wake).Status
	case "resolveDeadLetter":
		shot.Listed = len(s.sub.DeadLetters())
	case "reportOutcome":
		shot.Listed = len(s.sub.History("outcome"))
	case "deleteKey":
		shot.KeyStatus = s.hub.As(s.victim.Token).Get("/subscriptions").Status
	case "createSubscription", "createKey":
		for _, page := range s.hub.Pages(s.Op.Path, "auth-allowed") {
			shot.Mentions += strings.Count(string(page.ResponseBody), s.own)
		}
	}
	return shot
}

// TokenHolder is a kind of token.
type TokenHolder struct {
	Name, Title string
	// roles are its names in x-allowed. A holder with none is not authenticated.
	roles []string
	// Foreign marks a good token that has nothing to do with the subscription, and so may get 404.
	Foreign bool
	Token   func(*Trial) string
}

// TokenHolders lists every kind.
func TokenHolders() []TokenHolder {
	return []TokenHolder{
		{Name: "no-token", Title: "a request with no token",
			Token: func(*Trial) string { return "" }},
		{Name: "wrong-token", Title: "a token that was never issued",
			Token: func(*Trial) string { return rand.Text() }},
		{Name: "altered-token", Title: "a good token with one character changed",
			Token: func(s *Trial) string { return altered(s.owner.Token) }},
		{Name: "revoked-key", Title: "a key that was deleted",
			Token: func(s *Trial) string {
				k := s.hub.SubscriberKey()
				s.hub.Revoke(k)
				return s.revoked(k.Token, "key-revocation")
			}},
		{Name: "rotated-token", Title: "a subscription's token from before a rotation",
			Token: func(s *Trial) string {
				old := s.sub.OwnToken()
				s.sub.Token = s.sub.Rotate()
				return s.revoked(old, "token-rotation")
			}},
		{Name: "operator", Title: "the operator's token", roles: List("operator"),
			Token: func(s *Trial) string { return s.hub.Token }},
		{Name: "emitter", Title: "an emitter key", roles: List("emitter"), Foreign: true,
			Token: func(s *Trial) string { return s.hub.EmitterKey().Token }},
		{Name: "owner", Title: "the owner's key", roles: List("subscriber", "owner"),
			Token: func(s *Trial) string { return s.owner.Token }},
		{Name: "other-subscriber", Title: "another subscriber key", roles: List("subscriber"), Foreign: true,
			Token: func(s *Trial) string { return s.hub.SubscriberKey().Token }},
		{Name: "subscription", Title: "the subscription's own token", roles: List("subscription"),
			Token: func(s *Trial) string { return s.sub.OwnToken() }},
		{Name: "other-subscription", Title: "the token of the owner's other subscription",
			roles: List("sibling"), Foreign: true,
			Token: func(s *Trial) string { return s.hub.As(s.owner.Token).Subscribe().OwnToken() }},
	}
}

// Known reports whether the hub can tell who this is.
func (k TokenHolder) Known() bool { return len(k.roles) > 0 }

// May reports whether the standard lets the holder call the operation.
func (k TokenHolder) May(op check.Operation) bool {
	return slices.ContainsFunc(op.Allowed, func(role string) bool {
		return role == "anyone" || slices.Contains(k.roles, role)
	})
}

// altered changes a character in the middle, since the last of a base64 text may carry unused bits.
func altered(token string) string {
	middle, other := len(token)*2/3, "a"
	if strings.EqualFold(token[middle:middle+1], other) {
		other = "b"
	}
	return token[:middle] + other + token[middle+1:]
}
