package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/faults"
	"github.com/wakespec/wakespec/reference/hub"
)

func TestExploreExitsByWhatItFinds(t *testing.T) {
	w := newWorkspace(t)
	w.Expect(w.conformance(0, "explore", "--seed", "1", "--duration", "1ms")).To(gomega.ContainSubstring("Nothing found in"))
	w.conformance(2, "explore", "--duration", "0s")
	w.conformance(2, "explore", "--hub", "")

	noHub := httptest.NewServer(http.NotFoundHandler())
	defer noHub.Close()
	w.Expect(w.conformance(2, "explore", "--hub", noHub.URL)).To(gomega.ContainSubstring("is not a wake hub"))

	const token, gatewayKey = "the-operators-token", "the-gateways-key"
	broken, err := faults.New(hub.Config{OperatorToken: token}, "never-parks")
	w.Expect(err).NotTo(gomega.HaveOccurred())
	defer broken.Close()
	server := httptest.NewServer(broken)
	defer server.Close()
	printed := w.conformance(1, "explore", "--hub", server.URL, "--token", token, "--header", "X-Key: "+gatewayKey, "--seed", "1", "--duration", "1m", "--shrink", "0")
	w.Expect(printed).To(gomega.And(gomega.ContainSubstring("# park-after: "), gomega.ContainSubstring(`curl -sS --header 'X-Key: '"$HEADER_X_KEY"`)))
	w.Expect(printed).NotTo(gomega.Or(gomega.ContainSubstring(token), gomega.ContainSubstring(gatewayKey)))
}

func TestCtrlCEndsExploreWithoutAPass(t *testing.T) {
	w := newWorkspace(t)
	reference, err := hub.New(hub.Config{Open: true})
	w.Expect(err).NotTo(gomega.HaveOccurred())
	defer reference.Close()
	busy := make(chan struct{})
	signal := sync.OnceFunc(func() { close(busy) })
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			signal()
		}
		reference.ServeHTTP(rw, r)
	}))
	defer server.Close()

	cmd := exec.CommandContext(t.Context(), "conformance", "explore", "--hub", server.URL, "--duration", "1h")
	w.Expect(cmd.Start()).To(gomega.Succeed())
	w.Eventually(busy, "1m").Should(gomega.BeClosed())
	w.Expect(cmd.Process.Signal(os.Interrupt)).To(gomega.Succeed())
	w.Expect(cmd.Wait()).To(gomega.MatchError("exit status 2"))
}
