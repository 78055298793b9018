// Package hub is the reference hub of the wake protocol: spec/wake.md told a second time.
//
// Begin with the routes below, the state that is kept (store.go) and the rules for waking, which are pure
// functions (subscription.go). The other files follow the sections of the standard:
//
//	Conventions   conventions.go
//	Core          events.go, pages.go, subscriptions.go, mailbox.go, acks.go, absence.go
//	Economics     limits.go, leases.go, parking.go
//	Capabilities  capabilities.go, keys.go
//	Filters       filters.go
//	Push          push.go, webhook.go
//	Durability    is up to the [Store]
//	History       history.go
//	Recovery      recovery.go, start.go
//
// A handler decodes its request, applies a rule inside one atomic [Store.Update], and encodes the answer. What only
// makes the hub fast or bounds its work is in the packages under internal/, and can be left unread.
package hub

import (
	"context"
	"net/http"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/wakespec/wakespec/internal/version"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/fair"
	"github.com/wakespec/wakespec/reference/hub/internal/ids"
	"github.com/wakespec/wakespec/reference/hub/internal/pending"
	"github.com/wakespec/wakespec/reference/hub/internal/pushers"
	"github.com/wakespec/wakespec/reference/hub/internal/waiters"
	"github.com/wakespec/wakespec/spec"
)

// Hub serves the wake protocol.
type Hub struct {
	config   Config
	store    Store
	extended ExtendedStore // the same store, if it is one
	router   http.Handler
	operator string // the hash of the operator's token
	ownHost  string // the host of PublicURL

	searches *pending.Cache
	waiters  *waiters.Notifier
	pushers  *pushers.Pool
	bodies   *fair.Memory
	pages    fair.Turns
	limiters sync.Map // a *rate.Limiter by key id

	stop    context.CancelFunc
	workers sync.WaitGroup
}

func (h *Hub) routes() http.Handler {
	const owners, agents = operator | subscriber, operator | subscriber | agent
	r := chi.NewRouter()
	r.Get("/info", h.allow(anyone, h.info))

	r.Post("/events", h.allow(operator|emitter, h.emit))
	r.Get("/events", h.allow(operator, h.readLog))

	r.Post("/subscriptions", h.allow(owners, withBody(h.subscribe)))
	r.Get("/subscriptions", h.allow(owners, h.listSubscriptions))
	r.Get("/subscriptions/{sub}", h.allow(agents, h.showSubscription))
	r.Patch("/subscriptions/{sub}", h.allow(owners, withBody(h.patch)))
	r.Delete("/subscriptions/{sub}", h.allow(owners, h.unsubscribe))
	r.Get("/subscriptions/{sub}/events", h.allow(agents, h.readPending))
	r.Get("/subscriptions/{sub}/wait", h.allow(agents, h.wait))
	r.Post("/subscriptions/{sub}/ack", h.allow(agents, withBody(h.ack)))
	r.Post("/subscriptions/{sub}/renew", h.allow(agents, withBody(h.renew)))
	r.Post("/subscriptions/{sub}/release", h.allow(agents, withBody(h.release)))
	r.Post("/subscriptions/{sub}/resume", h.allow(owners, withoutBody(h.resume)))
	r.Post("/subscriptions/{sub}/skip", h.allow(owners, withBody(h.skip)))
	r.Get("/subscriptions/{sub}/dead-letters", h.allow(agents, h.listDeadLetters))

	if !h.config.Open {
		r.Post("/subscriptions/{sub}/token", h.allow(owners, withoutBody(h.rotateToken)))
		r.Post("/keys", h.allow(operator, withBody(h.createKey)))
		r.Get("/keys", h.allow(operator, h.listKeys))
		r.Delete("/keys/{key}", h.allow(operator, h.deleteKey))
	}
	if h.extended != nil {
		r.Get("/subscriptions/{sub}/history", h.allow(agents, h.listHistory))
		r.Post("/subscriptions/{sub}/outcome", h.allow(agents, withBody(h.reportOutcome)))
		r.Post("/subscriptions/{sub}/pause", h.allow(owners, withoutBody(h.pause)))
		r.Delete("/subscriptions/{sub}/dead-letters", h.allow(owners, h.resolveDeadLetter))
	}
	if h.config.TestClock {
		r.Post("/_test/clock", h.allow(operator, withBody(h.advanceClock)))
	}

	unknown := h.allow(agents|emitter, func(*call) error { return notFound.Errorf("no such route") })
	r.NotFound(unknown)
	r.MethodNotAllowed(unknown)
	return r
}

// info is the section "Describing the hub".
func (h *Hub) info(c *call) error {
	profiles := []string{"core", "economics"}
	if !h.config.Open {
		profiles = append(profiles, "capabilities")
	}
	profiles = append(profiles, "filters", "push")
	if h.config.Durable {
		profiles = append(profiles, "durability")
	}
	var versions []string
	if h.extended != nil {
		profiles = append(profiles, "history", "recovery")
		versions = spec.Embedded().Versions()
	}
	return c.Answer(http.StatusOK, client.Info{
		Spec:           spec.FirstVersion,
		Specs:          versions,
		Implementation: client.Implementation{Name: "wakespec-reference", Version: version.Release},
		Profiles:       profiles,
		Limits:         client.Limits{MaxEventBytes: h.config.MaxEventBytes, MaxWaitS: h.config.MaxWait.Seconds()},
		TestClock:      h.config.TestClock,
	})
}

// New starts a hub. The caller serves it, and closes it in the end.
func New(config Config) (*Hub, error) {
	public, err := config.complete()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	h := &Hub{
		config: config, store: config.Store, operator: ids.Hash(config.OperatorToken), ownHost: public.Hostname(),
		searches: pending.NewCache(config.Store, config.Logger), waiters: waiters.New(config.Store), stop: stop,
		bodies: fair.NewMemory(max(bodiesOfATenant, 2*config.MaxEventBytes)),
	}
	h.extended, _ = config.Store.(ExtendedStore)
	h.pushers = pushers.New(h.push, h.listPushing)
	h.router = h.routes()
	h.store.Watch(h.changed)
	h.workers.Go(func() { h.waiters.Run(ctx) })
	h.workers.Go(func() { h.runPushers(ctx) })
	if config.Retention > 0 {
		h.workers.Go(func() { h.runRetention(ctx) })
	}
	return h, nil
}

// Close ends held waits with a 503 and stops pushing. Other requests are still served, and the Store stays open.
func (h *Hub) Close() {
	h.stop()
	h.workers.Wait()
}

// ServeHTTP answers a request whose path is relative to the base URL.
func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.router.ServeHTTP(w, r) }

func (h *Hub) changed(change Change) {
	if change.Deleted {
		h.searches.Forget(change.Subscription)
	}
	if change.Rewound {
		h.searches.ForgetAll()
	}
	h.waiters.Changed(change)
	h.pushers.Changed(change)
}
