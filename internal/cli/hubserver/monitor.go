package hubserver

import (
	"context"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/sqlstore"
)

const (
	probeTimeout = 3 * time.Second
	waitRoute    = "/subscriptions/{id}/wait"
)

// monitor gives a hub /healthz, /metrics and a request log, all from outside.
type monitor struct {
	store    hub.Store
	token    string
	log      *slog.Logger
	metrics  http.Handler
	registry *prometheus.Registry

	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	waits     waitTracker
}

// newMonitor also wraps the configuration's push transport.
func newMonitor(config *hub.Config) *monitor {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(registry)
	m := &monitor{
		store: config.Store, token: config.OperatorToken, log: config.Logger, registry: registry,
		metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "wake_requests_total", Help: "Requests answered. A wait with code 200 is a wake.",
		}, []string{"method", "route", "code"}),
		durations: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "wake_request_duration_seconds", Help: "Time to answer, for all but waits.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 4, 8),
		}, []string{"method", "route"}),
	}
	pushes := auto.NewCounterVec(prometheus.CounterOpts{Name: "wake_push_attempts_total", Help: "Push attempts."},
		[]string{"outcome"})
	heldWaits := prometheus.GaugeOpts{Name: "wake_held_waits", Help: "Waits being held."}
	auto.NewGaugeFunc(heldWaits, func() float64 { return float64(m.waits.held.Load()) })
	logEvents := prometheus.GaugeOpts{Name: "wake_log_events", Help: "Events in the log; NaN while the store is down."}
	auto.NewGaugeFunc(logEvents, func() float64 {
		kept, err := m.countEvents()
		if err != nil {
			return math.NaN()
		}
		return float64(kept)
	})
	config.Transport = countPushes(hub.PushTransport(config.AllowPrivateTargets), pushes)
	return m
}

// addCensus adds the metrics of the subscriptions of a hub, whose routes begin with path.
func (m *monitor) addCensus(ctx context.Context, h http.Handler, path string) {
	count := func(ctx context.Context) (*tally, error) { return countSubscriptions(ctx, h, path, m.token) }
	m.registry.MustRegister(&census{ctx: ctx, count: count, log: m.log})
}

func (m *monitor) countEvents() (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	if store, ok := m.store.(*sqlstore.Store); ok {
		return store.Count(ctx)
	}
	dropped, head, err := m.store.Bounds(ctx)
	return int64(head - dropped), err
}

func (m *monitor) around(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/healthz":
			m.health(w, r)
		case r.URL.Path == "/metrics" && m.isOperator(r):
			m.metrics.ServeHTTP(w, r)
		default:
			m.measure(w, r, next)
		}
	})
}

func (m *monitor) isOperator(r *http.Request) bool {
	given := r.Header.Get("Authorization")
	return m.token == "" || subtle.ConstantTimeCompare([]byte(given), []byte("Bearer "+m.token)) == 1
}

func (m *monitor) health(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
	defer cancel()
	if _, _, err := m.store.Bounds(ctx); err != nil {
		m.log.Error("health check failed", "error", err)
		http.Error(w, "the store is not answering", http.StatusServiceUnavailable)
		return
	}
	if store, ok := m.store.(*sqlstore.Store); ok && store.Full() {
		http.Error(w, "the disk is full, so new events are refused", http.StatusInsufficientStorage)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (m *monitor) measure(w http.ResponseWriter, r *http.Request, next http.Handler) {
	method, route := routeOf(r)
	if route == waitRoute {
		m.waits.begin()
		defer m.waits.held.Add(-1)
	}
	recorder, began := &statusRecorder{ResponseWriter: w, status: http.StatusOK}, time.Now()
	next.ServeHTTP(recorder, r)
	m.record(r, method, route, recorder.status, time.Since(began))
}

// record is apart from measure to keep the stack of a held wait small.
func (m *monitor) record(r *http.Request, method, route string, status int, took time.Duration) {
	if r.Context().Err() != nil {
		status = 499 // the client left, which is no failure of the hub
	}
	m.requests.WithLabelValues(method, route, strconv.Itoa(status)).Inc()
	if route != waitRoute {
		m.durations.WithLabelValues(method, route).Observe(took.Seconds())
	}
	if m.log.Enabled(r.Context(), slog.LevelDebug) {
		// The route, not the URL, in which a careless client may have put a token.
		m.log.Debug("request", "method", method, "route", route, "status", status, "took", took, "from", r.RemoteAddr)
	}
}

// routeOf names a request from a fixed set, so that no client can invent labels.
func routeOf(r *http.Request) (method, route string) {
	switch method = r.Method; method {
	case http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete:
	default:
		method = "other"
	}
	switch path := r.URL.Path; path {
	case "/info", "/events", "/subscriptions", "/keys", "/_test/clock":
		return method, path
	}
	if strings.HasPrefix(r.URL.Path, "/keys/") {
		return method, "/keys/{id}"
	}
	if rest, ok := strings.CutPrefix(r.URL.Path, "/subscriptions/"); ok {
		switch _, action, _ := strings.Cut(rest, "/"); action {
		case "":
			return method, "/subscriptions/{id}"
		case "events", "wait", "ack", "renew", "release", "resume", "skip", "dead-letters", "token",
			"history", "outcome", "pause":
			return method, "/subscriptions/{id}/" + action
		}
	}
	return method, "other"
}

func (m *monitor) serveMetrics(address string) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics-listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", m.metrics)
	routes.HandleFunc("GET /healthz", m.health)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends with stop
	m.log.Info("serving metrics", "url", LocalURL(listener, false)+"/metrics")
	return func() { server.Close() }, nil
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func countPushes(next http.RoundTripper, pushes *prometheus.CounterVec) promhttp.RoundTripperFunc {
	return func(r *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if r.Method == http.MethodPost {
			outcome := "failure"
			if err == nil && resp.StatusCode/100 == 2 {
				outcome = "success"
			}
			pushes.WithLabelValues(outcome).Inc()
		}
		return resp, err
	}
}

// manyWaits is where the memory of held waits begins to matter.
const manyWaits = 2000

// waitTracker counts held waits. A wait grows its stack as it begins and only a garbage collection shrinks it again,
// but Go paces those by the heap alone. So above manyWaits it forces one each time that a fifth of the waits are new.
type waitTracker struct {
	held, fresh atomic.Int64
	collecting  atomic.Bool
}

func (w *waitTracker) begin() {
	if held := w.held.Add(1); held < manyWaits || w.fresh.Add(1) < held/5 || w.collecting.Swap(true) {
		return
	}
	w.fresh.Store(0)
	go func() {
		defer w.collecting.Store(false)
		began := time.Now()
		debug.FreeOSMemory()
		time.Sleep(time.Since(began)) // leaves at least half the time free of collections
	}()
}
