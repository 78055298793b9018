package faults

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// secondVersionFaults take freedoms that version 0.1 gave and 0.2 does not.
var secondVersionFaults = []variant{
	{"skips-a-version", "info-versions", "lists only its newest version", editAnswer(getInfo, func(info object) {
		specs := info.list("specs")
		info["specs"] = specs[max(0, len(specs)-1):]
	})},
	{"refuses-null", "null-absent", "refuses an attribute that is null", refusesNulls},
	{"null-as-text", "null-absent", "stores a subject that is null as that word", editRequest(emit, func(event object) {
		if event.has("subject") && event["subject"] == nil {
			event["subject"] = "null"
		}
	})},
	{"null-data-dropped", "data-intact", "drops data that is null, as it does an attribute", editRequest(emit, func(event object) {
		if string(encode(event["data"])) == "null" {
			delete(event, "data")
		}
	})},
	{"pages-by-offset", "list-stable", "finds the next page of subscriptions by counting", pagesByOffset(listSubs)},
	{"keys-by-offset", "list-stable", "finds the next page of keys by counting", pagesByOffset(listKeys)},
	{"blocking-is-stale", "park-blocking-current", "shows as blocking what was the oldest when it parked", staleBlocking},
	{"retry-is-stale", "push-retry-current", "sends a retry with the body of the first attempt", staleRetries},
	{"heeds-late-answer", "push-late-answer", "parks on a 410 from a URL that was replaced", heedsLateAnswer},
	{"heeds-late-success", "push-late-answer", "clears its failures on a 2xx from a URL that was replaced",
		movesOn(func(s *hub.Subscription) { s.Retry.Failures = 0 })},
	{"retries-after-deletion", "push-ends", "tries a failed attempt again although its subscription was deleted",
		retriesIf(func(s hub.Subscription) bool { return s.ID == "" })},
	{"retries-after-revocation", "push-ends", "tries a failed attempt again although its key was deleted",
		retriesIf(func(s hub.Subscription) bool { return s.Parked.Reason == "revoked" })},
}

var oddVersions = []variant{
	{"first-version", "", "is of version 0.1, and takes the freedoms that 0.2 ends", func(r *rig) {
		r.firstVersionOnly()
		for _, freedom := range []func(*rig){refusesNulls, staleBlocking, staleRetries, heedsLateAnswer} {
			r.use(freedom)
		}
	}},
	{"moves-on", "", "pushes to a new URL without waiting for the answer of the replaced one",
		movesOn(func(*hub.Subscription) {})},
	{"own-history", "", "writes entries of its own kinds, an unpark before its ack, and wakes and parkings as the hub's",
		afterUpdate(anyRoute, func(was hub.Subscription, s *hub.Subscription) {
			written := s.Written[min(len(was.Written), len(s.Written)):]
			for i := range written {
				entry := &written[i]
				if entry.Kind == "wake" || entry.Kind == "park" && entry.Reason != "paused" {
					entry.By = "hub"
				}
				if entry.Kind == "unpark" && i > 0 {
					entry.Entry, written[i-1].Entry = written[i-1].Entry, entry.Entry
				}
			}
			if len(written) > 0 && written[0].Kind == "patch" {
				write(s, client.Entry{At: written[0].At, Kind: "audit", By: "hub"})
			}
		})},
	{"times-to-the-second", "", "gives the times of entries and of held wakes in whole seconds", func(r *rig) {
		cut := func(o object, name string) {
			if at, err := time.Parse(time.RFC3339, o.text(name)); err == nil {
				o[name] = at.Format(time.RFC3339)
			}
		}
		r.use(editEntries(func(entry object) { cut(entry, "at") }))
		r.use(editSubs(func(sub object) { cut(sub.child("held"), "until") }))
	}},
}

// firstVersionOnly leaves the hub a store that has only what the first release asked of one.
func (r *rig) firstVersionOnly() {
	r.history = nil
	r.store()
}

func pagesByOffset(on route) func(*rig) {
	return intercept(on, func(x *exchange) *answer {
		const size = 50
		offset, _ := strconv.Atoi(x.param("offset"))
		var all []any
		for {
			a := x.forward()
			rows, _ := decode(a.body).([]any)
			if !a.ok() {
				return a
			}
			if all = append(all, rows...); a.header.Get("Link") == "" {
				break
			}
			x.setParam("after", asObject(rows[len(rows)-1]).text("id"))
		}
		a := reply(http.StatusOK, append([]any{}, all[min(offset, len(all)):min(offset+size, len(all))]...))
		if offset+size < len(all) {
			a.header.Set("Link", fmt.Sprintf(`<?offset=%d>; rel="next"`, offset+size))
		}
		return a
	})
}

func staleBlocking(r *rig) {
	var first notebook[[]any]
	r.use(editSubs(func(sub object) {
		parked := sub.child("parked")
		if parked == nil {
			return
		}
		parking := sub.text("id") + parked.text("at")
		first.change(parking, func(was []any) []any { return append(was, parked["blocking"])[:1] })
		parked["blocking"] = first.get(parking)[0]
	}))
}

func staleRetries(r *rig) {
	var first notebook[string]
	r.editPushedPings(func(body []byte) []byte {
		wake := asObject(decode(body)).text("wake")
		first.change(wake, func(was string) string { return cmp.Or(was, string(body)) })
		return []byte(first.get(wake))
	})
}

var heedsLateAnswer = afterOutcall(attemptCall, func(c *outcall, resp *http.Response) {
	c.rig.amendSub(c.rig.life, c.storedSub().ID, func(s *hub.Subscription) {
		if resp.StatusCode == http.StatusGone && s.Pushing() && s.Webhook.URL != c.URL.String() {
			s.Parked = hub.Parking{Reason: "gone", At: c.rig.now()}
		}
	})
})

// movesOn lets the hub go on to a new URL while its attempt at the old one is still in flight.
func movesOn(onLateSuccess func(*hub.Subscription)) func(*rig) {
	return onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
		was := c.storedSub()
		answered := c.sendAside()
		for c.storedSub().Webhook == was.Webhook {
			select {
			case resp := <-answered:
				return resp, nil
			case <-c.Context().Done():
				return nil, c.Context().Err()
			case <-time.After(5 * time.Millisecond):
			}
		}
		c.rig.workers.Go(func() {
			if late := <-answered; late.StatusCode/100 == 2 {
				c.rig.amendSub(c.rig.life, was.ID, onLateSuccess)
			}
		})
		return nil, context.Canceled
	})
}

// retriesIf sends an attempt that got 500 once more, where its subscription has meanwhile become such a one.
func retriesIf(ended func(hub.Subscription) bool) func(*rig) {
	return onOutcall(attemptCall, func(c *outcall) (*http.Response, error) {
		resp, err := c.send(c.rig.life)
		if err == nil && resp.StatusCode == http.StatusInternalServerError && ended(c.storedSub()) {
			c.sendUnheeded(c.rig.life)
		}
		return resp, err
	})
}
