// Package waiters lets held waits and pushers sleep until they have reason to decide again. It follows the log in a
// goroutine of its own and notifies only those whose filter an event may match, so waiters cost an emit nothing.
package waiters

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/hub/internal/match"
	"github.com/wakespec/wakespec/reference/hub/internal/record"
)

const (
	// maxLag is how far the log is followed event by event. Further behind, everyone is notified.
	maxLag = 20_000
	// maxSleep makes up for timers that stand still while a laptop sleeps.
	maxSleep = time.Minute
)

// ErrClosed ends a wait when the hub shuts down.
var ErrClosed = errors.New("the hub is shutting down")

// Notifier knows who waits on which subscription.
type Notifier struct {
	log    record.Scanner
	grown  chan struct{}
	closed chan struct{}
	index  *match.Index[*group]

	mu             sync.Mutex
	groups         map[string]*group
	head, followed record.Seq
}

// A group is all who wait on one subscription.
type group struct {
	size              int
	indexed           sync.Once
	filter            *match.Filter
	onEvent, onChange signal
}

// A signal wakes everyone who took its channel before it was sent.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

func (s *signal) channel() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) send() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// New returns a notifier, which the caller has to Run and to tell of each change.
func New(log record.Scanner) *Notifier {
	return &Notifier{
		log: log, grown: make(chan struct{}, 1), closed: make(chan struct{}),
		groups: map[string]*group{}, index: match.NewIndex[*group](),
	}
}

// Sleep says what a waiter sleeps until: the end of For, a change to its subscription or, with OrEvent, an event.
type Sleep struct {
	For     time.Duration
	OrEvent bool
}

// Hold calls decide, and sleeps as that says, until it returns no Sleep. The frames of decide are off the stack
// during a sleep, so a held wait takes little memory however much a decision needs.
func (n *Notifier) Hold(ctx context.Context, id string, filter *match.Filter, decide func() (*Sleep, error)) error {
	g := n.join(id, filter)
	defer n.leave(id, g)
	for {
		// Taken before deciding, so that nothing can slip in between the decision and the sleep.
		onEvent, onChange := g.onEvent.channel(), g.onChange.channel()
		sleep, err := decide()
		if sleep == nil {
			return err
		}
		if !sleep.OrEvent {
			onEvent = nil
		}
		select {
		case <-onEvent:
		case <-onChange:
		case <-time.After(min(sleep.For, maxSleep)):
		case <-ctx.Done():
			return ctx.Err()
		case <-n.closed:
			return ErrClosed
		}
	}
}

func (n *Notifier) join(id string, filter *match.Filter) *group {
	n.mu.Lock()
	g := n.groups[id]
	if g == nil {
		g = &group{filter: filter}
		n.groups[id] = g
	}
	g.size++
	n.mu.Unlock()
	g.indexed.Do(func() { n.index.Add(g.filter, g) })
	return g
}

func (n *Notifier) leave(id string, g *group) {
	n.mu.Lock()
	g.size--
	if g.size > 0 {
		n.mu.Unlock()
		return
	}
	delete(n.groups, id)
	n.mu.Unlock()
	n.index.Remove(g.filter, g)
}

// Changed passes on a change of the store. It does not block.
func (n *Notifier) Changed(change record.Change) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if g := n.groups[change.Subscription]; g != nil {
		g.onChange.send()
	}
	if change.Unknown {
		for _, g := range n.groups {
			g.onChange.send()
		}
	}
	if change.Head <= n.head {
		return
	}
	n.head = change.Head
	if len(n.groups) == 0 {
		n.followed = n.head
	} else if len(n.grown) == 0 { // the only sender holds mu, so this cannot block
		n.grown <- struct{}{}
	}
}

// Run follows the log until ctx ends, and then ends every Hold.
func (n *Notifier) Run(ctx context.Context) {
	context.AfterFunc(ctx, func() { close(n.closed) }) // at once, even while a scan is waiting for the store
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.grown:
		}
		n.mu.Lock()
		from, head := n.followed, n.head
		n.followed = head
		n.mu.Unlock()
		if head-from > maxLag || n.follow(ctx, from, head) != nil {
			n.Changed(record.Change{Unknown: true})
		}
	}
}

func (n *Notifier) follow(ctx context.Context, from, head record.Seq) error {
	for from < head {
		withJSON := n.index.NeedsJSON()
		batch, err := n.log.Scan(ctx, record.Query{After: from, Limit: int(min(head-from, 1024)), JSON: withJSON})
		if err != nil || batch.Through <= from {
			return err
		}
		// A waiter that comes meanwhile and needs the JSON sees these events by itself.
		n.index.Visit(batch.Events, func(g *group) { g.onEvent.send() })
		from = batch.Through
	}
	return nil
}
