package hubrig

import (
	"cmp"
	"errors"
	"net/http"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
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

// Only is the filter for one type of the check's own.
func (h *Hub) Only(parts ...string) Object { return OnlyTypes(h.Name(parts...)) }

// Narrowed is the filter for the check's usual type, with these further members.
func (h *Hub) Narrowed(members Object) Object {
	return Filter(Merged(Object{"types": List(h.Name())}, members))
}

// Request asks for the check's usual type. It lifts the default budget and park_after, which would end a long check.
func (h *Hub) Request(members ...Object) Object { return Merged(h.Only(), h.Marked(members...)) }

// Marked is Request with no filter of its own.
func (h *Hub) Marked(members ...Object) Object {
	if !h.HasEconomics() {
		return Merged(members...)
	}
	return Merged(Object{"budget": nil}, ParkLimit(check.MarkingParkAfter), Merged(members...))
}

func (h *Hub) TrySubscribe(members ...Object) *Answer {
	return h.Post("/subscriptions", h.Request(members...))
}

// ruleOfMember has the requirement by which an optional profile accepts each member of a new subscription.
var ruleOfMember = map[string]string{
	"delivery": "delivery-shown", "name": "name-shown", "after": "start-after", "since": "start-since",
}

// Subscribe makes the subscription that Request describes.
func (h *Hub) Subscribe(members ...Object) *Subscription {
	given := Merged(members...)
	a := h.TrySubscribe(given)
	if a.Status != http.StatusBadRequest {
		return h.Adopt(a)
	}
	// Find out which part was refused, so that the finding lands on the requirement that introduces it.
	h.Adopt(h.Post("/subscriptions", h.Only()))
	for name, requirement := range SortedMembers(ruleOfMember) {
		if _, has := given[name]; has {
			a.Need(requirement, http.StatusCreated)
		}
	}
	for name := range given {
		if name != "filter" && name != "from" {
			a.Need("limits-shown", http.StatusCreated)
		}
	}
	// A hub that claims economics and lacks it can still be tested for the rest.
	a = h.Post("/subscriptions", Merged(h.Only(), given))
	Expect(a).To(BeAccepted(), "creating the subscription")
	return h.Adopt(a)
}

// Adopt takes the answer that created a subscription.
func (h *Hub) Adopt(a *Answer) *Subscription {
	v := Body[View](a.Need("sub-create", http.StatusCreated))
	if v.ID == "" {
		a.Breaks("sub-create", "a subscription with an id", "no id")
	}
	if asksForBacklog(a.RequestBody) {
		h.readsHistory.Store(true)
	}
	return &Subscription{Hub: h, Made: a, ID: v.ID, Token: v.Token, Path: v.Path(), Initial: v.Cursor}
}

// asksForBacklog reports whether a new subscription may begin far back in the log.
func asksForBacklog(request []byte) bool {
	asked := client.Decode[struct{ From, Since string }](request)
	return asked.From == "start" || asked.Since != ""
}

// As acts on the same subscription with another token.
func (s *Subscription) As(token string) *Subscription {
	other := *s
	other.Hub = s.Hub.As(token)
	return &other
}

func (s *Subscription) Get() *Answer { return s.Hub.Get(s.Path) }

// View is the subscription as the hub shows it now.
func (s *Subscription) View() View { return Body[View](s.Get().Need("sub-create", http.StatusOK)) }

// Post posts to a route under the subscription.
func (s *Subscription) Post(route string, body any) *Answer {
	return s.Hub.Post(s.Path+"/"+route, body)
}

// Page asks for one page of the subscription's own route, for the spec to judge.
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
		query := Query(cmp.Or(after, v.Cursor), limit, v.Filter.Types...)
		return s.Hub.Get("/events"+query).Need("page-format", http.StatusOK)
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

// Renew, Release and Resume return the answer, for the spec to judge.
func (s *Subscription) Renew(wake string) *Answer   { return s.Post("renew", Object{"wake": wake}) }
func (s *Subscription) Release(wake string) *Answer { return s.Post("release", Object{"wake": wake}) }
func (s *Subscription) Resume() *Answer             { return s.Post("resume", nil) }

func (s *Subscription) NeedResume() { s.Resume().Need("unpark-resume", http.StatusOK) }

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

// DeadEvents returns the event of each dead letter.
func (s *Subscription) DeadEvents() []Event {
	return Map(s.DeadLetters(), func(letter client.DeadLetter) Event { return letter.Event })
}

// ExpectInvalidSubscriptions asserts that each body, added to a good Request, is refused.
func ExpectInvalidSubscriptions(hub *Hub, bodies ...Object) {
	for _, body := range bodies {
		Expect(hub.TrySubscribe(body)).To(BeInvalid(), "creating a subscription with %s", Encode(body))
	}
}

// NeedCursorAt is a step of the set-up: by the requirement given, the cursor has moved to the event.
func (s *Subscription) NeedCursorAt(e Event, requirement string) {
	if a := s.Get(); Body[View](a).Cursor != e.Seq {
		a.Breaks(requirement, "the cursor "+string(e.Seq), "the cursor "+string(Body[View](a).Cursor))
	}
}

// PastOnePage is more items than a page of a list holds, at any size up to 200.
const PastOnePage = 205

// Pages gets a list and its further pages. Whatever host a Link names, only the hub under test is asked.
func (h *Hub) Pages(path, requirement string) []*Answer {
	var pages []*Answer
	err := h.Client.WalkPages(path, func(target string) *check.Exchange {
		pages = append(pages, h.Get(target).Need(requirement, http.StatusOK))
		return pages[len(pages)-1].Exchange
	})
	var outside *client.OutsideError
	if errors.As(err, &outside) {
		pages[len(pages)-1].Breaks(requirement, "a Link under the base URL", outside.Link)
	} else if err != nil {
		if errors.Is(err, client.ErrEndless) {
			h.Troubled(check.Flood)
		}
		pages[len(pages)-1].Breaks(requirement, "a Link to a further page", err.Error())
	}
	return pages
}

// Listed returns the ids in a list of subscriptions or keys.
func (h *Hub) Listed(path, requirement string) []string {
	var ids []string
	for _, page := range h.Pages(path, requirement) {
		for _, item := range Body[[]struct{ ID string }](page) {
			ids = append(ids, item.ID)
		}
	}
	return ids
}

// ExpectUnlisted asserts that the list of subscriptions nowhere has a text that only a refused one had.
func (h *Hub) ExpectUnlisted(text string) {
	for _, page := range h.Pages("/subscriptions", "sub-list") {
		Expect(page).NotTo(Mention(text), "the list, after a subscription was refused")
	}
}
