package hub

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// A heldChallenge is that of a request which is still waiting for its answer.
type heldChallenge struct {
	*Receiver
	hub     *Hub
	release func()
	// over is closed once the request has its answer.
	over   chan struct{}
	answer func() *Answer
}

// holdChallenge gives a new receiver's delivery to the hub, and returns once the challenge or the answer has come.
// The challenge is echoed later, with this status.
func holdChallenge(hub *Hub, status int, give func(delivery Object) *Answer) *heldChallenge {
	came, released := make(chan struct{}), make(chan struct{})
	c := &heldChallenge{Receiver: hub.NewReceiver(), hub: hub, over: make(chan struct{})}
	c.release = sync.OnceFunc(func() { close(released) })
	context.AfterFunc(hub.Context(), c.release)
	signal := sync.OnceFunc(func() { close(came) })
	c.OnChallenge(func(w http.ResponseWriter, challenge string) {
		signal()
		<-released
		Reply{Status: status, Body: challenge}.Send(w)
	})
	var a *Answer
	done := hub.Go(func() {
		defer close(c.over)
		defer signal()
		a = give(c.Delivery())
	})
	c.answer = func() *Answer {
		done()
		return a
	}
	<-came
	return c
}

// endAfter makes a change and then answers the challenge. A hub may have the change wait for that, so it is answered
// after a second at the latest.
func (c *heldChallenge) endAfter(change func()) *Answer {
	defer time.AfterFunc(min(time.Second, c.hub.Slack/4), c.release).Stop()
	change()
	c.release()
	return c.answer()
}

// isHeldUp reports whether other work was still not done when a challenge had been held for long, or given up.
func isHeldUp(hub *Hub, give func(delivery Object) *Answer) bool {
	other := hub.Subscribe(hub.Only("other"))
	work := List(func() { hub.Emit() }, func() { other.Poll() }, func() { other.Patch(Lease(5)) },
		func() { hub.TrySubscribe(hub.NewReceiver().Delivery(), hub.Only("other")) })
	c := holdChallenge(hub, 500, give)
	began := time.Now()
	timer := time.AfterFunc(hub.Slack/2, c.release)
	hub.Together(len(work), func(i int) { work[i]() })
	late := !timer.Stop()
	select {
	case <-c.over:
		late = late || time.Since(began) > 2*time.Second
	case <-time.After(50 * time.Millisecond):
	}
	c.release()
	c.answer()
	return late
}

// A meanwhile readies a subscription with two pending events. It returns a change, and what has to hold after that.
type meanwhile func(sub *Subscription, events []Event) (change, expectKept func())

const afterChallenge = "once the challenge is over"

func deleteMeanwhile(sub *Subscription, _ []Event) (change, expectKept func()) {
	return func() { sub.Hub.Delete(sub.Path).Need("sub-delete", 204) },
		func() { Expect(sub.Get()).To(HaveStatus(404), "the deleted subscription, "+afterChallenge) }
}

func rotateMeanwhile(sub *Subscription, _ []Event) (change, expectKept func()) {
	var token string
	return func() { token = sub.Rotate() }, func() {
		Expect(sub.As(sub.OwnToken()).Get()).To(BeUnauthorized(), "the old token, "+afterChallenge)
		Expect(sub.As(token).Get()).To(HaveStatus(200), "the new token, "+afterChallenge)
	}
}

func patchMeanwhile(sub *Subscription, _ []Event) (change, expectKept func()) {
	limits := Merged(BatchWindow(5), Interval(6), Lease(7), Budget(8, 9), ParkLimit(10))
	return func() { sub.Patch(limits) }, func() { ExpectMembers(sub.Get(), limits, afterChallenge) }
}

func ackMeanwhile(sub *Subscription, events []Event) (change, expectKept func()) {
	change = func() {
		sub.Read()
		sub.Ack(events[0].Seq)
	}
	return change, func() {
		sub.ExpectCursor(events[0].Seq, afterChallenge)
		Expect(sub.TryAck(events[1].Seq)).To(HaveStatus(200), "an ack of what was read, "+afterChallenge)
	}
}

func skipMeanwhile(sub *Subscription, events []Event) (change, expectKept func()) {
	return func() { sub.Skip(events[0].Seq) }, func() {
		sub.ExpectCursor(events[0].Seq, afterChallenge)
		sub.Hub.Under("dead-letters-listed").Expect(sub.DeadEvents()).To(BeEvents(events[0]),
			"the dead letters, "+afterChallenge)
	}
}

func wakeMeanwhile(sub *Subscription, _ []Event) (change, expectKept func()) {
	var mailbox *Answer
	return func() { mailbox = sub.Poll() }, func() {
		if mailbox.Status != 200 { // the wait was kept until the patch was done, and a push got the wake
			return
		}
		ExpectMembers(sub.Get(), Object{"unanswered_wakes": 1}, afterChallenge)
		Expect(sub.Release(Body[Ping](mailbox).Wake)).To(HaveStatus(204), "a release, "+afterChallenge)
		Expect(sub.Poll()).To(BeNoWake(), "a wait with the budget spent, "+afterChallenge)
	}
}

func releaseMeanwhile(sub *Subscription, _ []Event) (change, expectKept func()) {
	wake := sub.TakeWake().Wake
	return func() { sub.Release(wake).Need("lease-release", 204) },
		func() { Expect(sub.Renew(wake)).To(HaveStatus(409), "renewing the released lease, "+afterChallenge) }
}

func parkMeanwhile(sub *Subscription, _ []Event) (change, expectKept func()) {
	sub.TakeWake()
	change = func() {
		sub.NeedNoWake("park-after")
		NeedMembers(sub.Get(), ParkedAs("no_progress"), "park-after")
	}
	return change, func() { ExpectMembers(sub.Get(), ParkedAs("no_progress"), afterChallenge) }
}

func resumeMeanwhile(sub *Subscription, _ []Event) (change, expectKept func()) {
	sub.DriveToParking(2)
	return sub.NeedResume, func() { ExpectMembers(sub.Get(), Object{"state": "active"}, afterChallenge) }
}

// expectEventsAroundChallenges emits so many events, and then one more during each challenge: of a patch, and of
// creations from the start and from the head. They go in turn, since a hub may send one challenge at a time.
func expectEventsAroundChallenges(hub *Hub, backlog int) {
	own := fmt.Sprint("backlog", backlog)
	create := func(from Object) func(Object) *Answer {
		return func(delivery Object) *Answer { return hub.TrySubscribe(delivery, from, hub.Only(own)) }
	}
	ways := []struct {
		name     string
		give     func(delivery Object) *Answer
		status   int
		fromHead bool
	}{
		{"a patch", hub.Subscribe(hub.Only(own)).TryPatch, 200, false},
		{"a creation from the start", create(FromStart()), 200, false},
		{"a creation from the head", create(nil), 200, true},
		{"a patch", hub.Subscribe(hub.Only(own)).TryPatch, 500, false},
		{"a creation from the start", create(FromStart()), 500, false},
	}
	var events []Event
	for range backlog {
		events = append(events, hub.EmitType(own))
	}
	for _, way := range ways {
		held := holdChallenge(hub, way.status, way.give)
		before := len(events)
		a := held.endAfter(func() { events = append(events, hub.EmitType(own)) })
		why := "after an event during the challenge of " + way.name
		if way.status != 200 {
			hub.Under("challenge-failed").Expect(len(held.Attempts)).To(Equal(0), "the pushes, %s that failed", why)
		}
		if !a.Succeeded() { // the hub may also have had less patience than the emit took
			continue
		}
		sub, want := hub.Adopt(a), events
		pending := sub.Read()
		if way.fromHead {
			// It may begin before that event or after it, but its cursor has to say which.
			want = events[before:]
			if len(pending) == 0 && (hub.Keys != nil || len(hub.Log(0, hub.Name(own)).All(sub.Initial)) == 0) {
				want = nil
			}
		}
		Expect(pending).To(BeEvents(want...), "pending, "+why)
		if len(want) > 0 {
			held.ExpectPush(0, "the receiver, "+why).Answer(200)
		}
	}
}

// expectOneDelivery gives a second delivery during the challenge of a first, which then ends with this status.
// Where both are accepted, either may count as the later one.
func expectOneDelivery(hub *Hub, status int) {
	own := fmt.Sprint(status)
	sub, r := hub.Subscribe(hub.Only(own)), hub.NewReceiver()
	held := holdChallenge(hub, status, sub.TryPatch)
	first := held.endAfter(func() { sub.TryPatch(r.Delivery(Retry(9))).Need("delivery-shown", 200) })
	retry := Retry(9)
	if first.Succeeded() && Body[struct{ Delivery struct{ URL string } }](sub.Get()).Delivery.URL == held.URL {
		r, retry = held.Receiver, Retry(5)
	}
	ExpectMembers(sub.Get(), Object{"delivery": Merged(Object{"url": r.URL}, retry)}, afterChallenge)
	hub.EmitType(own)
	if err := r.NeedFirst().Answer(200).Verify(r.Secret); err != nil {
		hub.Breaks("push-signed", "the signature after two patches", "one with the secret of its URL", err.Error())
	}
}

// expectAnswerIgnored replaces the delivery, with polling where there is no successor, and then answers the attempt.
func expectAnswerIgnored(sub *Subscription, a *Attempt, late Reply, successor Object) {
	fresh, patch := sub.Hub.NewReceiver(), polling
	if successor != nil {
		patch = fresh.Delivery(successor)
	}
	sub.Patch(patch)
	a.Reply(late)
	sub.GiveHubTime()
	why := "after the URL that was replaced gave " + late.String()
	ExpectMembers(sub.Get(), Object{"state": "active"}, why)
	if len(fresh.Attempts) == 0 {
		sub.Release(a.Wake) // the answer need not have ended its lease
	}
	if successor == nil {
		Expect(sub.Poll()).To(BeAPing(), "a wait, "+why)
		return
	}
	next := fresh.ExpectPush(0, "the new receiver, "+why)
	if successor["max_attempts"] != 1 {
		next.Answer(500)
		next = fresh.ExpectPush(Seconds(0.05), "the new receiver, "+why+", and it failed once of two times")
	}
	next.Answer(200)
}

// expectFailuresOutlastSuccess answers the attempt between the two failures that a new delivery allows.
func expectFailuresOutlastSuccess(sub *Subscription, a *Attempt) {
	hub := sub.Hub
	fresh := hub.NewReceiver()
	sub.Patch(fresh.Delivery(Retry(0.05), MaxAttempts(2)))
	sub.Release(a.Wake)
	first := fresh.PushWithin(QuietSpan)
	hub.OnlyIf(first != nil) // or nothing can fail before the old attempt has ended
	second := fresh.NeedRetry(sub, first.Answer(500), Seconds(0.05))
	a.Answer(200)
	sub.GiveHubTime()
	second.Answer(500)
	hub.WaitUntil(func() bool { return len(fresh.Attempts) > 0 || sub.View().Parked != nil })
	const why = "after two of two attempts had failed, with a success from the replaced URL between them"
	Expect(len(fresh.Attempts)).To(Equal(0), "further attempts "+why)
	ExpectMembers(sub.Get(), ParkedAs("delivery_failed"), why)
}

// expectPushesEnd ends three subscriptions: one with an attempt in flight, and two whose next is due after the span.
// It reports whether that was done within the span.
func expectPushesEnd(hub *Hub, ending string, span time.Duration) bool {
	owner, key, own := hub, Key{}, span.String()
	if ending == "revocation" {
		key = hub.SubscriberKey()
		owner = hub.As(key.Token)
	}
	flying, failed := hub.NewReceiver(), hub.NewReceiver()
	subs := owner.SubscribeEach(Variants(hub.Only(own), List(
		flying.Delivery(Retry(0.05)),
		failed.Delivery(Retry(span.Seconds())),
		Merged(failed.Delivery(), BatchWindow(span.Seconds())))))
	began := time.Now()
	hub.EmitType(own)
	failed.NeedFirst().Answer(500)
	held := flying.NeedFirst()
	if ending == "revocation" {
		hub.Revoke(key)
	} else {
		hub.Spread(len(subs), func(i int) { hub.Delete(subs[i].Path).Need("sub-delete", 204) })
	}
	if time.Since(began) >= span {
		return false
	}
	held.Answer(500)
	failed.ExpectQuietFor(span+QuietSpan/2, "after a "+ending+" during a backoff or a batch window")
	Expect(len(flying.Attempts)).To(Equal(0), "the retries of an attempt that was in flight at the "+ending)
	return true
}
