package suite_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
)

// treeOf builds the test binary of a tree, and returns a function that runs it with a label filter.
func treeOf(t *testing.T, role string) func(token, filter string, args ...string) (output string, passed bool) {
	binary := filepath.Join(t.TempDir(), role+".test")
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-o", binary, "./"+role).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return func(token, filter string, args ...string) (string, bool) {
		cmd := exec.Command(binary, append(args, "-ginkgo.v", "-ginkgo.no-color", "-ginkgo.silence-skips=false", "-ginkgo.label-filter="+filter)...)
		cmd.Env = append(os.Environ(), "WAKE_TOKEN="+token, "HUB_URL=not a URL")
		out, err := cmd.CombinedOutput()
		return string(out), err == nil
	}
}

func TestTheHubsTreeUnderGoTest(t *testing.T) {
	t.Parallel()
	tree := treeOf(t, "hub")
	variant := func(names ...string) suite.Hub {
		url, token, stop, err := references.StartHub(names...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(stop)
		return suite.Hub{URL: url, Token: token}
	}
	reference := newReference(t, hub.Config{})
	plainText := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reference.ServeHTTP(relabelled{w, "Content-Type", "text/plain"}, r)
	}))
	cached := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reference.ServeHTTP(relabelled{w, "Cache-Control", "max-age=1"}, r)
	}))
	for _, test := range []struct {
		name   string
		hub    suite.Hub
		filter string
		passes bool
		shows  []string
	}{
		{"no flag", suite.Hub{Token: "someone-elses"}, "ack-monotonic && core", true, []string{"7 Passed"}},
		{"the reference", variant(), "cursor-idempotency", true, []string{"13 Passed"}},
		{"a fault", variant("stale-ack-rewinds"), "cursor-idempotency", false,
			[]string{"ack-monotonic is broken", "expected: ", "suite/hub/cursor_idempotency.go:", "> POST "}},
		{"a breach of OpenAPI alone", plainText, "check: containsAny stale-ack", false, []string{"json-answers is broken"}},
		{"a broken SHOULD", cached, "no-store", true, []string{"warning: no-store is broken"}},
		{"a server that does nothing", serve(t, answering(200, "{}")), "core", false, []string{"is not a wake hub"}},
		{"a filter that selects nothing", variant(), "no-such-label", false, nil},
		{"a fault whose evidence holds a token", variant("key-list-shows-tokens"), "token-shown-once", false, []string{"[hidden]"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			out, passed := tree(test.hub.Token, test.filter, "-hub", test.hub.URL)
			if passed != test.passes || strings.Contains(out, test.hub.Token) {
				t.Errorf("passed: %v, and the token may not show:\n%s", passed, out)
			}
			expectText(t, out, test.shows...)
		})
	}
}

func TestTheTargetsTreeUnderGoTest(t *testing.T) {
	t.Parallel()
	tree := treeOf(t, "target")
	out, passed := tree("", "check: containsAny {agent-works, watcher-runs}", "-agent", "echo I do nothing")
	if passed {
		t.Errorf("an agent that does nothing passed:\n%s", out)
	}
	expectText(t, out, "1 Failed", "I do nothing", "the profile watcher is not under test")
}

// relabelled changes one header of every answer.
type relabelled struct {
	http.ResponseWriter
	name, value string
}

func (w relabelled) WriteHeader(status int) {
	w.Header().Set(w.name, w.value)
	w.ResponseWriter.WriteHeader(status)
}
