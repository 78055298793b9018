package modelrig

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/client"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// A probe brings a part of the state to light. Each follows the model, so it is valid after any other or alone.
type probe struct {
	// question is what it asks of the hub.
	question string
	ask      func(*Subject)
}

// allProbes has those that change the least first.
var allProbes = []probe{
	{"how does the wait end", (*Subject).probeBriefWait},
	{"what does it show", (*Subject).probeShown},
	{"which tokens work", (*Subject).probeTokens},
	{"what are its dead letters", (*Subject).probeDeadLetters},
	historyProbe,
	{"can an unread event be acked", (*Subject).probeUndelivered},
	{"who holds the lease", (*Subject).probeLease},
	{"can it be woken", (*Subject).probeWake},
	{"is it woken once each obstacle is gone", (*Subject).probeObstacles},
	{"can what was read be acked, and the rest be read", (*Subject).probeProgress},
}

var timeProbes = []probe{{"can it be woken, once it is active", (*Subject).probeTimers}}

var deletedProbes = []probe{{"is it gone", (*Subject).probeGone}}

func (s *Subject) probeShown() {
	a := s.Agent().Get()
	if a.Status != http.StatusOK {
		// These tell more: the subscription may be gone, or a rotation may not have taken effect.
		s.Look()
		s.probeTokens()
		s.Expect(a, model.Answer{Status: 200, Requirement: "auth-allowed"})
	}
	s.compare(a, a.ResponseBody, false)
	s.expectNoPush()
	if shown, made := a.Member("filter"), s.Sub.Made.Member("filter"); !bytes.Equal(shown, made) {
		s.Hub.Under("sub-create").Expect(shown).To(BeJSON(made), "the filter, against that at its creation")
	}
	if s.Model.Pushing() {
		shown := Body[struct{ Delivery struct{ URL string } }](a).Delivery.URL
		s.Hub.Under("delivery-shown").Expect(shown).To(Equal(s.receiver.URL), "delivery.url")
	}
	if s.Model.Parked == "" || s.Model.Push.Unsure {
		return
	}
	parked := Body[View](a).Parked
	if parked == nil {
		return
	}
	if !s.parkedAt.IsZero() {
		s.Hub.Under("park-shown").Expect(parked.At).To(BeTemporally("==", s.parkedAt), "parked.at")
	}
	s.parkedAt = parked.At
	if s.Model.Pending() > 0 && s.Hub.IsHeldTo("park-blocking-current") {
		s.expectBlocking(parked.Blocking, "park-blocking-current")
	}
}

// NoteParking compares what a subscription that has just parked says of it, and remembers the time.
func (s *Subject) NoteParking() {
	a := s.Look()
	parked := Body[View](a).Parked
	if parked == nil {
		a.Breaks("park-shown", "the member parked", "none")
	}
	s.parkedAt = parked.At
	if s.Model.Pending() > 0 {
		s.expectBlocking(parked.Blocking, "park-shown")
	}
}

func (s *Subject) expectBlocking(shown *Event, requirement string) {
	var blocking []Event
	if shown != nil {
		blocking = append(blocking, *shown)
	}
	s.Hub.Under(requirement).Expect(blocking).To(BeEvents(s.events[s.Model.Passed]), "parked.blocking")
}

func (s *Subject) probeTokens() {
	if !s.Has(spec.Capabilities) {
		return
	}
	unknown := func(token, requirement string) {
		s.Expect(s.Sub.As(token).Get(), model.Answer{Status: 401, Code: "unauthorized", Requirement: requirement})
	}
	if s.oldToken != "" {
		unknown(s.oldToken, "token-rotation")
	}
	if s.Model.Revoked {
		unknown(s.Sub.Token, "key-revocation")
		unknown(s.owner.Token, "key-revocation")
	}
	s.Hub.Under("auth-forbidden").Expect(s.Stranger().Get()).To(HaveStatus(403, 404), "a request with another key")
	if !s.Owned() {
		return
	}
	var listed []string
	for _, page := range s.Owner().Hub.Pages("/subscriptions", "auth-allowed") {
		for _, item := range Body[[]json.RawMessage](page) {
			id := client.Decode[string](client.Member(item, "id"))
			listed = append(listed, id)
			if id == s.Sub.ID {
				s.compare(page, item, false)
			}
		}
	}
	s.Hub.Under("auth-own-list").Expect(listed).To(Equal(List(s.Sub.ID)), "the owner's list")
}

func (s *Subject) probeDeadLetters() {
	if !s.Has(spec.Economics) {
		return
	}
	var want, got []Event
	for _, n := range s.Model.Skipped {
		want = append(want, s.events[n])
	}
	letters := s.Agent().DeadLetters()
	for _, letter := range letters {
		got = append(got, letter.Event)
	}
	listed := s.Hub.Under(s.Model.Because.Letters)
	listed.Expect(got).To(BeEvents(want...), "the dead letters")
	for i, letter := range letters {
		listed.Expect(letter.Reason).To(Equal(skipReason(s.Model.Skipped[i])), "the reason of a dead letter")
		if s.Hub.Keys == nil { // the id of a key that the run was given is not known
			listed.Expect(letter.By).To(Equal(s.skippers[s.Model.Skipped[i]]), "the by of a dead letter")
		}
		listed.Expect(letter.Event.Data).To(BeJSON(Raw(eventData)), "the data of a dead letter")
	}
}

func (s *Subject) probeUndelivered() {
	if s.Model.Guarded && s.Model.Delivered < len(s.events) {
		s.Ack(s.Model.Delivered + 1)
	}
}

func (s *Subject) probeLease() {
	if s.Has(spec.Economics) && !s.Model.Push.Unsure && s.Model.Wakes > 0 {
		s.Renew(s.Model.LeaseHolder)
	}
}

func (s *Subject) probeWake() {
	if s.Model.Push.Unsure {
		return
	}
	s.expectNoPush()
	// In a backoff the mailbox would take the wake, whose lease would then hide the retry.
	if s.Model.Push.Failed == 0 {
		s.Wait()
	}
}

// probeTimers unparks first, since parking would hide them all.
func (s *Subject) probeTimers() {
	if s.Model.Parked != "" && !s.Model.Push.Unsure {
		s.Resume()
	}
	s.probeWake()
}

// probeObstacles takes away one obstacle after the other, since each hides those behind it. The budget comes last,
// and is set so that exactly one wake is left of it.
func (s *Subject) probeObstacles() {
	m := &s.Model
	remove := func(present bool, step func()) {
		if present && !m.Push.Unsure {
			step()
			s.probeWake()
		}
	}
	release := func() { s.Release(m.LeaseHolder) }
	remove(m.Pending() == 0, func() { s.Emit() })
	remove(m.Parked != "", s.Resume)
	remove(m.Leased(), release)
	remove(m.Budget > 0 && m.Push.Failed == 0, func() {
		s.Patch(func(l *model.Limits) {
			l.BatchWindow, l.MinInterval, l.Budget, l.ParkAfter = 0, 0, m.SpentNow()+1, 100
		})
	})
	if m.Parked == "" && m.Budget > 0 && m.Push.Failed == 0 {
		remove(m.Leased(), release)
		remove(m.Leased(), release)
		remove(m.Lease == 0, func() {})
	}
}

func (s *Subject) probeProgress() {
	if s.Model.Delivered > s.Model.Passed {
		s.Ack(s.Model.Delivered)
	}
	s.Read(0)
}

func (s *Subject) probeGone() {
	gone := model.Answer{Status: http.StatusNotFound, Code: "not_found", Requirement: "sub-delete"}
	s.Expect(s.Sub.Get(), gone)
	s.Expect(s.Sub.Poll(), gone)
	if s.Has(spec.Economics) {
		s.Expect(s.Sub.Resume(), gone)
		s.Expect(s.Hub.Get(s.Sub.Path+"/dead-letters"), gone)
	}
	if s.Has(spec.Capabilities) {
		a := s.Sub.As(s.Sub.Token).Page("", 0)
		s.Hub.Under("deleted-sub-token").Expect(a).To(HaveStatus(401, 404), "a read with its token")
	}
	if s.Owned() {
		listed := s.Owner().Hub.Listed("/subscriptions", "auth-allowed")
		s.Hub.Under("sub-delete").Expect(slices.Contains(listed, s.Sub.ID)).To(BeFalse(), "whether it is listed")
	}
}

// pass follows a move of the test clock.
func (s *Subject) pass(d time.Duration) {
	s.Model.Pass(d)
	s.settle()
}
