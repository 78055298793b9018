package bench

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// hub is a server under test. Its methods are for one goroutine; to work in parallel, each takes a conn of its own.
type hub struct {
	role, url, runID string
	address, prefix  string
	secure           bool
	header           string
	secrets          []string
	// client sets up and cleans up. What is timed goes over a conn: this one, unless many are needed.
	client *client.Client
	conn   *conn

	implementation   string
	economics        bool
	subscriptionRead bool

	lastID, added atomic.Int64
}

func newHub(role string, e suite.Hub, runID string) (*hub, error) {
	u, err := url.Parse(strings.TrimSpace(e.URL))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.RawQuery != "" {
		return nil, fmt.Errorf("the %s URL must look like http://host:port/prefix, with no query", role)
	}
	h := &hub{role: role, runID: runID, prefix: strings.TrimRight(u.EscapedPath(), "/"), secure: u.Scheme == "https"}
	h.url = u.Scheme + "://" + u.Host + h.prefix
	h.conn = &conn{hub: h}
	h.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
	env := check.HubEnv{URL: h.url}
	if h.secure {
		h.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))
		env.CACert, env.ClientCert, env.ClientKey = e.CACert, e.ClientCert, e.ClientKey
	}
	header := http.Header{"Host": {u.Host}, "User-Agent": {"wakespec-bench/" + version.Release}}
	for name, values := range e.Headers {
		header[http.CanonicalHeaderKey(name)] = values
		h.secrets = append(h.secrets, values...)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		encoded := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		header.Set("Authorization", "Basic "+encoded)
		h.secrets = append(h.secrets, password, encoded)
	}
	if token := strings.TrimSpace(e.Token); token != "" {
		header.Set("Authorization", "Bearer "+token)
		h.secrets = append(h.secrets, token)
	}
	env.Headers = header
	connections, err := transport.New(env)
	if err != nil {
		return nil, err
	}
	connections.HTTP.Proxy = nil // a conn uses none either
	h.client = client.New(connections, requestTimeout)
	h.client.MaxPause = 0 // a hub that throttles cannot be measured
	var lines strings.Builder
	err = header.Write(&lines)
	h.header = lines.String()
	return h, err
}

func (h *hub) redact(text string) string {
	for _, secret := range h.secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

func (h *hub) request(method, path, body string) []byte {
	request := fmt.Appendf(nil, "%s %s%s HTTP/1.1\r\n%s", method, h.prefix, path, h.header)
	if body != "" {
		request = fmt.Appendf(request, "Content-Type: application/json\r\nContent-Length: %d\r\n", len(body))
	}
	return fmt.Appendf(request, "\r\n%s", body)
}

func (h *hub) get(path string) []byte { return h.request(http.MethodGet, path, "") }

func (h *hub) eventType(name string) string { return "bench." + h.runID + "." + name }

// ask sends a request that is not timed.
func (h *hub) ask(ctx context.Context, method, path string, body []byte) (answer, error) {
	e, err := h.client.Call(ctx, method, path, body)
	a := answer{hub: h, request: []byte(method + " " + h.prefix + path), status: e.Status, body: e.ResponseBody}
	switch {
	case e.Status != 0:
		return a, nil
	case e.Written:
		return a, a.failed(err)
	}
	return a, err
}

// probe finds out what the hub offers, and that it accepts the token.
func (h *hub) probe(ctx context.Context) error {
	a, err := h.ask(ctx, http.MethodGet, "/info", nil)
	if err != nil {
		return err
	}
	var info struct {
		Implementation struct{ Name, Version string }
		Profiles       []string
	}
	if a.status == http.StatusOK && json.Unmarshal(a.body, &info) == nil {
		name := strings.TrimSpace(info.Implementation.Name + " " + info.Implementation.Version)
		h.implementation = textsafe.Line(textsafe.Cut(h.redact(name), 100))
		h.economics = slices.Contains(info.Profiles, "economics")
	}
	sub, err := h.subscribe(ctx, h.eventType("probe"), "head")
	if err != nil {
		return err
	}
	a, err = h.ask(ctx, http.MethodGet, sub.path+"/events?limit=1", nil)
	h.subscriptionRead = a.status != http.StatusNotFound && a.status != http.StatusMethodNotAllowed
	return err
}

type subscription struct {
	ID        string
	Cursor    check.Cursor
	path      string
	eventType string
	acks      int
}

func (h *hub) subscribe(ctx context.Context, eventType, from string) (*subscription, error) {
	limits := ""
	if h.economics {
		limits = `,"budget":null,"park_after":1000000` // every sample is a wake
	}
	body := fmt.Appendf(nil, `{"filter":{"types":[%q]},"from":%q%s}`, eventType, from, limits)
	a, err := h.ask(ctx, http.MethodPost, "/subscriptions", body)
	if err != nil {
		return nil, err
	}
	sub := &subscription{eventType: eventType}
	if err := a.expect(http.StatusCreated, sub); err != nil {
		return nil, err
	}
	if sub.ID == "" {
		return nil, errors.New("POST /subscriptions: the answer has no id")
	}
	sub.path = client.Subscription{ID: sub.ID}.Path()
	return sub, nil
}

// read fetches the subscription's first count pending events, in as many pages as the hub takes,
// and returns the time spent on the wire.
func (c *conn) read(ctx context.Context, sub *subscription, count int) (time.Duration, error) {
	route, types := sub.path+"/events", []string(nil)
	if !c.hub.subscriptionRead {
		route, types = "/events", []string{sub.eventType}
	}
	var took time.Duration
	after, missing := sub.Cursor, count
	for deadline := time.Now().Add(requestTimeout); time.Now().Before(deadline); {
		var page client.Page
		a, err := c.call(ctx, c.hub.get(route+client.Query(after, missing, types...)), http.StatusOK, &page)
		if err != nil {
			return 0, err
		}
		for _, event := range page.Events {
			if event.Type != sub.eventType {
				return 0, a.wrong("only events of type " + sub.eventType)
			}
		}
		took += a.took
		if missing -= len(page.Events); missing <= 0 {
			return took, nil
		}
		if !page.HasMore || page.Cursor == after {
			break
		}
		after = page.Cursor
	}
	return 0, fmt.Errorf("%s: read only %d of the %d events that are pending",
		requestLine(c.request), count-missing, count)
}

// ack moves the subscription's cursor to seq.
func (c *conn) ack(ctx context.Context, sub *subscription, seq check.Cursor) (time.Duration, error) {
	body, _ := json.Marshal(map[string]check.Cursor{"cursor": seq})
	var moved struct{ Cursor check.Cursor }
	a, err := c.call(ctx, c.hub.request(http.MethodPost, sub.path+"/ack", string(body)), http.StatusOK, &moved)
	if err != nil {
		return 0, err
	}
	if moved.Cursor == "" || moved.Cursor == sub.Cursor {
		return 0, a.wrong("a cursor that has moved")
	}
	sub.Cursor = moved.Cursor
	sub.acks++
	return a.took, nil
}

// deleteSubscriptions works even after an interrupt, and returns how many are left.
func (h *hub) deleteSubscriptions(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	defer h.client.Close()
	h.conn.close()
	h.client.Abort = ctx
	defer func() { h.client.Abort = context.Background() }()
	left := h.client.CleanUp()
	h.client.Adopt(left...) // for the next call to try again, and to count
	return len(left)
}
