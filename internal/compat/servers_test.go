package compat

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/sqlstore"
)

const (
	operatorToken = "sample-operator-token"
	webhookSecret = "whsec_samplesamplesamplesamplesamplesample"
	// Saved state is tied to URLs, and a test's port changes. So the samples name hosts that cannot exist,
	// and the commands reach them through a loopback server that they are given as their proxy.
	hubURL = "http://hub.invalid"
)

// sampleTime is when the samples' hubs stopped. They start again at that time, so no budget or lease ever runs out.
var sampleTime = time.Date(2025, time.January, 1, 12, 0, 0, 0, time.UTC)

// A stillClock moves only when it is told to.
type stillClock struct{ ahead atomic.Int64 }

func (c *stillClock) Now() time.Time { return sampleTime.Add(time.Duration(c.ahead.Load())) }

func (c *stillClock) Advance(_ context.Context, by time.Duration) error {
	c.ahead.Add(int64(by))
	return nil
}

// A receiver takes the place of the network behind a hub. It passes every challenge and fails every push.
type receiver chan push

type push struct {
	url    string
	header http.Header
	body   []byte
}

func (pushes receiver) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	if r.Method == http.MethodGet {
		_, err := answer.WriteString(r.URL.Query().Get("hub.challenge"))
		return answer.Result(), err
	}
	body, err := io.ReadAll(r.Body)
	select {
	case pushes <- push{r.URL.String(), r.Header, body}:
	default:
	}
	answer.WriteHeader(http.StatusInternalServerError)
	return answer.Result(), err
}

// A testHub is today's hub on a loopback port.
type testHub struct {
	t       *testing.T
	handler http.Handler
	url     string
	store   *sqlstore.Store
	clock   stillClock
	pushes  receiver
	stop    func()
}

func startHub(t *testing.T, database string) *testHub {
	t.Helper()
	store, err := sqlstore.Open(t.Context(), database, sqlstore.Options{})
	check(t, err)
	h := &testHub{t: t, store: store, pushes: make(receiver, 1)}
	served, err := hub.New(hub.Config{
		OperatorToken: operatorToken, PublicURL: hubURL,
		Store: store, Clock: &h.clock, TestClock: true, Transport: h.pushes,
	})
	check(t, err)
	h.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", h.clock.Now().Format(http.TimeFormat))
		served.ServeHTTP(w, r)
	})
	server := httptest.NewServer(h.handler)
	h.url = server.URL
	h.stop = sync.OnceFunc(func() {
		served.Close()
		server.Close()
		check(t, store.Close())
	})
	t.Cleanup(h.stop)
	return h
}

// send makes a request such as "GET /events".
func (h *testHub) send(token, request, body string) (status int, answer string) {
	method, path, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, hubURL+path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Set("Content-Type", "application/json")
	w := httptest.NewRecorder()
	h.handler.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}
