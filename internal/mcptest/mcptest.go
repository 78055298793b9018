// Package mcptest is a stand-in for an MCP server that has events. It shares no type with the bridge that it tests.
package mcptest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Token is the bearer token that the server wants.
const Token = "token-of-the-mcp-stand-in"

// The list has two pages, and the event that can be polled is on the second.
var pages = map[string]string{
	"": `[{"name": "page.sent", "delivery": ["webhook"], "inputSchema": {}}]`,
	"2": `[{"name": "incident.created", "delivery": ["poll"],
		"inputSchema": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}}]`,
}

// Server offers incident.created by poll, two events at a time. A cursor is the number of events before it.
type Server struct {
	URL string

	mu         sync.Mutex
	events     []event
	forgotten  int
	nextPollMs int64
	polls      []Poll
	header     http.Header // of the last request
}

// Poll is what the server saw of one events/poll.
type Poll struct {
	Cursor, Arguments string
	Header            http.Header
}

type event struct {
	EventID   string          `json:"eventId"`
	Name      string          `json:"name"`
	Timestamp string          `json:"timestamp"`
	Data      json.RawMessage `json:"data"`
}

type params struct {
	mcp.ParamsBase
	Cursor    string          `json:"cursor"`
	Arguments json.RawMessage `json:"arguments"`
}

type listResult struct {
	mcp.ResultBase
	Events     json.RawMessage `json:"events"`
	NextCursor string          `json:"nextCursor,omitempty"`
}

type pollResult struct {
	mcp.ResultBase
	Events     []event `json:"events"`
	Cursor     string  `json:"cursor"`
	Truncated  bool    `json:"truncated"`
	HasMore    bool    `json:"hasMore"`
	NextPollMs int64   `json:"nextPollMs"`
}

// Start serves on loopback until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{}
	capabilities := &mcp.ServerCapabilities{}
	capabilities.AddExtension("io.modelcontextprotocol/events", nil)
	server := mcp.NewServer(&mcp.Implementation{Name: "stand-in"}, &mcp.ServerOptions{Capabilities: capabilities})
	if err := mcp.AddReceivingCustomMethod(server, "events/list", list); err != nil {
		t.Fatal(err)
	}
	if err := mcp.AddReceivingCustomMethod(server, "events/poll", s.poll); err != nil {
		t.Fatal(err)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/mcp":
			http.NotFound(w, r)
		case r.Header.Get("Authorization") != "Bearer "+Token:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			s.mu.Lock()
			s.header = r.Header.Clone()
			s.mu.Unlock()
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(web.Close)
	s.URL = web.URL + "/mcp"
	return s
}

func list(_ context.Context, _ *mcp.ServerSession, p *params) (*listResult, error) {
	result := &listResult{Events: json.RawMessage(pages[p.Cursor])}
	if p.Cursor == "" {
		result.NextCursor = "2"
	}
	return result, nil
}

func (s *Server) poll(_ context.Context, _ *mcp.ServerSession, p *params) (*pollResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.polls = append(s.polls, Poll{p.Cursor, string(p.Arguments), s.header})
	asked, err := strconv.Atoi(p.Cursor)
	if err != nil {
		asked = len(s.events)
	}
	from := max(asked, s.forgotten)
	to := min(from+2, len(s.events))
	return &pollResult{
		Events: append([]event{}, s.events[from:to]...), Cursor: strconv.Itoa(to),
		Truncated: from > asked, HasMore: to < len(s.events), NextPollMs: s.nextPollMs,
	}, nil
}

// Add makes an event of each text of JSON. Their ids are evt_1, evt_2 and so on.
func (s *Server) Add(data ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, text := range data {
		id := fmt.Sprint("evt_", len(s.events)+1)
		s.events = append(s.events, event{id, "incident.created", "2026-02-19T15:30:00Z", json.RawMessage(text)})
	}
}

// Forget makes the events so far impossible to replay.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgotten = len(s.events)
}

// Recommend sets nextPollMs, which is 0 at first.
func (s *Server) Recommend(pause time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nextPollMs = pause.Milliseconds()
}

// Polls are all that the server has had.
func (s *Server) Polls() []Poll {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.polls)
}
