package hub

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// Each list says how far one request is ahead of the other. A window is likeliest at the start of a request.
var (
	waitLeads  = Millis(-1, 0, 0.5, 1, 1.5, 2.5, 4, 7, 12, 25)
	eventLeads = Millis(-2, -1, -0.3, 0, 0.5, 1, 1.5, 2, 3, 5, 8, 15)
	writeLeads = Millis(-2, -1, 0, 0, 0.5, 1, 2, 4)
)

// A letGo readies a subscription whose wake is held back, and returns what lets the wake go.
type letGo func(sub *Subscription, events []Event) func()

func raceSpecs() {
	Describe("races", Label("races"), Quiet, func() {
		DescribeTable("an arriving wait", func(ctx SpecContext, change string, limits Object, ready letGo) {
			hub := Connect(ctx)
			subs := subscribeForRace(hub, waitLeads[:hub.Few(len(waitLeads))], limits)
			events := List(hub.Emit(), hub.Emit())
			changes := make([]func(), len(subs))
			hub.Together(len(subs), func(i int) { changes[i] = ready(subs[i], events) })
			for i, w := range raceWaits(hub, subs, hub.HoldTimeout(), func(i int) { changes[i]() }) {
				w.ExpectPing(fmt.Sprintf("a wait, with %s about %v after it", change, waitLeads[i]))
			}
		},
			func(change string, _ Object, _ letGo) string {
				return change + " just as a wait arrives still wakes it"
			},
			Entry(nil, Check("release", "lease-release"), "a release", Lease(AnHour),
				letGo(func(sub *Subscription, _ []Event) func() {
					wake := sub.TakeWake().Wake
					return func() { sub.Release(wake).Need("lease-release", 204) }
				})),
			Entry(nil, Check("skip", "unpark-skip"), "a skip", Lease(AnHour),
				letGo(func(sub *Subscription, events []Event) func() {
					sub.TakeWake()
					return func() { sub.Skip(events[0].Seq) }
				})),
			Entry(nil, Check("resume", "unpark-resume"), "a resume", ParkLimit(1),
				letGo(func(sub *Subscription, _ []Event) func() {
					sub.NeedOneWake("park-after")
					return sub.NeedResume
				})),
			Entry(nil, Check("ack", "unpark-ack"), "an ack that unparks", ParkLimit(1),
				letGo(func(sub *Subscription, events []Event) func() {
					sub.NeedOneWake("park-after")
					sub.Read()
					return func() { sub.Ack(events[0].Seq) }
				})),
			Entry(nil, Check("patch", "patch-applies"), "a patch that lifts a limit", BatchWindow(AnHour),
				letGo(func(sub *Subscription, _ []Event) func() {
					return func() { sub.Patch(BatchWindow(0)) }
				})),
		)

		It("a deletion just as a wait arrives still ends it", Check("deletion", "sub-delete"), func(ctx SpecContext) {
			hub := Connect(ctx)
			subs := subscribeForRace(hub, waitLeads[:hub.Few(len(waitLeads))])
			remove := func(i int) { hub.Delete(subs[i].Path).Need("sub-delete", 204) }
			for i, w := range raceWaits(hub, subs, hub.HoldTimeout(), remove) {
				why := fmt.Sprintf("a wait, with a deletion about %v after it", waitLeads[i])
				Expect(w.ExpectAnswer(why)).To(HaveStatus(404), why)
			}
		})

		It("a token that is rotated just as its wait arrives gets no ping",
			Check("rotation", "revoked-wait"), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs := subscribeForRace(hub, waitLeads[:hub.Few(len(waitLeads))])
				expectNoPings(hub, raceWaits(hub, asAgents(subs), time.Second, func(i int) { subs[i].Rotate() }))
			})

		It("a key that is deleted just as a wait arrives gets it no ping",
			Check("revocation", "revoked-wait"), func(ctx SpecContext) {
				hub := Connect(ctx)
				keys := SetUpEach(hub, hub.Few(len(waitLeads)), func() Key { return hub.SubscriberKey() })
				subs := make([]*Subscription, len(keys))
				hub.Together(len(keys), func(i int) { subs[i] = hub.As(keys[i].Token).Subscribe() })
				waits := raceWaits(hub, asAgents(subs), time.Second, func(i int) { hub.Revoke(keys[i]) })
				if hub.HasEconomics() { // parking alone would hold the ping back
					hub.Together(len(subs), func(i int) { subs[i].As(hub.Token).Resume() })
				}
				expectNoPings(hub, waits)
			})

		It("an event that lands during the final ack stays pending",
			Check("emit-and-ack", "ack-moves"), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs := subscribeForRace(hub, eventLeads)
				first := hub.Emit()
				hub.Together(len(subs), func(i int) { subs[i].Read() })
				second := Receipt(hub.RaceEvent(eventLeads, func(i int) { subs[i].Ack(first.Seq) }))
				hub.Together(len(subs), func(i int) {
					ping := subs[i].Poll()
					Expect(subs[i].Read()).To(BeEvents(second), "pending, after an emit raced the ack before it")
					ping.NeedExactly("wait-due", 200, "a ping, since an emit raced the final ack")
				})
			})

		It("an event that lands during a creation is pending in every respect, or in none",
			Check("emit-and-creation", "sub-from"), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs, earlier := make([]*Subscription, len(eventLeads)), hub.Subscribe()
				emitted := hub.RaceEvent(eventLeads, func(i int) { subs[i] = hub.Subscribe() })
				subs = append(subs, earlier, hub.Subscribe()) // on a busy machine, all the others overlap the emit
				hub.Together(len(subs), func(i int) {
					sub := subs[i]
					mailbox := sub.Poll()
					pending := sub.Read()
					if sub.Made.Answered.Before(emitted.Began) {
						Expect(pending).To(BeEvents(Receipt(emitted)), "pending, with an emit after the creation")
					}
					if emitted.Answered.Before(sub.Made.Began) {
						Expect(pending).To(BeEvents(), "pending, with an emit before the creation")
					}
					if len(pending) == 0 {
						mailbox.NeedExactly("wait-only-matching", 204, "204, since a read shows nothing pending")
					} else {
						mailbox.NeedExactly("wait-due", 200, "a ping, since a read shows an event pending")
					}
				})
			})

		It("an event that lands as a push ends is pushed", Check("emit-and-push", "push-sent"), func(ctx SpecContext) {
			hub := Connect(ctx)
			subs := subscribePushing(hub, len(eventLeads), nil)
			hub.Emit()
			attempts := make([]*Attempt, len(subs))
			hub.Together(len(subs), func(i int) { attempts[i] = subs[i].PushWithin(hub.Slack) })
			needAllInFlight(hub, attempts)
			hub.Together(len(subs), func(i int) { subs[i].sub.CatchUp() })
			hub.RaceEvent(eventLeads, func(i int) { attempts[i].Answer(200) })
			hub.Together(len(subs), func(i int) {
				why := fmt.Sprintf("the receiver, with an event about %v after an acked push ended", eventLeads[i])
				subs[i].ExpectPush(0, why).Answer(200)
			})
		})

		It("concurrent patches of different limits all hold",
			Check("patches", "patch-applies"), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs := subscribeForRace(hub, writeLeads)
				one, other := Merged(Interval(7), Budget(5, 60)), Merged(Lease(9), ParkLimit(3))
				hub.Race(writeLeads, func(i int) { subs[i].Patch(one) }, func(i int) { subs[i].Patch(other) })
				for _, sub := range subs {
					ExpectMembers(sub.Get(), Merged(one, other), "after two patches at once")
				}
			})

		writeRaceSpecs()

		It("an ack is not undone by a skip, a wake or a read at the same moment",
			Check("ack-and-others", "ack-monotonic"), func(ctx SpecContext) {
				hub := Connect(ctx)
				var events []Event
				others := List(func(sub *Subscription) { sub.Poll() }, func(sub *Subscription) { sub.Page("", 1) })
				if hub.HasEconomics() {
					others = append(others, func(sub *Subscription) { sub.TrySkip(events[len(events)-2].Seq) })
				}
				subs := subscribeForRace(hub, writeLeads)
				for _, other := range others {
					events = append(events, hub.Emit(), hub.Emit())
					last := events[len(events)-1]
					hub.Together(len(subs), func(i int) { subs[i].Read() })
					hub.Race(writeLeads, func(i int) { other(subs[i]) }, func(i int) { subs[i].Ack(last.Seq) })
					for _, sub := range subs {
						sub.ExpectCursor(last.Seq, "after another request raced the ack")
					}
				}
			})
	})
}

func subscribeForRace(hub *Hub, leads []time.Duration, members ...Object) []*Subscription {
	return SetUpEach(hub, len(leads), func() *Subscription { return hub.Subscribe(members...) })
}

func asAgents(subs []*Subscription) []*Subscription {
	return Map(subs, func(sub *Subscription) *Subscription { return sub.As(sub.OwnToken()) })
}

// raceWaits begins a wait on each subscription, one of the waitLeads ahead of its change.
func raceWaits(hub *Hub, subs []*Subscription, timeout time.Duration, change func(i int)) []*HeldWait {
	waits := make([]*HeldWait, len(subs))
	hub.Race(waitLeads[:len(subs)], func(i int) { waits[i] = subs[i].BeginWait(timeout) }, change)
	return waits
}

// expectNoPings makes a wake due for waits whose tokens are revoked.
func expectNoPings(hub *Hub, waits []*HeldWait) {
	hub.Emit()
	for i, w := range waits {
		Expect(w.Result()).NotTo(BeAPing(), "a wait whose token was revoked about %v after it", waitLeads[i])
	}
}

// needAllInFlight tells a hub that pushes nothing from one that pushes only a few at a time.
func needAllInFlight(hub *Hub, attempts []*Attempt) {
	came := 0
	for _, a := range attempts {
		if a != nil {
			came++
		}
	}
	hub.Under("push-sent").Expect(came).NotTo(Equal(0), "the number of pushes after an event")
	hub.Under("push-isolated").Expect(came).To(Equal(len(attempts)), "the number of pushes while none is answered")
}
