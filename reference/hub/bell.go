package hub

import (
	"context"
	"sync"

	"github.com/wakespec/wakespec/reference/hub/internal/match"
)

// maxBellLag is how far the bell follows the log event by event; further behind, it rings for everyone.
const maxBellLag = 20_000

// bell tells held waits and pushers when to decide again. It follows the log in a goroutine of its own
// and rings only those whose filter an event may match, so an emit does nothing for anyone.
type bell struct {
	mu         sync.Mutex
	listeners  map[string]*listener
	head, rung Seq
	grown      chan struct{}

	indexMu sync.Mutex // apart from mu, which every emit takes
	index   *match.Index[*listener]
}

// A listener is shared by all who wait on one subscription.
type listener struct {
	users             int
	indexed           sync.Once
	filter            *match.Filter
	onEvent, onChange signal
}

// A signal wakes everyone who took its channel before it rang.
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

func (s *signal) ring() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

func newBell() *bell {
	return &bell{listeners: map[string]*listener{}, grown: make(chan struct{}, 1), index: match.NewIndex[*listener]()}
}

func (b *bell) listen(id string, filter *match.Filter) (l *listener, stop func()) {
	b.mu.Lock()
	if l = b.listeners[id]; l == nil {
		l = &listener{filter: filter}
		b.listeners[id] = l
	}
	l.users++
	b.mu.Unlock()
	l.indexed.Do(func() {
		b.indexMu.Lock()
		defer b.indexMu.Unlock()
		b.index.Add(l.filter, l)
	})
	return l, func() {
		b.mu.Lock()
		l.users--
		last := l.users == 0
		if last {
			delete(b.listeners, id)
		}
		b.mu.Unlock()
		if last {
			b.indexMu.Lock()
			defer b.indexMu.Unlock()
			b.index.Remove(l.filter, l)
		}
	}
}

func (b *bell) changed(change Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l := b.listeners[change.Subscription]; l != nil {
		l.onChange.ring()
	}
	if change.Unknown {
		for _, l := range b.listeners {
			l.onChange.ring()
		}
	}
	if change.Head > b.head {
		if b.head = change.Head; len(b.listeners) == 0 {
			b.rung = b.head
		} else {
			nudge(b.grown)
		}
	}
}

func (b *bell) run(ctx context.Context, store Store) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.grown:
		}
		b.mu.Lock()
		from, head := b.rung, b.head
		b.rung = head
		b.mu.Unlock()
		if head-from > maxBellLag || b.follow(ctx, store, from, head) != nil {
			b.changed(Change{Unknown: true})
		}
	}
}

func (b *bell) follow(ctx context.Context, store Store, from, head Seq) error {
	for from < head {
		b.indexMu.Lock()
		withJSON := b.index.NeedsJSON()
		b.indexMu.Unlock()
		batch, err := store.Scan(ctx, Query{After: from, Limit: int(min(head-from, 1024)), JSON: withJSON})
		if err != nil || batch.Through <= from {
			return err
		}
		events := make([]match.Event, len(batch.Events))
		for i, e := range batch.Events {
			// A listener that comes meanwhile and needs the JSON sees these events by itself.
			events[i] = e.forFilter(withJSON)
		}
		b.indexMu.Lock()
		b.index.Visit(events, func(l *listener) { l.onEvent.ring() })
		b.indexMu.Unlock()
		from = batch.Through
	}
	return nil
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
