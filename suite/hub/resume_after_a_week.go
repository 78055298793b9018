package hub

import (
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

func resumeAfterAWeekSpecs() {
	Describe("resume-after-a-week", Label("resume-after-a-week"), func() {
		It("a cold client catches up on a backlog of many pages",
			Check("simulated", "resume-cold"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				expectColdCatchUp(sub, backlog(hub, 120))
			})

		It("a cold client catches up after the hub's clock has moved past a week",
			Check("clock", "resume-cold"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				var events []Event
				for _, away := range []time.Duration{8 * day, 30 * day, 400 * day} {
					events = append(events, backlog(hub, 15)...)
					hub.Advance(away)
				}
				hub.EmitType("other") // a hub may tidy up only when it writes
				expectColdCatchUp(sub, events)
			})

		// It only reads, so it can be run early, and again.
		It("what was left on the hub a week ago is still there",
			Check("soak", "resume-cold"), needsSoak, func(ctx SpecContext) {
				hub := Connect(ctx)
				state := hub.Soak
				hub.OnlyIf(state != nil)
				if state.Token != "" {
					hub = hub.As(state.Token)
				}
				sub := &Subscription{Hub: hub, ID: state.Subscription, Path: View{ID: state.Subscription}.Path()}
				a := sub.Get()
				if a.Status != 200 && Canonical(state.Hub) != Canonical(hub.URL) {
					hub.Inconclusive("the soak was started on %s, and %s does not have its subscription",
						state.Hub, hub.URL)
				}
				// The shorter by the two clocks, so that setting one of them forward proves nothing.
				passed := time.Since(state.Started)
				if now, err := http.ParseTime(a.ResponseHeader.Get("Date")); err == nil && !state.HubStarted.IsZero() {
					passed = min(passed, now.Sub(state.HubStarted))
				}
				passed = max(passed, 0).Truncate(time.Second)
				elapsed := fmt.Sprintf("%d days and %v", passed/day, passed%day)

				Expect(a).To(HaveStatus(200), "getting the subscription after %s", elapsed)
				want := Map(state.Seqs, func(seq Cursor) Event { return Event{Seq: seq} })
				events := sub.Reader(10).All("")
				Expect(events).To(BeEvents(want...), "the pending events after %s", elapsed)
				for i, e := range events {
					Expect(e.Data).To(BeJSON(Object{"n": i}), "the data of the event with seq %s", e.Seq)
				}
				if passed < week {
					hub.Inconclusive("all %d events are there, but only %s have passed: "+
						"less than seven days is not a week", len(events), elapsed)
				}
				hub.Say("all %d events are there after %s", len(events), elapsed)
			})

		It("an event that nobody waits for is kept for 8 days",
			Check("retention", "retention"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				// Neither an old time nor an ack by everybody makes an event old.
				start, dated := hub.Mark(), hub.Emit(Object{"time": "2001-01-01T00:00:00Z"})
				sub, e := hub.DeliveredOne()
				sub.Ack(e.Seq)
				hub.Advance(keptFor)
				later := hub.Emit()
				Expect(hub.LogPage(start, 1)).To(HaveStatus(200), "reading the log an hour short of 8 days later")
				Expect(hub.Logged(start)).To(BeEvents(dated, e, later), "the log, an hour short of 8 days later")
			})

		It("a read from before dropped events says so",
			Check("no-silent-gap", "cursor-expired"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				start, old := hub.Mark(), hub.EmitSeveral(2)
				hub.Advance(400 * day)
				later := hub.Emit()
				// A hub that drops events in the background can take longer, and is not failed for it.
				hub.Sleep(100 * time.Millisecond)

				var read []Event
				for after, more := start, true; more; {
					a := hub.LogPage(after, 0)
					if a.Status == 410 {
						oldest := Body[struct{ Oldest Cursor }](a).Oldest
						Expect(oldest).NotTo(BeEmpty(), "oldest, in the 410")
						Expect(hub.LogPage(oldest, 1)).To(HaveStatus(200), "reading the log after oldest")
						kept := hub.Logged(oldest)
						Expect(kept[max(0, len(kept)-1):]).To(BeEvents(later), "the last event after oldest")
						for _, e := range hub.Logged("") {
							Expect(SeqsOf(kept)).To(ContainElement(e.Seq), "the events after oldest, of those kept")
						}
						hub.Under("log-types").Expect(hub.Log(0, hub.Name()+"*").All(oldest)).To(BeEvents(kept...),
							"the events that are kept, by a prefix")
						Expect(hub.Get("/events"+Query(after, 1))).To(HaveStatus(410), "the same read, for all types")
						return
					}
					Expect(a).To(HaveStatus(200, 410), "reading the log 400 days later")
					p := a.Page()
					read = append(read, p.Events...)
					more, after = p.HasMore && p.Cursor != after, p.Cursor
				}
				Expect(read).To(BeEvents(append(old, later)...), "the log 400 days later, since there was no 410")
			})

		It("the test clock moves the hub's time by as much as it is told",
			Check("test-clock", "test-clock"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				began, before := time.Now(), hub.Now()
				hub.Advance(time.Hour - time.Second/4)
				hub.Advance(time.Second / 4)
				moved := hub.Now().Sub(before)
				// A time may be in whole seconds.
				if moved < time.Hour-time.Second || moved > time.Hour+time.Since(began)+time.Second {
					hub.Fail("the time of an event after the clock moved an hour, against one before",
						"1h later", fmt.Sprintf("%v later", moved))
				}
				if !hub.HasEconomics() {
					return
				}
				for _, limit := range TimedLimits(2 * AnHour) {
					sub := hub.SubscribeAndEmit(limit)
					sub.Poll()
					hub.Advance(time.Hour)
					Expect(sub.Poll()).To(BeNoWake(), "a wait with %s, an hour on", Encode(limit))
					hub.Advance(time.Hour + time.Minute)
					sub.ExpectWake(0, fmt.Sprintf("a wait with %s, two hours on", Encode(limit)))
				}
			})

		It("every time that the hub shows is by the test clock",
			Check("times-shown", "test-clock"), needsTimedEconomics, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Advance(day)
				sub, events := hub.Parked(1)
				if parked := sub.View().Parked; parked != nil {
					ExpectHubTime(hub, parked.At, "parked.at, after the clock has moved")
				}
				sub.Skip(events[0].Seq)
				for _, letter := range sub.DeadLetters() {
					ExpectHubTime(hub, letter.SkippedAt, "skipped_at, after the clock has moved")
				}
				if hub.HasCapabilities() {
					key := hub.SubscriberKey()
					sub = hub.As(key.Token).Subscribe().As(hub.Token)
					hub.Revoke(key)
					if parked := sub.View().Parked; parked != nil {
						ExpectHubTime(hub, parked.At, "parked.at of a revocation, after the clock has moved")
					}
				}
			})
	})
}

// backlog emits events that match among others that do not, and returns the former in the order of the log.
func backlog(hub *Hub, n int) []Event {
	start := hub.Mark()
	emitted := make([]Event, n)
	hub.Spread(n, func(i int) {
		emitted[i] = hub.Emit()
		if i%4 == 0 {
			hub.EmitType("other")
		}
	})
	inOrder := hub.Logged(start)
	NeedSameEvents(hub, inOrder, emitted)
	return inOrder
}

// expectColdCatchUp starts anew for each page, as an agent would: on a new connection, with only the id and the token.
func expectColdCatchUp(sub *Subscription, want []Event) {
	if sub.Token != "" {
		sub = sub.As(sub.Token)
	}
	Expect(sub.Get()).To(HaveStatus(200), "getting the subscription")
	Expect(sub.Poll()).To(BeAPing(), "the first wait")
	var handled []Event
	for len(handled) <= len(want) {
		sub.Hub.Client.Close()
		events := sub.Reader(12).First(1)
		if len(events) == 0 {
			break
		}
		handled = append(handled, events...)
		sub.Ack(events[len(events)-1].Seq)
	}
	Expect(handled).To(BeEvents(want...), "what the client got, page by page")
	Expect(sub.Poll()).To(BeNoWake(), "a wait after the last ack")
}
