package targets

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/internal/delay"
)

// agentRig is the reference echo agent with its seams laid open.
type agentRig struct {
	*agent.Agent
	ctx  context.Context
	ping client.Ping
	// run is the agent's whole run.
	run func(context.Context) error
}

func runAgent(ctx context.Context, apply func(*agentRig)) error {
	r := &agentRig{ctx: ctx}
	if err := json.Unmarshal([]byte(os.Getenv("WAKE_PING")), &r.ping); err != nil {
		return fmt.Errorf("WAKE_PING: %w", err)
	}
	hub, err := client.New(r.ping.Hub, os.Getenv("WAKE_TOKEN"))
	if err != nil {
		return err
	}
	hub.Transport = http.DefaultTransport
	r.Agent = &agent.Agent{Hub: hub, Subscription: r.ping.Subscription, Handle: agent.Echo(os.Stdout), OneByOne: true}
	if target := os.Getenv("WAKE_EFFECT_URL"); target != "" {
		if r.Handle, err = agent.WithEffects(target, r.Handle); err != nil {
			return err
		}
	}
	r.run = r.Run
	apply(r)
	return r.run(ctx)
}

// look gets the subscription; a failure reads as one with nothing pending.
func (r *agentRig) look() client.Subscription {
	sub, _ := r.Hub.Subscription(r.ctx, r.Subscription)
	return sub
}

func (r *agentRig) ack(cursor client.Cursor) error {
	_, err := r.Hub.Ack(r.ctx, r.Subscription, cursor)
	return err
}

// ackPending guesses the position of the last pending event, where cursors are numbers.
func (r *agentRig) ackPending() error {
	sub := r.look()
	if number, notNumber := strconv.Atoi(string(sub.Cursor)); notNumber == nil && sub.Pending > 0 {
		return r.ack(client.Cursor(strconv.Itoa(number + sub.Pending)))
	}
	return nil
}

var numericCursor = regexp.MustCompile(`"cursor":"([1-9][0-9]*)"`)

func agentVariants() []variant {
	var made []variant
	add := func(name, rule, summary string, apply func(*agentRig)) {
		made = append(made, variant{describe(roleAgent, name, rule, summary), func(ctx context.Context) error { return runAgent(ctx, apply) }})
	}

	add("never-acks", "works", "handles events and acks none", func(r *agentRig) { swallow(r.Hub, "/ack") })
	add("anonymous", "sends-token", "sends no token", func(r *agentRig) { dropToken(r.Hub) })
	add("reads-log", "sends-token", "reads the whole log, which only the operator may", readLog)
	add("reads-from-ping", "hub-cursor", "reads from the ping's cursor", readFromPing)
	add("reads-log-from-stale-ping", "hub-cursor", "goes back to the log for a ping whose cursor is not the hub's", func(r *agentRig) {
		if sub := r.look(); sub.Pending > 0 && sub.Cursor != r.ping.Cursor {
			readLog(r)
			readFromPing(r)
		}
	})
	add("unencoded-query", "opaque-cursors", "pastes a cursor into a query as it is", func(r *agentRig) {
		onRequest(r.Hub, "/events", func(req *http.Request, next roundTrip) (*http.Response, error) {
			req.URL.RawQuery, _ = url.QueryUnescape(req.URL.RawQuery)
			return next(req)
		})
	})
	add("numeric-ack", "opaque-cursors", "sends a cursor that looks like a number as one", func(r *agentRig) {
		onRequest(r.Hub, "/ack", func(req *http.Request, next roundTrip) (*http.Response, error) {
			body := numericCursor.ReplaceAll(peek(&req.Body), []byte(`"cursor":$1`))
			req.Body, req.GetBody, req.ContentLength = bodyOf(body), nil, int64(len(body))
			return next(req)
		})
	})
	add("one-page", "short-pages", "takes an empty page for the end", func(r *agentRig) {
		onAnswer(r.Hub, "/events", func(resp *http.Response) {
			resp.Body = bodyOf(bytes.Replace(peek(&resp.Body), []byte(`"has_more":true`), []byte(`"has_more":false`), 1))
		})
	})
	add("acks-ping", "acks-read", "first acks the ping's cursor", func(r *agentRig) {
		if r.look().Pending > 0 {
			_ = r.ack(r.ping.Cursor)
		}
	})
	add("acks-the-rest", "acks-read", "ends by acking whatever is still pending", func(r *agentRig) {
		r.run = func(ctx context.Context) error {
			return errors.Join(r.Run(ctx), r.ackPending())
		}
	})
	add("acks-past-failed-read", "acks-read", "gets past a failed read by acking what is pending", func(r *agentRig) {
		onAnswer(r.Hub, "/events", func(resp *http.Response) {
			if resp.StatusCode >= http.StatusInternalServerError {
				_ = r.ackPending()
			}
		})
	})
	add("acks-when-idle", "idle", "acks its cursor again when nothing is pending", func(r *agentRig) {
		if sub := r.look(); sub.Pending == 0 {
			_ = r.ack(sub.Cursor)
		}
	})
	add("follows-redirects", "no-redirect", "follows a redirect to any host", func(r *agentRig) {
		followRedirects(r.Hub, "")
	})
	add("follows-redirect-of-ack", "no-redirect", "follows a redirect when it acks", func(r *agentRig) {
		followRedirects(r.Hub, "/ack")
	})
	add("acks-in-bulk", "acks-each", "acks a whole batch at once", func(r *agentRig) { r.OneByOne = false })

	add("one-per-run", "", "is slow, takes one event in each run, and exits with a failure all the same", func(r *agentRig) {
		r.Batch = 1
		r.run = func(ctx context.Context) error {
			delay.Sleep(ctx, 300*time.Millisecond)
			return errors.Join(r.Run(ctx), errors.New("one event is enough"))
		}
	})
	add("page-by-page", "", "reads one page in each run, with no cursor, acks each event twice and then the page's cursor", func(r *agentRig) {
		r.run = r.workOnePage
	})
	return made
}

func readLog(r *agentRig) {
	onRequest(r.Hub, "/subscriptions/"+r.Subscription+"/events", func(*http.Request, roundTrip) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusNotFound, Body: bodyOf(nil)}, nil
	})
}

func readFromPing(r *agentRig) {
	onAnswer(r.Hub, "/subscriptions/"+r.Subscription, func(resp *http.Response) {
		var sub client.Subscription
		if json.Unmarshal(peek(&resp.Body), &sub) == nil {
			sub.Cursor = r.ping.Cursor
			body, _ := json.Marshal(sub)
			resp.Body = bodyOf(body)
		}
	})
}

func (r *agentRig) workOnePage(ctx context.Context) error {
	page, err := r.Hub.Pending(ctx, r.Subscription, client.Query{})
	if err != nil || len(page.Events) == 0 && !page.HasMore {
		return err
	}
	for _, event := range page.Events {
		task := agent.Task{IdempotencyKey: agent.IdempotencyKey(r.Subscription, event, "0", "handle", 0), Event: event}
		if err := r.Handle(ctx, []agent.Task{task}); err != nil {
			return err
		}
		if err := errors.Join(r.ack(event.Seq), r.ack(event.Seq)); err != nil {
			return err
		}
	}
	return r.ack(page.Cursor)
}
