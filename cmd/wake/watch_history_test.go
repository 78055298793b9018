//go:build unix

package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

// output runs a command that has to succeed.
func (l *laptop) output(arguments ...string) string {
	l.Helper()
	output, err := l.start(arguments...).finish()
	if err != nil {
		l.Fatalf("wake %s: %v", strings.Join(arguments, " "), err)
	}
	return output
}

// subscriberKey makes a key, and returns its token.
func (l *laptop) subscriberKey() string {
	hub, _ := l.operator()
	key, err := hub.CreateKey(l.Context(), client.Key{Role: "subscriber"})
	if err != nil {
		l.Fatal(err)
	}
	return key.Token
}

// elsewhere is a machine with a fresh home folder, which has only the token.
func (l *laptop) elsewhere(token string) *laptop {
	other := *l
	other.home = l.TempDir()
	other.variables = append(slices.Clone(l.variables),
		"HOME="+other.home, "XDG_CONFIG_HOME="+other.home, "WAKE_TOKEN="+token)
	return &other
}

func TestTheHistoryShowsTheCostAndWhoAcked(t *testing.T) {
	for way, flags := range map[string][]string{
		"pull": {"--claude"},
		"push": {"--claude", "--listen", "127.0.0.1:0"},
		"cmd":  {"--cmd", "wake agent --claude"},
	} {
		t.Run(way, func(t *testing.T) {
			g, l := NewWithT(t), newLaptop(t, "--allow-private-targets")
			l.write("claude", "#!/bin/sh\ncat >/dev/null; echo '{\"type\":\"result\",\"total_cost_usd\":0.04}'\n")
			watcher, sub := l.elsewhere(l.subscriberKey()).watch(flags...)
			l.emit("mine")
			watcher.await("asleep")
			watcher.Stop(10 * time.Second)

			l.run("sub", "set", sub, "--poll") // so that no push is a wake
			l.emit("taken")
			hub, _ := l.operator()
			page, err := hub.Pending(t.Context(), sub, client.Query{})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(hub.Ack(t.Context(), sub, page.Cursor)).Error().NotTo(HaveOccurred())

			g.Expect(l.output("sub", "history", sub)).To(MatchRegexp(
				`Z  wake +\w+ +done after \S+ +\$0\.0400 +1 pending; handled task\.created \(id mine\)\n` +
					`\S+    ack +subscription +cursor 0 to 1\n` +
					`(.* patch .*\n)?\S+  ack +operator +cursor 1 to 2\n$`))
			var steps []client.Entry
			g.Expect(json.Unmarshal([]byte(l.output("sub", "history", sub, "--json")), &steps)).To(Succeed())
			steps = slices.DeleteFunc(steps, func(e client.Entry) bool { return e.Kind == "patch" || e.Kind == "rotate" })
			g.Expect(steps).To(HaveExactElements(
				HaveField("CostUSD", HaveValue(Equal(0.04))), HaveField("By", "subscription"), HaveField("By", "operator")))
		})
	}
}

func TestAnAgentMovesToAFreshHomeAndMissesNothing(t *testing.T) {
	g, l := NewWithT(t), newLaptop(t, "--allow-private-targets")
	key, named := l.subscriberKey(), []string{"--name", "triage", "--types", "task.*"}
	first := l.elsewhere(key)
	old, sub := first.watch(append(named, "--echo", "--listen", "127.0.0.1:0")...)
	l.emit("before")
	old.await("asleep")
	old.Stop(10 * time.Second)
	l.run("sub", "pause", sub) // or a push to the port that is gone would start a backoff
	l.emit("between")

	moved, found := l.elsewhere(key).watch(append(named, "--cmd", "wake agent --echo")...)
	g.Expect(found).To(Equal(sub))
	l.run("sub", "resume", sub)
	l.emit("after")
	moved.await(`(?s)\(id between\).*\(id after\)`)
	g.Expect(moved.printed()).NotTo(ContainSubstring("id before"))
	first.refuses("another machine takes it over", append([]string{"watch", "--echo"}, named...)...)

	t.Log("another key has names of its own")
	_, other := l.elsewhere(l.subscriberKey()).watch(append(named, "--echo")...)
	g.Expect(other).NotTo(Equal(sub))

	t.Log("a watcher that still runs is stopped")
	l.awaitNothingPending(sub)
	last, found := l.elsewhere(key).watch("--echo", "--name", "triage")
	g.Expect(found).To(Equal(sub))
	moved.await("another machine takes it over")
	g.Expect(moved.Wait()).To(HaveOccurred())
	l.emit("last")
	last.await(`\(id last\)`)
}

func TestATakeOverLetsALeasedRunEnd(t *testing.T) {
	g, l := NewWithT(t), newLaptop(t)
	hub, token := l.operator()
	// The operator also sees a key's subscription of this name.
	l.run("sub", "create", "--name", "n", "--types", "other", "--token", l.subscriberKey())
	l.run("sub", "create", "--name", "n", "--where", "/id ne noise", "--lease", "1h")
	l.write("agent", "#!/bin/sh\ncat >>given; echo started; until [ -e go-on ]; do sleep 0.05; done\n")
	old, sub := l.watch("--name", "n", "--exec", "./agent")
	l.emit("noise", "slow")
	old.await("started")
	l.run("sub", "set", sub, "--min-interval", "2h") // which ends later, and so hides the lease
	next := l.elsewhere(token).start("watch", "--echo", "--name", "n")
	next.await("waiting for that to end")
	l.write("go-on", "")
	next.await("watching subscription " + sub)
	g.Expect(hub.Subscription(t.Context(), sub)).To(HaveField("Pending", 0))
	g.Expect(l.tasks("given")).To(HaveExactElements(HaveField("Event.ID", "slow")))
	g.Expect(next.printed()).NotTo(ContainSubstring("id slow"))
}

func TestANameIsFoundOnAnOpenHub(t *testing.T) {
	l := newLaptop(t, "--open")
	l.run("sub", "create", "--name", "n", "--types", "a")
	for range 2 {
		l.run("emit", "a")
		watcher, _ := l.watch("--echo", "--name", "n")
		watcher.await("asleep")
		watcher.Stop(10 * time.Second)
		NewWithT(t).Expect(watcher.printed()).NotTo(ContainSubstring("no longer has"))
	}
}

func TestADeadLetterIsRetriedAfterTheBugIsMended(t *testing.T) {
	g, l := NewWithT(t), newLaptop(t)
	_, token := l.operator()
	l.variables = append(l.variables, "COPY="+token)
	l.write("agent", "#!/bin/sh\ncat >>given; env >environment; [ -e mended ]\n")
	watcher, sub := l.watch("--exec", "./agent")
	l.run("sub", "set", sub, "--park-after", "1")
	l.emit("poison")
	watcher.await("parked: event poison")
	l.run("sub", "skip", sub)

	retry := []string{"sub", "retry", sub, "1", "--exec", "./agent"}
	l.refuses("event poison stays a dead letter: exit status 1", retry...)
	g.Expect(l.output("sub", "dead-letters", sub)).To(ContainSubstring("poison"))
	l.write("mended", "")
	g.Expect(l.output(retry...)).To(ContainSubstring("resolved"))
	g.Expect(l.output("sub", "dead-letters", sub, "--json")).To(Equal("[]\n"))
	l.refuses("no dead letter has the seq 1", retry...)

	given := l.tasks("given")
	g.Expect(given).To(And(HaveLen(3), HaveEach(given[0])), "the same event with the same key")
	g.Expect(l.read("environment")).NotTo(ContainSubstring(token))
	g.Expect(l.output("sub", "history", sub)).To(MatchRegexp(
		`(?s)wake +subscription +failed after .*event poison: exit status 1.* park .* skip +operator .* resolve +operator`))
}

func TestAWatcherOfAFirstVersionHubSaysWhatIsMissing(t *testing.T) {
	l := newLaptop(t, "--fault", "first-version")
	watcher, sub := l.watch("--echo", "--name", "n")
	l.emit("first")
	watcher.await(`(?s)lacks the recovery profile.*\(id first\).*lacks the history profile.*asleep`)
	watcher.Stop(10 * time.Second)
	_, again := l.watch("--echo", "--name", "n")
	NewWithT(t).Expect(again).To(Equal(sub))
}
