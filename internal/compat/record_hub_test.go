package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

// made has what later requests need from an answer.
type made struct {
	ID, Token, Wake string
	Seq             client.Cursor
}

// must makes a request as the operator, and requires that it succeeds.
func (h *testHub) must(request, body string) made {
	h.t.Helper()
	return h.mustAs(operatorToken, request, body)
}

func (h *testHub) mustAs(token, request, body string) made {
	h.t.Helper()
	status, answer := h.send(token, request, body)
	if status >= http.StatusMultipleChoices {
		h.t.Fatalf("%s answered %d: %s", request, status, answer)
	}
	if answer == "" {
		return made{}
	}
	return decode[made](h.t, answer)
}

// contents is what fill has put into a hub.
type contents struct {
	subscriptions                        map[string]made
	emitter, subscriber, revokedOwner    made
	orders                               []made
	leasedWake, reportedWake, silentWake string
}

func (c contents) path(subscription string) string {
	return "/subscriptions/" + c.subscriptions[subscription].ID
}

const sampleName = "orders <ü>"

func order(n int) string {
	return fmt.Sprintf(`{"id": "order-%d", "source": "shop", "type": "order.placed", "subject": "orders/%[1]d",
		"traceparent": "sample", "data": {"amount": %[1]d, "note": "<ü\u0000>"}}`, n)
}

// fill gives a hub something of every kind that it stores.
func fill(h *testHub, folder string) contents {
	h.clock.ahead.Store(int64(-30 * 24 * time.Hour))
	h.must("POST /events", `{"id": "old", "type": "old.news"}`)
	h.clock.ahead.Store(0)
	check(h.t, h.store.Trim(h.t.Context(), sampleTime.Add(-time.Hour)))

	c := contents{
		subscriptions: map[string]made{},
		emitter:       h.must("POST /keys", `{"role": "emitter", "source": "shop", "types": ["order.*"]}`),
		subscriber:    h.must("POST /keys", `{"role": "subscriber", "types": ["order.*"], "sources": ["shop"]}`),
		revokedOwner:  h.must("POST /keys", `{"role": "subscriber"}`),
	}
	const orders = `"filter": {"types": ["order.*"], "sources": ["shop"]}`
	for _, s := range []struct{ name, owner, settings string }{
		{"unacked", operatorToken, orders},
		{"parked", operatorToken, orders + `, "park_after": 1`},
		{"spent", operatorToken, orders + `, "budget": {"wakes": 1, "per_s": 3600}`},
		{"leased", operatorToken, orders + `, "lease_s": 600, "budget": null`},
		{"paced", operatorToken, orders + `, "min_interval_s": 600`},
		{"batching", operatorToken, orders + `, "batch_window_s": 600`},
		{"skipping", operatorToken, orders},
		{"paused", operatorToken, orders},
		{"storied", operatorToken, orders + `, "name": "storied"`},
		{"named", c.subscriber.Token, orders + `, "name": "` + sampleName + `"`},
		{"owned", c.subscriber.Token, orders},
		{"revoked", c.revokedOwner.Token, orders},
		{"filtered", operatorToken, `"filter": {"subjects": ["orders/*"],
			"where": [{"path": "/data/amount", "op": "gt", "value": 1}],
			"schema": {"properties": {"amount": {"maximum": 2}}}}`},
		{"pushing", operatorToken, `"filter": {"types": ["alarm.*"]}, "delivery": {"mode": "webhook",
			"url": "` + webhookURL + `", "secret": "` + webhookSecret + `", "retry_s": 900, "max_attempts": 5}`},
	} {
		c.subscriptions[s.name] = h.mustAs(s.owner, "POST /subscriptions", "{"+s.settings+"}")
	}
	for n := 1; n <= 3; n++ {
		c.orders = append(c.orders, h.mustAs(c.emitter.Token, "POST /events", order(n)))
	}

	h.must("GET "+c.path("unacked")+"/events?limit=2", "")
	h.must("POST "+c.path("unacked")+"/ack", fmt.Sprintf(`{"cursor": %q}`, c.orders[0].Seq))
	h.must("POST "+c.path("skipping")+"/skip", fmt.Sprintf(`{"cursor": %q, "reason": "unreadable"}`, c.orders[0].Seq))
	for _, name := range []string{"parked", "parked", "spent", "paced"} {
		h.must("GET "+c.path(name)+"/wait?timeout=0", "")
	}
	c.leasedWake = h.must("GET "+c.path("leased")+"/wait?timeout=0", "").Wake
	h.must("DELETE /keys/"+c.revokedOwner.ID, "")
	h.must("POST "+c.path("paused")+"/pause", "")
	c.reportedWake, c.silentWake = fillHistory(h, c)
	recordFailedPush(h, c.subscriptions["pushing"].ID, folder)
	recordSoak(h, folder)
	return c
}

// fillHistory gives a subscription an entry of every kind, a dead letter, and another that was resolved.
func fillHistory(h *testHub, c contents) (reportedWake, silentWake string) {
	path, own := c.path("storied"), c.subscriptions["storied"].Token
	reportedWake = h.mustAs(own, "GET "+path+"/wait?timeout=0", "").Wake
	h.mustAs(own, "GET "+path+"/events", "")
	h.mustAs(own, "POST "+path+"/ack", fmt.Sprintf(`{"cursor": %q}`, c.orders[0].Seq))
	h.mustAs(own, "POST "+path+"/outcome", outcome(reportedWake))
	silentWake = h.mustAs(own, "GET "+path+"/wait?timeout=0", "").Wake
	for _, order := range c.orders[1:] {
		h.must("POST "+path+"/skip", fmt.Sprintf(`{"cursor": %q, "reason": "too large"}`, order.Seq))
	}
	h.must("DELETE "+path+"/dead-letters?cursor="+string(c.orders[1].Seq), "")
	h.must("POST "+path+"/pause", "")
	h.must("POST "+path+"/resume", "")
	h.must("PATCH "+path, `{"park_after": 9}`)
	c.subscriptions["storied"] = made{ID: c.subscriptions["storied"].ID, Token: h.must("POST "+path+"/token", "").Token}
	return reportedWake, silentWake
}

func outcome(wake string) string {
	return fmt.Sprintf(`{"wake": %q, "status": "done", "cost_usd": 0.04, "note": "<ü>"}`, wake)
}

func recordFailedPush(h *testHub, subscription, folder string) {
	h.must("POST /events", `{"id": "alarm-1", "type": "alarm.raised", "data_base64": "AAEC"}`)
	g := NewWithT(h.t)
	var failed push
	g.Eventually(h.pushes, patience).Should(Receive(&failed))
	g.Eventually(h.store.Subscription, patience).WithArguments(h.t.Context(), subscription).
		Should(HaveField("Retry.Failures", 1))
	write(h.t, filepath.Join(folder, "ping.json"), string(failed.body)+"\n")
}

// recordAnswers asks a hub that has just opened the sample for all that it should remember.
func recordAnswers(h *testHub, c contents, folder string) {
	var lines []string
	ask := func(shows string, want int, token, request, body string) {
		status, answer := h.send(token, request, body)
		if status != want {
			h.t.Fatalf("%s: %s answered %d, not %d: %s", shows, request, status, want, answer)
		}
		e := exchange{Shows: shows, Request: request, Token: token, Body: json.RawMessage(body), Status: status}
		e.Answer = json.RawMessage(answer)
		if strings.HasPrefix(answer, "{") {
			members := decode[map[string]any](h.t, answer)
			delete(members, "error") // may be reworded
			delete(members, "wake")  // is new each time
			e.Answer = json.RawMessage(encode(h.t, members))
		}
		lines = append(lines, encode(h.t, e))
	}
	const operator = operatorToken
	ack := func(order made) string { return fmt.Sprintf(`{"cursor": %q}`, order.Seq) }

	ask("events are whole", 200, operator, "GET /events?types=order.*,alarm.*", "")
	ask("dropped events leave no silent gap", 410, operator, "GET /events?after=0", "")
	ask("a repeat is known", 200, c.emitter.Token, "POST /events", order(2))
	ask("an emitter keeps its limits", 403, c.emitter.Token, "POST /events", `{"type": "other.news"}`)
	ask("keys are whole", 200, operator, "GET /keys", "")
	ask("a key owns its subscription", 200, c.subscriber.Token, "GET /subscriptions", "")
	ask("a revoked key stays revoked", 401, c.revokedOwner.Token, "GET /subscriptions", "")
	for _, name := range slices.Sorted(maps.Keys(c.subscriptions)) {
		token := c.subscriptions[name].Token
		if name == "revoked" {
			ask("a revoked key's subscription has no token", 401, token, "GET "+c.path(name), "")
			token = operator
		}
		ask("the "+name+" subscription is whole", 200, token, "GET "+c.path(name), "")
	}
	ask("a filter still applies", 200, operator, "GET "+c.path("filtered")+"/events", "")
	ask("dead letters are whole", 200, operator, "GET "+c.path("skipping")+"/dead-letters", "")
	ask("an unread event cannot be acked", 409, operator, "POST "+c.path("unacked")+"/ack", ack(c.orders[2]))
	ask("a delivered event can be acked", 200, operator, "POST "+c.path("unacked")+"/ack", ack(c.orders[1]))

	named := `{"name": "` + sampleName + `", "filter": {"types": ["order.*"], "sources": ["shop"]}}`
	ask("a name finds its subscription", 200, c.subscriber.Token, "POST /subscriptions", named)
	ask("a name keeps its filter", 409, operator, "POST /subscriptions", `{"name": "storied"}`)
	ask("a name is looked up", 200, operator, "GET /subscriptions?name=storied", "")
	storied := c.path("storied")
	ask("a resolved dead letter stays away", 200, operator, "GET "+storied+"/dead-letters", "")
	ask("a wake keeps its first outcome", 204, operator, "POST "+storied+"/outcome", outcome(c.reportedWake))
	ask("an earlier wake takes an outcome", 204, operator, "POST "+storied+"/outcome", outcome(c.silentWake))
	ask("the history is whole", 200, operator, "GET "+storied+"/history", "")

	limited := []string{"spent", "leased", "paced", "batching"}
	for _, name := range append(limited, "parked", "paused") {
		ask("the "+name+" subscription is held back", 204, operator, "GET "+c.path(name)+"/wait?timeout=0", "")
	}
	ask("a wake keeps its lease", 204, operator, "POST "+c.path("leased")+"/renew", `{"wake": "`+c.leasedWake+`"}`)
	ask("two hours pass", 204, operator, "POST /_test/clock", `{"advance_s": 7200}`)
	for _, name := range limited {
		ask("the "+name+" subscription wakes again", 200, operator, "GET "+c.path(name)+"/wait?timeout=0", "")
	}
	ask("the log goes on where it ended", 201, c.emitter.Token, "POST /events", order(4))
	writeLines(h.t, filepath.Join(folder, "answers.jsonl"), lines)
}
