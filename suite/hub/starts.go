package hub

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

func startSpecs() {
	Describe("starts", Label("starts"), func() {
		It("with after, a subscription begins at that position", Check("after", "start-after"), func(ctx SpecContext) {
			hub := Connect(ctx)
			earlier := hub.Subscribe()
			first, other, second, third := hub.Emit(), hub.EmitType("other"), hub.Emit(), hub.Emit()
			events := List(first, second, third)
			positions := List(earlier.Initial, first.Seq, other.Seq, second.Seq, third.Seq)
			for i, passed := range List(0, 1, 1, 2, 3) {
				made := hub.Tenant().TrySubscribe(Object{"after": positions[i]})
				Expect(made).To(HaveStatus(201), "creating a subscription after %s", positions[i])
				sub, pending := hub.Adopt(made), events[passed:]
				Expect(sub.Initial).To(Equal(positions[i]), "the cursor in that answer")
				sub.ExpectCursor(positions[i], "as it was given")
				ExpectCount(made, len(pending), len(pending), "at the creation")
				if len(pending) > 0 {
					Expect(sub.Poll()).To(BeAPing(), "a wait, with earlier events pending")
				}
				if len(pending) > 0 && hub.HasCapabilities() {
					sub.TryAck(third.Seq).NeedExactly("ack-delivered-only", 409, "409, since nothing was read")
				}
				sub.ExpectPending("after "+string(positions[i]), pending...)
			}
			expectEveryFilterFrom(hub, func(mark Event) Object { return Object{"after": mark.Seq} })
			if hub.ReachesCallback {
				r := hub.NewReceiver()
				hub.Subscribe(r.Delivery(), Object{"after": first.Seq})
				push := r.ExpectPush(0, "the receiver of a subscription that begins with a backlog").Answer(200)
				Expect(push.Cursor).To(Equal(first.Seq), "the cursor in that push")
			}
		})

		It("with since, a subscription begins by when events arrived, in any zone",
			Check("since", "start-since"), Takes(2.2), func(ctx SpecContext) {
				hub := Connect(ctx)
				before := hub.Now().Add(-time.Second)
				older := hub.Emit(hub.WithID("older"), Object{"time": "2999-01-01T00:00:00Z"})
				// A hub may give times in whole seconds, so there is more than one on either side.
				between := hub.Now().Add(1100 * time.Millisecond)
				hub.Sleep(2200 * time.Millisecond)
				newer := List(hub.Emit(Object{"time": "2001-01-01T00:00:00Z"}), hub.Emit())
				hub.TryEmit(hub.WithID("older")) // a repeat is no arrival
				// The sign of an offset belongs to its minutes too, also where it has no hours.
				for _, minutes := range List(0, 345, -480, -210, -30, 840) {
					expectSince(hub, between.In(time.FixedZone("", minutes*60)), "between two events", newer...)
				}
				// The years lie beyond what 64 bits of nanoseconds, or a count from 1970, can hold.
				for _, early := range List(before, before.AddDate(-100, 0, 0), before.AddDate(-1000, 0, 0)) {
					// A hub that has dropped events may refuse a time that is before all that it keeps.
					if hub.TrySubscribe(Object{"since": early.Format(time.RFC3339Nano)}).Status != 410 {
						expectSince(hub, early, "before the first event", older, newer[0], newer[1])
					}
				}
				future := Map(List(between.Add(time.Hour), between.AddDate(400, 0, 0), between.AddDate(7000, 0, 0)),
					func(since time.Time) *Subscription { return expectSince(hub, since, "in the future") })
				next := hub.Emit()
				for _, sub := range future {
					sub.ExpectPending("for a start at the head, since no event was as late", next)
				}
			})

		It("since counts an event of that very time, to the fraction that the hub shows",
			Check("since-exactly", "start-since"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				for range 3 {
					hub.Emit()
					hub.Sleep(20 * time.Millisecond)
				}
				events := sub.Read()
				hub.Under("sub-read").Expect(events).To(HaveLen(3), "the pending events")
				at, _ := time.Parse(time.RFC3339, events[2].Time)
				got := hub.Subscribe(Object{"since": events[2].Time}).Read()
				Expect(SeqsOf(got)).To(ContainElement(events[2].Seq), "what is pending since that event's own time")
				// The first had arrived before the second was sent, and so before the hub gave that its time.
				if second, _ := time.Parse(time.RFC3339, events[1].Time); at.After(second) && at.Nanosecond() != 0 {
					Expect(SeqsOf(got)).NotTo(ContainElement(events[0].Seq), "what is pending since a later event's time")
				}
				expectEveryFilterFrom(hub, func(Event) Object { return Object{"since": events[2].Time} })
			})

		It("two starts, or a malformed one, are refused", Check("invalid", "start-invalid"), func(ctx SpecContext) {
			hub := Connect(ctx)
			const when = "2026-01-05T00:00:00Z"
			position := hub.Emit().Seq
			name := Named(hub.Name())
			ExpectInvalidSubscriptions(hub, Variants(name, slices.Concat(
				Variants(Object{"after": position}, List(FromStart(), Object{"from": "head"}, Object{"since": when})),
				Variants(Object{"since": when}, List(FromStart(), Object{"from": "head"})),
				Each[any]("since", "", "yesterday", "2026-01-05", "2026-01-05T00:00:00", "2026-13-05T00:00:00Z",
					1767571200, true)))...)
			bad := List("no cursor", "")
			if n, err := strconv.ParseInt(string(position), 10, 64); err == nil && n < 1<<30 && isCounting(hub, n) {
				bad = append(bad, fmt.Sprint(n+1<<30))
			}
			for _, after := range bad {
				a := hub.TrySubscribe(name, Object{"after": after})
				Expect(a).To(BeInvalidCursor(), "creating a subscription after %q", after)
			}
			Expect(hub.Lookup(hub.Name())).To(BeEmpty(), "the subscriptions with the name of the refused ones")
			hub.Subscribe(name, Object{"after": position})
		})

		It("a start before dropped events says so",
			Check("expired", "start-expired"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				since, after := hub.Now().Add(-time.Second).Format(time.RFC3339), hub.Mark()
				old := hub.EmitSeveral(2)
				hub.Advance(400 * day)
				moved := hub.Now().Add(-time.Minute)
				later := hub.Emit()
				hub.Sleep(100 * time.Millisecond) // a hub that takes longer to drop events is not failed for it
				if a := hub.TrySubscribe(Object{"since": moved.Format(time.RFC3339)}); a.Status != 410 {
					hub.Under("start-since").Expect(hub.Adopt(a).Read()).To(BeEvents(later),
						"what is pending since a time after the clock was moved")
				}
				for _, start := range List(Object{"after": after}, Object{"since": since}) {
					a := hub.TrySubscribe(start)
					if a.Succeeded() {
						read := SeqsOf(hub.Adopt(a).Read())
						Expect(read).To(ContainElements(SeqsOf(append(old, later))), "what is pending, with no 410")
						continue
					}
					Expect(a).To(BeRefused(410, "cursor_expired"), "creating a subscription with %s", Encode(start))
					oldest := Body[struct{ Oldest Cursor }](a).Oldest
					Expect(oldest).NotTo(BeEmpty(), "oldest, in the 410")
					read := hub.Subscribe(Object{"after": oldest}).Read()
					Expect(SeqsOf(read)).To(ContainElement(later.Seq), "what is pending after oldest")
				}
				hub.CleanUp() // or its subscriptions would keep every later event
				expectNoGapWhileDropping(hub)
				needSinceAmongKept(hub)
			})
	})
}

// expectEveryFilterFrom tries each kind of filter on the backlog of a start, against the same filter from the head.
func expectEveryFilterFrom(hub *Hub, start func(mark Event) Object) {
	kinds := filterKinds(hub)
	fromHead, mark := subscribeToKinds(hub, kinds), hub.Emit(hub.MarkEvent())
	no, yes := hub.Emit(unwantedEvent(hub)), hub.Emit(wantedEvent(hub))
	right := Map(readRight(fromHead, yes), func(sub filteredSub) string { return sub.title })
	for _, sub := range subscribeToKinds(hub, kinds, start(mark)) {
		if slices.Contains(right, sub.title) {
			read, what := sub.Read(), fmt.Sprintf("for %s with %s", sub.title, Encode(start(mark)))
			ExpectMatch(hub, read, yes, true, "an earlier event that matches, "+what)
			ExpectMatch(hub, read, no, false, "an earlier event that does not match, "+what)
			ExpectCount(sub.Made, len(read), len(read), what)
		}
	}
}

// expectNoGapWhileDropping lets the events of a start grow old while the subscription is being made. Large events and
// a schema keep the hub counting for long enough.
func expectNoGapWhileDropping(hub *Hub) {
	filter := hub.Only()
	if slow := hub.Narrowed(Object{"schema": Raw(`{"items":{"minimum":0,"multipleOf":1}}`)}); hub.HasFilters() {
		if sub := hub.SubscribeIfOffered(slow); sub != nil {
			filter = slow
			hub.Delete(sub.Path)
		}
	}
	large := Object{"data": make([]int, 4000)}
	// The short lead aims at a narrow window, but on a busy machine only the long one keeps its order.
	for _, race := range []struct {
		member string
		leadMS float64
	}{{"after", 3}, {"since", 3}, {"from", 3}, {"after", 80}} {
		member, start := race.member, FromStart()
		switch member {
		case "after":
			start = Object{"after": hub.Mark()}
		case "since":
			start = Object{"since": hub.Now().Add(-time.Second).Format(time.RFC3339Nano)}
		}
		events := List(hub.Emit(large), hub.Emit(large))
		var a *Answer
		name := Named(hub.Name(member))
		subscribe := func(int) { a = hub.TrySubscribe(filter, start, name) }
		hub.Race(Millis(race.leadMS), subscribe, func(int) { hub.Advance(400 * day) })
		why := "with " + member + ", just as its events grew old"
		if a.Status == 410 && member != "from" {
			Expect(hub.Lookup(hub.Name(member))).To(BeEmpty(), "the subscriptions after a 410 "+why)
			continue
		}
		Expect(a).To(HaveStatus(201), "creating a subscription "+why)
		sub := hub.Adopt(a)
		read := sub.Read()
		if member != "from" {
			Expect(MissingFrom(read, events)).To(BeEmpty(), "what a subscription lacks that was made "+why)
		}
		hub.Under("pending-count").Expect(sub.View().Pending).To(HaveValue(Equal(len(read))),
			"pending, against a read, in a subscription that was made "+why)
		hub.Delete(sub.Path)
	}
}

// needSinceAmongKept starts at an old time, which a hub has to take because it lies after an event that is kept.
func needSinceAmongKept(hub *Hub) {
	hub.SubscribeAndEmit()
	hub.Advance(time.Hour)
	since := hub.Now().Add(30 * time.Minute) // after the event that told the time, which the hub may drop
	hub.Advance(time.Hour)
	e := hub.Emit()
	hub.Advance(400 * day)
	a := hub.TrySubscribe(Object{"since": since.Format(time.RFC3339Nano)})
	a.NeedExactly("start-since", 201, "201, since an earlier event is pending and so is kept")
	hub.Under("start-since").Expect(hub.Adopt(a).Read()).To(BeEvents(e), "what is pending since a time over a year ago")
}

// expectSince asserts which events of the check's usual type are pending since a time.
func expectSince(hub *Hub, since time.Time, when string, want ...Event) *Subscription {
	text := since.Format(time.RFC3339Nano)
	why := fmt.Sprintf("since %s, which is %s", text, when)
	a := hub.TrySubscribe(Object{"since": text})
	Expect(a).To(HaveStatus(201), "creating a subscription "+why)
	sub := hub.Adopt(a)
	sub.ExpectPending(why, want...)
	return sub
}

// isCounting reports whether the next event's cursor is a larger number, so that a far larger one lies beyond the end.
func isCounting(hub *Hub, last int64) bool {
	next, err := strconv.ParseInt(string(hub.Emit().Seq), 10, 64)
	return err == nil && next > last && next < last+1<<20
}
