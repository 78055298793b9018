package hub

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/model"
	. "github.com/wakespec/wakespec/suite/internal/modelrig"
)

// historyKept is how many entries a hub has to keep.
const historyKept = 1000

func historySpecs() {
	Describe("history", Label("history"), func() {
		historyTables()

		It("each subscription lists its own entries, newest first and each with its time",
			Check("listed", "history-listed"), Takes(1.1), func(ctx SpecContext) {
				hub := Connect(ctx)
				began, before := time.Now(), hub.Now()
				owner := hub.Tenant()
				sub, sibling := owner.Subscribe(), owner.Subscribe()
				Expect(sub.History()).To(BeEmpty(), "the history of a new subscription")
				e := hub.Emit()
				sub.TakeWake()
				sibling.Skip(e.Seq)
				sub.Patch(Lease(5))
				sub.CatchUp()
				Expect(KindsOf(sub.History())).To(Equal(List("wake", "patch", "ack")), "the kinds, from the last listed")
				Expect(KindsOf(sibling.History())).To(Equal(List("skip")), "the kinds in its sibling's history")

				first := sub.History()
				latest := before.Add(time.Since(began) + 2*time.Second)
				for _, entry := range first {
					Expect(entry.At).To(BeTemporally(">=", before.Add(-time.Second)), "at, by the hub's clock")
					Expect(entry.At).To(BeTemporally("<=", latest), "at, by the hub's clock")
				}
				hub.Sleep(1100 * time.Millisecond)
				sub.Patch(Lease(6))
				later := sub.History()
				Expect(later).To(HaveLen(4), "the history after another patch")
				Expect(later[2].At).To(BeTemporally("==", first[2].At), "at, when the entry is read again")
				Expect(later[3].At).To(BeTemporally(">", first[2].At), "at, of an entry that came a second later")
			})

		It("an entry names the operator, the owner or the subscription's token, whichever made the request",
			Check("by", "history-by"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub, callers := callersOf(hub)
				events := hub.EmitSeveral(len(callers))
				sub.Read()
				var want []string
				for i, c := range callers {
					wake := sub.TakeWake().Wake
					sub.As(c.token).Ack(events[i].Seq)
					sub.As(c.token).Outcome(wake)
					want = append(want, c.name, c.name)
				}
				got := Map(sub.History("ack", "outcome"), func(e HistoryEntry) string { return e.By })
				hub.Under("history-moves").Expect(got).To(HaveLen(len(want)), "the entries of acks and outcomes")
				Expect(got).To(Equal(want), "the by of each caller's ack and outcome")
			})

		It("an ack that passes only events which do not match is written, from where the subscription began",
			Check("ack-of-a-gap", "history-moves"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				hub.EmitType("other")
				_, end := sub.Reader(0).ToEnd("")
				moved := sub.Ack(end).Cursor
				e := hub.Emit()
				sub.Skip(e.Seq)
				var want []string
				if moved != sub.Initial { // a page need not pass what does not match
					want = append(want, fmt.Sprint("ack from ", sub.Initial, " to ", moved))
				}
				want = append(want, fmt.Sprint("skip from ", moved, " to ", e.Seq))
				got := Map(sub.History(), func(e HistoryEntry) string {
					return fmt.Sprint(e.Kind, " from ", e.From, " to ", e.To)
				})
				Expect(got).To(Equal(want), "the history, oldest first")
			})

		It("a patch of any one member is written, and its repeat is not",
			Check("each-member", "history-changes"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				patches := List(BatchWindow(0.5), Interval(0.5), Lease(5), Lease(5.5), Budget(3, 60), Budget(4, 60),
					Budget(4, 61), Object{"budget": nil}, BatchWindow(0), ParkLimit(7))
				for i, patch := range patches {
					sub.Patch(patch)
					Expect(sub.History()).To(HaveLen(i+1), "the history after the patch %s", Encode(patch))
					sub.Patch(patch)
					hub.Under("history-no-change").Expect(sub.History()).To(HaveLen(i+1), "the history after its repeat")
				}
				if !hub.ReachesCallback {
					return
				}
				r := hub.NewReceiver()
				for i, patch := range List(r.Delivery(), r.Delivery(Retry(6)),
					r.Delivery(Retry(6), Object{"secret": NewSecret(32)}), Merged(polling, Interval(1))) {
					sub.TryPatch(patch).Need("delivery-shown", 200)
					Expect(sub.History()).To(HaveLen(len(patches)+i+1), "the history after patch %d of delivery", i+1)
				}
			})

		It("an entry is there as soon as its change is", Check("at-once", "history-atomic"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events := hub.Delivered(2)
			for i, change := range List(func() { sub.TakeWake() }, func() { sub.Ack(events[0].Seq) },
				func() { sub.Patch(Lease(5)) }, func() { sub.Skip(events[1].Seq) }) {
				change()
				if atOnce := len(sub.History()); atOnce <= i {
					kind := List("wake", "ack", "patch", "skip")[i]
					came := hub.WaitUntil(func() bool { return len(sub.History()) > i })
					hub.Under(RuleOfKind[kind]).Expect(came).To(BeTrue(), "whether the %s has an entry", kind)
					hub.Fail("the entry of the "+kind, "one in the next answer", "one only later")
				}
			}
		})

		It("concurrent changes are listed once each, in the order in which they took effect",
			Check("concurrent", "history-atomic"), func(ctx SpecContext) {
				hub := Connect(ctx)
				subs := SetUpEach(hub, hub.Few(4), func() *Subscription { return hub.Subscribe() })
				events := hub.EmitSeveral(6)
				// A busy hub may take the acks first to last or last to first. Either way the newest comes late,
				// so that it does not make all others stale.
				order := List(0, 0, 2, 2, 4, 4, 5, 5, 3, 3, 1, 1)
				for _, sub := range subs {
					sub.Read()
					hub.Cases(len(order), hub.Few(len(order)), func(i int) {
						hub.Sleep(time.Duration(i) * 100 * time.Microsecond)
						sub.Ack(events[order[i]].Seq)
					})
					cursor := sub.Initial
					for _, entry := range sub.History("ack") {
						Expect(entry.From).To(Equal(cursor), "from, against the to of the ack before")
						Expect(entry.To).NotTo(Equal(cursor), "to, against from")
						cursor = entry.To
					}
					Expect(cursor).To(Equal(events[len(events)-1].Seq), "the to of the newest ack")
				}
				sub, e := hub.Subscribe(Lease(AnHour)), hub.Emit()
				want := List("wake", "patch", "skip")
				requests := List(sub.Poll, func() *Answer { return sub.TryPatch(Lease(5)) },
					func() *Answer { return sub.TrySkip(e.Seq) })
				if hub.HasRecovery() {
					want = append(want, "resolve", "park", "unpark")
					requests = append(requests, func() *Answer { return sub.TryResolve(e.Seq) }, sub.TryPause, sub.Resume)
				}
				for _, request := range requests {
					hub.AtOnce(hub.Few(8), request)
				}
				Expect(KindsOf(sub.History())).To(Equal(want), "the kinds, after each request was sent many times at once")
			})

		It("the newest thousand entries are kept, and every page of them counts",
			Check("kept", "history-kept"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				quiet, sub := hub.Subscribe(), hub.SubscribeAndEmit()
				quiet.Patch(Lease(5))
				const early = 10 // which may be dropped
				first := sub.TakeWake().Wake
				for range early - 1 {
					sub.TakeWake()
				}
				wakes := make([]string, historyKept-1)
				hub.Spread(len(wakes), func(i int) { wakes[i] = sub.TakeWake().Wake })
				wakes = append(wakes, sub.TakeWake().Wake)

				pages := sub.HistoryPages()
				all := EntriesOn(pages...)
				Expect(len(all)).To(BeNumerically(">=", historyKept), "the entries after %d wakes", early+historyKept)
				listed := wakesIn(all[len(all)-historyKept:])
				Expect(listed).To(ContainElement(wakes[len(wakes)-1]), "the wakes in the newest entries")
				slices.Sort(wakes)
				for _, wake := range listed {
					_, known := slices.BinarySearch(wakes, wake)
					Expect(known).To(BeTrue(), "whether %s, among the newest entries, is one of the newest wakes", wake)
				}
				hub.Under("history-listed").Expect(repeatsIn(listed)).To(BeEmpty(), "the wakes that are listed twice")
				Expect(KindsOf(quiet.History())).To(Equal(List("patch")), "the history of another subscription")

				if !slices.Contains(wakesIn(all), first) {
					hub.Under("outcome-invalid").Expect(sub.TryOutcome(first)).To(BeInvalid(), "an outcome of a dropped wake")
				}
				sub.Outcome(listed[min(2, len(listed)-1)])
				if hub.HasCapabilities() && hub.Keys == nil {
					needGuarded(hub, laterPages(hub, pages), quiet.OwnToken(), hub.SubscriberKey().Token)
				}
				if later := laterPages(hub, pages); len(later) > 0 {
					moved := wakesIn(EntriesOn(pages[0], hub.Get(later[0]).Need("history-listed", 200)))
					hub.Under("list-stable").Expect(repeatsIn(moved)).To(BeEmpty(),
						"the wakes on both pages of a history that grew between them")
					needWholeAcrossPages(sub, len(EntriesOn(pages[0])))
				}
			})

		It("entries are kept however old, and carry the hub's time",
			Check("aged", "history-kept"), needsTestClock, Serial, func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.SubscribeAndEmit()
				wake := sub.TakeWake().Wake
				sub.CatchUp()
				before := sub.History()
				hub.Advance(400 * day)
				sub.Patch(Lease(5)) // a hub may tidy up only when it writes
				after := sub.History()
				Expect(KindsOf(after)).To(Equal(append(KindsOf(before), "patch")), "the kinds, 400 days later")
				Expect(after[:len(before)]).To(Equal(before), "the entries, 400 days later")
				hub.Under("test-clock").Expect(after[len(before)].At).To(
					BeTemporally("~", hub.Now(), time.Hour), "the at of a new entry, against the time of a new event")
				sub.Outcome(wake)
			})

		It("no entry holds a token or a secret", Check("no-secret", "history-no-secret"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, callers := callersOf(hub)
			secrets := Map(callers, func(c caller) string { return c.token })
			hub.Emit()
			for i, c := range callers {
				sub.As(c.token).Outcome(sub.As(c.token).TakeWake().Wake)
				sub.Patch(Budget(100+i, AnHour))
			}
			sub.CatchUp()
			if hub.HasCapabilities() {
				secrets = append(secrets, sub.Rotate(), sub.Rotate())
			}
			if hub.ReachesCallback {
				r := hub.NewReceiver()
				sub.TryPatch(r.Delivery())
				made := sub.TryPatch(Object{"delivery": Object{"mode": "webhook", "url": r.URL}})
				secrets = append(secrets, r.Secret, Body[View](made).Delivery.Secret)
			}
			bare := Map(secrets, func(secret string) string { return strings.TrimPrefix(secret, "whsec_") })
			for _, page := range sub.HistoryPages() {
				Expect(page).NotTo(Reveal(bare...), "the history")
			}
		})

		It("a subscription shows held in the list too, and only while a limit holds its wake back",
			Check("held-only-then", "held-only-then"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				owner := hub.Tenant()
				subs, brief := owner.SubscribeEach(TimedLimits(AnHour)), owner.SubscribeEach(TimedLimits(0.2))
				expectNotHeld := func(subs []*Subscription, why string) {
					for _, sub := range subs {
						Expect(sub.View().Held).To(BeNil(), "held, %s, for %s", why, sub.Made.RequestBody)
					}
				}
				expectNotHeld(subs, "with nothing pending")
				hub.Emit()
				expectNotHeld(subs[1:], "while the first wake is due")
				late := owner.Subscribe(BatchWindow(AnHour), FromStart())
				hub.Under("held-shown").Expect(Body[View](late.Made).Held).NotTo(BeNil(),
					"held, in the answer that creates a subscription with a young backlog")
				for _, sub := range slices.Concat(subs, brief) {
					sub.Poll()
				}
				for _, page := range owner.Pages("/subscriptions", "sub-list") {
					for _, shown := range Body[[]View](page) {
						if slices.Contains(idsOf(subs), shown.ID) {
							hub.Under("held-shown").Expect(shown.Held).NotTo(BeNil(), "held, in the list")
						}
					}
				}
				for _, sub := range subs {
					sub.CatchUp()
				}
				expectNotHeld(subs, "once nothing is pending")
				// A hub may be a second late, and give the end to the second.
				hub.WaitUntil(func() bool {
					return !slices.ContainsFunc(brief, func(sub *Subscription) bool { return sub.View().Held != nil })
				})
				expectNotHeld(brief, "long after the limit has ended")
			})
	})
}

// These are generated, as those of states.go are, but ask only what the history profile shows.
func historyTables() {
	states := append(slices.Clone(pollStates), paused)
	DescribeTable("in every state", Takes(0.1), func(ctx SpecContext, operations []Operation) {
		TryHistory(Connect(ctx), states, operations...)
	},
		Entry("each move of the cursor is written", Check("moves", "history-moves"),
			operationsNamed("ack-one", "ack-page", "skip")),
		Entry("each parking and unparking is written", Check("parking", "history-parking"),
			operationsNamed("resume", "revoke", "pause")),
		Entry("each patch, rotation and resolving is written", Check("changes", "history-changes"),
			operationsNamed("patch-longer", "patch-off", "rotate", "resolve")),
		Entry("what changes nothing writes nothing", Check("no-change", "history-no-change"),
			List(Operation{Title: "requests that change nothing", ChangesNothing: true,
				Parts: slices.Concat(looks, noOps, refusals, elsewhere, recoveryNoOps, operationsNamed("read", "renew"))})),
		Entry("a held wake shows its limit and its end", Check("held", "held-shown"),
			operationsNamed("emit", "release", "patch-tighter")),
	)

	It("each wake from the mailbox is written, also that of a held wait",
		Check("wakes", "history-wakes"), Takes(0.5), func(ctx SpecContext) {
			waiting := List(awaited(caughtUp), awaited(leased), awaited(lastLease), awaited(parked))
			hub := Connect(ctx)
			TryHistory(hub, states, operationsNamed("wait")...)
			TryHistory(hub, waiting, operationsNamed("emit", "release", "resume")...)
		})

	It("attempts in flight change no entry, however they end",
		Check("in-flight", "history-wakes"), needsCallback, Takes(0.6), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.OnlyIf(hub.ReachesCallback)
			flying := needingPush(inFlight("will succeed", patient, 200), inFlight("will be retried", hasty, 500),
				inFlight("will get 410", patient, 410), inFlight("will fail for the last time", hasty, 500, 500))
			TryHistory(hub, flying, operationsNamed("emit", "pause", "revoke", "failed-challenge")...)
		})

	It("pushes, their retries and their failures are written as the hub's",
		Check("pushes", "history-wakes"), needsCallback, Takes(0.6), func(ctx SpecContext) {
			hub := Connect(ctx)
			hub.OnlyIf(hub.ReachesCallback)
			retried := State{Name: "was pushed to at the second attempt", Limits: anHour,
				Reach: withPast(pushTo(hasty, 500, 200))}
			last := State{Name: "was pushed to for the last time before parking",
				Limits: model.Limits{Lease: time.Hour, ParkAfter: 1}, Reach: withPast(pushTo(patient))}
			TryHistory(hub, needingPush(append(slices.Clone(pushStates), retried, last)...),
				operationsNamed("emit", "skip", "release", "resume", "revoke", "to-webhook", "to-polling")...)
			TryHistory(hub, needingPush(pushIdle, inBackoff), operationsNamed("patch-alike", "stale-ack")...)
			needPushesByTheHub(hub)
		})

	It("a held wake follows the limit that ends last, as time passes",
		Check("held-over-time", "held-shown"), needsTestClock, Serial, func(ctx SpecContext) {
			limits := model.Limits{Lease: time.Hour, MinInterval: 70 * time.Minute, Budget: 1}
			three := State{Name: "is held by three limits", Needs: economics, Limits: limits, Reach: withPast(wait)}
			oneLeft := State{Name: "has one wake left", Needs: economics, Limits: model.Limits{Budget: 2},
				Reach: withPast(wait)}
			newest := Operation{Title: "an ack of all but a new event", Do: func(s *Subject) {
				s.Emit()
				s.Read(0)
				s.Ack(Backlog)
			}}
			TryTimedHistory(Connect(ctx), List(three, oneLeft, batching),
				append(operationsNamed("wait", "renew", "release", "ack-one", "patch-longer"), newest)...)
		})
}

// needWholeAcrossPages writes two entries in one step, which so have one time, and then as many more as put the end
// of the first page between the two. The subscription has one pending event, and has left many wakes unanswered.
func needWholeAcrossPages(sub *Subscription, pageSize int) {
	hub := sub.Hub
	hub.Emit()
	sub.Patch(ParkLimit(1))
	sub.NeedNoWake("park-after")
	sub.Patch(hub.Marked())
	sub.Skip(sub.Read()[0].Seq)
	hub.Spread(pageSize-1, func(int) { sub.TakeWake() })
	hub.Under("history-listed").Expect(KindsOf(sub.History("skip", "unpark"))).To(BeInAnyOrder(List("skip", "unpark")),
		"the entries of a skip that unparked, where a page ends between them")
}

// needPushesByTheHub has each kind of request make a push due. None of their callers is its author.
func needPushesByTheHub(hub *Hub) {
	r, own := hub.NewReceiver(), hub.OfType("by")
	first := hub.Emit(own)
	sub := hub.Tenant().Subscribe(r.Delivery(), hub.Only("by"), ParkLimit(1), FromStart())
	answer := func() string { return r.NeedFirst().Answer(200).Wake }
	park := func() {
		sub.Release(answer()).Need("push-lease", 204)
		hub.Under("push-limits").Expect(hub.WaitUntil(sub.IsParked)).To(BeTrue(), "whether it parks after a push")
	}
	park()
	sub.NeedResume()
	park()
	second := hub.Emit(own)
	hub.Emit(own)
	sub.Skip(first.Seq)
	park()
	sub.Read()
	sub.Ack(second.Seq)
	wake := answer()
	sub.Patch(Merged(ParkLimit(9), Interval(AnHour)))
	sub.Release(wake).Need("push-lease", 204)
	sub.Patch(Interval(0))
	answer()
	authors := Map(sub.History("wake"), func(e HistoryEntry) string { return e.By })
	hub.Under("history-by").Expect(authors).To(HaveEach("hub"),
		"the by of the pushes that a creation, a resume, a skip, an ack and a patch made due")
}

// needingPush marks the states for a check of another profile than push.
func needingPush(states ...State) []State {
	return Map(states, func(state State) State {
		state.Needs = List(spec.Push)
		return state
	})
}

// A caller is a token, and the name by which a history knows it.
type caller struct{ name, token string }

// callersOf returns a new subscription, and all who may ack on it.
func callersOf(hub *Hub) (*Subscription, []caller) {
	if !hub.HasCapabilities() {
		return hub.Subscribe(), List(caller{"anonymous", hub.Token})
	}
	key := hub.SubscriberKey()
	sub := hub.As(key.Token).Subscribe()
	return sub, List(caller{"operator", hub.Token}, caller{key.ID, key.Token}, caller{"subscription", sub.OwnToken()})
}

func wakesIn(entries []HistoryEntry) (wakes []string) {
	for _, entry := range entries {
		if entry.Kind == "wake" {
			wakes = append(wakes, entry.Wake)
		}
	}
	return wakes
}

func repeatsIn(items []string) (repeats []string) {
	seen := map[string]bool{}
	for _, item := range items {
		if seen[item] {
			repeats = append(repeats, item)
		}
		seen[item] = true
	}
	return repeats
}
