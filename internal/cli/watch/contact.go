package watch

import (
	"context"
	"errors"
	"net/http"
	"path"
	"sync"
	"time"
)

// leastHeld is how long a refusal has to take to show that the hub first accepted the request, and held it.
const leastHeld = time.Second

// contact is a transport that notes when the hub last accepted a request, and whether it has been away since.
type contact struct {
	next http.RoundTripper

	mu       sync.Mutex
	accepted time.Time
	away     bool
}

func (c *contact) RoundTrip(request *http.Request) (*http.Response, error) {
	began := time.Now()
	response, err := c.next.RoundTrip(request)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case errors.Is(request.Context().Err(), context.Canceled):
	case err != nil || response.StatusCode >= http.StatusInternalServerError:
		c.away = true
	case path.Base(request.URL.Path) == "info": // which a hub answers whether or not it has the subscription
	case response.StatusCode < http.StatusBadRequest || time.Since(began) >= leastHeld:
		c.accepted, c.away = time.Now(), false
	}
	return response, err
}

func (c *contact) last() (accepted time.Time, awaySince bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.accepted, c.away
}
