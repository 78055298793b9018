package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

// inEmptyFolder runs a shell line in a folder of its own, and returns its output and exit status.
func inEmptyFolder(t *testing.T, line string, env ...string) (string, int) {
	t.Helper()
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), env...)
	output, _ := cmd.CombinedOutput()
	return string(output), cmd.ProcessState.ExitCode()
}

func parseReportFile(t *testing.T, path string) *report.Report {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	result, err := report.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestTheReferencesAreConformant(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.json")
	output, status := inEmptyFolder(t, "conformance run --json "+path)
	if status != 0 || !strings.Contains(output, "The hub is conformant.") || strings.Contains(output, "\x1b") {
		t.Fatalf("exit status %d:\n%s", status, output)
	}
	result := parseReportFile(t, path)
	for profile, verdict := range result.Profiles {
		if verdict != report.Passed && profile != spec.Durability {
			t.Errorf("%s is %s", profile, verdict)
		}
	}
	if result.Count(report.Warn) > 0 || result.WeekEvidence != report.Clock {
		t.Errorf("the week's evidence is %s:\n%s", result.WeekEvidence, output)
	}
	for _, area := range []string{"cursor-idempotency", "duplicate-pings", "coalescing", "parking", "resume-after-a-week", "capability-ownership", "dead-letters"} {
		if !slices.ContainsFunc(result.Checks, func(c report.Check) bool { return c.Status == report.Pass && strings.HasPrefix(c.ID, "hub/"+area+"/") }) {
			t.Errorf("no check of %s passed", area)
		}
	}
}

func TestAFailureShowsItsSentenceItsExchangeAndARerunThatWorks(t *testing.T) {
	t.Parallel()
	const token, key = "the-operator-token", "the-gateway-key"
	reference, _ := hub.New(hub.Config{OperatorToken: token})
	defer reference.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("timeout") == "soon" && r.Header.Get("X-Key") == key {
			r.URL.RawQuery = "timeout=0"
		}
		reference.ServeHTTP(w, r)
	}))
	defer server.Close()

	output, status := inEmptyFolder(t, "conformance run --hub "+server.URL+" --token "+token+" --header 'X-Key: "+key+"' --focus 'bad-timeout|idempotency/stale-ack$'")
	for _, want := range []string{"FAIL  hub/mailbox/bad-timeout", "wait-timeout-invalid (MUST, core): Any other `timeout` MUST get 400",
		"expected: 400 invalid_request", "actual:   200", "/wait?timeout=soon", "> Authorization: Bearer [the operator's token]", "< 200 OK", "1 passed, 1 failed"} {
		if !strings.Contains(output, want) {
			t.Errorf("%q is missing", want)
		}
	}
	rerun := regexp.MustCompile(`rerun: (.*)`).FindStringSubmatch(output)
	if status != 1 || rerun == nil || strings.Contains(output, token) || strings.Contains(output, key) {
		t.Fatalf("exit status %d:\n%s", status, output)
	}
	if output, status := inEmptyFolder(t, rerun[1], "WAKE_TOKEN="+token, "HEADER_X_KEY="+key); status != 1 || !strings.Contains(output, "0 passed, 1 failed") {
		t.Errorf("%s: exit status %d:\n%s", rerun[1], status, output)
	}
}

func TestAMistypedLineNeverSucceeds(t *testing.T) {
	t.Parallel()
	for _, arguments := range []string{"", "rnu", "soak", "soak verify", "run --hub ''", "run --start ''", "run --profile ''", "run --profile cor", "run --focus nothing-here",
		"run --focus '('", "run --parallel 0", "run --slack 5", "run http://127.0.0.1:1", "run --header colonless", "run --ca-cert missing.pem", "run --spec missing",
		"target", "target --agent ''", "list --focus nothing-here", "explain stale"} {
		if output, status := inEmptyFolder(t, "conformance "+arguments); status != 2 || output == "" {
			t.Errorf("conformance %s: exit status %d: %s", arguments, status, output)
		}
	}
}

func TestTheReferencesNeverStandInForAHubThatWasMeant(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"HUB_URL= conformance run":                            "HUB_URL is empty",
		"conformance run --token abcd":                        "--token needs a hub",
		"conformance run --name acme":                         "--name needs a hub",
		"conformance run --baseline b.json --update-baseline": "--baseline needs a hub",
		"conformance run --restart ''":                        "--restart is empty",
		"conformance target --oneshot ''":                     "--oneshot is empty",
		"conformance run --soak ''":                           "--soak is empty",
		"conformance run --spec ''":                           "--spec is empty",
	} {
		if output, status := inEmptyFolder(t, line+" --focus stale-ack"); status != 2 || !strings.Contains(output, want) {
			t.Errorf("%s: exit status %d: %s", line, status, output)
		}
	}
	output, status := inEmptyFolder(t, "conformance run --rerun report.json")
	if status != 2 || !strings.Contains(output, "--rerun needs a hub") {
		t.Errorf("a rerun: exit status %d: %s", status, output)
	}
}

func TestAClosedPipeLosesNoReport(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "report.json")
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	cmd := exec.Command("conformance", "run", "--focus", "idempotency/stale-ack$", "--json", path)
	cmd.Stdout = writer
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	if parseReportFile(t, path).Count(report.Pass) != 1 {
		t.Error("the report lacks the check")
	}
}

func TestListAndExplain(t *testing.T) {
	t.Parallel()
	output, _ := inEmptyFolder(t, "conformance list --profile filters --json")
	type listedCheck struct{ Profile spec.Profile }
	var listed []listedCheck
	if err := json.Unmarshal([]byte(output), &listed); err != nil || len(listed) == 0 || slices.ContainsFunc(listed, func(c listedCheck) bool { return c.Profile != spec.Filters }) {
		t.Errorf("%v:\n%s", err, output)
	}
	for id, want := range map[string]string{"ack-monotonic": "hub/cursor-idempotency/stale-ack", "hub/cursor-idempotency/stale-ack": "at or behind the cursor MUST", "ids-unique": "Not testable"} {
		if output, status := inEmptyFolder(t, "conformance explain "+id); status != 0 || !strings.Contains(output, want) {
			t.Errorf("explain %s: exit status %d: %s", id, status, output)
		}
	}
}

func TestCtrlCStillWritesTheReport(t *testing.T) {
	t.Parallel()
	reference, _ := hub.New(hub.Config{Open: true})
	defer reference.Close()
	waiting := make(chan struct{})
	began := sync.OnceFunc(func() { close(waiting) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/wait") {
			began()
		}
		reference.ServeHTTP(w, r)
	}))
	defer server.Close()

	path := filepath.Join(t.TempDir(), "report.json")
	var output bytes.Buffer
	cmd := exec.Command("conformance", "run", "--hub", server.URL, "--long", "--focus", "late-event", "--json", path)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	<-waiting
	_ = cmd.Process.Signal(os.Interrupt)
	_ = cmd.Wait()
	if result := parseReportFile(t, path); cmd.ProcessState.ExitCode() != 2 || result.Profiles[spec.Core] != report.Incomplete {
		t.Errorf("exit status %d, core %s:\n%s", cmd.ProcessState.ExitCode(), result.Profiles[spec.Core], &output)
	}
}
