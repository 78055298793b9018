package faults

import (
	"context"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// laterPageFaults are right for the first page of a list, or for the first items of many.
var laterPageFaults = []variant{
	{"second-page-unscoped", "auth-own-list", "lists 50 at a time, and shows a key everybody's from page 2 on", func(r *rig) {
		r.use(afterIf(listSubs, succeeded, func(_ *exchange, a *answer) {
			if rows, _ := decode(a.body).([]any); len(rows) > 50 {
				a.body = encode(rows[:50])
				a.header.Set("Link", "<?after="+url.QueryEscape(asObject(rows[49]).text("id"))+`>; rel="next"`)
			}
		}))
		r.use(promote(listSubs, subscriberOnLaterPage))
	}},
	{"later-keys-unguarded", "auth-forbidden", "gives a subscriber key the later pages of keys",
		promote(listKeys, subscriberOnLaterPage)},
	{"later-dead-letters-unguarded", "auth-forbidden", "gives any subscriber key the later pages of dead letters",
		promote(deadLetters, subscriberOnLaterPage)},
	{"later-pages-show-secrets", "push-secret-once", "hides secrets on the first page of subscriptions only",
		editAnswerTo(listSubs, func(x *exchange, sub object) {
			stored, _ := x.rig.config.Store.Subscription(x.Context(), sub.text("id"))
			if x.hasParam("after") && stored.Pushing() {
				sub.child("delivery")["secret"] = stored.Webhook.Secret
			}
		})},
	{"revokes-first-200", "key-revocation", "revokes the tokens of a key's first 200 subscriptions", func(r *rig) {
		layer := r.store()
		layer.deleteKey = func(ctx context.Context, id string, revoke func(*hub.Subscription)) error {
			seen := 0
			return layer.Store.DeleteKey(ctx, id, func(s *hub.Subscription) {
				tokenHash := s.TokenHash
				revoke(s)
				seen++
				if seen > 200 {
					s.TokenHash = tokenHash
				}
			})
		}
	}},
	{"wakes-first-200", "wait-wakes", "listens for events on behalf of 200 waits, and lets the others time out", func(r *rig) {
		var held atomic.Int64
		r.use(intercept(wait, func(x *exchange) *answer {
			defer held.Add(-1)
			if held.Add(1) <= 200 {
				return x.forward()
			}
			a := x.pollNow()
			if a.status == http.StatusNoContent {
				delay.Sleep(x.Context(), x.timeout())
			}
			return a
		}))
	}},
}

func subscriberOnLaterPage(x *exchange, b hub.Bearer) bool {
	return x.hasParam("after") && b.Key.Role == "subscriber"
}
