package hub

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
)

// view is a subscription as the hub shows it.
type view struct {
	ID, Token, State string
	Cursor           cursor
	Pending          *int
	Filter           struct{ Types, Sources []string }
	UnansweredWakes  int `json:"unanswered_wakes"`
	Parked           *struct {
		Reason   string
		At       time.Time
		Blocking *event
	}
	Delivery struct{ Mode, Secret string }
}

// subscription is one that the check made, and the session through which it acts on it.
type subscription struct {
	h *session
	// made is the answer that created it.
	made    *answer
	id      string
	token   string
	path    string
	initial cursor
}

func filter(members object) object { return object{"filter": members} }

func list[E any](items ...E) []E { return append([]E{}, items...) }

// request asks for events of the check's usual type. It lifts the default budget and park_after, which would end a long check.
func (h *session) request(members ...object) object {
	body := filter(object{"types": list(h.name())})
	if h.claims(spec.Economics) {
		body["budget"], body["park_after"] = nil, 1_000_000
	}
	return merged(body, merged(members...))
}

func (h *session) subscribe(members ...object) *subscription {
	given := merged(members...)
	a := h.post("/subscriptions", h.request(given))
	if a.Status != http.StatusBadRequest {
		return h.adopt(a)
	}
	// Find out which part was refused, so that the finding lands on the requirement that introduces it.
	plain := filter(object{"types": list(h.name())})
	h.adopt(h.post("/subscriptions", plain))
	_, pushes := given["delivery"]
	if pushes {
		a.need("delivery-shown", http.StatusCreated)
	}
	for name := range given {
		if name != "filter" && name != "from" {
			a.need("limits-shown", http.StatusCreated)
		}
	}
	// A hub that claims economics and lacks it can still be tested for the rest.
	a = h.post("/subscriptions", merged(plain, given))
	Expect(a).To(beAccepted(), "creating the subscription")
	return h.adopt(a)
}

// adopt takes the answer that created a subscription.
func (h *session) adopt(a *answer) *subscription {
	v := as[view](a.need("sub-create", http.StatusCreated))
	if v.ID == "" {
		a.blocks("sub-create", "a subscription with an id", "no id")
	}
	return &subscription{h: h, made: a, id: v.ID, token: v.Token, path: "/subscriptions/" + url.PathEscape(v.ID), initial: v.Cursor}
}

// as acts on the same subscription with another token.
func (s *subscription) as(token string) *subscription {
	other := *s
	other.h = s.h.as(token)
	return &other
}

func (s *subscription) get() *answer { return s.h.get(s.path) }

func (s *subscription) view() view { return as[view](s.get().need("sub-create", http.StatusOK)) }

func (s *subscription) post(route string, body any) *answer { return s.h.post(s.path+"/"+route, body) }

func (s *subscription) page(after cursor, limit int) *answer {
	return s.h.get(s.path + "/events" + query(after, limit))
}

// lacksRead tells a hub with no such route from a subscription that is gone.
func (s *subscription) lacksRead(page *answer) bool {
	return page.Status == http.StatusNotFound && s.get().Status == http.StatusOK
}

// pages reads the subscription's own route.
func (s *subscription) pages(limit int) reader {
	return func(after cursor) *answer { return s.page(after, limit).need("sub-read", http.StatusOK) }
}

// anyhow reads the subscription's own route or, on a hub that lacks it, the log.
func (s *subscription) anyhow(limit int) reader {
	return func(after cursor) *answer {
		a := s.page(after, limit)
		if !s.lacksRead(a) {
			return a.need("sub-read", http.StatusOK)
		}
		v := s.view()
		if after == "" {
			after = v.Cursor
		}
		return s.h.get("/events"+query(after, limit, v.Filter.Types...)).need("page-format", http.StatusOK)
	}
}

// read returns the pending events, which may then be acked.
func (s *subscription) read() []event { return s.anyhow(0).all("") }

// expectPending asserts which events are pending. On a hub that lacks the read, only their number shows, in a ping.
func (s *subscription) expectPending(why string, want ...event) {
	if !s.lacksRead(s.page("", 1)) {
		Expect(s.pages(0).all("")).To(beEvents(want...), "pending, "+why)
		return
	}
	Expect(as[ping](s.poll()).Pending).To(be(len(want)), "the number of pending events, "+why)
}

func (s *subscription) tryAck(position cursor) *answer {
	return s.post("ack", object{"cursor": position})
}

func (s *subscription) ack(position cursor) view {
	return as[view](s.tryAck(position).need("ack-moves", http.StatusOK))
}

// catchUp reads and acks everything that is pending.
func (s *subscription) catchUp() []event {
	events := s.read()
	if len(events) > 0 {
		s.ack(events[len(events)-1].Seq)
	}
	return events
}

func (s *subscription) expectCursor(want cursor, why string) {
	Expect(s.view().Cursor).To(be(want), "the cursor, "+why)
}

func (s *subscription) tryPatch(members object) *answer {
	return s.h.do(http.MethodPatch, s.path, members)
}

func (s *subscription) patch(members object) view {
	return as[view](s.tryPatch(members).need("patch-applies", http.StatusOK))
}

func (s *subscription) renew(wake string) *answer { return s.post("renew", object{"wake": wake}) }

func (s *subscription) release(wake string) *answer { return s.post("release", object{"wake": wake}) }

func (s *subscription) resume() *answer { return s.post("resume", nil) }

func (s *subscription) trySkip(position cursor, members ...object) *answer {
	return s.post("skip", merged(object{"cursor": position}, merged(members...)))
}

func (s *subscription) skip(position cursor, members ...object) view {
	return as[view](s.trySkip(position, members...).need("skip-one", http.StatusOK))
}

type deadLetter struct {
	Event      event
	Reason, By string
	SkippedAt  time.Time `json:"skipped_at"`
}

func (s *subscription) deadLetters() []deadLetter {
	var letters []deadLetter
	for _, page := range s.h.pages(s.path+"/dead-letters", "dead-letters-listed") {
		letters = append(letters, as[struct {
			DeadLetters []deadLetter `json:"dead_letters"`
		}](page).DeadLetters...)
	}
	return letters
}

func (s *subscription) deadEvents() []event {
	var events []event
	for _, letter := range s.deadLetters() {
		events = append(events, letter.Event)
	}
	return events
}

// expectMembers asserts members of a JSON object in an answer. An object in want may have further members there.
func expectMembers(a *answer, want object, why string) {
	a.h.Blame(a.Exchange)
	for name, value := range sortedMembers(want) {
		Expect(as[event](a).member(name)).To(haveJSON(value), fmt.Sprintf("%s, %s", name, why))
	}
	a.h.Blame(nil)
}
