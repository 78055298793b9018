//go:build unix

package main

import (
	"encoding/pem"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/reference/client"
)

// absentModel is rate-limited at its first two starts. The agent's own tests have an outage of hours.
const absentModel = `#!/bin/sh
echo >>starts
[ $(grep -c '' starts) -gt 2 ] || { echo '{"type":"result","is_error":true,"api_error_status":429}'; exit 0; }
cat >>prompts
echo '{"type":"result","subtype":"success","result":"All done."}'
`

func TestWatchWaitsOutAnOutageWithASubscriptionsToken(t *testing.T) {
	for way, flags := range map[string][]string{
		"pull": {"--claude"},
		"push": {"--claude", "--listen", "127.0.0.1:0"},
		"cmd":  {"--cmd", "wake agent --claude"},
	} {
		t.Run(way, func(t *testing.T) {
			l := newLaptop(t, "--allow-private-targets")
			l.write("claude", absentModel)
			watcher, sub := l.watch(flags...)
			// A single wake that went unanswered would park it.
			l.run("sub", "set", sub, "--park-after", "1")
			l.emit("first", "second")
			l.awaitNothingPending(sub)
			watcher.await("All done.\n")
			g := NewWithT(t)
			g.Expect(l.read("prompts")).To(And(ContainSubstring(`"first"`), ContainSubstring(`"second"`)))
			g.Expect(watcher.printed()).NotTo(MatchRegexp("parked|failed"))
		})
	}
}

func TestWatchLeavesNoDescendant(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere a run has only its process group")
	}
	setsid, err := exec.LookPath("setsid")
	if err != nil {
		t.Skip("setsid is not installed")
	}
	// The daemon leaves the group, the session, its parent and its environment behind.
	const agent = `(env -i "$SETSID" /bin/sh -c 'echo $$ >daemon.pid; exec "$0" 300' "$HOME/sleep" &)
		until [ -e end ]; do sleep 0.05; done`
	for ending, end := range map[string]func(*laptop, *process){
		"the agent exits":        func(l *laptop, _ *process) { l.write("end", "") },
		"the watcher is stopped": func(_ *laptop, watcher *process) { watcher.Terminate() },
		"the watcher is killed":  func(_ *laptop, watcher *process) { watcher.Kill() },
	} {
		t.Run(ending, func(t *testing.T) {
			l := newLaptop(t)
			l.variables = append(l.variables, "SETSID="+setsid)
			watcher, _ := l.watch("--exec", agent)
			l.emit("task")
			daemon := l.awaitPID("daemon.pid")
			end(l, watcher)
			l.await("the daemon to end", func() bool { return syscall.Kill(daemon, 0) != nil })
		})
	}
}

func TestWakeInsideARunIsNotTheOperator(t *testing.T) {
	l := newLaptop(t)
	lines := []string{"wake emit forged --source human"}
	if runtime.GOOS == "linux" {
		lines = append(lines, "env -u WAKESPEC_RUN "+lines[0])
	}
	watcher, sub := l.watch("--types", "task.*", "--exec", strings.Join(lines, "; ")+"; echo over")
	l.emit("task")
	l.awaitNothingPending(sub)
	watcher.await("over\n")
	NewWithT(t).Expect(strings.Count(watcher.printed(), "answered 401")).To(Equal(len(lines)))

	l.variables = append(l.variables, "WAKE_PING={}") // as under another watcher
	l.refuses("answered 401", "emit", "forged")
}

func TestABlockedOutputDoesNotHoldUpSIGTERM(t *testing.T) {
	for name, arguments := range map[string][]string{"watch": {"--echo"}, "events": {"--json"}} {
		t.Run(name, func(t *testing.T) {
			l := newLaptop(t)
			g := NewWithT(t)
			hub, _ := l.operator()
			sub, err := hub.Subscribe(t.Context(), client.NewSubscription{})
			g.Expect(err).NotTo(HaveOccurred())
			moreThanAPipeHolds := []byte(`"` + strings.Repeat("x", 200<<10) + `"`)
			g.Expect(hub.Emit(t.Context(), client.Event{Type: "a", Data: moreThanAPipeHolds})).Error().To(Succeed())
			reader, writer, err := os.Pipe()
			g.Expect(err).NotTo(HaveOccurred())
			defer reader.Close()

			cmd := l.command(append([]string{name, "--sub", sub.ID}, arguments...)...)
			cmd.Stdout, cmd.Stderr = writer, writer
			group, err := procgroup.Start(cmd)
			g.Expect(err).NotTo(HaveOccurred())
			defer group.Kill()
			writer.Close()
			for seen := make([]byte, 1); seen[0] != '"'; {
				g.Expect(reader.Read(seen)).To(Equal(1))
			}
			group.Terminate()
			g.Eventually(group.Done(), patience).Should(BeClosed())
			g.Expect(hub.Subscription(t.Context(), sub.ID)).To(HaveField("Pending", 1))
		})
	}
}

func TestAPrivateCA(t *testing.T) {
	l := newLaptop(t)
	_, token := l.operator()
	target, _ := url.Parse(l.hubURL)
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(target))
	t.Cleanup(front.Close)
	l.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))
	l.write("other.pem", "no certificate")
	l.variables = append(l.variables, "HUB_URL="+front.URL, "WAKE_TOKEN="+token)

	l.refuses("Give a private CA with --ca-cert", "emit", "task")
	l.refuses("holds no PEM certificate", "emit", "task", "--ca-cert", "other.pem")
	watcher, _ := l.watch("--ca-cert", "ca.pem", "--cmd", "cd /; wake agent --echo")
	l.run("emit", "task", "--id", "trusted", "--ca-cert", "ca.pem")
	watcher.await(`\(id trusted\)`)
}
