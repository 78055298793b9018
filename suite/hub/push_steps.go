package hub

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// pushing is a subscription with a receiver of its own.
type pushing struct {
	*Receiver
	sub *Subscription
}

func subscribePushing(hub *Hub, n int, delivery Object, limits ...Object) []pushing {
	all := make([]pushing, n)
	hub.Spread(n, func(i int) {
		r := hub.NewReceiver()
		all[i] = pushing{r, hub.Subscribe(r.Delivery(delivery), Merged(limits...))}
	})
	return all
}

// pushEach has one event pushed to n new subscriptions, and hands each first attempt to try.
// As many as there are connections for go at once, with an event of their own.
func pushEach(hub *Hub, n int, delivery, limits Object, try func(i int, p pushing, first *Attempt)) []pushing {
	var all []pushing
	for len(all) < n {
		done, group := len(all), fmt.Sprint("group", len(all))
		filter := OnlyTypes(hub.Name(), hub.Name(group))
		all = append(all, subscribePushing(hub, hub.Few(n-done), delivery, limits, filter)...)
		hub.EmitType(group)
		hub.Together(len(all)-done, func(i int) { try(done+i, all[done+i], all[done+i].NeedFirst()) })
	}
	return all
}

// answerAtEachAttempt gives each answer to the only, the first, a middle and the last allowed attempt of a wake.
// That wake is also the last that the budget, the interval and park_after allow, but for one row.
func answerAtEachAttempt(hub *Hub, answers []Reply, expect func(p pushing, a *Attempt, last bool, why string)) {
	atTheirEnds := Merged(Budget(1, AnHour), Interval(AnHour), ParkLimit(1))
	rows := []struct {
		allowed int
		limits  Object
		// earlier has the failures that come before each answer.
		earlier [][]Reply
	}{
		{1, atTheirEnds, List(Statuses())},
		{3, atTheirEnds, List(Statuses(), Statuses(500), List(Reply{Status: 404}, Reply{Reset: true}))},
		{2, nil, List(Statuses(500))},
	}
	for _, row := range rows {
		delivery := Merged(Retry(0.02), MaxAttempts(row.allowed))
		pushEach(hub, len(row.earlier)*len(answers), delivery, row.limits, func(i int, p pushing, a *Attempt) {
			earlier, answer := row.earlier[i/len(answers)], answers[i%len(answers)]
			for _, way := range earlier {
				a = p.needRetryUnlessParked(a.Reply(way), 0, "before max_attempts was reached")
			}
			why := fmt.Sprintf("after %v to attempt %d of %d", answer, len(earlier)+1, row.allowed)
			expect(p, a.Reply(answer), len(earlier)+1 == row.allowed, why)
			hub.Delete(p.sub.Path) // or the next row's event would be pushed to it
		})
	}
}

// needSameWake returns the retry of a failed attempt, which has to come after the delay and not before.
func (p pushing) needSameWake(failed *Attempt, delay time.Duration) *Attempt {
	retry := p.NeedRetry(p.sub, failed, delay)
	p.sub.Hub.Under("push-retry").Expect(retry.Arrived.Sub(failed.Answered)).To(LastAtLeast(delay),
		"the delay after %v", failed.Given)
	p.needIDsOf(failed, retry, failed.Given.String())
	return retry
}

func (p pushing) needIDsOf(failed, retry *Attempt, after string) {
	hub := p.sub.Hub
	ids := func(a *Attempt) []string { return List(a.Header.Get("webhook-id"), a.Wake) }
	hub.Under("push-wake-id").Expect(ids(retry)).To(Equal(ids(failed)), "webhook-id and wake, after %s", after)
	if err := retry.Verify(p.Secret); err != nil {
		hub.Breaks("push-signed", "the signature of the retry after "+after, "a good one", err.Error())
	}
}

// expectNewWake asserts that a new event is pushed, and not as a retry of the wake whose retries have stopped.
func (p pushing) expectNewWake(stopped *Attempt) {
	const why = "after the retries had stopped and a new event came"
	a := p.ExpectPush(0, "the receiver, "+why).Answer(200)
	own := p.sub.Hub.Under("push-wake-id")
	own.Expect(a.Wake).NotTo(Equal(stopped.Wake), "the wake, "+why)
	own.Expect(a.Header.Get("webhook-id")).NotTo(Equal(stopped.Header.Get("webhook-id")), "webhook-id, "+why)
}

// needRetryUnlessParked is NeedRetry, but blames push-gives-up where the hub has parked in place of a retry.
func (p pushing) needRetryUnlessParked(failed *Attempt, due time.Duration, why string) *Attempt {
	if retry := p.PushWithin(due + time.Second); retry != nil {
		return retry
	}
	shown := p.sub.Get()
	p.sub.Hub.Under("push-gives-up").Expect(Body[View](shown).State).NotTo(Equal("parked"), "the state, "+why)
	return p.NeedRetry(p.sub, failed, 0)
}

// expectGivenUp asserts that the one wake so far has ended in parking, with no further attempt.
func (p pushing) expectGivenUp(why string) {
	hub := p.sub.Hub
	var shown *Answer
	hub.WaitUntil(func() bool {
		shown = p.sub.Get()
		return Body[View](shown).State == "parked" || len(p.Attempts) > 0
	})
	hub.Under("push-gives-up").Expect(len(p.Attempts)).To(Equal(0), "the number of further attempts, "+why)
	hub.Under("push-gives-up").Expect(shown.Member("parked")).To(HaveJSON(Object{"reason": "delivery_failed"}),
		"parked, "+why)
	hub.Under("push-wake-id").Expect(Body[View](shown).UnansweredWakes).To(Equal(1), "unanswered_wakes, "+why)
}

// needNoRetries asserts that none of the subscriptions, each after its way to fail, is retried for now.
func needNoRetries(hub *Hub, all []pushing, ways []Reply, requirement string) {
	early := all[0].StrayWithin(300*time.Millisecond) != nil
	i := slices.IndexFunc(all, func(p pushing) bool { return early || len(p.Attempts) > 0 })
	if i >= 0 {
		hub.Breaks(requirement, "the receiver, after "+ways[i].String(), "no retry for an hour", "a retry")
	}
}
