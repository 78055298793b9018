package hubserver

import (
	"context"
	"errors"
	"log/slog"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

func TestTheCensusCountsEveryPage(t *testing.T) {
	g := NewWithT(t)
	h, err := hub.New(hub.Config{Open: true})
	g.Expect(err).NotTo(HaveOccurred())
	defer h.Close()
	server := httptest.NewServer(h)
	defer server.Close()
	c, _ := client.New(server.URL, "")
	for i := range 150 {
		filter := client.Filter{Types: []string{"a", "b", "c"}[i%3:]}
		sub, err := c.Subscribe(t.Context(), client.NewSubscription{Filter: filter})
		if err == nil && i%50 == 49 {
			_, err = c.Pause(t.Context(), sub.ID)
		}
		g.Expect(err).NotTo(HaveOccurred())
	}
	g.Expect(c.Emit(t.Context(), client.Event{Type: "b"})).Error().NotTo(HaveOccurred())
	counted, err := countSubscriptions(t.Context(), h, "", "")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect([]int{counted.subscriptions, counted.pending, counted.parked["paused"]}).To(Equal([]int{150, 100, 3}))
}

func TestScrapesShareACountAndOutlastASlowOne(t *testing.T) {
	g := NewWithT(t)
	var counts atomic.Int32
	first, slow := &tally{}, make(chan struct{})
	c := &census{ctx: t.Context(), log: slog.New(slog.DiscardHandler)}
	c.count = func(context.Context) (*tally, error) {
		if counts.Add(1) == 1 {
			return first, nil
		}
		<-slow
		return nil, errors.New("the store is down")
	}
	g.Eventually(c.newest, time.Minute).Should(BeIdenticalTo(first))
	c.newest()
	g.Expect(counts.Load()).To(BeEquivalentTo(1))

	c.notBefore = time.Time{}
	g.Expect(c.newest()).To(BeIdenticalTo(first))
	close(slow)
	g.Eventually(c.newest, time.Minute).Should(BeNil())
}
