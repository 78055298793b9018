// Package mcpserver offers one subscription to MCP clients: tools to read and ack its events, and its wakes as
// events of the Events extension. The hub decides on every wake and keeps the cursor, so the server stores nothing.
package mcpserver

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wakespec/wakespec/internal/mcpevents"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	// maxRequestBytes leaves room for an event as large as the reference hub takes.
	maxRequestBytes = 2 << 20
	// requestTimeout bounds the work on one request of a client.
	requestTimeout = 10 * time.Second
)

// Config says what a server offers.
type Config struct {
	Hub          *client.Client
	Subscription string
	AllowAck     bool
	// Emitter, if set, holds the key for wake_emit, whose chains of events end at MaxDepth.
	Emitter  *client.Client
	MaxDepth int
	// AllowPrivateTargets allows callbacks by plain HTTP, and to addresses that are not public.
	AllowPrivateTargets bool
	Log                 *slog.Logger
}

// Server serves any number of clients, which share the subscription.
type Server struct {
	config    Config
	mcp       *mcp.Server
	mailbox   *mailbox
	callbacks *callbacks
	// lastAck is when wake_ack was last called.
	lastAck atomic.Pointer[time.Time]
}

// New returns a server, which has to be closed.
func New(config Config) (*Server, error) {
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}
	capabilities.AddExtension(mcpevents.Extension, nil)
	self := &mcp.Implementation{Name: "wake", Version: version.Release}
	s := &Server{
		config:  config,
		mcp:     mcp.NewServer(self, &mcp.ServerOptions{Capabilities: capabilities}),
		mailbox: newMailbox(config),
	}
	s.callbacks = newCallbacks(config, s.mailbox)
	s.mcp.AddReceivingMiddleware(limitTime, checkNameHeader)
	s.addTools()
	return s, s.addEvents()
}

// Close stops the deliveries to callbacks.
func (s *Server) Close() { s.callbacks.close() }

// ServeStdio serves one client until it closes standard input, or ctx ends.
func (s *Server) ServeStdio(ctx context.Context) error {
	err := s.mcp.Run(ctx, &mcp.StdioTransport{MaxLineLength: maxRequestBytes})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("MCP on standard input: %w", err)
	}
	return nil
}

// Handler serves Streamable HTTP to the clients that have the token.
func (s *Server) Handler(token string) http.Handler {
	handler := mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return s.mcp },
		&mcp.StreamableHTTPOptions{
			Stateless: true, JSONResponse: true, MaxRequestBodyBytes: maxRequestBytes,
			// A proxy in front sends its own Host, and the token already keeps web pages out.
			DisableLocalhostProtection: true,
		})
	wanted := sha256.Sum256([]byte(token))
	verify := func(_ context.Context, given string, _ *http.Request) (*auth.TokenInfo, error) {
		if sum := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(sum[:], wanted[:]) != 1 {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{}, nil
	}
	requireToken := auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	return http.NewCrossOriginProtection().Handler(requireToken(handler))
}

func limitTime(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if method == "subscriptions/listen" { // stays open by design
			return next(ctx, method, request)
		}
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return next(ctx, method, request)
	}
}

// Refused reports that the subscription is gone, or that the token is not good for it.
// A 404 without the protocol's code is a proxy's, whose hub may be back in a moment.
func Refused(err error) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden ||
		refusal.Status == http.StatusNotFound && refusal.Code != "")
}
