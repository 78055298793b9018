package watcher

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// behindProxy returns a watcher of a subscription with leases. Its hub gets the requests that proxy does not answer.
func behindProxy(t *testing.T, leaseS float64, proxy func(http.ResponseWriter, *http.Request) bool) *Watcher {
	t.Parallel()
	g := NewWithT(t)
	h, err := hub.New(hub.Config{Open: true})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(h.Close)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answered := proxy(w, r); !answered {
			h.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	c, _ := client.New(server.URL, "")
	sub, err := c.Subscribe(t.Context(), client.NewSubscription{Settings: client.Settings{LeaseS: &leaseS}})
	g.Expect(err).NotTo(HaveOccurred())
	return &Watcher{Hub: c, Subscription: sub.ID, Sleep: func(context.Context, time.Duration) {}}
}

func takeWake(t *testing.T, w *Watcher) client.Ping {
	g := NewWithT(t)
	g.Expect(w.Hub.Emit(t.Context(), client.Event{Type: "task"})).Error().NotTo(HaveOccurred())
	result, err := w.Hub.Wait(t.Context(), w.Subscription, 0)
	g.Expect(result.Ping, err).NotTo(BeNil())
	return *result.Ping
}

func TestOne503OfEachRequestCostsNoLease(t *testing.T) {
	var looks, renewals, releases atomic.Int32
	w := behindProxy(t, 3600, func(w http.ResponseWriter, r *http.Request) bool {
		var count *atomic.Int32
		switch {
		case strings.HasSuffix(r.URL.Path, "/renew"):
			count = &renewals
		case strings.HasSuffix(r.URL.Path, "/release"):
			count = &releases
		case r.Method == http.MethodGet && !strings.HasSuffix(r.URL.Path, "/wait"):
			count = &looks
		}
		first := count != nil && count.Add(1) == 1
		if first {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return first
	})
	g := NewWithT(t)
	w.Agent = func(context.Context, client.Ping) error {
		g.Eventually(renewals.Load, time.Minute).Should(BeNumerically(">=", 2))
		return nil
	}
	w.wake(t.Context(), takeWake(t, w))
	takeWake(t, w) // which a lease that was not released would hold back
}

func TestARunKeepsTheLeaseOfAPushThatWaitsForIt(t *testing.T) {
	var renewals atomic.Int32
	w := behindProxy(t, 0.3, func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/renew") {
			renewals.Add(1)
		}
		return false
	})
	w.Agent = func(context.Context, client.Ping) error {
		// A lost lease is tried once, so a second renewal is the push's.
		NewWithT(t).Eventually(renewals.Load, time.Minute).Should(BeNumerically(">=", 2))
		return nil
	}
	queued := takeWake(t, w)
	w.pushed.Store(&queued)
	w.wake(t.Context(), client.Ping{Wake: "expired"})
}

func TestAProxyThatCutsWaitsMakesNoPauseGrow(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var waits atomic.Int32
	w := behindProxy(t, 0, func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/wait") {
			return false
		}
		if waits.Add(1) > 3 {
			stop()
		}
		time.Sleep(leastHeld)
		w.WriteHeader(http.StatusGatewayTimeout)
		return true
	})
	var pauses []time.Duration
	w.Sleep = func(_ context.Context, d time.Duration) { pauses = append(pauses, d) }
	g := NewWithT(t)
	g.Expect(w.Poll(ctx)).To(Succeed())
	g.Expect(pauses).To(And(HaveLen(3), HaveEach(BeNumerically("<", 2*firstPause))))
	g.Expect(w.waitTimeout()).To(BeNumerically("<", defaultWaitTimeout))
}

func TestWaitsKeepBelowAProxysLimitForAWhile(t *testing.T) {
	g := NewWithT(t)
	for _, cut := range []error{&client.Error{Status: 504}, &client.Error{Status: 524}, http.ErrAbortHandler} {
		var w Watcher
		w.proxy.note(time.Millisecond, cut)
		w.proxy.note(30*time.Second, cut)
		g.Expect(w.waitTimeout()).To(Equal(defaultWaitTimeout), "one cut may be a restart")
		w.proxy.note(30*time.Second, cut)
		for range shortWaits {
			g.Expect(w.waitTimeout()).To(Equal(15 * time.Second))
			w.proxy.note(15*time.Second, nil)
		}
		g.Expect(w.waitTimeout()).To(Equal(defaultWaitTimeout))
	}
}
