// Package faults has broken and odd-but-legal hubs, which show that the suite catches each fault and accepts each
// freedom. They also serve as fakes for people who write clients. Every one is the reference hub, wrapped from outside.
package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/wakespec/wakespec/reference/hub"
)

// Variant describes a changed reference hub.
type Variant struct {
	Name string
	// Breaks is the id of the requirement that it breaks, or empty if it is legal.
	Breaks  string
	Summary string
}

// A variant is a Variant with the change that makes it. Whatever state the change needs, it makes anew when applied.
type variant struct {
	name, breaks, summary string
	apply                 func(*rig)
}

// variants has the faults by profile, and then the odd hubs, which use the freedoms that the standard gives.
// Those that rewrite bodies as text come last, as they have to in a stack.
var variants = slices.Concat(
	answerFaults, badInputFaults, cursorFaults, infoFaults, emitFaults, repeatFaults, contentFaults, logFaults,
	pageFaults, subscriptionFaults, patternFaults, pendingFaults, waitFaults, pingFaults, ackFaults, absenceFaults,
	limitFaults, timingFaults, leaseFaults, parkingFaults, skipFaults,
	accessFaults, keyFaults, revocationFaults, filterProfileFaults,
	twinFaults, secondPathFaults, filterPathFaults, rangeFaults, laterPageFaults, fadingFaults, cascadeFaults,
	pushSetupFaults, pushFaults, pushRetryFaults,
	pushFailureFaults, challengeFaults, inFlightFaults, meetingFaults, raceFaults,
	writeRaceFaults, combinationFaults, interruptionFaults, leniencyFaults, fullFaults,
	disturbanceFaults, stateFaults, durabilityFaults,
	secondVersionFaults, historyFaults, outcomeFaults, heldFaults, nameFaults, startFaults, pauseFaults, resolveFaults,
	oddProfiles, oddVersions, oddSettings, oddRequests, oddTiming, oddPages, oddAnswers, oddCursors, oddTransport,
)

// All lists every variant, the broken ones first.
func All() []Variant {
	var all []Variant
	for _, v := range variants {
		all = append(all, Variant{Name: v.name, Breaks: v.breaks, Summary: v.summary})
	}
	return all
}

// Find returns the variant with that name.
func Find(name string) (Variant, bool) {
	for _, v := range All() {
		if v.Name == name {
			return v, true
		}
	}
	return Variant{}, false
}

// Hub is a running variant.
type Hub struct {
	handler http.Handler
	rig     *rig
	stop    context.CancelFunc
}

// New starts the reference hub with the named variants applied, each around the one before. A variant may override
// any setting: one that needs an open hub drops the token. The caller serves the hub, and closes it in the end.
func New(config hub.Config, names ...string) (*Hub, error) {
	// The parts that variants wrap have to be there.
	config.Store = cmp.Or(config.Store, hub.NewMemoryStore(hub.DefaultMemoryBytes))
	config.Clock = cmp.Or[hub.Clock](config.Clock, &hub.SystemClock{})
	config.Transport = cmp.Or(config.Transport, hub.PushTransport(config.AllowPrivateTargets))
	r := &rig{config: config}
	if extended, ok := config.Store.(hub.ExtendedStore); ok {
		r.history = extended.History
	}
	for _, name := range names {
		i := slices.IndexFunc(variants, func(v variant) bool { return v.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no variant of the hub is named %q", name)
		}
		variants[i].apply(r)
	}
	if r.history != nil {
		r.config.Store = extendedStore{r.config.Store, r.history}
	}
	var err error
	if r.hub, err = hub.New(r.config); err != nil {
		return nil, err
	}
	h := &Hub{handler: r.handler(), rig: r}
	r.life, h.stop = context.WithCancel(context.Background())
	for _, start := range r.starters {
		err = errors.Join(err, start())
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.handler.ServeHTTP(w, r) }

// Path is the path of the hub's base URL, which is empty for most variants.
func (h *Hub) Path() string { return h.rig.path }

// Close is like [hub.Hub.Close].
func (h *Hub) Close() {
	h.stop()
	h.rig.hub.Close()
	h.rig.workers.Wait()
}

// A rig is a reference hub in the making. A variant changes its config, whose Store, Clock and Transport are set, and adds layers.
type rig struct {
	config   hub.Config
	path     string
	layers   []func(w http.ResponseWriter, req *http.Request, next http.Handler)
	starters []func() error
	// history is the one method that the layers around the store do not pass on. It is nil on a hub of version 0.1.
	history historyReader

	// These are set once every variant has been applied. life ends when the hub is closed.
	hub     *hub.Hub
	life    context.Context
	workers sync.WaitGroup
}

// use applies a change. Most helpers of this package return one, so that a variant with one step is one call.
func (r *rig) use(change func(*rig)) { change(r) }

// atStart runs f once the hub exists, before it serves.
func (r *rig) atStart(f func() error) { r.starters = append(r.starters, f) }

// inBackground runs f beside the hub, until its context ends.
func (r *rig) inBackground(f func(context.Context)) {
	r.atStart(func() error {
		r.workers.Go(func() { f(r.life) })
		return nil
	})
}

// open drops the tokens, and with them the capabilities profile.
func (r *rig) open() { r.config.Open, r.config.OperatorToken = true, "" }
