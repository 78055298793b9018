package explore

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/client"
)

const clients = 5

// A history is what several clients did to one subscription at once. Every event of it matches.
type history struct {
	*session
	path  string
	start position

	mu sync.Mutex
	// emitted and seen are the events whose seq came from an emit and from a read, as they came.
	emitted, seen []position
	// reached is the last cursor that an answer showed.
	reached string
	calls   []concurrentCall
}

type concurrentCall struct {
	action action
	// name is the id of an emit or the reason of a skip; seq is the cursor that an ack or a skip sent.
	name, seq string
	began     time.Time
	answer    *record
	outcome   outcome
}

func runHistory(s *session, steps []step) {
	answer := s.send(post("/subscriptions", marshal(object{"filter": object{"types": patterns{s.name}}})))
	answer.expect("sub-create", created)
	shown := decode[subscriptionAnswer](answer)
	id := s.bind(answer, "SUB", ".id", shown.ID)
	h := &history{session: s, path: "/subscriptions/" + id.String(), start: s.bindCursor(answer, shown.Cursor)}

	var running errgroup.Group
	for first := range clients {
		running.Go(func() error {
			return attempt(func() {
				for i := first; i < len(steps); i += clients {
					h.run(i, steps[i])
				}
			})
		})
	}
	if err := running.Wait(); err != nil {
		panic(trialEnd{err})
	}
	h.inspect()
	if order, whole := h.logOrder(); whole {
		h.checkAgainst(order)
	}
}

func (h *history) run(number int, s step) {
	c := &chooser{s.choices[:]}
	call := concurrentCall{action: s.action, name: fmt.Sprint("n", number), began: time.Now()}
	switch s.action {
	case emit:
		if c.rarely(3) {
			call.name = fmt.Sprint("shared", number/clients) // other clients may send it at the same moment
		}
		call.answer = h.send(post("/events", marshal(object{"type": h.name, "source": h.name, "id": call.name})))
		call.outcome = call.answer.expect("emit-accepted", created, ok)
		call.seq = string(decode[client.Event](call.answer).Seq)
		h.remember(&h.emitted, call.answer, ".seq", call.seq)
	case read:
		call.answer = h.firstEvents(oneOf(c, 0, 1, 3))
		for i, e := range decode[client.Page](call.answer).Events {
			h.remember(&h.seen, call.answer, fmt.Sprintf(".events[%d].seq", i), string(e.Seq))
		}
	case ack:
		to, found := h.target(c, h.claims(spec.Capabilities) && c.rarely(4))
		if !found {
			return
		}
		call.seq = to.text
		call.answer = h.send(post(h.path+"/ack", fmt.Sprintf(`{"cursor":%s}`, to.name)))
		call.outcome = call.answer.expect("ack-moves", ok, notDelivered)
	case skip:
		to, found := h.target(c, true)
		if !found {
			return
		}
		call.seq = to.text
		call.answer = h.send(post(h.path+"/skip", fmt.Sprintf(`{"cursor":%s,"reason":%q}`, to.name, call.name)))
		call.outcome = call.answer.expect("skip-one", ok, notBlocking)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, call)
	if call.outcome == ok && call.action != emit {
		h.reached = string(decode[subscriptionAnswer](call.answer).Cursor)
	}
}

func (h *history) remember(into *[]position, answer *record, path, seq string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.ContainsFunc(*into, func(p position) bool { return p.text == seq }) {
		*into = append(*into, position{name: h.bind(answer, "SEQ", path, seq), text: seq})
	}
}

// target picks an event near the cursor, where the clients get in each other's way.
func (h *history) target(c *chooser, unreadToo bool) (position, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.seen
	if unreadToo {
		known = h.emitted
	}
	if len(known) == 0 {
		return position{}, false
	}
	near := slices.IndexFunc(known, func(p position) bool { return p.text == h.reached }) + oneOf(c, 1, 2, 1, 3, 0)
	return known[min(max(near, 0), len(known)-1)], true
}

// firstEvents reads from the subscription's cursor, past a few empty pages.
func (h *history) firstEvents(limit int) (answer *record) {
	var after position
	for range maxPagesRead {
		answer = h.send(get(h.path + "/events" + query(after, limit)))
		answer.expect("sub-read", ok)
		page := decode[client.Page](answer)
		if len(page.Events) > 0 || !page.HasMore {
			break
		}
		after = h.bindCursor(answer, page.Cursor)
	}
	return answer
}

func (h *history) inspect() {
	call := concurrentCall{action: inspect, began: time.Now()}
	call.answer = h.send(get(h.path))
	call.outcome = call.answer.expect("sub-create", ok)
	h.calls = append(h.calls, call)
}

// logOrder numbers the events from 1 as the log has them in the end. The start is 0.
func (h *history) logOrder() (order map[string]int, whole bool) {
	const maxPages = 500
	after := h.start
	order = map[string]int{after.text: 0}
	for range maxPages {
		answer := h.send(get("/events" + query(after, 1000, "types="+h.name)))
		answer.expect("log-types", ok)
		page := decode[client.Page](answer)
		for _, e := range page.Events {
			if _, twice := order[string(e.Seq)]; twice {
				disagree("page-after", "each event once, after the subscription's first cursor", string(e.Seq))
			}
			order[string(e.Seq)] = len(order)
		}
		// A busy log may never run out of pages.
		if !page.HasMore || len(order) > len(h.emitted) {
			return order, true
		}
		after = h.bindCursor(answer, page.Cursor)
	}
	return nil, false
}

func (h *history) checkAgainst(order map[string]int) {
	j := finishedHistory{order: order, deliveredOnly: h.claims(spec.Capabilities),
		calls: h.calls, skipped: map[string]string{}}
	if h.claims(spec.Economics) {
		letters, whole := h.deadLetters(h.send(get(h.path + "/dead-letters")))
		if !whole {
			return
		}
		for _, letter := range letters {
			seq := string(letter.Event.Seq)
			asked := slices.ContainsFunc(h.calls, func(c concurrentCall) bool {
				return c.action == skip && c.outcome == ok && c.name == letter.Reason && c.seq == seq
			})
			if !asked || j.skipped[letter.Reason] != "" {
				disagree("dead-letters-listed", "at most one dead letter for each skip that got 200",
					fmt.Sprintf("another, for %q with the reason %q", seq, letter.Reason))
			}
			j.skipped[letter.Reason] = seq
		}
	}
	j.check()
}
