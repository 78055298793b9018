package modelrig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// Subject is a subscription at the hub, beside its model. Each method does one operation to both, compares the
// answer, and then waits for whatever the hub has to do by itself.
type Subject struct {
	Model model.Subscription
	// Hub is the operator's use of it, in an aside.
	Hub *Hub
	// Sub acts with the operator's token. Owner and Agent act with the others.
	Sub *Subscription

	stage *stage
	trial trial
	// ownType is matched by this subscription alone.
	ownType  string
	owner    Key
	oldToken string
	// These have the hub's name for each event and wake of the model, and for its cursor.
	events []Event
	wakes  []string
	cursor Cursor
	// skippers has the by of each dead letter, by its event.
	skippers map[int]string
	// witnesses has one for each entry of the model's history.
	witnesses []witness
	// entries are the history as it was last read.
	entries []HistoryEntry
	// parkedAt is the time that the hub first showed for the present parking.
	parkedAt time.Time
	// onlyStatus is set during an operation that changes nothing, whose answers the probes make up for.
	onlyStatus bool

	delivery
	waiter
}

// Has reports whether a profile takes part.
func (s *Subject) Has(profile spec.Profile) bool { return slices.Contains(s.stage.profiles, profile) }

func (s *Subject) filter() Object {
	return Filter(Merged(Object{"types": List(s.stage.sharedType, s.ownType)}, s.trial.state.Filter))
}

func (s *Subject) create() {
	state, body := s.trial.state, s.filter()
	limits, requirement := model.Limits{}, "sub-create"
	if s.Has(spec.Economics) {
		limits, requirement = state.limits(), "limits-shown"
		body = Merged(body, changedLimits(model.Defaults, limits))
	}
	if s.Has(spec.Recovery) {
		body, requirement = Merged(body, Named(s.ownType)), "name-shown"
	}
	creator := s.Hub
	if s.Has(spec.Capabilities) && !state.OperatorOwns && s.Hub.Keys == nil {
		s.owner = s.Hub.SubscriberKey()
		creator = s.Hub.As(s.owner.Token)
	}
	s.Sub = s.Hub.Adopt(creator.Post("/subscriptions", body).Need(requirement, http.StatusCreated))
	s.cursor, s.skippers = s.Sub.Initial, map[int]string{}
	s.Model = model.New(limits, s.Has(spec.Capabilities))
}

// changedLimits is the part of a body that turns one set of limits into another.
func changedLimits(from, to model.Limits) Object {
	members := func(l model.Limits) Object {
		all := Object{"batch_window_s": l.BatchWindow.Seconds(), "min_interval_s": l.MinInterval.Seconds(),
			"lease_s": l.Lease.Seconds(), "park_after": l.ParkAfter, "budget": nil}
		if l.Budget > 0 {
			all = Merged(all, Budget(l.Budget, l.BudgetSpan.Seconds()))
		}
		return all
	}
	changed := members(to)
	for name, old := range members(from) {
		if slices.Equal(Encode(List(old)), Encode(List(changed[name]))) {
			delete(changed, name)
		}
	}
	return changed
}

// Owned reports whether a key owns the subscription.
func (s *Subject) Owned() bool { return s.owner.Token != "" && !s.Model.Revoked }

// Owner acts with the owner's key, or the operator's token where there is none.
func (s *Subject) Owner() *Subscription {
	if !s.Owned() {
		return s.Sub
	}
	return s.Sub.As(s.owner.Token)
}

// Agent acts with the subscription's own token, or the operator's where there is none.
func (s *Subject) Agent() *Subscription {
	if !s.Has(spec.Capabilities) || s.Model.Revoked {
		return s.Sub
	}
	return s.Sub.As(s.Sub.OwnToken())
}

// Manager is who patches, skips, resumes, rotates and deletes in this state.
func (s *Subject) Manager() *Subscription {
	if s.trial.state.By == TheOperator {
		return s.Sub
	}
	return s.Owner()
}

// Worker is who reads, waits, acks and holds the lease in this state.
func (s *Subject) Worker() *Subscription {
	if s.trial.state.By == TheAgent {
		return s.Agent()
	}
	return s.Manager()
}

// Stranger acts with a subscriber key that does not own the subscription.
func (s *Subject) Stranger() *Subscription { return s.Sub.As(s.stage.stranger()) }

// Former acts with the token from before the last rotation, or with none.
func (s *Subject) Former() *Subscription { return s.Sub.As(s.oldToken) }

// Position is the cursor after so many events.
func (s *Subject) Position(events int) Cursor {
	if events == 0 {
		return s.Sub.Initial
	}
	return s.events[events-1].Seq
}

// WakeID is that of a wake of the model, or for 0 one that never was.
func (s *Subject) WakeID(wake int) string {
	if wake == 0 {
		return "never-" + s.Hub.Unique
	}
	return s.wakes[wake-1]
}

// Draft is an event that only this subscription matches.
func (s *Subject) Draft(attributes ...Object) Object {
	return Merged(s.stage.draft(s.ownType), Merged(attributes...))
}

// Repeat is an event of the backlog, as its producer would send it again.
func (s *Subject) Repeat(event int) Object {
	return Merged(s.stage.draft(s.stage.sharedType), Object{"id": s.events[event].ID})
}

// Expect compares the status and the code of an answer.
func (s *Subject) Expect(a *Answer, want model.Answer) {
	s.sign(s.nameOf(a.Hub.Token))
	matcher := HaveStatus(want.Status)
	if want.Code != "" {
		matcher = BeRefused(want.Status, want.Code)
	}
	if s.Hub.HasCapabilities() && refusesToken(a) && profileOf(want.Requirement) != spec.Capabilities {
		want.Requirement = "auth-allowed" // the request never reached the rule that it was to show
	}
	s.Hub.Under(want.Requirement).Expect(a).To(matcher, "%s", a)
}

func refusesToken(a *Answer) bool {
	return a.Status == http.StatusUnauthorized || a.Status == http.StatusForbidden
}

// expectShown is Expect for an answer that shows the subscription if it is a success.
func (s *Subject) expectShown(a *Answer, want model.Answer) {
	s.Expect(a, want)
	if want.Status == http.StatusOK && !s.onlyStatus {
		s.compare(a, a.ResponseBody, s.Model.Pushing() || s.waiting != nil)
	}
	s.settle()
}

// compare holds a subscription in an answer against the model.
func (s *Subject) compare(a *Answer, body json.RawMessage, wakeUnderWay bool) {
	shown := client.Decode[struct {
		model.Shown
		Cursor Cursor
		Name   string
		Held   *client.Held
	}](body)
	differs := func(requirement, member string, expected, actual any) {
		s.Hub.Blame(a.Exchange)
		s.Hub.Breaks(requirement, member+", in the answer to "+a.String(), fmt.Sprint(expected), fmt.Sprint(actual))
	}
	if shown.Cursor != s.cursor {
		differs(s.Model.Because.Cursor, "cursor", s.cursor, shown.Cursor)
	}
	if d := s.Model.Compare(shown.Shown, wakeUnderWay); d != nil {
		differs(s.countedBy(d.Requirement), d.Member, d.Expected, d.Actual)
	}
	if s.Has(spec.Recovery) && shown.Name != s.ownType {
		differs("name-shown", "name", s.ownType, shown.Name)
	}
	if s.Has(spec.History) && !wakeUnderWay {
		s.compareHeld(shown.Held, differs)
	}
	if s.Has(spec.Capabilities) {
		secrets := List(s.Sub.Token, s.oldToken, s.owner.Token)
		s.Hub.Under("token-shown-once").Expect(a).NotTo(Reveal(secrets...), "the answer to %s", a)
	}
	if s.receiver != nil {
		s.Hub.Under("push-secret-once").Expect(a).NotTo(Reveal(s.receiver.Secret), "the answer to %s", a)
	}
}

// countedBy blames what is lost or extra on the time that has passed, or on the state's filter, if there is either.
func (s *Subject) countedBy(requirement string) string {
	switch {
	case requirement != "pending-count" && requirement != "sub-read" && requirement != "sub-create":
	case s.Model.Now >= 24*time.Hour:
		return "resume-cold"
	case s.trial.state.Filter != nil:
		return "filter-all-hold"
	}
	return requirement
}

// Emit adds an event that matches.
func (s *Subject) Emit(attributes ...Object) {
	s.arrived(Receipt(s.Hub.Post("/events", s.Draft(attributes...))))
	s.settle()
}

func (s *Subject) arrived(e Event) {
	s.events = append(s.events, e)
	s.Model.Emit()
}

// Read reads so many pending events, or with 0 all, and returns the cursor of the last page.
func (s *Subject) Read(n int) Cursor {
	want := s.events[s.Model.Passed:]
	var read []Event
	// A page may be short, and the next must not deliver more than is wanted.
	pages := Reader(func(after Cursor) *Answer { return s.Worker().Reader(max(0, n-len(read)))(after) })
	next := pages.Walk("", func(p Page, _ *Answer) bool {
		read = append(read, p.Events...)
		return n == 0 || len(read) < n
	})
	if n > 0 {
		want = want[:min(n, len(want))]
		s.Hub.Under("page-limit").Expect(len(read)).To(BeNumerically("<=", n), "the events in a page")
	}
	s.Hub.Under(s.countedBy("sub-read")).Expect(read).To(BeEvents(want...), "the pending events")
	s.Model.Deliver(s.Model.Passed + len(read))
	return next
}

// Ack names the position after so many events.
func (s *Subject) Ack(upTo int) {
	passed := s.Model.Passed
	want := s.Model.Ack(upTo)
	s.moved(passed)
	s.expectShown(s.Worker().TryAck(s.Position(upTo)), want)
}

// AckPage reads all that is pending, and acks the cursor of the last page.
func (s *Subject) AckPage() {
	cursor, passed := s.Read(0), s.Model.Passed
	want := s.Model.Ack(len(s.events))
	s.moved(passed)
	s.cursor = cursor
	s.expectShown(s.Worker().TryAck(cursor), want)
}

// Skip names an event, or with -1 the position at which the subscription began.
func (s *Subject) Skip(event int) {
	passed := s.Model.Passed
	want := s.Model.Skip(event)
	if s.moved(passed) {
		s.skippers[event] = s.nameOf(s.Manager().Hub.Token)
	}
	s.expectShown(s.Manager().TrySkip(s.Position(event+1), Object{"reason": skipReason(event)}), want)
}

func skipReason(event int) string { return fmt.Sprint("event ", event) }

func (s *Subject) moved(passedBefore int) bool {
	if s.Model.Passed == passedBefore {
		return false
	}
	s.cursor = s.Position(s.Model.Passed)
	if s.Model.Parked == "" {
		s.parkedAt = time.Time{}
	}
	return true
}

// Wait takes the wake that is due, if one is.
func (s *Subject) Wait() {
	a := s.Worker().Poll()
	s.expectMailbox(a, s.Model.Wait())
	s.settle()
}

// WaitBriefly waits while no wake is due.
func (s *Subject) WaitBriefly() {
	s.expectMailbox(s.Worker().Wait(20*time.Millisecond), s.Model.Wait())
}

func (s *Subject) expectMailbox(a *Answer, want model.Answer) {
	s.Expect(a, want)
	if want.Status == http.StatusOK {
		s.expectPing(a.Exchange, Body[Ping](a))
		return
	}
	says, parked := a.ResponseHeader.Get("Wake-State") == "parked", s.Model.Parked != ""
	if s.Has(spec.Economics) && a.Status == http.StatusNoContent && says != parked {
		s.Look() // a wrong state is not the header's fault
		s.Hub.Blame(a.Exchange)
		s.Hub.Under("park-wait").Expect(says).To(Equal(parked), "whether the 204 has Wake-State: parked")
	}
}

// expectPing takes in the ping of a new wake.
func (s *Subject) expectPing(shownIn *check.Exchange, ping Ping) {
	s.Hub.Blame(shownIn)
	s.Hub.Under("ping-members").Expect(ping.Subscription).To(Equal(s.Sub.ID), "the ping's subscription")
	s.Hub.Under("ping-members").Expect(ping.Cursor).To(Equal(s.cursor), "the ping's cursor")
	s.Hub.Under(s.countedBy("pending-count")).Expect(ping.Pending).To(Equal(s.Model.Pending()), "the ping's pending")
	if s.Has(spec.Economics) {
		s.Hub.Under("wake-id").Expect(ping.Wake).NotTo(BeElementOf(append(List(""), s.wakes...)), "the ping's wake")
	}
	s.Hub.Blame(nil)
	s.wakes = append(s.wakes, ping.Wake)
}

// Look gets the subscription.
func (s *Subject) Look() *Answer {
	a := s.Sub.Get().Need(s.countedBy("sub-create"), http.StatusOK)
	s.compare(a, a.ResponseBody, false)
	return a
}

// Renew names a wake.
func (s *Subject) Renew(wake int) { s.Expect(s.Worker().Renew(s.WakeID(wake)), s.Model.Renew(wake)) }

// Release names a wake.
func (s *Subject) Release(wake int) {
	s.Expect(s.Worker().Release(s.WakeID(wake)), s.Model.Release(wake))
	s.settle()
}

func (s *Subject) Resume() {
	s.parkedAt = time.Time{}
	s.expectShown(s.Manager().Resume(), s.Model.Resume())
}

// Patch sends the limits that the function changes.
func (s *Subject) Patch(change func(*model.Limits)) {
	limits := s.Model.Limits
	change(&limits)
	body := changedLimits(s.Model.Limits, limits)
	s.expectShown(s.Manager().TryPatch(body), s.Model.Patch(limits))
}

// PatchAlike sends every limit as it is.
func (s *Subject) PatchAlike() {
	body := changedLimits(model.Limits{BatchWindow: -1, MinInterval: -1, Lease: -1, ParkAfter: -1}, s.Model.Limits)
	s.expectShown(s.Manager().TryPatch(body), s.Model.Patch(s.Model.Limits))
}

func (s *Subject) Rotate() {
	s.oldToken = s.Sub.OwnToken()
	s.Sub.Token = s.Manager().Rotate()
	s.Model.Rotate()
	s.sign(s.nameOf(s.Manager().Hub.Token))
}

// Revoke deletes the owner's key.
func (s *Subject) Revoke() {
	s.letSuccessLand()
	s.Hub.Revoke(s.owner)
	s.Model.Revoke()
	if s.inFlight != nil && s.inFlight.IsOver(200*time.Millisecond) {
		s.Model.Push.Unsure = true // the hub has hung up, as it may
	}
	s.sign(s.nameOf(s.Hub.Token))
	s.parkedAt = time.Time{}
}

func (s *Subject) Delete() {
	s.Expect(s.Manager().Hub.Delete(s.Sub.Path), s.Model.Delete())
	s.settle()
}
