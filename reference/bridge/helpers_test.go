package bridge

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// A rig is the reference hub, and a sink that holds an emitter key for it.
type rig struct {
	*WithT
	t        *testing.T
	sink     Sink
	operator *client.Client
	emits    atomic.Int64                     // tries, whatever came of them
	outage   atomic.Pointer[http.HandlerFunc] // answers emits in the hub's place

	mu     sync.Mutex
	logged strings.Builder
}

func newRig(t *testing.T, allowedTypes ...string) *rig {
	t.Parallel()
	r := &rig{WithT: NewWithT(t), t: t}
	r.SetDefaultEventuallyTimeout(time.Minute)
	const operatorToken = "operator-token-of-the-test-hub"
	reference, err := hub.New(hub.Config{OperatorToken: operatorToken})
	r.Expect(err).To(Succeed())
	t.Cleanup(func() { reference.Close() })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost && request.URL.Path == "/events" {
			outage := r.outage.Load()
			if r.emits.Add(1); outage != nil {
				(*outage)(w, request)
				return
			}
		}
		reference.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	r.operator, _ = client.New(server.URL, operatorToken)
	key, err := r.operator.CreateKey(t.Context(), client.Key{Role: "emitter", Source: "test", Types: allowedTypes})
	r.Expect(err).To(Succeed())
	r.sink = Sink{Hub: r.operator.WithToken(key.Token), Log: slog.New(slog.NewTextHandler(r, nil))}
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(p)
}

func (r *rig) log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.String()
}

func (r *rig) hubAnswers(handler http.HandlerFunc) { r.outage.Store(&handler) }
func (r *rig) hubDown() {
	r.hubAnswers(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
}
func (r *rig) hubUp() { r.outage.Store(nil) }

func (r *rig) events() []client.Event {
	page, err := r.operator.Events(r.t.Context(), client.Query{Limit: 1000})
	r.Expect(err).To(Succeed())
	return page.Events
}

func (r *rig) ids() (ids []string) {
	for _, event := range r.events() {
		ids = append(ids, event.ID)
	}
	return ids
}

func (r *rig) once() Polling {
	return Polling{Once: true, Interval: 10 * time.Millisecond, StateFile: filepath.Join(r.t.TempDir(), "state.json")}
}

// background runs a bridge until the test ends, and wants it to stop cleanly.
func (r *rig) background(run func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- run(r.t.Context()) }()
	r.t.Cleanup(func() { r.Expect(<-done).To(Succeed()) })
}

func serve(handler http.Handler, request *http.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, request)
	return recorder
}
