package suite_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

const operatorToken = "operator-token-of-the-tests"

func TestMain(m *testing.M) {
	suite.RunWorkerIfAsked()
	if len(os.Args) == 3 && os.Args[1] == "fragile-hub" {
		serveFragileHub(os.Args[2])
	}
	if len(os.Args) == 2 && os.Args[1] == "print-catalog" {
		printCatalog()
	}
	os.Exit(m.Run())
}

// fragileHub is the command of a hub that exits when a request's URL holds the text.
func fragileHub(t *testing.T, fatal string) string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return textsafe.ShellCommand(self, "fragile-hub", fatal)
}

func serveFragileHub(fatal string) {
	reference, _ := hub.New(hub.Config{Open: true})
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Printf("listening on http://%s\n", listener.Addr())
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.String(), fatal) {
			fmt.Println("last words")
			os.Exit(7)
		}
		reference.ServeHTTP(w, r)
	}))
}

func newReference(t *testing.T, config hub.Config) http.Handler {
	if !config.Open {
		config.OperatorToken = operatorToken
	}
	reference, err := hub.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reference.Close)
	return reference
}

func serve(t *testing.T, handler http.Handler) suite.Hub {
	server := httptest.NewServer(handler)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return suite.Hub{URL: server.URL, Token: operatorToken}
}

// claiming answers /info itself, with these profiles.
func claiming(next http.Handler, profiles ...string) http.Handler {
	list, _ := json.Marshal(profiles)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/info" {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"spec":"0.1","implementation":{"name":"n","version":"1"},"profiles":%s,"limits":{"max_event_bytes":1048576,"max_wait_s":120}}`, list)
	})
}

func answering(status int, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	})
}

func run(t *testing.T, config suite.Config) *report.Report {
	t.Helper()
	return runUntil(t.Context(), t, config)
}

func runUntil(ctx context.Context, t *testing.T, config suite.Config) *report.Report {
	t.Helper()
	result, err := suite.Run(ctx, config)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func checkOf(t *testing.T, r *report.Report, id string) report.Check {
	t.Helper()
	i := slices.IndexFunc(r.Checks, func(c report.Check) bool { return c.ID == id })
	if i < 0 {
		t.Fatalf("the report has no check %s", id)
	}
	return r.Checks[i]
}

func withStatus(r *report.Report, status report.Status) []string {
	var ids []string
	for _, c := range r.Checks {
		if c.Status == status {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func expectAllPass(t *testing.T, r *report.Report) {
	t.Helper()
	for _, c := range r.Checks {
		if c.Status != report.Pass && !c.NotApplicable {
			t.Errorf("%s: %s: %s", c.ID, c.Status, c.Message)
		}
	}
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
