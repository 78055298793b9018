package mcpserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

const (
	clientToken   = "token-of-the-mcp-clients"
	operatorToken = "operator-token-of-the-test-hub"
)

// A rig is a hub, a server for one of its subscriptions, and the official SDK's client of that server.
type rig struct {
	*WithT
	t        *testing.T
	clock    *hub.SystemClock
	operator *client.Client
	sub      client.Subscription
	url      string
	session  *mcp.ClientSession
	emitted  int
}

type setup struct {
	client.Settings
	firstVersion, readOnly, guarded bool
}

func newRig(t *testing.T, s setup) *rig {
	t.Parallel()
	r := &rig{WithT: NewWithT(t), t: t, clock: &hub.SystemClock{}}
	r.SetDefaultEventuallyTimeout(time.Minute)
	hubConfig := hub.Config{OperatorToken: operatorToken, Clock: r.clock, TestClock: true}
	if s.firstVersion {
		hubConfig.Store = struct{ hub.Store }{hub.NewMemoryStore(hub.DefaultMemoryBytes)}
	}
	reference, err := hub.New(hubConfig)
	r.Expect(err).To(Succeed())
	t.Cleanup(func() { reference.Close() })
	r.operator, _ = client.New(r.serve(reference), hubConfig.OperatorToken)
	r.sub, err = r.operator.Subscribe(t.Context(), client.NewSubscription{Settings: s.Settings})
	r.Expect(err).To(Succeed())

	config := Config{
		Hub: r.operator.WithToken(r.sub.Token), Subscription: r.sub.ID, MaxDepth: 3,
		AllowPrivateTargets: !s.guarded, Log: slog.New(slog.DiscardHandler),
	}
	if !s.readOnly {
		narrow := client.Key{Role: "emitter", Source: "agent", Types: []string{"a.*"}}
		key, err := r.operator.CreateKey(t.Context(), narrow)
		r.Expect(err).To(Succeed())
		config.AllowAck, config.Emitter = true, r.operator.WithToken(key.Token)
	}
	server, err := New(config)
	r.Expect(err).To(Succeed())
	server.callbacks.firstRetry = time.Millisecond
	server.mailbox.now = r.clock.Now
	t.Cleanup(server.Close)
	r.url = r.serve(server.Handler(clientToken))
	r.session, err = r.connect(clientToken)
	r.Expect(err).To(Succeed())
	t.Cleanup(func() { r.session.Close() })
	return r
}

func (r *rig) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	r.t.Cleanup(server.Close)
	return server.URL
}

type bearer string

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(request)
}

// params and result spell the extension a second time, so that a wrong name in the server's types shows.
type params struct {
	mcp.ParamsBase
	Name      string            `json:"name,omitempty"`
	Arguments map[string]string `json:"arguments,omitempty"`
	Delivery  map[string]string `json:"delivery,omitempty"`
	TTLMs     int               `json:"ttlMs,omitempty"`
}

type result struct {
	mcp.ResultBase
	ResultType    string    `json:"resultType"`
	Events        []message `json:"events"`
	NextPollMs    int       `json:"nextPollMs"`
	ID            string    `json:"id"`
	RefreshBefore time.Time `json:"refreshBefore"`
}

// A message is an event, its definition, or an envelope.
type message struct {
	EventID   string          `json:"eventId"`
	Name      string          `json:"name"`
	Data      json.RawMessage `json:"data"`
	Delivery  []string        `json:"delivery"`
	Type      string          `json:"type"`
	Challenge string          `json:"challenge"`
	Error     *jsonrpc.Error  `json:"error"`
}

func (r *rig) connect(token string) (*mcp.ClientSession, error) {
	c := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	for _, method := range []string{"list", "poll", "subscribe", "unsubscribe"} {
		r.Expect(mcp.AddSendingCustomMethod[*params, *result](c, "events/"+method)).To(Succeed())
	}
	web := &http.Client{Transport: bearer(token)}
	return c.Connect(r.t.Context(), &mcp.StreamableClientTransport{Endpoint: r.url, HTTPClient: web}, nil)
}

func (r *rig) events(method string, p params) (*result, error) {
	return mcp.CallCustomMethod[*params, *result](r.t.Context(), r.session, "events/"+method, &p)
}

func (r *rig) poll() []message {
	r.t.Helper()
	got, err := r.events("poll", params{Name: "wake.due"})
	r.Expect(err).To(Succeed())
	r.Expect(got).To(And(HaveField("ResultType", "complete"), HaveField("NextPollMs", 2000)))
	return got.Events
}

// call returns a tool's text, as an error if the tool failed.
func (r *rig) call(tool, format string, args ...any) (string, error) {
	r.t.Helper()
	arguments := json.RawMessage(fmt.Sprintf(format, args...))
	got, err := r.session.CallTool(r.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return "", err
	}
	text := got.Content[0].(*mcp.TextContent).Text
	if got.IsError {
		return "", errors.New(text)
	}
	return text, nil
}

// emit adds n events, and returns the position of the last.
func (r *rig) emit(n int, data string) (last client.Cursor) {
	for range n {
		r.emitted++
		event := client.Event{ID: fmt.Sprint(r.emitted), Source: "test", Type: "task", Data: json.RawMessage(data)}
		receipt, err := r.operator.Emit(r.t.Context(), event)
		r.Expect(err).To(Succeed())
		last = receipt.Seq
	}
	return last
}

func (r *rig) handleUpTo(seq client.Cursor) {
	r.t.Helper()
	r.Expect(r.call("wake_pending", `{"limit": 1000}`)).To(ContainSubstring(`wake_ack with the seq %q`, seq))
	r.Expect(r.call("wake_ack", `{"seq": %q}`, seq)).To(Equal("Acked. No events are pending."))
}

// advance goes through the hub, which then looks at its held waits.
func (r *rig) advance(by time.Duration) {
	web := http.Client{Transport: bearer(operatorToken)}
	body := strings.NewReader(fmt.Sprintf(`{"advance_s": %g}`, by.Seconds()))
	response, err := web.Post(r.operator.URL()+"/_test/clock", "application/json", body)
	r.Expect(response, err).To(HaveHTTPStatus(http.StatusNoContent))
	response.Body.Close()
}

func (r *rig) outcomes() (statuses []string) {
	history, err := r.operator.History(r.t.Context(), r.sub.ID)
	r.Expect(err).To(Succeed())
	for _, entry := range history {
		if entry.Kind == "outcome" {
			statuses = append(statuses, entry.Status)
		}
	}
	return statuses
}

func failWith(code int64, text string) types.GomegaMatcher {
	return WithTransform(func(err error) string {
		if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok {
			return fmt.Sprintf("%d %s %s", refusal.Code, refusal.Message, refusal.Data)
		}
		return fmt.Sprint(err)
	}, And(HavePrefix("%d ", code), ContainSubstring(text)))
}
