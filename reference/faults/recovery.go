package faults

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

var nameFaults = []variant{
	{"name-not-listed", "name-shown", "leaves names out of the list", editAnswer(listSubs, func(sub object) { delete(sub, "name") })},
	{"long-name-cut", "name-invalid", "cuts a name that is too long", repairs(subscribe, func(body object) {
		if name := []rune(body.text("name")); len(name) > 255 {
			body["name"] = string(name[:255])
		}
	})},
	{"repeat-patches", "name-repeat", "applies the limits of a request for a name that it has",
		afterIf(subscribe, hasStatus(http.StatusOK), func(x *exchange, a *answer) {
			if limit := x.json().number("park_after"); limit > 0 {
				x.rig.amendSub(x.Context(), a.json().text("id"), func(s *hub.Subscription) { s.ParkAfter = int(limit) })
			}
		})},
	{"repeat-gives-token", "name-repeat", "answers a repeat as it answered the first request, token and all", func(r *rig) {
		var tokens notebook[string]
		r.use(editAnswer(subscribe, func(sub object) {
			if sub.has("token") {
				tokens.swap(sub.text("id"), sub.text("token"))
			}
			sub["token"] = tokens.get(sub.text("id"))
		}))
	}},
	{"name-checked-then-stored", "name-repeat", "looks for a name, and stores it a moment later whatever has come", func(r *rig) {
		layer := r.store()
		layer.createSubscription = func(ctx context.Context, s hub.Subscription) error {
			if s.Name != "" {
				delay.Sleep(ctx, 100*time.Millisecond)
			}
			err := layer.Store.CreateSubscription(ctx, s)
			if errors.Is(err, hub.ErrNameTaken) {
				s.NamedBy = s.ID
				err = layer.Store.CreateSubscription(ctx, s)
			}
			return err
		}
	}},
	{"conflict-by-types-only", "name-conflict", "takes filters with the same types for the same",
		whenRefused(subscribe, "name_conflict", func(x *exchange, refused *answer) *answer {
			named := x.another(http.MethodGet, "/subscriptions?name="+url.QueryEscape(x.json().text("name")), nil).forward()
			for _, sub := range objectsIn(decode(named.body)) {
				if slices.Equal(sub.child("filter").list("types"), x.json().child("filter").list("types")) {
					return reply(http.StatusOK, sub)
				}
			}
			return refused
		})},
	{"names-trimmed", "name-scope", "takes a name with a space at its end for the one without", editRequest(subscribe, func(body object) {
		if name, isText := body["name"].(string); isText {
			body["name"] = strings.TrimRight(name, " ")
		}
	})},
	{"names-outlive-deletion", "name-scope", "keeps the name of a deleted subscription taken", func(r *rig) {
		var deleted notebook[bool]
		r.use(before(unsubscribe, func(x *exchange) { deleted.swap(x.storedSub().Name, true) }))
		r.use(refusesWith(http.StatusConflict, "name_conflict", subscribe, func(x *exchange) bool {
			return x.json().text("name") != "" && deleted.get(x.json().text("name"))
		}))
	}},
	{"lookup-unscoped", "name-lookup", "finds a name among everybody's subscriptions",
		promote(listSubs, func(x *exchange, b hub.Bearer) bool { return x.hasParam("name") && b.Key.Role == "subscriber" })},
}

var startFaults = []variant{
	{"after-is-inclusive", "start-after", "begins with the event that after names", editRequest(subscribe, func(body object) {
		if seq, ok := seqOf(body.text("after")); ok && seq > 0 {
			body["after"] = cursorOf(seq - 1)
		}
	})},
	{"since-ignores-zone", "start-since", "reads since as UTC, whatever its zone", editRequest(subscribe, func(body object) {
		if at, err := time.Parse(time.RFC3339, body.text("since")); err == nil {
			body["since"] = at.Format("2006-01-02T15:04:05.999999999") + "Z"
		}
	})},
	{"since-signs-hours-only", "start-since", "adds the minutes of a negative offset",
		editRequest(subscribe, func(body object) {
			if at, err := time.Parse(time.RFC3339, body.text("since")); err == nil {
				_, offsetS := at.Zone()
				body["since"] = at.Add(2 * time.Duration(min(offsetS%3600, 0)) * time.Second)
			}
		})},
	{"since-is-exclusive", "start-since", "begins after an event of that very time", editRequest(subscribe, func(body object) {
		if at, err := time.Parse(time.RFC3339, body.text("since")); err == nil {
			body["since"] = at.Add(10 * time.Millisecond)
		}
	})},
	{"old-since-refused", "start-since", "refuses every since of over 8 days ago, whatever it has kept",
		intercept(subscribe, func(x *exchange) *answer {
			since, err := time.Parse(time.RFC3339, x.json().text("since"))
			if err != nil || x.rig.now().Sub(since) <= hub.MinRetention || x.json().has("from") || x.json().has("after") {
				return x.forward()
			}
			oldest := cursorOf(x.rig.lastDropped())
			return reply(http.StatusGone, object{"error": "too old", "code": "cursor_expired", "oldest": oldest})
		})},
	{"after-beats-from", "start-invalid", "lets after override from", editRequest(subscribe, func(body object) {
		if body.has("after") {
			delete(body, "from")
		}
	})},
	{"expired-start-moves", "start-expired", "begins at the oldest event that it has, where the start was dropped", func(r *rig) {
		r.config.Retention = hub.MinRetention
		r.use(whenRefused(subscribe, "cursor_expired", func(x *exchange, _ *answer) *answer {
			x.edit(func(body object) {
				delete(body, "after")
				delete(body, "since")
				body["from"] = "start"
			})
			return x.forward()
		}))
	}},
}

var pauseFaults = []variant{
	{"pause-forgets-wakes", "pause-parks", "forgets the unanswered wakes at a pause",
		afterUpdate(pause, func(_ hub.Subscription, s *hub.Subscription) { s.Unanswered = 0 })},
	{"pause-keeps-reason", "pause-parks", "leaves a subscription that is parked already as it is",
		afterUpdate(pause, func(was hub.Subscription, s *hub.Subscription) {
			if isParked(was) {
				s.Parked = was.Parked
			}
		})},
	disturbs("pause-restarts-interval", "pause-parks", accepted(pause, "a pause"), restartsInterval),
	{"pushes-ignore-pause", "pause-parks", "goes on pushing while it is paused", aroundPush(deciding, ignoringPause)},
	{"held-wait-ignores-pause", "pause-parks", "gives its wake to a wait that began before the pause", func(r *rig) {
		r.duringWait(func(began hub.Subscription, s *hub.Subscription, change subChange) error {
			if isParked(began) {
				return change(s)
			}
			return ignoringPause(s, change)
		})
	}},
	{"ack-ends-pause", "pause-holds", "takes a pause for any other parking, which an ack ends",
		afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if s.Cursor != was.Cursor {
				s.Parked = hub.Parking{}
			}
		})},
	{"skip-ends-pause", "pause-holds", "takes a pause for any other parking, which a skip ends",
		afterUpdate(skip, func(was hub.Subscription, s *hub.Subscription) {
			if s.Cursor != was.Cursor {
				s.Parked = hub.Parking{}
			}
		})},
	{"paused-ack-leaves-lease", "pause-holds", "does not renew the lease with an ack during a pause",
		afterUpdate(ack, func(was hub.Subscription, s *hub.Subscription) {
			if was.Parked.Reason == "paused" && s.Lease.Until.After(was.Lease.Until) {
				s.Lease = was.Lease
			}
		})},
	{"pause-expires", "pause-holds", "ends a pause after 30 days", func(r *rig) {
		r.use(before(anySubRoute, func(x *exchange) {
			if s := x.storedSub(); s.Parked.Reason == "paused" && r.now().Sub(s.Parked.At) > 30*24*time.Hour {
				x.amendSub(func(s *hub.Subscription) { s.Parked = hub.Parking{} })
			}
		}))
	}},
}

func ignoringPause(s *hub.Subscription, change subChange) error {
	parked := s.Parked
	if parked.Reason != "paused" {
		return change(s)
	}
	s.Parked = hub.Parking{}
	err := change(s)
	s.Parked = parked
	return err
}

var resolveFaults = []variant{
	{"resolves-earlier-too", "letter-resolved", "resolves every dead letter up to the one named",
		alsoResolves(func(named, other hub.Event) bool { return other.Seq < named.Seq })},
	{"resolves-by-event-id", "letter-resolved", "finds a dead letter by its event's id, without the source",
		alsoResolves(func(named, other hub.Event) bool { return other.ID == named.ID })},
	{"resolve-only-answers", "letter-resolved", "answers 204 and keeps the dead letter",
		afterUpdate(resolve, func(was hub.Subscription, s *hub.Subscription) { s.Resolved = was.Resolved })},
	{"resolve-again-404", "letter-resolved-again", "answers 404 where the position is no dead letter's",
		intercept(resolve, func(x *exchange) *answer {
			entries := x.storedSub().Entries
			a := x.forward()
			if a.ok() && x.storedSub().Entries == entries {
				return refusal(http.StatusNotFound, "not_found")
			}
			return a
		})},
}

func alsoResolves(selects func(named, other hub.Event) bool) func(*rig) {
	return intercept(resolve, func(x *exchange) *answer {
		seq, _ := seqOf(x.param("cursor"))
		letters, _ := x.rig.config.Store.DeadLetters(x.Context(), x.id(), 0, 100)
		named := slices.IndexFunc(letters, func(letter hub.DeadLetter) bool { return letter.Event.Seq == seq })
		a := x.forward()
		if named < 0 || !a.ok() {
			return a
		}
		x.amendSub(func(s *hub.Subscription) {
			for i, letter := range letters {
				if i != named && selects(letters[named].Event, letter.Event) {
					s.Resolved = append(s.Resolved, letter.Event.Seq)
				}
			}
		})
		return a
	})
}
