//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/testdepth"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestWakePassesOneshotAndEffects(t *testing.T) {
	testdepth.OnlyInFull(t)
	t.Parallel()
	result, err := suite.Run(t.Context(), suite.Config{Targets: map[spec.Profile]string{
		spec.Oneshot: "exec wake watch --once", spec.Effects: "exec wake agent --echo",
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range result.Checks {
		if c.Status != report.Pass {
			t.Errorf("%s: %s\n%s", c.ID, c.Status, c.Message)
		}
	}
}

func TestWatchOnceGoesOnWhereTheLastJobStopped(t *testing.T) {
	l := newLaptop(t)
	job := func(agent string) []string {
		return []string{"watch", "--once", "--name", "nightly", "--timeout", "2s", "--exec", agent}
	}
	l.run(job("cat >>finished")...)
	l.emit("first", "second")
	l.refuses("the agent failed", job("exit 1")...)
	l.refuses("time limit", job("exit 75")...)
	// After a failure, a run takes fewer events.
	for range 3 {
		l.run("watch", "--once", "--name", "nightly", "--exec", "cat >>finished")
	}
	if tasks := l.tasks("finished"); len(tasks) != 2 || tasks[0].Event.ID != "first" || tasks[1].Event.ID != "second" {
		t.Errorf("the jobs finished %v", tasks)
	}
	l.refuses("--once polls", "watch", "--once", "--echo", "--listen", "127.0.0.1:0")
}

func TestWatchOnceGivesUpOnAHubThatIsAway(t *testing.T) {
	l := newLaptop(t)
	away := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer away.Close()
	l.refuses("503", "watch", "--once", "--echo", "--hub", away.URL)
}

func TestJobsThatOverlapDoTheWorkOnce(t *testing.T) {
	for flag, agent := range map[string]string{"--exec": "./work", "--cmd": "env >environment; wake agent --exec ./work"} {
		t.Run(flag, func(t *testing.T) {
			g, l := NewWithT(t), newLaptop(t)
			key, job := l.subscriberKey(), []string{"watch", "--once", "--name", "ci", flag, agent}
			l.write("work", "#!/bin/sh\ncat >>given; until [ -e go-on ]; do sleep 0.05; done\n")
			// Each runner has a home of its own, and they all work in one folder.
			runner := func() *laptop { r := l.elsewhere(key); r.home = l.home; return r }
			first := runner()
			creator := first.start(job...)
			id := creator.await(`created subscription (\S+) for the name "ci" and every type; it gets the events`)
			g.Expect(creator.finish()).To(ContainSubstring("no wake is due"))

			l.emit("one")
			ended := make(chan string, 3)
			for range cap(ended) {
				p := runner().start(job...)
				go func() { output, err := p.finish(); ended <- fmt.Sprint(output, "ended with ", err) }()
			}
			for range 2 {
				g.Eventually(ended, patience).Should(Receive(MatchRegexp("(?s)a run elsewhere holds the lease.*with <nil>")))
			}
			t.Log("a limit that ends later hides the lease")
			l.run("sub", "set", id, "--min-interval", "1h")
			g.Expect(runner().output(job...)).To(ContainSubstring("the min interval allows no wake until"))
			l.write("go-on", "")
			g.Eventually(ended, patience).Should(Receive(HaveSuffix("ended with <nil>")))
			l.awaitNothingPending(id)

			t.Log("a runner that remembers an older token goes on too")
			l.run("sub", "set", id, "--min-interval", "0")
			l.emit("two")
			first.run(job...)
			g.Expect(l.tasks("given")).To(HaveExactElements(HaveField("Event.ID", "one"), HaveField("Event.ID", "two")))
			g.Expect(l.read("environment")).NotTo(ContainSubstring(key))
			g.Expect(strings.Contains(l.output("sub", "history", id), "rotate")).To(Equal(flag == "--cmd"))
		})
	}
}
