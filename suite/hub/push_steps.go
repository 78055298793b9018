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
