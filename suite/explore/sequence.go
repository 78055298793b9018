package explore

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
	"github.com/wakespec/wakespec/suite/internal/model"
)

// maxSequenceTime keeps real time too short to end a limit.
const maxSequenceTime = 10 * time.Minute

// A simulation runs a hub and the model side by side: a step sends a request, checks the answer and updates the model.
type simulation struct {
	*session
	world
	c *chooser
}

func runSequence(s *session, steps []step) {
	w := &simulation{session: s}
	general := map[action]func(){
		emit: w.emit, emitAgain: w.emitAgain, readLog: w.readLog, subscribe: w.subscribe, list: w.list,
		sendInvalid: w.sendInvalid, createKey: w.createKey, deleteKey: w.deleteKey, advanceClock: w.advanceClock}
	onSubscription := map[action]func(*subscription){
		read: w.read, ack: w.ack, wait: w.wait, inspect: w.inspect, unsubscribe: w.unsubscribe, skip: w.skip,
		patch: w.patch, renew: w.renew, release: w.release, resume: w.resume,
		listDeadLetters: w.listDeadLetters, rotateToken: w.rotateToken}
	began := time.Now()
	for _, step := range steps {
		w.c = &chooser{step.choices[:]}
		if time.Since(began) > maxSequenceTime {
			return
		} else if run := general[step.action]; run != nil {
			run()
		} else if sub := w.chooseSubscription(); sub != nil {
			onSubscription[step.action](sub)
		}
	}
}

// chooseSubscription favours the oldest that is left, so that one subscription goes through many steps.
func (w *simulation) chooseSubscription() *subscription {
	other, which := w.c.rarely(3), w.c.below(1<<16)
	if oldest := slices.IndexFunc(w.subs, func(s *subscription) bool { return !s.Deleted }); oldest >= 0 && !other {
		return w.subs[oldest]
	} else if len(w.subs) == 0 {
		return nil
	}
	return w.subs[which%len(w.subs)]
}

// prefixed puts the trial's name before each pattern.
func (w *simulation) prefixed(list patterns) patterns {
	named := make(patterns, len(list))
	for i, pattern := range list {
		named[i] = w.name + pattern
	}
	return named
}

func (w *simulation) subscribe() {
	sub := &subscription{}
	body := object{"filter": w.chooseFilter(&sub.filter)}
	from := oneOf(w.c, "", "head", "start")
	if from != "" {
		body["from"] = from
	}
	var limits model.Limits
	if w.claims(spec.Economics) {
		limits = w.chooseLimits(model.Defaults, body)
	}
	sub.Subscription = model.New(limits, w.claims(spec.Capabilities))
	sub.Now = w.now
	sub.owner = w.chooseKey(false)
	r := post("/subscriptions", marshal(body)).as(tokenOf(sub.owner))
	if sub.owner != nil && !w.mayCreate(r, sub.owner, &sub.filter) {
		return
	}
	answer := w.send(r)
	answer.expect("sub-create", created)
	shown := decode[subscriptionAnswer](answer)
	for _, other := range w.subs {
		if shown.ID == w.value(other.id) {
			disagree("sub-create", "a new id", shown.ID)
		}
	}
	sub.id = w.bind(answer, "SUB", ".id", shown.ID)
	if w.claims(spec.Capabilities) {
		sub.token = w.bindToken(answer, shown.Token)
	}
	sub.cursor = w.bindCursor(answer, shown.Cursor)
	sub.cursor.high = 1
	if from != "start" {
		sub.cursor.low, sub.cursor.high = w.head()
	}
	for _, e := range w.matching(sub.filter, sub.cursor) {
		sub.offer(e)
	}
	sub.given, w.subs = []position{sub.cursor}, append(w.subs, sub)
	shown.Token = ""
	w.compare(sub, shown, "sub-from")
}

// chooseFilter always keeps to the trial's own types or sources, since others may be writing to the log.
func (w *simulation) chooseFilter(f *filter) object {
	members := object{}
	types, sources := w.prefixed(oneOf(w.c, typePatterns...)), w.prefixed(oneOf(w.c, sourcePatterns...))
	by := w.c.below(7)
	if by != 6 {
		f.types, members["types"] = types, types
	}
	if by >= 5 {
		f.sources, members["sources"] = sources, sources
	}
	extra, first, second := w.c.below(13), oneOf(w.c, samplePredicates...), oneOf(w.c, samplePredicates...)
	switch {
	case !w.claims(spec.Filters):
	case extra == 8:
		f.subjects, members["subjects"] = patterns{"s*"}, patterns{"s*"}
	case extra == 9:
		f.conditions, members["schema"] = []condition{sampleSchema}, json.RawMessage(sampleSchema.json)
	case extra == 10:
		f.conditions = []condition{first, second}
		members["where"] = json.RawMessage("[" + first.json + "," + second.json + "]")
	case extra > 10:
		f.conditions, members["where"] = []condition{first}, json.RawMessage("["+first.json+"]")
	}
	return members
}

type subscriptionAnswer struct {
	model.Shown
	ID, Token string
	Cursor    check.Cursor
}

// compare checks a subscription in an answer against the model. A wrong cursor breaks the given requirement.
func (w *simulation) compare(sub *subscription, shown subscriptionAnswer, requirement string) {
	expectSame("sub-format", "the id", w.value(sub.id), shown.ID)
	expectSame(requirement, "the cursor", sub.cursor.text, string(shown.Cursor))
	if w.claims(spec.Capabilities) && shown.Token != "" {
		disagree("token-shown-once", "no token", "a token")
	}
	if d := sub.Compare(shown.Shown, false); d != nil {
		expectSame(d.Requirement, d.Member, d.Expected, d.Actual)
	}
	if sub.Parked == "no_progress" {
		blocking := client.Decode[client.Event](shown.Parked.Blocking)
		expectSame("park-shown", "parked.blocking.id", sub.pending()[0].id, blocking.ID)
		expectSame("park-shown", "parked.blocking.seq", sub.pending()[0].seq.text, string(blocking.Seq))
	}
}

// expectModel expects the model's answer, and with a 200 the subscription as the model has it.
func (w *simulation) expectModel(answer *record, sub *subscription, want model.Answer) {
	if answer.expect(want.Requirement, outcomeOf(want)) == ok {
		w.compare(sub, decode[subscriptionAnswer](answer), want.Requirement)
	}
}

// expectSubscription expects 200 and the subscription as the model has it.
func (w *simulation) expectSubscription(answer *record, sub *subscription, requirement string) {
	answer.expect(requirement, ok)
	w.compare(sub, decode[subscriptionAnswer](answer), requirement)
}

func (w *simulation) inspect(sub *subscription) {
	if answer := w.call(sub, agentsToo, http.MethodGet, "", ""); answer != nil {
		w.expectSubscription(answer, sub, "read-moves-nothing")
	}
}

func (w *simulation) unsubscribe(sub *subscription) {
	if answer := w.call(sub, ownersOnly, http.MethodDelete, "", ""); answer != nil {
		w.expectModel(answer, sub, sub.Delete())
	}
}

func (w *simulation) list() {
	owner := w.chooseKey(false)
	first := w.send(get("/subscriptions").as(tokenOf(owner)))
	if owner != nil && owner.revoked {
		first.expect("key-revocation", unauthorized)
		return
	}
	times := map[string]int{}
	whole := w.pages(first, func(answer *record) {
		answer.expect("sub-list", ok)
		for _, shown := range decode[[]subscriptionAnswer](answer) {
			i := slices.IndexFunc(w.subs, func(s *subscription) bool { return w.value(s.id) == shown.ID })
			times[shown.ID]++
			if owner != nil && (i < 0 || w.subs[i].owner != owner) {
				disagree("auth-own-list", "only the key's own subscriptions", shown.ID)
			} else if i >= 0 && !w.subs[i].Deleted {
				w.compare(w.subs[i], shown, "sub-list")
			}
		}
	})
	for _, sub := range w.subs {
		what, listed := fmt.Sprintf("the times that %s is listed:", w.value(sub.id)), times[w.value(sub.id)]
		if sub.Deleted {
			expectSame("sub-delete", what, 0, listed)
		} else if (whole || listed > 0) && (owner == nil || sub.owner == owner) {
			expectSame("sub-list", what, 1, listed)
		}
	}
}

// choosePosition picks a cursor to send to a subscription: first of all, the last pending event that it has read.
func (w *simulation) choosePosition(sub *subscription) position {
	kind, which := w.c.below(6), w.c.below(1<<16)
	seen := sub.events[sub.Passed:sub.Delivered]
	switch {
	case kind <= 2 && len(seen) > 0:
		return seen[len(seen)-1-which%len(seen)].seq
	case kind == 3 || len(w.events) == 0:
		return sub.given[len(sub.given)-1-which%len(sub.given)]
	}
	p := w.events[which%len(w.events)].seq
	// A client sends what it read from the subscription. The standard settles two other cases: a cursor that is
	// behind, and, with capabilities, one that would pass an unread event.
	if p.atOrBehind(sub.cursor) || w.claims(spec.Capabilities) && sub.passesUnread(p) {
		return p
	}
	return sub.given[len(sub.given)-1]
}

func (w *simulation) ack(sub *subscription) {
	to := w.choosePosition(sub)
	answer := w.call(sub, agentsToo, http.MethodPost, "/ack", fmt.Sprintf(`{"cursor":%s}`, to.name))
	switch {
	case answer == nil:
	case sub.passesUnread(to):
		answer.expect("ack-delivered-only", notDelivered)
	case to.atOrBehind(sub.cursor):
		w.expectSubscription(answer, sub, "ack-monotonic")
	default:
		answer.expect("ack-moves", ok)
		// Of two cursors between the same events, only the hub knows which is further.
		if to.after(sub.cursor) || string(decode[subscriptionAnswer](answer).Cursor) == to.text {
			sub.moveCursor(to)
			sub.Advance(sub.upTo(sub.cursor))
		}
		w.expectSubscription(answer, sub, "ack-moves")
	}
}

func (w *simulation) wait(sub *subscription) {
	answer := w.call(sub, agentsToo, http.MethodGet, "/wait?timeout="+oneOf(w.c, "0", "0s", "0.0"), "")
	if answer == nil {
		return
	}
	saysParked := answer.ResponseHeader.Get("Wake-State") != ""
	if sub.MayBeHeld() && sub.HeldBy() == "" && answer.Status == http.StatusNoContent && !saysParked {
		return
	}
	want := sub.Wait()
	if answer.expect(want.Requirement, outcomeOf(want)) == ok {
		w.comparePing(sub, answer)
	} else if w.claims(spec.Economics) {
		expectSame("park-wait", "the presence of Wake-State: parked to be", sub.Parked != "", saysParked)
	}
}

func (w *simulation) comparePing(sub *subscription, answer *record) {
	ping := decode[struct {
		Subscription, Cursor, Wake string
		Pending                    float64
	}](answer)
	expectSame("ping-members", "the subscription", w.value(sub.id), ping.Subscription)
	expectSame("ping-members", "the cursor", sub.cursor.text, ping.Cursor)
	expectSame("pending-count", "pending", float64(sub.Pending()), ping.Pending)
	if !w.claims(spec.Economics) {
		return
	}
	if ping.Wake == "" || slices.ContainsFunc(sub.wakes, func(v variable) bool { return w.value(v) == ping.Wake }) {
		disagree("wake-id", "a wake with an id of its own", marshal(ping.Wake))
	}
	sub.wakes = append(sub.wakes, w.bind(answer, "WAKE", ".wake", ping.Wake))
}

func (w *simulation) advanceClock() {
	w.send(post("/_test/clock", marshal(object{"advance_s": clockStep.Seconds()}))).expect("test-clock", noContent)
	w.now += clockStep
	for _, sub := range w.subs {
		sub.Pass(clockStep)
	}
}

func outcomeOf(a model.Answer) outcome {
	return outcome(strings.TrimSpace(fmt.Sprint(a.Status, " ", a.Code)))
}
