// Package hub is the reference hub of the wake protocol.
//
// Read it in this order: store.go says what is kept, subscription.go has the rules for waking as pure
// functions, hub.go lists the routes, and each handler decodes, applies a rule inside [Store.Update] and encodes.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/reference/client"
)

// MinRetention is how long the protocol has a hub keep every event.
const MinRetention = 8 * 24 * time.Hour

// Config sets up a hub. Exactly one of OperatorToken and Open is required.
type Config struct {
	// OperatorToken may do everything.
	OperatorToken string
	// Open lets anyone do everything, without the capabilities profile. Serve it on loopback only.
	Open bool

	// Store defaults to a memory store of DefaultMemoryBytes.
	Store Store
	// Durable claims the durability profile for the Store.
	Durable bool
	// Clock defaults to a SystemClock.
	Clock Clock
	// TestClock offers POST /_test/clock.
	TestClock bool

	// Transport carries challenges and pushes. The default connects to public addresses only, unless AllowPrivateTargets is set.
	Transport http.RoundTripper
	// AllowPrivateTargets permits webhooks with plain HTTP, and on loopback and private addresses.
	AllowPrivateTargets bool

	// PublicURL is the base URL in pings. By default it is the one by which a request came, with any prefix that [http.StripPrefix] removed.
	PublicURL string
	// MaxEventBytes defaults to 1 MiB, and MaxWait to 2 minutes.
	MaxEventBytes int64
	MaxWait       time.Duration
	// EmitRate, if set, is how many events a second each emitter key may send to this replica.
	EmitRate float64
	// Retention, if set, drops events of that age, MinRetention or more, unless they are pending.
	Retention time.Duration
	// Logger, if set, hears of store failures and failed pushes.
	Logger *slog.Logger
}

// Hub serves the wake protocol.
type Hub struct {
	config   Config
	store    Store
	router   http.Handler
	operator string // the hash of the operator's token
	ownHost  string // the host of PublicURL

	bell     *bell
	searches searches
	pushers  pushers
	limiters sync.Map // a *rate.Limiter by key id

	closing <-chan struct{}
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New starts a hub. The caller serves it, and closes it in the end.
func New(config Config) (*Hub, error) {
	public, err := config.complete()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	h := &Hub{
		config: config, store: config.Store, operator: hashToken(config.OperatorToken), ownHost: public.Hostname(),
		bell: newBell(), pushers: pushers{wanted: map[string]bool{}, kick: make(chan struct{}, 1)},
		closing: ctx.Done(), stop: stop,
	}
	h.router = h.routes()
	h.store.Watch(h.changed)
	h.workers.Go(func() { h.bell.run(ctx, h.store) })
	h.workers.Go(func() { h.runPushers(ctx) })
	if config.Retention > 0 {
		h.workers.Go(func() { h.runRetention(ctx) })
	}
	return h, nil
}

// complete checks the configuration, fills in its defaults and returns its public URL.
func (c *Config) complete() (*url.URL, error) {
	c.MaxEventBytes, c.MaxWait = cmp.Or(c.MaxEventBytes, 1<<20), cmp.Or(c.MaxWait, 2*time.Minute)
	c.PublicURL = strings.TrimRight(c.PublicURL, "/")
	switch {
	case c.Open == (c.OperatorToken != ""):
		return nil, errors.New("a hub either has an operator token or is open")
	case c.MaxEventBytes < 64<<10 || c.MaxEventBytes > 64<<20:
		return nil, errors.New("the limit for an event must be from 64 KiB to 64 MiB")
	case c.MaxWait < 5*time.Second:
		return nil, errors.New("the longest wait must be 5 seconds or more")
	case c.Retention != 0 && c.Retention < MinRetention:
		return nil, errors.New("the retention must be 8 days or more")
	case !(c.EmitRate >= 0 && c.EmitRate <= 1e9):
		return nil, errors.New("the emit rate must be from 0 to 10^9")
	}
	if c.PublicURL != "" {
		if _, err := client.New(c.PublicURL, ""); err != nil {
			return nil, fmt.Errorf("public URL: %w", err)
		}
	}
	if c.Store == nil {
		c.Store = NewMemoryStore(DefaultMemoryBytes)
	}
	if c.Clock == nil {
		c.Clock = &SystemClock{}
	}
	if c.Transport == nil {
		c.Transport = PushTransport(c.AllowPrivateTargets)
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return url.Parse(c.PublicURL)
}

// Close ends held waits with a 503 and stops pushing. Other requests are still served, and the Store stays open.
func (h *Hub) Close() {
	h.stop()
	h.workers.Wait()
}

// ServeHTTP answers a request whose path is relative to the base URL.
func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.router.ServeHTTP(w, r) }

func (h *Hub) routes() http.Handler {
	const owners, agents = operator | subscriber, operator | subscriber | agent
	r := chi.NewRouter()
	r.Get("/info", h.allow(anyone, h.info))

	r.Post("/events", h.allow(operator|emitter, h.emit))
	r.Get("/events", h.allow(operator, h.readLog))

	r.Post("/subscriptions", h.allow(owners, h.subscribe))
	r.Get("/subscriptions", h.allow(owners, h.listSubscriptions))
	r.Get("/subscriptions/{sub}", h.allow(agents, h.showSubscription))
	r.Patch("/subscriptions/{sub}", h.allow(owners, h.patch))
	r.Delete("/subscriptions/{sub}", h.allow(owners, h.unsubscribe))
	r.Get("/subscriptions/{sub}/events", h.allow(agents, h.readPending))
	r.Get("/subscriptions/{sub}/wait", h.allow(agents, h.wait))
	r.Post("/subscriptions/{sub}/ack", h.allow(agents, h.ack))
	r.Post("/subscriptions/{sub}/renew", h.allow(agents, h.renew))
	r.Post("/subscriptions/{sub}/release", h.allow(agents, h.release))
	r.Post("/subscriptions/{sub}/resume", h.allow(owners, h.resume))
	r.Post("/subscriptions/{sub}/skip", h.allow(owners, h.skip))
	r.Get("/subscriptions/{sub}/dead-letters", h.allow(agents, h.listDeadLetters))

	if !h.config.Open {
		r.Post("/subscriptions/{sub}/token", h.allow(owners, h.rotateToken))
		r.Post("/keys", h.allow(operator, h.createKey))
		r.Get("/keys", h.allow(operator, h.listKeys))
		r.Delete("/keys/{key}", h.allow(operator, h.deleteKey))
	}
	if h.config.TestClock {
		r.Post("/_test/clock", h.allow(operator, h.advanceClock))
	}

	unknown := h.allow(agents|emitter, func(*call) error { return refuse(http.StatusNotFound, "not_found", "no such route") })
	r.NotFound(unknown)
	r.MethodNotAllowed(unknown)
	return r
}

func (h *Hub) info(c *call) error {
	profiles := []string{"core", "economics"}
	if !h.config.Open {
		profiles = append(profiles, "capabilities")
	}
	profiles = append(profiles, "filters", "push")
	if h.config.Durable {
		profiles = append(profiles, "durability")
	}
	return c.answer(http.StatusOK, client.Info{
		Spec:           "0.1",
		Implementation: client.Implementation{Name: "wakespec-reference", Version: version.Release},
		Profiles:       profiles,
		Limits:         client.Limits{MaxEventBytes: h.config.MaxEventBytes, MaxWaitS: h.config.MaxWait.Seconds()},
		TestClock:      h.config.TestClock,
	})
}

func (h *Hub) changed(change Change) {
	if change.Deleted {
		h.searches.forget(change.Subscription)
	}
	h.bell.changed(change)
	h.pushers.changed(change)
}

func (h *Hub) now() time.Time { return h.config.Clock.Now().UTC() }
