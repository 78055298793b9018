package agent

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/watcher"
)

// The watcher and the agent use only what a subscription's token may, and pass through hours of pauses at once.
func TestAnOutageSpendsOneWakeAndEndsByItself(t *testing.T) {
	g := NewWithT(t)
	const outage = 50
	wakes := 0
	a, batches := newAgent(t, nil, "", "", "")
	tries := 0
	available := a.Handle
	a.Handle = func(ctx context.Context, tasks []Task) error {
		if tries++; tries <= outage {
			return ErrUnavailable
		}
		return available(ctx, tasks)
	}
	var slept time.Duration
	a.sleep = func(_ context.Context, d time.Duration) bool {
		slept += d
		return true
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	w := &watcher.Watcher{Hub: a.Hub, Subscription: a.Subscription}
	w.Agent = func(ctx context.Context, _ client.Ping) error {
		defer stop()
		wakes++
		return a.Run(ctx)
	}
	g.Expect(w.Poll(ctx)).To(Succeed())

	g.Expect(*batches).To(Equal([]string{"012"}), "no event was suspected")
	g.Expect(wakes).To(Equal(1))
	g.Expect(slept).To(BeNumerically(">", 3*time.Hour))
	g.Expect(a.Hub.Subscription(t.Context(), a.Subscription)).To(HaveField("Pending", 0))
}

func TestAnOutageOfTheHubTooDoesNotEndTheRun(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	a, batches := newAgent(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	}, "")
	available := a.Handle
	a.Handle = func(context.Context, []Task) error { return ErrUnavailable }
	pauses := 0
	a.sleep = func(context.Context, time.Duration) bool {
		pauses++
		down.Store(pauses == 1)
		a.Handle = available
		return true
	}
	expectBatches(t, a, 1, batches, "0")
}

func TestAnOutageEndsWithAFailureOrWithTheSubscription(t *testing.T) {
	g := NewWithT(t)
	a, _ := newAgent(t, nil, "")
	broken := errors.New("broken")
	result := ErrUnavailable
	a.Handle = func(context.Context, []Task) error { return result }
	a.sleep = func(context.Context, time.Duration) bool {
		result = broken
		return true
	}
	g.Expect(a.Run(t.Context())).To(MatchError(broken))

	result = ErrUnavailable
	a.sleep = func(ctx context.Context, _ time.Duration) bool { return a.Hub.Unsubscribe(ctx, a.Subscription) == nil }
	g.Expect(a.Run(t.Context())).To(MatchError(ContainSubstring("404")))
}

func TestWakesShareOneBudgetOfTries(t *testing.T) {
	const budget = 6
	for name, c := range map[string]struct {
		newAgents bool
		most      int
	}{"one agent": {false, budget}, "an agent for each wake": {true, 3 * budget}} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			a, _ := newAgent(t, nil, "")
			limits := client.Settings{Budget: &client.Budget{Wakes: budget, PerS: 3600}}
			g.Expect(a.Hub.Patch(t.Context(), a.Subscription, limits)).Error().NotTo(HaveOccurred())
			now, starts := time.Unix(0, 0), 0
			a.clock = func() time.Time { return now }
			a.Handle = func(context.Context, []Task) error {
				starts++
				return ErrUnavailable
			}
			for range budget {
				g.Expect(a.Hub.Wait(t.Context(), a.Subscription, 0)).To(HaveField("Ping", Not(BeNil())))
				if c.newAgents {
					a.pace = outagePace{}
				}
				ctx, stop := context.WithCancel(t.Context())
				timeLimit := now.Add(9 * time.Minute)
				a.sleep = func(_ context.Context, d time.Duration) bool {
					if now = now.Add(d); now.After(timeLimit) {
						now = timeLimit
						stop()
					}
					return ctx.Err() == nil
				}
				g.Expect(a.Run(ctx)).To(MatchError(ErrUnavailable))
				stop()
			}
			g.Expect(starts).To(And(BeNumerically(">=", budget), BeNumerically("<=", c.most)))
		})
	}
}

func TestAnOutageKeepsToTheLimits(t *testing.T) {
	triesInADay := func(sub client.Subscription) (tries int) {
		var pace outagePace
		for now, end := time.Unix(0, 0), time.Unix(24*3600, 0); now.Before(end); tries++ {
			pace.started(sub.Budget, now)
			now = now.Add(pace.next(sub, now))
		}
		return tries
	}
	g := NewWithT(t)
	g.Expect(triesInADay(client.Subscription{Budget: client.Budget{Wakes: 2, PerS: 3600}})).To(Equal(48))
	g.Expect(triesInADay(client.Subscription{MinIntervalS: 3600})).To(Equal(24))
	g.Expect(triesInADay(client.Subscription{})).To(BeNumerically("~", 24*12, 10))
}
