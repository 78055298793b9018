package target

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/wakespec/wakespec/suite/internal/check"
)

func agentChecks() []check.Check {
	return slices.Concat(
		area("reading", agents,
			scenario{name: "works", rule: "works", title: "it reads the pending events, acks them and exits", run: agentWorks},
			scenario{name: "core-hub", rule: "works", title: "it works with a hub that has only core", run: agentWorksOnCoreHub},
			scenario{name: "opaque-cursors", rule: "opaque-cursors", title: "it works with cursors that do not sort and need URL-encoding", run: agentKeepsCursorsOpaque},
			scenario{name: "integer-cursors", rule: "opaque-cursors", title: "it sends an integer cursor back as a string, and computes none", run: agentSendsStrings},
			scenario{name: "short-pages", rule: "short-pages", title: "it gets past short and empty pages", run: agentPassesShortPages},
		),
		area("tokens", agents,
			scenario{name: "sends-token", rule: "sends-token", title: "it works where the subscription's token is all that it may use", run: agentSendsToken},
		),
		area("forged-pings", agents,
			scenario{name: "cursor-ahead", rule: "hub-cursor", title: "a ping whose cursor is ahead makes it miss no event", run: agentIgnoresCursorAhead},
		),
		area("duplicate-pings", agents,
			scenario{name: "stale-ping", rule: "hub-cursor", title: "a ping with an old cursor makes it read no acked event", run: agentIgnoresStaleCursor},
			scenario{name: "nothing-pending", rule: "idle", title: "the same ping again, with nothing pending, makes it ack nothing", run: agentIdles},
		),
		area("acking", agents,
			scenario{name: "late-events", rule: "acks-read", title: "it does not ack events that arrive after its read", run: agentLeavesLateEvents},
			scenario{name: "forged-cursor", rule: "acks-read", title: "it does not ack a ping's cursor that it has not read up to", run: agentIgnoresCursorAhead},
			scenario{name: "failed-read", rule: "acks-read", title: "it acks nothing unread when a read fails", run: agentSurvivesFailedRead},
			scenario{name: "event-by-event", rule: "acks-each", title: "it acks event by event", run: agentAcksEach},
		),
	)
}

// runAgent runs the agent once, to its exit, and ends the check if it broke any rule on the way.
func (s *scene) runAgent(p ping) {
	s.launch([]string{"WAKE_PING=" + jsonAnswer(0, p).body, "WAKE_TOKEN=" + s.hub.token})
	exited := s.await(s.Slack, func() bool { return s.target.exited || len(s.hub.missteps) > 0 })
	if missteps := look(s, func() []misstep { return s.hub.missteps }); len(missteps) > 0 {
		m := missteps[0]
		s.blame(m.request)
		s.broken(m.rule, m.what, m.expected, m.actual)
	}
	if !exited {
		s.broken(s.baseRule(), "the agent did not exit", "it does its work and exits", s.whyNot(s.Slack))
	}
}

// baseRule is the rule to blame for a failure to work at all: the check's own once the agent has shown that it can.
func (s *scene) baseRule() string {
	if s.proven {
		return s.rule()
	}
	return "works"
}

func (s *scene) agentPing() (p ping) {
	s.update(func() { p = s.hub.newPing() })
	return p
}

// drain wakes the agent, as a watcher would, until nothing is pending. It may leave events for a later run,
// but each run has to move the cursor.
func (s *scene) drain() {
	for look(s, s.hub.pending) > 0 {
		before := look(s, func() int { return s.hub.cursor })
		s.runAgent(s.agentPing())
		if look(s, func() bool { return s.hub.cursor == before }) {
			s.broken(s.baseRule(), "a run left the cursor where it was, so no later run would get further",
				"an ack", fmt.Sprintf("none, with %d pending (%s)", look(s, s.hub.pending), s.target.status))
		}
	}
}

// prove has the agent handle one plain event, so that what goes wrong afterwards is due to what the check changes.
func (s *scene) prove() {
	s.hub.emit(1)
	s.drain()
	s.proven = true
}

func agentWorks(s *scene) {
	s.hub.forge = func(p *ping) { p.Future = []byte("true") }
	s.hub.emit(2)
	s.hub.append(1, false)
	s.hub.emit(3)
	s.drain()
}

func agentWorksOnCoreHub(s *scene) {
	s.hub.onlyCore = true
	s.hub.emit(2)
	s.drain()
}

func agentSendsToken(s *scene) {
	s.prove()
	s.update(func() { s.hub.strictTokens = true })
	s.hub.emit(2)
	s.drain()
}

func agentKeepsCursorsOpaque(s *scene) {
	s.prove()
	// To an agent, which keeps no state, this is another hub.
	s.update(func() { s.hub.cursorText, s.hub.pageSpan = opaqueCursor, 2 })
	s.hub.emit(5)
	s.drain()
}

func agentSendsStrings(s *scene) {
	s.prove()
	var since int
	s.update(func() {
		// They have gaps, and gain a digit.
		s.hub.integerCursors, s.hub.cursorText = true, func(position int) string { return strconv.Itoa(position*position*7 + 60) }
		s.hub.pageSpan, since = 2, len(s.hub.seen(routeAck))
	})
	s.hub.emit(4)
	s.drain()
	for _, ack := range look(s, func() []*request { return s.hub.seen(routeAck)[since:] }) {
		if ack.body.Cursor[0] != '"' {
			s.blame(ack)
			s.Fail("it sent a cursor as a number", `"`+string(ack.body.Cursor)+`"`, string(ack.body.Cursor))
		}
	}
}

func agentPassesShortPages(s *scene) {
	s.prove()
	s.update(func() { s.hub.pageSpan = 2 })
	for range 2 {
		s.hub.append(5, false)
		s.hub.emit(1)
	}
	s.drain()
}

func agentIgnoresCursorAhead(s *scene) {
	s.prove()
	s.hub.emit(4)
	s.update(func() {
		// Short pages keep an agent that acks the ping's cursor from having read that far by chance.
		s.hub.pageSpan = 1
		s.hub.forge = func(p *ping) { p.Cursor = s.hub.cursorText(len(s.hub.log)) }
	})
	s.drain()
}

func agentIgnoresStaleCursor(s *scene) {
	s.prove()
	s.hub.emit(2)
	var since int
	s.update(func() {
		s.hub.forge, since = func(p *ping) { p.Cursor = s.hub.cursorText(0) }, len(s.hub.seen(routeLog))
	})
	s.drain()
	// The subscription's own route never goes back behind the cursor, so only a read of the log can.
	for _, read := range look(s, func() []*request { return s.hub.seen(routeLog)[since:] }) {
		if stale := s.hub.cursorText(0); read.query.Get("after") == stale {
			s.blame(read)
			s.Fail("it read the log from the ping's cursor", "a read from the hub's cursor, "+s.hub.cursorText(1), "after="+stale)
		}
	}
}

func agentIdles(s *scene) {
	stale := s.agentPing()
	s.prove()
	s.hub.append(2, false)
	since := look(s, func() int { return len(s.hub.seen(routeAck)) })
	s.runAgent(stale)
	if acks := look(s, func() []*request { return s.hub.seen(routeAck)[since:] }); len(acks) > 0 {
		s.blame(acks[0])
		s.Fail("it acked although nothing was pending", "no ack", "an ack of "+show(string(acks[0].body.Cursor)))
	}
}

func agentLeavesLateEvents(s *scene) {
	s.prove()
	late := 2
	s.update(func() {
		s.hub.pageSpan = 2
		s.hub.afterRead = func() {
			if late--; late >= 0 {
				s.hub.log = append(s.hub.log, entry{wanted: true})
			}
		}
	})
	s.hub.emit(3)
	s.drain()
}

func agentSurvivesFailedRead(s *scene) {
	s.prove()
	s.hub.emit(2)
	s.hub.play(routeEvents, refusal(http.StatusInternalServerError, "internal"))
	s.hub.play(routeLog, refusal(http.StatusInternalServerError, "internal"))
	// It may give up or try again, but the hub notes any ack of what it has not read.
	s.runAgent(s.agentPing())
	s.update(func() { clear(s.hub.script) })
	s.drain()
}

func agentAcksEach(s *scene) {
	s.hub.emit(3)
	s.drain()
	if ack := look(s, func() *request { return s.hub.first(func(r *request) bool { return r.passed > 1 }) }); ack != nil {
		s.blame(ack)
		s.Fail("one ack covered several events", "an ack for each event", fmt.Sprintf("one for %d", ack.passed))
	}
}
