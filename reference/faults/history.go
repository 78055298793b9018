package faults

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

var historyFaults = []variant{
	{"history-oldest-first", "history-listed", "lists the oldest entry of each page first",
		editAnswer(readHistory, func(page object) { slices.Reverse(page.list("entries")) })},
	{"history-dated-when-read", "history-listed", "gives each entry the time at which it is read",
		editAnswerTo(readHistory, func(x *exchange, page object) {
			for _, entry := range page.children("entries") {
				entry["at"] = x.rig.now()
			}
		})},
	{"wake-counts-one", "history-wakes", "says of each wake that one event was pending",
		amendEntries(anyRoute, func(e *hub.Entry) { e.Pending = min(e.Pending, 1) })},
	{"pushes-unwritten", "history-wakes", "writes the wakes of the mailbox only", func(r *rig) {
		r.hideEntries(func(e hub.Entry) bool { return e.Kind == "wake" && e.By == "hub" })
	}},
	{"wake-written-with-answer", "history-wakes", "shows a pushed wake only once its attempt has succeeded", func(r *rig) {
		r.editHistory(func(ctx context.Context, id string, page []hub.Entry) []hub.Entry {
			s, _ := r.config.Store.Subscription(ctx, id)
			return slices.DeleteFunc(page, func(e hub.Entry) bool { return e.Kind == "wake" && e.Wake == s.Retry.Wake })
		})
	}},
	{"budget-span-unwritten", "history-changes", "writes no patch that changes only the budget's per_s",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if s.Budget.Wakes == was.Budget.Wakes && s.Budget.PerS != was.Budget.PerS {
				s.Written, s.Entries = was.Written, was.Entries
			}
		})},
	{"move-from-is-to", "history-moves", "writes where a skip went as where it came from",
		amendEntries(skip, func(e *hub.Entry) { e.From = e.To })},
	{"unpark-unwritten", "history-parking", "writes no unparking", hidesKind("unpark")},
	{"rotation-unwritten", "history-changes", "writes no rotation", hidesKind("rotate")},
	{"resolving-unwritten", "history-changes", "writes no resolving of a dead letter", hidesKind("resolve")},
	{"operator-as-agent", "history-by", "writes the operator's ack as the subscription's own",
		amendEntries(ack, func(e *hub.Entry) { e.By = swapping("operator", "subscription")(e.By) })},
	{"history-lags", "history-atomic", "shows an entry only at the second read after its change", func(r *rig) {
		var seen notebook[bool]
		r.use(editAnswerTo(readHistory, func(x *exchange, page object) {
			if entries := page.list("entries"); len(entries) > 0 && !seen.swap(x.id()+string(encode(entries[0])), true) {
				page["entries"] = entries[1:]
			}
		}))
	}},
	{"history-reads-before-locking", "history-atomic", "takes an ack's from before its turn has come", func(r *rig) {
		var waiting sync.Mutex
		layer := r.store()
		layer.update = func(ctx context.Context, id string, change subChange) (hub.Subscription, error) {
			if !during(ctx, ack) {
				return layer.Store.Update(ctx, id, change)
			}
			early, _ := layer.Subscription(ctx, id)
			waiting.Lock()
			defer waiting.Unlock()
			delay.Sleep(ctx, 30*time.Millisecond)
			return layer.Store.Update(ctx, id, func(s *hub.Subscription) error {
				err := change(s)
				if n := len(s.Written); n > 0 && s.Written[n-1].Kind == "ack" {
					s.Written[n-1].From = client.Cursor(cursorOf(early.Cursor))
				}
				return err
			})
		}
	}},
	{"empty-patch-written", "history-no-change", "writes a patch that changes nothing",
		afterUpdate(patchSub, func(was hub.Subscription, s *hub.Subscription) {
			if s.Entries == was.Entries {
				write(s, client.Entry{Kind: "patch", By: "operator", At: time.Now()})
			}
		})},
	{"keeps-999", "history-kept", "keeps one entry too few", func(r *rig) {
		r.editHistory(func(ctx context.Context, id string, page []hub.Entry) []hub.Entry {
			s, _ := r.config.Store.Subscription(ctx, id)
			return slices.DeleteFunc(page, func(e hub.Entry) bool { return e.Number <= s.Entries-999 })
		})
	}},
	{"history-expires", "history-kept", "drops entries after 90 days", func(r *rig) {
		r.hideEntries(func(e hub.Entry) bool { return r.now().Sub(e.At) > 90*24*time.Hour })
	}},
	{"patch-entry-has-body", "history-no-secret", "notes in a patch's entry what it set, the secret included",
		afterUpdate(patchSub, func(_ hub.Subscription, s *hub.Subscription) {
			if n := len(s.Written); n > 0 {
				s.Written[n-1].Note = s.Webhook.Secret
			}
		})},
}

var outcomeFaults = []variant{
	{"free-is-unknown", "outcome-recorded", "drops a cost of 0", editRequest(outcome, func(body object) {
		if body.text("cost_usd") == "0" {
			delete(body, "cost_usd")
		}
	})},
	{"outcome-of-mailbox-only", "outcome-recorded", "knows no wake of a subscription that pushes",
		refuses(outcome, func(x *exchange) bool { return x.storedSub().Webhook.URL != "" })},
	{"every-outcome-written", "outcome-first-stands", "writes a further outcome of a wake too", func(r *rig) {
		r.editHistory(func(ctx context.Context, _ string, page []hub.Entry) []hub.Entry {
			return slices.DeleteFunc(page, func(e hub.Entry) bool { return during(ctx, outcome) && e.Kind == "outcome" })
		})
	}},
	{"outcome-sought-nearby", "outcome-first-stands", "looks for an earlier outcome among the newest 200 entries only",
		func(r *rig) {
			r.editHistory(func(ctx context.Context, id string, page []hub.Entry) []hub.Entry {
				s, _ := r.config.Store.Subscription(ctx, id)
				return slices.DeleteFunc(page, func(e hub.Entry) bool {
					return during(ctx, outcome) && e.Kind == "outcome" && e.Number <= s.Entries-200
				})
			})
		}},
	{"any-status", "outcome-invalid", "takes a status that it does not know for done",
		repairs(outcome, func(body object) { body["status"] = "done" })},
	{"outcome-of-an-ack", "outcome-invalid", "takes an outcome with no wake for that of an entry with none", func(r *rig) {
		var acked notebook[bool]
		r.use(afterIf(ack, succeeded, func(x *exchange, _ *answer) { acked.swap(x.id(), true) }))
		r.use(whenRefused(outcome, "invalid_request", func(x *exchange, refused *answer) *answer {
			if acked.get(x.id()) && !x.json().has("wake") {
				return reply(http.StatusNoContent, nil)
			}
			return refused
		}))
	}},
	{"outcome-releases", "outcome-no-effect", "ends the lease with an outcome",
		afterUpdate(outcome, func(_ hub.Subscription, s *hub.Subscription) { s.Lease = hub.Lease{} })},
	disturbs("outcome-renews", "outcome-no-effect", accepted(outcome, "an outcome"), restartsLease),
	{"unavailable-refunds", "outcome-no-effect", "gives the budget a wake back whose run could not start",
		afterUpdate(outcome, func(_ hub.Subscription, s *hub.Subscription) {
			if n := len(s.Written); n > 0 && s.Written[n-1].Status == "unavailable" {
				s.Window.Spent--
			}
		})},
}

var heldFaults = []variant{
	{"held-by-lease-first", "held-shown", "names a running lease, though another limit ends later",
		editAnswerTo(givesSub, func(x *exchange, sub object) {
			if s := x.storedSub(); sub.has("held") && x.rig.isLeased(s) {
				sub["held"] = object{"by": "lease", "until": s.Lease.Until}
			}
		})},
	{"budget-not-shown", "held-shown", "does not say that the budget holds a wake back", editSubs(func(sub object) {
		if sub.child("held").text("by") == "budget" {
			delete(sub, "held")
		}
	})},
	{"held-with-nothing-pending", "held-only-then", "shows an interval as holding back a wake that nothing asks for",
		editAnswerTo(showSub, func(x *exchange, sub object) {
			s := x.storedSub()
			if until := s.LastWake.Add(delay.Seconds(s.MinIntervalS)); !sub.has("held") && until.After(x.rig.now()) {
				sub["held"] = object{"by": "min_interval", "until": until}
			}
		})},
}

// write adds an entry to a change.
func write(s *hub.Subscription, entry client.Entry) {
	s.Entries++
	s.Written = append(s.Written, hub.Entry{Number: s.Entries, Entry: entry})
}

// amendEntries changes the entries that a route writes.
func amendEntries(on route, amend func(*hub.Entry)) func(*rig) {
	return afterUpdate(on, func(_ hub.Subscription, s *hub.Subscription) {
		for i := range s.Written {
			amend(&s.Written[i])
		}
	})
}

// editEntries changes every entry that the hub shows.
func editEntries(change func(entry object)) func(*rig) {
	return editAnswer(readHistory, func(page object) {
		for _, entry := range page.children("entries") {
			change(entry)
		}
	})
}

// editHistory changes each page that the hub gets from its store.
func (r *rig) editHistory(change func(ctx context.Context, id string, page []hub.Entry) []hub.Entry) {
	read := r.history
	if read == nil {
		return
	}
	r.history = func(ctx context.Context, id string, below int64, limit int) ([]hub.Entry, error) {
		page, err := read(ctx, id, below, limit)
		return change(ctx, id, slices.Clone(page)), err
	}
}

// hideEntries leaves some out of the list.
func (r *rig) hideEntries(hidden func(hub.Entry) bool) {
	r.editHistory(func(ctx context.Context, _ string, page []hub.Entry) []hub.Entry {
		return slices.DeleteFunc(page, func(e hub.Entry) bool { return during(ctx, readHistory) && hidden(e) })
	})
}

func hidesKind(kind string) func(*rig) {
	return func(r *rig) { r.hideEntries(func(e hub.Entry) bool { return e.Kind == kind }) }
}
