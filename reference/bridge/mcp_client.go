package bridge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wakespec/wakespec/internal/mcpevents"
	"github.com/wakespec/wakespec/internal/version"
)

const (
	mcpBatchSize    = 100
	maxMCPListPages = 100
)

// An mcpError is a poll that failed. Its text has neither the token nor the URL, which may hold a secret.
type mcpError struct {
	text       string
	cause      error
	refused    bool // the same request would fail again
	retryAfter time.Duration
}

func (e *mcpError) Error() string { return e.text }
func (e *mcpError) Unwrap() error { return e.cause }

func mcpRefusal(format string, args ...any) *mcpError {
	return &mcpError{text: fmt.Sprintf(format, args...), refused: true}
}

// An mcpClient polls one event. After a failure it connects again, since the server may have changed.
type mcpClient struct {
	url, event string
	arguments  map[string]any
	client     *mcp.Client
	transport  *mcpTransport
	session    *mcp.ClientSession
	hasPolled  bool
}

func newMCPClient(m MCP) (*mcpClient, error) {
	if _, err := parseHTTPURL("the MCP server's URL", m.URL); err != nil {
		return nil, err
	}
	if strings.ContainsFunc(m.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the MCP server's token must be visible ASCII characters with no space")
	}
	capabilities := &mcp.ClientCapabilities{}
	capabilities.AddExtension(mcpevents.Extension, nil)
	self := &mcp.Implementation{Name: "wakespec-bridge", Version: version.Release}
	arguments, err := m.arguments()
	c := &mcpClient{
		url: m.URL, event: m.Event, arguments: arguments,
		client:    mcp.NewClient(self, &mcp.ClientOptions{Capabilities: capabilities}),
		transport: &mcpTransport{token: m.Token},
	}
	return c, errors.Join(err,
		mcp.AddSendingCustomMethod[*mcpevents.ListParams, *mcpevents.ListResult](c.client, mcpevents.List),
		mcp.AddSendingCustomMethod[*mcpevents.PollParams, *mcpevents.PollResult](c.client, mcpevents.Poll))
}

func (c *mcpClient) close() {
	if c.session != nil {
		_ = c.session.Close()
	}
	c.session = nil
}

func (c *mcpClient) poll(ctx context.Context, cursor *string) (*mcpevents.PollResult, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	c.transport.failure.Store(nil)
	result, err := c.connectAndPoll(ctx, cursor)
	if err != nil {
		defer c.close()
		return nil, c.explain(err)
	}
	c.hasPolled = true
	return result, nil
}

func (c *mcpClient) connectAndPoll(ctx context.Context, cursor *string) (*mcpevents.PollResult, error) {
	if c.session == nil {
		if err := c.connect(ctx); err != nil {
			return nil, err
		}
	}
	params := &mcpevents.PollParams{
		Selection: mcpevents.Selection{Name: c.event, Arguments: toJSON(c.arguments)},
		Cursor:    cursor, MaxEvents: mcpBatchSize,
	}
	result, err := mcp.CallCustomMethod[*mcpevents.PollParams, *mcpevents.PollResult](
		ctx, c.session, mcpevents.Poll, params)
	if err == nil && result.Events == nil && result.Cursor == nil && cursor != nil {
		// To read this as "start from now" would lose the events since the cursor.
		return nil, errors.New("its answer has neither events nor a cursor")
	}
	return result, err
}

func (c *mcpClient) connect(ctx context.Context) (err error) {
	c.session, err = c.client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: c.url, HTTPClient: &http.Client{Transport: c.transport}, DisableStandaloneSSE: true, MaxRetries: -1,
	}, nil)
	if err != nil {
		return err
	}
	offers := c.session.InitializeResult().Capabilities
	if offers == nil || offers.Extensions[mcpevents.Extension] == nil {
		return mcpRefusal("the MCP server has no events: it does not offer the extension %s", mcpevents.Extension)
	}
	definition, err := c.findEvent(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(definition.Delivery, "poll") {
		return mcpRefusal("the MCP server's event %q cannot be polled; it is delivered by: %s",
			c.event, strings.Join(definition.Delivery, ", "))
	}
	header, err := routingHeaders(definition, c.arguments)
	c.transport.routing.Store(&header)
	return err
}

func (c *mcpClient) findEvent(ctx context.Context) (mcpevents.Definition, error) {
	var names []string
	cursor := ""
	for range maxMCPListPages {
		page, err := mcp.CallCustomMethod[*mcpevents.ListParams, *mcpevents.ListResult](
			ctx, c.session, mcpevents.List, &mcpevents.ListParams{Cursor: cursor})
		if err != nil {
			return mcpevents.Definition{}, err
		}
		for _, definition := range page.Events {
			if definition.Name == c.event {
				return definition, nil
			}
			if len(names) < maxTextBytes { // more could not be shown
				names = append(names, excerpt(definition.Name))
			}
		}
		if cursor = page.NextCursor; cursor == "" {
			return mcpevents.Definition{}, mcpRefusal("the MCP server has no event %q; it has %q", c.event, names)
		}
	}
	return mcpevents.Definition{}, mcpRefusal("the MCP server has no event %q in the first %d pages of its list",
		c.event, maxMCPListPages)
}

// explain prefers what the transport saw, because the SDK keeps only the text of an HTTP status.
func (c *mcpClient) explain(err error) *mcpError {
	failure := &mcpError{text: "could not poll the MCP server: " + err.Error()}
	if seen := c.transport.failure.Load(); seen != nil {
		*failure = *seen
	} else if own, ok := errors.AsType[*mcpError](err); ok {
		*failure = *own
	}
	lasting := []int64{
		jsonrpc.CodeInvalidParams, jsonrpc.CodeMethodNotFound,
		mcpevents.NotFound, mcpevents.Forbidden, mcpevents.Unsupported,
	}
	if answer, ok := errors.AsType[*jsonrpc.Error](err); ok && slices.Contains(lasting, answer.Code) {
		failure = mcpRefusal("the MCP server refuses the poll of %q (%d): %s %s",
			c.event, answer.Code, answer.Message, answer.Data)
	}
	for _, secret := range []string{c.transport.token, c.url} {
		if secret != "" {
			failure.text = strings.ReplaceAll(failure.text, secret, "[hidden]")
		}
	}
	failure.text = excerpt(failure.text)
	return failure
}
