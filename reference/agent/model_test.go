//go:build unix

package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

type outcome string

const (
	done        outcome = "done"
	failed      outcome = "failed"
	unavailable outcome = "unavailable"
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return done
	case errors.Is(err, ErrUnavailable):
		return unavailable
	}
	return failed
}

type modelRun struct {
	outcome          outcome
	shown, arguments string
}

// runStandIn runs an adapter on a program that prints the lines and exits. Nothing else is on the PATH.
func runStandIn(t *testing.T, program string, arguments []string, status int, lines ...string) modelRun {
	g := NewWithT(t)
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	script := fmt.Sprintf("#!/bin/sh\necho \"$*\" >arguments\n/bin/cat lines\nexit %d\n", status)
	g.Expect(os.WriteFile(filepath.Join(dir, program), []byte(script), 0o700)).To(Succeed())
	g.Expect(os.WriteFile("lines", []byte(strings.Join(lines, "\n")), 0o600)).To(Succeed())
	stdout, err := os.Create("shown")
	g.Expect(err).NotTo(HaveOccurred())
	defer stdout.Close()
	defer func(before *os.File) { os.Stdout = before }(os.Stdout)
	os.Stdout = stdout

	adapter := Programs{}.Claude
	if program == "codex" {
		adapter = Programs{}.Codex
	}
	handle, err := adapter(arguments...)
	g.Expect(err).NotTo(HaveOccurred())
	result := outcomeOf(handle(t.Context(), []Task{{}}))
	shown, _ := os.ReadFile("shown")
	given, _ := os.ReadFile("arguments")
	return modelRun{result, string(shown), string(given)}
}

const (
	claudeStart  = `{"type":"system","subtype":"init"}`
	claudeRetry  = `{"type":"system","subtype":"api_retry","error":"server_error"}`
	claudeDone   = `{"type":"result","subtype":"success","is_error":false,"result":"API Error: 429 is in the log."}`
	claudeDenied = `{"type":"result","subtype":"success","result":"No.","permission_denials":[{"tool_name":"Bash"}]}`
	toolRefused  = `{"type":"user","message":{"content":[{"type":"tool_result","is_error":true,"content":"denied"}]}}`
	toolWorked   = `{"type":"user","message":{"content":[{"type":"tool_result","content":"text"}]}}`

	codexAnswer = `{"type":"item.completed","item":{"type":"agent_message","text":"Quota exceeded, says the log."}}`
	codexRetry  = `{"type":"error","message":"Reconnecting... 1/5 (stream disconnected before completion)"}`
	codexDone   = `{"type":"turn.completed","usage":{}}`
)

func claudeError(members string) string {
	return `{"type":"result","subtype":"success","is_error":true,` + members + `}`
}

func codexError(message string) string {
	return fmt.Sprintf(`{"type":"turn.failed","error":{"message":%q}}`, message)
}

func codexCommand(status, output string) string {
	const format = `{"type":"item.completed","item":{"type":"command_execution","status":%q,"aggregated_output":%q}}`
	return fmt.Sprintf(format, status, output)
}

func codexFailedCall(message string) string {
	const format = `{"type":"item.completed","item":{"type":"mcp_tool_call","status":"failed","error":{"message":%q}}}`
	return fmt.Sprintf(format, message)
}

type resultCase struct {
	name   string
	want   outcome
	status int
	lines  []string
}

func exits(name string, want outcome, status int, lines ...string) resultCase {
	return resultCase{name, want, status, lines}
}

func expectOutcomes(t *testing.T, program string, cases ...resultCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			NewWithT(t).Expect(runStandIn(t, program, nil, c.status, c.lines...).outcome).To(Equal(c.want))
		})
	}
}

func TestClaudeResults(t *testing.T) {
	expectOutcomes(t, "claude",
		exits("an answer that speaks of an outage", done, 0, claudeStart, claudeRetry, claudeDone),
		exits("a line that is too long", done, 0, strings.Repeat("x", maxLineBytes+1), claudeDone),
		exits("a result and a crash", failed, 1, claudeDone),
		exits("no result", failed, 0, claudeStart),
		exits("an unreadable result", failed, 0, `{"type":"result","is_error":"yes"}`),
		exits("an error", failed, 0, claudeError(`"result":"Prompt is too long"`)),
		exits("a bad request", failed, 1, claudeError(`"result":"no such quota","api_error_status":400`)),
		exits("too many turns", failed, 0, `{"type":"result","subtype":"error_max_turns","errors":["limit reached"]}`),
		exits("every tool denied", failed, 0, toolRefused, claudeDenied),
		exits("one tool denied", done, 0, toolRefused, toolWorked, claudeDenied),
		exits("overloaded", unavailable, 0, claudeError(`"api_error_status":529`)),
		exits("no credit", unavailable, 1,
			`{"type":"assistant","error":"billing_error"}`, claudeError(`"api_error_status":400`)),
		exits("a usage limit", unavailable, 1, claudeError(`"result":"You've hit your limit · resets 4pm"`)),
		exits("a long prompt behind a gateway", failed, 1,
			claudeError(`"result":"Input is too long for requested model.","api_error_status":500`)),
		exits("no network", unavailable, 1, claudeError(`"result":"API Error: Connection error."`)),
		exits("stopped while it retried", unavailable, 143, claudeStart, claudeRetry),
		exits("no login", unavailable, 1, "Invalid API key · Please run /login"),
	)
}

func TestCodexResults(t *testing.T) {
	noSandbox := codexCommand("failed", "bwrap: setting up uid map: Permission denied")
	readOnly := codexCommand("failed", "touch: cannot touch 'x': Read-only file system")
	deniedCall := codexFailedCall("user cancelled MCP tool call")
	const cutOff = "stream disconnected before completion: "
	expectOutcomes(t, "codex",
		exits("an answer that speaks of an outage", done, 0, codexRetry, codexAnswer, codexDone),
		exits("a test that fails", done, 0, codexCommand("failed", "FAIL"), codexDone),
		exits("no result", failed, 0, codexAnswer),
		exits("a crash after a retry that worked", failed, 1, codexRetry, codexAnswer),
		exits("an error", failed, 0, codexError("Codex ran out of room in the model's context window.")),
		exits("a bad request", failed, 1, codexError("unexpected status 400 Bad Request: no such quota")),
		exits("no sandbox", failed, 0, noSandbox, codexAnswer, codexDone),
		exits("every command declined", failed, 0, codexCommand("declined", ""), codexDone),
		exits("one command declined", done, 0, codexCommand("declined", ""), codexCommand("completed", ""), codexDone),
		exits("every write denied", failed, 0, readOnly, readOnly, codexAnswer, codexDone),
		exits("a write denied on macOS", failed, 0, codexCommand("failed", "x: Operation not permitted"), codexDone),
		exits("the network denied", failed, 0, codexCommand("failed", "curl: (6) Could not resolve host"), codexDone),
		exits("one write denied", done, 0, readOnly, codexCommand("completed", ""), codexDone),
		exits("a log that speaks of a denial", done, 0, codexCommand("completed", "Permission denied"), codexDone),
		exits("a call that fails", done, 0, codexFailedCall("no such page"), codexAnswer, codexDone),
		exits("every call denied", failed, 0, deniedCall, codexAnswer, codexDone),
		exits("one call denied", done, 0, deniedCall, `{"type":"item.completed","item":{"type":"web_search"}}`, codexDone),
		exits("a long prompt", failed, 1, codexError(cutOff+"Your input exceeds the context window of this model.")),
		exits("a flagged prompt", failed, 1, codexError(cutOff+"Invalid prompt: your prompt was flagged")),
		exits("a long answer", failed, 1, codexError(cutOff+"Incomplete response returned, reason: max_output_tokens")),
		exits("a lost connection", unavailable, 1, codexError(cutOff+"stream closed before response.completed")),
		exits("a quota", unavailable, 0, codexError("Quota exceeded. Check your plan and billing details.")),
		exits("no login", unavailable, 1, codexError("unexpected status 401 Unauthorized")),
		exits("a rate limit", unavailable, 1, codexError("exceeded retry limit, last status: 429 Too Many Requests")),
		exits("stopped while it retried", unavailable, 143, codexRetry),
	)
}

func TestA400AboutTheAccountIsAnOutage(t *testing.T) {
	for text, want := range map[string]outcome{
		"You have reached your specified API usage limits.":                          unavailable,
		"Your credit balance is too low to access the Anthropic API.":                unavailable,
		"This organization has been disabled.":                                       unavailable,
		"The 'gpt-5' model is not supported when using Codex with a ChatGPT account": unavailable,
		"The requested model 'gpt-0' does not exist.":                                unavailable,
		"The provided model identifier is invalid.":                                  unavailable,
		"model_not_found": unavailable,
		"This image is not supported by the model.": failed,
	} {
		expectOutcomes(t, "claude",
			exits(text, want, 1, claudeError(fmt.Sprintf(`"result":%q,"api_error_status":400`, text))),
			exits(text, want, 1, claudeError(fmt.Sprintf(`"result":%q`, "API Error: 400 "+text))))
		expectOutcomes(t, "codex", exits(text, want, 1, codexError("unexpected status 400 Bad Request: "+text)))
	}
}

func TestTheUserSeesTheFormatThatTheyAskedFor(t *testing.T) {
	claude := []string{claudeStart, claudeDone, ""}
	codex := []string{codexAnswer, codexDone, ""}
	for _, c := range []struct {
		command string
		lines   []string
		want    string
	}{
		{"claude", claude, "API Error: 429 is in the log.\n"},
		{"claude --output-format json", claude, claudeDone + "\n"},
		{"claude --output-format json --verbose", claude, "[" + claudeStart + "," + claudeDone + "]\n"},
		{"claude --output-format=stream-json --verbose", claude, strings.Join(claude, "\n")},
		{"codex", codex, "Quota exceeded, says the log.\n"},
		{"codex --json", codex, strings.Join(codex, "\n")},
	} {
		t.Run(c.command, func(t *testing.T) {
			words := strings.Fields(c.command)
			run := runStandIn(t, words[0], words[1:], 0, c.lines...)
			g := NewWithT(t)
			g.Expect(run.outcome).To(Equal(done))
			g.Expect(run.shown).To(Equal(c.want))
			g.Expect(strings.Count(run.arguments, "json")).To(Equal(1), run.arguments)
		})
	}
}

func TestEveryChoiceOfSandboxReplacesOurs(t *testing.T) {
	for _, flag := range []string{"--approve-for-me", "--not-so-yolo", "--full-auto", "--yolo", "-sworkspace-write"} {
		t.Run(flag, func(t *testing.T) {
			run := runStandIn(t, "codex", []string{flag}, 0, codexDone)
			NewWithT(t).Expect(run.arguments).To(Equal("exec --skip-git-repo-check --json " + flag + " -\n"))
		})
	}
}

func TestCodexWithABrokenSandboxIsRefusedAtTheStart(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	install := func(complaint string) {
		script := "#!/bin/sh\necho WARNING; echo '" + complaint + "' >&2; exit 1\n"
		g.Expect(os.WriteFile(filepath.Join(dir, "codex"), []byte(script), 0o700)).To(Succeed())
	}
	install("bwrap: No permissions to create a new namespace")
	g.Expect(Programs{}.Codex()).Error().To(MatchError(ContainSubstring("No permissions")))
	g.Expect(Programs{}.Codex("--sandbox", "danger-full-access")).NotTo(BeNil())
	install("error: unrecognized subcommand")
	g.Expect(Programs{}.Codex()).NotTo(BeNil())
}

func TestOnlyStatus75IsUnavailable(t *testing.T) {
	g := NewWithT(t)
	for line, want := range map[string]outcome{"exit 0": done, "exit 1": failed, "exit 75": unavailable} {
		handle := Programs{}.Exec(line)
		g.Expect(outcomeOf(handle(t.Context(), nil))).To(Equal(want), line)
		g.Expect(outcomeOf(Programs{}.Triage(line, handle)(t.Context(), nil))).To(Equal(want), line)
	}
}
