package mcpserver

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wakespec/wakespec/internal/mcpevents"
)

const (
	eventName = "wake.due"
	pollEvery = 2 * time.Second
	// Callbacks live in memory, so the longest lifetime is also the longest silence after a restart.
	shortestLifetime, longestLifetime = time.Second, 10 * time.Minute
)

var definition = mcpevents.Definition{
	Name: eventName,
	Description: "Events are waiting, and the subscription's limits allow a wake. " +
		"One of these stands for any number of events: read them with the tool wake_pending.",
	Delivery:    []string{"poll", "webhook"},
	InputSchema: json.RawMessage(`{"type": "object", "additionalProperties": false}`),
	PayloadSchema: json.RawMessage(`{"type": "object", "required": ["subscription", "pending"], "properties": {
		"subscription": {"type": "string"}, "pending": {"type": "integer", "minimum": 1}}}`),
}

// callbackParams are those of events/subscribe and events/unsubscribe.
type callbackParams struct {
	mcp.ParamsBase
	mcpevents.Selection
	Delivery struct {
		Mode   string `json:"mode"`
		URL    string `json:"url"`
		Secret string `json:"secret"`
	} `json:"delivery"`
	TTLMs *float64 `json:"ttlMs"`
}

type subscribeResult struct {
	mcpevents.Result
	ID            string    `json:"id"`
	RefreshBefore time.Time `json:"refreshBefore"`
	Cursor        *string   `json:"cursor"`
	Truncated     bool      `json:"truncated"`
}

// details are the data of an error, by which a program tells its causes apart.
type details struct {
	Kind    string `json:"kind,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Feature string `json:"feature,omitempty"`
	Value   string `json:"value,omitempty"`
	Limit   string `json:"limit,omitempty"`
	Max     int    `json:"max,omitempty"`
}

func (d details) errorf(code int64, format string, args ...any) *jsonrpc.Error {
	data, _ := json.Marshal(d)
	return &jsonrpc.Error{Code: code, Message: fmt.Sprintf(format, args...), Data: data}
}

func invalidParams(message string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: message}
}

func hubError(err error) *jsonrpc.Error {
	if Refused(err) {
		return details{Reason: "Access revoked"}.errorf(mcpevents.Forbidden,
			"the subscription is gone, or this server's token is not good for it: %v", err)
	}
	return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the hub gave no wake: " + err.Error()}
}

func (s *Server) addEvents() error {
	return errors.Join(
		addMethod(s, mcpevents.List, s.list),
		addMethod(s, mcpevents.Poll, s.poll),
		addMethod(s, mcpevents.Subscribe, s.subscribe),
		addMethod(s, mcpevents.Unsubscribe, s.unsubscribe))
}

// addMethod reads missing parameters as empty ones.
func addMethod[T any, P interface {
	*T
	mcp.Params
}, R mcp.Result](s *Server, name string, handle func(context.Context, P) (R, error)) error {
	return mcp.AddReceivingCustomMethod(s.mcp, name, func(ctx context.Context, _ *mcp.ServerSession, p P) (R, error) {
		if p == nil {
			p = new(T)
		}
		return handle(ctx, p)
	})
}

func (s *Server) list(context.Context, *mcpevents.ListParams) (*mcpevents.ListResult, error) {
	return &mcpevents.ListResult{Result: mcpevents.Complete(), Events: []mcpevents.Definition{definition}}, nil
}

// poll gives no cursor, because there is nothing to replay: the hub wakes again for as long as events are pending.
func (s *Server) poll(ctx context.Context, p *mcpevents.PollParams) (*mcpevents.PollResult, error) {
	if err := checkSelection(p.Selection); err != nil {
		return nil, err
	}
	w, err := s.mailbox.take(ctx, 0)
	if err != nil {
		return nil, hubError(err)
	}
	result := &mcpevents.PollResult{
		Result: mcpevents.Complete(), Events: []mcpevents.Occurrence{},
		NextPollMs: new(float64(pollEvery.Milliseconds())),
	}
	if w != nil {
		result.Events = append(result.Events, w.event)
		s.config.Log.Info("woke a client that polls", "wake", w.event.EventID, "pending", w.ping.Pending)
	}
	return result, nil
}

func (s *Server) subscribe(ctx context.Context, p *callbackParams) (*subscribeResult, error) {
	if err := checkSelection(p.Selection); err != nil {
		return nil, err
	}
	if mode := p.Delivery.Mode; mode != "webhook" && mode != "" {
		return nil, details{Feature: "deliveryMode", Value: mode}.errorf(mcpevents.Unsupported,
			"delivery.mode must be webhook")
	}
	to, err := newCallback(p.Delivery.URL, p.Delivery.Secret, s.config)
	if err != nil {
		return nil, err
	}
	// An outage of the hub is no reason to let a callback expire, nor to keep its client waiting.
	look, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	if _, err := s.config.Hub.Subscription(look, s.config.Subscription); Refused(err) {
		return nil, hubError(err)
	}
	expires, err := s.callbacks.add(ctx, to, lifetime(p.TTLMs))
	if err != nil {
		return nil, err
	}
	return &subscribeResult{Result: mcpevents.Complete(), ID: to.id, RefreshBefore: expires.UTC()}, nil
}

func lifetime(askedMs *float64) time.Duration {
	if askedMs == nil || *askedMs > float64(longestLifetime.Milliseconds()) {
		return longestLifetime
	}
	return time.Duration(max(*askedMs, float64(shortestLifetime.Milliseconds()))) * time.Millisecond
}

func (s *Server) unsubscribe(_ context.Context, p *callbackParams) (*mcpevents.Result, error) {
	if err := checkSelection(p.Selection); err != nil {
		return nil, err
	}
	if !s.callbacks.remove(func(c callback) bool { return c.url == p.Delivery.URL }) {
		return nil, details{Kind: "subscription"}.errorf(mcpevents.NotFound, "this URL is not subscribed")
	}
	return new(mcpevents.Complete()), nil
}

func checkSelection(selection mcpevents.Selection) error {
	if selection.Name != eventName {
		return details{Kind: "event"}.errorf(mcpevents.NotFound,
			"there is no event %.80q; the only one is %s", selection.Name, eventName)
	}
	var arguments map[string]json.RawMessage
	if len(selection.Arguments) > 0 && json.Unmarshal(selection.Arguments, &arguments) != nil || len(arguments) > 0 {
		return invalidParams(eventName + " takes no arguments: the subscription on the hub has the filter")
	}
	return nil
}

// checkNameHeader refuses an Mcp-Name that differs from the event's name. It lets a request pass that has none,
// because the official Go SDK sends none with a method that it does not know.
func checkNameHeader(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		name, named := selectedName(request.GetParams())
		if extra := request.GetExtra(); named && extra != nil {
			encoded := "=?base64?" + base64.StdEncoding.EncodeToString([]byte(name)) + "?="
			for _, given := range extra.Header.Values("Mcp-Name") {
				if given != name && given != encoded {
					const message = "Mcp-Name differs from params.name"
					return nil, &jsonrpc.Error{Code: mcp.CodeHeaderMismatch, Message: message}
				}
			}
		}
		return next(ctx, method, request)
	}
}

func selectedName(params mcp.Params) (string, bool) {
	if p, ok := params.(*mcpevents.PollParams); ok && p != nil {
		return p.Name, true
	}
	if p, ok := params.(*callbackParams); ok && p != nil {
		return p.Name, true
	}
	return "", false
}
