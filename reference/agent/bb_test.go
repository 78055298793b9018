//go:build unix

package agent

import (
	"bytes"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const (
	bbCompleted = `{"type":"turn/completed","data":{"status":"completed"}}`
	bbFailed    = `{"type":"turn/completed","data":{"status":"failed"}}`
	bbStopped   = `{"type":"turn/completed","data":{"status":"interrupted"}}`
	bbStarted   = `{"type":"turn/started","data":{"error":"of another shape"}}`
	bbSubagent  = `{"type":"turn/started","scope":{"turnId":"s"},"data":{"parentToolCallId":"c"}},` +
		`{"type":"turn/completed","scope":{"turnId":"s"},"data":{"status":"completed"}}`
	bbRefused = `echo 'Error: Cannot connect to BB server. Ensure it is running.' >&2; exit 1`
)

func bbError(category string) string {
	return `{"type":"provider/error","data":{"message":"No.","errorInfo":{"category":"` + category + `"}}},` + bbFailed
}

func TestBBAcksOnlyACompletedTurn(t *testing.T) {
	const spawned, once = `echo '{"id":"thr_1"}'`, `[ -e waited ] && exit 0; : >waited; `
	for name, c := range map[string]struct {
		spawn, wait, log string
		want             outcome
		calls            string
	}{
		"completed":       {spawned, ":", bbStarted + "," + bbCompleted, done, "spawn wait log output"},
		"a long thread":   {spawned, once + "exit 2", bbCompleted, done, "spawn wait wait log output"},
		"BB restarts":     {spawned, once + bbRefused, bbCompleted, done, "spawn wait wait log output"},
		"retried by BB":   {spawned, ":", bbError("rate-limit") + "," + bbCompleted, done, "spawn wait log output"},
		"stopped by hand": {spawned, ":", bbStopped, failed, "spawn wait log"},
		"a subagent":      {spawned, ":", bbFailed + "," + bbSubagent, failed, "spawn wait log"},
		"no turn":         {spawned, ":", "", failed, "spawn wait log"},
		"an open turn":    {spawned, ":", bbCompleted + "," + bbStarted, failed, "spawn wait log"},
		"failed later":    {spawned, "exit 4", bbCompleted, failed, "spawn wait log"},
		"too long":        {spawned, "exit 4", bbError("context-window-exceeded"), failed, "spawn wait log"},
		"a rate limit":    {spawned, "exit 4", bbError("rate-limit"), unavailable, "spawn wait log"},
		"deleted":         {spawned, "echo 'Error: HTTP 404' >&2; exit 1", "", failed, "spawn wait stop"},
		"BB is down":      {bbRefused, ":", "", unavailable, "spawn"},
		"down, as JSON":   {`echo '{"error":{"message":"fetch failed"}}'; exit 1`, ":", "", unavailable, "spawn"},
		"no such project": {"echo 'Error: HTTP 404' >&2; exit 1", ":", "", failed, "spawn"},
		"another bb":      {"echo Babashka", ":", "", failed, "spawn"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			dir := t.TempDir()
			t.Chdir(dir)
			t.Setenv("PATH", dir)
			script := "#!/bin/sh\necho $2 >>calls\ncase $2 in\nspawn) " + c.spawn + ";;\nwait) " + c.wait +
				";;\nlog) echo '[" + c.log + "]';;\nesac\n"
			g.Expect(os.WriteFile("bb", []byte(script), 0o700)).To(Succeed())
			handle, err := Programs{}.BB("--project=p")
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(outcomeOf(handle(t.Context(), []Task{{}}))).To(Equal(c.want))
			calls, _ := os.ReadFile("calls")
			g.Expect(strings.Fields(string(calls))).To(Equal(strings.Fields(c.calls)))
		})
	}
}

func FuzzBBVerdict(f *testing.F) {
	f.Add([]byte("[" + bbError("billing") + "]"))
	f.Add([]byte("[" + bbCompleted))
	f.Fuzz(func(t *testing.T, log []byte) {
		if bbVerdict(log) == nil && !bytes.Contains(log, []byte(`"completed"`)) && !bytes.Contains(log, []byte(`\u`)) {
			t.Fatal("done without a completed turn")
		}
	})
}
