package faults

import (
	"context"
	"net/http"

	"github.com/wakespec/wakespec/reference/hub"
)

// In these faults a deletion takes something else with it.
var cascadeFaults = []variant{
	{"deleted-key-forgets-repeats", "emit-repeat", "no longer knows the events of a key once that is deleted",
		func(r *rig) {
			var sources notebook[string]
			var forgotten notebook[bool]
			r.use(afterIf(createKey, succeeded, func(x *exchange, a *answer) {
				sources.swap(a.json().text("id"), x.json().text("source"))
			}))
			r.use(afterIf(deleteKey, succeeded, func(x *exchange, _ *answer) { forgotten.swap(sources.get(x.id()), true) }))
			r.indexAs(func(e *hub.Event) {
				if forgotten.get(e.Source) {
					e.ID += "\nagain"
				}
			})
		}},
	{"deletion-takes-others-letters", "dead-letters-listed",
		"deletes the dead letters of an event with any subscription that has skipped it",
		intercept(unsubscribe, func(x *exchange) *answer {
			letters, _ := x.rig.config.Store.DeadLetters(x.Context(), x.id(), 0, 100)
			a := x.forward()
			if a.status == http.StatusNoContent && len(letters) > 0 {
				x.rig.dropLetters(x.Context(), letters)
			}
			return a
		})},
}

// dropLetters takes them from every subscription.
func (r *rig) dropLetters(ctx context.Context, letters []hub.DeadLetter) {
	subs, _ := r.storedSubs(ctx)
	for _, sub := range subs {
		r.amendSub(ctx, sub.ID, func(s *hub.Subscription) {
			for _, letter := range letters {
				s.Resolved = append(s.Resolved, letter.Event.Seq)
			}
		})
	}
}
