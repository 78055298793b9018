package watcher

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/wakespec/wakespec/reference/internal/refusal"
)

const (
	// leastHeld tells a wait that was held and then cut from one that was refused.
	leastHeld = 250 * time.Millisecond
	// shortWaits is how many waits keep to a proxy's limit before the full length is tried again.
	shortWaits = 100
)

// proxyLimit learns how long a wait may last where something on the way, such as a proxy, cuts longer ones.
// Waits that keep below it end in a 204, so the pauses after errors do not grow.
type proxyLimit struct {
	cuts    int // waits in a row that were cut
	timeout time.Duration
	left    int // waits that still keep to timeout
}

// waitTimeout is how long the hub is asked to hold the next wait.
func (w *Watcher) waitTimeout() time.Duration {
	timeout := cmp.Or(w.WaitTimeout, defaultWaitTimeout)
	if w.proxy.left > 0 {
		return min(timeout, w.proxy.timeout)
	}
	return timeout
}

// note takes the end of a wait that was held for so long.
func (p *proxyLimit) note(held time.Duration, err error) {
	if held < leastHeld || !wasCut(err) {
		p.cuts = 0
		p.left = max(p.left-1, 0)
		return
	}
	p.cuts++
	// A hub that restarts cuts one wait too.
	if p.cuts < 2 {
		return
	}
	p.left = shortWaits
	p.timeout = (held / 2).Truncate(time.Millisecond)
	if p.timeout > time.Second {
		p.timeout = p.timeout.Truncate(time.Second)
	}
}

// gaveUp reports that the last wait ended only because a proxy would hold it no longer, which says nothing of the hub.
func (p *proxyLimit) gaveUp(err error) bool {
	return p.cuts > 0 && refusal.In(err).Status == http.StatusGatewayTimeout
}

// wasCut reports the ways in which proxies end a request: 408, 502 and above, or no answer on an open connection.
func wasCut(err error) bool {
	if code := refusal.In(err).Status; code != 0 {
		return code == http.StatusRequestTimeout || code >= http.StatusBadGateway
	}
	op, isNetwork := errors.AsType[*net.OpError](err)
	neverConnected := isNetwork && op.Op == "dial"
	return away(err) && !neverConnected
}
