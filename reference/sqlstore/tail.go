package sqlstore

import (
	"slices"
	"sync"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
)

// The tail has up to so many events, of so many bytes in all.
const tailEvents, tailBytes = 64, 1 << 20

// A tail is the end of a SQLite log, in memory: the events that waiters are about to look at, just after a commit
// has emptied the page cache of each connection that reads. No event is visible until the tail's head has reached it.
type tail struct {
	mu   sync.Mutex
	head hub.Seq
	// events lead up to head, with no gap.
	events []hub.Event
}

// extend takes the head that a commit has left, and the events that lead up to it.
func (t *tail) extend(head hub.Seq, added []hub.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if head != t.head+hub.Seq(len(added)) {
		t.events = nil
	}
	events := append(t.events, added...)
	first := len(events)
	for bytes := 0; first > 0 && len(events)-first < tailEvents; first-- {
		e := events[first-1]
		if bytes += sizeOf(e) + cap(e.JSON) - len(e.JSON); bytes > tailBytes {
			break
		}
	}
	t.head, t.events = head, slices.Delete(events, 0, first)
}

func (t *tail) newest() hub.Seq {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.head
}

// forget empties the tail, so that reads go to the database.
func (t *tail) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = nil
}

// scan answers a query if the tail reaches back far enough. It leaves out no event, and no JSON.
func (t *tail) scan(q hub.Query) (batch hub.Batch, complete bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	batch = hub.Batch{Through: t.head, Head: t.head}
	behind := t.head - min(q.After, t.head)
	if behind > hub.Seq(len(t.events)) {
		return hub.Batch{}, false
	}
	events := t.events[len(t.events)-int(behind):]
	if len(events) > q.Limit {
		events = events[:q.Limit]
		batch.Through = events[q.Limit-1].Seq
	}
	batch.Events = slices.Clone(events)
	return batch, true
}

// asRead is an event as the database would return it.
func asRead(e hub.Event) hub.Event {
	e.Received = time.Unix(0, e.Received.UnixNano()).UTC()
	return e
}
