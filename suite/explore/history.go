package explore

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/spec"
)

const clients = 5

// A history is what several clients did to one subscription at once. Every event of it matches.
type history struct {
	*session
	path  string
	start string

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
	answer := s.send(request{http.MethodPost, "/subscriptions", marshal(object{"filter": object{"types": patterns{s.name}}}), operator})
	answer.expect("sub-create", created)
	shown := decode[subscriptionAnswer](answer)
	h := &history{session: s, path: "/subscriptions/" + s.bind(answer, "SUB", ".id", shown.ID).String(), start: string(shown.Cursor)}
	first := s.bind(answer, "CURSOR", ".cursor", h.start)

	var running errgroup.Group
	for client := range clients {
		running.Go(func() error {
			return attempt(func() {
				for i := client; i < len(steps); i += clients {
					h.run(i, steps[i])
				}
			})
		})
	}
	if err := running.Wait(); err != nil {
		panic(halt{err})
	}
	h.look()
	if order, whole := h.logOrder(first); whole {
		h.judge(order)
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
		call.answer = h.send(request{http.MethodPost, "/events", marshal(object{"type": h.name, "source": h.name, "id": call.name}), operator})
		call.outcome, call.seq = call.answer.expect("emit-accepted", created, ok), string(decode[receipt](call.answer).Seq)
		h.learn(&h.emitted, call.answer, ".seq", call.seq)
	case read:
		call.answer = h.firstEvents(oneOf(c, 0, 1, 3))
		for i, raw := range decode[pageAnswer](call.answer).Events {
			h.learn(&h.seen, call.answer, fmt.Sprintf(".events[%d].seq", i), seqOf(raw))
		}
	case ack:
		to, found := h.target(c, h.claims(spec.Capabilities) && c.rarely(4))
		if !found {
			return
		}
		call.seq, call.answer = to.text, h.send(request{http.MethodPost, h.path + "/ack", fmt.Sprintf(`{"cursor":%s}`, to.name), operator})
		call.outcome = call.answer.expect("ack-moves", ok, notDelivered)
	case skip:
		to, found := h.target(c, true)
		if !found {
			return
		}
		call.seq, call.answer = to.text, h.send(request{http.MethodPost, h.path + "/skip", fmt.Sprintf(`{"cursor":%s,"reason":%q}`, to.name, call.name), operator})
		call.outcome = call.answer.expect("skip-one", ok, notBlocking)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, call)
	if call.outcome == ok && call.action != emit {
		h.reached = string(decode[subscriptionAnswer](call.answer).Cursor)
	}
}

func (h *history) learn(into *[]position, answer *record, path, seq string) {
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
		answer = h.send(request{method: http.MethodGet, target: h.path + "/events" + query(after, limit), token: operator})
		answer.expect("sub-read", ok)
		page := decode[pageAnswer](answer)
		if len(page.Events) > 0 || !page.HasMore {
			break
		}
		after.name = h.bind(answer, "CURSOR", ".cursor", string(page.Cursor))
	}
	return answer
}

func (h *history) look() {
	call := concurrentCall{action: look, began: time.Now()}
	call.answer = h.send(request{method: http.MethodGet, target: h.path, token: operator})
	call.outcome = call.answer.expect("sub-create", ok)
	h.calls = append(h.calls, call)
}

// logOrder numbers the events from 1 as the log has them in the end. The start is 0.
func (h *history) logOrder(after variable) (order map[string]int, whole bool) {
	const maxPages = 500
	order = map[string]int{h.start: 0}
	for range maxPages {
		answer := h.send(request{method: http.MethodGet, target: "/events" + query(position{name: after}, 1000, "types="+h.name), token: operator})
		answer.expect("log-types", ok)
		page := decode[pageAnswer](answer)
		for _, raw := range page.Events {
			if _, twice := order[seqOf(raw)]; twice {
				disagree("page-after", "each event once, after the subscription's first cursor", seqOf(raw))
			}
			order[seqOf(raw)] = len(order)
		}
		// A busy log may never run out of pages.
		if !page.HasMore || len(order) > len(h.emitted) {
			return order, true
		}
		after = h.bind(answer, "CURSOR", ".cursor", string(page.Cursor))
	}
	return nil, false
}

// tally is the state of a history: the numbers of the newest event, of the cursor, and of the last event that was read.
type tally struct{ newest, cursor, delivered int }

// An effect is one atomic part of a call. It reports whether it can happen in a state, and changes that.
type effect func(*tally) bool

var tallyModel = porcupine.Model{
	Init: func() any { return tally{} },
	Step: func(state, input, _ any) (bool, any) {
		next := state.(tally)
		return input.(effect)(&next), next
	},
}

func (h *history) judge(order map[string]int) {
	j := judgement{order: order, guarded: h.claims(spec.Capabilities), calls: h.calls, skipped: map[string]string{}}
	if h.claims(spec.Economics) {
		letters, whole := h.deadLetters(h.send(request{method: http.MethodGet, target: h.path + "/dead-letters", token: operator}))
		if !whole {
			return
		}
		for _, letter := range letters {
			seq := seqOf(letter.Event)
			if j.skipped[letter.Reason] != "" || !slices.ContainsFunc(h.calls, func(c concurrentCall) bool {
				return c.action == skip && c.outcome == ok && c.name == letter.Reason && c.seq == seq
			}) {
				disagree("dead-letters-listed", "at most one dead letter for each skip that got 200", fmt.Sprintf("another, for %q with the reason %q", seq, letter.Reason))
			}
			j.skipped[letter.Reason] = seq
		}
	}
	j.check()
}

// A judgement needs no hub: it is the calls of a history, and what the hub held in the end.
type judgement struct {
	calls   []concurrentCall
	order   map[string]int
	guarded bool
	// skipped has the reasons of the skips that left a dead letter.
	skipped map[string]string
}

func (j judgement) check() {
	j.checkRepeats()
	var operations []porcupine.Operation
	for _, call := range j.calls {
		for _, e := range j.effects(call) {
			operations = append(operations, porcupine.Operation{Input: e,
				Call: call.began.Sub(j.calls[0].began).Nanoseconds(), Return: call.answer.Answered.Sub(j.calls[0].began).Nanoseconds()})
		}
	}
	// A search that takes too long has found nothing.
	if porcupine.CheckOperationsTimeout(tallyModel, operations, 5*time.Second) == porcupine.Illegal {
		disagree("", "answers that some order of the requests explains, where each takes effect between its start and its end", "no such order")
	}
}

func (j judgement) checkRepeats() {
	seqs, accepted := map[string]string{}, map[string]int{}
	for _, call := range j.calls {
		if call.action != emit {
			continue
		}
		if first, repeat := seqs[call.name]; repeat {
			same("emit-repeat", "for the id "+call.name+", the seq", first, call.seq)
		}
		if seqs[call.name] = call.seq; call.outcome == created {
			accepted[call.name]++
		}
	}
	for id := range seqs {
		same("emit-repeat", "for the id "+id+", the number of 201s:", 1, accepted[id])
	}
}

func (j judgement) number(seq string) int {
	n, found := j.order[seq]
	if !found {
		disagree("read-after-write", fmt.Sprintf("the event %q in the log", seq), "a log without it")
	}
	return n
}

// effects splits a call where the standard does not ask for one atomic step: a hub may look at the cursor
// and at the log one after the other, and may read the subscription for its answer after the change.
func (j judgement) effects(call concurrentCall) []effect {
	if call.action == read {
		return j.readEffects(call)
	}
	var effects []effect
	n := 0
	if call.action != look {
		n = j.number(call.seq)
	}
	if call.action != emit && call.outcome == ok {
		shown := decode[subscriptionAnswer](call.answer)
		cursor := j.number(string(shown.Cursor))
		effects = append(effects, func(t *tally) bool { return t.cursor == cursor && cursor >= n })
		if call.action == look {
			same("pending-count", "in the end, pending", float64(len(j.order)-1-cursor), shown.Pending)
			return effects
		}
	}
	return append(effects, func(t *tally) bool {
		unread := j.guarded && n > max(t.cursor, t.delivered)
		switch {
		case call.outcome == created:
			t.newest++
			return t.newest == n
		case call.action == emit:
			return t.newest >= n
		case call.outcome == notDelivered:
			return unread
		case call.action == ack:
			t.cursor = max(t.cursor, n)
			return !unread
		case call.outcome == notBlocking:
			return n > t.cursor+1
		case j.skipped[call.name] != "":
			t.cursor++
			return t.cursor == n
		}
		return n <= t.cursor
	})
}

func (j judgement) readEffects(call concurrentCall) []effect {
	page := decode[pageAnswer](call.answer)
	if len(page.Events) == 0 {
		// It claims that the cursor is past every event that was accepted before it began.
		accepted := 0
		for _, other := range j.calls {
			if other.action == emit && other.answer.Answered.Before(call.began) && !page.HasMore {
				accepted = max(accepted, j.number(other.seq))
			}
		}
		return []effect{func(t *tally) bool { return t.cursor >= accepted }}
	}
	first := j.number(seqOf(page.Events[0]))
	for i, raw := range page.Events {
		if j.number(seqOf(raw)) != first+i {
			disagree("log-append-only", "a page with no gap, in the order that the log has in the end", string(call.answer.ResponseBody))
		}
	}
	last := first + len(page.Events) - 1
	return []effect{
		func(t *tally) bool { return t.cursor == first-1 },
		func(t *tally) bool { return t.newest == last || page.HasMore && t.newest > last },
		func(t *tally) bool { t.delivered = max(t.delivered, last); return t.newest >= last },
	}
}
