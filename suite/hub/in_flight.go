package hub

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
	. "github.com/wakespec/wakespec/suite/internal/labels"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// Specs of other profiles than push blame nothing on push here, so that a fault there leaves them their verdict.
func inFlightSpecs() {
	Describe("in-flight", Label("in-flight"), func() {
		DescribeTable("a patch", needsCallback, func(ctx SpecContext, _ string, limits Object, m meanwhile) {
			hub := Connect(ctx)
			hub.OnlyIf(hub.ReachesCallback)
			// One challenge passes and one fails, since either may end with the hub storing a stale copy.
			subs := List(hub.Subscribe(limits), hub.Subscribe(limits))
			events := List(hub.Emit(), hub.Emit())
			hub.Together(len(subs), func(i int) {
				change, expectKept := m(subs[i], events)
				holdChallenge(hub, List(200, 500)[i], subs[i].TryPatch).endAfter(change)
				expectKept()
			})
		},
			func(change string, _ Object, _ meanwhile) string { return change + " during a challenge is not undone" },
			Entry(nil, Check("deletion", "sub-delete"), "a deletion", Object{}, meanwhile(deleteMeanwhile)),
			Entry(nil, Check("rotation", "token-rotation"), "a rotation", Object{}, meanwhile(rotateMeanwhile)),
			Entry(nil, Check("limits", "patch-applies"), "a patch of limits", Object{}, meanwhile(patchMeanwhile)),
			Entry(nil, Check("ack", "ack-moves"), "a read or an ack", Object{}, meanwhile(ackMeanwhile)),
			Entry(nil, Check("skip", "skip-one"), "a skip", Object{}, meanwhile(skipMeanwhile)),
			Entry(nil, Check("wake", "patch-keeps-spent"), "a wake from the mailbox",
				Merged(Lease(AnHour), Budget(1, AnHour)), meanwhile(wakeMeanwhile)),
			Entry(nil, Check("release", "lease-release"), "a release",
				Merged(Lease(AnHour), Interval(AnHour)), meanwhile(releaseMeanwhile)),
			Entry(nil, Check("parking", "patch-keeps-spent"), "parking", ParkLimit(1), meanwhile(parkMeanwhile)),
			Entry(nil, Check("resume", "unpark-resume"), "a resume", ParkLimit(2), meanwhile(resumeMeanwhile)),
		)

		It("a key that is deleted during the challenge of its creation gets no working subscription",
			Check("revocation-at-creation", "revocation-parks"), needsCallback, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				key := hub.SubscriberKey()
				create := func(delivery Object) *Answer { return hub.As(key.Token).TrySubscribe(delivery) }
				if made := holdChallenge(hub, 200, create).endAfter(func() { hub.Revoke(key) }); made.Succeeded() {
					expectRevoked(hub.Adopt(made), Merged(ParkedAs("revoked"), polling), "during the challenge")
				}
			})

		It("a key that is deleted during the challenge of a patch stays revoked",
			Check("revocation-in-patch", "revocation-parks"), needsCallback, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				hub.Together(3, func(i int) {
					key := hub.SubscriberKey()
					sub := hub.As(key.Token).Subscribe()
					want := Merged(ParkedAs("revoked"), polling)
					if i == 2 { // the operator's patch may count as later than the revocation
						sub, want = sub.As(hub.Token), ParkedAs("revoked")
					}
					holdChallenge(hub, List(200, 500, 200)[i], sub.TryPatch).endAfter(func() { hub.Revoke(key) })
					expectRevoked(sub.As(hub.Token), want, "during the challenge")
				})
			})

		It("events that come before and during a challenge are pushed, if they are pending",
			Check("emit", "push-sent"), func(ctx SpecContext) {
				hub := Connect(ctx)
				for _, backlog := range List(0, 1) {
					expectEventsAroundChallenges(hub, backlog)
				}
			})

		It("a patch during a challenge leaves a lease, and one whole delivery",
			Check("two-patches", "delivery-shown"), func(ctx SpecContext) {
				hub := Connect(ctx)
				sub := hub.Subscribe(Lease(7))
				holdChallenge(hub, 200, sub.TryPatch).endAfter(func() { sub.TryPatch(Lease(0)) })
				if shown := Body[model.Shown](sub.Get()); shown.Delivery.Mode == "webhook" {
					Expect(shown.Lease).To(BeElementOf(7.0, 300.0), "lease_s, "+afterChallenge)
				}
				for _, status := range List(500, 200) {
					expectOneDelivery(hub, status)
				}
			})

		It("a slow challenge delays no emit and no other subscription",
			Check("slow-challenge", "push-isolated"), func(ctx SpecContext) {
				hub := Connect(ctx)
				create := func(delivery Object) *Answer { return hub.TrySubscribe(delivery) }
				for _, give := range List(create, hub.Subscribe().TryPatch) {
					// A busy machine may delay one try.
					if atFirst := isHeldUp(hub, give); atFirst && isHeldUp(hub, give) {
						hub.Fail("an emit and requests for another subscription, while a challenge is not answered",
							"answers at once", "none until the challenge had ended, twice")
					}
				}
			})

		It("a late answer leaves alone the lease of a later wake from the mailbox",
			Check("late-answer-and-lease", "push-lease"), Takes(0.6), func(ctx SpecContext) {
				hub := Connect(ctx)
				endings := List("a release", "a skip", "its expiry")
				hub.Together(len(endings)*len(lateAnswers), func(i int) {
					expectLeaseOutlivesAnswer(hub, fmt.Sprint(i), endings[i%len(endings)], lateAnswers[i/len(endings)])
				})
			})

		It("work that is left after an ack or a skip is pushed, however the attempt in flight ends",
			Check("late-answer-and-work", "push-sent"), func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.Together(2*len(lateAnswers), func(i int) {
					own, late := fmt.Sprint(i), lateAnswers[i/2]
					r := hub.NewReceiver()
					sub := hub.Subscribe(r.Delivery(Retry(0.05)), hub.Only(own))
					first := hub.EmitType(own)
					a := r.NeedFirst()
					if i%2 == 0 {
						sub.CatchUp()
						hub.EmitType(own)
					} else {
						hub.EmitType(own)
						sub.Skip(first.Seq)
					}
					a.Reply(late)
					why := "the receiver, after its first event was passed, a second came, and the attempt got "
					next := r.ExpectPush(Seconds(0.05), why+late.String()).Answer(200)
					if late.Status == 200 {
						hub.Under("push-wake-id").Expect(next.Wake).NotTo(Equal(a.Wake), "the next wake's id")
					}
				})
			})

		It("a late answer from a URL that was replaced does not count against the new one",
			Check("late-answer-and-patch", "push-late-answer"), Takes(0.5), func(ctx SpecContext) {
				hub := Connect(ctx)
				answers := List(Reply{Status: 410}, Reply{Status: 500, Header: List("Retry-After", "3600")}, Reply{Reset: true})
				// What replaces it shows a failure that was counted, a backoff, and parking.
				successors := List(Merged(Retry(0.05), MaxAttempts(2)), Merged(Retry(AnHour), MaxAttempts(1)), nil)
				strict := Merged(Retry(AnHour), MaxAttempts(1))
				pushEach(hub, len(answers)*len(successors), strict, nil, func(i int, p pushing, a *Attempt) {
					expectAnswerIgnored(p.sub, a, answers[i%len(answers)], successors[i/len(answers)])
				})
			})

		It("a late success from a URL that was replaced does not clear the failures of the new one",
			Check("late-success-and-patch", "push-late-answer"), needsMovingOn, Takes(1.2), func(ctx SpecContext) {
				_, sub, a := Connect(ctx).Pushing(Retry(AnHour))
				expectFailuresOutlastSuccess(sub, a)
			})

		DescribeTable("pushes", Takes(2), func(ctx SpecContext, ending string) {
			hub := Connect(ctx)
			hub.WithRoom(time.Second, func(span time.Duration) bool { return expectPushesEnd(hub, ending, span) })
		},
			EntryDescription("no attempt starts after a %s, whatever was due"),
			Entry(nil, Check("ends-with-deletion", "push-ends"), "deletion"),
			Entry(nil, Check("ends-with-revocation", "push-ends"), needsCapabilities, "revocation"),
		)

		It("a retry tells of the acks and the events since the attempt before",
			Check("retry-is-current", "push-retry-current"), func(ctx SpecContext) {
				hub := Connect(ctx)
				r, sub, a := hub.Pushing(Retry(0.05))
				hub.EmitSeveral(2)
				a.Answer(500)
				retry := r.NeedRetry(sub, a, Seconds(0.05))
				Expect(retry.Pending).To(Equal(3), "pending, in a retry after two more events")
				first := sub.Read()[0]
				sub.Ack(first.Seq)
				retry.Answer(500)
				// A hub may take the ack for the wake's success, and then waits for the lease.
				if next := r.PushWithin(QuietSpan); next != nil {
					next.Answer(200)
					Expect(next.Cursor).To(Equal(first.Seq), "the cursor, in a retry after an ack")
					Expect(next.Pending).To(Equal(2), "pending, in a retry after an ack")
				}
			})

		It("a late answer does not undo a revocation",
			Check("late-answer-and-revocation", "revocation-parks"), Takes(0.2), needsCallback, func(ctx SpecContext) {
				hub := Connect(ctx)
				hub.OnlyIf(hub.ReachesCallback)
				answers := append(Statuses(410), lateAnswers...)
				hub.Together(len(answers), func(i int) {
					key, r, own := hub.SubscriberKey(), hub.NewReceiver(), fmt.Sprint(i)
					sub := hub.As(key.Token).Subscribe(hub.Only(own)).As(hub.Token)
					hub.EmitType(own)
					var a *Attempt
					if sub.TryPatch(r.Delivery(Retry(0.05))).Succeeded() {
						a = r.PushWithin(hub.Slack)
					}
					hub.Revoke(key)
					if a != nil {
						a.Reply(answers[i])
					}
					sub.GiveHubTime()
					// Which reason a late failure leaves is free.
					expectRevoked(sub, Merged(Object{"state": "parked"}, polling), "before "+answers[i].String())
				})
			})
	})
}

var lateAnswers = append(Statuses(200, 500), Reply{Reset: true})

func expectRevoked(sub *Subscription, want Object, when string) {
	why := "after its key was deleted " + when
	ExpectMembers(sub.Get(), want, why)
	sub.Hub.Under("key-revocation").Expect(sub.As(sub.OwnToken()).Get()).To(BeUnauthorized(), "its token, "+why)
}

func expectLeaseOutlivesAnswer(hub *Hub, own, ending string, late Reply) {
	lease := Lease(AnHour)
	if ending == "its expiry" {
		lease = Lease(0.3)
	}
	r := hub.NewReceiver()
	sub := hub.Subscribe(r.Delivery(Retry(0.05)), hub.Only(own), lease)
	first := hub.EmitType(own)
	a := r.NeedFirst()
	switch ending {
	case "a release":
		Expect(sub.Release(a.Wake)).To(HaveStatus(204), "a release while the attempt is in flight")
	case "a skip":
		hub.EmitType(own)
		sub.Skip(first.Seq)
	default:
		sub.Patch(Lease(AnHour))
	}
	var mailbox *Answer
	woken := hub.WaitUntil(func() bool {
		mailbox = sub.Poll()
		return mailbox.Status == 200 || len(r.Attempts) > 0
	})
	Expect(woken).To(BeTrue(), "whether a wake came once the lease of the attempt in flight had ended by %s", ending)
	if len(r.Attempts) > 0 { // a second attempt may get the wake
		return
	}
	a.Reply(late)
	sub.GiveHubTime()
	why := fmt.Sprintf("after an attempt whose lease had ended by %s got %v", ending, late)
	Expect(sub.Renew(Body[Ping](mailbox).Wake)).To(HaveStatus(204), "renewing the mailbox's wake, "+why)
	Expect(len(r.Attempts)).To(Equal(0), "the number of attempts during the mailbox's lease, "+why)
}
