package hubrig

import (
	"net/http"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/client"
)

// Subscription is one that the check made, and the token with which it acts on it.
type Subscription struct {
	Hub *Hub
	// Made is the answer that created it.
	Made    *Answer
	ID      string
	Token   string
	Path    string
	Initial Cursor
}

// Request asks for events of the check's usual type. It lifts the default budget and park_after, which would end a long
// check.
func (h *Hub) Request(members ...Object) Object {
	body := OnlyTypes(h.Name())
	if h.Claims(spec.Economics) {
		body["budget"], body["park_after"] = nil, 1_000_000
	}
	return Merged(body, Merged(members...))
}

func (h *Hub) Subscribe(members ...Object) *Subscription {
	given := Merged(members...)
	a := h.Post("/subscriptions", h.Request(given))
	if a.Status != http.StatusBadRequest {
		return h.Adopt(a)
	}
	// Find out which part was refused, so that the finding lands on the requirement that introduces it.
	plain := OnlyTypes(h.Name())
	h.Adopt(h.Post("/subscriptions", plain))
	_, pushes := given["delivery"]
	if pushes {
		a.Need("delivery-shown", http.StatusCreated)
	}
	for name := range given {
		if name != "filter" && name != "from" {
			a.Need("limits-shown", http.StatusCreated)
		}
	}
	// A hub that claims economics and lacks it can still be tested for the rest.
	a = h.Post("/subscriptions", Merged(plain, given))
	Expect(a).To(BeAccepted(), "creating the subscription")
	return h.Adopt(a)
}

// Adopt takes the answer that created a subscription.
func (h *Hub) Adopt(a *Answer) *Subscription {
	v := Body[View](a.Need("sub-create", http.StatusCreated))
	if v.ID == "" {
		a.Breaks("sub-create", "a subscription with an id", "no id")
	}
	return &Subscription{Hub: h, Made: a, ID: v.ID, Token: v.Token, Path: v.Path(), Initial: v.Cursor}
}

// As acts on the same subscription with another token.
func (s *Subscription) As(token string) *Subscription {
	other := *s
	other.Hub = s.Hub.As(token)
	return &other
}

func (s *Subscription) Get() *Answer { return s.Hub.Get(s.Path) }

func (s *Subscription) View() View { return Body[View](s.Get().Need("sub-create", http.StatusOK)) }

func (s *Subscription) Post(route string, body any) *Answer {
	return s.Hub.Post(s.Path+"/"+route, body)
}

func (s *Subscription) Page(after Cursor, limit int) *Answer {
	return s.Hub.Get(s.Path + "/events" + Query(after, limit))
}

// LacksRead tells a hub with no such route from a subscription that is gone.
func (s *Subscription) LacksRead(page *Answer) bool {
	return page.Status == http.StatusNotFound && s.Get().Status == http.StatusOK
}

// OwnReader reads the subscription's own route.
func (s *Subscription) OwnReader(limit int) Reader {
	return func(after Cursor) *Answer { return s.Page(after, limit).Need("sub-read", http.StatusOK) }
}

// Reader reads the subscription's own route or, on a hub that lacks it, the log.
func (s *Subscription) Reader(limit int) Reader {
	return func(after Cursor) *Answer {
		a := s.Page(after, limit)
		if !s.LacksRead(a) {
			return a.Need("sub-read", http.StatusOK)
		}
		v := s.View()
		if after == "" {
			after = v.Cursor
		}
		return s.Hub.Get("/events"+Query(after, limit, v.Filter.Types...)).Need("page-format", http.StatusOK)
	}
}

// Read returns the pending events, which may then be acked.
func (s *Subscription) Read() []Event { return s.Reader(0).All("") }

// ExpectPending asserts which events are pending. On a hub that lacks the read, only their number shows, in a ping.
func (s *Subscription) ExpectPending(why string, want ...Event) {
	if !s.LacksRead(s.Page("", 1)) {
		Expect(s.OwnReader(0).All("")).To(BeEvents(want...), "pending, "+why)
		return
	}
	Expect(Body[Ping](s.Poll()).Pending).To(Equal(len(want)), "the number of pending events, "+why)
}

func (s *Subscription) TryAck(position Cursor) *Answer {
	return s.Post("ack", Object{"cursor": position})
}

func (s *Subscription) Ack(position Cursor) View {
	return Body[View](s.TryAck(position).Need("ack-moves", http.StatusOK))
}

// CatchUp reads and acks everything that is pending.
func (s *Subscription) CatchUp() []Event {
	events := s.Read()
	if len(events) > 0 {
		s.Ack(events[len(events)-1].Seq)
	}
	return events
}

func (s *Subscription) ExpectCursor(want Cursor, why string) {
	Expect(s.View().Cursor).To(Equal(want), "the cursor, "+why)
}

func (s *Subscription) TryPatch(members Object) *Answer {
	return s.Hub.Do(http.MethodPatch, s.Path, members)
}

func (s *Subscription) Patch(members Object) View {
	return Body[View](s.TryPatch(members).Need("patch-applies", http.StatusOK))
}

func (s *Subscription) Renew(wake string) *Answer { return s.Post("renew", Object{"wake": wake}) }

func (s *Subscription) Release(wake string) *Answer { return s.Post("release", Object{"wake": wake}) }

func (s *Subscription) Resume() *Answer { return s.Post("resume", nil) }

func (s *Subscription) TrySkip(position Cursor, members ...Object) *Answer {
	return s.Post("skip", Merged(Object{"cursor": position}, Merged(members...)))
}

func (s *Subscription) Skip(position Cursor, members ...Object) View {
	return Body[View](s.TrySkip(position, members...).Need("skip-one", http.StatusOK))
}

func (s *Subscription) DeadLetters() []client.DeadLetter {
	var letters []client.DeadLetter
	for _, page := range s.Hub.Pages(s.Path+"/dead-letters", "dead-letters-listed") {
		letters = append(letters, Body[client.DeadLetterPage](page).DeadLetters...)
	}
	return letters
}

func (s *Subscription) DeadEvents() []Event {
	var events []Event
	for _, letter := range s.DeadLetters() {
		events = append(events, letter.Event)
	}
	return events
}

func ExpectInvalidSubscriptions(hub *Hub, bodies ...Object) {
	for _, body := range bodies {
		Expect(hub.Post("/subscriptions", hub.Request(body))).To(BeInvalid(),
			"creating a subscription with %s", Encode(body))
	}
}

// NeedCursorAt is a step of the set-up: by the requirement given, the cursor has moved to the event.
func (s *Subscription) NeedCursorAt(e Event, requirement string) {
	if a := s.Get(); Body[View](a).Cursor != e.Seq {
		a.Breaks(requirement, "the cursor "+string(e.Seq), "the cursor "+string(Body[View](a).Cursor))
	}
}
