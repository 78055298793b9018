package faults

import (
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// writeRaceFaults read, look away and then write, with no lock.
var writeRaceFaults = []variant{
	{"rotations-overlap", "token-rotation", "revokes only the token that a rotation has read", rotationsOverlap},
	{"patch-restores-token", "token-rotation", "writes back the token that a patch has read",
		writesBack(patchSub, func(was hub.Subscription, s *hub.Subscription) { s.TokenHash = was.TokenHash })},
	{"rotation-restores-cursor", "ack-moves", "writes back the cursor that a rotation has read",
		writesBack(rotateToken, restoreCursor)},
	{"rotation-restores-limits", "patch-applies", "writes back the limits that a rotation has read",
		writesBack(rotateToken, func(was hub.Subscription, s *hub.Subscription) { copyLimits(s, was) })},
	{"renewal-outlives-release", "lease-release", "checks a renewal and then writes its lease",
		writesBack(renew, func(was hub.Subscription, s *hub.Subscription) { s.Lease = was.Lease })},
	{"patch-revives-deleted", "sub-delete", "stores what a patch has read, though it was deleted meanwhile",
		intercept(patchSub, func(x *exchange) *answer {
			was := x.storedSub()
			delay.Sleep(x.Context(), blindSpan)
			if was.ID != "" && x.storedSub().ID == "" {
				_ = x.rig.config.Store.CreateSubscription(x.Context(), was) // if it fails, the patch gets 404
			}
			return x.forward()
		})},
	{"creation-outlives-key", "key-revocation", "checks a key and then makes its subscription",
		before(subscribe, func(x *exchange) {
			if x.bearer().Key.ID != "" {
				delay.Sleep(x.Context(), blindSpan)
				if x.bearer().Key.ID == "" {
					x.as(x.rig.config.OperatorToken)
				}
			}
		})},
	{"conflict-race", "emit-conflict", "looks for an id and then appends, so that two events get it", func(r *rig) {
		var known notebook[bool]
		r.use(intercept(emit, func(x *exchange) *answer {
			name := x.json().text("source") + "\n" + x.json().text("id")
			if x.json().text("id") == "" || known.get(name) {
				return x.forward()
			}
			delay.Sleep(x.Context(), blindSpan)
			a := x.forward()
			known.change(name, func(bool) bool { return true })
			if a.code() == "id_conflict" {
				x.edit(func(e object) { delete(e, "id") })
				return x.forward()
			}
			return a
		}))
	}},
}

// writesBack reads from a copy that lags a little. So it also loses a write that has overtaken it on a busy machine.
func writesBack(on route, restore func(was hub.Subscription, s *hub.Subscription)) func(*rig) {
	type snapshot struct {
		hub.Subscription
		at time.Time
	}
	return func(r *rig) {
		var lagging notebook[snapshot]
		r.use(before(patchSub+"|"+rotateToken+"|"+ack+"|"+renew+"|"+release, func(x *exchange) {
			read := snapshot{x.storedSub(), time.Now()}
			lagging.change(x.id(), func(earlier snapshot) snapshot {
				if time.Since(earlier.at) < blindSpan {
					read = earlier
				}
				return read
			})
			if x.is(on) {
				delay.Sleep(x.Context(), blindSpan)
				x.amendSub(func(s *hub.Subscription) { restore(read.Subscription, s) })
			}
		}))
	}
}

func rotationsOverlap(r *rig) {
	var hashRead notebook[string] // by subscription and token, the hash that the token's rotation has read
	r.use(intercept(rotateToken, func(x *exchange) *answer {
		was := x.storedSub().TokenHash
		delay.Sleep(x.Context(), blindSpan)
		a := x.forward()
		if a.ok() {
			hashRead.change(x.id()+a.json().text("token"), func(string) string { return was })
			hashRead.change(x.id(), func(string) string { return was })
		}
		return a
	}))
	// Every token stays good whose rotation read the same as the latest one.
	r.use(before(showSub, func(x *exchange) {
		if read := hashRead.get(x.id() + x.token()); read != "" && read == hashRead.get(x.id()) {
			x.as(r.config.OperatorToken)
		}
	}))
}
