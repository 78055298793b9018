package mcpserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakespec/wakespec/internal/mcpevents"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	// defaultLease is what a hub gives a subscription that it pushes to.
	defaultLease = 5 * time.Minute
	// briefly bounds a call to the hub that nothing depends on.
	briefly = 2 * time.Second
)

// A mailbox takes wakes from the hub, one at a time.
//
// MCP does not say when an agent's run ends, so a lease has to keep the next wake away. Where the subscription has
// none, every poll during a run would be another wake. The mailbox then keeps a lease of its own, by the hub's rules.
type mailbox struct {
	hub          *client.Client
	subscription string
	log          *slog.Logger
	now          func() time.Time

	taking sync.Mutex // held while the hub is asked for a wake
	parked bool       // at the last such request

	// running is the id of the last wake, until its outcome is reported.
	running atomic.Pointer[string]

	mu  sync.Mutex
	own ownLease
}

type ownLease struct {
	cursor client.Cursor
	until  time.Time
}

// A wake is a ping, and the event that stands for it.
type wake struct {
	ping  client.Ping
	event mcpevents.Occurrence
}

type wakeData struct {
	Subscription string `json:"subscription"`
	Pending      int    `json:"pending"`
}

func newMailbox(config Config) *mailbox {
	return &mailbox{hub: config.Hub, subscription: config.Subscription, log: config.Log, now: time.Now}
}

// take returns the wake that becomes due within the timeout, or nil. It returns nil at once during its own lease,
// and while another caller waits.
func (m *mailbox) take(ctx context.Context, timeout time.Duration) (*wake, error) {
	if !m.taking.TryLock() {
		return nil, nil
	}
	defer m.taking.Unlock()
	before := m.ownLease()
	sub, err := m.hub.Subscription(ctx, m.subscription)
	if err != nil {
		return nil, err
	}
	if sub.Parked != nil && !m.parked {
		m.log.Warn("the subscription is parked, so no wake comes; see `wake sub show`", "reason", sub.Parked.Reason)
	}
	m.parked = sub.Parked != nil
	if sub.LeaseS == 0 && m.holds(before, sub.Cursor) {
		return nil, nil
	}
	result, err := m.hub.Wait(ctx, m.subscription, timeout)
	if result.Ping == nil {
		return nil, err
	}
	ping := *result.Ping
	m.setOwnLease(ownLease{ping.Cursor, m.now().Add(defaultLease)})
	m.running.Store(&ping.Wake)
	data, err := json.Marshal(wakeData{m.subscription, ping.Pending})
	return &wake{ping, mcpevents.Occurrence{
		EventID:   cmp.Or(ping.Wake, rand.Text()), // a hub with only the core profile does not name its wakes
		Name:      eventName,
		Timestamp: m.now().UTC().Format(time.RFC3339Nano),
		Data:      data,
	}}, err
}

// holds reports whether the own lease runs, given what it was before the hub showed the cursor.
// An ack that did not pass through this server ends it.
func (m *mailbox) holds(before ownLease, cursor client.Cursor) bool {
	lease := m.ownLease()
	return m.now().Before(lease.until) && (lease.cursor == cursor || lease != before)
}

// ack renews the own lease if it moves the cursor and leaves events pending, and ends it if it leaves none.
func (m *mailbox) ack(ctx context.Context, cursor client.Cursor) (client.Subscription, error) {
	// The lock is held through the call, so that this ack is never mistaken for one from outside.
	m.mu.Lock()
	defer m.mu.Unlock()
	sub, err := m.hub.Ack(ctx, m.subscription, cursor)
	switch {
	case err != nil:
	case sub.Pending == 0:
		m.own = ownLease{}
	case sub.Cursor != m.own.cursor && m.now().Before(m.own.until):
		m.own = ownLease{sub.Cursor, m.now().Add(defaultLease)}
	}
	return sub, err
}

// stillDue reports whether a wake that reached nobody is worth another try, and if so renews its lease.
func (m *mailbox) stillDue(ctx context.Context, w *wake) bool {
	sub, err := m.hub.Subscription(ctx, m.subscription)
	if Refused(err) || err == nil && sub.Cursor != w.ping.Cursor {
		return false
	}
	m.setOwnLease(ownLease{w.ping.Cursor, m.now().Add(defaultLease)})
	if sub.LeaseS > 0 {
		_ = m.hub.Renew(ctx, m.subscription, w.ping.Wake) // a lease only saves money, so a lost one stops nothing
	}
	return true
}

// release ends the lease of a wake that reached nobody, also while the server stops.
func (m *mailbox) release(ctx context.Context, w *wake) {
	m.report(ctx, client.Outcome{Wake: w.ping.Wake, Status: "unavailable", Note: "no MCP callback took the wake"})
	m.setOwnLease(ownLease{})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefly)
	defer cancel()
	if w.ping.Wake != "" {
		_ = m.hub.Release(ctx, m.subscription, w.ping.Wake) // if this fails, the lease expires
	}
}

// finish counts the last wake as done. An ack of all that is pending is the only sign of that which MCP gives.
func (m *mailbox) finish(ctx context.Context) {
	if id := m.running.Swap(nil); id != nil {
		m.report(ctx, client.Outcome{Wake: *id, Status: "done", Note: "acked with wake_ack"})
	}
}

// report adds an outcome to the history, where the hub keeps one. It also does so while the server stops.
func (m *mailbox) report(ctx context.Context, outcome client.Outcome) {
	if outcome.Wake == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefly)
	defer cancel()
	keepsHistory, err := m.hub.Offers(ctx, "history")
	if keepsHistory {
		err = m.hub.ReportOutcome(ctx, m.subscription, outcome)
	}
	if err != nil {
		m.log.Warn("could not report the outcome", "wake", outcome.Wake, "error", err)
	}
}

func (m *mailbox) ownLease() ownLease {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.own
}

func (m *mailbox) setOwnLease(lease ownLease) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.own = lease
}
