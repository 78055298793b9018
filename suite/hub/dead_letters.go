package hub

import (
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/client"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func deadLettersSpecs() {
	Describe("dead-letters", Label("dead-letters"), func() {
		It("a poison event blocks and parks; its skip lets the later events flow",
			Check("poison-event", "skip-one"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, start := hub.Subscribe(ParkLimit(3)), hub.Mark()
				good, poison, later := hub.Emit(), hub.Emit(Object{"data": "poison"}), hub.Emit()
				sub.TakeWake()
				sub.Read()
				sub.Ack(good.Seq)
				sub.DriveToParking(3)
				evenLater := hub.Emit()

				Expect(sub.TrySkip(poison.Seq, Object{"reason": "crashes the agent"})).To(HaveStatus(200), "the skip")
				sub.ExpectPending("after the skip", later, evenLater)
				sub.TrySkip(poison.Seq).Need("skip-repeat", 200)
				hub.Under("skip-repeat").Expect(sub.Read()).To(HaveLen(2), "pending, after the skip was sent again")
				sub.NeedWake("unpark-skip", "the later events are pending")
				Expect(sub.CatchUp()).To(BeEvents(later, evenLater), "what the agent then handles")
				hub.Under("skip-keeps-event").Expect(hub.Logged(start)).To(HaveLen(4), "the log")
				hub.Under("dead-letters-listed").Expect(sub.DeadEvents()).To(BeEvents(poison), "the dead letters")
			})

		It("a skip passes exactly one event, which need not have been read",
			Check("skip-one", "skip-one"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				hub.EmitType("other")
				events := hub.EmitSeveral(3)
				a := sub.TrySkip(events[0].Seq)
				Expect(a).To(HaveStatus(200), "a skip of the oldest pending event")
				Expect(Body[View](a).Cursor).To(Equal(events[0].Seq), "the cursor in the skip's answer")
				ExpectCount(a, 2, 2, "in the skip's answer")
				sub.ExpectPending("after the skip", events[1:]...)
				reason := strings.Repeat("€😀", 500)
				longest := Object{"reason": reason}
				Expect(sub.TrySkip(events[1].Seq, longest)).To(HaveStatus(200),
					"a skip with a reason of 1000 characters")
				sub.ExpectPending("after that skip", events[2])
				reasons := Map(sub.DeadLetters(), func(letter client.DeadLetter) string { return letter.Reason })
				hub.Under("dead-letters-listed").Expect(reasons).To(ContainElement(reason), "the reasons of the skips")
				if !sub.TrySkip(events[2].Seq, Object{"reason": reason + "!"}).Succeeded() {
					sub.ExpectPending("after a skip with a longer reason was refused", events[2])
					return
				}
				reasons = Map(sub.DeadLetters(), func(letter client.DeadLetter) string { return letter.Reason })
				hub.Under("dead-letters-listed").Expect(reasons).To(ContainElement(reason+"!"),
					"the reasons, after the hub took one of 1001 characters")
			})

		It("a skip that is retried does nothing more", Check("skip-again", "skip-repeat"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events, _ := hub.Leased(4)
			sub.Read()
			sub.Ack(events[0].Seq)
			sub.Skip(events[1].Seq)
			sub.Poll()
			sub.NeedNoWake("lease-holds")
			before := sub.View()
			for _, stale := range []Cursor{events[1].Seq, events[0].Seq, sub.Initial} {
				a := sub.TrySkip(stale)
				Expect(a).To(HaveStatus(200), "a skip at or behind the cursor")
				Expect(Body[View](a).UnansweredWakes).To(Equal(before.UnansweredWakes), "unanswered_wakes after it")
				sub.ExpectPending("after it", events[2:]...)
			}
			Expect(sub.Poll()).To(BeNoWake(), "a wait during the lease that was running")
			Expect(len(sub.DeadLetters())).To(BeNumerically("<=", 1), "the dead letters, after the retries")
		})

		It("the same skip sent many times at once passes one event",
			Check("skips-at-once", "skip-repeat"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				sub.Skip(hub.Emit().Seq)
				events := hub.EmitSeveral(4)
				for i, e := range events[:3] {
					for _, a := range hub.AtOnce(6, func() *Answer { return sub.TrySkip(e.Seq) }) {
						Expect(a).To(HaveStatus(200), "one of six concurrent skips")
					}
					sub.ExpectPending("after six concurrent skips of one event", events[i+1:]...)
				}
				Expect(len(sub.DeadLetters())).To(BeNumerically("<=", 4), "the dead letters of four events")
			})

		It("only the oldest pending event can be skipped",
			Check("not-blocking", "skip-not-blocking"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				other := hub.EmitType("other")
				if sub.View().Cursor == sub.Initial {
					Expect(sub.TrySkip(other.Seq)).To(BeRefused(409, "not_blocking"), "a skip while nothing is pending")
				}
				events := hub.EmitSeveral(2)
				sub.Read()
				for _, e := range List(events[1], other) {
					Expect(sub.TrySkip(e.Seq)).To(BeRefused(409, "not_blocking"), "a skip of another event")
				}
				sub.ExpectPending("after the refusals", events...)
				Expect(sub.DeadEvents()).To(BeEvents(), "the dead letters")
				sub.Skip(events[0].Seq)
			})

		It("a skipped event stays in the log and for other subscriptions",
			Check("event-stays", "skip-keeps-event"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, other, start := hub.Subscribe(), hub.Subscribe(), hub.Mark()
				events := hub.EmitSeveral(2)
				sub.Skip(events[0].Seq)
				Expect(hub.Logged(start)).To(BeEvents(events...), "the log after a skip")
				other.ExpectPending("for another subscription", events...)
			})

		It("a dead letter has the event, the reason, the time and who skipped it",
			Check("list", "dead-letters-listed"), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner, skipper := hub, "anonymous"
				if hub.HasCapabilities() {
					key := hub.SubscriberKey()
					owner, skipper = hub.As(key.Token), key.ID
				}
				sub, other := owner.Subscribe(), hub.Subscribe()
				hub.Emit(Object{"time": "2001-01-01T00:00:00Z"})
				hub.EmitSeveral(2)
				events := sub.Read()
				hub.Under("sub-read").Expect(events).To(HaveLen(3), "reading the subscription")
				const reason = `a "bad" <event> €`
				sub.Skip(events[0].Seq, Object{"reason": reason})
				sub.Ack(events[1].Seq)
				sub.As(hub.Token).Skip(events[2].Seq)

				letters := sub.DeadLetters()
				Expect(sub.DeadEvents()).To(BeEvents(events[0], events[2]), "the dead letters")
				Expect(letters[0].Event.Raw).To(BeJSON(events[0].Raw), "the first one's event")
				Expect(letters[0].Reason).To(Equal(reason), "its reason")
				Expect(letters[0].By).To(Equal(skipper), "its by")
				ExpectHubTime(hub, letters[0].SkippedAt, "its skipped_at")
				if hub.HasCapabilities() {
					Expect(letters[1].By).To(Equal("operator"), "the by of the operator's skip")
				}
				Expect(other.DeadEvents()).To(BeEvents(), "the dead letters of another subscription")
				expectWholeWithLimit(sub, len(letters))
			})

		It("many dead letters are listed oldest first, over all their pages",
			Check("many", "dead-letters-listed"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				subscribers := hub.Subscribers()
				sub := subscribers[len(subscribers)-1].Subscribe()
				other := hub.Subscribe(hub.Narrowed(Object{"sources": hub.Names("shared")}))
				// The other subscription's letters lie before, between and after.
				drafts := make([]Object, PastOnePage)
				for i := range drafts {
					drafts[i] = Object{"data": List(i, 9007199254740993)}
					if i%17 == 0 {
						drafts[i]["source"] = hub.Name("shared")
					}
				}
				hub.EmitAll(drafts)
				events := sub.Read()
				hub.Under("sub-read").Expect(events).To(HaveLen(PastOnePage), "reading the subscription")
				for _, e := range events {
					if e.Source == hub.Name("shared") {
						other.Skip(e.Seq, Object{"reason": "the other's"})
					}
					sub.Skip(e.Seq, Object{"reason": e.ID})
				}
				for _, token := range slices.Compact(List(hub.Token, sub.Hub.Token, sub.Token)) {
					if token != hub.Token && !hub.As(token).Get(sub.Path+"/dead-letters").Succeeded() {
						continue // which is for the checks of capabilities to report
					}
					letters := sub.As(token).DeadLetters()
					listed := Map(letters, func(letter client.DeadLetter) Event { return letter.Event })
					Expect(listed).To(BeEvents(events...), "the dead letters")
					for i, letter := range letters {
						Expect(letter.Event.Raw).To(BeJSON(events[i].Raw), "the event of dead letter %d", i+1)
						Expect(letter.Reason).To(Equal(events[i].ID), "the reason of dead letter %d", i+1)
						Expect(letter.By).To(Equal(letters[0].By), "the by of dead letter %d", i+1)
					}
				}
			})
	})
}

// expectWholeWithLimit gives a parameter that the route does not have. A hub that knows it may page by it,
// or refuse its value, but must not cut the list short.
func expectWholeWithLimit(sub *Subscription, letters int) {
	for _, limit := range List("1", "0") {
		target := sub.Path + "/dead-letters?limit=" + limit
		if sub.Hub.Get(target).Status == 400 {
			continue
		}
		listed := 0
		for _, page := range sub.Hub.Pages(target, "dead-letters-listed") {
			listed += len(Body[client.DeadLetterPage](page).DeadLetters)
		}
		Expect(listed).To(Equal(letters), "the dead letters on all pages, with limit=%s", limit)
	}
}
