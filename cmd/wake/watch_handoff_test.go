//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/chain"
	"github.com/wakespec/wakespec/reference/client"
)

// key makes a key and returns its token.
func (l *laptop) key(key client.Key) string {
	l.Helper()
	hub, _ := l.operator()
	made, err := hub.CreateKey(l.Context(), key)
	if err != nil {
		l.Fatal(err)
	}
	return made.Token
}

func (l *laptop) emitterKey(source string, types ...string) string {
	return l.key(client.Key{Role: "emitter", Source: source, Types: types})
}

func (l *laptop) logged(types ...string) []client.Event {
	l.Helper()
	hub, _ := l.operator()
	page, err := hub.Events(l.Context(), client.Query{Types: types, Limit: 1000})
	if err != nil {
		l.Fatal(err)
	}
	return page.Events
}

func TestTwoAgentsThatAnswerEachOtherStopAtTheDepth(t *testing.T) {
	l, g := newLaptop(t), NewWithT(t)
	left, leftSub := l.watch("--types", "ping", "--emit-key", l.emitterKey("left", "pong"), "--exec", "wake emit pong")
	_, rightSub := l.watch("--types", "pong", "--emit-key", l.emitterKey("right", "ping"), "--exec", "wake emit ping")
	l.run("emit", "unrelated", "--id", "first", "--source", "elsewhere")
	l.run("emit", "ping", "--id", "first", "--source", "user")
	last := left.await("the chain stops at --max-depth 8, so pong was not emitted; see `wake events --trace (\\w+)`")
	l.awaitNothingPending(leftSub)
	l.awaitNothingPending(rightSub)

	events := l.logged("ping", "pong")
	g.Expect(events).To(HaveLen(9))
	for i, event := range events[1:] {
		g.Expect(chain.Of(event.Extensions)).To(Equal(chain.Link{
			CauseID: events[i].ID, CauseSource: events[i].Source, Correlation: "first", Depth: i + 1, MaxDepth: 8,
		}))
	}
	trace := l.output("events", "--trace", last)
	lines := strings.Split(strings.TrimSpace(trace), "\n")
	g.Expect(lines).To(HaveLen(10), trace)
	g.Expect(lines[1]).To(MatchRegexp(`^0 .* ping +user +first`))
	g.Expect(lines[9]).To(MatchRegexp(`^8 .* ping +right +` + last + ` .*--max-depth 8: no agent may hand this on`))
	g.Expect(strings.Count(trace, "--max-depth")).To(Equal(1))

	var second client.Event
	asJSON := strings.Split(l.output("events", "--trace", events[4].ID, "--json"), "\n")
	g.Expect(json.Unmarshal([]byte(asJSON[1]), &second)).To(Succeed())
	g.Expect(second).To(Equal(events[1]))
	l.refuses(`no event with the id or correlationid "nothing"`, "events", "--trace", "nothing")
}

func TestARepeatedRunHandsOnNothingNew(t *testing.T) {
	l, g := newLaptop(t), NewWithT(t)
	key := l.emitterKey("planner", "step")
	l.variables = append(l.variables, "WAKE_EMIT_KEY="+key)
	l.write("agent", `#!/bin/sh
env >environment
wake emit step --data $$ && wake emit step --data $$ && wake emit step --subject other || exit 1
wake emit deploy 2>refused
[ -e agent.pid ] || { echo $$ >agent.pid; exec sleep 300; }
`)
	watcher, sub := l.watch("--types", "task.*", "--exec", "./agent")
	l.emit("one", "two")
	g.Expect(syscall.Kill(l.awaitPID("agent.pid"), syscall.SIGKILL)).To(Succeed())
	l.awaitNothingPending(sub)

	g.Expect(l.logged("step", "deploy")).To(HaveLen(6))
	g.Expect(strings.Count(watcher.printed(), "already had")).To(Equal(3))
	g.Expect(l.read("refused")).To(ContainSubstring("403"))
	g.Expect(l.read("environment")).NotTo(ContainSubstring(key))
}

func TestARunOfSeveralEventsNamesTheCause(t *testing.T) {
	l, g := newLaptop(t), NewWithT(t)
	hub, _ := l.operator()
	sub, err := hub.Subscribe(t.Context(), client.NewSubscription{Filter: client.Filter{Types: []string{"task.*"}}})
	g.Expect(err).NotTo(HaveOccurred())
	l.emit("one", "two")
	l.write("claude", `#!/bin/sh
cat >prompt
wake emit step 2>unnamed
WAKE_EMIT_URL=http://wrong@${WAKE_EMIT_URL#*@} wake emit step --cause one 2>stranger
wake emit step --cause "$(sed -n 's/^{"idempotency_key":"\([0-9a-f]*\)".*"two".*/\1/p' prompt)"
echo '{"type":"result"}'
`)
	l.watch("--sub", sub.ID, "--claude", "--batch", "2", "--emit-key", l.emitterKey("planner"), "--max-depth", "3")
	l.awaitNothingPending(sub.ID)

	g.Expect(l.read("prompt")).To(ContainSubstring("run: wake emit TYPE --cause KEY"))
	g.Expect(l.read("unnamed")).To(ContainSubstring("give its idempotency_key with --cause"))
	g.Expect(l.read("stranger")).To(ContainSubstring("401"))
	steps := l.logged("step")
	g.Expect(steps).To(HaveLen(1))
	g.Expect(chain.Of(steps[0].Extensions)).To(And(HaveField("CauseID", "two"), HaveField("MaxDepth", 3)))
}

func TestWorkIsNotAckedUntilTheHubHasWhatItHandedOn(t *testing.T) {
	l := newLaptop(t)
	target, _ := url.Parse(l.hubURL)
	var emits atomic.Int32
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path == "/events" && emits.Add(1) == 1 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	_, token := l.operator()
	watcher, sub := l.watch("--hub", front.URL, "--token", token, "--types", "task.*",
		"--emit-key", l.emitterKey("planner"), "--exec", "wake emit step --data 1; wake emit step --data 2; exit 0")
	l.emit("one")
	l.awaitNothingPending(sub)
	watcher.await("the hub did not take an event that was handed on")
	NewWithT(t).Expect(l.logged("step")).To(HaveExactElements(
		HaveField("Data", MatchJSON("1")), HaveField("Data", MatchJSON("2"))))
}

func TestJobsRetriesAndOtherWatchersHandOnAlike(t *testing.T) {
	l, g := newLaptop(t), NewWithT(t)
	l.variables = append(l.variables, "WAKE_EMIT_KEY="+l.emitterKey("planner"))
	hub, _ := l.operator()
	sub, err := hub.Subscribe(t.Context(), client.NewSubscription{Filter: client.Filter{Types: []string{"task.*"}}})
	g.Expect(err).NotTo(HaveOccurred())
	l.emit("one")
	l.refuses("the agent failed", "watch", "--once", "--sub", sub.ID, "--exec", "wake emit step; exit 1")
	seq := string(l.logged("task.*")[0].Seq)
	l.run("sub", "skip", sub.ID, seq)
	retried := l.output("sub", "retry", sub.ID, seq, "--exec", "wake emit step && wake emit last")
	g.Expect(retried).To(ContainSubstring("already had"))
	g.Expect(l.logged("step", "last")).To(HaveLen(2))

	l.emit("two")
	l.run("watch", "--once", "--sub", sub.ID, "--token", sub.Token, "--cmd", "wake agent --exec 'wake emit step'")
	g.Expect(l.logged("step")).To(HaveLen(2))
}

func TestHandingOnExplainsMistakes(t *testing.T) {
	l := newLaptop(t)
	l.refuses("does not know the --emit-key", "watch", "--exec", "env", "--emit-key", "wrong")
	l.refuses("needs an emitter key's token", "watch", "--exec", "env", "--max-depth", "3")
	l.refuses("--max-depth must be from 1", "watch", "--exec", "env", "--emit-key", "k", "--max-depth", "0")
	l.refuses("do not apply to --cmd", "watch", "--cmd", "env", "--emit-key", "k")
	l.refuses("--cause is for a run", "emit", "step", "--cause", "one")
}

// bbStandIn hangs in the wait for its first thread. Its second hands work on, as the prompt tells it to.
const bbStandIn = `#!/bin/sh
echo "$*" >>calls
case $2 in
spawn) cat >prompt; [ -e first.pid ] && echo '{"id":"thr_2"}' || echo '{"id":"thr_1"}' ;;
wait) [ $3 = thr_2 ] || { echo $$ >first.pid; exec sleep 300; }
	eval "$(sed -n 's/.*run: \(.* emit\) TYPE.*/\1/p' prompt) step" ;;
log) echo '[{"type":"turn/completed","data":{"status":"completed"}}]' ;;
output) echo 'All done.' ;;
esac
`

func TestWatchGivesABatchToABBThread(t *testing.T) {
	l, g := newLaptop(t), NewWithT(t)
	l.refuses("cannot find bb", "watch", "--bb")
	l.write("bb", bbStandIn)
	l.refuses("BB needs a project", "watch", "--bb")
	arguments := []string{"--bb", "--types", "task.*", "--instructions", "Sort the tasks.",
		"--emit-key", l.emitterKey("bb"), "--", "--project", "proj_1"}
	watcher, sub := l.watch(arguments...)
	l.emit("one")
	l.awaitPID("first.pid")
	watcher.Terminate()
	g.Expect(watcher.Wait()).To(Succeed())

	watcher, _ = l.watch(arguments...)
	l.awaitNothingPending(sub)
	watcher.await("All done.")
	const begin = "thread spawn --prompt-file - --json --permission-mode accept-edits --project proj_1\n" +
		"thread wait thr_%d --status idle --timeout 1200\n"
	g.Expect(l.read("calls")).To(Equal(fmt.Sprintf(begin+"thread stop thr_1\n"+
		begin+"thread log thr_2 --json --all\nthread output thr_2\n", 1, 2)))
	g.Expect(l.read("prompt")).To(And(ContainSubstring("Sort the tasks."), ContainSubstring(`"id":"one"`)))
	g.Expect(l.logged("step")).To(HaveLen(1))
}
