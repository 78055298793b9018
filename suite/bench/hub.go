package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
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
	"github.com/wakespec/wakespec/suite/internal/transport"
)

// hub is a server under test. Its methods use one connection, so they are for one goroutine unless they take a conn.
type hub struct {
	role, url, runID string
	address, prefix  string
	tls              *tls.Config
	header           string
	secrets          []string
	control          *conn

	implementation   string
	economics        bool
	subscriptionRead bool

	subscriptions []string
	lastID, added atomic.Int64
}

func newHub(role string, e suite.Hub, runID string) (*hub, error) {
	u, err := url.Parse(strings.TrimSpace(e.URL))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.RawQuery != "" {
		return nil, fmt.Errorf("the %s URL must look like http://host:port/prefix, with no query", role)
	}
	h := &hub{role: role, runID: runID, prefix: strings.TrimRight(u.EscapedPath(), "/")}
	h.url, h.control = u.Scheme+"://"+u.Host+h.prefix, &conn{hub: h}
	h.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
	if u.Scheme == "https" {
		h.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))
		secure, err := transport.New(check.HubEnv{CACert: e.CACert, ClientCert: e.ClientCert, ClientKey: e.ClientKey})
		if err != nil {
			return nil, err
		}
		h.tls = secure.TLSConfig()
		h.tls.NextProtos = []string{"http/1.1"}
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

// probe finds out what the hub offers, and that it accepts the token.
func (h *hub) probe(ctx context.Context) error {
	a, err := h.control.exchange(ctx, h.get("/info"))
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
	a, err = h.control.exchange(ctx, h.get(sub.path+"/events?limit=1"))
	h.subscriptionRead = a.status != http.StatusNotFound && a.status != http.StatusMethodNotAllowed
	return err
}

// cursor is the text of a cursor, which JSON gives as a string or an integer.
type cursor string

func (c *cursor) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, (*string)(c))
	}
	return json.Unmarshal(data, (*json.Number)(c))
}

type subscription struct {
	ID        string
	Cursor    cursor
	path      string
	eventType string
	acks      int
}

func (h *hub) subscribe(ctx context.Context, eventType, from string) (*subscription, error) {
	limits := ""
	if h.economics {
		limits = `,"budget":null,"park_after":1000000` // every sample is a wake
	}
	body := fmt.Sprintf(`{"filter":{"types":[%q]},"from":%q%s}`, eventType, from, limits)
	sub := &subscription{eventType: eventType}
	if _, err := h.control.call(ctx, h.request(http.MethodPost, "/subscriptions", body), http.StatusCreated, sub); err != nil {
		return nil, err
	}
	if sub.ID == "" {
		return nil, errors.New("POST /subscriptions: the answer has no id")
	}
	sub.path = "/subscriptions/" + url.PathEscape(sub.ID)
	h.subscriptions = append(h.subscriptions, sub.path)
	return sub, nil
}

// read fetches the subscription's first count pending events, in as many pages as the hub takes,
// and returns the time spent on the wire.
func (h *hub) read(ctx context.Context, c *conn, sub *subscription, count int) (time.Duration, error) {
	route := sub.path + "/events?"
	if !h.subscriptionRead {
		route = "/events?types=" + sub.eventType + "&"
	}
	var took time.Duration
	after, missing := sub.Cursor, count
	for deadline := time.Now().Add(requestTimeout); time.Now().Before(deadline); {
		var page struct {
			Events  []struct{ Type string }
			Cursor  cursor
			HasMore bool `json:"has_more"`
		}
		a, err := c.call(ctx, h.get(fmt.Sprintf("%safter=%s&limit=%d", route, url.QueryEscape(string(after)), missing)), http.StatusOK, &page)
		if err != nil {
			return 0, err
		}
		for _, event := range page.Events {
			if event.Type != sub.eventType {
				return 0, c.wrong(a, "only events of type "+sub.eventType)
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
	return 0, fmt.Errorf("%s: read only %d of the %d events that are pending", c.requestLine(), count-missing, count)
}

// ack moves the subscription's cursor to seq.
func (h *hub) ack(ctx context.Context, c *conn, sub *subscription, seq cursor) (time.Duration, error) {
	body, _ := json.Marshal(map[string]cursor{"cursor": seq})
	var moved subscription
	a, err := c.call(ctx, h.request(http.MethodPost, sub.path+"/ack", string(body)), http.StatusOK, &moved)
	if err != nil {
		return 0, err
	}
	if moved.Cursor == "" || moved.Cursor == sub.Cursor {
		return 0, c.wrong(a, "a cursor that has moved")
	}
	sub.Cursor = moved.Cursor
	sub.acks++
	return a.took, nil
}

// checkPing returns an error unless the answer is a ping.
func (c *conn) checkPing(a answer) error {
	var ping struct{ Pending float64 }
	if a.status != http.StatusOK || json.Unmarshal(a.body, &ping) != nil || ping.Pending < 1 {
		return c.wrong(a, "a ping")
	}
	return nil
}

// deleteSubscriptions works even after an interrupt, and returns how many are left.
func (h *hub) deleteSubscriptions(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	h.control.close()
	defer h.control.close()
	for len(h.subscriptions) > 0 {
		last := len(h.subscriptions) - 1
		if a, err := h.control.exchange(ctx, h.request(http.MethodDelete, h.subscriptions[last], "")); err != nil || a.status/100 != 2 {
			break
		}
		h.subscriptions = h.subscriptions[:last]
	}
	return len(h.subscriptions)
}
