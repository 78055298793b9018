package hub

import (
	"net/http"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
)

func revocationChecks() []check.Check {
	return []check.Check{
		define("capability-ownership/rotation", "token-rotation", "rotating a token revokes the old one and keeps the cursor", func(h *session) {
			sub := h.as(h.subscriberKey().Token).subscribe()
			events := h.emitSeveral(2)
			sub.read()
			sub.ack(events[0].Seq)
			old := sub.ownToken()
			for range 2 {
				sub.as(old).get().need("auth-allowed", http.StatusOK) // a hub that remembers good tokens now knows it
				fresh := sub.rotate()
				Expect(sub.as(old).get()).To(beRefused(401, "unauthorized"), "a request with the old token")
				Expect(sub.as(fresh).get()).To(haveStatus(200), "a request with the new token")
				sub.as(fresh).expectPending("after the rotation", events[1])
				old = fresh
			}
		}),

		define("capability-ownership/revocation", "key-revocation", "deleting a key revokes it and its subscriptions' tokens, and no others", func(h *session) {
			emitter, owner, bystander := h.emitterKey(), h.subscriberKey(), h.subscriberKey()
			subs := list(h.as(owner.Token).subscribe(), h.as(owner.Token).subscribe())
			subs[1].token = subs[1].rotate()
			other := h.as(bystander.Token).subscribe()
			e := h.as(emitter.Token).emit()
			for _, sub := range subs {
				sub.as(sub.ownToken()).get().need("auth-allowed", http.StatusOK)
			}

			h.revoke(emitter)
			Expect(h.as(emitter.Token).post("/events", h.draft())).To(beRefused(401, "unauthorized"), "an emit with the deleted key")
			h.revoke(owner)
			for _, sub := range subs {
				Expect(sub.get()).To(beRefused(401, "unauthorized"), "a request with the deleted key")
				Expect(sub.as(sub.token).get()).To(beRefused(401, "unauthorized"), "a request with the token of one of its subscriptions")
			}
			for _, token := range list(bystander.Token, other.ownToken()) {
				Expect(other.as(token).get()).To(haveStatus(200), "a request with a token of another key")
			}
			other.expectPending("for another key's subscription", e)
		}),

		define("capability-ownership/revocation-parks", "revocation-parks", "a deleted key's subscriptions park and keep their cursors", func(h *session) {
			owner := h.subscriberKey()
			sub, other := h.as(owner.Token).subscribe().as(h.token), h.as(h.subscriberKey().Token).subscribe()
			events := h.emitSeveral(2)
			sub.read()
			sub.ack(events[0].Seq)
			h.revoke(owner)

			Expect(sub.get()).To(haveStatus(200), "the operator's request for the subscription")
			sub.expectPending("after the revocation", events[1])
			if !h.claims(spec.Economics) {
				return
			}
			expectMembers(sub.get(), object{"state": "parked", "parked": object{"reason": "revoked"}}, "after the revocation")
			Expect(sub.poll()).To(beNoWake(), "the operator's wait")
			Expect(other.poll()).To(beAPing(), "a wait on another key's subscription")
			sub.resume().need("unpark-resume", http.StatusOK)
			sub.expectWake("unpark-resume", "the operator has resumed it")
			sub.as(sub.ownToken()).get().need("key-revocation", http.StatusUnauthorized)
		}),

		define("capability-ownership/revocation-stops-push", "revocation-parks", "a deleted key's subscriptions stop pushing", func(h *session) {
			h.onlyIf(h.Hub.ReachesCallback)
			owner, r := h.subscriberKey(), h.receiver()
			made := h.as(owner.Token).post("/subscriptions", h.request(r.delivery()))
			h.onlyIf(made.Status != http.StatusBadRequest) // a fault of the optional push must not leave capabilities incomplete
			sub := h.adopt(made)
			h.revoke(owner)
			Expect(sub.view().Delivery.Mode).To(be("poll"), "the delivery's mode after the revocation")
			sub.resume().need("unpark-resume", http.StatusOK)
			h.emit()
			r.expectQuiet("after the revocation and a resume")
			sub.wake()
		}, takes(quietSpan.Seconds()), when("the hub accepts a push subscription to the suite's callback")),

		define("capability-ownership/rotation-during-wait", "revoked-wait", "a wait that is held with a token gets no ping once that is rotated", func(h *session) {
			expectNoPingOnceRevoked(h, func(sub *subscription, _ key) ([]string, func() string) {
				return list(sub.ownToken()), func() string { sub.rotate(); return "token-rotation" }
			})
		}, takes(2)),

		define("capability-ownership/revocation-during-wait", "revoked-wait", "a wait that is held under a key gets no ping once that is deleted", func(h *session) {
			expectNoPingOnceRevoked(h, func(sub *subscription, owner key) ([]string, func() string) {
				return list(sub.ownToken(), owner.Token), func() string {
					h.revoke(owner)
					if h.claims(spec.Economics) { // or the parking alone would withhold the ping
						sub.resume().need("unpark-resume", http.StatusOK)
					}
					return "key-revocation"
				}
			})
		}, takes(2)),

		define("capability-ownership/deleted-subscription", "deleted-sub-token", "a deleted subscription's token opens nothing", func(h *session) {
			sub := h.subscribe()
			holder := sub.as(sub.ownToken())
			h.emit()
			holder.get().need("auth-allowed", http.StatusOK)
			h.delete(sub.path).need("sub-delete", http.StatusNoContent)
			for _, a := range list(holder.get(), holder.poll(), holder.page("", 0)) {
				Expect(a).To(haveStatus(401, 404), "GET %s with the token of the deleted subscription", a.Path)
			}
			Expect(h.subscribe().as(sub.token).get()).To(haveStatus(401, 403, 404), "a request for a newer subscription with that token")
		}),
	}
}

func expectNoPingOnceRevoked(h *session, plan func(sub *subscription, owner key) (tokens []string, revoke func() (requirement string))) {
	h.withRoom(2*time.Second, func(span time.Duration) bool {
		owner := h.subscriberKey()
		sub := h.as(owner.Token).subscribe().as(h.token)
		tokens, revoke := plan(sub, owner)
		began := time.Now()
		var waits []*held
		for _, token := range tokens {
			waits = append(waits, sub.as(token).start(h.timeoutFor(span)))
		}
		sub.settle()
		requirement := revoke()
		for _, token := range tokens {
			sub.as(token).get().need(requirement, http.StatusUnauthorized)
		}
		h.emit()
		fitted := time.Since(began) < h.timeoutFor(span)
		for _, w := range waits {
			Expect(w.result()).To(haveStatus(401, 403, 404, 204), "the held wait, after the revocation and an event")
		}
		sub.wake()
		return fitted
	})
}
