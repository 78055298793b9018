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
	"sync/atomic"
	"time"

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

	// Transport carries challenges and pushes.
	// The default connects to public addresses only, unless AllowPrivateTargets is set.
	Transport http.RoundTripper
	// AllowPrivateTargets permits webhooks with plain HTTP, and on loopback and private addresses.
	AllowPrivateTargets bool

	// PublicURL is the base URL in pings.
	// By default it is the one by which a request came, with any prefix that [http.StripPrefix] removed.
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
	c.Store = cmp.Or(c.Store, NewMemoryStore(DefaultMemoryBytes))
	c.Clock = cmp.Or[Clock](c.Clock, &SystemClock{})
	c.Transport = cmp.Or(c.Transport, PushTransport(c.AllowPrivateTargets))
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return url.Parse(c.PublicURL)
}

// Clock is the hub's only source of time, network timeouts and webhook-timestamp aside.
type Clock interface {
	Now() time.Time
	// Advance moves the clock forward. Only the test clock calls it.
	Advance(ctx context.Context, by time.Duration) error
}

// SystemClock is the machine's clock, plus what it was advanced by.
type SystemClock struct{ ahead atomic.Int64 }

// Now implements [Clock].
func (c *SystemClock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Advance implements [Clock].
func (c *SystemClock) Advance(_ context.Context, by time.Duration) error {
	c.ahead.Add(int64(by))
	return nil
}

func (h *Hub) now() time.Time { return h.config.Clock.Now().UTC() }
