package main

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/suite/bench"
)

func TestBenchComparesTwoHubsAndTheBaseline(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	const token = "token-of-the-measured-hub"
	measured, err := hub.New(hub.Config{OperatorToken: token})
	g.Expect(err).To(Succeed())
	defer measured.Close()
	secure := httptest.NewTLSServer(measured)
	defer secure.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	g.Expect(os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600)).To(Succeed())
	full := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization")+r.Header.Get("X-Gateway") != "" {
			t.Error("the other hub got a credential")
		}
		if r.URL.Path == "/events" {
			w.WriteHeader(http.StatusInsufficientStorage)
			return
		}
		r.Header.Set("Authorization", "Bearer "+token)
		measured.ServeHTTP(w, r)
	}))
	defer full.Close()

	run := func(more ...string) (stdout, stderr string, status int) {
		cmd := exec.Command("conformance", append([]string{"bench", "--hub", secure.URL, "--token", token, "--ca-cert", ca, "--header", "X-Gateway: pass",
			"--measure", "emit", "--emits", "20", "--rounds", "2", "--connections", "2"}, more...)...)
		var out, errOut strings.Builder
		cmd.Stdout, cmd.Stderr = &out, &errOut
		_ = cmd.Run()
		return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
	}
	stdout, stderr, status := run()
	g.Expect(status).To(BeZero(), stderr)
	g.Expect(stderr).To(ContainSubstring("fills the log"))
	g.Expect(stdout).To(MatchRegexp(`baseline +[\d.]+ /s .* hub is [\d.]+x as fast`))

	stdout, stderr, status = run("--vs", full.URL, "--json", "-")
	g.Expect(status).To(Equal(2))
	g.Expect(stderr).To(ContainSubstring("emit, on vs: POST /events: wanted status 201, got 507"))
	var result bench.Result
	g.Expect(json.Unmarshal([]byte(stdout), &result)).To(Succeed())
	g.Expect(result.Measurements[0].Figures).To(HaveExactElements(HaveField("Samples", 2), HaveField("Samples", 0), HaveField("Samples", 2)))
	g.Expect(stdout + stderr).NotTo(ContainSubstring(token))
}
