package hub

import (
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/suite/internal/check"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// expectThousand counts 1003 pending events. No other check has so many, so the rules that need them are tried here:
// a hub that counts up to 1000 may also stop looking there.
func expectThousand(hub *Hub) {
	sub := hub.Subscribe()
	ExpectCount(sub.Made, 0, 0, "of a new subscription")
	var batching *Subscription
	if hub.HasEconomics() {
		batching = hub.SubscribeIfOffered(BatchWindow(AnHour))
	}
	rare := Merged(hub.OfType("rare"), hub.From("rare"), Object{"subject": "rare", "data": 1})
	sparse := sparseCases(hub)
	start, early, first := hub.Mark(), hub.Emit(rare), hub.Emit(hub.WithID("first"))
	emitted := append(hub.EmitAll(make([]Object, 1002)), first)
	late := hub.Emit(rare)
	ExpectCount(sub.Get(), 1000, 1003, "with 1003 events")
	ExpectCount(sub.Poll(), 1000, 1003, "in the ping")
	backlog := hub.Subscribe(FromStart())
	ExpectCount(backlog.Made, 1000, 1003, "of a new subscription from the start")

	needRepeat(hub.TryEmit(hub.WithID("first")), first, "an event again, after 1002 more from its source")
	if batching != nil {
		aside(batching, func(s *Subscription) {
			s.Hub.Under("batch-window").Expect(s.Poll()).To(BeNoWake(),
				"a wait after a burst of 1003 events within the batch window")
		})
	}
	needLargestPages(hub, hub.Log(1000), start, emitted)
	oldest := needLargestPages(hub, sub.Reader(1000), "", emitted)

	for _, limit := range List(1, 2) {
		hub.Under("page-complete").Expect(sub.Reader(limit).All(oldest[998].Seq)).To(BeEvents(oldest[999:]...),
			"the pending events after the 999th, with limit=%d", limit)
	}
	ExpectCount(sub.TryAck(oldest[0].Seq), 1000, 1002, "after an ack of one")
	hub.Under("page-complete").Expect(sub.Reader(1000).All(oldest[998].Seq)).To(BeEvents(oldest[999:]...),
		"the pending events after the 999th, after an ack of one")
	ExpectCount(sub.TryAck(oldest[1].Seq), 1000, 1001, "after an ack of two")
	ExpectCount(sub.TryAck(oldest[2].Seq), 1000, 1000, "after an ack of three")
	ExpectCount(sub.TryAck(oldest[3].Seq), 999, 999, "after an ack of four")
	ExpectCount(sub.TryAck(oldest[1001].Seq), 1, 1, "after an ack of all but one")
	sub.TryAck(first.Seq).Need("ack-monotonic", 200)
	sub.NeedCursorAt(oldest[1001], "ack-monotonic")

	if hub.HasEconomics() {
		// A skip that is wrongly accepted moves the cursor, so it gets a subscription of its own.
		aside(hub.Subscribe(FromStart()), func(s *Subscription) {
			s.Hub.Under("skip-not-blocking").Expect(s.TrySkip(oldest[1001].Seq)).To(BeRefused(409, "not_blocking"),
				"a skip of pending event 1002")
		})
		aside(hub.Subscribe(FromStart(), Lease(AnHour)), func(s *Subscription) {
			wake := s.TakeWake().Wake
			s.Reader(1000).All("")
			s.Ack(oldest[1001].Seq)
			s.Hub.Under("lease-ack-renews").Expect(s.Renew(wake)).To(HaveStatus(204),
				"a renewal after an ack of 1002 events that left one")
		})
	}
	for _, c := range sparse {
		c.needFarMatch(early, late)
	}
	if hub.HasCapabilities() {
		needUnreadGuarded(backlog, oldest)
	}
}

// needLargestPages reads more than 1000 events with that limit, and returns them in order.
func needLargestPages(hub *Hub, read Reader, after Cursor, emitted []Event) []Event {
	var events []Event
	read.Walk(after, func(p Page, _ *Answer) bool {
		hub.Under("page-limit").Expect(len(p.Events)).To(BeNumerically("<=", 1000), "the size of a page")
		events = append(events, p.Events...)
		return true
	})
	NeedSameEvents(hub, events, emitted)
	return events
}

// needUnreadGuarded reads more and more of the pending events, and cannot get past the next one.
func needUnreadGuarded(sub *Subscription, pending []Event) {
	guard, refused := sub.Hub.Under("ack-delivered-only"), BeRefused(409, "not_delivered")
	returned, after := 0, Cursor("")
	// A limit of 0 is the hub's default.
	for _, limit := range List(0, 1000, 1) {
		if limit == 1000 && returned < 1000 {
			limit -= returned
		}
		for goal := max(returned+limit, 1); returned < min(goal, len(pending)); {
			page, next := sub.Reader(min(limit, goal-returned)).Until(after, func(p []Event) bool { return len(p) > 0 })
			if len(page) == 0 {
				return
			}
			returned, after = returned+len(page), next
		}
		if returned >= len(pending) {
			return
		}
		for _, e := range List(pending[returned], pending[len(pending)-1]) {
			guard.Expect(sub.TryAck(e.Seq)).To(refused, "an ack beyond the %d events that were read", returned)
			guard.Expect(sub.Page(e.Seq, 1)).To(refused, "a read from beyond the %d events that were read", returned)
		}
	}
}

// A sparseCase is a filter that matches one event before the thousand and one after, with a subscription from before.
type sparseCase struct {
	requirement string
	sub         *Subscription
	request     Object
}

func sparseCases(hub *Hub) []sparseCase {
	var cases []sparseCase
	add := func(requirement string, members Object) {
		request := Filter(Merged(Object{"types": List(hub.Name(), hub.Name("rare"))}, members))
		if hub.HasEconomics() {
			request = Merged(request, Lease(AnHour), ParkLimit(1))
		}
		if sub := hub.SubscribeIfOffered(request); sub != nil {
			cases = append(cases, sparseCase{requirement, sub, request})
		}
	}
	add("filter-sources", Object{"sources": hub.Names("rare")})
	if hub.HasFilters() {
		add("filter-all-hold", Merged(Where("/data", "eq", 1), Object{"schema": Object{"const": 1}}))
	}
	return cases
}

// needFarMatch does all that has to find the next pending event, where that lies over 1000 others away.
func (c sparseCase) needFarMatch(early, late Event) {
	const where = "where 1003 events that do not match lie between two that do"
	try := func(sub *Subscription) {
		hub := sub.Hub
		hub.Under(c.requirement).Expect(sub.View().Pending).To(HaveValue(Equal(2)), "pending, "+where)
		if read := sub.Reader(1).First(1); hub.HasCapabilities() && len(read) == 1 {
			hub.Under("ack-delivered-only").Expect(sub.TryAck(late.Seq)).To(BeRefused(409, "not_delivered"),
				"an ack of the unread second, "+where)
		}
		wake := sub.TakeWake().Wake
		hub.Under(c.requirement).Expect(sub.Ack(early.Seq).Pending).To(HaveValue(Equal(1)),
			"pending after an ack of the first, "+where)
		if hub.HasEconomics() {
			sub.Release(wake).Need("lease-ack-renews", 204)
		}
		a := sub.Poll()
		hub.Under(c.requirement).Expect(a).To(BeAPing(), "a wait after an ack of the first, "+where)
		hub.Under(c.requirement).Expect(sub.Read()).To(BeEvents(late), "the read after that ack, "+where)
		if hub.HasEconomics() {
			sub.Release(Body[Ping](a).Wake).Need("lease-release", 204)
			sub.NeedNoWake("park-after")
			NeedMembers(sub.Get(), Object{"parked": Object{"blocking": Object{"id": late.ID}}}, "park-shown")
			sub.Skip(late.Seq)
			sub.NeedCursorAt(late, "skip-one")
		}
	}
	aside(c.sub, try)
	aside(c.sub, func(s *Subscription) { try(s.Hub.Subscribe(c.request, FromStart())) })
}

// aside passes on a finding against another requirement and lets the check go on, so that a fault of another profile
// leaves core its verdict. Any other ending is the check's.
func aside(sub *Subscription, step func(*Subscription)) {
	other := *sub
	other.Hub = sub.Hub.Aside()
	other.Hub.Step(func() { step(&other) })
	switch outcome := other.Hub.Close(); outcome.Ending {
	case check.Held:
	case check.Blocked:
		sub.Hub.AlsoFound(outcome)
	default:
		sub.Hub.EndAs(outcome)
	}
}
