//go:build unix

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
)

func TestWatchPrintsAnEventOnce(t *testing.T) {
	for way, flags := range map[string]struct{ hub, watch []string }{
		"pull": {nil, []string{"--echo"}},
		"push": {[]string{"--allow-private-targets"}, []string{"--echo", "--listen", "127.0.0.1:0"}},
		"cmd":  {nil, []string{"--cmd", "wake agent", "--", "--echo"}},
	} {
		t.Run(way, func(t *testing.T) {
			l := newLaptop(t, flags.hub...)
			watcher, sub := l.watch(flags.watch...)
			l.run("emit", "task.created", "--data", `{"title":"hello"}`)
			// The second event shows that the watcher is done with the first.
			l.awaitNothingPending(sub)
			l.emit("second")
			watcher.await(`\(id second\)`)
			if count := strings.Count(watcher.printed(), `{"title":"hello"}`); count != 1 {
				t.Errorf("the event was printed %d times", count)
			}
		})
	}
}

// flakyAgent notes what it is given and what it finishes. It hangs on the first sight of each "slow" event, and fails on "poison".
const flakyAgent = `#!/bin/sh
input=$(cat)
printf '%s\n' "$input" >>given
for slow in slow-1 slow-2; do
	case $input in *'"'$slow'"'*) [ -e $slow.pid ] || { echo $$ >$slow.pid; exec sleep 300; } ;; esac
done
case $input in *'"poison"'*) exit 1 ;; esac
printf '%s\n' "$input" >>finished
`

func TestWatchLosesNoEvent(t *testing.T) {
	for way, flags := range map[string][]string{"pull": nil, "push": {"--listen", "127.0.0.1:0"}} {
		t.Run(way, func(t *testing.T) {
			l := newLaptop(t, "--allow-private-targets")
			l.write("agent", flakyAgent)
			arguments := append([]string{"--exec", "./agent"}, flags...)
			watcher, sub := l.watch(arguments...)
			var want []string
			emit := func(ids ...string) { l.emit(ids...); want = append(want, ids...) }

			t.Log("a burst")
			for i := range 50 {
				emit(fmt.Sprint("burst-", i))
			}
			l.awaitNothingPending(sub)

			t.Log("the agent is killed before its ack")
			emit("slow-1")
			if err := syscall.Kill(l.awaitPID("slow-1.pid"), syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			l.awaitNothingPending(sub)
			given := slices.DeleteFunc(l.tasks("given"), func(task agent.Task) bool { return task.Event.ID != "slow-1" })
			if len(given) != 2 || given[0].IdempotencyKey != given[1].IdempotencyKey || len(given[0].IdempotencyKey) != 64 {
				t.Fatalf("want the event twice with one key, got %+v", given)
			}

			t.Log("the watcher is stopped during a run, and events arrive while it is down")
			emit("slow-2")
			agentPID := l.awaitPID("slow-2.pid")
			watcher.Terminate()
			if err := watcher.Wait(); err != nil {
				t.Fatalf("the watcher stopped with %v", err)
			}
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", agentPID))
			if zombie := bytes.Contains(stat, []byte(") Z ")); syscall.Kill(agentPID, 0) == nil && !zombie {
				t.Error("the agent outlived the watcher")
			}
			emit("while-down")
			watcher, resumed := l.watch(arguments...)
			if resumed != sub {
				t.Fatalf("the watcher went on with %s, not %s", resumed, sub)
			}
			l.awaitNothingPending(sub)

			t.Log("a poison event in the middle of a batch")
			l.run("sub", "set", sub, "--park-after", "2")
			watcher.Stop(10 * time.Second)
			emit("before")
			l.emit("poison")
			emit("after")
			watcher, _ = l.watch(arguments...)
			remedy := watcher.await("parked: event poison .*? `wake (sub skip .*?)`")
			if finished := l.read("finished"); !strings.Contains(finished, `"before"`) || strings.Contains(finished, `"after"`) {
				t.Errorf("want everything before the poison finished, and nothing after it:\n%s", finished)
			}
			l.start("sub", "show", sub, "--hub", l.hubURL).await(`wake sub resume \S+ --hub ` + l.hubURL)
			l.run(strings.Fields(remedy)...)
			l.awaitNothingPending(sub)
			emit("recovered")
			l.awaitNothingPending(sub)

			var finished []string
			for _, task := range l.tasks("finished") {
				finished = append(finished, task.Event.ID)
			}
			// Processing is at least once, and a stop may fall between the work and its ack.
			if finished = slices.Compact(finished); !slices.Equal(finished, want) {
				t.Errorf("finished %v\nwant     %v", finished, want)
			}
			hub, _ := l.operator()
			if dead, err := hub.DeadLetters(t.Context(), sub); err != nil || len(dead) != 1 || dead[0].Event.ID != "poison" {
				t.Errorf("dead letters: %+v, %v", dead, err)
			}
		})
	}
}

func TestWatchGivesNoWideToken(t *testing.T) {
	l := newLaptop(t)
	hub, operatorToken := l.operator()
	l.variables = append(l.variables, "WAKE_TOKEN="+operatorToken, "COPY=Bearer "+operatorToken)
	watcher, sub := l.watch("--cmd", "env >environment; wake agent --echo")
	l.emit("first")
	watcher.await(`\(id first\)`)
	if environment := l.read("environment"); strings.Contains(environment, operatorToken) || !strings.Contains(environment, "WAKE_TOKEN=") {
		t.Errorf("want the subscription's token alone:\n%s", environment)
	}

	l.refuses("wake sub rotate", "watch", "--sub", sub, "--cmd", "env")
	key, err := hub.CreateKey(t.Context(), client.Key{Role: "subscriber"})
	if err != nil {
		t.Fatal(err)
	}
	l.refuses("--cmd may not have it", "watch", "--sub", sub, "--cmd", "env", "--token", key.Token)
}

func TestWatchMayStartBeforeTheFirstHub(t *testing.T) {
	l := newLaptop(t)
	files, _ := filepath.Glob(l.file("wake/hubs/*.json"))
	if len(files) != 1 || os.Rename(files[0], l.file("unsaved")) != nil {
		t.Fatalf("saved tokens: %v", files)
	}
	// The token appears with the hub's first answer.
	target, _ := url.Parse(l.hubURL)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		saved := strings.ReplaceAll(l.read("unsaved"), target.Host, r.Host)
		l.write("wake/hubs/http-"+strings.ReplaceAll(r.Host, ":", "-")+".json", saved)
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	l.watch("--echo", "--hub", front.URL)
}

func TestWatchRunsModels(t *testing.T) {
	for program, c := range map[string]struct {
		widen        []string
		want, result string
	}{
		"claude": {
			[]string{"--tools", "Read"},
			"--permission-mode dontAsk --strict-mcp-config --print --output-format stream-json --verbose --tools Read",
			`{"type":"result"}`,
		},
		"codex": {nil, "exec --sandbox read-only --skip-git-repo-check --json -", `{"type":"turn.completed"}`},
	} {
		t.Run(program, func(t *testing.T) {
			l := newLaptop(t)
			l.refuses("cannot find "+program, "watch", "--"+program)
			l.write(program, "#!/bin/sh\necho \"$*\" >arguments; env >environment; cat >prompt; cat result\n")
			l.write("result", c.result)
			l.variables = append(l.variables, "WAKE_OPERATOR_TOKEN=of-the-operator", "WAKE_DB=postgres://wake:password@127.0.0.1/wake")
			l.write("orders.md", "\ufeffSort the tasks.\r\nBe brief.\r\n")
			_, sub := l.watch(append([]string{"--" + program, "--instructions", "@orders.md", "--triage", `grep noise | sed 's/^{"idempotency_key":"\([0-9a-f]*\)".*/\1/'`, "--"}, c.widen...)...)
			l.emit("signal", "noise")
			l.awaitNothingPending(sub)
			if got := strings.TrimSpace(l.read("arguments")); got != c.want {
				t.Errorf("arguments %q, want %q", got, c.want)
			}
			if prompt := l.read("prompt"); !strings.Contains(prompt, "\nSort the tasks.\nBe brief.\n") || !strings.Contains(prompt, `"signal"`) || strings.Contains(prompt, "noise") {
				t.Errorf("prompt:\n%s", prompt)
			}
			if environment := l.read("environment"); strings.Contains(environment, "WAKE_") {
				t.Errorf("the model was given a secret:\n%s", environment)
			}
		})
	}
}

func TestWatchBoundsARun(t *testing.T) {
	l := newLaptop(t)
	watcher, _ := l.watch("--timeout", "100ms", "--exec", "sleep 300")
	l.emit("endless")
	watcher.await(`event endless: stopped at the time limit of 100ms\n.*the run acked nothing`)
}

func TestWatchRemembersOneSubscriptionPerSetting(t *testing.T) {
	l := newLaptop(t)
	first, sub := l.watch("--echo", "--types", "b,a")
	l.refuses("--name", "watch", "--echo", "--types", "a, b")
	if _, other := l.watch("--echo", "--types", "a,b", "--name", "other"); other == sub {
		t.Error("two names share a subscription")
	}
	l.run("sub", "delete", sub)
	first.await("is gone: it was deleted")
	if first.Wait() == nil {
		t.Error("the watcher exited 0 when its subscription was deleted")
	}
	second, fresh := l.watch("--echo", "--types", "a,b")
	second.await("no longer has subscription " + sub)
	second.Stop(10 * time.Second)
	l.run("sub", "rotate", fresh)
	l.refuses("was revoked", "watch", "--echo", "--types", "a,b")
}

func TestWatchExplainsMistakes(t *testing.T) {
	l := newLaptop(t)
	l.refuses("choose one agent", "watch")
	l.refuses("choose one agent", "watch", "--echo", "--cmd", "env")
	l.refuses("cannot find the program no-such-agent", "watch", "--exec", "no-such-agent --flag")
	l.refuses(`unexpected argument "agent.py"`, "watch", "--exec", "env", "agent.py")
	l.refuses("--types and --name are for", "watch", "--echo", "--sub", "s", "--types", "a")
	l.refuses("--one-by-one does not apply", "watch", "--cmd", "env", "--one-by-one")
	l.refuses("a pattern is empty", "watch", "--echo", "--types", "")
	l.refuses("--sub is empty", "watch", "--echo", "--sub", "")
	l.refuses("WAKE_PING holds no ping", "agent", "--echo")
	l.refuses("--allow-private-targets", "watch", "--echo", "--listen", "127.0.0.1:0")
}
