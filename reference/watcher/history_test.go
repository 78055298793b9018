package watcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
)

func noProxy(http.ResponseWriter, *http.Request) bool { return false }

func TestEachRunReportsItsOutcome(t *testing.T) {
	g, w := NewWithT(t), behindProxy(t, 60, noProxy)
	for status, result := range map[string]error{
		"done": nil, "failed": errors.New("a bug"), "unavailable": fmt.Errorf("%w: no credit", agent.ErrUnavailable),
	} {
		// A watcher that is being stopped still reports.
		ctx, stop := context.WithCancel(t.Context())
		w.Agent = func(context.Context, client.Ping) error { stop(); return result }
		ping := takeWake(t, w)
		w.wake(ctx, ping)
		want := client.Outcome{Wake: ping.Wake, Status: status}
		if result != nil {
			want.Note = result.Error()
		}
		entries, err := w.Hub.History(t.Context(), w.Subscription)
		g.Expect(entries[0].Outcome, err).To(Equal(want))
	}
}

func TestARefusedOutcomeCostsOnlyThePauseThatTheHubAsksFor(t *testing.T) {
	var reports atomic.Int32
	w := behindProxy(t, 3600, func(w http.ResponseWriter, r *http.Request) bool {
		if path.Base(r.URL.Path) != "outcome" {
			return false
		}
		reports.Add(1)
		w.Header().Set("Retry-After", "700")
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	a := &agent.Agent{Hub: w.Hub, Subscription: w.Subscription, Handle: agent.Echo(io.Discard)}
	w.Agent = func(ctx context.Context, _ client.Ping) error { return a.Run(ctx) }
	var pauses []time.Duration
	w.Sleep = func(_ context.Context, d time.Duration) { pauses = append(pauses, d) }
	w.wake(t.Context(), takeWake(t, w))
	g := NewWithT(t)
	g.Expect(reports.Load()).To(BeEquivalentTo(1))
	g.Expect(w.stuckRuns).To(BeZero())
	g.Expect(w.look(t.Context()).err).NotTo(HaveOccurred())
	g.Expect(pauses).To(ConsistOf(And(BeNumerically(">", 640*time.Second), BeNumerically("<=", 700*time.Second))))
	g.Expect(takeWake(t, w).Pending).To(Equal(1))
}

func TestAHubWithoutHistoryIsAskedOnceAndToldNothing(t *testing.T) {
	var infos, reports atomic.Int32
	w := behindProxy(t, 0, func(w http.ResponseWriter, r *http.Request) bool {
		switch path.Base(r.URL.Path) {
		case "info":
			infos.Add(1)
			fmt.Fprint(w, `{"spec":"0.1","profiles":["core","economics"]}`)
			return true
		case "outcome":
			reports.Add(1)
		}
		return false
	})
	w.Agent = func(context.Context, client.Ping) error { return nil }
	for range 2 {
		w.wake(t.Context(), takeWake(t, w))
		NewWithT(t).Expect(w.lookForHeld(t.Context())).To(BeZero())
	}
	NewWithT(t).Expect([]int32{infos.Load(), reports.Load()}).To(Equal([]int32{1, 0}))
}

func TestALimitThatHoldsAWakeBackIsNamedOnce(t *testing.T) {
	g, w := NewWithT(t), behindProxy(t, 7200, noProxy)
	var said strings.Builder
	w.Log = log.New(&said, "", 0)
	budget := client.Settings{Budget: &client.Budget{Wakes: 1, PerS: 3600}}
	g.Expect(w.Hub.Patch(t.Context(), w.Subscription, budget)).Error().NotTo(HaveOccurred())
	a := &agent.Agent{Hub: w.Hub, Subscription: w.Subscription, Handle: agent.Echo(io.Discard)}
	w.Agent = func(ctx context.Context, _ client.Ping) error { return a.Run(ctx) }
	w.wake(t.Context(), takeWake(t, w))
	g.Expect(said.String()).NotTo(ContainSubstring("held"), "a run's own lease is no news")

	g.Expect(w.Hub.Emit(t.Context(), client.Event{Type: "task"})).Error().NotTo(HaveOccurred())
	for range 2 {
		w.pauseAfterNoPing(t.Context(), false, time.Second, time.Second)
	}
	until := w.look(t.Context()).Held.Until.Local().Format(time.RFC3339)
	g.Expect(strings.Count(said.String(), "held: 1 pending, but the budget allows no wake until "+until)).To(Equal(1))
}
