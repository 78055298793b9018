package main

import (
	"encoding/json"
	"maps"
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
	"time"

	"github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/released"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

// workspace is a folder in which a test runs the binary as a user would.
type workspace struct {
	*gomega.WithT
	t   *testing.T
	dir string
}

func newWorkspace(t *testing.T) workspace {
	t.Parallel()
	return workspace{gomega.NewWithT(t), t, t.TempDir()}
}

// start runs a command to its end, requires the exit status, and returns all that it printed.
func (w workspace) start(status int, cmd *exec.Cmd, env ...string) string {
	w.t.Helper()
	cmd.Dir, cmd.Env = w.dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		w.t.Fatalf("%q: want exit status %d, got %v:\n%s", cmd.Args, status, err, out)
	}
	return string(out)
}

func (w workspace) conformance(status int, args ...string) string {
	w.t.Helper()
	return w.start(status, exec.CommandContext(w.t.Context(), "conformance", args...))
}

func (w workspace) read(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.dir, name))
	w.Expect(err).NotTo(gomega.HaveOccurred())
	return string(data)
}

func (w workspace) write(name, text string) string {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	w.Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(gomega.Succeed())
	w.Expect(os.WriteFile(path, []byte(text), 0o600)).To(gomega.Succeed())
	return name
}

func (w workspace) writeReport(name string, r *report.Report) string {
	w.t.Helper()
	data, err := r.JSON()
	w.Expect(err).NotTo(gomega.HaveOccurred())
	return w.write(name, string(data))
}

// storedCoreReport is a passing run of core, made up from a stored list so that it verifies even while that is out of date.
func (w workspace) storedCoreReport() *report.Report {
	suites, err := released.All()
	w.Expect(err).NotTo(gomega.HaveOccurred())
	s := suites[0]
	r := &report.Report{
		Format: report.Format, Implementation: report.Implementation{Name: "acme", Version: "1.0"}, Date: time.Now(), SuiteVersion: s.Version,
		Spec: report.SpecIdentity{Version: s.SpecVersion, Digest: s.SpecDigest}, Requirements: s.Requirements,
		Settings: report.Settings{Profiles: []spec.Profile{spec.Core}},
	}
	for _, level := range []spec.Level{spec.Must, spec.Should} {
		for _, c := range s.Checks {
			if c.Profile == spec.Core && c.Level == level {
				r.Checks = append(r.Checks, report.Check{ID: c.ID, Title: c.Title, Profile: c.Profile, Requirements: []string{c.Requirement}, Status: report.Pass})
			}
		}
	}
	r.Conclude()
	return r
}

const (
	rudeToken = "operator-7Hq2LmX9vTz4Kc8Wd3Nf"
	rudeText  = "<script>alert(1)</script> ]]> | a\n::error::rude ##[error]rude \x1b[2J\x1b]0;title\a"
)

// rudeHub is the reference hub under a hostile name. It answers chosen errors with a wrong status, and with every secret that it knows.
type rudeHub struct {
	URL string

	mu      sync.Mutex
	codes   []string
	secrets []string
}

var issuedSecret = regexp.MustCompile(`"(?:token|secret)":\s*"([^"]+)"`)

func (w workspace) rudeHub(codes ...string) *rudeHub {
	reference, err := hub.New(hub.Config{OperatorToken: rudeToken, AllowPrivateTargets: true})
	w.Expect(err).NotTo(gomega.HaveOccurred())
	h := &rudeHub{codes: codes, secrets: []string{rudeToken}}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		reference.ServeHTTP(answer, r)
		maps.Copy(out.Header(), answer.Header())
		out.Header().Del("Content-Length")
		status, body := h.rewrite(r, answer.Code, answer.Body.Bytes())
		out.WriteHeader(status)
		_, _ = out.Write(body)
	}))
	w.t.Cleanup(func() { reference.Close(); server.Close() })
	h.URL = server.URL
	return h
}

func (h *rudeHub) rewrite(r *http.Request, status int, body []byte) (int, []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, match := range issuedSecret.FindAllSubmatch(body, -1) {
		h.secrets = append(h.secrets, string(match[1]))
	}
	var object map[string]any
	_ = json.Unmarshal(body, &object)
	switch code, _ := object["code"].(string); {
	case r.URL.Path == "/info":
		object["implementation"] = report.Implementation{Name: rudeText, Version: rudeText}
	case slices.Contains(h.codes, code):
		status, object["error"] = http.StatusConflict, rudeText+r.Header.Get("X-Gate")+" "+strings.Join(h.secrets, " ")
	default:
		return status, body
	}
	body, _ = json.Marshal(object)
	return status, body
}

// mangle chooses the codes of the errors that go wrong from now on.
func (h *rudeHub) mangle(codes ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.codes = codes
}

func (h *rudeHub) known() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.secrets)
}

// Mangling invalid_request breaks the first of these, and invalid_cursor the second.
const (
	ackWithoutCursor = "hub/cursor-idempotency/ack-without-cursor"
	ackMalformed     = "hub/cursor-idempotency/ack-malformed"
	bothAcks         = "^(" + ackWithoutCursor + "|" + ackMalformed + ")$"
)
