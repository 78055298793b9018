package hub

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// keptFor is just short of the time for which a hub keeps every event.
const keptFor = 8*day - time.Hour

// asTimePasses probes after each of the times at which caches and tables commonly expire.
func asTimePasses(hub *Hub, probe func(age time.Duration, later string)) {
	passed := time.Duration(0)
	for _, age := range List(11*time.Minute, 2*time.Hour, 25*time.Hour, keptFor, 400*day) {
		hub.Advance(age - passed)
		passed = age
		hub.Emit(hub.OfType("tidy"), hub.From("tidy")) // a hub may tidy up only when it writes
		probe(age, fmt.Sprintf("%d days and %v later", age/day, age%day))
	}
}

// What a hub has to remember does not fade.
func memorySpecs() {
	Describe("memory", Label("memory"), needsTestClock, Serial, func() {
		It("a repeat and a conflict are known for as long as the event is in the log",
			Check("repeats", "emit-repeat"), func(ctx SpecContext) {
				hub := Connect(ctx)
				doors, sub := hub.Doors(), hub.Subscribe()
				acked := hub.Emit(hub.WithID("acked"))
				sub.CatchUp()
				pending := Map(doors, func(door Door) Event { return Receipt(door.TryEmit()) })
				asTimePasses(hub, func(age time.Duration, later string) {
					if age <= keptFor {
						needRepeat(hub.TryEmit(hub.WithID("acked")), acked, "an event that was acked, "+later)
					} else if len(sub.Read()) < len(pending) {
						hub.Breaks("resume-cold", "the pending events, "+later, "all of them", "fewer")
					}
					for i, door := range doors {
						id, what := Object{"id": pending[i].ID}, "a pending event "+door.Title+", "+later
						a := door.TryEmit(id, Object{"subject": "other"})
						needRepeat(door.TryEmit(id), pending[i], what)
						hub.Under("emit-conflict").Expect(a).To(BeRefused(409, "id_conflict"), "a conflict with %s", what)
					}
				})
				// Whether or not the hub has dropped it by now, there is no reason to refuse it.
				hub.Under("emit-accepted").Expect(hub.TryEmit(hub.WithID("acked"))).To(BeAccepted(),
					"an event that was acked over a year ago")
			})

		It("keys and tokens keep working", Check("tokens", "auth-allowed"), func(ctx SpecContext) {
			hub := Connect(ctx)
			emitter, owner := hub.EmitterKey(), hub.SubscriberKey()
			sub, rotated := hub.As(owner.Token).Subscribe(), hub.Subscribe()
			rotated.Token = rotated.Rotate()
			asTimePasses(hub, func(_ time.Duration, later string) {
				Expect(hub.As(emitter.Token).TryEmit()).To(HaveStatus(201), "an emit with a key, %s", later)
				Expect(sub.Get()).To(HaveStatus(200), "a request with the owner's key, %s", later)
				for _, s := range List(sub, rotated) {
					Expect(s.As(s.OwnToken()).Get()).To(HaveStatus(200), "a request with its own token, %s", later)
				}
			})
			Expect(sub.Hub.Listed("/subscriptions", "auth-allowed")).To(Equal(List(sub.ID)), "the key's list")
			hub.Under("key-lifecycle").Expect(hub.Listed("/keys", "key-lifecycle")).To(
				ContainElements(emitter.ID, owner.ID), "the list of keys, after more than a year")
		})

		It("what was revoked stays revoked", Check("revoked", "key-revocation"), func(ctx SpecContext) {
			hub := Connect(ctx)
			rotated, deleted := hub.Subscribe(), hub.Subscribe()
			emitter, owner := hub.EmitterKey(), hub.SubscriberKey()
			sub := hub.As(owner.Token).Subscribe()
			rotated.Rotate()
			hub.Delete(deleted.Path).Need("sub-delete", 204)
			hub.Revoke(emitter)
			hub.Revoke(owner)
			// A hub that uses an id again may hand on what belonged to it.
			heir := hub.AsSubscriber()
			hub.Under("auth-own-list").Expect(heir.Listed("/subscriptions", "auth-allowed")).To(BeEmpty(),
				"the list of a key that was made after another was deleted")
			asTimePasses(hub, func(_ time.Duration, later string) {
				Expect(hub.As(emitter.Token).TryEmit()).To(BeUnauthorized(), "an emit with a deleted key, %s", later)
				Expect(sub.Get()).To(BeUnauthorized(), "a request with a deleted key, %s", later)
				Expect(sub.As(sub.OwnToken()).Get()).To(BeUnauthorized(), "its subscription's token, %s", later)
				hub.Under("token-rotation").Expect(rotated.As(rotated.OwnToken()).Get()).To(BeUnauthorized(),
					"a token that was rotated, %s", later)
				hub.Under("deleted-sub-token").Expect(deleted.As(deleted.OwnToken()).Get()).To(HaveStatus(401, 404),
					"the token of a deleted subscription, %s", later)
			})
		})

		It("a deleted subscription stays deleted, and no id or seq is used again",
			Check("deleted", "sub-delete"), func(ctx SpecContext) {
				hub := Connect(ctx)
				var gone []*Subscription
				var events []Event
				step := func(_ time.Duration, later string) {
					sub, e := hub.Subscribe(), hub.Emit()
					for i, old := range gone {
						hub.Under("sub-create").Expect(sub.ID).NotTo(Equal(old.ID), "a new id, %s", later)
						hub.Under("emit-accepted").Expect(e.Seq).NotTo(Equal(events[i].Seq), "a new seq, %s", later)
						Expect(old.Get()).To(BeRefused(404, "not_found"), "a deleted subscription, %s", later)
					}
					hub.Delete(sub.Path).Need("sub-delete", 204)
					gone, events = append(gone, sub), append(events, e)
				}
				step(0, "at first")
				step(0, "at once")
				asTimePasses(hub, step)
			})

		It("a dead letter outlasts its event's time in the log",
			Check("dead-letters", "dead-letters-listed"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				e := hub.Emit(delicateData()[0])
				sub.Skip(e.Seq, Object{"reason": "kept"})
				first := sub.DeadLetters()
				Expect(first).To(HaveLen(1), "the dead letters")
				asTimePasses(hub, func(_ time.Duration, later string) {
					sub.TrySkip(e.Seq).Need("skip-repeat", 200)
					letters := sub.DeadLetters()
					Expect(letters).To(HaveLen(1), "the dead letters, %s", later)
					Expect(letters[0].Event.Raw).To(BeJSON(first[0].Event.Raw), "its event, %s", later)
					Expect(letters[0].Reason).To(Equal("kept"), "its reason, %s", later)
					Expect(letters[0].By).To(Equal(first[0].By), "its by, %s", later)
					Expect(letters[0].SkippedAt).To(BeTemporally("==", first[0].SkippedAt), "its time, %s", later)
				})
			})

		It("old cursors still serve a subscription", Check("cursors", "ack-monotonic"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub, events := hub.Delivered(4)
			sub.Ack(events[1].Seq)
			asTimePasses(hub, func(_ time.Duration, later string) {
				for _, old := range List(sub.Initial, events[0].Seq, events[1].Seq) {
					a := sub.TryAck(old)
					Expect(a).To(HaveStatus(200), "an ack at or behind the cursor, %s", later)
					Expect(Body[View](a).Cursor).To(Equal(events[1].Seq), "the cursor after it, %s", later)
				}
			})
			// It was read before all that time, and not since.
			sub.Ack(events[2].Seq)
			hub.Under("sub-read").Expect(sub.Reader(0).All(sub.Initial)).To(BeEvents(events[3]),
				"a read from behind the cursor, after more than a year")
		})

		It("a skip that names a dropped event leaves the pending one",
			Check("skip-of-dropped", "skip-not-blocking"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe()
				unwanted := hub.EmitType("unwanted")
				hub.Advance(400 * day)
				pending := hub.Emit()
				// The hub may no longer know the position, or may have moved the cursor past it.
				Expect(sub.TrySkip(unwanted.Seq)).To(HaveStatus(409, 400, 410, 200), "a skip of a year-old event")
				Expect(sub.Read()).To(BeEvents(pending), "the pending events after that skip")
				Expect(sub.DeadLetters()).To(BeEmpty(), "the dead letters after that skip")
			})

		It("pending events are kept for the slowest subscription, whatever its state",
			Check("slowest", "resume-cold"), func(ctx SpecContext) {
				hub := Connect(ctx)
				quick := hub.Subscribe(OnlyTypes(hub.Name("*")))
				laggards := everyLaggard(hub)
				quick.CatchUp()
				// The oldest pending event may keep all the later ones, so each is the slowest in its turn.
				for _, slowest := range laggards {
					hub.Advance(35 * day)
					hub.EmitType("tidy")
					quick.CatchUp()
					a := slowest.sub.Get()
					Expect(a).To(HaveStatus(200), "getting a subscription that %s, weeks later", slowest.title)
					slowest.sub.ExpectPending("weeks later, for one that "+slowest.title, slowest.event)
					hub.Delete(slowest.sub.Path).Need("sub-delete", 204)
				}
			})

		It("from the start means the oldest event that is left",
			Check("from-start", "sub-from"), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.EmitSeveral(2)
				hub.Advance(400 * day)
				young := hub.Emit()
				hub.Advance(time.Hour)
				sub := hub.Subscribe(FromStart())
				read := sub.Read()
				Expect(read[max(0, len(read)-1):]).To(BeEvents(young), "the last pending event")
				Expect(read).To(BeEvents(hub.Logged("")...), "the pending events, against what the log has left")
				ExpectCount(sub.Get(), len(read), len(read), "of a subscription from the start of an old log")
				sub.Ack(sub.Initial)
				sub.Ack(young.Seq)
				needYoungerFound(hub)
			})
	})
}

// needYoungerFound looks by type for the events that are left, once older ones of that type and others may be gone.
func needYoungerFound(hub *Hub) {
	hub.EmitTypes(hub.Names("y.b", "y.b", "y.a", "y.d", "z")...)
	hub.Advance(5 * day)
	start := hub.Mark()
	hub.Spread(17, func(int) { hub.EmitType("between") }) // so many that a hub turns to its index
	young := hub.EmitTypes(hub.Names("y.c", "y.b")...)
	hub.Advance(5 * day)
	young = append(young, hub.EmitTypes(hub.Names("y.a", "y.b")...)...)
	for _, types := range List(hub.Names("y.*"), hub.Names("y.a", "y.b", "y.c")) {
		hub.Under("retention").Expect(hub.Log(1, types...).All(start)).To(BeEvents(young...),
			"the events of up to 5 days ago with the types %q, after older ones had expired", types)
	}
}

// A laggard is a subscription with one pending event.
type laggard struct {
	title string
	sub   *Subscription
	event Event
}

// everyLaggard makes one in each state that the hub offers, each with a later event than the one before.
func everyLaggard(hub *Hub) []laggard {
	var all []laggard
	add := func(owner *Hub, title string, filter, members Object, then func(*Subscription)) {
		eventType := hub.Name(fmt.Sprint(len(all)))
		sub := owner.SubscribeIfOffered(Filter(Merged(Object{"types": List(eventType)}, filter)), members)
		if sub == nil {
			return
		}
		sub = sub.As(hub.Token)
		e := hub.Emit(Object{"type": eventType, "subject": "s", "data": 1})
		if pending := sub.View().Pending; pending == nil || *pending != 1 {
			hub.Delete(sub.Path) // its filter is wrong, which other checks report
			return
		}
		then(sub)
		all = append(all, laggard{title, sub, e})
	}
	leave := func(*Subscription) {}
	poll := func(sub *Subscription) { sub.Poll(); sub.Poll() }
	add(hub, "has read its event", nil, nil, func(sub *Subscription) { sub.Read() })
	add(hub, "has prefixes", Object{"types": hub.Names("a", "1*"), "sources": List(hub.Name() + "*")}, nil, leave)
	if hub.HasEconomics() {
		add(hub, "is parked", nil, ParkLimit(1), poll)
		add(hub, "has spent its budget", nil, Merged(Budget(1, 31*86400), Lease(86400)), poll)
	}
	if hub.HasFilters() {
		filter := Merged(Where("/data", "eq", 1), Object{"subjects": List("s"), "schema": Object{"const": 1}})
		add(hub, "has a predicate and a schema", filter, nil, leave)
	}
	if hub.HasCapabilities() {
		if key := Body[Key](hub.Post("/keys", Object{"role": "subscriber", "types": hub.Names("*")})); key.Token != "" {
			add(hub.As(key.Token), "lost its key", nil, nil, func(*Subscription) { hub.Delete(key.Path()) })
		}
	}
	if hub.ReachesCallback {
		add(hub, "pushes", nil, hub.NewReceiver().Delivery(), leave)
	}
	return all
}
