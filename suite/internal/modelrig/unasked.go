package modelrig

import (
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// This file follows what a hub does unasked: it pushes, answers a held wait, and parks.

// settle waits for what the model says that the hub does next.
func (s *Subject) settle() {
	parked := s.Model.Parked
	switch {
	case s.Model.Push.Unsure:
	case s.waiting != nil:
		s.settleWait()
	case s.Model.Pushing():
		s.settlePush()
	}
	if s.Model.Parked != parked {
		s.awaitParking()
	}
}

func (s *Subject) awaitParking() {
	s.Hub.WaitUntil(func() bool { return s.Sub.View().State == "parked" })
	s.Look()
}

// waiter is a wait that is held beside the operations.
type waiter struct {
	waiting chan *Answer
	timeout time.Duration
	// lastChange is when the last operation had ended.
	lastChange time.Time
}

// briefWait ends before the probes begin.
const briefWait = time.Second

// HoldWait starts a wait that the next wake has to answer. It has the operator's token, which nothing revokes.
func (s *Subject) HoldWait() { s.holdWait(s.Hub.TimeoutFor(max(2*s.Hub.Slack, 2*briefWait))) }

// HoldBriefWait starts one that times out after the operation, and has to tell of the state at that time.
func (s *Subject) HoldBriefWait() { s.holdWait(briefWait) }

func (s *Subject) holdWait(timeout time.Duration) {
	answers := make(chan *Answer, 1)
	s.waiting, s.timeout = answers, timeout
	s.Hub.Go(func() { answers <- s.Sub.Wait(timeout) })
	s.Sub.GiveHubTime()
}

// Waiting reports whether a wait is being held.
func (s *Subject) Waiting() bool { return s.waiting != nil }

func (s *Subject) settleWait() {
	want := model.Answer{Status: http.StatusNotFound, Code: "not_found", Requirement: "sub-delete"}
	next := s.Model
	if !s.Model.Deleted {
		want = next.Wait()
	}
	if want.Requirement == "wait-due" {
		want.Requirement = "wait-wakes"
	}
	if want.Status == http.StatusNoContent && want.Requirement != "park-after" {
		s.expectStillWaiting(want)
		return
	}
	if want.Status == http.StatusNoContent {
		// Only a waiter parks it, and this one may have timed out.
		s.Model = next
		s.sign(s.nameOf(s.Sub.Poll().Hub.Token))
		return
	}
	caused := time.Now()
	var a *Answer
	select {
	case a = <-s.waiting:
	case <-time.After(s.Hub.Slack):
		s.Hub.Breaks(want.Requirement, "a wait that is being held", "an answer at once", "none")
	case <-s.Hub.Context().Done():
		s.Hub.Abandon()
	}
	s.waiting = nil
	if a.Status == http.StatusNoContent && a.Answered.Sub(caused) < s.timeout/2 && a.Took() >= s.timeout-ClockGrain {
		return // the machine was so slow that the wait timed out, and the wake is left to the next one
	}
	s.Model = next
	s.expectMailbox(a, want)
}

func (s *Subject) expectStillWaiting(want model.Answer) {
	select {
	case a := <-s.waiting:
		s.waiting = nil
		s.Expect(a, want)
		s.Hub.Under("wait-timeout").Expect(a).To(BeHeldFor(s.timeout), "the time until the held wait's 204")
	default:
	}
}

func (s *Subject) probeBriefWait() {
	if s.waiting == nil || s.timeout != briefWait {
		return
	}
	var a *Answer
	select {
	case a = <-s.waiting:
	case <-s.Hub.Context().Done():
		s.Hub.Abandon()
	}
	s.waiting = nil
	if s.lastChange.Before(a.Sent.Add(briefWait - ClockGrain)) {
		s.expectMailbox(a, s.Model.Wait())
	}
}

// delivery is the receiver of a subscription that pushes, or did.
type delivery struct {
	receiver *Receiver
	// answers are the statuses for the next attempts, after which each gets 200. The last may be kept for later.
	answers  []int
	keepLast bool
	inFlight *Attempt
	// justSucceeded says that the hub may not have taken in the last 2xx yet, which nothing shows.
	justSucceeded bool
}

// letSuccessLand comes before the webhook is taken away. A hub may then give up an attempt whose answer it has yet to
// read, and that would end the attempt's lease.
func (s *Subject) letSuccessLand() {
	if s.justSucceeded {
		s.Sub.GiveHubTime()
		s.justSucceeded = false
	}
}

// Webhook returns a delivery to a new receiver, with a new secret.
func Webhook(r *Receiver, webhook model.Webhook) Object {
	return r.Delivery(Object{"retry_s": webhook.Retry.Seconds(), "max_attempts": webhook.MaxAttempts})
}

// PushTo makes the subscription push to a new receiver, which gives these answers and then 200.
func (s *Subject) PushTo(webhook model.Webhook, answers ...int) {
	s.letSuccessLand()
	s.receiver = s.Hub.NewReceiver()
	if s.inFlight == nil {
		s.answers = answers
	}
	s.Model.SetWebhook(webhook)
	s.expectShown(s.Manager().TryPatch(Webhook(s.receiver, webhook)), model.Answer{Status: 200, Requirement: "delivery-shown"})
}

// PushAndHold is PushTo, but the last answer is given only after the operation under test.
func (s *Subject) PushAndHold(webhook model.Webhook, answers ...int) {
	s.keepLast = true
	s.PushTo(webhook, answers...)
}

// StopPushing patches the delivery to polling.
func (s *Subject) StopPushing() {
	s.letSuccessLand()
	s.Model.SetWebhook(model.Webhook{})
	a := s.Manager().TryPatch(Object{"delivery": Object{"mode": "poll"}})
	s.expectShown(a, model.Answer{Status: 200, Requirement: "push-replace"})
}

// prompt is the longest backoff that the rig sits out. Any other is an hour.
const prompt = time.Second

func (s *Subject) settlePush() {
	retried, due := s.Model.Push.Failed, s.Model.Because.Due
	wake := s.Model.StartAttempt()
	s.sign(byHub)
	if wake == 0 {
		return
	}
	requirement := map[string]string{"wait-due": "push-sent", "lease-release": "push-lease"}[due]
	if retried != 0 {
		requirement = "push-retry"
	} else if requirement == "" {
		requirement = "push-limits"
	}
	a := s.receiver.NeedPush(requirement, 0)
	if err := a.Verify(s.receiver.Secret); err != nil {
		s.Hub.Breaks("push-signed", "the signature of a push", "one that Standard Webhooks verifies", err.Error())
	}
	switch {
	case s.Model.Push.Unsure:
	case retried != 0:
		s.Hub.Under("push-wake-id").Expect(a.Wake).To(Equal(s.WakeID(wake)), "the wake of a retry")
		if s.Hub.IsHeldTo("push-retry-current") {
			current := s.Hub.Under("push-retry-current")
			current.Expect(a.Cursor).To(Equal(s.cursor), "the cursor in a retry")
			current.Expect(a.Pending).To(Equal(s.Model.Pending()), "pending in a retry")
		}
	default:
		s.expectPing(nil, a.Ping)
	}
	s.inFlight = a
	if !s.keepLast || len(s.answers) > 1 {
		s.answerAttempt()
	}
}

// answerAttempt gives the attempt in flight its answer, and waits until the hub has taken in a failure.
func (s *Subject) answerAttempt() {
	a, status := s.inFlight, http.StatusOK
	if len(s.answers) > 0 {
		status, s.answers = s.answers[0], s.answers[1:]
	}
	s.inFlight, s.keepLast = nil, s.keepLast && len(s.answers) > 0
	if a.IsOver(0) && !s.Model.Deleted {
		s.Model.Push.Unsure = true // the hub has hung up, as it may
	}
	a.Answer(status)
	s.justSucceeded = status == http.StatusOK
	s.Model.EndAttempt(status)
	s.sign(byHub)
	switch {
	case status == http.StatusOK || s.Model.Push.Unsure || s.Model.Deleted:
	case s.Model.Parked == model.Paused:
		s.Sub.NeedLeaseEnd(a.Wake)
	case s.Model.Parked != "":
		s.awaitParking()
	case s.Model.Push.Retry < prompt:
		s.Model.Pass(prompt)
		s.settlePush()
	default:
		s.Sub.NeedLeaseEnd(a.Wake)
	}
}

// expectNoPush fails on an attempt that the model does not know of.
func (s *Subject) expectNoPush() {
	if s.receiver == nil || s.Model.Push.Unsure || s.Model.Revoked {
		return
	}
	// One that is still on its way shows in the count. Once the clock has moved, it would pass for one that is due.
	if s.stage.timed && s.Sub.View().UnansweredWakes > s.Model.Unanswered {
		s.Hub.WaitUntil(func() bool { return len(s.receiver.Attempts) > 0 })
	}
	if len(s.receiver.Attempts) == 0 {
		return
	}
	requirement, why := "push-limits", s.Model.HeldBy()
	switch {
	case !s.Model.Pushing():
		requirement, why = "push-replace", "the patch to polling"
	case s.Model.Parked == model.Paused:
		requirement = why
	case why == "lease-holds":
		requirement = "push-lease"
	case why == "":
		requirement, why = "push-retry", "its backoff"
	}
	s.Hub.Breaks(requirement, "the receiver", fmt.Sprintf("no push, by %s", why), "a push")
}
