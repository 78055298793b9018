package hubserver

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	// censusPatience is how long a scrape waits for a count, before it shows the one before.
	censusPatience = time.Second
	// After a count the hub rests for restFactor times as long as that took, and for at least leastRest.
	leastRest, restFactor = 5 * time.Second, 20
	censusLimit           = 5 * time.Minute
)

var (
	subscriptionsMetric = prometheus.NewDesc("wake_subscriptions", "Subscriptions.", nil, nil)
	parkedMetric        = prometheus.NewDesc("wake_parked_subscriptions", "Parked subscriptions.", []string{"reason"}, nil)
	pendingMetric       = prometheus.NewDesc("wake_pending_events",
		"Pending events, summed over the subscriptions, with up to 1000 for each.", nil, nil)
	censusAgeMetric = prometheus.NewDesc("wake_subscriptions_age_seconds",
		"Time since the count of subscriptions and their pending events began.", nil, nil)
)

// A tally is one count of the subscriptions.
type tally struct {
	began                  time.Time
	subscriptions, pending int
	parked                 map[string]int // by reason
}

// census is the collector of the metrics that take a look at every subscription. Only a scrape starts a count,
// and however many come, counting takes a small share of the hub's time.
type census struct {
	ctx   context.Context
	count func(context.Context) (*tally, error)
	log   *slog.Logger

	mu        sync.Mutex
	last      *tally        // nil after a failure, so that no old number passes for a current one
	counting  chan struct{} // closed when the count that is going on ends
	notBefore time.Time
}

func (c *census) Describe(descriptions chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{subscriptionsMetric, parkedMetric, pendingMetric, censusAgeMetric} {
		descriptions <- metric
	}
}

func (c *census) Collect(metrics chan<- prometheus.Metric) {
	t := c.newest()
	if t == nil {
		return
	}
	gauge := func(metric *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, value, labels...)
	}
	gauge(subscriptionsMetric, float64(t.subscriptions))
	gauge(pendingMetric, float64(t.pending))
	gauge(censusAgeMetric, time.Since(t.began).Seconds())
	for reason, parked := range t.parked {
		gauge(parkedMetric, float64(parked), reason)
	}
}

func (c *census) newest() *tally {
	c.mu.Lock()
	if c.counting == nil && !time.Now().Before(c.notBefore) {
		c.counting = make(chan struct{})
		go c.recount()
	}
	counting := c.counting
	c.mu.Unlock()
	if counting != nil {
		select {
		case <-counting:
		case <-time.After(censusPatience):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

func (c *census) recount() {
	ctx, cancel := context.WithTimeout(c.ctx, censusLimit)
	defer cancel()
	began := time.Now()
	t, err := c.count(ctx)
	if err != nil && c.ctx.Err() == nil {
		c.log.Warn("cannot count the subscriptions", "error", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last, c.notBefore = t, time.Now().Add(max(leastRest, restFactor*time.Since(began)))
	close(c.counting)
	c.counting = nil
}

// countSubscriptions asks the hub itself, which alone can tell what a filter leaves pending. It keeps one page at a time.
func countSubscriptions(ctx context.Context, h http.Handler, path, token string) (*tally, error) {
	t := &tally{began: time.Now(), parked: map[string]int{
		"no_progress": 0, "delivery_failed": 0, "gone": 0, "revoked": 0, "paused": 0,
	}}
	for query := ""; ctx.Err() == nil; {
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path+"/subscriptions?"+query, nil)
		request.Header.Set("Authorization", "Bearer "+token)
		answer := httptest.NewRecorder()
		h.ServeHTTP(answer, request)
		var page []client.Subscription
		if answer.Code != http.StatusOK || json.Unmarshal(answer.Body.Bytes(), &page) != nil {
			return nil, fmt.Errorf("the hub answered %d, with no list", answer.Code)
		}
		for _, sub := range page {
			t.subscriptions++
			t.pending += sub.Pending
			if sub.Parked != nil {
				t.parked[sub.Parked.Reason]++
			}
		}
		link, more := httpfield.NextLink(answer.Header())
		if !more {
			return t, nil
		}
		next, err := url.Parse(link)
		if err != nil {
			return nil, err
		}
		query = next.RawQuery
	}
	return nil, ctx.Err()
}
