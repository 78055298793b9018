// Package mcpevents has the messages of MCP's Events extension that both the server and the bridge use.
// The official SDK does not know them.
package mcpevents

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Extension is the key under which a server advertises events.
const Extension = "io.modelcontextprotocol/events"

// The methods.
const (
	List        = "events/list"
	Poll        = "events/poll"
	Subscribe   = "events/subscribe"
	Unsubscribe = "events/unsubscribe"
)

// The error codes that the extension adds to those of JSON-RPC.
const (
	NotFound              = -32023
	Forbidden             = -32024
	ResourceExhausted     = -32025
	Unsupported           = -32026
	CallbackEndpointError = -32027
)

// Result begins every result.
type Result struct {
	mcp.ResultBase
	ResultType string `json:"resultType"`
}

// Complete is the only kind of result that the extension has.
func Complete() Result { return Result{ResultType: "complete"} }

// ListParams asks for a page of event types.
type ListParams struct {
	mcp.ParamsBase
	Cursor string `json:"cursor,omitempty"`
}

// ListResult is a page of event types.
type ListResult struct {
	Result
	Events     []Definition `json:"events"`
	NextCursor string       `json:"nextCursor,omitempty"`
}

// Definition describes an event type.
type Definition struct {
	Name          string          `json:"name"`
	Description   string          `json:"description,omitempty"`
	Delivery      []string        `json:"delivery"`
	InputSchema   json.RawMessage `json:"inputSchema"`
	PayloadSchema json.RawMessage `json:"payloadSchema"`
}

// Selection says which events a client wants.
type Selection struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// PollParams asks for the events after a cursor, or with none for those from now on.
type PollParams struct {
	mcp.ParamsBase
	Selection
	Cursor    *string `json:"cursor"`
	MaxEvents int     `json:"maxEvents,omitempty"`
}

// PollResult has no cursor if the server cannot replay.
type PollResult struct {
	Result
	Events     []Occurrence `json:"events"`
	Cursor     *string      `json:"cursor"`
	Truncated  bool         `json:"truncated"`
	HasMore    bool         `json:"hasMore"`
	NextPollMs *float64     `json:"nextPollMs,omitempty"`
}

// Occurrence is one event.
type Occurrence struct {
	EventID   string          `json:"eventId"`
	Name      string          `json:"name"`
	Timestamp string          `json:"timestamp"`
	Data      json.RawMessage `json:"data"`
}
