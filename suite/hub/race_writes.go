package hub

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
)

// writeSteps say how far apart the requests of a crowd begin. Where one is negative, they go in reverse.
// The short ones aim at a narrow window, but on a busy machine only the long ones keep their order.
var writeSteps = Millis(0, 0.4, -0.4, 1, 4, -4)

// crowd sends requests so close together that a hub which reads, changes and writes without a lock loses one.
func crowd(hub *Hub, step time.Duration, requests ...func()) {
	if step < 0 {
		requests = slices.Clone(requests)
		slices.Reverse(requests)
	}
	hub.Client.Pace.Save(hub.Context(), len(requests))
	hub.Together(len(requests), func(i int) {
		hub.Sleep(time.Duration(i) * step.Abs())
		requests[i]()
	})
}

// A write is one of several whose effects do not depend on their order.
type write struct{ send, needEffect func() }

// writeRaceSpecs belong to the Describe of races.
func writeRaceSpecs() {
	It("of the tokens from concurrent rotations, exactly one is good",
		Check("rotations", "token-rotation"), func(ctx SpecContext) {
			hub := Connect(ctx)
			sub := hub.Subscribe()
			current := sub.OwnToken()
			for _, step := range writeSteps {
				tokens := make([]string, 3)
				crowd(hub, step, Map(List(0, 1, 2), func(i int) func() { return func() { tokens[i] = sub.Rotate() } })...)
				Expect(sub.As(current).Get()).To(BeUnauthorized(), "a request with the token from before")
				good := slices.DeleteFunc(tokens, func(token string) bool { return !sub.As(token).Get().Succeeded() })
				Expect(len(good)).To(Equal(1), "how many tokens are good, of three from concurrent rotations")
				current = good[0]
			}
		})

	It("a patch and other writes at the same moment all hold", Check("writes", "patch-applies"), func(ctx SpecContext) {
		hub := Connect(ctx)
		scenes := List(writesUnderALease, writesWithAWake, writesThatUnpark)
		subs := SetUpEach(hub, len(scenes)*len(writeSteps), func() *Subscription {
			return hub.Subscribe(Lease(AnHour), ParkLimit(1))
		})
		events := hub.EmitSeveral(3)
		for i, sub := range subs {
			// Each scene gets all its tries before the next, so that chance does not choose the requirement to blame.
			scene, step := scenes[i/len(writeSteps)], writeSteps[i%len(writeSteps)]
			writes := append(writesInAnyState(sub), scene(sub, events)...)
			crowd(hub, step, Map(writes, func(w write) func() { return w.send })...)
			for _, w := range writes {
				if w.needEffect != nil {
					w.needEffect()
				}
			}
		}
	})

	It("no write at the same moment brings a deleted subscription back",
		Check("writes-and-deletion", "sub-delete"), func(ctx SpecContext) {
			hub := Connect(ctx)
			subs := subscribeForRace(hub, writeSteps)
			events := hub.EmitSeveral(2)
			for i, sub := range subs {
				sub.Read()
				tokens := List(sub.Token, "")
				requests := List(func() { sub.TryAck(events[0].Seq) }, func() { sub.Poll() }, func() { sub.Page("", 0) })
				if hub.HasEconomics() {
					requests = append(requests, func() { sub.TrySkip(events[0].Seq) }, func() { sub.TryPatch(Lease(9)) })
				}
				if hub.HasCapabilities() {
					requests = append(requests, func() { tokens[1] = Body[Key](sub.Post("token", nil)).Token })
				}
				remove := func() { hub.Delete(sub.Path).Need("sub-delete", 204) }
				crowd(hub, writeSteps[i], slices.Insert(requests, len(requests)-1, remove)...)
				Expect(sub.Get()).To(HaveStatus(404), "getting a subscription whose deletion raced other requests")
				for _, token := range tokens {
					if token != "" && hub.HasCapabilities() {
						hub.Under("deleted-sub-token").Expect(sub.As(token).Get()).To(HaveStatus(401, 404),
							"a request with one of its tokens")
					}
				}
			}
		})

	It("no creation or rotation at the same moment outlives the deletion of its key",
		Check("writes-and-revocation", "key-revocation"), func(ctx SpecContext) {
			hub := Connect(ctx)
			for _, step := range writeSteps {
				key := hub.SubscriberKey()
				owner := hub.As(key.Token)
				sub := owner.Subscribe()
				var made, rotated *Answer
				crowd(hub, step, func() { rotated = sub.Post("token", nil) }, func() { made = owner.TrySubscribe() },
					func() { hub.Revoke(key) })
				subs := List(sub)
				if rotated.Succeeded() {
					sub.Token = Body[Key](rotated).Token
				}
				if made.Succeeded() {
					subs = append(subs, hub.Adopt(made))
				}
				for _, s := range subs {
					Expect(s.As(s.OwnToken()).Get()).To(BeUnauthorized(),
						"a request with a token that a key got just as it was deleted")
					if hub.HasEconomics() {
						NeedMembers(s.As(hub.Token).Get(), ParkedAs("revoked"), "revocation-parks")
					}
				}
			}
		})
}

const afterCrowd = "after several writes at once"

func writesInAnyState(sub *Subscription) []write {
	limit := Budget(500, AnHour)
	writes := List(write{func() { sub.Patch(limit) }, func() { ExpectMembers(sub.Get(), limit, afterCrowd) }})
	if !sub.Hub.HasCapabilities() {
		return writes
	}
	var fresh string
	return append(writes, write{func() { fresh = sub.Rotate() }, func() {
		rotation := sub.Hub.Under("token-rotation")
		rotation.Expect(sub.As(fresh).Get()).To(HaveStatus(200), "a request with the new token, "+afterCrowd)
		rotation.Expect(sub.As(sub.OwnToken()).Get()).To(BeUnauthorized(), "one with the old token, "+afterCrowd)
	}})
}

// writesUnderALease end the lease, whatever would renew it.
func writesUnderALease(sub *Subscription, events []Event) []write {
	wake := sub.TakeWake().Wake
	sub.Reader(1).First(1)
	return []write{
		{func() { sub.Ack(events[0].Seq) }, func() { sub.NeedCursorAt(events[0], "ack-moves") }},
		{func() { sub.Release(wake).Need("lease-release", 204) },
			func() { sub.NeedWake("lease-release", "the lease was released, at the same moment as other writes") }},
		{send: func() { sub.Renew(wake) }},
	}
}

// writesWithAWake start a lease, and deliver all the events.
func writesWithAWake(sub *Subscription, events []Event) []write {
	var wake string
	return []write{
		{func() { wake = sub.TakeWake().Wake }, func() {
			NeedMembers(sub.Get(), Object{"unanswered_wakes": 1}, "wake-counted")
			sub.Renew(wake).Need("lease-renew", 204)
		}},
		{func() { sub.Read() }, func() { sub.Ack(events[2].Seq) }},
		{send: func() { sub.Page("", 1) }},
	}
}

// writesThatUnpark skip one event, once.
func writesThatUnpark(sub *Subscription, events []Event) []write {
	sub.Release(sub.TakeWake().Wake).Need("lease-release", 204)
	sub.NeedNoWake("park-after")
	return []write{
		{func() { sub.Skip(events[0].Seq) }, func() {
			sub.NeedCursorAt(events[0], "skip-one")
			sub.Hub.Under("dead-letters-listed").Expect(sub.DeadEvents()).To(BeEvents(events[0]),
				"the dead letters, "+afterCrowd)
		}},
		{sub.NeedResume, func() { sub.NeedWake("unpark-resume", "it was resumed, at the same moment as other writes") }},
	}
}
