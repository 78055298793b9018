package explore_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/explore"
)

const (
	token = "the-operators-token"
	// briefly runs only the first five trials, so that a seed tries the same on every machine.
	briefly = time.Nanosecond
	patient = time.Minute
)

func newHub(t *testing.T, variants ...string) *faults.Hub {
	t.Helper()
	h, err := faults.New(hub.Config{OperatorToken: token, TestClock: true}, variants...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h
}

func listen(t *testing.T, handler http.Handler, path string) suite.Hub {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return suite.Hub{URL: server.URL + path, Token: token}
}

func serve(t *testing.T, variants ...string) suite.Hub {
	h := newHub(t, variants...)
	return listen(t, h, h.Path())
}

func expectNothing(t *testing.T, config explore.Config) {
	t.Helper()
	config.Slack = patient
	result, err := explore.Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	if f := result.Finding; f != nil {
		t.Fatalf("seed %d, %s: expected %s, got %s\n%s", f.Seed, f.Requirement, f.Expected, f.Actual, f.Script("curl"))
	}
	if result.Sequences < 4 || result.Histories < 1 || result.Requests < 100 {
		t.Errorf("it tried too little to tell: %+v", result)
	}
}

func find(t *testing.T, config explore.Config) *explore.Finding {
	t.Helper()
	config.Duration, config.Shrink, config.Slack = patient, patient, patient
	result, err := explore.Run(t.Context(), config)
	if err != nil || result.Finding == nil {
		t.Fatalf("no finding: %+v, %v", result, err)
	}
	return result.Finding
}

func expectNoLeftovers(t *testing.T, h http.Handler) {
	t.Helper()
	for _, path := range []string{"/subscriptions", "/keys"} {
		request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		if h.ServeHTTP(answer, request); strings.TrimSpace(answer.Body.String()) != "[]" {
			t.Errorf("left in %s: %s", path, answer.Body)
		}
	}
}

func TestTheReferenceAgreesWithTheModelAndIsLeftClean(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	server := listen(t, h, "")
	for seed := int64(1); seed < 30; seed += 5 {
		expectNothing(t, explore.Config{Hub: server, Seed: seed, Duration: briefly, TestClock: seed%2 == 0})
	}
	expectNoLeftovers(t, h)
}

// refuseStaleAcks refuses a repeated ack. It spares the operator, and so the concurrent histories.
func refuseStaleAcks(next http.Handler) http.Handler {
	var seen sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		if strings.HasSuffix(r.URL.Path, "/ack") && answer.Code == http.StatusOK && r.Header.Get("Authorization") != "Bearer "+token {
			if _, again := seen.LoadOrStore(r.URL.Path+string(body), true); again {
				w.WriteHeader(http.StatusConflict)
				_ = json.NewEncoder(w).Encode(map[string]string{"code": "not_delivered", "error": "stale\n\x1b[2J " + r.Header.Get("Authorization")})
				return
			}
		}
		for name, values := range answer.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
	})
}

func TestAFindingShrinksToAScriptThatShowsItAgain(t *testing.T) {
	t.Parallel()
	h := newHub(t, "opaque-cursors", "awkward-ids", "path-prefix")
	server := listen(t, refuseStaleAcks(h), h.Path())
	f := find(t, explore.Config{Hub: server, Seed: 1, Parallel: 1})
	script := f.Script("curl -sS --noproxy '*'")
	if f.Requirement != "ack-monotonic" || f.Concurrent || f.Requests > 8 || f.RequestsBefore <= f.Requests {
		t.Errorf("%+v\n%s", f, script)
	}
	if strings.Contains(script, token) || strings.Contains(script, "\x1b") || !strings.Contains(script, "Bearer [the token of sub 1]") {
		t.Errorf("the script shows a token or a control character:\n%s", script)
	}
	if again := find(t, explore.Config{Hub: server, Seed: f.Seed, Parallel: 1}); again.Seed != f.Seed {
		t.Errorf("seed %d found nothing the second time", f.Seed)
	}

	for _, tool := range []string{"sh", "curl", "jq"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("running the script needs %s", tool)
		}
	}
	shell := exec.Command("sh", "-eu", "-c", script)
	shell.Env = append(os.Environ(), "HUB_URL="+server.URL, "WAKE_TOKEN="+token)
	if output, err := shell.CombinedOutput(); err != nil || !bytes.HasPrefix(output, []byte("HTTP/1.1 409")) || !bytes.Contains(output, []byte("stale")) {
		t.Errorf("%v: %s\nfrom:\n%s", err, output, script)
	}
}

func TestAHistoryFindsWhatOnlyOverlapShows(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	var acking atomic.Int32
	// An ack that overlaps another is answered as if it had been a look.
	racy := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path, isAck := strings.CutSuffix(r.URL.Path, "/ack"); isAck {
			defer acking.Add(-1)
			if acking.Add(1) > 1 {
				r.Method, r.URL.Path = http.MethodGet, path
			} else {
				time.Sleep(5 * time.Millisecond)
			}
		}
		h.ServeHTTP(w, r)
	})
	result, err := explore.Run(t.Context(), explore.Config{Hub: listen(t, racy, ""), Seed: 5, Parallel: 1, Duration: patient, Slack: patient, Shrink: -1})
	if err != nil || result.Finding == nil || !result.Finding.Concurrent || !strings.Contains(result.Finding.Script("curl"), " µs\n") {
		t.Fatalf("%+v, %v", result, err)
	}
}

func TestAServerThatIsNoHubNeverPasses(t *testing.T) {
	t.Parallel()
	const info = `{"spec":"0.1","implementation":{"name":"x","version":"1"},"profiles":["core"],"limits":{"max_event_bytes":65536,"max_wait_s":5}}`
	for name, answer := range map[string]struct {
		status int
		body   string
	}{
		"a web page": {200, "<html>"}, "nothing there": {404, ""}, "always failing": {500, ""}, "empty objects": {200, "{}"},
		"empty pages": {200, `{"events":[],"cursor":"0"}`}, "only a description": {200, info},
	} {
		server := listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(answer.status)
			_, _ = io.WriteString(w, answer.body)
		}), "")
		if result, err := explore.Run(t.Context(), explore.Config{Hub: server, Duration: briefly, Shrink: -1}); err == nil && result.Finding == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestAnInterruptedRunCleansUpAndIsNoPass(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	ctx, interrupt := context.WithCancel(t.Context())
	var creations atomic.Int32
	server := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path == "/subscriptions" && creations.Add(1) == 3 {
			interrupt()
		}
		h.ServeHTTP(w, r)
	}), "")
	if result, err := explore.Run(ctx, explore.Config{Hub: server, Duration: time.Hour}); err == nil || !strings.Contains(err.Error(), "interrupted") {
		t.Errorf("%+v, %v", result, err)
	}
	expectNoLeftovers(t, h)
}

func TestTheClockMovesOnlyIfAsked(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	var moves atomic.Int32
	server := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/_test/clock" {
			moves.Add(1)
		}
		h.ServeHTTP(w, r)
	}), "")
	for _, asked := range []bool{false, true} {
		if expectNothing(t, explore.Config{Hub: server, Seed: 1, Duration: briefly, TestClock: asked}); asked != (moves.Load() > 0) {
			t.Errorf("asked: %v, moves: %d", asked, moves.Load())
		}
	}
}
