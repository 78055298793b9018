//go:build unix

package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestWakePassesOneshotAndEffects(t *testing.T) {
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
